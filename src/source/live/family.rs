//! The targets' threads, and all that they have started.

use super::count::Root;
use crate::model::*;

/// For so long after the record of its exit, a thread may still be heard of.
pub const AFTERLIFE: u64 = 2_000_000_000;

#[derive(Clone, Copy)]
struct Kin {
    task: Task,
    /// The thread that it descends from, and whether through a new process.
    root: Root,
    has_forked: bool,
    exited: Option<u64>,
}

impl Kin {
    fn heir_of(&self, descendants: bool) -> Option<Task> {
        (self.task != self.root.task && (descendants || !self.has_forked)).then_some(self.root.task)
    }
}

#[derive(Default)]
pub struct Family {
    members: HashMap<Tid, Kin>,
    takes_heirs: bool,
    tidied_at: u64,
}

impl Family {
    pub fn new(roots: &[Root], takes_heirs: bool) -> Self {
        let kin =
            |&root: &Root| (root.task.tid, Kin { task: root.task, root, has_forked: false, exited: None });
        Self { members: roots.iter().map(kin).collect(), takes_heirs, tidied_at: 0 }
    }

    pub fn observe(&mut self, nanos: u64, record: &RawKind) {
        match *record {
            // A thread made while we attached is a root of its own.
            RawKind::Fork { child, .. }
                if self.members.get(&child.tid).is_some_and(|kin| kin.exited.is_none()) => {}
            RawKind::Fork { child, parent } => {
                self.members.remove(&child.tid);
                if let Some(&maker) = self.members.get(&parent.tid).filter(|_| self.takes_heirs) {
                    let has_forked = maker.has_forked || child.pid != parent.pid;
                    self.members.insert(child.tid, Kin { task: child, has_forked, exited: None, ..maker });
                }
            }
            RawKind::Exec { task, .. } => {
                // Another thread than the main one takes the main one's id when it executes.
                if self.members.get(&task.tid).is_some_and(|kin| kin.exited.is_some()) {
                    self.members.retain(|&tid, kin| kin.task.pid != task.pid || tid == task.tid);
                }
                if let Some(kin) = self.members.get_mut(&task.tid) {
                    (kin.root.awaits_exec, kin.exited) = (false, None);
                }
            }
            RawKind::Exit(task) => _ = self.members.get_mut(&task.tid).map(|kin| kin.exited = Some(nanos)),
            _ => {}
        }
        if nanos >= self.tidied_at + AFTERLIFE {
            self.tidied_at = nanos;
            self.members.retain(|_, kin| kin.exited.is_none_or(|exited| nanos < exited + AFTERLIFE));
        }
    }

    pub fn has(&self, tid: Tid, descendants: bool) -> bool {
        self.members.get(&tid).is_some_and(|kin| {
            !kin.root.awaits_exec && (descendants || !kin.has_forked && !kin.root.is_descendant)
        })
    }

    /// The root whose counters a thread has inherited.
    pub fn heir_of(&self, tid: Tid, descendants: bool) -> Option<Task> {
        self.members.get(&tid)?.heir_of(descendants)
    }

    /// The roots whose counters were passed on to a thread that had not exited by `time`.
    pub fn roots_with_heirs(&self, descendants: bool, time: u64) -> HashSet<Task> {
        let living = self.members.values().filter(|kin| kin.exited.is_none_or(|exited| exited > time));
        living.filter_map(|kin| kin.heir_of(descendants)).collect()
    }
}
