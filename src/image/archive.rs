//! Binaries that are stored inside another file and mapped from there, as Android does with zip files.

use super::{Binary, Contents, Elf, Root};
use crate::model::{CodeRange, FileOffset, Mode, Position, Text};
use std::{ops::Range, path::Path, sync::Arc};

/// A binary that can be mapped starts at a multiple of this.
const PAGE: u64 = 4096;
/// Without a directory, a binary's header is looked for so far before its mapping.
const MAX_SEARCHED_BYTES: u64 = 8 << 20;
const MAX_HEADERS_TRIED: usize = 4;
const MAX_DIRECTORY_BYTES: u64 = 16 << 20;
const ZIP_END_BYTES: u64 = 22;

pub struct Member {
    pub elf: Elf,
    /// What follows the archive's path in its own: `!/` and its name, or `@` and its offset.
    suffix: String,
}

impl Member {
    /// The binary that has segments in a range of the archive.
    pub fn find(archive: &Arc<Contents>, mapped: &Range<u64>) -> Option<Self> {
        let member = |(start, size, suffix)| {
            let elf = Elf::parse(Contents::part(archive, start, size)?)?;
            elf.is_mapped_by(mapped).then_some(Self { elf, suffix })
        };
        let left = archive.size().checked_sub(mapped.start)?;
        zip_entry(archive, mapped.start).and_then(member).or_else(|| {
            let distances = (0..=mapped.start.min(MAX_SEARCHED_BYTES)).step_by(PAGE as usize);
            let headers = distances
                .map(|back| (mapped.start - back, left + back))
                .filter(|&(start, _)| archive.read(start, 4).is_some_and(|magic| magic == b"\x7fELF"));
            headers
                .take(MAX_HEADERS_TRIED)
                .find_map(|(start, size)| member((start, size, format!("@{start:#x}"))))
        })
    }

    /// The paths that the archive of an image would have, if the image is a member.
    pub fn archives(path: &str) -> impl Iterator<Item = &Path> {
        let marks = path.match_indices("!/").take(4).chain(path.rmatch_indices("@0x").take(1));
        marks.map(|(at, _)| Path::new(&path[..at]))
    }

    /// Its locations are offsets in the archive, as those of its mappings are.
    pub fn into_binary(self, archive: &Path, root: Option<Root>) -> Binary {
        let start = self.elf.contents.start();
        let mut binary = Binary::of_elf(self.elf, Mode::User, archive, root);
        binary.image.path = format!("{}{}", binary.image.path, self.suffix).into();
        binary.image.segments.iter_mut().for_each(|segment| segment.offset = segment.offset.plus(start));
        binary
    }
}

impl Elf {
    /// Its segments, with their offsets in the file that is mapped.
    pub fn loads_in_file(&self, only_code: bool) -> impl Iterator<Item = CodeRange> {
        let loads = if only_code { &self.code } else { &self.loads };
        loads.iter().map(|load| CodeRange { offset: load.offset.end_of(self.contents.start()), ..*load })
    }

    /// Whether a range of that file has a part of some segment.
    pub fn is_mapped_by(&self, mapped: &Range<u64>) -> bool {
        self.loads_in_file(false).any(|CodeRange { offset, size, .. }| {
            offset.0 < mapped.end && FileOffset(mapped.start) < offset.end_of(size)
        })
    }
}

fn number(bytes: &[u8], at: usize, size: usize) -> Option<u64> {
    Some(bytes.get(at..at + size)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
}

/// The start, size and suffix of the uncompressed entry of a zip file that holds an offset.
fn zip_entry(archive: &Contents, offset: u64) -> Option<(u64, u64, String)> {
    // A comment of up to 64 KiB follows the end record.
    let tail_start = archive.size().saturating_sub(ZIP_END_BYTES + 0xffff);
    let tail = archive.read(tail_start, archive.size() - tail_start)?;
    let end = memchr::memmem::rfind(&tail, b"PK\x05\x06")?;
    let size = number(&tail, end + 12, 4).filter(|&size| size <= MAX_DIRECTORY_BYTES)?;
    let directory_start = (tail_start + end as u64).checked_sub(size)?;
    // A launcher may have been put in front, which the offsets then leave out.
    let prefix = directory_start.checked_sub(number(&tail, end + 16, 4)?)?;
    let directory = archive.read(directory_start, size)?;
    let mut rest = &directory[..];
    let entries = std::iter::from_fn(|| {
        let name_bytes = number(rest, 28, 2).filter(|_| rest.starts_with(b"PK\x01\x02"))? as usize;
        let entry =
            rest.split_off(..46 + name_bytes + (number(rest, 30, 2)? + number(rest, 32, 2)?) as usize)?;
        Some((prefix + number(entry, 42, 4)?, &entry[..46 + name_bytes]))
    });
    let (header_start, entry) = entries.filter(|&(at, _)| at <= offset).max_by_key(|&(at, _)| at)?;
    let header = archive.read(header_start, 30)?;
    let start = header_start + 30 + number(&header, 26, 2)? + number(&header, 28, 2)?;
    let (method, size) = (number(entry, 10, 2)?, number(entry, 20, 4)?);
    (method == 0 && offset.checked_sub(start)? < size)
        .then(|| (start, size, format!("!/{}", Text::new(&entry[46..]))))
}
