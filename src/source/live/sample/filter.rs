//! Drops what the kernel reports but was not asked for: doubles, idle time, and children.

use crate::model::*;
use crate::source::live::plan::{Plan, Scope};
use crate::source::live::{
    perf::Writer,
    request::Request,
    tasks::{Extent, TargetTree},
};

struct Wanted {
    scope: Scope,
    /// Whether idle samples are unwanted but still come.
    drop_idle: bool,
    /// Whether every sample of pid 0 is of a task outside our pid namespace.
    never_idle: bool,
}

/// On one CPU, a sampled event or the tracker.
type Stream = (Cpu, Option<EventId>);

pub struct RecordFilter {
    events: Vec<Wanted>,
    targets: HashSet<Pid>,
    tracker_is_per_task: bool,
    /// Whether the targets' samples, and their other records, come among those of all processes.
    filters_samples: bool,
    filters_tracking: bool,
    /// A thread made while we attach can both inherit events and be given its own. The first
    /// event to report on it is believed from then on.
    reporters: HashMap<Tid, Vec<(Stream, u64)>>,
    fork_needs_notice: bool,
}

impl RecordFilter {
    pub fn new(plan: &Plan, request: &Request) -> Self {
        let events = plan.events.iter().map(|event| {
            let never_idle = plan.kernel_leaves_out_idle(event);
            Wanted { scope: event.scope, drop_idle: !plan.idle && !never_idle, never_idle }
        });
        Self {
            events: events.collect(),
            targets: request.targets.iter().copied().chain(request.command).collect(),
            tracker_is_per_task: !plan.tracks_cpus(),
            filters_samples: plan.filters_samples,
            filters_tracking: plan.filters_samples && !plan.covers_system(),
            reporters: HashMap::default(),
            fork_needs_notice: plan
                .events
                .iter()
                .any(|event| event.scope == Scope::Targets { descendants: false }),
        }
    }

    /// Whether a record is the first report of its kind, and wanted.
    pub fn keeps(&mut self, kind: &mut RawKind, source: Option<Writer>, tree: &TargetTree) -> bool {
        match kind {
            RawKind::Sample(sample) => {
                self.wants(sample)
                    && match self.events[sample.event.index()].scope {
                        Scope::System => true,
                        scope @ Scope::Targets { .. } if self.filters_samples => {
                            tree.has(sample.task.tid, scope.extent())
                        }
                        _ => self.is_first(source, Some(sample.event)),
                    }
            }
            _ if self.filters_tracking
                && source.is_some_and(|writer| !tree.has(writer.tid, Extent::Descendants)) =>
            {
                false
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
        }
    }

    /// What the user should hear of a record.
    pub fn notice_for(&mut self, kind: &RawKind) -> Option<RawKind> {
        let RawKind::Fork { child, parent } = kind else { return None };
        let notice =
            "the target has started other processes, which are not measured: add -d before the event";
        (child.pid != parent.pid
            && self.targets.contains(&parent.pid)
            && std::mem::take(&mut self.fork_needs_notice))
        .then(|| NoticeKind::Coverage.notice(notice).into())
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

    fn is_first(&mut self, source: Option<Writer>, event: Option<EventId>) -> bool {
        let Some(Writer { id, tid, cpu }) = source else { return true };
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
