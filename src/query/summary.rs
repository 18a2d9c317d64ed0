//! What is said above every view: how much was seen, how much was not, and when.

use super::{Baseline, Cuts, Data, Query, Span, percent, tree::Census};
use crate::model::*;
use crate::profile::{Cost, Profile, SampleQuality};
use std::{ops::RangeInclusive, time::Duration};

#[derive(Clone, Debug)]
pub struct Summary {
    pub from: Time,
    pub to: Time,
    /// How much of that time was not recorded.
    pub gap: Duration,
    /// Of the selected PMC, after narrowing.
    pub cost: Cost,
    /// Of the selected PMC, and of all.
    pub pmc_samples: u64,
    pub all_samples: u64,
    /// Samples whose function has no name.
    pub unresolved: u64,
    pub cuts: Cuts,
    /// The share of the cost whose stacks lost frames to the memory budget.
    pub folded_percent: f64,
    pub quality: SampleQuality,
    /// What a counted event gained.
    pub reading: Reading,
    /// How many CPUs the PMC covers.
    pub cpus: usize,
    /// Present if there is one, and it has anything of the PMC.
    pub baseline: Option<Baseline>,
}

impl Summary {
    pub(super) fn of(data: Data, census: Census, query: &Query, before: Option<Data>) -> Self {
        let about = data.profile.about();
        let (mut pmc_samples, mut all_samples, mut reading) = (0, 0, Reading::default());
        for (&(event, cpu), cost) in &data.tally.counters.by_pmc {
            all_samples += cost.samples;
            pmc_samples += if query.pmc.has(event, cpu) { cost.samples } else { 0 };
        }
        let wholes = data
            .tally
            .counters
            .readings
            .iter()
            .filter(|&(&(event, cpu, thread), _)| thread.is_none() && query.pmc.has(event, cpu));
        wholes.for_each(|(_, &part)| reading += part);
        let event_cpus = about.events.get(query.pmc.event.index()).map_or(0, |event| event.cpus.len());
        Self {
            from: data.tally.from,
            to: data.tally.to,
            gap: data.tally.gap,
            cost: census.cost,
            pmc_samples,
            all_samples,
            unresolved: census.unresolved,
            cuts: census.cuts,
            folded_percent: percent(census.folded_period, census.cost.period),
            quality: data.tally.counters.quality_of(query.pmc.event, query.pmc.cpu),
            reading,
            baseline: before.map(|before| {
                let are_whole_runs = query.span == Span::Total && !std::ptr::eq(before.profile, data.profile);
                let seconds = [data, before].map(|side| side.tally.seconds());
                Baseline::new([census.cost, census.cost_before], (!are_whole_runs).then_some(seconds))
            }),
            cpus: if query.pmc.cpu.is_some() { 1 } else { event_cpus },
        }
    }

    /// Without the gaps.
    pub fn seconds(&self) -> f64 {
        self.to.since(self.from).saturating_sub(self.gap).as_secs_f64()
    }

    pub fn lost_percent(&self) -> f64 {
        percent(self.quality.lost, self.quality.lost.saturating_add(self.pmc_samples))
    }

    /// Of the time of the CPUs covered.
    pub fn throttled_percent(&self) -> f64 {
        percent(self.quality.throttled_nanos, (self.seconds() * 1e9 * self.cpus.max(1) as f64) as u64)
            .min(100.0)
    }

    pub fn cut_percent(&self) -> f64 {
        percent(self.cuts.samples(), self.cost.samples)
    }
}

#[derive(Clone, Debug)]
pub struct Bar {
    pub intervals: RangeInclusive<u64>,
    /// The highest rate among them, so that a spike survives being drawn small.
    pub per_second: f64,
    /// The same for the samples in focus.
    pub focused_per_second: f64,
    pub has_loss: bool,
    pub has_gap: bool,
}

/// The selected PMC's rate over the history.
#[derive(Clone, Debug)]
pub struct Timeline {
    pub bars: Vec<Bar>,
    /// Whether a filter, a search or an opened function leaves out some samples.
    pub is_focused: bool,
    pub oldest: u64,
    /// Whether the total has time that the history has not.
    pub is_shortened: bool,
    /// The last whole interval, and the last with anything in it.
    pub latest: u64,
    pub newest: u64,
    pub interval: Duration,
    pub now: Time,
}

impl Timeline {
    pub fn start_of(&self, interval: u64) -> Time {
        Time(interval.saturating_mul(Time::from(self.interval).0))
    }

    /// `focused` has the period in focus, by interval.
    pub(super) fn of(profile: &Profile, query: &Query, focused: Option<&HashMap<u64, u64>>) -> Self {
        let (oldest, now) = (profile.oldest_interval(), query.frozen_at.unwrap_or(profile.now()));
        let latest = profile.interval_at(now).saturating_sub(1).max(oldest);
        let newest =
            profile.slices(&(latest..=profile.interval_at(now))).last().map_or(latest, |slice| slice.index);
        // A sliver of an interval has too few samples to give a rate.
        let last =
            if query.frozen_at.is_none() && now.since(profile.start_of(newest)) * 4 >= profile.interval() {
                newest
            } else {
                latest
            };
        let per_bar = (last - oldest).saturating_add(1).div_ceil(query.bars.max(1).into());
        let bar = |first: u64| {
            let intervals = first..=first.saturating_add(per_bar - 1).min(last);
            let mut bar = Bar {
                has_gap: profile.intervals_with_gaps(&intervals) > 0,
                intervals,
                per_second: 0.0,
                focused_per_second: 0.0,
                has_loss: false,
            };
            for slice in profile.slices(&bar.intervals) {
                let sampled = slice.counters.by_pmc.iter().map(|(&key, cost)| (key, cost.period));
                let wholes = slice.counters.readings.iter().filter(|((_, _, thread), _)| thread.is_none());
                let counted =
                    wholes.map(|(&(event, cpu, _), reading)| ((event, cpu), reading.scaled().unwrap_or(0)));
                let amount: f64 = sampled
                    .chain(counted)
                    .filter(|&((event, cpu), _)| query.pmc.has(event, cpu))
                    .map(|(_, value)| value as f64)
                    .sum();
                let length = profile
                    .now()
                    .since(profile.start_of(slice.index))
                    .clamp(Duration::from_micros(1), profile.interval());
                bar.per_second = bar.per_second.max(amount / length.as_secs_f64());
                let in_focus = focused
                    .and_then(|focused| focused.get(&slice.index))
                    .map_or(0.0, |&period| period as f64);
                bar.focused_per_second = bar.focused_per_second.max(in_focus / length.as_secs_f64());
                bar.has_loss |= slice.counters.quality_of(query.pmc.event, query.pmc.cpu).lost > 0;
            }
            bar
        };
        let bars = (oldest..=last).step_by(per_bar as usize).take(query.bars.into()).map(bar).collect();
        let is_shortened = profile.start_of(oldest) > profile.began();
        Self {
            bars,
            is_focused: focused.is_some(),
            oldest,
            is_shortened,
            latest,
            newest,
            interval: profile.interval(),
            now,
        }
    }
}
