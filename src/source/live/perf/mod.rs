//! The open perf events: their attributes, descriptors and rings, and CPUs that go and come.

pub mod attributes;
mod batch;
mod cpu_events;
mod hotplug;
mod multiplexing;
mod probe;
mod rate_limit;
pub mod rings;
mod switch_ring;

pub use batch::*;
pub use cpu_events::{CpuEvents, Member, Purpose, ReadTrigger, descriptor};
pub use hotplug::{Hotplug, Move};
pub use multiplexing::Turns;
pub use probe::{RunningKernel, probe};
pub use rate_limit::RateLimit;
pub use rings::Rings;
pub use switch_ring::SwitchRing;
