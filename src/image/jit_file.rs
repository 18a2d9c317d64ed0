//! The `perf-PID.map` files in which runtimes list the code that they make.

use super::{Root, Symbol};
use crate::model::{LinkAddress, Pid, Text};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

const PIECE_BYTES: u64 = 64 << 10;
/// The rest of a line would be cut off its name.
const MAX_LINE_BYTES: usize = 2 * Text::MAX_BYTES;

/// A process's map file, followed as it grows.
#[derive(Debug)]
pub struct JitFile {
    root: Root,
    path: PathBuf,
    owner: Option<u32>,
    /// A file last written before this was left by an earlier process with the same pid.
    started: SystemTime,
    file: Option<Arc<File>>,
    /// How much of it has been seen, and where the last whole line of that ends.
    read: u64,
    lines_end: u64,
    /// The time of writing that was last seen, and a checksum of both ends of what has been read.
    modified: Option<SystemTime>,
    ends: Option<u32>,
}

/// The lines that were added to a map file.
pub struct Growth {
    file: Arc<File>,
    /// None if the file has passed the limit.
    range: Option<Range<u64>>,
    pub written: SystemTime,
}

/// Where a line is in its file.
#[derive(Clone, Debug)]
pub(super) struct LinePlace {
    file: Arc<File>,
    offset: u32,
    length: u32,
    /// The file may be written anew.
    name_checksum: u32,
}

impl JitFile {
    pub const MAX_BYTES: u64 = 1 << 30;

    pub fn new(root: Root, inner_pid: Pid, owner: Option<u32>, started: SystemTime) -> Self {
        let path = format!("/tmp/perf-{inner_pid}.map").into();
        Self { root, path, owner, started, file: None, read: 0, lines_end: 0, modified: None, ends: None }
    }

    pub fn exists(&self) -> bool {
        self.file.is_some()
    }

    /// Anyone can write to /tmp, so the file must be the process's own, and no link to another.
    fn open(&self) -> Option<File> {
        let file = self.root.file_but_no_link(&self.path).ok()?;
        let metadata = file.metadata().ok()?;
        let is_own = metadata.uid() == 0 || self.owner.is_none_or(|owner| owner == metadata.uid());
        (is_own && metadata.nlink() == 1 && metadata.modified().ok()? >= self.started).then_some(file)
    }

    /// Java writes its whole map anew each time, into the same file.
    fn checksum_of_ends(&self) -> Option<u32> {
        let (mut piece, mut sum) = (vec![0; self.read.min(4096) as usize], crc32fast::Hasher::new());
        for offset in [0, self.read - piece.len() as u64] {
            self.file.as_ref()?.read_exact_at(&mut piece, offset).ok()?;
            sum.update(&piece);
        }
        Some(sum.finalize())
    }

    /// Quick: the lines that were added since the last call, if any.
    pub fn poll(&mut self) -> Option<Growth> {
        let held = self.file.as_ref().and_then(|file| file.metadata().ok());
        let replaced = held.is_none_or(|held| {
            let was_written = std::mem::replace(&mut self.modified, held.modified().ok()) != self.modified;
            let has_changed = was_written || held.len() != self.read;
            held.nlink() == 0 && held.len() == self.read
                || has_changed && self.checksum_of_ends() != self.ends
        });
        if replaced {
            self.file = Some(self.open()?.into());
            (self.read, self.lines_end) = (0, 0);
            self.ends = self.checksum_of_ends();
        }
        let file = self.file.clone()?;
        let metadata =
            file.metadata().ok().filter(|now| now.len() > self.read && self.read <= Self::MAX_BYTES)?;
        let (size, start, written) = (metadata.len(), self.lines_end, metadata.modified().ok()?);
        let mut tail = vec![0; PIECE_BYTES.min(size - start) as usize];
        let tail_start = size - tail.len() as u64;
        file.read_exact_at(&mut tail, tail_start).ok()?;
        self.read = size;
        self.ends = self.checksum_of_ends();
        self.lines_end = match memchr::memrchr(b'\n', &tail) {
            Some(last) => tail_start + last as u64 + 1,
            None if tail_start == start && size <= Self::MAX_BYTES => return None,
            None => size,
        };
        Some(Growth { file, range: (size <= Self::MAX_BYTES).then_some(start..self.lines_end), written })
    }

    pub fn parse(lines: &[u8]) -> Vec<Symbol> {
        lines.split(|&byte| byte == b'\n').filter_map(parse_line).collect()
    }
}

impl Growth {
    pub fn is_too_large(&self) -> bool {
        self.range.is_none()
    }

    pub fn bytes(&self) -> u64 {
        self.range.as_ref().map_or(u64::MAX, |range| range.end - range.start)
    }

    pub(super) fn ends_with(&self, line: &LinePlace) -> bool {
        self.range.as_ref().is_some_and(|range| range.end == u64::from(line.offset + line.length))
    }

    /// Says whether all could be read. A file that has shrunk is being written anew, which is no failure.
    pub(super) fn for_each_line(&self, mut visit: impl FnMut(Symbol, LinePlace)) -> bool {
        let Some(range) = self.range.clone() else { return false };
        let (mut line, mut line_start) = (Vec::new(), range.start);
        let mut buffer = vec![0; PIECE_BYTES.min(self.bytes()) as usize];
        for mut at in range.clone().step_by(PIECE_BYTES as usize) {
            let piece = &mut buffer[..PIECE_BYTES.min(range.end - at) as usize];
            // Short lines take up to sixteen times their length in the map.
            if !crate::shortage::has_room_for(16 * piece.len() as u64) {
                return false;
            } else if let Err(error) = self.file.read_exact_at(piece, at) {
                return error.kind() == std::io::ErrorKind::UnexpectedEof;
            }
            for part in piece.split_inclusive(|&byte| byte == b'\n') {
                line.extend(&part[..part.len().min(MAX_LINE_BYTES - line.len())]);
                at += part.len() as u64;
                if part.ends_with(b"\n") {
                    if let Some(symbol) = parse_line(&line) {
                        let name_checksum = checksum(symbol.name.as_deref().unwrap_or_default());
                        let (offset, length) = (line_start as u32, (at - line_start) as u32);
                        visit(symbol, LinePlace { file: self.file.clone(), offset, length, name_checksum });
                    }
                    line.clear();
                    line_start = at;
                }
            }
        }
        true
    }
}

impl LinePlace {
    pub fn name(&self) -> Option<Text> {
        let mut line = vec![0; MAX_LINE_BYTES.min(self.length as usize)];
        self.file.read_exact_at(&mut line, self.offset.into()).ok()?;
        parse_line(&line)?.name.filter(|name| self.has_name(name))
    }

    pub fn has_name(&self, name: &str) -> bool {
        checksum(name) == self.name_checksum
    }
}

fn checksum(name: &str) -> u32 {
    crc32fast::hash(name.as_bytes())
}

/// `START SIZE name`, with the numbers in hexadecimal.
fn parse_line(line: &[u8]) -> Option<Symbol> {
    let mut rest = line.trim_ascii();
    let mut number = || {
        let (digits, tail) = rest.split_at(rest.iter().position(u8::is_ascii_whitespace)?);
        rest = tail.trim_ascii_start();
        let digits = str::from_utf8(digits).ok()?;
        u64::from_str_radix(digits.strip_prefix("0x").or(digits.strip_prefix("0X")).unwrap_or(digits), 16)
            .ok()
    };
    Some(Symbol { start: LinkAddress(number()?), size: number()?, name: Some(Text::new(rest)) })
}
