//! How much less work the target gets done while it is recorded.

use crate::measure::{median, quantile, state, work};
use crate::support::Scratch;

const ROUNDS: usize = 41;
const RECORDERS: [&str; 3] = [
    "",
    "$PMCTOP -O run.log -d -P cpu-clock",
    "perf record -N -e cpu-clock -F 997 --call-graph dwarf,32768 -o perf.data",
];

pub fn run() {
    let scratch = Scratch::new();
    let turns_a_second = |recorder: &str| -> f64 {
        let rates = scratch.sh(&format!("HOME=$PWD {recorder} {} && rm -f perf.data", work(2.0))).ok();
        rates.lines().map(|rate| rate.parse::<f64>().unwrap()).sum()
    };
    let rounds: Vec<_> = (0..ROUNDS).map(|_| RECORDERS.map(turns_a_second)).collect();
    let lost = |which: usize| rounds.iter().map(move |rates| 100.0 * (1.0 - rates[which] / rates[0]));
    state("slowdown of the target, against perf record's: %", median(lost(1)), Some(median(lost(2))));
    let spread = |which| quantile(lost(which).collect(), 0.75) - quantile(lost(which).collect(), 0.25);
    state("  noise: interquartile range of the rounds, points", spread(1).max(spread(2)), None);
}
