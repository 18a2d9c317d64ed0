//! The stacks of threads that wait. A source sends a wait's stack once, or leaves it to the last sample.

use super::stack::{self, WalkedStack, Walker};
use super::{Shared, kernel::Kernel, processes::ProcessTable};
use crate::model::*;

#[derive(Default)]
pub struct WaitResolver {
    /// Those that measure elapsed time.
    events: HashSet<EventId>,
    blocked: HashMap<Tid, WalkedStack>,
    running: HashMap<Tid, WalkedStack>,
}

impl WaitResolver {
    pub fn learn_event(&mut self, id: EventId, event: &Event) {
        self.events.extend((event.unit == Unit::WaitingNanoseconds).then_some(id));
    }

    /// Notes where a thread runs. Says whether that is all that the sample is for.
    pub fn note_running(&mut self, sample: &RawSample, walked: &WalkedStack) -> bool {
        if self.events.is_empty() || !self.events.contains(&sample.event) {
            return false;
        }
        let known = self.running.entry(sample.task.tid).or_default();
        known.user.clone_from(&walked.user);
        known.merged.clone_from(&walked.merged);
        known.cut = walked.cut;
        sample.period == 0
    }

    pub fn forget(&mut self, tid: Tid) {
        self.blocked.remove(&tid);
        self.running.remove(&tid);
    }

    pub fn resolve(
        &mut self,
        wait: RawWait,
        processes: &mut ProcessTable,
        kernel: &mut Kernel,
        walker: &mut Walker,
        shared: &mut Shared,
    ) {
        let RawWait { event, cpu, task, state, period, wake_delay, mut ended, waker, stack, .. } = wait;
        ended.waker = waker.map(|Waker { task: Task { pid, tid }, name }| {
            let process = shared.out.process(&Process {
                lifetime: Lifetime::NONE,
                pid,
                name: name.clone(),
                cgroup: None,
            });
            shared.out.thread(&Thread { process, tid, name })
        });
        let process = processes.sampled(task, shared);
        let thread = process.thread_id(task.tid, shared);
        let mut walk = |sample: &RawSample, lasts| {
            let walked = walker.walk(sample, process, shared).clone();
            if lasts {
                self.blocked.insert(task.tid, walked.clone());
            }
            walked
        };
        let walked = match stack {
            WaitStack::New { dump, lasts } => {
                let (frames, dump) = (vec![dump.ip], Some(dump));
                Some(&walk(
                    &RawSample { event, cpu, task, period, frames, kernel_frames: 0, cut: false, dump },
                    lasts,
                ))
            }
            WaitStack::Sampled { sample, lasts } => Some(&walk(&sample, lasts)),
            WaitStack::Same => self.blocked.get(&task.tid),
            WaitStack::LastRunning => self.running.get(&task.tid),
            WaitStack::Unseen => None,
        };
        let caller = match walked.filter(|walked| !(walked.user.is_empty() && walked.kernel.is_empty())) {
            Some(walked) => stack::intern(walked, task, process, kernel, shared),
            None => shared.marked(None, Image::UNSEEN),
        };
        let parts = [(state, period, ended), (ThreadState::Runnable, wake_delay, EndedWaits::default())];
        for (state, period, ended) in
            parts.into_iter().filter(|(_, period, ended)| *period > 0 || ended.count > 0)
        {
            let stack = state.marker().map_or(caller, |marker| shared.marked(Some(caller), marker));
            let sample = Sample { time: shared.now, event, cpu, thread, stack, period, joined: 0, ended };
            shared.out.fact(Fact::Sample(sample));
        }
    }
}
