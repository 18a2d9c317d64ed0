//! Sends what the daemon has recorded to Pyroscope.
//!
//! The folder is the spool. This thread shares nothing else with the sampling, so no server can stall that.

mod credentials;
mod cursor;
mod series;
mod server;
mod windows;

pub use credentials::Credentials;
pub use cursor::Cursor;
pub use series::{MAX_USER_LABELS, is_valid_key};
pub use server::Server;

use crate::failure::{Result, describe};
use crate::folder::{Folder, Part, Store};
use crate::log::Outline;
use crate::model::{StackId, Time};
use crate::output::pprof::pyroscope::{MAX_DEPTH, Upload};
use crate::profile::Cost;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use cursor::CursorFile;
use server::Answer;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use windows::{WINDOW_MICROS, Windows};

/// A window of a log that is still open waits so long for its names.
const SETTLING_MICROS: u64 = 5_000_000;
/// Of a backlog, so much is in memory at a time.
const BATCH_MICROS: u64 = 6 * WINDOW_MICROS;
const POLL_INTERVAL: Duration = Duration::from_micros(WINDOW_MICROS);
/// The server takes an hour, by its own clock.
const MAX_AGE: Duration = Duration::from_secs(59 * 60);
/// Half of the server's limits: a profile above its burst of 2 MB would never be taken.
const MAX_ROWS: usize = 8000;
const MAX_BYTES: usize = 1_000_000;
const BYTES_PER_SECOND: f64 = 2e6;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// How long the daemon's exit waits for the last profiles.
const LAST_WAIT: Duration = Duration::from_secs(5);

/// The thread that pushes.
pub struct Pushing {
    stop: Sender<()>,
    ended: Receiver<()>,
}

impl Pushing {
    /// `notify` gets what the user should know.
    pub fn start(server: Server, store: &Store, notify: impl Fn(String) + Send + 'static) -> Result<Self> {
        let ((stop, stopped), (running, ended)) = (bounded(0), bounded(0));
        let file = CursorFile::open(&store.folder).ok();
        // One that is past the end is left from logs that have been removed.
        let cursor =
            file.as_ref().and_then(|file| file.load(&server.url)).filter(|at| at.position <= store.position);
        let mut pusher = Pusher {
            folder: store.folder.clone(),
            run: store.run,
            server,
            cursor: cursor.unwrap_or_default(),
            file,
            stopped,
            notify: Box::new(notify),
            said: Vec::new(),
            is_failing: false,
        };
        pusher.move_to(pusher.cursor);
        crate::threads::spawn("push", move || {
            pusher.run();
            drop(running);
        })?;
        Ok(Self { stop, ended })
    }

    /// To be called once the logs are closed. What is not sent by then is sent after the next start.
    pub fn finish(self) {
        drop(self.stop);
        _ = self.ended.recv_timeout(LAST_WAIT);
    }
}

struct Pusher {
    folder: Arc<Folder>,
    run: u32,
    server: Server,
    cursor: Cursor,
    file: Option<CursorFile>,
    stopped: Receiver<()>,
    notify: Box<dyn Fn(String) + Send>,
    /// The kinds of failure that the user has heard of, since the server last came back.
    said: Vec<String>,
    is_failing: bool,
}

fn age(moment: u64) -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(Duration::from_micros(moment))
}

/// As many of the first rows as one profile can hold, and that profile.
fn fit(upload: &Upload, rows: &[(StackId, Cost)]) -> (usize, Vec<u8>) {
    let (mut count, mut depth) = (rows.len().min(MAX_ROWS), MAX_DEPTH);
    loop {
        let profile = upload.encode(&rows[..count], depth);
        match count {
            _ if profile.len() <= MAX_BYTES => return (count, profile),
            1 => depth /= 2,
            _ => count /= 2,
        }
    }
}

impl Pusher {
    fn run(&mut self) {
        let mut is_last = false;
        while self.catch_up().is_some() && !is_last {
            is_last = self.wait(POLL_INTERVAL).is_none();
        }
    }

    /// `None`, here and below, if the daemon is ending.
    fn wait(&self, time: Duration) -> Option<()> {
        (self.stopped.recv_timeout(time) == Err(RecvTimeoutError::Timeout)).then_some(())
    }

    fn say_once(&mut self, kind: &str, message: String) {
        if !self.said.iter().any(|said| said == kind) {
            self.said.push(kind.to_owned());
            (self.notify)(message);
        }
    }

    fn move_to(&mut self, cursor: Cursor) {
        self.cursor = cursor;
        let file = self.file.take().map_or_else(|| CursorFile::open(&self.folder), Ok);
        if let Err(error) = file.and_then(|file| self.file.insert(file).save(cursor, &self.server.url)) {
            let cause = describe(&error);
            self.say_once(
                "cursor",
                format!("cannot write {} ({cause}): a restart may push twice", cursor::FILE_NAME),
            );
        }
    }

    fn catch_up(&mut self) -> Option<()> {
        let parts = self.folder.parts().unwrap_or_default();
        let Some(newest) = parts.last() else { return Some(()) };
        let settled = (newest.name.position.0 + newest.length).saturating_sub(SETTLING_MICROS);
        for part in &parts {
            let end = part.next_position();
            if end <= self.cursor.position {
                continue;
            }
            let is_final = part.name.run != self.run || end.0 <= settled;
            if age(part.end()) > MAX_AGE {
                self.say_too_old();
            } else if !self.push_log(part, is_final, settled)? {
                break;
            }
            self.move_to(Cursor { position: end, rows: 0 });
        }
        Some(())
    }

    fn say_too_old(&mut self) {
        self.say_once(
            "age",
            "what is over an hour old is not pushed, as the server would refuse it".to_owned(),
        );
    }

    /// Sends the windows that are ready, and says whether that was all of the log.
    fn push_log(&mut self, part: &Part, is_final: bool, settled: u64) -> Option<bool> {
        let log = match self.folder.read(&part.name) {
            Ok(log) => log,
            Err(error) => {
                self.say_once("read", format!("cannot read {} to push it: {}", part.name, describe(&error)));
                return Some(is_final);
            }
        };
        let (outline, base) = (Outline::of(&log), part.name.position.0);
        // It may have been closed after its length was taken.
        let is_final = is_final || outline.is_closed && outline.end.0 <= part.length;
        let ready = match is_final {
            true => outline.end.0.min(part.length) + 1,
            false => settled.saturating_sub(base) / WINDOW_MICROS * WINDOW_MICROS,
        };
        let recent = age(part.start).saturating_sub(MAX_AGE + POLL_INTERVAL).as_micros() as u64;
        let mut from =
            self.cursor.position.0.saturating_sub(base).max(recent / WINDOW_MICROS * WINDOW_MICROS);
        while from < ready {
            let range = Time(from)..Time(ready.min(from + BATCH_MICROS));
            let windows = Windows::read(&log[outline.offset_of(range.start)..], &range);
            self.push_windows(&windows, part, outline.end)?;
            from = range.end.0;
            if from < part.length {
                self.move_to(Cursor { position: Time(base + from), rows: 0 });
            }
        }
        Some(is_final)
    }

    fn push_windows(&mut self, windows: &Windows, part: &Part, end: Time) -> Option<()> {
        let (tables, about) = (&windows.catalog.tables, &windows.catalog.about);
        for (start, groups) in windows.iter() {
            let position = Time(part.name.position.0 + start.0);
            let (mut done, mut before) =
                (if self.cursor.position == position { self.cursor.rows } else { 0 }, 0);
            for group in groups {
                let duration = end.since(start).min(POLL_INTERVAL);
                let upload =
                    Upload { tables, event: about.event(group.event), began: part.start + start.0, duration };
                while let Some(rows @ [_, ..]) = group.rows.get(done - before..) {
                    let (count, profile) = fit(&upload, rows);
                    self.deliver(&group.series.name(&about.host), &upload, &profile)?;
                    done += count;
                    self.move_to(Cursor { position, rows: done });
                }
                before += group.rows.len();
            }
        }
        Some(())
    }

    /// Returns once the profile is taken, refused or too old.
    fn deliver(&mut self, series: &str, upload: &Upload, profile: &[u8]) -> Option<()> {
        let (mut backoff, url) = (FIRST_BACKOFF, self.server.url.clone());
        while age(upload.began) <= MAX_AGE {
            match self.server.send(series, upload, profile) {
                Answer::Accepted => {
                    if std::mem::take(&mut self.is_failing) {
                        self.said.clear();
                        (self.notify)(format!("pushing to {url} again"));
                    }
                    std::thread::sleep(Duration::from_secs_f64(profile.len() as f64 / BYTES_PER_SECOND));
                    return Some(());
                }
                Answer::Refused(answer) => {
                    let status = answer.split(' ').next().unwrap_or_default();
                    self.say_once(status, format!("{url} refused a profile, which is dropped: {answer}"));
                    return Some(());
                }
                Answer::Unavailable(cause) => {
                    self.is_failing = true;
                    self.say_once("down", format!("cannot push to {url}, and will try again: {cause}"));
                    self.wait(backoff)?;
                    backoff = MAX_BACKOFF.min(2 * backoff);
                }
            }
        }
        self.say_too_old();
        Some(())
    }
}
