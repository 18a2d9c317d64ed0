//! Inclusive cost, callers and callees, in `report` and `diff`.

#[macro_use]
mod support;
mod made_up;
use made_up::*;
use serde_json::{Value, json};
use support::*;

/// Each row of the clock as `KEYS SELF TOTAL`.
fn rows(scratch: &Scratch, flags: &str) -> Vec<String> {
    let csv = scratch.pmctop(&format!("report run.log --event cpu-clock --format csv {flags}")).ok();
    let row = |line: &str| match line.split(',').collect::<Vec<_>>()[..] {
        [_, ref keys @ .., own, _, total, _] => format!("{} {own} {total}", keys.join(" ")),
        _ => panic!("{csv}"),
    };
    csv.lines().skip(1).map(row).collect()
}

#[test]
fn a_sample_counts_once_in_a_row_by_any_keys() {
    let scratch = demo().saved();
    let by = |keys| rows(&scratch, &format!("--inclusive --by {keys}"));
    assert_eq!(by("symbol")[..3], ["main 0 8", "hash_block 6 6", "index_file 0 5"]);
    assert_eq!(by("symbol --inline")[..3], ["main 0 8", "hash_block 0 6", "mix 6 6"]);
    assert_eq!(by("image"), ["demo 6 8", "libc.so.6 1 3", "[kernel] 2 2", "[unknown] 1 1"]);
    assert_eq!(by("comm"), ["demo 5 5", "worker 3 3", "other 2 2"]);
    assert_eq!(by("tid,symbol --tid 11"), ["11 main 0 3", "11 hash_block 3 3", "11 index_file 0 2"]);
    let lines = ["/src/demo.c:25 0 3", "/src/demo.c:5 0 3", "/src/mix.h:3 3 3", "/src/demo.c:15 0 2"];
    assert_eq!(by("line --inline --tid 11"), lines);
}

#[test]
fn a_call_counts_once_in_a_sample() {
    let mut log = demo();
    log.samples(1, CLOCK, 0, (10, "demo"), &[MAIN, INDEX, INDEX, INDEX]);
    let scratch = log.saved();
    let list = |flags| rows(&scratch, &format!("--by symbol {flags}"));
    assert_eq!(list("--callers index_file"), ["main 0 6", "index_file 1 3"]);
    assert_eq!(list("--callees index_file"), ["hash_block 5 5", "index_file 1 3"]);
    assert_eq!(list("--callers mix --inline"), ["hash_block 6 6"]);
    assert!(list("--callers main").is_empty());
}

#[test]
fn the_tables_keep_their_layouts() {
    let commands = [
        "report run.log --inclusive --threshold 15",
        "report run.log --callees main",
        "report run.log --callers hash_block --by line --event cpu-clock --format json",
        "diff run.log run.log --inclusive --event page-faults",
        "diff run.log run.log --inclusive --event page-faults --format csv",
    ];
    assert_snapshot("reports_inclusive", &transcript(&demo().saved(), &commands));
}

#[test]
fn a_name_needs_no_path_or_arguments_and_a_miss_lists_candidates() {
    let mut log = Log::new();
    let names =
        ["a::Tree<int>::insert", "a::Tree<long>::insert", "<b::Map<u8> as c::D>::get", "b::forget", "main"];
    for (name, start) in names.into_iter().zip((0x40_1100..).step_by(0x100)) {
        log.samples(1, CLOCK, 0, (10, "demo"), &[MAIN, Code("/lib/x.so", name, start)]);
    }
    let scratch = log.saved();
    for (typed, at) in
        [("get", 2), ("Map::get", 2), ("…Map<…>::get", 2), ("Tree<long>::insert", 1), ("main@x.so", 4)]
    {
        let report = scratch.report(&format!("run.log --callers '{typed}'"));
        assert_eq!(report["events"][0]["callers_of"]["symbol"], names[at]);
    }
    let fails =
        |typed, cause| scratch.pmctop(&format!("report run.log --callees '{typed}'")).fails(64, cause);
    fails(
        "insert",
        "2 functions; name one of these:\n  a::Tree<int>::insert@x.so\n  a::Tree<long>::insert@x.so\n",
    );
    fails("main", "\n  main@demo\n  main@x.so\n");
    fails("Tree<char>::insert", "no sample has");
    fails("FORG", "these:\n  b::forget@x.so\n");
}

#[test]
fn a_name_can_choose_one_of_two_binaries_of_one_name() {
    let mut log = Log::new();
    for (count, path) in [(1, "/old/app"), (2, "/newer/app")] {
        log.samples(count, CLOCK, 0, (10, "demo"), &[MAIN, Code(path, "calm", 0x40_1100)]);
    }
    let scratch = log.saved();
    for (typed, samples) in [("calm", 3), ("calm@app", 3), ("calm@old/app", 1), ("calm@newer/app", 2)] {
        let report = scratch.report(&format!("run.log --callers {typed}"));
        assert_eq!(report["events"][0]["callers_of"]["samples"], samples, "{typed}");
    }
}

#[test]
fn a_filter_applies_to_the_baseline_too() {
    let frame = demo().saved().pmctop("-T -R run.log --baseline run.log --comm worker").ok();
    assert!(frame.contains("hash_block") && !frame.contains("do_fault") && frame.contains("+0.0"), "{frame}");
}

#[test]
fn diff_finds_a_regression_that_is_spread_over_callees_across_renamed_files() {
    let scratch = Scratch::new();
    for (name, [program, library], each) in [("a", ["/p1", "/l1"], 10), ("b", ["/p2", "/l2"], 15)] {
        let mut log = Log::new();
        // Both files have a `load`, and those become one row.
        let callers = [Code(program, "load", 0x40_1000), Code(library, "load", 0x40_1000)];
        for leaf in 0..40 {
            let leaf = Code(format!("{library}.{leaf}").leak(), format!("step{leaf}").leak(), 0x40_1100);
            log.samples(each, CLOCK, 0, (10, "demo"), &[callers[0], callers[1], leaf]);
        }
        log.samples(400, CLOCK, 0, (10, "demo"), &[Code(program, "rest", 0x40_1100)]);
        log.save(&scratch, name);
    }
    let rows = |flags| {
        let text = scratch.pmctop(&format!("diff a b --sort cost --format json {flags}")).ok();
        serde_json::from_str::<Value>(&text).unwrap()["events"][0]["rows"].as_array().unwrap().clone()
    };
    assert!(rows("").iter().all(|row| row["cost_is_noise"] == true));
    let top = &rows("--inclusive")[0];
    assert!(top["symbol"] == "load" && top["cost_is_noise"] == false && top["share_change"] == 10.0, "{top}");
    assert_eq!(
        top["after"],
        json!({"samples": 0, "period": 0, "total_samples": 600, "total_period": 600_000_000})
    );
}

#[test]
fn totals_agree_with_perf_report_and_with_top() {
    needs!("perf");
    let scratch = Scratch::new();
    scratch.build("split", "split", "-O1 -fno-omit-frame-pointer");
    scratch.sh("perf record -N -g -e cpu-clock:u -F 997 -o perf.data ./split 0.3").ok();
    let theirs = scratch.sh("perf report -i perf.data --stdio -q --children -g none --sort symbol").ok();
    let ours = scratch.pmctop("report perf.data --inclusive").ok();
    let top = scratch.pmctop("-T -R perf.data").ok();
    let share = |table: &str, name, at| {
        let mut rows =
            table.lines().map(|line| Vec::from_iter(line.split([' ', '%']).filter(|word| !word.is_empty())));
        rows.find(|words| words.contains(&name)).map(|words| column(at)(&words)).expect(table)
    };
    for name in LEAVES.into_iter().chain(["main"]) {
        assert_near(share(&ours, name, 2), share(&theirs, name, 0), 0.011, (name, &ours, &theirs));
    }
    LEAVES.into_iter().for_each(|name| assert_near(share(&ours, name, 2), share(&top, name, 1), 0.06, name));
}
