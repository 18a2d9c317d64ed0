//! The steps of planning, in order.

use super::{Abilities, Method, Plan, Planned, RingSizes, Scope, Trials};
use crate::failure::{Result, Status};
use crate::model::*;
use crate::pmc::{self, Spec};
use crate::source::live::request::{EventRequest, Request};

/// For files, pipes and binaries, and for each CPU's rings.
const SPARE_DESCRIPTORS: usize = 64;
const DESCRIPTORS_PER_CPU: usize = 4;

pub(super) struct Planner<'a> {
    pub request: &'a Request,
    pub abilities: &'a Abilities,
    pub trials: &'a dyn Trials,
    pub plan: Plan,
    /// The events that the clock stands in for.
    pub replaced: Vec<Spec>,
}

/// `threads` is how many the targets have now.
pub fn plan(request: &Request, threads: usize, abilities: &Abilities, trials: &dyn Trials) -> Result<Plan> {
    let plan = Plan {
        events: Vec::new(),
        cpus: abilities.present.clone(),
        online: abilities.online.clone(),
        method: Method::Unsplit,
        sees_switches: abilities.sees_switches,
        traces_waits: false,
        access: abilities.access.clone(),
        features: abilities.features,
        sizes: RingSizes::default(),
        notices: NoticeList::default(),
        idle: request.idle,
        sees_all_pids: abilities.sees_all_pids,
    };
    let mut planner = Planner { request, abilities, trials, plan, replaced: Vec::new() };
    for wanted in &request.events {
        match wanted.counted {
            _ if wanted.spec.measures_waits() => planner.add_waiting(wanted)?,
            Some(counted) => planner.add_counted(wanted, counted)?,
            None => planner.add_sampled(wanted)?,
        }
    }
    planner.note_replaced_events();
    planner.plan.notices.extend(request.notices.iter().cloned());
    planner.group_topdown_events();
    planner.choose_method()?;
    planner.choose_whole_cpus();
    planner.choose_wait_tracing();
    planner.fit_descriptors(threads);
    planner.note_counted_children();
    if !request.cgroups.is_empty() && planner.plan.counted().next().is_some() {
        let text =
            "counts are of the cgroup's present processes and their descendants, not of those that join it";
        planner.plan.notices.add(NoticeKind::Coverage.notice(text));
    }
    if planner.plan.needs_rings() {
        planner.plan.sizes = RingSizes::fit(&planner.plan.events, abilities, request.stack_bytes)?;
    }
    Ok(planner.plan)
}

impl Planner<'_> {
    pub fn notify(&mut self, text: impl Into<Text>) {
        self.plan.notices.add(NoticeKind::Fallback.notice(text));
    }

    pub fn first_online(&self, cpus: &[Cpu]) -> Cpu {
        pmc::first_online(cpus, &self.abilities.online)
    }

    /// Names the CPUs that lack an event, unless the user chose its PMU.
    pub fn note_left_out(&mut self, event: &Planned, wanted: &EventRequest) {
        let cpus = wanted.cpus.as_ref().unwrap_or(&self.abilities.online);
        let left_out = Vec::from_iter(cpus.iter().copied().filter(|cpu| !event.cpus.contains(cpu)));
        if !left_out.is_empty()
            && !event.spec.is_uncore
            && event.spec.base.split_once('/').is_none_or(|(pmu, _)| pmu == "cpu")
        {
            let text = format!(
                "{} leaves out CPU {}, whose kind of core cannot measure it",
                event.spec.base,
                Cpu::list(&left_out)
            );
            self.plan.notices.add(NoticeKind::Coverage.notice(text));
        }
    }

    pub fn cpus_for(&self, spec: &Spec, wanted: &EventRequest) -> Result<Vec<Cpu>> {
        let cpus = wanted.cpus.as_ref().unwrap_or(&self.abilities.present);
        if let Some(absent) = wanted.cpus.iter().flatten().find(|cpu| !self.abilities.online.contains(cpu)) {
            return Err(Status::Usage.because(format!(
                "CPU {absent} is offline or does not exist: {} are online",
                Cpu::list(&self.abilities.online)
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

    /// Each thread takes descriptors of its own. If there are too few, whole CPUs take far fewer.
    fn fit_descriptors(&mut self, threads: usize) {
        let plan = &mut self.plan;
        let sampled = plan.events.iter().filter(|event| event.counted.is_none() && plan.follows_tasks(event));
        let switches = plan.waiting().take(1).filter(|(_, event)| plan.follows_tasks(event)).count();
        // A hardware event has a second one, which says whether it had to wait for a counter.
        let sampled: usize = sampled.map(|event| 2 - usize::from(event.spec.is_software())).sum();
        let on_each_cpu = sampled + switches + usize::from(plan.needs_rings() && !plan.tracks_cpus());
        let needed = threads * (on_each_cpu * plan.cpus.len() + plan.counters_per_thread(self.request));
        let limit = self.abilities.max_open_files;
        if threads > 1
            && (needed + SPARE_DESCRIPTORS + DESCRIPTORS_PER_CPU * plan.cpus.len()) as u64 > limit
            && !self.request.strict
            && self.abilities.sees_all_switches
        {
            plan.events.iter_mut().for_each(|event| event.is_filtered = event.scope != Scope::System);
            if plan.counted().next().is_some() {
                plan.method = Method::Filtered;
            }
            self.notify(format!(
                "{threads} threads need {needed} file descriptors and ulimit -n is {limit}: \
                 measuring each CPU, and keeping the targets' part"
            ));
        }
    }
}
