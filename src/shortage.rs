//! Descriptors or memory that could not be had. Code that reads others' files takes any failure for
//! an absence, on whichever thread, so these are kept here until they can become notices.

use rustix::process::{Resource, getrlimit};
use std::io;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// What a large allocation must leave for the small ones, whose failure would abort.
const SPARE_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub enum Shortage {
    Descriptors = 1,
    SystemDescriptors = 2,
    Memory = 4,
}

static SEEN: AtomicU8 = AtomicU8::new(0);

impl Shortage {
    pub fn record(self) {
        SEEN.fetch_or(self as u8, Relaxed);
    }

    fn notice(self) -> String {
        let cause = match self {
            Self::Descriptors => format!("ulimit -n allows only {} open files", descriptor_limit()),
            Self::SystemDescriptors => "the system has too many open files (sysctl fs.file-max)".to_owned(),
            Self::Memory => "memory ran short (ulimit -v or -d)".to_owned(),
        };
        format!("names, lines or callers may be missing: some files could not be read, as {cause}")
    }
}

pub fn descriptor_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Passes a result on, and records the shortage if one caused its error.
pub fn watch<T>(result: Result<T, impl Into<io::Error>>) -> io::Result<T> {
    result.map_err(Into::into).inspect_err(|error: &io::Error| match error.raw_os_error() {
        Some(libc::EMFILE) => Shortage::Descriptors.record(),
        Some(libc::ENFILE) => Shortage::SystemDescriptors.record(),
        _ if error.kind() == io::ErrorKind::OutOfMemory => Shortage::Memory.record(),
        _ => {}
    })
}

/// To be asked before an allocation whose size a file decides. Libraries make some of those, and abort
/// if they fail.
pub fn has_room_for(bytes: u64) -> bool {
    if bytes < 1 << 20 {
        return true;
    }
    let size = bytes.saturating_add(SPARE_BYTES) as usize;
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the mapping is new, at a place of the kernel's choosing, and is removed without being used.
    let has_room = unsafe {
        let probe = libc::mmap(std::ptr::null_mut(), size, access, flags, -1, 0);
        probe != libc::MAP_FAILED && libc::munmap(probe, size) == 0
    };
    if !has_room {
        Shortage::Memory.record();
    }
    has_room
}

/// One for each kind of shortage that there has been.
pub fn notices() -> impl Iterator<Item = String> {
    let seen = SEEN.load(Relaxed);
    let kinds = [Shortage::Descriptors, Shortage::SystemDescriptors, Shortage::Memory];
    kinds.into_iter().filter(move |&kind| seen & kind as u8 != 0).map(Shortage::notice)
}
