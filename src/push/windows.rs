//! Reads some windows of time from one log, and adds up each by event, series and stack.

use super::series::Series;
use crate::log::LogReader;
use crate::model::*;
use crate::profile::Cost;
use indexmap::IndexMap;
use std::{cmp::Reverse, collections::BTreeMap, ops::Range};

/// Each profile covers one, counted from the start of its log.
pub const WINDOW_MICROS: u64 = 10_000_000;
/// Names are looked for so long after their samples.
const NAMES_MICROS: u64 = 60_000_000;
/// In one window. A tenant may have only 5,000 active ones, for all its machines.
const MAX_SERIES: usize = 64;

pub struct Group {
    pub event: EventId,
    pub series: Series,
    pub rows: Vec<(StackId, Cost)>,
}

type Sums = IndexMap<(EventId, ProcessId, StackId), Cost>;

#[derive(Default)]
pub struct Windows {
    pub catalog: Catalog,
    sums: BTreeMap<Time, Sums>,
}

impl Windows {
    /// `log` begins with a segment.
    pub fn read(log: &[u8], range: &Range<Time>) -> Self {
        let (mut windows, mut reader) = (Self::default(), LogReader::new(log));
        for record in std::iter::from_fn(|| reader.read().ok()?).flatten() {
            match windows.catalog.absorb(record) {
                Some(Fact::Sample(sample)) if range.contains(&sample.time) => windows.add(&sample),
                Some(Fact::Progress(time)) if time.0 > range.end.0.saturating_add(NAMES_MICROS) => break,
                _ => {}
            }
        }
        windows
    }

    fn add(&mut self, &Sample { time, event, thread, stack, period, .. }: &Sample) {
        // Every clock would go into the one series of CPU time, and count twice.
        let about = &self.catalog.about;
        let is_clock = |event: &Event| event.unit == Unit::Nanoseconds;
        if is_clock(about.event(event)) && about.events[..event.index()].iter().any(is_clock) {
            return;
        }
        let sums = self.sums.entry(Time(time.0 - time.0 % WINDOW_MICROS)).or_default();
        *sums.entry((event, self.catalog.tables.threads[thread].process, stack)).or_default() +=
            Cost::of(period);
    }

    /// Each one's start and groups. The order depends on the samples alone, so that a restart can go on
    /// in the middle of a window.
    pub fn iter(&self) -> impl Iterator<Item = (Time, Vec<Group>)> {
        self.sums.iter().map(|(&start, sums)| (start, self.groups(sums)))
    }

    fn groups(&self, sums: &Sums) -> Vec<Group> {
        let (mut by_process, mut sizes) = (HashMap::default(), BTreeMap::<Series, u64>::new());
        for (&(_, process, _), cost) in sums {
            let series = by_process
                .entry(process)
                .or_insert_with(|| Series::of(&self.catalog.tables.processes[process]));
            *sizes.entry(series.clone()).or_default() += cost.samples;
        }
        let mut sizes = Vec::from_iter(sizes);
        sizes.sort_by_key(|&(_, samples)| Reverse(samples));
        let small = HashSet::from_iter(sizes.into_iter().skip(MAX_SERIES - 1).map(|(series, _)| series));
        by_process
            .values_mut()
            .filter(|series| small.contains(*series))
            .for_each(|series| *series = Series::other());

        let mut groups = IndexMap::<_, IndexMap<StackId, Cost>>::new();
        for (&(event, process, stack), &cost) in sums.iter().filter(|(_, cost)| cost.period > 0) {
            *groups.entry((event, &by_process[&process])).or_default().entry(stack).or_default() += cost;
        }
        let group = |((event, series), rows): ((EventId, &Series), IndexMap<StackId, Cost>)| {
            let count =
                |(stack, cost): (_, Cost)| (stack, cost.in_periods_of(self.catalog.about.event(event)));
            Group { event, series: series.clone(), rows: rows.into_iter().map(count).collect() }
        };
        groups.into_iter().map(group).collect()
    }
}
