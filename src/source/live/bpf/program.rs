//! Loads `stacks.bpf.c` into the kernel. Only descriptors hold it there, so it goes when we do.

use crate::failure::{Failure, Result, Status};
use crate::model::{Cpu, Text};
use crate::source::live::plan::{Abilities, BPF_STACK_BYTES, MAX_BPF_SENT_BYTES};
use crate::source::live::{perf::RunningKernel, request::Request};
use aya::maps::{Array, Map, MapData};
use aya::programs::{PerfEvent, ProgramError, ProgramFd};
use aya::{Ebpf, EbpfLoader, VerifierLogLevel};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::Path;

static OBJECT: &[u8] = aya::include_bytes_aligned!("stacks.bpf.o");

pub struct Program {
    _loaded: Ebpf,
    program: ProgramFd,
    /// For each CPU, the event through which the program writes into its ring.
    outputs: Array<MapData, u32>,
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
    Program::load(&RunningKernel.abilities(&Request::default())?, None).map(drop)
}

impl Program {
    /// `stack_bytes` lowers the limit on how much of a stack is read.
    pub fn load(abilities: &Abilities, stack_bytes: Option<u32>) -> Result<Self> {
        if !abilities.access.capable {
            return Err(
                Status::NoPermission.because("the BPF sampler needs root, or CAP_BPF and CAP_PERFMON")
            );
        } else if !abilities.features.counts_lost {
            // Before, the losses of samples and of their stacks were counted together.
            return Err(unavailable("it needs Linux 6.0"));
        } else if !Path::new("/sys/kernel/btf/vmlinux").exists() {
            return Err(unavailable("the kernel has no BTF (CONFIG_DEBUG_INFO_BTF)"));
        }
        let cpus = abilities.present.iter().map(|cpu| cpu.0 as u32 + 1).max().unwrap_or(1);
        let mut loaded = EbpfLoader::new()
            .verifier_log_level(VerifierLogLevel::DISABLE)
            .override_global("max_stack_bytes", &u64::from(stack_bytes.unwrap_or(BPF_STACK_BYTES)), true)
            .override_global("max_sent_bytes", &(MAX_BPF_SENT_BYTES as u64), true)
            .map_max_entries("cpus", cpus)
            .map_max_entries("rings", cpus)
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
        let Some(Map::PerfEventArray(outputs)) = loaded.take_map("rings") else {
            unreachable!("it is in the object")
        };
        let outputs = Array::try_from(Map::Array(outputs)).map_err(|error| refusal(&error))?;
        Ok(Self { _loaded: loaded, program, outputs })
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.program.as_fd()
    }

    pub fn write_through(&mut self, cpu: Cpu, event: BorrowedFd) -> io::Result<()> {
        self.outputs.set(cpu.0 as u32, event.as_raw_fd() as u32, 0).map_err(io::Error::other)
    }
}
