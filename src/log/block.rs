//! The header of a block. Every block has a whole one, so a log has no part that all else needs.

use crate::model::Time;

pub const SYNC: [u8; 8] = *b"\x89PMCTOP\n";
pub const MAJOR: u8 = 1;
const MINOR: u8 = 2;
pub const HEADER_BYTES: usize = 52;
/// The most that a block may hold, packed or not.
pub const MAX_BYTES: usize = 1 << 20;
const LAST: u16 = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Header {
    pub major: u8,
    /// Whether the writer closed the log with this block.
    pub last: bool,
    pub segment: u32,
    /// The block's place in its segment, from 0.
    pub index: u32,
    pub from: Time,
    pub to: Time,
    pub packed_bytes: u32,
    pub plain_bytes: u32,
    pub packed_crc: u32,
}

/// Whether a sound header is anywhere in these bytes.
pub fn has_block(bytes: &[u8]) -> bool {
    memchr::memmem::find_iter(bytes, &SYNC).any(|at| Header::decode(&bytes[at..]).is_some())
}

impl Header {
    pub fn encode(&self) -> Vec<u8> {
        let flags = if self.last { LAST } else { 0 };
        let mut bytes = [
            &SYNC[..],
            &[self.major, MINOR],
            &flags.to_le_bytes(),
            &self.segment.to_le_bytes(),
            &self.index.to_le_bytes(),
            &self.from.0.to_le_bytes(),
            &self.to.0.to_le_bytes(),
            &self.packed_bytes.to_le_bytes(),
            &self.plain_bytes.to_le_bytes(),
            &self.packed_crc.to_le_bytes(),
        ]
        .concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let u32_at = |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        let time_at = |at: usize| Some(Time(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?)));
        if !bytes.starts_with(&SYNC) || u32_at(48)? != crc32fast::hash(&bytes[..48]) {
            return None;
        }
        Some(Self {
            major: bytes[8],
            last: u16::from_le_bytes([bytes[10], bytes[11]]) & LAST != 0,
            segment: u32_at(12)?,
            index: u32_at(16)?,
            from: time_at(20)?,
            to: time_at(28)?,
            packed_bytes: u32_at(36)?,
            plain_bytes: u32_at(40)?,
            packed_crc: u32_at(44)?,
        })
    }
}
