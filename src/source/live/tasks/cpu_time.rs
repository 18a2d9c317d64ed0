//! The CPU time that the kernel has charged to the targets, which no perf event has a part in.
//!
//! Every race and rounding here gives too little, never too much.

use super::Extent;
use crate::model::{HashMap, HashSet, Nanos, Pid};
use std::ops::{Add, Sub};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CpuTime {
    pub total: Nanos,
    /// Only known to the clock tick.
    pub in_kernel: Nanos,
}

impl Add for CpuTime {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { total: self.total + other.total, in_kernel: self.in_kernel + other.in_kernel }
    }
}

impl Sub for CpuTime {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self { total: self.total - other.total, in_kernel: self.in_kernel - other.in_kernel }
    }
}

struct ProcessTime {
    parent: Pid,
    time: CpuTime,
}

pub struct CpuTimeReader {
    extent: Extent,
    processes: HashMap<Pid, ProcessTime>,
    /// Of the processes that have gone, and whose time no target has taken over by waiting for them.
    departed: CpuTime,
    at_start: CpuTime,
}

impl CpuTimeReader {
    pub fn start(extent: Extent, pids: HashSet<Pid>) -> Self {
        let zero = CpuTime::default();
        let mut reader = Self { extent, processes: HashMap::default(), departed: zero, at_start: zero };
        reader.at_start = reader.read(pids);
        reader
    }

    /// The time since the start, of these processes and of all that were given before.
    pub fn read(&mut self, mut pids: HashSet<Pid>) -> CpuTime {
        pids.extend(self.processes.keys());
        let read = |pid| Some((pid, process_time(pid, self.extent)?));
        let mut now: HashMap<_, _> = pids.into_iter().filter_map(read).collect();
        // One that was waited for meanwhile may be in its parent's time too.
        now.retain(|&pid, _| own_time(pid).is_some());
        for gone in self.processes.iter().filter(|(pid, _)| !now.contains_key(pid)).map(|(_, gone)| gone) {
            if self.extent == Extent::Threads || !self.processes.contains_key(&gone.parent) {
                self.departed = self.departed + gone.time;
            }
        }
        self.processes = now;
        self.processes.values().fold(self.departed, |sum, process| sum + process.time) - self.at_start
    }
}

/// Of all its threads, living or not, to the nanosecond.
fn own_time(pid: Pid) -> Option<Nanos> {
    let (mut clock, mut time) = (0, libc::timespec::default());
    // SAFETY: each call writes only to the one value that it is given.
    let is_read = unsafe {
        libc::clock_getcpuclockid(pid.0, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0
    };
    is_read.then_some(Nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64))
}

fn process_time(pid: Pid, extent: Extent) -> Option<ProcessTime> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let fields: Vec<_> =
        str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?.split_whitespace().collect();
    let [state, parent, _, _, _, _, _, _, _, _, _, _, kernel, children_user, children_kernel, ..] =
        fields[..]
    else {
        return None;
    };
    let nanos = |ticks: &str| {
        Some(Nanos(ticks.parse::<u64>().ok()? * (1_000_000_000 / rustix::param::clock_ticks_per_second())))
    };
    let own = CpuTime { total: own_time(pid).filter(|_| state != "X")?, in_kernel: nanos(kernel)? };
    let children = CpuTime {
        total: nanos(children_user)? + nanos(children_kernel)?,
        in_kernel: nanos(children_kernel)?,
    };
    let time = if extent == Extent::Descendants { own + children } else { own };
    Some(ProcessTime { parent: Pid(parent.parse().ok()?), time })
}
