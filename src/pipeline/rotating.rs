//! Cuts a live stream into the logs of a folder, each of which is complete by itself.
//!
//! A log is an excerpt with a time zero of its own. After its last sample it stays open for a moment,
//! to take the names, lines and details that come late.

use super::{Delivery, Excerpt, exits::OnlyExits};
use crate::failure::{Context, Result, Status, describe};
use crate::folder::{LogName, STEP_MICROS, Store};
use crate::log::LogWriter;
use crate::model::*;
use std::io::{self, ErrorKind};
use std::{collections::VecDeque, time::Duration};

/// Command lines and the names in JIT maps are read within this time.
const LEAST_WAIT: Duration = Duration::from_secs(2);
const MOST_WAIT: Duration = Duration::from_secs(120);
const MAX_WAITING: usize = 4;
/// NTP's slewing moves both clocks alike. More than this between them is a step or a suspend.
const JUMP_MICROS: u64 = 100_000;

/// The clocks at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Clocks {
    /// That of the records, which stands still in a suspend.
    pub stream: Time,
    /// Microseconds since the Unix epoch.
    pub wall: u64,
    /// Since the daemon began, suspends included.
    pub uptime: Duration,
}

impl Clocks {
    fn wall_at_zero(self) -> u64 {
        self.wall.saturating_sub(self.stream.0) / STEP_MICROS * STEP_MICROS
    }
}

struct OpenLog {
    name: LogName,
    /// These are the stream's times.
    start: Time,
    end: Time,
    /// How far the file reaches, once it exists.
    written: Option<Time>,
    excerpt: Excerpt,
    writer: LogWriter<Vec<u8>>,
}

impl OpenLog {
    fn take(&mut self, mut records: Vec<Record>) -> io::Result<()> {
        for record in &mut records {
            record.map_times(|time| Time(time.0.saturating_sub(self.start.0)));
            if let Record::Meta(Meta::Host(host)) = record {
                host.wall_clock = Some(self.name.began);
            }
        }
        self.writer.write(&self.excerpt.rewrite(records))
    }

    fn flush(&mut self, reached: Time, store: &mut Store) -> io::Result<()> {
        self.take(vec![Record::Fact(Fact::Progress(reached))])?;
        self.writer.flush()?;
        store.append(&self.name, &std::mem::take(self.writer.get_mut()), self.written.is_none())?;
        self.written = Some(reached);
        Ok(())
    }
}

pub struct Rotating {
    store: Store,
    length: Time,
    flush_interval: Time,
    notify: Box<dyn Fn(String) + Send>,
    /// All that the stream's present segment has defined. A new log starts with it.
    segment: Vec<Record>,
    exits: OnlyExits,
    /// Absent while nothing can be written.
    current: Option<OpenLog>,
    waiting: VecDeque<OpenLog>,
    reached: Time,
    flushed: Option<Time>,
    /// As last read, and as they were after their last jump.
    clocks: Clocks,
    wall_at_zero: u64,
    was_naming: bool,
    has_failed: bool,
}

fn next_step(time: Time) -> Time {
    Time((time.0 + 1).next_multiple_of(STEP_MICROS))
}

impl Rotating {
    /// Each log lasts `length`. `notify` gets what the user should know.
    pub fn new(
        store: Store,
        length: Duration,
        flush_interval: Duration,
        clocks: Clocks,
        notify: impl Fn(String) + Send + 'static,
    ) -> Self {
        Self {
            store,
            length: Time(Time::from(length).0.max(1).next_multiple_of(STEP_MICROS)),
            flush_interval: flush_interval.into(),
            notify: Box::new(notify),
            segment: Vec::new(),
            exits: OnlyExits::default(),
            current: None,
            waiting: VecDeque::new(),
            reached: Time(0),
            flushed: None,
            clocks,
            wall_at_zero: clocks.wall_at_zero(),
            was_naming: false,
            has_failed: false,
        }
    }

    /// Ends the present log at this time, or as soon after as the stream still allows.
    pub fn rotate_at(&mut self, time: Time) {
        if let Some(log) = &mut self.current {
            log.end = log.end.min(next_step(time.max(self.reached).max(log.start)));
        }
    }

    /// Fails only if the folder is gone.
    pub fn take(&mut self, delivery: Delivery, clocks: Clocks) -> Result<()> {
        self.follow(clocks);
        for log in &mut self.waiting {
            _ = log.take(definitions(&delivery.records));
        }
        let mut outcome = self.write(&delivery.records);
        // In step with the samplers' ticks, so that no sample waits for a second one.
        let tick = |time: Time| time.0 / self.flush_interval.0;
        if let Some(log) = &mut self.current
            && outcome.is_ok()
            && (log.written.is_none() || self.flushed.map(tick) != Some(tick(self.reached)))
        {
            self.flushed = Some(self.reached);
            outcome = log.flush(self.reached, &mut self.store);
            if outcome.is_ok() && std::mem::take(&mut self.has_failed) {
                (self.notify)("recording again".to_owned());
            }
            if self.store.is_full(&log.name) {
                self.rotate_at(self.reached);
            }
        }
        // One job's result can lead to another.
        let is_naming = std::mem::replace(&mut self.was_naming, delivery.is_naming) || delivery.is_naming;
        self.close_waiting(if is_naming { MOST_WAIT } else { LEAST_WAIT });
        self.store.delete_expired(clocks.uptime);
        outcome.or_else(|error| self.pause(error))
    }

    /// A log has one clock time for its time zero, so a jump of the clock starts another.
    fn follow(&mut self, clocks: Clocks) {
        let before = std::mem::replace(&mut self.clocks, clocks);
        let jump = Duration::from_micros(clocks.wall_at_zero().abs_diff(self.wall_at_zero));
        if jump > Duration::from_micros(JUMP_MICROS) {
            let how = if clocks.wall_at_zero() > self.wall_at_zero { "forward" } else { "back" };
            (self.notify)(format!(
                "the clock jumped {how} by {:.1} s: starting a new log",
                jump.as_secs_f64()
            ));
            self.wall_at_zero = clocks.wall_at_zero();
            self.rotate_at(before.stream);
        }
    }

    /// Even if writing fails, all the records are followed, as the next log needs their definitions.
    fn write(&mut self, records: &[Record]) -> io::Result<()> {
        let mut outcome = if self.current.is_none() { self.begin(self.reached) } else { Ok(()) };
        let mut batch = Vec::new();
        for (index, record) in records.iter().enumerate() {
            let time = if let Record::Fact(fact) = record { fact.time() } else { None };
            while outcome.is_ok() && self.current.as_ref().is_some_and(|log| time >= Some(log.end)) {
                outcome = self.rotate(std::mem::take(&mut batch), &records[index..]);
            }
            match time {
                Some(time) => self.reached = self.reached.max(time),
                None if *record == Record::Restart => self.segment.clear(),
                None => self.segment.push(record.clone()),
            }
            if self.exits.keeps(record) && !matches!(record, Record::Fact(Fact::Progress(_))) {
                batch.push(record.clone());
            }
        }
        outcome.and_then(|()| self.current.as_mut().map_or(Ok(()), |log| log.take(batch)))
    }

    fn begin(&mut self, time: Time) -> io::Result<()> {
        let start = Time(time.0 / STEP_MICROS * STEP_MICROS);
        let Store { position, run, .. } = self.store;
        let log = self.current.insert(OpenLog {
            name: LogName { position, run, began: self.wall_at_zero + start.0 },
            start,
            end: Time(start.0 + self.length.0),
            written: None,
            excerpt: Excerpt::default(),
            writer: LogWriter::new(Vec::new())?,
        });
        log.take(self.segment.clone())
    }

    /// `last` is what the present log has yet to get, and `later` the rest of the delivery.
    fn rotate(&mut self, last: Vec<Record>, later: &[Record]) -> io::Result<()> {
        let Some(log) = &mut self.current else { return Ok(()) };
        let end = log.end;
        log.take(last)?;
        log.flush(end, &mut self.store)?;
        log.take(definitions(later))?;
        self.store.position.0 += end.0 - log.start.0;
        self.waiting.extend(self.current.take());
        if self.waiting.len() > MAX_WAITING {
            self.close_oldest();
        }
        self.begin(end)
    }

    fn close_waiting(&mut self, wait: Duration) {
        while self.waiting.front().is_some_and(|log| self.reached.since(log.end) >= wait) {
            self.close_oldest();
        }
    }

    fn close_oldest(&mut self) {
        let Some(OpenLog { name, writer, written, .. }) = self.waiting.pop_front() else { return };
        if let Err(error) =
            writer.finish().and_then(|last| self.store.append(&name, &last, written.is_none()))
        {
            (self.notify)(format!("cannot close {name} ({}): it may lack some names", describe(&error)));
        }
        self.store.close(&name, self.clocks.uptime);
    }

    /// Gives up the present log. Each later delivery tries a new one.
    fn pause(&mut self, error: io::Error) -> Result<()> {
        if let Some(log) = self.current.take() {
            self.store.position.0 += log.written.map_or(0, |end| next_step(end).0 - log.start.0);
            self.store.close(&log.name, self.clocks.uptime);
        }
        if error.kind() == ErrorKind::NotFound {
            return Err(error).or_fail(Status::CannotWrite, "recording stopped, as the folder is gone");
        }
        if !std::mem::replace(&mut self.has_failed, true) {
            (self.notify)(format!(
                "cannot write ({}): nothing is recorded until that mends",
                describe(&error)
            ));
        }
        Ok(())
    }

    pub fn finish(mut self) {
        if let Some(mut log) = self.current.take() {
            _ = log.take(vec![Record::Fact(Fact::Progress(self.reached))]);
            self.waiting.push_back(log);
        }
        while !self.waiting.is_empty() {
            self.close_oldest();
        }
    }
}

fn definitions(records: &[Record]) -> Vec<Record> {
    records.iter().filter(|record| !matches!(record, Record::Fact(_))).cloned().collect()
}
