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
    is_filtered: bool,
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
    /// Whether the targets' other records than samples come among those of all processes.
    filters_tracking: bool,
    /// A thread made while we attach can both inherit events and be given its own. The first
    /// event to report on it is believed from then on.
    reporters: HashMap<Tid, Vec<(Stream, u64)>>,
    fork_needs_notice: bool,
    wants_mappings: bool,
}

impl RecordFilter {
    pub fn new(plan: &Plan, request: &Request) -> Self {
        let events = plan.events.iter().map(|event| {
            let never_idle = plan.kernel_leaves_out_idle(event);
            Wanted {
                scope: event.scope,
                is_filtered: event.is_filtered,
                drop_idle: !plan.idle && !never_idle && !plan.keeps_interrupts(event),
                never_idle,
            }
        });
        Self {
            events: events.collect(),
            targets: request.targets.iter().copied().chain(request.command).collect(),
            tracker_is_per_task: !plan.tracks_cpus(),
            filters_tracking: plan.filters_samples() && !plan.covers_system(),
            reporters: HashMap::default(),
            wants_mappings: plan.samples(),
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
                        scope @ Scope::Targets { .. } if self.events[sample.event.index()].is_filtered => {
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
            RawKind::Map(..) if !self.wants_mappings => false,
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::live::plan::scripted::{ScriptedKernel, request, task};
    use crate::source::live::tasks::RootThread;

    struct Script {
        filter: RecordFilter,
        tree: TargetTree,
    }

    impl Script {
        fn new(kernel: ScriptedKernel, flags: &str) -> Self {
            let (request, root) = (request(flags), task(100, 100));
            let roots = [RootThread { task: root, is_descendant: false, awaits_exec: false }];
            let filter = RecordFilter::new(&kernel.plan(&request).unwrap(), &request);
            Self { filter, tree: TargetTree::new(&roots, true) }
        }

        /// The record as it is passed on, if it is. The event with this id wrote it while `by` ran.
        fn pass(&mut self, id: u64, by: Task, mut kind: RawKind) -> Option<RawKind> {
            self.tree.observe(Nanos(0), &kind);
            let writer = Writer { id, tid: by.tid, cpu: Cpu(0) };
            self.filter.keeps(&mut kind, Some(writer), &self.tree).then_some(kind)
        }

        fn fork(&mut self, parent: Task, child: Task) -> bool {
            self.pass(9, parent, RawKind::Fork { child, parent }).is_some()
        }

        fn sample(&mut self, id: u64, task: Task, kernel_frames: usize) -> Option<Task> {
            let (event, cpu, frames) = (EventId::at(0), Cpu(0), vec![Address(0x1000)]);
            let sample =
                RawSample { event, cpu, task, period: 1, frames, kernel_frames, cut: false, dump: None };
            let RawKind::Sample(kept) = self.pass(id, task, RawKind::Sample(sample))? else { return None };
            Some(kept.task)
        }

        fn keeps(&mut self, task: Task) -> bool {
            self.sample(1, task, 0).is_some()
        }
    }

    #[test]
    fn a_thread_with_two_copies_of_an_event_is_sampled_by_the_first_alone_until_its_id_is_reused() {
        let (mut script, thread) = (Script::new(ScriptedKernel::for_root(), "-P cpu-clock"), task(100, 101));
        assert_eq!([1, 2, 1].map(|id| script.sample(id, thread, 0).is_some()), [true, false, true]);
        script.pass(9, thread, RawKind::Exit(thread));
        assert!(script.sample(2, thread, 0).is_some());
    }

    #[test]
    fn children_are_left_out_without_d_and_one_notice_says_so() {
        let mut script = Script::new(ScriptedKernel::for_root(), "-P cpu-clock");
        let mut notices =
            |child| script.filter.notice_for(&RawKind::Fork { child, parent: task(100, 100) }).is_some();
        assert_eq!([task(100, 101), task(200, 200), task(201, 201)].map(&mut notices), [false, true, false]);
        assert_eq!([task(100, 101), task(200, 200)].map(|task| script.keeps(task)), [true, false]);
    }

    #[test]
    fn of_whole_cpus_only_the_targets_tree_is_kept_and_a_reused_pid_is_not() {
        let kernel = ScriptedKernel { target_threads: 5000, ..ScriptedKernel::for_root() };
        let mut script = Script::new(kernel, "-d -P cpu-clock");
        let [target, child, grandchild, other] = [100, 200, 300, 7].map(|id| task(id, id));
        assert!(script.fork(target, child) && script.fork(child, grandchild));
        assert_eq!(
            [target, child, grandchild, other].map(|task| script.keeps(task)),
            [true, true, true, false]
        );
        script.pass(9, child, RawKind::Exit(child));
        assert!(script.keeps(child), "it still runs in the kernel for a moment");
        assert!(!script.fork(other, child) && !script.keeps(child));
    }

    #[test]
    fn pid_0_is_idle_in_the_kernel_and_a_task_of_another_namespace_in_user_mode() {
        let in_container = || ScriptedKernel::for_root().with(|abilities| abilities.sees_all_pids = false);
        let mut cycles = Script::new(ScriptedKernel { counters: 4, ..in_container() }, "-S cycles");
        assert_eq!(
            [1, 0].map(|kernel_frames| cycles.sample(1, task(0, 0), kernel_frames)),
            [None, Some(Task::UNKNOWN)]
        );
        let mut clock = Script::new(in_container(), "-S cpu-clock");
        assert_eq!(clock.sample(1, task(0, 0), 1), Some(Task::UNKNOWN), "the kernel has left idle out");
        let mut on_host = Script::new(ScriptedKernel::for_root(), "-S cpu-clock");
        assert_eq!(on_host.sample(1, task(0, 0), 1), Some(task(0, 0)), "it may be of an interrupt");
    }
}
