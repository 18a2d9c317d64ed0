//! The cost of each function in two recordings, and whether chance explains the difference.

use super::{Data, Label, Labeller, Naming, inclusive::Totals, percent, waits::charged_location};
use crate::model::*;
use crate::profile::Cost;
use indexmap::IndexMap;

/// A table has hundreds of rows, and at two standard deviations one in twenty would be a false alarm.
const DEVIATIONS: f64 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Sort {
    /// By the change in share
    Share,
    /// By the change in events or time
    Cost,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Pair {
    pub before: Cost,
    pub after: Cost,
}

pub struct DiffRow {
    pub name: Text,
    pub image: Text,
    /// What is compared: the self cost, or the inclusive one.
    pub costs: Pair,
    pub own: Pair,
}

pub struct Comparison<'a> {
    pub event: &'a Event,
    pub total: Pair,
    /// The largest change first.
    pub rows: Vec<DiffRow>,
}

/// Of a part's samples, or of all if it has none.
fn mean_period(part: Cost, all: Cost) -> f64 {
    let cost = if part.samples > 0 { part } else { all };
    cost.period as f64 / cost.samples.max(1) as f64
}

impl Pair {
    pub fn change(self) -> i128 {
        i128::from(self.after.period) - i128::from(self.before.period)
    }

    pub fn shares(self, total: Self) -> (f64, f64) {
        (percent(self.before.period, total.before.period), percent(self.after.period, total.after.period))
    }

    /// The change in share, in percentage points.
    pub fn points(self, total: Self) -> f64 {
        let (before, after) = self.shares(total);
        after - before
    }

    /// A test of two proportions, in which a share that rests on a few heavy samples is less certain.
    pub fn share_is_noise(self, total: Self) -> bool {
        let (before, after) = (total.before.samples as f64, total.after.samples as f64);
        if before == 0.0 || after == 0.0 {
            return true;
        }
        let shares = self.shares(total);
        let pooled = (shares.0 * before + shares.1 * after) / (before + after);
        // The share of one sample, in the row and outside it, mixed as each adds to the variance.
        let grain = |own: Cost, all: Cost| {
            let rest = Cost { period: all.period - own.period, samples: all.samples - own.samples };
            let mixed = (100.0 - pooled) * mean_period(own, all) + pooled * mean_period(rest, all);
            mixed / 100.0 / all.period.max(1) as f64
        };
        let grains = grain(self.before, total.before) + grain(self.after, total.after);
        let variance = (pooled * (100.0 - pooled)).max(0.0) * grains;
        self.points(total).abs() <= DEVIATIONS * variance.sqrt()
    }

    /// Takes samples to be Poisson counts of one true cost, each side with its own weight of a sample.
    pub fn cost_is_noise(self, total: Self) -> bool {
        let (before, after) = (mean_period(self.before, total.before), mean_period(self.after, total.after));
        // The pooled cost, in which the finer sampling counts for more, times the sum of the weights.
        let variance = match before.min(after) {
            0.0 => self.before.period as f64 * before + self.after.period as f64 * after,
            _ => self.before.period as f64 * after + self.after.period as f64 * before,
        };
        self.change().abs() as f64 <= DEVIATIONS * variance.sqrt()
    }
}

/// One recording's stacks of an event.
struct Side<'a> {
    labeller: Labeller<'a>,
    /// With the function that has the self cost.
    stacks: Vec<(StackId, LabelId, Cost)>,
    /// The functions that get a row, in the order of their images and names.
    functions: Vec<LabelId>,
}

impl<'a> Side<'a> {
    fn new((data, event): (Data<'a>, EventId), naming: Naming, is_inclusive: bool) -> Self {
        let mut labeller = Labeller::new(data.tables(), naming);
        let (mut stacks, mut functions) = (Vec::new(), HashSet::default());
        for (cell, cost) in data.cells().filter(|(cell, _)| cell.event == event) {
            let location = charged_location(cell.stack, data.tables(), &mut labeller);
            let own = labeller.leaf(location);
            stacks.push((cell.stack, own, cost));
            functions.insert(own);
            if is_inclusive {
                labeller.shown(cell.stack).for_each(|location| functions.extend(labeller.frames(location)));
            }
        }
        let mut functions: Vec<_> = functions.into_iter().collect();
        functions.sort_by_key(|&id| labeller.labels()[id].names());
        Self { labeller, stacks, functions }
    }

    fn labels(&self) -> impl Iterator<Item = (LabelId, &Label)> {
        self.functions.iter().map(|&id| (id, &self.labeller.labels()[id]))
    }

    fn images(&self) -> HashSet<Text> {
        self.labels().map(|(_, label)| label.image.clone()).collect()
    }
}

pub fn compare<'a>(
    before: (Data, EventId),
    after: (Data<'a>, EventId),
    naming: Naming,
    is_inclusive: bool,
    sort: Sort,
) -> Comparison<'a> {
    let (old, new) = (Side::new(before, naming, is_inclusive), Side::new(after, naming, is_inclusive));
    let shared = &old.images() & &new.images();
    let (mut total, mut rows) = (Pair::default(), IndexMap::<_, DiffRow>::new());
    for (mut side, is_after) in [(old, false), (new, true)] {
        let add = |pair: &mut Pair, cost| *if is_after { &mut pair.after } else { &mut pair.before } += cost;
        let mut row_of = vec![0; side.labeller.labels().len()];
        for (id, Label { image, name, .. }) in side.labels() {
            // A rebuilt file may have been renamed, so in one that a side lacks the function's name is enough.
            let home = (shared.contains(image) || &**name == Label::UNKNOWN).then(|| image.clone());
            let (entry, zero) = (rows.entry((name.clone(), home)), Pair::default());
            row_of[id.index()] = entry.index();
            let blank = DiffRow { name: name.clone(), image: image.clone(), costs: zero, own: zero };
            entry.or_insert(blank).image = image.clone();
        }
        let (mut totals, mut met) = (Totals::default(), Vec::new());
        for (stack, own, cost) in side.stacks {
            add(&mut total, cost);
            add(&mut rows[row_of[own.index()]].own, cost);
            met.push(own);
            if is_inclusive {
                side.labeller.shown(stack).for_each(|location| met.extend(side.labeller.frames(location)));
            }
            totals.add_stack((), met.drain(..).map(|id| row_of[id.index()]), cost);
        }
        totals.sums.into_iter().for_each(|(((), row), cost)| add(&mut rows[row].costs, cost));
    }
    rows.sort_keys();
    let size = |row: &DiffRow| match sort {
        Sort::Share => row.costs.points(total).abs(),
        Sort::Cost => row.costs.change().abs() as f64,
    };
    let mut rows: Vec<_> = rows.into_values().collect();
    rows.sort_by(|a, b| size(b).total_cmp(&size(a)));
    Comparison { event: after.0.profile.about().event(after.1), total, rows }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair(before: (u64, u64), after: (u64, u64)) -> Pair {
        let cost = |(samples, weight)| Cost { samples, period: samples * weight };
        Pair { before: cost(before), after: cost(after) }
    }

    #[test]
    fn the_same_change_is_noise_in_few_samples_and_real_in_many() {
        for (scale, is_noise) in [(1, true), (100, false)] {
            let (row, total) =
                (pair((30 * scale, 7), (40 * scale, 7)), pair((100 * scale, 7), (100 * scale, 7)));
            assert_eq!([row.share_is_noise(total), row.cost_is_noise(total)], [is_noise; 2]);
        }
    }

    #[test]
    fn a_share_that_rests_on_two_heavy_samples_is_uncertain() {
        let light = Cost { samples: 10_000, period: 10_000 };
        let row = pair((2, 1000), (1, 1000));
        let total = Pair {
            before: [row.before, light].into_iter().sum(),
            after: [row.after, light].into_iter().sum(),
        };
        assert!(row.points(total) < -7.0 && row.share_is_noise(total));
    }

    #[test]
    fn what_a_coarser_sampling_misses_has_not_vanished() {
        let (row, total) = (pair((100, 1), (0, 0)), pair((10_000, 1), (100, 100)));
        assert!(row.share_is_noise(total) && row.cost_is_noise(total));
    }
}
