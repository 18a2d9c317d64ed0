//! The threads that do the slow part of naming. Lines have their own, so that a large DWARF file
//! never holds up a symbol.

use super::dwarf_cache::DwarfCache;
use crate::resolve::{Background, Done, Job, Work};
use crate::{failure::Result, threads};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, unbounded};
use std::time::{Duration, Instant};

const EXPIRY_INTERVAL: Duration = Duration::from_secs(5);

pub struct Workers {
    symbols: Sender<Job>,
    lines: Sender<Job>,
    pub done: Receiver<Done>,
    /// Symbol tables that are being loaded.
    pub loading: usize,
}

impl Workers {
    pub fn start() -> Result<Self> {
        let (results, done) = unbounded();
        let start = |name| {
            let ((sender, jobs), results) = (unbounded(), results.clone());
            threads::spawn(name, move || serve(&jobs, &results)).map(|_| sender)
        };
        Ok(Self { symbols: start("symbols")?, lines: start("lines")?, done, loading: 0 })
    }

    pub fn give(&mut self, job: Job) {
        let is_symbols = matches!(job, Job::LoadSymbols(_));
        self.loading += usize::from(is_symbols);
        _ = if is_symbols { &self.symbols } else { &self.lines }.send(job);
    }
}

/// A thread for one kind of work that a live run must not wait for.
pub fn background(name: &str) -> Result<Background> {
    let (sender, queue) = unbounded::<Work>();
    threads::spawn(name, move || queue.into_iter().for_each(|work| work()))?;
    Ok(Background::new(sender))
}

fn serve(jobs: &Receiver<Job>, results: &Sender<Done>) -> Option<()> {
    let mut dwarf = DwarfCache::default();
    loop {
        match jobs.recv_timeout(EXPIRY_INTERVAL) {
            Ok(job) => results.send(work(job, &mut dwarf)).ok()?,
            Err(RecvTimeoutError::Timeout) => dwarf.expire(Instant::now()),
            Err(RecvTimeoutError::Disconnected) => return None,
        }
    }
}

fn work(job: Job, dwarf: &mut DwarfCache) -> Done {
    match job {
        Job::LoadSymbols(binary) => {
            binary.load_symbols();
            Done::Symbols(binary)
        }
        Job::FindLines(binary, sites) => {
            let lines = dwarf.of(&binary);
            let found = sites
                .into_iter()
                .filter_map(|site| Some((site, lines?.at(binary.image.instruction_at(site)?))));
            let found = found.filter(|(_, lines)| !lines.is_empty()).collect();
            Done::Lines(binary, found)
        }
    }
}
