//! The thread that reads the switches, looks at blocked threads, and sends a batch for each window of time.

use super::account::Limits;
use super::records::{Content, RecordReader, WaitRecord};
use super::threads::{Threads, candidates};
use crate::model::*;
use crate::source::live::perf::{Batch, Item, SwitchRing};
use crate::source::live::plan::Plan;
use crate::source::live::{
    bpf::WaitTracer,
    clock::{now, own_cpu_time},
    request::Request,
    tasks::RootThread,
};
use crossbeam_channel::{Receiver, Sender};
use rustix::event::{PollFd, PollFlags, poll};
use std::hash::BuildHasher;
use std::{io, ops::Range, os::fd::OwnedFd, sync::Arc, thread, time::Duration};

const SHORTEST_TICK: u64 = 2_000_000;
const LONGEST_TICK: u64 = 40_000_000;
/// With many threads to look at, a tick is so many times as long as the CPU time that the looks take.
const TICK_FACTOR: u64 = 20;

/// Past so many threads, those that sleep on are passed on only once in a long window.
const FEW_THREADS: usize = 256;
const LONG_WINDOW: u64 = 1_000_000_000;
/// A record stamped at the very end of an interval would fall in the next.
const JUST_BEFORE: Nanos = Nanos(1000);
const BATCHES_IN_FLIGHT: usize = 64;

const DENIED: &str = "some threads may not be traced, so their waits have no stack or reason: \
                      that takes CAP_SYS_PTRACE, or a command that pmctop starts";
const LOST: &str = "records of switches were lost, so some waiting time is in the wrong state";

struct Watcher {
    records: RecordReader,
    threads: Threads,
    origin: Nanos,
    interval: u64,
    end: Nanos,
    /// The mean time between looks.
    tick: u64,
    has_lost: bool,
}

/// `None` if no event measures waits.
pub fn spawn(
    plan: &Plan,
    request: &Request,
    roots: &[RootThread],
    (rings, tracer): (Vec<SwitchRing>, Option<WaitTracer>),
    captures: Captures,
    origin: Nanos,
    stop: Arc<OwnedFd>,
) -> io::Result<Option<Receiver<Batch>>> {
    let Some((_, first)) = plan.waiting().next() else { return Ok(None) };
    let Rate::Period(period) = first.rate else { unreachable!("the plan gives it a period") };
    let (events, limits) =
        (plan.waiting().map(|(id, _)| id).collect(), Limits { period, sure: sure(SHORTEST_TICK) });
    let nanos = |time: Duration| Nanos::from(Time::from(time));
    let mut watcher = Watcher {
        records: RecordReader::new(rings),
        threads: Threads::new(events, first.scope, roots, limits, tracer, captures),
        origin,
        interval: request
            .counting
            .interval
            .map_or(LONG_WINDOW, |interval| nanos(interval).0.max(SHORTEST_TICK)),
        end: request.duration.map_or(Nanos::MAX, |length| origin + nanos(length)),
        tick: SHORTEST_TICK,
        has_lost: false,
    };
    let (candidates, (sender, receiver)) =
        (candidates(plan, first.scope, roots), crossbeam_channel::bounded(BATCHES_IN_FLIGHT));
    thread::Builder::new().name("waits".to_owned()).spawn(move || {
        candidates.into_iter().for_each(|task| watcher.threads.find(task, origin));
        watcher.run(&stop, &sender)
    })?;
    Ok(Some(receiver))
}

/// Looks are up to one and a half ticks apart, and may be late.
fn sure(tick: u64) -> u64 {
    tick * 5 / 2
}

impl Watcher {
    fn run(mut self, stop: &OwnedFd, batches: &Sender<Batch>) {
        let (mut sent_to, mut look_at, dice) =
            (self.origin, self.origin, foldhash::quality::RandomState::default());
        if self.threads.is_traced() {
            look_at = Nanos::MAX;
        }
        loop {
            let (window_end, is_long) = self.window_after(sent_to);
            let is_stopped = self.wait(stop, look_at.min(window_end));
            let time = now().min(self.end);
            let is_last = is_stopped || time == self.end;
            if is_last || time >= window_end {
                let until = if is_last { time } else { self.window_before(time).max(window_end) };
                let takes_all = is_last || is_long || until > window_end || self.threads.len() <= FEW_THREADS;
                let batch = self.settle(std::mem::replace(&mut sent_to, until)..until, takes_all, is_last);
                if batches.send(batch).is_err() || is_last {
                    return;
                }
            }
            self.drain(time);
            if time >= look_at {
                let began = own_cpu_time();
                self.threads.look();
                let wanted = ((own_cpu_time() - began).0 * TICK_FACTOR).clamp(SHORTEST_TICK, LONGEST_TICK);
                self.tick = (self.tick * 7 + wanted) / 8;
                self.threads.limits.sure = sure(self.tick);
                // Even steps could keep time with a loop of the target's.
                look_at = now() + Nanos(self.tick / 2 + dice.hash_one(time.0) % self.tick);
            }
        }
    }

    fn settle(&mut self, window: Range<Nanos>, takes_all: bool, is_last: bool) -> Batch {
        self.drain(window.end);
        let last = window.end - JUST_BEFORE;
        let mut items = self.threads.settle(&window, last, takes_all, is_last);
        for (is_due, text) in [(&mut self.threads.prober.was_denied, DENIED), (&mut self.has_lost, LOST)] {
            items.extend(
                std::mem::take(is_due).then(|| Item::new(last, NoticeKind::Coverage.notice(text).into())),
            );
        }
        Batch { items, drained_to: window.end }
    }

    fn steps(&self) -> [u64; 3] {
        [WAIT_WINDOW.0, LONG_WINDOW, self.interval]
    }

    /// The end of the window that starts here, and whether a long window or an interval ends with it.
    fn window_after(&self, start: Nanos) -> (Nanos, bool) {
        let elapsed = (start - self.origin).0;
        let [short, long, interval] =
            self.steps().map(|step| (elapsed - elapsed % step).saturating_add(step));
        let end = short.min(interval);
        ((self.origin + Nanos(end)).min(self.end), end == long || end == interval || end < LONG_WINDOW)
    }

    fn window_before(&self, time: Nanos) -> Nanos {
        let elapsed = (time - self.origin).0;
        self.origin + Nanos(self.steps().map(|step| elapsed - elapsed % step).into_iter().max().unwrap_or(0))
    }

    /// Returns early if a ring is filling. Says whether the run is over.
    fn wait(&self, stop: &OwnedFd, until: Nanos) -> bool {
        let rings = self.records.descriptors();
        let mut polled = vec![PollFd::new(stop, PollFlags::IN)];
        polled.extend(rings.iter().map(|ring| PollFd::new(ring, PollFlags::IN)));
        _ = poll(&mut polled, Duration::from_nanos((until - now()).0).try_into().ok().as_ref());
        polled[0].revents().contains(PollFlags::IN)
    }

    /// Applies the records before `time`.
    fn drain(&mut self, time: Nanos) {
        let mut has_lost = false;
        for WaitRecord { at, cpu, task, content } in self.records.before(time) {
            match content {
                Content::Switch(switch) => self.threads.switch(at, cpu, task, switch),
                Content::Wait(wait) => self.threads.take_traced(cpu, task, *wait),
                Content::Tracking(record) => self.threads.track(at.max(self.origin), cpu, &record),
                Content::Lost => has_lost = true,
            }
        }
        if has_lost {
            self.has_lost = true;
            self.threads.find_again(time);
        }
    }
}
