//! What the headers of a log's blocks say, without unpacking any.

use super::block::{HEADER_BYTES, Header, SYNC};
use crate::model::Time;

#[derive(Debug, Default)]
pub struct Outline {
    /// The time that its whole blocks reach.
    pub end: Time,
    pub is_closed: bool,
    /// The time that had been reached before each segment, and the segment's offset.
    segments: Vec<(Time, usize)>,
}

impl Outline {
    pub fn of(log: &[u8]) -> Self {
        let mut outline = Self::default();
        for at in memchr::memmem::find_iter(log, &SYNC) {
            let is_whole = |header: &Header| header.packed_bytes as usize <= log.len() - at - HEADER_BYTES;
            let Some(header) = Header::decode(&log[at..]).filter(is_whole) else { continue };
            outline.segments.extend((header.index == 0).then_some((header.from, at)));
            (outline.end, outline.is_closed) = (outline.end.max(header.to), header.last);
        }
        outline
    }

    /// Where to start reading, so as to miss nothing from this time on.
    pub fn offset_of(&self, time: Time) -> usize {
        self.segments.iter().rfind(|(from, _)| *from < time).map_or(0, |&(_, offset)| offset)
    }
}
