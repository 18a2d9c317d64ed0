//! Fetches debug files, binaries and sources by build id, from the servers in `DEBUGINFOD_URLS`.

mod cache;
mod download;
mod settings;

use crate::http;
use crate::model::{BuildId, HashMap, Notice, NoticeKind};
use cache::Entry;
use download::{Refusal, download};
use settings::Settings;
use std::fs::File;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

/// A server that is down or stalls would else cost its timeout for every binary.
const REST: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wanted<'a> {
    DebugFile,
    Executable,
    /// By its absolute path.
    Source(&'a str),
}

/// A file that is on its way.
#[derive(Clone, Debug, PartialEq)]
pub struct Download {
    /// As `the debug file of libc.so.6`.
    pub subject: String,
    pub began: Instant,
    pub bytes: u64,
    pub size: Option<u64>,
}

impl std::fmt::Display for Download {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let megabytes = |bytes| bytes as f64 / 1e6;
        write!(f, "fetching {}: {:.1}", self.subject, megabytes(self.bytes))?;
        self.size.map_or(Ok(()), |size| write!(f, " of {:.1}", megabytes(size)))?;
        write!(f, " MB in {} s", self.began.elapsed().as_secs())
    }
}

#[derive(Default)]
struct State {
    downloads: HashMap<ThreadId, Download>,
    /// By server: since when it is left alone.
    resting: HashMap<String, Instant>,
    notices: Vec<String>,
}

pub struct Debuginfod {
    settings: Settings,
    agent: ureq::Agent,
    state: Mutex<State>,
}

impl Debuginfod {
    /// `None` unless the environment names a server.
    pub fn get() -> Option<&'static Self> {
        static CLIENT: LazyLock<Option<Debuginfod>> = LazyLock::new(|| {
            let mut settings = Settings::from_environment()?;
            let state = State { notices: std::mem::take(&mut settings.notices), ..State::default() };
            Some(Debuginfod {
                agent: http::agent(settings.patience, settings.max_time),
                settings,
                state: state.into(),
            })
        });
        CLIENT.as_ref()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The oldest first.
    pub fn downloads(&self) -> Vec<Download> {
        let mut downloads: Vec<_> = self.state().downloads.values().cloned().collect();
        downloads.sort_by_key(|download| download.began);
        downloads
    }

    /// What has gone wrong since the last call.
    pub fn take_notices(&self) -> Vec<Notice> {
        self.state().notices.drain(..).map(|text| NoticeKind::Names.notice(text)).collect()
    }

    /// Quick, and makes no request. The file has yet to be verified.
    pub fn cached(&self, id: &BuildId, wanted: Wanted) -> Option<File> {
        Entry::new(&self.settings.cache, id, wanted).open()
    }

    /// Slow. `verify` gives what a file holds, if it is the one that is wanted. `owner` names its binary.
    pub fn fetch<T>(
        &self,
        id: &BuildId,
        wanted: Wanted,
        owner: &str,
        verify: impl Fn(File) -> Option<T>,
    ) -> Option<T> {
        let entry = Entry::new(&self.settings.cache, id, wanted);
        let known = || entry.open().and_then(&verify).map(Some).or(entry.is_recent_miss().then_some(None));
        if let Some(known) = known() {
            return known;
        }
        let (subject, route) = match wanted {
            Wanted::DebugFile => (format!("the debug file of {owner}"), "debuginfo".to_owned()),
            Wanted::Executable => (owner.to_owned(), "executable".to_owned()),
            Wanted::Source(path) => (path.to_owned(), format!("source{}", http::escaped(path, b"/"))),
        };
        let thread = std::thread::current().id();
        let started = Download { subject: subject.clone(), began: Instant::now(), bytes: 0, size: None };
        self.state().downloads.insert(thread, started);
        let outcome = entry.begin().and_then(|partial| {
            let is_right = |file: &File| file.try_clone().ok().and_then(&verify).is_some();
            match known()
                .is_none()
                .then(|| self.ask_all(&format!("{id}/{route}"), &subject, &partial.file, is_right))
            {
                Some(Ok(())) => entry.publish(partial),
                Some(Err(Absence::Everywhere)) => entry.note_miss(partial),
                Some(Err(Absence::ForNow)) | None => {
                    partial.discard();
                    Ok(())
                }
            }
        });
        let mut state = self.state();
        state.downloads.remove(&thread);
        let cause = outcome.err().map(|error| crate::failure::describe(&error).to_string());
        state.notices.extend(cause.map(|cause| self.cannot_write(&cause)));
        drop(state);
        entry.open().and_then(verify)
    }

    fn cannot_write(&self, cause: &str) -> String {
        format!(
            "debuginfod's cache {} cannot be written ({cause}): set DEBUGINFOD_CACHE_PATH",
            self.settings.cache.display()
        )
    }

    fn ask_all(
        &self,
        route: &str,
        subject: &str,
        file: &File,
        is_right: impl Fn(&File) -> bool,
    ) -> Result<(), Absence> {
        let (mut absence, mut notices) = (Absence::Everywhere, Vec::new());
        for server in &self.settings.servers {
            if self.state().resting.get(server).is_some_and(|since| since.elapsed() < REST) {
                absence = Absence::ForNow;
                continue;
            }
            let (name, outcome) =
                (http::public_url(server), self.ask(&format!("{server}/buildid/{route}"), file));
            if outcome == Err(Refusal::TimedOut) {
                self.state().resting.insert(server.clone(), Instant::now());
            }
            notices.push(match outcome {
                Ok(()) if is_right(file) => return Ok(()),
                Err(Refusal::NotFound) => continue,
                Ok(()) => format!("debuginfod at {name} sent a file that is not {subject}, and it is not used"),
                Err(Refusal::TooLarge) => format!("{subject} is too large to fetch: raise DEBUGINFOD_MAXSIZE"),
                Err(Refusal::TimedOut) => format!(
                    "debuginfod at {name} timed out, so names may be missing: see DEBUGINFOD_TIMEOUT and DEBUGINFOD_MAXTIME"
                ),
                Err(Refusal::Failed(cause)) => format!("debuginfod at {name} failed ({cause}), so names may be missing"),
                Err(Refusal::Denied(status)) => format!("debuginfod at {name} refused with HTTP status {status}, so names may be missing"),
                Err(Refusal::CannotWrite(cause)) => self.cannot_write(&cause),
            });
            absence = Absence::ForNow;
        }
        self.state().notices.extend(notices);
        Err(absence)
    }

    fn ask(&self, url: &str, file: &File) -> Result<(), Refusal> {
        let thread = std::thread::current().id();
        let advance = |bytes, size| {
            _ = self
                .state()
                .downloads
                .entry(thread)
                .and_modify(|known| (known.bytes, known.size) = (bytes, size))
        };
        let attempt = || download(&self.agent, &self.settings, url, file, advance);
        (0..self.settings.retries)
            .fold(attempt(), |last, _| if matches!(last, Err(Refusal::Failed(_))) { attempt() } else { last })
    }
}

enum Absence {
    /// Every server says that it lacks the file.
    Everywhere,
    ForNow,
}
