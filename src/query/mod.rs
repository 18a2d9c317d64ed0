//! Every view of a profile. A query changes nothing, so switching between views loses nothing.

mod annotation;
mod calltree;
pub mod counts;
mod cpus;
pub mod diff;
mod filter;
mod flame;
mod functions;
mod label;
mod metrics;
mod processes;
mod report;
mod summary;
mod tree;
mod trie;

pub use crate::profile::{Cost, Pin, Span};
pub use annotation::{Annotation, Hit};
pub use calltree::{CallRow, Calltree};
pub use cpus::{CpuColumn, Cpus};
pub use filter::Filter;
pub use flame::{Flame, FlameBox};
pub use functions::{FunctionRow, Functions, Neighbours};
pub use label::{Label, Labeller, Leaves, Naming};
pub use metrics::{Ratio, ratios, ratios_of};
pub use processes::{Amount, Owner, ProcessRow, Processes};
pub use report::{EventReport, Key, Value, report};
pub use summary::{Bar, Summary, Timeline};
pub use tree::{Hidden, NodeId, PathId, Share, Tree};
pub use trie::Trie;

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

    fn keeps(&self, cell: &Cell, tables: &Tables) -> bool {
        let keeps_code = || {
            let image = tables.image_at(tables.stacks[cell.stack].location);
            self.hidden != Some(image.mode) && self.image.as_deref().is_none_or(|name| name == image.name())
        };
        self.owner.as_ref().is_none_or(|owner| owner.owns(cell.thread, tables))
            && (!self.is_by_code() || keeps_code())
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
    Processes { order: Order, threads_of: Option<Owner> },
    Flame { inverted: bool, zoom: Option<PathId>, columns: u16 },
    Cpus,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub span: Span,
    pub pmc: Pmc,
    pub narrowing: Narrowing,
    pub naming: Naming,
    /// In percent. It is applied last, and what it hides is told.
    pub threshold: f64,
    pub search: String,
    pub with_baseline: bool,
    pub question: Question,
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
    fn narrowed(self, narrowing: &Narrowing) -> impl Iterator<Item = (&'a Cell, Cost)> {
        self.cells().filter(move |(cell, _)| narrowing.keeps(cell, self.tables()))
    }

    fn selected(self, pmc: Pmc, narrowing: &Narrowing) -> impl Iterator<Item = (&'a Cell, Cost)> {
        self.narrowed(narrowing).filter(move |(cell, _)| pmc.has(cell.event, cell.cpu))
    }

    pub fn tree(self, pmc: Pmc, narrowing: &Narrowing, naming: Naming) -> Tree {
        Tree::of_stacks(
            self.tables(),
            naming,
            self.selected(pmc, narrowing).map(|(cell, cost)| (cell.stack, cost)),
        )
    }
}

/// The last value worked out, and what it was worked out from.
struct Memo<K, V>(Option<(K, V)>);

impl<K: PartialEq, V> Memo<K, V> {
    fn get(&mut self, key: K, work: impl FnOnce() -> V) -> &V {
        self.0.take_if(|(known, _)| *known != key);
        &self.0.get_or_insert_with(|| (key, work())).1
    }
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(None)
    }
}

type TallyKey = (u32, Span);
type TreeKey = (TallyKey, Pmc, Narrowing, Naming, bool);

/// Answers queries from the profile as it was at the last refresh, reusing the costly steps.
#[derive(Default)]
pub struct Engine {
    tally: Memo<TallyKey, Tally>,
    tree: Memo<TreeKey, Tree>,
    inverted: Memo<(TreeKey, f64, Vec<PathId>), Tree>,
}

impl Engine {
    pub fn refresh(&mut self) {
        *self = Self::default();
    }

    /// The baseline is the pinned one, else the whole of `other`.
    pub fn answer(&mut self, profile: &Profile, other: Option<&Profile>, query: &Query) -> Answer {
        let tally_key = (profile.generation(), query.span.clone());
        let data = Data { profile, tally: self.tally.get(tally_key.clone(), || profile.tally(&query.span)) };
        let before = query.with_baseline.then(|| baseline(profile, other, query.pmc)).flatten();
        let before = before.as_ref().map(|(profile, tally, pmc)| (Data { profile, tally }, *pmc));
        let key = (tally_key, query.pmc, query.narrowing.clone(), query.naming, query.with_baseline);
        let tree = self.tree.get(key.clone(), || {
            let mut tree = data.tree(query.pmc, &query.narrowing, query.naming);
            if let Some((before, pmc)) = before {
                tree.overlay(&before.tree(pmc, &query.narrowing, query.naming));
            }
            tree
        });
        let shown = match query.inversion() {
            Some((least, opened)) => {
                self.inverted.get((key, least, opened.to_vec()), || tree.inverted(least, opened))
            }
            None => tree,
        };
        let body = match &query.question {
            Question::Functions { order, all_events } => {
                Body::Functions(Functions::of(data, tree, query, *order, *all_events))
            }
            Question::Neighbours(label) => Body::Neighbours(Neighbours::of(tree, query, label)),
            Question::Annotation(label) => Body::Annotation(Annotation::of(data, query, label)),
            Question::Calltree { skip_links, toggled, .. } => {
                Body::Calltree(Calltree::of(shown, query, *skip_links, toggled))
            }
            Question::Processes { order, threads_of } => {
                Body::Processes(Processes::of(data, before, query, *order, threads_of.as_ref()))
            }
            Question::Flame { zoom, columns, .. } => Body::Flame(Flame::of(shown, query, *zoom, *columns)),
            Question::Cpus => Body::Cpus(Cpus::of(data, query)),
        };
        Answer {
            about: profile.about().clone(),
            summary: Summary::of(data, tree, query, before.is_some()),
            timeline: Timeline::of(profile, query),
            body,
        }
    }
}

/// Against nothing, every share would seem to be growth.
fn baseline<'a>(
    profile: &'a Profile,
    other: Option<&'a Profile>,
    pmc: Pmc,
) -> Option<(&'a Profile, Tally, Pmc)> {
    let (profile, tally, pmc) = match other {
        None => (profile, profile.tally(&Span::Pinned(Pin::Baseline)), pmc),
        Some(other) => {
            let ours = profile.about().events.get(pmc.event.index())?;
            let is_it = |event: &Event| event.is_like(ours) && event.is_sampled() == ours.is_sampled();
            let (event, _) = other.about().events().find(|(_, event)| is_it(event))?;
            (other, other.tally(&Span::Total), Pmc { event, ..pmc })
        }
    };
    let is_sampled = Data { profile, tally: &tally }.cells().any(|(cell, _)| pmc.has(cell.event, cell.cpu));
    let is_counted =
        tally.counters.readings.iter().any(|(&(event, cpu, _), at)| pmc.has(event, cpu) && at.value > 0);
    (is_sampled || is_counted).then_some((profile, tally, pmc))
}

pub fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 }
}
