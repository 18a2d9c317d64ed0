//! Gives each sample with its final names, in memory that does not grow with the number of samples.
//!
//! A name can come segments after its samples. So the first pass keeps only the code and its names,
//! and puts the samples aside in a temporary log. The second reads that, a segment at a time.

use super::{Stream, pump};
use crate::failure::{Context, Result, Status};
use crate::log::{LogReader, LogWriter};
use crate::model::*;
use crate::output::{Batch, Sink};
use crate::profile::SampleQuality;
use std::fs::File;
use std::io::{self, Seek};

const MAX_BATCH: usize = 1 << 16;
const ATTEMPT: &str = "cannot put the samples aside in a temporary file (TMPDIR chooses its place)";

pub struct TwoPass {
    /// No stack, process or thread outlasts its segment.
    catalog: Catalog,
    aside: File,
    /// The events that have samples.
    pub sampled: HashSet<EventId>,
    pub qualities: HashMap<EventId, SampleQuality>,
}

impl TwoPass {
    pub fn first(stream: &mut dyn Stream, mut sinks: Vec<Box<dyn Sink>>) -> Result<Self> {
        let aside = crate::source::unnamed_file().or_fail(Status::System, ATTEMPT)?;
        let log = aside.try_clone().and_then(LogWriter::new).or_fail(Status::System, ATTEMPT)?;
        sinks.push(Box::new(Aside { log, events: Vec::new() }));
        let (catalog, sampled, qualities) = Default::default();
        let mut whole = Self { catalog, aside, sampled, qualities };
        pump(stream, sinks, |delivery| delivery.records.into_iter().for_each(|record| whole.learn(record)))?;
        whole.aside.rewind().or_fail(Status::System, ATTEMPT)?;
        Ok(whole)
    }

    fn learn(&mut self, record: Record) {
        use Definition::{Details, Process, Stack, Thread};
        match record {
            Record::Fact(Fact::Sample(sample)) => _ = self.sampled.insert(sample.event),
            Record::Fact(Fact::Loss(loss)) => {
                *self.qualities.entry(loss.event).or_default() += loss.kind.into()
            }
            Record::Fact(_) | Record::Define(Stack(_) | Process(_) | Thread(_) | Details(..)) => {}
            _ => _ = self.catalog.absorb(record),
        }
    }

    pub fn about(&self) -> &About {
        &self.catalog.about
    }

    pub fn second(self, mut take: impl FnMut(Batch) -> io::Result<()>) -> io::Result<()> {
        let (mut log, mut catalog, mut samples) = (LogReader::new(self.aside), self.catalog, Vec::new());
        let mut give = |catalog: &Catalog, samples: &mut Vec<Sample>| {
            take(Batch { about: &catalog.about, tables: &catalog.tables, samples })?;
            samples.clear();
            io::Result::Ok(())
        };
        while let Some(records) = log.read().map_err(io::Error::other)? {
            for record in records {
                if matches!(record, Record::Restart | Record::Meta(Meta::Host(_)))
                    || samples.len() == MAX_BATCH
                {
                    give(&catalog, &mut samples)?;
                }
                match record {
                    Record::Restart => {
                        catalog.absorb(record);
                        let Tables { stacks, processes, threads, .. } = &mut catalog.tables;
                        (*stacks, *processes, *threads) = Default::default();
                    }
                    // The first pass has the last word on each event.
                    Record::Meta(Meta::Event(..)) => {}
                    // None was put aside, so it is the reader's, and says that samples are missing.
                    Record::Meta(Meta::Notice(notice)) => {
                        return Err(io::Error::other(format!("the temporary file is bad: {notice}")));
                    }
                    _ => {
                        if let Some(Fact::Sample(sample)) = catalog.absorb(record) {
                            samples.push(sample);
                        }
                    }
                }
            }
        }
        give(&catalog, &mut samples)
    }
}

/// Writes the samples, and what their ids stand for.
struct Aside {
    log: LogWriter<File>,
    /// Each segment of a log must define them all. One of joined recordings may have only some.
    events: Vec<Record>,
}

impl Aside {
    fn write(&mut self, record: &Record) -> io::Result<()> {
        use Definition::{Image, Location, Process, Stack, Thread};
        let alone = std::slice::from_ref(record);
        match record {
            Record::Restart => self.log.write(alone).and_then(|()| self.log.write(&self.events)),
            Record::Meta(Meta::Event(id, _)) if id.index() == self.events.len() => {
                self.events.push(record.clone());
                self.log.write(alone)
            }
            Record::Meta(Meta::Host(_))
            | Record::Define(Image(_) | Location(_) | Stack(_) | Process(_) | Thread(_))
            | Record::Fact(Fact::Sample(_)) => self.log.write(alone),
            _ => Ok(()),
        }
    }
}

impl Sink for Aside {
    fn take(&mut self, records: &[Record]) -> Result<()> {
        records.iter().try_for_each(|record| self.write(record)).or_fail(Status::System, ATTEMPT)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.log.finish().map(drop).or_fail(Status::System, ATTEMPT)
    }
}
