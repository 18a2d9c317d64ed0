//! The BPF sampler: a program on the sampled perf events that copies just the stack that is in use.
//!
//! The kernel still writes each sample, with its registers and kernel frames. The program's copy goes
//! into the same ring just before it, so both samplers share one reader and one count of losses.

mod copies;
mod program;
mod task_map;
mod waits;

pub use copies::StackCopies;
pub use program::{Channel, Program, check};
pub use waits::{Cause, TracedWait, WaitTracer};
