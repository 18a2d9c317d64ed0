//! One dump's records, each at its time in the recording.

use crate::image::{CodeChange, DumpRecord, JitDump};
use crate::model::{Nanos, Pid, Time};
use crate::resolve::Shared;

const SECOND: u64 = 1_000_000_000;
/// A record that is further ahead in a finished recording has the wall clock's time.
const MAX_LEAD_SECONDS: u64 = 365 * 86_400;
const MAX_ANCESTORS: usize = 8;

pub struct Feed {
    pub dump: JitDump,
    /// Read, and waiting for its time.
    next: Option<DumpRecord>,
    /// The pids whose records count, each up to a time: a forked child may write to the same file.
    owners: Vec<(Pid, Time)>,
    started: Option<Time>,
    is_timed: bool,
    /// No record that is yet to be read is older than this.
    pub known_until: Time,
}

/// A record that is due. Its time is absent if the clocks cannot be compared.
pub struct Due {
    pub change: Option<CodeChange>,
    pub time: Option<(Time, u64)>,
}

impl Feed {
    pub fn new(dump: JitDump, pid: Pid, started: Option<Time>) -> Self {
        let owners = [Pid(0), pid, dump.pid()].map(|pid| (pid, Time(u64::MAX))).into();
        Self { is_timed: !dump.has_cpu_timestamps(), dump, next: None, owners, started, known_until: Time(0) }
    }

    pub fn forked(&self, child: Pid, now: Time) -> Self {
        let ancestors = self.owners.iter().take(MAX_ANCESTORS).map(|&(pid, until)| (pid, until.min(now)));
        let owners = [(child, Time(u64::MAX))].into_iter().chain(ancestors).collect();
        Self { dump: self.dump.clone(), next: self.next.clone(), owners, ..*self }
    }

    /// Whether a record waits for its time, so that all before it are known.
    pub fn is_ahead(&self) -> bool {
        self.next.is_some()
    }

    pub fn take_due(&mut self, is_complete: bool, shared: &Shared) -> Option<Due> {
        let origin = shared.monotonic_origin;
        if self.next.is_none() {
            let record = self.next.insert(self.dump.read(is_complete)?);
            let nanos = record.nanos;
            if record.change.is_some() {
                self.is_timed &= origin.is_some_and(|origin| self.is_plausible(nanos, origin, shared));
            } else {
                // Some writers put no time on the other records.
                self.next = None;
                return Some(Due { change: None, time: None });
            }
        }
        let nanos = self.next.as_ref()?.nanos;
        let time = origin.filter(|_| self.is_timed).map(|origin| Time::from(Nanos(nanos) - origin));
        self.known_until = time.unwrap_or(Time(0));
        let record = self.next.take_if(|_| time.is_none_or(|time| time <= shared.now))?;
        let is_own = |change: &CodeChange| {
            self.owners.iter().any(|&(pid, until)| pid == change.pid && time.is_none_or(|time| time <= until))
        };
        Some(Due { change: record.change.filter(is_own), time: time.map(|time| (time, nanos)) })
    }

    /// Nothing in a dump says which clock its writer read.
    fn is_plausible(&self, nanos: u64, origin: Nanos, shared: &Shared) -> bool {
        let on_clock = |time: Time| origin + time.into();
        let earliest = self.started.filter(|&time| time > Time(0)).map_or(0, |time| on_clock(time).0);
        let present = shared.present();
        let lead = if present > shared.now { 1 } else { MAX_LEAD_SECONDS };
        nanos > earliest.saturating_sub(SECOND) && Nanos(nanos) < on_clock(present) + Nanos(lead * SECOND)
    }
}
