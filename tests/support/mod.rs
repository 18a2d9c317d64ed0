//! What the end-to-end tests share: workloads, runs of the real program, and its outputs parsed.
#![allow(dead_code, unused_macros)]

pub mod pty;
pub mod story;

use serde_json::Value;
use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::{fs::PermissionsExt, process::CommandExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

pub const PMCTOP: &str = env!("CARGO_BIN_EXE_pmctop");
/// Long enough for a busy machine. It is only reached when a test fails.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Leaves a test that cannot run here, and says why. Under CI=true that is a failure.
macro_rules! require {
    ($condition:expr, $($why:tt)+) => {
        if !$condition {
            return crate::support::cannot_run(&format!($($why)+));
        }
    };
}

/// Requires that events may be opened, and these programs.
macro_rules! needs {
    ($($program:expr),*) => {
        require!(crate::support::may_sample(), "perf events are not allowed here: see 'pmctop doctor'");
        $(require!(crate::support::has($program), "{} is not installed", $program);)*
    };
}

macro_rules! needs_root {
    ($($program:expr),*) => {
        require!(crate::support::is_root(), "it needs root");
        needs!($($program),*);
    };
}

pub fn cannot_run(why: &str) {
    assert!(std::env::var("CI").as_deref() != Ok("true"), "the test cannot run: {why}");
    // Straight to the stream, which the test harness does not capture.
    let line = format!("skipped {}: {why}\n", std::thread::current().name().unwrap_or_default());
    std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes()).unwrap();
}

pub fn has(program: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap())
        .any(|directory| directory.join(program).exists())
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn may_sample() -> bool {
    perf_event::Builder::new(perf_event::events::Software::CPU_CLOCK).build().is_ok()
}

pub fn has_pmu() -> bool {
    perf_event::Builder::new(perf_event::events::Hardware::INSTRUCTIONS).build().is_ok()
}

pub fn workload(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/workloads").join(name)
}

pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < PATIENCE, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_near(value: f64, expected: f64, tolerance: f64, what: impl std::fmt::Debug) {
    assert!((value - expected).abs() <= tolerance, "{value:.2} is not {expected} ± {tolerance}: {what:#?}");
}

/// A figure of `/proc/PID/status` that is in KiB, such as `VmRSS`.
pub fn mebibytes(pid: impl std::fmt::Display, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

/// How a program ended, and what it printed.
#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code().unwrap_or(-1),
            out: text(&output.stdout),
            err: text(&output.stderr),
        }
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        retry_while_busy(|| command.output()).into()
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, 0, "{self:#?}");
        self.out
    }

    #[track_caller]
    pub fn fails(self, status: i32, cause: &str) {
        assert!(
            self.status == status && self.err.contains(cause),
            "expected {status} and {cause:?}: {self:#?}"
        );
    }
}

/// A file just written cannot be run while another test's fork still has it open.
fn retry_while_busy<T>(mut attempt: impl FnMut() -> std::io::Result<T>) -> T {
    loop {
        match attempt() {
            Err(error) if error.kind() == std::io::ErrorKind::ExecutableFileBusy => std::thread::yield_now(),
            outcome => return outcome.unwrap(),
        }
    }
}

/// A process group of ours, which ends with the test.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(retry_while_busy(|| command.process_group(0).spawn()))
    }

    /// Starts a workload, and waits until it prints that it is ready.
    pub fn ready(command: &mut Command) -> Self {
        let mut running = Self::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let mut line = String::new();
        BufReader::new(running.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n");
        running
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn wait(&mut self) -> std::process::ExitStatus {
        wait_until("the process ends", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.0.try_wait(), Ok(None)) {
            _ = rustix::process::kill_process_group(
                rustix::process::Pid::from_child(&self.0),
                rustix::process::Signal::KILL,
            );
            _ = self.0.wait();
        }
    }
}

/// A directory for one test, open to every user. Commands run in it.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        fs::set_permissions(directory.path(), fs::Permissions::from_mode(0o777)).unwrap();
        Self(directory)
    }

    /// With a workload of `tests/workloads` built, as a distribution would build it.
    pub fn with(workload: &str) -> Self {
        let scratch = Self::new();
        scratch.build(workload, workload, "");
        scratch
    }

    pub fn build(&self, source: &str, output: &str, flags: &str) {
        let source = workload(&format!("{source}.c"));
        self.sh(&format!(
            "cc -O2 -g -fomit-frame-pointer -pthread '{}' -o {output} {flags}",
            source.display()
        ))
        .ok();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.0.path())
            .env("PMCTOP", PMCTOP)
            .env("WORKLOADS", workload(""))
            .stdin(Stdio::null());
        command
    }

    /// A shell line, in which `$PMCTOP` is the program and `$WORKLOADS` the sources.
    pub fn shell(&self, line: &str) -> Command {
        let mut command = self.command("sh");
        command.args(["-c", line]);
        command
    }

    pub fn sh(&self, line: &str) -> Ran {
        Ran::of(&mut self.shell(line))
    }

    /// Mounts tracefs for this line alone.
    pub fn with_tracefs(&self, line: &str) -> Ran {
        let line = format!("mount -t tracefs none /sys/kernel/tracing; {line}");
        Ran::of(self.command("unshare").args(["-m", "sh", "-c", &line]))
    }

    /// Runs pmctop with arguments as the shell splits them.
    pub fn pmctop(&self, arguments: &str) -> Ran {
        self.sh(&format!("exec \"$PMCTOP\" {arguments}"))
    }

    /// The start of a shell line that runs a program as a user without privilege, who has no other
    /// processes. `./pmctop` is then a copy that this user can reach.
    pub fn as_a_user(&self) -> String {
        self.sh("test -e pmctop || cp \"$PMCTOP\" pmctop").ok();
        let uid = 100_000 + crc32fast::hash(self.0.path().as_os_str().as_encoded_bytes()) % 1_000_000;
        if is_root() { format!("setpriv --reuid {uid} --regid {uid} --clear-groups") } else { String::new() }
    }

    /// Samples the clock into `run.log`, and returns the stacks without inlined frames.
    pub fn record(&self, arguments: &str) -> Stacks {
        self.pmctop(&format!("-O run.log -d -P cpu-clock {arguments}")).ok();
        self.stacks("run.log --no-inline")
    }

    /// Attaches to a workload that waits for a line, lets it run, and returns its stacks.
    pub fn record_attached(&self, mut target: Running, pmctop: &str) -> Stacks {
        let mut recorder = Running::start(
            &mut self.shell(&format!("exec {pmctop} -O attached.log -P cpu-clock -t {}", target.pid())),
        );
        wait_until("the log is open", || self.path("attached.log").exists());
        drop(target.0.stdin.take());
        assert!(target.wait().success() && recorder.wait().success());
        fs::rename(self.path("attached.log"), self.path("run.log")).unwrap();
        self.stacks("run.log --no-inline")
    }

    pub fn stacks(&self, arguments: &str) -> Stacks {
        Stacks::parse(&self.pmctop(&format!("export --format folded {arguments}")).ok())
    }

    pub fn report(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.pmctop(&format!("report --format json {arguments}")).ok()).unwrap()
    }
}

/// What the live source gives for a command, and its time zero.
pub fn raw_samples(
    command: Command,
    sampler: pmctop::source::live::SamplerChoice,
    stack_bytes: Option<u32>,
) -> (Vec<pmctop::model::Raw>, Instant) {
    let mut raws = Vec::new();
    let started = while_it_runs(command, sampler, stack_bytes, |batch| raws.extend(batch));
    (raws, started)
}

/// The same, in batches as they come.
pub fn while_it_runs(
    command: Command,
    sampler: pmctop::source::live::SamplerChoice,
    stack_bytes: Option<u32>,
    mut visit: impl FnMut(Vec<pmctop::model::Raw>),
) -> Instant {
    use pmctop::source::{Source, live};
    let held = live::Held::fork(command, true).unwrap();
    let event = live::EventRequest {
        spec: pmctop::pmc::Spec::clock(),
        system_wide: false,
        cpus: None,
        descendants: true,
        period: None,
        stacks: live::Stacks::Unwound,
        counted: None,
    };
    let request = live::Request {
        events: vec![event],
        command: Some(held.pid),
        sampler,
        stack_bytes,
        ..Default::default()
    };
    let (stop, stopped) = crossbeam_channel::unbounded();
    let mut source = live::Prepared::open(&request).unwrap().start(stopped).unwrap();
    let command = held.release(move || _ = stop.send(())).unwrap();
    let mut raws = Vec::new();
    while source.read(&mut raws).unwrap() {
        visit(std::mem::take(&mut raws));
    }
    visit(raws);
    assert!(command.end().unwrap().success());
    source.started()
}

/// The percentage of an event's period in the rows of a JSON report whose `key` is `value`.
pub fn share_of(event: &Value, key: &str, value: impl Into<Value>) -> f64 {
    let value = value.into();
    let rows = event["rows"].as_array().unwrap().iter().filter(|row| row[key] == value);
    100.0 * rows.map(|row| row["period"].as_f64().unwrap()).sum::<f64>() / event["period"].as_f64().unwrap()
}

/// Folded stacks, largest first.
#[derive(Debug, PartialEq)]
pub struct Stacks(pub Vec<(String, u64)>);

impl Stacks {
    pub fn parse(text: &str) -> Self {
        let line = |line: &str| {
            line.rsplit_once(' ').map(|(stack, count)| (stack.to_owned(), count.parse().unwrap())).unwrap()
        };
        let mut stacks: Vec<(String, u64)> = text.lines().map(line).collect();
        stacks.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        Self(stacks)
    }

    pub fn total(&self) -> u64 {
        self.count("")
    }

    /// The samples whose stack has this text. A stack is taken to start and end with `;`.
    pub fn count(&self, text: &str) -> u64 {
        self.0.iter().filter(|(stack, _)| format!(";{stack};").contains(text)).map(|(_, count)| count).sum()
    }

    pub fn share(&self, text: &str) -> f64 {
        100.0 * self.count(text) as f64 / self.total() as f64
    }

    #[track_caller]
    pub fn assert_share(&self, text: &str, range: impl std::ops::RangeBounds<f64> + std::fmt::Debug) {
        let (share, total) = (self.share(text), self.total());
        let largest: Vec<_> =
            self.0.iter().take(12).map(|(stack, count)| format!("{count} {stack:.600}")).collect();
        assert!(
            total >= 50 && range.contains(&share),
            "{text} has {share:.1}% of {total} samples, not {range:?}: {largest:#?}"
        );
    }

    #[track_caller]
    pub fn assert_none(&self, text: &str) {
        self.assert_share(text, ..=0.0);
    }

    /// The known answer of the `split` workload.
    #[track_caller]
    pub fn assert_split(&self) {
        self.assert_share(";main;index_file;hash_block;", 57.0..=63.0);
        self.assert_share(";main;load_config;parse_line;", 27.0..=33.0);
        self.assert_share(";main;verify;checksum;", 7.0..=13.0);
    }
}

/// Property tests run the same cases every time.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
