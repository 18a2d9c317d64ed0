//! Loads `sampler.bpf.c` into the kernel. Only descriptors hold it there, so it goes when we do.

use super::{WaitTracer, task_map::TaskMap};
use crate::failure::{Failure, Result, Status};
use crate::model::{Cpu, Pid, Recipe, Text};
use crate::source::live::plan::{Abilities, BPF_STACK_BYTES, MAX_BPF_SENT_BYTES};
use crate::source::live::{perf::RunningKernel, request::Request};
use aya::maps::{Array, Map, MapData};
use aya::programs::{BtfTracePoint, PerfEvent, ProgramError, ProgramFd};
use aya::{Btf, Ebpf, EbpfLoader, VerifierLogLevel};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;

static OBJECT: &[u8] = aya::include_bytes_aligned!("sampler.bpf.o");

pub struct Program {
    _loaded: Ebpf,
    program: ProgramFd,
    /// For each channel and CPU, the event through which the program writes into a ring.
    outputs: [Array<MapData, u32>; 2],
    recipes: TaskMap<{ size_of::<Recipe>() / 8 + 1 }>,
    /// If waits are wanted, and the kernel has the tracepoints.
    pub wait_tracer: Option<WaitTracer>,
}

#[derive(Clone, Copy)]
pub enum Channel {
    Samples,
    Waits,
}

/// Each program of `waits.h`, and its tracepoint. The first came with Linux 6.16.
const TRACEPOINTS: [(&str, &str); 4] = [
    ("on_switch_in", "sched_exit_tp"),
    ("on_switch_out", "sched_switch"),
    ("on_waking", "sched_waking"),
    ("on_fork", "sched_process_fork"),
];

fn trace_waits(loaded: &mut Ebpf, types: &Btf) -> Result<WaitTracer, ProgramError> {
    for (name, tracepoint) in TRACEPOINTS {
        let program: &mut BtfTracePoint =
            loaded.program_mut(name).expect("it is in the object").try_into()?;
        program.load(tracepoint, types)?;
        program.attach()?;
    }
    Ok(WaitTracer(TaskMap::take(loaded, "waiters")))
}

/// The device and inode of our pid namespace, or zeros for the first.
fn pid_namespace() -> [u64; 2] {
    const FIRST: u64 = 0xefff_fffc;
    let namespace = std::fs::metadata("/proc/self/ns/pid").ok().filter(|namespace| namespace.ino() != FIRST);
    namespace.map_or([0; 2], |namespace| [namespace.dev(), namespace.ino()])
}

fn unavailable(cause: impl std::fmt::Display) -> Failure {
    Status::Unavailable.because(format!("the BPF sampler cannot load: {}", Text::from(cause.to_string())))
}

/// With its causes, but without the verifier's long log.
fn refusal(error: &(dyn std::error::Error + 'static)) -> Failure {
    if let Some(ProgramError::LoadError { io_error, .. }) = error.downcast_ref() {
        let cause = crate::failure::describe(io_error);
        return unavailable(format_args!(
            "the kernel refuses the program ({cause}); it needs CAP_BPF, and no lockdown"
        ));
    }
    let causes = std::iter::successors(Some(error), |error| error.source());
    unavailable(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}

/// Whether the program loads here.
pub fn check() -> Result<()> {
    let request = Request::default();
    Program::load(&RunningKernel.abilities(&request)?, &request).map(drop)
}

impl Program {
    pub fn load(abilities: &Abilities, request: &Request) -> Result<Self> {
        if !abilities.access.capable {
            return Err(
                Status::NoPermission.because("the BPF sampler needs root, or CAP_BPF and CAP_PERFMON")
            );
        } else if !abilities.features.counts_lost {
            // Before, the losses of samples and of their stacks were counted together.
            return Err(unavailable("it needs Linux 6.0"));
        } else if !std::path::Path::new("/sys/kernel/btf/vmlinux").exists() {
            return Err(unavailable("the kernel has no BTF (CONFIG_DEBUG_INFO_BTF)"));
        }
        let waiting = request.events.iter().find(|event| event.spec.measures_waits());
        let follows_children = waiting.is_some_and(|event| event.descendants || event.system_wide);
        let (channels, [namespace_device, namespace_inode]) =
            (1 + u32::from(waiting.is_some()), pid_namespace());
        let cpus = abilities.present.iter().map(|cpu| cpu.0 as u32 + 1).max().unwrap_or(1);
        let mut loaded = EbpfLoader::new()
            .allow_unsupported_maps()
            .verifier_log_level(VerifierLogLevel::DISABLE)
            .override_global(
                "max_stack_bytes",
                &u64::from(request.stack_bytes.unwrap_or(BPF_STACK_BYTES)),
                true,
            )
            .override_global("max_sent_bytes", &(MAX_BPF_SENT_BYTES as u64), true)
            .override_global("first_wait_writer", &cpus, true)
            .override_global("follows_children", &u64::from(follows_children), true)
            .override_global("namespace_device", &namespace_device, true)
            .override_global("namespace_inode", &namespace_inode, true)
            .map_max_entries("writers", channels * cpus)
            .map_max_entries("sample_rings", cpus)
            .map_max_entries("wait_rings", cpus)
            .load(OBJECT)
            .map_err(|error| refusal(&error))?;
        let mut load = || {
            let program: &mut PerfEvent =
                loaded.program_mut("copy_stack").expect("it is in the object").try_into()?;
            program.load()?;
            Ok::<_, ProgramError>(program.fd()?.try_clone()?)
        };
        let program = load().map_err(|error| refusal(&error))?;
        // aya's own type for this map would open events and rings of its own.
        let outputs = ["sample_rings", "wait_rings"].map(|name| {
            let Some(Map::PerfEventArray(map)) = loaded.take_map(name) else {
                unreachable!("it is in the object")
            };
            Array::try_from(Map::Array(map)).expect("the object has the same sizes")
        });
        // The loader has dropped its own copy of the kernel's types by now. Each takes 12 MiB or more.
        let wait_tracer = waiting.and_then(|_| trace_waits(&mut loaded, &Btf::from_sys_fs().ok()?).ok());
        Ok(Self {
            recipes: TaskMap::take(&mut loaded, "recipes"),
            _loaded: loaded,
            program,
            outputs,
            wait_tracer,
        })
    }

    pub fn give_recipe(&mut self, pid: Pid, recipe: Recipe) {
        let mut words = [crate::procfs::stack_start(pid).unwrap_or(0); _];
        words[1..].copy_from_slice(&recipe);
        self.recipes.set(pid.main_thread(), words);
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.program.as_fd()
    }

    pub fn write_through(&mut self, channel: Channel, cpu: Cpu, event: BorrowedFd) -> io::Result<()> {
        self.outputs[channel as usize]
            .set(cpu.0 as u32, event.as_raw_fd() as u32, 0)
            .map_err(io::Error::other)
    }
}
