//! Spares unwinding the outer frames of a thread again while the stack that holds them is unchanged.
//!
//! This is no guess: from the same frame, with the same bytes above it, the unwinder would find the
//! same callers.

use super::unwind::UnwoundFrame;
use crate::model::StackBlock;

#[derive(Clone, Copy, PartialEq)]
struct KnownFrame {
    frame: UnwoundFrame,
    frame_pointer: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
struct KnownBlock {
    address: u64,
    checksum: u64,
}

/// A thread's last stack, if it was whole.
#[derive(Default)]
pub struct UnchangedFrames {
    /// Outermost first.
    frames: Vec<KnownFrame>,
    blocks: Vec<KnownBlock>,
    mapping_changes: u32,
    /// Those of the frames that are being unwound, innermost first.
    frame_pointers: Vec<Option<u64>>,
    has_met: bool,
}

impl UnchangedFrames {
    /// Forgets the frames that the new blocks, or new mappings, may have changed.
    pub fn begin(&mut self, blocks: &[StackBlock], mapping_changes: u32) {
        let new = blocks.iter().map(|block| KnownBlock { address: block.address, checksum: block.checksum });
        let same = new.clone().rev().zip(self.blocks.iter().rev()).take_while(|(new, old)| new == *old);
        let has_same_mappings =
            std::mem::replace(&mut self.mapping_changes, mapping_changes) == mapping_changes;
        let from = same.last().filter(|_| has_same_mappings).map_or(u64::MAX, |(block, _)| block.address);
        self.frames
            .truncate(self.frames.iter().take_while(|known| known.frame.stack_pointer >= from).count());
        self.blocks.clear();
        self.blocks.extend(new);
        self.frame_pointers.clear();
        self.has_met = false;
    }

    /// Whether this frame and its callers are known. To be asked of each frame in turn.
    pub fn meets(&mut self, frame: UnwoundFrame, frame_pointer: Option<u64>) -> bool {
        while self.frames.pop_if(|known| known.frame.stack_pointer < frame.stack_pointer).is_some() {}
        // An interrupted function may have its return address in a register, or below the stack pointer.
        self.has_met =
            frame.site.is_return && self.frames.last() == Some(&KnownFrame { frame, frame_pointer });
        self.frame_pointers.push(frame_pointer);
        self.has_met
    }

    /// Adds the frames that were met to those that were unwound, and remembers them all if they `may_recur`.
    pub fn finish(&mut self, unwound: &mut Vec<UnwoundFrame>, may_recur: bool) {
        if !self.has_met {
            self.frames.clear();
        }
        let new = unwound.len();
        unwound.extend(self.frames.iter().rev().map(|known| known.frame));
        if may_recur {
            let new = unwound[..new].iter().zip(&self.frame_pointers).rev();
            self.frames.extend(new.map(|(&frame, &frame_pointer)| KnownFrame { frame, frame_pointer }));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Address, Site};

    /// One frame and one block for each letter, innermost first. Gives how many had to be unwound, and all.
    fn unwind(
        known: &mut UnchangedFrames,
        letters: &str,
        checksums: &[u64],
        changes: u32,
    ) -> (usize, String) {
        let address = |index: usize| (100 + index - letters.len()) as u64 * StackBlock::BYTES;
        let block = |(index, &checksum)| StackBlock { address: address(index), checksum, bytes: [].into() };
        known.begin(&Vec::from_iter(checksums.iter().enumerate().map(block)), changes);
        let frame = |(index, letter): (usize, u8)| UnwoundFrame {
            site: Site::returned_to(Address(letter.into())),
            stack_pointer: address(index),
        };
        let frames = letters.bytes().enumerate().map(frame);
        let mut unwound: Vec<_> = frames.take_while(|&frame| !known.meets(frame, None)).collect();
        let count = unwound.len();
        known.finish(&mut unwound, true);
        (count, unwound.iter().map(|frame| frame.site.at.0 as u8 as char).collect())
    }

    #[test]
    fn frames_are_reused_only_above_every_changed_block_and_under_the_same_mappings() {
        let known = &mut UnchangedFrames::default();
        assert_eq!(unwind(known, "dcba", &[4, 3, 2, 1], 0), (4, "dcba".into()));
        assert_eq!(unwind(known, "yxcba", &[9, 8, 3, 2, 1], 0), (2, "yxcba".into()));
        assert_eq!(unwind(known, "yxcBa", &[9, 8, 3, 7, 1], 0), (4, "yxcBa".into()), "a twin caller");
        assert_eq!(unwind(known, "yxcBa", &[9, 8, 3, 7, 1], 1), (5, "yxcBa".into()));
    }
}
