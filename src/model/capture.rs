//! An interpreter's frames that are not on the thread's stack, and so have to be captured beside it.
//!
//! The resolver recognises the interpreter, and the samplers capture. [`Captures`] tells them how.

use super::{HashMap, Pid, Tid};
use std::sync::{Arc, PoisonError, RwLock, Weak};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CapturedFrame {
    /// The address of the function's code object, or 0 for a frame that only marks an entry.
    pub code: u64,
    /// Tells apart the objects that have had that address.
    pub fingerprint: u64,
    pub position: u64,
    /// Whether it is the outermost of the frames that one native call of the interpreter runs.
    pub is_entry: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Captured {
    /// Innermost first.
    pub frames: Vec<CapturedFrame>,
    pub is_whole: bool,
    /// Whether they were read after the sample, while the thread ran on.
    pub is_late: bool,
}

impl Captured {
    pub const MAX_FRAMES: usize = 1024;
}

/// What the BPF program needs to do the same as [`Capture::capture`].
pub type Recipe = [u64; 20];

pub trait Capture: Send + Sync {
    fn recipe(&self) -> Recipe;

    /// The frames that a thread has now.
    fn capture(&self, tid: Tid, stack_pointer: u64) -> Option<Captured>;
}

#[derive(Default)]
struct Registry {
    /// Each with its number, in the order of adding.
    by_pid: HashMap<Pid, (u64, Weak<dyn Capture>)>,
    added: u64,
}

/// Shared between threads. An entry lasts as long as the resolver holds its process.
#[derive(Clone, Default)]
pub struct Captures(Arc<RwLock<Registry>>);

impl Captures {
    pub fn add(&self, pid: Pid, capture: &Arc<dyn Capture>) {
        let mut registry = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let number = registry.added;
        registry.by_pid.retain(|_, (_, capture)| capture.strong_count() > 0);
        registry.by_pid.insert(pid, (number, Arc::downgrade(capture)));
        registry.added += 1;
    }

    pub fn of(&self, pid: Pid) -> Option<Arc<dyn Capture>> {
        self.0.read().ok()?.by_pid.get(&pid)?.1.upgrade()
    }

    /// The processes that were added since the last call with this counter.
    pub fn added(&self, seen: &mut u64) -> Vec<Pid> {
        let registry = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let from = std::mem::replace(seen, registry.added);
        let entries = (from < registry.added).then(|| registry.by_pid.iter()).into_iter().flatten();
        entries.filter(|(_, (number, _))| *number >= from).map(|(&pid, _)| pid).collect()
    }
}
