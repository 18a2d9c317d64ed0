//! Plans the sampled events: their fallbacks for want of a PMU or of privilege, and their rate.

use super::{Planned, Scope, TRIAL_PERIOD, planner::Planner};
use crate::failure::{Result, Status};
use crate::model::*;
use crate::pmc::{Accepted, Modes, Spec, is_absent, is_denied};
use crate::source::live::request::{EventRequest, SamplerChoice, Stacks};

const DEFAULT_HERTZ: u64 = 997;
const MAX_DEFAULT_TOTAL_HERTZ: u64 = 32_000;
/// The kernel lengthens a shorter period of a clock without saying so.
const MIN_CLOCK_PERIOD: u64 = 10_000;
const SAFE_PERIOD: u64 = 128;

impl Planner<'_> {
    /// Events that come to the same are opened once.
    pub fn add_sampled(&mut self, wanted: &EventRequest) -> Result<()> {
        let event = self.settle(wanted)?;
        self.note_left_out(&event, wanted);
        if event.spec.precision > 0 && event.stacks != Stacks::None {
            self.plan.notices.add(Notice::of_precise_callers());
        }
        if event.spec.base != wanted.spec.base && !self.replaced.contains(&wanted.spec) {
            self.replaced.push(wanted.spec.clone());
        }
        let is_same =
            |known: &&mut Planned| **known == Planned { requested: known.requested.clone(), ..event.clone() };
        match self.plan.events.iter_mut().find(is_same) {
            Some(known) if known.requested.contains(&wanted.spec.typed) => {}
            Some(known) => known.requested.extend(event.requested),
            None => self.plan.events.push(event),
        }
        Ok(())
    }

    /// This notice matters most, so it goes first.
    pub fn note_replaced_events(&mut self) {
        let [first, others @ ..] = &self.replaced[..] else { return };
        let absence = self.abilities.access.absence(first);
        let also = others.iter().map(|spec| format!(" (also for {})", spec.name())).collect::<String>();
        let later = std::mem::take(&mut self.plan.notices);
        self.notify(format!("{absence}: sampling cpu-clock instead{also}"));
        self.plan.notices.extend(later.iter().cloned());
    }

    /// An event that follows tasks starts a fresh period in each, so it never sees a process that is
    /// shorter than one. Whole CPUs have no such bias. They cost the other processes a little too, so
    /// they are used only where the bias is likely, and never at a rate that others could drive up.
    pub fn choose_whole_cpus(&mut self) {
        let is_bias_likely = self.request.command.is_some() || !self.abilities.features.inherits_reads;
        for event in
            self.plan.events.iter_mut().filter(|_| is_bias_likely && self.abilities.sees_all_switches)
        {
            let has_bounded_rate = match event.rate {
                // A thread's own clock adds up exactly to its running time, as its other states do.
                _ if event.spec.measures_waits() => false,
                Rate::Hertz(_) => !event.spec.is_software() || event.spec.unit() == Unit::Nanoseconds,
                Rate::Period(_) => event.spec.unit() == Unit::Nanoseconds,
                Rate::Unknown | Rate::Counted { .. } => false,
            };
            event.is_filtered = has_bounded_rate && event.scope == Scope::Targets { descendants: true };
        }
    }

    fn settle(&mut self, wanted: &EventRequest) -> Result<Planned> {
        let (request, access) = (self.request, &self.abilities.access);
        let (mut spec, mut scope) = (wanted.spec.clone().for_sampling(), Scope::of(wanted));
        if spec.is_uncore {
            return Err(Status::Unavailable.because(format!(
                "{0} belongs to a whole package, so it can be counted but not sampled: pmctop stat -e {0}",
                spec.base
            )));
        }
        // Permission is checked before existence, so each refusal may hide another.
        let Accepted { spec, cpus } = loop {
            let reach = scope.reach();
            let open = |spec: &Spec, cpu| self.trials.sample(spec, TRIAL_PERIOD, reach, cpu);
            let error = match spec.negotiate(&self.cpus_for(&spec, wanted)?, &self.abilities.online, open) {
                Ok(accepted) => break accepted,
                Err(error) => error,
            };
            match (request.strict, is_denied(&error)) {
                (false, true) if scope == Scope::System => scope = Scope::Own,
                (false, true) if spec.modes == Modes::Both && !spec.needs_kernel() => {
                    spec.modes = Modes::User
                }
                (false, false)
                    if is_absent(&error)
                        && spec.may_fall_back()
                        && (spec.precision == 0 || !access.has_pmu) =>
                {
                    spec = Spec { modes: spec.modes, ..Spec::clock() };
                }
                _ => return Err(access.explain(&error, &spec, reach)),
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
        if let Some((what, level)) = limit {
            self.notify(format!("no privilege: sampling {what}; {}", access.remedy(level)));
        }
        // A period in cycles means nothing to the clock that stands in for them.
        let rate =
            self.rate(&spec, wanted.period.filter(|_| spec.base == wanted.spec.base), request.frequency)?;
        self.check_period(&spec, rate, scope, &cpus)?;
        // Waits are counted in periods, so the period must be known.
        let rate = match rate {
            Rate::Hertz(hertz) if spec.measures_waits() => Rate::Period(1_000_000_000 / hertz),
            _ => rate,
        };
        Ok(Planned {
            is_filtered: false,
            uses_bpf: self.uses_bpf(&spec, wanted.stacks)?,
            name: Spec { modes: wanted.spec.modes, ..spec.clone() }.name(),
            spec,
            requested: vec![wanted.spec.typed.clone()],
            scope,
            cpus,
            rate,
            stacks: wanted.stacks,
            counted: None,
        })
    }

    /// Some drivers have a least period.
    fn check_period(&self, spec: &Spec, rate: Rate, scope: Scope, cpus: &[Cpu]) -> Result<()> {
        let Rate::Period(period @ ..SAFE_PERIOD) = rate else { return Ok(()) };
        let is_refused = |cpus: &Vec<Cpu>| {
            self.trials.sample(spec, period, scope.reach(), self.first_online(cpus)).is_err()
        };
        match !spec.is_software() && spec.by_pmu(cpus).iter().any(is_refused) {
            true => Err(Status::Usage.because(format!(
                "this CPU cannot sample {} at a period of {period}: use -n {SAFE_PERIOD} or more",
                spec.base
            ))),
            false => Ok(()),
        }
    }

    fn uses_bpf(&self, spec: &Spec, stacks: Stacks) -> Result<bool> {
        let is_wanted = self.abilities.has_bpf && stacks == Stacks::Unwound;
        if is_wanted && spec.is_tracepoint() && self.request.sampler == SamplerChoice::Bpf {
            return Err(Status::Unavailable.because(format!(
                "the BPF sampler cannot run on the tracepoint {}: leave out --sampler",
                spec.base
            )));
        }
        Ok(is_wanted && !spec.is_tracepoint())
    }

    fn rate(&self, spec: &Spec, period: Option<u64>, frequency: Option<u64>) -> Result<Rate> {
        let most = self.abilities.access.max_rate;
        match (period, frequency) {
            (Some(period), _) if spec.is_clock() && period < MIN_CLOCK_PERIOD => Err(Status::Usage
                .because(format!("the period of {} is in nanoseconds, and must be {MIN_CLOCK_PERIOD} or more", spec.base))),
            (Some(period), _) => Ok(Rate::Period(period)),
            (None, Some(hertz)) if hertz > most => Err(Status::Usage.because(format!(
                "the kernel allows at most {most} Hz: ask for less, or: sudo sysctl kernel.perf_event_max_sample_rate={hertz}"
            ))),
            (None, Some(hertz)) => Ok(Rate::Hertz(hertz)),
            (None, None) => Ok(Rate::Hertz(DEFAULT_HERTZ.min(MAX_DEFAULT_TOTAL_HERTZ / self.abilities.online.len() as u64).min(most).max(1))),
        }
    }
}
