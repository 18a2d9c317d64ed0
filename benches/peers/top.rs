//! Live top on a terminal, beside `perf top`.

use crate::measure::{SAMPLERS, compare, cpu_seconds, median, work};
use crate::support::{Running, Scratch, mebibytes, pty::Pty};
use std::time::{Duration, Instant};

const LENGTH: Duration = Duration::from_secs(15);
const ROUNDS: usize = 5;
pub const PERF_TOP: &str = "perf top -e cpu-clock -F 997 --no-children --call-graph dwarf,16384";
const TOPS: [&str; 3] = [
    "$PMCTOP --native --sampler bpf -S cpu-clock --freq 997",
    "$PMCTOP --native --sampler perf -S cpu-clock --freq 997",
    PERF_TOP,
];

/// CPU seconds, peak MiB, and seconds to the first rows.
pub fn watch(scratch: &Scratch, command: &str, row: &str) -> [f64; 3] {
    let (start, used) = (Instant::now(), cpu_seconds(libc::RUSAGE_CHILDREN));
    let mut top = Pty::run(scratch, &format!("TERM=xterm HOME=$PWD exec {command}"));
    top.sees(row);
    let first_rows = start.elapsed();
    top.after(LENGTH - first_rows);
    let peak = mebibytes(top.pid().as_raw_pid(), "VmHWM");
    top.press(if command.starts_with("py-spy") { "\x03" } else { "q" }).exit_status();
    [cpu_seconds(libc::RUSAGE_CHILDREN) - used, peak, first_rows.as_secs_f64()]
}

pub fn run() {
    let scratch = Scratch::new();
    let _busy = Running::start(&mut scratch.shell(&work(3600.0)));
    std::thread::sleep(Duration::from_secs(1));
    let runs: Vec<_> = (0..ROUNDS).map(|_| TOPS.map(|command| watch(&scratch, command, "python3"))).collect();
    let figure = |top: usize, figure: usize| median(runs.iter().map(|run| run[top][figure]));
    for (top, sampler) in SAMPLERS.into_iter().enumerate() {
        let what = format!("{sampler}: top for 15 s, against perf top: CPU, s");
        compare(&what, figure(top, 0), figure(2, 0), Some(0.25));
        compare("  peak memory, MiB", figure(top, 1), figure(2, 1), Some(1.0 / 3.0));
        compare("  time to the first rows, s", figure(top, 2), figure(2, 2), Some(0.5));
    }
}
