//! How long a process's cgroup has lately been held back by its CPU limit.

use crate::model::{HashMap, Nanos, Pid};
use std::fs;
use std::path::{Path, PathBuf};

/// The kernel adds to the time only when a period ends, which is every 100 ms unless it was changed.
const SPAN: Nanos = Nanos::from_millis(300);
/// A process may be moved to another cgroup.
const PLACE_LIFE: Nanos = Nanos::from_millis(2000);

#[derive(Default)]
pub struct CpuLimits {
    places: HashMap<Pid, Option<PathBuf>>,
    places_read_at: Nanos,
    /// By cgroup: when its throttled time was read, and what it was. Oldest first.
    readings: HashMap<PathBuf, Vec<(Nanos, u64)>>,
}

/// The directory of the cgroup that has the CPU controller, in version 1 or else 2.
fn place(pid: Pid) -> Option<PathBuf> {
    let table = fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
    let lines = || table.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));
    let has_cpu = |(controllers, _): &(&str, &str)| controllers.split(',').any(|name| name == "cpu");
    let (controllers, path) =
        lines().find(has_cpu).or_else(|| lines().find(|(names, _)| names.is_empty()))?;
    Some(Path::new("/sys/fs/cgroup").join(controllers).join(path))
}

/// The limit may be that of an ancestor.
fn throttled_nanos(place: &Path) -> u64 {
    let of_line = |line: &str| match line.split_once(' ')? {
        ("throttled_time", nanos) => nanos.parse().ok(),
        ("throttled_usec", micros) => micros.parse::<u64>().ok()?.checked_mul(1000),
        _ => None,
    };
    let of_cgroup =
        |cgroup: &Path| fs::read_to_string(cgroup.join("cpu.stat")).ok()?.lines().find_map(of_line);
    place.ancestors().take_while(|cgroup| cgroup.starts_with("/sys/fs/cgroup")).filter_map(of_cgroup).sum()
}

impl CpuLimits {
    /// Of the last moments, the share for which the limit held a CPU back. Several CPUs can make it more than 1.
    pub fn throttled_share(&mut self, pid: Pid, now: Nanos) -> f64 {
        if now > self.places_read_at + PLACE_LIFE {
            self.places.clear();
            self.places_read_at = now;
            self.readings.retain(|_, readings| readings.last().is_some_and(|(at, _)| *at + PLACE_LIFE > now));
        }
        let Some(place) = self.places.entry(pid).or_insert_with(|| place(pid)) else { return 0.0 };
        let readings = self.readings.entry(place.clone()).or_default();
        if readings.last().is_none_or(|(at, _)| *at != now) {
            readings.push((now, throttled_nanos(place)));
        }
        while readings.get(1).is_some_and(|(at, _)| *at + SPAN <= now) {
            readings.remove(0);
        }
        let ((then, before), (_, after)) = (readings[0], readings[readings.len() - 1]);
        after.saturating_sub(before) as f64 / (now - then).0.max(1) as f64
    }
}
