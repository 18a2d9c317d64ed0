//! Reads a log, stepping over damage. What is missing is reported in notices among the records.

use super::block::{self, HEADER_BYTES, Header, SYNC};
use super::codec::Codec;
use crate::failure::{Result, Status, describe};
use crate::model::{Definition, NoticeKind, Record, Time};
use std::io::Read;

pub struct LogReader<R> {
    input: R,
    buffer: Vec<u8>,
    /// How much of the buffer has been dealt with.
    used: usize,
    codec: Codec,
    /// The segment and index that continue what was read last, while its dictionaries are whole.
    expected: Option<(u32, u32)>,
    last_segment: Option<u32>,
    reached: Time,
    damaged: bool,
    closed: bool,
    /// Another log has begun, whose blocks would be misread with our dictionaries.
    is_followed: bool,
    ended: bool,
    /// Ends the input, as when a connection is reset. All before it is still good.
    error: Option<std::io::Error>,
    /// The name of a log that is one of a folder's.
    part: Option<String>,
}

impl<R: Read> LogReader<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            buffer: Vec::new(),
            used: 0,
            codec: Codec::default(),
            expected: None,
            last_segment: None,
            reached: Time(0),
            damaged: false,
            closed: false,
            is_followed: false,
            ended: false,
            error: None,
            part: None,
        }
    }

    /// For one log of a folder. What it lacks is a gap there, and it may still be open.
    pub fn of_part(input: R, name: String) -> Self {
        Self { part: Some(name), ..Self::new(input) }
    }

    fn notice(&self, text: String) -> Record {
        let prefix = self.part.as_ref().map_or(String::new(), |name| format!("{name}: "));
        Record::Meta(NoticeKind::Damage.notice(prefix + &text).into())
    }

    /// The records of the next intact block, or `None` after the last.
    pub fn read(&mut self) -> Result<Option<Vec<Record>>> {
        while !self.ended {
            let Some((header, plain)) = self.next_block()? else {
                self.ended = true;
                return Ok(self.closing_notice().map(|notice| vec![notice]));
            };
            if let Some(records) = self.accept(&header, &plain) {
                return Ok(Some(records));
            }
            self.damaged = true;
        }
        Ok(None)
    }

    fn accept(&mut self, header: &Header, plain: &[u8]) -> Option<Vec<Record>> {
        let mut records = Vec::new();
        let is_start = (header.segment, header.index) == (0, 0);
        self.is_followed |= is_start && self.last_segment.is_some();
        if self.closed || self.is_followed {
            return None;
        } else if header.index == 0 && self.last_segment.is_none_or(|last| header.segment > last) {
            let follows = header.segment == self.last_segment.map_or(0, |last| last + 1);
            self.damaged = self.damaged && !is_start || !follows || header.from > self.reached;
            self.codec = Codec::default();
            self.last_segment = Some(header.segment);
            records.push(Record::Restart);
        } else if self.expected == Some((header.segment, header.index)) && header.from == self.reached {
            // Only bytes between two blocks were bad.
            self.damaged = false;
        } else {
            return None;
        }
        if std::mem::take(&mut self.damaged) {
            let (from, to) = (self.reached.seconds(), header.from.seconds());
            records.push(self.notice(format!("the log is damaged: {from:.3} s to {to:.3} s is missing")));
            records.extend(
                self.part.is_some().then_some(Record::Define(Definition::Gap(self.reached..header.from))),
            );
        }
        if self.codec.decode(plain, &mut records).is_some() {
            self.expected = Some((header.segment, header.index.wrapping_add(1)));
            self.reached = header.to;
            self.closed = header.last;
        } else {
            self.expected = None;
            self.damaged = true;
        }
        Some(records)
    }

    fn closing_notice(&self) -> Option<Record> {
        let at = self.reached.seconds();
        if let Some(cause) = self.error.as_ref().filter(|_| !self.closed).map(describe) {
            return Some(
                self.notice(format!("reading the log failed ({cause}): all after {at:.3} s is missing")),
            );
        }
        match (self.closed, self.damaged) {
            _ if self.is_followed => {
                Some(self.notice(format!("another log follows this one after {at:.3} s, and was ignored")))
            }
            (true, false) => None,
            (true, true) => Some(self.notice("data after the end of the log was ignored".to_owned())),
            (false, true) => {
                Some(self.notice(format!("the log is cut or damaged: all after {at:.3} s is missing")))
            }
            (false, false) if self.part.is_some() => None,
            (false, false) => {
                Some(self.notice(format!("the log was not closed: anything after {at:.3} s is missing")))
            }
        }
    }

    fn next_block(&mut self) -> Result<Option<(Header, Vec<u8>)>> {
        while self.fill(HEADER_BYTES) {
            if let Some(header) = Header::decode(&self.buffer[self.used..]) {
                if header.major != block::MAJOR {
                    return Err(Status::BadData.because(format!(
                        "the log is in format version {}, and this pmctop reads version {}: use a newer pmctop",
                        header.major,
                        block::MAJOR
                    )));
                }
                if let Some(plain) = self.payload(&header) {
                    self.used += HEADER_BYTES + header.packed_bytes as usize;
                    return Ok(Some((header, plain)));
                }
            }
            self.damaged = true;
            let rest = &self.buffer[self.used + 1..];
            self.used += 1 + memchr::memmem::find(rest, &SYNC).unwrap_or(rest.len() - SYNC.len());
        }
        self.damaged |= self.used < self.buffer.len();
        Ok(None)
    }

    fn payload(&mut self, header: &Header) -> Option<Vec<u8>> {
        let (packed, plain) = (header.packed_bytes as usize, header.plain_bytes as usize);
        if packed.max(plain) > block::MAX_BYTES || !self.fill(HEADER_BYTES + packed) {
            return None;
        }
        let packed = &self.buffer[self.used + HEADER_BYTES..][..packed];
        // Else a file of nothing but headers would have the same bytes summed for each of them.
        if self.damaged && block::has_block(packed) {
            return None;
        }
        (crc32fast::hash(packed) == header.packed_crc).then(|| zstd::bulk::decompress(packed, plain).ok())?
    }

    /// Whether `wanted` unused bytes could be had. It reads no more, as the input may be live.
    fn fill(&mut self, wanted: usize) -> bool {
        if self.used > self.buffer.len() / 2 {
            self.buffer.drain(..std::mem::take(&mut self.used));
        }
        let missing = (self.used + wanted).saturating_sub(self.buffer.len());
        if self.error.is_none() {
            self.error = self.input.by_ref().take(missing as u64).read_to_end(&mut self.buffer).err();
        }
        self.buffer.len() >= self.used + wanted
    }
}
