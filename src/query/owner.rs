//! Whose samples a row has: a process, a thread or a group of processes.

use crate::model::*;

const ANY_LIFETIME: Lifetime = Lifetime(u64::MAX);

/// What the processes of a row have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum GroupBy {
    Name,
    /// Or the systemd unit, or else the whole cgroup.
    Container,
}

impl GroupBy {
    pub(super) fn name_of(self, process: &Process) -> &str {
        match (self, &process.cgroup) {
            (Self::Name, _) => &process.name,
            (Self::Container, Some(path)) => container_of(path).unwrap_or(path),
            (Self::Container, None) => Image::UNKNOWN,
        }
    }
}

/// A process, one of its threads, or a group. It holds no id, so it outlasts the tables.
#[derive(Clone, Debug)]
pub struct Owner {
    pub lifetime: Lifetime,
    pub pid: Pid,
    pub tid: Option<Tid>,
    pub name: Text,
    pub group: Option<GroupBy>,
}

impl Owner {
    pub(super) fn of_process(process: &Process) -> Self {
        Self {
            lifetime: process.lifetime,
            pid: process.pid,
            tid: None,
            name: process.name.clone(),
            group: None,
        }
    }

    pub(super) fn of_group(process: &Process, by: GroupBy) -> Self {
        Self {
            lifetime: ANY_LIFETIME,
            pid: Pid::UNKNOWN,
            tid: None,
            name: by.name_of(process).into(),
            group: Some(by),
        }
    }

    /// Its tid or pid. A group has none, nor have folded processes.
    pub fn number(&self) -> Option<i32> {
        self.tid.map_or(self.pid.known(), Tid::known)
    }

    /// As another recording may know it: any process, or thread, of its name.
    pub(super) fn namesakes(&self) -> Self {
        Self { lifetime: ANY_LIFETIME, ..self.clone() }
    }

    /// A rename leaves it the same one. Folded processes have only their name to go by.
    fn key(&self) -> (Lifetime, Option<Tid>, Option<&Text>, Option<GroupBy>) {
        (
            self.lifetime,
            self.tid,
            matches!(self.lifetime, Lifetime::NONE | ANY_LIFETIME).then_some(&self.name),
            self.group,
        )
    }

    pub(super) fn owns(&self, thread: ThreadId, tables: &Tables) -> bool {
        let process = tables.process_of(thread);
        if let Some(by) = self.group {
            return by.name_of(process) == &*self.name;
        } else if self.lifetime == ANY_LIFETIME {
            return self.name
                == *if self.tid.is_some() { &tables.threads[thread].name } else { &process.name };
        }
        process.lifetime == self.lifetime
            && (self.lifetime != Lifetime::NONE || process.name == self.name)
            && self.tid.is_none_or(|tid| tid == tables.threads[thread].tid)
    }
}

impl PartialEq for Owner {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Owner {}

impl std::hash::Hash for Owner {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}
