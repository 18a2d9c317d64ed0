//! One event's functions, CPU by CPU.

use super::share::Hidden;
use super::{Data, Label, Labeller, Query, percent};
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
    pub rows: Vec<(Label, f64, BTreeMap<Cpu, u64>)>,
    pub hidden: Hidden,
}

impl Cpus {
    pub(super) fn of(data: Data, query: &Query) -> Self {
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
        let (mut rows, mut hidden) = (Vec::new(), Hidden::default());
        for (id, (cost, parts)) in functions {
            let (label, share) = (&labeller.labels()[id], percent(cost.period, whole.period));
            if !query.is_search() && share < query.threshold {
                hidden.add(cost.period, whole.period);
            } else if query.matches(&[&label.name, &label.image]) {
                let mut by_cpu = BTreeMap::new();
                parts.into_iter().for_each(|(cpu, samples)| *by_cpu.entry(cpu).or_default() += samples);
                rows.push((label.clone(), share, by_cpu));
            }
        }
        rows.sort_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        Self { columns: columns.into_iter().collect(), rows, hidden }
    }
}
