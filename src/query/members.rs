//! What a row of the processes view says of its processes, besides their events.

use super::{Data, Owner};
use crate::model::*;
use crate::profile::Memory;

#[derive(Clone, Debug)]
pub struct Member {
    pub owner: Owner,
    pub details: Details,
    pub cgroup: Option<Text>,
    pub memory: Option<Memory>,
    pub has_exited: bool,
}

impl Member {
    pub(super) fn of(process: ProcessId, data: Data) -> Self {
        let process = &data.tables().processes[process];
        Self {
            owner: Owner::of_process(process),
            details: data.tables().details_of(process.lifetime).cloned().unwrap_or_default(),
            cgroup: process.cgroup.clone(),
            memory: data.profile.memory(process.lifetime, data.tally),
            has_exited: data.profile.ended_at(process.lifetime).is_some_and(|end| end <= data.tally.to),
        }
    }

    pub(super) fn texts(&self) -> [&str; 3] {
        searched(&self.owner.name, self.details.cmdline.as_ref(), self.cgroup.as_ref())
    }
}

/// What a search looks through.
pub(super) fn searched<'a>(
    name: &'a str,
    cmdline: Option<&'a Text>,
    cgroup: Option<&'a Text>,
) -> [&'a str; 3] {
    let [cmdline, cgroup] = [cmdline, cgroup].map(|text| text.map_or("", |text| &**text));
    [name, cmdline, cgroup]
}

/// A single process keeps its last reading. A sum leaves out those that have exited, as they never
/// held their memory at one time.
pub(super) fn memory(members: &[Member]) -> Option<Memory> {
    let counted = members.iter().filter(|member| !member.has_exited || members.len() == 1);
    counted.filter_map(|member| member.memory).reduce(|sum, next| Memory {
        bytes: sum.bytes.saturating_add(next.bytes),
        change: sum.change.zip(next.change).map(|(sum, next)| sum.saturating_add(next)),
    })
}
