//! Self cost, grouped by any of the keys of `pmctop report`.

use super::{Cuts, Data, Labeller, Naming, waits::charged_location};
use crate::model::*;
use crate::profile::{Cell, Cost, SampleQuality};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Key {
    Symbol,
    Image,
    Comm,
    Pid,
    Tid,
    Cpu,
    Address,
    Line,
    State,
    Reason,
}

impl Key {
    pub fn name(self) -> String {
        word(self)
    }
}

pub fn word(value: impl std::fmt::Debug) -> String {
    format!("{value:?}").to_lowercase()
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    Text(Text),
    Number(i32),
    Address(LinkAddress),
    Unknown,
}

pub struct EventReport<'a> {
    pub event: &'a Event,
    pub total: Cost,
    pub cuts: Cuts,
    /// Samples whose function has no name.
    pub unresolved: u64,
    pub quality: SampleQuality,
    /// Largest first.
    pub rows: Vec<(Vec<Value>, Cost)>,
}

/// A table for each sampled event that is `wanted`.
pub fn report<'a>(
    data: Data<'a>,
    keys: &[Key],
    naming: Naming,
    wanted: impl Fn(&Event) -> bool,
) -> Vec<EventReport<'a>> {
    let tables = data.tables();
    let mut labeller = Labeller::new(tables, naming);
    let mut cut_of: Vec<Option<Cut>> = Vec::with_capacity(tables.stacks.len());
    for (_, frame) in tables.stacks.iter() {
        cut_of.push(
            frame.caller.map_or_else(|| Cut::at(frame.location, tables), |caller| cut_of[caller.index()]),
        );
    }
    let of_event = |(id, event): (EventId, &'a Event)| {
        let mut by_place = HashMap::<_, (&Cell, Cost)>::default();
        let (mut cuts, mut unresolved) = (Cuts::default(), 0);
        for (cell, cost) in data.cells().filter(|(cell, _)| cell.event == id) {
            let location = charged_location(cell.stack, tables, &mut labeller);
            by_place
                .entry((cell.cpu, cell.thread, location, ThreadState::of_stack(cell.stack, tables)))
                .or_insert((cell, Cost::default()))
                .1 += cost;
            cuts.add(cut_of[cell.stack.index()], cost.samples);
        }
        let mut groups = HashMap::<_, Cost>::default();
        for ((_, _, location, state), (cell, cost)) in by_place {
            unresolved += if labeller.is_nameless(location) { cost.samples } else { 0 };
            let leaf = labeller.leaf(location);
            let label = &labeller.labels()[leaf];
            let number = |known: Option<i32>| known.map_or(Value::Unknown, Value::Number);
            let value = |key: &Key| match key {
                Key::Symbol => Value::Text(label.name.clone()),
                Key::Image => Value::Text(label.image.clone()),
                Key::Comm => Value::Text(tables.threads[cell.thread].name.clone()),
                Key::Pid => number(tables.process_of(cell.thread).pid.known()),
                Key::Tid => number(tables.threads[cell.thread].tid.known()),
                Key::Cpu => number(cell.cpu.known()),
                Key::State => Value::Text(word(state.kind()).into()),
                Key::Reason => {
                    state.reason().map_or(Value::Unknown, |reason| Value::Text(word(reason).into()))
                }
                Key::Address => Value::Address(tables.address_of(location)),
                Key::Line => match tables.lines_at(location).first() {
                    Some(&SourceLine { file: Some(file), line: line @ 1.., .. }) => {
                        Value::Text(format!("{}:{line}", tables.texts[file]).into())
                    }
                    _ => Value::Unknown,
                },
            };
            // Two functions of one name stay two rows, as on the screen.
            let function = (keys.contains(&Key::Symbol) && keys.contains(&Key::Image)).then_some(leaf);
            *groups.entry((keys.iter().map(value).collect::<Vec<_>>(), function)).or_default() += cost;
        }
        let mut rows: Vec<_> = groups.into_iter().map(|((values, _), cost)| (values, cost)).collect();
        rows.sort_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        let total = rows.iter().map(|(_, cost)| *cost).sum();
        EventReport {
            event,
            total,
            cuts,
            unresolved,
            quality: data.tally.counters.quality_of(id, None),
            rows,
        }
    };
    data.profile
        .about()
        .events()
        .filter(|(_, event)| event.is_sampled() && wanted(event))
        .map(of_event)
        .collect()
}
