//! One interval of the history. It keeps each sample, compactly, so that it can be written to a log.

use super::tally::{Cell, Cost, Counters};
use crate::model::*;

#[derive(Clone, Copy)]
#[repr(C, packed(2))]
struct Packed {
    cell: CellId,
    /// Microseconds into the interval, which is an hour at most.
    offset: u32,
    period: u64,
    joined: u16,
}

#[derive(Clone)]
pub struct Slice {
    pub index: u64,
    start: Time,
    samples: Vec<Packed>,
    /// In a coarse history: how many samples each of the first entries stands for.
    counts: Vec<u32>,
    /// By the place of their sample, in order.
    ended: Vec<(u32, EndedWaits)>,
    /// Every other fact, with the number of samples that came before it.
    others: Vec<(usize, Fact)>,
    /// The samples without their stacks, for what is drawn over many intervals.
    pub by_thread: HashMap<(EventId, Cpu, ThreadId), Cost>,
    pub counters: Counters,
}

impl Slice {
    pub(super) fn new(index: u64, start: Time) -> Self {
        Self {
            index,
            start,
            samples: Vec::new(),
            counts: Vec::new(),
            ended: Vec::new(),
            others: Vec::new(),
            by_thread: HashMap::default(),
            counters: Counters::default(),
        }
    }

    pub(super) fn add_sample(&mut self, cell: CellId, sample: &Sample) {
        let &Sample { time, event, cpu, thread, period, joined, ended, .. } = sample;
        if ended.count > 0 {
            self.ended.push((self.samples.len() as u32, ended));
        }
        self.samples.push(Packed { cell, offset: (time.0 - self.start.0) as u32, period, joined });
        *self.by_thread.entry((event, cpu, thread)).or_default() += Cost::of(period);
        self.counters.add(&Fact::Sample(*sample));
    }

    pub(super) fn add_fact(&mut self, fact: Fact) {
        self.counters.add(&fact);
        self.others.push((self.samples.len(), fact));
    }

    /// Takes in a later slice. The samples lose their times.
    pub(super) fn join(&mut self, later: Self) {
        self.set_sums(
            self.costs().chain(later.costs()).collect(),
            self.ended_waits().chain(later.ended_waits()).collect(),
        );
        later.by_thread.into_iter().for_each(|(key, cost)| *self.by_thread.entry(key).or_default() += cost);
        self.counters.merge(&later.counters, |thread| thread);
        let is_time_slice = |(_, fact): &(_, Fact)| matches!(fact, Fact::Count(count) if count.occasion == Occasion::TimeSlice);
        self.others.extend(later.others.into_iter().filter(is_time_slice));
        self.close();
    }

    pub(super) fn add_up(&mut self) {
        self.set_sums(self.costs().collect(), self.ended_waits().collect());
    }

    /// Seldom enough to take a constant time for each sample.
    pub(super) fn add_up_if_due(&mut self) {
        if self.samples.len() > 2 * self.counts.len() + 4096 {
            self.add_up();
        }
    }

    /// Makes one entry for each cell, and one for its waits of about the same length.
    fn set_sums(&mut self, mut costs: Vec<(CellId, Cost)>, mut waits: Vec<(CellId, EndedWaits)>) {
        costs.sort_unstable_by_key(|&(cell, _)| cell);
        let sum = |same: &[(CellId, Cost)]| {
            let Cost { period, samples } = same.iter().map(|&(_, cost)| cost).sum();
            (Packed { cell: same[0].0, offset: 0, period, joined: 0 }, samples.try_into().unwrap_or(u32::MAX))
        };
        (self.samples, self.counts) = costs.chunk_by(|a, b| a.0 == b.0).map(sum).unzip();
        // Within 2%, as the percentiles are shown to two digits.
        let key = |&(cell, EndedWaits { nanos, waker, .. }): &(CellId, _)| {
            (cell, waker, (nanos as f32).to_bits() >> 17)
        };
        waits.sort_unstable_by_key(|wait| (key(wait), std::cmp::Reverse(wait.1.nanos)));
        let sum = |same: &[(CellId, EndedWaits)]| {
            let count = same.iter().fold(0, |sum: u32, (_, ended)| sum.saturating_add(ended.count));
            (
                self.samples.partition_point(|sample| { sample.cell } < same[0].0) as u32,
                EndedWaits { count, ..same[0].1 },
            )
        };
        self.ended = waits.chunk_by(|a, b| key(a) == key(b)).map(sum).collect();
    }

    pub(super) fn close(&mut self) {
        self.samples.shrink_to_fit();
        self.counts.shrink_to_fit();
        self.ended.shrink_to_fit();
        self.others.shrink_to_fit();
    }

    pub fn costs(&self) -> impl ExactSizeIterator<Item = (CellId, Cost)> {
        self.samples.iter().enumerate().map(|(place, &Packed { cell, period, .. })| {
            (cell, Cost { period, samples: self.counts.get(place).map_or(1, |&count| count.into()) })
        })
    }

    pub fn ended_waits(&self) -> impl Iterator<Item = (CellId, EndedWaits)> {
        self.ended.iter().map(|&(place, ended)| (self.samples[place as usize].cell, ended))
    }

    /// All facts but the samples.
    pub fn others(&self) -> impl Iterator<Item = &Fact> {
        self.others.iter().map(|(_, fact)| fact)
    }

    pub(super) fn others_mut(&mut self) -> impl Iterator<Item = &mut Fact> {
        self.others.iter_mut().map(|(_, fact)| fact)
    }

    pub(super) fn renumber_cells(&mut self, mut new_id: impl FnMut(CellId) -> CellId) {
        self.samples.iter_mut().for_each(|sample| sample.cell = new_id(sample.cell));
    }

    pub(super) fn renumber_wakers(&mut self, mut new_id: impl FnMut(ThreadId) -> ThreadId) {
        self.ended.iter_mut().for_each(|(_, ended)| ended.waker = ended.waker.map(&mut new_id));
    }

    pub(super) fn facts<'a>(&'a self, cells: &'a Table<CellId, Cell>) -> impl Iterator<Item = Fact> + 'a {
        let (mut others, mut emitted) = (self.others.iter().peekable(), 0);
        let mut all_ended = self.ended.iter().peekable();
        std::iter::from_fn(move || {
            if let Some((_, fact)) = others.next_if(|(after, _)| *after <= emitted) {
                return Some(fact.clone());
            }
            let Packed { cell, offset, period, joined } = *self.samples.get(emitted)?;
            let ended = all_ended.next_if(|(place, _)| *place as usize == emitted).map(|&(_, ended)| ended);
            emitted += 1;
            let Cell { event, cpu, thread, stack } = cells[cell];
            Some(Fact::Sample(Sample {
                time: Time(self.start.0 + u64::from(offset)),
                event,
                cpu,
                thread,
                stack,
                period,
                joined,
                ended: ended.unwrap_or_default(),
            }))
        })
    }

    pub(super) fn bytes(&self) -> usize {
        // The `Arc` and its place in the history, and the allocator's share of each part.
        const OVERHEAD: usize = 96;
        size_of::<Self>()
            + OVERHEAD
            + self.samples.capacity() * size_of::<Packed>()
            + self.counts.capacity() * size_of::<u32>()
            + self.others.capacity() * (size_of::<(usize, Fact)>() + 64)
            + self.ended.capacity() * size_of::<(u32, EndedWaits)>()
            + map_bytes(&self.by_thread)
            + self.counters.bytes()
    }
}
