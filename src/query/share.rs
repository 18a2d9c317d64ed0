//! Periods, and the shares that rows show of them.

use super::percent;
use std::ops::AddAssign;

/// A period, and the one that the same thing had in the baseline.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Weight {
    pub period: u64,
    pub(super) before: u64,
}

impl Weight {
    pub(super) fn is_zero(&self) -> bool {
        (self.period | self.before) == 0
    }
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.period = self.period.saturating_add(other.period);
        self.before = self.before.saturating_add(other.before);
    }
}

/// A percentage, and by how many points it exceeds the baseline's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Share {
    pub percent: f64,
    pub change: Option<f64>,
    pub(super) own: Weight,
    pub(super) whole: Weight,
}

impl Share {
    pub(super) fn new(own: Weight, whole: Weight, has_baseline: bool) -> Self {
        let now = percent(own.period, whole.period);
        Self {
            percent: now,
            change: has_baseline.then(|| now - percent(own.before, whole.before)),
            own,
            whole,
        }
    }

    /// What the threshold is compared with: something that has vanished is worth a row too.
    pub(super) fn size(&self) -> f64 {
        self.percent.max(self.change.map_or(0.0, f64::abs))
    }
}

/// The rows that the threshold left out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hidden {
    pub rows: usize,
    pub percent: f64,
    part: u64,
}

impl Hidden {
    /// Whole numbers are added, so that the order of the rows cannot change the last digit shown.
    pub(super) fn add(&mut self, part: u64, whole: u64) {
        self.rows += 1;
        self.part = self.part.saturating_add(part);
        self.percent = percent(self.part, whole);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hidden_share_is_the_same_in_any_order() {
        let sum = |parts: [u64; 3]| {
            let mut hidden = Hidden::default();
            parts.into_iter().for_each(|part| hidden.add(part, 1000));
            (hidden.rows, hidden.percent)
        };
        assert_eq!([sum([1, 2, 3]), sum([3, 2, 1])], [(3, 0.6); 2]);
    }
}
