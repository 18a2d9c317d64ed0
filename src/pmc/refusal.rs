//! Why the kernel refused an event, and the command that would mend it.

use super::{Modes, Spec, Sysfs, spec::Precise};
use crate::failure::{Failure, Status, describe};
use crate::model::Pid;
use crate::procfs;
use rustix::thread::{CapabilitySet, capabilities};
use std::{fs, io};

/// Whose events were asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    System,
    Own,
    Process(Pid),
}

/// What decides whether this process may open events.
#[derive(Clone, Debug)]
pub struct Access {
    /// `kernel.perf_event_paranoid`; absent if the kernel has no perf events.
    pub paranoid: Option<i32>,
    pub uid: u32,
    pub capable: bool,
    pub seccomp: bool,
    pub has_pmu: bool,
    pub max_rate: u64,
    /// How many frames the kernel puts into a chain.
    pub max_stack: u16,
    /// Whether the NMI watchdog holds one counter of each CPU.
    pub has_watchdog: bool,
    /// KiB of rings that a user may have for each CPU, besides `ulimit -l`.
    pub ring_allowance: u64,
    pub may_lock_memory: bool,
}

pub fn is_denied(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied
}

pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EOPNOTSUPP | libc::ENODEV | libc::ENXIO))
}

pub fn tracefs_failure(error: &io::Error) -> Failure {
    match is_denied(error) {
        true => Status::NoPermission.because("only root may read the list of tracepoints: run pmctop with sudo"),
        false => Status::Unavailable.because("tracepoints need tracefs, which is not mounted: sudo mount -t tracefs tracefs /sys/kernel/tracing"),
    }
}

fn sysctl<T: std::str::FromStr>(name: &str) -> Option<T> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

/// Samples a second. The kernel lowers it whenever interrupts take too long.
pub fn max_rate() -> u64 {
    sysctl("perf_event_max_sample_rate").unwrap_or(u64::MAX)
}

impl Access {
    pub fn here() -> Self {
        // Capabilities held in a user namespace count for nothing with perf events.
        let uid_map = fs::read_to_string("/proc/self/uid_map").ok();
        let outermost = uid_map.is_none_or(|map| map.split_whitespace().eq(["0", "0", "4294967295"]));
        let held = capabilities(None)
            .ok()
            .filter(|_| outermost)
            .map_or(CapabilitySet::empty(), |sets| sets.effective);
        let paranoid = sysctl("perf_event_paranoid");
        Self {
            paranoid,
            uid: rustix::process::getuid().as_raw(),
            capable: held.contains(CapabilitySet::SYS_ADMIN)
                || held.contains(CapabilitySet::PERFMON) && paranoid <= Some(2),
            seccomp: procfs::status(std::process::id() as i32, "Seccomp").is_some_and(|mode| mode != "0"),
            has_pmu: !Sysfs::system().core_pmus().is_empty(),
            max_rate: max_rate(),
            max_stack: sysctl("perf_event_max_stack")
                .map_or(0, |frames: u32| frames.try_into().unwrap_or(u16::MAX)),
            has_watchdog: sysctl("nmi_watchdog") == Some(1),
            ring_allowance: sysctl("perf_event_mlock_kb").unwrap_or(516),
            may_lock_memory: held.contains(CapabilitySet::IPC_LOCK) || paranoid == Some(-1),
        }
    }

    /// How to be allowed what needs the paranoid level `level`.
    pub fn remedy(&self, level: i32) -> String {
        if self.uid == 0 {
            // Debian's and Ubuntu's levels above 2 take no account of CAP_PERFMON.
            let capability = if self.paranoid > Some(2) { "CAP_SYS_ADMIN" } else { "CAP_PERFMON" };
            format!(
                "give the container {capability}, or on the host: sysctl kernel.perf_event_paranoid={level}"
            )
        } else {
            format!("use sudo, or: sudo sysctl kernel.perf_event_paranoid={level}")
        }
    }

    pub fn absence(&self, spec: &Spec) -> String {
        match self.has_pmu || spec.is_software() {
            true => format!("this machine cannot sample or count {}", spec.name()),
            false => format!("{} needs a hardware PMU and this machine has none", spec.name()),
        }
    }

    pub fn explain(&self, error: &io::Error, spec: &Spec, reach: Reach) -> Failure {
        let name = spec.name();
        match error.raw_os_error() {
            _ if is_denied(error) => Status::NoPermission.because(self.denial(spec, reach)),
            Some(libc::EOPNOTSUPP) if spec.needs_precision() => {
                Status::Unavailable.because(format!("{} needs precise sampling, which this machine lacks", spec.base))
            }
            Some(libc::EOPNOTSUPP) if spec.precision > 0 && spec.precise == Precise::AsTyped => {
                Status::Unavailable.because(format!("this machine cannot sample {name} that precisely: use fewer p's, or none"))
            }
            _ if is_absent(error) => {
                Status::Unavailable.because(format!("{}: 'pmctop list' shows the events that work here", self.absence(spec)))
            }
            Some(libc::ENOSYS) => Status::Unavailable
                .because("this kernel or sandbox has no perf_event_open: run pmctop on a kernel built with CONFIG_PERF_EVENTS"),
            Some(libc::EINVAL) => Status::Unavailable.because(format!(
                "the kernel refuses {name} in this form: its PMU may be unable to sample, to follow a process, or to tell user from kernel mode"
            )),
            Some(libc::EBUSY) => Status::Unavailable.because(format!("another program has exclusive use of the PMU for {name}")),
            Some(libc::EMFILE) => Status::System
                .because(format!(
                "each thread needs file descriptors on each CPU, and the {} allowed are too few: raise ulimit -n",
                rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX)
            )),
            _ => Status::System.because(format!("cannot open {name}: {}", describe(error))),
        }
    }

    fn denial(&self, spec: &Spec, reach: Reach) -> String {
        if let Reach::Process(pid) = reach
            && !self.capable
            && procfs::owner(pid).is_some_and(|owner| owner != self.uid)
        {
            return format!(
                "process {pid} is another user's, or is protected from tracing: run pmctop with sudo"
            );
        }
        let (what, level) = match reach {
            Reach::System => ("measuring the whole machine", 0),
            _ if spec.modes != Modes::User => ("measuring the kernel", 1),
            _ => ("measuring even your own processes", 2),
        };
        match self.paranoid {
            Some(paranoid) if paranoid > level && !self.capable => {
                format!(
                    "kernel.perf_event_paranoid is {paranoid}, which forbids {what}: {}",
                    self.remedy(level)
                )
            }
            _ if self.seccomp => {
                "a seccomp filter forbids perf_event_open: start the container with --cap-add PERFMON, \
                 or with --security-opt seccomp=unconfined"
                    .to_owned()
            }
            _ => format!(
                "a security module or kernel lockdown forbids {}: see 'sudo dmesg' and the audit log",
                spec.name()
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_names_the_setting_that_is_really_in_the_way() {
        let user = Spec { modes: Modes::User, ..Spec::clock() };
        let denied = io::Error::from_raw_os_error(libc::EACCES);
        let why = |paranoid, seccomp, spec: &Spec, reach| {
            let access =
                Access { paranoid: Some(paranoid), uid: 1000, capable: false, seccomp, ..Access::here() };
            access.explain(&denied, spec, reach).message
        };
        assert!(why(2, false, &user, Reach::System).ends_with("sudo sysctl kernel.perf_event_paranoid=0"));
        assert!(why(2, false, &Spec::clock(), Reach::Own).ends_with("paranoid=1"));
        assert!(why(4, false, &user, Reach::Own).ends_with("paranoid=2"));
        let in_container = |paranoid| Access { paranoid: Some(paranoid), uid: 0, ..Access::here() }.remedy(0);
        assert!(in_container(2).contains("CAP_PERFMON") && in_container(3).contains("CAP_SYS_ADMIN"));
        assert!(why(2, true, &user, Reach::Own).contains("seccomp"));
        assert!(why(-1, false, &user, Reach::System).contains("security module"));
    }
}
