//! Reads command lines and resident memory.
//!
//! `/proc` is read later than the record in hand, and by then a pid may be another program's. So a
//! reading waits until the records have reached its time, and counts only if the lifetime still lasts.

use super::{Shared, host::Inspection};
use crate::model::*;
use std::collections::VecDeque;

const ROUND_MICROS: u64 = 1_000_000;
/// A round comes this long before a whole second, so that it counts in the interval that ends then.
const ROUND_LEAD_MICROS: u64 = 200_000;

#[derive(Default)]
pub struct Inspector {
    reads_cmdlines: bool,
    /// In order of time.
    unconfirmed: VecDeque<(Pid, Lifetime, Inspection)>,
    round: u64,
}

impl Inspector {
    pub fn new(reads_cmdlines: bool) -> Self {
        Self { reads_cmdlines, ..Self::default() }
    }

    pub fn starts_round(&mut self, now: Time) -> bool {
        let round = now.0.saturating_add(ROUND_LEAD_MICROS) / ROUND_MICROS;
        std::mem::replace(&mut self.round, round) != round
    }

    pub fn take_reached(&mut self, now: Time) -> Option<(Pid, Lifetime, Inspection)> {
        self.unconfirmed.pop_front_if(|(.., reading)| reading.time < now)
    }

    /// The records that would refute the readings may be lost.
    pub fn distrust(&mut self) {
        self.unconfirmed.clear();
    }
}

/// What is known of one lifetime.
#[derive(Default)]
pub struct Inspected {
    pub details: Details,
    resident: Option<Resident>,
    read_at: Option<Time>,
    /// Whether it has been sampled or has forked since the last round.
    pub is_active: bool,
    /// Nothing is emitted of a process without samples.
    is_sampled: bool,
    is_emitted: PerSegment<bool>,
    /// The children that it forked while its command line awaited confirmation.
    pub heirs: Vec<(Pid, Lifetime)>,
}

impl Inspected {
    pub fn new(details: Details) -> Self {
        Self { details, ..Self::default() }
    }

    pub fn read(&mut self, pid: Pid, lifetime: Lifetime, shared: &mut Shared) {
        let Some(inspector) = shared.inspector.as_mut().filter(|_| pid.0 > 0) else { return };
        let reading = shared.host.inspect(pid, inspector.reads_cmdlines, self.details.parent.is_none());
        self.read_at = Some(reading.as_ref().map_or(shared.now, |reading| reading.time));
        inspector.unconfirmed.extend(reading.map(|reading| (pid, lifetime, reading)));
    }

    pub fn note_fork(&mut self, child: (Pid, Lifetime), now: Time) {
        let is_awaited = self.details.cmdline.is_none() && self.read_at.is_some_and(|time| time >= now);
        self.heirs.extend(is_awaited.then_some(child));
    }

    /// The first reading is made at once, and the others in the rounds.
    pub fn note_activity(&mut self, pid: Pid, lifetime: Lifetime, shared: &mut Shared) {
        self.is_active = true;
        if self.read_at.is_none() {
            self.read(pid, lifetime, shared);
        }
    }

    pub fn note_sample(&mut self, pid: Pid, lifetime: Lifetime, shared: &mut Shared) {
        self.note_activity(pid, lifetime, shared);
        self.is_sampled = true;
        if !std::mem::replace(self.is_emitted.get(&shared.out), true) {
            shared.out.details(lifetime, &self.details);
            self.resident.into_iter().for_each(|resident| shared.out.resident(lifetime, resident));
        }
    }

    pub fn confirm(&mut self, lifetime: Lifetime, reading: Inspection, out: &mut Emitter) {
        let Inspection { time, details: Details { parent, cmdline }, resident_bytes } = reading;
        self.details.parent = self.details.parent.take().or(parent);
        self.set_cmdline(lifetime, cmdline, out);
        let changed = resident_bytes.filter(|&bytes| self.resident.is_none_or(|known| known.bytes != bytes));
        if let Some(bytes) = changed {
            let resident = *self.resident.insert(Resident { time, bytes });
            if self.is_sampled {
                out.resident(lifetime, resident);
            }
        }
    }

    pub fn set_cmdline(&mut self, lifetime: Lifetime, cmdline: Option<Text>, out: &mut Emitter) {
        self.details.cmdline = cmdline.or(self.details.cmdline.take());
        if self.is_sampled {
            out.details(lifetime, &self.details);
        }
    }
}
