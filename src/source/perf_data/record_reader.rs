//! The records of one file of a perf recording, unpacked where they are compressed.

use crate::source::{Window, bytes::Bytes};
use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

const HEADER_BYTES: usize = 8;
pub const TRACING_DATA: u32 = 66;
pub const AUXTRACE: u32 = 71;
const COMPRESSED: u32 = 81;
const COMPRESSED_WITH_SIZE: u32 = 83;
/// More than the largest record.
const UNPACKED_BYTES: usize = 256 << 10;
/// The formats of all of a kernel's tracepoints take some 2 MB, and come first.
const MAX_TRACING_BYTES: usize = 16 << 20;

pub struct FileRecord<'a> {
    pub kind: u32,
    pub misc: u16,
    pub body: &'a [u8],
}

impl<'a> FileRecord<'a> {
    /// The size of the record that `bytes` start with, or `None` if they hold no sound header.
    fn size(bytes: &[u8]) -> Option<usize> {
        let [.., low, high] = *bytes.first_chunk::<HEADER_BYTES>()?;
        Some(u16::from_le_bytes([low, high]).into()).filter(|&size| size >= HEADER_BYTES)
    }

    /// Takes the first record off `bytes`.
    pub fn split(bytes: &mut &'a [u8]) -> Option<Self> {
        let ([a, b, c, d, low, high, ..], body) =
            bytes.split_off(..Self::size(bytes)?)?.split_first_chunk::<HEADER_BYTES>()?;
        Some(Self {
            kind: u32::from_le_bytes([*a, *b, *c, *d]),
            misc: u16::from_le_bytes([*low, *high]),
            body,
        })
    }
}

/// One zstd stream runs through all compressed records, and a record inside may span two of them.
#[derive(Default)]
struct Unpacker {
    decoder: Option<Decoder<'static>>,
    packed: Vec<u8>,
    packed_used: usize,
    plain: Vec<u8>,
    plain_used: usize,
    /// Whether the decoder may have more to give.
    is_busy: bool,
}

impl Unpacker {
    fn whole_record(&self) -> Option<usize> {
        let rest = &self.plain[self.plain_used..];
        FileRecord::size(rest).filter(|&size| size <= rest.len())
    }

    fn feed(&mut self, packed: &[u8]) {
        packed.clone_into(&mut self.packed);
        (self.packed_used, self.is_busy) = (0, true);
    }

    /// Unpacks a bounded piece, however well it was packed. `None` if the data are damaged.
    fn unpack(&mut self) -> Option<()> {
        self.plain.drain(..std::mem::take(&mut self.plain_used));
        let kept = self.plain.len();
        (kept < HEADER_BYTES || FileRecord::size(&self.plain).is_some()).then_some(())?;
        self.plain.reserve_exact(UNPACKED_BYTES - kept);
        if self.decoder.is_none() {
            self.decoder = Decoder::new().ok();
        }
        let mut input = InBuffer::around(&self.packed[self.packed_used..]);
        self.decoder.as_mut()?.run(&mut input, &mut OutBuffer::around_pos(&mut self.plain, kept)).ok()?;
        self.packed_used += input.pos();
        self.is_busy = self.packed_used < self.packed.len() || self.plain.len() > kept;
        Some(())
    }
}

pub struct RecordReader {
    input: Window,
    unpacker: Unpacker,
    /// Data that follow the last record without being counted in its size.
    to_skip: u64,
    /// The time of the last record.
    pub reached: u64,
}

impl RecordReader {
    pub fn new(input: Window) -> Self {
        Self { input, unpacker: Unpacker::default(), to_skip: 0, reached: 0 }
    }

    /// `None` at the end, or where nothing more can be made of the input.
    pub fn next(&mut self) -> Option<FileRecord<'_>> {
        loop {
            if let Some(size) = self.unpacker.whole_record() {
                self.unpacker.plain_used += size;
                return FileRecord::split(&mut &self.unpacker.plain[self.unpacker.plain_used - size..]);
            }
            if self.unpacker.is_busy {
                self.unpacker.unpack()?;
                continue;
            }
            self.input.skip(self.to_skip)?;
            self.to_skip = 0;
            let size = FileRecord::size(self.input.fill(HEADER_BYTES))?;
            let record = FileRecord::split(&mut self.input.fill(size))?;
            let mut body = Bytes(record.body);
            match record.kind {
                COMPRESSED => self.unpacker.feed(body.0),
                COMPRESSED_WITH_SIZE => self.unpacker.feed(body.u64().and_then(|size| body.take(size))?),
                TRACING_DATA => {
                    // The data follow the record, and are given as its body.
                    let following = body.u32()? as usize;
                    let wanted = following.min(MAX_TRACING_BYTES);
                    self.to_skip = (following - wanted) as u64;
                    let body = &self.input.next(size + wanted)?[size..];
                    return Some(FileRecord { kind: TRACING_DATA, misc: 0, body });
                }
                kind => {
                    self.to_skip = if kind == AUXTRACE { body.u64()? } else { 0 };
                    return FileRecord::split(&mut self.input.advance(size));
                }
            }
            self.input.advance(size);
        }
    }

    /// After the last record: why it was the last, if not because the input was all read.
    pub fn end_notice(&self) -> Option<String> {
        let Unpacker { plain, plain_used, is_busy, .. } = &self.unpacker;
        let is_unfinished = *is_busy || *plain_used < plain.len() || self.to_skip > 0;
        self.input.end_notice().or(is_unfinished.then(|| super::CUT.to_owned()))
    }
}
