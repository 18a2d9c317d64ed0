//! The BPF sampler. The other tests of sampling use it where it loads, and `.ci/run` repeats them without it.

#[macro_use]
mod support;

use rustix::process::Signal;
use support::*;

const WITHOUT_BTF: &str = "unshare -m sh -c 'mount -t tmpfs none /sys/kernel/btf && exec \"$@\"' -";

macro_rules! needs_bpf {
    ($($program:expr),*) => {
        needs_root!($($program),*);
        let findings = Scratch::new().pmctop("doctor").ok();
        require!(findings.contains("ok  BPF sampler"), "the BPF sampler does not load: {findings}");
    };
}

fn sampler_of(scratch: &Scratch) -> String {
    scratch.report("run.log --by comm")["sampler"].as_str().unwrap().to_owned()
}

/// Checks that the samples in `bottom` have exactly these callers, or are marked as cut.
#[track_caller]
fn assert_callers(stacks: &Stacks, paths: &[String]) {
    let whole: u64 = paths.iter().map(|path| stacks.count(&format!(";{path};bottom;"))).sum();
    let cut: u64 = stacks
        .0
        .iter()
        .filter(|(stack, _)| stack.contains(";[cut];") && stack.contains(";bottom"))
        .map(|stack| stack.1)
        .sum();
    assert_eq!(whole + cut, stacks.count(";bottom;"), "some callers are wrong");
    assert!(whole > 200 && cut * 99 <= whole, "{whole} are whole, and {cut} cut");
}

#[test]
fn stacks_are_whole_under_large_frames_and_1500_frames_deep() {
    needs_bpf!();
    let (scratch, deep) = (Scratch::with("stacks"), vec!["descend"; 1500].join(";"));
    for (case, paths) in [
        ("deep 0.5 1500", vec![format!("main;{deep}")]),
        ("untouched 0.5", vec!["main;untouched".to_owned()]),
        ("addresses 0.5", vec!["main;of_addresses".to_owned()]),
        ("data 0.5", vec!["main;of_data".to_owned()]),
        ("thread 0.3", vec!["in_thread;untouched".to_owned(), format!("in_thread;{deep}")]),
        ("turns 1", vec!["main;take_turns;untouched".to_owned(), format!("main;take_turns;{deep}")]),
    ] {
        println!("{case}");
        assert_callers(&scratch.record(&format!("./stacks {case}")), &paths);
        assert_eq!(scratch.report("run.log --by comm")["events"][0]["joined"], 0);
    }
}

#[test]
fn a_stack_of_12_mib_is_whole_and_stack_bytes_limits_what_is_read() {
    needs_bpf!();
    let scratch = Scratch::with("stacks");
    let stacks = scratch.record("sh -c 'ulimit -s 16384; exec ./stacks huge 0.5'");
    assert_callers(&stacks, &["main;of_12_mebibytes".to_owned()]);
    let limited = scratch.record("--sampler bpf --stack-bytes 16k ./stacks deep 0.2 200");
    limited.assert_share(";stacks;[cut];descend;", 95.0..);
}

fn assert_twins_are_not_crossed(stacks: &Stacks) {
    for (caller, leaf) in [(";left;", ";right_leaf"), (";right;", ";left_leaf")] {
        assert!(
            !stacks.0.iter().any(|(stack, _)| stack.contains(caller) && stack.contains(leaf)),
            "{caller}{leaf}"
        );
        stacks.assert_share(caller, 30.0..);
    }
    stacks.assert_share(";[cut];", ..=1.0);
}

#[test]
fn twin_callers_are_never_crossed() {
    needs_bpf!();
    assert_twins_are_not_crossed(&Scratch::with("stacks").record("./stacks twins 2"));
}

#[test]
fn after_the_ring_was_full_the_losses_are_counted_and_no_stale_block_is_used() {
    needs_bpf!();
    let scratch = Scratch::with("stacks");
    let line =
        "exec $PMCTOP -O run.log -n 50000 -P cpu-clock sh -c 'echo ready; read go; exec ./stacks twins 2'";
    let mut recorder = Running::ready(&mut scratch.shell(line));
    drop(recorder.0.stdin.take());
    for signal in [Signal::STOP, Signal::CONT].into_iter().cycle().take(4) {
        std::thread::sleep(std::time::Duration::from_millis(if signal == Signal::STOP { 300 } else { 700 }));
        recorder.signal(signal);
    }
    assert!(recorder.wait().success());
    let report = scratch.report("run.log --by comm");
    let [samples, lost] = ["samples", "lost"].map(|key| report["events"][0][key].as_f64().unwrap());
    assert!(lost > 0.0, "{report}");
    assert_near(samples + lost, 40_000.0, 4000.0, &report);
    assert_twins_are_not_crossed(&scratch.stacks("run.log --no-inline"));
}

#[test]
fn both_samplers_give_the_known_shares_and_the_log_and_help_say_which_ran() {
    needs_bpf!();
    let scratch = Scratch::with("split");
    for (flags, sampler) in [("", "bpf"), ("--sampler PERF", "perf"), ("--stack-bytes 16k", "perf")] {
        scratch.record(&format!("{flags} ./split 1")).assert_split();
        assert_eq!(sampler_of(&scratch), sampler);
        let mut top = pty::Pty::pmctop(&scratch, "-R run.log");
        top.sees("hash_block");
        top.press("?G").sees(&format!("the {sampler} sampler"));
    }
}

#[test]
fn without_btf_or_privilege_the_perf_sampler_runs_and_doctor_says_why() {
    needs_bpf!("unshare", "setpriv");
    let scratch = Scratch::with("split");
    let as_a_user = format!("{} ./pmctop", scratch.as_a_user());
    for (pmctop, status, cause) in
        [(format!("{WITHOUT_BTF} $PMCTOP"), 69, "no BTF"), (as_a_user, 77, "needs root")]
    {
        scratch.sh(&format!("rm -f run.log; {pmctop} -O run.log -P cpu-clock ./split 1")).ok();
        scratch.stacks("run.log --no-inline").assert_split();
        assert_eq!(sampler_of(&scratch), "perf");
        scratch
            .sh(&format!("{pmctop} --sampler bpf -O never.log -P cpu-clock ./split 1"))
            .fails(status, cause);
        assert!(!scratch.path("never.log").exists());
        let findings = scratch.sh(&format!("{pmctop} doctor")).ok();
        assert!(
            findings.lines().any(|line| line.starts_with("NO  BPF") && line.contains(cause)),
            "{findings}"
        );
    }
}

#[test]
fn a_tracepoint_has_its_stacks_copied_by_perf_beside_an_event_that_uses_bpf() {
    needs_bpf!("unshare");
    let scratch = Scratch::with("stacks");
    let events = "-O run.log -P cpu-clock -n 1 -P sched:sched_process_exit ./stacks noreturn 0.3";
    scratch.with_tracefs(&format!("$PMCTOP {events}")).ok();
    assert_eq!(sampler_of(&scratch), "bpf");
    scratch.stacks("run.log --event cpu-clock").assert_share(";main;last_call;finish;bottom;", 95.0..);
    assert_eq!(scratch.report("run.log")["events"][1]["samples"], 1);
    scratch
        .with_tracefs(&format!("$PMCTOP --sampler bpf {events}"))
        .fails(69, "cannot run on the tracepoint");
}

#[test]
fn nothing_stays_in_the_kernel_after_sigkill_though_the_target_runs_on() {
    needs_bpf!();
    let scratch = Scratch::with("split");
    let target = Running::start(scratch.command("./split").arg("60"));
    let line = format!("exec $PMCTOP -O run.log -P cpu-clock -t {}", target.pid());
    let recorder = Running::start(&mut scratch.shell(&line));
    wait_until("the log is open", || scratch.path("run.log").exists());
    let ids = |key: &str| -> Vec<u32> {
        let held = scratch.sh(&format!("sed -n 's/^{key}:\\s*//p' /proc/{}/fdinfo/*", recorder.pid())).out;
        held.lines().map(|id| id.parse().unwrap()).collect()
    };
    let (programs, maps) = (ids("prog_id"), ids("map_id"));
    let loaded = || {
        programs
            .iter()
            .filter(|&&id| aya::programs::loaded_programs().flatten().any(|info| info.id() == id))
            .count()
            + maps.iter().filter(|&&id| aya::maps::MapInfo::from_id(id).is_ok()).count()
    };
    assert!(!programs.is_empty() && !maps.is_empty() && loaded() == programs.len() + maps.len());
    drop(recorder);
    wait_until("the program and its maps are gone", || loaded() == 0);
}
