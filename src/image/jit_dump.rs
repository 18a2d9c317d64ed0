//! The `jit-PID.dump` files in which runtimes describe their code, in perf's format "jitdump".
//! Names, lines and code stay in the file until they are wanted.

use crate::model::{Address, HashMap, Pid, Position, Text};
use object::{Endian, Endianness};
use std::cell::{Cell, RefCell};
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::{path::Path, rc::Rc};

const HEADER_BYTES: usize = 40;
const HAS_CPU_TIMESTAMPS: u64 = 1;
const LOAD: u32 = 0;
const MOVE: u32 = 1;
const DEBUG_INFO: u32 = 2;
/// Up to the name, and up to the entries.
const LOAD_BYTES: usize = 56;
const DEBUG_INFO_BYTES: usize = 32;
/// Enough of any record for its fields and a name.
const HEAD_BYTES: usize = LOAD_BYTES + 2 * Text::MAX_BYTES;
const PIECE_BYTES: usize = 64 << 10;
const MAX_DEBUG_INFO_BYTES: u32 = 1 << 20;
const MAX_CACHED_BYTES: usize = 2 << 20;
const MAX_WAITING_DEBUG_INFOS: usize = 4096;
/// V8 and LLVM add this to the addresses of lines, as perf puts the code behind an ELF header.
const LINE_SHIFT: u64 = 0x40;

struct DumpFile {
    file: File,
    header: [u8; HEADER_BYTES],
    endian: Endianness,
    /// Whether some line was too near its function's start to have been shifted.
    has_exact_lines: Cell<bool>,
    /// The bytes that were read lately, and where they start.
    piece: RefCell<(u64, Vec<u8>)>,
    /// The records of lines that were read lately, by their offset, and the sum of their sizes.
    debug_infos: RefCell<(HashMap<u64, Vec<u8>>, usize)>,
}

/// A place in a dump, which is followed as it grows.
#[derive(Clone)]
pub struct JitDump {
    file: Rc<DumpFile>,
    at: u64,
    size: u64,
    /// By the address of the code that is yet to be loaded.
    debug_infos: HashMap<u64, (u64, u32)>,
}

#[derive(Clone)]
pub struct DumpRecord {
    /// Usually by `CLOCK_MONOTONIC`.
    pub nanos: u64,
    /// Absent in a record that places no code.
    pub change: Option<CodeChange>,
}

#[derive(Clone)]
pub struct CodeChange {
    pub pid: Pid,
    pub start: Address,
    pub size: u64,
    pub source: CodeSource,
}

#[derive(Clone)]
pub enum CodeSource {
    Loaded(DumpedCode),
    MovedFrom(Address),
    /// The file ends before it says.
    Lost,
}

/// Where a function is described.
#[derive(Clone)]
pub struct DumpedCode {
    file: Rc<DumpFile>,
    offset: u64,
    record_bytes: u32,
    /// Of the fields and the name, since the file may be written anew.
    checksum: u32,
    /// Its offset and size.
    debug_info: Option<(u64, u32)>,
}

impl DumpFile {
    fn u32(&self, bytes: &[u8], at: usize) -> Option<u32> {
        Some(self.endian.read_u32(*bytes.get(at..)?.first_chunk()?))
    }

    fn u64(&self, bytes: &[u8], at: usize) -> Option<u64> {
        Some(self.endian.read_u64(*bytes.get(at..)?.first_chunk()?))
    }

    fn read(&self, offset: u64, size: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; size];
        self.file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    }
}

fn string(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

fn fields_and_name(load: &[u8]) -> Option<&[u8]> {
    Some(&load[..LOAD_BYTES + string(load.get(LOAD_BYTES..)?).len()])
}

impl JitDump {
    pub const MAX_BYTES: u64 = 4 << 30;

    pub fn is_named_so(path: &Path) -> bool {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        name.starts_with("jit-") && name.ends_with(".dump")
    }

    /// Gives the file back if it has no header, which may be yet to come.
    pub fn open(file: File) -> Result<Self, File> {
        let mut header = [0; HEADER_BYTES];
        let endian = match (file.read_exact_at(&mut header, 0), &header[..4]) {
            (Ok(()), b"DTiJ") => Endianness::Little,
            (Ok(()), b"JiTD") => Endianness::Big,
            _ => return Err(file),
        };
        let (has_exact_lines, piece, debug_infos) = Default::default();
        let file = Rc::new(DumpFile { file, header, endian, has_exact_lines, piece, debug_infos });
        let at = file.u32(&header, 8).unwrap_or(0).max(HEADER_BYTES as u32).into();
        Ok(Self { file, at, size: 0, debug_infos: HashMap::default() })
    }

    pub fn pid(&self) -> Pid {
        Pid(self.file.u32(&self.file.header, 20).unwrap_or(0) as i32)
    }

    pub fn has_cpu_timestamps(&self) -> bool {
        self.file.u64(&self.file.header, 32).is_some_and(|flags| flags & HAS_CPU_TIMESTAMPS != 0)
    }

    pub fn is_in(&self, file: &File) -> bool {
        let inode = |file: &File| file.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
        inode(file) == inode(&self.file.file)
    }

    /// Takes in the file's growth. False if it has been written anew.
    pub fn poll(&mut self) -> bool {
        self.file.piece.take();
        self.size = self.file.file.metadata().map_or(0, |metadata| metadata.len());
        self.size >= self.at && self.file.read(0, HEADER_BYTES).is_some_and(|now| now == self.file.header)
    }

    pub fn is_past_limit(&self) -> bool {
        self.at > Self::MAX_BYTES
    }

    /// The next record, if all of it has been written or `is_complete` says that no more will be.
    pub fn read(&mut self, is_complete: bool) -> Option<DumpRecord> {
        let (file, left) = (&self.file, self.size.checked_sub(self.at).filter(|_| !self.is_past_limit())?);
        let (piece_start, piece) = &mut *file.piece.borrow_mut();
        if self.at < *piece_start || self.at + left.min(HEAD_BYTES as u64) > *piece_start + piece.len() as u64
        {
            (*piece_start, *piece) = (self.at, file.read(self.at, left.min(PIECE_BYTES as u64) as usize)?);
        }
        let head = &piece[(self.at - *piece_start) as usize..];
        let record_bytes = file.u32(head, 4).filter(|&size| size >= 16)?;
        let is_torn = u64::from(record_bytes) > left;
        (is_complete || !is_torn).then_some(())?;
        let record_bytes = left.min(record_bytes.into()) as u32;
        let head = head.get(..HEAD_BYTES.min(record_bytes as usize))?;
        let (kind, nanos, offset) = (file.u32(head, 0)?, file.u64(head, 8)?, self.at);
        self.at += u64::from(record_bytes);
        let word = |index: usize| file.u64(head, 16 + 8 * index);
        let mut change = || {
            let (start, size, source) = match kind {
                LOAD if is_torn => (word(2)?, word(3)?, CodeSource::Lost),
                LOAD => {
                    let checksum = crc32fast::hash(fields_and_name(head)?);
                    let debug_info = self.debug_infos.remove(&word(2)?);
                    let code = DumpedCode { file: file.clone(), offset, record_bytes, checksum, debug_info };
                    (word(2)?, word(3)?, CodeSource::Loaded(code))
                }
                MOVE => (word(3)?, word(4)?, CodeSource::MovedFrom(Address(word(2)?))),
                DEBUG_INFO if word(1)? > 0 && record_bytes <= MAX_DEBUG_INFO_BYTES => {
                    if word(2)?.wrapping_sub(word(0)?) < LINE_SHIFT {
                        file.has_exact_lines.set(true);
                    }
                    if self.debug_infos.len() >= MAX_WAITING_DEBUG_INFOS {
                        self.debug_infos.clear();
                    }
                    self.debug_infos.insert(word(0)?, (offset, record_bytes));
                    return None;
                }
                _ => return None,
            };
            Some(CodeChange { pid: Pid(file.u32(head, 16)? as i32), start: Address(start), size, source })
        };
        Some(DumpRecord { nanos, change: change() })
    }
}

impl DumpedCode {
    fn head(&self) -> Option<Vec<u8>> {
        let head = self.file.read(self.offset, HEAD_BYTES.min(self.record_bytes as usize))?;
        fields_and_name(&head).filter(|head| crc32fast::hash(head) == self.checksum).map(<[u8]>::to_vec)
    }

    pub fn name(&self) -> Option<Text> {
        Some(Text::new(&self.head()?[LOAD_BYTES..])).filter(|name| !name.is_empty())
    }

    /// Up to so many of the first bytes of the code, if the record has it.
    pub fn code(&self, most: u64) -> Option<Vec<u8>> {
        let head = self.head()?;
        let (start, size) = (head.len() as u64 + 1, self.file.u64(&head, 40)?);
        (start.checked_add(size)? <= self.record_bytes.into()).then_some(())?;
        self.file.read(self.offset + start, size.min(most) as usize)
    }

    /// The source file and line of the code so far into a function of that size.
    pub fn line(&self, within: u64, code_bytes: u64) -> Option<(Text, u32)> {
        let (file, (offset, size)) = (&self.file, self.debug_info?);
        let (cached, cached_bytes) = &mut *file.debug_infos.borrow_mut();
        if !cached.contains_key(&offset) {
            if *cached_bytes > MAX_CACHED_BYTES {
                (*cached, *cached_bytes) = Default::default();
            }
            cached.insert(offset, file.read(offset, size as usize)?);
            *cached_bytes += size as usize;
        }
        let record = &cached[&offset];
        let shift = if file.has_exact_lines.get() { 0 } else { LINE_SHIFT };
        let start = Address(file.u64(record, 16)?).plus(shift);
        let (mut rest, mut path) = (record.get(DEBUG_INFO_BYTES..)?, &[][..]);
        let entries = (0..file.u64(record, 24)?).map(|_| {
            let (address, line, name) = (file.u64(rest, 0)?, file.u32(rest, 8)?, string(rest.get(16..)?));
            rest = rest.get(16 + name.len() + 1..)?;
            // That stands for the file of the entry before.
            path = if name == b"\xff" { path } else { name };
            Some((Address(address).bytes_from(start), path, line)).filter(|entry| entry.0 <= code_bytes)
        });
        // Node 20 sometimes writes freed memory for the files' names, which puts the entries out of step.
        let entries = entries.collect::<Option<Vec<_>>>()?.into_iter();
        let (_, path, line) = entries.filter(|entry| entry.0 <= within).max_by_key(|entry| entry.0)?;
        (!path.is_empty() && i32::try_from(line).is_ok()).then(|| (Text::new(path), line))
    }
}
