//! What measuring waits costs: a program that only switches, a server, and a pool of idle threads.

use crate::measure::{log_slowdown, mean, median, state};
use crate::support::{Running, Scratch, has, pty::Pty, wait_until};
use std::time::Duration;

const RECORDER: &str = "./pmctop -O /dev/null -d -P wall-clock";
const ROUNDS: usize = 7;
/// Many short ones, as its speed varies by a fifth from run to run.
const SERVER_ROUNDS: usize = 60;
const IDLE_LENGTH: Duration = Duration::from_secs(10);

/// `speed` is given what to put before its command.
fn slowdowns(user: &str, speed: impl Fn(&str) -> f64) -> Vec<f64> {
    let recorder = format!("{user} {RECORDER}");
    (0..ROUNDS).map(|_| log_slowdown(speed(user), speed(&recorder))).collect()
}

/// The share of speed that is lost, from a [`log_slowdown`].
fn percent(logarithm: f64) -> f64 {
    100.0 * (1.0 - (-logarithm / 100.0).exp())
}

/// Two servers run throughout, so that pmctop's start is no part of the figure.
fn redis_slowdowns(scratch: &Scratch) -> Vec<f64> {
    let sockets = [("", "plain"), (RECORDER, "recorded")];
    let servers = sockets.map(|(prefix, socket)| {
        let line = format!("exec {prefix} redis-server --port 0 --unixsocket {socket} --save '' >/dev/null");
        let server = Running::start(&mut scratch.shell(&line));
        wait_until("redis listens", || scratch.sh(&format!("redis-cli -s {socket} ping")).status == 0);
        server
    });
    let requests = |socket: &str| -> f64 {
        let table = scratch.sh(&format!("redis-benchmark -s {socket} -t get -n 60000 --csv")).ok();
        table.lines().last().unwrap().split('"').nth(3).unwrap().parse().unwrap()
    };
    let slowdowns =
        (0..SERVER_ROUNDS).map(|_| log_slowdown(requests("plain"), requests("recorded"))).collect();
    for ((_, socket), mut server) in sockets.into_iter().zip(servers) {
        scratch.sh(&format!("redis-cli -s {socket} shutdown"));
        server.wait();
    }
    slowdowns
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
    state(
        "waits: slowdown of a program that only switches: %",
        percent(median(slowdowns("", trips))),
        Some(15.0),
    );
    state("  as an ordinary user: %", percent(median(slowdowns(&user, trips))), Some(40.0));
    assert!(has("redis-server"), "redis-server is not installed");
    let (server, error) = mean(&redis_slowdowns(&scratch));
    state("  of redis-server: %", percent(server), Some(5.0));
    state("  its standard error: points", error, None);

    let pool = Running::ready(&mut scratch.shell("exec ./service deadlock 600 5000"));
    let mut top = Pty::pmctop(&scratch, &format!("--wall -t {}", pool.pid()));
    top.sees("await_job");
    top.after(Duration::from_secs(2));
    let before = cpu_seconds(top.pid().as_raw_pid());
    top.after(IDLE_LENGTH);
    let share = 100.0 * (cpu_seconds(top.pid().as_raw_pid()) - before) / IDLE_LENGTH.as_secs_f64();
    state("  top on 5,000 idle threads: % of a core", share, Some(3.0));
}
