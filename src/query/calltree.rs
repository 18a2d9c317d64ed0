//! The call tree as rows, open down to the threshold.

use super::call_paths::NodeId;
use super::share::{Hidden, Share};
use super::tree::{PathId, Tree};
use super::{Label, Query};
use crate::model::Id;

/// More than anyone scrolls through. The rest is reported as hidden.
const MAX_ROWS: usize = 20_000;

#[derive(Clone, Debug)]
pub struct CallRow {
    pub label: Label,
    pub path: PathId,
    pub total: Share,
    pub own: Share,
    /// The index of the row that this one hangs from.
    pub parent: Option<usize>,
    pub is_only_child: bool,
    pub is_last_child: bool,
    /// How many links were skipped on the way from that row.
    pub skipped: usize,
    pub is_open: bool,
    /// The children that have no row.
    pub hidden: Hidden,
    pub matches: bool,
}

#[derive(Clone, Debug)]
pub struct Calltree {
    pub rows: Vec<CallRow>,
    /// The outermost frames that have no row.
    pub hidden: Hidden,
}

struct Opener<'a> {
    tree: &'a Tree,
    query: &'a Query,
    /// In a search: whether each label matches, and whether each node leads to one that does.
    search: Option<(Vec<bool>, Vec<bool>)>,
}

impl Opener<'_> {
    fn is_match(&self, id: NodeId) -> bool {
        self.search.as_ref().is_some_and(|(labels, _)| labels[self.tree.link(id).label.index()])
    }

    /// The children that get a row, and those that do not. A search shows the paths to its
    /// matches, and what is under those as usual.
    fn split(&self, id: NodeId, under_match: bool, show_all: bool) -> (Vec<NodeId>, Hidden) {
        let (tree, mut hidden) = (self.tree, Hidden::default());
        let is_shown = |&child: &NodeId| {
            let shown = show_all
                || match &self.search {
                    Some((_, leads_to_match)) if !under_match => leads_to_match[child as usize],
                    _ => tree.share(tree.total(child)).size() >= self.query.threshold,
                };
            if !shown {
                hidden.add(tree.total(child).period, tree.whole());
            }
            shown
        };
        let mut children: Vec<_> = tree.children(id).filter(is_shown).collect();
        children.sort_by_key(|&child| (std::cmp::Reverse(tree.total(child).period), tree.label(child)));
        (children, hidden)
    }
}

impl Calltree {
    /// `toggled` has the paths that the user folded, or unfolded where nothing would show.
    pub(super) fn of(tree: &Tree, query: &Query, skip_links: bool, toggled: &[PathId]) -> Self {
        let search = query.is_search().then(|| {
            let labels: Vec<_> =
                tree.labels().iter().map(|(_, label)| query.matches(&[&label.name, &label.image])).collect();
            let mut leads = vec![false; tree.size()];
            for id in tree.nodes().rev() {
                leads[id as usize] |= labels[tree.link(id).label.index()];
                leads[tree.link(id).parent as usize] |= leads[id as usize];
            }
            (labels, leads)
        });
        let opener = Opener { tree, query, search };
        let mut rows: Vec<CallRow> = Vec::new();
        let mut unvisited = Vec::new();
        let queue = |children: Vec<NodeId>, path, parent, under_match, unvisited: &mut Vec<_>| {
            let count = children.len();
            unvisited.extend(
                children
                    .into_iter()
                    .rev()
                    .enumerate()
                    .map(|(from_end, id)| (id, path, parent, under_match, count == 1, from_end == 0)),
            );
        };
        let (outermost, mut hidden) = opener.split(Tree::ROOT, false, false);
        queue(outermost, PathId::default(), None, false, &mut unvisited);
        while let Some((mut id, mut path, parent, mut under_match, is_only_child, is_last_child)) =
            unvisited.pop()
        {
            if rows.len() == MAX_ROWS {
                hidden.add(tree.total(id).period, tree.whole());
                continue;
            }
            let mut skipped = 0;
            let (children, hidden) = loop {
                path = path.then(tree.label(id));
                under_match |= opener.is_match(id);
                let (children, mut hidden) = opener.split(id, under_match, false);
                let is_link = tree.share(tree.own(id)).percent <= query.threshold && !opener.is_match(id);
                match children[..] {
                    [] if toggled.contains(&path) => break opener.split(id, under_match, true),
                    _ if toggled.contains(&path) => {
                        children.iter().for_each(|&child| hidden.add(tree.total(child).period, tree.whole()));
                        break (Vec::new(), hidden);
                    }
                    [only] if skip_links && is_link => (id, skipped) = (only, skipped + 1),
                    _ => break (children, hidden),
                }
            };

            let (label, total, own) =
                (tree.label(id).clone(), tree.share(tree.total(id)), tree.share(tree.own(id)));
            let (is_open, matches) = (!children.is_empty(), opener.is_match(id));
            queue(children, path, Some(rows.len()), under_match, &mut unvisited);
            rows.push(CallRow {
                label,
                path,
                total,
                own,
                parent,
                is_only_child,
                is_last_child,
                skipped,
                is_open,
                hidden,
                matches,
            });
        }
        Self { rows, hidden }
    }
}
