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
        let mut holders = HashMap::<_, Cost>::default();
        for (&location, &cost) in &by_location {
            let candidates = [labeller.frames(location)[0], labeller.leaf(location)];
            if let Some(function) = tables
                .function_at(location)
                .filter(|_| candidates.iter().any(|&id| labeller.labels()[id] == *label))
            {
                *holders.entry(function).or_default() += cost;
            }
        }
        let holder = holders
            .into_iter()
            .max_by_key(|&(function, cost)| (cost, function))
            .map(|(function, _)| function);
        let whole: Cost = by_location.values().copied().sum();
        by_location.retain(|&location, _| holder.is_some() && tables.function_at(location) == holder);
        let held_by = by_location.keys().next().map(|&location| labeller.frames(location)[0]);
        let own: Cost = by_location.values().copied().sum();
        let mut hits = BTreeMap::<_, Hit>::new();
        for (location, cost) in by_location {
            let hit = hits.entry(tables.address_of(location)).or_default();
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
            samples: own.samples,
            percent: percent(own.period, whole.period),
        }
    }
}
