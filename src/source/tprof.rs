//! NetBSD's tprof files: bare arrays of samples, without times, names or mappings.

use super::timeline::{FileTimeline, MAX_CPUS};
use super::{Source, Window, bytes::Bytes};
use crate::failure::{Result, Status};
use crate::model::*;

const IN_KERNEL: u32 = 1;
const MAX_COUNTERS: u32 = 32;
/// Far above NetBSD's limit, which pids and thread ids share.
const MAX_ID: u32 = 1 << 22;

/// The size of an address and the byte order, which the file does not state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TprofLayout {
    is_64: bool,
    is_big_endian: bool,
}

impl TprofLayout {
    /// A whole number of records of every layout.
    const PIECE: usize = 120 * 512;

    /// The layouts that the first records fit, likeliest first.
    pub fn candidates(input: &mut Window) -> Vec<Self> {
        let layouts = [(true, false), (false, false), (true, true), (false, true)];
        let mut layouts = layouts.map(|(is_64, is_big_endian)| Self { is_64, is_big_endian }).to_vec();
        let head = input.fill(Self::PIECE);
        layouts.retain(|layout| !head.is_empty() && layout.fits(&head[..head.len().min(Self::PIECE)]));
        layouts
    }

    /// Keeps the layouts that every record of the input fits.
    pub fn narrow(layouts: &mut Vec<Self>, mut input: Window) {
        while let size @ 1.. = input.fill(Self::PIECE).len().min(Self::PIECE)
            && !layouts.is_empty()
        {
            let piece = input.advance(size);
            layouts.retain(|layout| layout.fits(piece));
        }
    }

    fn record_bytes(self) -> usize {
        if self.is_64 { 24 } else { 20 }
    }

    fn fits(self, bytes: &[u8]) -> bool {
        bytes.chunks(self.record_bytes()).all(|record| self.decode(record).is_some())
    }

    /// The sample's event is the number of its counter.
    fn decode(self, record: &[u8]) -> Option<RawSample> {
        let mut bytes = Bytes(record);
        let mut word = || bytes.u32().map(|word| if self.is_big_endian { word.swap_bytes() } else { word });
        let [pid, tid, cpu, flags, first] = [word()?, word()?, word()?, word()?, word()?];
        let address = match (self.is_64, self.is_big_endian) {
            (false, _) => first.into(),
            (true, false) => u64::from(word()?) << 32 | u64::from(first),
            (true, true) => u64::from(first) << 32 | u64::from(word()?),
        };
        let (counter, in_kernel) = (flags >> 24, flags & IN_KERNEL != 0);
        // A kernel has the upper half of the addresses, and nothing runs in the first page.
        let is_placed = address >= 4096
            && if self.is_64 { in_kernel == (address >> 63 == 1) } else { !in_kernel || address >> 31 == 1 };
        let has_ids = pid.max(tid) < MAX_ID && cpu < MAX_CPUS as u32;
        (is_placed && has_ids && flags & 0xff_fffe == 0 && counter < MAX_COUNTERS).then(|| RawSample {
            event: EventId::at(counter as usize),
            cpu: Cpu(cpu as i32),
            task: Task { pid: Pid(pid as i32), tid: Tid(tid as i32) },
            period: 1,
            frames: vec![Address(address)],
            kernel_frames: in_kernel.into(),
            cut: false,
            dump: None,
        })
    }
}

pub struct Tprof {
    input: Window,
    layout: TprofLayout,
    timeline: FileTimeline,
    counters: usize,
}

impl Tprof {
    pub fn new(input: Window, layout: TprofLayout) -> Self {
        let mut timeline = FileTimeline::default();
        (timeline.host.system, timeline.host.recorder) = (NETBSD.into(), "tprof".into());
        timeline.notice(
            NoticeKind::Format,
            "a tprof file has no times, callers, mappings or names of processes and events",
        );
        Self { input, layout, timeline, counters: 0 }
    }
}

impl Source for Tprof {
    fn is_live(&self) -> bool {
        false
    }

    fn read(&mut self, out: &mut Vec<Raw>) -> Result<bool> {
        let size = self.input.fill(TprofLayout::PIECE).len().min(TprofLayout::PIECE);
        if size == 0 {
            return Ok(self.timeline.drain(self.input.end_notice().as_deref(), out));
        }
        for record in self.input.advance(size).chunks(self.layout.record_bytes()) {
            // A stream cannot be checked beforehand.
            let sample = self.layout.decode(record).ok_or_else(|| {
                Status::BadData.because("the input began like a tprof file, but a later record does not fit")
            })?;
            while self.counters <= sample.event.index() {
                let name = format!("counter-{}", self.counters).into();
                if let Some(id) = self.timeline.add_event(name, Unit::Events, Rate::Unknown) {
                    self.timeline.change_event(id).system_wide = true;
                }
                self.counters += 1;
            }
            self.timeline.push(0, RawKind::Sample(sample));
        }
        self.timeline.release(0, out);
        Ok(true)
    }
}
