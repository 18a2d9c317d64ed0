//! Writing our log: of a stream as it passes, or of a profile's history.

use crate::failure::{Context, Result, Status};
use crate::log::LogWriter;
use crate::model::*;
use crate::output::Sink;
use crate::profile::HistoryCopy;
use std::io::{self, Write};
use std::time::{Duration, Instant};

const FLUSH_INTERVAL: Duration = Duration::from_millis(450);

pub struct Recorder {
    log: LogWriter<Box<dyn Write + Send>>,
    name: String,
    flushed: Option<Instant>,
}

pub fn log_written<T>(outcome: io::Result<T>, name: &str) -> Result<T> {
    outcome
        .or_fail(Status::CannotWrite, format_args!("recording stopped, as the log {name} cannot be written"))
}

impl Recorder {
    /// `out` gets each block in one write.
    pub fn new(out: Box<dyn Write + Send>, name: String) -> Result<Self> {
        Ok(Self { log: log_written(LogWriter::new(out), &name)?, name, flushed: None })
    }
}

impl Sink for Recorder {
    fn take(&mut self, records: &[Record]) -> Result<()> {
        log_written(self.log.write(records), &self.name)?;
        if self.flushed.is_none_or(|flushed| flushed.elapsed() >= FLUSH_INTERVAL) {
            self.flushed = Some(Instant::now());
            log_written(self.log.flush(), &self.name)?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        log_written(self.log.finish().map(drop), &self.name)
    }

    fn abandon(self: Box<Self>) -> Result<()> {
        self.finish()
    }
}

/// Some intervals of a profile as a whole log, and the number of samples in it.
pub fn save_history(history: &HistoryCopy) -> io::Result<(Vec<u8>, u64)> {
    const RECORDS_AT_A_TIME: usize = 4096;
    let (mut log, mut copier, mut samples) = (LogWriter::new(Vec::new())?, Copier::default(), 0);
    let (from, to) = (history.from, history.to);
    history.about.metas().for_each(|meta| copier.out.meta(meta));
    history.gaps.iter().for_each(|gap| copier.out.gap(gap.clone()));
    let mut residents = history.residents.iter().peekable();
    for fact in [Fact::Began(from)].into_iter().chain(history.facts()).chain([Fact::Progress(to)]) {
        samples += u64::from(matches!(fact, Fact::Sample(_)));
        while let Some(&(lifetime, reading)) = residents.next_if(|(_, next)| Some(next.time) <= fact.time()) {
            copier.out.resident(lifetime, reading);
        }
        copier.fact(&history.tables, fact);
        if copier.out.pending() >= RECORDS_AT_A_TIME {
            log.write(&copier.out.take())?;
        }
    }
    log.write(&copier.out.take())?;
    Ok((log.finish()?, samples))
}
