//! What measuring waits costs: a program that only switches, a server, and a pool of idle threads.

use crate::measure::{median, state};
use crate::support::{Running, Scratch, has, pty::Pty, wait_until};
use std::time::Duration;

const ROUNDS: usize = 7;
const IDLE_LENGTH: Duration = Duration::from_secs(10);

/// In percent. `speed` is given what to put before its command.
fn slowdown(user: &str, speed: impl Fn(&str) -> f64) -> f64 {
    let recorder = format!("{user} ./pmctop -O /dev/null -d -P wall-clock");
    median((0..ROUNDS).map(|_| 100.0 * (1.0 - speed(&recorder) / speed(user))))
}

fn redis_requests(scratch: &Scratch, prefix: &str) -> f64 {
    let line = format!("exec {prefix} redis-server --port 0 --unixsocket socket --save '' >/dev/null");
    let mut server = Running::start(&mut scratch.shell(&line));
    wait_until("redis listens", || scratch.sh("redis-cli -s socket ping").status == 0);
    let table = scratch.sh("redis-benchmark -s socket -t get -n 300000 --csv").ok();
    scratch.sh("redis-cli -s socket shutdown");
    server.wait();
    table.lines().last().unwrap().split('"').nth(3).unwrap().parse().unwrap()
}

/// Of all the threads of a process.
fn cpu_seconds(pid: i32) -> f64 {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let stats =
        threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
    stats.map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum()
}

pub fn run() {
    let scratch = Scratch::with("service");
    let user = scratch.as_a_user();
    let trips =
        |prefix: &str| scratch.sh(&format!("exec {prefix} ./service switch 1")).ok().trim().parse().unwrap();
    state("waits: slowdown of a program that only switches: %", slowdown("", trips), Some(15.0));
    state("  as an ordinary user: %", slowdown(&user, trips), Some(40.0));
    assert!(has("redis-server"), "redis-server is not installed");
    state("  of redis-server: %", slowdown("", |prefix| redis_requests(&scratch, prefix)), Some(5.0));

    let pool = Running::ready(&mut scratch.shell("exec ./service deadlock 600 5000"));
    let mut top = Pty::pmctop(&scratch, &format!("--wall -t {}", pool.pid()));
    top.sees("await_job");
    top.after(Duration::from_secs(2));
    let before = cpu_seconds(top.pid().as_raw_pid());
    top.after(IDLE_LENGTH);
    let share = 100.0 * (cpu_seconds(top.pid().as_raw_pid()) - before) / IDLE_LENGTH.as_secs_f64();
    state("  top on 5,000 idle threads: % of a core", share, Some(3.0));
}
