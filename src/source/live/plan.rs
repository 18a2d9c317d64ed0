//! Decides what will be opened, by trying: the two fallbacks, the rate, and the kernel's features.

use super::request::{EventRequest, Request, Stacks};
use super::rings::Sizes;
use crate::failure::{Result, Status};
use crate::model::*;
use crate::pmc::{Access, Modes, Reach, Spec, Sysfs, is_absent, is_denied};
use crate::source::perf_record::register_mask;
use perf_event::{Builder, Clock, ReadFormat, SampleFlag};
use std::io;

const DEFAULT_HERTZ: u64 = 997;
const MAX_DEFAULT_TOTAL_HERTZ: u64 = 32_000;
/// The kernel lengthens a shorter period of a clock without saying so.
const MIN_CLOCK_PERIOD: u64 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    System,
    /// Every process of this user's, in place of the system.
    Own,
    Targets {
        descendants: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Planned {
    pub spec: Spec,
    /// The name, and what was typed for it. Neither tells of a kernel that is hidden from us.
    name: String,
    requested: Vec<String>,
    pub scope: Scope,
    pub cpus: Vec<Cpu>,
    pub rate: Rate,
    pub stacks: Stacks,
}

#[derive(Clone, Copy, Debug)]
pub struct Features {
    pub counts_lost: bool,
    inherit_thread: bool,
    build_id: bool,
    ksymbol: bool,
}

pub struct Plan {
    pub events: Vec<Planned>,
    pub cpus: Vec<Cpu>,
    pub access: Access,
    pub features: Features,
    pub sizes: Sizes,
    pub notices: Vec<String>,
    pub idle: bool,
}

/// Tries to open an event for sampling, and closes it again.
pub fn probe(spec: &Spec, reach: Reach, cpu: Cpu) -> io::Result<()> {
    let mut builder = spec.on(cpu)?;
    if reach == Reach::System {
        builder.any_pid();
    }
    builder.sample_period(1_000_000).build().map(drop)
}

impl Features {
    fn of_kernel(cpu: Cpu) -> Self {
        let has = |set: fn(&mut Builder)| {
            Spec::dummy().on(cpu).is_ok_and(|mut builder| {
                set(&mut builder);
                builder.build().is_ok()
            })
        };
        Self {
            counts_lost: has(|builder| _ = builder.read_format(ReadFormat::LOST)),
            inherit_thread: has(|builder| _ = builder.inherit(true).inherit_thread(true)),
            build_id: has(|builder| _ = builder.build_id(true)),
            ksymbol: has(|builder| _ = builder.ksymbol(true)),
        }
    }
}

impl Plan {
    pub fn new(request: &Request) -> Result<Self> {
        let cpus = Sysfs::system()
            .online_cpus()
            .ok_or_else(|| Status::System.because("cannot list the CPUs: is /sys mounted?"))?;
        let (access, features) = (Access::here(), Features::of_kernel(cpus[0]));
        let mut plan = Self {
            events: Vec::new(),
            cpus,
            access,
            features,
            sizes: Sizes::default(),
            notices: Vec::new(),
            idle: request.idle,
        };
        let mut replaced = Vec::new();
        for wanted in &request.events {
            let event = plan.settle(wanted, request)?;
            if event.spec.base != wanted.spec.base && !replaced.contains(&wanted.spec) {
                replaced.push(wanted.spec.clone());
            }
            match plan
                .events
                .iter_mut()
                .find(|known| **known == Planned { requested: known.requested.clone(), ..event.clone() })
            {
                Some(known) if known.requested.contains(&wanted.spec.typed) => {}
                Some(known) => known.requested.extend(event.requested),
                None => plan.events.push(event),
            }
        }
        if let [first, others @ ..] = &replaced[..] {
            let absence = plan.access.absence(first);
            let also = others.iter().map(|spec| format!(" (also for {})", spec.name())).collect::<String>();
            plan.notices.insert(0, format!("{absence}: sampling cpu-clock instead{also}"));
        }
        plan.sizes = Sizes::fit(&plan, request.stack_bytes)?;
        plan.notices.extend(plan.sizes.notice());
        Ok(plan)
    }

    fn settle(&mut self, wanted: &EventRequest, request: &Request) -> Result<Planned> {
        let mut spec = wanted.spec.clone();
        let mut scope = if wanted.system_wide {
            Scope::System
        } else {
            Scope::Targets { descendants: wanted.descendants }
        };
        let mut name = spec.name();
        // Permission is checked before existence, so each refusal may hide another.
        let cpus = loop {
            let cpus = self.cpus_for(&spec, wanted)?;
            let reach = if scope == Scope::System { Reach::System } else { Reach::Own };
            let Err(error) = probe(&spec, reach, cpus[0]) else { break cpus };
            match (request.strict, is_denied(&error)) {
                (false, true) if scope == Scope::System => scope = Scope::Own,
                (false, true) if spec.modes == Modes::Both && !spec.needs_kernel() => {
                    spec.modes = Modes::User
                }
                (false, false)
                    if is_absent(&error)
                        && spec.may_fall_back()
                        && (spec.precision == 0 || !self.access.has_pmu) =>
                {
                    spec = Spec { modes: spec.modes, ..Spec::clock() };
                    name = Spec { modes: wanted.spec.modes, ..Spec::clock() }.name();
                }
                _ => return Err(self.access.explain(&error, &spec, reach)),
            }
        };
        if spec.modes == Modes::User && spec.needs_kernel() && spec.is_software() && !spec.base.contains(':')
        {
            return Err(Status::Usage
                .because(format!("{} happen in the kernel, so in user mode there are none", spec.base)));
        }
        let user_only = spec.modes != wanted.spec.modes;
        let limit = match (scope, user_only) {
            (Scope::Own, true) => Some(("only your own processes, in user mode", 0)),
            (Scope::Own, false) => Some(("only your own processes", 0)),
            (_, true) => Some(("user mode only, so kernel time is unseen", 1)),
            (_, false) => None,
        };
        let notice = limit
            .map(|(what, level)| format!("no privilege: sampling {what}; {}", self.access.remedy(level)));
        self.notices.extend(notice.filter(|notice| !self.notices.contains(notice)));
        // A period in cycles means nothing to the clock that stands in for them.
        let rate =
            self.rate(&spec, wanted.period.filter(|_| spec.base == wanted.spec.base), request.frequency)?;
        Ok(Planned {
            spec,
            name,
            requested: vec![wanted.spec.typed.clone()],
            scope,
            cpus,
            rate,
            stacks: wanted.stacks,
        })
    }

    fn cpus_for(&self, spec: &Spec, wanted: &EventRequest) -> Result<Vec<Cpu>> {
        let cpus = wanted.cpus.as_ref().unwrap_or(&self.cpus);
        if let Some(absent) = cpus.iter().find(|cpu| !self.cpus.contains(cpu)) {
            return Err(Status::Usage.because(format!(
                "CPU {absent} is offline or does not exist: {} are online",
                Cpu::list(&self.cpus)
            )));
        }
        let having: Vec<_> = cpus.iter().copied().filter(|&cpu| spec.exists_on(cpu)).collect();
        if having.is_empty() {
            return Err(Status::Unavailable.because(format!(
                "{} does not exist on CPU {}",
                spec.name(),
                Cpu::list(cpus)
            )));
        }
        Ok(having)
    }

    fn rate(&self, spec: &Spec, period: Option<u64>, frequency: Option<u64>) -> Result<Rate> {
        let most = self.access.max_rate;
        match (period, frequency) {
            (Some(period), _) if spec.unit() == Unit::Nanoseconds && period < MIN_CLOCK_PERIOD => Err(Status::Usage
                .because(format!("the period of {} is in nanoseconds, and must be {MIN_CLOCK_PERIOD} or more", spec.base))),
            (Some(period), _) => Ok(Rate::Period(period)),
            (None, Some(hertz)) if hertz > most => Err(Status::Usage.because(format!(
                "the kernel allows at most {most} Hz: ask for less, or: sudo sysctl kernel.perf_event_max_sample_rate={hertz}"
            ))),
            (None, Some(hertz)) => Ok(Rate::Hertz(hertz)),
            (None, None) => Ok(Rate::Hertz(DEFAULT_HERTZ.min(MAX_DEFAULT_TOTAL_HERTZ / self.cpus.len() as u64).min(most).max(1))),
        }
    }

    pub fn metas(&self) -> impl Iterator<Item = Meta> {
        let events = self.events.iter().enumerate().map(|(index, planned)| {
            let event = Event {
                name: planned.name.as_str().into(),
                requested: planned.requested.join(",").into(),
                unit: planned.spec.unit(),
                rate: planned.rate,
                system_wide: !matches!(planned.scope, Scope::Targets { .. }),
                cpus: planned.cpus.clone(),
            };
            Meta::Event(EventId::at(index), event.into())
        });
        events.chain(self.notices.iter().map(|notice| Meta::Notice(notice.as_str().into())))
    }

    /// What all events that share a ring must agree on.
    pub fn base(&self, spec: &Spec, cpu: Cpu) -> io::Result<Builder<'static>> {
        let mut builder = spec.on(cpu)?;
        builder
            .sample(SampleFlag::IDENTIFIER | SampleFlag::TID | SampleFlag::TIME)
            .sample_id_all(true)
            .clockid(Clock::MONOTONIC);
        builder.read_format(if self.features.counts_lost { ReadFormat::LOST } else { ReadFormat::empty() });
        Ok(builder)
    }

    /// The event that reports processes and their mappings.
    pub fn tracker(&self, cpu: Cpu) -> io::Result<Builder<'static>> {
        let mut builder = self.base(&Spec::dummy(), cpu)?;
        builder.mmap(true).mmap2(true).comm(true).comm_exec(true).task(true);
        builder.build_id(self.features.build_id).ksymbol(self.features.ksymbol);
        Ok(builder)
    }

    pub fn sampler(&self, event: &Planned, cpu: Cpu) -> io::Result<Builder<'static>> {
        let mut builder = self.base(&event.spec, cpu)?;
        builder.sample(SampleFlag::IP);
        match event.rate {
            Rate::Hertz(hertz) => builder.sample_frequency(hertz).sample(SampleFlag::PERIOD),
            // With the period in its samples, a software event would ignore the one that is set.
            Rate::Period(period) => builder.sample_period(period),
            Rate::Unknown | Rate::Counted { .. } => &mut builder,
        };
        if event.stacks != Stacks::None {
            builder.sample(SampleFlag::CALLCHAIN);
        }
        if event.stacks == Stacks::Unwound {
            builder.sample(SampleFlag::REGS_USER | SampleFlag::STACK_USER).exclude_callchain_user(true);
            builder
                .sample_regs_user(register_mask(Architecture::NATIVE))
                .sample_stack_user(self.sizes.stack_bytes);
        }
        builder.exclude_idle(self.kernel_leaves_out_idle(event));
        builder.inherit_thread(
            self.features.inherit_thread && event.scope == Scope::Targets { descendants: false },
        );
        Ok(builder)
    }

    /// Only the clocks can. Hardware PMUs ignore the request or refuse it.
    pub fn kernel_leaves_out_idle(&self, event: &Planned) -> bool {
        !self.idle && event.spec.unit() == Unit::Nanoseconds
    }
}
