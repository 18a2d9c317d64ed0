//! Writing our log: of a stream as it passes, or of a profile's history.

use crate::failure::{Context, Result, Status};
use crate::log::LogWriter;
use crate::model::*;
use crate::output::Sink;
use crate::profile::HistoryCopy;
use crossbeam_channel::Sender;
use std::io::{self, Write};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const FLUSH_INTERVAL: Duration = Duration::from_millis(450);
/// Over half an hour of blocks. Only then does a stalled disk hold up the pipeline.
const BLOCKS_IN_FLIGHT: usize = 4096;

/// Hands blocks to a thread, so that a slow disk delays nothing else.
struct Background {
    blocks: Option<Sender<Vec<u8>>>,
    writer: Option<JoinHandle<io::Result<()>>>,
}

impl Background {
    fn new(mut out: Box<dyn Write + Send>) -> Self {
        let (blocks, queue) = crossbeam_channel::bounded::<Vec<u8>>(BLOCKS_IN_FLIGHT);
        let writer = thread::spawn(move || {
            queue.into_iter().try_for_each(|block| out.write_all(&block).and_then(|()| out.flush()))
        });
        Self { blocks: Some(blocks), writer: Some(writer) }
    }

    fn close(&mut self) -> io::Result<()> {
        self.blocks = None;
        self.writer.take().map_or(Ok(()), |writer| writer.join().expect("writing does not panic"))
    }
}

impl Write for Background {
    fn write(&mut self, block: &[u8]) -> io::Result<usize> {
        if self.blocks.as_ref().is_none_or(|blocks| blocks.send(block.to_vec()).is_err()) {
            self.close()?;
        }
        Ok(block.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Recorder {
    log: LogWriter<Background>,
    name: String,
    flushed: Option<Instant>,
}

fn written<T>(outcome: io::Result<T>, name: &str) -> Result<T> {
    outcome
        .or_fail(Status::CannotWrite, format_args!("recording stopped, as the log {name} cannot be written"))
}

impl Recorder {
    pub fn new(out: Box<dyn Write + Send>, name: String) -> Result<Self> {
        Ok(Self { log: written(LogWriter::new(Background::new(out)), &name)?, name, flushed: None })
    }
}

impl Sink for Recorder {
    fn take(&mut self, records: &[Record]) -> Result<()> {
        written(self.log.write(records), &self.name)?;
        if self.flushed.is_none_or(|flushed| flushed.elapsed() >= FLUSH_INTERVAL) {
            self.flushed = Some(Instant::now());
            written(self.log.flush(), &self.name)?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        written(self.log.finish().and_then(|mut out| out.close()), &self.name)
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
    for fact in [Fact::Began(from)].into_iter().chain(history.facts()).chain([Fact::Progress(to)]) {
        samples += u64::from(matches!(fact, Fact::Sample(_)));
        copier.fact(&history.tables, fact);
        if copier.out.pending() >= RECORDS_AT_A_TIME {
            log.write(&copier.out.take())?;
        }
    }
    log.write(&copier.out.take())?;
    Ok((log.finish()?, samples))
}
