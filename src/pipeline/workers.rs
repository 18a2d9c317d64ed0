//! The threads that do the slow part of naming. Lines have their own, so that a large DWARF file
//! never holds up a symbol.

use super::dwarf_cache::{DwarfBudget, DwarfCache};
use crate::debuginfod::Debuginfod;
use crate::resolve::{Background, Done, Job, Work};
use crate::{failure::Result, threads};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, unbounded};
use std::time::{Duration, Instant};

const EXPIRY_INTERVAL: Duration = Duration::from_secs(5);

/// So that one large file does not hold up the others.
const FETCHERS: usize = 3;

pub struct Workers {
    symbols: Sender<Job>,
    lines: Sender<Job>,
    fetches: Sender<Job>,
    pub done: Receiver<Done>,
    /// The jobs of each kind that are not done.
    pub loading: usize,
    pub finding_lines: usize,
    pub fetching: usize,
}

impl Workers {
    pub fn start(budget: DwarfBudget) -> Result<Self> {
        let (results, done) = unbounded();
        let start = |name, count| {
            let (sender, jobs) = unbounded();
            let mut copies = std::iter::repeat_n((jobs, results.clone()), count);
            copies
                .try_for_each(|(jobs, results)| {
                    threads::spawn(name, move || serve(&jobs, &results, budget)).map(drop)
                })
                .map(|()| sender)
        };
        Ok(Self {
            symbols: start("symbols", 1)?,
            lines: start("lines", 1)?,
            fetches: start("debuginfod", Debuginfod::get().map_or(0, |_| FETCHERS))?,
            done,
            loading: 0,
            finding_lines: 0,
            fetching: 0,
        })
    }

    pub fn give(&mut self, job: Job) {
        let (queue, count) = match job {
            Job::LoadSymbols(_) => (&self.symbols, &mut self.loading),
            Job::FindLines(..) => (&self.lines, &mut self.finding_lines),
            Job::Fetch { .. } => (&self.fetches, &mut self.fetching),
        };
        *count += 1;
        _ = queue.send(job);
    }
}

/// A thread for one kind of work that a live run must not wait for.
pub fn background(name: &str) -> Result<Background> {
    let (sender, queue) = unbounded::<Work>();
    threads::spawn(name, move || queue.into_iter().for_each(|work| work()))?;
    Ok(Background::new(sender))
}

fn serve(jobs: &Receiver<Job>, results: &Sender<Done>, budget: DwarfBudget) -> Option<()> {
    let mut dwarf = DwarfCache::new(budget);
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
        Job::Fetch { binary, wants_lines } => {
            Done::Fetched { has_come: binary.fetch_debug_file(wants_lines), binary }
        }
        Job::FindLines(binary, _) if !dwarf.has_room_for(&binary) => Done::NoRoomForLines(binary),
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
