//! JIT maps that are large, or outlive their process. A dead function never lends its name.

#[macro_use]
mod support;
use support::*;

/// The `jit` workload, which here leaves its maps behind until the test ends.
struct KeptMaps(Scratch);

impl KeptMaps {
    fn new() -> Self {
        Self(Scratch::with("jit"))
    }

    fn record(&self, command: &str) -> Stacks {
        self.0.record(&format!("env KEEP=kept {command}"))
    }
}

impl Drop for KeptMaps {
    fn drop(&mut self) {
        self.0.sh("xargs rm -f <kept");
    }
}

#[test]
fn the_last_line_of_a_large_map_replaces_its_first() {
    needs!();
    let maps = KeptMaps::new();
    for steps in ["dead '#150000' live 0.3", "dead '#150000' live '#100' + 0.3"] {
        let stacks = maps.record(&format!("./jit {steps}"));
        stacks.assert_none(";dead;");
        let (live, all) = (stacks.count(";run_compiled;live;"), stacks.count(";run_compiled;"));
        assert!(all > 200 && live * 100 >= all * 90, "{steps}: {live} of {all}");
    }
}

#[test]
fn each_sample_has_the_name_of_its_own_time_while_a_large_map_is_read() {
    needs!();
    let stacks = KeptMaps::new().record("./jit '#300000' first 0.1 second 0.3");
    let (first, second) = (stacks.count(";first;") as f64, stacks.count(";second;") as f64);
    assert_near(100.0 * first / (first + second), 25.0, 6.0, &stacks);
}

#[test]
fn a_large_map_names_a_perf_file_too() {
    needs!("perf");
    let maps = KeptMaps::new();
    maps.0
        .sh("KEEP=kept perf record -q -N -o perf.data -e cpu-clock:u -F 997 ./jit dead '#100000' live 0.3")
        .ok();
    let stacks = maps.0.stacks("perf.data");
    stacks.assert_none(";dead;");
    assert!(stacks.count(";live;") > 200, "{stacks:#?}");
}

#[test]
fn a_map_past_the_limit_gives_a_notice_and_no_name() {
    needs!();
    let scratch = Scratch::with("jit");
    let script = "M=/tmp/perf-$$.map; echo 0 7fffffffffffffff dead >$M; truncate -s 2G $M; exec ./jit 0.2";
    scratch.record(&format!("sh -c '{script}'")).assert_none(";dead;");
    assert!(scratch.report("run.log")["notices"].to_string().contains("over 1 GiB"));
}

#[test]
fn a_process_that_is_gone_when_it_is_first_heard_of_is_named_from_the_map_it_left() {
    needs!();
    let stacks = KeptMaps::new().record("sh -c 'for n in $(seq 30); do (./jit brief 0.01; :); done'");
    assert!(stacks.count(";brief;") > 200, "{stacks:#?}");
    stacks.assert_none(";run_compiled;[unknown];");
}
