//! Finds a sample's frames: in the chain that the kernel walked, or by unwinding its stack copy.

use super::unwind::{MAX_USER_FRAMES, UnwoundFrame, unwind};
use super::{WalkedStack, goroutine::Gap, joiner::Joiner};
use crate::model::*;
use crate::resolve::{Shared, processes::LiveProcess};

/// Leaves room for the marker of a cut stack.
const MAX_KERNEL_FRAMES: usize = MAX_FRAMES - MAX_USER_FRAMES - 1;

#[derive(Default)]
pub struct Walker {
    joiner: Joiner,
    /// These two are reused for every sample, to spare allocations.
    unwound: Vec<UnwoundFrame>,
    stack: WalkedStack,
}

fn sites(addresses: &[Address]) -> impl Iterator<Item = Site<Address>> {
    addresses.iter().enumerate().map(|(index, &at)| Site { at, is_return: index > 0 })
}

impl Walker {
    pub fn walk(
        &mut self,
        sample: &RawSample,
        process: &mut LiveProcess,
        shared: &mut Shared,
    ) -> &mut WalkedStack {
        let (kernel, user) = sample.frames.split_at(sample.kernel_frames);
        self.stack.kernel.clear();
        self.stack.kernel.extend(sites(kernel).take(MAX_KERNEL_FRAMES));
        self.stack.user.clear();
        self.stack.merged.clear();
        (self.stack.cut, self.stack.joined) = (None, 0);
        match &sample.dump {
            Some(dump) => self.unwind(sample, dump, process, shared),
            None => {
                self.stack.cut = (self.follow_chain(user, process) || sample.cut).then_some(Cut::BrokenChain)
            }
        }
        &mut self.stack
    }

    /// Takes a chain that the kernel walked, and says whether it ran into something that is no code.
    fn follow_chain(&mut self, addresses: &[Address], process: &LiveProcess) -> bool {
        let is_code =
            |site: &Site<Address>| !site.is_return || process.space.find(site.instruction()).is_some();
        self.stack.user.extend(sites(addresses).take_while(is_code).take(MAX_USER_FRAMES));
        addresses.get(self.stack.user.len()).is_some_and(|&next| next != Address(0))
    }

    fn unwind(
        &mut self,
        sample: &RawSample,
        dump: &StackDump,
        process: &mut LiveProcess,
        shared: &mut Shared,
    ) {
        let Self { joiner, unwound, stack } = self;
        let in_kernel = sample.kernel_frames > 0;
        process.has_run |= !in_kernel || !dump.bytes.is_empty();
        if !process.has_run {
            return;
        }
        unwound.clear();

        let mut known = std::mem::take(&mut process.thread(sample.task.tid).unchanged_frames);
        known.begin(&dump.outer, process.cache.changes);
        // A frame that is no code is asked about too, but is not added.
        let mut frame_pointers = [None; 2];
        let is_known = |frame, frame_pointer| {
            frame_pointers = [Some((frame, frame_pointer)), frame_pointers[0]];
            !dump.is_of_fixed_size && known.meets(frame, frame_pointer)
        };
        let mut end =
            unwind(dump, (&process.space, &mut process.runtimes), sample.task, shared, unwound, is_known);
        known.finish(unwound, end.is_ok() && !process.runtimes.has_stepped() && !dump.is_late);
        process.thread(sample.task.tid).unchanged_frames = known;
        let mut may_join = dump.is_of_fixed_size && !process.runtimes.has_stepped();
        if end.is_err() {
            let last = frame_pointers.into_iter().flatten().find(|(frame, _)| Some(frame) == unwound.last());
            let chain = &sample.frames[sample.kernel_frames..];
            let gap = Gap { dump, chain, frame_pointer: last.and_then(|last| last.1), task: sample.task };
            if let Some(crossed) = gap.cross((&process.space, &mut process.runtimes), shared, unwound) {
                (end, may_join) = (crossed, false);
            }
        }
        if may_join {
            let (thread, depth) = (process.thread(sample.task.tid), unwound.len());
            if !dump.is_late {
                joiner.learn(thread.serial, unwound, end.is_ok(), &mut thread.previous_unwind);
            }
            end = end.or_else(|cut| joiner.extend(thread.serial, unwound).then_some(()).ok_or(cut));
            stack.joined = (unwound.len() - depth) as u16;
        }
        stack.cut = if unwound.len() > MAX_USER_FRAMES { Some(Cut::TooDeep) } else { end.err() };
        unwound.truncate(MAX_USER_FRAMES);
        stack.user.extend(unwound.iter().map(|frame| frame.site));
        if !in_kernel {
            // A precise event knows the instruction better than the registers at the interrupt.
            stack.user[0] = Site::exact(sample.frames[0]);
        }
        if !process.runtimes.is_empty() {
            process.merge_runtime_frames(stack, dump, &mut shared.out);
            stack.kernel.truncate(MAX_FRAMES - 2 - stack.merged.len());
        }
    }
}
