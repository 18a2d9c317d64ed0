//! Decides what will be opened: the two fallbacks, the rate, and how counts are split.
//!
//! A plan is a function of the request and of the kernel's abilities. It never changes once it is made.

mod abilities;
mod counting;
mod planner;
mod ring_sizes;
mod sampling;
#[cfg(test)]
pub mod scripted;
#[cfg(test)]
mod tests;
mod topdown;
mod waiting;

pub use abilities::{Abilities, Features, GroupRefusal, TRIAL_PERIOD, Trials};
pub use planner::plan;
pub use ring_sizes::{BPF_STACK_BYTES, MAX_BPF_SENT_BYTES, RingSizes, TRACKING_RING, too_little_memory};

use super::request::{Counted, EventRequest, Request, Stacks};
use super::tasks::Extent;
use crate::model::*;
use crate::pmc::{Access, Reach, SlotsRole, Spec};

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
    pub fn extent(self) -> Extent {
        if self == (Self::Targets { descendants: false }) { Extent::Threads } else { Extent::Descendants }
    }

    fn reach(self) -> Reach {
        if self == Self::System { Reach::System } else { Reach::Own }
    }

    fn of(wanted: &EventRequest) -> Self {
        if wanted.system_wide || wanted.spec.is_uncore {
            Self::System
        } else {
            Self::Targets { descendants: wanted.descendants }
        }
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
    /// Whether the BPF program copies its stacks.
    pub uses_bpf: bool,
    /// Whether it is measured on whole CPUs, and the targets' part is picked out.
    pub is_filtered: bool,
    pub counted: Option<Counted>,
}

impl Planned {
    pub fn leaves_out_children(&self) -> bool {
        self.scope == Scope::Targets { descendants: false }
    }
}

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

#[derive(Debug)]
pub struct Plan {
    pub events: Vec<Planned>,
    /// Offline ones too.
    pub cpus: Vec<Cpu>,
    /// At the start of the run.
    pub online: Vec<Cpu>,
    pub method: Method,
    pub sees_switches: bool,
    /// Whether the BPF program samples the waits, in place of the records of switches.
    pub traces_waits: bool,
    pub access: Access,
    pub features: Features,
    /// The rings may turn out smaller, if another profiler has used up the allowance.
    pub sizes: RingSizes,
    pub notices: NoticeList,
    pub idle: bool,
    pub sees_all_pids: bool,
}

impl Plan {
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
        self.needs_rings() && (self.filters_samples() || self.covers_system())
    }

    pub fn filters_samples(&self) -> bool {
        self.events.iter().any(|event| event.is_filtered)
    }

    pub fn uses_bpf(&self) -> bool {
        self.events.iter().any(|event| event.uses_bpf)
    }

    /// As [`Host::sampler`] has it.
    pub fn sampler_name(&self) -> &'static str {
        match self.events.iter().any(|event| event.stacks == Stacks::Unwound) {
            true if self.uses_bpf() => "bpf",
            true => "perf",
            false => "",
        }
    }

    pub fn covers_system(&self) -> bool {
        self.events.iter().any(|event| event.scope == Scope::System)
    }

    /// Whether an event is opened on each thread, and not on whole CPUs.
    pub fn follows_tasks(&self, event: &Planned) -> bool {
        match event.counted {
            Some(_) => !self.counts_cpus(event),
            None => event.scope != Scope::System && !event.is_filtered,
        }
    }

    /// Only the clocks can. Hardware PMUs ignore the request or refuse it.
    pub fn kernel_leaves_out_idle(&self, event: &Planned) -> bool {
        !self.idle && event.spec.is_clock() && !self.keeps_interrupts(event)
    }

    /// Whether the idle task's samples are passed on, so that those of interrupts can be picked out
    /// by their frames.
    pub fn keeps_interrupts(&self, event: &Planned) -> bool {
        self.sees_all_pids
            && event.scope == Scope::System
            && event.stacks != Stacks::None
            && !event.spec.measures_waits()
    }

    /// The events, on those of their CPUs that are among `online`.
    pub fn event_metas(&self, online: &[Cpu], multiplexed: &[EventId]) -> impl Iterator<Item = Meta> {
        self.events.iter().enumerate().map(|(index, planned)| {
            let event = Event {
                name: planned.name.as_str().into(),
                requested: planned.requested.join(",").into(),
                unit: planned.spec.unit(),
                rate: planned.rate,
                system_wide: !matches!(planned.scope, Scope::Targets { .. }),
                cpus: planned.cpus.iter().copied().filter(|cpu| online.contains(cpu)).collect(),
                scale: planned.spec.scale.clone(),
                topdown: planned.spec.topdown.clone(),
                is_multiplexed: multiplexed.contains(&EventId::at(index)),
            };
            Meta::Event(EventId::at(index), event.into())
        })
    }

    pub fn counted(&self) -> impl Iterator<Item = (EventId, &Planned, Counted)> {
        let open = self.events.iter().enumerate().filter(|(_, event)| !event.cpus.is_empty());
        open.filter_map(|(index, event)| Some((EventId::at(index), event, event.counted?)))
    }

    /// The events that are scheduled together. Software events never wait for hardware, so when
    /// they are split they share a group, and with it the cost of each thread reading. Those that use
    /// `slots` share its one counter.
    pub fn groups(&self) -> Vec<Vec<EventId>> {
        let mut groups: Vec<(_, Vec<_>)> = Vec::new();
        for (id, event, counted) in self.counted() {
            let uses_slots = counted.group.is_none() && event.spec.uses_slots();
            let shares = counted.group.is_some()
                || uses_slots
                || event.spec.is_software() && self.method != Method::Unsplit;
            let key = shares.then_some((counted.group, uses_slots, event.scope, &event.cpus));
            match groups.iter_mut().find(|(known, _)| shares && *known == key) {
                Some((_, members)) if event.spec.has_slots_role(SlotsRole::Leader) => members.insert(0, id),
                Some((_, members)) => members.push(id),
                None => groups.push((key, vec![id])),
            }
        }
        groups.into_iter().map(|(_, members)| members).collect()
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
            let helpers =
                usize::from(event.spec.uses_slots()) + if self.method == Method::Unsplit { 1 } else { 4 };
            match self.ties_to_cpus(event, request) {
                _ if self.counts_cpus(event) => 0,
                true => {
                    (group.len() * (1 + usize::from(self.features.reports_exits)) + helpers)
                        * event.cpus.len()
                }
                false => group.len() + usize::from(event.spec.uses_slots()),
            }
        };
        self.groups().iter().map(of_group).sum()
    }
}
