//! Reads the kernel's accounts of the targets, now and then.

use crate::model::{HashMap, Nanos};
use crate::source::live::clock::now;
use crate::source::live::perf::{Content, CpuEvents, Item, Usage};
use crate::source::live::tasks::{CpuTimeReader, Extent, TargetTree};
use std::sync::Arc;

const INTERVAL: Nanos = Nanos::from_millis(900);
/// With thousands of targets a reading is slow, and the next waits so many times as long.
const PAUSE_FACTOR: u64 = 200;

pub struct UsageReader {
    cpu_time: HashMap<Extent, CpuTimeReader>,
    /// Empty if no event's own count is needed.
    per_cpu: Vec<Arc<CpuEvents>>,
    due: Nanos,
}

impl UsageReader {
    /// To be called once the events run, so that the accounts never cover more time than they do.
    pub fn start(
        extents: impl Iterator<Item = Extent>,
        per_cpu: &[Arc<CpuEvents>],
        tree: &TargetTree,
    ) -> Self {
        let start = |extent| (extent, CpuTimeReader::start(extent, tree.processes(extent)));
        Self { cpu_time: extents.map(start).collect(), per_cpu: per_cpu.to_vec(), due: now() + INTERVAL }
    }

    pub fn is_due(&self) -> bool {
        now() >= self.due
    }

    pub fn read(&mut self, tree: &TargetTree) -> Item {
        let (began, mut usage) = (now(), Usage::default());
        for (&extent, reader) in &mut self.cpu_time {
            usage.cpu_time.insert(extent, reader.read(tree.processes(extent)));
        }
        self.per_cpu.iter().for_each(|events| events.add_counts(&mut usage.counted));
        let nanos = now();
        self.due = nanos + INTERVAL.max(Nanos((nanos - began).0 * PAUSE_FACTOR));
        Item { nanos, content: Content::Usage(usage) }
    }
}
