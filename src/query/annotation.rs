//! Where in one function its samples fell.

use super::{Data, Label, Labeller, Query, percent};
use crate::model::*;
use crate::profile::Cost;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default)]
pub struct Hit {
    /// Of the function's own samples.
    pub percent: f64,
    /// The source as it was recorded, innermost first.
    pub lines: Vec<SourceLine<Text>>,
}

#[derive(Clone, Debug)]
pub struct Annotation {
    /// The function that holds what was asked for.
    pub label: Label,
    /// The image, start and size of the code that holds most of the samples. Absent without any.
    pub code: Option<(Image, LinkAddress, u64)>,
    pub hits: BTreeMap<LinkAddress, Hit>,
    /// Whether it has no samples of its own, so that the hits are its calls, each with all that it calls.
    pub is_of_calls: bool,
    pub samples: u64,
    /// Those samples as a share of everything.
    pub percent: f64,
}

impl Annotation {
    pub(super) fn of(data: Data, query: &Query, label: &Label) -> Self {
        let tables = data.tables();
        let selected = data.by_location(query, |cell| query.pmc.has(cell.event, cell.cpu).then_some(()));
        let mut by_location: HashMap<_, _> =
            selected.into_iter().map(|((location, ()), cost)| (location, cost)).collect();
        // An inlined function or an address is shown within the function that holds it.
        let mut labeller = Labeller::new(tables, query.naming);
        let whole: Cost = by_location.values().copied().sum();
        let is_of_calls = !by_location.keys().any(|&location| is_in(label, location, &mut labeller));
        if is_of_calls {
            by_location = calls(data, query, label, &mut labeller);
        }
        let mut holders = HashMap::<_, Cost>::default();
        for (&location, &cost) in &by_location {
            if let Some(function) =
                tables.function_at(location).filter(|_| is_in(label, location, &mut labeller))
            {
                *holders.entry(function).or_default() += cost;
            }
        }
        let holder = holders
            .into_iter()
            .max_by_key(|&(function, cost)| (cost, function))
            .map(|(function, _)| function);
        by_location.retain(|&location, _| holder.is_some() && tables.function_at(location) == holder);
        let held_by = by_location.keys().next().map(|&location| labeller.frames(location)[0]);
        let own: Cost = by_location.values().copied().sum();
        let mut hits = BTreeMap::<_, Hit>::new();
        for (location, cost) in by_location {
            let hit = hits
                .entry(tables.address_of(location).minus(tables.locations[location].is_return.into()))
                .or_default();
            hit.percent += percent(cost.period, own.period);
            hit.lines = tables
                .lines_at(location)
                .iter()
                .map(|line| line.map(|&text| tables.texts[text].clone()))
                .collect();
        }
        let code = holder
            .map(|id| &tables.functions[id])
            .map(|function| (tables.images[function.image].clone(), function.start, function.size));
        Self {
            label: held_by.map_or(label, |id| &labeller.labels()[id]).clone(),
            code,
            hits,
            is_of_calls,
            samples: own.samples,
            percent: percent(own.period, whole.period),
        }
    }
}

fn is_in(label: &Label, location: LocationId, labeller: &mut Labeller) -> bool {
    let ids = [&[labeller.leaf(location)], labeller.frames(location)].concat();
    ids.into_iter().any(|id| labeller.labels()[id] == *label)
}

/// The cost of the samples under each place where a function calls another. In recursion it is the innermost.
fn calls(data: Data, query: &Query, label: &Label, labeller: &mut Labeller) -> HashMap<LocationId, Cost> {
    let tables = data.tables();
    let is_call: Vec<_> =
        tables.locations.iter().map(|(id, _)| labeller.is_shown(id) && is_in(label, id, labeller)).collect();
    let mut by_stack = Vec::<Option<LocationId>>::with_capacity(tables.stacks.len());
    for (_, frame) in tables.stacks.iter() {
        let outer = frame.caller.and_then(|caller| by_stack[caller.index()]);
        by_stack.push(is_call[frame.location.index()].then_some(frame.location).or(outer));
    }
    let mut costs = HashMap::<_, Cost>::default();
    for (_, cell, cost) in data.selected(query) {
        by_stack[cell.stack.index()].into_iter().for_each(|call| *costs.entry(call).or_default() += cost);
    }
    costs
}
