//! A process's cgroup. No record gives it, and a short process is gone before `/proc` can be read,
//! so each starts with its parent's.

use super::Shared;
use crate::model::{Pid, Text, Time};
use std::time::Duration;

/// How soon a move is noticed in a process that neither forks nor execs.
const READ_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Cgroup {
    pub path: Option<Text>,
    /// When `/proc` was last asked. That is later than the records that were in hand then.
    read_at: Option<Time>,
    is_sampled: bool,
}

impl Cgroup {
    pub fn inherited(path: Option<Text>) -> Self {
        Self { path, ..Self::default() }
    }

    /// Reads the process's own if it is still there, and says whether that is another.
    pub fn refresh(&mut self, pid: Pid, shared: &mut Shared) -> bool {
        if self.read_at.is_some_and(|time| time > shared.now) {
            return false;
        }
        self.read_at = Some(shared.present());
        let Some(own) = shared.host.cgroup(pid) else { return false };
        self.path.replace(own) != self.path
    }

    /// Whether to refresh for a sample now.
    pub fn is_due(&mut self, now: Time) -> bool {
        !std::mem::replace(&mut self.is_sampled, true)
            || self.read_at.is_none_or(|time| now.since(time) >= READ_INTERVAL)
    }
}
