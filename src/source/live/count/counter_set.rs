//! The open counters.

use crate::failure::Result;
use crate::model::*;
use crate::pmc::{Modes, Reach, Spec, is_denied};
use crate::source::live::perf::{CpuEvents, Descriptor, ReadCause, Values, attributes, rings};
use crate::source::live::plan::{Method, Plan, Scope};
use crate::source::live::{request::Request, tasks::RootThread};
use perf_event::{Builder, Counter, ReadFormat, SampleFlag};
use perf_event_open_sys::bindings::PERF_TYPE_RAW;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// How far a running thread's count may lag behind the total.
const THREAD_READING_NANOS: u64 = 4_000_000;
/// Counters that share hardware take turns of a millisecond or more.
const LEAST_WAIT: u64 = 100_000;
const FORMAT: ReadFormat =
    ReadFormat::ID.union(ReadFormat::TOTAL_TIME_ENABLED).union(ReadFormat::TOTAL_TIME_RUNNING);

struct OpenCounter {
    counter: Counter,
    descriptor: Descriptor,
    reading: Reading,
}

/// Events that are scheduled together, on one thread or CPU.
#[derive(Default)]
struct Group {
    counters: Vec<OpenCounter>,
    /// Where the first of them may not lead.
    extra_leader: Option<Counter>,
    /// To the kernel, a thread's counter on one CPU is enabled while the thread runs on any, which
    /// would read as multiplexing. This one needs no hardware, so its running time is the true one.
    reference: Option<Counter>,
    helpers: Vec<Counter>,
    awaits_start: bool,
}

impl Group {
    fn leader(&mut self) -> Option<&mut Counter> {
        self.extra_leader.as_mut().or(self.counters.first_mut().map(|first| &mut first.counter))
    }

    /// The first to be opened leads.
    fn open(&mut self, builder: &mut Builder, on_exec: bool) -> io::Result<Counter> {
        match self.leader() {
            Some(leader) => builder.enabled(true).build_with_group(leader),
            None => builder.enable_on_exec(on_exec).build(),
        }
    }

    /// The reference is read first, so that reading alone never makes a counter seem to lag it.
    fn read(&mut self) {
        let nanos = |time: Option<std::time::Duration>| time.map_or(0, |time| time.as_nanos() as u64);
        let reference = self.reference.as_mut().and_then(|counter| counter.read_full().ok());
        let wanted = nanos(reference.as_ref().and_then(|data| data.time_running()));
        let wanted_anywhere = nanos(reference.and_then(|data| data.time_enabled()));
        for OpenCounter { counter, descriptor, reading } in &mut self.counters {
            let Ok(data) = counter.read_full() else { continue };
            let is_tied = descriptor.root.is_some() && descriptor.cpu != Cpu::UNKNOWN;
            let (enabled, running) = (nanos(data.time_enabled()), nanos(data.time_running()));
            // Before Linux 6.2, software events keep their own time, which gains at every switch.
            let noise = if running == 0 { 0 } else { wanted_anywhere.abs_diff(enabled) + LEAST_WAIT };
            let waited = match is_tied {
                true if wanted <= running + noise => 0,
                true => wanted - running,
                false => enabled.saturating_sub(running),
            };
            let waited = waited.max(reading.enabled - reading.running);
            *reading = Reading::new(data.count(), running + waited, running);
        }
    }

    fn values(&self) -> impl Iterator<Item = (Descriptor, Reading)> {
        self.counters.iter().map(|open| (open.descriptor, open.reading))
    }
}

/// Events for each sample, where estimates must do: too few samples for the kernel to throttle the
/// counter. Only the kernel's own kinds of event are sure to be able to sample.
fn period(spec: &Spec) -> Option<u64> {
    match spec.unit() {
        Unit::Nanoseconds => Some(1_000_000),
        _ if spec.is_software() => Some(7),
        // A formula must not mix estimates of some events with the totals of others.
        _ if spec.topdown.is_some() => None,
        _ if spec.uses_slots() || spec.selectors.iter().any(|selector| selector.kind > PERF_TYPE_RAW) => None,
        _ if spec.base.ends_with("misses") => Some(100_003),
        _ => Some(4_000_037),
    }
}

/// Where a group is opened.
struct GroupTarget<'a> {
    plan: &'a Plan,
    root: Option<RootThread>,
    cpu: Cpu,
    inherits: bool,
    threads_only: bool,
    /// Takes the thread readings, if any are wanted.
    cpu_events: Option<&'a CpuEvents>,
    /// How many counters of threads there are in all.
    counters: usize,
}

impl GroupTarget<'_> {
    fn builder(&self, spec: &Spec) -> io::Result<Builder<'static>> {
        let mut builder = match self.cpu {
            Cpu::UNKNOWN => spec.on(Cpu::UNKNOWN)?,
            cpu => attributes::base(self.plan, spec, cpu)?,
        };
        builder.read_format(FORMAT);
        match self.root {
            Some(root) => builder
                .observe_pid(root.task.tid.0)
                .inherit(self.inherits)
                .inherit_thread(self.inherits && self.threads_only),
            None => builder.any_pid(),
        };
        Ok(builder)
    }

    fn open(&self, events: &[EventId]) -> io::Result<Group> {
        let spec = |id: EventId| &self.plan.events[id.index()].spec;
        let on_exec = self.root.is_some_and(|root| root.awaits_exec);
        let mut group = Group { awaits_start: !on_exec, ..Group::default() };
        let is_inherited = self.root.is_some() && self.inherits && self.cpu_events.is_some();
        let reports_exits = is_inherited && self.plan.features.reports_exits;
        let leader = Spec::leader_of(&Vec::from_iter(events.iter().map(|&id| spec(id))), self.cpu);
        if reports_exits {
            // The kernel swaps the counters of threads that have the same set, and the root's own
            // report no exit. One that is never enabled or inherited keeps them with the root.
            let first = leader.as_ref().unwrap_or(spec(events[0]));
            group.helpers.push(self.builder(first)?.inherit(false).inherit_thread(false).build()?);
        }
        if let Some(leader) = leader {
            group.extra_leader = Some(group.open(&mut self.builder(&leader)?, on_exec)?);
        }
        for &event in events {
            let mut builder = self.builder(spec(event))?;
            builder.inherit_stat(reports_exits);
            let period = period(spec(event)).filter(|_| is_inherited && self.plan.method == Method::Sampled);
            builder.sample_period(period.unwrap_or(0));
            let counter = group.open(&mut builder, on_exec)?;
            let root = self.root.map(|root| root.task);
            let descriptor = Descriptor { id: counter.id(), event, cpu: self.cpu, root };
            let exit_ring =
                reports_exits.then(|| rings::for_exits(self.plan, self.cpu, self.counters)).flatten();
            if let Some(cpu_events) = self.cpu_events.filter(|_| exit_ring.is_some() || period.is_some()) {
                let cause = period.map_or(ReadCause::Exit, |_| ReadCause::Overflow);
                cpu_events.add_trigger(&counter, &builder, cause, vec![descriptor], exit_ring)?;
            }
            group.counters.push(OpenCounter { counter, descriptor, reading: Reading::default() });
        }
        if self.root.is_some() && self.cpu != Cpu::UNKNOWN && !events.iter().all(|&id| spec(id).is_software())
        {
            group.reference = Some(self.builder(&Spec::dummy())?.enable_on_exec(on_exec).build()?);
        }
        // What a package counts while a thread runs is not that thread's.
        let is_split =
            !spec(events[0]).is_uncore && (self.root.is_none() || self.plan.method == Method::Inherited);
        match self.cpu_events.filter(|_| is_split) {
            Some(cpu_events) => self.add_triggers(group, cpu_events),
            None => Ok(group),
        }
    }

    fn add_triggers(&self, mut group: Group, cpu_events: &CpuEvents) -> io::Result<Group> {
        let modes = if self.plan.sees_switches { Modes::Both } else { Modes::User };
        let clock = (Spec { modes, ..Spec::clock() }, THREAD_READING_NANOS, ReadCause::Clock);
        let switches = self.plan.sees_switches.then(|| (Spec::context_switches(), 1, ReadCause::Switch));
        for (spec, period, cause) in [clock].into_iter().chain(switches) {
            let mut builder = self.builder(&spec)?;
            builder.sample(SampleFlag::READ).read_format(FORMAT | ReadFormat::GROUP);
            let counter = match group.open(builder.sample_period(period), false) {
                // Some PMUs take no such company.
                Err(error) if self.root.is_none() && error.raw_os_error() == Some(libc::EINVAL) => break,
                counter => counter?,
            };
            cpu_events.add_trigger(
                &counter,
                &builder,
                cause,
                group.values().map(|value| value.0).collect(),
                None,
            )?;
            group.helpers.push(counter);
        }
        Ok(group)
    }
}

#[derive(Default)]
struct Groups {
    open: Vec<Group>,
    /// The last values of counters that went offline with their CPU.
    closed: Values,
}

/// A handle on all counters, shared by the thread that reads them.
#[derive(Clone, Default)]
pub struct CounterSet(Arc<Mutex<Groups>>);

impl CounterSet {
    fn groups(&self) -> MutexGuard<'_, Groups> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Opens the counters of a whole CPU, in place of any that it had.
    pub fn open_cpu(&self, plan: &Plan, per_cpu: &[Arc<CpuEvents>], cpu: Cpu) -> Result<()> {
        let Groups { open, closed } = &mut *self.groups();
        let is_its = |group: &mut Group| group.values().any(|(at, _)| at.cpu == cpu && at.root.is_none());
        for mut dead in open.extract_if(.., is_its) {
            dead.read();
            closed.extend(dead.values());
        }
        let cpu_events = events_of(plan, per_cpu, cpu);
        let target = GroupTarget {
            plan,
            root: None,
            cpu,
            inherits: false,
            threads_only: false,
            cpu_events,
            counters: 0,
        };
        for events in plan.groups() {
            let event = &plan.events[events[0].index()];
            if plan.counts_cpus(event) && event.cpus.contains(&cpu) {
                let explain = |error| plan.access.explain(&error, &event.spec, Reach::System);
                open.push(target.open(&events).map_err(explain)?);
            }
        }
        Ok(())
    }

    /// Opens the counters of these threads, in place of those of any others.
    pub fn open_threads(
        &self,
        plan: &Plan,
        request: &Request,
        per_cpu: &[Arc<CpuEvents>],
        roots: &[RootThread],
    ) -> Result<()> {
        let open = &mut self.groups().open;
        open.retain(|group| group.values().all(|(descriptor, _)| descriptor.root.is_none()));
        per_cpu.iter().for_each(|cpu_events| cpu_events.exit_rings().clear());
        for events in plan.groups() {
            let event = &plan.events[events[0].index()];
            let descendants = event.scope == Scope::Targets { descendants: true };
            let cpus = if plan.ties_to_cpus(event, request) { &event.cpus[..] } else { &[Cpu::UNKNOWN] };
            let wanted =
                |root: &&RootThread| !plan.counts_cpus(event) && (descendants || !root.is_descendant);
            for (&root, &cpu) in
                roots.iter().filter(wanted).flat_map(|root| cpus.iter().map(move |cpu| (root, cpu)))
            {
                let target = GroupTarget {
                    plan,
                    root: Some(root),
                    cpu,
                    inherits: !request.counting.no_inherit,
                    threads_only: !descendants && plan.features.inherit_thread,
                    cpu_events: events_of(plan, per_cpu, cpu),
                    counters: roots.len() * plan.counted().count() * plan.cpus.len(),
                };
                match target.open(&events) {
                    Ok(group) => open.push(group),
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                    Err(error) if root.is_descendant && is_denied(&error) => {}
                    Err(_) if cpu != Cpu::UNKNOWN && !plan.online.contains(&cpu) => {}
                    Err(error) => {
                        return Err(plan.access.explain(&error, &event.spec, Reach::Process(root.task.pid)));
                    }
                }
            }
        }
        Ok(())
    }

    pub fn enable(&self) -> io::Result<()> {
        for group in self.groups().open.iter_mut().filter(|group| group.awaits_start) {
            group.awaits_start = false;
            group.leader().map_or(Ok(()), Counter::enable)?;
            if let Some(reference) = &mut group.reference {
                reference.enable()?;
            }
        }
        Ok(())
    }

    pub fn disable(&self) {
        for group in &mut self.groups().open {
            if let Some(reference) = &mut group.reference {
                _ = reference.disable();
            }
            _ = group.leader().map(Counter::disable);
        }
    }

    pub fn read(&self) -> Values {
        let Groups { open, closed } = &mut *self.groups();
        open.iter_mut().for_each(Group::read);
        open.iter().flat_map(Group::values).chain(closed.iter().copied()).collect()
    }
}

fn events_of<'a>(plan: &Plan, per_cpu: &'a [Arc<CpuEvents>], cpu: Cpu) -> Option<&'a CpuEvents> {
    per_cpu
        .iter()
        .find(|cpu_events| cpu_events.cpu == cpu && plan.method != Method::Unsplit)
        .map(|cpu_events| &**cpu_events)
}
