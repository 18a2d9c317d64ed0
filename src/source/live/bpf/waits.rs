//! The user's side of `waits.h`: which threads are followed, the waits that go on, and the sampled ones.

use super::{copies::written, task_map::TaskMap};
use crate::model::*;
use crate::source::bytes::Bytes;

const WAIT_RECORD: u64 = u64::MAX;
const BY_INTERRUPT: u64 = u64::MAX;
/// Those of `struct waiter`.
const WORDS: usize = 10;

/// Why a thread left its CPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Preempted,
    Sleeping,
    Uninterruptible,
    Stopped,
}

/// A wait that has ended, and was sampled.
#[derive(Clone, Debug)]
pub struct TracedWait {
    pub cause: Cause,
    pub began: Nanos,
    /// From here on it was runnable.
    pub woken: Nanos,
    pub ended: Nanos,
    /// How much time in short waits it stands for. A long wait stands for itself.
    pub weight: Option<u64>,
    pub waker: Option<Waker>,
    /// The system call that it was in, or -1, with its first arguments.
    pub call: i64,
    pub arguments: [u64; 2],
    /// The mode of the file that the first argument would be, or 0.
    pub file_mode: u32,
    pub dump: Option<Box<StackDump>>,
}

impl TracedWait {
    /// `None` for the record of a stack.
    pub fn decode(body: &[u8]) -> Option<Self> {
        let mut bytes = written(body)?.1;
        let words = |bytes: &mut Bytes| Some([bytes.u64()?, bytes.u64()?]);
        (words(&mut bytes)?[1] == WAIT_RECORD).then_some(())?;
        let ([began, woken], [cause, ids]) = (words(&mut bytes)?, words(&mut bytes)?);
        let name = Text::new(Bytes(bytes.take(16)?).string());
        let ([ended, weight], call) = (words(&mut bytes)?, bytes.u64()? as i64);
        let (arguments, file_mode) = (words(&mut bytes)?, bytes.u64()? as u32);
        let cause = match cause {
            // It left before we came, and would have been woken if it had slept.
            0 if woken == 0 => Cause::Preempted,
            1 => Cause::Preempted,
            3 => Cause::Uninterruptible,
            4 => Cause::Stopped,
            _ => Cause::Sleeping,
        };
        let waker = match ids {
            BY_INTERRUPT => Waker { task: Task::UNKNOWN, name: Waker::INTERRUPT.into() },
            0 => Waker { task: Task::UNKNOWN, name },
            _ => Waker { task: Task { pid: Pid((ids >> 32) as i32), tid: Tid(ids as i32) }, name },
        };
        Some(Self {
            cause,
            began: Nanos(began),
            woken: Nanos(match woken {
                _ if cause == Cause::Preempted => began,
                // It was woken while it was still leaving.
                0 => ended,
                _ => woken.max(began).min(ended),
            }),
            ended: Nanos(ended),
            weight: (weight > 0).then_some(weight),
            waker: (woken > 0 && cause != Cause::Preempted).then_some(waker),
            call,
            arguments,
            file_mode,
            dump: None,
        })
    }
}

/// A wait that has not ended.
#[derive(Clone, Copy, PartialEq)]
pub struct OngoingWait {
    pub began: Nanos,
    /// From then on, its end is sure to be sent.
    pub long_from: Nanos,
    pub is_preempted: bool,
}

pub struct WaitTracer(pub(super) TaskMap<WORDS>);

impl WaitTracer {
    /// The thread is taken to wait since then, unless it next leaves a CPU. Its new threads are followed too.
    pub fn follow(&mut self, tid: Tid, since: Nanos, period: u64) {
        self.0.add(tid, [since.0, 0, 0, 0, 0, 0, period, period, period / 2, period]);
    }

    pub fn ongoing(&self, tid: Tid) -> Option<OngoingWait> {
        let [began @ (1..), _, cause, _, _, _, _, step, ..] = self.0.get(tid)? else { return None };
        Some(OngoingWait { began: Nanos(began), long_from: Nanos(began + step), is_preempted: cause == 1 })
    }
}
