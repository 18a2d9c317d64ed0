//! Counts as a table, whole or split by CPU and thread, with the metrics that they allow.
//!
//! Every metric is worked out from the scaled counts of one place, so it means the same in each
//! kind of table.

use super::Data;
use super::metrics::topdown::{self, Breakdown};
use super::metrics::{self, Metric, Quantity};
use crate::model::*;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Splitting {
    pub per_cpu: bool,
    pub per_thread: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Whose {
    All,
    Thread(Pid, Tid),
    /// What the counters gained beyond their threads' parts.
    Rest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub whose: Whose,
    pub cpu: Option<Cpu>,
}

impl Place {
    const ALL: Self = Self { whose: Whose::All, cpu: None };
}

/// What one run counted.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    pub about: About,
    pub splitting: Splitting,
    pub elapsed_nanos: u64,
    /// By event.
    readings: BTreeMap<Place, Vec<Reading>>,
    names: HashMap<Whose, (ThreadId, Text)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Counted(Reading),
    NeverRan,
    Unsupported,
}

#[derive(Clone, Debug)]
pub struct CountRow {
    pub event: Text,
    pub scale: Option<Scale>,
    pub place: Place,
    pub thread_name: Option<Text>,
    /// The mean, of several runs.
    pub outcome: Outcome,
    /// The standard deviation of the scaled count between runs.
    pub deviation: Option<f64>,
    pub metrics: Vec<Metric>,
}

#[derive(Clone, Debug)]
pub struct TopdownRow {
    /// The PMU of a kind of core.
    pub core: Text,
    pub place: Place,
    pub thread_name: Option<Text>,
    pub breakdown: Breakdown,
}

#[derive(Clone, Debug)]
pub struct CountTable {
    pub notices: Vec<Text>,
    pub splitting: Splitting,
    pub runs: usize,
    pub elapsed_nanos: u64,
    pub elapsed_deviation: Option<f64>,
    /// Whether a clock was counted, so that rates are by CPU time and not by elapsed time.
    pub rates_are_by_cpu_time: bool,
    pub rows: Vec<CountRow>,
    /// Only where something ran on the core.
    pub topdown: Vec<TopdownRow>,
}

impl Counts {
    pub fn of(data: Data, splitting: Splitting) -> Self {
        let about = data.profile.about().clone();
        let elapsed_nanos = data.tally.to.since(data.tally.from).as_nanos() as u64;
        let mut counts = Self { about, splitting, elapsed_nanos, ..Self::default() };
        let mut parts = HashMap::<_, Reading>::default();
        let readings = &data.tally.counters.readings;
        let place = |whose, cpu| Place { whose, cpu: splitting.per_cpu.then_some(cpu) };
        for (&(event, cpu, thread), &reading) in readings.iter().filter(|_| splitting.per_thread) {
            let Some(id) = thread else { continue };
            let thread = &data.tables().threads[id];
            let whose = Whose::Thread(data.tables().process_of(id).pid, thread.tid);
            // The newest name is the one shown.
            let named = counts.names.entry(whose).or_insert((id, thread.name.clone()));
            *named = named.clone().max((id, thread.name.clone()));
            *parts.entry((event, cpu)).or_default() += reading;
            counts.add(place(whose, cpu), event, reading);
        }
        let whose = if splitting.per_thread { Whose::Rest } else { Whose::All };
        for (&(event, cpu, _), whole) in readings.iter().filter(|((_, _, thread), _)| thread.is_none()) {
            let mut rest = whole.since(&parts.get(&(event, cpu)).copied().unwrap_or_default());
            rest.enabled = if whole.is_multiplexed() { rest.enabled.max(rest.running) } else { rest.running };
            counts.add(place(whose, cpu), event, rest);
        }
        counts
    }

    fn add(&mut self, place: Place, event: EventId, reading: Reading) {
        let blank = || vec![Reading::default(); self.about.events.len()];
        self.readings.entry(place).or_insert_with(blank)[event.index()] += reading;
    }

    fn reading(&self, place: &Place, event: usize) -> Reading {
        self.readings.get(place).map_or(Reading::default(), |readings| readings[event])
    }
}

fn mean(values: impl ExactSizeIterator<Item = u64>) -> u64 {
    let count = values.len().max(1) as u128;
    ((values.map(u128::from).sum::<u128>() + count / 2) / count) as u64
}

fn deviation(values: impl Iterator<Item = u64>) -> Option<f64> {
    let values: Vec<_> = values.map(|value| value as f64).collect();
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    (values.len() > 1).then(|| (squares / (values.len() - 1) as f64).sqrt())
}

fn outcome(reading: Reading) -> Outcome {
    let has_run = reading.running > 0 || reading.value > 0;
    if has_run { Outcome::Counted(reading) } else { Outcome::NeverRan }
}

fn quantity(reading: Reading) -> Option<Quantity> {
    let Outcome::Counted(reading) = outcome(reading) else { return None };
    Some(Quantity { value: reading.scaled()? as f64, is_estimate: reading.is_estimate() })
}

impl CountTable {
    /// Of one run, or the mean of several with the same events.
    pub fn of(runs: &[Counts]) -> Self {
        let (last, events) = (&runs[runs.len() - 1], &runs[runs.len() - 1].about.events);
        let elapsed_nanos = mean(runs.iter().map(|run| run.elapsed_nanos));
        let of_runs = |place: Place, event| runs.iter().map(move |run| run.reading(&place, event));
        let mean_reading = |place, event| Reading {
            value: mean(of_runs(place, event).map(|reading| reading.value)),
            enabled: mean(of_runs(place, event).map(|reading| reading.enabled)),
            running: mean(of_runs(place, event).map(|reading| reading.running)),
            incomplete: of_runs(place, event).map(|reading| reading.incomplete).max().unwrap_or(0),
        };
        let places: BTreeMap<_, Vec<_>> = (runs.iter().flat_map(|run| run.readings.keys()))
            .map(|&place| (place, (0..events.len()).map(|event| mean_reading(place, event)).collect()))
            .collect();
        let metrics = |index, readings: &[Reading]| {
            metrics::of_count(events, index, elapsed_nanos, |event| quantity(readings[event]))
        };
        let thread_name = |place: Place| last.names.get(&place.whose).map(|(_, name)| name.clone());
        let mut rows = Vec::new();
        for (index, event) in events.iter().enumerate() {
            let row = |place: Place, outcome, metrics| CountRow {
                event: event.requested.clone(),
                scale: event.scale.clone(),
                place,
                thread_name: thread_name(place),
                outcome,
                deviation: deviation(of_runs(place, index).filter_map(|reading| reading.scaled()))
                    .filter(|_| matches!(outcome, Outcome::Counted(_))),
                metrics,
            };
            let first = rows.len();
            // A split table leaves out the places where nothing happened.
            for (&place, readings) in &places {
                let reading = readings[index];
                if reading.value > 0 || reading.scaled().is_none() && place.whose != Whose::Rest {
                    rows.push(row(place, outcome(reading), metrics(index, readings)));
                } else if place == Place::ALL && reading.running > 0 {
                    rows.push(row(place, Outcome::Counted(reading), metrics(index, readings)));
                }
            }
            if rows.len() == first {
                let mut all = Reading::default();
                places.values().for_each(|readings| all += readings[index]);
                let outcome = if event.cpus.is_empty() { Outcome::Unsupported } else { outcome(all) };
                rows.push(row(Place::ALL, outcome, Vec::new()));
            }
        }
        let mut topdown = Vec::new();
        for formula in topdown::bind(events) {
            topdown.extend(places.iter().filter_map(|(&place, readings)| {
                let breakdown = formula.evaluate(|event| quantity(readings[event]))?;
                Some(TopdownRow {
                    core: formula.core.clone(),
                    place,
                    thread_name: thread_name(place),
                    breakdown,
                })
            }));
        }
        let notices: indexmap::IndexSet<_> = runs.iter().flat_map(|run| run.about.notices.texts()).collect();
        Self {
            notices: notices.into_iter().collect(),
            splitting: last.splitting,
            runs: runs.len(),
            elapsed_nanos,
            elapsed_deviation: deviation(runs.iter().map(|run| run.elapsed_nanos)),
            rates_are_by_cpu_time: metrics::clock(events).is_some(),
            rows,
            topdown,
        }
    }
}
