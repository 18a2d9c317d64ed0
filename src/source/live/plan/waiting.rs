//! Plans `wall-clock` and `off-cpu`. Each is the clock while a thread runs, and its switches otherwise.

use super::{Plan, Planned, Scope, planner::Planner};
use crate::failure::{Result, Status};
use crate::model::*;
use crate::pmc::Modes;
use crate::source::live::request::EventRequest;

impl Planner<'_> {
    pub fn add_waiting(&mut self, wanted: &EventRequest) -> Result<()> {
        let refuse = |why: &str| Err(Status::Usage.because(format!("{} {why}", wanted.spec.base)));
        if wanted.counted.is_some() {
            return refuse("is sampled, and cannot be counted: use --wall, -P or -S");
        } else if wanted.spec.modes != Modes::Both || wanted.spec.precision > 0 {
            return refuse("takes no modifier: a waiting thread is in neither mode");
        } else if wanted.cpus.is_some() {
            return refuse("cannot be limited with -c: a waiting thread is on no CPU");
        }
        self.add_sampled(wanted)?;
        let all: Vec<_> = self.plan.waiting().map(|(_, event)| (event.scope, event.rate)).collect();
        if all.iter().any(|one| *one != all[0]) {
            return refuse("must have the same targets and rate as the other event of waiting time");
        }
        Ok(())
    }

    /// A clock that follows a thread is stopped and started at every switch, which costs more than all
    /// the rest. So with the BPF program, the clock is that of whole CPUs.
    pub fn choose_wait_tracing(&mut self) {
        let plan = &mut self.plan;
        plan.traces_waits = self.abilities.traces_waits
            && self.abilities.sees_all_switches
            && plan.waiting().next().is_some_and(|(_, event)| event.uses_bpf);
        for event in plan.events.iter_mut().filter(|event| plan.traces_waits && event.spec.measures_waits()) {
            event.is_filtered = event.scope != Scope::System;
        }
    }
}

impl Plan {
    pub fn waiting(&self) -> impl Iterator<Item = (EventId, &Planned)> {
        let events = self.events.iter().enumerate().map(|(index, event)| (EventId::at(index), event));
        events.filter(|(_, event)| event.spec.measures_waits())
    }
}
