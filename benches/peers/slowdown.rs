//! How much less work the target gets done while it is recorded.
//!
//! A shared machine's speed wanders by more than that within seconds. So three pairs of workers, two
//! of them under a recorder, take short turns, in every order.

use crate::measure::{PYTHON, state};
use crate::support::{Running, Scratch};
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

const ROUNDS: usize = 180;
const ORDERS: [[usize; 3]; 6] = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
const RECORDERS: [&str; 3] = [
    "",
    "$PMCTOP -O run.log -d -P cpu-clock",
    "perf record -q -N -e cpu-clock -F 997 --call-graph dwarf,32768 -o perf.data",
];

fn speed(pair: &mut Running) -> f64 {
    pair.0.stdin.as_mut().unwrap().write_all(b"..").unwrap();
    let speeds = BufReader::new(pair.0.stdout.as_mut().unwrap()).lines().take(2);
    speeds.map(|speed| speed.unwrap().parse::<f64>().unwrap()).sum()
}

/// With its standard error.
fn mean(values: &[f64]) -> (f64, f64) {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    (mean, values.iter().map(|value| (value - mean).powi(2)).sum::<f64>().sqrt() / count)
}

pub fn run() {
    let (scratch, worker) = (Scratch::new(), format!("{PYTHON} $WORKLOADS/mixed.py - <&3"));
    let mut pairs = RECORDERS.map(|recorder| {
        let line = format!("HOME=$PWD exec {recorder} sh -c 'exec 3<&0; {worker} & {worker}; wait'");
        Running::start(scratch.shell(&line).stdin(Stdio::piped()).stdout(Stdio::piped()))
    });
    let mut lost = [Vec::new(), Vec::new()];
    for order in ORDERS.into_iter().cycle().take(ROUNDS) {
        let mut speeds = [0.0; 3];
        order.into_iter().for_each(|which| speeds[which] = speed(&mut pairs[which]));
        (0..2).for_each(|which| lost[which].push(100.0 * (speeds[0] / speeds[which + 1]).ln()));
    }
    let [(ours, our_error), (theirs, their_error)] = lost.map(|lost| mean(&lost));
    state("slowdown of the target, against perf record's: %", ours, Some(theirs));
    state("  standard error of each: points", our_error.max(their_error), None);
}
