//! Keeps a profile within its budget by copying what is still needed into new tables.
//!
//! On the way, processes that died before the history begins become one for each name, and under
//! pressure the rarest stacks become one labelled stack. No total changes.

use super::{Cell, Cost, Counters, Profile, Slice};
use crate::model::*;
use std::sync::Arc;

const FOLDED: &str = "[rare stacks]";
/// A copy is not worth making for fewer dead processes.
const MIN_FOLDABLE: usize = 64;

struct Compactor<'a> {
    old: &'a Profile,
    copier: Copier,
    cells: Table<CellId, Cell>,
    threads: Copies<ThreadId>,
    moved: Copies<CellId>,
    folded: Option<StackId>,
}

impl Profile {
    /// Only between segments, when no id of the stream points into our tables.
    pub(super) fn compact_if_due(&mut self) {
        let budget = self.retention.budget_bytes;
        if budget == usize::MAX {
            return;
        }
        self.shorten_history_to(budget);
        // Well under the budget, so that the next segment does not need all this again.
        let is_pressed = |this: &Self| this.bytes() > budget / 4 * 3 && this.oldest >= this.latest_interval();
        let foldable = self.lifetimes.keys().filter(|&&lifetime| self.is_foldable(lifetime)).count();
        // Keys wait for each copy, so none is made that would only have to be made again.
        let is_due = match is_pressed(self) {
            true => self.spare_cells() >= self.cells.len() / 4,
            false => self.bytes() > budget || foldable >= MIN_FOLDABLE,
        };
        if is_due {
            self.compact(|_| false);
        }
        while is_pressed(self) {
            let (before, samples) = (self.cells.len(), self.stack_samples_by_cell());
            let mut sorted = samples.clone();
            sorted.sort_unstable();
            self.compact(|cell| samples[cell.index()] <= sorted[before / 2]);
            if self.cells.len() * 10 >= before * 9 {
                break;
            }
        }
    }

    /// At most how many cells a copy can save without folding a stack.
    fn spare_cells(&self) -> usize {
        let threads = self.tables().threads.iter();
        let is_dead =
            Vec::from_iter(threads.map(|(id, _)| self.is_foldable(self.tables().process_of(id).lifetime)));
        let cells = self.cells.iter().zip(&self.total);
        cells.filter(|((_, cell), cost)| cost.samples == 0 || is_dead[cell.thread.index()]).count()
    }

    /// On all threads and CPUs, as a stack that many short processes share is not rare.
    fn stack_samples_by_cell(&self) -> Vec<u64> {
        let mut by_stack = vec![0; self.tables().stacks.len()];
        for ((_, cell), cost) in self.cells.iter().zip(&self.total) {
            by_stack[cell.stack.index()] += cost.samples;
        }
        self.cells.iter().map(|(_, cell)| by_stack[cell.stack.index()]).collect()
    }

    fn is_foldable(&self, lifetime: Lifetime) -> bool {
        self.ended_at(lifetime).is_some_and(|end| end < self.start_of(self.oldest))
    }

    /// Folds the stacks of the rare cells, unless the history or a pin has them.
    fn compact(&mut self, is_rare: impl Fn(CellId) -> bool) {
        let mut history = std::mem::take(&mut self.history);
        let mut new = Compactor {
            old: self,
            copier: Copier::default(),
            cells: Table::default(),
            threads: Copies::default(),
            moved: Copies::default(),
            folded: None,
        };
        history.iter_mut().for_each(|slice| new.slice(Arc::make_mut(slice)));
        let mut pins = self.pins.clone();
        for tally in pins.values_mut() {
            tally.costs.iter_mut().for_each(|(cell, _)| *cell = new.cell(*cell, false));
            tally.counters = new.counters(&tally.counters);
        }
        let mut total = Vec::new();
        for (index, &cost) in self.total.iter().enumerate().filter(|(_, cost)| cost.samples > 0) {
            let cell = new.cell(CellId::at(index), is_rare(CellId::at(index)));
            total.resize(new.cells.len(), Cost::default());
            total[cell.index()] += cost;
        }
        total.resize(new.cells.len(), Cost::default());
        let total_counters = new.counters(&self.total_counters);
        let Compactor { copier, cells, .. } = new;
        (self.history, self.pins, self.total, self.total_counters, self.cells) =
            (history, pins, total, total_counters, cells);
        self.catalog.tables = copier.out.into_tables();
        let kept: HashSet<_> = self.tables().processes.iter().map(|(_, process)| process.lifetime).collect();
        self.lifetimes.retain(|lifetime, _| kept.contains(lifetime));
        self.generation += 1;
        self.compactions += 1;
    }
}

impl Compactor<'_> {
    fn thread(&mut self, thread: ThreadId) -> ThreadId {
        if let Some(copy) = self.threads.get(thread) {
            return copy;
        }
        let tables = self.old.tables();
        let process = tables.process_of(thread);
        let copy = if self.old.is_foldable(process.lifetime) {
            let name = process.name.clone();
            let process = self.copier.out.process(&Process {
                lifetime: Lifetime::NONE,
                pid: Pid::UNKNOWN,
                name: name.clone(),
                cgroup: None,
            });
            self.copier.out.thread(&Thread { process, tid: Tid::UNKNOWN, name })
        } else {
            self.copier.thread(tables, thread)
        };
        self.threads.insert(thread, copy)
    }

    fn cell(&mut self, id: CellId, fold: bool) -> CellId {
        if let Some(moved) = self.moved.get(id) {
            return moved;
        }
        let cell = *self.old.cell(id);
        let stack = if fold {
            *self.folded.get_or_insert_with(|| {
                let marker = self.copier.out.marker(FOLDED);
                self.copier.out.stack(None, marker)
            })
        } else {
            self.copier.stack(self.old.tables(), cell.stack)
        };
        // Only the tables are wanted, not the stream that would define them.
        self.copier.out.take();
        let thread = self.thread(cell.thread);
        self.moved.insert(id, self.cells.intern(Cell { thread, stack, ..cell }))
    }

    fn counters(&mut self, old: &Counters) -> Counters {
        let mut new = Counters::default();
        new.merge(old, |thread| self.thread(thread));
        new
    }

    /// In place, as the history is most of the memory, and keys wait meanwhile.
    fn slice(&mut self, slice: &mut Slice) {
        slice.renumber_cells(|cell| self.cell(cell, false));
        for ((event, cpu, thread), cost) in std::mem::take(&mut slice.by_thread) {
            *slice.by_thread.entry((event, cpu, self.thread(thread))).or_default() += cost;
        }
        slice.counters = self.counters(&slice.counters);
        for fact in slice.others_mut() {
            match fact {
                Fact::Count(count) => count.thread = count.thread.map(|thread| self.thread(thread)),
                Fact::Placement(placement) => {
                    placement.image = self.copier.out.image(&self.old.tables().images[placement.image])
                }
                _ => {}
            }
        }
    }
}
