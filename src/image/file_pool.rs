//! Keeps the open binaries within the limit on descriptors. Those unused for longest are closed, if
//! their path still leads to them, and are opened again when needed.

use super::open_regular;
use crate::shortage::{self, Shortage};
use std::fs::{self, File, Metadata};
use std::os::{fd::AsRawFd, unix::fs::MetadataExt};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, Weak};

/// The files that are open and may be closed.
static POOL: Mutex<Vec<Weak<PooledFile>>> = Mutex::new(Vec::new());
static USES: AtomicU64 = AtomicU64::new(0);

/// Half of the descriptors that were free at the first use. The rest are for events, maps and `/proc`.
static CAPACITY: LazyLock<usize> = LazyLock::new(|| {
    let in_use = fs::read_dir("/proc/self/fd").map_or(usize::MAX, Iterator::count);
    (shortage::descriptor_limit() as usize).saturating_sub(in_use) / 2
});

#[derive(Debug)]
pub struct PooledFile {
    state: Mutex<State>,
    last_use: AtomicU64,
}

#[derive(Clone, Debug)]
enum State {
    Open(Arc<File>),
    Closed(PathBuf, Inode),
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Inode {
    device: u64,
    number: u64,
}

fn inode(metadata: std::io::Result<Metadata>) -> Option<Inode> {
    metadata.ok().map(|metadata| Inode { device: metadata.dev(), number: metadata.ino() })
}

impl PooledFile {
    pub fn new(file: File) -> Arc<Self> {
        let state = State::Open(file.into()).into();
        let pooled = Arc::new(Self { state, last_use: USES.fetch_add(1, Relaxed).into() });
        pooled.admit();
        pooled
    }

    pub fn get(self: &Arc<Self>) -> Option<Arc<File>> {
        self.last_use.store(USES.fetch_add(1, Relaxed), Relaxed);
        let state = self.state.lock().ok()?.clone();
        let (path, wanted) = match state {
            State::Open(file) => return Some(file),
            State::Closed(path, inode) => (path, inode),
        };
        let Some(file) = open_regular(&path).ok().filter(|file| inode(file.metadata()) == Some(wanted))
        else {
            // But for the limit it would have stayed open.
            Shortage::Descriptors.record();
            return None;
        };
        let file = Arc::new(file);
        *self.state.lock().ok()? = State::Open(file.clone());
        self.admit();
        Some(file)
    }

    fn admit(self: &Arc<Self>) {
        let Ok(mut pool) = POOL.lock() else { return };
        if pool.len() >= pool.capacity().min(*CAPACITY) {
            pool.retain(|file| file.strong_count() > 0);
        }
        while pool.len() >= *CAPACITY {
            let last_use = |at: &usize| pool[*at].upgrade().map(|file| file.last_use.load(Relaxed));
            let Some(oldest) = (0..pool.len()).min_by_key(last_use) else { break };
            if let Some(file) = pool.swap_remove(oldest).upgrade() {
                file.close();
            }
        }
        pool.push(Arc::downgrade(self));
    }

    /// A file that was deleted, or is in a container, stays open.
    fn close(&self) {
        if let Ok(mut state) = self.state.lock()
            && let State::Open(file) = &*state
            && let Ok(path) = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))
            && let Some(held) = inode(file.metadata())
            && inode(fs::metadata(&path)) == Some(held)
        {
            *state = State::Closed(path, held);
        }
    }
}
