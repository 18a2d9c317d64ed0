//! Live measuring: a thread for each CPU drains that CPU's rings, another reads the counters, and
//! their batches are merged here.
//!
//! Each folder uses only those before it: `tasks`, `plan`, `perf`, `bpf`, `count`, `sample`, `guard`, `waits`.

mod attach;
mod bpf;
mod clock;
mod count;
mod guard;
mod merge;
mod perf;
mod plan;
mod request;
mod sample;
mod stages;
mod tasks;
mod waits;

pub use bpf::check as check_bpf;
pub use count::CounterSet;
pub use merge::Merger;
pub use perf::{Batch, Content, Descriptor, Item, probe};
pub use request::*;
pub use tasks::{
    Held, Reaper, Running, cgroups::members as cgroup_members, exit_code, targets::find as find_targets,
};

use super::Source;
use crate::failure::{Context, Result, Status};
use crate::model::*;
use attach::Attacher;
use clock::now;
use count::reader;
use crossbeam_channel::{Receiver, Sender, select_biased};
use guard::UsageReader;
use perf::{RunningKernel, SwitchRing, rings};
use plan::{Abilities, Method, Plan};
use rustix::event::{EventfdFlags, eventfd};
use sample::{LateCapture, sampler};
use stages::Stages;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

/// How often targets are checked for life, and new processes looked for.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

pub struct Live {
    attacher: Attacher,
    merger: Merger,
    stages: Stages,
    usage: UsageReader,
    stop_reader: Option<Sender<Nanos>>,
    stop_samplers: Arc<OwnedFd>,
    /// Ends the run when it gets a message or loses its senders.
    stop: Receiver<()>,
    deadline: Receiver<Instant>,
    /// Stopping takes a moment, and what is sampled in it is no part of the run.
    length: Nanos,
    started: Instant,
    origin: Nanos,
    watched_at: Instant,
    stopped_at: Option<Nanos>,
    metas: Vec<Meta>,
    captures: Captures,
    captures_seen: u64,
}

/// Events that are open, and have yet to start.
pub struct Prepared {
    request: Request,
    attacher: Attacher,
    rings: Vec<rings::Rings>,
    switches: Vec<SwitchRing>,
    merger: Merger,
}

impl Prepared {
    pub fn open(request: &Request) -> Result<Self> {
        tasks::descriptor_limit::raise();
        let threads = tasks::targets::roots(request).len();
        let abilities = RunningKernel.abilities(request)?;
        let program = load_bpf(request, &abilities)?;
        let traces_waits = program.as_ref().is_some_and(|program| program.wait_tracer.is_some());
        let abilities = Abilities { has_bpf: program.is_some(), traces_waits, ..abilities };
        let plan = plan::plan(request, threads, &abilities, &RunningKernel)?;
        let (mut merger, mut found) = (Merger::default(), Vec::new());
        let switches = SwitchRing::map_all(&plan)?;
        let (attacher, rings) = Attacher::open(plan, program, request, &switches, &mut found)?;
        merger.insert(found);
        Ok(Self { request: request.clone(), attacher, rings, switches, merger })
    }

    pub fn counters(&self) -> CounterSet {
        self.attacher.counters.clone()
    }

    /// A held command's events start when it is executed.
    pub fn start(self, stop: Receiver<()>) -> Result<Live> {
        let Self { ref request, mut attacher, rings, switches, mut merger } = self;
        let stop_samplers =
            Arc::new(eventfd(0, EventfdFlags::CLOEXEC).or_fail(Status::System, "cannot make an eventfd")?);
        let (started, origin, wall_clock) = (Instant::now(), now(), SystemTime::now());
        let has_samplers = !rings.is_empty();
        let captures = Captures::default();
        let ticks = sampler::Ticks::new(origin, request.tick);
        let late = LateCapture::new(captures.clone());
        for (cpu_events, rings) in attacher.per_cpu().iter().zip(rings) {
            let batches =
                sampler::spawn(cpu_events.clone(), rings, late.clone(), ticks, stop_samplers.clone());
            merger.add(batches.or_fail(Status::System, "cannot start a thread")?);
        }
        attacher.enable()?;
        let (tracer, plan) = (attacher.take_wait_tracer(), attacher.plan());
        if let Some(batches) = waits::spawn(
            plan,
            request,
            &attacher.roots,
            (switches, tracer),
            captures.clone(),
            origin,
            stop_samplers.clone(),
        )
        .or_fail(Status::System, "cannot start a thread")?
        {
            merger.add(batches);
        }
        let mut stop_reader = None;
        if !has_samplers || plan.counted().next().is_some() {
            let schedule = reader::Schedule::new(request, plan.method != Method::Unsplit);
            let (batches, stop) = reader::spawn(attacher.counters.clone(), schedule, origin)
                .or_fail(Status::System, "cannot start a thread")?;
            merger.add(batches);
            stop_reader = Some(stop);
        }
        let stages = Stages::new(plan, request, &attacher.roots);
        let counted = if stages.sample_guard.needs_counts() { attacher.per_cpu() } else { &[] };
        Ok(Live {
            usage: UsageReader::start(stages.guarded_extents(), counted, &stages.tree),
            stages,
            stop_reader,
            metas: [Meta::Host(host(plan, request, wall_clock).into())]
                .into_iter()
                .chain(attacher.metas())
                .collect(),
            length: request.duration.map_or(Nanos::MAX, |length| Time::from(length).into()),
            deadline: request
                .duration
                .and_then(|duration| started.checked_add(duration))
                .map_or_else(crossbeam_channel::never, crossbeam_channel::at),
            watched_at: started,
            captures,
            captures_seen: 0,
            stopped_at: None,
            attacher,
            merger,
            stop_samplers,
            stop,
            started,
            origin,
        })
    }
}

impl Live {
    /// Time zero of the records.
    pub fn started(&self) -> Instant {
        self.started
    }

    /// Where the resolver enters the interpreters whose frames are to be captured.
    pub fn captures(&self) -> Captures {
        self.captures.clone()
    }

    fn stop(&mut self) {
        if self.stopped_at.is_none() {
            self.merger.insert(vec![self.usage.read(&self.stages.tree)]);
            self.attacher.disable();
            let time = *self.stopped_at.insert(now());
            if let Some(reader) = &self.stop_reader {
                _ = reader.send(time);
            }
            (self.stop, self.deadline) = (crossbeam_channel::never(), crossbeam_channel::never());
            _ = rustix::io::write(&*self.stop_samplers, &1u64.to_ne_bytes());
        }
    }

    fn pass(&mut self, Item { nanos, content }: Item, out: &mut Vec<Raw>) {
        let nanos = nanos - self.origin;
        match &content {
            Content::Record(RawKind::Sample(_), _) if nanos >= self.length => return,
            // It would cover time that no sample does, though the counts of losses do.
            Content::Usage(usage) if nanos > self.length + Nanos(self.length.0 / 100) => {
                return self.stages.losses.note_usage(usage);
            }
            Content::Record(kind, _) => self.attacher.observe(kind),
            &Content::Multiplexed(event) => {
                let (nanos, metas) = (nanos.min(self.length), self.attacher.note_multiplexed(event));
                out.extend(metas.into_iter().map(|meta| Raw { nanos, kind: RawKind::Meta(meta) }));
            }
            _ => {}
        }
        self.stages.pass(nanos.min(self.length - Nanos(1)), content, out);
    }

    fn receive(&mut self) {
        select_biased! {
            recv(self.stop) -> _ => self.stop(),
            recv(self.deadline) -> _ => self.stop(),
            recv(self.merger.awaited()) -> batch => self.merger.take(batch.ok()),
        }
    }
}

impl Source for Live {
    fn is_live(&self) -> bool {
        true
    }

    fn read(&mut self, out: &mut Vec<Raw>) -> Result<bool> {
        if !self.metas.is_empty() {
            out.extend(self.metas.drain(..).map(|meta| Raw { nanos: Nanos(0), kind: RawKind::Meta(meta) }));
            return Ok(true);
        }
        for pid in self.captures.added(&mut self.captures_seen) {
            self.captures
                .of(pid)
                .into_iter()
                .for_each(|capture| self.attacher.give_recipe(pid, capture.recipe()));
        }
        self.receive();
        let safe = self.merger.safe();
        while let Some(item) = self.merger.pop() {
            self.pass(item, out);
        }
        let nanos = (safe.min(self.stopped_at.unwrap_or_else(now)) - self.origin).min(self.length);
        if safe == Nanos::MAX {
            out.extend(self.stages.finish().map(|kind| Raw { nanos, kind }));
        }
        out.push(Raw { nanos, kind: RawKind::Progress });
        if self.stopped_at.is_none() && self.watched_at.elapsed() >= WATCH_INTERVAL {
            self.watched_at = Instant::now();
            let mut found = Vec::new();
            self.attacher.attach_new_processes(safe, &mut found);
            self.attacher.follow_cpus(&mut found);
            found
                .extend(self.attacher.rate_limit.take_notice().map(|notice| Item::new(now(), notice.into())));
            let is_due = self.usage.is_due(self.stages.losses.is_holding());
            found.extend(is_due.then(|| self.usage.read(&self.stages.tree)));
            self.merger.insert(found);
            if self.attacher.targets_are_gone() {
                self.stop();
            }
        }
        Ok(safe < Nanos::MAX)
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Unless it was asked for by name, any refusal only means the perf sampler.
fn load_bpf(request: &Request, abilities: &Abilities) -> Result<Option<bpf::Program>> {
    let loaded = request.wants_bpf().then(|| bpf::Program::load(abilities, request)).transpose();
    if request.sampler == SamplerChoice::Bpf { loaded } else { Ok(loaded.unwrap_or(None)) }
}

fn host(plan: &Plan, request: &Request, wall_clock: SystemTime) -> Host {
    let system = rustix::system::uname();
    Host {
        name: Text::new(system.nodename().to_bytes()),
        system: Text::new(system.sysname().to_bytes()),
        release: Text::new(system.release().to_bytes()),
        architecture: Text::new(system.machine().to_bytes()),
        cpus: plan.online.clone(),
        sampler: plan.sampler_name().into(),
        wall_clock: wall_clock.duration_since(SystemTime::UNIX_EPOCH).ok().map(|since| Time::from(since).0),
        recorder: concat!("pmctop ", env!("CARGO_PKG_VERSION")).into(),
        labels: request.labels.clone(),
        target: tasks::targets::describe(request),
    }
}
