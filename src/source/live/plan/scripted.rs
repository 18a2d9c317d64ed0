//! Made-up kernels and requests, for testing without a kernel.

use super::*;
use crate::failure::Result;
use crate::pmc::{Modes, Sysfs, parse_list};
use std::io;

pub const TARGET: Pid = Pid(100);

/// Two CPUs and a recent kernel, with no PMU.
pub struct ScriptedKernel {
    pub abilities: Abilities,
    /// How many hardware events fit in a group.
    pub counters: usize,
    pub target_threads: usize,
}

impl ScriptedKernel {
    pub fn for_root() -> Self {
        let access = Access {
            paranoid: Some(2),
            uid: 0,
            capable: true,
            seccomp: false,
            has_pmu: false,
            max_rate: 100_000,
            max_stack: 127,
            has_watchdog: false,
            ring_allowance: 516,
            may_lock_memory: true,
        };
        let features =
            Features { counts_lost: true, inherit_thread: true, inherits_reads: true, reports_exits: true };
        let abilities = Abilities {
            online: vec![Cpu(0), Cpu(1)],
            present: vec![Cpu(0), Cpu(1)],
            access,
            features,
            sees_switches: true,
            sees_all_switches: true,
            sees_all_pids: true,
            has_bpf: false,
            traces_waits: false,
            max_open_files: 1024,
            max_locked_bytes: None,
            page_bytes: 4096,
        };
        Self { abilities, counters: 0, target_threads: 1 }
    }

    pub fn for_a_user() -> Self {
        Self::for_root().with(|abilities| {
            (abilities.access.uid, abilities.access.capable) = (1000, false);
            (abilities.sees_switches, abilities.sees_all_switches) = (false, false);
            abilities.max_locked_bytes = Some(8 << 20);
        })
    }

    pub fn before_6_12(self) -> Self {
        self.with(|abilities| {
            (abilities.features.inherits_reads, abilities.features.reports_exits) = (false, false)
        })
    }

    pub fn with(mut self, change: impl FnOnce(&mut Abilities)) -> Self {
        change(&mut self.abilities);
        self
    }

    pub fn plan(&self, request: &Request) -> Result<Plan> {
        plan(request, self.target_threads, &self.abilities, self)
    }
}

impl Trials for ScriptedKernel {
    /// Like Linux, it checks permission before existence.
    fn sample(&self, spec: &Spec, _: u64, reach: Reach, _: Cpu) -> io::Result<()> {
        if !self.abilities.access.capable && (reach == Reach::System || spec.modes != Modes::User) {
            Err(io::Error::from_raw_os_error(libc::EACCES))
        } else if self.counters == 0 && !spec.is_software() {
            Err(io::Error::from_raw_os_error(libc::ENOENT))
        } else {
            Ok(())
        }
    }

    fn count(&self, group: &[&Spec], reach: Reach, cpu: Cpu) -> Result<(), GroupRefusal> {
        for (accepted, spec) in group.iter().enumerate() {
            self.sample(spec, TRIAL_PERIOD, reach, cpu).map_err(|error| GroupRefusal { accepted, error })?;
            if accepted >= self.counters && !spec.is_software() {
                return Err(GroupRefusal { accepted, error: io::Error::from_raw_os_error(libc::EINVAL) });
            }
        }
        Ok(())
    }
}

/// From pmcstat's flags, as `-d -P cycles -s page-faults`, with `TARGET` already running.
pub fn request(flags: &str) -> Request {
    let (mut words, mut descendants, mut events) = (flags.split(' '), false, Vec::new());
    while let Some(flag) = words.next() {
        if flag == "-d" {
            descendants = true;
            continue;
        }
        let is_counted = matches!(flag, "-s" | "-p");
        events.push(EventRequest {
            spec: parse_list(words.next().unwrap(), &Sysfs::at("/nonexistent")).unwrap().remove(0),
            system_wide: matches!(flag, "-S" | "-s"),
            cpus: None,
            descendants,
            period: None,
            stacks: Stacks::Unwound,
            counted: is_counted.then(Counted::default),
        });
    }
    Request { events, targets: vec![TARGET], ..Request::default() }
}

pub fn split(mut request: Request) -> Request {
    request.counting.splits = true;
    request
}

pub fn task(pid: i32, tid: i32) -> Task {
    Task { pid: Pid(pid), tid: Tid(tid) }
}
