//! The one decoder of the kernel's perf records, for rings and for files.

mod sample;
mod side_band;

use super::bytes::Bytes;
use crate::model::*;
use perf_event_open_sys::bindings::{self as sys, perf_event_attr};

const SAMPLE_IP: u64 = 1;
const SAMPLE_TID: u64 = 1 << 1;
const SAMPLE_TIME: u64 = 1 << 2;
const SAMPLE_ADDR: u64 = 1 << 3;
const SAMPLE_READ: u64 = 1 << 4;
const SAMPLE_CALLCHAIN: u64 = 1 << 5;
const SAMPLE_ID: u64 = 1 << 6;
const SAMPLE_CPU: u64 = 1 << 7;
const SAMPLE_PERIOD: u64 = 1 << 8;
const SAMPLE_STREAM_ID: u64 = 1 << 9;
const SAMPLE_RAW: u64 = 1 << 10;
const SAMPLE_BRANCH_STACK: u64 = 1 << 11;
const SAMPLE_REGS_USER: u64 = 1 << 12;
const SAMPLE_STACK_USER: u64 = 1 << 13;
const SAMPLE_IDENTIFIER: u64 = 1 << 16;
const CONTEXT_FIRST: u64 = -4095i64 as u64;
const DEFAULT_MAX_STACK: usize = 127;

/// The registers to ask for in order to unwind: all the general ones.
pub const fn register_mask(architecture: Architecture) -> u64 {
    match architecture {
        Architecture::X86_64 | Architecture::X86 => 0xff_01ff,
        Architecture::Aarch64 => (1 << 33) - 1,
    }
}

/// What an event's attributes say about the layout of its records.
#[derive(Clone, Copy, Debug)]
pub struct RecordLayout {
    pub event: EventId,
    /// That of the machine, if we can unwind its stacks.
    pub architecture: Option<Architecture>,
    /// Whether a BPF program sends the stack that goes with the user registers.
    pub has_stack_apart: bool,
    /// How many branches the CPU's LBR holds, if the recording says.
    pub lbr_depth: Option<usize>,
    fields: u64,
    read_format: u64,
    branch_fields: u64,
    user_registers: u64,
    fixed_period: u64,
    max_stack: usize,
    has_trailer: bool,
    excludes_kernel: bool,
    is_precise: bool,
}

/// The fields that every kind of record may carry.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub nanos: Option<u64>,
    pub id: u64,
    pub cpu: Cpu,
    /// The task that was running.
    pub task: Task,
}

#[derive(Debug)]
pub enum Parsed {
    /// With the id and value of each counter that was read along with it.
    Sample(RawSample, Vec<(u64, Reading)>),
    /// A sample whose user frames come later, under this cookie. It is cut until then.
    Deferring(RawSample, u64),
    UserChain(u64, Vec<Address>),
    /// This many records found the ring full.
    Lost(u64),
    /// The hardware dropped this many samples.
    Dropped(u64),
    Throttled,
    Unthrottled,
    Tracking(RawKind),
    /// Of the task that was running.
    Switch(Switch),
    Other,
}

impl RecordLayout {
    pub fn new(event: EventId, attrs: &perf_event_attr, architecture: Option<Architecture>) -> Self {
        Self {
            event,
            architecture,
            has_stack_apart: false,
            lbr_depth: None,
            fields: attrs.sample_type,
            read_format: attrs.read_format,
            branch_fields: attrs.branch_sample_type,
            user_registers: attrs.sample_regs_user,
            fixed_period: if attrs.freq() == 0 { attrs.sample_period.max(1) } else { 1 },
            max_stack: if attrs.sample_max_stack == 0 {
                DEFAULT_MAX_STACK
            } else {
                attrs.sample_max_stack.into()
            },
            has_trailer: attrs.sample_id_all() != 0,
            excludes_kernel: attrs.exclude_kernel() != 0,
            is_precise: attrs.precise_ip() != 0,
        }
    }

    fn has(&self, field: u64) -> bool {
        self.fields & field != 0
    }

    pub fn has_cpu(&self) -> bool {
        self.has(SAMPLE_CPU)
    }

    /// Whether other records than samples have a time.
    pub fn times_all(&self) -> bool {
        self.has_trailer && self.has(SAMPLE_TIME)
    }

    fn bytes_of(&self, fields: u64) -> usize {
        (self.fields & fields).count_ones() as usize * 8
    }

    /// The id of the event that wrote a record. All events of a recording keep it in one place.
    pub fn id_of(&self, kind: u32, body: &[u8]) -> Option<u64> {
        let at = match (kind == sys::PERF_RECORD_SAMPLE, self.has(SAMPLE_IDENTIFIER)) {
            _ if !self.has(SAMPLE_ID | SAMPLE_IDENTIFIER) => return None,
            (true, true) => 0,
            (true, false) => self.bytes_of(SAMPLE_IP | SAMPLE_TID | SAMPLE_TIME | SAMPLE_ADDR),
            (false, _) if !self.has_trailer => return None,
            (false, true) => body.len().checked_sub(8)?,
            (false, false) => {
                body.len().checked_sub(self.bytes_of(SAMPLE_ID | SAMPLE_STREAM_ID | SAMPLE_CPU))?
            }
        };
        Bytes(body.get(at..)?).u64()
    }

    /// `None` if the record is too short for what it says it holds.
    pub fn decode(&self, kind: u32, misc: u16, body: &[u8]) -> Option<(Origin, Parsed)> {
        if kind == sys::PERF_RECORD_SAMPLE {
            return self.sample(misc.into(), Bytes(body));
        }
        let mut origin = Origin { nanos: None, id: 0, cpu: Cpu::UNKNOWN, task: Task::UNKNOWN };
        let mut body = body;
        if self.has_trailer {
            let size = self.bytes_of(
                SAMPLE_TID | SAMPLE_TIME | SAMPLE_ID | SAMPLE_STREAM_ID | SAMPLE_CPU | SAMPLE_IDENTIFIER,
            );
            let mut trailer = Bytes(body.split_off(body.len().checked_sub(size)?..)?);
            origin = self.origin(&mut trailer, false)?;
            origin.id = self.optional(SAMPLE_IDENTIFIER, &mut trailer)?.unwrap_or(origin.id);
        }
        let parsed = side_band::decode(kind, misc.into(), Bytes(body), &mut origin)?;
        Some((origin, parsed))
    }

    fn optional(&self, field: u64, bytes: &mut Bytes) -> Option<Option<u64>> {
        if self.has(field) { bytes.u64().map(Some) } else { Some(None) }
    }

    fn origin(&self, bytes: &mut Bytes, in_sample: bool) -> Option<Origin> {
        let task = if self.has(SAMPLE_TID) { task(bytes)? } else { Task::UNKNOWN };
        let nanos = self.optional(SAMPLE_TIME, bytes)?;
        self.optional(if in_sample { SAMPLE_ADDR } else { 0 }, bytes)?;
        let id = self.optional(SAMPLE_ID, bytes)?.unwrap_or(0);
        self.optional(SAMPLE_STREAM_ID, bytes)?;
        let cpu = self.optional(SAMPLE_CPU, bytes)?.map_or(Cpu::UNKNOWN, |cpu| Cpu((cpu as i32).max(-1)));
        Some(Origin { nanos, id, cpu, task })
    }
}

fn task(bytes: &mut Bytes) -> Option<Task> {
    Some(Task { pid: Pid(bytes.i32()?.max(-1)), tid: Tid(bytes.i32()?.max(-1)) })
}

/// The ids and values of one counter or a group, as `read` and samples give them.
pub fn readings(format: u64, bytes: &mut Bytes) -> Option<Vec<(u64, Reading)>> {
    let has = |field: u32| format & u64::from(field) != 0;
    let optional = |field, bytes: &mut Bytes| if has(field) { bytes.u64() } else { Some(0) };
    let first = bytes.u64()?;
    let (enabled, running) = (
        optional(sys::PERF_FORMAT_TOTAL_TIME_ENABLED, bytes)?,
        optional(sys::PERF_FORMAT_TOTAL_TIME_RUNNING, bytes)?,
    );
    let grouped = has(sys::PERF_FORMAT_GROUP);
    let member = |_| {
        let value = if grouped { bytes.u64()? } else { first };
        let id = optional(sys::PERF_FORMAT_ID, bytes)?;
        optional(sys::PERF_FORMAT_LOST, bytes)?;
        Some((id, Reading::new(value, enabled, running)))
    };
    (0..if grouped { first } else { 1 }).map(member).collect()
}
