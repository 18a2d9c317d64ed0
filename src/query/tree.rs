//! The call tree of a set of samples, by function. Most views and outputs are read off it.

use super::call_paths::{CallPaths, Link, NodeId, ROOT};
use super::periods::{Periods, add_at};
use super::share::{Share, Weight};
use super::{Cuts, Label};
use crate::model::*;
use crate::profile::Cost;
use std::hash::BuildHasher;
use std::sync::Arc;

/// A path from the root, by its labels, so that it means the same in the next tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PathId {
    whole: u64,
    first_step: u64,
}

impl PathId {
    pub(super) fn then(self, label: &Label) -> Self {
        let whole = foldhash::quality::FixedState::default().hash_one((self.whole, label));
        Self { whole, first_step: if self == Self::default() { whole } else { self.first_step } }
    }
}

/// What the header shows of a tree's samples.
#[derive(Clone, Copy, Debug, Default)]
pub struct Census {
    pub cost: Cost,
    pub cuts: Cuts,
    pub unresolved: u64,
    pub folded_period: u64,
    /// Of the baseline.
    pub cost_before: Cost,
}

/// Weights on the call paths. The nodes that have none are passed over.
#[derive(Clone, Debug)]
pub struct Tree {
    paths: Arc<CallPaths>,
    now: Periods,
    before: Option<Periods>,
    pub census: Census,
}

/// Each node's own period. It adds the call paths that are missing.
fn weigh(
    paths: &mut Arc<CallPaths>,
    tables: &Tables,
    cells: impl Iterator<Item = (CellId, StackId, Cost)>,
) -> (Vec<u64>, Census) {
    let (mut own, mut census) = (vec![0; paths.links.len()], Census::default());
    Arc::make_mut(paths).place(tables, cells, |place, cost| {
        add_at(&mut own, place.node, cost.period);
        census.cost += cost;
        census.cuts.add(place.cut, cost.samples);
        census.unresolved += cost.samples * u64::from(place.is_unresolved);
        census.folded_period = census.folded_period.saturating_add(cost.period * u64::from(place.is_folded));
    });
    (own, census)
}

impl Tree {
    pub const ROOT: NodeId = ROOT;

    /// With a baseline, its shares carry their change.
    pub fn of_cells<I: Iterator<Item = (CellId, StackId, Cost)>>(
        paths: &mut Arc<CallPaths>,
        tables: &Tables,
        now: I,
        before: Option<I>,
    ) -> Self {
        let (now, census) = weigh(paths, tables, now);
        let (before, then) = before.map(|cells| weigh(paths, tables, cells)).unzip();
        let census = Census { cost_before: then.unwrap_or_default().cost, ..census };
        Self::add_up(paths.clone(), now, before, census)
    }

    fn add_up(paths: Arc<CallPaths>, now: Vec<u64>, before: Option<Vec<u64>>, census: Census) -> Self {
        let add_up = |own| Periods::add_up(&paths, own);
        Self { now: add_up(now), before: before.map(add_up), paths, census }
    }

    /// With another recording's tree as the baseline. Functions of another build are matched by name.
    pub(super) fn overlaid(self, before: &Self) -> Self {
        let mut paths = CallPaths::clone(&self.paths);
        let by_name: HashMap<_, _> =
            self.paths.labels().iter().map(|(id, label)| (label.names(), id)).collect();
        let ours = |(_, label): (_, &Label)| {
            let known = self.paths.labels().find(label).or(by_name.get(&label.names()).copied());
            known.unwrap_or_else(|| paths.intern(label))
        };
        let labels: Vec<_> = before.labels().iter().map(ours).collect();
        let mut ours = vec![ROOT];
        for link in &before.paths.links[1..] {
            ours.push(paths.child(ours[link.parent as usize], labels[link.label.index()]));
        }
        let mut then = Vec::new();
        ours.into_iter().zip(&before.now.own).for_each(|(id, &own)| add_at(&mut then, id, own));
        Self::add_up(
            paths.into(),
            self.now.own,
            Some(then),
            Census { cost_before: before.census.cost, ..self.census },
        )
    }

    /// The same samples with the sampled function at the root, and callers as children. In full it
    /// is many times our size, so a node under `least` percent gets no children, unless one of the
    /// `opened` paths starts as its own does.
    pub fn inverted(&self, least: f64, opened: &[PathId]) -> Self {
        let mut paths = self.paths.bare();
        let is_opened = |label: LabelId| {
            opened.iter().any(|path| path.first_step == PathId::default().then(&self.labels()[label]).whole)
        };
        // The first level is known by label, so only the stacks under its open nodes are walked.
        let mut totals = vec![self.total(ROOT)];
        let (mut open, mut bin_of) = (Vec::new(), vec![None; self.labels().len()]);
        for (label, _) in self.labels().iter().filter(|&(label, _)| !self.own_of(label).is_zero()) {
            let (node, total, in_full) = (paths.add_child(ROOT, label), self.own_of(label), is_opened(label));
            totals.push(total);
            if in_full || self.share(total).size() >= least {
                bin_of[label.index()] = Some(open.len());
                open.push((node, in_full));
            }
        }
        let (first_level, stacks) = (totals.len(), self.sort_calls(&bin_of, |link, own| (own, link)));
        // A node to open, whether all under it is, and its stacks: each one's weight, and last frame taken.
        let mut unopened = Vec::from_iter(open.into_iter().zip(stacks));
        let mut child_of = vec![ROOT; self.labels().len()];
        while let Some(((parent, in_full), stacks)) = unopened.pop() {
            let first = totals.len() as NodeId;
            for &(own, Link { caller, .. }) in &stacks {
                if child_of[caller.index()] < first {
                    child_of[caller.index()] = paths.add_child(parent, caller);
                    totals.push(Weight::default());
                }
                totals[child_of[caller.index()] as usize] += own;
            }
            let open = |child: NodeId| {
                let is_large = self.share(totals[child as usize]).size() >= least;
                (in_full || is_large).then_some(((child, in_full), Vec::new()))
            };
            let mut children: Vec<_> = (first..totals.len() as NodeId).map(open).collect();
            for (own, Link { parent: frame, caller, .. }) in stacks {
                if let Some((_, stacks)) = &mut children[(child_of[caller.index()] - first) as usize] {
                    stacks.extend(Some((own, self.link(frame))).filter(|(_, link)| link.parent != ROOT));
                }
            }
            unopened.extend(children.into_iter().flatten());
        }
        let side = |upright: &Periods, part: fn(&Weight) -> u64| {
            upright.inverted(totals.iter().map(part).collect(), first_level)
        };
        Self {
            paths: paths.into(),
            now: side(&self.now, |weight| weight.period),
            before: self.before.as_ref().map(|before| side(before, |weight| weight.before)),
            census: self.census,
        }
    }

    /// Sorts the calls in which samples fell by the bin of the function called, if it has one.
    /// Bins are numbered in the order of their labels.
    pub fn sort_calls<T>(&self, bin_of: &[Option<usize>], item: impl Fn(Link, Weight) -> T) -> Vec<Vec<T>> {
        let (mut picked, mut count, mut sizes) = (vec![ROOT; self.size()], 0, vec![0; bin_of.len()]);
        // Without a branch, which could not be predicted.
        for (id, &Link { parent, label, .. }) in (0..).zip(&self.paths.links) {
            let is_picked = bin_of[label.index()].is_some() & (parent != ROOT) & !self.own(id).is_zero();
            picked[count] = id;
            count += usize::from(is_picked);
            sizes[label.index()] += u32::from(is_picked);
        }
        let sizes = bin_of.iter().zip(sizes).filter(|(bin, _)| bin.is_some());
        let mut bins = Vec::from_iter(sizes.map(|(_, size)| Vec::with_capacity(size as usize)));
        for &id in &picked[..count] {
            let link = self.link(id);
            if let Some(bin) = bin_of[link.label.index()] {
                bins[bin].push(item(link, self.own(id)));
            }
        }
        bins
    }

    pub fn labels(&self) -> &Table<LabelId, Label> {
        self.paths.labels()
    }

    pub fn link(&self, id: NodeId) -> Link {
        self.paths.links[id as usize]
    }

    pub fn label(&self, id: NodeId) -> &Label {
        &self.labels()[self.link(id).label]
    }

    fn weight(&self, pick: impl Fn(&Periods) -> u64) -> Weight {
        Weight { period: pick(&self.now), before: self.before.as_ref().map_or(0, pick) }
    }

    pub fn own(&self, id: NodeId) -> Weight {
        self.weight(|periods| periods.own[id as usize])
    }

    pub fn total(&self, id: NodeId) -> Weight {
        self.weight(|periods| periods.total[id as usize])
    }

    pub fn own_of(&self, label: LabelId) -> Weight {
        self.weight(|periods| periods.own_by_label[label.index()])
    }

    pub fn total_of(&self, label: LabelId) -> Weight {
        self.weight(|periods| periods.total_by_label[label.index()])
    }

    /// More than any node's id.
    pub fn size(&self) -> usize {
        self.paths.links.len()
    }

    /// All but the root, parents before their children.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> {
        (1..self.size() as NodeId).filter(|&id| !self.total(id).is_zero())
    }

    pub fn children(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.paths.children(id).filter(|&id| !self.total(id).is_zero())
    }

    /// The cost of the calls that `other_end` picks, by the label that it gives them. It is given
    /// the caller and the callee. A sample that has one call twice counts for it once.
    pub fn calls(&self, other_end: impl Fn(LabelId, LabelId) -> Option<LabelId>) -> Vec<Weight> {
        let end = |link: Link| other_end(link.caller, link.label).filter(|_| link.parent != ROOT);
        let mut weights = vec![Weight::default(); self.labels().len()];
        for (id, &link) in (0..).zip(&self.paths.links) {
            let is_repeat = |key: &LabelId| {
                link.is_recursive && self.paths.ancestry(link.parent).any(|above| end(above) == Some(*key))
            };
            end(link)
                .filter(|key| !is_repeat(key))
                .into_iter()
                .for_each(|key| weights[key.index()] += self.total(id));
        }
        weights
    }

    /// The cost of the samples that have any of some labels in their stack.
    pub fn reaching(&self, labels: &[bool]) -> Weight {
        let (mut is_under, mut sum) = (vec![false; self.size()], Weight::default());
        for id in self.nodes() {
            let Link { parent, label, .. } = self.link(id);
            is_under[id as usize] = is_under[parent as usize] || labels[label.index()];
            if is_under[id as usize] && !is_under[parent as usize] {
                sum += self.total(id);
            }
        }
        sum
    }

    /// The period of all the samples.
    pub fn whole(&self) -> u64 {
        self.total(ROOT).period
    }

    pub fn share(&self, weight: Weight) -> Share {
        Share::new(weight, self.total(ROOT), self.before.is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// Each letter is a function. The call paths hold all the stacks, and the tree has half of them.
    fn tree_of(stacks: &[String]) -> (Tree, &[String]) {
        let (mut out, mut ids) = (Emitter::default(), Vec::new());
        for stack in stacks {
            let id = stack.chars().fold(None, |caller, letter| {
                let location = out.marker(&letter.to_string());
                Some(out.stack(caller, location))
            });
            ids.push((CellId::at(ids.len()), id.unwrap(), Cost::of(1)));
        }
        let (tables, mut paths) = (out.into_tables(), Arc::new(CallPaths::new(Default::default())));
        Tree::of_cells(&mut paths, &tables, ids.iter().rev().copied(), None);
        let half = stacks.len().div_ceil(2);
        (Tree::of_cells(&mut paths, &tables, ids[..half].iter().copied(), None), &stacks[..half])
    }

    fn stacks() -> impl Strategy<Value = Vec<String>> {
        prop::collection::vec("[a-c]{1,6}", 1..40)
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn a_sample_counts_once_for_each_function_and_call_in_it(stacks in stacks()) {
            let (tree, stacks) = tree_of(&stacks);
            let count = |part: &str| stacks.iter().filter(|stack| stack.contains(part)).count() as u64;
            for (id, label) in tree.labels().iter().skip(1) {
                prop_assert_eq!(tree.total_of(id).period, count(&label.name));
                let calls = tree.calls(|caller, callee| (caller == id).then_some(callee));
                for (callee, other) in tree.labels().iter().skip(1) {
                    prop_assert_eq!(calls[callee.index()].period, count(&format!("{}{}", label.name, other.name)));
                }
            }
        }

        #[test]
        fn an_inverted_node_costs_what_the_stacks_that_end_so_do(stacks in stacks(), least in 0.0..40.0) {
            let (tree, stacks) = tree_of(&stacks);
            let opened = &tree.labels()[LabelId::at(1)];
            let inverted = tree.inverted(least, &[PathId::default().then(opened).then(opened)]);
            for id in inverted.nodes() {
                let ending: String = inverted.paths.ancestry(id).map(|link| &*tree.labels()[link.label].name).collect();
                let such = || stacks.iter().filter(|stack| stack.ends_with(&ending));
                prop_assert_eq!(inverted.total(id).period, such().count() as u64);
                let is_open = inverted.share(inverted.total(id)).percent >= least || ending.ends_with(&*opened.name);
                let callers: u64 = inverted.children(id).map(|id| inverted.total(id).period).sum();
                prop_assert_eq!(callers, such().filter(|stack| is_open && **stack != ending).count() as u64);
            }
        }
    }
}
