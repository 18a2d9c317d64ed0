//! Records as bytes: a kind, a length, then the fields in postcard's encoding.
//!
//! Decoding checks every id, so consumers may index with those that a log gives them.

use super::wire::{self, Stored};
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
const ENDED_WAITS: u32 = 20;
const DETAILS: u32 = 21;
const RESIDENT: u32 = 22;
const GAP: u32 = 23;

const MAX_EVENTS: usize = 4096;
const MAX_INLINE_DEPTH: usize = 256;
const MAX_CODE_RANGES: usize = 64;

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
    /// For the next sample.
    ended: EndedWaits,
    scratch: Vec<u8>,
}

fn append(out: &mut Vec<u8>, value: &impl Serialize) {
    *out = postcard::to_extend(value, std::mem::take(out)).expect("a vector has room for anything");
}

/// Bytes after the fields are ignored, so that a later version can add some.
fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<T> {
    postcard::from_bytes(bytes).ok()
}

fn load<T: Stored>(bytes: &[u8]) -> Option<T> {
    parse(bytes).map(T::load)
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
            Record::Meta(Meta::Host(host)) if host.labels.is_empty() && host.target == Target::default() => {
                put!(HOST, (host.store(), host.sampler.store()))
            }
            Record::Meta(Meta::Host(host)) => {
                let labels = &host.labels[..host.labels.len().min(Host::MAX_LABELS)];
                put!(HOST, (host.store(), host.sampler.store(), labels, host.target.store()))
            }
            Record::Meta(Meta::Event(id, event)) => {
                match (event.scale.store(), event.topdown.store(), event.is_multiplexed) {
                    (None, None, false) => put!(EVENT, (id.store(), event.store())),
                    added => put!(EVENT, (id.store(), event.store(), added)),
                }
            }
            Record::Meta(Meta::Notice(notice)) => put!(NOTICE, (notice.text.store(), notice.kind.store())),
            Record::Define(Definition::Text(text)) => put!(TEXT, text.store()),
            Record::Define(Definition::Image(image)) => put!(IMAGE, image.store()),
            Record::Define(Definition::Function(function)) => put!(FUNCTION, function.store()),
            Record::Define(Definition::Location(location)) if location.is_replaced => {
                put!(LOCATION, (location.store(), true))
            }
            Record::Define(Definition::Location(location)) => put!(LOCATION, location.store()),
            Record::Define(Definition::Stack(frame)) => {
                let caller = frame.caller.map_or(0, |caller| age(caller, self.stack_depths.len()) + 1);
                put!(STACK, (caller, frame.location.store()))
            }
            Record::Define(Definition::Process(process)) => put!(PROCESS, process.store()),
            Record::Define(Definition::Thread(thread)) => put!(THREAD, thread.store()),
            Record::Define(Definition::Name(location, function)) => {
                put!(NAME, (age(*location, self.locations), function.store()))
            }
            Record::Define(Definition::Lines(location, lines)) => {
                put!(LINES, (age(*location, self.locations), lines.to_vec().store()))
            }
            Record::Define(Definition::Details(lifetime, details)) => {
                put!(DETAILS, (lifetime.store(), details.store()))
            }
            Record::Define(Definition::Resident(lifetime, resident)) => {
                put!(RESIDENT, (lifetime.store(), resident.store()))
            }
            Record::Define(Definition::Gap(gap)) => put!(GAP, (gap.start.store(), gap.end.store())),
            Record::Fact(Fact::Sample(sample)) => {
                if let EndedWaits { count: count @ 1.., nanos, waker } = sample.ended {
                    append(&mut fields, &(count, nanos, waker.store()));
                    append(out, &(ENDED_WAITS, &fields[..]));
                    fields.clear();
                }
                put!(SAMPLE, self.pack(sample))
            }
            Record::Fact(Fact::Count(count)) => match wire::Incompleteness::of(&count.reading) {
                Some(added) => put!(COUNT, (count.store(), added)),
                None => put!(COUNT, count.store()),
            },
            Record::Fact(Fact::Loss(loss)) => put!(LOSS, loss.store()),
            Record::Fact(Fact::Change(change)) => put!(CHANGE, change.store()),
            Record::Fact(Fact::Placement(placement)) => put!(PLACEMENT, placement.store()),
            Record::Fact(Fact::Progress(time)) => put!(PROGRESS, time.store()),
            Record::Fact(Fact::Began(time)) => put!(BEGAN, time.store()),
        };
        append(out, &(kind, fields.len()));
        out.extend_from_slice(&fields);
        self.scratch = fields;
        self.note(record);
    }

    fn pack(&self, sample: &Sample) -> wire::Sample {
        wire::Sample {
            wait: sample.time.0.wrapping_sub(self.sample_time.0),
            event: sample.event.store(),
            cpu: sample.cpu.store(),
            thread: sample.thread.store(),
            stack_age: age(sample.stack, self.stack_depths.len()),
            period_change: sample.period.wrapping_sub(self.periods[sample.event.index()]) as i64,
            joined: sample.joined,
        }
    }

    /// Decodes a block's records. At the first malformed one it stops, and returns `None`.
    pub fn decode(&mut self, mut bytes: &[u8], out: &mut Vec<Record>) -> Option<()> {
        while !bytes.is_empty() {
            let ((kind, fields), rest): ((u32, &[u8]), _) = postcard::take_from_bytes(bytes).ok()?;
            bytes = rest;
            if kind == ENDED_WAITS {
                let (count, nanos, waker) = parse(fields)?;
                self.ended = EndedWaits { count, nanos, waker: Stored::load(waker) };
            } else if (HOST..=GAP).contains(&kind) {
                let record = self.unpack(kind, fields).filter(|record| self.is_sound(record))?;
                self.note(&record);
                out.push(record);
            }
        }
        Some(())
    }

    fn unpack(&self, kind: u32, fields: &[u8]) -> Option<Record> {
        Some(match kind {
            HOST => {
                let (stored, added) = postcard::take_from_bytes(fields).ok()?;
                let (sampler, added) = postcard::take_from_bytes(added).unwrap_or_default();
                let (mut labels, added): (Vec<_>, _) = postcard::take_from_bytes(added).unwrap_or_default();
                labels.truncate(Host::MAX_LABELS);
                let target = load(added).unwrap_or_default();
                Record::Meta(Meta::Host(Host { sampler, labels, target, ..Host::load(stored) }.into()))
            }
            EVENT => {
                let ((id, event), added) = postcard::take_from_bytes(fields).ok()?;
                let (scale, topdown, is_multiplexed) = parse(added).unwrap_or_default();
                let (scale, topdown) = (Stored::load(scale), Stored::load(topdown));
                let event = Event { scale, topdown, is_multiplexed, ..Event::load(event) };
                Record::Meta(Meta::Event(EventId::load(id), event.into()))
            }
            NOTICE => {
                let (text, added): (Text, _) = postcard::take_from_bytes(fields).ok()?;
                Record::Meta(load(added).unwrap_or(NoticeKind::Other).notice(text).into())
            }
            TEXT => Record::Define(Definition::Text(load(fields)?)),
            IMAGE => Record::Define(Definition::Image(Box::new(load(fields)?))),
            FUNCTION => Record::Define(Definition::Function(Box::new(load(fields)?))),
            LOCATION => {
                let (stored, added) = postcard::take_from_bytes(fields).ok()?;
                let is_replaced = load(added).unwrap_or_default();
                Record::Define(Definition::Location(Location { is_replaced, ..Location::load(stored) }))
            }
            STACK => {
                let (caller, location): (u32, _) = parse(fields)?;
                let caller = match caller.checked_sub(1) {
                    Some(age) => Some(aged(age, self.stack_depths.len())?),
                    None => None,
                };
                Record::Define(Definition::Stack(Frame { caller, location: LocationId::load(location) }))
            }
            PROCESS => Record::Define(Definition::Process(Box::new(load(fields)?))),
            THREAD => Record::Define(Definition::Thread(load(fields)?)),
            NAME => {
                let (age, function) = parse(fields)?;
                Record::Define(Definition::Name(aged(age, self.locations)?, FunctionId::load(function)))
            }
            LINES => {
                let (age, lines) = parse(fields)?;
                Record::Define(Definition::Lines(aged(age, self.locations)?, Vec::load(lines).into()))
            }
            DETAILS => {
                let (lifetime, details) = parse(fields)?;
                Record::Define(Definition::Details(Lifetime::load(lifetime), Details::load(details).into()))
            }
            RESIDENT => {
                let (lifetime, resident) = parse(fields)?;
                Record::Define(Definition::Resident(Lifetime::load(lifetime), Resident::load(resident)))
            }
            GAP => {
                let (from, to) = parse(fields)?;
                Record::Define(Definition::Gap(Time::load(from)..Time::load(to)))
            }
            SAMPLE => {
                let stored: wire::Sample = parse(fields)?;
                let event = EventId::load(stored.event);
                Record::Fact(Fact::Sample(Sample {
                    time: Time(self.sample_time.0.wrapping_add(stored.wait)),
                    event,
                    cpu: Cpu::load(stored.cpu),
                    thread: ThreadId::load(stored.thread),
                    stack: aged(stored.stack_age, self.stack_depths.len())?,
                    period: self.periods.get(event.index())?.wrapping_add_signed(stored.period_change),
                    joined: stored.joined,
                    ended: self.ended,
                }))
            }
            COUNT => {
                let (stored, added) = postcard::take_from_bytes(fields).ok()?;
                let mut count = Count::load(stored);
                if let Some(added) = parse::<wire::Incompleteness>(added) {
                    added.apply(&mut count.reading);
                }
                Record::Fact(Fact::Count(count.into()))
            }
            LOSS => Record::Fact(Fact::Loss(load(fields)?)),
            CHANGE => Record::Fact(Fact::Change(Box::new(load(fields)?))),
            PLACEMENT => Record::Fact(Fact::Placement(Box::new(load(fields)?))),
            PROGRESS => Record::Fact(Fact::Progress(load(fields)?)),
            _ => Record::Fact(Fact::Began(load(fields)?)),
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
            Record::Define(Definition::Image(image)) => image.segments.len() <= MAX_CODE_RANGES,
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
            Record::Fact(Fact::Sample(sample)) => {
                thread(sample.thread) && sample.ended.waker.is_none_or(thread)
            }
            Record::Fact(Fact::Count(count)) => event(count.event) && count.thread.is_none_or(thread),
            Record::Fact(Fact::Loss(loss)) => event(loss.event),
            Record::Fact(Fact::Placement(placement)) => image(placement.image),
            Record::Define(Definition::Details(lifetime, _) | Definition::Resident(lifetime, _)) => {
                *lifetime != Lifetime::NONE
            }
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
                (self.sample_time, self.ended) = (sample.time, EndedWaits::default());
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
