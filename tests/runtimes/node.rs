use crate::support::*;
use crate::{assert_split, attached, of_busiest_thread, only};

const PATHS: [&str; 3] =
    [";main;indexFile;hashBlock;", ";main;loadConfig;parseLine;", ";main;verify;checksum;"];

fn each_tier_has_its_shares_callers_and_lines(version: &str) {
    let node = runtime!(version, "node");
    let source = std::fs::read_to_string(workload("split.js")).unwrap();
    let hot_line = source.lines().position(|line| line.ends_with("// the hot line")).unwrap() + 1;
    let scratch = Scratch::new();
    let (optimised, interpreted, baseline) = (
        "",
        "--max-lazy --max-optimized-bytecode-size=0 --no-sparkplug --no-maglev",
        "--no-opt --no-maglev --always-sparkplug",
    );
    for (user, flags) in
        [(String::new(), optimised), (scratch.as_a_user(), interpreted), (String::new(), baseline)]
    {
        attached(&scratch, &user, "", &format!("{node} {flags} split.js split 2"));
        let stacks = of_busiest_thread(&scratch, "");
        assert_split(&stacks, PATHS);
        stacks.assert_share(";hashBlock;mix;", 40.0..);
        if flags != baseline {
            let hottest = &scratch.report("run.log --by line")["events"][0]["rows"][0];
            assert!(
                hottest["line"].as_str().unwrap().ends_with(&format!("split.js:{hot_line}")),
                "{flags}: {hottest}"
            );
        }
    }
}

for_each!(each_tier_has_its_shares_callers_and_lines: v20 = "nodejs-20", v26 = "nodejs-26");

fn names_are_right_across_garbage_collection_and_deoptimisation(version: &str) {
    let node = runtime!(version, "node");
    let scratch = Scratch::new();
    attached(&scratch, "", "", &format!("{node} split.js garbage 3"));
    let stacks = of_busiest_thread(&scratch, "");
    stacks.assert_share(";[cut];", ..3.0);
    stacks.assert_share(";[unknown];", ..6.0);
    only(&stacks, ";alpha;").assert_share(";first;alpha;", 90.0..);
    only(&stacks, ";omega;").assert_share(";second;omega;", 90.0..);
    stacks.assert_none(";first;omega;");
    stacks.assert_none(";second;alpha;");
}

for_each!(names_are_right_across_garbage_collection_and_deoptimisation: v20 = "nodejs-20", v26 = "nodejs-26");

fn freed_code_never_lends_its_name(version: &str) {
    let node = runtime!(version, "node");
    let scratch = Scratch::new();
    let stacks = attached(&scratch, "", "", &format!("{node} --expose-gc split.js unload 4"));
    // Each is interpreted so briefly that it may never be seen. Without the checks, a quarter is wrong.
    stacks.assert_share(";third;delta;", ..0.5);
    stacks.assert_share(";fourth;gamma;", ..0.5);
    stacks.assert_share(";third;gamma;", 10.0..);
}

for_each!(freed_code_never_lends_its_name: v20 = "nodejs-20", v26 = "nodejs-26");

#[test]
fn a_blocked_function_has_its_waiting_time() {
    let node = runtime!("nodejs-26", "node");
    let stacks = Scratch::new().record(&format!("--wall {node} $WORKLOADS/split.js sleep 1 </dev/null"));
    only(&stacks, ";main;nap;").assert_share(";[blocked: lock];", 90.0..);
}
