//! `off-cpu` from a recording that has the records of switches, and a stack at each switch.

use crate::model::*;

/// Waits are counted in these.
pub const PERIOD: u64 = 1_000_000;
/// A wait that goes on is passed on at each window, so many times for each record that is read. That
/// bounds what a file with many threads and long gaps can make of us.
const STEPS_FOR_A_RECORD: usize = 256;

struct Wait {
    task: Task,
    cpu: Cpu,
    state: ThreadState,
    began: Nanos,
    passed_on_to: Nanos,
    stack: WaitStack,
}

#[derive(Default)]
struct Thread {
    /// The sample of a switch comes just before its record.
    sample: Option<Box<RawSample>>,
    wait: Option<Wait>,
    /// What rounding to periods has left over.
    remainder: u64,
}

pub struct SwitchedWaits {
    off_cpu: EventId,
    /// The event that is sampled at switches.
    switches: EventId,
    threads: indexmap::IndexMap<Tid, Thread, foldhash::fast::RandomState>,
    window_end: Nanos,
    steps_left: usize,
}

/// perf's own samples of waits know no reason, and have only the user's frames.
pub fn of_sample(sample: RawSample) -> RawKind {
    let RawSample { event, cpu, task, period, .. } = sample;
    let stack = WaitStack::Sampled { sample: sample.into(), lasts: false };
    wait(event, cpu, task, ThreadState::BlockedUnseen, period, EndedWaits::default(), stack)
}

fn wait(
    event: EventId,
    cpu: Cpu,
    task: Task,
    state: ThreadState,
    period: u64,
    ended: EndedWaits,
    stack: WaitStack,
) -> RawKind {
    RawKind::Wait(
        RawWait { event, cpu, task, state, period, wake_delay: 0, ended, waker: None, stack, is_last: false }
            .into(),
    )
}

impl Thread {
    fn pass_on(&mut self, event: EventId, to: Nanos, ends: bool) -> Option<Raw> {
        let Wait { task, cpu, state, began, passed_on_to, stack } = self.wait.as_mut()?;
        let total = self.remainder.saturating_add((to - std::mem::replace(passed_on_to, to)).0);
        self.remainder = total % PERIOD;
        let is_counted = ends && state.kind() == StateKind::Blocked;
        let ended = if is_counted { EndedWaits::new(1, (to - *began).0) } else { EndedWaits::default() };
        let next = if *stack == WaitStack::Unseen { WaitStack::Unseen } else { WaitStack::Same };
        let mut stack = std::mem::replace(stack, next);
        if let WaitStack::Sampled { lasts, .. } = &mut stack {
            *lasts = !ends;
        }
        let kind = wait(event, *cpu, *task, *state, total - self.remainder, ended, stack);
        self.wait.take_if(|_| ends);
        Some(Raw { nanos: to, kind })
    }
}

impl SwitchedWaits {
    pub fn new(off_cpu: EventId, switches: EventId) -> Self {
        Self { off_cpu, switches, threads: Default::default(), window_end: WAIT_WINDOW, steps_left: 1 << 16 }
    }

    /// Takes records in order of time, and puts waits in place of the switches among them.
    pub fn convert(&mut self, records: Vec<Raw>, out: &mut Vec<Raw>) {
        for raw in records {
            self.steps_left += STEPS_FOR_A_RECORD;
            self.pass_windows(raw.nanos, out);
            match &raw.kind {
                RawKind::Sample(sample) if sample.event == self.switches && sample.task.tid.0 > 0 => {
                    self.thread(sample.task).sample = Some(sample.clone().into())
                }
                &RawKind::Switch(task, cpu, switch) => {
                    out.extend((task.tid.0 > 0).then(|| self.switch(raw.nanos, task, cpu, switch)).flatten());
                    continue;
                }
                RawKind::Exit(task) => _ = self.threads.swap_remove(&task.tid),
                _ => {}
            }
            out.push(raw);
        }
    }

    fn thread(&mut self, task: Task) -> &mut Thread {
        self.threads.entry(task.tid).or_insert_with(|| Thread { remainder: PERIOD / 2, ..Thread::default() })
    }

    fn switch(&mut self, at: Nanos, task: Task, cpu: Cpu, switch: Switch) -> Option<Raw> {
        let event = self.off_cpu;
        let Switch::Out { is_preempted } = switch else { return self.thread(task).pass_on(event, at, true) };
        // A thread that has exited leaves its CPU once more, and is not known by then.
        let thread = self.threads.get_mut(&task.tid)?;
        let stack = thread
            .sample
            .take()
            .map_or(WaitStack::Unseen, |sample| WaitStack::Sampled { sample, lasts: false });
        let state = if is_preempted { ThreadState::Runnable } else { ThreadState::BlockedUnseen };
        thread.wait = Some(Wait { task, cpu, state, began: at, passed_on_to: at, stack });
        None
    }

    fn pass_windows(&mut self, now: Nanos, out: &mut Vec<Raw>) {
        while self.window_end < now {
            let Some(left) = self.steps_left.checked_sub(self.threads.len() + 1) else {
                self.window_end = now + Nanos(WAIT_WINDOW.0 - now.0 % WAIT_WINDOW.0);
                return;
            };
            self.settle(self.window_end - Nanos(1000), out);
            (self.steps_left, self.window_end) = (left, self.window_end + WAIT_WINDOW);
        }
    }

    /// Passes on the waits that go on.
    pub fn settle(&mut self, to: Nanos, out: &mut Vec<Raw>) {
        let is_due = |thread: &&mut Thread| thread.wait.as_ref().is_some_and(|wait| wait.passed_on_to < to);
        out.extend(
            self.threads
                .values_mut()
                .filter(is_due)
                .filter_map(|thread| thread.pass_on(self.off_cpu, to, false)),
        );
    }
}
