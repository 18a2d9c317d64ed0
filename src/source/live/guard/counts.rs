//! Finds out that a command's counters were off for much of its CPU time.
//!
//! Plain totals come with no records, so nothing else would show that the kernel took them away.

use crate::model::*;
use crate::source::live::perf::Usage;
use crate::source::live::plan::Plan;
use crate::source::live::{request::Request, tasks::Extent};

/// Counters stop before a process has been torn down, which is up to a third of a short one's time.
const LEAST_SHARE: f64 = 0.4;
const LEAST_TIME: Nanos = Nanos::from_millis(5);
/// They also start late, halfway through the exec. Only this share means anything in so short a run.
const NEARLY_ALL: f64 = 0.95;

pub struct CountGuard {
    event: EventId,
    pub extent: Extent,
    enabled: Nanos,
    charged: Nanos,
}

impl CountGuard {
    pub fn new(plan: &Plan, request: &Request) -> Option<Self> {
        if request.command.is_none() || request.counting.no_inherit {
            return None;
        }
        let (event, planned, _) =
            plan.counted().find(|(_, event, _)| plan.follows_tasks(event) && event.cpus == plan.cpus)?;
        Some(Self { event, extent: planned.scope.extent(), enabled: Nanos(0), charged: Nanos(0) })
    }

    pub fn observe(&mut self, record: &RawKind) {
        if let RawKind::Count { event, task: None, reading, .. } = *record
            && event == self.event
        {
            self.enabled = self.enabled + Nanos(reading.enabled);
        }
    }

    pub fn note_usage(&mut self, usage: &Usage) {
        self.charged = usage.cpu_time.get(&self.extent).map_or(Nanos(0), |time| time.total);
    }

    /// To be called after the last reading.
    pub fn notice(&self) -> Option<Notice> {
        let uncounted = self.charged - self.enabled;
        let share = uncounted.0 as f64 / self.charged.0.max(1) as f64;
        (share >= NEARLY_ALL || share >= LEAST_SHARE && uncounted >= LEAST_TIME).then(|| {
            NoticeKind::Counts.notice(format!(
                "the counts are too low: {:.0}% of the command's CPU time was not counted, as the kernel stops \
                 counting a process when it runs a set-id or unreadable program, and while it exits",
                100.0 * share
            ))
        })
    }
}
