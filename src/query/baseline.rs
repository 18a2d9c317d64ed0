//! What a row's cost has gained since the baseline, and whether chance explains that.

use super::diff::Pair;
use super::share::{Share, Weight};
use crate::profile::Cost;

/// What holds for all rows.
#[derive(Clone, Copy, Debug)]
pub struct Baseline {
    /// The period of a usual sample, now and then. A counted event has none, and so no noise.
    pub(super) sample_periods: [f64; 2],
    /// The lengths of both times, unless they are whole recordings and so are compared as they stand.
    pub(super) seconds: Option<[f64; 2]>,
}

#[derive(Clone, Copy, Debug)]
pub struct CostChange {
    pub points: f64,
    pub share_is_noise: bool,
    /// In the event's unit, and in each second if `is_rate`.
    pub cost: f64,
    pub is_rate: bool,
    pub cost_is_noise: bool,
}

impl Baseline {
    pub(super) fn new(costs: [Cost; 2], seconds: Option<[f64; 2]>) -> Self {
        let sample_periods = costs.map(|cost| cost.period as f64 / cost.samples.max(1) as f64);
        Self { sample_periods, seconds: seconds.filter(|seconds| seconds[0].min(seconds[1]) > 0.0) }
    }

    pub fn change(&self, share: Share) -> Option<CostChange> {
        let [now, then] = self.seconds.unwrap_or([1.0; 2]);
        // The baseline's periods are stretched to the length of the time shown.
        let pair = |weight: Weight| {
            let cost = |period: u64, usual: f64, scale: f64| Cost {
                period: (period as f64 * scale) as u64,
                samples: if usual > 0.0 { (period as f64 / usual).round() as u64 } else { 0 },
            };
            Pair {
                after: cost(weight.period, self.sample_periods[0], 1.0),
                before: cost(weight.before, self.sample_periods[1], now / then),
            }
        };
        let (own, whole, is_sampled) = (pair(share.own), pair(share.whole), self.sample_periods != [0.0; 2]);
        Some(CostChange {
            points: share.change?,
            share_is_noise: is_sampled && own.share_is_noise(whole),
            cost: (share.own.period as f64 / now) - (share.own.before as f64 / then),
            is_rate: self.seconds.is_some(),
            cost_is_noise: is_sampled && own.cost_is_noise(whole),
        })
    }
}
