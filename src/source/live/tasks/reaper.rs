//! Keeps hold of all that a command starts. We become the parent of each of its orphans, so that
//! none leaves our subtree, whatever its process group or session.

use super::targets;
use crate::failure::{Context, Result, Status};
use crate::model::Pid;
use crate::procfs;
use rustix::io::Errno;
use rustix::process::{WaitId, WaitIdOptions, WaitOptions, getpid, set_child_subreaper, waitid, waitpid};
use std::mem::MaybeUninit;

/// While one is in use, nothing else in this process may wait for a child.
#[derive(Clone)]
pub struct Reaper {
    /// What was under us before the command: an earlier run's daemons, or the children of the shell
    /// that became us.
    earlier: Vec<Pid>,
}

fn own() -> Pid {
    Pid(getpid().as_raw_pid())
}

impl Reaper {
    /// Before the command is forked.
    pub fn new() -> Result<Self> {
        set_child_subreaper(Some(getpid())).or_fail(Status::System, "cannot adopt the command's orphans")?;
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let is_childless = matches!(waitid(WaitId::All, peek), Err(Errno::CHILD));
        Ok(Self { earlier: if is_childless { Vec::new() } else { targets::descendants(&[own()]) } })
    }

    /// Reaps orphans until the command exits. That itself is left unreaped.
    pub(super) fn wait_for(&self, command: Pid) {
        loop {
            match next_exit() {
                Some(pid) if pid != command => reap(pid),
                _ => return,
            }
        }
    }

    /// The command's orphans. One that has exited is reaped, and given a last time, since its own
    /// children may have come to us only after we looked.
    pub(super) fn orphans(&self, command: Pid) -> Vec<Pid> {
        // The numbers in the /proc of another pid namespace are those of other processes.
        if std::fs::read_link("/proc/self").is_ok_and(|link| link.as_os_str() != &*own().to_string()) {
            return Vec::new();
        }
        let is_orphan = |&pid: &Pid| pid != command && procfs::parent(pid) == Some(own());
        let mut orphans: Vec<_> = procfs::pids().into_iter().filter(is_orphan).collect();
        orphans.iter().copied().for_each(reap);
        orphans.retain(|pid| !self.earlier.contains(pid));
        orphans
    }
}

/// Waits for any child to exit, without reaping it. rustix does not give its pid.
fn next_exit() -> Option<Pid> {
    let mut exit = MaybeUninit::<libc::siginfo_t>::zeroed();
    // SAFETY: the pointer is valid.
    while unsafe { libc::waitid(libc::P_ALL, 0, exit.as_mut_ptr(), libc::WEXITED | libc::WNOWAIT) } != 0 {
        if std::io::Error::last_os_error().kind() != std::io::ErrorKind::Interrupted {
            return None;
        }
    }
    // SAFETY: the call has filled it in, with the fields of a child's exit.
    Some(Pid(unsafe { exit.assume_init().si_pid() }))
}

fn reap(pid: Pid) {
    if let Some(pid) = rustix::process::Pid::from_raw(pid.0) {
        _ = waitpid(Some(pid), WaitOptions::NOHANG);
    }
}
