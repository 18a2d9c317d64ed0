//! Notices when threads end too soon to be sampled fairly.
//!
//! An event that follows tasks starts a fresh period in each, so the last part of every life goes
//! unseen. A whole CPU's event has no such bias.

use crate::model::{NoticeKind, RawKind};
use crate::source::live::plan::Plan;

const NOTICE: &str = "many threads end after only a few samples, so they get too small a share: \
                      -S samples them fairly, and a higher rate helps";
const LEAST_EXITS: u64 = 100;
/// Each exit hides half a sample, so with so many samples to an exit a tenth is missing.
const SAMPLES_TO_AN_EXIT: u64 = 5;

pub struct ShortThreadDetector {
    is_watching: bool,
    exits: u64,
    samples: u64,
}

impl ShortThreadDetector {
    pub fn new(plan: &Plan) -> Self {
        Self { is_watching: plan.samples() && !plan.tracks_cpus(), exits: 0, samples: 0 }
    }

    pub fn observe(&mut self, kind: &RawKind) -> Option<RawKind> {
        self.exits += u64::from(matches!(kind, RawKind::Exit(_)));
        self.samples += u64::from(matches!(kind, RawKind::Sample(_)));
        let is_biased = self.exits >= LEAST_EXITS && self.samples < self.exits * SAMPLES_TO_AN_EXIT;
        (is_biased && std::mem::take(&mut self.is_watching))
            .then(|| NoticeKind::Coverage.notice(NOTICE).into())
    }
}
