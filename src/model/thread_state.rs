//! What a thread is doing. The stack of one that waits ends in a marker that says so.

use super::{Image, ImageKind, Nanos, StackId, Tables, ThreadId};

/// A live run settles the waiting time at each multiple of this.
pub const WAIT_WINDOW: Nanos = Nanos::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ThreadState {
    Running,
    /// It waits for a CPU.
    Runnable,
    /// It is runnable, and its cgroup has used up its CPU limit.
    Throttled,
    Blocked(Reason),
    /// It is blocked, and nobody saw why.
    BlockedUnseen,
}

/// A state without its details.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum StateKind {
    Running,
    Runnable,
    Blocked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Reason {
    Lock,
    Timer,
    Network,
    Pipe,
    Poll,
    Disk,
    Child,
    Other,
}

/// Logs hold these names, so they never change.
const MARKERS: [(ThreadState, &str); 11] = [
    (ThreadState::Runnable, "[runnable]"),
    (ThreadState::Throttled, "[runnable: cgroup limit]"),
    (ThreadState::BlockedUnseen, "[blocked]"),
    (ThreadState::Blocked(Reason::Lock), "[blocked: lock]"),
    (ThreadState::Blocked(Reason::Timer), "[blocked: timer]"),
    (ThreadState::Blocked(Reason::Network), "[blocked: network]"),
    (ThreadState::Blocked(Reason::Pipe), "[blocked: pipe]"),
    (ThreadState::Blocked(Reason::Poll), "[blocked: poll]"),
    (ThreadState::Blocked(Reason::Disk), "[blocked: disk]"),
    (ThreadState::Blocked(Reason::Child), "[blocked: child]"),
    (ThreadState::Blocked(Reason::Other), "[blocked: other]"),
];

impl ThreadState {
    pub fn marker(self) -> Option<&'static str> {
        MARKERS.iter().find(|(state, _)| *state == self).map(|(_, marker)| *marker)
    }

    /// The state that a frame stands for. Any but a marker of waiting stands for running.
    pub fn of_frame(kind: ImageKind, name: &str) -> Self {
        let found = MARKERS.iter().find(|(_, marker)| kind == ImageKind::Marker && *marker == name);
        found.map_or(Self::Running, |(state, _)| *state)
    }

    pub fn of_stack(stack: StackId, tables: &Tables) -> Self {
        let Image { kind, path, .. } = tables.image_at(tables.stacks[stack].location);
        Self::of_frame(*kind, path)
    }

    pub fn kind(self) -> StateKind {
        match self {
            Self::Running => StateKind::Running,
            Self::Runnable | Self::Throttled => StateKind::Runnable,
            Self::Blocked(_) | Self::BlockedUnseen => StateKind::Blocked,
        }
    }

    pub fn reason(self) -> Option<Reason> {
        if let Self::Blocked(reason) = self { Some(reason) } else { None }
    }
}

/// The waits that ended with a sample. Several share one if they were too short to be seen singly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, packed(4))]
pub struct EndedWaits {
    pub count: u32,
    /// The length of each, with any part that earlier samples hold.
    pub nanos: u64,
    /// Who ended them, where that is known. It may be no target.
    pub waker: Option<ThreadId>,
}

impl EndedWaits {
    pub fn new(count: u32, nanos: u64) -> Self {
        Self { count, nanos, waker: None }
    }
}
