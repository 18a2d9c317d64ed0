//! The work, the clocks, and the table.

use crate::support::{Running, Scratch};
use std::process::Stdio;
use std::time::Instant;

pub const PYTHON: &str = "/usr/bin/python3";

pub const SAMPLERS: [&str; 2] = ["bpf", "perf"];

/// A command: two Python processes, each of which uses so much CPU time.
pub fn work(seconds: f64) -> String {
    let one = format!("{PYTHON} $WORKLOADS/mixed.py {seconds}");
    format!("sh -c '{one} & {one}; wait'")
}

pub fn quantile(mut values: Vec<f64>, at: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * at).round() as usize]
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values.into_iter().collect(), 0.5)
}

/// With its standard error.
pub fn mean(values: &[f64]) -> (f64, f64) {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    (mean, values.iter().map(|value| (value - mean).powi(2)).sum::<f64>().sqrt() / count)
}

fn empty_usage() -> libc::rusage {
    // SAFETY: the structure holds only integers.
    unsafe { std::mem::zeroed() }
}

/// That of `RUSAGE_SELF`, or of the `RUSAGE_CHILDREN` that have been waited for.
pub fn cpu_seconds(who: libc::c_int) -> f64 {
    let mut usage = empty_usage();
    // SAFETY: the pointer is to a structure of the right type.
    assert_eq!(unsafe { libc::getrusage(who, &mut usage) }, 0);
    [usage.ru_utime, usage.ru_stime].iter().map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6).sum()
}

#[derive(Clone, Copy)]
pub struct Spent {
    pub seconds: f64,
    pub peak_mebibytes: f64,
}

fn once(scratch: &Scratch, line: &str) -> Spent {
    let start = Instant::now();
    let mut command = scratch.shell(&format!("HOME=$PWD exec {line} 2>errors"));
    let running = Running::start(command.stdout(Stdio::null()));
    let (mut status, mut usage) = (0, empty_usage());
    // SAFETY: the pointers are to values of the right types.
    unsafe { libc::wait4(running.pid() as i32, &mut status, 0, &mut usage) };
    let seconds = start.elapsed().as_secs_f64();
    assert_eq!(status, 0, "{line}: {}", scratch.sh("cat errors").out);
    Spent { seconds, peak_mebibytes: usage.ru_maxrss as f64 / 1024.0 }
}

/// The medians of commands that take turns, so that a slow spell of the machine falls on all.
pub fn in_turns<const N: usize>(scratch: &Scratch, rounds: usize, lines: [&str; N]) -> [Spent; N] {
    let runs: Vec<_> = (0..rounds).map(|_| lines.map(|line| once(scratch, line))).collect();
    std::array::from_fn(|which| Spent {
        seconds: median(runs.iter().map(|run| run[which].seconds)),
        peak_mebibytes: median(runs.iter().map(|run| run[which].peak_mebibytes)),
    })
}

/// A hundred times the logarithm of the ratio of two speeds. Averaging plain ratios would turn noise into a gain.
pub fn log_slowdown(alone: f64, recorded: f64) -> f64 {
    100.0 * (alone / recorded).ln()
}

pub fn heading() {
    println!("{:<58}{:>10}{:>10}{:>8}{:>8}", "MEASURE", "PMCTOP", "PEER", "RATIO", "AT MOST");
}

fn verdict(value: f64, most: Option<f64>) -> String {
    most.map_or(String::new(), |most| {
        format!("{most:>8.3}  {}", if value <= most { "met" } else { "MISSED" })
    })
}

pub fn compare(what: &str, ours: f64, theirs: f64, most: Option<f64>) {
    println!("{what:<58}{ours:>10.3}{theirs:>10.3}{:>8.3}{}", ours / theirs, verdict(ours / theirs, most));
}

/// For a share that should be high.
pub fn at_least(what: &str, ours: f64, least: f64) {
    let verdict = if ours >= least { "met" } else { "MISSED" };
    println!("{what:<58}{ours:>10.3}{:>18}{least:>8.3}  {verdict} (at least)", "");
}

pub fn state(what: &str, ours: f64, most: Option<f64>) {
    println!("{what:<58}{ours:>10.3}{:>18}{}", "", verdict(ours, most));
}
