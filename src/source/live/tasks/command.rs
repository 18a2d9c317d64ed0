//! A command that is held between fork and exec until its events are open.

use crate::failure::{Context, Result, Status, describe};
use crate::model::{Pid, Text};
use rustix::process::{Resource, Signal, WaitId, WaitIdOptions, setrlimit, waitid};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// How long a command has to end after each signal, before the next.
const ENDINGS: [(Signal, Duration); 3] = [
    (Signal::INT, Duration::from_secs(2)),
    (Signal::TERM, Duration::from_secs(5)),
    (Signal::KILL, Duration::MAX),
];

/// If this is dropped, the command is never executed.
pub struct Held {
    pub pid: Pid,
    program: Text,
    gate: UnixStream,
    spawner: JoinHandle<io::Result<Child>>,
    own_session: bool,
}

pub struct Running {
    child: Child,
    own_session: bool,
    exited: crossbeam_channel::Receiver<()>,
}

impl Held {
    /// With `own_session`, the command cannot reach our terminal, nor the terminal's signals it.
    pub fn fork(mut command: Command, own_session: bool) -> Result<Self> {
        let program = Text::new(command.get_program().as_encoded_bytes());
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
        // `spawn` returns only after the exec.
        let spawner = thread::spawn(move || command.spawn());
        let mut pid = [0; 4];
        gate.read_exact(&mut pid).or_fail(Status::System, format_args!("cannot start {program}"))?;
        Ok(Self { pid: Pid(i32::from_ne_bytes(pid)), program, gate, spawner, own_session })
    }

    /// Lets the command run. `on_exit` is called from another thread.
    pub fn release(mut self, on_exit: impl FnOnce() + Send + 'static) -> Result<Running> {
        self.gate.write_all(&[1]).or_fail(Status::System, format_args!("cannot start {}", self.program))?;
        let child =
            self.spawner.join().expect("spawning does not panic").map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => {
                    Status::NotFound.because(format!("{}: command not found", self.program))
                }
                _ => Status::CannotRun.because(format!("cannot run {}: {}", self.program, describe(&error))),
            })?;
        let (emit, exited) = crossbeam_channel::bounded::<()>(0);
        let pid = rustix::process::Pid::from_child(&child);
        thread::spawn(move || {
            // It is not reaped here, so that its pid stays its own for as long as we may signal it.
            _ = rustix::io::retry_on_intr(|| {
                waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)
            });
            drop(emit);
            on_exit();
        });
        Ok(Running { child, own_session: self.own_session, exited })
    }
}

impl Running {
    pub fn has_exited(&self) -> bool {
        self.exits_within(Duration::ZERO)
    }

    fn exits_within(&self, time: Duration) -> bool {
        self.exited.recv_timeout(time).is_err_and(|error| error.is_disconnected())
    }

    /// Interrupts the command if it still runs, with more force the longer it takes.
    pub fn end(mut self) -> Result<ExitStatus> {
        let pid = rustix::process::Pid::from_child(&self.child);
        let send = if self.own_session {
            rustix::process::kill_process_group
        } else {
            rustix::process::kill_process
        };
        for (signal, patience) in ENDINGS {
            if !self.has_exited() && send(pid, signal).is_ok() {
                self.exits_within(patience);
            }
        }
        self.child.wait().or_fail(Status::System, "cannot wait for the command")
    }
}

/// The status as a shell gives it.
pub fn exit_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(0) as u8
}
