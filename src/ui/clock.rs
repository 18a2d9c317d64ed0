//! Which time is shown: the last interval, everything, a paused moment, or a range of the history.

use crate::model::Time;
use crate::query::{Pin, Span, Timeline};
use std::ops::RangeInclusive;

#[derive(Clone, Debug)]
pub struct Clock {
    pub accumulate: bool,
    pub paused_at: Option<Time>,
    /// Chosen on the timeline. It overrides the mode.
    pub range: Option<RangeInclusive<u64>>,
    /// In a replay: the range moves on by itself.
    pub playing: bool,
}

impl Clock {
    pub fn new(accumulate: bool) -> Self {
        Self { accumulate, paused_at: None, range: None, playing: false }
    }

    pub fn span(&self) -> Span {
        match (&self.range, self.paused_at.is_some(), self.accumulate) {
            (Some(range), ..) => Span::Intervals(range.clone()),
            (None, true, true) => Span::Pinned(Pin::PausedTotal),
            (None, true, false) => Span::Pinned(Pin::PausedDelta),
            (None, false, true) => Span::Total,
            (None, false, false) => Span::Latest,
        }
    }

    /// The first and last interval that a key starts from.
    fn ends(&self, timeline: &Timeline) -> (u64, u64) {
        self.range.clone().map_or((timeline.latest, timeline.latest), RangeInclusive::into_inner)
    }

    /// Chooses a range, moved as little as needed to lie within the history.
    pub fn choose(&mut self, first: u64, last: u64, timeline: &Timeline) {
        let width = (last - first).min(timeline.newest - timeline.oldest);
        let first = first.clamp(timeline.oldest, timeline.newest - width);
        self.range = Some(first..=first + width);
    }

    pub fn step(&mut self, by: i64, timeline: &Timeline) {
        let (first, last) = self.ends(timeline);
        // From the whole run, the first step back is to its last interval.
        let by = if self.range.is_none() && self.accumulate { 0 } else { by };
        let moved = first.saturating_add_signed(by).min(u64::MAX - (last - first));
        self.choose(moved, moved + (last - first), timeline);
    }

    pub fn widen(&mut self, timeline: &Timeline) {
        match self.ends(timeline) {
            (first, last) if first > timeline.oldest => self.choose(first - 1, last, timeline),
            (first, last) => self.choose(first, last.saturating_add(1), timeline),
        }
    }

    pub fn narrow(&mut self, timeline: &Timeline) {
        let whole = self.range.is_none() && self.accumulate;
        let (first, last) = if whole { (timeline.oldest, timeline.newest) } else { self.ends(timeline) };
        self.choose(first.saturating_add(1).min(last), last, timeline);
    }

    pub fn rewind(&mut self, timeline: &Timeline) {
        let (first, last) = self.ends(timeline);
        self.choose(0, last - first, timeline);
    }

    pub fn is_at_end(&self, timeline: &Timeline) -> bool {
        self.range.as_ref().is_none_or(|range| *range.end() >= timeline.newest)
    }
}
