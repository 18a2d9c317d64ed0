//! Opens the planned events on their CPUs and tasks.
//!
//! For each process the order is: track it, read its present state, then sample it. So no change
//! is missed, and no sample comes before the mappings that it needs.

use super::plan::{Plan, Scope};
use super::rings::{self, Rings};
use super::{lane::Lane, now, request::Request, sampler::Item, targets};
use crate::failure::{Context, Result, Status};
use crate::model::*;
use crate::pmc::{Reach, Spec, is_denied};
use crate::procfs;
use crate::source::order::Orderer;
use rustix::process::{Resource, getrlimit, setrlimit};
use std::{io, sync::Arc};

/// A thread can be made, by one that is not yet followed, while we attach to the others.
const ATTACH_ROUNDS: usize = 4;
const SCAN_INTERVAL: u64 = 500_000_000;

pub struct Attacher {
    plan: Plan,
    lanes: Vec<Arc<Lane>>,
    /// The processes whose exit ends the run.
    awaited: Vec<Pid>,
    /// While all the user's processes are followed: those that are, or that refused.
    followed: Option<HashSet<Pid>>,
    /// The user's processes that were not followed at `scanned_at`.
    strangers: Vec<Pid>,
    scanned_at: u64,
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
    pub fn open(mut plan: Plan, request: &Request, found: &mut Orderer<Item>) -> Result<(Self, Vec<Rings>)> {
        let files = getrlimit(Resource::Nofile);
        _ = setrlimit(Resource::Nofile, rustix::process::Rlimit { current: files.maximum, ..files });
        let rings = rings::map_all(&mut plan)?;
        let lanes = plan
            .cpus
            .iter()
            .zip(&rings)
            .map(|(&cpu, rings)| Lane::new(cpu, rings, plan.features.counts_lost).map(Arc::new));
        let lanes =
            lanes.collect::<io::Result<_>>().or_fail(Status::System, "cannot open the sample rings")?;
        let awaited = if request.command.is_none() { request.targets.clone() } else { Vec::new() };
        let mut attacher =
            Self { plan, lanes, awaited, followed: None, strangers: Vec::new(), scanned_at: now() };
        if attacher.has(|scope| scope == Scope::System) {
            attacher.open_system(found)?;
        }
        if attacher.has(|scope| scope == Scope::Own) {
            let own = targets::owned_by(attacher.plan.access.uid);
            attacher.attach_all(&own, Role::Own, found)?;
            attacher.followed = Some(own.into_iter().collect());
        }
        attacher.attach_all(request.command.as_slice(), Role::Command, found)?;
        attacher.attach_all(&request.targets, Role::Target, found)?;
        if attacher.has(|scope| Role::Descendant.takes(scope)) && !request.targets.is_empty() {
            attacher.attach_all(&targets::descendants(&request.targets), Role::Descendant, found)?;
        }
        Ok((attacher, rings))
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn lanes(&self) -> &[Arc<Lane>] {
        &self.lanes
    }

    fn has(&self, test: impl Fn(Scope) -> bool) -> bool {
        self.plan.events.iter().any(|event| test(event.scope))
    }

    /// Opens on every CPU, for a thread or for all. An error comes with the event that met it.
    fn open_on(
        &self,
        tid: Option<Tid>,
        on_exec: bool,
        event: Option<EventId>,
    ) -> Result<(), (io::Error, Spec)> {
        let planned = event.map(|event| &self.plan.events[event.index()]);
        let mut lanes =
            self.lanes.iter().filter(|lane| planned.is_none_or(|planned| planned.cpus.contains(&lane.cpu)));
        let opened = lanes.try_for_each(|lane| {
            let mut builder = planned.map_or_else(
                || self.plan.tracker(lane.cpu),
                |planned| self.plan.sampler(planned, lane.cpu),
            )?;
            match tid {
                Some(tid) => builder.observe_pid(tid.0).inherit(true).enable_on_exec(on_exec),
                None => builder.any_pid(),
            };
            lane.add(&builder, event)
        });
        match opened {
            Err(error) if error.raw_os_error() != Some(libc::ESRCH) => {
                Err((error, planned.map_or_else(Spec::dummy, |planned| planned.spec.clone())))
            }
            _ => Ok(()),
        }
    }

    fn events(&self, test: impl Fn(Scope) -> bool) -> Vec<EventId> {
        (0..self.plan.events.len())
            .filter(|&index| test(self.plan.events[index].scope))
            .map(EventId::at)
            .collect()
    }

    fn open_system(&self, found: &mut Orderer<Item>) -> Result<()> {
        let explain = |(error, spec)| self.plan.access.explain(&error, &spec, Reach::System);
        self.open_on(None, false, None).map_err(explain)?;
        procfs::pids().into_iter().for_each(|pid| read_state(pid, found));
        self.events(|scope| scope == Scope::System)
            .into_iter()
            .try_for_each(|event| self.open_on(None, false, Some(event)))
            .map_err(explain)
    }

    fn attach_all(&mut self, pids: &[Pid], role: Role, found: &mut Orderer<Item>) -> Result<()> {
        let mut refused = 0;
        for &pid in pids {
            match self.attach(pid, role, found) {
                Err((error, _)) if is_denied(&error) && matches!(role, Role::Own | Role::Descendant) => {
                    refused += 1
                }
                outcome => outcome
                    .map_err(|(error, spec)| self.plan.access.explain(&error, &spec, Reach::Process(pid)))?,
            }
        }
        if refused > 0 && role == Role::Descendant {
            self.plan
                .notices
                .push(format!("{refused} of the target's descendants may not be measured, and are left out"));
        }
        Ok(())
    }

    fn attach(&self, pid: Pid, role: Role, found: &mut Orderer<Item>) -> Result<(), (io::Error, Spec)> {
        let events = self.events(|scope| role.takes(scope));
        let needs_tracker = !self.has(|scope| scope == Scope::System);
        let mut attached = HashSet::default();
        for _ in 0..if events.is_empty() { 0 } else { ATTACH_ROUNDS } {
            let new: Vec<_> = procfs::threads(pid).into_iter().filter(|&tid| attached.insert(tid)).collect();
            if needs_tracker && !new.is_empty() {
                new.iter().try_for_each(|&tid| self.open_on(Some(tid), false, None))?;
                if role != Role::Command {
                    read_state(pid, found);
                }
            }
            for (&tid, &event) in new.iter().flat_map(|tid| events.iter().map(move |event| (tid, event))) {
                self.open_on(Some(tid), role == Role::Command, Some(event))?;
            }
        }
        Ok(())
    }

    pub fn enable(&mut self) -> Result<()> {
        self.lanes
            .iter()
            .try_for_each(|lane| lane.enable())
            .or_fail(Status::System, "cannot start the events")
    }

    pub fn disable(&self) {
        self.lanes.iter().for_each(|lane| lane.disable());
    }

    pub fn observe(&mut self, record: &RawKind) {
        if let (Some(followed), RawKind::Fork { child, .. }) = (&mut self.followed, record) {
            followed.insert(child.pid);
        }
    }

    /// Attaches to the user's new processes that inherited nothing from ours, such as a new login.
    /// One is known to be such only when the records up to the scan that found it have been seen.
    pub fn adopt_newcomers(&mut self, seen_to: u64, found: &mut Orderer<Item>) {
        let Some(mut followed) = self.followed.take_if(|_| seen_to >= self.scanned_at) else { return };
        for pid in std::mem::take(&mut self.strangers).into_iter().filter(|&pid| followed.insert(pid)) {
            let outcome = self.attach_all(&[pid], Role::Own, found).and_then(|()| self.enable());
            if let Err(failure) = outcome {
                found.push(
                    now(),
                    Item::new(
                        now(),
                        RawKind::Meta(Meta::Notice(format!("some processes are left out: {failure}").into())),
                    ),
                );
            }
        }
        if seen_to >= self.scanned_at + SCAN_INTERVAL {
            self.lanes.iter().for_each(|lane| lane.close_finished());
            let own: HashSet<_> = targets::owned_by(self.plan.access.uid).into_iter().collect();
            followed.retain(|pid| own.contains(pid));
            self.strangers = own.difference(&followed).copied().collect();
            self.scanned_at = now();
        }
        self.followed = Some(followed);
    }

    pub fn targets_are_gone(&mut self) -> bool {
        while let Some(&pid) = self.awaited.last() {
            if procfs::is_running(pid) {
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

fn read_state(pid: Pid, found: &mut Orderer<Item>) {
    // Stamped before it is read: a change made meanwhile is then applied again, which is harmless.
    let nanos = now();
    if let Some(snapshot) = procfs::snapshot(pid) {
        found.push(nanos, Item::new(nanos, RawKind::Found(snapshot.into())));
    }
}
