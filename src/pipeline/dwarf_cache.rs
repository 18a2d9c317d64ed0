//! The DWARF of the binaries most lately asked about. Sizes are those of its sections.

use crate::image::{Binary, Lines};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub struct DwarfBudget {
    /// A binary with more gets no lines.
    file_bytes: usize,
    /// What is kept in case it is needed again, unless the latest file alone is more.
    idle_bytes: usize,
    /// What is kept of the files in recent use, beside the largest: that would be loaded again and again.
    recent_bytes: usize,
}

impl DwarfBudget {
    pub const USUAL: Self = Self { file_bytes: usize::MAX, idle_bytes: 8 << 20, recent_bytes: 128 << 20 };
    /// For a run that nobody watches, and that lasts. At a low rate, a file in use is often idle for seconds.
    pub const SMALL: Self = Self { file_bytes: 12 << 20, idle_bytes: 16 << 20, recent_bytes: 12 << 20 };
}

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

pub struct DwarfCache {
    /// The latest first.
    files: Vec<Loaded>,
    budget: DwarfBudget,
}

impl DwarfCache {
    pub fn new(budget: DwarfBudget) -> Self {
        Self { files: Vec::new(), budget }
    }

    pub fn has_room_for(&self, binary: &Binary) -> bool {
        Lines::expected_bytes(binary) <= self.budget.file_bytes
    }

    pub fn of(&mut self, binary: &Arc<Binary>) -> Option<&Lines> {
        let known = self.files.iter().position(|known| known.binary.as_ptr() == Arc::as_ptr(binary));
        let fetches = binary.fetches();
        let known = known
            .map(|at| self.files.remove(at))
            .filter(|known| known.fetches == fetches)
            .map(|known| known.lines);
        self.expire(Instant::now());
        let lines = known.unwrap_or_else(|| Lines::load(binary));
        self.files.insert(0, Loaded { binary: Arc::downgrade(binary), lines, fetches, used: Instant::now() });
        self.files[0].lines.as_ref()
    }

    pub fn expire(&mut self, now: Instant) {
        self.files.truncate(MAX_FILES - 1);
        let (mut kept, mut largest) = (0, 0);
        self.files.retain(|loaded| {
            let (age, total) = (now - loaded.used, kept + loaded.bytes());
            let fits = match age < RECENT {
                true => total - largest.max(loaded.bytes()) <= self.budget.recent_bytes,
                false => age < LIFE && (kept == 0 || total <= self.budget.idle_bytes),
            };
            if fits {
                (kept, largest) = (total, largest.max(loaded.bytes()));
            }
            fits
        });
    }
}
