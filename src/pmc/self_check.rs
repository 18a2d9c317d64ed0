//! Measures a loop whose counts are known, to show that a PMU and our way of asking it are right.

use super::{Modes, Pmu, Spec, Sysfs, parse_list};
use crate::model::Cpu;
use perf_event::SampleFlag;
use perf_event_open_sys::bindings::PERF_RECORD_SAMPLE;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::ops::{Range, RangeInclusive};
use std::{arch::asm, io};

const ROUNDS: u64 = 100_000_000;
const PERIOD: u64 = 4_000_037;
/// Interrupts add a few events. A counter that took turns is an estimate.
const TOLERANCE: f64 = 0.002;
const ESTIMATE_TOLERANCE: f64 = 0.1;
/// A sample lands a few instructions late, which in this loop is still inside it.
const LEAST_IN_LOOP: f64 = 0.9;

/// What a round of the loop has of each. Only one of the vendors' names exists on a CPU.
const KNOWN: [(&str, RangeInclusive<f64>); 7] = [
    ("instructions", 2.0..=2.0),
    ("inst_retired.any_p", 2.0..=2.0),
    ("ex_ret_instr", 2.0..=2.0),
    ("inst_retired", 2.0..=2.0),
    ("branches", 1.0..=1.0),
    ("branch-misses", 0.0..=0.01),
    ("cycles", 0.1..=8.0),
];

pub struct Check {
    pub subject: String,
    pub has_passed: bool,
    pub finding: String,
}

/// Two instructions a round, of which one is a branch. Returns where they are.
fn run_loop() -> Range<u64> {
    let (start, end);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it touches only the registers that it names, and the flags.
    unsafe {
        asm!("lea {start}, [rip + 2f]", "lea {end}, [rip + 3f]", "2: dec {left}", "jnz 2b", "3:",
            start = out(reg) start, end = out(reg) end, left = inout(reg) ROUNDS => _, options(nostack));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: it touches only the registers that it names, and the flags.
    unsafe {
        asm!("adr {start}, 2f", "adr {end}, 3f", "2: subs {left}, {left}, #1", "b.ne 2b", "3:",
            start = out(reg) start, end = out(reg) end, left = inout(reg) ROUNDS => _, options(nostack));
    }
    start..end
}

/// In the form that the CPU takes, if it has the event.
fn event(name: &str, cpu: Cpu, sysfs: &Sysfs) -> Option<Spec> {
    let spec = Spec { modes: Modes::User, ..parse_list(name, sysfs).ok()?.pop()? };
    spec.negotiate(&[cpu], &[cpu], |spec, cpu| spec.on(cpu)?.build().map(drop))
        .ok()
        .map(|accepted| accepted.spec)
}

fn count(spec: &Spec, cpu: Cpu, each_round: &RangeInclusive<f64>) -> io::Result<(bool, String)> {
    let mut counter = spec.on(cpu)?.build()?;
    counter.enable()?;
    run_loop();
    counter.disable()?;
    let data = counter.read_full()?;
    let (enabled, running) =
        (data.time_enabled().unwrap_or_default(), data.time_running().unwrap_or_default());
    if running.is_zero() {
        return Ok((false, "never had a counter: does another program hold them all?".to_owned()));
    }
    let tolerance = if running < enabled { ESTIMATE_TOLERANCE } else { TOLERANCE };
    let measured = data.count() as f64 * enabled.div_duration_f64(running) / ROUNDS as f64;
    let (least, most) = (*each_round.start(), *each_round.end());
    let expected = if least == most { least.to_string() } else { format!("{least} to {most}") };
    let has_passed = (least * (1.0 - tolerance)..=most * (1.0 + tolerance)).contains(&measured);
    Ok((has_passed, format!("{measured:.4} in each round of a loop that has {expected}")))
}

fn sample(spec: &Spec, cpu: Cpu) -> io::Result<(bool, String)> {
    let mut ring = spec.on(cpu)?.sample(SampleFlag::IP).sample_period(PERIOD).build()?.sampled(16 << 10)?;
    ring.enable()?;
    let code = run_loop();
    ring.disable()?;
    let (mut samples, mut in_loop, expected) = (0u64, 0u64, 2 * ROUNDS / PERIOD);
    while let Some(record) = ring.next_record() {
        let address = record.to_contiguous().first_chunk().copied().map(u64::from_ne_bytes);
        if let (PERF_RECORD_SAMPLE, Some(address)) = (record.ty(), address) {
            (samples, in_loop) = (samples + 1, in_loop + u64::from(code.contains(&address)));
        }
    }
    let has_passed = samples.abs_diff(expected) <= 2 && in_loop as f64 >= LEAST_IN_LOOP * samples as f64;
    Ok((has_passed, format!("{samples} samples where {expected} are due, {in_loop} of them in the loop")))
}

/// Runs on one of the PMU's CPUs, in a thread of its own.
pub fn check(pmu: &Pmu, sysfs: &Sysfs) -> io::Result<Vec<Check>> {
    let allowed = sched_getaffinity(None)?;
    let cpus = pmu.cpus.clone().or(sysfs.online_cpus()).unwrap_or_default();
    let is_allowed = |cpu: &Cpu| (cpu.0 as usize) < CpuSet::MAX_CPU && allowed.is_set(cpu.0 as usize);
    let cpu =
        cpus.into_iter().find(is_allowed).ok_or(io::Error::other("pmctop may run on none of its CPUs"))?;
    let run = || {
        let mut only = CpuSet::new();
        only.set(cpu.0 as usize);
        sched_setaffinity(None, &only)?;
        let instructions =
            event("instructions", cpu, sysfs).ok_or(io::Error::other("it does not count instructions"))?;
        let counted = KNOWN.iter().filter_map(|(name, each_round)| {
            Some((name.to_string(), count(&event(name, cpu, sysfs)?, cpu, each_round)))
        });
        let check = |(subject, outcome): (String, io::Result<_>)| {
            let (has_passed, finding) =
                outcome.unwrap_or_else(|error| (false, crate::failure::describe(&error)));
            Check { subject, has_passed, finding }
        };
        Ok(counted.chain([("sampling".to_owned(), sample(&instructions, cpu))]).map(check).collect())
    };
    std::thread::scope(|scope| scope.spawn(run).join().expect("the checks do not panic"))
}
