//! Every view of a profile. A query changes nothing, so switching between views loses nothing.

mod annotation;
mod baseline;
mod call_paths;
mod calltree;
pub mod counts;
mod cpus;
pub mod diff;
mod engine;
mod filter;
mod flame;
mod focus;
mod functions;
mod image_names;
mod inclusive;
mod label;
pub mod lookup;
mod members;
pub mod metrics;
mod missing;
pub mod name;
mod owner;
mod pairing;
mod periods;
mod processes;
mod report;
mod share;
mod spikes;
mod summary;
mod tree;
mod trie;
mod waits;

pub use crate::profile::{Cost, Memory, Pin, Span};
pub use annotation::{Annotation, Hit};
pub use baseline::{Baseline, CostChange};
pub use calltree::{CallRow, Calltree};
pub use cpus::{CpuColumn, Cpus};
pub use engine::Engine;
pub use filter::Filter;
pub use flame::{Flame, FlameBox};
pub use functions::{FunctionRow, Functions, Neighbours};
pub use image_names::ImageNames;
pub use label::{Label, Labeller, Leaves, Naming};
pub use members::Member;
pub use missing::Cuts;
pub use owner::{GroupBy, Owner};
pub use processes::{Amount, ProcessList, ProcessRow, Processes};
pub use report::{EventReport, Key, ReportRow, Scope, Value, report, word};
pub use share::{Hidden, Share};
pub use spikes::Spike;
pub use summary::{Bar, Summary, Timeline};
pub use tree::PathId;
pub use trie::Trie;
pub use waits::{StateTimes, WaitLengths, Waiting, Wakers, charged_location};

use crate::model::*;
use crate::profile::{Cell, Profile, Tally};

/// One event, on one CPU or merged over all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pmc {
    pub event: EventId,
    pub cpu: Option<Cpu>,
}

impl Pmc {
    pub fn merged(event: EventId) -> Self {
        Self { event, cpu: None }
    }

    fn has(self, event: EventId, cpu: Cpu) -> bool {
        event == self.event && self.cpu.is_none_or(|own| own == cpu)
    }
}

/// Leaves samples out. Shares are then of what is left.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Narrowing {
    pub owner: Option<Owner>,
    /// The name of the image that was executing.
    pub image: Option<Text>,
    pub hidden: Option<Mode>,
}

impl Narrowing {
    fn is_by_code(&self) -> bool {
        self.image.is_some() || self.hidden.is_some()
    }

    /// Tests cells, by tables that are small enough to stay in the cache.
    fn test(&self, tables: &Tables, naming: Naming) -> impl Fn(&Cell) -> bool + use<> {
        let threads = self
            .owner
            .as_ref()
            .map(|owner| Vec::from_iter(tables.threads.iter().map(|(id, _)| owner.owns(id, tables))));
        let stacks = self.is_by_code().then(|| {
            let names = ImageNames::of(tables);
            let keeps = |image: &Image| {
                self.hidden != Some(image.mode)
                    && self.image.as_deref().is_none_or(|name| names.is_called(image, name))
            };
            let images: Vec<_> = tables.images.iter().map(|(_, image)| keeps(image)).collect();
            let locations: Vec<_> =
                tables.locations.iter().map(|(_, location)| images[location.image.index()]).collect();
            Vec::from_iter(tables.leaves(naming.native).into_iter().map(|leaf| locations[leaf.index()]))
        });
        move |cell| {
            threads.as_ref().is_none_or(|kept| kept[cell.thread.index()])
                && stacks.as_ref().is_none_or(|kept| kept[cell.stack.index()])
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    Own,
    Total,
    Name,
    Image,
    Change,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Question {
    Functions { order: Order, all_events: bool },
    Neighbours(Label),
    Annotation(Label),
    Calltree { inverted: bool, skip_links: bool, toggled: Vec<PathId> },
    Processes { order: Order, threads_of: Option<Owner>, list: ProcessList },
    Flame { inverted: bool, zoom: Option<PathId>, columns: u16 },
    Cpus,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub span: Span,
    pub pmc: Pmc,
    pub narrowing: Narrowing,
    pub naming: Naming,
    /// In percent. It is applied last, and what it hides is reported.
    pub threshold: f64,
    pub search: String,
    pub with_baseline: bool,
    /// Whether to leave out the threads that were blocked throughout.
    pub folds_idle: bool,
    pub question: Question,
    /// A function whose process is wanted.
    pub owner_of: Option<Label>,
    /// If the next spike is wanted: those that have been seen.
    pub seen_spikes: Option<Vec<std::ops::RangeInclusive<u64>>>,
    /// How many bars the timeline may have.
    pub bars: u16,
    /// Where the timeline ends while the screen is paused.
    pub frozen_at: Option<Time>,
}

impl Query {
    /// Letter case does not matter. A search shows its matches whatever the threshold.
    fn matches(&self, texts: &[&str]) -> bool {
        let search = self.search.trim().to_lowercase();
        search.is_empty() || texts.iter().any(|text| text.to_lowercase().contains(&search))
    }

    /// If the view is inverted: the least share that it shows, and the paths under which it shows less.
    fn inversion(&self) -> Option<(f64, &[PathId])> {
        let (least, opened) = match &self.question {
            Question::Calltree { inverted: true, toggled, .. } => (self.threshold, &toggled[..]),
            Question::Flame { inverted: true, zoom, columns } => {
                (49.0 / f64::from(*columns), zoom.as_slice())
            }
            _ => return None,
        };
        Some((if self.is_search() { 0.0 } else { least }, opened))
    }

    fn is_search(&self) -> bool {
        !self.search.trim().is_empty()
    }
}

#[derive(Clone, Debug)]
pub enum Body {
    Functions(Functions),
    Neighbours(Neighbours),
    Annotation(Annotation),
    Calltree(Calltree),
    Processes(Processes),
    Flame(Flame),
    Cpus(Cpus),
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub about: About,
    pub summary: Summary,
    pub timeline: Timeline,
    pub body: Body,
    /// Present for an event of waiting time.
    pub waiting: Option<Waiting>,
    pub owner: Option<Owner>,
    pub spike: Option<Spike>,
    pub image_names: std::sync::Arc<ImageNames>,
}

/// A tally, and the profile that gives its ids their meaning.
#[derive(Clone, Copy)]
pub struct Data<'a> {
    pub profile: &'a Profile,
    pub tally: &'a Tally,
}

impl<'a> Data<'a> {
    pub fn tables(self) -> &'a Tables {
        self.profile.tables()
    }

    pub fn cells(self) -> impl Iterator<Item = (&'a Cell, Cost)> {
        self.tally.costs.iter().map(|&(id, cost)| (self.profile.cell(id), cost))
    }

    /// The cells of every PMC that a narrowing keeps.
    fn narrowed(self, query: &Query) -> impl Iterator<Item = (&'a Cell, Cost)> {
        let keeps = query.narrowing.test(self.tables(), query.naming);
        self.cells().filter(move |(cell, _)| keeps(cell))
    }

    /// Self cost by location, and by what `key` gives for the cells that it takes.
    fn by_location<K: Eq + std::hash::Hash>(
        self,
        query: &Query,
        key: impl Fn(&Cell) -> Option<K>,
    ) -> HashMap<(LocationId, K), Cost> {
        let locations = self.tables().leaves(query.naming.native);
        let mut costs = HashMap::<_, Cost>::default();
        self.narrowed(query).for_each(|(cell, cost)| {
            if let Some(key) = key(cell) {
                *costs.entry((locations[cell.stack.index()], key)).or_default() += cost;
            }
        });
        costs
    }

    fn selected(self, query: &Query) -> impl Iterator<Item = (CellId, &'a Cell, Cost)> {
        let (pmc, keeps) = (query.pmc, query.narrowing.test(self.tables(), query.naming));
        let cells = self.tally.costs.iter().map(|&(id, cost)| (id, self.profile.cell(id), cost));
        cells.filter(move |(_, cell, _)| pmc.has(cell.event, cell.cpu) && keeps(cell))
    }
}

pub fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 }
}
