//! Reads the rings of the switches, and puts their records in order of time.

use crate::model::*;
use crate::source::live::bpf::{StackCopies, TracedWait};
use crate::source::live::perf::{SwitchRing, descriptor, rings};
use crate::source::perf_record::Parsed;
use perf_event_open_sys::bindings::PERF_RECORD_SAMPLE;
use std::os::fd::BorrowedFd;

pub enum Content {
    Switch(Switch),
    Wait(Box<TracedWait>),
    Tracking(RawKind),
    Lost,
}

pub struct WaitRecord {
    pub at: Nanos,
    pub cpu: Cpu,
    pub task: Task,
    pub content: Content,
}

pub struct RecordReader {
    rings: Vec<(SwitchRing, StackCopies)>,
    /// Another CPU may yet show earlier records than these.
    held: Vec<WaitRecord>,
}

impl RecordReader {
    pub fn new(rings: Vec<SwitchRing>) -> Self {
        Self {
            rings: rings.into_iter().map(|ring| (ring, StackCopies::default())).collect(),
            held: Vec::new(),
        }
    }

    pub fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        self.rings.iter().map(|(ring, _)| descriptor(&ring.records)).collect()
    }

    /// A thread's switch out is written before its switch in is stamped, so these are in the rings by now.
    pub fn before(&mut self, time: Nanos) -> impl Iterator<Item = WaitRecord> {
        for (SwitchRing { cpu, records, bytes, layout }, copies) in &mut self.rings {
            rings::drain(records, *bytes, |kind, misc, body| {
                let traced = (kind == PERF_RECORD_SAMPLE).then(|| TracedWait::decode(body));
                if let Some(None) = traced {
                    copies.take(body);
                    return;
                }
                let Some((origin, parsed)) = layout.decode(kind, misc, body) else { return };
                let content = match (parsed, traced.flatten()) {
                    (Parsed::Sample(RawSample { mut dump, .. }, _), Some(wait)) => {
                        dump.iter_mut().for_each(|dump| copies.fill(dump));
                        Content::Wait(TracedWait { dump, ..wait }.into())
                    }
                    (Parsed::Switch(switch), _) => Content::Switch(switch),
                    (Parsed::Tracking(record), _) => Content::Tracking(record),
                    (Parsed::Lost(_), _) => Content::Lost,
                    _ => return,
                };
                if matches!(content, Content::Lost | Content::Wait(_)) {
                    copies.drop_pending();
                }
                self.held.push(WaitRecord {
                    at: Nanos(origin.nanos.unwrap_or(0)),
                    cpu: *cpu,
                    task: origin.task,
                    content,
                });
            });
        }
        self.held.sort_by_key(|record| record.at);
        self.held.drain(..self.held.partition_point(|record| record.at < time))
    }
}
