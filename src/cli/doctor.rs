//! `pmctop doctor`: tries each thing that pmctop needs, and says what would mend what fails.

use super::{destination::Output, list};
use crate::failure::{Context, Result, Status};
use crate::image::{Binary, Contents, Elf, Kallsyms, open_regular};
use crate::model::{Cpu, Mode, Pid};
use crate::pmc::{self, Access, Modes, Reach, Spec, Sysfs, self_check, vendor};
use crate::procfs;
use crate::source::live::{check_bpf, probe};
use rustix::process::{Resource, getrlimit};

/// What works; or what does not, and how to mend it.
type Finding = std::result::Result<String, String>;

#[derive(clap::Args)]
pub struct Args {
    /// Instead, check the PMU's counts and samples against a loop whose counts are known
    #[arg(long)]
    self_check: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let (sysfs, access) = (Sysfs::system(), Access::here());
    let cpus = sysfs
        .online_cpus()
        .ok_or_else(|| Status::System.because("cannot list the CPUs: is /sys mounted?"))?;
    if args.self_check {
        hardware(&sysfs, &access, &cpus).map_err(|problem| Status::Unavailable.because(problem))?;
        return check_pmus(&sysfs);
    }
    let sampling = |modes, reach| {
        let spec = Spec { modes, ..Spec::clock() };
        probe(&spec, reach, cpus[0])
            .map(|()| "can be sampled".to_owned())
            .map_err(|error| access.explain(&error, &spec, reach).message)
    };
    let findings = [
        ("your processes", sampling(Modes::User, Reach::Own)),
        ("kernel time", sampling(Modes::Both, Reach::Own)),
        ("whole machine", sampling(Modes::Both, Reach::System)),
        ("hardware events", hardware(&sysfs, &access, &cpus)),
        ("BPF sampler", bpf_sampler()),
        ("kernel names", kernel_names(&access)),
        ("library names", library_names()),
        ("tracepoints", tracepoints(&sysfs)),
        ("locked memory", locked_memory(&access, cpus.len())),
    ];
    let system = rustix::system::uname();
    let paranoid = access.paranoid.map_or("absent".to_owned(), |level| level.to_string());
    Output::stdout()?.write_whole(|out| {
        let (release, machine) = (system.release().to_string_lossy(), system.machine().to_string_lossy());
        writeln!(
            out,
            "Linux {release} on {machine}, {} CPUs, uid {}, kernel.perf_event_paranoid {paranoid}",
            cpus.len(),
            access.uid
        )?;
        findings.iter().try_for_each(|(subject, finding)| match finding {
            Ok(text) => writeln!(out, "ok  {subject:16} {text}"),
            Err(text) => writeln!(out, "NO  {subject:16} {text}"),
        })
    })
}

fn check_pmus(sysfs: &Sysfs) -> Result<()> {
    let (mut output, mut failures) = (Output::stdout()?, 0);
    for pmu in sysfs.core_pmus() {
        let checks = self_check::check(&pmu, sysfs)
            .or_fail(Status::Unavailable, format!("cannot check the PMU {}", pmu.name))?;
        failures += checks.iter().filter(|check| !check.has_passed).count();
        output.print(|out| {
            let id = vendor::CpuId::of(&pmu, sysfs).map_or(String::new(), |id| format!(" of {id}"));
            writeln!(out, "PMU {}{id}", pmu.name)?;
            checks.iter().try_for_each(|self_check::Check { subject, has_passed, finding }| {
                writeln!(out, "{}  {subject:18} {finding}", if *has_passed { "ok" } else { "NO" })
            })
        })?;
    }
    match failures {
        0 => Ok(()),
        _ => Err(Status::System
            .because(format!("{failures} checks failed, so do not trust those events on this machine"))),
    }
}

fn hardware(sysfs: &Sysfs, access: &Access, cpus: &[Cpu]) -> Finding {
    let cycles = pmc::parse_list("cycles", sysfs).map_err(|failure| failure.message)?;
    match list::is_present(&cycles[0], cpus) {
        Some(true) => Ok(format!(
            "the PMU counts and samples cycles; 'pmctop doctor --self-check' verifies it, and {}",
            vendor::absence(sysfs).unwrap_or("'pmctop list' shows its events".to_owned())
        )),
        None if access.has_pmu => {
            Err("there is a PMU, but you may not use it: 'pmctop doctor' says why".to_owned())
        }
        _ => Err("this machine has no PMU, so sampling cycles or instructions falls back to cpu-clock. \
                  In a virtual machine, turn on the virtual PMU (QEMU: -cpu host,pmu=on)"
            .to_owned()),
    }
}

fn bpf_sampler() -> Finding {
    check_bpf()
        .map(|()| "it loads and is the default, so stacks are copied up to 16 MiB deep".to_owned())
        .map_err(|failure| format!("{failure}. The perf sampler runs instead, and may cut deep stacks"))
}

fn kernel_names(access: &Access) -> Finding {
    match Kallsyms::running().are_visible() {
        true => Ok("/proc/kallsyms has addresses".to_owned()),
        false if access.uid == 0 => Err("addresses are hidden: sysctl kernel.kptr_restrict=1, and in a container add CAP_SYSLOG".to_owned()),
        false => Err("addresses are hidden: use sudo, or: sudo sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1".to_owned()),
    }
}

/// Judges by the C library that we ourselves run with.
fn library_names() -> Finding {
    let mappings =
        procfs::snapshot(Pid(std::process::id() as i32)).map(|own| own.mappings).unwrap_or_default();
    let library = mappings.iter().find(|mapping| {
        mapping.path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libc.so"))
    });
    let binary = library.and_then(|mapping| {
        Some(Binary::of_elf(
            Elf::parse(Contents::of(open_regular(&mapping.path).ok()?)?)?,
            Mode::User,
            &mapping.path,
            None,
        ))
    });
    match binary.map(|binary| binary.has_full_symbols()) {
        Some(true) => Ok("the C library has its symbols".to_owned()),
        None => Ok("not checked, as pmctop uses no shared C library".to_owned()),
        Some(false) => Err("the C library is stripped, so its inner functions show as libc.so.6+0xSTART: \
                            sudo apt install libc6-dbg, or: sudo dnf debuginfo-install glibc"
            .to_owned()),
    }
}

fn tracepoints(sysfs: &Sysfs) -> Finding {
    sysfs
        .tracepoints()
        .map(|all| format!("{} are listed", all.len()))
        .map_err(|error| pmc::tracefs_failure(&error).message)
}

fn locked_memory(access: &Access, cpus: usize) -> Finding {
    const ENOUGH_KIB: u64 = 1024;
    match getrlimit(Resource::Memlock)
        .current
        .filter(|_| !access.may_lock_memory)
        .map(|bytes| bytes / 1024 / cpus as u64 + access.ring_allowance)
    {
        None => Ok("is not limited".to_owned()),
        Some(kib @ ENOUGH_KIB..) => Ok(format!("{kib} KiB for each CPU's rings")),
        Some(kib) => Err(format!(
            "only {kib} KiB for each CPU's rings, so less of each stack is copied: sudo sysctl kernel.perf_event_mlock_kb=8192"
        )),
    }
}
