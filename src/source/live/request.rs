//! What the user asked to have measured.

use crate::model::{Cpu, Pid};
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

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub events: Vec<EventRequest>,
    /// Processes that are running already.
    pub targets: Vec<Pid>,
    /// A command that is held before its exec.
    pub command: Option<Pid>,
    pub frequency: Option<u64>,
    pub stack_bytes: Option<u32>,
    pub duration: Option<Duration>,
    pub idle: bool,
    pub strict: bool,
}
