//! Folds the rare parts of stacks into one labelled frame.
//!
//! A stack keeps the outer frames that it shares with enough of the cost, and its sampled frame
//! unless that is rare too. So self costs mostly stay exact, and so do the totals of outer functions.

use super::{Profile, Span, Tally};
use crate::model::*;

/// How much each stack and each sampled location matters: the sum of its shares in all that is shown.
pub(super) struct Shares {
    /// With all that the stack calls, so never less than for one of those.
    by_stack: Vec<f32>,
    by_leaf: Vec<f32>,
}

impl Shares {
    pub fn of(profile: &Profile) -> Self {
        let tables = profile.tables();
        let mut shares =
            Self { by_stack: vec![0.0; tables.stacks.len()], by_leaf: vec![0.0; tables.locations.len()] };
        for span in [Span::Total, Span::Intervals(0..=u64::MAX)] {
            shares.add(profile, &profile.tally(&span));
        }
        profile.pins.values().for_each(|tally| shares.add(profile, tally));
        for (id, frame) in tables.stacks.iter().rev() {
            if let Some(caller) = frame.caller {
                shares.by_stack[caller.index()] += shares.by_stack[id.index()];
            }
        }
        shares
    }

    fn add(&mut self, profile: &Profile, tally: &Tally) {
        let mut wholes = vec![0.0; profile.about().events.len()];
        for (&(event, _), cost) in &tally.counters.by_pmc {
            wholes[event.index()] += cost.period as f32;
        }
        for &(cell, cost) in &tally.costs {
            let cell = profile.cell(cell);
            let share = cost.period.max(1) as f32 / wholes[cell.event.index()].max(1.0);
            self.by_stack[cell.stack.index()] += share;
            let (own, shown) =
                (profile.tables().stacks[cell.stack].location, profile.tables().leaf(cell.stack, false));
            self.by_leaf[own.index()] += share;
            self.by_leaf[shown.index()] += if shown == own { 0.0 } else { share };
        }
    }
}

/// Which shares are among the `most` largest. Equal ones are kept or dropped together.
fn largest(shares: Vec<f32>, most: usize) -> Vec<bool> {
    let mut sorted = shares.clone();
    let least = match most < sorted.len() {
        true => *sorted.select_nth_unstable_by(most, |a, b| b.total_cmp(a)).1,
        false => 0.0,
    };
    shares.into_iter().map(|share| share > least).collect()
}

pub(super) struct StackFolder {
    old: Table<StackId, Frame>,
    new: Table<StackId, Frame>,
    /// By old stack: its copy, or that of its innermost caller that is kept.
    kept_part: Vec<Option<StackId>>,
    is_kept: Vec<bool>,
    keeps_leaf: Vec<bool>,
    /// By location.
    is_replaced: Vec<bool>,
    /// The second stands for frames that are replaced, and is replaced itself.
    markers: [LocationId; 2],
}

impl StackFolder {
    /// Takes the stacks out of `tables`, to keep at most `most` frames, and as many sampled locations.
    pub fn new(tables: &mut Tables, shares: Shares, most: usize) -> Self {
        let image = tables.images.intern(Image::marker(Image::RARE));
        let markers = [false, true].map(|is_replaced| {
            tables.locations.intern(Location { is_replaced, ..Location::at(image, FileOffset(0)) })
        });
        let is_replaced = tables.locations.iter().map(|(_, location)| location.is_replaced).collect();
        let (old, mut new) = (std::mem::take(&mut tables.stacks), Table::default());
        let (is_kept, keeps_leaf) = (largest(shares.by_stack, most), largest(shares.by_leaf, most));
        let mut kept_part: Vec<Option<StackId>> = Vec::with_capacity(old.len());
        for ((_, &frame), &is_kept) in old.iter().zip(&is_kept) {
            let caller = frame.caller.and_then(|caller| kept_part[caller.index()]);
            kept_part.push(if is_kept { Some(new.intern(Frame { caller, ..frame })) } else { caller });
        }
        Self { old, new, kept_part, is_kept, keeps_leaf, is_replaced, markers }
    }

    /// The new id for an old stack that has samples. It is never deeper than it was.
    pub fn fold(&mut self, stack: StackId) -> StackId {
        let (Frame { caller, location }, kept) = (self.old[stack], self.kept_part[stack.index()]);
        if let Some(copy) = kept.filter(|_| self.is_kept[stack.index()]) {
            return copy;
        }
        // A runtime's native frames must not take the program's innermost frame with them.
        let mut callers = std::iter::successors(Some(stack), |&id| self.old[id].caller);
        let shown =
            callers.find(|&id| !self.is_replaced[self.old[id].location.index()]).filter(|&id| id != stack);
        let outer = match shown {
            Some(shown) if !self.is_kept[shown.index()] => Some(self.fold(shown)),
            _ => kept,
        };
        let marker = self.markers[usize::from(shown.is_some())];
        if location == marker || !self.keeps_leaf[location.index()] {
            return self.marked(outer, marker);
        }
        let is_whole = caller == shown || caller.is_none_or(|caller| self.is_kept[caller.index()]);
        let caller = if is_whole { outer } else { Some(self.marked(outer, marker)) };
        self.new.intern(Frame { caller, location })
    }

    fn marked(&mut self, caller: Option<StackId>, marker: LocationId) -> StackId {
        let marked_before = caller.filter(|&caller| self.new[caller].location == marker);
        marked_before.unwrap_or_else(|| self.new.intern(Frame { caller, location: marker }))
    }

    pub fn into_stacks(self) -> Table<StackId, Frame> {
        self.new
    }
}
