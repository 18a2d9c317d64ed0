//! The threads that do the slow part of naming. Lines have their own, so that a large DWARF file
//! never holds up a symbol.

use crate::image::{Binary, Lines};
use crate::resolve::{Done, Job};
use crossbeam_channel::{Receiver, Sender, unbounded};
use std::sync::{Arc, Weak};

/// DWARF is kept for the binaries most lately asked about, up to this size.
const DWARF_BYTES: usize = 128 << 20;
const DWARF_FILES: usize = 32;

pub struct Workers {
    symbols: Sender<Job>,
    lines: Sender<Job>,
    pub done: Receiver<Done>,
    /// Symbol tables that are being loaded.
    pub loading: usize,
}

impl Workers {
    pub fn start() -> Self {
        let (results, done) = unbounded();
        let [symbols, lines] = [results.clone(), results].map(|results| {
            let (sender, jobs) = unbounded();
            std::thread::spawn(move || {
                let mut dwarf = DwarfCache::default();
                jobs.into_iter().try_for_each(|job| results.send(work(job, &mut dwarf)).ok())
            });
            sender
        });
        Self { symbols, lines, done, loading: 0 }
    }

    pub fn give(&mut self, job: Job) {
        let is_symbols = matches!(job, Job::LoadSymbols(_));
        self.loading += usize::from(is_symbols);
        _ = if is_symbols { &self.symbols } else { &self.lines }.send(job);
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
            let found =
                sites.into_iter().filter_map(|site| Some((site, lines?.at(site.address(&binary.image)?))));
            let found = found.filter(|(_, lines)| !lines.is_empty()).collect();
            Done::Lines(binary, found)
        }
    }
}

/// The latest last.
#[derive(Default)]
struct DwarfCache(Vec<(Weak<Binary>, Option<Lines>)>);

impl DwarfCache {
    fn of(&mut self, binary: &Arc<Binary>) -> Option<&Lines> {
        let known = self.0.iter().position(|(known, _)| known.as_ptr() == Arc::as_ptr(binary));
        let entry =
            known.map_or_else(|| (Arc::downgrade(binary), Lines::load(binary)), |at| self.0.remove(at));
        // The largest is not counted: one huge file in use would else be loaded again and again.
        let sizes = |cache: &Self| {
            cache.0.iter().filter_map(|(_, lines)| Some(lines.as_ref()?.bytes())).collect::<Vec<_>>()
        };
        while self.0.len() >= DWARF_FILES
            || sizes(self).iter().sum::<usize>() - sizes(self).into_iter().max().unwrap_or(0) > DWARF_BYTES
        {
            self.0.remove(0);
        }
        self.0.push(entry);
        self.0.last()?.1.as_ref()
    }
}
