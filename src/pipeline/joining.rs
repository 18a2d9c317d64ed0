//! The logs of a daemon's folder as one recording, with gaps where nothing was recorded.

use super::completing::Completing;
use super::{Delivery, Extent, Lookup, Opener, Stream};
use crate::failure::{Context, Failure, Result, Status, describe};
use crate::folder::{Folder, LogName, Part, STEP_MICROS};
use crate::log::LogReader;
use crate::model::*;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, Metadata};
use std::io::{self, BufReader, ErrorKind};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A sample of waiting time is recorded up to so long after the time that it stands for.
const WAIT_MICROS: u64 = 2_000_000;
/// A log that goes on for so long after the next one's start cannot be of the same recording.
const OVERLAP_MICROS: u64 = 1_000_000;
/// Each run of the daemon numbers its lifetimes from 1, and stays below this.
const LIFETIMES_IN_A_RUN: u64 = 1 << 40;
/// Spreads the runs over the versions of a location, which each run counts from 0.
const VERSIONS_APART: u32 = 0x9e37_79b1;

/// The log that is being read.
struct Reading {
    part: Part,
    log: LogReader<BufReader<File>>,
    /// Our id for each of its events.
    events: Vec<EventId>,
    /// For each image of the segment: whether its locations mean the same in every run.
    lasting_images: Vec<bool>,
}

pub struct Joined {
    folder: Folder,
    /// Those that are yet to be read, the oldest last.
    parts: Vec<Part>,
    /// Time zero, in microseconds since the Unix epoch.
    origin: u64,
    end: Time,
    wanted: Range<Time>,
    first_run: u32,
    /// It may still grow.
    newest: LogName,
    /// A log that has the same place as the next.
    twin: Option<Part>,
    current: Option<Reading>,
    events: Vec<Event>,
    host_name: Option<Text>,
    /// The present run, and its processes that have not ended.
    run: u32,
    running: BTreeMap<Lifetime, Pid>,
    reached: Time,
    gaps: Gaps,
    /// To be delivered before any log.
    head: Vec<Record>,
    has_ended: bool,
    progress: Arc<AtomicU64>,
    total: usize,
}

fn is_same(one: &Event, other: &Event) -> bool {
    let key = |event: &Event| (event.unit, event.has_period(), event.is_sampled());
    one.name == other.name && key(one) == key(other)
}

fn notice(kind: NoticeKind, text: String) -> Record {
    Record::Meta(kind.notice(text).into())
}

fn mixed(part: &Part) -> Failure {
    Status::BadData.because(format!(
        "{} overlaps the next log, so the folder mixes recordings: keep each daemon's logs in a folder of their own",
        part.name
    ))
}

impl Joined {
    /// `None` if it is no directory, or has no log of a daemon.
    pub fn open(directory: &File) -> io::Result<Option<Self>> {
        if !directory.metadata()?.is_dir() {
            return Ok(None);
        }
        let folder = Folder::new(directory.try_clone()?);
        let mut parts = folder.parts()?;
        parts.reverse();
        let Some((&newest, &oldest)) = parts.first().zip(parts.last()) else { return Ok(None) };
        let end = Time(newest.end() - oldest.start);
        Ok(Some(Self {
            folder,
            total: parts.len(),
            newest: newest.name,
            twin: parts[1..].iter().copied().find(|part| part.length == 0),
            parts,
            origin: oldest.start,
            end,
            wanted: Time(0)..Time(u64::MAX),
            first_run: oldest.name.run,
            current: None,
            events: Vec::new(),
            host_name: None,
            run: oldest.name.run,
            running: BTreeMap::new(),
            reached: Time(0),
            gaps: Gaps::default(),
            head: Vec::new(),
            has_ended: false,
            progress: Arc::default(),
        }))
    }

    pub fn extent(&self) -> Extent {
        Extent { host: Host { wall_clock: Some(self.origin), ..Host::default() }, end: self.end }
    }

    /// Leaves out the logs that have nothing of this time. One always stays, for the host and the events.
    pub fn narrow(&mut self, from: Option<Time>, to: Option<Time>) {
        self.wanted = from.unwrap_or(Time(0))..to.unwrap_or(Time(u64::MAX));
        let [from, to] = [self.wanted.start, self.wanted.end].map(|time| self.origin.saturating_add(time.0));
        self.parts.truncate(self.parts.partition_point(|part| part.end() > from).max(1));
        let later = self.parts.partition_point(|part| part.start >= to.saturating_add(WAIT_MICROS));
        self.parts.drain(..later.min(self.parts.len() - 1));
        (self.total, self.reached) =
            (self.parts.len(), self.wanted.start.min(self.start_of(self.parts.last())));
    }

    /// Gives the percentage of the logs that has been read.
    pub fn progress(&self) -> impl Fn() -> u64 + Send + use<> {
        let progress = self.progress.clone();
        move || progress.load(Relaxed)
    }

    /// Of the logs that will be read.
    pub fn inputs(&self) -> Vec<Metadata> {
        self.parts.iter().filter_map(|part| self.folder.open(&part.name).ok()?.metadata().ok()).collect()
    }

    pub fn into_opener(mut self, lookup: &Lookup) -> Result<Opener> {
        let (root, with_lines) = (lookup.root()?, lookup.with_lines);
        self.twin.map_or(Ok(()), |twin| Err(mixed(&twin)))?;
        self.learn_events()?;
        Ok(Box::new(move || Ok(Completing::wrap(Box::new(self), root, with_lines))))
    }

    fn start_of(&self, part: Option<&Part>) -> Time {
        part.map_or(self.end, |part| Time(part.start - self.origin))
    }

    fn clock_time(&self, time: Time) -> String {
        let local = self.extent().host.local_time(time, &jiff::tz::TimeZone::system());
        local.map_or(format!("{:.0} s", time.seconds()), |at| at.strftime("%F %T").to_string())
    }

    fn event_id(&mut self, event: &Event) -> EventId {
        let index = self.events.iter().position(|known| is_same(known, event)).unwrap_or_else(|| {
            self.events.push(event.clone());
            self.events.len() - 1
        });
        let known = &mut self.events[index];
        known.is_multiplexed |= event.is_multiplexed;
        known.cpus = Vec::from_iter(BTreeSet::from_iter(known.cpus.iter().chain(&event.cpus).copied()));
        EventId::at(index)
    }

    /// The events of every run come first, since a reader may ask for one that only a later run has.
    fn learn_events(&mut self) -> Result<()> {
        let (mut runs, mut records, mut refusal) = (Vec::new(), Vec::new(), None);
        for run in self.parts.chunk_by(|one, other| one.name.run == other.name.run).rev() {
            let first_block = |part: &Part| match self.folder.open(&part.name) {
                Ok(file) => {
                    LogReader::new(file).read().ok()?.filter(|block| block.contains(&Record::Restart))
                }
                Err(error) => refusal.replace((part.name, error)).and(None),
            };
            runs.extend(run.iter().rev().find_map(first_block));
        }
        if let Some((name, error)) = refusal.filter(|_| runs.is_empty()) {
            let is_denied = error.kind() == ErrorKind::PermissionDenied;
            let status = if is_denied { Status::NoPermission } else { Status::NoInput };
            return Err(error).or_fail(status, format_args!("cannot open {name}"));
        }
        let mut runs_of = HashMap::<_, HashSet<_>>::default();
        for (run, block) in runs.iter().enumerate() {
            for record in block {
                if let Record::Meta(Meta::Event(_, event)) = record {
                    runs_of.entry(self.event_id(event).index()).or_default().insert(run);
                }
            }
        }
        for (index, event) in self.events.iter().enumerate() {
            records.push(Record::Meta(Meta::Event(EventId::at(index), event.clone().into())));
            if runs_of[&index].len() < runs.len() {
                let text = format!(
                    "{} was recorded for only a part of this time, so its rates are too low",
                    event.name
                );
                records.push(notice(NoticeKind::Coverage, text));
            }
        }
        self.head = records;
        Ok(())
    }

    /// Nothing more was recorded before this time.
    fn skip_to(&mut self, time: Time, out: &mut Vec<Record>) {
        // Logs begin at whole steps.
        if time.0.saturating_sub(self.reached.0) > 2 * STEP_MICROS {
            self.gaps.add(self.reached..time);
            out.extend([
                Record::Define(Definition::Gap(self.reached..time)),
                Record::Fact(Fact::Progress(time)),
            ]);
        }
        self.reached = self.reached.max(time);
    }

    fn begin(&mut self, part: Part, out: &mut Vec<Record>) {
        self.progress.store((100 - 100 * (self.parts.len() + 1) / self.total) as u64, Relaxed);
        // The next run finds them anew, and their memory would then count twice.
        if std::mem::replace(&mut self.run, part.name.run) != part.name.run {
            let exit =
                |(lifetime, pid)| Change { time: self.reached, lifetime, pid, kind: ChangeKind::Exited };
            let exits = std::mem::take(&mut self.running).into_iter().map(exit);
            out.extend(exits.map(|change| Record::Fact(Fact::Change(change.into()))));
        }
        self.skip_to(self.start_of(Some(&part)), out);
        if part.start != part.name.began {
            let seconds = part.name.began.abs_diff(part.start) as f64 / 1e6;
            let text = format!(
                "the clock was set back, so some times are shown {seconds:.1} s from what it then read"
            );
            out.push(notice(NoticeKind::Format, text));
        }
        match self.folder.open(&part.name) {
            Ok(file) => {
                let log = LogReader::of_part(BufReader::new(file), part.name.to_string());
                self.current = Some(Reading { part, log, events: Vec::new(), lasting_images: Vec::new() });
            }
            // The daemon has just deleted it.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => out
                .push(notice(NoticeKind::Damage, format!("cannot open {}: {}", part.name, describe(&error)))),
        }
    }

    fn translate(&mut self, mut record: Record, of: &mut Reading, out: &mut Vec<Record>) {
        let (start, run) = (self.start_of(Some(&of.part)), of.part.name.run.wrapping_sub(self.first_run));
        record.map_times(|time| Time(start.0.saturating_add(time.0)));
        record
            .map_lifetimes(|own| Lifetime(own.0.saturating_add(LIFETIMES_IN_A_RUN.wrapping_mul(run.into()))));
        match &mut record {
            Record::Restart => of.lasting_images.clear(),
            Record::Meta(Meta::Host(host)) => {
                host.wall_clock = Some(self.origin);
                if let Some(other) =
                    self.host_name.replace(host.name.clone()).filter(|name| *name != host.name)
                {
                    let text = format!("the folder has logs of both {other} and {}", host.name);
                    out.push(notice(NoticeKind::Coverage, text));
                }
            }
            Record::Meta(Meta::Event(id, event)) => {
                let ours = self.event_id(event);
                let Event { is_multiplexed, cpus, name, .. } = &self.events[ours.index()];
                if event.cpus.len() < cpus.len() {
                    let text = format!("for a part of this time, {name} was sampled on fewer CPUs");
                    out.push(notice(NoticeKind::Coverage, text));
                }
                (event.is_multiplexed, event.cpus) = (*is_multiplexed, cpus.clone());
                of.events.resize(of.events.len().max(id.index() + 1), ours);
                of.events[id.index()] = ours;
            }
            Record::Define(Definition::Image(image)) => {
                of.lasting_images.push(image.mode == Mode::User && !image.segments.is_empty())
            }
            // Else a name from one run would replace another's, at the same address of a JIT or the kernel.
            Record::Define(Definition::Location(location)) if !of.lasting_images[location.image.index()] => {
                location.version = location.version.wrapping_add(run.wrapping_mul(VERSIONS_APART))
            }
            Record::Define(Definition::Gap(gap)) => self.gaps.add(gap.clone()),
            Record::Fact(Fact::Began(time)) => return self.skip_to(*time, out),
            Record::Define(Definition::Process(process)) if process.lifetime != Lifetime::NONE => {
                _ = self.running.insert(process.lifetime, process.pid)
            }
            Record::Fact(fact) => {
                self.reached = self.reached.max(fact.time().unwrap_or_default());
                if let Fact::Change(change) = fact {
                    change.ended().and_then(|lifetime| self.running.remove(&lifetime));
                }
            }
            _ => {}
        }
        if let Some(id) = record.event_mut() {
            *id = of.events[id.index()];
        }
        out.push(record);
    }

    fn gap_notice(&self) -> Option<Record> {
        let gaps = self.gaps.within(self.wanted.start, self.wanted.end);
        let longest = gaps.clone().max_by_key(|gap| gap.end.since(gap.start))?;
        let seconds = self.gaps.length_within(self.wanted.start, self.wanted.end).as_secs_f64();
        let which = match gaps.count() {
            1 => String::new(),
            count => format!(" in {count} gaps, the longest"),
        };
        let [from, to] = [longest.start, longest.end].map(|time| self.clock_time(time));
        Some(notice(
            NoticeKind::Coverage,
            format!("nothing was recorded for {seconds:.1} s{which} from {from} to {to}"),
        ))
    }
}

impl Stream for Joined {
    fn next(&mut self) -> Result<Option<Delivery>> {
        let mut records = std::mem::take(&mut self.head);
        if let Some(mut reading) = self.current.take() {
            if let Some(block) = reading.log.read()? {
                block.into_iter().for_each(|record| self.translate(record, &mut reading, &mut records));
                let end = Time(reading.part.end() - self.origin + OVERLAP_MICROS);
                if self.reached > end && reading.part.name != self.newest {
                    return Err(mixed(&reading.part));
                }
                self.current = Some(reading);
            }
        } else if let Some(part) = self.parts.pop() {
            self.begin(part, &mut records);
        } else if std::mem::replace(&mut self.has_ended, true) {
            return Ok(None);
        } else {
            self.skip_to(self.end.min(self.wanted.end), &mut records);
            records.extend(self.gap_notice());
        }
        Ok(Some(Delivery { records, ..Delivery::default() }))
    }
}
