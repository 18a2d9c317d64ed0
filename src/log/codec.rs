//! Records as bytes: a kind, a length, then the fields in postcard's encoding.
//!
//! Decoding checks every id, so consumers may index with those that a log gives them.

use crate::model::*;
use serde::{Deserialize, Serialize};

const HOST: u32 = 1;
const EVENT: u32 = 2;
const NOTICE: u32 = 3;
const TEXT: u32 = 4;
const IMAGE: u32 = 5;
const FUNCTION: u32 = 6;
const LOCATION: u32 = 7;
const STACK: u32 = 8;
const PROCESS: u32 = 9;
const THREAD: u32 = 10;
const NAME: u32 = 11;
const LINES: u32 = 12;
const SAMPLE: u32 = 13;
const COUNT: u32 = 14;
const LOSS: u32 = 15;
const CHANGE: u32 = 16;
const PLACEMENT: u32 = 17;
const PROGRESS: u32 = 18;
const BEGAN: u32 = 19;

const MAX_EVENTS: usize = 4096;
const MAX_INLINE_DEPTH: usize = 256;
const MAX_SEGMENTS: usize = 64;

/// Time since the last sample, event, CPU, thread, stack age, change in period, joined frames.
type PackedSample = (u64, EventId, Cpu, ThreadId, u32, i64, u16);

/// What is known within one segment. The writer and the reader keep it alike.
#[derive(Default)]
pub struct Codec {
    texts: usize,
    images: usize,
    functions: usize,
    locations: usize,
    processes: usize,
    threads: usize,
    stack_depths: Vec<u16>,
    /// The period of each event's last sample.
    periods: Vec<u64>,
    sample_time: Time,
    scratch: Vec<u8>,
}

fn append(out: &mut Vec<u8>, value: &impl Serialize) {
    *out = postcard::to_extend(value, std::mem::take(out)).expect("a vector has room for anything");
}

/// Bytes after the fields are ignored, so that a later version can add some.
fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<T> {
    postcard::from_bytes(bytes).ok()
}

impl Codec {
    pub fn encode(&mut self, record: &Record, out: &mut Vec<u8>) {
        let mut fields = std::mem::take(&mut self.scratch);
        fields.clear();
        macro_rules! put {
            ($kind:expr, $value:expr) => {{
                append(&mut fields, &$value);
                $kind
            }};
        }
        let kind = match record {
            Record::Restart => return *self = Self::default(),
            Record::Meta(Meta::Host(host)) => put!(HOST, host),
            Record::Meta(Meta::Event(id, event)) => put!(EVENT, (id, event)),
            Record::Meta(Meta::Notice(notice)) => put!(NOTICE, notice),
            Record::Define(Definition::Text(text)) => put!(TEXT, text),
            Record::Define(Definition::Image(image)) => put!(IMAGE, image),
            Record::Define(Definition::Function(function)) => put!(FUNCTION, function),
            Record::Define(Definition::Location(location)) => put!(LOCATION, location),
            Record::Define(Definition::Stack(frame)) => {
                let caller = frame.caller.map_or(0, |caller| age(caller, self.stack_depths.len()) + 1);
                put!(STACK, (caller, frame.location))
            }
            Record::Define(Definition::Process(process)) => put!(PROCESS, process),
            Record::Define(Definition::Thread(thread)) => put!(THREAD, thread),
            Record::Define(Definition::Name(location, function)) => {
                put!(NAME, (age(*location, self.locations), function))
            }
            Record::Define(Definition::Lines(location, lines)) => {
                put!(LINES, (age(*location, self.locations), lines))
            }
            Record::Fact(Fact::Sample(sample)) => put!(SAMPLE, self.pack(sample)),
            Record::Fact(Fact::Count(count)) => put!(COUNT, count),
            Record::Fact(Fact::Loss(loss)) => put!(LOSS, loss),
            Record::Fact(Fact::Change(change)) => put!(CHANGE, change),
            Record::Fact(Fact::Placement(placement)) => put!(PLACEMENT, placement),
            Record::Fact(Fact::Progress(time)) => put!(PROGRESS, time),
            Record::Fact(Fact::Began(time)) => put!(BEGAN, time),
        };
        append(out, &(kind, fields.len()));
        out.extend_from_slice(&fields);
        self.scratch = fields;
        self.note(record);
    }

    fn pack(&self, sample: &Sample) -> PackedSample {
        let wait = sample.time.0.wrapping_sub(self.sample_time.0);
        let stack = age(sample.stack, self.stack_depths.len());
        let change = sample.period.wrapping_sub(self.periods[sample.event.index()]) as i64;
        (wait, sample.event, sample.cpu, sample.thread, stack, change, sample.joined)
    }

    /// Decodes a block's records. At the first malformed one it stops, and returns `None`.
    pub fn decode(&mut self, mut bytes: &[u8], out: &mut Vec<Record>) -> Option<()> {
        while !bytes.is_empty() {
            let ((kind, fields), rest): ((u32, &[u8]), _) = postcard::take_from_bytes(bytes).ok()?;
            bytes = rest;
            if (HOST..=BEGAN).contains(&kind) {
                let record = self.unpack(kind, fields).filter(|record| self.is_sound(record))?;
                self.note(&record);
                out.push(record);
            }
        }
        Some(())
    }

    fn unpack(&self, kind: u32, fields: &[u8]) -> Option<Record> {
        Some(match kind {
            HOST => Record::Meta(Meta::Host(parse(fields)?)),
            EVENT => parse(fields).map(|(id, event)| Record::Meta(Meta::Event(id, event)))?,
            NOTICE => Record::Meta(Meta::Notice(parse(fields)?)),
            TEXT => Record::Define(Definition::Text(parse(fields)?)),
            IMAGE => Record::Define(Definition::Image(parse(fields)?)),
            FUNCTION => Record::Define(Definition::Function(parse(fields)?)),
            LOCATION => Record::Define(Definition::Location(parse(fields)?)),
            STACK => {
                let (caller, location): (u32, _) = parse(fields)?;
                let caller = match caller.checked_sub(1) {
                    Some(age) => Some(aged(age, self.stack_depths.len())?),
                    None => None,
                };
                Record::Define(Definition::Stack(Frame { caller, location }))
            }
            PROCESS => Record::Define(Definition::Process(parse(fields)?)),
            THREAD => Record::Define(Definition::Thread(parse(fields)?)),
            NAME => {
                let (age, function) = parse(fields)?;
                Record::Define(Definition::Name(aged(age, self.locations)?, function))
            }
            LINES => {
                let (age, lines) = parse(fields)?;
                Record::Define(Definition::Lines(aged(age, self.locations)?, lines))
            }
            SAMPLE => {
                let (wait, event, cpu, thread, age, change, joined): PackedSample = parse(fields)?;
                let time = Time(self.sample_time.0.wrapping_add(wait));
                let stack = aged(age, self.stack_depths.len())?;
                let period = self.periods.get(event.index())?.wrapping_add_signed(change);
                Record::Fact(Fact::Sample(Sample { time, event, cpu, thread, stack, period, joined }))
            }
            COUNT => Record::Fact(Fact::Count(parse(fields)?)),
            LOSS => Record::Fact(Fact::Loss(parse(fields)?)),
            CHANGE => Record::Fact(Fact::Change(parse(fields)?)),
            PLACEMENT => Record::Fact(Fact::Placement(parse(fields)?)),
            PROGRESS => Record::Fact(Fact::Progress(parse(fields)?)),
            _ => Record::Fact(Fact::Began(parse(fields)?)),
        })
    }

    /// Whether every id in the record has been defined, and it is within the format's limits.
    fn is_sound(&self, record: &Record) -> bool {
        let event = |id: EventId| id.index() < self.periods.len();
        let image = |id: ImageId| id.index() < self.images;
        let thread = |id: ThreadId| id.index() < self.threads;
        let text = |id: Option<TextId>| id.is_none_or(|id| id.index() < self.texts);
        match record {
            Record::Meta(Meta::Event(id, _)) => id.index() <= self.periods.len().min(MAX_EVENTS - 1),
            Record::Define(Definition::Image(image)) => image.segments.len() <= MAX_SEGMENTS,
            Record::Define(Definition::Function(function)) => image(function.image),
            Record::Define(Definition::Location(location)) => image(location.image),
            Record::Define(Definition::Stack(frame)) => {
                frame.location.index() < self.locations && usize::from(self.depth(frame)) <= MAX_FRAMES
            }
            Record::Define(Definition::Thread(thread)) => thread.process.index() < self.processes,
            Record::Define(Definition::Name(_, function)) => function.index() < self.functions,
            Record::Define(Definition::Lines(_, lines)) => {
                lines.len() <= MAX_INLINE_DEPTH
                    && lines.iter().all(|line| text(line.function) && text(line.file))
            }
            Record::Fact(Fact::Sample(sample)) => thread(sample.thread),
            Record::Fact(Fact::Count(count)) => event(count.event) && count.thread.is_none_or(thread),
            Record::Fact(Fact::Loss(loss)) => event(loss.event),
            Record::Fact(Fact::Placement(placement)) => image(placement.image),
            _ => true,
        }
    }

    fn depth(&self, frame: &Frame) -> u16 {
        frame.caller.map_or(0, |caller| self.stack_depths[caller.index()]) + 1
    }

    fn note(&mut self, record: &Record) {
        match record {
            Record::Meta(Meta::Event(id, _)) if id.index() == self.periods.len() => self.periods.push(0),
            Record::Define(Definition::Text(_)) => self.texts += 1,
            Record::Define(Definition::Image(_)) => self.images += 1,
            Record::Define(Definition::Function(_)) => self.functions += 1,
            Record::Define(Definition::Location(_)) => self.locations += 1,
            Record::Define(Definition::Stack(frame)) => self.stack_depths.push(self.depth(frame)),
            Record::Define(Definition::Process(_)) => self.processes += 1,
            Record::Define(Definition::Thread(_)) => self.threads += 1,
            Record::Fact(Fact::Sample(sample)) => {
                self.sample_time = sample.time;
                self.periods[sample.event.index()] = sample.period;
            }
            _ => {}
        }
    }
}

/// How many were defined after `id`. What was just defined is soon used, so ages are small.
fn age(id: impl Id, defined: usize) -> u32 {
    (defined - 1 - id.index()) as u32
}

fn aged<I: Id>(age: u32, defined: usize) -> Option<I> {
    defined.checked_sub(age as usize + 1).map(I::at)
}
