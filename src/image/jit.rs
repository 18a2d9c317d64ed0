//! Names for code made at run time, and the `perf-PID.map` files in which runtimes list them.

use super::{Root, Symbol};
use crate::model::{LinkAddress, Pid, Position, Text};
use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::time::SystemTime;

/// How much of a map is read at a time, and in all.
const READ_BYTES: u64 = 4 << 20;
const MAX_FILE_BYTES: u64 = 1 << 30;
const MAX_ENTRIES: usize = 1 << 20;

/// Functions that never overlap. Each has a version, higher than those that were there before.
#[derive(Clone, Debug, Default)]
pub struct JitMap {
    entries: BTreeMap<LinkAddress, (Symbol, u32)>,
    version: u32,
}

impl JitMap {
    /// Adds a function in place of all that it overlaps. One without a name only removes them.
    pub fn put(&mut self, symbol: Symbol) {
        let end = symbol.start.end_of(symbol.size);
        while let Some((&start, (old, _))) = self.entries.range(..end).next_back()
            && start.end_of(old.size) > symbol.start
        {
            self.entries.remove(&start);
        }
        if symbol.name.is_some() && symbol.size > 0 && self.entries.len() < MAX_ENTRIES {
            self.version = self.version.wrapping_add(1).max(1);
            self.entries.insert(symbol.start, (symbol, self.version));
        }
    }

    /// The version of the newest function.
    pub fn version(&self) -> u32 {
        self.version
    }

    pub fn find(&self, address: LinkAddress) -> Option<(&Symbol, u32)> {
        let (start, (symbol, version)) = self.entries.range(..=address).next_back()?;
        address.is_within(*start, symbol.size).then_some((symbol, *version))
    }
}

/// A process's map file, followed as it grows.
#[derive(Debug)]
pub struct JitFile {
    root: Root,
    path: PathBuf,
    owner: Option<u32>,
    /// A file last written before this was left by an earlier process with the same pid.
    started: SystemTime,
    file: Option<File>,
    read: u64,
    unfinished_line: Vec<u8>,
    /// The time of writing that was last seen, and a checksum of both ends of what has been read.
    modified: Option<SystemTime>,
    ends: Option<u32>,
}

impl JitFile {
    pub fn new(root: Root, inner_pid: Pid, owner: Option<u32>, started: SystemTime) -> Self {
        let path = format!("/tmp/perf-{inner_pid}.map").into();
        Self {
            root,
            path,
            owner,
            started,
            file: None,
            read: 0,
            unfinished_line: Vec::new(),
            modified: None,
            ends: None,
        }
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

    /// The entries of the next piece of the file, or `None` if nothing was added to it.
    pub fn read_more(&mut self) -> Option<Vec<Symbol>> {
        let held = self.file.as_ref().and_then(|file| file.metadata().ok());
        let replaced = held.is_none_or(|held| {
            let was_written = std::mem::replace(&mut self.modified, held.modified().ok()) != self.modified;
            let has_changed = was_written || held.len() != self.read;
            held.nlink() == 0 && held.len() == self.read
                || has_changed && self.checksum_of_ends() != self.ends
        });
        if replaced {
            self.file = Some(self.open()?);
            (self.read, self.unfinished_line) = (0, Vec::new());
            self.ends = self.checksum_of_ends();
        }
        let file = self.file.as_ref()?;
        let size = file
            .metadata()
            .ok()?
            .len()
            .min(MAX_FILE_BYTES)
            .checked_sub(self.read)
            .filter(|&size| size > 0)?;
        let mut piece = vec![0; size.min(READ_BYTES) as usize];
        file.read_exact_at(&mut piece, self.read).ok()?;
        self.read += piece.len() as u64;
        self.ends = self.checksum_of_ends();
        let text = [std::mem::take(&mut self.unfinished_line), piece].concat();
        let (lines, rest) = text.split_at(memchr::memrchr(b'\n', &text).map_or(0, |end| end + 1));
        self.unfinished_line = rest[..rest.len().min(Text::MAX_BYTES)].to_vec();
        Some(Self::parse(lines))
    }

    pub fn parse(lines: &[u8]) -> Vec<Symbol> {
        lines.split(|&byte| byte == b'\n').filter_map(parse_line).collect()
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_line_replaces_all_that_it_overlaps() {
        let mut map = JitMap::default();
        let lines = b"100 20 old one\n0x120\t0X20  kept\r\nnonsense\n140 10\n110 8 new\x1b\n";
        JitFile::parse(lines).into_iter().for_each(|symbol| map.put(symbol));
        let name = |address| {
            map.find(LinkAddress(address)).map(|(symbol, _)| symbol.name.clone().unwrap().to_string())
        };
        assert_eq!(
            [0x100, 0x110, 0x13f, 0x140].map(name),
            [None, Some("new\\x1b".into()), Some("kept".into()), None]
        );
    }
}
