//! The real daemon, and what happens to it.

use crate::support::{Running, Scratch, assert_near, wait_until};
use crate::{logs, samples_by};
use rustix::process::Signal;
use serde_json::Value;
use std::time::{Duration, SystemTime};

/// Records into `d`, with these variables, and returns once it has a log. Its messages are added to `errors`.
pub fn daemon(scratch: &Scratch, variables: &str, flags: &str) -> Running {
    let before = logs(scratch, "d").pop();
    let mut command = scratch.shell(&format!("exec $PMCTOP daemon --dir d --freq 200 {flags} 2>>errors"));
    for name in ["http_proxy", "https_proxy", "all_proxy"] {
        command.env_remove(name).env_remove(name.to_uppercase());
    }
    let running = Running::start(command.envs(variables.split(' ').filter_map(|pair| pair.split_once('='))));
    let has_bytes = |log: &String| scratch.path(log).metadata().is_ok_and(|log| log.len() > 0);
    wait_until("it has a log", || logs(scratch, "d").pop().filter(has_bytes) > before);
    running
}

pub fn stop(mut daemon: Running) {
    daemon.signal(Signal::TERM);
    assert!(daemon.wait().success());
}

/// Those of a process that are in the folder by now.
pub fn samples(scratch: &Scratch, of: &Running) -> u64 {
    scratch.report(&format!("d --pid {}", of.pid()))["events"][0]["samples"].as_u64().unwrap()
}

fn busy(scratch: &Scratch) -> Running {
    Running::start(&mut scratch.shell("exec ./split 60"))
}

fn await_more_samples(scratch: &Scratch, busy: &Running) {
    let before = samples(scratch, busy);
    wait_until("more is recorded", || samples(scratch, busy) > before + 20);
}

/// From the notice of a report.
fn gap_seconds(report: &Value) -> f64 {
    let notices = report["notices"].to_string();
    let (_, rest) = notices.split_once("nothing was recorded for ").unwrap_or_else(|| panic!("{notices}"));
    rest.split(' ').next().unwrap().parse().unwrap()
}

#[test]
fn signals_rotate_and_each_log_is_complete() {
    needs_root!("cc");
    let scratch = Scratch::with("split");
    let running = daemon(&scratch, "", "");
    scratch.pmctop("daemon --dir d").fails(73, "another daemon is recording into d");
    let busy = busy(&scratch);
    for (signal, count) in [(Signal::HUP, 2), (Signal::USR2, 3)] {
        await_more_samples(&scratch, &busy);
        running.signal(signal);
        wait_until("it has rotated", || logs(&scratch, "d").len() == count);
    }
    await_more_samples(&scratch, &busy);
    stop(running);

    let mut sum = 0;
    for log in logs(&scratch, "d") {
        let report = scratch.report(&format!("{log} --pid {} --by symbol,line,cmdline", busy.pid()));
        let text = report.to_string();
        assert!(["hash_block", "split.c", "./split 60"].iter().all(|part| text.contains(part)), "{text}");
        assert!(!text.contains("not closed"), "{text}");
        sum += samples_by(&report, "symbol").values().sum::<u64>();
    }
    assert_eq!(samples(&scratch, &busy), sum);
    assert!(!scratch.report("d")["notices"].to_string().contains("nothing was recorded"));
    assert_eq!(scratch.sh("stat -c %a d d/* | uniq").ok(), "700\n600\n");
}

#[test]
fn no_sample_is_lost_or_doubled_by_rotating() {
    needs_root!("cc");
    let scratch = Scratch::with("split");
    let running = daemon(&scratch, "", "--rotate 1s --freq 2000");
    let mut busy = Running::start(&mut scratch.shell("exec ./split 2"));
    busy.wait();
    stop(running);
    assert!(logs(&scratch, "d").len() > 2);
    assert_near(samples(&scratch, &busy) as f64, 4000.0, 400.0, "samples in 2 s of CPU time");
}

#[test]
fn a_kill_loses_only_the_last_block_and_the_restart_leaves_a_gap() {
    needs_root!("cc");
    let scratch = Scratch::with("split");
    let (mut running, busy) = (daemon(&scratch, "", ""), busy(&scratch));
    await_more_samples(&scratch, &busy);
    await_more_samples(&scratch, &busy);
    running.signal(Signal::KILL);
    running.wait();
    let killed = SystemTime::now();
    let log = std::fs::read(scratch.path(&logs(&scratch, "d")[0])).unwrap();
    let word = |at: usize| u64::from_le_bytes(log[at..][..8].try_into().unwrap());
    let mut lengths = Vec::from_iter(
        memchr::memmem::find_iter(&log, &pmctop::log::SYNC).map(|at| word(at + 28) - word(at + 20)),
    );
    lengths.sort();
    assert!(lengths[lengths.len() / 2] < 1_000_000, "{lengths:?}");
    let kept = samples(&scratch, &busy);

    std::thread::sleep(Duration::from_millis(500));
    let absence = killed.elapsed().unwrap().as_secs_f64();
    let running = daemon(&scratch, "", "");
    await_more_samples(&scratch, &busy);
    stop(running);
    assert!(samples(&scratch, &busy) > kept && gap_seconds(&scratch.report("d")) >= absence - 0.1);
}

#[test]
fn a_full_disk_is_a_gap() {
    needs_root!("cc", "unshare", "mount");
    let scratch = Scratch::with("split");
    let mount = "mkdir disk; exec unshare -m sh -c 'mount -t tmpfs -o size=8m none disk && echo ready && exec sleep 600'";
    let holder = Running::ready(&mut scratch.shell(mount));
    scratch.sh(&format!("ln -s /proc/{}/cwd/disk d", holder.pid())).ok();
    let (running, busy) = (daemon(&scratch, "", ""), busy(&scratch));
    await_more_samples(&scratch, &busy);
    let kept = samples(&scratch, &busy);
    let has_said = |text| scratch.sh("cat errors").ok().contains(text);
    wait_until("it cannot write", || {
        scratch.sh("cat /dev/zero >>d/filler").status != 0 && has_said("No space left")
    });
    std::thread::sleep(Duration::from_secs(1));
    scratch.sh("rm d/filler").ok();
    wait_until("it writes again", || has_said("recording again"));
    await_more_samples(&scratch, &busy);
    stop(running);
    let report = scratch.report("d");
    assert!(samples(&scratch, &busy) > kept && gap_seconds(&report) >= 0.5);
    assert!(!report["notices"].to_string().contains("damaged"), "{report}");
    let last = scratch.report(&format!("{} --pid {}", logs(&scratch, "d").pop().unwrap(), busy.pid()));
    assert!(samples_by(&last, "symbol").contains_key("hash_block"), "{last}");
}

/// To the daemon, a suspend is a step forward of the same clock.
#[test]
fn the_daemon_follows_steps_of_its_clock() {
    needs_root!("cc");
    let scratch = Scratch::with("split");
    scratch.build("stepped_clock", "clock.so", "-shared -fPIC");
    let (running, busy) = (daemon(&scratch, "LD_PRELOAD=./clock.so", ""), busy(&scratch));
    for (offset, count) in [(-600, 2), (3000, 3)] {
        await_more_samples(&scratch, &busy);
        scratch.sh(&format!("ln -s -- {offset} new && mv -T new offset")).ok();
        wait_until("it has rotated", || logs(&scratch, "d").len() == count);
    }
    await_more_samples(&scratch, &busy);
    stop(running);
    let report = scratch.report("d");
    assert_near(gap_seconds(&report), 3600.0, 0.2, &report["notices"]);
    let each =
        logs(&scratch, "d").into_iter().map(|log| scratch.report(&log)["events"][0]["samples"].as_u64());
    assert_eq!(report["events"][0]["samples"].as_u64(), each.sum());
}

#[test]
fn the_signal_to_rotate_leaves_an_ordinary_recording_running() {
    needs!("cc");
    let scratch = Scratch::with("split");
    scratch.pmctop("-O run.log -d -P cpu-clock sh -c 'kill -USR2 $PPID; ./split 0.3'").ok();
    scratch.stacks("run.log").assert_share(";hash_block;", 30.0..);
}

#[test]
fn bad_input_gets_its_cause() {
    let scratch = Scratch::new();
    scratch.sh("touch file; echo nonsense >secrets").ok();
    for (flags, status, cause) in [
        ("--dir file", 73, "Not a directory"),
        ("--dir d --rotate 10ms", 64, "a second or more"),
        ("--dir d --keep -1d", 64, "such as 12h"),
        ("--dir d --keep 7", 64, "with its unit"),
        ("--dir d --max-size 1K", 64, "64K or more"),
        ("--dir d --label region", 64, "a key and a value"),
        ("--dir d --label a.b=c", 64, "only letters"),
        ("--dir d --push localhost", 64, "such as http://"),
        ("--dir d --push http://localhost:port", 64, "such as http://"),
        ("--dir d --push http://localhost --push-credentials secrets", 65, "line 1"),
        ("--dir d -S nonsense", 64, "nonsense"),
    ] {
        scratch.pmctop(&format!("daemon -l 0.1 {flags}")).fails(status, cause);
    }
    assert!(!scratch.path("d").exists());
}
