//! Finds the share of the targets' work that is in no sample, and its likely cause.

use crate::model::*;
use crate::pmc::Modes;
use crate::source::live::perf::Usage;
use crate::source::live::plan::{Plan, Planned, Scope};
use crate::source::live::tasks::Extent;

/// Less than this is not worth a line of the header.
const LEAST_SHARE: f64 = 0.03;
/// The kernel gives the time of children in ticks, and starts our events a moment after its clock.
const LEAST_NANOS: f64 = 30e6;
/// While the run goes on, the notice is renewed only when it is off by so many points.
const STEP_PERCENT: u64 = 3;
/// Where periods vary, a few long ones make sampling error large. Past this it spoils shares all the same.
const MOST_ERROR: f64 = 0.15;
/// With fewer samples than this, such an event has a notice of its own.
const LEAST_SAMPLES: u64 = 50;

const UNSETTLED: &str = "the period has not settled, so shares are rough; set one with -n";

/// What an event's samples should add up to.
#[derive(Clone, Copy, PartialEq)]
enum Truth {
    CpuTime(Extent),
    OwnCount,
}

struct Watched {
    name: String,
    truth: Truth,
    is_clock: bool,
    follows_tasks: bool,
    hides_kernel: bool,
    /// Whether the kernel adjusts the period as it goes.
    varies: bool,
    /// The longest that a sample has had or will have.
    period: u64,
    samples: u64,
    sum: u64,
    /// About how much the samples that were lost or throttled would have added.
    dropped: u64,
    compared: Option<Comparison>,
}

/// The samples and the kernel's account at one moment.
#[derive(Clone, Copy)]
struct Comparison {
    samples: u64,
    sum: u64,
    truth: u64,
    in_kernel: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
struct Gap {
    percent: u64,
    /// What follows the number.
    text: String,
}

pub struct SampleGuard {
    events: Vec<Option<Watched>>,
    exits: u64,
    has_detached: bool,

    emitted: Vec<Gap>,
}

impl Watched {
    fn of(plan: &Plan, event: &Planned) -> Option<Self> {
        let is_clock = event.spec.unit() == Unit::Nanoseconds;
        // A clock counts in both modes, so it is no measure of a mode that the user has chosen.
        if event.counted.is_some() || event.spec.measures_waits() || is_clock && event.name != event.spec.base
        {
            return None;
        }
        let truth = match event.scope {
            Scope::Targets { .. } if is_clock && event.cpus == plan.cpus => {
                Truth::CpuTime(event.scope.extent())
            }
            _ if plan.follows_tasks(event) => Truth::OwnCount,
            _ => return None,
        };
        let period = match event.rate {
            Rate::Period(period) => period,
            Rate::Hertz(hertz) if is_clock => 1_000_000_000 / hertz,
            _ => 1,
        };
        Some(Self {
            name: event.name.clone(),
            truth,
            is_clock,
            follows_tasks: plan.follows_tasks(event),
            hides_kernel: is_clock && event.spec.modes == Modes::User,
            varies: !is_clock && matches!(event.rate, Rate::Hertz(_)),
            period,
            samples: 0,
            sum: 0,
            dropped: 0,
            compared: None,
        })
    }
}

impl SampleGuard {
    pub fn new(plan: &Plan) -> Self {
        let events = plan.events.iter().map(|event| Watched::of(plan, event)).collect();
        Self { events, exits: 0, has_detached: false, emitted: Vec::new() }
    }

    pub fn extents(&self) -> impl Iterator<Item = Extent> {
        let is_needed = |extent: &Extent| {
            self.events.iter().flatten().any(|event| event.truth == Truth::CpuTime(*extent))
        };
        Extent::ALL.into_iter().filter(is_needed)
    }

    pub fn needs_counts(&self) -> bool {
        self.events.iter().flatten().any(|event| event.truth == Truth::OwnCount)
    }

    pub fn note_detachment(&mut self) {
        self.has_detached = true;
    }

    pub fn observe(&mut self, record: &RawKind) {
        match *record {
            RawKind::Sample(RawSample { event, period, .. }) => {
                if let Some(event) = &mut self.events[event.index()] {
                    (event.samples, event.sum) = (event.samples + 1, event.sum.saturating_add(period));
                    event.period = event.period.max(period);
                }
            }
            RawKind::Loss { event, kind, .. } => {
                if let Some(event) = &mut self.events[event.index()] {
                    event.dropped = event.dropped.saturating_add(match kind {
                        LossKind::Lost(samples) => samples.saturating_mul(event.period),
                        LossKind::Throttled(nanos) if event.is_clock => nanos,
                        LossKind::Throttled(_) => event.period,
                    });
                }
            }
            RawKind::Exit(_) => self.exits += 1,
            _ => {}
        }
    }

    /// To be called in order of time with the records.
    pub fn compare(&mut self, usage: &Usage) -> Option<Notice> {
        for (index, event) in self.events.iter_mut().enumerate() {
            let Some(event) = event else { continue };
            let account = match event.truth {
                Truth::CpuTime(extent) => {
                    usage.cpu_time.get(&extent).map(|time| (time.total.0, Some(time.in_kernel.0)))
                }
                Truth::OwnCount => usage.counted.get(&EventId::at(index)).map(|&count| (count, None)),
            };
            event.compared = account.map(|(truth, in_kernel)| Comparison {
                samples: event.samples,
                sum: event.sum,
                truth,
                in_kernel,
            });
        }
        let is_near = |(latest, emitted): (&Gap, &Gap)| {
            latest.text == emitted.text && latest.percent.abs_diff(emitted.percent) < STEP_PERCENT
        };
        let latest = self.gaps();
        let are_near = latest.len() == self.emitted.len() && latest.iter().zip(&self.emitted).all(is_near);
        if are_near { None } else { self.renew() }
    }

    /// The notice of the last comparison, unless it has been emitted. Its cause takes in later losses, since
    /// they are counted some time after they happen.
    pub fn renew(&mut self) -> Option<Notice> {
        let latest = self.gaps();
        let has_changed = std::mem::replace(&mut self.emitted, latest) != self.emitted;
        let texts = self.emitted.iter().map(|Gap { percent, text }| format!("{percent}% {text}"));
        has_changed.then(|| NoticeKind::Unseen.notice(texts.collect::<Vec<_>>().join(". ")))
    }

    fn gaps(&self) -> Vec<Gap> {
        self.events.iter().flatten().filter_map(|event| self.gap(event)).collect()
    }

    fn gap(&self, event: &Watched) -> Option<Gap> {
        let Comparison { samples, sum, truth, in_kernel } = event.compared?;
        let (unseen, truth) = (truth as f64 - sum as f64, truth.max(1) as f64);
        // Twice the standard error of random samples. Periodic ones vary less.
        let mut error = 2.0 * (samples as f64 + 1.0).sqrt() * event.period as f64;
        if event.varies && samples >= LEAST_SAMPLES {
            error = error.min(MOST_ERROR * truth);
        }
        let least = error.max(LEAST_SHARE * truth).max(if event.is_clock { LEAST_NANOS } else { 0.0 });
        let text = match unseen > 0.0 {
            _ if unseen.abs() <= least => return None,
            true if event.is_clock => {
                format!("of the targets' CPU time is in no sample: {}", self.cause(event, unseen, in_kernel))
            }
            true if event.varies && event.dropped == 0 && !self.has_detached => {
                format!("of the targets' count of {} is in no sample: {UNSETTLED}", event.name)
            }
            true => format!(
                "of the targets' count of {} is in no sample: {}",
                event.name,
                self.cause(event, unseen, in_kernel)
            ),
            false if event.varies => {
                format!("more {} are in the samples than were counted: {UNSETTLED}", event.name)
            }
            // The kernel's accounts lack the children that nobody waited for.
            false => return None,
        };
        Some(Gap { percent: (100.0 * unseen.abs() / truth).round() as u64, text })
    }

    /// The cause that could account for most of what is unseen.
    fn cause(&self, event: &Watched, unseen: f64, in_kernel: Option<u64>) -> &'static str {
        let when = |applies: bool, amount: f64| if applies { amount } else { 0.0 };
        let causes = [
            (unseen / 4.0, "likely work that the kernel does as a process exits, or with interrupts off"),
            (
                when(event.hides_kernel, in_kernel.map_or(unseen / 2.0, |nanos| nanos as f64)),
                "likely time in the kernel, which needs privilege",
            ),
            (
                // Each thread leaves half a period unfinished.
                when(event.follows_tasks, self.exits as f64 * event.period as f64 / 2.0),
                "likely short threads, which get too small a share; try sudo, -S or a higher rate",
            ),
            (event.dropped as f64, "samples were lost or throttled; a lower rate helps"),
            (when(self.has_detached && event.follows_tasks, unseen * 0.6), "likely a set-id program"),
        ];
        causes.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).map_or("", |(_, cause)| cause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::live::plan::scripted::{ScriptedKernel, request, task};
    use crate::source::live::tasks::CpuTime;

    fn sample(event: usize, period: u64) -> RawKind {
        let (event, cpu, frames) = (EventId::at(event), Cpu(0), vec![Address(1)]);
        RawKind::Sample(RawSample {
            event,
            cpu,
            task: task(100, 100),
            period,
            frames,
            kernel_frames: 0,
            cut: false,
            dump: None,
        })
    }

    fn guard(kernel: ScriptedKernel, flags: &str, period: u64, samples: u64) -> SampleGuard {
        let mut request = request(flags);
        request.events[0].period = Some(period);
        let mut guard = SampleGuard::new(&kernel.plan(&request).unwrap());
        (0..samples).for_each(|_| guard.observe(&sample(0, period)));
        guard
    }

    fn two_seconds(kernel: ScriptedKernel) -> SampleGuard {
        guard(kernel, "-P cpu-clock", 1_000_000, 2000)
    }

    fn compare(guard: &mut SampleGuard, millis: u64, in_kernel: u64) -> Option<String> {
        let time = CpuTime { total: Nanos::from_millis(millis), in_kernel: Nanos::from_millis(in_kernel) };
        let usage = Usage { cpu_time: HashMap::from_iter([(Extent::Threads, time)]), ..Usage::default() };
        guard.compare(&usage).map(|notice| notice.to_string())
    }

    #[test]
    fn a_gap_past_sampling_error_gets_a_notice_that_is_renewed_and_withdrawn() {
        let mut guard = two_seconds(ScriptedKernel::for_root());
        assert_eq!(compare(&mut guard, 2080, 0), None);
        assert!(
            compare(&mut guard, 2100, 0).unwrap().starts_with("5% of the targets' CPU time is in no sample")
        );
        assert_eq!(compare(&mut guard, 2130, 0), None);
        assert!(guard.renew().unwrap().text.starts_with("6% "));
        assert_eq!(compare(&mut guard, 2000, 0).unwrap(), "");
        assert_eq!(guard.renew(), None);
    }

    #[test]
    fn the_cause_is_the_one_that_accounts_for_most() {
        let cause = |kernel, records: &[RawKind], in_kernel| {
            let mut guard = two_seconds(kernel);
            records.iter().for_each(|record| guard.observe(record));
            compare(&mut guard, 4000, in_kernel).unwrap()
        };
        let exits = vec![RawKind::Exit(task(100, 101)); 3000];
        let lost = [RawKind::Loss { event: EventId::at(0), cpu: Cpu(0), kind: LossKind::Lost(1900) }];
        assert!(cause(ScriptedKernel::for_a_user(), &exits[..10], 1900).contains("time in the kernel"));
        assert!(cause(ScriptedKernel::for_a_user(), &exits, 100).contains("short threads"));
        assert!(cause(ScriptedKernel::for_root(), &lost, 1900).contains("lost"));
        assert!(cause(ScriptedKernel::for_root(), &[], 1900).contains("as a process exits"));
    }

    #[test]
    fn a_loss_that_is_counted_after_the_last_comparison_is_still_its_cause() {
        let mut guard = two_seconds(ScriptedKernel::for_root());
        assert!(compare(&mut guard, 4000, 0).unwrap().contains("as a process exits"));
        guard.observe(&RawKind::Loss { event: EventId::at(0), cpu: Cpu(0), kind: LossKind::Lost(2000) });
        assert!(
            guard
                .renew()
                .unwrap()
                .text
                .starts_with("50% of the targets' CPU time is in no sample: samples were lost")
        );
    }

    #[test]
    fn each_event_gets_its_share_and_a_varying_period_may_add_up_to_too_much() {
        let mut guard =
            SampleGuard::new(&ScriptedKernel::for_root().plan(&request("-P cpu-clock -P faults")).unwrap());
        for period in [1; 99].into_iter().chain([29_901]) {
            guard.observe(&sample(1, period));
        }
        let mut notice = |counted| {
            let time = CpuTime { total: Nanos::from_millis(500), in_kernel: Nanos(0) };
            let cpu_time = HashMap::from_iter([(Extent::Threads, time)]);
            guard
                .compare(&Usage { cpu_time, counted: HashMap::from_iter([(EventId::at(1), counted)]) })
                .unwrap()
                .text
        };
        assert!(notice(20_000).contains(". 50% more page-faults are in the samples than were counted"));
        let both = notice(60_000);
        assert!(
            both.starts_with("100% of the targets' CPU time") && both.contains(". 50% of the targets' count")
        );
        assert!(!notice(31_000).contains("page-faults"));
    }

    #[test]
    fn another_event_is_compared_with_its_own_count_and_a_chosen_mode_with_nothing() {
        let usage = Usage { counted: HashMap::from_iter([(EventId::at(0), 40_000)]), ..Usage::default() };
        let notice = guard(ScriptedKernel::for_root(), "-P page-faults", 100, 100).compare(&usage).unwrap();
        assert!(notice.text.starts_with("75% of the targets' count of page-faults"), "{notice}");
        assert_eq!(
            compare(&mut guard(ScriptedKernel::for_root(), "-P cpu-clock:u", 1_000_000, 9), 4000, 0),
            None
        );
    }
}
