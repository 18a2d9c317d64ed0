//! The intervals that differ most from their neighbours, and what made the difference.
//!
//! On a machine that is always busy a spike does not raise the total, so each large function is
//! compared too. Neighbours are taken by their median, which a spike of several intervals leaves alone.

use super::focus::FocusedCells;
use super::{Label, Labeller, Owner, Pmc, Query, waits::charged_location};
use crate::model::*;
use crate::profile::{Cost, Profile, Slice};
use std::ops::RangeInclusive;

/// On each side.
const NEIGHBOURS: u64 = 7;
const LARGE_FUNCTIONS: usize = 8;
/// A history has thousands of chances to differ.
const DEVIATIONS: f64 = 5.0;

#[derive(Clone, Debug, PartialEq)]
pub struct Spike {
    pub intervals: RangeInclusive<u64>,
    pub function: Label,
    pub process: Owner,
    /// The function's period in each second, beyond its usual one. It is negative in a dip.
    pub per_second: f64,
}

#[derive(Default)]
struct Outline {
    total: Cost,
    /// The largest first.
    functions: Vec<(LabelId, u64)>,
    /// Whether so many samples were lost that it would look quiet.
    is_partial: bool,
}

impl Outline {
    /// The least and the most that a function can have had.
    fn period(&self, function: Option<LabelId>) -> [f64; 2] {
        let listed = function.map(|wanted| self.functions.iter().find(|(label, _)| *label == wanted));
        match listed {
            None => [self.total.period as f64; 2],
            Some(Some(&(_, period))) => [period as f64; 2],
            Some(None) => {
                [0.0, self.functions.get(LARGE_FUNCTIONS - 1).map_or(0.0, |&(_, least)| least as f64)]
            }
        }
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    let middle = values.len() / 2;
    if values.is_empty() { 0.0 } else { *values.select_nth_unstable_by(middle, f64::total_cmp).1 }
}

/// Anscombe's transform: the noise of a count is 1 on this scale, however few the samples.
fn deviations(samples: f64) -> f64 {
    2.0 * (samples + 0.375).sqrt()
}

struct Search<'a> {
    profile: &'a Profile,
    cells: &'a FocusedCells,
    labeller: Labeller<'a>,
    /// By stack.
    functions: Vec<Option<LabelId>>,
    history: RangeInclusive<u64>,
    pmc: Pmc,
}

impl Search<'_> {
    fn function(&mut self, cell: CellId) -> LabelId {
        let (stack, labeller) = (self.profile.cell(cell).stack, &mut self.labeller);
        *self.functions[stack.index()].get_or_insert_with(|| {
            let location = charged_location(stack, self.profile.tables(), labeller);
            labeller.leaf(location)
        })
    }

    /// `sums` is by label, and is left all zero.
    fn outline(&mut self, slice: &Slice, by_cell: &mut Vec<Option<LabelId>>, sums: &mut Vec<u64>) -> Outline {
        let mut outline = Outline::default();
        for (cell, cost @ Cost { period, .. }) in
            self.cells.samples(slice).filter(|(_, cost)| cost.period > 0)
        {
            by_cell.resize(by_cell.len().max(cell.index() + 1), None);
            let label = *by_cell[cell.index()].get_or_insert_with(|| self.function(cell));
            sums.resize(sums.len().max(label.index() + 1), 0);
            outline.functions.extend((sums[label.index()] == 0).then_some((label, 0)));
            sums[label.index()] = sums[label.index()].saturating_add(period);
            outline.total += cost;
        }
        let lost = slice.counters.quality_of(self.pmc.event, self.pmc.cpu).lost;
        outline.is_partial = lost > outline.total.samples / 10;
        let functions = &mut outline.functions;
        functions.iter_mut().for_each(|(label, period)| *period = std::mem::take(&mut sums[label.index()]));
        if functions.len() >= LARGE_FUNCTIONS {
            functions
                .select_nth_unstable_by_key(LARGE_FUNCTIONS - 1, |&(_, period)| std::cmp::Reverse(period));
            functions.truncate(LARGE_FUNCTIONS);
        }
        outline
    }

    fn around(&self, intervals: &RangeInclusive<u64>) -> impl Iterator<Item = u64> + Clone + use<'_> {
        let first = intervals.start().saturating_sub(NEIGHBOURS).max(*self.history.start());
        let (last, own) =
            (intervals.end().saturating_add(NEIGHBOURS).min(*self.history.end()), intervals.clone());
        (first..=last).filter(move |index| !own.contains(index) && !self.profile.has_gap(*index))
    }

    /// By how much an interval differs beyond chance. It is negative for a dip.
    fn difference(&self, index: u64, outlines: &HashMap<u64, Outline>) -> f64 {
        let idle = Outline::default();
        let of = |index| outlines.get(&index).unwrap_or(&idle);
        let neighbours = self.around(&(index..=index)).map(of).filter(|outline| !outline.is_partial);
        let (own, neighbours) = (of(index), Vec::from_iter(neighbours));
        if neighbours.is_empty() && self.history.start() < self.history.end() {
            return 0.0;
        }
        let all: Cost = neighbours.iter().chain([&own]).map(|outline| outline.total).sum();
        let sample = all.period as f64 / all.samples.max(1) as f64;
        let excess = |function| {
            let (now, usual) =
                (own.period(function)[0], median(neighbours.iter().map(|other| other.period(function)[1])));
            if (deviations(now / sample) - deviations(usual / sample)).abs() > DEVIATIONS {
                now - usual
            } else {
                0.0
            }
        };
        let (total, growth) =
            (excess(None), own.functions.iter().map(|&(label, _)| excess(Some(label)).max(0.0)).sum::<f64>());
        // The first and the last interval are only parts.
        let may_dip = !own.is_partial && index > *self.history.start() && index < *self.history.end();
        if may_dip && -total > growth { total } else { total.max(growth) }
    }

    fn explain(&mut self, intervals: RangeInclusive<u64>, sign: f64) -> Option<Spike> {
        let (profile, cells, around) = (self.profile, self.cells, Vec::from_iter(self.around(&intervals)));
        let length = (intervals.end() - intervals.start()) as f64 + 1.0;
        // For each function, and for it in each process: the mean of the spike, and each neighbour's sum.
        let mut sums = indexmap::IndexMap::<_, (f64, Vec<f64>)>::new();
        let reach = *around.first().unwrap_or(intervals.start()).min(intervals.start())
            ..=*around.last().unwrap_or(intervals.end()).max(intervals.end());
        for slice in profile.slices(&reach) {
            let place = around.iter().position(|&index| index == slice.index);
            for (cell, Cost { period, .. }) in cells.samples(slice) {
                let (function, process) =
                    (self.function(cell), profile.tables().threads[profile.cell(cell).thread].process);
                for key in [(function, None), (function, Some(process))] {
                    let (own, others) = sums.entry(key).or_insert_with(|| (0.0, vec![0.0; around.len()]));
                    match place {
                        Some(place) => others[place] += period as f64,
                        None => *own += period as f64 / length,
                    }
                }
            }
        }
        let largest = |is_wanted: &dyn Fn(LabelId, Option<ProcessId>) -> bool| {
            let wanted = sums.iter().filter(|&(&(function, process), _)| is_wanted(function, process));
            let excesses = wanted.map(|(&key, (own, others))| (key, own - median(others.iter().copied())));
            excesses.max_by(|a, b| (sign * a.1).total_cmp(&(sign * b.1)))
        };
        let ((function, _), excess) = largest(&|_, process| process.is_none())?;
        let ((_, process), _) = largest(&|of, process| of == function && process.is_some())?;
        Some(Spike {
            intervals,
            function: self.labeller.labels()[function].clone(),
            process: Owner::of_process(&profile.tables().processes[process?]),
            per_second: excess / profile.interval().as_secs_f64(),
        })
    }
}

/// The largest that is apart from those already `seen`.
pub(super) fn next(
    profile: &Profile,
    cells: &FocusedCells,
    query: &Query,
    seen: &[RangeInclusive<u64>],
) -> Option<Spike> {
    let history = profile.oldest_interval()..=profile.interval_at(query.frozen_at.unwrap_or(profile.now()));
    let (labeller, functions) =
        (Labeller::new(profile.tables(), query.naming), vec![None; profile.tables().stacks.len()]);
    let mut search = Search { profile, cells, labeller, functions, history: history.clone(), pmc: query.pmc };
    let (mut by_cell, mut sums) = (Vec::new(), Vec::new());
    let outlines: HashMap<_, _> = profile
        .slices(&history)
        .map(|slice| (slice.index, search.outline(slice, &mut by_cell, &mut sums)))
        .collect();
    // An interval without samples has no slice, and can only be a dip beside one that has some.
    let mut candidates = Vec::from_iter(outlines.keys().flat_map(|&index| [index, index.saturating_add(1)]));
    candidates.sort_unstable();
    candidates.dedup();
    let is_new = |index: &u64| {
        history.contains(index)
            && !profile.has_gap(*index)
            && !seen
                .iter()
                .any(|seen| (seen.start().saturating_sub(1)..=seen.end().saturating_add(1)).contains(index))
    };
    let differences =
        candidates.into_iter().filter(is_new).map(|index| (index, search.difference(index, &outlines)));
    let (peak, size) =
        differences.filter(|&(_, size)| size != 0.0).max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()))?;
    let belongs = |index: &u64| is_new(index) && search.difference(*index, &outlines) / size >= 0.25;
    let first = (0..peak).rev().take_while(belongs).last().unwrap_or(peak);
    let last = (peak..u64::MAX).skip(1).take_while(belongs).last().unwrap_or(peak);
    search.explain(first..=last, size.signum())
}
