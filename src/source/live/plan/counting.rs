//! Decides, by trying, what can be counted and how it is split by thread.

use super::{Plan, Planned, Scope};
use crate::failure::{Result, Status};
use crate::model::*;
use crate::pmc::{Modes, Reach, Spec, is_absent, is_denied};
use crate::source::live::request::{Counted, EventRequest, Request, Stacks};
use crate::source::live::tasks::targets::thread_is_running;
use perf_event::{Builder, SampleFlag};
use std::io;
use std::time::{Duration, Instant};

/// How the counts of targets are split by thread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Unsplit,
    /// Inherited counters report each thread's value while it runs, which needs Linux 6.12.
    Inherited,
    /// They only take a sample every so many events, which gives estimates.
    Sampled,
    /// Whole CPUs are counted, and the targets' part is picked out. This needs privilege.
    Filtered,
}

fn trial(spec: &Spec, reach: Reach, cpu: Cpu) -> io::Result<Builder<'static>> {
    let mut builder = spec.on(cpu)?;
    if reach == Reach::System {
        builder.any_pid();
    }
    Ok(builder)
}

/// Whether inherited counters report when their thread exits. On many kernels, 6.1 among them,
/// they are asked to in vain.
fn reports_exits(cpu: Cpu) -> io::Result<bool> {
    let mut builder = Spec::dummy().on(cpu)?;
    let _anchor = builder.build()?;
    let mut ring = builder.inherit(true).inherit_stat(true).enabled(true).build()?.sampled(1)?;
    let thread = std::thread::Builder::new().spawn(|| Tid(rustix::thread::gettid().as_raw_pid()))?;
    let tid = thread.join().expect("asking for an id does not panic");
    // It can be joined a moment before it has exited.
    let start = Instant::now();
    while thread_is_running(tid) && start.elapsed() < Duration::from_secs(1) {
        std::thread::sleep(Duration::from_micros(50));
    }
    Ok(ring.next_record().is_some())
}

impl Planned {
    fn reach(&self) -> Reach {
        if self.scope == Scope::System { Reach::System } else { Reach::Own }
    }
}

impl Plan {
    pub fn allows(&self, spec: &Spec, reach: Reach) -> bool {
        trial(spec, reach, self.online[0]).and_then(|builder| builder.build()).is_ok()
    }

    /// An event that cannot be counted, where that is no failure, is planned on no CPU.
    pub fn settle_counted(
        &mut self,
        wanted: &EventRequest,
        counted: Counted,
        request: &Request,
    ) -> Result<Planned> {
        let mut event = Planned {
            spec: wanted.spec.clone(),
            name: wanted.spec.name(),
            requested: vec![wanted.spec.typed.clone()],
            scope: Scope::of(wanted),
            cpus: self.cpus_for(&wanted.spec, wanted)?,
            rate: Rate::Counted { cumulative: counted.cumulative },
            stacks: Stacks::None,
            counted: Some(counted),
        };
        let (reach, cpu) = (event.reach(), self.first_online(&event.cpus));
        let open = |spec: &Spec| trial(spec, reach, cpu)?.build().map(drop);
        let mut outcome = open(&event.spec);
        if outcome.as_ref().is_err_and(is_denied)
            && !request.strict
            && event.spec.modes == Modes::Both
            && !event.spec.needs_kernel()
        {
            event.spec.modes = Modes::User;
            outcome = open(&event.spec);
        }
        let failure = match outcome {
            Ok(()) if event.spec.never_happens() => event.spec.kernel_only_failure(),
            Ok(()) => {
                // The clocks run on in the kernel whatever is asked.
                if event.spec.modes != wanted.spec.modes && event.spec.unit() == Unit::Events {
                    let remedy = self.access.remedy(1);
                    self.notify(format!("no privilege: counting user mode only; {remedy}"));
                }
                if event.spec.unit() == Unit::Nanoseconds && wanted.spec.modes != Modes::Both {
                    return Err(Status::Usage.because(format!(
                        "a count of {} cannot tell user from kernel mode: leave out :u and :k",
                        event.spec.base
                    )));
                }
                return Ok(event);
            }
            Err(error) => {
                let failure = self.access.explain(&error, &event.spec, reach);
                if failure.status == Status::System || !self.allows(&Spec::dummy(), reach) {
                    return Err(failure);
                }
                match is_absent(&error) && !self.access.has_pmu && request.counting.skips_unavailable {
                    true => failure.status.because("hardware events need a PMU and this machine has none"),
                    false if is_denied(&error) => {
                        failure.status.because(format!("{}: {failure}", event.name))
                    }
                    false => failure,
                }
            }
        };
        if !request.counting.skips_unavailable {
            return Err(failure);
        }
        self.notify(failure.message);
        Ok(Planned { cpus: Vec::new(), ..event })
    }

    pub fn counted(&self) -> impl Iterator<Item = (EventId, &Planned, Counted)> {
        let open = self.events.iter().enumerate().filter(|(_, event)| !event.cpus.is_empty());
        open.filter_map(|(index, event)| Some((EventId::at(index), event, event.counted?)))
    }

    /// The events that are scheduled together. Software events never wait for hardware, so when
    /// they are split they share a group, and with it the cost of each thread reading.
    pub fn groups(&self) -> Vec<Vec<EventId>> {
        let mut groups: Vec<(_, Vec<_>)> = Vec::new();
        for (id, event, counted) in self.counted() {
            let shares =
                counted.group.is_some() || event.spec.is_software() && self.method != Method::Unsplit;
            let key = shares.then_some((counted.group, event.scope, &event.cpus));
            match groups.iter_mut().find(|(known, _)| shares && *known == key) {
                Some((_, members)) => members.push(id),
                None => groups.push((key, vec![id])),
            }
        }
        groups.into_iter().map(|(_, members)| members).collect()
    }

    fn check_group(&self, group: &[EventId]) -> Result<()> {
        let events: Vec<_> = group.iter().map(|id| &self.events[id.index()]).collect();
        let (reach, cpu) = (events[0].reach(), self.first_online(&events[0].cpus));
        let mut opened = Vec::new();
        for event in &events {
            // Arm's driver checks the size of a group only for members that are enabled.
            let counter = trial(&event.spec, reach, cpu).and_then(|mut builder| match opened.first_mut() {
                Some(leader) => builder.enabled(true).build_with_group(leader),
                None => builder.build(),
            });
            opened.push(counter.map_err(|error| match error.raw_os_error() {
                Some(libc::EINVAL | libc::ENOSPC | libc::E2BIG) => Status::Usage.because(format!(
                    "the group is too large for the PMU, or mixes PMUs: only its first {} events, up to {}, \
                     can be counted together; split it, or use -e",
                    opened.len(),
                    events[opened.len().saturating_sub(1)].name
                )),
                _ => self.access.explain(&error, &event.spec, reach),
            })?);
        }
        Ok(())
    }

    pub fn choose_method(&mut self, request: &Request) -> Result<()> {
        self.groups().iter().filter(|group| group.len() > 1).try_for_each(|group| self.check_group(group))?;
        let wants = |test: fn(Counted) -> bool| self.counted().any(|(_, _, counted)| test(counted));
        let (slices, exits) = (wants(|counted| counted.time_slices), wants(|counted| counted.at_exit));
        if !(request.counting.splits || slices || exits) || self.counted().next().is_none() {
            return Ok(());
        }
        let inherits_reads = Spec::dummy().on(self.online[0]).is_ok_and(|mut builder| {
            builder.inherit(true).sample(SampleFlag::READ | SampleFlag::TID).build().is_ok()
        });
        // Without inherited reads a counter would take samples too, which may not share a ring with exits.
        self.reports_exits = inherits_reads && reports_exits(self.online[0]).unwrap_or(false);
        let is_exact = self.reports_exits;
        self.method = if !is_exact && self.allows(&Spec::context_switches(), Reach::System) {
            Method::Filtered
        } else if inherits_reads && (self.reports_exits || self.sees_switches) {
            Method::Inherited
        } else {
            Method::Sampled
        };
        let has_targets = self.counted().any(|(_, event, _)| event.scope != Scope::System);
        if slices && !(self.sees_switches && self.method != Method::Sampled) {
            let remedy = self.access.remedy(inherits_reads.into());
            return Err(Status::NoPermission.because(format!("-W needs to see context switches: {remedy}")));
        }
        if has_targets && !is_exact && self.method != Method::Filtered && !request.counting.no_inherit {
            self.notify(format!(
                "no privilege: totals are exact, but on this kernel the parts of new threads and \
                 processes, and of their makers, are estimates; {}",
                self.access.remedy(0)
            ));
        }
        Ok(())
    }

    /// Whether an event's counters are those of whole CPUs.
    pub fn counts_cpus(&self, event: &Planned) -> bool {
        event.scope == Scope::System || self.method == Method::Filtered
    }

    /// Whether a thread needs a counter on each CPU, and not one that follows it.
    pub fn ties_to_cpus(&self, event: &Planned, request: &Request) -> bool {
        self.method != Method::Unsplit
            || request.counting.per_cpu
            || event.cpus != self.cpus
            || event.spec.selectors.len() > 1
    }

    /// How many descriptors the counters of one thread take, at most.
    pub fn counters_per_thread(&self, request: &Request) -> usize {
        let of_group = |group: &Vec<EventId>| {
            let event = &self.events[group[0].index()];
            let helpers = if self.method == Method::Unsplit { 1 } else { 4 };
            match self.ties_to_cpus(event, request) {
                _ if self.counts_cpus(event) => 0,
                true => (group.len() * (1 + usize::from(self.reports_exits)) + helpers) * event.cpus.len(),
                false => group.len(),
            }
        };
        self.groups().iter().map(of_group).sum()
    }
}
