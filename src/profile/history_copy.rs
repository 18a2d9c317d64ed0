//! Some intervals of the history, for another thread to read while the profile moves on.

use super::{Cell, Profile, Slice};
use crate::model::*;
use std::{
    ops::{Range, RangeInclusive},
    sync::Arc,
};

pub struct HistoryCopy {
    pub about: About,
    pub tables: Tables,
    pub from: Time,
    pub to: Time,
    /// In order of time.
    pub residents: Vec<(Lifetime, Resident)>,
    pub gaps: Vec<Range<Time>>,
    cells: Table<CellId, Cell>,
    slices: Vec<Arc<Slice>>,
}

impl Profile {
    /// Copies the tables and shares the samples, which is quick enough for the screen's thread.
    pub fn copy_history(&self, intervals: &RangeInclusive<u64>) -> HistoryCopy {
        let (from, to) = self.bounds(intervals);
        let slices = self.history.range(intervals).cloned().collect();
        let (about, tables, cells) = (self.about().clone(), self.tables().clone(), self.cells.clone());
        let (residents, gaps) = (self.residents.between(from, to), self.gaps.within(from, to).collect());
        HistoryCopy { about, tables, from, to, residents, gaps, cells, slices }
    }
}

impl HistoryCopy {
    /// In order of time.
    pub fn facts(&self) -> impl Iterator<Item = Fact> {
        self.slices.iter().flat_map(|slice| slice.facts(&self.cells))
    }
}
