//! The cost of a function with all that it calls.

use crate::model::*;
use crate::profile::Cost;
use std::hash::Hash;

/// Sums of the stacks that have a row. A stack counts once, however often it recurs to that row.
#[derive(Default)]
pub(super) struct Totals<G> {
    /// By a group of stacks, and the row's number.
    pub sums: HashMap<(G, usize), Cost>,
    /// By row: the last stack that had it.
    met_in: Vec<usize>,
    stacks: usize,
}

impl<G: Copy + Eq + Hash> Totals<G> {
    pub fn add_stack(&mut self, group: G, rows: impl Iterator<Item = usize>, cost: Cost) {
        self.stacks += 1;
        for row in rows {
            self.met_in.resize(self.met_in.len().max(row + 1), 0);
            if std::mem::replace(&mut self.met_in[row], self.stacks) != self.stacks {
                *self.sums.entry((group, row)).or_default() += cost;
            }
        }
    }
}
