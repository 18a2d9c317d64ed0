//! Python's frames, beside py-spy: what top costs, and whether the two agree on a real program.

use crate::measure::{PYTHON, SAMPLERS, compare, median, state};
use crate::support::{Running, Scratch, Stacks, has};
use crate::top::{PERF_TOP, watch};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

const ROUNDS: usize = 3;
/// The last version that comes with 2to3.
const REAL_PYTHON: &str = "/var/tmp/pmctop-runtimes/python-3.12";

fn cost(scratch: &Scratch) {
    let busy = Running::start(&mut scratch.shell(&format!("exec {PYTHON} $WORKLOADS/mixed.py 3600")));
    std::thread::sleep(Duration::from_secs(1));
    let pid = busy.pid();
    let [bpf, perf] =
        SAMPLERS.map(|sampler| format!("$PMCTOP --sampler {sampler} -P cpu-clock --freq 997 -t {pid}"));
    let tops = [
        (bpf, "[python]"),
        (perf, "[python]"),
        (format!("py-spy top --nonblocking --rate 997 --pid {pid}"), "mixed.py"),
        (format!("{PERF_TOP} -p {pid}"), "python3"),
    ];
    let round = |_| tops.each_ref().map(|(command, row)| watch(scratch, command, row)[0]);
    let runs: Vec<_> = (0..ROUNDS).map(round).collect();
    let seconds = |top: usize| median(runs.iter().map(|run| run[top]));
    for (top, sampler) in SAMPLERS.into_iter().enumerate() {
        compare(
            &format!("{sampler}: top on Python, against py-spy: CPU, s"),
            seconds(top),
            seconds(2),
            Some(1.0),
        );
        compare("  against perf top", seconds(top), seconds(3), Some(0.4));
    }
}

/// Innermost first. py-spy adds the file to a name, and pmctop the class.
fn functions(stack: &str) -> impl Iterator<Item = &str> {
    stack.rsplit(';').filter_map(|frame| frame.split(" (").next()?.rsplit('.').next())
}

/// In percent, by the innermost function that is `known`.
fn shares<'a>(stacks: &'a Stacks, known: &BTreeSet<&str>) -> BTreeMap<&'a str, f64> {
    let (mut shares, total) = (BTreeMap::new(), stacks.total() as f64);
    for (stack, count) in &stacks.0 {
        let function = functions(stack).find(|function| known.contains(function)).unwrap_or_default();
        *shares.entry(function).or_default() += 100.0 * *count as f64 / total;
    }
    shares
}

/// Both watch the same process at once. py-spy has its default rate: at 300 Hz it overweights deep stacks.
fn agreement(scratch: &Scratch, sampler: &str) {
    let line =
        format!("exec {REAL_PYTHON}/bin/python -m lib2to3 {REAL_PYTHON}/lib/python3.12 >/dev/null 2>&1");
    let target = Running::start(&mut scratch.shell(&line));
    std::thread::sleep(Duration::from_secs(2));
    let pid = target.pid();
    let peer = format!("py-spy record --format raw --duration 40 --pid {pid} -o peer");
    scratch
        .sh(&format!(
            "{peer} & $PMCTOP --sampler {sampler} -P cpu-clock -t {pid} -l 40 -O run.log && wait $!"
        ))
        .ok();
    let (ours, theirs) = (scratch.stacks("run.log"), Stacks::parse(&scratch.sh("cat peer").ok()));
    let known = theirs.0.iter().flat_map(|(stack, _)| functions(stack)).collect();
    let (ours, mut theirs) = (shares(&ours, &known), Vec::from_iter(shares(&theirs, &known)));
    theirs.sort_by(|a, b| b.1.total_cmp(&a.1));
    let gaps =
        theirs[..10].iter().map(|(function, share)| (ours.get(function).unwrap_or(&0.0) - share).abs());
    state(
        &format!("{sampler}: 2to3, widest gap in py-spy's top ten: points"),
        gaps.fold(0.0, f64::max),
        Some(3.0),
    );
}

pub fn run() {
    assert!(has("py-spy"), "py-spy is not installed");
    assert!(std::path::Path::new(REAL_PYTHON).exists(), "run tests/runtimes/install");
    let scratch = Scratch::new();
    cost(&scratch);
    SAMPLERS.into_iter().for_each(|sampler| agreement(&scratch, sampler));
}
