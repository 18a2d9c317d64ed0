//! The thread that drains one CPU's rings, and sends one batch for each drain.

use super::LateCapture;
use crate::model::*;
use crate::source::bytes::Bytes;
use crate::source::live::perf::*;
use crate::source::live::{bpf::StackCopies, clock::now};
use crate::source::perf_record::{Origin, Parsed, readings};
use crate::source::throttle::Throttles;
use crossbeam_channel::{Receiver, Sender};
use perf_event::Sampler;
use perf_event_open_sys::bindings::{PERF_RECORD_READ, PERF_RECORD_SAMPLE};
use rustix::event::{PollFd, PollFlags, poll};
use std::os::fd::OwnedFd;
use std::{io, sync::Arc, thread, time::Duration};

/// An idle CPU's sampler must still report how far it has got. At first it does so more often,
/// for the sake of the first screen.
const TICK: Nanos = Nanos::from_millis(100);
const FIRST_TICKS: Nanos = Nanos::from_millis(25);
const FIRST_TICKS_UNTIL: Nanos = Nanos::from_millis(300);
/// A record is stamped a moment before it appears in the ring.
const SETTLING: Nanos = Nanos::from_millis(5);
/// The most that one sampler has in its channel. A batch is at most a ring's worth.
const BATCHES_IN_FLIGHT: usize = 64;
const BYTES_IN_FLIGHT: usize = 32 << 20;
/// A mapping with the longest path.
const MAX_TRACKING_RECORD: usize = 4200;
const MAX_LOSS_PIECES: u64 = 4096;

struct Drainer {
    cpu_events: Arc<CpuEvents>,
    throttles: Throttles,
    stack_copies: StackCopies,
    late_capture: LateCapture,
    items: Vec<Item>,
    saw_loss: bool,
    /// The hardware events that have samples among the items.
    sampled: HashSet<u64>,
}

pub fn spawn(
    cpu_events: Arc<CpuEvents>,
    rings: Rings,
    late_capture: LateCapture,
    ticks: Ticks,
    stop: Arc<OwnedFd>,
) -> io::Result<Receiver<Batch>> {
    let (sender, receiver) =
        crossbeam_channel::bounded((BYTES_IN_FLIGHT / rings.sizes.samples).clamp(2, BATCHES_IN_FLIGHT));
    let thread = thread::Builder::new().name(format!("sampler {}", cpu_events.cpu)).stack_size(256 << 10);
    let drainer = Drainer {
        cpu_events,
        throttles: Throttles::default(),
        stack_copies: StackCopies::default(),
        late_capture,
        items: Vec::new(),
        saw_loss: false,
        sampled: HashSet::default(),
    };
    thread.spawn(move || drainer.run(rings, ticks, &stop, &sender))?;
    Ok(receiver)
}

impl Drainer {
    fn run(mut self, mut rings: Rings, ticks: Ticks, stop: &OwnedFd, batches: &Sender<Batch>) {
        let (mut due, mut unsent, mut sent_to) = (ticks.next(), 0, ticks.origin);
        loop {
            let (time, patience) = (now(), self.late_capture.patience(now()));
            let stopping = wait(&rings, stop, (due - time).0.min(patience.unwrap_or(u64::MAX)));
            let drained_to = if stopping { Nanos::MAX } else { now() - SETTLING };
            let tracked = self.drain(&mut rings.tracking, rings.sizes.tracking);
            if tracked + MAX_TRACKING_RECORD > rings.sizes.tracking {
                // The kernel would only say so with the next record, after the samples affected.
                let full_since = self.items.last().map_or(Nanos(0), |item| item.nanos);
                self.items.push(Item::new(full_since, RawKind::TrackingLost));
            }
            let sampled = self.drain(&mut rings.samples, rings.sizes.samples);
            let was_full =
                sampled + rings.sizes.stack_bytes as usize + MAX_TRACKING_RECORD > rings.sizes.samples;
            let full_since = was_full.then(|| self.items.last().map_or(Nanos(0), |item| item.nanos));
            if let Some(nanos) = full_since.filter(|_| !self.cpu_events.triggers().is_empty()) {
                self.items.push(Item { nanos, content: Content::Count(Report::Lost(self.cpu_events.cpu)) });
            }
            for (ring, capacity) in self.cpu_events.clone().exit_rings().iter_mut() {
                self.drain(ring, *capacity);
            }
            if std::mem::take(&mut self.saw_loss) || was_full || stopping {
                self.count_losses(full_since.map(|since| since.max(sent_to)));
            }
            unsent += sampled + tracked;
            if patience.is_some() && !stopping && now() < due && unsent < rings.sizes.samples / 3 {
                continue;
            }
            (due, unsent, sent_to) = (ticks.next(), 0, drained_to);
            self.scale_periods(stopping);
            if batches.send(Batch { items: std::mem::take(&mut self.items), drained_to }).is_err() || stopping
            {
                return;
            }
        }
    }

    fn drain(&mut self, ring: &mut Sampler, capacity: usize) -> usize {
        let cpu_events = self.cpu_events.clone();
        let (members, triggers) = (cpu_events.members(), cpu_events.triggers());
        let any_layout =
            members.values().map(|any| any.layout).chain(triggers.values().map(|any| any.layout)).next();
        rings::drain(ring, capacity, |kind, misc, body| {
            let id = any_layout.and_then(|layout| layout.id_of(kind, body));
            if let Some(trigger) = id.and_then(|id| triggers.get(&id)) {
                self.items.extend(thread_reading(trigger, kind, misc, body));
            } else if let Some(member) = id.and_then(|id| members.get(&id)) {
                if member.purpose == Purpose::StackCopies && kind == PERF_RECORD_SAMPLE {
                    self.stack_copies.take(body);
                } else if let Some((origin, parsed)) = member.layout.decode(kind, misc, body) {
                    self.take(member, origin, parsed);
                }
            }
        })
    }

    fn take(&mut self, member: &Member, origin: Origin, mut parsed: Parsed) {
        self.sampled.extend(member.turns.as_ref().map(|_| origin.id));
        match &mut parsed {
            Parsed::Sample(RawSample { dump: Some(dump), .. }, _) if member.layout.has_stack_apart => {
                self.stack_copies.fill(dump)
            }
            Parsed::Sample(RawSample { dump: Some(dump), task, .. }, _) => {
                self.late_capture.add_frames(*task, Nanos(origin.nanos.unwrap_or(0)), dump)
            }
            Parsed::Sample(..) | Parsed::Lost(_) => self.stack_copies.drop_pending(),
            _ => {}
        }
        let (event, cpu, nanos) =
            (member.layout.event, self.cpu_events.cpu, Nanos(origin.nanos.unwrap_or(0)));
        let loss = |kind| Item::new(nanos, RawKind::Loss { event, cpu, kind });
        let sourced = |kind| Item {
            nanos,
            content: Content::Record(kind, Some(Writer { id: origin.id, tid: origin.task.tid, cpu })),
        };
        self.items.extend(match parsed {
            Parsed::Sample(sample, _) => Some(sourced(RawKind::Sample(RawSample { cpu, ..sample }))),
            Parsed::Tracking(kind) => Some(sourced(kind)),
            Parsed::Lost(_) if member.purpose == Purpose::Tracking => None,
            // The record is of the whole ring, and bears the id of whichever event wrote next.
            Parsed::Lost(_) if self.cpu_events.counts_lost => {
                self.saw_loss = true;
                None
            }
            Parsed::Lost(count) | Parsed::Dropped(count) => Some(loss(LossKind::Lost(count))),
            Parsed::Throttled => self.throttles.begin(origin.id, nanos.0).map(loss),
            Parsed::Unthrottled => self.throttles.end(origin.id, nanos.0).map(loss),
            Parsed::Switch(_) | Parsed::Deferring(..) | Parsed::UserChain(..) | Parsed::Other => None,
        });
    }

    /// At the end all events are looked at, since one that never had a counter has no samples.
    fn scale_periods(&mut self, is_last: bool) {
        if self.sampled.is_empty() && !is_last {
            return;
        }
        let mut members = self.cpu_events.members();
        self.sampled.extend(members.keys().filter(|_| is_last));
        for id in self.sampled.drain() {
            let Some(Member { counter, layout, turns: Some(turns), .. }) = members.get_mut(&id) else {
                continue;
            };
            let Some(factor) = turns.factor(counter) else { continue };
            for item in &mut self.items {
                if let Content::Record(RawKind::Sample(sample), Some(writer)) = &mut item.content
                    && writer.id == id
                {
                    let added = (sample.period as f64 * (factor - 1.0)).round() as u64;
                    (sample.period, turns.added) =
                        (sample.period.saturating_add(added), turns.added.saturating_add(added));
                }
            }
            self.items.push(Item { nanos: now() - SETTLING, content: Content::Multiplexed(layout.event) });
        }
    }

    /// The kernel does not say when it lost them. They are spread over the time that the ring was full,
    /// which would else look idle.
    fn count_losses(&mut self, full_since: Option<Nanos>) {
        let end = now() - SETTLING;
        let span = full_since.map_or(0, |since| (end - since).0);
        for member in self
            .cpu_events
            .members()
            .values_mut()
            .filter(|member| matches!(member.purpose, Purpose::Sampling(_)))
        {
            let lost = member.counter.read_full().ok().and_then(|data| data.lost()).unwrap_or(0);
            let mut left = lost.saturating_sub(member.lost);
            member.lost += left;
            let pieces = (span / TICK.0).clamp(1, MAX_LOSS_PIECES).min(left);
            for later in (0..pieces).rev() {
                let (count, event) = (left / (later + 1), member.layout.event);
                let loss = RawKind::Loss { event, cpu: self.cpu_events.cpu, kind: LossKind::Lost(count) };
                self.items.push(Item::new(end - Nanos(span / pieces * later), loss));
                left -= count;
            }
        }
    }
}

fn thread_reading(trigger: &ReadTrigger, kind: u32, misc: u16, body: &[u8]) -> Option<Item> {
    let (origin, readings) = match trigger.layout.decode(kind, misc, body)? {
        (origin, Parsed::Sample(sample, _)) if trigger.cause == ReadCause::Overflow => {
            (origin, vec![(trigger.counters[0].id, Reading { value: sample.period, ..Reading::default() })])
        }
        (origin, Parsed::Sample(_, readings)) => (origin, readings),
        // After the thread's ids, which the origin has too.
        (origin, _) if kind == PERF_RECORD_READ => {
            (origin, readings(trigger.read_format, &mut Bytes(body.get(8..)?))?)
        }
        _ => return None,
    };
    let known = |(id, reading)| Some((*trigger.counters.iter().find(|counter| counter.id == id)?, reading));
    let values = readings.into_iter().filter_map(known).collect();
    let report = Report::ThreadReading {
        task: origin.task,
        cause: if kind == PERF_RECORD_READ { ReadCause::Exit } else { trigger.cause },
        values,
    };
    Some(Item { nanos: Nanos(origin.nanos?), content: Content::Count(report) })
}

/// All samplers tick together, just after round times, so that an interval is whole as soon as it ends.
#[derive(Clone, Copy)]
pub struct Ticks {
    origin: Nanos,
    length: Nanos,
}

impl Ticks {
    pub fn new(origin: Nanos, length: Option<Duration>) -> Self {
        Self { origin, length: length.map_or(TICK, |length| Time::from(length).into()) }
    }

    fn next(self) -> Nanos {
        let now = now();
        let elapsed = now - (self.origin + SETTLING);
        let tick = if elapsed < FIRST_TICKS_UNTIL { FIRST_TICKS } else { self.length };
        now + Nanos(tick.0 - elapsed.0 % tick.0)
    }
}

/// Sleeps until a ring is a third full or the time is up, and says whether to stop.
fn wait(rings: &Rings, stop: &OwnedFd, nanos: u64) -> bool {
    let timeout = Duration::from_nanos(nanos).try_into().unwrap_or_default();
    let (samples, tracking) = (descriptor(&rings.samples), descriptor(&rings.tracking));
    let mut polled = [
        PollFd::new(stop, PollFlags::IN),
        PollFd::new(&samples, PollFlags::IN),
        PollFd::new(&tracking, PollFlags::IN),
    ];
    poll(&mut polled, Some(&timeout)).is_ok() && !polled[0].revents().is_empty()
}
