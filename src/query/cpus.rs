//! One event's functions, CPU by CPU.

use super::share::{Hidden, Share, Weight};
use super::{Data, Label, Labeller, Query};
use crate::model::*;
use crate::profile::Cost;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default)]
pub struct CpuColumn {
    pub user: Cost,
    pub kernel: Cost,
    /// For every event: its samples, or what its counter gained.
    pub by_event: Vec<u64>,
}

#[derive(Clone, Debug)]
pub struct Cpus {
    pub columns: BTreeMap<Cpu, CpuColumn>,
    /// Each function's share, and its samples on the CPUs that it ran on.
    pub rows: Vec<(Label, Share, BTreeMap<Cpu, u64>)>,
    pub hidden: Hidden,
}

impl Cpus {
    pub(super) fn of(data: Data, before: Option<(Data, &Query)>, query: &Query) -> Self {
        let (tables, about) = (data.tables(), data.profile.about());
        let blank = CpuColumn { by_event: vec![0; about.events.len()], ..CpuColumn::default() };
        let mut columns: HashMap<_, _> =
            about.events.iter().flat_map(|event| &event.cpus).map(|&cpu| (cpu, blank.clone())).collect();
        for (&(event, cpu, _), reading) in
            data.tally.counters.readings.iter().filter(|((_, _, thread), _)| thread.is_none())
        {
            columns.entry(cpu).or_insert_with(|| blank.clone()).by_event[event.index()] =
                reading.scaled().unwrap_or(0);
        }
        let mut labeller = Labeller::new(tables, query.naming);
        let (mut functions, mut whole) = (HashMap::<_, (Cost, Vec<_>)>::default(), Cost::default());
        for ((location, (event, cpu)), cost) in data.by_location(query, |cell| Some((cell.event, cell.cpu))) {
            let CpuColumn { user, kernel, by_event } = columns.entry(cpu).or_insert_with(|| blank.clone());
            by_event[event.index()] += cost.samples;
            if event != query.pmc.event {
                continue;
            }
            *if tables.image_at(location).mode == Mode::User { user } else { kernel } += cost;
            let (total, parts) = functions.entry(labeller.leaf(location)).or_default();
            parts.push((cpu, cost.samples));
            *total += cost;
            whole += cost;
        }
        let mut all: Vec<_> = functions
            .into_iter()
            .map(|(id, (cost, parts))| {
                (labeller.labels()[id].clone(), Weight { period: cost.period, before: 0 }, parts)
            })
            .collect();
        let whole = Weight {
            period: whole.period,
            before: before.map_or(0, |before| add_baseline(&mut all, before)),
        };
        let (mut rows, mut hidden) = (Vec::new(), Hidden::default());
        for (label, weight, parts) in all {
            let share = Share::new(weight, whole, before.is_some());
            if !query.is_search() && share.size() < query.threshold {
                hidden.add(weight.period, whole.period);
            } else if query.matches(&[&label.name, &label.image]) {
                let mut by_cpu = BTreeMap::new();
                parts.into_iter().for_each(|(cpu, samples)| *by_cpu.entry(cpu).or_default() += samples);
                rows.push((label, share, by_cpu));
            }
        }
        rows.sort_by(|a, b| b.1.percent.total_cmp(&a.1.percent).then_with(|| a.0.cmp(&b.0)));
        Self { columns: columns.into_iter().collect(), rows, hidden }
    }
}

/// A function, its periods, and its samples on each CPU.
type Sum = (Label, Weight, Vec<(Cpu, u64)>);

/// Gives the baseline's whole period. Functions of another build are matched by name.
fn add_baseline(sums: &mut Vec<Sum>, (data, query): (Data, &Query)) -> u64 {
    let (mut labeller, mut periods, mut whole) =
        (Labeller::new(data.tables(), query.naming), HashMap::<_, Cost>::default(), Cost::default());
    for ((location, ()), cost) in
        data.by_location(query, |cell| (cell.event == query.pmc.event).then_some(()))
    {
        *periods.entry(labeller.leaf(location)).or_default() += cost;
        whole += cost;
    }
    let by_label: HashMap<_, _> = sums.iter().enumerate().map(|(at, (label, ..))| (label, at)).collect();
    let by_name: HashMap<_, _> = by_label.iter().map(|(label, &at)| (label.names(), at)).collect();
    let place = |(id, cost): (LabelId, Cost)| {
        let label = &labeller.labels()[id];
        (
            label,
            by_label.get(label).or(by_name.get(&label.names())).copied(),
            Weight { period: 0, before: cost.period },
        )
    };
    for (label, at, weight) in Vec::from_iter(periods.into_iter().map(place)) {
        match at {
            Some(at) => sums[at].1 += weight,
            None => sums.push((label.clone(), weight, Vec::new())),
        }
    }
    whole.period
}
