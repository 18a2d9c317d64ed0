//! Makes a profile smaller by giving new ids to what is still needed. No total changes.
//!
//! On the way, processes that died before the history begins become one for each name and cgroup.

use super::footprint::Contents;
use super::rare::{Shares, StackFolder};
use super::{Cell, Cost, Counters, Profile, Slice, tally};
use crate::model::*;

/// Cgroups come and go without end, so only so many folded processes keep theirs.
const MAX_FOLDED_CGROUPS: usize = 256;

/// The new id for each old one.
trait Renumbering {
    fn stack(&mut self, stack: StackId) -> StackId;
    fn thread(&mut self, thread: ThreadId) -> ThreadId;
    fn image(&mut self, image: ImageId) -> ImageId;
}

/// Within the same tables, but for the stacks.
struct Folding {
    stacks: StackFolder,
    threads: Vec<ThreadId>,
}

impl Renumbering for Folding {
    fn stack(&mut self, stack: StackId) -> StackId {
        self.stacks.fold(stack)
    }

    fn thread(&mut self, thread: ThreadId) -> ThreadId {
        self.threads[thread.index()]
    }

    fn image(&mut self, image: ImageId) -> ImageId {
        image
    }
}

/// Into new tables.
struct Copying {
    old: Tables,
    copier: Copier,
    folded_threads: Vec<ThreadId>,
    threads: Copies<ThreadId>,
}

impl Renumbering for Copying {
    fn stack(&mut self, stack: StackId) -> StackId {
        // Only the tables are wanted, not the stream that would define them.
        self.copier.out.take();
        self.copier.stack(&self.old, stack)
    }

    fn thread(&mut self, thread: ThreadId) -> ThreadId {
        let thread = self.folded_threads[thread.index()];
        let known = self.threads.get(thread);
        known.unwrap_or_else(|| self.threads.insert(thread, self.copier.thread(&self.old, thread)))
    }

    fn image(&mut self, image: ImageId) -> ImageId {
        self.copier.out.image(&self.old.images[image])
    }
}

impl Profile {
    /// Keeps about `most` frames. What only the others used stays in the tables until `compact`.
    pub(super) fn fold(&mut self, most: usize) {
        let (shares, threads) = (Shares::of(self), self.fold_dead_threads());
        let mut folding =
            Folding { stacks: StackFolder::new(&mut self.catalog.tables, shares, most), threads };
        self.renumber(&mut folding);
        self.catalog.replace_stacks(folding.stacks.into_stacks());
        self.contents = Contents::of(self.tables());
    }

    /// Drops all that is unused. Only between segments, when no id of the stream points into our tables.
    pub(super) fn compact(&mut self) {
        let folded_threads = self.fold_dead_threads();
        let old = std::mem::take(&mut self.catalog.tables);
        let mut copying =
            Copying { old, copier: Copier::default(), folded_threads, threads: Copies::default() };
        self.renumber(&mut copying);
        self.catalog.tables = copying.copier.out.into_tables();
        self.contents = Contents::of(self.tables());
        let kept: HashSet<_> = self.tables().processes.iter().map(|(_, process)| process.lifetime).collect();
        self.lifetimes.retain(|lifetime, _| kept.contains(lifetime));
        self.lifetimes.shrink_to_fit();
        self.residents.retain(&kept);
    }

    /// At most how many cells can be saved without folding a stack.
    pub(super) fn spare_cells(&self) -> usize {
        let lifetimes = self.tables().threads.iter().map(|(id, _)| self.tables().process_of(id).lifetime);
        let is_spare = Vec::from_iter(lifetimes.map(|own| own != Lifetime::NONE && self.is_long_dead(own)));
        let cells = self.cells.iter().zip(&self.total);
        cells.filter(|((_, cell), cost)| cost.samples == 0 || is_spare[cell.thread.index()]).count()
    }

    pub(super) fn is_long_dead(&self, lifetime: Lifetime) -> bool {
        self.ended_at(lifetime)
            .is_some_and(|end| self.upkeep.folds_all_dead || end < self.start_of(self.oldest))
    }

    /// By thread: itself, or the one that stands for all the dead processes of its name and cgroup.
    fn fold_dead_threads(&mut self) -> Vec<ThreadId> {
        let threads = (0..self.tables().threads.len()).map(ThreadId::at);
        let mut with_cgroups = HashSet::default();
        let fold = |thread| {
            let Process { lifetime, name, cgroup, .. } = self.tables().process_of(thread);
            if !self.is_long_dead(*lifetime) {
                return thread;
            }
            let cgroup = cgroup.clone().filter(|path| {
                let key = (name.clone(), path.clone());
                with_cgroups.contains(&key)
                    || with_cgroups.len() < MAX_FOLDED_CGROUPS && with_cgroups.insert(key)
            });
            let (name, tables) = (name.clone(), &mut self.catalog.tables);
            let process = Process { lifetime: Lifetime::NONE, pid: Pid::UNKNOWN, name: name.clone(), cgroup };
            let process = tables.processes.intern(process);
            tables.threads.intern(Thread { process, tid: Tid::UNKNOWN, name })
        };
        threads.map(fold).collect()
    }

    fn renumber(&mut self, ids: &mut impl Renumbering) {
        let old = std::mem::take(&mut self.cells);
        let mut new = Rewriter { ids, old, cells: Table::default(), moved: Copies::default() };
        self.history.rewrite(|slice| new.slice(slice));
        for pinned in self.pins.values_mut() {
            pinned.costs.iter_mut().for_each(|(cell, _)| *cell = new.cell(*cell));
            pinned.costs = tally::add_up(pinned.costs.iter().copied(), pinned.costs.len(), new.cells.len());
            pinned.counters = new.counters(&pinned.counters);
        }
        let mut total = Vec::new();
        for (index, &cost) in self.total.iter().enumerate().filter(|(_, cost)| cost.samples > 0) {
            let cell = new.cell(CellId::at(index));
            total.resize(new.cells.len(), Cost::default());
            total[cell.index()] += cost;
        }
        total.resize(new.cells.len(), Cost::default());
        self.total_counters = new.counters(&self.total_counters);
        (self.total, self.cells) = (total, new.cells);
        self.generation += 1;
        self.compactions += 1;
    }
}

struct Rewriter<'a, R> {
    ids: &'a mut R,
    old: Table<CellId, Cell>,
    cells: Table<CellId, Cell>,
    moved: Copies<CellId>,
}

impl<R: Renumbering> Rewriter<'_, R> {
    fn cell(&mut self, id: CellId) -> CellId {
        if let Some(moved) = self.moved.get(id) {
            return moved;
        }
        let cell = self.old[id];
        let (stack, thread) = (self.ids.stack(cell.stack), self.ids.thread(cell.thread));
        self.moved.insert(id, self.cells.intern(Cell { thread, stack, ..cell }))
    }

    fn counters(&mut self, old: &Counters) -> Counters {
        let mut new = Counters::default();
        new.merge(old, |thread| self.ids.thread(thread));
        new
    }

    /// In place, as the history is most of the memory, and keys wait meanwhile.
    fn slice(&mut self, slice: &mut Slice) {
        slice.renumber_cells(|cell| self.cell(cell));
        slice.renumber_wakers(|thread| self.ids.thread(thread));
        for ((event, cpu, thread), cost) in std::mem::take(&mut slice.by_thread) {
            *slice.by_thread.entry((event, cpu, self.ids.thread(thread))).or_default() += cost;
        }
        slice.counters = self.counters(&slice.counters);
        for fact in slice.others_mut() {
            match fact {
                Fact::Count(count) => count.thread = count.thread.map(|thread| self.ids.thread(thread)),
                Fact::Placement(placement) => placement.image = self.ids.image(placement.image),
                _ => {}
            }
        }
    }
}
