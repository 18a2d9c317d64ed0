//! Functions by cost, and the callers and callees of one.

use super::tree::{Hidden, Node, Share, Tree, Weight};
use super::{Data, Label, Labeller, Order, Owner, Query, percent};
use crate::model::*;

#[derive(Clone, Debug)]
pub struct FunctionRow {
    pub label: Label,
    pub own: Share,
    pub total: Share,
    pub samples: u64,
    /// Who made the calls in which the self cost arose, as shares of everything.
    pub callers: Vec<(Text, f64)>,
    /// Whether more than one function called, even if only one is over the threshold.
    pub has_several_callers: bool,
    /// The process with most of the self cost.
    pub owner: Option<Owner>,
    /// When all events are asked for: the self period in each.
    pub periods: Vec<u64>,
}

#[derive(Clone, Debug)]
pub struct Functions {
    pub rows: Vec<FunctionRow>,
    pub hidden: Hidden,
    /// When all events are asked for: the whole period of each.
    pub periods: Vec<u64>,
}

impl FunctionRow {
    fn new(tree: &Tree, id: LabelId, own: Weight, total: Weight) -> Self {
        let (label, samples) = (tree.labels[id].clone(), own.cost.samples);
        Self {
            label,
            own: tree.share(own),
            total: tree.share(total),
            samples,
            callers: Vec::new(),
            has_several_callers: false,
            owner: None,
            periods: Vec::new(),
        }
    }
}

fn totals(tree: &Tree) -> Vec<Weight> {
    tree.inclusive(tree.labels.len(), |node| Some(node.label.index()))
}

impl Functions {
    pub(super) fn of(data: Data, tree: &Tree, query: &Query, order: Order, all_events: bool) -> Self {
        let (owns, totals) = (tree.own_by_label(), totals(tree));
        let (mut rows, mut hidden) = (Vec::new(), Hidden::default());
        let mut row_of = vec![None; owns.len()];
        for (id, label) in tree.labels.iter() {
            let (own, total) = (owns[id.index()], totals[id.index()]);
            let judged = if order == Order::Total || query.is_search() { total } else { own };
            if judged.is_zero() || !query.matches(&[&label.name, &label.image]) {
                continue;
            }
            if query.is_search() || tree.share(judged).size() >= query.threshold {
                row_of[id.index()] = Some(rows.len());
                rows.push(FunctionRow::new(tree, id, own, total));
            } else {
                hidden.add(tree.share(own).percent);
            }
        }
        add_callers(&mut rows, &row_of, tree, query);
        let mut functions = Self { rows, hidden, periods: Vec::new() };
        functions.add_from_cells(data, query, |label| row_of[tree.labels.find(label)?.index()], all_events);
        let key = |row: &FunctionRow| match order {
            Order::Own => (row.own.percent, row.total.percent),
            Order::Total => (row.total.percent, -row.own.percent),
            Order::Change => (row.own.change.unwrap_or(0.0), row.own.percent),
            Order::Name | Order::Image => (0.0, if order == Order::Image { row.own.percent } else { 0.0 }),
        };
        functions.rows.sort_by(|a, b| {
            let by_image = if order == Order::Image {
                a.label.image.cmp(&b.label.image)
            } else {
                std::cmp::Ordering::Equal
            };
            by_image.then(key(b).partial_cmp(&key(a)).unwrap_or(by_image)).then_with(|| a.label.cmp(&b.label))
        });
        functions
    }

    /// Adds what the tree has summed away: processes, and the other events.
    fn add_from_cells(
        &mut self,
        data: Data,
        query: &Query,
        row_of: impl Fn(&Label) -> Option<usize>,
        all_events: bool,
    ) {
        let (tables, events) =
            (data.tables(), if all_events { data.profile.about().events.len() } else { 0 });
        self.periods = vec![0; events];
        self.rows.iter_mut().for_each(|row| row.periods = vec![0; events]);
        let mut labeller = Labeller::new(tables, query.naming);
        let (mut rows_by_label, mut by_process) = (Vec::new(), HashMap::<_, u64>::default());
        for (cell, cost) in data
            .narrowed(&query.narrowing)
            .filter(|(cell, _)| query.pmc.cpu.is_none_or(|cpu| cpu == cell.cpu))
        {
            let label = labeller.leaf(tables.stacks[cell.stack].location);
            rows_by_label.extend(
                (rows_by_label.len()..labeller.labels().len())
                    .map(|new| row_of(&labeller.labels()[LabelId::at(new)])),
            );
            let row = rows_by_label[label.index()];
            let add = |sum: &mut u64| *sum = sum.saturating_add(cost.period);
            if all_events {
                add(&mut self.periods[cell.event.index()]);
                row.into_iter().for_each(|row| add(&mut self.rows[row].periods[cell.event.index()]));
            }
            if let Some(row) = row.filter(|_| cell.event == query.pmc.event) {
                add(by_process.entry((row, tables.threads[cell.thread].process)).or_default());
            }
        }
        let mut best = vec![None; self.rows.len()];
        by_process
            .into_iter()
            .for_each(|((row, process), period)| best[row] = best[row].max(Some((period, process))));
        for (row, best) in self.rows.iter_mut().zip(best) {
            row.owner = best.map(|(_, process)| Owner::of_process(&tables.processes[process]));
        }
    }
}

fn add_callers(rows: &mut [FunctionRow], row_of: &[Option<usize>], tree: &Tree, query: &Query) {
    let mut calls = HashMap::<_, Weight>::default();
    for (_, node) in tree.nodes().filter(|(_, node)| node.own.cost.samples > 0 && node.parent != Tree::ROOT) {
        if let Some(row) = row_of[node.label.index()] {
            *calls.entry((row, tree.node(node.parent).label)).or_default() += node.own;
        }
    }
    let mut calls: Vec<_> = calls
        .into_iter()
        .map(|((row, caller), weight)| (row, weight.cost.period, &tree.labels[caller].name))
        .collect();
    calls.sort_unstable_by_key(|&(row, period, name)| (row, std::cmp::Reverse(period), name));
    for callers in calls.chunk_by(|a, b| a.0 == b.0) {
        let shares =
            callers.iter().map(|&(_, period, name)| (name.clone(), percent(period, tree.total().period)));
        let row = &mut rows[callers[0].0];
        row.callers = shares
            .enumerate()
            .take_while(|(rank, (_, share))| *rank == 0 || *share >= query.threshold)
            .map(|(_, caller)| caller)
            .collect();
        row.has_several_callers = callers.len() > 1;
    }
}

/// A function between those that call it and those that it calls. Their `total` is the cost of
/// those calls.
#[derive(Clone, Debug)]
pub struct Neighbours {
    pub callers: Functions,
    pub function: FunctionRow,
    pub callees: Functions,
}

impl Neighbours {
    pub(super) fn of(tree: &Tree, query: &Query, label: &Label) -> Self {
        let id = tree.labels.find(label);
        let owns = tree.own_by_label();
        let side = |other_end: &dyn Fn(&Node, LabelId) -> Option<LabelId>| {
            let call = |node: &Node| {
                other_end(node, tree.node(node.parent).label).filter(|_| node.parent != Tree::ROOT)
            };
            let calls = tree.inclusive(owns.len(), |node| call(node).map(LabelId::index));
            let mut side = Functions { rows: Vec::new(), hidden: Hidden::default(), periods: Vec::new() };
            for ((other, label), weight) in
                tree.labels.iter().zip(calls).filter(|(_, weight)| !weight.is_zero())
            {
                match query.is_search() || tree.share(weight).size() >= query.threshold {
                    true if query.matches(&[&label.name, &label.image]) => {
                        side.rows.push(FunctionRow::new(tree, other, owns[other.index()], weight))
                    }
                    true => {}
                    false => side.hidden.add(tree.share(weight).percent),
                }
            }
            side.rows.sort_by(|a, b| {
                b.total.percent.total_cmp(&a.total.percent).then_with(|| a.label.cmp(&b.label))
            });
            side
        };
        let (own, total) = id.map(|id| (owns[id.index()], totals(tree)[id.index()])).unwrap_or_default();
        Self {
            callers: side(&|node, caller| (Some(node.label) == id).then_some(caller)),
            function: FunctionRow {
                label: label.clone(),
                ..FunctionRow::new(tree, tree.node(Tree::ROOT).label, own, total)
            },
            callees: side(&|node, caller| (Some(caller) == id).then_some(node.label)),
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = &FunctionRow> {
        self.callers.rows.iter().chain([&self.function]).chain(&self.callees.rows)
    }
}
