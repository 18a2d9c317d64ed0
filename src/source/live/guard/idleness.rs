//! Finds out that the targets mostly wait, where only their work is sampled.

use crate::model::*;
use crate::source::live::perf::Usage;
use crate::source::live::plan::{Plan, Scope};
use crate::source::live::tasks::Extent;

/// Shares of one CPU. The gap between them keeps the notice from coming and going.
const IDLE_BELOW: f64 = 0.2;
const BUSY_ABOVE: f64 = 0.3;
/// Starting up says little of a program.
const LEAST_TIME: Nanos = Nanos::from_millis(800);
const NOTICE: &str = "the targets mostly wait, and only their work is sampled: --wall shows where they wait";

pub struct IdlenessGuard {
    pub extent: Extent,
    is_idle: bool,
}

impl IdlenessGuard {
    pub fn new(plan: &Plan) -> Option<Self> {
        let sampled = plan.events.iter().filter(|event| event.counted.is_none());
        let mut of_time = sampled.filter(|event| event.spec.is_clock() || event.spec.may_fall_back());
        let event = of_time.find(|event| matches!(event.scope, Scope::Targets { .. }))?;
        plan.waiting().next().is_none().then(|| Self { extent: event.scope.extent(), is_idle: false })
    }

    /// The notice, or its withdrawal, if that has changed.
    pub fn compare(&mut self, elapsed: Nanos, usage: &Usage) -> Option<Notice> {
        let share = usage.cpu_time.get(&self.extent)?.total.0 as f64 / elapsed.0.max(1) as f64;
        let is_idle = elapsed >= LEAST_TIME && share < if self.is_idle { BUSY_ABOVE } else { IDLE_BELOW };
        (std::mem::replace(&mut self.is_idle, is_idle) != is_idle)
            .then(|| NoticeKind::Waiting.notice(if is_idle { NOTICE } else { "" }))
    }
}
