//! The call tree of a set of samples, by function. Most views and outputs are read off it.

use super::label::{Label, Labeller, Naming};
use super::percent;
use crate::model::*;
use crate::profile::Cost;
use std::hash::BuildHasher;
use std::ops::AddAssign;

/// A node's parent always has a smaller id. The root is no function, and holds the total.
pub type NodeId = u32;
const ROOT: NodeId = 0;

/// A path from the root, by its labels, so that it means the same in the next tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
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
    pub(super) fn is_zero(&self) -> bool {
        self.cost.samples == 0 && self.before == 0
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

#[derive(Clone, Debug)]
pub struct Node {
    pub parent: NodeId,
    pub label: LabelId,
    pub own: Weight,
    pub total: Weight,
    first_child: NodeId,
    next_sibling: NodeId,
}

#[derive(Clone, Debug)]
pub struct Tree {
    pub labels: Table<LabelId, Label>,
    nodes: Vec<Node>,
    /// Only while nodes are being added.
    index: HashMap<(NodeId, LabelId), NodeId>,
    has_baseline: bool,
}

/// A step of a walk through the tree.
#[derive(Clone, Copy)]
pub enum Visit<'a> {
    Enter(&'a Node),
    Leave(&'a Node),
}

impl Tree {
    pub const ROOT: NodeId = ROOT;

    fn empty() -> Self {
        let root = Node {
            parent: ROOT,
            label: LabelId::at(0),
            own: Weight::default(),
            total: Weight::default(),
            first_child: ROOT,
            next_sibling: ROOT,
        };
        Self { labels: Table::default(), nodes: vec![root], index: HashMap::default(), has_baseline: false }
    }

    pub fn of_stacks(
        tables: &Tables,
        naming: Naming,
        samples: impl Iterator<Item = (StackId, Cost)>,
    ) -> Self {
        let (mut tree, mut labeller) = (Self::empty(), Labeller::new(tables, naming));
        let mut node_of = vec![ROOT; tables.stacks.len()];
        let mut unplaced = Vec::new();
        for (stack, cost) in samples {
            let Frame { caller, location } = tables.stacks[stack];
            let callers = std::iter::successors(caller, |&id| tables.stacks[id].caller);
            unplaced.extend(callers.take_while(|id| node_of[id.index()] == ROOT));
            let node_above =
                |caller: Option<StackId>, node_of: &[NodeId]| caller.map_or(ROOT, |id| node_of[id.index()]);
            while let Some(id) = unplaced.pop() {
                let frame = tables.stacks[id];
                node_of[id.index()] =
                    tree.descend(node_above(frame.caller, &node_of), labeller.frames(frame.location));
            }
            let leaf = labeller.leaf(location);
            let frames = labeller.frames(location);
            let holder = tree.descend(node_above(caller, &node_of), &frames[..frames.len() - 1]);
            let node = tree.child(holder, leaf);
            tree.nodes[node as usize].own.cost += cost;
        }
        tree.labels = labeller.into_labels();
        tree.finish()
    }

    fn descend(&mut self, from: NodeId, labels: &[LabelId]) -> NodeId {
        labels.iter().fold(from, |node, &label| self.child(node, label))
    }

    /// Most nodes have one child, which is found without the index.
    fn child(&mut self, parent: NodeId, label: LabelId) -> NodeId {
        let (new, first) = (self.nodes.len() as NodeId, self.node(parent).first_child);
        let found = match first {
            ROOT => new,
            _ if self.node(first).label == label => first,
            _ => *self.index.entry((parent, label)).or_insert(new),
        };
        if found == new { self.add_child(parent, label) } else { found }
    }

    /// The first child stays the first.
    fn add_child(&mut self, parent: NodeId, label: LabelId) -> NodeId {
        let new = self.nodes.len() as NodeId;
        let link = match self.node(parent).first_child {
            ROOT => &mut self.nodes[parent as usize].first_child,
            first => &mut self.nodes[first as usize].next_sibling,
        };
        let (next_sibling, none) = (std::mem::replace(link, new), Weight::default());
        self.nodes.push(Node { parent, label, own: none, total: none, first_child: ROOT, next_sibling });
        new
    }

    fn finish(mut self) -> Self {
        self.nodes[ROOT as usize].label = self.labels.intern(Label::root());
        self.add_up();
        self
    }

    fn add_up(&mut self) {
        self.nodes.iter_mut().for_each(|node| node.total = node.own);
        for id in (1..self.nodes.len()).rev() {
            let Node { parent, total, .. } = self.nodes[id];
            self.nodes[parent as usize].total += total;
        }
    }

    /// Adds another tree as the baseline. Functions of another build are matched by name.
    pub(super) fn overlay(&mut self, before: &Self) {
        let by_name: HashMap<_, _> = self.labels.iter().map(|(id, label)| (label.names(), id)).collect();
        let known: Vec<_> = before
            .labels
            .iter()
            .map(|(_, label)| self.labels.find(label).or(by_name.get(&label.names()).copied()))
            .collect();
        let labels: Vec<_> = before
            .labels
            .iter()
            .zip(known)
            .map(|((_, label), id)| id.unwrap_or_else(|| self.labels.intern(label.clone())))
            .collect();
        let mut ours = vec![ROOT];
        for node in &before.nodes[1..] {
            let id = self.child(ours[node.parent as usize], labels[node.label.index()]);
            self.nodes[id as usize].own += Weight { cost: Cost::default(), before: node.own.cost.period };
            ours.push(id);
        }
        self.has_baseline = true;
        self.add_up();
    }

    /// The same samples with the sampled function at the root, and callers as children. In full it
    /// is many times our size, so a node under `least` percent gets no children, unless one of the
    /// `opened` paths starts as its own does.
    pub fn inverted(&self, least: f64, opened: &[PathId]) -> Self {
        let mut tree = Self { labels: self.labels.clone(), has_baseline: self.has_baseline, ..Self::empty() };
        tree.nodes[ROOT as usize] = Node { first_child: ROOT, ..self.node(ROOT).clone() };
        let sampled = self.nodes().filter(|(_, node)| !node.own.is_zero()).map(|(id, _)| (id, id));
        // A node to open, whether all under it is, and its stacks: each one's leaf and next frame.
        let mut unopened = vec![(ROOT, false, sampled.collect::<Vec<_>>())];
        let mut child_of = vec![ROOT; self.labels.len()];
        while let Some((parent, in_full, stacks)) = unopened.pop() {
            let (first, mut groups) = (tree.nodes.len() as NodeId, Vec::<Vec<_>>::new());
            for (leaf, frame) in stacks.into_iter().filter(|&(_, frame)| frame != ROOT) {
                let Node { label, parent: caller, .. } = *self.node(frame);
                if child_of[label.index()] < first {
                    child_of[label.index()] = tree.add_child(parent, label);
                    groups.push(Vec::new());
                }
                let child = child_of[label.index()];
                tree.nodes[child as usize].total += self.node(leaf).own;
                groups[(child - first) as usize].push((leaf, caller));
            }
            for (child, stacks) in (first..).zip(groups) {
                let mut in_full = in_full;
                if parent == ROOT {
                    tree.nodes[child as usize].own = tree.node(child).total;
                    let starts =
                        |path: &PathId| path.first_step == PathId::default().then(tree.label(child)).whole;
                    in_full = opened.iter().any(starts);
                }
                if in_full || tree.share(tree.node(child).total).size() >= least {
                    unopened.push((child, in_full, stacks));
                }
            }
        }
        tree
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }

    pub fn label(&self, id: NodeId) -> &Label {
        &self.labels[self.node(id).label]
    }

    /// All but the root.
    pub fn nodes(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        (0..).zip(&self.nodes).skip(1)
    }

    /// A node and its parents, up to but without the root.
    pub fn ancestry(&self, id: NodeId) -> impl Iterator<Item = &Node> {
        std::iter::successors(Some(id), |&id| Some(self.node(id).parent))
            .take_while(|&id| id != ROOT)
            .map(|id| self.node(id))
    }

    pub fn children(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(self.node(id).first_child), |&id| Some(self.node(id).next_sibling))
            .take_while(|&id| id != ROOT)
    }

    /// The children, costliest first.
    pub fn ranked_children(&self, id: NodeId) -> Vec<NodeId> {
        let mut children: Vec<_> = self.children(id).collect();
        children.sort_by_key(|&id| (std::cmp::Reverse(self.node(id).total.cost), self.label(id)));
        children
    }

    /// Depth first, without the root and without recursion.
    pub fn walk<'a>(&'a self, mut visit: impl FnMut(Visit<'a>)) {
        let mut at = self.node(ROOT).first_child;
        while at != ROOT {
            visit(Visit::Enter(self.node(at)));
            if self.node(at).first_child != ROOT {
                at = self.node(at).first_child;
                continue;
            }
            while at != ROOT {
                let node = self.node(at);
                visit(Visit::Leave(node));
                if node.next_sibling != ROOT {
                    at = node.next_sibling;
                    break;
                }
                at = node.parent;
            }
        }
    }

    /// The cost under the nodes of each key. A sample that has a key twice, as in recursion,
    /// counts for it once.
    pub fn inclusive(&self, keys: usize, key_of: impl Fn(&Node) -> Option<usize>) -> Vec<Weight> {
        let (mut weights, mut open) = (vec![Weight::default(); keys], vec![0u32; keys]);
        self.walk(|visit| match visit {
            Visit::Enter(node) => {
                if let Some(key) = key_of(node) {
                    if open[key] == 0 {
                        weights[key] += node.total;
                    }
                    open[key] += 1;
                }
            }
            Visit::Leave(node) => key_of(node).into_iter().for_each(|key| open[key] -= 1),
        });
        weights
    }

    /// The self cost of each label.
    pub fn own_by_label(&self) -> Vec<Weight> {
        let mut weights = vec![Weight::default(); self.labels.len()];
        self.nodes().for_each(|(_, node)| weights[node.label.index()] += node.own);
        weights
    }

    pub fn total(&self) -> Cost {
        self.node(ROOT).total.cost
    }

    pub fn share(&self, weight: Weight) -> Share {
        let whole = self.node(ROOT).total;
        let now = percent(weight.cost.period, whole.cost.period);
        Share { percent: now, change: self.has_baseline.then(|| now - percent(weight.before, whole.before)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn an_inverted_node_costs_what_the_stacks_that_end_so_do(stacks in prop::collection::vec("[a-c]{1,4}", 1..30), least in 0.0..40.0) {
            let mut out = Emitter::default();
            let mut intern = |stack: &String| stack.chars().fold(None, |caller, letter| {
                let location = out.marker(&letter.to_string());
                Some(out.stack(caller, location))
            });
            let ids: Vec<_> = stacks.iter().map(|stack| (intern(stack).unwrap(), Cost::of(1))).collect();
            let tree = Tree::of_stacks(&out.into_tables(), Naming::default(), ids.into_iter());
            let (_, opened) = tree.labels.iter().next().unwrap();
            let inverted = tree.inverted(least, &[PathId::default().then(opened).then(opened)]);
            for (id, node) in inverted.nodes() {
                let ending: String = inverted.ancestry(id).map(|node| &*inverted.labels[node.label].name).collect();
                let such = || stacks.iter().filter(|stack| stack.ends_with(&ending));
                prop_assert_eq!(node.total.cost.samples, such().count() as u64);
                let is_open = inverted.share(node.total).percent >= least || ending.ends_with(&*opened.name);
                let callers: u64 = inverted.children(id).map(|id| inverted.node(id).total.cost.samples).sum();
                prop_assert_eq!(callers, such().filter(|stack| is_open && **stack != ending).count() as u64);
            }
        }
    }
}
