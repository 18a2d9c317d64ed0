//! Whether counts of samples can stand for periods, and how far they mislead where they cannot.

use crate::model::{Event, HashMap};
use crate::query::{Cost, percent};
use std::hash::Hash;

/// In points. Less than this is lost in the sampling error of most profiles.
const TOLERANCE: f64 = 1.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Weighting {
    #[default]
    Samples,
    Period,
}

impl Weighting {
    /// By samples if that gives these costs exactly their shares, as such counts are easier to read.
    pub fn exact_for(costs: impl IntoIterator<Item = Cost>) -> Self {
        let mut costs = costs.into_iter().filter(|cost| cost.samples > 0);
        let Some(first) = costs.next() else { return Self::Samples };
        let product = |one: Cost, other: Cost| u128::from(one.period) * u128::from(other.samples);
        if costs.all(|cost| product(cost, first) == product(first, cost)) {
            Self::Samples
        } else {
            Self::Period
        }
    }

    pub fn of(self, cost: Cost) -> u64 {
        match self {
            Self::Samples => cost.samples,
            Self::Period => cost.period,
        }
    }
}

/// For an output that counts samples in rows: says how wrong the share of some of them together is
/// at worst, if that matters. The items of one key make one row.
pub fn miscount_notice<K: Eq + Hash>(
    event: &Event,
    items: impl IntoIterator<Item = (K, Cost)>,
) -> Option<String> {
    let mut rows = HashMap::<K, Cost>::default();
    for (key, cost) in items {
        *rows.entry(key).or_default() += cost;
    }
    let total: Cost = rows.values().copied().sum();
    let excess = |cost: &Cost| percent(cost.period, total.period) - percent(cost.samples, total.samples);
    let understated: Cost = rows.into_values().filter(|cost| excess(cost) > 0.0).sum();
    let points = excess(&understated);
    (points > TOLERANCE).then(|| {
        format!("the periods of {} vary, so shares of samples are up to {points:.0} points off", event.name)
    })
}
