//! FreeBSD's hwpmc logs, as `pmcstat -O` and `pmc record` write them.

mod pmcs;
mod record;

use super::{Source, Window, bytes::Bytes, timeline::FileTimeline};
use crate::failure::{Result, Status};
use crate::model::*;
use record::{Abi, Decoder};
use std::time::{Duration, Instant};

const WRAPPER: &[u8] = b"LCMP";
const MAGIC: u8 = 0xee;
/// The kernel writes each CPU's buffer when it is full, and marks no rounds. On a stream, waiting
/// for the slowest CPU would show nothing.
const STREAM_ROUND: Duration = Duration::from_millis(500);

pub struct Hwpmc {
    input: Window,
    is_stream: bool,
    decoder: Decoder,
    timeline: FileTimeline,
    round_began: Instant,
    malformed: u64,
    ended: bool,
}

impl Hwpmc {
    pub fn recognises(head: &[u8]) -> bool {
        head.starts_with(WRAPPER) || matches!(head, [_, 0, 2 | 3, MAGIC, ..])
    }

    /// `names` gives events, which the log knows by their codes, a name.
    pub fn open(mut input: Window, is_stream: bool, names: Vec<(u32, Text)>) -> Result<Self> {
        let cut = || Status::BadData.because("is a hwpmc log that is cut or damaged in its first record");
        let mut timeline = FileTimeline::default();
        (timeline.host.system, timeline.host.recorder) = (FREEBSD.into(), "hwpmc".into());
        if input.fill(WRAPPER.len()).starts_with(WRAPPER) {
            unwrap(&mut input, &mut timeline.host).ok_or_else(cut)?;
        }
        let abi = Abi::of(next_record(&mut input).ok_or_else(cut)?, &mut timeline).ok_or_else(cut)?;
        if !matches!(abi.major, 3 | 9 | 10) {
            return Err(Status::BadData.because(format!(
                "is a hwpmc log of version {}, and pmctop reads 3, 9 and 10: use that system's pmcstat -R",
                abi.major
            )));
        }
        let decoder = Decoder::new(abi, names);
        Ok(Self {
            input,
            is_stream,
            decoder,
            timeline,
            round_began: Instant::now(),
            malformed: 0,
            ended: false,
        })
    }

    fn end(&mut self) {
        self.ended = true;
        self.decoder.finish(&mut self.timeline);
        if self.malformed > 0 {
            self.timeline
                .notice(NoticeKind::Damage, format!("{} damaged records were left out", self.malformed));
        }
    }
}

/// Passes the blocks that `pmc record` puts before the log.
fn unwrap(input: &mut Window, host: &mut Host) -> Option<()> {
    const END: u8 = 0;
    const SYSTEM: u8 = 1;
    input.next(8)?;
    loop {
        let [kind, _, low, high] = *input.next(8)?.first_chunk()?;
        match (kind, input.next(u16::from_le_bytes([low, high]).into())?) {
            (END, _) => return Some(()),
            (SYSTEM, payload) => host.release = Text::new(Bytes(payload.get(64..128)?).string()),
            _ => {}
        }
    }
}

fn next_record(input: &mut Window) -> Option<&[u8]> {
    let [low, high, _, MAGIC] = *input.fill(4).first_chunk()? else { return None };
    input.next(Some(u16::from_le_bytes([low, high]).into()).filter(|&size| size >= 12)?)
}

impl Source for Hwpmc {
    fn is_live(&self) -> bool {
        self.is_stream
    }

    fn read(&mut self, out: &mut Vec<Raw>) -> Result<bool> {
        if self.ended {
            return Ok(self.timeline.drain(self.input.end_notice().as_deref(), out));
        }
        // Other CPUs' buffers can follow the record that closes the log.
        match next_record(&mut self.input) {
            Some(record) => {
                self.malformed += u64::from(self.decoder.take(record, &mut self.timeline).is_none())
            }
            None => self.end(),
        }
        if self.is_stream && self.input.ready().is_empty() && self.round_began.elapsed() >= STREAM_ROUND {
            self.round_began = Instant::now();
            self.timeline.end_round(out);
        }
        self.timeline.relieve(out);
        Ok(true)
    }
}
