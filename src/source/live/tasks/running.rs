//! A command that has been executed: waiting for it, and ending it with all that it started.

use super::{Reaper, targets};
use crate::failure::{Context, Result, Status};
use crate::model::Pid;
use crate::procfs;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use rustix::process::{Signal, WaitId, WaitIdOptions, kill_process, waitid};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// How long the processes have to end after each signal.
const ENDINGS: [(Signal, Duration); 3] = [
    (Signal::INT, Duration::from_secs(2)),
    (Signal::TERM, Duration::from_secs(5)),
    (Signal::KILL, Duration::from_secs(30)),
];
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// A signal to our whole process group may end the command before we learn of it.
const SIGNAL_LATENCY: Duration = Duration::from_millis(500);
/// For the orphans that outlive the command, while top stays open.
const REAP_INTERVAL: Duration = Duration::from_secs(1);

/// What the thread that started the command does from then on.
pub(super) type Watch = Box<dyn FnOnce() + Send>;

/// If this is dropped, the command is ended.
pub struct Running {
    /// It is reaped last, so that its pid stays its own for as long as we may signal it.
    child: Child,
    reaper: Option<Reaper>,
    exited: Arc<OnceLock<Instant>>,
    watcher: Option<Watcher>,
    is_interrupted: bool,
}

struct Watcher {
    thread: JoinHandle<()>,
    stop: Sender<()>,
}

impl Running {
    pub(super) fn new(
        child: Child,
        reaper: Option<Reaper>,
        thread: JoinHandle<()>,
        on_exit: impl FnOnce() + Send + 'static,
    ) -> (Self, Watch) {
        let (exited, (stop, stopped)) = (Arc::new(OnceLock::new()), crossbeam_channel::bounded(0));
        let (pid, its_reaper, its_exit) =
            (rustix::process::Pid::from_child(&child), reaper.clone(), exited.clone());
        let watch = Box::new(move || {
            watch(pid, its_reaper, &stopped, || {
                _ = its_exit.set(Instant::now());
                on_exit();
            })
        });
        (
            Self { child, reaper, exited, watcher: Some(Watcher { thread, stop }), is_interrupted: false },
            watch,
        )
    }

    pub fn has_exited(&self) -> bool {
        self.exited.get().is_some()
    }

    /// The command if it runs, and all that it has started. Parents come before their children.
    fn processes(&self) -> Vec<Pid> {
        let command = Pid(self.child.id() as i32);
        let mut processes = Vec::from_iter((!self.has_exited()).then_some(command));
        processes.extend(self.reaper.iter().flat_map(|reaper| reaper.orphans(command)));
        if !processes.is_empty() {
            processes.extend(targets::descendants(&processes));
        }
        processes
    }

    /// Ends the command and all that it started, with more force the longer they take, and returns
    /// those that could not be ended. A command that exited by itself, and not of the signal that
    /// we got at `signalled`, keeps its daemons.
    pub fn interrupt(&mut self, signalled: Option<Instant>) -> Vec<Pid> {
        let is_own_exit =
            |&exited: &Instant| signalled.is_none_or(|signalled| signalled > exited + SIGNAL_LATENCY);
        if std::mem::replace(&mut self.is_interrupted, true) || self.exited.get().is_some_and(is_own_exit) {
            return Vec::new();
        }
        let mut left = self.processes();
        for (signal, patience) in ENDINGS {
            let (start, mut pause) = (Instant::now(), SHORTEST_PAUSE);
            send(&left, signal);
            while !left.is_empty() && start.elapsed() < patience {
                std::thread::sleep(pause);
                (left, pause) = (self.processes(), LONGEST_PAUSE.min(pause * 2));
                // Until the last signal, new processes may be the cleaning up that the others do.
                if signal == Signal::KILL && send(&left, signal) == 0 && pause == LONGEST_PAUSE {
                    break;
                }
            }
        }
        left.retain(|&pid| procfs::is_running(pid));
        left
    }

    /// Interrupts the command if it still runs.
    pub fn end(mut self) -> Result<ExitStatus> {
        self.interrupt(None);
        let Some(Watcher { thread, stop }) = self.watcher.take().filter(|_| self.has_exited()) else {
            return Err(Status::System.because("the command could not be ended, and still runs"));
        };
        // It would reap the next command.
        drop(stop);
        _ = thread.join();
        self.child.wait().or_fail(Status::System, "cannot wait for the command")
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.interrupt(None);
    }
}

fn watch(pid: rustix::process::Pid, reaper: Option<Reaper>, stopped: &Receiver<()>, on_exit: impl FnOnce()) {
    let Some(reaper) = reaper else {
        _ = rustix::io::retry_on_intr(|| {
            waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)
        });
        return on_exit();
    };
    let command = Pid(pid.as_raw_pid());
    reaper.wait_for(command);
    on_exit();
    while stopped.recv_timeout(REAP_INTERVAL) == Err(RecvTimeoutError::Timeout)
        && !reaper.orphans(command).is_empty()
    {}
}

/// Returns how many got the signal.
fn send(processes: &[Pid], signal: Signal) -> usize {
    let pids = processes.iter().filter_map(|pid| rustix::process::Pid::from_raw(pid.0));
    let reached: Vec<_> = pids.filter(|&pid| kill_process(pid, signal).is_ok()).collect();
    // One that is stopped acts on no signal but KILL.
    reached.iter().for_each(|&pid| _ = kill_process(pid, Signal::CONT));
    reached.len()
}

/// The status as a shell gives it.
pub fn exit_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(0) as u8
}
