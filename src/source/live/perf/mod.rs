//! The open perf events: their attributes, descriptors and rings, and CPUs that go and come.

pub mod attributes;
mod batch;
mod cpu_events;
mod hotplug;
mod probe;
pub mod rings;
mod switch_ring;

pub use batch::*;
pub use cpu_events::{CpuEvents, Member, Purpose, ReadTrigger, descriptor};
pub use hotplug::{Hotplug, Move};
pub use probe::{RunningKernel, probe};
pub use rings::Rings;
pub use switch_ring::SwitchRing;
