//! Counting. The meter's counters are read on a timer, which gives exact totals.
//!
//! To split a total by thread, the kernel also writes a counter's value into the sample ring
//! whenever a thread leaves a CPU or exits, and on a clock for threads that do neither. The ledger
//! charges each difference to the thread that was running.

mod exits;
mod ledger;
mod meter;
mod plan;
pub mod reader;

pub use ledger::Ledger;
pub use meter::{Meter, Root};
pub use plan::Method;

use super::lane::Cue;
use crate::model::{Cpu, EventId, Reading, Task};

/// One open counter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Descriptor {
    /// The kernel's.
    pub id: u64,
    pub event: EventId,
    /// Unknown if it follows its threads to every CPU.
    pub cpu: Cpu,
    /// The thread that it was opened on, whose heirs it counts too. Absent if it counts a whole CPU.
    pub root: Option<Task>,
}

/// Counters, and what each has counted since it was opened.
pub type Values = Vec<(Descriptor, Reading)>;

pub enum Report {
    /// Taken while `task` ran. An inherited counter gives that thread's own part.
    Glimpse {
        task: Task,
        cue: Cue,
        values: Values,
    },
    Totals(Moment, Values),
    /// Glimpses on this CPU found the ring full.
    Lost(Cpu),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    /// Only for settling the accounts of threads that have exited.
    Between,
    Due,
    Last,
}
