//! Identifiers and time, each a type of its own so that they cannot be mixed up.

use std::{fmt, time::Duration};

/// A position in a [`Table`](super::Table).
pub trait Id: Copy {
    fn at(index: usize) -> Self;
    fn index(self) -> usize;
}

macro_rules! table_ids {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);

        impl Id for $name {
            fn at(index: usize) -> Self {
                Self(index as u32)
            }
            fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

table_ids!(EventId, TextId, ImageId, FunctionId, LocationId, StackId, ProcessId, ThreadId, CellId, LabelId);

macro_rules! system_ids {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub i32);

        impl $name {
            pub const UNKNOWN: Self = Self(-1);

            pub fn known(self) -> Option<i32> {
                (self.0 >= 0).then_some(self.0)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

system_ids!(Pid, Tid, Cpu);

impl Cpu {
    /// Ascending CPUs as `0-3,8`.
    pub fn list(cpus: &[Self]) -> String {
        let run = |run: &[Self]| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        };
        cpus.chunk_by(|a, b| a.0.checked_add(1) == Some(b.0)).map(run).collect::<Vec<_>>().join(",")
    }
}

impl Pid {
    pub fn main_thread(self) -> Tid {
        Tid(self.0)
    }
}

/// Numbers the lifetimes of processes in a recording. An exec or a reused pid starts a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lifetime(pub u64);

impl Lifetime {
    /// No single process: the kernel, or all the dead ones of a name, folded to save memory.
    pub const NONE: Self = Self(0);
}

/// Microseconds since the recording began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub u64);

impl Time {
    pub fn seconds(self) -> f64 {
        self.0 as f64 / 1e6
    }

    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

impl From<Duration> for Time {
    fn from(offset: Duration) -> Self {
        Self(offset.as_micros().try_into().unwrap_or(u64::MAX))
    }
}

/// A time in nanoseconds, as sources have it: on the source's clock, or since the recording began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Nanos(pub u64);

impl Nanos {
    pub const MAX: Self = Self(u64::MAX);

    pub const fn from_millis(millis: u64) -> Self {
        Self(millis * 1_000_000)
    }
}

/// Both saturate, so that `MAX` can stand for never.
impl std::ops::Add for Nanos {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl std::ops::Sub for Nanos {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl From<Nanos> for Time {
    fn from(nanos: Nanos) -> Self {
        Self(nanos.0 / 1000)
    }
}

impl From<Time> for Nanos {
    fn from(time: Time) -> Self {
        Self(time.0.saturating_mul(1000))
    }
}
