//! The share of stacks that reach their thread's entry point.

use crate::measure::{SAMPLERS, at_least};
use crate::support::Scratch;

const BUILD: &str = concat!(
    "-l 60 sh -c 'rm -rf target; exec cargo build -q --offline --target-dir target --manifest-path \"",
    env!("CARGO_MANIFEST_DIR"),
    "/Cargo.toml\"'"
);
const WORKLOADS: [(&str, &str); 4] = [
    ("in the first minute of a cargo build", BUILD),
    ("in rustc -O", "rustc -O -C codegen-units=1 --edition 2021 $WORKLOADS/generic.rs"),
    ("under a 600 KiB frame", "./stacks untouched 2"),
    ("1,500 frames deep", "./stacks deep 2 1500"),
];

pub fn run() {
    let scratch = Scratch::with("stacks");
    for sampler in SAMPLERS {
        for (what, command) in WORKLOADS {
            scratch.pmctop(&format!("--sampler {sampler} -O run.log -d -P cpu-clock {command}")).ok();
            let report = scratch.report("run.log --by comm");
            let [samples, cut] = ["samples", "cut"].map(|key| report["events"][0][key].as_f64().unwrap());
            at_least(&format!("{sampler}: whole stacks {what}: %"), 100.0 - 100.0 * cut / samples, 99.0);
        }
    }
}
