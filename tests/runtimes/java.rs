use crate::support::*;
use crate::{assert_split, attached, of_busiest_thread, only};

pub fn compiled(java: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.sh(&format!("{java}c -d . $WORKLOADS/Split.java")).ok();
    scratch
}

const PATHS: [&str; 3] = [
    ";Split.main;Split.indexFile;Split$Index.hashBlock;",
    ";Split.main;Split.loadConfig;Split.parseLine;",
    ";Split.main;Split.verify;Split.checksum;",
];

fn compiled_and_interpreted_methods_have_their_shares_callers_and_lines(version: &str) {
    let java = runtime!(version, "java");
    let source = std::fs::read_to_string(workload("Split.java")).unwrap();
    let hot_line = source.lines().position(|line| line.ends_with("// the hot line")).unwrap() + 1;
    let scratch = compiled(&java);
    let exact = "-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints";
    for (user, flags) in [(String::new(), ""), (scratch.as_a_user(), "-Xint"), (String::new(), exact)] {
        attached(&scratch, &user, "", &format!("{java} {flags} Split split 2"));
        assert_split(&of_busiest_thread(&scratch, "--no-inline"), PATHS);
        if !flags.is_empty() {
            of_busiest_thread(&scratch, "").assert_share(".hashBlock;Split.mix;", 40.0..);
            let hottest = &scratch.report("run.log --by line")["events"][0]["rows"][0];
            assert_eq!(hottest["line"], format!("Split.java:{hot_line}"), "{flags}");
        }
    }
}

for_each!(compiled_and_interpreted_methods_have_their_shares_callers_and_lines: v17 = "openjdk-17", v21 = "openjdk-21", v25 = "openjdk-25");

fn stacks_are_whole_through_prologues_stubs_and_deoptimisation(version: &str) {
    let java = runtime!(version, "java");
    let scratch = compiled(&java);
    attached(&scratch, "", "", &format!("{java} Split calls 3"));
    let stacks = of_busiest_thread(&scratch, "");
    stacks.assert_share(";[cut];", ..3.0);
    stacks.assert_share(";Split.main;Split.calls;", 93.0..);
    only(&stacks, ";Split.fibonacci;").assert_share(";Split.calls;Split.fibonacci;", 98.0..);
    attached(&scratch, "", "", &format!("{java} Split powers 1"));
    of_busiest_thread(&scratch, "").assert_share(";Split.main;Split.powers;", 93.0..);
}

for_each!(stacks_are_whole_through_prologues_stubs_and_deoptimisation: v17 = "openjdk-17", v21 = "openjdk-21", v25 = "openjdk-25");

fn unloaded_code_never_lends_its_name(version: &str) {
    let java = runtime!(version, "java");
    let scratch = compiled(&java);
    let stacks = attached(&scratch, "", "", &format!("{java} Split unload 4"));
    // Without the checks, a quarter is wrong. With them, only code that was freed before it was ever seen is.
    stacks.assert_share(";Split.first;Split$Omega.run;", ..0.5);
    stacks.assert_share(";Split.second;Split$Alpha.run;", ..0.5);
    stacks.assert_share(";Split.first;Split$Alpha.run;", 10.0..);
    stacks.assert_share(";Split.second;Split$Omega.run;", 10.0..);
}

for_each!(unloaded_code_never_lends_its_name: v17 = "openjdk-17", v25 = "openjdk-25");

#[test]
fn a_sleeping_method_has_its_waiting_time() {
    let java = runtime!("openjdk-21", "java");
    let scratch = compiled(&java);
    let stacks = scratch.record(&format!("--wall {java} Split sleep 1 </dev/null"));
    only(&stacks, ";Split.nap;").assert_share(";Split.main;Split.nap;java.lang.Thread.sleep;", 95.0..);
}
