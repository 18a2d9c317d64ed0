//! The call tree of a set of samples, by function. Most views and outputs are read off it.

use super::shape::{Link, NodeId, ROOT, Shape};
use super::{Label, percent};
use crate::model::*;
use crate::profile::Cost;
use std::hash::BuildHasher;
use std::ops::AddAssign;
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

/// A cost, and the period that the same thing had in the baseline.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weight {
    pub cost: Cost,
    before: u64,
}

impl Weight {
    pub(super) fn of(cost: Cost) -> Self {
        Self { cost, before: 0 }
    }

    pub(super) fn in_baseline(cost: Cost) -> Self {
        Self { cost: Cost::default(), before: cost.period }
    }

    pub(super) fn is_zero(&self) -> bool {
        (self.cost.samples | self.before) == 0
    }
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.cost += other.cost;
        self.before = self.before.saturating_add(other.before);
    }
}

/// A percentage, and by how many points it exceeds the baseline's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Share {
    pub percent: f64,
    pub change: Option<f64>,
}

impl Share {
    /// What the threshold is compared with: something that has vanished is worth a row too.
    pub(super) fn size(&self) -> f64 {
        self.percent.max(self.change.map_or(0.0, f64::abs))
    }
}

/// The rows that the threshold left out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hidden {
    pub rows: usize,
    pub percent: f64,
}

impl Hidden {
    pub(super) fn add(&mut self, percent: f64) {
        self.rows += 1;
        self.percent += percent;
    }
}

/// Weights on a shape. The nodes that have none are passed over.
#[derive(Clone, Debug)]
pub struct Tree {
    shape: Arc<Shape>,
    totals: Vec<Weight>,
    /// The nodes that have weight of their own, in order, and those weights.
    sampled: Vec<NodeId>,
    owns: Vec<Weight>,
    /// By label. A sample that has one twice, as in recursion, counts once in its total.
    pub own_by_label: Vec<Weight>,
    pub total_by_label: Vec<Weight>,
    has_baseline: bool,
}

fn add_at(weights: &mut Vec<Weight>, node: NodeId, weight: Weight) {
    if weights.len() <= node as usize {
        weights.resize(node as usize + 1, Weight::default());
    }
    weights[node as usize] += weight;
}

/// Without a branch, which could not be predicted.
fn with_weight(weights: &[Weight]) -> Vec<NodeId> {
    let (mut ids, mut count) = (vec![ROOT; weights.len()], 0);
    for (id, weight) in (0..).zip(weights) {
        ids[count] = id;
        count += usize::from(!weight.is_zero());
    }
    ids.truncate(count);
    ids
}

impl Tree {
    pub const ROOT: NodeId = ROOT;

    /// Adds to the shape what it lacks.
    pub fn of_stacks(
        shape: &mut Arc<Shape>,
        tables: &Tables,
        samples: impl Iterator<Item = (StackId, Weight)>,
    ) -> Self {
        let mut owns = vec![Weight::default(); shape.links.len()];
        Arc::make_mut(shape).place(tables, samples, |node, weight| add_at(&mut owns, node, weight));
        Self::add_up(shape.clone(), owns)
    }

    /// `weights` are the nodes' own, and become their totals.
    fn add_up(shape: Arc<Shape>, mut weights: Vec<Weight>) -> Self {
        let links = &shape.links;
        weights.resize(links.len(), Weight::default());
        let by_label = || vec![Weight::default(); shape.labels().len()];
        let (sampled, mut own_by_label, mut total_by_label) = (with_weight(&weights), by_label(), by_label());
        let owns = Vec::from_iter(sampled.iter().map(|&id| weights[id as usize]));
        for (&id, &own) in sampled.iter().zip(&owns) {
            own_by_label[links[id as usize].label.index()] += own;
        }
        for (id, link) in links.iter().enumerate().skip(1).rev() {
            let total = weights[id];
            if !total.is_zero() {
                weights[link.parent as usize] += total;
                total_by_label[link.label.index()] +=
                    if link.is_recursive { Weight::default() } else { total };
            }
        }
        Self { shape, totals: weights, sampled, owns, own_by_label, total_by_label, has_baseline: false }
    }

    /// Its shares then tell their change.
    pub(super) fn compared(self, has_baseline: bool) -> Self {
        Self { has_baseline, ..self }
    }

    /// With another recording's tree as the baseline. Functions of another build are matched by name.
    pub(super) fn overlaid(self, before: &Self) -> Self {
        let (mut shape, mut owns) = (Shape::clone(&self.shape), Vec::new());
        self.sampled().for_each(|(id, own)| add_at(&mut owns, id, own));
        let by_name: HashMap<_, _> =
            self.shape.labels().iter().map(|(id, label)| (label.names(), id)).collect();
        let ours = |(_, label): (_, &Label)| {
            let known = self.shape.labels().find(label).or(by_name.get(&label.names()).copied());
            known.unwrap_or_else(|| shape.intern(label))
        };
        let labels: Vec<_> = before.labels().iter().map(ours).collect();
        let mut ours = vec![ROOT];
        for link in &before.shape.links[1..] {
            ours.push(shape.child(ours[link.parent as usize], labels[link.label.index()]));
        }
        for (id, own) in before.sampled() {
            add_at(&mut owns, ours[id as usize], Weight::in_baseline(own.cost));
        }
        Self::add_up(shape.into(), owns).compared(true)
    }

    /// The same samples with the sampled function at the root, and callers as children. In full it
    /// is many times our size, so a node under `least` percent gets no children, unless one of the
    /// `opened` paths starts as its own does.
    pub fn inverted(&self, least: f64, opened: &[PathId]) -> Self {
        let (mut shape, mut totals) = (self.shape.bare(), vec![self.totals[0]]);
        // A node to open, whether all under it is, and its stacks: each one's place in `sampled`, and next frame.
        let mut unopened = vec![(ROOT, false, Vec::from_iter((0u32..).zip(self.sampled.iter().copied())))];
        let mut child_of = vec![ROOT; self.labels().len()];
        while let Some((parent, in_full, stacks)) = unopened.pop() {
            let first = totals.len() as NodeId;
            let links: Vec<_> = stacks.iter().map(|&(_, frame)| self.link(frame)).collect();
            for (&(leaf, _), link) in stacks.iter().zip(&links) {
                if child_of[link.label.index()] < first {
                    child_of[link.label.index()] = shape.add_child(parent, link.label);
                }
                add_at(&mut totals, child_of[link.label.index()], self.owns[leaf as usize]);
            }
            let open = |child: NodeId| {
                let start =
                    || PathId::default().then(&self.labels()[shape.links[child as usize].label]).whole;
                let in_full =
                    in_full || parent == ROOT && opened.iter().any(|path| path.first_step == start());
                let is_large = self.share(totals[child as usize]).size() >= least;
                (in_full || is_large).then_some((child, in_full, Vec::new()))
            };
            let mut children: Vec<_> = (first..totals.len() as NodeId).map(open).collect();
            for (&(leaf, _), link) in stacks.iter().zip(links).filter(|(_, link)| link.parent != ROOT) {
                if let Some((_, _, stacks)) = &mut children[(child_of[link.label.index()] - first) as usize] {
                    stacks.push((leaf, link.parent));
                }
            }
            unopened.extend(children.into_iter().flatten());
        }
        let (own_by_label, total_by_label) = (self.own_by_label.clone(), self.total_by_label.clone());
        let mut sampled = Vec::from_iter(shape.children(ROOT));
        sampled.sort_unstable();
        let owns = sampled.iter().map(|&id| totals[id as usize]).collect();
        Self { shape: shape.into(), totals, owns, sampled, own_by_label, total_by_label, ..*self }
    }

    pub fn labels(&self) -> &Table<LabelId, Label> {
        self.shape.labels()
    }

    pub fn link(&self, id: NodeId) -> Link {
        self.shape.links[id as usize]
    }

    pub fn label(&self, id: NodeId) -> &Label {
        &self.labels()[self.link(id).label]
    }

    pub fn own(&self, id: NodeId) -> Weight {
        self.sampled.binary_search(&id).map_or(Weight::default(), |at| self.owns[at])
    }

    /// The nodes that have weight of their own.
    pub fn sampled(&self) -> impl Iterator<Item = (NodeId, Weight)> {
        self.sampled.iter().copied().zip(self.owns.iter().copied())
    }

    pub fn total(&self, id: NodeId) -> Weight {
        self.totals[id as usize]
    }

    /// More than any node's id.
    pub fn size(&self) -> usize {
        self.totals.len()
    }

    /// All but the root, parents before their children.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> {
        (1..self.size() as NodeId).filter(|&id| !self.total(id).is_zero())
    }

    pub fn children(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.shape.children(id).filter(|&id| !self.total(id).is_zero())
    }

    /// The children, costliest first.
    pub fn ranked_children(&self, id: NodeId) -> Vec<NodeId> {
        let mut children: Vec<_> = self.children(id).collect();
        children.sort_by_key(|&id| (std::cmp::Reverse(self.total(id).cost), self.label(id)));
        children
    }

    /// The cost of the calls that `other_end` picks, by the label that it gives them. It is given
    /// the caller and the callee. A sample that has one call twice counts for it once.
    pub fn calls(&self, other_end: impl Fn(LabelId, LabelId) -> Option<LabelId>) -> Vec<Weight> {
        let end = |link: Link| other_end(link.caller, link.label).filter(|_| link.parent != ROOT);
        let mut weights = vec![Weight::default(); self.labels().len()];
        for id in self.nodes() {
            let link = self.link(id);
            let is_repeat = |key: &LabelId| {
                link.is_recursive && self.shape.ancestry(link.parent).any(|above| end(above) == Some(*key))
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

    pub fn whole(&self) -> Cost {
        self.total(ROOT).cost
    }

    pub fn share(&self, weight: Weight) -> Share {
        let whole = self.total(ROOT);
        let now = percent(weight.cost.period, whole.cost.period);
        Share { percent: now, change: self.has_baseline.then(|| now - percent(weight.before, whole.before)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// Each letter is a function. The shape has met all the stacks, and the tree has half of them.
    fn tree_of(stacks: &[String]) -> (Tree, &[String]) {
        let (mut out, mut ids) = (Emitter::default(), Vec::new());
        for stack in stacks {
            let id = stack.chars().fold(None, |caller, letter| {
                let location = out.marker(&letter.to_string());
                Some(out.stack(caller, location))
            });
            ids.push((id.unwrap(), Weight::of(Cost::of(1))));
        }
        let (tables, mut shape) = (out.into_tables(), Arc::new(Shape::new(Default::default())));
        Tree::of_stacks(&mut shape, &tables, ids.iter().rev().copied());
        let half = stacks.len().div_ceil(2);
        (Tree::of_stacks(&mut shape, &tables, ids[..half].iter().copied()), &stacks[..half])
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
                prop_assert_eq!(tree.total_by_label[id.index()].cost.samples, count(&label.name));
                let calls = tree.calls(|caller, callee| (caller == id).then_some(callee));
                for (callee, other) in tree.labels().iter().skip(1) {
                    prop_assert_eq!(calls[callee.index()].cost.samples, count(&format!("{}{}", label.name, other.name)));
                }
            }
        }

        #[test]
        fn an_inverted_node_costs_what_the_stacks_that_end_so_do(stacks in stacks(), least in 0.0..40.0) {
            let (tree, stacks) = tree_of(&stacks);
            let opened = &tree.labels()[LabelId::at(1)];
            let inverted = tree.inverted(least, &[PathId::default().then(opened).then(opened)]);
            for id in inverted.nodes() {
                let ending: String = inverted.shape.ancestry(id).map(|link| &*tree.labels()[link.label].name).collect();
                let such = || stacks.iter().filter(|stack| stack.ends_with(&ending));
                prop_assert_eq!(inverted.total(id).cost.samples, such().count() as u64);
                let is_open = inverted.share(inverted.total(id)).percent >= least || ending.ends_with(&*opened.name);
                let callers: u64 = inverted.children(id).map(|id| inverted.total(id).cost.samples).sum();
                prop_assert_eq!(callers, such().filter(|stack| is_open && **stack != ending).count() as u64);
            }
        }
    }
}
