//! The threads that do the slow part of naming. Lines have their own, so that a large DWARF file
//! never holds up a symbol.

use crate::image::{Binary, Lines};
use crate::resolve::{Background, Done, Job, Work};
use crate::{failure::Result, threads};
use crossbeam_channel::{Receiver, Sender, unbounded};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// DWARF is kept for the binaries most lately asked about, up to this size.
const DWARF_BYTES: usize = 128 << 20;
const DWARF_FILES: usize = 32;
/// Longer than a segment, since each asks again for the lines of what still runs.
const DWARF_LIFE: Duration = Duration::from_secs(70);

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
            let run = move || {
                let mut dwarf = DwarfCache::default();
                jobs.into_iter().try_for_each(|job| results.send(work(job, &mut dwarf)).ok())
            };
            threads::spawn(name, run).map(|_| sender)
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

struct Loaded {
    binary: Weak<Binary>,
    lines: Option<Lines>,
    used: Instant,
}

/// The latest last.
#[derive(Default)]
struct DwarfCache(Vec<Loaded>);

impl DwarfCache {
    fn of(&mut self, binary: &Arc<Binary>) -> Option<&Lines> {
        let known = self.0.iter().position(|known| known.binary.as_ptr() == Arc::as_ptr(binary));
        let known = known.map(|at| self.0.remove(at).lines);
        self.0.retain(|loaded| loaded.used.elapsed() < DWARF_LIFE);
        // The largest is not counted: one huge file in use would else be loaded again and again.
        let is_full = |cache: &Self| {
            let sizes = cache.0.iter().filter_map(|loaded| Some(loaded.lines.as_ref()?.bytes()));
            cache.0.len() >= DWARF_FILES
                || sizes.clone().sum::<usize>() - sizes.max().unwrap_or(0) > DWARF_BYTES
        };
        while is_full(self) {
            self.0.remove(0);
        }
        let lines = known.unwrap_or_else(|| Lines::load(binary));
        self.0.push(Loaded { binary: Arc::downgrade(binary), lines, used: Instant::now() });
        self.0.last()?.lines.as_ref()
    }
}
