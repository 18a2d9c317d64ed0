use crate::support::*;
use crate::{assert_split, attached, only};

pub fn build(scratch: &Scratch, go: &str, flags: &str, files: &str) {
    // The standard library takes long to compile, so the cache outlives the test.
    let cache = format!("{}/go-cache", env!("CARGO_TARGET_TMPDIR"));
    let line = format!(
        "cp $WORKLOADS/*.go . && GOCACHE={cache} HOME=$PWD CC=cc {go} build {flags} -o program {files}"
    );
    scratch.sh(&line).ok();
}

fn a_stripped_program_has_its_shares_callers_lines_and_inlined_calls(version: &str) {
    let go = runtime!(version, "go");
    let source = std::fs::read_to_string(workload("split.go")).unwrap();
    let hot_line = source.lines().position(|line| line.ends_with("// the hot line")).unwrap() + 1;
    for flags in [
        "-ldflags='-s -w'",
        "-buildmode=pie -ldflags='-s -w'",
        "-buildmode=pie -ldflags='-s -w -linkmode=external'",
    ] {
        let scratch = Scratch::new();
        build(&scratch, &format!("CGO_ENABLED=1 {go}"), flags, "split.go");
        let paths = [
            ";runtime.main;main.main;main.indexFile;main.(*Index).hashBlock;",
            ";runtime.main;main.main;main.loadConfig;main.parseLine;",
            ";runtime.main;main.main;main.verify;main.checksum;",
        ];
        assert_split(&attached(&scratch, "", "", "./program split 2"), paths);
        scratch.stacks("run.log").assert_share(").hashBlock;main.mix;", 30.0..);
        let hottest = &scratch.report("run.log --by line")["events"][0]["rows"][0];
        assert!(
            hottest["line"].as_str().unwrap().ends_with(&format!("split.go:{hot_line}")),
            "{flags}: {hottest}"
        );
    }
}

for_each!(a_stripped_program_has_its_shares_callers_lines_and_inlined_calls: debian = "system", v1_26 = "go-1.26");

fn stacks_are_whole_through_the_system_stack_the_vdso_and_cgo(version: &str) {
    let go = runtime!(version, "go");
    needs_root!();
    let scratch = Scratch::new();
    build(&scratch, &format!("CGO_ENABLED=1 {go}"), "", "split.go cgo.go");
    for sampler in ["bpf", "perf"] {
        let stacks =
            attached(&scratch, "", &format!("--sampler {sampler} --freq 4000"), "./program switches 3");
        only(&stacks, ";time.now").assert_share(";[cut];", ..3.0);
        only(&stacks, ";main.readClock;").assert_share(";main.main;main.readClock;time.Now;", 85.0..);
        only(&stacks, ";runtime.(*mheap).allocSpan;")
            .assert_share(";runtime.(*mheap).alloc;runtime.systemstack", 50.0..);
        if sampler == "bpf" {
            stacks.assert_share(";[cut];", ..2.0);
            only(&stacks, ";in_c;").assert_share(";main.main;main.callC;", 97.0..);
            only(&stacks, ";runtime.copystack;").assert_share(";main.recurse;runtime.morestack", 80.0..);
        }
    }
}

for_each!(stacks_are_whole_through_the_system_stack_the_vdso_and_cgo: debian = "system", v1_26 = "go-1.26");
