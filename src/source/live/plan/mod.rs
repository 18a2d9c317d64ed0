//! Decides what will be opened, by trying: the two fallbacks, the rate, and the kernel's features.

mod counting;
mod ring_sizes;

pub use counting::Method;
pub use ring_sizes::{RingSizes, TRACKING_RING, too_little_memory};

use super::request::{Counted, EventRequest, Request, Stacks};
use super::tasks::targets;
use crate::failure::{Result, Status};
use crate::model::*;
use crate::pmc::{Access, Modes, Reach, Spec, Sysfs, is_absent, is_denied};
use perf_event::{Builder, ReadFormat};
use rustix::process::{Resource, getrlimit};
use std::io;

const DEFAULT_HERTZ: u64 = 997;
const MAX_DEFAULT_TOTAL_HERTZ: u64 = 32_000;
/// The kernel lengthens a shorter period of a clock without saying so.
const MIN_CLOCK_PERIOD: u64 = 10_000;
/// For files, pipes and binaries, and for each CPU's rings.
const SPARE_DESCRIPTORS: usize = 64;
const DESCRIPTORS_PER_CPU: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    System,
    /// Every process of this user's, in place of the system.
    Own,
    Targets {
        descendants: bool,
    },
}

impl Scope {
    pub fn of(wanted: &EventRequest) -> Self {
        if wanted.system_wide { Self::System } else { Self::Targets { descendants: wanted.descendants } }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Planned {
    pub spec: Spec,
    /// The name, and what was typed for it. Neither gains `:u` where the kernel is hidden from us.
    pub name: String,
    pub requested: Vec<String>,
    pub scope: Scope,
    pub cpus: Vec<Cpu>,
    pub rate: Rate,
    pub stacks: Stacks,
    pub counted: Option<Counted>,
}

impl Planned {
    pub fn leaves_out_children(&self) -> bool {
        self.scope == Scope::Targets { descendants: false }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Features {
    pub counts_lost: bool,
    pub inherit_thread: bool,
    pub build_id: bool,
    pub ksymbol: bool,
}

pub struct Plan {
    pub events: Vec<Planned>,
    /// Offline ones too: a thread's events can be opened on them, and work once they come.
    pub cpus: Vec<Cpu>,
    /// Those that have been online at some time of the run.
    pub online: Vec<Cpu>,
    pub method: Method,
    /// Whether the targets are picked out of whole CPUs' samples, for want of descriptors.
    pub filters_samples: bool,
    pub sees_switches: bool,
    pub reports_exits: bool,
    pub access: Access,
    pub features: Features,
    pub sizes: RingSizes,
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
        let online = Sysfs::system()
            .online_cpus()
            .ok_or_else(|| Status::System.because("cannot list the CPUs: is /sys mounted?"))?;
        let (access, features) = (Access::here(), Features::of_kernel(online[0]));
        let present = Sysfs::system().present_cpus().filter(|all| online.iter().all(|cpu| all.contains(cpu)));
        let mut plan = Self {
            events: Vec::new(),
            cpus: present.unwrap_or_else(|| online.clone()),
            online,
            method: Method::Unsplit,
            filters_samples: false,
            sees_switches: false,
            reports_exits: false,
            access,
            features,
            sizes: RingSizes::default(),
            notices: Vec::new(),
            idle: request.idle,
        };
        let mut replaced = Vec::new();
        plan.sees_switches = plan.allows(&Spec::context_switches(), Reach::Own);
        for wanted in &request.events {
            if let Some(counted) = wanted.counted {
                let event = plan.settle_counted(wanted, counted, request)?;
                plan.events.push(event);
                continue;
            }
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
        plan.choose_method(request)?;
        plan.fit_descriptors(request);
        if !plan.features.inherit_thread && plan.counted().any(|(_, event, _)| event.leaves_out_children()) {
            plan.notify("before Linux 5.13, counts include the target's children".to_owned());
        }
        if plan.needs_rings() {
            plan.sizes = RingSizes::fit(&plan, request.stack_bytes)?;
            plan.notices.extend(plan.sizes.notice());
        }
        Ok(plan)
    }

    pub fn notify(&mut self, notice: String) {
        if !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
    }

    pub fn samples(&self) -> bool {
        self.events.iter().any(|event| event.counted.is_none())
    }

    /// Plain totals need no records, unless a notice must say that children are left out.
    pub fn needs_rings(&self) -> bool {
        self.samples()
            || self.method != Method::Unsplit
            || self.events.iter().any(Planned::leaves_out_children)
    }

    /// Whether all processes are tracked, and not the targets alone.
    pub fn tracks_cpus(&self) -> bool {
        self.needs_rings() && (self.filters_samples || self.covers_system())
    }

    pub fn covers_system(&self) -> bool {
        self.events.iter().any(|event| event.scope == Scope::System)
    }

    /// Each thread takes descriptors of its own. If there are too few, whole CPUs take far fewer.
    fn fit_descriptors(&mut self, request: &Request) {
        let threads = targets::roots(request, self.takes_descendants()).len();
        let sampled =
            self.events.iter().filter(|event| event.counted.is_none() && event.scope != Scope::System);
        let on_each_cpu = sampled.count() + usize::from(self.needs_rings() && !self.tracks_cpus());
        let needed = threads * (on_each_cpu * self.cpus.len() + self.counters_per_thread(request));
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        if threads > 1
            && (needed + SPARE_DESCRIPTORS + DESCRIPTORS_PER_CPU * self.cpus.len()) as u64 > limit
            && !request.strict
            && self.allows(&Spec::context_switches(), Reach::System)
        {
            self.filters_samples = true;
            if self.counted().next().is_some() {
                self.method = Method::Filtered;
            }
            self.notify(format!(
                "{threads} threads need {needed} file descriptors and ulimit -n is {limit}: \
                 measuring each CPU, and keeping the targets' part"
            ));
        }
    }

    pub fn takes_descendants(&self) -> bool {
        self.events.iter().any(|event| event.scope == Scope::Targets { descendants: true })
    }

    pub fn first_online(&self, cpus: &[Cpu]) -> Cpu {
        cpus.iter().copied().find(|cpu| self.online.contains(cpu)).unwrap_or(cpus[0])
    }

    fn settle(&mut self, wanted: &EventRequest, request: &Request) -> Result<Planned> {
        let mut spec = wanted.spec.clone();
        let mut scope = Scope::of(wanted);
        let mut name = spec.name();
        // Permission is checked before existence, so each refusal may hide another.
        let cpus = loop {
            let cpus = self.cpus_for(&spec, wanted)?;
            let reach = if scope == Scope::System { Reach::System } else { Reach::Own };
            let Err(error) = probe(&spec, reach, self.first_online(&cpus)) else { break cpus };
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
        if spec.never_happens() {
            return Err(spec.kernel_only_failure());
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
            counted: None,
        })
    }

    pub fn cpus_for(&self, spec: &Spec, wanted: &EventRequest) -> Result<Vec<Cpu>> {
        let cpus = wanted.cpus.as_ref().unwrap_or(&self.cpus);
        if let Some(absent) = wanted.cpus.iter().flatten().find(|cpu| !self.online.contains(cpu)) {
            return Err(Status::Usage.because(format!(
                "CPU {absent} is offline or does not exist: {} are online",
                Cpu::list(&self.online)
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
            (None, None) => Ok(Rate::Hertz(DEFAULT_HERTZ.min(MAX_DEFAULT_TOTAL_HERTZ / self.online.len() as u64).min(most).max(1))),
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
                cpus: planned.cpus.iter().copied().filter(|cpu| self.online.contains(cpu)).collect(),
            };
            Meta::Event(EventId::at(index), event.into())
        });
        events.chain(self.notices.iter().map(|notice| NoticeKind::Fallback.notice(notice.as_str()).into()))
    }

    /// Only the clocks can. Hardware PMUs ignore the request or refuse it.
    pub fn kernel_leaves_out_idle(&self, event: &Planned) -> bool {
        !self.idle && event.spec.unit() == Unit::Nanoseconds
    }
}
