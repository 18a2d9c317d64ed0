//! One file for each format. Each takes the record stream, or a finished profile.

pub mod columns;
pub mod dump;
pub mod folded;
pub mod report;
pub mod stat;

use crate::failure::Result;
use crate::model::{About, Event, EventId, Record};
use crate::profile::{Profile, Tally};
use crate::query::{Data, Filter, Naming, Narrowing, Pmc, Tree};

/// A consumer of the record stream.
pub trait Sink: Send {
    fn take(&mut self, records: &[Record]) -> Result<()>;

    fn finish(self: Box<Self>) -> Result<()>;

    /// The stream has failed, or another sink has. What is of no use in part is left unwritten.
    fn abandon(self: Box<Self>) -> Result<()> {
        Ok(())
    }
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

    pub fn tree(self, pmc: Pmc) -> Tree {
        self.data().tree(pmc, &Narrowing::default(), self.naming)
    }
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
