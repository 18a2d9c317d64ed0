//! What happened in a stretch of time, added up.

use crate::model::*;
use std::{ops::AddAssign, time::Duration};

/// More than any recording has. It keeps the sums of a forged one from overflowing.
const MAX_PERIODS: u64 = 1 << 40;

/// What samples are counted by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cell {
    pub event: EventId,
    pub cpu: Cpu,
    pub thread: ThreadId,
    pub stack: StackId,
}

impl Cell {
    pub(super) fn of(&Sample { event, cpu, thread, stack, .. }: &Sample) -> Self {
        Self { event, cpu, thread, stack }
    }
}

/// Shares are of the period, since under a frequency samples differ in weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    pub period: u64,
    pub samples: u64,
}

impl Cost {
    pub fn of(period: u64) -> Self {
        Self { period, samples: 1 }
    }

    /// One sample of waiting time can stand for many periods, and counts as so many.
    pub fn in_periods_of(self, event: &Event) -> Self {
        match (event.unit, event.rate) {
            (Unit::WaitingNanoseconds, Rate::Period(period @ 1..)) => {
                Self { samples: self.period.div_ceil(period).min(MAX_PERIODS), ..self }
            }
            _ => self,
        }
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.period = self.period.saturating_add(other.period);
        self.samples = self.samples.saturating_add(other.samples);
    }
}

impl std::iter::Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        let mut sum = Self::default();
        costs.for_each(|cost| sum += cost);
        sum
    }
}

/// What makes the samples of one event on one CPU less than the whole truth.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SampleQuality {
    pub lost: u64,
    pub throttled_nanos: u64,
    /// Samples whose outer frames were taken from earlier stacks.
    pub joined: u64,
}

impl From<LossKind> for SampleQuality {
    fn from(kind: LossKind) -> Self {
        match kind {
            LossKind::Lost(lost) => Self { lost, ..Self::default() },
            LossKind::Throttled(throttled_nanos) => Self { throttled_nanos, ..Self::default() },
        }
    }
}

impl AddAssign for SampleQuality {
    fn add_assign(&mut self, other: Self) {
        self.lost = self.lost.saturating_add(other.lost);
        self.throttled_nanos = self.throttled_nanos.saturating_add(other.throttled_nanos);
        self.joined += other.joined;
    }
}

/// The lengths of the waits that have ended, in nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct WaitTotals {
    pub sum: u64,
    pub longest: u64,
}

impl AddAssign for WaitTotals {
    fn add_assign(&mut self, other: Self) {
        *self = Self { sum: self.sum.saturating_add(other.sum), longest: self.longest.max(other.longest) };
    }
}

/// All that is added up without regard to stacks.
#[derive(Clone, Debug, Default)]
pub struct Counters {
    pub by_pmc: HashMap<(EventId, Cpu), Cost>,
    pub qualities: HashMap<(EventId, Cpu), SampleQuality>,
    /// Without a thread, the whole counter.
    pub readings: HashMap<(EventId, Cpu, Option<ThreadId>), Reading>,
    pub waits: HashMap<(EventId, ThreadId), WaitTotals>,
}

impl Counters {
    pub(super) fn add(&mut self, fact: &Fact) {
        match *fact {
            Fact::Sample(Sample { event, cpu, thread, period, joined, ended, .. }) => {
                if ended.count > 0 {
                    let sum = ended.nanos.saturating_mul(ended.count.into());
                    *self.waits.entry((event, thread)).or_default() +=
                        WaitTotals { sum, longest: ended.nanos };
                }
                *self.by_pmc.entry((event, cpu)).or_default() += Cost::of(period);
                if joined > 0 {
                    self.quality(event, cpu).joined += 1;
                }
            }
            Fact::Loss(Loss { event, cpu, kind, .. }) => *self.quality(event, cpu) += kind.into(),
            Fact::Count(ref count) if count.occasion == Occasion::Interval => {
                *self.readings.entry((count.event, count.cpu, count.thread)).or_default() += count.reading;
            }
            _ => {}
        }
    }

    fn quality(&mut self, event: EventId, cpu: Cpu) -> &mut SampleQuality {
        self.qualities.entry((event, cpu)).or_default()
    }

    /// Adds `other`, with its threads as `rename` gives them.
    pub(super) fn merge(&mut self, other: &Self, mut rename: impl FnMut(ThreadId) -> ThreadId) {
        other.by_pmc.iter().for_each(|(&pmc, &cost)| *self.by_pmc.entry(pmc).or_default() += cost);
        other.qualities.iter().for_each(|(&(event, cpu), &quality)| *self.quality(event, cpu) += quality);
        for (&(event, thread), &totals) in &other.waits {
            *self.waits.entry((event, rename(thread))).or_default() += totals;
        }
        for (&(event, cpu, thread), &reading) in &other.readings {
            *self.readings.entry((event, cpu, thread.map(&mut rename))).or_default() += reading;
        }
    }

    /// The quality of an event's samples, on one CPU or on all.
    pub fn quality_of(&self, event: EventId, cpu: Option<Cpu>) -> SampleQuality {
        let mut sum = SampleQuality::default();
        let own =
            self.qualities.iter().filter(|((of, on), _)| *of == event && cpu.is_none_or(|cpu| cpu == *on));
        own.for_each(|(_, &quality)| sum += quality);
        sum
    }

    pub(super) fn bytes(&self) -> usize {
        map_bytes(&self.by_pmc)
            + map_bytes(&self.qualities)
            + map_bytes(&self.readings)
            + map_bytes(&self.waits)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub from: Time,
    pub to: Time,
    /// How much of that time was not recorded.
    pub gap: Duration,
    pub costs: Vec<(CellId, Cost)>,
    pub counters: Counters,
}

/// The cells that have samples, from a cost for every cell.
pub(super) fn sampled_cells(by_cell: &[Cost]) -> Vec<(CellId, Cost)> {
    let mut costs = Vec::with_capacity(by_cell.len());
    let hit = by_cell.iter().enumerate().filter(|(_, cost)| cost.samples > 0);
    costs.extend(hit.map(|(index, &cost)| (CellId::at(index), cost)));
    costs.shrink_to_fit();
    costs
}

/// Adds up so many samples by cell. A few are sorted, which spares a table of all the cells.
pub(super) fn add_up(
    samples: impl Iterator<Item = (CellId, Cost)>,
    count: usize,
    cells: usize,
) -> Vec<(CellId, Cost)> {
    if count * 8 < cells {
        let mut samples = Vec::from_iter(samples);
        samples.sort_unstable_by_key(|&(cell, _)| cell);
        let sum = |same: &[(CellId, Cost)]| (same[0].0, same.iter().map(|&(_, cost)| cost).sum());
        return samples.chunk_by(|a, b| a.0 == b.0).map(sum).collect();
    }
    let mut by_cell = vec![Cost::default(); cells];
    samples.for_each(|(cell, cost)| by_cell[cell.index()] += cost);
    sampled_cells(&by_cell)
}

impl Tally {
    pub(super) fn new(from: Time, to: Time, costs: Vec<(CellId, Cost)>, counters: Counters) -> Self {
        Self { from, to: to.max(from), gap: Duration::ZERO, costs, counters }
    }

    pub(super) fn count_periods(mut self, about: &About, cells: &Table<CellId, Cell>) -> Self {
        for (id, event) in about.events().filter(|(_, event)| event.unit == Unit::WaitingNanoseconds) {
            let count = |cost: &mut Cost| *cost = cost.in_periods_of(event);
            self.costs
                .iter_mut()
                .filter(|(cell, _)| cells[*cell].event == id)
                .for_each(|(_, cost)| count(cost));
            self.costs.retain(|(_, cost)| cost.samples > 0);
            self.counters
                .by_pmc
                .iter_mut()
                .filter(|((of, _), _)| *of == id)
                .for_each(|(_, cost)| count(cost));
        }
        self
    }

    /// What a rate is taken over.
    pub fn recorded(&self) -> Duration {
        self.to.since(self.from).saturating_sub(self.gap)
    }

    pub fn seconds(&self) -> f64 {
        self.recorded().as_secs_f64()
    }

    pub(super) fn bytes(&self) -> usize {
        self.costs.capacity() * size_of::<(CellId, Cost)>() + self.counters.bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::BTreeMap;

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn samples_add_up_alike_among_few_cells_and_many(samples in prop::collection::vec((0..20usize, 0..9u64), 3..60)) {
            let samples = samples.iter().map(|&(cell, period)| (CellId::at(cell), Cost::of(period)));
            let mut truth = BTreeMap::<_, Cost>::new();
            samples.clone().for_each(|(cell, cost)| *truth.entry(cell).or_default() += cost);
            for cells in [20, 1000] {
                prop_assert_eq!(add_up(samples.clone(), samples.len(), cells), Vec::from_iter(truth.clone()));
            }
        }
    }
}
