//! A command that is held between fork and exec until its events are open.

use super::running::Watch;
use super::{Reaper, Running};
use crate::failure::{Context, Result, Status, describe};
use crate::model::{Pid, Target};
use crossbeam_channel::{Receiver, Sender, bounded};
use rustix::process::{Resource, Signal, WaitOptions, kill_process, setrlimit, waitpid};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::thread::JoinHandle;

/// If this is dropped, the command is never executed.
pub struct Held {
    pub pid: Pid,
    /// Without one, what the command orphans is out of our reach.
    pub reaper: Option<Reaper>,
    pub target: Target,
    gate: Gate,
    /// It also waits for the command, so that nothing can fail for want of a thread after the exec.
    spawner: JoinHandle<()>,
    spawned: Receiver<io::Result<Child>>,
    watches: Sender<Watch>,
}

/// Our end of the socket on which the child waits.
struct Gate {
    socket: UnixStream,
    /// Until it is let through.
    waiting: Option<rustix::process::Pid>,
}

/// In a container, nobody else may reap the child.
impl Drop for Gate {
    fn drop(&mut self) {
        if let Some(child) = self.waiting {
            _ = kill_process(child, Signal::KILL);
            _ = rustix::io::retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()));
        }
    }
}

impl Held {
    /// With `own_session`, the command cannot reach our terminal, nor the terminal's signals it.
    pub fn fork(mut command: Command, own_session: bool) -> Result<Self> {
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let target = Target::launched(words.map(|word| word.as_encoded_bytes()));
        let program = &target.program;
        let (mut gate, theirs) = UnixStream::pair().or_fail(Status::System, "cannot make a socket pair")?;
        let (ours, open_files) = (gate.as_raw_fd(), super::descriptor_limit::original());
        let wait_at_gate = move || {
            // SAFETY: this is the child's copy of the descriptor, which nothing in it uses.
            unsafe { libc::close(ours) };
            setrlimit(Resource::Nofile, open_files)?;
            if own_session {
                rustix::process::setsid()?;
            }
            (&theirs).write_all(&std::process::id().to_ne_bytes())?;
            if (&theirs).read_exact(&mut [0]).is_err() {
                // SAFETY: the parent gave up or died, and the child has nothing to clean up.
                unsafe { libc::_exit(1) };
            }
            Ok(())
        };
        // SAFETY: between fork and exec the closure only makes system calls, and allocates nothing.
        unsafe { command.pre_exec(wait_at_gate) };
        let ((outcome, spawned), (watches, watch)) = (bounded(1), bounded::<Watch>(1));
        let spawner = crate::threads::spawn("command", move || {
            // `spawn` returns only after the exec.
            _ = outcome.send(command.spawn());
            drop(command);
            if let Ok(watch) = watch.recv() {
                watch();
            }
        })?;
        let mut pid = [0; 4];
        if let Err(error) = gate.read_exact(&mut pid) {
            let error = spawned.try_recv().ok().and_then(Result::err).unwrap_or(error);
            let remedy = match error.kind() {
                io::ErrorKind::WouldBlock => ": raise ulimit -u, or the cgroup's pids.max",
                _ => "",
            };
            return Err(
                Status::System.because(format!("cannot start {program} ({}){remedy}", describe(&error)))
            );
        }
        let pid = Pid(i32::from_ne_bytes(pid));
        let gate = Gate { socket: gate, waiting: rustix::process::Pid::from_raw(pid.0) };
        Ok(Self { pid, reaper: None, target, gate, spawner, spawned, watches })
    }

    /// Lets the command run. `on_exit` is called from another thread.
    pub fn release(mut self, on_exit: impl FnOnce() + Send + 'static) -> Result<Running> {
        self.gate
            .socket
            .write_all(&[1])
            .or_fail(Status::System, format_args!("cannot start {}", self.target.program))?;
        self.gate.waiting = None;
        let child =
            self.spawned.recv().expect("spawning does not panic").map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => {
                    Status::NotFound.because(format!("{}: command not found", self.target.program))
                }
                _ => Status::CannotRun.because(format!(
                    "cannot run {}: {}",
                    self.target.program,
                    describe(&error)
                )),
            })?;
        let (running, watch) = Running::new(child, self.reaper, self.spawner, on_exit);
        _ = self.watches.send(watch);
        Ok(running)
    }
}
