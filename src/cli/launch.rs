//! Starting the command, and where its input and output go.

use super::destination::duplicate;
use crate::failure::{Context, Result, Status};
use crate::source::live::Held;
use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{self, IsTerminal, PipeReader, Read, Write};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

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
        captured = Some(Captured::from(reader, io::stdout().is_terminal()));
    }
    Ok(Some((Held::fork(command, reserved.terminal)?, captured)))
}

impl Captured {
    fn from(mut reader: PipeReader, was_stdout: bool) -> Self {
        let (tail, (reading, ended)) =
            (Arc::<Mutex<(VecDeque<u8>, bool)>>::default(), crossbeam_channel::bounded(0));
        let shared = tail.clone();
        std::thread::spawn(move || {
            let mut piece = vec![0; 64 << 10];
            while let (Ok(size @ 1..), Ok(mut tail)) = (reader.read(&mut piece), shared.lock()) {
                let excess = (tail.0.len() + size).saturating_sub(KEPT_BYTES);
                tail.0.drain(..excess);
                tail.0.extend(&piece[..size]);
                tail.1 |= excess > 0;
            }
            drop(reading);
        });
        Self { tail, ended, was_stdout }
    }

    pub fn print(self) {
        _ = self.ended.recv_timeout(LAST_OUTPUT_WAIT);
        let Ok(mut tail) = self.tail.lock() else { return };
        if tail.1 {
            super::say("the command's last MiB of output:");
        }
        let mut out: Box<dyn Write> =
            if self.was_stdout { Box::new(io::stdout()) } else { Box::new(io::stderr()) };
        _ = out.write_all(tail.0.make_contiguous()).and_then(|()| out.flush());
    }
}
