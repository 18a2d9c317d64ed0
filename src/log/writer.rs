//! Writes a log. It only ever appends, so the output may be a pipe.

use super::{block, codec::Codec};
use crate::model::{Record, Time};
use std::io::{self, Write};

const BLOCK_BYTES: usize = 256 << 10;
/// The small blocks of a live recording are worth the time of a high level. A conversion's are not.
const SMALL_BLOCK_BYTES: usize = 32 << 10;
const SMALL_BLOCK_LEVEL: i32 = 14;
const LEVEL: i32 = 5;

pub struct LogWriter<W> {
    out: W,
    codec: Codec,
    compressor: zstd::bulk::Compressor<'static>,
    plain: Vec<u8>,
    segment: u32,
    index: u32,
    from: Time,
    to: Time,
}

impl<W: Write> LogWriter<W> {
    pub fn new(out: W) -> io::Result<Self> {
        Ok(Self {
            out,
            codec: Codec::default(),
            compressor: zstd::bulk::Compressor::new(LEVEL)?,
            plain: Vec::new(),
            segment: 0,
            index: 0,
            from: Time(0),
            to: Time(0),
        })
    }

    pub fn write(&mut self, records: &[Record]) -> io::Result<()> {
        for record in records {
            match record {
                Record::Restart => {
                    self.flush()?;
                    // A reader takes a gap in the numbers for damage.
                    self.segment += u32::from(std::mem::take(&mut self.index) > 0);
                }
                Record::Fact(fact) => self.to = self.to.max(fact.time().unwrap_or_default()),
                _ => {}
            }
            self.codec.encode(record, &mut self.plain);
            if self.plain.len() >= BLOCK_BYTES {
                self.flush()?;
            }
        }
        Ok(())
    }

    /// Ends the block, so that a reader has all that was written.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.plain.is_empty() { Ok(()) } else { self.write_block(false) }
    }

    pub fn get_mut(&mut self) -> &mut W {
        &mut self.out
    }

    /// Marks the log as whole.
    pub fn finish(mut self) -> io::Result<W> {
        self.write_block(true)?;
        Ok(self.out)
    }

    fn write_block(&mut self, last: bool) -> io::Result<()> {
        let is_small = self.plain.len() <= SMALL_BLOCK_BYTES;
        self.compressor.set_compression_level(if is_small { SMALL_BLOCK_LEVEL } else { LEVEL })?;
        let packed = self.compressor.compress(&self.plain)?;
        let header = block::Header {
            major: block::MAJOR,
            last,
            segment: self.segment,
            index: self.index,
            from: self.from,
            to: self.to,
            packed_bytes: packed.len() as u32,
            plain_bytes: self.plain.len() as u32,
            packed_crc: crc32fast::hash(&packed),
        };
        self.plain.clear();
        self.index += 1;
        self.from = self.to;
        self.out.write_all(&[header.encode(), packed].concat())?;
        self.out.flush()
    }
}
