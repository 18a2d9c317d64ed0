//! Finds, launches and follows the targets.

pub mod cgroups;
mod command;
mod cpu_time;
pub mod descriptor_limit;
mod detachment;
mod reaper;
mod running;
pub mod targets;
mod tree;

pub use command::Held;
pub use cpu_time::{CpuTime, CpuTimeReader};
pub use detachment::DetachmentDetector;
pub use reaper::Reaper;
pub use running::{Running, exit_code};
pub use tree::{EXIT_GRACE, TargetTree};

use crate::model::Task;

/// A thread that exists when measuring begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RootThread {
    pub task: Task,
    /// It is measured only by the events that take descendants.
    pub is_descendant: bool,
    pub awaits_exec: bool,
}

/// How much of what the targets start belongs to them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extent {
    Threads,
    /// Their processes too.
    Descendants,
}

impl Extent {
    pub const ALL: [Self; 2] = [Self::Threads, Self::Descendants];
}
