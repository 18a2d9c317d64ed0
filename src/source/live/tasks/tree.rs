//! The targets' threads, and all that they have started.

use super::{Extent, RootThread};
use crate::model::*;

/// For so long after the record of its exit, a thread may still be heard of.
pub const EXIT_GRACE: Nanos = Nanos::from_millis(2000);

#[derive(Clone, Copy)]
struct TrackedThread {
    task: Task,
    /// The thread that it descends from, and whether through a new process.
    root: RootThread,
    has_forked: bool,
    exited: Option<Nanos>,
}

impl TrackedThread {
    fn inherited_from(&self, extent: Extent) -> Option<Task> {
        (self.task != self.root.task && (extent == Extent::Descendants || !self.has_forked))
            .then_some(self.root.task)
    }
}

#[derive(Default)]
pub struct TargetTree {
    members: HashMap<Tid, TrackedThread>,
    follows_new_threads: bool,
    tidied_at: Nanos,
}

impl TargetTree {
    pub fn new(roots: &[RootThread], follows_new_threads: bool) -> Self {
        let thread = |&root: &RootThread| {
            (root.task.tid, TrackedThread { task: root.task, root, has_forked: false, exited: None })
        };
        Self { members: roots.iter().map(thread).collect(), follows_new_threads, tidied_at: Nanos(0) }
    }

    pub fn observe(&mut self, nanos: Nanos, record: &RawKind) {
        match *record {
            // A thread made while we attached is a root of its own.
            RawKind::Fork { child, .. }
                if self.members.get(&child.tid).is_some_and(|thread| thread.exited.is_none()) => {}
            RawKind::Fork { child, parent } => {
                self.members.remove(&child.tid);
                if let Some(&maker) = self.members.get(&parent.tid).filter(|_| self.follows_new_threads) {
                    let has_forked = maker.has_forked || child.pid != parent.pid;
                    self.members
                        .insert(child.tid, TrackedThread { task: child, has_forked, exited: None, ..maker });
                }
            }
            RawKind::Exec { task, .. } => {
                // Another thread than the main one takes the main one's id when it executes.
                if self.members.get(&task.tid).is_some_and(|thread| thread.exited.is_some()) {
                    self.members.retain(|&tid, thread| thread.task.pid != task.pid || tid == task.tid);
                }
                if let Some(thread) = self.members.get_mut(&task.tid) {
                    (thread.root.awaits_exec, thread.exited) = (false, None);
                }
            }
            RawKind::Exit(task) => {
                if let Some(thread) = self.members.get_mut(&task.tid) {
                    thread.exited = Some(nanos);
                }
            }
            _ => {}
        }
        if nanos >= self.tidied_at + EXIT_GRACE {
            self.tidied_at = nanos;
            self.members.retain(|_, thread| thread.exited.is_none_or(|exited| nanos < exited + EXIT_GRACE));
        }
    }

    pub fn has(&self, tid: Tid, extent: Extent) -> bool {
        self.members.get(&tid).is_some_and(|thread| {
            !thread.root.awaits_exec
                && (extent == Extent::Descendants || !thread.has_forked && !thread.root.is_descendant)
        })
    }

    /// Those that have exited lately are among them.
    pub fn processes(&self, extent: Extent) -> HashSet<Pid> {
        let is_within = |thread: &&TrackedThread| {
            extent == Extent::Descendants || !thread.has_forked && !thread.root.is_descendant
        };
        self.members.values().filter(is_within).map(|thread| thread.task.pid).collect()
    }

    /// The root whose counters a thread has inherited.
    pub fn inherited_from(&self, tid: Tid, extent: Extent) -> Option<Task> {
        self.members.get(&tid)?.inherited_from(extent)
    }

    /// The roots whose counters were passed on to a thread that had not exited by `time`.
    pub fn roots_with_descendants(&self, extent: Extent, time: Nanos) -> HashSet<Task> {
        let living = self.members.values().filter(|thread| thread.exited.is_none_or(|exited| exited > time));
        living.filter_map(|thread| thread.inherited_from(extent)).collect()
    }
}
