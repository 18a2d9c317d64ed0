//! Live sampling of workloads with known answers.

#[macro_use]
mod support;
use support::*;

#[test]
fn a_60_30_10_workload_reads_as_such_under_the_right_callers() {
    needs!();
    let stacks = Scratch::with("split").record("./split 1.5");
    stacks.assert_split();
    stacks.assert_share(";split;_start;", 99.0..);
}
