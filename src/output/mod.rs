//! One file for each format. Each takes the record stream, or a finished profile.

pub mod analyze;
pub mod annotate;
mod began;
pub mod callgraph;
pub mod callgrind;
pub mod columns;
pub mod diff;
pub mod dump;
pub mod firefox;
pub mod folded;
pub mod gmon;
pub mod parquet;
pub mod perf_script;
pub mod pprof;
pub mod report;
pub mod stat;
pub mod statistics;
pub mod summary;
pub mod svg;
mod target;
mod weighting;

pub use began::Began;
pub use weighting::{Weighting, miscount_notice};

use crate::failure::Result;
use crate::model::{About, Event, EventId, LocationId, Record, Sample, SourceLine, StackId, Tables, Text};
use crate::profile::{Cell, Profile, SampleQuality, Tally};
use crate::query::{Cost, Data, Filter, Label, Naming, Pmc};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;

/// Text tables shorten a function's name to this. A longer cell pushes the rest of its own row aside, and
/// not every row's.
const MAX_COLUMN: usize = 60;

/// A consumer of the record stream.
pub trait Sink: Send {
    fn take(&mut self, records: &[Record]) -> Result<()>;

    fn finish(self: Box<Self>) -> Result<()>;

    /// The stream has failed, or another sink has. What is of no use in part is left unwritten.
    fn abandon(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

/// Some samples in order of time, with their final names. Their ids hold for this batch alone.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub about: &'a About,
    pub tables: &'a Tables,
    pub samples: &'a [Sample],
}

/// A whole recording, and how the user wants it seen.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub profile: &'a Profile,
    pub tally: &'a Tally,
    pub filter: &'a Filter,
    pub naming: Naming,
}

impl<'a> Subject<'a> {
    pub fn data(self) -> Data<'a> {
        Data { profile: self.profile, tally: self.tally }
    }

    pub fn about(self) -> &'a About {
        self.profile.about()
    }

    /// The sampled events that the filter lets through.
    pub fn events(self) -> impl Iterator<Item = (EventId, &'a Event)> + Clone {
        self.about().events().filter(|(_, event)| event.is_sampled() && self.filter.wants_event(event))
    }

    /// For a format that has room for one event: the first that has samples.
    pub fn main_event(self) -> Option<(EventId, &'a Event)> {
        self.events()
            .find(|(id, _)| self.data().cells().any(|(cell, _)| cell.event == *id))
            .or(self.events().next())
    }

    /// Each event, or each CPU's copy of it, in the order in which pmcstat would allocate them.
    pub fn pmcs(self, merge: bool) -> Vec<Pmc> {
        let sampled: BTreeSet<_> = self.data().cells().map(|(cell, _)| (cell.event, cell.cpu)).collect();
        let copies = |(event, _)| {
            let cpus = sampled.iter().filter(|(of, _)| !merge && *of == event);
            let copies: Vec<_> = cpus.map(|&(_, cpu)| Pmc { event, cpu: Some(cpu) }).collect();
            if copies.is_empty() { vec![Pmc::merged(event)] } else { copies }
        };
        self.events().flat_map(copies).collect()
    }

    /// The cost of each stack, over all threads.
    pub fn stacks(self, pmc: Pmc) -> BTreeMap<StackId, Cost> {
        let mut stacks = BTreeMap::<_, Cost>::new();
        for (cell, cost) in self.data().cells() {
            if cell.event == pmc.event && pmc.cpu.is_none_or(|cpu| cpu == cell.cpu) {
                *stacks.entry(cell.stack).or_default() += cost;
            }
        }
        stacks
    }

    pub fn cells(self, event: EventId) -> impl Iterator<Item = (&'a Cell, Cost)> {
        self.data().cells().filter(move |(cell, _)| cell.event == event)
    }

    /// For a format that has room for one number: what that must be, to give an event's true shares.
    pub fn weighting(self, event: EventId) -> Weighting {
        Weighting::exact_for(self.cells(event).map(|(_, cost)| cost))
    }

    /// For an output that counts samples by `row`: a notice for each event of which that misleads.
    pub fn miscount_notices<K: Eq + Hash>(self, row: impl Fn(&Cell) -> K) -> Vec<String> {
        let rows = |id| self.cells(id).map(|(cell, cost)| (row(cell), cost));
        self.events().filter_map(|(id, event)| miscount_notice(event, rows(id))).collect()
    }

    /// The recording's notices. One text may have come under two kinds, since an old log stores none.
    pub fn recorded_notices(self) -> Vec<Text> {
        indexmap::IndexSet::<_>::from_iter(self.about().notices.texts()).into_iter().collect()
    }

    /// What a reader must know of an event's numbers: the notices, and what was lost.
    pub fn notices(self, event: EventId) -> Vec<String> {
        let losses = loss_notices(self.about().event(event), self.tally.counters.quality_of(event, None));
        self.recorded_notices().iter().map(ToString::to_string).chain(losses).collect()
    }
}

pub fn loss_notices(Event { name, .. }: &Event, quality: SampleQuality) -> impl Iterator<Item = String> {
    let lost = (quality.lost > 0).then(|| format!("{} samples of {name} were lost", quality.lost));
    let throttled = (quality.throttled_nanos > 0)
        .then(|| format!("{name} was throttled for {} ms", quality.throttled_nanos.div_ceil(1_000_000)));
    lost.into_iter().chain(throttled)
}

/// For the formats whose readers split a line at its blanks.
fn word(name: &str) -> String {
    name.replace(char::is_whitespace, "_")
}

/// For the formats that call a frame without a symbol by its address, as pmcstat does.
fn name_or_address(label: &Label, tables: &Tables, location: LocationId) -> Text {
    let is_nameless = tables.function_at(location).is_none() && &*label.name == Label::UNKNOWN;
    if is_nameless { format!("{:#x}", tables.address_of(location)).into() } else { label.name.clone() }
}

/// For the formats that show no image beside a name.
fn name_or_image(label: &Label) -> Text {
    match (&*label.name, &*label.image) {
        (Label::UNKNOWN, image) if image != Label::UNKNOWN => format!("[unknown] in {image}").into(),
        _ => label.name.clone(),
    }
}

/// The source of each frame that `Labeller::frames` gives for a location, outermost first.
fn frame_lines(tables: &Tables, location: LocationId) -> impl Iterator<Item = Option<&SourceLine>> {
    let levels = tables.lines_at(location).iter().rev().enumerate();
    let framed = levels.filter(|(depth, line)| *depth == 0 || line.function.is_some());
    framed.map(|(_, line)| Some(line)).chain(std::iter::repeat(None))
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('"', "\\x22"))
}

/// A CSV field. Text that a spreadsheet would run as a formula gets an apostrophe in front.
pub fn csv_text(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    if text.contains([',', '"', ';']) {
        format!("\"{guard}{}\"", text.replace('"', "\"\""))
    } else {
        format!("{guard}{text}")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum TableFormat {
    #[default]
    Text,
    Json,
    Csv,
}
