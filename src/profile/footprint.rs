//! The memory that a profile needs: its own, what queries keep beside it, and room for the copy
//! that compacting makes. Every figure is quick to get, however large the profile.

use super::{Cost, Profile, Tally};
use crate::model::*;

/// What the query engine keeps, with a baseline. `tests/growth.rs` holds these to the truth.
const QUERY_BYTES_PER_FRAME: usize = 80;
const QUERY_BYTES_PER_CELL: usize = 96;
const QUERY_BYTES_PER_LOCATION: usize = 32;
const QUERY_BYTES_PER_FUNCTION: usize = 160;
/// A table, and its copy.
const COPIES: usize = 2;

/// What the tables' lengths do not show, added up as the tables grow.
#[derive(Default)]
pub(super) struct Contents {
    text_bytes: usize,
    /// Each is a node of the call paths when inlined frames are shown.
    inlined_frames: usize,
    counted_texts: usize,
    counted_functions: usize,
    counted_stacks: usize,
}

impl Contents {
    pub fn of(tables: &Tables) -> Self {
        let mut contents = Self::default();
        contents.update(tables);
        contents
    }

    pub fn update(&mut self, tables: &Tables) {
        let functions = tables.functions.since(self.counted_functions).flat_map(|function| &function.name);
        let texts = tables.texts.since(self.counted_texts).chain(functions);
        self.text_bytes += texts.map(|text| text.len()).sum::<usize>();
        let inlined = |frame: &Frame| tables.lines_at(frame.location).len().saturating_sub(1);
        self.inlined_frames += tables.stacks.since(self.counted_stacks).map(inlined).sum::<usize>();
        self.counted_texts = tables.texts.len();
        self.counted_functions = tables.functions.len();
        self.counted_stacks = tables.stacks.len();
    }
}

impl Profile {
    /// An estimate of the memory that counts against the budget.
    pub fn bytes(&self) -> usize {
        self.table_bytes() + self.history.bytes() + self.residents.history_bytes()
    }

    /// What is left of the budget.
    pub fn spare_bytes(&self) -> usize {
        self.retention.budget_bytes.saturating_sub(self.bytes())
    }

    /// All but the history.
    pub(super) fn table_bytes(&self) -> usize {
        let tables = self.tables();
        self.stack_bytes()
            + COPIES * (tables.bytes_without_stacks() + self.total_counters.bytes())
            + self.contents.text_bytes
            + map_bytes(&self.lifetimes)
            + self.residents.table_bytes()
            + tables.locations.len() * QUERY_BYTES_PER_LOCATION
            + tables.functions.len() * QUERY_BYTES_PER_FUNCTION
    }

    /// The part that folding stacks can free even within a segment.
    pub(super) fn stack_bytes(&self) -> usize {
        let stacks = &self.tables().stacks;
        COPIES * (stacks.bytes(0) + self.cells.bytes(size_of::<Cost>()))
            + (stacks.len() + self.contents.inlined_frames) * QUERY_BYTES_PER_FRAME
            + self.cells.len() * QUERY_BYTES_PER_CELL
            + self.pins.values().map(Tally::bytes).sum::<usize>()
    }
}
