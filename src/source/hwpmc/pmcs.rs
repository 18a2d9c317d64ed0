//! Groups a hwpmc log's counters, of which a system-wide event has one on each CPU, into events.

use crate::model::*;
use crate::source::timeline::FileTimeline;

const MAX_PMCS: usize = 1 << 16;

#[derive(Clone, Copy)]
pub struct HwpmcCounter {
    pub event: EventId,
    pub period: u64,
}

pub struct Allocation {
    pub id: u32,
    pub code: u32,
    /// Unknown for a counter that follows processes.
    pub cpu: Cpu,
    pub rate: Rate,
    /// Only software events have one.
    pub name: Option<Text>,
}

#[derive(Default)]
pub struct Pmcs {
    names: Vec<(u32, Text)>,
    by_id: HashMap<u32, (u32, HwpmcCounter)>,
    /// By code. One code can be counted twice, with qualifiers that the log leaves out.
    events: HashMap<u32, Vec<EventId>>,
    copies: HashMap<(u32, Cpu), usize>,
    unannounced: Option<EventId>,
}

impl Pmcs {
    pub fn new(names: Vec<(u32, Text)>) -> Self {
        Self { names, ..Self::default() }
    }

    fn given_name(&self, code: u32) -> Option<Text> {
        self.names.iter().rev().find(|(named, _)| *named == code).map(|(_, name)| name.clone())
    }

    pub fn allocate(&mut self, allocation: Allocation, timeline: &mut FileTimeline) -> Option<()> {
        let Allocation { id, code, cpu, rate, name } = allocation;
        let period = if let Rate::Period(period) = rate { period } else { 1 };
        if let Some((_, pmc)) = self.by_id.get_mut(&id).filter(|(known, _)| *known == code) {
            pmc.period = period;
            return Some(());
        }
        (self.copies.len() < MAX_PMCS).then_some(())?;
        let number = Text::from(format!("{code:#x}"));
        let name = self.given_name(code).or(name).unwrap_or(number.clone());
        let (events, copies) =
            (self.events.entry(code).or_default(), self.copies.entry((code, cpu)).or_default());
        if *copies == events.len() {
            let name = if *copies == 0 { name } else { format!("{name}#{}", *copies + 1).into() };
            let id = timeline.add_event(name, Unit::Events, rate)?;
            let event = timeline.change_event(id);
            (event.requested, event.system_wide) = (number, cpu != Cpu::UNKNOWN);
            events.push(id);
        }
        let event = events[*copies];
        *copies += 1;
        timeline.add_cpu(event, cpu);
        self.by_id.insert(id, (code, HwpmcCounter { event, period }));
        Some(())
    }

    pub fn find(&self, id: u32) -> Option<HwpmcCounter> {
        self.by_id.get(&id).map(|(_, pmc)| *pmc)
    }

    /// The counter of a sample, even if the log never declared it.
    pub fn sampled(&mut self, id: u32, timeline: &mut FileTimeline) -> Option<HwpmcCounter> {
        if let Some(pmc) = self.find(id) {
            if !timeline.event(pmc.event).is_sampled() {
                timeline.change_event(pmc.event).rate = Rate::Unknown;
            }
            return Some(pmc);
        }
        let add = || timeline.add_event(Image::UNKNOWN.into(), Unit::Events, Rate::Unknown);
        self.unannounced = self.unannounced.or_else(add);
        Some(HwpmcCounter { event: self.unannounced?, period: 1 })
    }

    /// A mistyped code would else be ignored in silence.
    pub fn finish(&self, timeline: &mut FileTimeline) {
        for (code, name) in self.names.iter().filter(|(code, _)| !self.events.contains_key(code)) {
            timeline.notice(
                NoticeKind::Format,
                format!("the log has no event with the code {code:#x} to call {name}"),
            );
        }
    }
}
