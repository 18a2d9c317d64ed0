//! Plans the counted events: which can be counted, and how their counts are split by thread.

use super::{GroupRefusal, Method, Planned, Scope, planner::Planner};
use crate::failure::{Result, Status};
use crate::model::*;
use crate::pmc::{Modes, Reach, Spec, is_absent, is_denied};
use crate::source::live::request::{Counted, EventRequest, Stacks};

impl Planner<'_> {
    pub fn add_counted(&mut self, wanted: &EventRequest, counted: Counted) -> Result<()> {
        let event = self.settle_counted(wanted, counted)?;
        self.plan.events.push(event);
        Ok(())
    }

    /// An event that cannot be counted, where that is no failure, is planned on no CPU.
    fn settle_counted(&mut self, wanted: &EventRequest, counted: Counted) -> Result<Planned> {
        let (request, access, trials) = (self.request, &self.abilities.access, self.trials);
        let mut event = Planned {
            spec: wanted.spec.clone().for_counting(),
            name: wanted.spec.name(),
            requested: vec![wanted.spec.typed.clone()],
            scope: Scope::of(wanted),
            cpus: self.cpus_for(&wanted.spec, wanted)?,
            rate: Rate::Counted { cumulative: counted.cumulative },
            stacks: Stacks::None,
            uses_bpf: false,
            is_filtered: false,
            counted: Some(counted),
        };
        let (reach, cpus, online) = (event.scope.reach(), event.cpus.clone(), &self.abilities.online);
        let count = |spec: &Spec, cpu| trials.count(&[spec], reach, cpu).map_err(|refusal| refusal.error);
        let open = |spec: &Spec| spec.negotiate(&cpus, online, count);
        let mut outcome = open(&event.spec);
        if outcome.as_ref().is_err_and(is_denied)
            && !request.strict
            && event.spec.modes == Modes::Both
            && !event.spec.needs_kernel()
            && !event.spec.is_uncore
        {
            event.spec.modes = Modes::User;
            outcome = open(&event.spec);
        }
        let failure = match outcome {
            Ok(_) if event.spec.never_happens() => event.spec.kernel_only_failure(),
            Ok(_) if wanted.spec.needs_precision() => Status::Unavailable.because(format!(
                "{} works only with precise samples, so it cannot be counted",
                event.spec.base
            )),
            Ok(accepted) => {
                (event.spec, event.cpus) = (accepted.spec, accepted.cpus);
                self.note_left_out(&event, wanted);
                if event.spec.is_uncore && !wanted.system_wide {
                    self.notify(format!("{} counts whole packages, and not the targets alone", event.name));
                }
                // The clocks run on in the kernel whatever is asked.
                if event.spec.modes != wanted.spec.modes && event.spec.unit() == Unit::Events {
                    let remedy = access.remedy(1);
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
                let failure = access.explain(&error, &event.spec, reach);
                // An uncore event is refused at a reach that the other events do not need.
                let usual_reach = if wanted.system_wide { reach } else { Reach::Own };
                if failure.status == Status::System
                    || trials.count(&[&Spec::dummy()], usual_reach, self.first_online(&cpus)).is_err()
                {
                    return Err(failure);
                }
                match is_absent(&error) && !access.has_pmu && request.counting.skips_unavailable {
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

    fn check_group(&self, group: &[EventId]) -> Result<()> {
        let events: Vec<_> = group.iter().map(|id| &self.plan.events[id.index()]).collect();
        let specs: Vec<_> = events.iter().map(|event| &event.spec).collect();
        let (reach, by_pmu) =
            (events[0].scope.reach(), specs.iter().map(|spec| spec.by_pmu(&events[0].cpus)));
        let mut kinds_of_core = by_pmu.max_by_key(Vec::len).into_iter().flatten();
        kinds_of_core.try_for_each(|cpus| self.trials.count(&specs, reach, self.first_online(&cpus))).map_err(|GroupRefusal { accepted, error }| match error.raw_os_error() {
            Some(libc::EINVAL | libc::ENOSPC | libc::E2BIG) => Status::Usage.because(format!(
                "the group is too large for the PMU, or mixes PMUs: only its first {accepted} events, up to {}, \
                 can be counted together; split it, or use -e",
                events[accepted.saturating_sub(1)].name
            )),
            _ => self.abilities.access.explain(&error, specs[accepted], reach),
        })
    }

    fn note_split_groups(&mut self) {
        let grouped = Vec::from_iter(
            self.plan.counted().filter_map(|(_, event, counted)| Some((counted.group?, &event.cpus))),
        );
        if grouped.iter().any(|one| grouped.iter().any(|other| one.0 == other.0 && one.1 != other.1)) {
            self.notify("a group is counted in parts, as its events are not all on the same CPUs");
        }
    }

    pub fn choose_method(&mut self) -> Result<()> {
        self.plan
            .groups()
            .iter()
            .filter(|group| group.len() > 1)
            .try_for_each(|group| self.check_group(group))?;
        self.note_split_groups();
        let (plan, access, features) = (&self.plan, &self.abilities.access, self.abilities.features);
        if !self.request.splits_counts() || plan.counted().next().is_none() {
            return Ok(());
        }
        let is_exact = features.reports_exits;
        let method = if !is_exact && self.abilities.sees_all_switches {
            Method::Filtered
        } else if features.inherits_reads && (is_exact || plan.sees_switches) {
            Method::Inherited
        } else {
            Method::Sampled
        };
        let wants_slices = plan.counted().any(|(_, _, counted)| counted.time_slices);
        if wants_slices && !(plan.sees_switches && method != Method::Sampled) {
            let remedy = access.remedy(features.inherits_reads.into());
            return Err(Status::NoPermission.because(format!("-W needs to see context switches: {remedy}")));
        }
        let has_targets = plan.counted().any(|(_, event, _)| event.scope != Scope::System);
        if has_targets && !is_exact && method != Method::Filtered && !self.request.counting.no_inherit {
            self.notify(format!(
                "no privilege: totals are exact, but on this kernel the parts of new threads and \
                 processes, and of their makers, are estimates; {}",
                access.remedy(0)
            ));
        }
        if method == Method::Sampled && self.plan.events.iter().any(|event| event.spec.topdown.is_some()) {
            self.notify("top-down has only a total: splitting it by process needs privilege, or Linux 6.12");
        }
        self.plan.method = method;
        Ok(())
    }

    pub fn note_counted_children(&mut self) {
        let leaves_out_children = self.plan.counted().any(|(_, event, _)| event.leaves_out_children());
        if leaves_out_children && !self.abilities.features.inherit_thread {
            self.notify("before Linux 5.13, counts include the target's children");
        }
    }
}
