//! With few descriptors or little memory, names are still right, or a notice names the limit.

#[macro_use]
mod support;
use support::*;

const RUN: &str = "./libraries 0.004 ./copy*.so";
/// Leaves about 50 descriptors beside those of the events.
const LIMIT: &str = "ulimit -n $((60 + 2 * $(getconf _NPROCESSORS_CONF)))";

fn with_many_libraries() -> Scratch {
    let scratch = Scratch::with("libraries");
    scratch.build("named", "one.so", "-shared -fPIC -DLIBRARY");
    scratch.sh("for n in $(seq 150); do cp one.so copy$n.so; done").ok();
    scratch
}

#[track_caller]
fn assert_all_named(stacks: &Stacks) {
    assert!(stacks.count(";main;enter;hot;") > 400, "{stacks:#?}");
    stacks.assert_none(";main;[unknown];");
    stacks.assert_share("[cut];[unknown];", ..1.0);
}

#[test]
fn more_libraries_than_descriptors_are_all_named() {
    needs!();
    let scratch = with_many_libraries();
    scratch.sh(&format!("{LIMIT}; $PMCTOP -O run.log -P cpu-clock {RUN}")).ok();
    assert_all_named(&scratch.stacks("run.log --no-inline"));
    assert!(!scratch.report("run.log")["notices"].to_string().contains("ulimit"));
}

#[test]
fn a_perf_file_with_more_libraries_than_descriptors_is_all_named() {
    needs!("perf");
    let scratch = with_many_libraries();
    scratch
        .sh(&format!("perf record -q -N -o perf.data -e cpu-clock:u -F 997 --call-graph dwarf,2048 {RUN}"))
        .ok();
    let folded = scratch.sh(&format!("{LIMIT}; $PMCTOP export --format folded --no-inline perf.data")).ok();
    assert_all_named(&Stacks::parse(&folded));
}

#[test]
fn libraries_that_cannot_be_opened_again_give_a_notice_of_the_limit() {
    needs!();
    let scratch = with_many_libraries();
    // The first library is mapped, closed to make room, deleted, and only then sampled.
    let script = "cp one.so first.so; cc -include stdio.h -xc - -xnone ./first.so -Wl,--no-as-needed ./copy*.so -o late";
    let source = "void enter(double); int main() { getchar(); enter(0.1); }";
    scratch.sh(&format!("echo '{source}' | {{ {script}; }}")).ok();
    scratch
        .sh(&format!(
            "{LIMIT}; $PMCTOP -O run.log -d -P cpu-clock sh -c '(sleep 1; rm first.so; echo) | ./late'"
        ))
        .ok();
    let notices = scratch.report("run.log")["notices"].to_string();
    assert!(notices.contains("ulimit -n allows only"), "{notices}");
}

#[test]
fn debug_information_too_large_for_the_memory_limit_gives_a_notice_and_keeps_the_names() {
    needs!("objcopy");
    let scratch = Scratch::with("named");
    scratch.sh("truncate -s 200M large && objcopy --update-section .debug_str=large named").ok();
    scratch.sh("ulimit -d 200000; $PMCTOP -O run.log -P cpu-clock ./named 0.2").ok();
    scratch.stacks("run.log --no-inline").assert_share(";main;enter;hot;", 90.0..);
    let notices = scratch.report("run.log")["notices"].to_string();
    assert!(notices.contains("ulimit -v or -d"), "{notices}");
}
