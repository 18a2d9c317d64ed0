//! Turns the kernel's pairs of throttle records into lengths of time.

use crate::model::{HashMap, LossKind};

/// The kernel lifts a throttle at the next tick, but records that only when the task runs again.
const LONGEST_TICK: u64 = 10_000_000;

#[derive(Default)]
pub struct Throttles {
    since: HashMap<u64, u64>,
}

impl Throttles {
    pub fn begin(&mut self, id: u64, nanos: u64) -> Option<LossKind> {
        let unfinished = self.end(id, nanos);
        self.since.insert(id, nanos);
        unfinished
    }

    pub fn end(&mut self, id: u64, nanos: u64) -> Option<LossKind> {
        Some(LossKind::Throttled(nanos.saturating_sub(self.since.remove(&id)?).min(LONGEST_TICK)))
    }
}
