//! An event, and what `perf_event_open` takes for it.

use super::names;
use crate::failure::{Failure, Status};
use crate::model::{Cpu, Scale, TopdownGroup, Unit};
use perf_event::{Builder, events::Software};
use perf_event_open_sys::bindings as sys;
use std::io;

/// Intel's count of the pipeline's slots.
const SLOTS: u64 = 0x400;

#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    /// The canonical name, without modifiers.
    pub base: String,
    pub typed: String,
    pub modes: Modes,
    pub precision: u8,
    /// One for each PMU that counts the event: two on a hybrid CPU.
    pub selectors: Vec<Selector>,
    pub precise: Precise,
    /// Whether its PMU is outside the cores, so that it counts a whole package and no task.
    pub is_uncore: bool,
    /// Apple's driver demands this, and IBS and RAPL refuse it.
    pub excludes_guests: bool,
    pub scale: Option<Scale>,
    pub topdown: Option<TopdownGroup>,
}

/// What the vendor says of sampling an event precisely.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precise {
    /// Also where the user has chosen.
    AsTyped,
    Possible,
    Needed,
}

/// Since Ice Lake, Intel's top-down events are fractions of `slots`, which must lead their group.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SlotsRole {
    Leader,
    Fraction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Modes {
    Both,
    User,
    Kernel,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Selector {
    pub kind: u32,
    pub config: [u64; 4],
    pub cpus: Option<Vec<Cpu>>,
    pub slots_role: Option<SlotsRole>,
}

impl Selector {
    pub(super) fn new(kind: u32, config: u64) -> Self {
        Self { kind, config: [config, 0, 0, 0], cpus: None, slots_role: None }
    }
}

impl SlotsRole {
    /// On a PMU that has `slots`.
    pub(super) fn of(config: u64) -> Option<Self> {
        match (config & 0xffff, config & 0xf8ff) {
            (SLOTS, _) => Some(Self::Leader),
            (_, 0x8000) => Some(Self::Fraction),
            _ => None,
        }
    }
}

impl Spec {
    pub(super) fn new(base: String, selectors: Vec<Selector>) -> Self {
        Self {
            typed: base.clone(),
            base,
            modes: Modes::Both,
            precision: 0,
            selectors,
            precise: Precise::AsTyped,
            is_uncore: false,
            excludes_guests: false,
            scale: None,
            topdown: None,
        }
    }

    fn software(name: &str) -> Self {
        let event = names::find(name).expect("a software event of every kernel");
        Self::new(event.name, vec![Selector::new(event.kind, event.config)])
    }

    pub fn clock() -> Self {
        Self::software("cpu-clock")
    }

    pub fn wall_clock() -> Self {
        Self { base: names::WALL_CLOCK.to_owned(), typed: names::WALL_CLOCK.to_owned(), ..Self::clock() }
    }

    /// An event that never fires, for owning a ring or asking for other records than samples.
    pub fn dummy() -> Self {
        Self { modes: Modes::User, ..Self::software("dummy") }
    }

    /// The event through which a BPF program writes into a ring.
    pub fn bpf_output() -> Self {
        Self::software("bpf-output")
    }

    pub fn context_switches() -> Self {
        Self::software("context-switches")
    }

    pub fn name(&self) -> String {
        let mode = match self.modes {
            Modes::Both => "",
            Modes::User => "u",
            Modes::Kernel => "k",
        };
        let modifiers = mode.to_owned() + &"p".repeat(self.precision.into());
        let colon = if modifiers.is_empty() || self.base.ends_with('/') { "" } else { ":" };
        format!("{}{colon}{modifiers}", self.base)
    }

    pub fn unit(&self) -> Unit {
        match &*self.base {
            "cpu-clock" | "task-clock" => Unit::Nanoseconds,
            _ if self.measures_waits() => Unit::WaitingNanoseconds,
            _ => Unit::Events,
        }
    }

    /// Whether a timer takes its samples, so that its period is in nanoseconds.
    pub fn is_clock(&self) -> bool {
        self.unit() != Unit::Events
    }

    pub fn measures_waits(&self) -> bool {
        names::WAITING.iter().any(|(name, _)| *name == self.base)
    }

    pub fn measures_running(&self) -> bool {
        self.base != names::OFF_CPU
    }

    /// Whether time is a fair stand-in for the event.
    pub fn may_fall_back(&self) -> bool {
        matches!(&*self.base, "cycles" | "instructions")
    }

    /// Whether the event only ever happens in the kernel, so that user mode alone would read 0.
    pub fn needs_kernel(&self) -> bool {
        self.modes == Modes::Kernel
            || matches!(&*self.base, "context-switches" | "cpu-migrations" | "cgroup-switches")
            || self.is_tracepoint()
    }

    pub fn is_tracepoint(&self) -> bool {
        self.selectors.iter().any(|selector| selector.kind == sys::PERF_TYPE_TRACEPOINT)
    }

    /// Whether it is such an event in user mode. A tracepoint may be a probe in a program.
    pub fn never_happens(&self) -> bool {
        self.modes == Modes::User && self.needs_kernel() && self.is_software() && !self.base.contains(':')
    }

    pub fn kernel_only_failure(&self) -> Failure {
        Status::Usage.because(format!("{} happen in the kernel, so in user mode there are none", self.base))
    }

    pub fn is_software(&self) -> bool {
        self.selectors
            .iter()
            .all(|selector| matches!(selector.kind, sys::PERF_TYPE_SOFTWARE | sys::PERF_TYPE_TRACEPOINT))
    }

    /// Where the CPU is unknown, the first.
    pub(super) fn selector(&self, cpu: Cpu) -> Option<&Selector> {
        let is_on = |cpus: &Vec<Cpu>| cpu == Cpu::UNKNOWN || cpus.contains(&cpu);
        self.selectors.iter().find(|selector| selector.cpus.as_ref().is_none_or(is_on))
    }

    /// The CPUs, sorted by the PMU that counts the event on them. Those without the event are left out.
    pub fn by_pmu(&self, cpus: &[Cpu]) -> Vec<Vec<Cpu>> {
        let of = |selector| {
            Vec::from_iter(cpus.iter().copied().filter(|&cpu| self.selector(cpu) == Some(selector)))
        };
        self.selectors.iter().map(of).filter(|cpus| !cpus.is_empty()).collect()
    }

    pub fn needs_precision(&self) -> bool {
        self.precise == Precise::Needed
    }

    pub fn has_slots_role(&self, role: SlotsRole) -> bool {
        self.selectors.iter().any(|selector| selector.slots_role == Some(role))
    }

    /// Whether it is `slots` or a fraction of them, which are best counted in one group.
    pub fn uses_slots(&self) -> bool {
        self.selectors.iter().any(|selector| selector.slots_role.is_some())
    }

    /// The event that must be opened before these, as their leader on this CPU.
    pub fn leader_of(group: &[&Self], cpu: Cpu) -> Option<Self> {
        let role = |spec: &Self| spec.selector(cpu)?.slots_role;
        let fraction = group.iter().find(|spec| role(spec) == Some(SlotsRole::Fraction))?;
        let selector = Selector { config: [SLOTS, 0, 0, 0], ..fraction.selector(cpu)?.clone() };
        (role(group[0]) != Some(SlotsRole::Leader))
            .then(|| Self { selectors: vec![selector], ..(*fraction).clone() })
    }

    pub fn exists_on(&self, cpu: Cpu) -> bool {
        self.selector(cpu).is_some()
    }

    /// A disabled counter of the event, for the calling process by default. Where the CPU is unknown,
    /// it follows the process to any.
    pub fn on(&self, cpu: Cpu) -> io::Result<Builder<'static>> {
        let selector = self.selector(cpu).ok_or(rustix::io::Errno::NOENT)?;
        let mut builder = Builder::new(Software::DUMMY);
        if let Some(cpu) = cpu.known() {
            builder.one_cpu(cpu as usize);
        }
        // Some PMUs refuse every exclusion, so none is asked for without need.
        builder.exclude_user(self.modes == Modes::Kernel).exclude_kernel(self.modes == Modes::User);
        builder.exclude_hv(self.modes != Modes::Both).exclude_guest(self.excludes_guests);
        let attrs = builder.attrs_mut();
        attrs.type_ = selector.kind;
        [attrs.config, attrs.config1, attrs.config2, attrs.config3] = selector.config;
        attrs.set_precise_ip(self.precision.into());
        Ok(builder)
    }
}
