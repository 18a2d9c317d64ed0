//! What each process has counted, kept until its last thread is gone.

use crate::model::*;
use std::collections::BTreeMap;

#[derive(Default)]
struct Life {
    threads: HashSet<Tid>,
    counted: BTreeMap<EventId, Reading>,
    ended: Option<Nanos>,
}

#[derive(Default)]
pub struct Exits(BTreeMap<Pid, Life>);

impl Exits {
    pub fn observe(&mut self, nanos: Nanos, record: &RawKind, emit: &mut dyn FnMut(RawKind)) {
        match record {
            RawKind::Found(snapshot) => {
                let threads = snapshot.threads.iter().map(|(tid, _)| *tid);
                self.0.entry(snapshot.pid).or_default().threads.extend(threads);
            }
            RawKind::Fork { child, parent } => {
                if child.pid != parent.pid && self.0.get(&child.pid).is_some_and(|old| old.ended.is_some()) {
                    self.settle(|pid, _| pid == child.pid, emit);
                }
                self.0.entry(child.pid).or_default().threads.insert(child.tid);
            }
            RawKind::Exec { task, .. } => {
                let life = self.0.entry(task.pid).or_default();
                (life.threads, life.ended) = (HashSet::from_iter([task.tid]), None);
            }
            RawKind::Exit(task) => {
                if let Some(life) = self.0.get_mut(&task.pid)
                    && life.threads.remove(&task.tid)
                    && life.threads.is_empty()
                {
                    life.ended = Some(nanos);
                }
            }
            _ => {}
        }
    }

    pub fn add(&mut self, pid: Pid, event: EventId, reading: Reading) {
        if let Some(life) = self.0.get_mut(&pid) {
            *life.counted.entry(event).or_default() += reading;
        }
    }

    /// Emits the counts of the processes that have ended, if their counts are complete by pid and time of exit.
    pub fn settle(&mut self, is_complete: impl Fn(Pid, Nanos) -> bool, emit: &mut dyn FnMut(RawKind)) {
        let is_due = |&pid: &Pid, life: &mut Life| life.ended.is_some_and(|ended| is_complete(pid, ended));
        for (pid, life) in self.0.extract_if(.., is_due) {
            let task = Some(Task { pid, tid: pid.main_thread() });
            for (event, reading) in life.counted {
                emit(RawKind::Count { event, cpu: Cpu::UNKNOWN, task, occasion: Occasion::Exit, reading });
            }
        }
    }

    pub fn unsettled(&self) -> impl Iterator<Item = Pid> {
        self.0.iter().filter(|(_, life)| life.ended.is_some()).map(|(&pid, _)| pid)
    }
}
