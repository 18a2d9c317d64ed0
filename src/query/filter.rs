//! The filters that all readers share. They select facts as these stream by.

use crate::model::*;

/// A fact must match every list that is not empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    pub events: Vec<String>,
    pub pids: Vec<Pid>,
    pub tids: Vec<Tid>,
    /// Names of threads or of their processes.
    pub names: Vec<Text>,
    pub cgroups: Cgroups,
    pub cpus: Vec<Cpu>,
    pub states: Vec<StateKind>,
    pub reasons: Vec<Reason>,
    pub from: Option<Time>,
    /// Exclusive.
    pub to: Option<Time>,
    /// Keep just the samples and counts that the rest would drop.
    pub exclude: bool,
}

fn admits<T>(list: &[T], test: impl Fn(&T) -> bool) -> bool {
    list.is_empty() || list.iter().any(test)
}

impl Filter {
    /// An event answers to its name, with or without modifiers, and to what was asked for.
    pub fn is_called(event: &Event, wanted: &str) -> bool {
        let mut names = [&*event.name, &event.requested].into_iter().chain(event.requested.split(','));
        names.any(|name| {
            [name, name.rsplit_once(':').map_or(name, |(base, _)| base)]
                .iter()
                .any(|name| name.eq_ignore_ascii_case(wanted))
        })
    }

    pub fn wants_event(&self, event: &Event) -> bool {
        self.exclude || self.names_event(event)
    }

    fn names_event(&self, event: &Event) -> bool {
        admits(&self.events, |wanted| Self::is_called(event, wanted))
    }

    /// Whether nothing at all of an event can pass.
    pub fn drops_event(&self, event: &Event) -> bool {
        let is_by_more = self.is_by_task()
            || self.is_by_state()
            || !self.cpus.is_empty()
            || self.from.or(self.to).is_some();
        if self.exclude { !is_by_more && self.names_event(event) } else { !self.names_event(event) }
    }

    pub fn is_by_task(&self) -> bool {
        !(self.pids.is_empty() && self.tids.is_empty() && self.names.is_empty() && self.cgroups.is_empty())
    }

    fn is_by_state(&self) -> bool {
        !(self.states.is_empty() && self.reasons.is_empty())
    }

    fn names_state(&self, state: ThreadState) -> bool {
        admits(&self.states, |kind| *kind == state.kind())
            && admits(&self.reasons, |reason| Some(*reason) == state.reason())
    }

    /// Whether a change shows its process to have a task that the lists name.
    pub fn names_process_of(&self, change: &Change) -> bool {
        let (tid, name) = match &change.kind {
            ChangeKind::Found { name } | ChangeKind::Executed { name, .. } => {
                (change.pid.main_thread(), Some(name))
            }
            ChangeKind::ThreadStarted { tid, name } | ChangeKind::ThreadRenamed { tid, name } => {
                (*tid, Some(name))
            }
            _ => (change.pid.main_thread(), None),
        };
        admits(&self.pids, |pid| *pid == change.pid)
            && admits(&self.tids, |wanted| *wanted == tid)
            && admits(&self.names, |wanted| Some(wanted) == name)
    }

    pub fn keeps(&self, fact: &Fact, catalog: &Catalog) -> bool {
        let happened = |time, event, cpu| {
            self.from.is_none_or(|from| time >= from)
                && self.to.is_none_or(|to| time < to)
                && admits(&self.cpus, |wanted| *wanted == cpu)
                && self.names_event(catalog.about.event(event))
        };
        let by_task = self.is_by_task();
        let ran = |id: ThreadId| {
            let (thread, process) = (&catalog.tables.threads[id], catalog.tables.process_of(id));
            admits(&self.pids, |pid| *pid == process.pid)
                && admits(&self.tids, |tid| *tid == thread.tid)
                && admits(&self.names, |name| *name == thread.name || *name == process.name)
                && self.cgroups.admits(process.cgroup.as_deref())
        };
        match fact {
            Fact::Sample(sample) => {
                let is_in_state = !self.is_by_state()
                    || self.names_state(ThreadState::of_stack(sample.stack, &catalog.tables));
                self.exclude
                    != (happened(sample.time, sample.event, sample.cpu)
                        && is_in_state
                        && (!by_task || ran(sample.thread)))
            }
            // A whole counter is of every task, so it goes when any task does.
            Fact::Count(count) if by_task && count.thread.is_none() => false,
            Fact::Count(count) => {
                self.exclude
                    != (happened(count.time, count.event, count.cpu)
                        && self.names_state(ThreadState::Running)
                        && count.thread.is_none_or(ran))
            }
            // Nobody knows whose the lost samples were.
            Fact::Loss(loss) => {
                (self.exclude && by_task)
                    || self.exclude
                        != (happened(loss.time, loss.event, loss.cpu)
                            && self.names_state(ThreadState::Running))
            }
            Fact::Change(_) | Fact::Placement(_) | Fact::Progress(_) | Fact::Began(_) => true,
        }
    }
}
