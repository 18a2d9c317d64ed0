//! Starting and ending the command, and where its input and output go.

use super::{destination::duplicate, device::Device, queues::Queues, say, signals};
use crate::failure::{Context, Result, Status};
use crate::source::live::{self, Held, Reaper, Running};
use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{self, IsTerminal, PipeReader, Read};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const KEPT_BYTES: usize = 1 << 20;
/// A child that outlives the command can hold the pipe open for ever.
const LAST_OUTPUT_WAIT: Duration = Duration::from_millis(100);

/// Which of our own streams the command must keep off.
#[derive(Clone, Copy, Default)]
pub struct Reserved {
    /// Top is on the terminal.
    pub terminal: bool,
    /// The log is on standard output.
    pub stdout: bool,
}

/// The end of what the command would have written to the terminal.
pub struct Captured {
    /// The bytes, and whether earlier ones were dropped.
    tail: Arc<Mutex<(VecDeque<u8>, bool)>>,
    ended: crossbeam_channel::Receiver<()>,
    was_stdout: bool,
}

pub fn hold(words: &[OsString], reserved: Reserved) -> Result<Option<(Held, Option<Captured>)>> {
    let Some((program, arguments)) = words.split_first() else { return Ok(None) };
    let mut command = Command::new(program);
    command.args(arguments);
    if reserved.stdout {
        command.stdout(duplicate(io::stderr())?);
    }
    let mut captured = None;
    if reserved.terminal {
        let (reader, writer) = io::pipe().or_fail(Status::System, "cannot make a pipe")?;
        let errors_show = io::stderr().is_terminal();
        if io::stdin().is_terminal() {
            command.stdin(Stdio::null());
        }
        if io::stdout().is_terminal() || reserved.stdout && errors_show {
            command.stdout(duplicate(&writer)?);
        }
        if errors_show {
            command.stderr(writer);
        }
        captured = Some(Captured::from(reader, io::stdout().is_terminal())?);
    }
    // If we were started with it ignored, the kernel would keep no exit status.
    signals::set_handler(libc::SIGCHLD, libc::SIG_DFL);
    let reaper = Reaper::new()?;
    let mut held = Held::fork(command, reserved.terminal)?;
    held.reaper = Some(reaper);
    Ok(Some((held, captured)))
}

/// Ends the command and all that it started, unless it has exited by itself. Returns its status,
/// or 0 if that is only the work of our own time limit or key.
pub fn end(command: Option<Running>, signalled: Option<Instant>) -> Result<u8> {
    let Some(mut command) = command else { return Ok(0) };
    let is_its_own = signalled.is_some() || command.has_exited();
    let left: Vec<_> = command.interrupt(signalled).iter().map(ToString::to_string).collect();
    if !left.is_empty() {
        say(format_args!("these processes of the command could not be ended: {}", left.join(" ")));
    }
    let status = command.end()?;
    Ok(if is_its_own { live::exit_code(status) } else { 0 })
}

impl Captured {
    fn from(mut reader: PipeReader, was_stdout: bool) -> Result<Self> {
        let (tail, (reading, ended)) =
            (Arc::<Mutex<(VecDeque<u8>, bool)>>::default(), crossbeam_channel::bounded(0));
        let shared = tail.clone();
        crate::threads::spawn("capture", move || {
            let mut piece = vec![0; 64 << 10];
            while let (Ok(size @ 1..), Ok(mut tail)) = (reader.read(&mut piece), shared.lock()) {
                let excess = (tail.0.len() + size).saturating_sub(KEPT_BYTES);
                tail.0.drain(..excess);
                tail.0.extend(&piece[..size]);
                tail.1 |= excess > 0;
            }
            drop(reading);
        })?;
        Ok(Self { tail, ended, was_stdout })
    }

    pub fn print(self, queues: &Queues) -> Result<()> {
        _ = self.ended.recv_timeout(LAST_OUTPUT_WAIT);
        let (tail, is_cut) = self.tail.lock().map(|mut tail| std::mem::take(&mut *tail)).unwrap_or_default();
        if is_cut {
            say("the command's last MiB of output:");
        }
        let stream = if self.was_stdout { duplicate(io::stdout()) } else { duplicate(io::stderr()) }?;
        let queue = queues.queue(Device::of(stream).or_fail(Status::System, "cannot use the terminal")?)?;
        queue.offer(tail.into());
        queue.backlog.drain();
        Ok(())
    }
}
