//! Hard conditions. The long runs are ignored unless asked for:
//! `cargo test --release --test stress -- --ignored --nocapture`.

#[macro_use]
mod support;
use rustix::process::Signal;
use std::time::{Duration, Instant};
use support::{pty::Pty, *};

/// Samples and lost ones, and the milliseconds for which the kernel took none.
fn accounts(scratch: &Scratch, log: &str) -> [f64; 3] {
    let event = &scratch.report(log)["events"][0];
    let [samples, lost, throttled] =
        ["samples", "lost", "throttled_ns"].map(|key| event[key].as_f64().unwrap());
    println!("{samples} samples, {lost} lost, {throttled} ns throttled");
    [samples, lost, throttled / 1e6]
}

#[test]
fn at_the_highest_rate_each_sample_is_shown_or_counted_and_names_are_right() {
    needs!();
    let scratch = Scratch::with("named");
    // Each fault is one sample, so that the true number is known whatever the machine's speed.
    scratch.build("faults", "faults", "");
    scratch.pmctop("-O faults.log --stack-bytes 65528 -n 1 -P page-faults ./faults").ok();
    let [samples, lost, _] = accounts(&scratch, "faults.log");
    assert_near(samples + lost, 12_060.0, 60.0, "faults");
    let most = pmctop::pmc::Access::here().max_rate;
    scratch.record(&format!("--freq {most} ./named 0.5")).assert_share(";main;enter;hot;", 90.0..);
    let [samples, lost, throttled] = accounts(&scratch, "run.log");
    // A clock skips the ticks that fall within its own interrupt.
    let expected = most.min(100_000) as f64 * (500.0 - throttled) / 1000.0;
    assert!((0.5..1.1).contains(&((samples + lost) / expected)), "{expected} were expected");
}

#[test]
fn after_being_stopped_for_five_seconds_names_are_right_and_the_rest_is_counted() {
    needs!();
    let scratch = Scratch::with("named");
    scratch.build("named", "later", "-DNAME=afterwards");
    // One ring holds up to 2,500 samples with so small a stack.
    let script = "kill -STOP $PPID; touch stopped; taskset -c 0 ./named 4; \
                  sh -c \"touch started; while [ ! -e go ]; do sleep 0.1; done; sleep 0.5\"; exec ./later 0.5";
    let line = format!("exec $PMCTOP -O run.log -d -P cpu-clock sh -c '{script}'");
    let mut recorder = Running::start(&mut scratch.shell(&line));
    wait_until("the first program has exited", || scratch.path("started").exists());
    std::thread::sleep(Duration::from_secs(1));
    recorder.signal(Signal::CONT);
    scratch.sh("touch go").ok();
    assert!(recorder.wait().success());
    let [samples, lost, _] = accounts(&scratch, "run.log");
    assert!(lost > 500.0);
    assert_near(samples + lost, 4530.0, 150.0, "samples");
    assert_near(scratch.stacks("run.log").count(";main;enter;afterwards;") as f64, 500.0, 25.0, "afterwards");
}

#[test]
fn a_user_with_little_locked_memory_can_run_two_pmctops_or_learns_why_not() {
    needs_root!("setpriv");
    let scratch = Scratch::with("named");
    let user = scratch.as_a_user();
    let line = |log, rest| format!("ulimit -l 64; exec {user} ./pmctop -O {log} -P cpu-clock {rest}");
    let alone = scratch.sh(&line("alone.log", "./named 0.3"));
    assert!(alone.status == 0 && alone.err.contains("raise ulimit -l"), "{alone:?}");
    scratch.stacks("alone.log").assert_share(";main;enter;hot;", 90.0..);
    let _first = Running::start(&mut scratch.shell(&line("first.log", "sleep 60")));
    wait_until("the first has begun", || scratch.path("first.log").exists());
    match scratch.sh(&line("second.log", "./named 0.3")) {
        Ran { status: 0, .. } => scratch.stacks("second.log").assert_share(";main;enter;hot;", 90.0..),
        refused => refused.fails(77, "which all your profilers share"),
    }
}

#[test]
fn two_pmctops_at_once_each_see_the_truth() {
    needs!();
    let scratch = Scratch::with("split");
    scratch.record("$PMCTOP -O inner.log -P cpu-clock ./split 1.5");
    scratch.stacks("inner.log --no-inline").assert_split();
    scratch.stacks("run.log --no-inline --comm split").assert_split();
}

/// Watches the machine under a load for ten minutes, with top and a recording side by side.
fn levels_off(load: &str) {
    const LENGTH: Duration = Duration::from_secs(600);
    // Side by side, a small machine may not finish one build early in the run, and new binaries would look like a leak.
    static MACHINE: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _alone = MACHINE.lock();
    let scratch = Scratch::new();
    let mut load = Running::start(&mut scratch.shell(load));
    let mut recorder = Running::start(&mut scratch.shell("exec $PMCTOP -S cpu-clock -O run.log"));
    // Memory grows with the history until that is full, so it has to fill well within the run.
    let mut top = Pty::pmctop(&scratch, "-S cpu-clock --history 120 --memory 64");
    top.sees("PMC: [");
    let pids = [top.pid().as_raw_pid() as u32, recorder.pid()];
    let descriptors = |pid| std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count() as f64;
    let (start, mut levels, mut slowest_key) = (Instant::now(), Vec::new(), Duration::ZERO);
    while start.elapsed() < LENGTH {
        top.after(Duration::from_secs(2));
        slowest_key = slowest_key.max(top.time_to_answer("n"));
        levels.push([pids.map(|pid| mebibytes(pid, "VmRSS")), pids.map(descriptors)].concat());
    }
    assert!(load.0.try_wait().unwrap().is_none(), "the load has failed");
    println!("{}", top.press("?").sees_line(&["history", "MiB"]));
    assert_eq!(top.press("q").exit_status(), 0);
    recorder.signal(Signal::INT);
    assert!(recorder.wait().success());
    let [samples, lost, _] = accounts(&scratch, "run.log");
    assert!(samples > 400_000.0 && lost < samples / 100.0);
    println!("the slowest key took {slowest_key:?}");
    let names = ["top's MiB", "the recorder's MiB", "top's descriptors", "the recorder's descriptors"];
    let peak = |part: &[Vec<f64>], index: usize| part.iter().map(|level| level[index]).fold(0.0, f64::max);
    let fifths =
        |index| levels.chunks(levels.len().div_ceil(5)).map(|part| peak(part, index)).collect::<Vec<_>>();
    (0..names.len())
        .for_each(|index| println!("{}, by fifths of the run: {:.0?}", names[index], fifths(index)));
    for (index, name) in names.into_iter().enumerate() {
        assert!(fifths(index)[4] <= 1.2 * fifths(index)[..3].iter().fold(0.0, |a, &b| b.max(a)), "{name}");
    }
    assert!(slowest_key < Duration::from_secs(1));
}

#[test]
#[ignore = "takes ten minutes"]
fn memory_and_descriptors_level_off_under_a_storm_of_processes() {
    needs_root!();
    levels_off("while :; do /bin/true; done");
}

#[test]
#[ignore = "takes ten minutes"]
fn memory_and_descriptors_level_off_under_cargo_builds() {
    needs_root!("cargo");
    let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    levels_off(&format!(
        "while cargo build -q --locked --manifest-path '{manifest}' --target-dir built; do rm -r built; done"
    ));
}
