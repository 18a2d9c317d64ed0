//! Measures pmctop itself: its CPU time, its memory, and how late its frames are.

use crate::model::Time;
use crate::profile::Profile;
use crate::ui::Health;
use hdrhistogram::Histogram;
use rustix::time::{ClockId, clock_gettime};
use std::time::{Duration, Instant};

const SHORTEST_SPAN: Duration = Duration::from_millis(500);

pub struct HealthMonitor {
    started: Option<Instant>,
    /// When the CPU time was last read, what it was, and the share worked out then.
    last: (Instant, Duration, Option<f64>),
    /// The end of an interval that has yet to reach the screen.
    unpainted: Option<Time>,
    latency_micros: Histogram<u32>,
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

fn resident_bytes() -> Option<u64> {
    let pages: u64 = std::fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size() as u64)
}

impl HealthMonitor {
    pub fn new(started: Option<Instant>) -> Self {
        let latency_micros = Histogram::new(2).expect("two digits are within the limit");
        Self { started, last: (Instant::now(), cpu_time(), None), unpainted: None, latency_micros }
    }

    pub fn interval_ended(&mut self, end: Time) {
        self.unpainted = Some(end);
    }

    pub fn painted(&mut self) {
        if let Some((started, end)) = self.started.zip(self.unpainted.take()) {
            _ = self.latency_micros.record(Time::from(started.elapsed()).0.saturating_sub(end.0));
        }
    }

    pub fn reading(&mut self, profile: &Profile) -> Health {
        let (span, used) = (self.last.0.elapsed(), cpu_time());
        if span >= SHORTEST_SPAN {
            self.last = (Instant::now(), used, Some(100.0 * (used - self.last.1).div_duration_f64(span)));
        }
        let latency = &self.latency_micros;
        Health {
            cpu_percent: self.last.2,
            resident_bytes: resident_bytes().unwrap_or(0),
            profile_bytes: profile.bytes() as u64,
            latency: (!latency.is_empty())
                .then(|| [0.5, 0.99, 1.0].map(|at| Duration::from_micros(latency.value_at_quantile(at)))),
        }
    }
}
