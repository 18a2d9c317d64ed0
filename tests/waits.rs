//! Waiting time, on programs whose waits are known.

#[macro_use]
mod support;
use std::{fs, path::PathBuf};
use support::{pty::Pty, *};

const PERIOD_SECONDS: f64 = 1.0 / 997.0;

fn adds_up_to_what_the_program_measured(scratch: &Scratch, user: &str) {
    let out = scratch.sh(&format!("exec {user} ./pmctop -O run.log -P wall-clock ./service mixed 4")).ok();
    let spent: Vec<f64> = out.split_whitespace().map(|seconds| seconds.parse().unwrap()).collect();
    let (stacks, elapsed) = (scratch.stacks("run.log --no-inline"), spent.iter().sum::<f64>());
    assert_near(stacks.total() as f64 * PERIOD_SECONDS, elapsed, 0.02 * elapsed, &stacks);
    for (function, seconds) in [";long_wait;", ";short_waits;", ";compute;"].into_iter().zip(spent) {
        assert_near(stacks.share(function), 100.0 * seconds / elapsed, 3.0, (function, &stacks));
    }
    stacks.assert_share(";_start;__libc_start_main;", 95.0..);
}

#[test]
fn long_waits_short_waits_and_work_have_their_true_shares_as_root() {
    needs_root!();
    let scratch = Scratch::with("service");
    scratch.as_a_user();
    adds_up_to_what_the_program_measured(&scratch, "");
}

#[test]
fn long_waits_short_waits_and_work_have_their_true_shares_as_an_ordinary_user() {
    needs!("setpriv");
    let scratch = Scratch::with("service");
    adds_up_to_what_the_program_measured(&scratch, &scratch.as_a_user());
}

#[test]
fn long_waits_short_waits_and_work_have_their_true_shares_in_code_with_frame_pointers() {
    needs!("setpriv");
    let scratch = Scratch::new();
    scratch.build("service", "service", "-O0 -fno-omit-frame-pointer");
    adds_up_to_what_the_program_measured(&scratch, &scratch.as_a_user());
}

#[test]
fn the_threads_that_ended_the_waits_are_named() {
    needs_root!();
    let types = fs::read("/sys/kernel/btf/vmlinux").unwrap_or_default();
    let has_tracepoint = memchr::memmem::find(&types, b"btf_trace_sched_exit_tp").is_some();
    let scratch = Scratch::with("service");
    scratch.pmctop("-O run.log -d -P wall-clock ./service peer 2").ok();
    let mut top = Pty::pmctop(&scratch, "-R run.log");
    top.press("/network\r").sees("fetch_price");
    let screen = top.press("\r").sees("waits ended");
    // An older kernel cannot tell, and then nothing may be claimed.
    assert_eq!(screen.contains("ended by peer (thread "), has_tracepoint, "{screen}");
    assert_eq!(screen.contains("ended by"), has_tracepoint, "{screen}");
    top.press("\x1b").sees("CALLERS");
    top.press("\x1b").sees("[blocked: timer]");
    top.press("/timer\r\r")
        .until("the timer's waits", |screen| screen.contains("waits ended") && !screen.contains("network"));
    top.until("the waker", |screen| screen.contains("ended by [interrupt] 100%") == has_tracepoint);
}

#[test]
fn perf_s_switch_records_and_stacks_give_off_cpu() {
    needs_root!("perf");
    let scratch = Scratch::with("service");
    let record = "perf record -q -o perf.data --no-buildid-cache --switch-events -e context-switches -c 1 --call-graph dwarf,4096";
    let out =
        scratch.sh(&format!("{record} -m 16M sh -c 'exec ./service mixed 2 >spent' >&2 && cat spent")).ok();
    let spent: Vec<f64> = out.split_whitespace().take(3).map(|seconds| seconds.parse().unwrap()).collect();
    let stacks = scratch.stacks("perf.data --event off-cpu --no-inline");
    for (function, seconds) in [";long_wait;", ";short_waits;"].into_iter().zip(spent) {
        assert_near(stacks.count(function) as f64 / 1000.0, seconds, 0.06, (function, &stacks));
    }
    assert_eq!(scratch.report("perf.data")["events"][0]["name"], "context-switches");

    scratch.sh(&format!("{record} sleep 2")).ok();
    assert_near(
        scratch.stacks("perf.data --event off-cpu --from 0.5 --to 1").count("[blocked]") as f64,
        500.0,
        2.0,
        "a long wait",
    );
}

/// As `perf record --off-cpu` writes them after the last round: before Linux 6.16 with a chain, and since
/// with raw data. The recording must be in pipe mode, with identifiers.
fn off_cpu_sums(is_raw: bool, pid: u64, nanos: u64, chain: &[u64]) -> Vec<u8> {
    let bytes = |words: &[u64]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    let record =
        |kind: u64, body: &[u8]| [&bytes(&[kind | 2 << 32 | (body.len() as u64 + 8) << 48]), body].concat();
    let (id, task, time) = (1 << 40, pid << 32 | pid, !0 << 32);
    let fields = 1 << 16 | 0b1_0000_0111 | if is_raw { 1 << 10 } else { 1 << 5 };
    let chain = [&[chain.len() as u64 + 1, -512i64 as u64], chain].concat();
    let sample = if is_raw {
        let data = bytes(&[&[task, nanos], &chain[..], &[0]].concat());
        [bytes(&[id, 0, 0, time, 0]), (data.len() as u32 + 4).to_le_bytes().into(), data, vec![0; 4]].concat()
    } else {
        bytes(&[&[id, chain[2], task, time, nanos], &chain[..]].concat())
    };
    let attributes = bytes(&[1 | 64 << 32, 10, 1, fields, 0, 1 << 18, 0, 0, id]);
    [
        record(64, &attributes),
        record(78, &[&bytes(&[2, id]), &b"offcpu-time\0\0\0\0\0"[..]].concat()),
        record(9, &sample),
    ]
    .concat()
}

#[test]
fn perf_s_sums_of_off_cpu_time_keep_the_length_of_the_recording_and_the_names_of_exited_processes() {
    needs!("perf", "nm");
    let scratch = Scratch::new();
    scratch.build("service", "service", "-no-pie");
    let script = "./service mixed 0.2 & echo $! >pid; wait; sleep 1.2; ./service mixed 0.2";
    scratch
        .sh(&format!(
            "perf record -q -N --sample-identifier -e cpu-clock -o - sh -c '{script}' >base 2>/dev/null"
        ))
        .ok();
    let address = |name: &str| {
        let line = scratch.sh(&format!("nm service | grep ' {name}$'")).ok();
        u64::from_str_radix(&line[..16], 16).unwrap() + 4
    };
    let pid = fs::read_to_string(scratch.path("pid")).unwrap().trim().parse().unwrap();
    for is_raw in [false, true] {
        let sums = off_cpu_sums(is_raw, pid, 125_000_000, &["long_wait", "main"].map(address));
        fs::write(scratch.path("sums"), sums).unwrap();
        scratch.sh("cat base sums >perf.data").ok();
        let stacks = scratch.stacks("perf.data --event offcpu-time --no-inline --from 1 --to 30");
        assert_eq!(stacks.0, [("service;main;long_wait;[blocked]".to_owned(), 125)]);
        assert!(scratch.report("perf.data")["notices"].to_string().contains("shown at the end"));
    }
}

#[test]
fn states_and_reasons_are_keys_and_filters_and_off_cpu_is_the_waiting_part() {
    needs!();
    let scratch = Scratch::with("service");
    scratch.pmctop("-O run.log --wall -P off-cpu -P cpu-clock ./service mixed 1").ok();
    let report = scratch.report("run.log --by state,reason");
    let [wall, off_cpu, clock] = [0, 1, 2].map(|index| &report["events"][index]);
    let seconds = |event: &serde_json::Value, state| {
        share_of(event, "state", state) / 100.0 * event["period"].as_f64().unwrap() / 1e9
    };
    assert_eq!([&wall["name"], &off_cpu["name"]], ["wall-clock", "off-cpu"]);
    assert_near(seconds(wall, "running"), seconds(clock, "running"), 0.02, &report);
    assert_near(seconds(off_cpu, "blocked"), seconds(wall, "blocked"), 1e-6, &report);
    assert!(seconds(off_cpu, "running") == 0.0 && share_of(off_cpu, "reason", "timer") > 30.0, "{report:#}");

    let timers = scratch.stacks("run.log --reason Timer,disk");
    timers.assert_share(";[blocked: timer];", 99.0..);
    scratch.stacks("run.log --state running").assert_none("[blocked");
    scratch.pmctop("filter run.log part.log --state blocked --event wall-clock").ok();
    assert_eq!(scratch.stacks("part.log --reason timer,disk"), timers);
}

#[test]
fn a_long_wait_is_in_every_interval_that_it_covers() {
    needs!();
    let scratch = Scratch::new();
    scratch.pmctop("-O run.log -P wall-clock sleep 2").ok();
    for range in ["--from 0.5 --to 1", "--from 1 --to 1.5"] {
        assert_near(
            scratch.stacks(&format!("run.log {range}")).count("[blocked: timer]") as f64,
            498.5,
            2.0,
            range,
        );
    }
    assert!(scratch.report("run.log --from 1.25")["notices"].to_string().contains("in steps of 0.1 s"));
}

#[test]
fn a_range_has_its_own_part_of_the_waits_of_many_threads() {
    needs!();
    let scratch = Scratch::with("service");
    let pool = Running::ready(&mut scratch.shell("exec ./service deadlock 60 397"));
    scratch.pmctop(&format!("-O run.log -P wall-clock -l 3 -t {}", pool.pid())).ok();
    for (from, to) in [(0.5, 1.5), (1.2, 1.7), (0.9, 1.1), (2.5, 3.0)] {
        let total = scratch.stacks(&format!("run.log --from {from} --to {to}")).total() as f64;
        assert_near(total * PERIOD_SECONDS / 400.0, to - from, 0.01, (from, to));
    }
}

#[test]
fn a_stopped_thread_is_not_taken_to_wait_for_its_timer() {
    needs!();
    let scratch = Scratch::new();
    let line =
        "-O run.log -d -P wall-clock sh -c 'sleep 9 & sleep 0.3; kill -STOP $!; sleep 1; kill -KILL $!'";
    scratch.pmctop(line).ok();
    let stopped = scratch.stacks("run.log --comm sleep --reason other").total();
    assert!((900..1500).contains(&stopped), "{stopped}");
}

#[test]
fn a_contended_lock_is_named_first_and_an_idle_pool_is_folded() {
    needs!();
    let scratch = Scratch::with("service");
    let mut top = Pty::pmctop(&scratch, "--wall ./service lock 60 50");
    top.sees("50 threads that were blocked throughout (50 other)");
    top.until("the lock to come first", |screen| {
        let first = screen.lines().skip_while(|line| !line.contains("CALLERS")).nth(1).unwrap_or_default();
        first.contains("[blocked: lock]") && first.contains("update_account")
    });
    top.press("\r").sees("waits ended: median");
    top.press("\x1b").sees("CALLERS");
    top.press("W").sees_line(&["[blocked: other]", "await_job"]);
    top.press("nn").sees("RUNNING RUNNABLE BLOCKED");
    assert_eq!(top.press("q").exit_status(), 0);
}

#[test]
fn a_slow_peer_s_waits_have_their_true_length() {
    needs!();
    let scratch = Scratch::with("service");
    scratch.pmctop("-O run.log -P wall-clock ./service peer 4 3").ok();
    assert!(
        share_of(&scratch.report("run.log --reason network")["events"][0], "symbol", "fetch_price") > 99.0
    );
    let mut top = Pty::pmctop(&scratch, "-R run.log");
    top.sees_line(&["[blocked: network]", "fetch_price"]);
    top.sees("3 threads that were blocked throughout");
    let screen = top.press("\r").sees("waits ended");
    let figures = regex_lite::Regex::new(r"~(\d+) waits ended: median ([\d.]+)ms").unwrap();
    let [count, median] =
        figures.captures(&screen).expect(&screen).extract().1.map(|text| text.parse().unwrap());
    assert_near(count, 72.0, 10.0, &screen);
    assert_near(median, 53.0, 4.0, &screen);
}

#[test]
fn a_deadlock_that_began_before_the_attach_explains_itself_to_an_ordinary_user() {
    needs!("setpriv");
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or("0".to_owned());
    let scratch = Scratch::with("service");
    let user = Some(scratch.as_a_user()).filter(|_| scope.trim() == "0").unwrap_or_default();
    require!(scope.trim() == "0" || is_root(), "Yama forbids reading a process that we did not start");
    let hung = Running::ready(&mut scratch.shell(&format!("exec {user} ./service deadlock 600")));
    let mut top = Pty::run(&scratch, &format!("exec {user} ./pmctop --wall -t {}", hung.pid()));
    top.sees_line(&["66.", "[blocked: lock]", "credit:33.", "debit:33."]);
}

#[test]
fn threads_that_share_a_cpu_are_runnable_where_they_work() {
    needs!();
    let scratch = Scratch::with("service");
    scratch.pmctop("-O run.log -P wall-clock ./service crowd 2 5").ok();
    let stacks = scratch.stacks("run.log --no-inline");
    stacks.assert_share(";crunch;[runnable];", 70.0..98.0);
    assert_near(stacks.total() as f64 * PERIOD_SECONDS, 10.0, 0.4, &stacks);
}

#[test]
fn fsync_waits_for_the_disk() {
    needs!();
    let scratch = Scratch::with("service");
    let is_in_memory = scratch.sh("stat -f -c %T .").ok().trim() == "tmpfs";
    let directory = if is_in_memory { env!("CARGO_TARGET_TMPDIR") } else { "." };
    let line = format!("-O run.log -P wall-clock sh -c 'cd {directory}; exec $OLDPWD/service fsync 2'");
    scratch.pmctop(&line).ok();
    let stacks = scratch.stacks("run.log --no-inline --state blocked");
    assert!(
        stacks.0[0].0.contains(";commit_journal;") && stacks.0[0].0.ends_with("[blocked: disk]"),
        "{stacks:?}"
    );
}

/// A cgroup that may use a fifth of a CPU, and ends with the test.
struct LimitedCgroup(PathBuf);

impl LimitedCgroup {
    fn new() -> Option<Self> {
        let versions = [("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us"), ("/sys/fs/cgroup", "cpu.max")];
        versions.into_iter().find_map(|(root, file)| {
            fs::exists(format!("{root}/cgroup.procs")).ok().filter(|&is_cgroup| is_cgroup)?;
            let cgroup = Self(format!("{root}/pmctop-test-{}", std::process::id()).into());
            fs::create_dir(&cgroup.0)
                .and_then(|()| fs::write(cgroup.0.join(file), "20000"))
                .ok()
                .map(|()| cgroup)
        })
    }
}

impl Drop for LimitedCgroup {
    fn drop(&mut self) {
        _ = fs::remove_dir(&self.0);
    }
}

#[test]
fn a_cgroup_s_cpu_limit_is_named_as_what_keeps_a_process_runnable() {
    needs_root!();
    let Some(cgroup) = LimitedCgroup::new() else {
        return cannot_run("no cgroup with a CPU limit can be made");
    };
    let scratch = Scratch::with("service");
    let script = format!("echo $$ >{}/cgroup.procs; exec ./service crowd 3 1", cgroup.0.display());
    scratch.pmctop(&format!("-O run.log -P wall-clock sh -c '{script}'")).ok();
    scratch.stacks("run.log").assert_share(";[runnable: cgroup limit];", 50.0..85.0);
    Pty::pmctop(&scratch, "-R run.log")
        .press("nn")
        .sees("a cgroup's CPU limit keeps these runnable: service");
}

#[test]
fn without_wall_a_notice_names_the_flag_if_the_targets_mostly_wait() {
    needs!();
    let scratch = Scratch::new();
    let names_it =
        |arguments: &str| scratch.pmctop(&format!("-O run.log {arguments}")).err.contains("--wall shows");
    assert_eq!(["-- sleep 1", "--wall sleep 1", "-- true"].map(names_it), [true, false, false]);
}

#[test]
fn what_makes_no_sense_for_waiting_time_is_refused_with_the_cause() {
    needs!();
    let scratch = Scratch::new();
    scratch.pmctop("stat -e wall-clock true").fails(64, "cannot be counted");
    scratch.pmctop("-O run.log -P off-cpu:u true").fails(64, "takes no modifier");
    scratch.pmctop("-O run.log -c 0 --wall true").fails(64, "on no CPU");
    scratch.pmctop("-O run.log -P off-cpu -d -P wall-clock true").fails(64, "the same targets");
}
