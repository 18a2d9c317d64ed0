//! Opens a recording of any format that we read, and says what any other file is.

use super::completing::Completing;
use super::compression::{Compression, Unpacking};
use super::{Control, Delivery, Opener, Resolving, Stream};
use crate::failure::{Context, Failure, Result, Status};
use crate::image::Root;
use crate::log::{self, LogReader};
use crate::model::{Host, Meta, Raw, RawKind, Record, Text, Time};
use crate::resolve::{RecordedHost, Resolver};
use crate::source::{Hwpmc, PerfData, Source, Tprof, TprofLayout, Window};
use crossbeam_channel::Receiver;
use std::fs::{File, Metadata};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

/// How far into a file the first sound block of a damaged log is looked for.
const SEARCH_BYTES: usize = 16 << 20;
const UNREADABLE: &str = "cannot be read";
const FORMATS: &str = "pmctop reads its own logs, perf.data, and hwpmc and tprof files";

/// First bytes, and what to say of a file that has them.
const WRONG_FILES: [(&[u8], &str); 13] = [
    (b"\x1f\x8b\x08", "is compressed once more: unpack it first"),
    (b"\x28\xb5\x2f\xfd", "is compressed once more: unpack it first"),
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

fn unusable(flag: &str, path: &Path) -> String {
    format!("cannot use {flag} {}", Text::of_path(path))
}

impl Lookup {
    pub(super) fn root(&self) -> Result<Option<Root>> {
        let open = |path| Root::open(path).or_fail(Status::NoInput, unusable("--sysroot", path));
        self.sysroot.as_deref().map(open).transpose()
    }
}

pub struct InputFile {
    pub name: Text,
    pub file: File,
}

enum Format {
    Log(Window),
    Foreign(Box<dyn Source + Send>),
}

/// Where the bytes come from.
enum Origin {
    /// A regular file, which shares its position with the window on it.
    File(File),
    /// A compressed regular file: all there, but only to be read once.
    Packed,
    Stream,
}

struct Recognised {
    format: Format,
    unpacking: Option<Unpacking>,
}

impl<R: Read> Stream for LogReader<R> {
    fn next(&mut self) -> Result<Option<Delivery>> {
        Ok(self.read()?.map(|records| Delivery { records, ..Delivery::default() }))
    }
}

/// Where and how long a recording was made.
#[derive(Default)]
pub struct Extent {
    pub host: Host,
    pub end: Time,
}

impl InputFile {
    fn recognise(self, metadata: &Metadata, event_names: Vec<(u32, Text)>) -> Result<Recognised> {
        let recognised = match metadata.is_dir() {
            true => PerfData::open_directory(&self.file)
                .map(|source| Recognised { format: Format::Foreign(Box::new(source)), unpacking: None }),
            false => unpack_and_recognise(self.file, metadata.is_file(), event_names),
        };
        recognised.map_err(|Failure { status, message }| status.because(format!("{} {message}", self.name)))
    }

    /// Reads it through without naming anything, and gives it back at its start. A stream is put aside first.
    pub fn measure(self) -> Result<(File, Extent)> {
        let (Self { name, mut file }, mut extent) = (self, Extent::default());
        let attempt = format!("cannot read {name}");
        let metadata = |file: &File| file.metadata().or_fail(Status::NoInput, &attempt);
        let is_directory = metadata(&file)?.is_dir();
        if !is_directory && !metadata(&file)?.is_file() {
            file = Window::new(file).spool()?;
        }
        let start = file.stream_position().or_fail(Status::NoInput, &attempt)?;
        let copy = Self { name, file: file.try_clone().or_fail(Status::System, &attempt)? };
        let mut note = |meta: Option<&Meta>, time: Option<Time>| {
            if let Some(Meta::Host(host)) = meta {
                extent.host = Host::clone(host);
            }
            extent.end = extent.end.max(time.unwrap_or_default());
        };
        match copy.recognise(&metadata(&file)?, Vec::new())?.format {
            Format::Log(input) => {
                let mut log = LogReader::new(input);
                while let Some(records) = log.read()? {
                    records.iter().for_each(|record| match record {
                        Record::Meta(meta) => note(Some(meta), None),
                        Record::Fact(fact) => note(None, fact.time()),
                        _ => {}
                    });
                }
            }
            Format::Foreign(mut source) => loop {
                let mut raws = Vec::new();
                let has_more = source.read(&mut raws)?;
                for Raw { nanos, kind } in &raws {
                    note(
                        if let RawKind::Meta(meta) = kind { Some(meta) } else { None },
                        Some((*nanos).into()),
                    );
                }
                if !has_more {
                    break;
                }
            },
        }
        file.seek(SeekFrom::Start(start)).or_fail(Status::NoInput, &attempt)?;
        Ok((file, extent))
    }

    pub fn open(self, lookup: Lookup, controls: Receiver<Control>) -> Result<Opener> {
        let root = lookup.root()?;
        let Lookup { kallsyms, kernel_dir, event_names, with_lines, .. } = lookup;
        if let Some(path) = &kallsyms {
            path.metadata().or_fail(Status::NoInput, unusable("--kallsyms", path))?;
        }
        if let Some(path) = kernel_dir.as_ref().filter(|_| root.is_none()) {
            path.metadata().or_fail(Status::NoInput, unusable("-k", path))?;
        }
        let metadata =
            self.file.metadata().or_fail(Status::NoInput, format_args!("cannot read {}", self.name))?;
        let Recognised { format, unpacking } = self.recognise(&metadata, event_names)?;
        let ended = metadata.modified().ok().filter(|_| metadata.is_file() || metadata.is_dir());
        Ok(Box::new(move || {
            let stream: Box<dyn Stream> = match format {
                Format::Log(input) => Completing::wrap(Box::new(LogReader::new(input)), root, with_lines),
                Format::Foreign(source) => {
                    let host = Box::new(RecordedHost::new(root, kallsyms, kernel_dir, ended));
                    let mut resolver = Resolver::new(host, with_lines);
                    // Each segment defines and names everything again. `filter` cuts its log anew.
                    resolver.output().has_long_segments = true;
                    Box::new(Resolving::new(source, resolver, controls)?)
                }
            };
            Ok(match unpacking {
                Some(unpacking) => unpacking.watch(stream),
                None => stream,
            })
        }))
    }
}

/// A failure's message lacks its subject, the name of the input.
fn unpack_and_recognise(file: File, is_regular: bool, event_names: Vec<(u32, Text)>) -> Result<Recognised> {
    let seekable = is_regular.then(|| file.try_clone()).transpose().or_fail(Status::System, UNREADABLE)?;
    let mut input = Window::new(file);
    let Some(compression) = Compression::of(input.fill(log::SYNC.len())) else {
        let format = recognise(input, seekable.map_or(Origin::Stream, Origin::File), event_names)?;
        return Ok(Recognised { format, unpacking: None });
    };
    let (input, unpacking) = compression.unpack(input).or_fail(Status::System, UNREADABLE)?;
    let program = unpacking.program;
    match recognise(input, if is_regular { Origin::Packed } else { Origin::Stream }, event_names) {
        Ok(format) => Ok(Recognised { format, unpacking: Some(unpacking) }),
        Err(failure) => Err(match unpacking.error() {
            Some(cause) => {
                Status::BadData.because(format!("is {program} data that cannot be unpacked: {cause}"))
            }
            None => failure.status.because(format!("(unpacked with {program}) {failure}")),
        }),
    }
}

fn recognise(mut input: Window, origin: Origin, event_names: Vec<(u32, Text)>) -> Result<Format> {
    // No more than it takes, as a live stream may be slow to give more.
    let head = input.fill(log::SYNC.len());
    if head.starts_with(&log::SYNC) {
        return Ok(Format::Log(input));
    } else if Hwpmc::recognises(head) {
        let is_stream = matches!(origin, Origin::Stream);
        return Ok(Format::Foreign(Box::new(Hwpmc::open(input, is_stream, event_names)?)));
    }
    let is_perf = PerfData::recognises(head);
    let mut layouts = if is_perf { Vec::new() } else { TprofLayout::candidates(&mut input) };
    let seekable = match origin {
        Origin::File(file) => Some(file),
        // These two are not read just once from start to end.
        Origin::Packed if is_perf || !layouts.is_empty() => {
            let file = input.spool()?;
            input = Window::new(file.try_clone().or_fail(Status::System, UNREADABLE)?);
            Some(file)
        }
        Origin::Packed | Origin::Stream => None,
    };
    if is_perf {
        return Ok(Format::Foreign(Box::new(PerfData::open(input, seekable)?)));
    }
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
