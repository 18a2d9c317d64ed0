//! The resolved record stream: what sinks consume and what a log holds.
//!
//! The stream is cut into segments. Within one, each [`Definition`] takes the next free id of its
//! kind and comes before any use of it. [`Record::Restart`] forgets them all, which bounds the
//! memory of every stage that keeps no history. Facts come in order of time.

use super::*;

#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    Restart,
    Meta(Meta),
    Define(Definition),
    Fact(Fact),
}

/// What holds for the whole recording. Every segment repeats it.
#[derive(Clone, Debug, PartialEq)]
pub enum Meta {
    Host(Box<Host>),
    Event(EventId, Box<Event>),
    Notice(Notice),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Definition {
    Text(Text),
    Image(Box<Image>),
    Function(Box<Function>),
    Location(Location),
    Stack(Frame),
    Process(Box<Process>),
    Thread(Thread),
    /// May come after the samples that use the location, even in a later segment.
    Name(LocationId, FunctionId),
    Lines(LocationId, Box<[SourceLine]>),
    /// These two may also come late. A segment repeats them for the processes that it has samples of.
    Details(Lifetime, Box<Details>),
    Resident(Lifetime, Resident),
    /// Nothing was recorded in this time. Gaps come in order, and before the facts that follow them.
    Gap(std::ops::Range<Time>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    Sample(Sample),
    Count(Box<Count>),
    Loss(Loss),
    Change(Box<Change>),
    Placement(Box<Placement>),
    /// Everything before this time has been emitted.
    Progress(Time),
    /// This is an excerpt, and nothing before this time is in it.
    Began(Time),
}

impl Fact {
    pub fn time(&self) -> Option<Time> {
        match self {
            Self::Sample(sample) => Some(sample.time),
            Self::Count(count) => Some(count.time),
            Self::Loss(loss) => Some(loss.time),
            Self::Change(change) => Some(change.time),
            Self::Placement(_) => None,
            Self::Progress(time) | Self::Began(time) => Some(*time),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Host {
    pub name: Text,
    pub system: Text,
    pub release: Text,
    pub architecture: Text,
    pub cpus: Vec<Cpu>,
    /// Microseconds since the Unix epoch at time zero, if known.
    pub wall_clock: Option<u64>,
    /// The program that made the recording.
    pub recorder: Text,
    /// What copied the stacks, `perf` or `bpf`. Empty where that is not known, or none were copied.
    pub sampler: Text,
    /// The user's keys and values, which set this recording apart from those of other machines.
    pub labels: Vec<(Text, Text)>,
    pub target: Target,
}

impl Host {
    /// A log keeps no more.
    pub const MAX_LABELS: usize = 32;

    /// What the clocks of a zone showed at a time of the recording.
    pub fn local_time(&self, time: Time, zone: &jiff::tz::TimeZone) -> Option<jiff::ZonedDateTime> {
        Some(self.moment(time)?.to_zoned_datetime(zone.clone()))
    }

    /// When a time of the recording was, if it says when it began.
    pub fn moment(&self, time: Time) -> Option<jiff::Timestamp> {
        jiff::Timestamp::from_microsecond(self.wall_clock?.checked_add(time.0)?.try_into().ok()?).ok()
    }
}

/// One lifetime of a process, under one name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Process {
    pub lifetime: Lifetime,
    pub pid: Pid,
    pub name: Text,
    pub cgroup: Option<Text>,
}

/// A thread under one name: a rename makes another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Thread {
    pub process: ProcessId,
    pub tid: Tid,
    pub name: Text,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub time: Time,
    pub event: EventId,
    pub cpu: Cpu,
    pub thread: ThreadId,
    pub stack: StackId,
    /// The number of events that the sample stands for.
    pub period: u64,
    /// How many outer frames were taken from the thread's earlier stacks.
    pub joined: u16,
    pub ended: EndedWaits,
}

/// What a counter gained since its last reading.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Count {
    pub time: Time,
    pub event: EventId,
    pub cpu: Cpu,
    /// Absent in the reading of a whole counter, which includes the parts of its threads.
    pub thread: Option<ThreadId>,
    pub occasion: Occasion,
    pub reading: Reading,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    /// The timer. These readings add up to the totals.
    Interval,
    /// One stay of a thread on a CPU.
    TimeSlice,
    /// All that a process counted, emitted when it ends.
    Exit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub value: u64,
    /// Nanoseconds for which the counter was wanted, and for which it had the hardware.
    pub enabled: u64,
    pub running: u64,
    /// How many of the parts summed here may be too low, as their thread was only seen now and then.
    /// The part that makes up for them has a negative number, so that the whole sum is exact again.
    pub incomplete: i64,
}

impl Reading {
    pub fn new(value: u64, enabled: u64, running: u64) -> Self {
        Self { value, enabled, running, incomplete: 0 }
    }

    /// Whether the counter shared its hardware, so that its value is only a part.
    pub fn is_multiplexed(&self) -> bool {
        self.running < self.enabled
    }

    pub fn is_estimate(&self) -> bool {
        self.is_multiplexed() || self.incomplete > 0
    }

    /// The value as if the counter had run all the time; `None` if it never did.
    pub fn scaled(&self) -> Option<u64> {
        if !self.is_multiplexed() {
            return Some(self.value);
        }
        let scaled = (u128::from(self.value) * u128::from(self.enabled)).checked_div(self.running.into())?;
        Some(scaled.try_into().unwrap_or(u64::MAX))
    }

    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            incomplete: self.incomplete.saturating_sub(earlier.incomplete),
            ..self.combine(earlier, u64::saturating_sub)
        }
    }

    fn combine(&self, other: &Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            value: with(self.value, other.value),
            enabled: with(self.enabled, other.enabled),
            running: with(self.running, other.running),
            incomplete: 0,
        }
    }
}

impl std::ops::AddAssign for Reading {
    fn add_assign(&mut self, other: Self) {
        *self = Self {
            incomplete: self.incomplete.saturating_add(other.incomplete),
            ..self.combine(&other, u64::saturating_add)
        };
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Loss {
    pub time: Time,
    pub event: EventId,
    pub cpu: Cpu,
    pub kind: LossKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LossKind {
    /// This many samples found the ring full.
    Lost(u64),
    /// The kernel paused the event for this many nanoseconds.
    Throttled(u64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub time: Time,
    pub lifetime: Lifetime,
    pub pid: Pid,
    pub kind: ChangeKind,
}

impl Change {
    /// The lifetime that ends with it.
    pub fn ended(&self) -> Option<Lifetime> {
        match self.kind {
            ChangeKind::Exited => Some(self.lifetime),
            ChangeKind::Executed { previous, .. } => previous,
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum ChangeKind {
    /// The process was already running.
    Found {
        name: Text,
    },
    Forked {
        parent: Pid,
    },
    /// The lifetime began with an exec, which ended `previous`.
    Executed {
        name: Text,
        previous: Option<Lifetime>,
    },
    Exited,
    ThreadStarted {
        tid: Tid,
        name: Text,
    },
    ThreadRenamed {
        tid: Tid,
        name: Text,
    },
    ThreadExited {
        tid: Tid,
    },
    Mapped {
        start: Address,
        end: Address,
        offset: FileOffset,
        path: Text,
    },
    Unmapped {
        start: Address,
        end: Address,
    },
    /// A value that the program wrote into the recording.
    Marked {
        value: u64,
    },
}

/// Where a process has an image: the way back from a location to its run-time address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Placement {
    pub lifetime: Lifetime,
    pub image: ImageId,
    pub start: Address,
    pub end: Address,
    pub offset: FileOffset,
}
