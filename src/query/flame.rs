//! The call tree as the boxes of a flame graph.

use super::tree::{NodeId, PathId, Share, Tree};
use super::{Label, Query};
use crate::model::Id;

#[derive(Clone, Debug)]
pub struct FlameBox {
    pub label: Label,
    pub path: PathId,
    pub parent: Option<usize>,
    pub depth: usize,
    pub columns: std::ops::Range<u16>,
    pub total: Share,
    pub own: Share,
    pub matches: bool,
}

#[derive(Clone, Debug)]
pub struct Flame {
    /// Depth first. The first is the root, and the callers of a zoomed box have its width.
    pub boxes: Vec<FlameBox>,
    /// The box that is zoomed to, if it still exists; else the root.
    pub zoomed: usize,
    /// In a search: the share of the samples that have a match anywhere in their stack.
    pub matched: Option<f64>,
}

impl Flame {
    pub(super) fn of(tree: &Tree, query: &Query, zoom: Option<PathId>, columns: u16) -> Self {
        let matching: Vec<_> = tree
            .labels
            .iter()
            .map(|(_, label)| query.is_search() && query.matches(&[&label.name, &label.image]))
            .collect();
        let matched = query.is_search().then(|| {
            tree.share(tree.inclusive(1, |node| matching[node.label.index()].then_some(0))[0]).percent
        });
        let focus = zoom.and_then(|zoom| find(tree, zoom)).unwrap_or(Tree::ROOT);
        let mut above: Vec<_> =
            std::iter::successors(Some(focus), |&id| (id != Tree::ROOT).then(|| tree.node(id).parent))
                .collect();
        let zoomed = above.len() - 1;
        let per_column = tree.node(focus).total.cost.period.max(1) as f64 / f64::from(columns);
        let mut boxes: Vec<FlameBox> = Vec::new();
        let mut unvisited = vec![(Tree::ROOT, None, 0f64, f64::from(columns))];
        above.pop();
        while let Some((id, parent, left, right)) = unvisited.pop() {
            let (node, outer): (_, Option<&FlameBox>) =
                (tree.node(id), parent.map(|parent: usize| &boxes[parent]));
            boxes.push(FlameBox {
                label: tree.label(id).clone(),
                path: outer.map_or(PathId::default(), |outer| outer.path.then(tree.label(id))),
                parent,
                depth: outer.map_or(0, |outer| outer.depth + 1),
                columns: left.round() as u16..right.round() as u16,
                total: tree.share(node.total),
                own: tree.share(node.own),
                matches: id != Tree::ROOT && matching[node.label.index()],
            });
            let index = Some(boxes.len() - 1);
            if let Some(next) = above.pop() {
                unvisited.push((next, index, left, right));
                continue;
            }
            // By name, so that a box stays in its place while the shares change.
            let mut children: Vec<_> = tree.children(id).collect();
            children.sort_by_key(|&child| tree.label(child));
            let (first, mut edge) = (unvisited.len(), left);
            for child in children {
                let next = (edge + tree.node(child).total.cost.period as f64 / per_column).min(right);
                if next - edge >= 0.5 && next.round() > edge.round() {
                    unvisited.push((child, index, edge, next));
                }
                edge = next;
            }
            unvisited[first..].reverse();
        }
        Self { boxes, zoomed, matched }
    }
}

fn find(tree: &Tree, wanted: PathId) -> Option<NodeId> {
    let mut paths = vec![PathId::default()];
    tree.nodes().find_map(|(id, node)| {
        paths.push(paths[node.parent as usize].then(tree.label(id)));
        (paths[id as usize] == wanted && node.total.cost.period > 0).then_some(id)
    })
}
