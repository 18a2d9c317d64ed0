//! Keeps all of a long recording within the budget, by doubling the length of its intervals.
//!
//! A coarse interval has one entry for each cell, and no longer the time of each sample. No total changes.

use super::{Profile, Retention};
use crate::model::NoticeKind;
use std::time::Duration;

/// With fewer, the tables are what fills the budget.
const MIN_SLICES: usize = 8;
const COARSE: &str = "the recording is too long for --memory, so its intervals are longer than asked for: \
                      --from and --to open a part in full detail";

impl Profile {
    /// For a recording that is all there. Its history is never shortened.
    pub fn covering(interval: Duration, budget_bytes: usize) -> Self {
        Self { covers_all: true, ..Self::new(Retention { interval, history: Duration::MAX, budget_bytes }) }
    }

    pub fn is_coarse(&self) -> bool {
        self.is_coarse
    }

    /// The tables are folded once they take half of the budget, so the history is left a little less.
    pub(super) fn coarsen_to_budget(&mut self) {
        let budget = self.retention.budget_bytes;
        while self.bytes() > budget
            && self.bytes() - self.table_bytes() > budget / 8 * 3
            && self.history.len() > MIN_SLICES
        {
            self.retention.interval = Duration::from_micros(self.step().saturating_mul(2));
            self.history.join_pairs(self.step());
            self.residents.thin(self.step());
            self.oldest /= 2;
            self.is_coarse = true;
            self.generation += 1;
            self.catalog.about.notices.add(NoticeKind::Format.notice(COARSE));
        }
    }
}
