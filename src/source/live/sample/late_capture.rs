//! Without the BPF sampler, an interpreter's frames are read as soon after the sample as can be.
//!
//! A ring wakes its reader only when it fills. So while such samples come, the reader wakes by itself
//! just after the next one is due.

use crate::model::*;
use crate::source::live::clock::now;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Later than this, the frames say too little about the sample.
const MAX_DELAY: Nanos = Nanos::from_millis(20);
/// How often a CPU is checked while an interpreter has lately run on another, or less lately on this.
const WATCH_STEP: u64 = 10_000_000;
const WATCH_FOR: Nanos = Nanos::from_millis(5000);
const FOLLOW_FOR: Nanos = Nanos::from_millis(1000);
const SHORTEST_STEP: u64 = 250_000;
/// A sample is in the ring by then.
const WRITING: u64 = 20_000;

/// One for each CPU.
#[derive(Clone)]
pub struct LateCapture {
    captures: Captures,
    captures_seen: u64,
    /// When an interpreter was last sampled on any CPU, or recognised.
    active_at: Arc<AtomicU64>,
    is_needed: bool,
    sampled_at: Nanos,
    step: u64,
}

impl LateCapture {
    pub fn new(captures: Captures) -> Self {
        Self {
            captures,
            captures_seen: 0,
            active_at: Arc::default(),
            is_needed: false,
            sampled_at: Nanos(0),
            step: WATCH_STEP,
        }
    }

    pub fn add_frames(&mut self, Task { pid, tid }: Task, nanos: Nanos, dump: &mut StackDump) {
        self.is_needed = true;
        let Some(interpreter) = self.captures.of(pid) else { return };
        let gap = (nanos - std::mem::replace(&mut self.sampled_at, nanos)).0;
        // A longer gap is mostly a pause of the thread's, and not another period.
        self.step = gap.min(self.step + self.step / 64).clamp(SHORTEST_STEP, WATCH_STEP);
        self.active_at.fetch_max(nanos.0, Relaxed);
        if now() - nanos <= MAX_DELAY {
            let captured = interpreter.capture(tid, dump.stack_pointer());
            dump.captured = captured.map(|captured| Captured { is_late: true, ..captured });
        }
    }

    /// How long the reader may sleep, if that matters.
    pub fn patience(&mut self, now: Nanos) -> Option<u64> {
        if self.is_needed && !self.captures.added(&mut self.captures_seen).is_empty() {
            self.active_at.fetch_max(now.0, Relaxed);
        }
        if now - self.sampled_at < FOLLOW_FOR {
            return Some(self.step + WRITING - (now - self.sampled_at).0 % self.step);
        }
        (now - Nanos(self.active_at.load(Relaxed)) < WATCH_FOR).then_some(WATCH_STEP)
    }
}
