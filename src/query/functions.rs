//! Functions by cost, and the callers and callees of one.

use super::share::{Hidden, Share, Weight};
use super::tree::Tree;
use super::{Data, Label, Labeller, Naming, Order, Owner, Query, percent};
use crate::model::*;
use crate::profile::{Cell, Cost};

#[derive(Clone, Debug)]
pub struct FunctionRow {
    pub label: Label,
    pub own: Share,
    pub total: Share,
    /// Who made the calls in which the self cost arose, as shares of everything.
    pub callers: Vec<(Text, f64)>,
    /// Whether more than one function called, even if only one is over the threshold.
    pub has_several_callers: bool,
    /// When all events are asked for: the self cost in each. A CPU stands for all that have the same events.
    costs: Vec<(EventId, Cpu, Cost)>,
}

#[derive(Clone, Debug)]
pub struct Functions {
    pub rows: Vec<FunctionRow>,
    pub hidden: Hidden,
    /// When all events are asked for: the whole period of each.
    pub periods: Vec<u64>,
}

impl FunctionRow {
    /// The self cost in an event, on these CPUs or else on all.
    pub fn cost(&self, event: usize, cpus: &[Cpu]) -> Cost {
        let is_wanted = |(of, cpu, _): &&(EventId, Cpu, Cost)| {
            of.index() == event && (cpus.is_empty() || cpus.contains(cpu))
        };
        self.costs.iter().filter(is_wanted).map(|&(.., cost)| cost).sum()
    }

    fn new(tree: &Tree, id: LabelId, own: Weight, total: Weight) -> Self {
        Self {
            label: tree.labels()[id].clone(),
            own: tree.share(own),
            total: tree.share(total),
            callers: Vec::new(),
            has_several_callers: false,
            costs: Vec::new(),
        }
    }
}

impl Functions {
    pub(super) fn of(data: Data, tree: &Tree, query: &Query, order: Order, all_events: bool) -> Self {
        let (mut rows, mut hidden) = (Vec::new(), Hidden::default());
        let mut row_of = vec![None; tree.labels().len()];
        for (id, label) in tree.labels().iter() {
            let (own, total) = (tree.own_of(id), tree.total_of(id));
            let judged = if order == Order::Total || query.is_search() { total } else { own };
            if judged.is_zero() || !query.matches(&[&label.name, &label.image]) {
                continue;
            }
            if query.is_search() || tree.share(judged).size() >= query.threshold {
                row_of[id.index()] = Some(rows.len());
                rows.push(FunctionRow::new(tree, id, own, total));
            } else {
                hidden.add(own.period, tree.whole());
            }
        }
        add_callers(&mut rows, &row_of, tree, query);
        let mut functions = Self { rows, hidden, periods: Vec::new() };
        if all_events {
            functions.add_periods(data, query, |label| row_of[tree.labels().find(label)?.index()]);
        }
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

    /// The tree is of one event, so the others come from the cells.
    fn add_periods(&mut self, data: Data, query: &Query, row_of: impl Fn(&Label) -> Option<usize>) {
        let (events, mut kinds) = (&data.profile.about().events, HashMap::default());
        self.periods = vec![0; events.len()];
        let with_kind = |cpu: Cpu| {
            let has = Vec::from_iter(events.iter().map(|event| event.cpus.contains(&cpu)));
            (cpu, *kinds.entry(has).or_insert(cpu))
        };
        let cpus = HashSet::from_iter(events.iter().flat_map(|event| event.cpus.iter().copied()));
        let kind_of = HashMap::from_iter(cpus.into_iter().map(with_kind));
        let mut labeller = Labeller::new(data.tables(), query.naming);
        let on_cpu = |cell: &Cell| {
            let kind = kind_of.get(&cell.cpu).copied().unwrap_or(Cpu::UNKNOWN);
            query.pmc.cpu.is_none_or(|cpu| cpu == cell.cpu).then_some((cell.event, kind))
        };
        for ((location, (event, kind)), cost) in data.by_location(query, on_cpu) {
            let label = labeller.leaf(location);
            self.periods[event.index()] = self.periods[event.index()].saturating_add(cost.period);
            if let Some(row) = row_of(&labeller.labels()[label]) {
                let costs = &mut self.rows[row].costs;
                match costs.iter_mut().find(|(of, on, _)| (*of, *on) == (event, kind)) {
                    Some((.., sum)) => *sum += cost,
                    None => costs.push((event, kind, cost)),
                }
            }
        }
    }
}

/// By stack: whether it has a wanted function, as a caller or as the sampled one.
pub(super) fn stacks_with(tables: &Tables, naming: Naming, is_wanted: impl Fn(&Label) -> bool) -> Vec<bool> {
    let (mut labeller, mut wanted) = (Labeller::new(tables, naming), Vec::new());
    let is_at = |location| {
        let leaf = labeller.leaf(location);
        labeller.frames(location);
        wanted.extend(labeller.labels().since(wanted.len()).map(&is_wanted));
        let is_frame = labeller.frames(location).iter().any(|id| wanted[id.index()]);
        labeller.is_shown(location).then(|| [is_frame, is_frame || wanted[leaf.index()]])
    };
    let at: Vec<_> = tables.locations.iter().map(|(id, _)| id).map(is_at).collect();
    // By stack, as `at` is by location: whether it has the function as a caller, and as a sample.
    let mut has = Vec::<[bool; 2]>::with_capacity(tables.stacks.len());
    for (_, frame) in tables.stacks.iter() {
        let outer = frame.caller.map_or([false; 2], |caller| has[caller.index()]);
        has.push(at[frame.location.index()].map_or(outer, |here| here.map(|is_here| is_here | outer[0])));
    }
    has.into_iter().map(|[_, at_all]| at_all).collect()
}

/// The process with most of the cost of the stacks that have a function.
pub(super) fn owner(data: Data, query: &Query, label: &Label) -> Option<Owner> {
    let (tables, has) = (data.tables(), stacks_with(data.tables(), query.naming, |other| other == label));
    let mut by_thread = vec![Cost::default(); tables.threads.len()];
    for (_, cell, cost) in data.selected(query) {
        by_thread[cell.thread.index()] += if has[cell.stack.index()] { cost } else { Cost::default() };
    }
    let mut by_process = HashMap::<_, Cost>::default();
    for ((_, thread), cost) in tables.threads.iter().zip(by_thread).filter(|(_, cost)| cost.samples > 0) {
        *by_process.entry(thread.process).or_default() += cost;
    }
    let (process, _) = by_process.into_iter().max_by_key(|&(process, cost)| (cost, process))?;
    Some(Owner::of_process(&tables.processes[process]))
}

fn add_callers(rows: &mut [FunctionRow], row_of: &[Option<usize>], tree: &Tree, query: &Query) {
    let calls = tree.sort_calls(row_of, |link, own| (link.caller, own.period));
    let mut by_caller = vec![0u64; row_of.len()];
    for (row, mut calls) in rows.iter_mut().zip(calls) {
        for &(caller, period) in &calls {
            by_caller[caller.index()] = by_caller[caller.index()].saturating_add(period);
        }
        // The first call of each caller takes its sum.
        calls
            .iter_mut()
            .for_each(|(caller, period)| *period = std::mem::take(&mut by_caller[caller.index()]));
        calls.retain(|&(_, period)| period > 0);
        row.has_several_callers = calls.len() > 1;
        // A function may have thousands of callers, and only the first and those over the threshold are shown.
        let largest = calls.iter().map(|&(_, period)| period).max();
        let is_large = |period| percent(period, tree.whole()) >= query.threshold;
        calls.retain(|&(_, period)| Some(period) == largest || is_large(period));
        calls.sort_unstable_by_key(|&(caller, period)| {
            (std::cmp::Reverse(period), &tree.labels()[caller].name)
        });
        calls.truncate(calls.partition_point(|&(_, period)| is_large(period)).max(1));
        let named =
            |(caller, period)| (Text::clone(&tree.labels()[caller].name), percent(period, tree.whole()));
        row.callers = calls.into_iter().map(named).collect();
    }
}

/// A function between those that call it and those that it calls. Their `total` is the cost of
/// those calls.
#[derive(Clone, Debug)]
pub struct Neighbours {
    pub callers: Functions,
    pub function: FunctionRow,
    pub callees: Functions,
    /// Why it has no name, or why stacks are cut.
    pub explanation: Vec<String>,
}

impl Neighbours {
    pub(super) fn of(data: Data, tree: &Tree, query: &Query, label: &Label) -> Self {
        let id = tree.labels().find(label);
        let side = |calls: Vec<Weight>| {
            let mut side = Functions { rows: Vec::new(), hidden: Hidden::default(), periods: Vec::new() };
            for ((other, label), weight) in
                tree.labels().iter().zip(calls).filter(|(_, weight)| !weight.is_zero())
            {
                match query.is_search() || tree.share(weight).size() >= query.threshold {
                    true if query.matches(&[&label.name, &label.image]) => {
                        side.rows.push(FunctionRow::new(tree, other, tree.own_of(other), weight))
                    }
                    true => {}
                    false => side.hidden.add(weight.period, tree.whole()),
                }
            }
            side.rows.sort_by(|a, b| {
                b.total.percent.total_cmp(&a.total.percent).then_with(|| a.label.cmp(&b.label))
            });
            side
        };
        let (own, total) = id.map(|id| (tree.own_of(id), tree.total_of(id))).unwrap_or_default();
        Self {
            callers: side(tree.calls(|caller, callee| (Some(callee) == id).then_some(caller))),
            function: FunctionRow {
                label: label.clone(),
                ..FunctionRow::new(tree, tree.link(Tree::ROOT).label, own, total)
            },
            callees: side(tree.calls(|caller, callee| (Some(caller) == id).then_some(callee))),
            explanation: super::missing::explain(
                label,
                tree.census.cuts,
                data.tables(),
                &data.profile.about().host,
            ),
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = &FunctionRow> {
        self.callers.rows.iter().chain([&self.function]).chain(&self.callees.rows)
    }
}
