//! Reads the kernel's accounts of the targets, now and then.

use crate::model::{HashMap, Nanos};
use crate::source::live::clock::now;
use crate::source::live::perf::{Content, CpuEvents, Item, Usage};
use crate::source::live::tasks::{CpuTimeReader, Extent, TargetTree};
use std::sync::Arc;

const INTERVAL: Nanos = Nanos::from_millis(900);
/// So that a loss which awaits a reading is placed near its time.
const URGENT_INTERVAL: Nanos = Nanos::from_millis(50);
/// With thousands of targets a reading is slow, and the next waits so many times as long.
const PAUSE_FACTOR: u64 = 200;

pub struct UsageReader {
    cpu_time: HashMap<Extent, CpuTimeReader>,
    /// Empty if no event's own count is needed.
    per_cpu: Vec<Arc<CpuEvents>>,
    read_at: Nanos,
    least_pause: Nanos,
}

impl UsageReader {
    /// To be called once the events run, so that the accounts never cover more time than they do.
    pub fn start(
        extents: impl Iterator<Item = Extent>,
        per_cpu: &[Arc<CpuEvents>],
        tree: &TargetTree,
    ) -> Self {
        let start = |extent| (extent, CpuTimeReader::start(extent, tree.processes(extent)));
        Self {
            cpu_time: extents.map(start).collect(),
            per_cpu: per_cpu.to_vec(),
            read_at: now(),
            least_pause: Nanos(0),
        }
    }

    pub fn is_due(&self, is_urgent: bool) -> bool {
        let interval = if is_urgent { URGENT_INTERVAL } else { INTERVAL };
        now() >= self.read_at + interval.max(self.least_pause)
    }

    pub fn read(&mut self, tree: &TargetTree) -> Item {
        let (began, mut usage) = (now(), Usage::default());
        for (&extent, reader) in &mut self.cpu_time {
            usage.cpu_time.insert(extent, reader.read(tree.processes(extent)));
        }
        self.per_cpu.iter().for_each(|events| events.add_counts(&mut usage.counted));
        let nanos = now();
        (self.read_at, self.least_pause) = (nanos, Nanos((nanos - began).0 * PAUSE_FACTOR));
        Item { nanos, content: Content::Usage(usage) }
    }
}
