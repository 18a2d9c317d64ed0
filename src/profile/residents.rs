//! The resident memory of each process, as far back as the history goes.

use crate::model::*;
use std::collections::VecDeque;

/// Resident memory at the end of a stretch of time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Memory {
    pub bytes: u64,
    /// Since the start, or since the first reading if that is later.
    pub change: Option<i64>,
}

struct Series {
    /// What the total starts with. It outlasts the history.
    first: Resident,
    /// Those in the history, and the last before it.
    readings: VecDeque<Resident>,
}

impl Series {
    fn at(&self, time: Time) -> Option<&Resident> {
        self.readings.get(self.readings.partition_point(|reading| reading.time <= time).checked_sub(1)?)
    }
}

#[derive(Default)]
pub(super) struct Residents {
    series: HashMap<Lifetime, Series>,
    /// Every reading in the history, so that dropping the oldest needs no search.
    order: VecDeque<(Time, Lifetime)>,
    /// In a coarse history: the length of an interval, of which only the last reading is kept.
    step: Option<u64>,
}

impl Residents {
    pub fn add(&mut self, lifetime: Lifetime, reading: Resident) {
        let new = || Series { first: reading, readings: VecDeque::new() };
        let readings = &mut self.series.entry(lifetime).or_insert_with(new).readings;
        let is_in_same_interval = |last: &&mut Resident| {
            self.step
                .is_some_and(|step| last.time.0 / step == reading.time.0 / step && last.time < reading.time)
        };
        if let Some(last) = readings.back_mut().filter(is_in_same_interval) {
            *last = reading;
        }
        // Each segment repeats the last one.
        if readings.back().is_none_or(|last| last.time < reading.time) {
            readings.push_back(reading);
            self.order.push_back((reading.time, lifetime));
        }
    }

    pub fn thin(&mut self, step: u64) {
        (self.step, self.order) = (Some(step), VecDeque::new());
        for (&lifetime, Series { readings, .. }) in &mut self.series {
            let intervals = readings.make_contiguous().chunk_by(|a, b| a.time.0 / step == b.time.0 / step);
            *readings = intervals.filter_map(|same| same.last().copied()).collect();
            self.order.extend(readings.iter().map(|reading| (reading.time, lifetime)));
        }
        self.order.make_contiguous().sort_unstable();
    }

    pub fn drop_before(&mut self, start: Time) {
        while let Some((time, lifetime)) = self.order.pop_front_if(|(time, _)| *time < start) {
            let Some(Series { readings, .. }) = self.series.get_mut(&lifetime) else { continue };
            while readings.pop_front_if(|reading| reading.time < time).is_some() {}
            if readings.capacity() > 4 * readings.len() {
                readings.shrink_to_fit();
            }
        }
    }

    /// The total starts again.
    pub fn clear(&mut self, now: Time) {
        for series in self.series.values_mut() {
            series.first = series.at(now).map_or(series.first, |&last| Resident { time: now, ..last });
        }
    }

    pub fn retain(&mut self, kept: &HashSet<Lifetime>) {
        self.series.retain(|lifetime, _| kept.contains(lifetime));
        self.series.shrink_to_fit();
        self.order.retain(|(_, lifetime)| kept.contains(lifetime));
        self.order.shrink_to_fit();
    }

    pub fn memory(&self, lifetime: Lifetime, from: Time, to: Time) -> Option<Memory> {
        let series = self.series.get(&lifetime)?;
        let bytes = series.at(to)?.bytes;
        let start = if from <= series.first.time && series.first.time <= to {
            Some(&series.first)
        } else {
            series.at(from)
        };
        Some(Memory { bytes, change: start.and_then(|start| bytes.checked_signed_diff(start.bytes)) })
    }

    /// The readings that hold in a stretch of time, in order.
    pub fn between(&self, from: Time, to: Time) -> Vec<(Lifetime, Resident)> {
        let mut all = Vec::new();
        for (&lifetime, series) in &self.series {
            let within = series.readings.iter().filter(|reading| from < reading.time && reading.time <= to);
            all.extend(series.at(from).into_iter().chain(within).map(|&reading| (lifetime, reading)));
        }
        all.sort_unstable_by_key(|&(lifetime, reading)| (reading.time, lifetime));
        all
    }

    /// The part that shortening the history frees. A queue may be half empty.
    pub fn history_bytes(&self) -> usize {
        2 * self.order.len() * (size_of::<(Time, Lifetime)>() + size_of::<Resident>())
    }

    pub fn table_bytes(&self) -> usize {
        map_bytes(&self.series) + self.series.len() * 4 * size_of::<Resident>()
    }
}
