//! Puts the records of several rings in order of time.
//!
//! Each ring's records are nearly in order, so they are kept as ascending runs and merged. The
//! caller says how far that is safe: up to the time that every ring has been drained to.

use std::cmp::{Ordering, Reverse};
use std::collections::{BinaryHeap, VecDeque, binary_heap::PeekMut};

/// Never empty.
struct Run<T> {
    items: VecDeque<(u64, T)>,
    /// Records of the same time keep the order in which they came.
    arrival: u64,
}

impl<T> Run<T> {
    fn key(&self) -> Reverse<(u64, u64)> {
        Reverse((self.items.front().map_or(0, |(time, _)| *time), self.arrival))
    }
}

impl<T> Ord for Run<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl<T> PartialOrd for Run<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Run<T> {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl<T> Eq for Run<T> {}

pub struct Orderer<T> {
    runs: BinaryHeap<Run<T>>,
    growing: VecDeque<(u64, T)>,
    arrivals: u64,
}

impl<T> Default for Orderer<T> {
    fn default() -> Self {
        Self { runs: BinaryHeap::new(), growing: VecDeque::new(), arrivals: 0 }
    }
}

impl<T> Orderer<T> {
    pub fn push(&mut self, time: u64, item: T) {
        if self.growing.back().is_some_and(|(last, _)| time < *last) {
            self.close_run();
        }
        self.growing.push_back((time, item));
    }

    fn close_run(&mut self) {
        if !self.growing.is_empty() {
            self.arrivals += 1;
            self.runs.push(Run { items: std::mem::take(&mut self.growing), arrival: self.arrivals });
        }
    }

    /// The earliest record, if its time is `limit` or before.
    pub fn pop(&mut self, limit: u64) -> Option<T> {
        self.close_run();
        let mut run = self.runs.peek_mut()?;
        let (_, item) = run.items.pop_front_if(|(time, _)| *time <= limit)?;
        if run.items.is_empty() {
            PeekMut::pop(run);
        }
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn records_up_to_the_limit_come_out_as_a_stable_sort_would_have_them(times in prop::collection::vec(0..40u64, 0..80), limit in 0..40u64) {
            let mut expected: Vec<_> = times.into_iter().zip(0..).collect();
            let mut orderer = Orderer::default();
            expected.iter().for_each(|&item| orderer.push(item.0, item));
            expected.sort();
            let early = expected.partition_point(|item| item.0 <= limit);
            prop_assert_eq!(std::iter::from_fn(|| orderer.pop(limit)).collect::<Vec<_>>(), &expected[..early]);
            prop_assert_eq!(std::iter::from_fn(|| orderer.pop(u64::MAX)).collect::<Vec<_>>(), &expected[early..]);
        }
    }
}
