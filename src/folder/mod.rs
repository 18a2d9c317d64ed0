//! The daemon's folder: its logs, their places in time, and the limits on them.
//!
//! Others may be able to write to it. So files are reached through its descriptor, and never by a link.

mod name;
mod store;

pub use name::{LogName, STEP_MICROS};
pub use store::{Limits, Store};

use crate::log::Outline;
use crate::model::Time;
use rustix::fs::{Dir, FileType, Mode, OFlags};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;

/// A log is rotated at this size, since its writer's memory grows with it.
pub const MAX_LOG_BYTES: u64 = 16 << 20;

pub struct Folder(File);

/// A log, and its place on the folder's one timeline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Part {
    pub name: LogName,
    /// Microseconds since the Unix epoch. It differs from `name.began` if the clock was set back.
    pub start: u64,
    /// In microseconds. It is too long if the log is cut, or the next was deleted.
    pub length: u64,
}

impl Part {
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.length)
    }

    /// That of the log after it.
    pub fn next_position(&self) -> Time {
        Time(self.name.position.0 + self.length.max(1).next_multiple_of(STEP_MICROS))
    }
}

impl Folder {
    pub fn new(directory: File) -> Self {
        Self(directory)
    }

    /// Oldest first.
    pub fn names(&self) -> io::Result<Vec<LogName>> {
        let mut names = Vec::new();
        for entry in Dir::read_from(&self.0)? {
            let entry = entry?;
            if matches!(entry.file_type(), FileType::RegularFile | FileType::Unknown) {
                names.extend(entry.file_name().to_str().ok().and_then(LogName::parse));
            }
        }
        names.sort_unstable();
        Ok(names)
    }

    /// Oldest first. Only the newest log is read.
    pub fn parts(&self) -> io::Result<Vec<Part>> {
        let names = self.names()?;
        let newest = names.last().and_then(|name| self.read(name).ok());
        Ok(place(&names, newest.map_or(Time(0), |bytes| Outline::of(&bytes).end)))
    }

    fn open_regular(&self, name: &str, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::openat(&self.0, name, flags, Mode::RUSR | Mode::WUSR)?);
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is no regular file")) }
    }

    pub fn open(&self, name: &LogName) -> io::Result<File> {
        self.open_regular(&name.to_string(), OFlags::RDONLY)
    }

    /// All that the log has by now.
    pub fn read(&self, name: &LogName) -> io::Result<Vec<u8>> {
        let (file, mut bytes) = (self.open(name)?, Vec::new());
        let size = file.metadata()?.len().min(4 * MAX_LOG_BYTES);
        bytes.reserve_exact(size as usize);
        file.take(size).read_to_end(&mut bytes).map(|_| bytes)
    }

    /// Opens or creates a file that is to be overwritten in place.
    pub fn open_state(&self, name: &str) -> io::Result<File> {
        let file = self.open_regular(name, OFlags::RDWR | OFlags::CREATE)?;
        let metadata = file.metadata()?;
        let is_ours = metadata.nlink() == 1 && metadata.uid() == rustix::process::geteuid().as_raw();
        if is_ours { Ok(file) } else { Err(io::Error::other("it is another user's, or has a second name")) }
    }
}

/// When each log began. A machine can boot with its clock far behind: if that was put right later, the logs
/// in between follow the earlier ones.
fn beginnings(names: &[LogName]) -> Vec<u64> {
    let (mut times, mut is_behind) = (Vec::<u64>::with_capacity(names.len()), false);
    for (at, name) in names.iter().enumerate() {
        let Some(before) = names[..at].last() else {
            times.push(name.began);
            continue;
        };
        let earliest = |log: &LogName| times[at - 1] + (log.position.0 - before.position.0);
        is_behind = (is_behind || name.run != before.run)
            && name.began < earliest(name)
            && names.last().is_some_and(|newest| newest.began >= earliest(newest));
        times.push(if is_behind { earliest(name) } else { name.began });
    }
    times
}

/// The latest setting of the clock is taken to be right. Logs that would overlap a later one move back.
fn place(names: &[LogName], newest_length: Time) -> Vec<Part> {
    let mut parts = Vec::<Part>::with_capacity(names.len());
    for (&name, began) in names.iter().zip(beginnings(names)).rev() {
        parts.push(match parts.last() {
            None => Part { name, start: began, length: newest_length.0.min(u64::MAX >> 8) },
            Some(next) => {
                let length = next.name.position.0 - name.position.0;
                Part { name, start: began.min(next.start.saturating_sub(length)), length }
            }
        });
    }
    parts.reverse();
    // A clock that was reset to 1970 leaves no room before it.
    for at in 1..parts.len() {
        parts[at].start = parts[at].start.max(parts[at - 1].end());
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of logs that each last 10.
    fn starts(began: &[u64]) -> Vec<u64> {
        let name = |(index, &began)| LogName { position: Time(10 * index as u64), run: 1, began };
        place(&Vec::from_iter(began.iter().enumerate().map(name)), Time(10))
            .iter()
            .map(|part| part.start)
            .collect()
    }

    #[test]
    fn logs_keep_their_order_and_never_overlap_whatever_the_clock_did() {
        assert_eq!(starts(&[100, 110, 500]), [100, 110, 500]);
        assert_eq!(starts(&[20, 100, 110, 70]), [20, 50, 60, 70]);
        assert_eq!(starts(&[100, 110, 3]), [0, 10, 20]);
    }
}
