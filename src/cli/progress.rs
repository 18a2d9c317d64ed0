//! Says on standard error how far a long read has got, and which downloads it waits for.

use super::say;
use crate::debuginfod::Debuginfod;
use crate::model::{HashSet, Text};
use crossbeam_channel::{RecvTimeoutError, Sender};
use std::fs::{File, Metadata};
use std::io::{self, IsTerminal, Seek, Write};
use std::thread::JoinHandle;
use std::time::Duration;

const DELAY: Duration = Duration::from_millis(500);
const INTERVAL: Duration = Duration::from_millis(100);
/// A line that wraps could not be erased.
const MAX_COLUMNS: usize = 79;

/// It is shown until it is ended or dropped.
pub struct Progress(Option<(Sender<()>, JoinHandle<()>)>);

impl Progress {
    pub fn start(file: &File, metadata: &Metadata) -> Self {
        // The copy shares its position with the file that is being read.
        let (file, size) = (file.try_clone().ok().filter(|_| metadata.is_file()), metadata.len().max(1));
        Self::of(file.map(|file| move || ((&file).stream_position().unwrap_or(0) * 100 / size).min(100)))
    }

    /// `percent` says how much has been read, where that can be known.
    pub fn of(percent: Option<impl Fn() -> u64 + Send + 'static>) -> Self {
        let is_terminal = io::stderr().is_terminal();
        let percent = percent.filter(|_| is_terminal);
        if percent.is_none() && Debuginfod::get().is_none() {
            return Self(None);
        }
        let (running, ended) = crossbeam_channel::bounded(0);
        let show = move || {
            let (mut wait, mut announced, mut is_shown) = (DELAY, HashSet::default(), false);
            while ended.recv_timeout(std::mem::replace(&mut wait, INTERVAL)) == Err(RecvTimeoutError::Timeout)
            {
                let downloads = Debuginfod::get().map(Debuginfod::downloads).unwrap_or_default();
                let read = percent.as_ref().map(|percent| percent());
                let line = downloads
                    .first()
                    .map(ToString::to_string)
                    .or(read.map(|percent| format!("reading, {percent}%")));
                if !is_terminal {
                    let new = downloads.iter().filter(|download| announced.insert(download.subject.clone()));
                    new.for_each(|download| {
                        say(Text::new(format!("fetching {} from debuginfod", download.subject)))
                    });
                } else if let Some(line) = line {
                    let line = format!("pmctop: {}", Text::new(line));
                    is_shown = write!(io::stderr(), "{line:.MAX_COLUMNS$}\x1b[K\r").is_ok();
                }
            }
            if is_shown {
                _ = write!(io::stderr(), "\x1b[K");
            }
        };
        Self(crate::threads::spawn("progress", show).ok().map(|thread| (running, thread)))
    }

    pub fn end(&mut self) {
        if let Some((running, thread)) = self.0.take() {
            drop(running);
            _ = thread.join();
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.end();
    }
}
