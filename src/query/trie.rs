//! Costs added up along paths of any keys, for outputs whose frames are not just functions.

use crate::model::HashMap;
use crate::profile::Cost;
use std::hash::Hash;

struct Node<K> {
    cost: Cost,
    children: Vec<(K, usize)>,
}

pub struct Trie<K> {
    nodes: Vec<Node<K>>,
    index: HashMap<(usize, K), usize>,
}

/// A node, as a walk meets it.
pub struct Step<K> {
    pub key: K,
    /// 0 for the first key of a path.
    pub depth: usize,
    pub cost: Cost,
    pub parent_cost: Cost,
    /// The period of all that is left of the node when the tree is drawn.
    pub offset: u64,
}

impl<K> Default for Trie<K> {
    fn default() -> Self {
        Self { nodes: vec![Node { cost: Cost::default(), children: Vec::new() }], index: HashMap::default() }
    }
}

impl<K: Copy + Eq + Hash> Trie<K> {
    pub fn add(&mut self, path: impl IntoIterator<Item = K>, cost: Cost) {
        let mut at = 0;
        self.nodes[at].cost += cost;
        for key in path {
            at = *self.index.entry((at, key)).or_insert_with(|| {
                let new = self.nodes.len();
                self.nodes[at].children.push((key, new));
                self.nodes.push(Node { cost: Cost::default(), children: Vec::new() });
                new
            });
            self.nodes[at].cost += cost;
        }
    }

    pub fn total(&self) -> Cost {
        self.nodes[0].cost
    }

    /// Depth first, with siblings in order of `rank`.
    pub fn walk<R: Ord>(&self, rank: impl Fn(K, Cost) -> R) -> impl Iterator<Item = Step<K>> {
        let steps_below = move |node: usize, depth, mut offset: u64| {
            let Node { cost: parent_cost, ref children } = self.nodes[node];
            let mut children = children.clone();
            children.sort_by_key(|&(key, child)| rank(key, self.nodes[child].cost));
            let step = |(key, child): (K, usize)| {
                let cost = self.nodes[child].cost;
                let step = Step { key, depth, cost, parent_cost, offset };
                offset = offset.saturating_add(cost.period);
                (child, step)
            };
            children.into_iter().map(step).collect::<Vec<_>>().into_iter().rev()
        };
        let mut waiting: Vec<_> = steps_below(0, 0, 0).collect();
        std::iter::from_fn(move || {
            let (node, step) = waiting.pop()?;
            waiting.extend(steps_below(node, step.depth + 1, step.offset));
            Some(step)
        })
    }
}
