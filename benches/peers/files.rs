//! Reading perf.data, and the size of a log.

use crate::measure::{Spent, compare, in_turns, state, work};
use crate::support::{Scratch, has};

const READERS: [&str; 3] = [
    "$PMCTOP export --no-inline perf.data",
    "perf report -i perf.data --stdio -g folded,0,caller,count --no-inline --no-children",
    "samply import --save-only -o profile.json.gz perf.data",
];

fn samples(scratch: &Scratch, file: &str) -> f64 {
    scratch.report(&format!("{file} --by comm"))["events"][0]["samples"].as_f64().unwrap()
}

fn perf_record(scratch: &Scratch, flags: &str, seconds: f64) -> f64 {
    scratch.sh(&format!("HOME=$PWD perf record -e cpu-clock {flags} -o perf.data {}", work(seconds))).ok();
    samples(scratch, "perf.data")
}

/// Each reader on a recording of ten seconds, and ours on one with `tenfold` flags and length too.
fn read(what: &str, flags: &str, tenfold: (&str, f64), most: [Option<f64>; 2]) {
    assert!(has("samply"), "samply is not installed");
    let scratch = Scratch::new();
    let count = perf_record(&scratch, flags, 10.0);
    let [ours, perf, samply] = in_turns(&scratch, 7, READERS);
    compare(&format!("folding {count} {what}, against perf: s"), ours.seconds, perf.seconds, most[0]);
    compare("  against samply: s", ours.seconds, samply.seconds, most[1]);
    compare("  peak memory, against perf: MiB", ours.peak_mebibytes, perf.peak_mebibytes, None);
    let growth = perf_record(&scratch, tenfold.0, tenfold.1) / count;
    let [Spent { seconds, peak_mebibytes }] = in_turns(&scratch, 3, [READERS[0]]);
    compare(
        &format!("  {growth:.1} times as many, against the above: s"),
        seconds,
        ours.seconds,
        Some(growth),
    );
    compare("  their peak memory, against the above: MiB", peak_mebibytes, ours.peak_mebibytes, None);
}

pub fn frame_pointer_chains() {
    let flags = "-g -F 25000";
    read("frame-pointer chains", flags, (flags, 100.0), [Some(1.0 / 6.0), None]);
}

pub fn stack_dumps() {
    let flags = "--call-graph dwarf -F 1000";
    read("stack dumps", flags, (flags, 100.0), [Some(1.0 / 12.0), Some(0.5)]);
}

pub fn log_size() {
    let scratch = Scratch::new();
    let bytes = |file| std::fs::metadata(scratch.path(file)).unwrap().len() as f64;
    let [whole, shorter] = [16_384, 8192].map(|copied| {
        let count = perf_record(&scratch, &format!("-z --call-graph dwarf,{copied} -F 997"), 10.0);
        bytes("perf.data") / count
    });
    let record = |seconds| {
        scratch.pmctop(&format!("-O run.log -d -P cpu-clock {}", work(seconds))).ok();
        let count = samples(&scratch, "run.log");
        (count, bytes("run.log") / count)
    };
    let (count, each) = record(10.0);
    let what = format!("log of {count} stacks, against perf record -z: B/sample");
    compare(&what, each, whole, Some(1.0 / 25.0));
    compare("  against its default copy, of 8 KiB and not 16", each, shorter, None);
    let (count, larger) = record(100.0);
    state(&format!("  of {count} stacks: B/sample"), larger, Some(each));
}
