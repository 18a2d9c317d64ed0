//! What the resolver may ask of the machine that the records come from.

pub mod hwpmc_mappings;
mod live;
mod recorded;

pub use live::LiveHost;
pub use recorded::RecordedHost;

use crate::image::{Binary, JitFile, KernelModule, Root, Symbol};
use crate::model::{Address, Details, Host, Load, Mapping, Mode, Nanos, Pid, Snapshot, Task, Text, Time};
use std::{fs::File, time::SystemTime};

/// What perf calls Linux's idle task.
pub const IDLE: &str = "swapper";

/// A file that may be the one that was mapped. If the mapping has a build id, that decides.
pub struct Candidate {
    pub file: File,
    /// The root under which the file's own debug files would be, if that is not ours.
    pub root: Option<Root>,
}

/// What a pid's process was found to be, just before `time`.
pub struct Inspection {
    pub time: Time,
    pub details: Details,
    pub resident_bytes: Option<u64>,
}

/// Our own root, opened once for all who need it.
#[derive(Default)]
struct OwnRoot(Option<Root>);

impl OwnRoot {
    fn get(&mut self) -> Option<Root> {
        self.0 = self.0.take().or_else(|| Root::open("/".as_ref()).ok());
        self.0.clone()
    }
}

/// The defaults suit a machine that cannot be asked.
pub trait HostAccess {
    fn learn_host(&mut self, _host: &Host) {}

    fn name_of_pid_0(&self) -> &'static str {
        IDLE
    }

    /// Whether a file has to be opened as soon as it is mapped.
    fn files_may_vanish(&self) -> bool {
        true
    }

    /// The mappings of a file that was loaded.
    fn place(&mut self, _load: &Load, _mode: Mode) -> Vec<Mapping> {
        Vec::new()
    }

    /// A notice, if a binary with samples gives no names and that can be mended.
    fn notice_for(&mut self, _binary: &Binary) -> Option<Text> {
        None
    }

    /// Offers files for a mapping that was known at `seen`, until `accept` takes one.
    fn offer_files(
        &mut self,
        task: Task,
        mapping: &Mapping,
        seen: Time,
        accept: &mut dyn FnMut(Candidate) -> bool,
    );

    fn vdso(&mut self, task: Task, mapping: &Mapping) -> Option<Binary>;

    /// The kernel or module of a mapping.
    fn kernel_binary(&mut self, mapping: &Mapping) -> Binary;

    /// The kernel, for its addresses that are in no mapping.
    fn whole_kernel(&mut self) -> Option<Binary> {
        None
    }

    fn kernel_modules(&mut self) -> Vec<KernelModule> {
        Vec::new()
    }

    fn running_kallsyms(&self) -> Option<std::sync::Arc<crate::image::Kallsyms>> {
        None
    }

    fn bpf_program_ids(&mut self, _after: u32) -> Vec<u32> {
        Vec::new()
    }

    /// How long it has been loaded, and its functions.
    fn bpf_program(&mut self, _id: u32) -> Option<(std::time::Duration, Vec<Symbol>)> {
        None
    }

    fn snapshot(&mut self, _pid: Pid) -> Option<Snapshot> {
        None
    }

    fn is_running(&mut self, _pid: Pid) -> bool {
        true
    }

    fn cgroup(&mut self, _pid: Pid) -> Option<Text> {
        None
    }

    fn cmdline(&mut self, _pid: Pid) -> Option<Text> {
        None
    }

    fn inspect(&mut self, _pid: Pid, _with_cmdline: bool, _with_parent: bool) -> Option<Inspection> {
        None
    }

    /// The cgroup in which a process began whose fork was not recorded.
    fn first_cgroup(&mut self, _pid: Pid) -> Option<Text> {
        None
    }

    /// A moment on the recording's clock, if the two clocks can be compared.
    fn time_of(&self, _moment: SystemTime) -> Option<Time> {
        None
    }

    /// The JIT map of a process that began at `started`, or before the recording.
    fn jit_file(&mut self, _task: Task, _parent: Option<Pid>, _started: Option<Time>) -> Option<JitFile> {
        None
    }

    /// The jitdump that a mapping announces. Unlike a binary, it is written to afterwards.
    /// `is_timed` says whether its clock can be compared with the recording's.
    fn jit_dump(&mut self, task: Task, mapping: &Mapping, is_timed: bool) -> Option<File>;

    /// What `CLOCK_MONOTONIC` read at time zero.
    fn monotonic_origin(&self) -> Option<Nanos> {
        None
    }

    /// As many of so many bytes as are mapped in a process now. `None` if it is gone, or may not be read.
    fn memory(&self, _task: Task, _start: Address, _size: usize) -> Option<Vec<u8>> {
        None
    }

    /// Whether the recording is over, so that a JIT map need be read only once.
    fn has_ended(&self) -> bool {
        false
    }
}
