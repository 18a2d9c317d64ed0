//! A perf recording's event attributes, and which of them wrote a record.

use crate::model::*;
use crate::pmc::generic_events;
use crate::source::{bytes::Bytes, perf_record::RecordLayout, timeline::FileTimeline};
use perf_event_open_sys::bindings::{self as sys, perf_event_attr};

const MAX_ATTRS: usize = 1024;
const MAX_IDS: usize = 1 << 22;
const DUMMY: (u32, u64) = (sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_DUMMY as u64);
const CONTEXT_SWITCHES: (u32, u64) = (sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_CONTEXT_SWITCHES as u64);
/// The event of `perf record --off-cpu`.
const OFF_CPU: &str = "offcpu-time";
/// simpleperf gives this period to a counter that is only read along with another.
const NEVER: u64 = 1 << 62;

pub struct Attr {
    pub layout: RecordLayout,
    /// Absent for the dummy event, which only carries the records of processes and mappings.
    pub event: Option<EventId>,
    pub is_inherited: bool,
    identity: Identity,
    /// On a hybrid CPU, the PMU whose copy of a generic event this is.
    pmu: u32,
    name: Option<Text>,
}

#[derive(Clone, Copy, PartialEq)]
struct Identity {
    kind: u32,
    config: u64,
    modifiers: &'static str,
}

#[derive(Default)]
pub struct Events {
    attrs: Vec<Attr>,
    by_id: HashMap<u64, usize>,
    ids_listed: usize,
    lbr_depth: Option<usize>,
}

/// Takes the fields that we use. Attributes have grown, and what an old one lacks is zero.
fn parse(bytes: &[u8]) -> Option<perf_event_attr> {
    let word = |at: usize| bytes.get(at..).and_then(|rest| Bytes(rest).u64()).unwrap_or(0);
    let flag = |bit: u32| word(40) >> bit & 1;
    let mut attr = perf_event_attr::default();
    (attr.type_, attr.config, attr.sample_period) = (word(0) as u32, word(8), word(16));
    (attr.sample_type, attr.read_format) = (word(24), word(32));
    (attr.branch_sample_type, attr.sample_regs_user) = (word(72), word(80));
    attr.sample_max_stack = (word(104) >> 32) as u16;
    attr.set_inherit(flag(1));
    attr.set_exclude_user(flag(4));
    attr.set_exclude_kernel(flag(5));
    attr.set_freq(flag(10));
    attr.set_precise_ip(word(40) >> 15 & 3);
    attr.set_sample_id_all(flag(18));
    attr.set_use_clockid(flag(25));
    attr.clockid = (word(88) >> 32) as i32;
    (bytes.len() >= sys::PERF_ATTR_SIZE_VER0 as usize).then_some(attr)
}

impl Attr {
    fn nameless_tracepoint(&self) -> Option<u64> {
        (self.identity.kind == sys::PERF_TYPE_TRACEPOINT && self.name.is_none())
            .then_some(self.identity.config)
    }
}

impl Identity {
    /// For a file that names no events, as a killed perf leaves it.
    fn name(self) -> Text {
        let Self { kind, config, modifiers } = self;
        let generic = generic_events().into_iter().find(|event| (event.kind, event.config) == (kind, config));
        let base = generic.map(|event| event.name).unwrap_or_else(|| match kind {
            sys::PERF_TYPE_TRACEPOINT => format!("tracepoint-{config}"),
            sys::PERF_TYPE_RAW => format!("r{config:x}"),
            _ => format!("{kind}/config={config:#x}/"),
        });
        (base + modifiers).into()
    }
}

/// `cpu_core/cycles/P` as `cycles:P`.
fn without_pmu(name: &str) -> String {
    match name.split('/').collect::<Vec<_>>()[..] {
        [_, event, ""] => event.to_owned(),
        [_, event, modifiers] => format!("{event}:{}", modifiers.trim_start_matches(':')),
        _ => name.to_owned(),
    }
}

impl Events {
    /// `None` if the attributes are malformed, or too many.
    pub fn add(&mut self, attr: &[u8], ids: &[u8], timeline: &mut FileTimeline) -> Option<()> {
        let attr = parse(attr).filter(|_| self.attrs.len() < MAX_ATTRS)?;
        self.ids_listed += ids.len() / 8;
        (self.ids_listed <= MAX_IDS).then_some(())?;
        timeline.is_monotonic |= attr.use_clockid() == 1 && attr.clockid == libc::CLOCK_MONOTONIC;
        let is_generic = matches!(attr.type_, sys::PERF_TYPE_HARDWARE | sys::PERF_TYPE_HW_CACHE);
        let pmu = if is_generic { (attr.config >> 32) as u32 } else { 0 };
        let modifiers = match (attr.exclude_user(), attr.exclude_kernel()) {
            (0, 1) => ":u",
            (1, 0) => ":k",
            _ => "",
        };
        let identity = Identity { kind: attr.type_, config: attr.config ^ u64::from(pmu) << 32, modifiers };
        let event = match self.hybrid_twin(identity, pmu) {
            _ if (identity.kind, identity.config) == DUMMY => None,
            Some(twin) => Some(twin),
            None => {
                let is_clock = identity.kind == sys::PERF_TYPE_SOFTWARE && identity.config <= 1;
                let unit = if is_clock { Unit::Nanoseconds } else { Unit::Events };
                Some(timeline.add_event(identity.name(), unit, self.rate(&attr, timeline))?)
            }
        };
        // Until the file says which machine it is of, the registers that perf asks for do.
        let architecture = match attr.sample_regs_user & ((1 << 33) - 1) {
            0xff_0fff => Some(Architecture::X86_64),
            0x1_ffff_ffff => Some(Architecture::Aarch64),
            _ => None,
        };
        let mut layout = RecordLayout::new(event.unwrap_or(EventId::at(0)), &attr, architecture);
        layout.lbr_depth = self.lbr_depth;
        if event.is_some() && layout.has_late_callers() {
            let Notice { kind, text } = Notice::of_precise_callers();
            timeline.notice(kind, text);
        }
        self.by_id.extend(Bytes(ids).words(ids.len() as u64 / 8)?.map(|id| (id, self.attrs.len())));
        self.attrs.push(Attr { layout, event, is_inherited: attr.inherit() == 1, identity, pmu, name: None });
        Some(())
    }

    /// The event that has this one's copies on other PMUs, and none on its own.
    fn hybrid_twin(&self, identity: Identity, pmu: u32) -> Option<EventId> {
        let alike = self.attrs.iter().filter(|attr| pmu != 0 && attr.pmu != 0 && attr.identity == identity);
        let taken: HashSet<_> = alike.clone().filter(|attr| attr.pmu == pmu).map(|attr| attr.event).collect();
        alike.map(|attr| attr.event).find(|event| !taken.contains(event))?
    }

    fn rate(&self, attr: &perf_event_attr, timeline: &FileTimeline) -> Rate {
        let leader = self.attrs.iter().rev().find_map(|attr| attr.event);
        match (attr.sample_period, leader) {
            (rate @ 1.., _) if attr.freq() == 1 => Rate::Hertz(rate),
            (period @ 1..NEVER, _) => Rate::Period(period),
            // It is sampled whenever the leader of its group is.
            (_, Some(leader)) => timeline.event(leader).rate,
            (_, None) => Rate::Counted { cumulative: false },
        }
    }

    pub fn set_architecture(&mut self, machine: &str) {
        let architecture = match machine {
            "x86_64" => Some(Architecture::X86_64),
            "i386" | "i486" | "i586" | "i686" => Some(Architecture::X86),
            "aarch64" | "arm64" => Some(Architecture::Aarch64),
            _ => None,
        };
        self.attrs.iter_mut().for_each(|attr| attr.layout.architecture = architecture);
    }

    /// Of several PMUs, the shallowest counts, so that no cut stack passes for whole.
    pub fn set_lbr_depth(&mut self, depth: usize) {
        self.lbr_depth = self.lbr_depth.into_iter().chain([depth]).filter(|&depth| depth > 0).min();
        self.attrs.iter_mut().for_each(|attr| attr.layout.lbr_depth = self.lbr_depth);
    }

    pub fn set_system_wide(&self, timeline: &mut FileTimeline) {
        self.attrs
            .iter()
            .filter_map(|attr| attr.event)
            .for_each(|id| timeline.change_event(id).system_wide = true);
    }

    pub fn name(&mut self, index: usize, name: &[u8], timeline: &mut FileTimeline) {
        // The second is what perf writes for a tracepoint that it has not looked up.
        let is_name = !name.is_empty() && name != b"unknown tracepoint";
        let Some(attr) = self.attrs.get_mut(index).filter(|_| is_name) else { return };
        let name = attr.name.insert(Text::new(name)).clone();
        let Some(id) = attr.event else { return };
        let copies = self.attrs.iter().filter(|attr| attr.event == Some(id));
        let names: Vec<_> = copies.filter_map(|attr| attr.name.as_deref()).collect();
        let event = timeline.change_event(id);
        event.name = if names.len() > 1 { without_pmu(&name).into() } else { name };
        event.requested = names.join(",").into();
        if &*event.name == OFF_CPU {
            (event.unit, event.rate) = (Unit::WaitingNanoseconds, Rate::Period(super::off_cpu::PERIOD));
            timeline.push(0, RawKind::KeepProcesses);
        }
    }

    /// The ids of the tracepoints that have no name yet.
    pub fn nameless_tracepoints(&self) -> HashSet<u64> {
        self.attrs.iter().filter_map(Attr::nameless_tracepoint).collect()
    }

    /// Old files name events by their config, which only among tracepoints is unique.
    pub fn name_tracepoint(&mut self, id: u64, name: &[u8], timeline: &mut FileTimeline) {
        for index in 0..self.attrs.len() {
            if self.attrs[index].nameless_tracepoint() == Some(id) {
                self.name(index, name, timeline);
            }
        }
    }

    /// Takes an entry of the table of names that old files have.
    pub fn take_event_type(&mut self, mut entry: Bytes, timeline: &mut FileTimeline) -> Option<()> {
        entry.u64().map(|id| self.name_tracepoint(id, entry.string(), timeline))
    }

    pub fn add_id(&mut self, index: u64, id: u64) {
        if index < self.attrs.len() as u64 && self.by_id.len() < MAX_IDS {
            self.by_id.insert(id, index as usize);
        }
    }

    pub fn index_of(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    pub fn with_id(&self, id: u64) -> Option<&Attr> {
        Some(&self.attrs[self.index_of(id)?])
    }

    /// The event that is sampled when a thread leaves its CPU, if there is one.
    pub fn of_switches(&self) -> Option<EventId> {
        let is_it = |attr: &&Attr| {
            (attr.identity.kind, attr.identity.config) == CONTEXT_SWITCHES
                || attr.name.as_deref() == Some("sched:sched_switch")
        };
        self.attrs.iter().filter(is_it).find_map(|attr| attr.event)
    }

    pub fn is_system_wide(&self, timeline: &FileTimeline) -> bool {
        self.first_event().is_some_and(|id| timeline.event(id).system_wide)
    }

    pub fn times_all(&self) -> bool {
        self.attrs.first().is_some_and(|attr| attr.layout.times_all())
    }

    pub fn first_event(&self) -> Option<EventId> {
        self.attrs.iter().find_map(|attr| attr.event)
    }

    /// The attributes that a record was written under. Those that perf makes up have the first's.
    pub fn writer_of(&self, kind: u32, body: &[u8]) -> Option<&Attr> {
        let [first, _, ..] = &self.attrs[..] else { return self.attrs.first() };
        match first.layout.id_of(kind, body) {
            Some(id) if kind == sys::PERF_RECORD_SAMPLE => self.with_id(id),
            Some(id) => self.with_id(id).or(Some(first)),
            None => Some(first),
        }
    }
}
