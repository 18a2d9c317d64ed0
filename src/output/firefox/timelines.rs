//! Every sample, by thread, in a few bytes each. They wait for the end, since names may come later.

use crate::model::*;
use indexmap::IndexMap;

/// In the order of their first samples.
#[derive(Default)]
pub struct Timelines {
    pub(super) processes: IndexMap<ProcessKey, ProcessTimelines>,
    pub(super) threads: IndexMap<(ProcessKey, Tid), Timeline>,
    pub losses: Vec<Loss>,
}

/// A process keeps its timelines when it is renamed, and so does a thread.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ProcessKey {
    pub event: EventId,
    lifetime: Lifetime,
    pub pid: Pid,
}

pub(super) struct ProcessTimelines {
    pub start: Time,
    pub name: Text,
}

pub(super) struct Timeline {
    pub start: Time,
    /// The thread under its last name.
    pub thread: ThreadId,
    pub len: usize,
    end: Time,
    last_period: u64,
    packed: Vec<u8>,
}

/// A sample, as variable-length integers: the wait for it, its stack, and the change in period.
type Packed = (u64, u32, i64);

pub(super) struct Entry {
    /// Since the entry before, or since time zero.
    pub wait: Time,
    pub stack: StackId,
    pub period: u64,
}

impl Timelines {
    /// The ids of `tables` must stay good until the timelines are written.
    pub fn add(&mut self, sample: &Sample, tables: &Tables) {
        let &Sample { time, event, thread, .. } = sample;
        let Process { lifetime, pid, ref name, .. } = *tables.process_of(thread);
        let key = ProcessKey { event, lifetime, pid };
        let process =
            self.processes.entry(key).or_insert_with(|| ProcessTimelines { start: time, name: name.clone() });
        let timeline = self
            .threads
            .entry((key, tables.threads[thread].tid))
            .or_insert_with(|| Timeline::new(time, thread));
        if std::mem::replace(&mut timeline.thread, thread) != thread {
            process.name = name.clone();
        }
        timeline.push(sample);
    }
}

impl Timeline {
    pub fn new(start: Time, thread: ThreadId) -> Self {
        Self { start, thread, len: 0, end: Time(0), last_period: 0, packed: Vec::new() }
    }

    fn push(&mut self, sample: &Sample) {
        let packed: Packed = (
            sample.time.0.saturating_sub(self.end.0),
            sample.stack.index() as u32,
            sample.period.wrapping_sub(self.last_period).cast_signed(),
        );
        self.packed = postcard::to_extend(&packed, std::mem::take(&mut self.packed))
            .expect("a vector has room for anything");
        (self.end, self.last_period) = (self.end.max(sample.time), sample.period);
        self.len += 1;
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> + Clone {
        let (mut rest, mut period) = (&self.packed[..], 0u64);
        std::iter::from_fn(move || {
            let ((wait, stack, change), after): (Packed, _) = postcard::take_from_bytes(rest).ok()?;
            (rest, period) = (after, period.wrapping_add_signed(change));
            Some(Entry { wait: Time(wait), stack: StackId::at(stack as usize), period })
        })
    }
}
