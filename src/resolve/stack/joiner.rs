//! Completes a stack that is deeper than its copy, from the thread's earlier stacks.
//!
//! Any three frames in a row, with their stack pointers, are remembered with the frame that called
//! them. Three that have been seen under two different callers are never continued.

use super::unwind::{MAX_USER_FRAMES, UnwoundFrame};
use crate::model::HashMap;
use std::hash::BuildHasher;

const MATCHING_FRAMES: usize = 3;
const GENERATION_LINKS: usize = 100_000;

#[derive(Clone, Copy, PartialEq)]
enum Link {
    Caller(UnwoundFrame),
    Outermost,
    Ambiguous,
}

/// Two generations bound the memory: what is not used during one is dropped after the next.
#[derive(Default)]
pub struct Joiner {
    young: HashMap<u64, Link>,
    old: HashMap<u64, Link>,
    generation: u32,
    hasher: foldhash::quality::FixedState,
}

/// A thread's last unwound stack. The frames that the next one shares with it are already remembered.
#[derive(Default)]
pub struct PreviousUnwind {
    steps: Vec<UnwoundFrame>,
    whole: bool,
    generation: u32,
}

impl Joiner {
    fn link(&mut self, key: u64) -> Option<Link> {
        self.young.get(&key).copied().or_else(|| Some(*self.young.entry(key).or_insert(*self.old.get(&key)?)))
    }

    /// Remembers frames that were really unwound. `thread` is unique to one thread of one program.
    pub fn learn(&mut self, thread: u64, steps: &[UnwoundFrame], whole: bool, last: &mut PreviousUnwind) {
        if self.young.len() >= GENERATION_LINKS {
            self.old = std::mem::take(&mut self.young);
            self.generation += 1;
        }
        // The innermost frame is anywhere in its function, and seldom comes again.
        let steps = steps.get(1..).unwrap_or_default();
        let comparable = last.generation == self.generation && last.whole == whole;
        let common =
            steps.iter().rev().zip(last.steps.iter().rev()).take_while(|(a, b)| comparable && a == b).count();
        for (index, frames) in steps.windows(MATCHING_FRAMES).enumerate().take(steps.len() - common) {
            let Some(seen) = steps
                .get(index + MATCHING_FRAMES)
                .copied()
                .map(Link::Caller)
                .or(whole.then_some(Link::Outermost))
            else {
                break;
            };
            let key = self.hasher.hash_one((thread, frames));
            match self.link(key) {
                Some(known) if known == seen => {}
                known => _ = self.young.insert(key, known.map_or(seen, |_| Link::Ambiguous)),
            }
        }
        last.steps.clear();
        last.steps.extend(steps);
        (last.whole, last.generation) = (whole, self.generation);
    }

    /// Adds the callers that are known for certain, and says whether the stack is then whole.
    pub fn extend(&mut self, thread: u64, steps: &mut Vec<UnwoundFrame>) -> bool {
        while (MATCHING_FRAMES..MAX_USER_FRAMES).contains(&steps.len()) {
            let key = self.hasher.hash_one((thread, &steps[steps.len() - MATCHING_FRAMES..]));
            match self.link(key) {
                Some(Link::Caller(caller)) => steps.push(caller),
                link => return link == Some(Link::Outermost),
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Address, Site};

    /// Frames from the innermost, each letter an address, `top` frames below the top of the stack.
    fn stack(letters: &str, top: u64) -> Vec<UnwoundFrame> {
        let count = letters.len() as u64;
        let frame = |(index, letter): (u64, u8)| UnwoundFrame {
            site: Site::returned_to(Address(letter.into())),
            stack_pointer: 1000 - top - count + index,
        };
        (0..).zip(letters.bytes()).map(frame).collect()
    }

    fn joined(earlier: &[(&str, u64)], thread: u64, cut: &str, top: u64) -> (String, bool) {
        let (mut joiner, mut previous) = (Joiner::default(), PreviousUnwind::default());
        for &(letters, top) in earlier {
            joiner.learn(1, &stack(letters, top), top == 0, &mut previous);
        }
        let mut steps = stack(cut, top);
        let whole = joiner.extend(thread, &mut steps);
        (steps.iter().map(|frame| frame.site.at.0 as u8 as char).collect(), whole)
    }

    #[test]
    fn overlapping_stacks_join_up_to_the_outermost_frame() {
        assert_eq!(joined(&[("xedcba", 0), ("xgfedc", 2)], 1, "yhgfe", 4), ("yhgfedcba".into(), true));
    }

    #[test]
    fn too_few_frames_another_depth_or_another_thread_do_not_join() {
        let earlier = [("xedcba", 0)];
        assert_eq!(joined(&earlier, 1, "yzdc", 2), ("yzdc".into(), false));
        assert_eq!(joined(&earlier, 1, "yedc", 3), ("yedc".into(), false));
        assert_eq!(joined(&earlier, 2, "yedc", 2), ("yedc".into(), false));
    }

    #[test]
    fn a_join_stops_where_two_callers_have_been_seen() {
        assert_eq!(
            joined(&[("xfedcba", 0), ("xfedcBa", 0), ("xfedcba", 0)], 1, "yfed", 3),
            ("yfedc".into(), false)
        );
    }
}
