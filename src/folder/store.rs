//! The writing side of a folder: its lock, and the deleting that keeps it within its limits.

use super::{Folder, LogName, MAX_LOG_BYTES, Part};
use crate::failure::{Context, Result, Status, describe};
use crate::log::SYNC;
use crate::model::{Text, Time};
use rustix::fs::{Access, AtFlags, OFlags};
use std::collections::VecDeque;
use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::{path::Path, sync::Arc, time::Duration};

/// Deleting one log then frees only a small part of the folder.
const LEAST_LOGS: u64 = 8;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub keep: Duration,
    pub max_bytes: u64,
}

struct Stored {
    name: LogName,
    bytes: u64,
    /// While it is being written.
    file: Option<File>,
    /// By the daemon's uptime, so that a step of the clock deletes nothing.
    expires: Duration,
}

pub struct Store {
    pub folder: Arc<Folder>,
    /// The daemon's own number, and the position at which it goes on.
    pub run: u32,
    pub position: Time,
    limits: Limits,
    /// Our own, oldest first.
    logs: VecDeque<Stored>,
}

/// The size of a log that a daemon of this user wrote. A crash can leave one empty.
fn own_size(folder: &Folder, name: &LogName) -> Option<u64> {
    let (file, mut head) = (folder.open(name).ok()?, Vec::new());
    let metadata = file.metadata().ok()?;
    file.take(SYNC.len() as u64).read_to_end(&mut head).ok()?;
    (metadata.uid() == rustix::process::geteuid().as_raw() && SYNC.starts_with(&head))
        .then_some(metadata.len())
}

impl Store {
    /// Creates the folder if need be, and holds its lock until we exit. `now` is in microseconds since the epoch.
    pub fn open(path: &Path, limits: Limits, now: u64) -> Result<Self> {
        let shown = Text::of_path(path);
        let attempt = format!("cannot record into {shown}");
        match DirBuilder::new().recursive(true).mode(0o700).create(path) {
            // Opening it gives the better message.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => created.or_fail(Status::CannotWrite, &attempt)?,
        }
        let directory = File::options().read(true).custom_flags(libc::O_DIRECTORY).open(path);
        let directory = directory.or_fail(Status::CannotWrite, &attempt)?;
        rustix::fs::access(path, Access::WRITE_OK).or_fail(Status::CannotWrite, &attempt)?;
        directory.try_lock().map_err(|error| {
            Status::CannotWrite.because(match error {
                TryLockError::WouldBlock => format!("another daemon is recording into {shown}"),
                TryLockError::Error(error) => format!("cannot lock {shown}: {}", describe(&error)),
            })
        })?;
        let folder = Arc::new(Folder::new(directory));
        let parts = folder.parts().or_fail(Status::CannotWrite, &attempt)?;
        let own = parts.iter().filter_map(|part| {
            // One start with a clock that was behind must not make the logs before it look old.
            let own_end = Some(part.name.began + part.length).filter(|&end| end <= now);
            let end = part.end().max(own_end.unwrap_or(0));
            let expires = limits.keep.saturating_sub(Time(now).since(Time(end)));
            Some(Stored { name: part.name, bytes: own_size(&folder, &part.name)?, file: None, expires })
        });
        let logs = own.collect();
        let position = parts.last().map_or(Time(0), Part::next_position);
        let run = parts.last().map_or(1, |last| last.name.run.wrapping_add(1));
        Ok(Self { folder, run, position, limits, logs })
    }

    pub fn is_full(&self, name: &LogName) -> bool {
        let most = MAX_LOG_BYTES.min(self.limits.max_bytes / LEAST_LOGS);
        self.logs.iter().rfind(|log| log.name == *name).is_some_and(|log| log.bytes >= most)
    }

    /// Writes whole blocks, or nothing. The first create the log.
    pub fn append(&mut self, name: &LogName, blocks: &[u8], is_first: bool) -> io::Result<()> {
        let mut total = self.logs.iter().map(|log| log.bytes).fold(blocks.len() as u64, u64::saturating_add);
        while total > self.limits.max_bytes
            && let Some(oldest) = self.logs.pop_front_if(|oldest| oldest.name < *name)
        {
            self.delete(&oldest.name);
            total -= oldest.bytes;
        }
        if is_first {
            let file = self
                .folder
                .open_regular(&name.to_string(), OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
            self.logs.push_back(Stored { name: *name, bytes: 0, file: Some(file), expires: Duration::MAX });
        }
        // A log that waits for its last names may have been deleted meanwhile.
        let Some(Stored { file: Some(file), bytes, .. }) =
            self.logs.iter_mut().rfind(|log| log.name == *name)
        else {
            return Ok(());
        };
        file.write_all_at(blocks, *bytes).inspect_err(|_| _ = file.set_len(*bytes))?;
        *bytes += blocks.len() as u64;
        Ok(())
    }

    pub fn close(&mut self, name: &LogName, uptime: Duration) {
        let Some(at) = self.logs.iter().rposition(|log| log.name == *name) else { return };
        (self.logs[at].file, self.logs[at].expires) = (None, uptime.saturating_add(self.limits.keep));
        if self.logs[at].bytes == 0 {
            self.logs.remove(at);
            self.delete(name);
        }
    }

    pub fn delete_expired(&mut self, uptime: Duration) {
        while let Some(oldest) = self.logs.pop_front_if(|oldest| oldest.expires <= uptime) {
            self.delete(&oldest.name);
        }
    }

    /// The user may have moved it away, or put something else in its place.
    fn delete(&self, name: &LogName) {
        if own_size(&self.folder, name).is_some() {
            _ = rustix::fs::unlinkat(&self.folder.0, name.to_string(), AtFlags::empty());
        }
    }
}
