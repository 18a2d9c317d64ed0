//! The DWARF of the binaries most lately asked about. Sizes are those of its sections.

use crate::image::{Binary, Lines};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// What is kept in case it is needed again, unless the latest file alone is more.
const IDLE_BYTES: usize = 8 << 20;
/// What is kept of the files in recent use, beside the largest: that would be loaded again and again.
const RECENT_BYTES: usize = 128 << 20;
const RECENT: Duration = Duration::from_secs(5);
const MAX_FILES: usize = 32;
/// Longer than a segment, since each asks again for the lines of what still runs.
const LIFE: Duration = Duration::from_secs(70);

struct Loaded {
    binary: Weak<Binary>,
    lines: Option<Lines>,
    /// How many debug files had been fetched.
    fetches: u32,
    used: Instant,
}

impl Loaded {
    fn bytes(&self) -> usize {
        self.lines.as_ref().map_or(0, Lines::bytes)
    }
}

/// The latest first.
#[derive(Default)]
pub struct DwarfCache(Vec<Loaded>);

impl DwarfCache {
    pub fn of(&mut self, binary: &Arc<Binary>) -> Option<&Lines> {
        let known = self.0.iter().position(|known| known.binary.as_ptr() == Arc::as_ptr(binary));
        let fetches = binary.fetches();
        let known = known
            .map(|at| self.0.remove(at))
            .filter(|known| known.fetches == fetches)
            .map(|known| known.lines);
        self.expire(Instant::now());
        let lines = known.unwrap_or_else(|| Lines::load(binary));
        self.0.insert(0, Loaded { binary: Arc::downgrade(binary), lines, fetches, used: Instant::now() });
        self.0[0].lines.as_ref()
    }

    pub fn expire(&mut self, now: Instant) {
        self.0.truncate(MAX_FILES - 1);
        let (mut kept, mut largest) = (0, 0);
        self.0.retain(|loaded| {
            let (age, total) = (now - loaded.used, kept + loaded.bytes());
            let fits = match age < RECENT {
                true => total - largest.max(loaded.bytes()) <= RECENT_BYTES,
                false => age < LIFE && (kept == 0 || total <= IDLE_BYTES),
            };
            if fits {
                (kept, largest) = (total, largest.max(loaded.bytes()));
            }
            fits
        });
    }
}
