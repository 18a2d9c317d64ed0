//! The parts of a perf.data file, and the files of a `perf record --threads` directory.

use super::{CUT, features, session::Session};
use crate::failure::{Context, Result, Status};
use crate::model::NoticeKind;
use crate::source::{Window, bytes::Bytes};
use rustix::fs::{Mode, OFlags};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

const MAX_SECTION_BYTES: u64 = 64 << 20;
const MAX_DIRECTORY_FILES: usize = 8192;
const SECTION_BYTES: u64 = 16;
/// The header up to its table of features, which the oldest files lack.
const BARE_HEADER_BYTES: u64 = 72;

#[derive(Clone, Copy)]
struct Section {
    offset: u64,
    size: u64,
}

impl Section {
    fn parse(bytes: &mut Bytes) -> Option<Self> {
        Some(Self { offset: bytes.u64()?, size: bytes.u64()? })
    }

    fn read(self, file: &File) -> Option<Vec<u8>> {
        let is_inside = self.offset.checked_add(self.size)? <= file.metadata().ok()?.len();
        let mut bytes = (is_inside && self.size <= MAX_SECTION_BYTES).then(|| vec![0; self.size as usize])?;
        file.read_exact_at(&mut bytes, self.offset).ok().map(|()| bytes)
    }
}

struct Header {
    data: Section,
    features: Vec<u64>,
}

impl Header {
    /// Also adds the events to the session.
    fn read(file: &File, session: &mut Session) -> Option<Self> {
        let header = Section { offset: 0, size: BARE_HEADER_BYTES }.read(file)?;
        let mut bytes = Bytes(&header[8..]);
        let (size, entry_bytes) = (bytes.u64()?, bytes.u64().filter(|&size| size > SECTION_BYTES)?);
        let (attrs, data) = (Section::parse(&mut bytes)?, Section::parse(&mut bytes)?);
        for entry in attrs.read(file)?.chunks_exact(entry_bytes as usize) {
            let (attr, ids) = entry.split_at(entry.len() - SECTION_BYTES as usize);
            session.events.add(attr, &Section::parse(&mut Bytes(ids))?.read(file)?, &mut session.timeline)?;
        }
        for entry in Section::parse(&mut bytes)?.read(file).unwrap_or_default().chunks_exact(72) {
            session.events.take_event_type(Bytes(entry), &mut session.timeline);
        }
        let flags =
            Section { offset: BARE_HEADER_BYTES, size: if size > BARE_HEADER_BYTES { 32 } else { 0 } };
        let flags = flags.read(file)?;
        let features =
            (0..flags.len() as u64 * 8).filter(|bit| flags[*bit as usize / 8] >> (bit % 8) & 1 == 1);
        (attrs.size >= entry_bytes).then(|| Self { data, features: features.collect() })
    }

    /// Says whether all were there.
    fn read_features(&self, file: &File, session: &mut Session) -> bool {
        let read = |(index, &feature): (usize, &u64)| {
            let table = self.data.offset.checked_add(self.data.size)?;
            let entry =
                Section { offset: table.checked_add(index as u64 * SECTION_BYTES)?, size: SECTION_BYTES };
            features::take(feature, &Section::parse(&mut Bytes(&entry.read(file)?))?.read(file)?, session)
        };
        let wanted = self.features.iter().enumerate().filter(|(_, feature)| features::is_wanted(**feature));
        wanted.map(read).filter(Option::is_none).count() == 0
    }
}

/// Reads all but the records, and gives a window on those.
pub fn open(mut file: File, is_in_directory: bool, session: &mut Session) -> Result<Window> {
    let damaged = || Status::BadData.because("is a perf.data file whose header is cut or damaged");
    let header = Header::read(&file, session).ok_or_else(damaged)?;
    if header.features.contains(&features::DIRECTORY) && !is_in_directory {
        return Err(Status::BadData.because("is one part of a 'perf record --threads': name its directory"));
    }
    let Section { offset, mut size } = header.data;
    let available = file.metadata().or_fail(Status::NoInput, "cannot be read")?.len().saturating_sub(offset);
    // The size, and all that follows the records, is written last.
    if size == 0 {
        size = available;
        session.end_notice = Some("the recording was not closed".to_owned());
    } else if size > available {
        session.end_notice = Some(CUT.to_owned());
    } else if !header.read_features(&file, session) {
        session.timeline.notice(
            NoticeKind::Damage,
            "the end of the recording is cut or damaged: some names may be missing",
        );
    }
    file.seek(SeekFrom::Start(offset)).map_err(|_| damaged())?;
    Ok(Window::new(file.take(size)))
}

fn member(directory: &File, name: &str) -> rustix::io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    let file = File::from(rustix::fs::openat(directory, name, flags, Mode::empty())?);
    file.metadata().is_ok_and(|metadata| metadata.is_file()).then_some(file).ok_or(rustix::io::Errno::NOENT)
}

/// The file with the header, and those with each ring's records.
pub fn members(directory: &File, session: &mut Session) -> Result<(File, Vec<File>)> {
    let open = |name: &str| match member(directory, name) {
        Err(rustix::io::Errno::NOENT) => Ok(None),
        outcome => outcome
            .map(Some)
            .or_fail(Status::NoInput, format_args!("has a file {name} that cannot be opened")),
    };
    let is_perf =
        |file: &File| Section { offset: 0, size: 8 }.read(file).is_some_and(|head| head == super::MAGIC);
    let main = open("data")?.filter(is_perf).ok_or_else(|| {
        Status::BadData
            .because("is a directory with no daemon's log, and not one of 'perf record --threads': name a recording in it")
    })?;
    let parts = (0..MAX_DIRECTORY_FILES).map(|number| open(&format!("data.{number}")));
    let parts = parts.collect::<Result<Vec<_>>>()?;
    if let Some(gap) =
        parts.iter().position(Option::is_none).filter(|&gap| parts[gap..].iter().any(Option::is_some))
    {
        session.timeline.notice(
            NoticeKind::Damage,
            format!("data.{gap} is missing from the directory, and so are its samples"),
        );
    }
    Ok((main, parts.into_iter().flatten().collect()))
}
