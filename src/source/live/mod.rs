//! Live sampling: a thread for each CPU drains that CPU's rings, and their batches are merged here.

mod attach;
mod command;
mod lane;
mod plan;
mod request;
mod rings;
mod sampler;
mod sieve;
mod targets;

pub use command::{Held, Running, exit_code};
pub use plan::probe;
pub use request::*;
pub use targets::find as find_targets;

use super::{Source, order::Orderer};
use crate::failure::{Context, Result, Status};
use crate::model::*;
use attach::Attacher;
use crossbeam_channel::{Receiver, select_biased};
use rustix::event::{EventfdFlags, eventfd};
use sampler::{Batch, Item};
use sieve::Sieve;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

/// How often targets are checked for life, and new processes looked for.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// The clock of the records.
fn now() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// One sampler's end of the merge.
struct Feed {
    batches: Receiver<Batch>,
    drained_to: u64,
}

pub struct Live {
    attacher: Attacher,
    feeds: Vec<Feed>,
    orderer: Orderer<Item>,
    sieve: Sieve,
    stop_samplers: Arc<OwnedFd>,
    /// Ends the run when it gets a message or loses its senders.
    stop: Receiver<()>,
    deadline: Receiver<Instant>,
    started: Instant,
    origin: u64,
    watched_at: Instant,
    stopped_at: Option<u64>,
    metas: Vec<Meta>,
}

impl Live {
    /// Opens the events and starts sampling. A held command's events start when it is executed.
    pub fn start(request: &Request, stop: Receiver<()>) -> Result<Self> {
        let mut orderer = Orderer::default();
        let plan = plan::Plan::new(request)?;
        let (mut attacher, rings) = Attacher::open(plan, request, &mut orderer)?;
        let stop_samplers =
            Arc::new(eventfd(0, EventfdFlags::CLOEXEC).or_fail(Status::System, "cannot make an eventfd")?);
        let (started, origin, wall_clock) = (Instant::now(), now(), SystemTime::now());
        let mut feeds = Vec::new();
        for (lane, rings) in attacher.lanes().iter().zip(rings) {
            let batches = sampler::spawn(lane.clone(), rings, origin, stop_samplers.clone());
            feeds.push(Feed {
                batches: batches.or_fail(Status::System, "cannot start a thread")?,
                drained_to: 0,
            });
        }
        attacher.enable()?;
        let plan = attacher.plan();
        Ok(Self {
            metas: [Meta::Host(host(&plan.cpus, wall_clock).into())]
                .into_iter()
                .chain(plan.metas())
                .collect(),
            sieve: Sieve::new(plan, request),
            deadline: request
                .duration
                .and_then(|duration| started.checked_add(duration))
                .map_or_else(crossbeam_channel::never, crossbeam_channel::at),
            watched_at: started,
            stopped_at: None,
            attacher,
            feeds,
            orderer,
            stop_samplers,
            stop,
            started,
            origin,
        })
    }

    /// Time zero of the records.
    pub fn started(&self) -> Instant {
        self.started
    }

    fn stop(&mut self) {
        if self.stopped_at.is_none() {
            self.attacher.disable();
            self.stopped_at = Some(now());
            (self.stop, self.deadline) = (crossbeam_channel::never(), crossbeam_channel::never());
            _ = rustix::io::write(&*self.stop_samplers, &1u64.to_ne_bytes());
        }
    }

    /// Waits for the sampler that is furthest behind, since nothing can be released without it.
    /// The others wait when their channels are full, which bounds the memory in flight.
    fn receive(&mut self) {
        let Some(feed) = self.feeds.iter_mut().min_by_key(|feed| feed.drained_to) else { return };
        select_biased! {
            recv(self.stop) -> _ => self.stop(),
            recv(self.deadline) -> _ => self.stop(),
            recv(feed.batches) -> batch => {
                let Batch { items, drained_to } = batch.unwrap_or(Batch { items: Vec::new(), drained_to: u64::MAX });
                feed.drained_to = drained_to;
                items.into_iter().for_each(|item| self.orderer.push(item.raw.nanos, item));
            }
        }
    }
}

impl Source for Live {
    fn is_live(&self) -> bool {
        true
    }

    fn read(&mut self, out: &mut Vec<Raw>) -> Result<bool> {
        if !self.metas.is_empty() {
            out.extend(self.metas.drain(..).map(|meta| Raw { nanos: 0, kind: RawKind::Meta(meta) }));
            return Ok(true);
        }
        self.receive();
        let safe = self.feeds.iter().map(|feed| feed.drained_to).min().unwrap_or(u64::MAX);
        while let Some(mut item) = self.orderer.pop(safe) {
            item.raw.nanos = item.raw.nanos.saturating_sub(self.origin);
            self.attacher.observe(&item.raw.kind);
            self.sieve.pass(item, out);
        }
        let reached = safe.min(self.stopped_at.unwrap_or_else(now));
        out.push(Raw { nanos: reached.saturating_sub(self.origin), kind: RawKind::Progress });
        if self.stopped_at.is_none() && self.watched_at.elapsed() >= WATCH_INTERVAL {
            self.watched_at = Instant::now();
            self.attacher.adopt_newcomers(safe, &mut self.orderer);
            if self.attacher.targets_are_gone() {
                self.stop();
            }
        }
        Ok(safe < u64::MAX)
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.stop();
    }
}

fn host(cpus: &[Cpu], wall_clock: SystemTime) -> Host {
    let system = rustix::system::uname();
    Host {
        name: Text::new(system.nodename().to_bytes()),
        system: Text::new(system.sysname().to_bytes()),
        release: Text::new(system.release().to_bytes()),
        architecture: Text::new(system.machine().to_bytes()),
        cpus: cpus.to_vec(),
        wall_clock: wall_clock.duration_since(SystemTime::UNIX_EPOCH).ok().map(|since| Time::from(since).0),
        recorder: concat!("pmctop ", env!("CARGO_PKG_VERSION")).into(),
    }
}
