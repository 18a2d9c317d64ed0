//! What the user asked to have measured.

use crate::model::{Cgroups, Cpu, Notice, Pid, Target, Task, Text};
use crate::pmc::Spec;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub struct EventRequest {
    pub spec: Spec,
    pub system_wide: bool,
    /// All online CPUs if absent.
    pub cpus: Option<Vec<Cpu>>,
    pub descendants: bool,
    /// Events for each sample. If absent, the kernel aims at a frequency.
    pub period: Option<u64>,
    pub stacks: Stacks,
    /// If present, the event is counted and not sampled.
    pub counted: Option<Counted>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counted {
    pub cumulative: bool,
    /// Emit each process's count when it exits.
    pub at_exit: bool,
    /// Emit the count of each stay on a CPU.
    pub time_slices: bool,
    /// Events with the same number have the hardware at the same times.
    pub group: Option<usize>,
}

/// What holds for all counted events.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counting {
    /// A reading is taken at the end of each.
    pub interval: Option<Duration>,
    /// Someone waits for the first screen, so the first interval is read as it fills.
    pub is_watched: bool,
    /// Whether each thread's part is wanted.
    pub splits: bool,
    pub per_cpu: bool,
    /// Leave out new threads and processes.
    pub no_inherit: bool,
    /// An event that cannot be counted gets a notice and no CPUs, and the others go on.
    pub skips_unavailable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Stacks {
    /// By unwind tables, then by frame pointers
    #[value(name = "auto")]
    Unwound,
    /// By frame pointers alone, which is cheaper
    #[value(name = "fp")]
    FramePointers,
    /// Not at all
    None,
}

/// What copies the stacks that are to be unwound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum SamplerChoice {
    /// BPF where it loads, unless --stack-bytes is given; else perf
    #[default]
    Auto,
    /// The kernel copies a fixed size of each stack
    Perf,
    /// A BPF program copies all of each stack that is in use
    Bpf,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub events: Vec<EventRequest>,
    /// Processes that are running already.
    pub targets: Vec<Pid>,
    /// If any are named, only their processes' samples are kept. The targets are their present members.
    pub cgroups: Cgroups,
    /// Single threads that are running already, for counting.
    pub threads: Vec<Task>,
    /// Whether descendants are only those that are yet to start.
    pub only_new_descendants: bool,
    /// A command that is held before its exec.
    pub command: Option<Pid>,
    /// What that command is, for the recording.
    pub launched: Target,
    pub labels: Vec<(Text, Text)>,
    pub frequency: Option<u64>,
    pub sampler: SamplerChoice,
    pub stack_bytes: Option<u32>,
    pub duration: Option<Duration>,
    /// The longest that a sample waits in its ring. If absent, a time that suits a screen.
    pub tick: Option<Duration>,
    pub idle: bool,
    /// Whether the frames of Python, Java and Node are wanted.
    pub reads_runtimes: bool,
    pub reads_cmdlines: bool,
    pub strict: bool,
    pub counting: Counting,
    /// About what could not be asked for.
    pub notices: Vec<Notice>,
}

impl Request {
    /// Whether any count is wanted by thread or process.
    pub fn splits_counts(&self) -> bool {
        let mut counted = self.events.iter().filter_map(|event| event.counted);
        counted.any(|counted| self.counting.splits || counted.time_slices || counted.at_exit)
    }

    pub fn wants_bpf(&self) -> bool {
        let unwinds =
            self.events.iter().any(|event| event.counted.is_none() && event.stacks == Stacks::Unwound);
        match self.sampler {
            SamplerChoice::Auto => unwinds && self.stack_bytes.is_none(),
            SamplerChoice::Perf => false,
            SamplerChoice::Bpf => unwinds,
        }
    }

    pub fn takes_descendants(&self) -> bool {
        self.events.iter().any(|event| event.descendants && !event.system_wide)
    }
}
