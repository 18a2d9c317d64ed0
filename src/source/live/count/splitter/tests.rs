use super::*;
use crate::source::live::plan::scripted::{ScriptedKernel, request, split, task};
use crate::source::live::tasks::RootThread;

const ROOT: Task = Task { pid: Pid(100), tid: Tid(100) };
const CHILD: Task = Task { pid: Pid(200), tid: Tid(200) };

/// One counter of page faults on one CPU, which runs for a microsecond for each fault.
struct Script {
    splitter: ThreadSplitter,
    tree: TargetTree,
    counter: Descriptor,
    now: Nanos,
    out: Vec<RawKind>,
}

impl Script {
    fn new(kernel: ScriptedKernel) -> Self {
        let plan = kernel.plan(&split(request("-d -p page-faults"))).unwrap();
        let root = (plan.method != Method::Filtered).then_some(ROOT);
        let mut script = Self {
            splitter: ThreadSplitter::new(&plan),
            tree: TargetTree::new(
                &[RootThread { task: ROOT, is_descendant: false, awaits_exec: false }],
                true,
            ),
            counter: Descriptor { id: 1, event: EventId::at(0), cpu: Cpu(0), root },
            now: Nanos(0),
            out: Vec::new(),
        };
        script.record(RawKind::Fork { child: CHILD, parent: ROOT });
        script
    }

    fn record(&mut self, kind: RawKind) {
        self.tree.observe(self.now, &kind);
        self.splitter.observe(self.now, &kind, Some(Cpu(0)), &self.tree, &mut |kind| self.out.push(kind));
    }

    fn report(&mut self, report: Report) {
        self.splitter.take(self.now, report, &self.tree, &mut |kind| self.out.push(kind));
    }

    fn read(&mut self, task: Task, cause: ReadCause, value: u64) {
        let time = if cause == ReadCause::Overflow { 0 } else { value * 1000 };
        let values = vec![(self.counter, Reading::new(value, time, time))];
        self.report(Report::ThreadReading { task, cause, values });
    }

    /// A second later, so that every exit has settled.
    fn total(&mut self, moment: Moment, reading: Reading) {
        self.now = self.now + Nanos::from_millis(1000);
        self.report(Report::Totals(moment, vec![(self.counter, reading)]));
    }

    fn sum(&self, whose: Option<Task>) -> Reading {
        let mut sum = Reading::default();
        for kind in &self.out {
            if let RawKind::Count { task, occasion: Occasion::Interval, reading, .. } = *kind
                && task == whose
            {
                sum += reading;
            }
        }
        sum
    }

    fn values(&self) -> [u64; 3] {
        [Some(ROOT), Some(CHILD), None].map(|whose| self.sum(whose).value)
    }

    fn notices(&self) -> usize {
        self.out.iter().filter(|kind| matches!(kind, RawKind::Meta(Meta::Notice(_)))).count()
    }
}

fn faults(value: u64) -> Reading {
    Reading::new(value, value * 1000, value * 1000)
}

#[test]
fn a_root_gets_the_rest_of_its_counter_once_its_descendants_have_reported() {
    let mut script = Script::new(ScriptedKernel::for_root());
    script.read(ROOT, ReadCause::Switch, 10);
    script.read(CHILD, ReadCause::Clock, 300);
    script.total(Moment::Due, faults(450));
    assert_eq!(script.values(), [10, 300, 450]);
    script.record(RawKind::Exit(CHILD));
    script.read(CHILD, ReadCause::Exit, 400);
    script.total(Moment::Last, faults(500));
    assert_eq!((script.values(), script.notices()), ([100, 400, 500], 0));
}

#[test]
fn a_missing_exit_report_is_charged_to_nobody_and_gives_a_notice() {
    let mut script = Script::new(ScriptedKernel::for_root());
    script.read(ROOT, ReadCause::Switch, 10);
    script.record(RawKind::Exit(CHILD));
    script.total(Moment::Last, faults(500));
    assert_eq!((script.values(), script.notices()), ([10, 0, 500], 1));
}

#[test]
fn a_whole_cpus_counter_is_charged_to_whoever_ran_and_the_total_is_the_targets() {
    let mut script = Script::new(ScriptedKernel::for_root().before_6_12());
    for (task, value) in [(ROOT, 10), (task(7, 7), 1010), (CHILD, 1050), (ROOT, 1055)] {
        script.read(task, ReadCause::Switch, value);
    }
    script.total(Moment::Due, faults(2000));
    assert_eq!(script.values(), [15, 40, 55]);
    script.report(Report::Lost(Cpu(0)));
    script.read(CHILD, ReadCause::Switch, 9000);
    script.read(ROOT, ReadCause::Switch, 9005);
    script.total(Moment::Last, faults(9005));
    assert_eq!((script.values(), script.notices()), ([20, 40, 60], 1), "anyone may have run in the gap");
}

#[test]
fn a_thread_seen_only_by_the_clock_is_an_estimate_with_full_coverage_until_it_exits() {
    let mut script = Script::new(ScriptedKernel::for_a_user());
    script.read(CHILD, ReadCause::Clock, 300);
    script.total(Moment::Due, faults(450));
    let part = script.sum(Some(CHILD));
    assert_eq!((part.is_estimate(), part.is_multiplexed(), part.scaled()), (true, false, Some(300)));
    script.record(RawKind::Exit(CHILD));
    script.read(CHILD, ReadCause::Exit, 400);
    script.total(Moment::Last, faults(500));
    assert_eq!(script.sum(Some(CHILD)), faults(400));
}

#[test]
fn a_part_known_only_from_samples_has_the_coverage_of_its_counter() {
    for (enabled, scaled) in [(1_000_000, 21), (2_000_000, 42)] {
        let mut script = Script::new(ScriptedKernel::for_a_user().before_6_12());
        (0..3).for_each(|_| script.read(CHILD, ReadCause::Overflow, 7));
        script.total(Moment::Last, Reading::new(100, enabled, 1_000_000));
        let part = script.sum(Some(CHILD));
        assert_eq!((part.is_estimate(), part.value, part.scaled()), (true, 21, Some(scaled)));
    }
}
