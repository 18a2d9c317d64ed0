//! What is learnt of a process while it runs. It goes by lifetime, as it may follow the samples.

use super::{Pid, Text, Time};

/// The latest holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Details {
    /// With its name.
    pub parent: Option<(Pid, Text)>,
    /// The arguments, joined by spaces. They can hold secrets.
    pub cmdline: Option<Text>,
}

/// A reading of a process's resident memory. It holds until the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resident {
    pub time: Time,
    pub bytes: u64,
}
