//! The call tree as the boxes of a flame graph.

use super::call_paths::NodeId;
use super::share::Share;
use super::tree::{PathId, Tree};
use super::{Label, Query};
use crate::model::Id;
use std::collections::BinaryHeap;

/// In columns: anything narrower gets no box.
const NARROWEST: f64 = 0.5;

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
            .labels()
            .iter()
            .map(|(_, label)| query.is_search() && query.matches(&[&label.name, &label.image]))
            .collect();
        let matched = query.is_search().then(|| tree.share(tree.reaching(&matching)).percent);
        let focus = zoom.and_then(|zoom| find(tree, zoom)).unwrap_or(Tree::ROOT);
        let mut above: Vec<_> =
            std::iter::successors(Some(focus), |&id| (id != Tree::ROOT).then(|| tree.link(id).parent))
                .collect();
        let zoomed = above.len() - 1;
        let per_column = tree.total(focus).period.max(1) as f64 / f64::from(columns);
        let width = |id| tree.total(id).period as f64 / per_column;
        let mut boxes: Vec<FlameBox> = Vec::new();
        let mut unvisited = vec![(Tree::ROOT, None, 0f64, f64::from(columns))];
        above.pop();
        while let Some((id, parent, left, right)) = unvisited.pop() {
            let outer = parent.map(|parent: usize| &boxes[parent]);
            boxes.push(FlameBox {
                label: tree.label(id).clone(),
                path: outer.map_or(PathId::default(), |outer| outer.path.then(tree.label(id))),
                parent,
                depth: outer.map_or(0, |outer| outer.depth + 1),
                columns: left.round() as u16..right.round() as u16,
                total: tree.share(tree.total(id)),
                own: tree.share(tree.own(id)),
                matches: id != Tree::ROOT && matching[tree.link(id).label.index()],
            });
            let index = Some(boxes.len() - 1);
            if let Some(next) = above.pop() {
                unvisited.push((next, index, left, right));
                continue;
            }
            let mut children: Vec<_> = tree.children(id).collect();
            if children.iter().all(|&child| width(child) < NARROWEST) {
                continue;
            }
            // By name, so that a box stays in its place while the shares change.
            children.sort_by_key(|&child| tree.label(child));
            let (first, mut edge) = (unvisited.len(), left);
            for child in children {
                let next = (edge + width(child)).min(right);
                if next - edge >= NARROWEST && next.round() > edge.round() {
                    unvisited.push((child, index, edge, next));
                }
                edge = next;
            }
            unvisited[first..].reverse();
        }
        Self { boxes, zoomed, matched }
    }
}

/// Wide boxes are tried first, as the one that was zoomed to is likely to be among them.
fn find(tree: &Tree, wanted: PathId) -> Option<NodeId> {
    let mut unvisited = BinaryHeap::from([(0, Tree::ROOT, PathId::default())]);
    while let Some((_, id, path)) = unvisited.pop() {
        if path == wanted {
            return Some(id);
        }
        let children =
            tree.children(id).map(|child| (tree.total(child).period, child, path.then(tree.label(child))));
        unvisited.extend(children.filter(|(period, ..)| *period > 0));
    }
    None
}
