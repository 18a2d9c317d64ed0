//! Samples and counts add up to what the kernel charged to the targets, or a notice gives the rest.

#[macro_use]
mod support;

use serde_json::Value;
use support::*;

/// Milliseconds of CPU time, as the `spawner` workload measured them.
#[derive(Debug)]
struct Truth {
    bursts: f64,
    children: f64,
    all: f64,
}

fn spawn(scratch: &Scratch, pmctop: &str, arguments: &str) -> Truth {
    let out = scratch.sh(&format!("rm -f run.log; {pmctop} -O run.log {arguments}")).ok();
    let numbers: Vec<f64> = out.split_whitespace().map(|number| number.parse().unwrap()).collect();
    Truth { bursts: numbers[0], children: numbers[1], all: numbers[2] }
}

fn millis(scratch: &Scratch, stack: &str) -> f64 {
    scratch.stacks("run.log --no-inline --weight period").count(stack) as f64 / 1e6
}

fn unseen_percent(report: &Value) -> Option<f64> {
    let notices = report["notices"].as_array().unwrap().iter().map(|notice| notice.as_str().unwrap());
    let found: Vec<_> = notices.filter(|notice| notice.contains("is in no sample")).collect();
    assert!(found.len() <= 1, "{found:?}");
    Some(found.first()?.split_once('%').unwrap().0.parse().unwrap())
}

#[test]
fn a_parent_that_forks_and_waits_keeps_its_time_also_as_a_descendant() {
    needs_root!("setpriv", "taskset");
    let scratch = Scratch::with("spawner");
    for pmctop in ["$PMCTOP".to_owned(), format!("{} ./pmctop", scratch.as_a_user())] {
        // On one CPU the parent always switches straight to its child.
        let truth =
            spawn(&scratch, &pmctop, "-d -P cpu-clock taskset -c 0 sh -c './spawner 1500 300 20; true'");
        let charged = scratch.stacks("run.log --no-inline --weight period --comm spawner").count(";burst;");
        assert_near(charged as f64 / 1e6 / truth.bursts, 1.0, 0.25, (&pmctop, &truth));
    }
}

#[test]
fn with_privilege_processes_shorter_than_a_period_get_their_share_and_others_get_none() {
    needs_root!();
    let scratch = Scratch::with("spawner");
    scratch.build("split", "stranger", "");
    let _stranger = Running::start(scratch.command("./stranger").arg("5"));
    let truth = spawn(&scratch, "$PMCTOP", "-d -P cpu-clock -n 1 -P major-faults ./spawner 2000 100 400");
    let share = millis(&scratch, ";child;") / millis(&scratch, "");
    assert_near(share, truth.children / truth.all, 0.15, &truth);
    assert_eq!(millis(&scratch, ";stranger;"), 0.0);
    let unseen = 100.0 - 100.0 * millis(&scratch, "") / truth.all;
    assert_near(unseen_percent(&scratch.report("run.log")).unwrap_or(0.0), unseen, 6.0, &truth);
}

#[test]
fn without_privilege_the_report_and_the_header_give_the_unseen_share_and_its_cause() {
    needs_root!("setpriv");
    let scratch = Scratch::with("spawner");
    let truth = spawn(
        &scratch,
        &format!("{} ./pmctop", scratch.as_a_user()),
        "-d -P cpu-clock ./spawner 1500 100 500",
    );
    let (report, unseen) = (scratch.report("run.log"), 100.0 - 100.0 * millis(&scratch, "") / truth.all);
    assert!(unseen > 50.0);
    assert_near(unseen_percent(&report).unwrap(), unseen, 3.0, &report["notices"]);
    assert!(scratch.pmctop("-T -R run.log").ok().contains("is in no sample: likely short threads"));
}

#[test]
fn steady_work_gets_no_notice_whether_launched_attached_or_stopped_early() {
    needs_root!();
    let scratch = Scratch::with("split");
    let target = Running::start(scratch.command("./split").arg("60"));
    for arguments in
        ["./split 1", "-d sh -c './split 0.5; ./split 0.5'", &format!("-d -l 1.2 -t {}", target.pid())]
    {
        let events = if arguments.starts_with("-d") { "-d -P cpu-clock" } else { "-P cpu-clock" };
        let ran = scratch.pmctop(&format!("-O run.log {events} {}", arguments.trim_start_matches("-d")));
        assert_eq!((ran.status, &*ran.err), (0, ""), "{arguments}");
    }
}

#[test]
fn a_program_that_the_kernel_will_not_let_us_measure_gets_a_notice() {
    needs_root!("setpriv");
    let scratch = Scratch::with("split");
    scratch
        .sh("cp split setgid && chgrp 54321 setgid && chmod 2755 setgid && install -m 711 split unreadable")
        .ok();
    let pmctop = format!("{} ./pmctop", scratch.as_a_user());
    let notices = |arguments: String| scratch.sh(&format!("{pmctop} {arguments}")).err;
    for (program, is_hidden) in [("split", false), ("setgid", true), ("unreadable", true)] {
        for command in [format!("./{program} 0.1"), format!("sh -c './{program} 0.1; true'")] {
            let counted = notices(format!("stat -e page-faults {command}"));
            assert_eq!(counted.contains("was not counted"), is_hidden, "{command}: {counted}");
            let sampled = notices(format!("-O /dev/null -d -P cpu-clock {command}"));
            assert_eq!(sampled.contains(&format!("{program} is set-id")), is_hidden, "{command}: {sampled}");
        }
    }
    assert!(!notices("stat -e page-faults true".to_owned()).contains("was not counted"));
}

#[test]
fn root_samples_a_set_id_program_to_its_end() {
    needs_root!();
    let scratch = Scratch::with("split");
    scratch.sh("chgrp 54321 split && chmod 2755 split").ok();
    scratch.record("./split 2.5").assert_split();
    assert_near(millis(&scratch, ";main;"), 2500.0, 250.0, ());
}
