//! Drops what the kernel reports but was not asked for: doubles, idle time, and children.

use super::plan::{Plan, Scope};
use super::{request::Request, sampler::Item};
use crate::model::*;

struct Wanted {
    scope: Scope,
    /// Whether idle samples are unwanted but still come.
    drop_idle: bool,
    /// Whether every sample of pid 0 is of a task outside our pid namespace.
    never_idle: bool,
}

/// On one CPU, a sampled event or the tracker.
type Stream = (Cpu, Option<EventId>);

pub struct Sieve {
    events: Vec<Wanted>,
    targets: HashSet<Pid>,
    tracker_is_per_task: bool,
    /// A thread made while we attach can both inherit events and be given its own. The first
    /// event to report on it is believed from then on.
    reporters: HashMap<Tid, Vec<(Stream, u64)>>,
    fork_is_news: bool,
}

impl Sieve {
    pub fn new(plan: &Plan, request: &Request) -> Self {
        let events = plan.events.iter().map(|event| {
            let never_idle = plan.kernel_leaves_out_idle(event);
            Wanted { scope: event.scope, drop_idle: !plan.idle && !never_idle, never_idle }
        });
        Self {
            events: events.collect(),
            targets: request.targets.iter().copied().chain(request.command).collect(),
            tracker_is_per_task: plan.events.iter().all(|event| event.scope != Scope::System),
            reporters: HashMap::default(),
            fork_is_news: plan
                .events
                .iter()
                .any(|event| event.scope == Scope::Targets { descendants: false }),
        }
    }

    pub fn pass(&mut self, item: Item, out: &mut Vec<Raw>) {
        let Item { mut raw, source } = item;
        let keep = match &mut raw.kind {
            RawKind::Sample(sample) => {
                self.wants(sample)
                    && (self.events[sample.event.index()].scope == Scope::System
                        || self.is_first(source, Some(sample.event)))
            }
            RawKind::Exit(task) => {
                self.reporters.remove(&task.tid);
                task.pid != Pid(0)
            }
            // Tasks outside our pid namespace all have pid 0, and would seem to be one process.
            RawKind::Map(task, _)
            | RawKind::Exec { task, .. }
            | RawKind::Rename { task, .. }
            | RawKind::Fork { child: task, .. }
                if task.pid == Pid(0) =>
            {
                false
            }
            _ => !self.tracker_is_per_task || self.is_first(source, None),
        };
        if let RawKind::Fork { child, parent } = raw.kind
            && child.pid != parent.pid
            && self.targets.contains(&parent.pid)
            && std::mem::take(&mut self.fork_is_news)
        {
            let notice =
                "the target has started other processes, which are not measured: add -d before the event";
            out.push(Raw { nanos: raw.nanos, kind: RawKind::Meta(Meta::Notice(notice.into())) });
        }
        out.extend(keep.then_some(raw));
    }

    fn wants(&self, sample: &mut RawSample) -> bool {
        let wanted = &self.events[sample.event.index()];
        if sample.task.pid == Pid(0) {
            let has_user_part = sample.dump.is_some() || sample.frames.len() > sample.kernel_frames;
            if !has_user_part && !wanted.never_idle {
                return !wanted.drop_idle;
            }
            sample.task = Task::UNKNOWN;
        }
        wanted.scope != Scope::Targets { descendants: false } || self.targets.contains(&sample.task.pid)
    }

    fn is_first(&mut self, source: Option<(u64, Tid, Cpu)>, event: Option<EventId>) -> bool {
        let Some((id, tid, cpu)) = source else { return true };
        let reporters = self.reporters.entry(tid).or_default();
        match reporters.iter().find(|(stream, _)| *stream == (cpu, event)) {
            Some(&(_, first)) => first == id,
            None => {
                reporters.push(((cpu, event), id));
                true
            }
        }
    }
}
