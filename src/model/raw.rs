//! Records as sources report them, with run-time addresses and reusable pids.

use super::*;
use std::{path::PathBuf, sync::Arc};

/// The systems that recordings come from, as [`Host::system`] has them.
pub const LINUX: &str = "Linux";
pub const FREEBSD: &str = "FreeBSD";
pub const NETBSD: &str = "NetBSD";
/// The path of the kernel's mapping in a perf recording. The name of a symbol may follow it.
pub const PERF_KERNEL: &str = "[kernel.kallsyms]";

#[derive(Clone, Debug, PartialEq)]
pub struct Raw {
    /// On the source's own clock until the records are in order, then since the recording began.
    pub nanos: Nanos,
    pub kind: RawKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Task {
    pub pid: Pid,
    pub tid: Tid,
}

impl Task {
    pub const UNKNOWN: Self = Self { pid: Pid::UNKNOWN, tid: Tid::UNKNOWN };
}

#[derive(Clone, Debug, PartialEq)]
pub enum RawKind {
    Meta(Meta),
    Sample(RawSample),
    Wait(Box<RawWait>),
    Count {
        event: EventId,
        cpu: Cpu,
        task: Option<Task>,
        occasion: Occasion,
        reading: Reading,
    },
    Loss {
        event: EventId,
        cpu: Cpu,
        kind: LossKind,
    },
    Found(Box<Snapshot>),
    Fork {
        child: Task,
        parent: Task,
    },
    Exec {
        task: Task,
        name: Text,
    },
    Rename {
        task: Task,
        name: Text,
    },
    Exit(Task),
    /// A mapping of the kernel if the pid is unknown.
    Map(Task, Box<Mapping>),
    /// Like `Map`, where only the file knows the rest.
    Load(Task, Box<Load>),
    Unmap {
        pid: Pid,
        start: Address,
        end: Address,
    },
    /// Only the readers of files give these, and use them up themselves.
    Switch(Task, Cpu, Switch),
    /// Samples will come long after their processes have exited.
    KeepProcesses,
    /// What `CLOCK_MONOTONIC` read at time zero, if a file's times are by that clock.
    MonotonicOrigin(Nanos),
    /// A value that a program wrote into the recording.
    Mark(u64),
    /// Kernel code made at run time. Without a name, it was unloaded.
    KernelCode {
        start: Address,
        size: u64,
        name: Option<Text>,
    },
    /// Records of processes and mappings were lost, so what is known of them may be stale.
    TrackingLost,
    Progress,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RawSample {
    pub event: EventId,
    pub cpu: Cpu,
    pub task: Task,
    pub period: u64,
    /// Innermost first and never empty: the kernel's frames, then the user's.
    pub frames: Vec<Address>,
    pub kernel_frames: usize,
    /// Whether the walk of user frames stopped at the kernel's limit.
    pub cut: bool,
    /// If present, the user frames are unwound from this.
    pub dump: Option<Box<StackDump>>,
}

/// Some of a thread's elapsed time that no sample of the clock has.
#[derive(Clone, Debug, PartialEq)]
pub struct RawWait {
    pub event: EventId,
    /// Where the thread last ran.
    pub cpu: Cpu,
    pub task: Task,
    pub state: ThreadState,
    /// Nanoseconds in that state, and then runnable with the same stack.
    pub period: u64,
    pub wake_delay: u64,
    pub ended: EndedWaits,
    pub waker: Option<Waker>,
    pub stack: WaitStack,
    /// Whether nothing more of the thread follows.
    pub is_last: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Switch {
    In,
    Out { is_preempted: bool },
}

/// What ended a wait.
#[derive(Clone, Debug, PartialEq)]
pub struct Waker {
    pub task: Task,
    pub name: Text,
}

impl Waker {
    pub const INTERRUPT: &str = "[interrupt]";
}

#[derive(Clone, Debug, PartialEq)]
pub enum WaitStack {
    New {
        dump: Box<StackDump>,
        lasts: bool,
    },
    /// That of a sample in a file, which may have the kernel's frames.
    Sampled {
        sample: Box<RawSample>,
        lasts: bool,
    },
    /// That of the thread's last wait that was said to last.
    Same,
    /// That of the thread's last sample of the event.
    LastRunning,
    Unseen,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    X86_64,
    /// 32-bit x86. Its registers go by the numbers of their 64-bit namesakes.
    X86,
    Aarch64,
}

impl Architecture {
    pub const NATIVE: Self = if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X86_64 };

    /// The DWARF numbers of the stack pointer and the frame pointer.
    pub const fn stack_and_frame_pointer(self) -> (u16, u16) {
        match self {
            Self::X86_64 | Self::X86 => (7, 6),
            Self::Aarch64 => (31, 29),
        }
    }

    pub fn is_x86(self) -> bool {
        self != Self::Aarch64
    }

    pub fn word_bytes(self) -> i64 {
        if self == Self::X86 { 4 } else { 8 }
    }

    /// Our number for a register that unwind tables name, if it is a general one.
    pub fn general_register(self, dwarf: u16) -> Option<u16> {
        match self {
            Self::X86_64 => (dwarf < 16).then_some(dwarf),
            Self::X86 => [0, 2, 1, 3, 7, 6, 4, 5].get(usize::from(dwarf)).copied(),
            Self::Aarch64 => (dwarf < 32).then_some(dwarf),
        }
    }

    /// Arm's pointer authentication keeps a signature above the bits of an address. How many those are
    /// depends on the kernel, and shows in the highest address that the process has mapped.
    pub fn without_signature(self, address: u64, highest: Address) -> Address {
        const LEAST_BITS: u32 = 39;
        let spare_bits = highest.0.saturating_sub(1).leading_zeros().min(64 - LEAST_BITS);
        Address(if self == Self::Aarch64 { address & u64::MAX >> spare_bits } else { address })
    }
}

/// General registers by DWARF number.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Registers {
    values: [u64; 32],
    known: u32,
}

impl Registers {
    pub fn get(&self, number: u16) -> Option<u64> {
        let value = self.values.get(usize::from(number))?;
        (self.known >> number & 1 == 1).then_some(*value)
    }

    pub fn set(&mut self, number: u16, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(number)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << number) | u32::from(value.is_some()) << number;
        }
    }
}

/// A thread's user registers, and its stack from the stack pointer up.
#[derive(Clone, Debug, PartialEq)]
pub struct StackDump {
    pub architecture: Architecture,
    pub ip: Address,
    pub registers: Registers,
    pub bytes: Vec<u8>,
    /// What lies above those bytes, in order of address. There may be gaps.
    pub outer: Vec<StackBlock>,
    /// Whether the copy was limited to a fixed size, so that the stack may well go on above it.
    pub is_of_fixed_size: bool,
    /// Whether such a copy stopped short of its size, at a page that was never touched.
    pub has_stopped_short: bool,
    /// Whether it was taken some instructions after a precise sample, and may not fit that sample's registers.
    pub is_late: bool,
    pub captured: Option<Captured>,
    /// The goroutine that the thread works for, while it is on a stack of its own.
    pub suspended: Option<Box<StackDump>>,
}

impl StackDump {
    /// Without a copy of fixed size, the stack is yet to be filled in.
    pub fn new(architecture: Architecture, ip: Address, registers: Registers, copy: Option<&[u8]>) -> Self {
        let bytes = copy.unwrap_or_default().to_vec();
        Self {
            architecture,
            ip,
            registers,
            bytes,
            outer: Vec::new(),
            is_of_fixed_size: copy.is_some(),
            has_stopped_short: false,
            is_late: false,
            captured: None,
            suspended: None,
        }
    }

    pub fn stack_pointer(&self) -> u64 {
        self.registers.get(self.architecture.stack_and_frame_pointer().0).unwrap_or(0)
    }
}

/// A piece of a stack. The samples in which it is unchanged share it.
#[derive(Clone, Debug, PartialEq)]
pub struct StackBlock {
    pub address: u64,
    /// Blocks with the same checksum have the same bytes.
    pub checksum: u64,
    pub bytes: Arc<[u8]>,
}

impl StackBlock {
    /// Its size, of which its address is a multiple.
    pub const BYTES: u64 = 4096;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mapping {
    pub start: Address,
    pub end: Address,
    pub offset: FileOffset,
    pub path: PathBuf,
    pub file: FileId,
}

/// A file that was put into memory, as hwpmc reports it.
#[derive(Clone, Debug, PartialEq)]
pub struct Load {
    pub path: PathBuf,
    pub anchor: Anchor,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Anchor {
    /// Where its first page of code is, or for a file of the kernel its first page of all.
    Code { start: Address, page: u64 },
    /// It is a program. These are added to its addresses, and to its loader's.
    Bases { program: u64, loader: u64 },
    /// It is a program, which starts here: in its loader, if it has one.
    Entry(Address),
}

/// What is known of the file behind a mapping. Its path may hold another file by now.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FileId {
    BuildId(BuildId),
    /// The generation distinguishes the files that have had one inode number. It is 0 if unknown.
    Inode {
        device: u64,
        inode: u64,
        generation: u32,
    },
    Unknown,
}

/// A running process as it is now.
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    pub pid: Pid,
    pub name: Text,
    pub threads: Vec<(Tid, Text)>,
    pub mappings: Vec<Mapping>,
    /// The nearest mappings of files around code that may have been moved off them. They are not executable.
    pub neighbours: Vec<Mapping>,
}

impl From<Notice> for RawKind {
    fn from(notice: Notice) -> Self {
        Self::Meta(notice.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_begins_where_the_process_s_addresses_end() {
        for bits in [39, 42, 47, 48] {
            let (code, end) = ((1u64 << bits) - 0x5000, Address(1 << bits));
            let signed = code | ((1 << 55) - (1 << bits));
            assert_eq!(Architecture::Aarch64.without_signature(signed, end), Address(code), "{bits}");
            assert_eq!(Architecture::X86_64.without_signature(signed, end), Address(signed));
        }
    }
}
