//! The stretches of a recording in which nothing was recorded. They are not idle time.

use super::Time;
use std::{ops::Range, time::Duration};

/// In order, and apart.
#[derive(Clone, Debug, Default)]
pub struct Gaps(Vec<Range<Time>>);

impl Gaps {
    /// What lies before the end of the last is left out.
    pub fn add(&mut self, gap: Range<Time>) {
        match self.0.last_mut() {
            Some(last) if gap.start <= last.end => last.end = last.end.max(gap.end),
            _ if gap.is_empty() => {}
            _ => self.0.push(gap),
        }
    }

    /// Cut to a stretch of time.
    pub fn within(&self, from: Time, to: Time) -> impl Iterator<Item = Range<Time>> + Clone {
        let later = &self.0[self.0.partition_point(|gap| gap.end <= from)..];
        later.iter().map(move |gap| gap.start.max(from)..gap.end.min(to)).take_while(|gap| !gap.is_empty())
    }

    pub fn length_within(&self, from: Time, to: Time) -> Duration {
        self.within(from, to).map(|gap| gap.end.since(gap.start)).sum()
    }
}
