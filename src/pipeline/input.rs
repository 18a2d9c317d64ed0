//! Opens a recording of any format that we read, and says what any other file is.

use super::{Control, Delivery, Opener, Resolving, Stream};
use crate::failure::{Context, Failure, Result, Status};
use crate::image::Root;
use crate::log::{self, LogReader};
use crate::model::Text;
use crate::resolve::{RecordedHost, Resolver};
use crate::source::{Hwpmc, PerfData, Source, Tprof, TprofLayout, Window};
use crossbeam_channel::Receiver;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

/// How far into a file the first sound block of a damaged log is looked for.
const SEARCH_BYTES: usize = 16 << 20;
const FORMATS: &str = "pmctop reads its own logs, perf.data, and hwpmc and tprof files";

/// First bytes, and what to say of a file that has them.
const WRONG_FILES: [(&[u8], &str); 13] = [
    (b"\x1f\x8b", "is compressed with gzip: unpack it first, or pipe it in from zcat"),
    (b"\x28\xb5\x2f\xfd", "is compressed with zstd: unpack it first, or pipe it in from zstdcat"),
    (b"\xfd7zXZ\0", "is compressed with xz: unpack it first, or pipe it in from xzcat"),
    (b"BZh", "is compressed with bzip2: unpack it first, or pipe it in from bzcat"),
    (b"PK\x03\x04", "is a zip archive: unpack it, and name the recording in it"),
    (b"\x7fELF", "is an ELF file and no recording: to profile a program, use pmctop -- PROGRAM"),
    (b"gmon", "is a gmon file, which has no samples: read it with gprof"),
    (b"DTiJ", "is a jitdump file: join it to its recording with 'perf inject --jit'"),
    (b"SIMPLEPERF", "is a simpleperf report: name the perf.data that it was made from"),
    (b"2ELIFREP", "is a perf.data file of a big-endian machine, which pmctop cannot read: use perf report"),
    (b"PERFFILE", "is a perf.data file of the first format, which pmctop cannot read: use perf report"),
    (b"\xee\x03\0", "is a hwpmc log of a big-endian machine, which pmctop cannot read: use pmcstat -R"),
    (b"\xee\x02\0", "is a hwpmc log of a big-endian machine, which pmctop cannot read: use pmcstat -R"),
];

/// Where the names for another tool's recording come from.
#[derive(Clone, Debug, Default)]
pub struct Lookup {
    pub sysroot: Option<PathBuf>,
    pub kallsyms: Option<PathBuf>,
    pub kernel_dir: Option<PathBuf>,
    /// For the event codes of a hwpmc log.
    pub event_names: Vec<(u32, Text)>,
    pub with_lines: bool,
}

pub struct InputFile {
    pub name: Text,
    pub file: File,
}

enum Format {
    Log(Window),
    Foreign(Box<dyn Source + Send>),
}

impl<R: Read> Stream for LogReader<R> {
    fn next(&mut self) -> Result<Option<Delivery>> {
        Ok(self.read()?.map(|records| Delivery { records, ..Delivery::default() }))
    }
}

impl InputFile {
    pub fn open(self, lookup: Lookup, controls: Receiver<Control>) -> Result<Opener> {
        let Lookup { sysroot, kallsyms, kernel_dir, event_names, with_lines } = lookup;
        let unusable = |flag, path| format!("cannot use {flag} {}", Text::of_path(path));
        let root = sysroot
            .as_ref()
            .map(|path| Root::open(path).or_fail(Status::NoInput, unusable("--sysroot", path)));
        let root = root.transpose()?;
        if let Some(path) = &kallsyms {
            path.metadata().or_fail(Status::NoInput, unusable("--kallsyms", path))?;
        }
        if let Some(path) = kernel_dir.as_ref().filter(|_| root.is_none()) {
            path.metadata().or_fail(Status::NoInput, unusable("-k", path))?;
        }
        let metadata =
            self.file.metadata().or_fail(Status::NoInput, format_args!("cannot read {}", self.name))?;
        let format = match metadata.is_dir() {
            true => PerfData::open_directory(&self.file).map(|source| Format::Foreign(Box::new(source))),
            false => recognise(self.file, metadata.is_file(), event_names),
        };
        let ended = metadata.modified().ok().filter(|_| metadata.is_file() || metadata.is_dir());
        Ok(
            match format
                .map_err(|Failure { status, message }| status.because(format!("{} {message}", self.name)))?
            {
                Format::Log(input) => Box::new(move || Ok(Box::new(LogReader::new(input)))),
                Format::Foreign(source) => Box::new(move || {
                    let host = Box::new(RecordedHost::new(root, kallsyms, kernel_dir, ended));
                    Ok(Box::new(Resolving::new(source, Resolver::new(host, with_lines), controls)?))
                }),
            },
        )
    }
}

/// A failure's message lacks its subject, the name of the input.
fn recognise(file: File, is_regular: bool, event_names: Vec<(u32, Text)>) -> Result<Format> {
    const UNREADABLE: &str = "cannot be read";
    let seekable = is_regular.then(|| file.try_clone()).transpose().or_fail(Status::System, UNREADABLE)?;
    let mut input = Window::new(file);
    // No more than it takes, as a live stream may be slow to give more.
    let head = input.fill(log::SYNC.len());
    if head.starts_with(&log::SYNC) {
        return Ok(Format::Log(input));
    } else if PerfData::recognises(head) {
        return Ok(Format::Foreign(Box::new(PerfData::open(input, seekable)?)));
    } else if Hwpmc::recognises(head) {
        return Ok(Format::Foreign(Box::new(Hwpmc::open(input, !is_regular, event_names)?)));
    }
    let mut layouts = TprofLayout::candidates(&mut input);
    if let Some(mut file) = seekable.filter(|_| !layouts.is_empty()) {
        let mut check = || {
            let position = file.stream_position()?;
            file.seek(SeekFrom::Current(-(input.ready().len() as i64)))?;
            TprofLayout::narrow(&mut layouts, Window::new(file.try_clone()?));
            file.seek(SeekFrom::Start(position))
        };
        check().or_fail(Status::NoInput, UNREADABLE)?;
    }
    if let Some(&layout) = layouts.first() {
        return Ok(Format::Foreign(Box::new(Tprof::new(input, layout))));
    }
    input.error.take().map_or(Ok(()), Err).or_fail(Status::NoInput, UNREADABLE)?;
    let head = input.ready();
    if let Some((_, what)) = WRONG_FILES.iter().find(|(magic, _)| head.starts_with(magic)) {
        return Err(Status::BadData.because(*what));
    } else if head.get(257..262) == Some(b"ustar") {
        return Err(Status::BadData.because("is a tar archive: unpack it, and name the recording in it"));
    } else if log::has_block(input.fill(SEARCH_BYTES)) {
        return Ok(Format::Log(input));
    }
    Err(Status::BadData.because(match input.ready() {
        [] => "is empty: nothing was recorded into it".to_owned(),
        head if is_text(head) => format!("is text and no recording: {FORMATS}"),
        _ => format!("is in no known format: {FORMATS}"),
    }))
}

fn is_text(bytes: &[u8]) -> bool {
    let head = &bytes[..bytes.len().min(4096)];
    let is_utf8 = str::from_utf8(head).map_or_else(|error| error.error_len().is_none(), |_| true);
    is_utf8 && head.iter().all(|&byte| byte >= b' ' || byte.is_ascii_whitespace() || byte == 0x1b)
}
