//! Opens the planned events on their CPUs and tasks.
//!
//! For each process the order is: track it, read its present state, then sample it. So no change
//! is missed, and no sample comes before the mappings that it needs.

use super::bpf::{Channel, Program, WaitTracer};
use super::count::CounterSet;
use super::perf::{
    CpuEvents, Hotplug, Item, Move, Purpose, RateLimit, Rings, SwitchRing, Turns, attributes, descriptor,
    rings,
};
use super::plan::{Plan, Planned, Scope};
use super::tasks::{RootThread, targets};
use super::{clock::now, request::Request};
use crate::failure::{Context, Result, Status};
use crate::model::*;
use crate::pmc::{Reach, Spec, is_denied};
use crate::procfs;
use perf_event::{Builder, Counter};
use std::{io, sync::Arc};

/// A thread can be made, by one that is not yet followed, while we attach to the others.
const ATTACH_ROUNDS: usize = 4;
const SCAN_INTERVAL: Nanos = Nanos::from_millis(500);

pub struct Attacher {
    plan: Plan,
    program: Option<Program>,
    per_cpu: Vec<Arc<CpuEvents>>,
    pub counters: CounterSet,
    pub roots: Vec<RootThread>,
    hotplug: Hotplug,
    /// See `anchor`.
    anchors: Vec<Counter>,
    /// The CPUs that have been online at some time of the run.
    online: Vec<Cpu>,
    /// What turned out otherwise than planned.
    notices: Vec<Notice>,
    pub rate_limit: RateLimit,
    multiplexed: Vec<EventId>,
    /// The processes and threads whose exit ends the run.
    awaited: Vec<(Pid, Option<Tid>)>,
    /// While all the user's processes are followed: those that are, or that refused.
    followed: Option<HashSet<Pid>>,
    /// The user's processes that were not followed at `scanned_at`.
    unfollowed: Vec<Pid>,
    scanned_at: Nanos,
}

/// Why a process is attached to, which decides its events.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Command,
    Target,
    Descendant,
    Own,
}

impl Role {
    fn takes(self, scope: Scope) -> bool {
        match scope {
            Scope::System => false,
            Scope::Own => self == Self::Own,
            Scope::Targets { descendants } => {
                matches!(self, Self::Command | Self::Target) || descendants && self == Self::Descendant
            }
        }
    }
}

impl Attacher {
    pub fn open(
        plan: Plan,
        program: Option<Program>,
        request: &Request,
        switches: &[SwitchRing],
        found: &mut Vec<Item>,
    ) -> Result<(Self, Vec<Rings>)> {
        let rings = if plan.needs_rings() { rings::map_all(&plan)? } else { Vec::new() };
        let per_cpu = plan.cpus.iter().zip(&rings).enumerate().map(|(index, (&cpu, rings))| {
            CpuEvents::new(cpu, rings, switches.get(index), plan.features.counts_lost).map(Arc::new)
        });
        let per_cpu =
            per_cpu.collect::<io::Result<_>>().or_fail(Status::System, "cannot open the sample rings")?;
        let processes = request.targets.iter().map(|&pid| (pid, None));
        let targets: Vec<_> =
            processes.chain(request.threads.iter().map(|task| (task.pid, Some(task.tid)))).collect();
        let mut pids: Vec<_> = targets.iter().map(|&(pid, _)| pid).collect();
        pids.sort();
        pids.dedup();
        let mut attacher = Self {
            hotplug: Hotplug::new(&plan.online),
            online: plan.online.clone(),
            notices: Vec::from_iter(rings.first().and_then(|rings| rings.sizes.notice())),
            rate_limit: RateLimit::default(),
            multiplexed: Vec::new(),
            anchors: Vec::new(),
            program: program.filter(|_| plan.uses_bpf()),
            plan,
            per_cpu,
            counters: CounterSet::default(),
            roots: Vec::new(),
            awaited: if request.command.is_none() { targets } else { Vec::new() },
            followed: None,
            unfollowed: Vec::new(),
            scanned_at: now(),
        };
        let online = attacher.online.clone();
        online.iter().try_for_each(|&cpu| attacher.track_cpu(cpu))?;
        if attacher.plan.tracks_cpus() && attacher.plan.covers_system() {
            procfs::pids().into_iter().for_each(|pid| attacher.read_state(pid, found));
        }
        online.iter().try_for_each(|&cpu| attacher.measure_cpu(cpu))?;
        if attacher.has(|scope| scope == Scope::Own) {
            let own = targets::owned_by(attacher.plan.access.uid);
            attacher.attach_all(&own, Role::Own, found)?;
            attacher.followed = Some(own.into_iter().collect());
        }
        attacher.attach_all(request.command.as_slice(), Role::Command, found)?;
        attacher.attach_all(&pids, Role::Target, found)?;
        if request.takes_descendants() {
            attacher.attach_all(&targets::present_descendants(request), Role::Descendant, found)?;
        }
        attacher.count_threads(request)?;
        Ok((attacher, rings))
    }

    /// A new thread may or may not have inherited counters, and must not have them twice. So if
    /// one appears, all are opened afresh.
    fn count_threads(&mut self, request: &Request) -> Result<()> {
        for _ in 0..ATTACH_ROUNDS {
            let roots = targets::roots(request);
            let known: HashSet<_> = self.roots.iter().collect();
            if roots.iter().all(|root| known.contains(root)) {
                break;
            }
            self.counters.open_threads(&self.plan, request, &self.per_cpu, &roots)?;
            self.roots = roots;
        }
        Ok(())
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn give_recipe(&mut self, pid: Pid, recipe: Recipe) {
        self.program.iter_mut().for_each(|program| program.give_recipe(pid, recipe));
    }

    pub fn take_wait_tracer(&mut self) -> Option<WaitTracer> {
        self.program.as_mut()?.wait_tracer.take().filter(|_| self.plan.traces_waits)
    }

    /// The events, and the notices so far.
    pub fn metas(&self) -> impl Iterator<Item = Meta> {
        let notices =
            self.plan.notices.iter().chain(&self.notices).cloned().chain(self.rate_limit.take_notice());
        self.event_metas().chain(notices.map(Meta::Notice))
    }

    fn event_metas(&self) -> impl Iterator<Item = Meta> {
        self.plan.event_metas(&self.online, &self.multiplexed)
    }

    /// What says so, the first time.
    pub fn note_multiplexed(&mut self, event: EventId) -> Vec<Meta> {
        if self.multiplexed.contains(&event) {
            return Vec::new();
        }
        self.multiplexed.push(event);
        let name = &self.plan.events[event.index()].name;
        let text =
            format!("{name} took turns with other events on the PMU, so its totals and rates are scaled up");
        self.event_metas().chain([NoticeKind::Counts.notice(text).into()]).collect()
    }

    pub fn per_cpu(&self) -> &[Arc<CpuEvents>] {
        &self.per_cpu
    }

    fn has(&self, test: impl Fn(Scope) -> bool) -> bool {
        self.plan.events.iter().any(|event| test(event.scope))
    }

    /// Opens a sampled event or the tracker, for a thread or for all. An error comes with the event
    /// that met it.
    fn open_on(
        &self,
        cpu_events: &CpuEvents,
        tid: Option<Tid>,
        on_exec: bool,
        event: Option<EventId>,
    ) -> Result<(), (io::Error, Box<Spec>)> {
        let planned = event.map(|event| &self.plan.events[event.index()]);
        let builder = match planned {
            Some(planned) if !planned.cpus.contains(&cpu_events.cpu) => return Ok(()),
            Some(planned) => {
                attributes::sampler(&self.plan, planned, cpu_events.cpu, cpu_events.sizes.stack_bytes)
            }
            None => attributes::tracker(&self.plan, cpu_events.cpu),
        };
        let aimed = |mut builder: Builder<'static>| {
            match tid {
                Some(tid) => builder.observe_pid(tid.0).inherit(true).enable_on_exec(on_exec),
                None => builder.any_pid(),
            };
            builder
        };
        let add = |builder: Builder<'static>, purpose, program: Option<&Program>| {
            let reference = || aimed(attributes::reference(&builder, cpu_events.cpu)?).build();
            let uses_hardware = planned.is_some_and(|planned| !planned.spec.is_software());
            let turns =
                || uses_hardware.then(|| tid.map(|_| reference()).transpose().map(Turns::new)).transpose();
            self.rate_limit.open(aimed(builder.clone()), |builder| {
                cpu_events.add(builder, purpose, tid.is_none(), program.map(Program::descriptor), turns()?)
            })
        };
        let program = self.program.as_ref().filter(|_| planned.is_some_and(|planned| planned.uses_bpf));
        let mut opened = builder
            .and_then(|builder| add(builder, event.map_or(Purpose::Tracking, Purpose::Sampling), program));
        if !self.plan.traces_waits
            && self.plan.waiting().next().is_some_and(|(first, _)| Some(first) == event)
        {
            opened = opened.and_then(|_| {
                add(attributes::switches(&self.plan, cpu_events.cpu)?, Purpose::Switches, None)
            });
        }
        match opened {
            Err(error)
                if error.raw_os_error() != Some(libc::ESRCH) && self.online.contains(&cpu_events.cpu) =>
            {
                let tracker = || Spec { base: "tracking".to_owned(), ..Spec::dummy() };
                Err((error, planned.map_or_else(tracker, |planned| planned.spec.clone()).into()))
            }
            _ => Ok(()),
        }
    }

    fn sampled(&self, test: impl Fn(&Planned) -> bool) -> Vec<EventId> {
        let events = self.plan.events.iter().enumerate();
        events
            .filter(|(_, event)| event.counted.is_none() && test(event))
            .map(|(index, _)| EventId::at(index))
            .collect()
    }

    fn open_on_cpu(&self, cpu: Cpu, event: Option<EventId>) -> Result<()> {
        let mut cpu_events = self.per_cpu.iter().filter(|cpu_events| cpu_events.cpu == cpu);
        cpu_events
            .try_for_each(|cpu_events| self.open_on(cpu_events, None, false, event))
            .map_err(|(error, spec)| self.plan.access.explain(&error, &spec, Reach::System))
    }

    fn track_cpu(&self, cpu: Cpu) -> Result<()> {
        if self.plan.tracks_cpus() { self.open_on_cpu(cpu, None) } else { Ok(()) }
    }

    /// Lets the BPF program write into a CPU's rings.
    fn open_stack_copies(&mut self, cpu: Cpu) -> io::Result<()> {
        let cpu_events = self.per_cpu.iter().find(|events| events.cpu == cpu);
        let Some((program, cpu_events)) = self.program.as_mut().zip(cpu_events) else { return Ok(()) };
        let mut open = |channel, builder: Builder, purpose| {
            let id = cpu_events.add(&builder, purpose, true, None, None)?;
            program.write_through(channel, cpu, descriptor(&cpu_events.members()[&id].counter))
        };
        if self.plan.traces_waits {
            open(Channel::Waits, attributes::switches(&self.plan, cpu)?, Purpose::Switches)?;
        }
        open(Channel::Samples, attributes::stack_copies(&self.plan, cpu)?, Purpose::StackCopies)
    }

    fn measure_cpu(&mut self, cpu: Cpu) -> Result<()> {
        self.open_stack_copies(cpu)
            .map_err(|error| self.plan.access.explain(&error, &Spec::bpf_output(), Reach::System))?;
        let events = self.sampled(|event| !self.plan.follows_tasks(event));
        events.into_iter().try_for_each(|event| self.open_on_cpu(cpu, Some(event)))?;
        self.counters.open_cpu(&self.plan, &self.per_cpu, cpu)
    }

    /// Reports the CPUs that have gone, and measures those that have come.
    pub fn follow_cpus(&mut self, found: &mut Vec<Item>) {
        for change in self.hotplug.moves(now()) {
            let mut emit = |kind| found.push(Item::new(now(), kind));
            let notice = match change {
                Move::Left(cpu) => format!("CPU {cpu} went offline during the run"),
                Move::Came(cpu) if !self.plan.cpus.contains(&cpu) => {
                    format!("CPU {cpu} was added to the machine during the run, and is not measured")
                }
                Move::Came(cpu) => {
                    if let Err(place) = self.online.binary_search(&cpu) {
                        self.online.insert(place, cpu);
                        self.event_metas().for_each(|meta| emit(RawKind::Meta(meta)));
                    }
                    self.per_cpu
                        .iter()
                        .filter(|cpu_events| cpu_events.cpu == cpu)
                        .for_each(|cpu_events| cpu_events.close_dead());
                    if self.plan.tracks_cpus() {
                        emit(RawKind::TrackingLost);
                    }
                    match self
                        .track_cpu(cpu)
                        .and_then(|()| self.measure_cpu(cpu))
                        .and_then(|()| self.enable())
                    {
                        Ok(()) => {
                            format!("CPU {cpu} came online during the run: its first moments may be unseen")
                        }
                        Err(failure) => format!("CPU {cpu} came online, but is not measured: {failure}"),
                    }
                }
            };
            emit(NoticeKind::Hotplug.notice(notice).into());
        }
    }

    fn attach_all(&mut self, pids: &[Pid], role: Role, found: &mut Vec<Item>) -> Result<()> {
        let mut refused = 0;
        for &pid in pids {
            self.anchor(pid, role);
            match self.attach(pid, role, found) {
                Err((error, _)) if is_denied(&error) && matches!(role, Role::Own | Role::Descendant) => {
                    refused += 1
                }
                outcome => outcome
                    .map_err(|(error, spec)| self.plan.access.explain(&error, &spec, Reach::Process(pid)))?,
            }
        }
        if refused > 0 && role == Role::Descendant {
            let text = format!("{refused} of the target's descendants may not be measured, and are left out");
            self.notices.push(NoticeKind::Coverage.notice(text));
        }
        Ok(())
    }

    /// Before Linux 6.12 nothing keeps the kernel from swapping the events of a parent and its child.
    /// An event that is not inherited makes their sets differ, which spares at least the target itself.
    fn anchor(&mut self, pid: Pid, role: Role) {
        let is_sampled =
            !self.sampled(|event| self.plan.follows_tasks(event)).is_empty() && role != Role::Own;
        if is_sampled && !self.plan.features.inherits_reads {
            self.anchors.extend(
                Spec::dummy().on(Cpu::UNKNOWN).and_then(|mut dummy| dummy.observe_pid(pid.0).build()),
            );
        }
    }

    fn attach(&self, pid: Pid, role: Role, found: &mut Vec<Item>) -> Result<(), (io::Error, Box<Spec>)> {
        let events = self.sampled(|event| role.takes(event.scope) && !event.is_filtered);
        if self.plan.filters_samples() && role != Role::Command && !self.plan.covers_system() {
            self.read_state(pid, found);
        }
        let is_wanted = self.plan.needs_rings()
            && self.plan.events.iter().any(|event| role.takes(event.scope) && !event.is_filtered);
        let open = |tid, on_exec, event| {
            self.per_cpu.iter().try_for_each(|cpu_events| self.open_on(cpu_events, Some(tid), on_exec, event))
        };
        let mut attached = HashSet::default();
        for _ in 0..if is_wanted { ATTACH_ROUNDS } else { 0 } {
            let new: Vec<_> = procfs::threads(pid).into_iter().filter(|&tid| attached.insert(tid)).collect();
            if !self.plan.tracks_cpus() && !new.is_empty() {
                new.iter().try_for_each(|&tid| open(tid, false, None))?;
                if role != Role::Command {
                    self.read_state(pid, found);
                }
            }
            for (&tid, &event) in new.iter().flat_map(|tid| events.iter().map(move |event| (tid, event))) {
                open(tid, role == Role::Command, Some(event))?;
            }
        }
        Ok(())
    }

    fn read_state(&self, pid: Pid, found: &mut Vec<Item>) {
        // Stamped before it is read: a change made meanwhile is then applied again, which is harmless.
        let nanos = now();
        if let Some(mut snapshot) = procfs::snapshot(pid) {
            snapshot.mappings.retain(|_| self.plan.samples());
            found.push(Item::new(nanos, RawKind::Found(snapshot.into())));
        }
    }

    pub fn enable(&mut self) -> Result<()> {
        self.per_cpu
            .iter()
            .try_for_each(|cpu_events| cpu_events.enable())
            .and_then(|()| self.counters.enable())
            .or_fail(Status::System, "cannot start the events")
    }

    pub fn disable(&self) {
        self.counters.disable();
        self.per_cpu.iter().for_each(|cpu_events| cpu_events.disable());
    }

    pub fn observe(&mut self, record: &RawKind) {
        if let (Some(followed), RawKind::Fork { child, .. }) = (&mut self.followed, record) {
            followed.insert(child.pid);
        }
    }

    /// Attaches to the user's new processes that inherited nothing from ours, such as a new login.
    /// One is known to be such only when the records up to the scan that found it have been seen.
    pub fn attach_new_processes(&mut self, seen_to: Nanos, found: &mut Vec<Item>) {
        let Some(mut followed) = self.followed.take_if(|_| seen_to >= self.scanned_at) else { return };
        for pid in std::mem::take(&mut self.unfollowed).into_iter().filter(|&pid| followed.insert(pid)) {
            let outcome = self.attach_all(&[pid], Role::Own, found).and_then(|()| self.enable());
            if let Err(failure) = outcome {
                found.push(Item::new(
                    now(),
                    NoticeKind::Coverage.notice(format!("some processes are left out: {failure}")).into(),
                ));
            }
        }
        if seen_to >= self.scanned_at + SCAN_INTERVAL {
            self.per_cpu.iter().for_each(|cpu_events| cpu_events.close_finished());
            let own: HashSet<_> = targets::owned_by(self.plan.access.uid).into_iter().collect();
            followed.retain(|pid| own.contains(pid));
            self.unfollowed = own.difference(&followed).copied().collect();
            self.scanned_at = now();
        }
        self.followed = Some(followed);
    }

    pub fn targets_are_gone(&mut self) -> bool {
        while let Some(&(pid, tid)) = self.awaited.last() {
            if tid.map_or_else(|| procfs::is_running(pid), targets::thread_is_running) {
                return false;
            }
            self.awaited.pop();
            if self.awaited.is_empty() {
                return true;
            }
        }
        false
    }
}
