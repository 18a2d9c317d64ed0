//! How much less work the target gets done while it is recorded.
//!
//! A shared machine's speed wanders by more than that within seconds. So four pairs of workers, three
//! of them under a recorder, take short turns, in changing orders.

use crate::measure::{PYTHON, SAMPLERS, log_slowdown, mean, state};
use crate::support::{Running, Scratch};
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

const ROUNDS: usize = 240;
/// Each comes once in each place, and once after each other.
const ORDERS: [[usize; 4]; 4] = [[0, 1, 3, 2], [1, 2, 0, 3], [2, 3, 1, 0], [3, 0, 2, 1]];
const RECORDERS: [&str; 4] = [
    "",
    "$PMCTOP --sampler bpf -O bpf.log -P cpu-clock -d",
    "$PMCTOP --sampler perf -O perf.log -P cpu-clock -d",
    "perf record -q -N -e cpu-clock -F 997 --call-graph dwarf,32768 -o perf.data",
];

fn speed(pair: &mut Running) -> f64 {
    pair.0.stdin.as_mut().unwrap().write_all(b"..").unwrap();
    let speeds = BufReader::new(pair.0.stdout.as_mut().unwrap()).lines().take(2);
    speeds.map(|speed| speed.unwrap().parse::<f64>().unwrap()).sum()
}

pub fn run() {
    let (scratch, worker) = (Scratch::new(), format!("{PYTHON} $WORKLOADS/mixed.py - <&3"));
    let mut pairs = RECORDERS.map(|recorder| {
        let line = format!("HOME=$PWD exec {recorder} sh -c 'exec 3<&0; {worker} & {worker}; wait'");
        Running::start(scratch.shell(&line).stdin(Stdio::piped()).stdout(Stdio::piped()))
    });
    let mut lost = [Vec::new(), Vec::new(), Vec::new()];
    for order in ORDERS.into_iter().cycle().take(ROUNDS) {
        let mut speeds = [0.0; 4];
        order.into_iter().for_each(|which| speeds[which] = speed(&mut pairs[which]));
        (0..3).for_each(|which| lost[which].push(log_slowdown(speeds[0], speeds[which + 1])));
    }
    let means = lost.map(|lost| mean(&lost));
    for (sampler, (percent, _)) in SAMPLERS.into_iter().zip(means) {
        state(&format!("{sampler}: slowdown of the target: %"), percent, Some(1.5));
    }
    state("  under perf record: %", means[2].0, None);
    state("  standard error of each: points", means.iter().map(|mean| mean.1).fold(0.0, f64::max), None);
}
