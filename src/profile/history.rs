//! The intervals in which anything happened, oldest first, and the memory that they take.

use super::Slice;
use crate::model::Time;
use std::{collections::VecDeque, ops::RangeInclusive, sync::Arc};

#[derive(Default)]
pub(super) struct History {
    /// A thread that saves them shares them.
    slices: VecDeque<Arc<Slice>>,
    /// Of all but the newest, which may still grow. A running sum, as it is needed in every interval.
    closed_bytes: usize,
}

impl History {
    /// The slice of an interval that is not before the newest.
    pub fn open(&mut self, index: u64, start: Time) -> &mut Slice {
        if self.slices.back().is_none_or(|slice| slice.index != index) {
            self.closed_bytes = self.bytes();
            self.slices.push_back(Slice::new(index, start).into());
        }
        Arc::make_mut(self.slices.back_mut().expect("a slice is open"))
    }

    pub fn close_newest(&mut self, is_coarse: bool) {
        if let Some(slice) = self.slices.back_mut().and_then(Arc::get_mut) {
            if is_coarse {
                slice.add_up();
            }
            slice.close();
        }
    }

    /// Makes one slice of every two, for intervals that now last `step`.
    pub fn join_pairs(&mut self, step: u64) {
        for slice in std::mem::take(self).slices {
            let index = slice.index / 2;
            self.open(index, Time(index.saturating_mul(step))).join(Arc::unwrap_or_clone(slice));
        }
    }

    pub fn len(&self) -> usize {
        self.slices.len()
    }

    pub fn oldest(&self) -> Option<&Slice> {
        self.slices.front().map(Arc::as_ref)
    }

    pub fn drop_before(&mut self, index: u64) {
        while let Some(slice) = self.slices.pop_front_if(|slice| slice.index < index) {
            if !self.slices.is_empty() {
                self.closed_bytes -= slice.bytes();
            }
        }
    }

    pub fn range(&self, range: &RangeInclusive<u64>) -> impl Iterator<Item = &Arc<Slice>> + Clone + use<'_> {
        let first = self.slices.partition_point(|slice| slice.index < *range.start());
        self.slices.range(first..self.slices.partition_point(|slice| slice.index <= *range.end()).max(first))
    }

    pub fn rewrite(&mut self, mut change: impl FnMut(&mut Slice)) {
        self.slices.iter_mut().for_each(|slice| change(Arc::make_mut(slice)));
        self.closed_bytes = self.slices.iter().rev().skip(1).map(|slice| slice.bytes()).sum();
    }

    pub fn bytes(&self) -> usize {
        self.closed_bytes + self.slices.back().map_or(0, |slice| slice.bytes())
    }
}
