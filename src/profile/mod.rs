//! The aggregator. It stores facts once, as a running total and a history of intervals, and
//! leaves every view of them to `query`.

mod budget;
mod coarse;
mod compact;
mod footprint;
mod history;
mod history_copy;
mod rare;
mod residents;
mod slice;
mod tally;

pub use history_copy::HistoryCopy;
pub use residents::Memory;
pub use slice::Slice;
pub use tally::{Cell, Cost, Counters, SampleQuality, Tally, WaitTotals};

use crate::model::*;
use budget::Upkeep;
use footprint::Contents;
use history::History;
use residents::Residents;
use std::{ops::RangeInclusive, sync::Arc, time::Duration};

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub interval: Duration,
    /// How far back the intervals go. With zero, only the total is kept.
    pub history: Duration,
    pub budget_bytes: usize,
}

impl Retention {
    pub const MAX_INTERVAL: Duration = Duration::from_secs(3600);
    pub const TOTAL_ONLY: Self =
        Self { interval: Self::MAX_INTERVAL, history: Duration::ZERO, budget_bytes: usize::MAX };
}

/// A stretch of the recording.
#[derive(Clone, Debug, PartialEq)]
pub enum Span {
    Total,
    /// The last whole interval, or the first while it is still filling.
    Latest,
    Intervals(RangeInclusive<u64>),
    Pinned(Pin),
}

/// A tally that is kept, however far the history moves on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pin {
    PausedDelta,
    PausedTotal,
    Baseline,
}

pub struct Profile {
    /// While someone looks at the past, only want of memory shortens the history.
    pub holds_history: bool,
    catalog: Catalog,
    retention: Retention,
    /// Whether want of memory lengthens the intervals, and whether it has.
    covers_all: bool,
    is_coarse: bool,
    gaps: Gaps,
    cells: Table<CellId, Cell>,
    total: Vec<Cost>,
    total_counters: Counters,
    history: History,
    /// Intervals before this one were dropped.
    oldest: u64,
    pins: HashMap<Pin, Tally>,
    /// The lifetimes that are in the tables, and when each ended.
    lifetimes: HashMap<Lifetime, Option<Time>>,
    residents: Residents,
    cleared_at: Time,
    now: Time,
    generation: u32,
    compactions: u32,
    contents: Contents,
    upkeep: Upkeep,
}

impl Profile {
    pub fn new(retention: Retention) -> Self {
        Self {
            holds_history: false,
            catalog: Catalog::default(),
            retention,
            covers_all: false,
            is_coarse: false,
            gaps: Gaps::default(),
            cells: Table::default(),
            total: Vec::new(),
            total_counters: Counters::default(),
            history: History::default(),
            oldest: 0,
            pins: HashMap::default(),
            lifetimes: HashMap::default(),
            residents: Residents::default(),
            cleared_at: Time(0),
            now: Time(0),
            generation: 0,
            compactions: 0,
            contents: Contents::default(),
            upkeep: Upkeep::default(),
        }
    }

    pub fn absorb(&mut self, record: Record) {
        self.absorb_and_translate(record);
    }

    /// Hands a sample back, with ids that point into our tables. Without a budget they stay good.
    pub fn absorb_and_translate(&mut self, mut record: Record) -> Option<Sample> {
        self.check_budget();
        let restarts = matches!(record, Record::Restart);
        match &mut record {
            // A profile has one host, so it keeps only the labels that hold for all of it.
            Record::Meta(Meta::Host(host)) if self.about().host != Host::default() => {
                host.labels.retain(|label| self.about().host.labels.contains(label))
            }
            Record::Define(Definition::Process(process)) => {
                _ = self.lifetimes.entry(process.lifetime).or_default()
            }
            Record::Define(Definition::Resident(lifetime, reading)) if !self.retention.history.is_zero() => {
                self.residents.add(*lifetime, *reading)
            }
            Record::Define(Definition::Gap(gap)) => self.gaps.add(gap.clone()),
            _ => {}
        }
        let fact = self.catalog.absorb(record);
        let sample = if let Some(Fact::Sample(sample)) = fact { Some(sample) } else { None };
        match fact {
            Some(fact) => self.add(fact),
            None if restarts => self.compact_if_due(),
            None => {}
        }
        sample
    }

    fn add(&mut self, fact: Fact) {
        self.advance(fact.time().unwrap_or_default());
        self.total_counters.add(&fact);
        match fact {
            Fact::Sample(sample) => {
                let (id, new) = self.cells.insert(Cell::of(&sample));
                if new {
                    self.total.push(Cost::default());
                }
                self.total[id.index()] += Cost::of(sample.period);
                let (now, is_coarse) = (self.now, self.is_coarse);
                if let Some(slice) = self.open_slice() {
                    slice.add_sample(id, &Sample { time: now, ..sample });
                    if is_coarse {
                        slice.add_up_if_due();
                    }
                }
            }
            Fact::Change(ref change) => {
                if let Some(end) = change.ended().and_then(|ended| self.lifetimes.get_mut(&ended)) {
                    *end = Some(self.now);
                    self.keep_in_history(fact);
                }
            }
            Fact::Began(_) => self.clear(),
            Fact::Progress(_) => {}
            Fact::Count(_) | Fact::Loss(_) | Fact::Placement(_) => self.keep_in_history(fact),
        }
    }

    fn keep_in_history(&mut self, fact: Fact) {
        // These are kept only to be saved, which a coarse history cannot be.
        if self.is_coarse && matches!(fact, Fact::Change(_) | Fact::Placement(_)) {
            return;
        }
        if let Some(slice) = self.open_slice() {
            slice.add_fact(fact);
        }
    }

    fn open_slice(&mut self) -> Option<&mut Slice> {
        if self.retention.history.is_zero() {
            return None;
        }
        let index = self.open_interval();
        Some(self.history.open(index, self.start_of(index)))
    }

    /// Lets time pass, which may end an interval.
    pub fn advance(&mut self, time: Time) {
        let ends_interval = time >= self.start_of(self.open_interval().saturating_add(1));
        self.now = self.now.max(time);
        if ends_interval {
            self.history.close_newest(self.is_coarse);
            let kept = Time::from(self.retention.history).0.div_ceil(self.step());
            self.drop_before(if self.holds_history { 0 } else { self.open_interval().saturating_sub(kept) });
            self.shorten_history_to_budget();
        }
    }

    fn drop_before(&mut self, index: u64) {
        self.oldest = self.oldest.max(index);
        self.history.drop_before(self.oldest);
        self.residents.drop_before(self.start_of(self.oldest));
    }

    /// Forgets all counts.
    pub fn clear(&mut self) {
        self.total.fill(Cost::default());
        self.total_counters = Counters::default();
        self.history = History::default();
        self.oldest = self.open_interval();
        self.cleared_at = self.now;
        self.residents.clear(self.now);
        self.generation += 1;
        for pin in [Pin::PausedDelta, Pin::PausedTotal] {
            self.pin(pin, &Span::Total);
        }
    }

    pub fn pin(&mut self, pin: Pin, span: &Span) {
        self.pins.insert(pin, self.tally(span));
        self.generation += 1;
    }

    pub fn tally(&self, span: &Span) -> Tally {
        let tally = match span {
            Span::Total => Tally::new(
                self.cleared_at,
                self.now,
                tally::sampled_cells(&self.total),
                self.total_counters.clone(),
            ),
            Span::Latest => self.tally(&Span::Intervals(self.latest_interval()..=self.latest_interval())),
            Span::Pinned(pin) => self.pins.get(pin).cloned().unwrap_or_default(),
            Span::Intervals(range) => {
                let (slices, mut counters) = (self.slices(range), Counters::default());
                slices.clone().for_each(|slice| counters.merge(&slice.counters, |thread| thread));
                let count = slices.clone().map(|slice| slice.costs().len()).sum();
                let (from, to) = self.bounds(range);
                Tally::new(
                    from,
                    to,
                    tally::add_up(slices.flat_map(Slice::costs), count, self.total.len()),
                    counters,
                )
            }
        };
        Tally { gap: self.gaps.length_within(tally.from, tally.to), ..tally }
            .count_periods(self.about(), &self.cells)
    }

    /// The part of some intervals that the history has.
    pub fn bounds(&self, range: &RangeInclusive<u64>) -> (Time, Time) {
        let from = self.start_of(self.oldest.max(*range.start())).max(self.cleared_at);
        (from, self.start_of(range.end().saturating_add(1)).min(self.now))
    }

    pub fn slices(&self, range: &RangeInclusive<u64>) -> impl Iterator<Item = &Slice> + Clone + use<'_> {
        self.history.range(range).map(Arc::as_ref)
    }

    /// How many of these intervals were not recorded throughout.
    pub fn intervals_with_gaps(&self, range: &RangeInclusive<u64>) -> u64 {
        let (mut count, mut next) = (0, 0);
        for gap in
            self.gaps.within(self.start_of(*range.start()), self.start_of(range.end().saturating_add(1)))
        {
            let after = self.interval_at(Time(gap.end.0 - 1)) + 1;
            count += after - self.interval_at(gap.start).max(std::mem::replace(&mut next, after));
        }
        count
    }

    pub fn has_gap(&self, interval: u64) -> bool {
        self.intervals_with_gaps(&(interval..=interval)) > 0
    }

    fn step(&self) -> u64 {
        Time::from(self.retention.interval).0.max(1)
    }

    pub fn interval(&self) -> Duration {
        self.retention.interval
    }

    pub fn interval_at(&self, time: Time) -> u64 {
        time.0 / self.step()
    }

    pub fn start_of(&self, interval: u64) -> Time {
        Time(interval.saturating_mul(self.step()))
    }

    /// The interval that is filling.
    pub fn open_interval(&self) -> u64 {
        self.interval_at(self.now)
    }

    pub fn latest_interval(&self) -> u64 {
        self.open_interval().saturating_sub(1).max(self.oldest)
    }

    pub fn oldest_interval(&self) -> u64 {
        self.oldest
    }

    /// Where the total starts.
    pub fn began(&self) -> Time {
        self.cleared_at
    }

    pub fn now(&self) -> Time {
        self.now
    }

    pub fn about(&self) -> &About {
        &self.catalog.about
    }

    pub fn tables(&self) -> &Tables {
        &self.catalog.tables
    }

    pub fn cell(&self, id: CellId) -> &Cell {
        &self.cells[id]
    }

    /// In the order of their ids.
    pub fn cells(&self) -> impl Iterator<Item = &Cell> {
        self.cells.since(0)
    }

    pub fn ended_at(&self, lifetime: Lifetime) -> Option<Time> {
        if lifetime == Lifetime::NONE { Some(Time(0)) } else { *self.lifetimes.get(&lifetime)? }
    }

    pub fn memory(&self, lifetime: Lifetime, tally: &Tally) -> Option<Memory> {
        self.residents.memory(lifetime, tally.from, tally.to)
    }

    /// The ids of the tables are good for as long as this number stays the same.
    pub fn compactions(&self) -> u32 {
        self.compactions
    }

    /// A tally and its ids are good for as long as this number stays the same.
    pub fn generation(&self) -> u32 {
        self.generation
    }
}
