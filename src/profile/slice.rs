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

    pub(super) fn close(&mut self) {
        self.samples.shrink_to_fit();
        self.ended.shrink_to_fit();
        self.others.shrink_to_fit();
    }

    pub fn costs(&self) -> impl ExactSizeIterator<Item = (CellId, Cost)> {
        self.samples.iter().map(|&Packed { cell, period, .. }| (cell, Cost::of(period)))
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
            + self.others.capacity() * (size_of::<(usize, Fact)>() + 64)
            + self.ended.capacity() * size_of::<(u32, EndedWaits)>()
            + map_bytes(&self.by_thread)
            + self.counters.bytes()
    }
}
