//! Turns the records of a perf recording into raw ones.

use super::off_cpu::{self, SwitchedWaits};
use super::record_reader::{AUXTRACE, FileRecord, TRACING_DATA};
use super::{deferred::DeferredChains, events::Events, features, tracepoints};
use crate::model::*;
use crate::source::perf_record::{Origin, Parsed};
use crate::source::{bytes::Bytes, throttle::Throttles, timeline::FileTimeline};
use perf_event_open_sys::bindings as sys;
use std::os::unix::ffi::OsStrExt;

/// The records from here on are the tool's own, and not the kernel's.
const ATTR: u32 = 64;
const EVENT_TYPE: u32 = 65;
const BUILD_ID: u32 = 67;
const ID_INDEX: u32 = 69;
const EVENT_UPDATE: u32 = 78;
const FEATURE: u32 = 80;
const SIMPLEPERF_EVENT_IDS: u32 = 32774;

const UPDATE_NAME: u64 = 2;
const HAS_BUILD_ID_SIZE: u16 = 1 << 15;
/// On a count of samples that a BPF filter dropped on purpose.
const FILTERED: u16 = 1 << 15;
/// `perf record --off-cpu` stamps its sums with times from here on, so that they sort last.
const SUMS_FROM: u64 = 0xffff_ffff << 32;
const SUMS_NOTICE: &str =
    "perf has only the sum of the off-CPU time of each stack, so that time is shown at the end";
const MAX_GROUP: usize = 256;

#[derive(Default)]
pub struct Session {
    pub timeline: FileTimeline,
    pub events: Events,
    /// Why the recording ends too soon.
    pub end_notice: Option<String>,
    /// The time of the last record that the kernel wrote.
    pub now: u64,
    build_ids: HashMap<Vec<u8>, BuildId>,
    /// The last value of each counter that is read with samples.
    values: HashMap<(u64, Tid), u64>,
    throttles: Throttles,
    deferred: DeferredChains,
    /// Losses are recorded as they happen, and by newer perfs again in sum at the end.
    lost_so_far: u64,
    lost_in_sum: Vec<(EventId, u64)>,
    malformed: u64,
    has_seen_kernel: bool,
    pub switched_waits: Option<SwitchedWaits>,
}

impl Session {
    pub fn take(&mut self, record: &FileRecord) {
        let taken = if record.kind < ATTR { self.kernel_record(record) } else { self.tool_record(record) };
        self.malformed += u64::from(taken.is_none());
        self.give_up_on_chains(self.now);
    }

    fn give_up_on_chains(&mut self, now: u64) {
        while let Some((nanos, sample)) = self.deferred.give_up(now) {
            self.timeline.push(nanos, RawKind::Sample(sample));
        }
        self.timeline.awaited = self.deferred.oldest();
    }

    pub fn finish(&mut self) {
        self.give_up_on_chains(u64::MAX);
        let mut counted = self.lost_so_far;
        for (event, lost) in std::mem::take(&mut self.lost_in_sum) {
            if lost > counted {
                let loss = RawKind::Loss { event, cpu: Cpu::UNKNOWN, kind: LossKind::Lost(lost - counted) };
                self.timeline.push(self.timeline.latest(), loss);
            }
            counted = counted.saturating_sub(lost);
        }
        if self.malformed > 0 {
            self.timeline
                .notice(NoticeKind::Damage, format!("{} damaged records were left out", self.malformed));
        }
    }

    fn tool_record(&mut self, record: &FileRecord) -> Option<()> {
        let Self { events, timeline, .. } = self;
        let mut bytes = Bytes(record.body);
        match record.kind {
            ATTR => {
                let size = Bytes(record.body.get(4..)?).u32()?;
                events.add(bytes.take(size.into())?, bytes.0, timeline)?;
            }
            EVENT_TYPE => events.take_event_type(bytes, timeline)?,
            TRACING_DATA => _ = tracepoints::name_from_formats(record.body, self),
            BUILD_ID => self.build_id(record)?,
            FEATURE => features::take(bytes.u64()?, bytes.0, self)?,
            EVENT_UPDATE => {
                if let (UPDATE_NAME, Some(index)) = (bytes.u64()?, events.index_of(bytes.u64()?)) {
                    events.name(index, bytes.string(), timeline);
                }
            }
            ID_INDEX => {
                for _ in 0..bytes.u64()? {
                    let [id, _ring, cpu, tid] = [bytes.u64()?, bytes.u64()?, bytes.u64()?, bytes.u64()?];
                    let attr = events.with_id(id).filter(|attr| attr.layout.has_cpu());
                    if let Some(event) = attr.and_then(|attr| attr.event) {
                        timeline.add_cpu(event, Cpu(cpu as i32));
                        timeline.change_event(event).system_wide |= tid as i32 == -1;
                    }
                }
            }
            SIMPLEPERF_EVENT_IDS => {
                for _ in 0..bytes.u64()? {
                    events.add_id(bytes.u64()?, bytes.u64()?);
                }
            }
            AUXTRACE => timeline
                .notice(NoticeKind::Format, "the recording has a hardware trace, which only perf can decode"),
            _ => {}
        }
        Some(())
    }

    pub fn build_id(&mut self, record: &FileRecord) -> Option<()> {
        let mut bytes = Bytes(record.body);
        let (_pid, id) = (bytes.u32()?, bytes.take(24)?);
        let size = if record.misc & HAS_BUILD_ID_SIZE != 0 { id[20].min(20) } else { 20 };
        let (id, path) = (&id[..size.into()], bytes.string());
        let path = match u32::from(record.misc) & sys::PERF_RECORD_MISC_CPUMODE_MASK {
            sys::PERF_RECORD_MISC_GUEST_KERNEL | sys::PERF_RECORD_MISC_GUEST_USER => return Some(()),
            // Where perf found the kernel's file, it lists that.
            sys::PERF_RECORD_MISC_KERNEL if memchr::memmem::find(path, b"vmlinux").is_some() => {
                PERF_KERNEL.as_bytes()
            }
            _ => path,
        };
        if id.iter().any(|&byte| byte != 0) {
            self.build_ids.insert(path.to_owned(), BuildId(id.to_vec()));
        }
        Some(())
    }

    fn kernel_record(&mut self, record: &FileRecord) -> Option<()> {
        let attr = self.events.writer_of(record.kind, record.body)?;
        let (origin, parsed) = attr.layout.decode(record.kind, record.misc, record.body)?;
        // Where mappings have no time, only the order of the file puts them before their samples.
        let floor = if attr.layout.times_all() { 0 } else { self.now };
        let mut nanos = origin.nanos.unwrap_or(0).max(floor);
        let waits = attr.event.filter(|&id| self.timeline.event(id).unit == Unit::WaitingNanoseconds);
        if nanos >= SUMS_FROM && waits.is_some() {
            nanos = self.timeline.latest();
            self.timeline.notice(NoticeKind::Format, SUMS_NOTICE);
        }
        self.now = nanos;
        let Origin { id, cpu, .. } = origin;
        let kind = match parsed {
            Parsed::Sample(sample, _) if waits.is_some() => {
                let sample = attr.layout.embedded_sample(record.body, sample)?;
                self.timeline.push(nanos, off_cpu::of_sample(sample));
                return Some(());
            }
            Parsed::Sample(sample, readings) if readings.first().is_none_or(|(id, _)| *id == 0) => {
                attr.event?;
                if origin.nanos.is_none() {
                    self.timeline.notice(
                        NoticeKind::Format,
                        "the recording has no times, so all is at 0 s: 'perf record -T' adds them",
                    );
                }
                self.timeline.push(nanos, RawKind::Sample(sample));
                return Some(());
            }
            Parsed::Sample(sample, readings) => return self.group(&sample, &readings),
            Parsed::Deferring(sample, cookie) => {
                attr.event?;
                let whole = self.deferred.add_sample(nanos, sample, cookie);
                whole.into_iter().for_each(|sample| self.timeline.push(nanos, RawKind::Sample(sample)));
                None
            }
            Parsed::UserChain(cookie, chain) => {
                let samples = self.deferred.add_chain(origin.task.tid, cookie, chain);
                samples
                    .into_iter()
                    .for_each(|(nanos, sample)| self.timeline.push(nanos, RawKind::Sample(sample)));
                None
            }
            Parsed::Tracking(kind) => return self.track(kind),
            Parsed::Switch(switch) => return self.switch(origin, switch),
            Parsed::Other => return Some(()),
            Parsed::Dropped(_) if record.misc & FILTERED != 0 => None,
            Parsed::Dropped(count) if origin.nanos.is_none_or(|nanos| nanos == 0) => {
                self.lost_in_sum.push((self.event_of(id)?, count));
                None
            }
            Parsed::Dropped(count) => Some(LossKind::Lost(count)),
            Parsed::Lost(count) => {
                self.lost_so_far = self.lost_so_far.saturating_add(count);
                Some(LossKind::Lost(count))
            }
            Parsed::Throttled => self.throttles.begin(id, nanos),
            Parsed::Unthrottled => self.throttles.end(id, nanos),
        };
        if let Some((kind, event)) = kind.zip(self.event_of(id)) {
            self.timeline.push(nanos, RawKind::Loss { event, cpu, kind });
        }
        Some(())
    }

    fn switch(&mut self, origin: Origin, switch: Switch) -> Option<()> {
        if self.switched_waits.is_none() {
            let Some(switches) = self.events.of_switches() else { return Some(()) };
            let id = self.timeline.add_event(
                "off-cpu".into(),
                Unit::WaitingNanoseconds,
                Rate::Period(off_cpu::PERIOD),
            )?;
            self.timeline.change_event(id).system_wide = self.events.is_system_wide(&self.timeline);
            self.switched_waits = Some(SwitchedWaits::new(id, switches));
        }
        self.timeline.push(self.now, RawKind::Switch(origin.task, origin.cpu, switch));
        Some(())
    }

    fn event_of(&self, id: u64) -> Option<EventId> {
        self.events.with_id(id).and_then(|attr| attr.event).or_else(|| self.events.first_event())
    }

    /// A sample that carries counters stands for what each of them has gained, as in perf.
    fn group(&mut self, sample: &RawSample, readings: &[(u64, Reading)]) -> Option<()> {
        for (id, reading) in readings.iter().take(MAX_GROUP) {
            let attr = self.events.with_id(*id)?;
            let counted = if attr.is_inherited { sample.task.tid } else { Tid::UNKNOWN };
            let before = self.values.insert((*id, counted), reading.value).unwrap_or(0);
            // A lower value is that of a new thread with an old id.
            let period = reading.value.checked_sub(before).unwrap_or(reading.value);
            if let Some(event) = attr.event.filter(|_| period > 0) {
                self.timeline.push(self.now, RawKind::Sample(RawSample { event, period, ..sample.clone() }));
            }
        }
        Some(())
    }

    fn track(&mut self, mut kind: RawKind) -> Option<()> {
        if let RawKind::Map(Task::UNKNOWN, mapping) = &kind
            && let Some(symbol) = mapping.path.as_os_str().as_bytes().strip_prefix(PERF_KERNEL.as_bytes())
            && !std::mem::replace(&mut self.has_seen_kernel, true)
        {
            tracepoints::name_from_running_kernel(symbol, mapping, self);
        }
        match &mut kind {
            // perf makes these up for running processes, which have long left their parents' mappings.
            RawKind::Fork { child, parent }
                if self.now == 0 && child.pid != parent.pid && self.events.times_all() =>
            {
                return Some(());
            }
            RawKind::Map(_, mapping) if !matches!(mapping.file, FileId::BuildId(_)) => {
                let path = mapping.path.as_os_str().as_bytes();
                let listed =
                    if path.starts_with(PERF_KERNEL.as_bytes()) { PERF_KERNEL.as_bytes() } else { path };
                if let Some(id) = self.build_ids.get(listed) {
                    mapping.file = FileId::BuildId(id.clone());
                }
            }
            _ => {}
        }
        self.timeline.push(self.now, kind);
        Some(())
    }
}
