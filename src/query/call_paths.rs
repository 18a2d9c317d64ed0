//! The call paths of stacks, by function, without their costs.
//!
//! Finding a stack's path is the slow part of every view, and it is the same whichever time, PMC
//! or filter is chosen. So the call paths are kept from one query to the next, and only grow.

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
struct Relatives {
    first_child: NodeId,
    next_sibling: NodeId,
    /// A bit for each label from here to the root. Labels share bits.
    labels_met: u64,
}

/// Where a stack ends, and what the header shows of such stacks.
#[derive(Clone, Copy, Debug, Default)]
pub struct StackEnd {
    /// The root, until the stack is needed.
    pub node: NodeId,
    pub cut: Option<Cut>,
    /// Whether some of its frames were folded to save memory.
    pub is_folded: bool,
    pub is_unresolved: bool,
}

#[derive(Clone, Debug)]
pub struct CallPaths {
    known: Known,
    pub links: Vec<Link>,
    relatives: Vec<Relatives>,
    /// The children that are not their parent's first.
    index: HashMap<(NodeId, LabelId), NodeId>,
    /// By stack.
    as_caller: Vec<StackEnd>,
    /// By cell and not by stack, so that a tally reads it in order.
    by_cell: Vec<StackEnd>,
}

impl CallPaths {
    pub fn new(naming: Naming) -> Self {
        let mut known = Known::new(naming);
        let label = known.labels.intern(Label::root());
        let root = Link { parent: ROOT, label, caller: label, is_recursive: false };
        Self {
            known,
            links: vec![root],
            relatives: vec![Relatives::default()],
            index: HashMap::default(),
            as_caller: Vec::new(),
            by_cell: Vec::new(),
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

    /// An estimate of the memory in use.
    pub fn bytes(&self) -> usize {
        self.known.bytes()
            + self.links.len() * size_of::<(Link, Relatives)>()
            + (self.as_caller.len() + self.by_cell.len()) * size_of::<StackEnd>()
            + map_bytes(&self.index)
    }

    pub fn is_outdated(&self, tables: &Tables) -> bool {
        self.known.is_outdated(tables)
    }

    /// Passes on each item with the place of its cell's stack.
    pub fn place<T>(
        &mut self,
        tables: &Tables,
        items: impl Iterator<Item = (CellId, StackId, T)>,
        mut take: impl FnMut(StackEnd, T),
    ) {
        let mut labeller = Labeller::resume(tables, std::mem::take(&mut self.known));
        self.as_caller.resize(tables.stacks.len(), StackEnd::default());
        let mut unplaced = Vec::new();
        items.for_each(|(cell, stack, item)| {
            if self.by_cell.get(cell.index()).is_none_or(|place| place.node == ROOT) {
                self.add_cell(tables, cell, stack, &mut labeller, &mut unplaced);
            }
            take(self.by_cell[cell.index()], item);
        });
        self.known = labeller.into_known();
    }

    #[cold]
    fn add_cell(
        &mut self,
        tables: &Tables,
        cell: CellId,
        stack: StackId,
        labeller: &mut Labeller,
        unplaced: &mut Vec<StackId>,
    ) {
        let sampled = tables.stacks[labeller.shown_part(stack)];
        let callers = std::iter::successors(sampled.caller, |&id| tables.stacks[id].caller);
        unplaced.extend(callers.take_while(|id| self.as_caller[id.index()].node == ROOT));
        while let Some(id) = unplaced.pop() {
            let frame = tables.stacks[id];
            let labels =
                if labeller.is_shown(frame.location) { labeller.frames(frame.location) } else { &[] };
            self.as_caller[id.index()] = self.descend(tables, frame, labels);
        }
        let (leaf, frames) = (labeller.leaf(sampled.location), labeller.frames(sampled.location));
        let holder = self.descend(tables, sampled, &frames[..frames.len() - 1]);
        let charged = super::waits::charged_location(stack, tables, labeller);
        let is_unresolved = labeller.is_nameless(charged);
        self.by_cell.resize(self.by_cell.len().max(cell.index() + 1), StackEnd::default());
        self.by_cell[cell.index()] =
            StackEnd { node: self.child(holder.node, leaf), is_unresolved, ..holder };
    }

    /// From the place of a frame's caller.
    fn descend(&mut self, tables: &Tables, frame: Frame, labels: &[LabelId]) -> StackEnd {
        let is_marked = |label| &*tables.image_at(frame.location).path == label;
        let outermost = || StackEnd { cut: Cut::at(frame.location, tables), ..StackEnd::default() };
        let from = frame.caller.map_or_else(outermost, |id| self.as_caller[id.index()]);
        StackEnd {
            node: labels.iter().fold(from.node, |node, &label| self.child(node, label)),
            is_folded: from.is_folded || is_marked(Image::RARE),
            ..from
        }
    }

    /// Most nodes have one child, which is found without the index.
    pub fn child(&mut self, parent: NodeId, label: LabelId) -> NodeId {
        let (new, first) = (self.links.len() as NodeId, self.relatives[parent as usize].first_child);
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
        let Relatives { first_child, labels_met, .. } = self.relatives[parent as usize];
        let slot = match first_child {
            ROOT => &mut self.relatives[parent as usize].first_child,
            first => &mut self.relatives[first as usize].next_sibling,
        };
        let next_sibling = std::mem::replace(slot, new);
        let is_recursive = labels_met & bit != 0 && self.ancestry(parent).any(|link| link.label == label);
        self.links.push(Link { parent, label, caller: self.links[parent as usize].label, is_recursive });
        self.relatives.push(Relatives { first_child: ROOT, next_sibling, labels_met: labels_met | bit });
        new
    }

    /// A node and its parents, up to but without the root.
    pub fn ancestry(&self, id: NodeId) -> impl Iterator<Item = Link> {
        let link = |id: NodeId| (id != ROOT).then(|| self.links[id as usize]);
        std::iter::successors(link(id), move |above| link(above.parent))
    }

    pub fn children(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let first = self.relatives[id as usize].first_child;
        std::iter::successors(Some(first), |&id| Some(self.relatives[id as usize].next_sibling))
            .take_while(|&id| id != ROOT)
    }
}
