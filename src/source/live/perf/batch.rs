//! What the threads that read rings and counters send to the merger.

use crate::model::{Cpu, EventId, HashMap, Nanos, RawKind, Reading, Task, Tid};
use crate::source::live::tasks::{CpuTime, Extent};

/// The event that wrote a record, and the thread and CPU that it was on.
#[derive(Clone, Copy)]
pub struct Writer {
    pub id: u64,
    pub tid: Tid,
    pub cpu: Cpu,
}

pub struct Item {
    pub nanos: Nanos,
    pub content: Content,
}

pub enum Content {
    Record(RawKind, Option<Writer>),
    Count(Report),
    Usage(Usage),
    /// A sampled event has had to wait for a counter.
    Multiplexed(EventId),
}

/// What the targets have used since the start, by the kernel's own accounts.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub cpu_time: HashMap<Extent, CpuTime>,
    /// What the sampled events that follow tasks have counted.
    pub counted: HashMap<EventId, u64>,
}

impl Item {
    pub fn new(nanos: Nanos, kind: RawKind) -> Self {
        Self { nanos, content: Content::Record(kind, None) }
    }
}

pub struct Batch {
    pub items: Vec<Item>,
    /// No later batch has an earlier record.
    pub drained_to: Nanos,
}

/// What makes the kernel write counters' values into the ring.
#[derive(Clone, Copy, PartialEq)]
pub enum ReadCause {
    Clock,
    Switch,
    Exit,
    /// The counter has gained its period, which is all that the record says.
    Overflow,
}

/// One open counter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Descriptor {
    /// The kernel's.
    pub id: u64,
    pub event: EventId,
    /// Unknown if it follows its threads to every CPU.
    pub cpu: Cpu,
    /// The thread that it was opened on, whose descendants it counts too. Absent if it counts a whole CPU.
    pub root: Option<Task>,
}

/// Counters, and what each has counted since it was opened.
pub type Values = Vec<(Descriptor, Reading)>;

pub enum Report {
    /// Taken while `task` ran. An inherited counter gives that thread's own part.
    ThreadReading {
        task: Task,
        cause: ReadCause,
        values: Values,
    },
    Totals(Moment, Values),
    /// Thread readings on this CPU found the ring full.
    Lost(Cpu),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    /// Only for settling the accounts of threads that have exited.
    Between,
    Due,
    Last,
}
