//! The call paths of stacks, by function, without their costs.
//!
//! Finding a stack's path is the slow part of every view, and it is the same whichever time, PMC
//! or filter is chosen. So a shape is kept from one query to the next, and only grows.

use super::label::{Known, Label, Labeller, Naming};
use crate::model::*;

/// A node's parent always has a smaller id. The root is no function.
pub type NodeId = u32;
pub const ROOT: NodeId = 0;

#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub parent: NodeId,
    pub label: LabelId,
    /// The parent's label, which would cost a cache miss to look up.
    pub caller: LabelId,
    /// Whether the same label is further out too.
    pub is_recursive: bool,
}

/// What is needed only to go down, and to add nodes.
#[derive(Clone, Copy, Debug, Default)]
struct Kin {
    first_child: NodeId,
    next_sibling: NodeId,
    /// A bit for each label from here to the root. Labels share bits.
    labels_met: u64,
}

#[derive(Clone, Debug)]
pub struct Shape {
    known: Known,
    pub links: Vec<Link>,
    kin: Vec<Kin>,
    /// The children that are not their parent's first.
    index: HashMap<(NodeId, LabelId), NodeId>,
    /// By stack: its node, or the root until that is needed.
    as_caller: Vec<NodeId>,
    as_sample: Vec<NodeId>,
}

impl Shape {
    pub fn new(naming: Naming) -> Self {
        let mut known = Known::new(naming);
        let label = known.labels.intern(Label::root());
        let root = Link { parent: ROOT, label, caller: label, is_recursive: false };
        Self {
            known,
            links: vec![root],
            kin: vec![Kin::default()],
            index: HashMap::default(),
            as_caller: Vec::new(),
            as_sample: Vec::new(),
        }
    }

    /// With the same labels, and only the root.
    pub fn bare(&self) -> Self {
        let mut bare = Self::new(Naming::default());
        bare.known.labels = self.labels().clone();
        bare
    }

    pub fn labels(&self) -> &Table<LabelId, Label> {
        &self.known.labels
    }

    pub fn intern(&mut self, label: &Label) -> LabelId {
        self.known.labels.intern(label.clone())
    }

    pub fn is_outdated(&self, tables: &Tables) -> bool {
        self.known.is_outdated(tables)
    }

    /// Passes on each item with the node of its stack.
    pub fn place<T>(
        &mut self,
        tables: &Tables,
        items: impl Iterator<Item = (StackId, T)>,
        mut take: impl FnMut(NodeId, T),
    ) {
        let mut labeller = Labeller::resume(tables, std::mem::take(&mut self.known));
        self.as_caller.resize(tables.stacks.len(), ROOT);
        self.as_sample.resize(tables.stacks.len(), ROOT);
        let mut unplaced = Vec::new();
        items.for_each(|(stack, item)| match self.as_sample[stack.index()] {
            ROOT => take(self.add_stack(tables, stack, &mut labeller, &mut unplaced), item),
            node => take(node, item),
        });
        self.known = labeller.into_known();
    }

    fn add_stack(
        &mut self,
        tables: &Tables,
        stack: StackId,
        labeller: &mut Labeller,
        unplaced: &mut Vec<StackId>,
    ) -> NodeId {
        let Frame { caller, location } = tables.stacks[stack];
        let callers = std::iter::successors(caller, |&id| tables.stacks[id].caller);
        unplaced.extend(callers.take_while(|id| self.as_caller[id.index()] == ROOT));
        while let Some(id) = unplaced.pop() {
            let frame = tables.stacks[id];
            self.as_caller[id.index()] = self.descend(frame.caller, labeller.frames(frame.location));
        }
        let (leaf, frames) = (labeller.leaf(location), labeller.frames(location));
        let holder = self.descend(caller, &frames[..frames.len() - 1]);
        let node = self.child(holder, leaf);
        self.as_sample[stack.index()] = node;
        node
    }

    fn descend(&mut self, caller: Option<StackId>, labels: &[LabelId]) -> NodeId {
        let from = caller.map_or(ROOT, |id| self.as_caller[id.index()]);
        labels.iter().fold(from, |node, &label| self.child(node, label))
    }

    /// Most nodes have one child, which is found without the index.
    pub fn child(&mut self, parent: NodeId, label: LabelId) -> NodeId {
        let (new, first) = (self.links.len() as NodeId, self.kin[parent as usize].first_child);
        let found = match first {
            ROOT => new,
            _ if self.links[first as usize].label == label => first,
            _ => *self.index.entry((parent, label)).or_insert(new),
        };
        if found == new {
            self.add_child(parent, label);
        }
        found
    }

    /// For a child that will not be looked up by its label.
    pub fn add_child(&mut self, parent: NodeId, label: LabelId) -> NodeId {
        let (new, bit) = (self.links.len() as NodeId, 1 << (label.index() % 64));
        let Kin { first_child, labels_met, .. } = self.kin[parent as usize];
        let slot = match first_child {
            ROOT => &mut self.kin[parent as usize].first_child,
            first => &mut self.kin[first as usize].next_sibling,
        };
        let next_sibling = std::mem::replace(slot, new);
        let is_recursive = labels_met & bit != 0 && self.ancestry(parent).any(|link| link.label == label);
        self.links.push(Link { parent, label, caller: self.links[parent as usize].label, is_recursive });
        self.kin.push(Kin { first_child: ROOT, next_sibling, labels_met: labels_met | bit });
        new
    }

    /// A node and its parents, up to but without the root.
    pub fn ancestry(&self, id: NodeId) -> impl Iterator<Item = Link> {
        let link = |id: NodeId| (id != ROOT).then(|| self.links[id as usize]);
        std::iter::successors(link(id), move |above| link(above.parent))
    }

    pub fn children(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let first = self.kin[id as usize].first_child;
        std::iter::successors(Some(first), |&id| Some(self.kin[id as usize].next_sibling))
            .take_while(|&id| id != ROOT)
    }
}
