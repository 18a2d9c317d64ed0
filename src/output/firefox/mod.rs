//! The Firefox Profiler's processed format: one event's samples, on a timeline for each thread.
//!
//! Each thread has tables of its own, so they are made, written and dropped one thread at a time.
//! The format's crate would hold them all, at a kilobyte a sample for a pool of threads.

mod losses;
mod tables;
mod timelines;

pub use timelines::Timelines;

use super::{Subject, Weighting, target};
use crate::model::*;
use crate::query::{Cost, Labeller, Pmc};
use serde::{Serialize, Serializer};
use serde_json::{Number, Value, json};
use std::io::{self, Write};
use std::iter::repeat_n;
use std::time::Duration;
use tables::{Category, ThreadTables};
use timelines::Timeline;

const FORMAT_VERSION: u32 = 55;
/// The phase of a marker that has no length.
const INSTANT: u8 = 0;

/// Like `json!`, but writes each value as it comes to it, and so can take a [`Column`].
macro_rules! write_object {
    ($out:ident, { $($key:literal: $value:tt),+ $(,)? }) => {{
        let separators = &mut std::iter::once('{').chain(std::iter::repeat(','));
        $(
            write!($out, "{}\"{}\":", separators.next().unwrap_or_default(), $key)?;
            write_object!($out, $value);
        )+
        $out.write_all(b"}")?;
    }};
    ($out:ident, []) => { $out.write_all(b"[]")? };
    ($out:ident, null) => { $out.write_all(b"null")? };
    ($out:ident, $value:expr) => { serde_json::to_writer(&mut *$out, &$value)? };
}

/// An array that is never held in memory.
struct Column<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Column<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

/// What the viewer adds up.
#[derive(Clone, Copy, PartialEq)]
enum Weight {
    Samples,
    /// The format has no such type, so the viewer calls them samples.
    Events,
    Milliseconds,
}

impl Weight {
    fn choose(event: &Event, threads: &[Thread]) -> Self {
        let entries = threads.iter().flat_map(|thread| thread.timeline.entries());
        match Weighting::exact_for(entries.map(|entry| Cost::of(entry.period))) {
            Weighting::Samples => Self::Samples,
            Weighting::Period if event.unit == Unit::Events => Self::Events,
            Weighting::Period => Self::Milliseconds,
        }
    }

    fn of(self, period: u64) -> Option<Number> {
        match self {
            Self::Samples => Some(1.into()),
            Self::Events => Some(period.into()),
            Self::Milliseconds => Number::from_f64(period as f64 / 1e6),
        }
    }
}

fn milliseconds(time: Time) -> f64 {
    time.0.saturating_mul(1000) as f64 / 1e6
}

/// The viewer needs ids to be unique, so one that is used again gets a suffix.
#[derive(Default)]
struct UniqueIds(HashMap<i32, u32>);

impl UniqueIds {
    fn next(&mut self, id: i32) -> String {
        let uses = self.0.entry(id).or_default();
        *uses += 1;
        let id = id.cast_unsigned();
        if *uses == 1 { id.to_string() } else { format!("{id}.{}", *uses - 1) }
    }
}

struct Thread<'a> {
    timeline: &'a Timeline,
    losses: &'a [Loss],
    process: &'a timelines::ProcessTimelines,
    name: &'a Text,
    pid: String,
    tid: String,
    is_main: bool,
}

/// By process, with the main thread first.
fn threads<'a>(timelines: &'a Timelines, event: EventId, tables: &'a Tables) -> Vec<Thread<'a>> {
    let (mut pids, mut tids) = (UniqueIds::default(), UniqueIds::default());
    let processes = timelines.processes.keys().filter(|key| key.event == event);
    let pid_of: HashMap<_, _> = processes.map(|key| (key, pids.next(key.pid.0))).collect();
    let mut threads = Vec::new();
    for ((key, tid), timeline) in timelines.threads.iter().filter(|((key, _), _)| key.event == event) {
        threads.push(Thread {
            timeline,
            losses: &[],
            process: &timelines.processes[key],
            name: &tables.threads[timeline.thread].name,
            pid: pid_of[key].clone(),
            tid: tids.next(tid.0),
            is_main: *tid == key.pid.main_thread(),
        });
    }
    threads.sort_by(|a, b| a.rank().cmp(&b.rank()));
    threads
}

impl Thread<'_> {
    fn rank(&self) -> impl Ord {
        (self.process.start, &self.pid, !self.is_main, self.timeline.start, self.name, &self.tid)
    }

    fn write(&self, own: &ThreadTables, unit: Unit, weight: Weight, out: &mut dyn Write) -> io::Result<()> {
        let (frames, functions) = (own.frames.len(), own.functions.len());
        let same = |value: Value, length| Column(repeat_n(value, length));
        let entries = self.timeline.entries();
        let cpu_micros = |period: u64| if unit == Unit::Nanoseconds { period / 1000 } else { 0 };
        write_object!(out, {
            "frameTable": {
                "length": frames,
                "address": (same(json!(-1), frames)),
                "inlineDepth": (same(json!(0), frames)),
                "category": (Column(own.frames.iter().map(|frame| frame.category as u8))),
                "subcategory": (same(json!(0), frames)),
                "func": (Column(own.frames.iter().map(|frame| frame.function))),
                "nativeSymbol": (same(Value::Null, frames)),
                "innerWindowID": (same(json!(0), frames)),
                "line": (Column(own.frames.iter().map(|frame| frame.line))),
                "column": (same(Value::Null, frames)),
            },
            "funcTable": {
                "length": functions,
                "name": (Column(own.functions.values().map(|function| function.name))),
                "isJS": (same(json!(false), functions)),
                "relevantForJS": (same(json!(false), functions)),
                "resource": (same(json!(-1), functions)),
                "fileName": (Column(own.functions.values().map(|function| function.file))),
                "lineNumber": (same(Value::Null, functions)),
                "columnNumber": (same(Value::Null, functions)),
            },
            "markers": {
                "length": (self.losses.len()),
                "category": (same(json!(0), self.losses.len())),
                "data": (Column(self.losses.iter().map(losses::data))),
                "endTime": (same(Value::Null, self.losses.len())),
                "name": (Column(self.losses.iter().map(losses::name))),
                "phase": (same(json!(INSTANT), self.losses.len())),
                "startTime": (Column(self.losses.iter().map(|loss| milliseconds(loss.time)))),
            },
            "name": (if self.is_main { &self.process.name } else { self.name }),
            "isMainThread": (self.is_main),
            "nativeSymbols": { "length": 0, "address": [], "functionSize": [], "libIndex": [], "name": [] },
            "pausedRanges": [],
            "pid": (self.pid),
            "processName": (self.process.name),
            "processShutdownTime": null,
            "processStartupTime": (milliseconds(self.process.start)),
            "processType": "default",
            "registerTime": (milliseconds(self.timeline.start)),
            "resourceTable": { "length": 0, "lib": [], "name": [], "host": [], "type": [] },
            "samples": {
                "length": (self.timeline.len),
                "weightType": (if weight == Weight::Milliseconds { "tracing-ms" } else { "samples" }),
                "stack": (Column(entries.clone().map(|entry| own.row_of(entry.stack)))),
                "timeDeltas": (Column(entries.clone().map(|entry| milliseconds(entry.wait)))),
                "weight": (Column(entries.clone().map(|entry| weight.of(entry.period)))),
                "threadCPUDelta": (Column(entries.map(|entry| cpu_micros(entry.period)))),
            },
            "stackTable": {
                "length": (own.stacks.len()),
                "prefix": (Column(own.stacks.iter().map(|stack| stack.prefix))),
                "frame": (Column(own.stacks.iter().map(|stack| stack.frame))),
            },
            "stringArray": (Column(own.strings.iter())),
            "tid": (self.tid),
            "unregisterTime": null,
            "showMarkersInTimeline": (!self.losses.is_empty()),
        });
        Ok(())
    }
}

fn write_losses(losses: &[Loss], out: &mut dyn Write) -> io::Result<()> {
    let process = &timelines::ProcessTimelines { start: Time(0), name: losses::TRACK.into() };
    let (timeline, id) = (&Timeline::new(Time(0), ThreadId::at(0)), losses::TRACK.to_lowercase());
    let track =
        Thread { timeline, losses, process, name: &process.name, pid: id.clone(), tid: id, is_main: true };
    let mut own = ThreadTables::default();
    own.strings.extend(losses::NAMES.map(Text::from));
    track.write(&own, Unit::Events, Weight::Samples, out)
}

/// The time that a sample stands for. The viewer needs one even for an event that is no clock.
fn interval(subject: Subject) -> Duration {
    let mean = subject.main_event().filter(|(_, event)| event.unit != Unit::Events).and_then(|(id, _)| {
        let total: Cost = subject.stacks(Pmc::merged(id)).into_values().sum();
        total.period.checked_div(total.samples)
    });
    mean.map_or(Duration::from_millis(1), Duration::from_nanos)
}

fn meta(subject: Subject, weight: Weight, with_arguments: bool) -> Value {
    let host = &subject.about().host;
    let product = match subject.main_event() {
        Some((_, event)) if weight == Weight::Events => format!("pmctop: {} (counts are events)", event.name),
        Some((_, event)) => format!("pmctop: {}", event.name),
        None => "pmctop".to_owned(),
    };
    let target = target::describe(subject, with_arguments);
    let product = if target.is_empty() { product } else { format!("{product} of {target}") };
    let notices = subject.main_event().map_or(Vec::new(), |(id, _)| subject.notices(id));
    let notices = notices.iter().map(|text| json!({"label": "Notice", "format": "string", "value": text}));
    let category = |(name, color)| json!({"name": name, "color": color, "subcategories": ["Other"]});
    json!({
        "categories": Category::ALL.map(category),
        "debug": false,
        "extensions": {"length": 0, "baseURL": [], "id": [], "name": []},
        "interval": interval(subject).as_secs_f64() * 1000.0,
        "preprocessedProfileVersion": FORMAT_VERSION,
        "processType": 0,
        "product": product,
        "oscpu": format!("{} {}", host.system, host.release).trim(),
        "sampleUnits": {"time": "ms", "eventDelay": "ms", "threadCPUDelta": "µs"},
        "startTime": Duration::from_micros(host.wall_clock.unwrap_or(0)).as_secs_f64() * 1000.0,
        "symbolicated": true,
        "pausedRanges": [],
        "version": 24,
        "usesOnlyOneStackType": true,
        "sourceCodeIsNotOnSearchfox": true,
        "markerSchema": losses::schema(),
        "extra": [{"label": "Recording", "entries": Value::from_iter(notices)}],
    })
}

pub fn write(
    subject: Subject,
    timelines: &Timelines,
    with_arguments: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    let tables = subject.profile.tables();
    let (threads, unit, weight) = match subject.main_event() {
        Some((id, event)) => {
            let threads = threads(timelines, id, tables);
            let weight = Weight::choose(event, &threads);
            (threads, event.unit, weight)
        }
        None => (Vec::new(), Unit::Events, Weight::Samples),
    };
    let mut labeller = Labeller::new(tables, subject.naming);
    write!(out, r#"{{"meta":{},"libs":[],"threads":["#, meta(subject, weight, with_arguments))?;
    for (index, thread) in threads.iter().enumerate() {
        let mut own = ThreadTables::default();
        thread.timeline.entries().for_each(|entry| own.add(entry.stack, tables, &mut labeller));
        out.write_all(if index > 0 { b"," } else { b"" })?;
        thread.write(&own, unit, weight, out)?;
    }
    let is_shown = |loss: &&Loss| subject.main_event().is_some_and(|(id, _)| id == loss.event);
    let losses = Vec::from_iter(timelines.losses.iter().filter(is_shown).copied());
    if !losses.is_empty() {
        out.write_all(if threads.is_empty() { b"" } else { b"," })?;
        write_losses(&losses, out)?;
    }
    writeln!(out, r#"],"pages":[],"profilerOverhead":[],"counters":[]}}"#)
}
