//! The one decoder of the kernel's perf records, for rings and for files.

use super::bytes::Bytes;
use crate::model::*;
use perf_event_open_sys::bindings::{self as sys, perf_event_attr};
use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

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
const BRANCH_USER: u64 = 1;
const BRANCH_KERNEL: u64 = 1 << 1;
const BRANCH_CALL_STACK: u64 = 1 << 11;
const BRANCH_HW_INDEX: u64 = 1 << 17;
const BRANCH_COUNTERS: u64 = 1 << 19;
const CONTEXT_KERNEL: u64 = -128i64 as u64;
const CONTEXT_USER: u64 = -512i64 as u64;
const CONTEXT_USER_DEFERRED: u64 = -640i64 as u64;
const RECORD_CALLCHAIN_DEFERRED: u32 = 22;
const CONTEXT_FIRST: u64 = -4095i64 as u64;
const DEFAULT_MAX_STACK: usize = 127;

/// The DWARF number of each of perf's x86 registers. `IP` stands for the instruction pointer.
const X86_REGISTERS: [u16; 24] =
    [0, 3, 2, 1, 4, 5, 6, 7, IP, NO, NO, NO, NO, NO, NO, NO, 8, 9, 10, 11, 12, 13, 14, 15];
const IP: u16 = 32;
const NO: u16 = 99;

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

    /// Whether its samples have the address of one moment, and the callers of a later one.
    pub fn has_late_callers(&self) -> bool {
        self.is_precise && self.has(SAMPLE_CALLCHAIN) && !self.has_user_calls()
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
        let parsed = other_record(kind, misc.into(), Bytes(body), &mut origin)?;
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

    fn sample(&self, misc: u32, mut bytes: Bytes) -> Option<(Origin, Parsed)> {
        let identifier = self.optional(SAMPLE_IDENTIFIER, &mut bytes)?;
        let ip = self.optional(SAMPLE_IP, &mut bytes)?.unwrap_or(0);
        let mut origin = self.origin(&mut bytes, true)?;
        origin.id = identifier.unwrap_or(origin.id);
        let period = self.optional(SAMPLE_PERIOD, &mut bytes)?.unwrap_or(self.fixed_period);
        let readings =
            if self.has(SAMPLE_READ) { readings(self.read_format, &mut bytes)? } else { Vec::new() };
        let mode = misc & sys::PERF_RECORD_MISC_CPUMODE_MASK;
        let in_kernel = mode == sys::PERF_RECORD_MISC_KERNEL;
        let Origin { cpu, task, .. } = origin;
        let mut sample = RawSample {
            event: self.event,
            cpu,
            task,
            period,
            frames: Vec::new(),
            kernel_frames: in_kernel.into(),
            cut: false,
            dump: None,
        };
        let length = self.optional(SAMPLE_CALLCHAIN, &mut bytes)?.unwrap_or(0);
        let (mut chain_again, mut chain_from_user) = (bytes, bytes);
        let chain = bytes.words(length)?;
        if !in_kernel && mode != sys::PERF_RECORD_MISC_USER {
            // The address is a guest's or a hypervisor's, and would get the name of whatever is
            // at the same one in the host. Nothing is mapped at 0.
            sample.frames.push(Address(0));
            return Some((origin, Parsed::Sample(sample, readings)));
        }
        let cookie = self.take_chain(ip, chain, &mut sample);
        if self.has(SAMPLE_REGS_USER) && (self.has(SAMPLE_STACK_USER) || self.has_stack_apart) {
            self.branches(&mut bytes)?;
            self.take_dump(&mut bytes, &mut sample)?;
        } else if self.has_user_calls()
            // A kernel thread has no user frames, whatever is left in the LBR.
            && (!in_kernel || chain_again.words(length)?.any(|address| address == CONTEXT_USER))
        {
            self.take_calls(self.branches(&mut bytes)?, &mut sample);
        }
        if self.excludes_kernel && (in_kernel || ip == 0) {
            undo_skid(&mut sample, chain_from_user.words(length)?);
        }
        Some(match cookie.filter(|_| readings.is_empty()) {
            Some(cookie) => (origin, Parsed::Deferring(sample, cookie)),
            None => (origin, Parsed::Sample(sample, readings)),
        })
    }

    /// Since Linux 6.16, `perf record --off-cpu` has the thread, the period and the chain in the raw data.
    pub fn embedded_sample(&self, body: &[u8], sample: RawSample) -> Option<RawSample> {
        if !self.has(SAMPLE_RAW) || self.has(SAMPLE_CALLCHAIN) {
            return Some(sample);
        }
        let before = SAMPLE_IDENTIFIER | (SAMPLE_RAW - 1) & !(SAMPLE_READ | SAMPLE_CALLCHAIN);
        let mut bytes = Bytes(body.get(self.bytes_of(before) + 4..)?);
        let (task, period, length) = (task(&mut bytes)?, bytes.u64()?, bytes.u64()?);
        let chain = bytes.words(length)?.filter(|&address| address < CONTEXT_FIRST);
        let mut frames: Vec<_> = chain.map(Address).collect();
        frames.resize(frames.len().max(1), Address(0));
        Some(RawSample { task, period, frames, kernel_frames: 0, dump: None, ..sample })
    }

    /// Returns the cookie, if the user frames are deferred.
    fn take_chain(
        &self,
        ip: u64,
        chain: impl ExactSizeIterator<Item = u64>,
        sample: &mut RawSample,
    ) -> Option<u64> {
        let in_kernel = sample.kernel_frames > 0;
        let own_context = if in_kernel { CONTEXT_KERNEL } else { CONTEXT_USER };
        sample.frames.reserve_exact(chain.len().max(1));
        sample.frames.push(Address(ip));
        // The chain's first address is the sampled one again.
        let (mut context, mut repeats_ip, mut walked) = (own_context, true, 0);
        for address in chain {
            if context == CONTEXT_USER_DEFERRED {
                sample.cut = true;
                return Some(address);
            } else if address >= CONTEXT_FIRST {
                context = address;
                continue;
            }
            walked += 1;
            let is_kernel =
                context == CONTEXT_KERNEL && in_kernel && sample.frames.len() == sample.kernel_frames;
            if (context == own_context && std::mem::take(&mut repeats_ip))
                || !(is_kernel || context == CONTEXT_USER)
            {
                continue;
            }
            sample.frames.push(Address(address));
            sample.kernel_frames += usize::from(is_kernel);
        }
        sample.cut = walked >= self.max_stack;
        None
    }

    /// Passes the raw data and the branch stack. Each branch is its source, its target and flags.
    fn branches<'a>(&self, bytes: &mut Bytes<'a>) -> Option<&'a [[u8; 24]]> {
        if self.has(SAMPLE_RAW) {
            let size = bytes.u32()?;
            bytes.take(size.into())?;
        }
        let Some(count) = self.optional(SAMPLE_BRANCH_STACK, bytes)? else { return Some(&[]) };
        let has = |field| u64::from(self.branch_fields & field != 0);
        bytes.take(8 * has(BRANCH_HW_INDEX))?;
        let branches = bytes.take(count.checked_mul(24)?)?;
        bytes.take(count * 8 * has(BRANCH_COUNTERS))?;
        Some(branches.as_chunks().0)
    }

    /// Whether the branches are the user's calls that have yet to return, as with `--call-graph lbr`.
    fn has_user_calls(&self) -> bool {
        self.has(SAMPLE_BRANCH_STACK)
            && self.branch_fields & BRANCH_CALL_STACK != 0
            && self.branch_fields & (BRANCH_USER | BRANCH_KERNEL) != BRANCH_KERNEL
    }

    /// Puts the calls, innermost first, in place of the callers that frame pointers gave.
    fn take_calls(&self, branches: &[[u8; 24]], sample: &mut RawSample) {
        let ends = branches.iter().filter_map(|branch| {
            let mut branch = Bytes(branch);
            branch.u64().zip(branch.u64())
        });
        // The kernel has the upper half of the addresses.
        let mut calls = ends.filter(|&(from, to)| from as i64 > 0 && to as i64 > 0).peekable();
        let Some(&(_, callee)) = calls.peek() else { return };
        sample.frames.resize(sample.kernel_frames + 1, Address(callee));
        // A caller is looked up one byte before its address, which is taken for a return address.
        sample.frames.extend(calls.map(|(call, _)| Address(call + 1)));
        // A full LBR has dropped the outermost calls. Where its depth is unknown, these are the usual ones.
        sample.cut =
            self.lbr_depth.map_or(matches!(branches.len(), 16 | 32..), |depth| branches.len() >= depth);
    }

    fn take_dump(&self, bytes: &mut Bytes, sample: &mut RawSample) -> Option<()> {
        let abi = bytes.u64()?;
        if abi == u64::from(sys::PERF_SAMPLE_REGS_ABI_NONE) {
            return Some(());
        }
        let values = bytes.words(self.user_registers.count_ones().into())?;
        let Some(architecture) = self.architecture else {
            sample.cut = true;
            return Some(());
        };
        let is_64 = abi == u64::from(sys::PERF_SAMPLE_REGS_ABI_64);
        let values = values.map(|value| if is_64 { value } else { value & u64::from(u32::MAX) });
        let (mut ip, mut registers) = (Address(0), Registers::default());
        for (bit, value) in (0..64u16).filter(|bit| self.user_registers >> bit & 1 == 1).zip(values) {
            match if architecture.is_x86() {
                *X86_REGISTERS.get(usize::from(bit)).unwrap_or(&NO)
            } else {
                bit
            } {
                IP => ip = Address(value),
                number => registers.set(number, Some(value)),
            }
        }
        let room = self.optional(SAMPLE_STACK_USER, bytes)?;
        let copy = match room {
            // The rest of the copy is whatever was in the ring before.
            Some(size @ 1..) => Some(&bytes.take(size)?[..bytes.u64()?.min(size) as usize]),
            size => size.map(|_| &[][..]),
        };
        if is_64 || architecture.is_x86() {
            let architecture = if is_64 { architecture } else { Architecture::X86 };
            let has_stopped_short = copy.map(|copy| copy.len() as u64) < room;
            sample.dump = Some(
                StackDump {
                    has_stopped_short,
                    is_late: self.is_precise,
                    ..StackDump::new(architecture, ip, registers, copy)
                }
                .into(),
            );
        } else if sample.frames.len() <= sample.kernel_frames.max(1) {
            sample.frames.extend((sample.kernel_frames > 0).then_some(ip));
            sample.cut = true;
        }
        Some(())
    }
}

/// The interrupt for an event in user mode can land after the thread has entered the kernel. Its
/// address is then the kernel's, or on newer kernels 0.
fn undo_skid(sample: &mut RawSample, chain: impl Iterator<Item = u64>) {
    let in_chain = chain
        .skip_while(|&address| address != CONTEXT_USER)
        .nth(1)
        .filter(|&address| address < CONTEXT_FIRST);
    let user_ip = sample.dump.as_ref().map(|dump| dump.ip).or(in_chain.map(Address)).unwrap_or(Address(0));
    sample.frames.drain(..std::mem::take(&mut sample.kernel_frames));
    match sample.frames.first_mut() {
        Some(first) if *first == Address(0) => *first = user_ip,
        Some(_) => {}
        None => sample.frames.push(user_ip),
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

fn other_record(kind: u32, misc: u32, mut bytes: Bytes, origin: &mut Origin) -> Option<Parsed> {
    Some(Parsed::Tracking(match kind {
        sys::PERF_RECORD_MMAP | sys::PERF_RECORD_MMAP2 => return mapping(kind, misc, bytes),
        sys::PERF_RECORD_COMM => {
            let (task, name) = (task(&mut bytes)?, Text::new(bytes.string()));
            if misc & sys::PERF_RECORD_MISC_COMM_EXEC != 0 {
                RawKind::Exec { task, name }
            } else {
                RawKind::Rename { task, name }
            }
        }
        sys::PERF_RECORD_FORK | sys::PERF_RECORD_EXIT => {
            let [pid, parent_pid, tid, parent_tid] = [bytes.i32()?, bytes.i32()?, bytes.i32()?, bytes.i32()?];
            let (child, parent) =
                (Task { pid: Pid(pid), tid: Tid(tid) }, Task { pid: Pid(parent_pid), tid: Tid(parent_tid) });
            if kind == sys::PERF_RECORD_FORK { RawKind::Fork { child, parent } } else { RawKind::Exit(child) }
        }
        sys::PERF_RECORD_KSYMBOL => {
            let (start, size, [_, _, flags, _]) = (bytes.u64()?, bytes.u32()?.into(), bytes.array()?);
            let loaded = u32::from(flags) & sys::PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER == 0;
            RawKind::KernelCode {
                start: Address(start),
                size,
                name: loaded.then(|| Text::new(bytes.string())),
            }
        }
        sys::PERF_RECORD_SWITCH | sys::PERF_RECORD_SWITCH_CPU_WIDE => {
            let out = Switch::Out { is_preempted: misc & sys::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT != 0 };
            return Some(Parsed::Switch(if misc & sys::PERF_RECORD_MISC_SWITCH_OUT != 0 {
                out
            } else {
                Switch::In
            }));
        }
        RECORD_CALLCHAIN_DEFERRED => {
            let (cookie, length) = (bytes.u64()?, bytes.u64()?);
            let chain = bytes.words(length)?.filter(|&address| address < CONTEXT_FIRST);
            return Some(Parsed::UserChain(cookie, chain.map(Address).collect()));
        }
        sys::PERF_RECORD_LOST => {
            origin.id = bytes.u64()?;
            return Some(Parsed::Lost(bytes.u64()?));
        }
        sys::PERF_RECORD_LOST_SAMPLES => return Some(Parsed::Dropped(bytes.u64()?)),
        sys::PERF_RECORD_THROTTLE | sys::PERF_RECORD_UNTHROTTLE => {
            (origin.nanos, origin.id) = (Some(bytes.u64()?), bytes.u64()?);
            return Some(if kind == sys::PERF_RECORD_THROTTLE {
                Parsed::Throttled
            } else {
                Parsed::Unthrottled
            });
        }
        _ => return Some(Parsed::Other),
    }))
}

fn mapping(kind: u32, misc: u32, mut bytes: Bytes) -> Option<Parsed> {
    let (task, start, size, offset) =
        (task(&mut bytes)?, Address(bytes.u64()?), bytes.u64()?, FileOffset(bytes.u64()?));
    let mut file = FileId::Unknown;
    if kind == sys::PERF_RECORD_MMAP2 {
        let mut identity = Bytes(bytes.take(32)?);
        if misc & sys::PERF_RECORD_MISC_MMAP_BUILD_ID != 0 {
            let [size, ..] = identity.array::<4>()?;
            file = FileId::BuildId(BuildId(identity.take(size.min(20).into())?.to_vec()));
        } else if let (major, minor, inode @ 1..) = (identity.u32()?, identity.u32()?, identity.u64()?) {
            file = FileId::Inode {
                device: rustix::fs::makedev(major, minor),
                inode,
                generation: identity.u64()? as u32,
            };
        }
    }
    let task = match misc & sys::PERF_RECORD_MISC_CPUMODE_MASK {
        _ if misc & sys::PERF_RECORD_MISC_MMAP_DATA != 0 => return Some(Parsed::Other),
        sys::PERF_RECORD_MISC_KERNEL => Task::UNKNOWN,
        sys::PERF_RECORD_MISC_GUEST_KERNEL | sys::PERF_RECORD_MISC_GUEST_USER => return Some(Parsed::Other),
        _ => task,
    };
    let mapping = Mapping {
        start,
        end: start.end_of(size),
        offset,
        path: OsStr::from_bytes(bytes.string()).into(),
        file,
    };
    Some(Parsed::Tracking(RawKind::Map(task, mapping.into())))
}
