//! The records of a hwpmc log, in the layouts of ABI 3, 9 and 10.

use super::pmcs::{Allocation, Pmcs};
use crate::model::*;
use crate::source::{bytes::Bytes, timeline::FileTimeline};
use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::PathBuf};

/// ABI 3 has another number for this one, and for the two before it.
const DROPNOTIFY: u8 = 2;
const OLD_DROPNOTIFY: u8 = 1;
const PCSAMPLE: u8 = 4;
const PMCALLOCATE: u8 = 5;
const PMCATTACH: u8 = 6;
const PROCCSW: u8 = 8;
const PROCEXEC: u8 = 9;
const PROCEXIT: u8 = 10;
const PROCFORK: u8 = 11;
const SYSEXIT: u8 = 12;
const USERDATA: u8 = 13;
const MAP_IN: u8 = 14;
const MAP_OUT: u8 = 15;
const CALLCHAIN: u8 = 16;
const PMCALLOCATEDYN: u8 = 17;
const THR_CREATE: u8 = 18;
const THR_EXIT: u8 = 19;
const PROC_CREATE: u8 = 20;

const IN_USER: u32 = 1;
const MULTIPART: u32 = 2;
const NANOS: u64 = 1_000_000_000;

/// What the first record says about all the others.
#[derive(Clone, Copy)]
pub struct Abi {
    pub major: u32,
    /// With the short header, which holds the wall clock and not the time-stamp counter.
    is_old: bool,
    /// ABI 3 does not say, so its first mapping or sample has to.
    is_64: Option<bool>,
    ticks_per_second: u64,
}

impl Abi {
    pub fn of(record: &[u8], timeline: &mut FileTimeline) -> Option<Self> {
        let is_old = record[2] == 2;
        let mut bytes = Bytes(record.get(if is_old { 12 } else { 16 }..)?);
        let (major, cpu_type) = (bytes.u32()? >> 24, bytes.u32()?);
        let is_64 = match cpu_type {
            0x500..0x600 => Some(false),
            0x600..0x700 => Some(true),
            _ => (!is_old).then_some(record.len() >= 112),
        };
        timeline.host.architecture = match (cpu_type, is_64) {
            (0x500..0x600, _) => "armv7",
            (0x600..0x700, _) => "arm64",
            (..0x100, Some(true)) => "amd64",
            (..0x100, Some(false)) => "i386",
            _ => "",
        }
        .into();
        let mut abi = Self { major, is_old, is_64, ticks_per_second: 0 };
        if is_old {
            timeline.clock = Some((0, 0));
        } else if matches!(major, 9 | 10) {
            abi.ticks_per_second = bytes.u64()?;
            let seconds = if record.len() >= 112 { bytes.u64()? } else { bytes.u32()?.into() };
            let wall = seconds.saturating_mul(NANOS).saturating_add(bytes.u32()?.into());
            timeline.clock = Some((abi.header(record)?.0, wall));
            if abi.ticks_per_second == 0 {
                timeline.notice(
                    NoticeKind::Format,
                    "this hwpmc log has no times, which only x86 machines record",
                );
            }
        }
        Some(abi)
    }

    /// The time of a record, and its fields.
    fn header<'a>(&self, record: &'a [u8]) -> Option<(u64, Bytes<'a>)> {
        let mut bytes = Bytes(record.get(4..)?);
        let first = u64::from(bytes.u32()?);
        let nanos = if self.is_old {
            first * NANOS + u64::from(bytes.u32()?)
        } else {
            let ticks = u128::from(bytes.u64()?);
            (ticks * u128::from(NANOS)).checked_div(self.ticks_per_second.into()).unwrap_or(0) as u64
        };
        Some((nanos, bytes))
    }

    fn address(&self, bytes: &mut Bytes) -> Option<u64> {
        if self.is_64 == Some(false) { bytes.u32().map(u64::from) } else { bytes.u64() }
    }

    fn address_bytes(&self) -> u64 {
        if self.is_64 == Some(false) { 4 } else { 8 }
    }

    /// Reads a word that ABI 3 lacks.
    fn newer_word(&self, bytes: &mut Bytes) -> Option<Option<u32>> {
        if self.is_old { Some(None) } else { bytes.u32().map(Some) }
    }

    /// An address of 64 bits starts with 16 equal ones. In a log of 32 bits, a path or an id is there.
    fn learn_width(&mut self, kind: u8, fields: Bytes) {
        let is_long = |at: usize| matches!(fields.0.get(at + 6..at + 8), Some([0, 0] | [0xff, 0xff]));
        self.is_64 = match kind {
            MAP_IN => Some(is_long(4)),
            CALLCHAIN => Some(is_long(12)),
            // The id that follows a short address can look like the rest of a long one.
            PROCEXEC => Some(is_long(4) && fields.0.get(12) != Some(&b'/')),
            PCSAMPLE => Some(fields.0.len() >= 20),
            _ => None,
        };
    }
}

pub struct Decoder {
    abi: Abi,
    pmcs: Pmcs,
    /// The record of a thread's exit has no pid.
    owners: HashMap<Tid, Pid>,
    has_unloaded_module: bool,
}

/// A process as a whole: FreeBSD numbers threads apart from processes.
fn process(bytes: &mut Bytes) -> Option<Task> {
    Some(Task { pid: Pid(bytes.i32()?.max(-1)), tid: Tid::UNKNOWN })
}

fn thread(word: Option<u32>) -> Tid {
    word.map_or(Tid::UNKNOWN, |tid| Tid((tid as i32).max(-1)))
}

fn path(bytes: Bytes) -> PathBuf {
    OsStr::from_bytes(bytes.string()).into()
}

fn command(bytes: Bytes) -> Text {
    Text::new(bytes.string().rsplit(|&byte| byte == b'/').next().unwrap_or_default())
}

impl Decoder {
    pub fn new(abi: Abi, names: Vec<(u32, Text)>) -> Self {
        Self { abi, pmcs: Pmcs::new(names), owners: HashMap::default(), has_unloaded_module: false }
    }

    pub fn finish(&self, timeline: &mut FileTimeline) {
        self.pmcs.finish(timeline);
    }

    /// `None` if the record is malformed. One of an unknown kind is passed over.
    pub fn take(&mut self, record: &[u8], timeline: &mut FileTimeline) -> Option<()> {
        let (kind, (mut nanos, mut bytes)) = (record[2], self.abi.header(record)?);
        if self.abi.is_64.is_none() {
            self.abi.learn_width(kind, bytes);
        }
        let (abi, bytes) = (self.abi, &mut bytes);
        let raw = match kind {
            CALLCHAIN => self.chain(bytes, timeline)?,
            PCSAMPLE if abi.is_old => {
                let (task, address) = (process(bytes)?, abi.address(bytes)?);
                let (id, in_user) = (bytes.u32()?, bytes.u32()? != 0);
                self.sample(id, Self::cpu_of(id, 24), task, vec![address], in_user, timeline)?
            }
            PMCALLOCATE | PMCALLOCATEDYN => return self.allocate(kind, bytes, timeline),
            PROCCSW | PROCEXIT => self.count(kind, bytes)?,
            PROCEXEC => {
                let (task, anchor) = (process(bytes)?, self.program(bytes)?);
                timeline.push(nanos, RawKind::Exec { task, name: command(*bytes) });
                RawKind::Load(task, Load { path: path(*bytes), anchor }.into())
            }
            MAP_IN => {
                let (task, word) = (process(bytes)?, abi.newer_word(bytes)?);
                // Sampling has already begun when the kernel's files are listed.
                if task.pid == Pid::UNKNOWN && !self.has_unloaded_module {
                    nanos = 0;
                }
                let page_shift = word.map(|word| word & 0xff).filter(|shift| (12..=16).contains(shift));
                let anchor =
                    Anchor::Code { start: Address(abi.address(bytes)?), page: 1 << page_shift.unwrap_or(12) };
                RawKind::Load(task, Load { path: path(*bytes), anchor }.into())
            }
            MAP_OUT => {
                let (task, _) = (process(bytes)?, abi.newer_word(bytes)?);
                self.has_unloaded_module |= task.pid == Pid::UNKNOWN;
                RawKind::Unmap {
                    pid: task.pid,
                    start: Address(abi.address(bytes)?),
                    end: Address(abi.address(bytes)?),
                }
            }
            PROCFORK => RawKind::Fork { parent: process(bytes)?, child: process(bytes)? },
            SYSEXIT => RawKind::Exit(process(bytes)?),
            PMCATTACH => {
                let (_id, task) = (bytes.u32()?, process(bytes)?);
                RawKind::Rename { task, name: command(*bytes) }
            }
            PROC_CREATE => {
                let (task, _flags) = (process(bytes)?, bytes.u32()?);
                RawKind::Rename { task, name: Text::new(bytes.string()) }
            }
            THR_CREATE => {
                let (tid, parent, _flags) = (thread(Some(bytes.u32()?)), process(bytes)?, bytes.u64()?);
                self.owners.insert(tid, parent.pid);
                match bytes.string() {
                    [] => RawKind::Fork { child: Task { tid, ..parent }, parent },
                    name => RawKind::Rename { task: Task { tid, ..parent }, name: Text::new(name) },
                }
            }
            THR_EXIT => match self.owners.remove_entry(&thread(Some(bytes.u32()?))) {
                Some((tid, pid)) => RawKind::Exit(Task { pid, tid }),
                None => return Some(()),
            },
            USERDATA => RawKind::Mark(bytes.u32()?.into()),
            _ if kind == if abi.is_old { OLD_DROPNOTIFY } else { DROPNOTIFY } => match self.drop(bytes) {
                Some(loss) => loss,
                None => {
                    timeline.notice(NoticeKind::Damage, "hwpmc dropped records, and does not say how many");
                    return Some(());
                }
            },
            _ => return Some(()),
        };
        timeline.push(nanos, raw);
        Some(())
    }

    /// The CPU is the top of an id, and all ones for a counter that follows processes.
    fn cpu_of(id: u32, shift: u32) -> Cpu {
        if id >> shift == u32::MAX >> shift { Cpu::UNKNOWN } else { Cpu((id >> shift) as i32) }
    }

    fn allocate(&mut self, kind: u8, bytes: &mut Bytes, timeline: &mut FileTimeline) -> Option<()> {
        let (id, code, _flags) = (bytes.u32()?, bytes.u32()?, bytes.u32()?);
        let counted = Rate::Counted { cumulative: false };
        let (cpu, rate) = if self.abi.is_old {
            (Self::cpu_of(id, 24), if id >> 16 & 1 == 1 { counted } else { Rate::Unknown })
        } else {
            let (_pad, period) = (bytes.u32()?, bytes.u64()?);
            (Self::cpu_of(id, 20), if period == 0 { counted } else { Rate::Period(period) })
        };
        let name = (kind == PMCALLOCATEDYN && !bytes.string().is_empty()).then(|| Text::new(bytes.string()));
        self.pmcs.allocate(Allocation { id, code, cpu, rate, name }, timeline)
    }

    fn program(&self, bytes: &mut Bytes) -> Option<Anchor> {
        let abi = &self.abi;
        abi.newer_word(bytes)?;
        let first = abi.address(bytes)?;
        if abi.is_old {
            bytes.u32()?;
        }
        Some(match abi.major {
            10 => Anchor::Bases { loader: first, program: abi.address(bytes)? },
            _ => Anchor::Entry(Address(first)),
        })
    }

    fn chain(&mut self, bytes: &mut Bytes, timeline: &mut FileTimeline) -> Option<RawKind> {
        let abi = self.abi;
        let task = Task { pid: process(bytes)?.pid, tid: thread(abi.newer_word(bytes)?) };
        let (id, flags) = (bytes.u32()?, bytes.u32()?);
        if flags & MULTIPART != 0 && abi.major >= 10 {
            let parts = bytes.array::<8>()?;
            let before = parts.as_chunks().0.iter().take_while(|[kind, _]| *kind > 1);
            bytes.take(before.map(|[_, words]| u64::from(*words) * abi.address_bytes()).sum())?;
        }
        let mut frames = Vec::with_capacity(bytes.0.len() / abi.address_bytes() as usize);
        frames.extend(std::iter::from_fn(|| abi.address(bytes)));
        if frames.is_empty() {
            frames.push(0);
        }
        self.sample(id, Cpu((flags >> 16) as i32), task, frames, flags & IN_USER != 0, timeline)
    }

    fn sample(
        &mut self,
        id: u32,
        cpu: Cpu,
        task: Task,
        frames: Vec<u64>,
        in_user: bool,
        timeline: &mut FileTimeline,
    ) -> Option<RawKind> {
        let pmc = self.pmcs.sampled(id, timeline)?;
        // User frames follow the kernel's without a mark. A kernel with low addresses has a space
        // of its own, and then none can be distinguished.
        let kernel_base = if self.abi.is_64 == Some(false) { 0xc000_0000 } else { 1 << 63 };
        let kernel_frames = match frames.iter().position(|&address| address < kernel_base) {
            _ if in_user => 0,
            Some(0) | None => frames.len(),
            Some(first_user) => first_user,
        };
        let (event, period) = (pmc.event, pmc.period);
        Some(RawKind::Sample(RawSample {
            event,
            cpu,
            task,
            period,
            frames: frames.into_iter().map(Address).collect(),
            kernel_frames,
            cut: false,
            dump: None,
        }))
    }

    fn count(&self, kind: u8, bytes: &mut Bytes) -> Option<RawKind> {
        let (id, task, value);
        if self.abi.is_old {
            (id, value, task) = (bytes.u32()?, bytes.u64()?, process(bytes)?);
        } else if kind == PROCCSW {
            (value, id) = (bytes.u64()?, bytes.u32()?);
            task = Task { pid: process(bytes)?.pid, tid: thread(Some(bytes.u32()?)) };
        } else {
            (id, task, value) = (bytes.u32()?, process(bytes)?, bytes.u64()?);
        }
        Some(RawKind::Count {
            event: self.pmcs.find(id)?.event,
            cpu: Cpu::UNKNOWN,
            task: Some(task),
            occasion: if kind == PROCCSW { Occasion::TimeSlice } else { Occasion::Exit },
            reading: Reading { value, ..Reading::default() },
        })
    }

    fn drop(&self, bytes: &mut Bytes) -> Option<RawKind> {
        let (id, cpu, _reasons, count) = (bytes.u32()?, bytes.i32()?, bytes.u32()?, bytes.u32()?);
        let (event, kind) = (self.pmcs.find(id)?.event, LossKind::Lost(count.into()));
        Some(RawKind::Loss { event, cpu: Cpu(cpu.max(-1)), kind })
    }
}
