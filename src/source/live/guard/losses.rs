//! Finds the targets' part of the samples that whole CPUs lost.
//!
//! The kernel counts the losses of every process together. The targets cannot have lost more samples
//! than their CPU time called for, less those that came.

use crate::model::*;
use crate::source::live::perf::Usage;
use crate::source::live::plan::{Plan, Planned};
use crate::source::live::tasks::Extent;

const ESTIMATED: &str =
    "the count of lost samples is estimated from the targets' CPU time, as other processes' were lost too";

struct Account {
    extent: Extent,
    /// The CPU time from one sample to the next.
    interval: u64,
    /// How many samples the CPU time calls for.
    expected: u64,
    /// Those that came, and those that have been passed on as lost.
    accounted: u64,
    held: Vec<(Cpu, u64)>,
}

pub struct LossEstimator {
    events: Vec<Option<Account>>,
    has_noticed: bool,
}

impl Account {
    fn of(event: &Planned) -> Option<Self> {
        let interval = match event.rate {
            Rate::Hertz(hertz) if event.is_filtered => (1_000_000_000 / hertz).max(1),
            Rate::Period(nanos) if event.is_filtered => nanos,
            _ => return None,
        };
        Some(Self { extent: event.scope.extent(), interval, expected: 0, accounted: 0, held: Vec::new() })
    }
}

impl LossEstimator {
    pub fn new(plan: &Plan) -> Self {
        Self { events: plan.events.iter().map(Account::of).collect(), has_noticed: false }
    }

    pub fn extents(&self) -> impl Iterator<Item = Extent> {
        self.events.iter().flatten().map(|account| account.extent)
    }

    /// Whether losses wait for the next reading of the CPU time.
    pub fn is_holding(&self) -> bool {
        self.events.iter().flatten().any(|account| !account.held.is_empty())
    }

    /// The record, unless it is a loss that must wait.
    pub fn admit(&mut self, record: RawKind) -> Option<RawKind> {
        match record {
            RawKind::Sample(RawSample { event, .. }) => {
                if let Some(account) = &mut self.events[event.index()] {
                    account.accounted += 1;
                }
            }
            RawKind::Loss { event, cpu, kind: LossKind::Lost(lost) } => {
                if let Some(account) = &mut self.events[event.index()] {
                    account.held.push((cpu, lost));
                    return None;
                }
            }
            _ => {}
        }
        Some(record)
    }

    pub fn note_usage(&mut self, usage: &Usage) {
        for account in self.events.iter_mut().flatten() {
            if let Some(time) = usage.cpu_time.get(&account.extent) {
                account.expected = time.total.0 / account.interval;
            }
        }
    }

    /// The targets' part of the losses that were held.
    pub fn release(&mut self) -> Vec<RawKind> {
        let mut records = Vec::new();
        for (index, account) in self.events.iter_mut().enumerate() {
            let Some(account) = account else { continue };
            let of_all: u64 = account.held.iter().map(|(_, lost)| lost).sum();
            let of_targets = of_all.min(account.expected.saturating_sub(account.accounted));
            if of_targets < of_all && !std::mem::replace(&mut self.has_noticed, true) {
                records.push(NoticeKind::Coverage.notice(ESTIMATED).into());
            }
            for (cpu, lost) in account.held.drain(..) {
                let lost = (lost as f64 * of_targets as f64 / of_all as f64).round() as u64;
                account.accounted += lost;
                let loss = RawKind::Loss { event: EventId::at(index), cpu, kind: LossKind::Lost(lost) };
                records.extend((lost > 0).then_some(loss));
            }
        }
        records
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::live::plan::scripted::{ScriptedKernel, request};
    use crate::source::live::tasks::CpuTime;

    fn estimator(kernel: ScriptedKernel) -> LossEstimator {
        let mut request = request("-d -P cpu-clock");
        request.events[0].period = Some(1_000_000);
        LossEstimator::new(&kernel.plan(&request).unwrap())
    }

    fn loss(cpu: i32, lost: u64) -> RawKind {
        RawKind::Loss { event: EventId::at(0), cpu: Cpu(cpu), kind: LossKind::Lost(lost) }
    }

    /// The losses that are passed on, and whether a notice comes with them.
    fn release(estimator: &mut LossEstimator, millis: u64) -> (Vec<u64>, bool) {
        let time = CpuTime { total: Nanos::from_millis(millis), in_kernel: Nanos(0) };
        let cpu_time = HashMap::from_iter([(Extent::Descendants, time)]);
        estimator.note_usage(&Usage { cpu_time, ..Usage::default() });
        let records = estimator.release();
        let count = |record: &RawKind| match record {
            RawKind::Loss { kind: LossKind::Lost(lost), .. } => Some(*lost),
            _ => None,
        };
        let counts: Vec<_> = records.iter().filter_map(count).collect();
        let has_notice = counts.len() < records.len();
        (counts, has_notice)
    }

    #[test]
    fn of_whole_cpus_losses_the_targets_get_what_their_time_calls_for() {
        let mut estimator = estimator(ScriptedKernel { target_threads: 5000, ..ScriptedKernel::for_root() });
        assert!(estimator.admit(loss(0, 40)).is_none() && estimator.is_holding());
        assert_eq!(release(&mut estimator, 100), (vec![40], false));
        assert!(estimator.admit(loss(0, 3000)).or(estimator.admit(loss(1, 1000))).is_none());
        assert_eq!(release(&mut estimator, 440), (vec![300, 100], true));
        assert!(estimator.admit(loss(1, 1000)).is_none());
        assert_eq!(release(&mut estimator, 440), (vec![], false));
        assert!(!estimator.is_holding());
    }

    #[test]
    fn the_losses_of_an_event_that_follows_the_targets_pass_unchanged() {
        let passed = estimator(ScriptedKernel::for_a_user()).admit(loss(0, 40));
        assert!(matches!(passed, Some(RawKind::Loss { kind: LossKind::Lost(40), .. })));
    }
}
