//! Keeps a profile within its budget: first the history is shortened, then dead processes are
//! folded, then rare stacks. No total changes.
//!
//! Folding takes time in proportion to the whole profile. So it waits until the profile has grown,
//! or taken in records, in the same proportion, and a long recording still opens in linear time.

use super::Profile;

/// Within a segment, the size is checked after this many records.
const CHECK_RECORDS: usize = 256;
/// A copy is not worth making for fewer dead processes.
const MIN_DEAD_PROCESSES: usize = 64;
/// Without pressure, each record pays for copying so much.
const COPY_BYTES_PER_RECORD: usize = 512;
/// Where threads or CPUs fill the budget, folding the last stacks would gain nothing.
const MIN_KEPT_FRAMES: usize = 256;

#[derive(Default)]
pub(super) struct Upkeep {
    /// Since dead processes were last looked for.
    records: usize,
    /// The size of the tables after they were last made smaller.
    settled_bytes: usize,
    /// Whether the present segment has exceeded the budget.
    was_exceeded: bool,
    /// A history that is never shortened would else keep every dead process for good.
    pub folds_all_dead: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Moment {
    /// The stream's ids point into our tables, and only the stacks may be replaced.
    WithinSegment,
    BetweenSegments,
}

impl Profile {
    fn has_budget(&self) -> bool {
        self.retention.budget_bytes != usize::MAX
    }

    /// The last whole interval always stays, for the delta view.
    pub(super) fn shorten_history_to_budget(&mut self) {
        if self.covers_all {
            return self.coarsen_to_budget();
        }
        while self.bytes() > self.retention.budget_bytes {
            match self.history.oldest().filter(|slice| slice.index < self.latest_interval()) {
                Some(slice) => self.drop_before(slice.index + 1),
                None => break,
            }
        }
    }

    /// To be called before each record.
    pub(super) fn check_budget(&mut self) {
        self.upkeep.records += 1;
        if !self.upkeep.records.is_multiple_of(CHECK_RECORDS) || !self.has_budget() {
            return;
        }
        self.contents.update(&self.catalog.tables);
        self.shorten_history_to_budget();
        let (budget, settled) = (self.retention.budget_bytes, self.upkeep.settled_bytes);
        if self.bytes() > budget && self.table_bytes() > (budget / 2).max(settled + settled / 4) {
            self.upkeep.folds_all_dead = self.covers_all;
            if self.spare_cells() >= self.cells.len() / 4 {
                self.fold(usize::MAX);
            }
            self.fold_rare_stacks(Moment::WithinSegment);
            (self.upkeep.settled_bytes, self.upkeep.was_exceeded) = (self.table_bytes(), true);
        }
    }

    /// To be called between segments.
    pub(super) fn compact_if_due(&mut self) {
        let was_exceeded = std::mem::take(&mut self.upkeep.was_exceeded);
        if !self.has_budget() || !(was_exceeded || self.has_many_dead_processes()) {
            return;
        }
        self.compact();
        if was_exceeded && self.table_bytes() > self.retention.budget_bytes / 4 * 3 {
            self.fold_rare_stacks(Moment::BetweenSegments);
        }
        self.upkeep.settled_bytes = self.table_bytes().min(self.upkeep.settled_bytes);
    }

    fn has_many_dead_processes(&mut self) -> bool {
        if self.upkeep.records.saturating_mul(COPY_BYTES_PER_RECORD) < self.bytes() {
            return false;
        }
        // The remainder keeps the checks of the size evenly spaced, however short the segments.
        self.upkeep.records %= CHECK_RECORDS;
        self.lifetimes.keys().filter(|&&lifetime| self.is_long_dead(lifetime)).count() >= MIN_DEAD_PROCESSES
    }

    /// Down to half of the budget, so that it is not needed again soon.
    fn fold_rare_stacks(&mut self, moment: Moment) {
        let budget = self.retention.budget_bytes;
        let size = |this: &Self| match moment {
            Moment::WithinSegment => this.stack_bytes(),
            Moment::BetweenSegments => this.table_bytes(),
        };
        let target = (budget / 2).saturating_sub(self.table_bytes() - size(self)).max(budget / 4);
        let mut kept = self.tables().stacks.len();
        while size(self) > target && kept > MIN_KEPT_FRAMES {
            let ratio = (target as f64 / size(self) as f64).min(0.75);
            kept = ((kept as f64 * ratio) as usize).max(MIN_KEPT_FRAMES);
            self.fold(kept);
            if moment == Moment::BetweenSegments {
                self.compact();
            }
        }
    }
}
