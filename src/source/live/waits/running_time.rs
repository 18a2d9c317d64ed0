//! Fits the clock's samples to the time that each thread ran, so that its states add up to its elapsed time.

use crate::model::*;
use crate::source::live::plan::Plan;

/// So many periods may be unfinished, on the CPUs that a thread has used.
const SLACK_PERIODS: i64 = 2;

#[derive(Clone, Copy, PartialEq)]
enum Treatment {
    /// `off-cpu`. Its samples only say where a thread is when it is preempted.
    Dropped,
    /// The samples of whole CPUs are fair, and differ from the truth only by chance.
    Sampled,
    /// An event that follows a thread misses its last period, and without privilege its time in the kernel.
    Completed { period: i64 },
}

pub struct RunningTime {
    events: HashMap<EventId, Treatment>,
    unsampled: HashMap<(Tid, EventId), i64>,
}

impl RunningTime {
    pub fn new(plan: &Plan) -> Self {
        let treatments = plan.waiting().map(|(id, event)| match event.rate {
            _ if !event.spec.measures_running() => (id, Treatment::Dropped),
            Rate::Period(period) if plan.follows_tasks(event) => {
                (id, Treatment::Completed { period: period as i64 })
            }
            _ => (id, Treatment::Sampled),
        });
        Self { events: treatments.collect(), unsampled: HashMap::default() }
    }

    /// Whether the record is passed on. Of a thread's running time, that is the part which no sample has.
    pub fn keeps(&mut self, record: &mut RawKind) -> bool {
        match record {
            _ if self.events.is_empty() => {}
            RawKind::Sample(sample) => match self.events.get(&sample.event) {
                Some(Treatment::Dropped) => sample.period = 0,
                Some(Treatment::Completed { .. }) => {
                    *self.unsampled.entry((sample.task.tid, sample.event)).or_default() -=
                        sample.period as i64
                }
                _ => {}
            },
            RawKind::Wait(wait) if wait.state == ThreadState::Running => {
                let Some(&Treatment::Completed { period }) = self.events.get(&wait.event) else {
                    return false;
                };
                let key = (wait.task.tid, wait.event);
                let unsampled = self.unsampled.remove(&key).unwrap_or(0) + wait.period as i64;
                let periods = if wait.is_last {
                    (unsampled + period / 2) / period
                } else {
                    unsampled / period - SLACK_PERIODS
                };
                let missing = periods.max(0) * period;
                if !wait.is_last {
                    self.unsampled.insert(key, unsampled - missing);
                }
                wait.period = missing as u64;
                return missing > 0;
            }
            _ => {}
        }
        true
    }
}
