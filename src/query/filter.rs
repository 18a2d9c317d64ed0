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
    pub cpus: Vec<Cpu>,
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
        self.exclude || admits(&self.events, |wanted| Self::is_called(event, wanted))
    }

    pub fn keeps(&self, fact: &Fact, catalog: &Catalog) -> bool {
        let happened = |time, event, cpu| {
            self.from.is_none_or(|from| time >= from)
                && self.to.is_none_or(|to| time < to)
                && admits(&self.cpus, |wanted| *wanted == cpu)
                && admits(&self.events, |wanted| Self::is_called(catalog.about.event(event), wanted))
        };
        let by_task = !(self.pids.is_empty() && self.tids.is_empty() && self.names.is_empty());
        let ran = |id: ThreadId| {
            let (thread, process) = (&catalog.tables.threads[id], catalog.tables.process_of(id));
            admits(&self.pids, |pid| *pid == process.pid)
                && admits(&self.tids, |tid| *tid == thread.tid)
                && admits(&self.names, |name| *name == thread.name || *name == process.name)
        };
        match fact {
            Fact::Sample(sample) => {
                self.exclude
                    != (happened(sample.time, sample.event, sample.cpu) && (!by_task || ran(sample.thread)))
            }
            // A whole counter is of every task, so it goes when any task does.
            Fact::Count(count) if by_task && count.thread.is_none() => false,
            Fact::Count(count) => {
                self.exclude != (happened(count.time, count.event, count.cpu) && count.thread.is_none_or(ran))
            }
            // Nobody knows whose the lost samples were.
            Fact::Loss(loss) => {
                (self.exclude && by_task) || self.exclude != happened(loss.time, loss.event, loss.cpu)
            }
            Fact::Change(_) | Fact::Placement(_) | Fact::Progress(_) | Fact::Began(_) => true,
        }
    }
}
