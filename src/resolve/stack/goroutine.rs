//! Continues a stack where Go's runtime has moved from a goroutine's stack to another.
//!
//! The BPF sampler copies the suspended goroutine's stack too. Else the frame pointers that the kernel
//! followed lead across.

use super::unwind::{MAX_USER_FRAMES, UnwoundFrame, unwind};
use crate::image::{GoFrame, Stack};
use crate::model::{Address, CodeRange, Cut, Site, StackDump, Task};
use crate::resolve::{Shared, runtimes::Runtimes, space::Space};

/// Where unwinding has stopped.
pub struct Gap<'a> {
    pub dump: &'a StackDump,
    /// The user addresses that the kernel found, from the sampled one.
    pub chain: &'a [Address],
    /// That of the last frame.
    pub frame_pointer: Option<u64>,
    pub task: Task,
}

impl Gap<'_> {
    fn frame(&self, site: Site<Address>, space: &Space, shared: &mut Shared) -> Option<GoFrame> {
        let region = space.find(site.instruction())?;
        region.module(self.task, shared)?.go_frame(region.offset_of(site.instruction()))
    }

    /// The function whose call returns to an address.
    fn callee(&self, returns_to: Address, space: &Space, shared: &mut Shared) -> Option<Address> {
        let region = space.find(returns_to)?;
        let binary = &region.module(self.task, shared)?.binary;
        let linked = CodeRange::address_of(&binary.image.segments, region.offset_of(returns_to))?;
        Some(Address(returns_to.0.wrapping_sub(linked.0).wrapping_add(binary.go()?.callee(linked)?.0)))
    }

    /// The part of the chain that the kernel found through the last frame's pointer.
    fn outer_chain(&self) -> Option<&[Address]> {
        let first = self.dump.registers.get(self.dump.architecture.stack_and_frame_pointer().1);
        let records = std::iter::successors(first, |&record| Stack::of(self.dump).word(record));
        self.chain
            .get(1 + records.take(self.chain.len()).position(|record| Some(record) == self.frame_pointer)?..)
    }

    /// Adds the outer frames, if the last is Go's, and says why if the stack is still cut.
    pub fn cross(
        &self,
        (space, runtimes): (&Space, &mut Runtimes),
        shared: &mut Shared,
        frames: &mut Vec<UnwoundFrame>,
    ) -> Option<Result<(), Cut>> {
        let mut last = self.frame(frames.last()?.site, space, shared)?;
        let calls_from_own_stack =
            self.frame_pointer.is_some_and(|record| Stack::of(self.dump).word(record).is_some());
        let suspended = self.dump.suspended.as_deref().filter(|suspended| {
            match (last, self.frame(Site::exact(suspended.ip), space, shared)) {
                (GoFrame::GrowsStack, Some(GoFrame::Called(0))) => true,
                (GoFrame::Switches(_), Some(GoFrame::StandIn(_))) => !calls_from_own_stack,
                _ => false,
            }
        });
        if let Some(suspended) = suspended {
            let first = frames.len();
            let end = unwind(suspended, (space, runtimes), self.task, shared, frames, |_, _| false);
            if last != GoFrame::GrowsStack && first < frames.len() {
                frames.remove(first);
            }
            return Some(end);
        }
        for &address in self.outer_chain()? {
            let mut add = |site| frames.push(UnwoundFrame { site, stack_pointer: 0 });
            let site = Site { at: address, is_return: !matches!(last, GoFrame::Injected(1..)) };
            let Some(next) = self.frame(site, space, shared) else { break };
            match last {
                GoFrame::GrowsStack | GoFrame::Outermost => break,
                // The chain skips the caller of a function that has no frame.
                GoFrame::Called(0) | GoFrame::Switches(0) | GoFrame::Injected(0) | GoFrame::StandIn(0) => {
                    add(Site::exact(self.callee(address, space, shared).unwrap_or(Address(0))))
                }
                _ => {}
            }
            add(site);
            last = next;
        }
        let is_whole = last == GoFrame::Outermost && frames.len() <= MAX_USER_FRAMES;
        frames.truncate(MAX_USER_FRAMES);
        Some(is_whole.then_some(()).ok_or(Cut::OtherStack))
    }
}
