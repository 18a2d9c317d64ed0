//! The periods of one set of samples, added up over the call paths.
//!
//! This is the work of most keys, and it waits for memory. So a node has one number in each table.

use super::call_paths::{CallPaths, NodeId};
use crate::model::Id;

#[derive(Clone, Debug)]
pub struct Periods {
    /// By node.
    pub own: Vec<u64>,
    pub total: Vec<u64>,
    /// A sample that has one label twice, as in recursion, counts once in its total.
    pub own_by_label: Vec<u64>,
    pub total_by_label: Vec<u64>,
}

fn add(sum: &mut u64, period: u64) {
    *sum = sum.saturating_add(period);
}

pub fn add_at(periods: &mut Vec<u64>, node: NodeId, period: u64) {
    if periods.len() <= node as usize {
        periods.resize(node as usize + 1, 0);
    }
    add(&mut periods[node as usize], period);
}

impl Periods {
    pub fn add_up(paths: &CallPaths, mut own: Vec<u64>) -> Self {
        own.resize(paths.links.len(), 0);
        let by_label = || vec![0; paths.labels().len()];
        let (mut total, mut own_by_label, mut total_by_label) = (own.clone(), by_label(), by_label());
        for id in (1..own.len()).rev() {
            let sum = total[id];
            if sum > 0 {
                let link = paths.links[id];
                add(&mut total[link.parent as usize], sum);
                add(&mut own_by_label[link.label.index()], own[id]);
                add(&mut total_by_label[link.label.index()], sum * u64::from(!link.is_recursive));
            }
        }
        Self { own, total, own_by_label, total_by_label }
    }

    /// The same samples in an inverted tree, whose sampled functions are the nodes before `callers`.
    pub fn inverted(&self, total: Vec<u64>, callers: usize) -> Self {
        let mut own = vec![0; total.len()];
        own[1..callers].copy_from_slice(&total[1..callers]);
        Self {
            own,
            total,
            own_by_label: self.own_by_label.clone(),
            total_by_label: self.total_by_label.clone(),
        }
    }
}
