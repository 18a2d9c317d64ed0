//! All that planning knows of the machine. It asks the kernel nothing by itself.

use crate::model::Cpu;
use crate::pmc::{Access, Reach, Spec};
use std::io;

#[derive(Clone, Debug)]
pub struct Abilities {
    pub online: Vec<Cpu>,
    /// Offline ones too: a thread's events can be opened on them, and work once they come.
    pub present: Vec<Cpu>,
    pub access: Access,
    pub features: Features,
    /// Whether we may see the context switches of our own processes, and those of all.
    pub sees_switches: bool,
    pub sees_all_switches: bool,
    /// Outside the first pid namespace, other namespaces' tasks share pid 0 with the idle task.
    pub sees_all_pids: bool,
    /// Whether the BPF sampler was wanted, and has loaded.
    pub has_bpf: bool,
    /// Whether its programs for waits have too.
    pub traces_waits: bool,
    pub max_open_files: u64,
    /// `ulimit -l`, where it applies to us.
    pub max_locked_bytes: Option<u64>,
    pub page_bytes: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Features {
    pub counts_lost: bool,
    pub inherit_thread: bool,
    /// An inherited event can put its value into its samples, since Linux 6.12.
    pub inherits_reads: bool,
    /// Inherited counters report when their thread exits. Only found out where counts are split.
    pub reports_exits: bool,
}

/// Whether the kernel takes a given event. No table can say so beforehand: which event to try next
/// depends on the last refusal, and closing a tracepoint takes tens of milliseconds.
pub trait Trials {
    fn sample(&self, spec: &Spec, period: u64, reach: Reach, cpu: Cpu) -> io::Result<()>;

    /// Counts the events as one group.
    fn count(&self, group: &[&Spec], reach: Reach, cpu: Cpu) -> Result<(), GroupRefusal>;
}

/// Every driver takes this one.
pub const TRIAL_PERIOD: u64 = 1_000_000;

#[derive(Debug)]
pub struct GroupRefusal {
    /// How many members were taken before the one that was refused.
    pub accepted: usize,
    pub error: io::Error,
}
