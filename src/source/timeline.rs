//! What the readers of other tools' files share: records go in as the file has them, and come out
//! in order of time, counted from the first sample, behind the host and the events.

use super::order::Orderer;
use crate::model::*;

const MAX_EVENTS: usize = 1024;
pub const MAX_CPUS: i32 = 8192;
/// How much is held back for ordering when the file does not say what is safe to pass on.
const MAX_HELD_BYTES: usize = 64 << 20;
const PROGRESS_NANOS: u64 = 100_000_000;
/// Records of one ring overtake each other by far less than this.
pub const JITTER_NANOS: u64 = 10_000_000;
/// Every version of an event is repeated in every segment.
const MAX_EVENT_UPDATES: usize = 32;

#[derive(Default)]
pub struct FileTimeline {
    pub host: Host,
    /// A time on the recording's clock, and the nanoseconds since the Unix epoch then.
    pub clock: Option<(u64, u64)>,
    /// Whether that clock is `CLOCK_MONOTONIC`.
    pub is_monotonic: bool,
    /// The time of a sample that has yet to be pushed. Nothing after it is released.
    pub awaited: Option<u64>,
    /// Each with whether it has changed since it was emitted.
    events: Vec<(Event, bool)>,
    emitted_events: usize,
    event_updates: usize,
    notices: NoticeList,
    emitted_notices: usize,
    orderer: Orderer<Raw>,
    held_bytes: usize,
    first_sample: Option<u64>,
    origin: Option<u64>,
    latest: u64,
    latest_of_last_round: u64,
    /// These two count from the origin.
    reached: u64,
    progress: u64,
    late_samples: u64,
}

fn sample_of(kind: &RawKind) -> Option<&RawSample> {
    match kind {
        RawKind::Sample(sample) => Some(sample),
        RawKind::Wait(wait) => match &wait.stack {
            WaitStack::Sampled { sample, .. } => Some(sample),
            _ => None,
        },
        _ => None,
    }
}

fn bytes_of(kind: &RawKind) -> usize {
    size_of::<(u64, Raw)>()
        + match kind {
            RawKind::Sample(_) | RawKind::Wait(_) => sample_of(kind).map_or(0, |sample| {
                let dump = sample.dump.as_ref().map_or(0, |dump| size_of::<StackDump>() + dump.bytes.len());
                sample.frames.capacity() * 8 + dump
            }),
            RawKind::Map(_, mapping) => size_of::<Mapping>() + mapping.path.as_os_str().len(),
            RawKind::Load(_, load) => size_of::<Load>() + load.path.as_os_str().len(),
            RawKind::Exec { name, .. } | RawKind::Rename { name, .. } => name.len(),
            _ => 0,
        }
}

impl FileTimeline {
    /// `None` if there are too many.
    pub fn add_event(&mut self, name: Text, unit: Unit, rate: Rate) -> Option<EventId> {
        (self.events.len() < MAX_EVENTS).then(|| {
            let requested = name.clone();
            self.events.push((Event { name, requested, unit, rate, ..Event::default() }, true));
            EventId::at(self.events.len() - 1)
        })
    }

    pub fn event(&self, id: EventId) -> &Event {
        &self.events[id.index()].0
    }

    pub fn change_event(&mut self, id: EventId) -> &mut Event {
        let (event, changed) = &mut self.events[id.index()];
        *changed = true;
        event
    }

    pub fn add_cpu(&mut self, id: EventId, cpu: Cpu) {
        if (0..MAX_CPUS).contains(&cpu.0)
            && let Err(at) = self.event(id).cpus.binary_search(&cpu)
        {
            self.change_event(id).cpus.insert(at, cpu);
        }
    }

    pub fn notice(&mut self, kind: NoticeKind, text: impl Into<Text>) {
        self.notices.add(kind.notice(text));
    }

    /// The time of the latest record so far.
    pub fn latest(&self) -> u64 {
        self.latest
    }

    pub fn push(&mut self, nanos: u64, kind: RawKind) {
        if let Some(sample) = sample_of(&kind) {
            self.first_sample = Some(self.first_sample.map_or(nanos, |first| first.min(nanos)));
            self.add_cpu(sample.event, sample.cpu);
        }
        self.latest = self.latest.max(nanos);
        self.held_bytes += bytes_of(&kind);
        self.orderer.push(nanos, Raw { nanos: Nanos(nanos), kind });
    }

    /// The writer has visited every buffer, so nothing can follow that is older than its last visit.
    pub fn end_round(&mut self, out: &mut Vec<Raw>) {
        let limit = std::mem::replace(&mut self.latest_of_last_round, self.latest);
        self.release(limit, out);
    }

    /// Passes on what is no later than `limit`.
    pub fn release(&mut self, limit: u64, out: &mut Vec<Raw>) {
        let limit = self.awaited.map_or(limit, |awaited| limit.min(awaited));
        if self.first_sample.is_some_and(|first| first <= limit) {
            self.pass_on(limit, 0, out);
        }
    }

    pub fn is_full(&self) -> bool {
        self.held_bytes > MAX_HELD_BYTES
    }

    /// Passes on the oldest records if too many are held.
    pub fn relieve(&mut self, out: &mut Vec<Raw>) {
        if self.is_full() {
            self.pass_on(u64::MAX, MAX_HELD_BYTES - MAX_HELD_BYTES / 64, out);
        }
    }

    /// Passes on a part of what is left, and says whether there is more. `end_notice` is why the
    /// input ended too soon.
    pub fn drain(&mut self, end_notice: Option<&str>, out: &mut Vec<Raw>) -> bool {
        self.pass_on(u64::MAX, self.held_bytes.saturating_sub(MAX_HELD_BYTES / 64), out);
        if self.held_bytes > 0 {
            return true;
        }
        if let Some(cause) = end_notice {
            let seconds = Time::from(Nanos(self.reached)).seconds();
            self.notice(NoticeKind::Damage, format!("{cause}: anything after {seconds:.3} s is missing"));
        }
        if self.late_samples > 0 {
            self.notice(NoticeKind::Damage, format!(
                "{} samples are too far out of order in the recording, and are shown later than they were",
                self.late_samples
            ));
        }
        self.event_updates = 0;
        self.emit(out);
        out.push(Raw { nanos: Nanos(self.reached), kind: RawKind::Progress });
        false
    }

    fn pass_on(&mut self, limit: u64, bytes_to_keep: usize, out: &mut Vec<Raw>) {
        let origin = self.origin.unwrap_or_else(|| self.begin(out));
        self.emit(out);
        while self.held_bytes > bytes_to_keep
            && let Some(mut raw) = self.orderer.pop(limit)
        {
            self.held_bytes -= bytes_of(&raw.kind);
            raw.nanos = raw.nanos - Nanos(origin);
            let is_late = self.reached.saturating_sub(raw.nanos.0) > JITTER_NANOS;
            self.late_samples += u64::from(is_late && matches!(raw.kind, RawKind::Sample(_)));
            self.reached = self.reached.max(raw.nanos.0);
            if self.reached - self.progress >= PROGRESS_NANOS {
                self.progress = self.reached;
                out.push(Raw { nanos: Nanos(self.reached), kind: RawKind::Progress });
            }
            out.push(raw);
        }
    }

    fn begin(&mut self, out: &mut Vec<Raw>) -> u64 {
        let origin = *self.origin.insert(self.first_sample.unwrap_or(self.latest));
        let wall_clock = self.clock.and_then(|(then, wall)| wall.checked_add(origin)?.checked_sub(then));
        let mut host = Host { wall_clock: wall_clock.map(|nanos| nanos / 1000), ..self.host.clone() };
        host.cpus.extend(self.events.iter().flat_map(|(event, _)| &event.cpus));
        host.cpus.sort();
        host.cpus.dedup();
        out.push(Raw { nanos: Nanos(0), kind: RawKind::Meta(Meta::Host(host.into())) });
        out.extend(
            self.is_monotonic
                .then_some(Raw { nanos: Nanos(0), kind: RawKind::MonotonicOrigin(Nanos(origin)) }),
        );
        origin
    }

    fn emit(&mut self, out: &mut Vec<Raw>) {
        let mut emit = |meta| out.push(Raw { nanos: Nanos(self.reached), kind: RawKind::Meta(meta) });
        for (index, (event, changed)) in self.events.iter_mut().enumerate() {
            let is_new = index >= self.emitted_events;
            if (is_new || self.event_updates < MAX_EVENT_UPDATES) && std::mem::take(changed) {
                self.event_updates += usize::from(!is_new);
                emit(Meta::Event(EventId::at(index), event.clone().into()));
            }
        }
        self.emitted_events = self.events.len();
        self.notices[self.emitted_notices..].iter().for_each(|notice| emit(Meta::Notice(notice.clone())));
        self.emitted_notices = self.notices.len();
    }
}
