//! `pmctop daemon`.

use super::queues::Queues;
use super::values::{self, CpuList};
use super::{say, signals};
use crate::failure::{Result, Status};
use crate::folder::{Limits, Store};
use crate::model::{Host, Text, Time};
use crate::output::Sink;
use crate::pipeline::{Clocks, Control, DwarfBudget, LiveRun, OpenRun, Rotating, Stream};
use crate::pmc::{self, Spec, Sysfs};
use crate::push::{self, Credentials, Pushing, Server};
use crate::source::live::{EventRequest, Request, SamplerChoice, Stacks};
use crossbeam_channel::{Receiver, Sender, unbounded};
use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR2};
use rustix::time::{ClockId, clock_gettime};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

/// How often the rings are drained and the log is written. Waking costs more than so few samples do.
const TICK: Duration = Duration::from_millis(500);
const LEAST_ROTATION: Duration = Duration::from_secs(1);
const LEAST_BYTES: u64 = 64 << 10;

const FOLDER: &str = "The folder";
const PUSHING: &str = "Pushing";
const SAMPLING: &str = "Sampling";

#[derive(clap::Args)]
pub struct Args {
    /// The folder to record into. Every reader takes it as one recording
    #[arg(long, value_name = "DIR", help_heading = FOLDER)]
    dir: PathBuf,
    /// Start a new log after this long. SIGHUP and SIGUSR2 start one at once
    #[arg(long, value_name = "TIME", value_parser = rotation, default_value = "10m", allow_hyphen_values = true, help_heading = FOLDER)]
    rotate: Duration,
    /// Delete the logs that are older than this, such as 12h or 2w
    #[arg(long, value_name = "TIME", value_parser = values::duration_with_unit, default_value = "7d", allow_hyphen_values = true, help_heading = FOLDER)]
    keep: Duration,
    /// Delete the oldest logs to stay within this: MiB, or as 500M, 1G
    #[arg(long, value_name = "SIZE", value_parser = size, default_value = "1G", allow_hyphen_values = true, help_heading = FOLDER)]
    max_size: u64,
    /// A label for the logs and for what is pushed; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = label, help_heading = FOLDER)]
    label: Vec<(Text, Text)>,
    /// Do not read the command lines of processes, which can hold secrets
    #[arg(long, help_heading = FOLDER)]
    no_cmdline: bool,
    /// Stop after this long
    #[arg(short = 'l', long, value_name = "SECS", value_parser = values::duration, allow_negative_numbers = true, help_heading = FOLDER)]
    duration: Option<Duration>,

    /// Also send the profiles to this Pyroscope server
    #[arg(long, value_name = "URL", help_heading = PUSHING)]
    push: Option<String>,
    /// Read PMCTOP_PUSH_USER, _PASSWORD, _TOKEN and _TENANT from this file, not from the environment
    #[arg(long, value_name = "FILE", requires = "push", help_heading = PUSHING)]
    push_credentials: Option<PathBuf>,

    /// Sample this event; may be repeated
    #[arg(short = 'S', long, value_name = "EVENT", default_value = "cpu-clock", help_heading = SAMPLING)]
    sample_system: Vec<String>,
    /// Also sample elapsed time, to show where threads wait
    #[arg(long, help_heading = SAMPLING)]
    wall: bool,
    /// Samples a second on each CPU
    #[arg(long, value_name = "HZ", value_parser = values::frequency, default_value = "19", allow_negative_numbers = true, help_heading = SAMPLING)]
    freq: u64,
    /// Sample only these CPUs, such as 0,2 or 0-3
    #[arg(short = 'c', long, value_name = "CPUS", value_parser = values::cpus, help_heading = SAMPLING)]
    cpu: Vec<CpuList>,
    /// How callers are found
    #[arg(long, value_name = "HOW", value_parser = values::word::<Stacks>(), default_value = "auto", help_heading = SAMPLING)]
    stacks: Stacks,
    /// What copies the stacks
    #[arg(long, value_name = "WHICH", value_parser = values::word::<SamplerChoice>(), default_value = "auto", help_heading = SAMPLING)]
    sampler: SamplerChoice,
    /// Bytes of stack that the perf sampler copies with each sample, up to 65528 [default: 32768]
    #[arg(long, value_name = "N", value_parser = values::stack_bytes, help_heading = SAMPLING)]
    stack_bytes: Option<u32>,
    /// Read no frames of Python, Java or Node
    #[arg(long, help_heading = SAMPLING)]
    native: bool,
    /// Sample idle time too
    #[arg(long, help_heading = SAMPLING)]
    idle: bool,
    /// Fail, rather than fall back for want of a PMU or of privilege
    #[arg(long, help_heading = SAMPLING)]
    strict: bool,
}

fn rotation(text: &str) -> Result<Duration, &'static str> {
    let length = values::duration(text).ok().filter(|&length| length >= LEAST_ROTATION);
    length.ok_or("expected a time of a second or more, such as 30s, 10m or 1h")
}

fn size(text: &str) -> Result<u64, &'static str> {
    let bytes = values::memory(text).ok().filter(|&bytes| bytes >= LEAST_BYTES);
    bytes.ok_or("expected a whole number of MiB, or a size of 64K or more, such as 500M or 1.5GiB")
}

fn label(text: &str) -> Result<(Text, Text), &'static str> {
    match text.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
        None | Some((_, "")) => Err("expected a key and a value, such as region=eu"),
        Some((key, value)) if push::is_valid_key(key) => Ok((key.into(), value.into())),
        Some(_) => Err("a key has only letters, digits and _, and does not start with a digit or __"),
    }
}

impl Args {
    fn request(&self) -> Result<Request> {
        let labels = Vec::from_iter(indexmap::IndexMap::<_, _>::from_iter(self.label.clone()));
        let most = if self.push.is_some() { push::MAX_USER_LABELS } else { Host::MAX_LABELS };
        if labels.len() > most {
            return Err(Status::Usage.because(format!("at most {most} labels can be given")));
        }
        let mut specs = Vec::from_iter(self.wall.then(Spec::wall_clock));
        for list in &self.sample_system {
            specs.extend(pmc::parse_list(list, &Sysfs::system())?);
        }
        let event = |spec| EventRequest {
            spec,
            system_wide: true,
            cpus: values::union(&self.cpu),
            descendants: true,
            period: None,
            stacks: self.stacks,
            counted: None,
        };
        Ok(Request {
            events: specs.into_iter().map(event).collect(),
            labels,
            frequency: Some(self.freq),
            sampler: self.sampler,
            stack_bytes: self.stack_bytes,
            duration: self.duration,
            idle: self.idle,
            reads_runtimes: !self.native,
            reads_cmdlines: !self.no_cmdline,
            strict: self.strict,
            tick: Some(TICK),
            ..Request::default()
        })
    }
}

fn wall_clock() -> u64 {
    Time::from(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()).0
}

fn boot_clock() -> Duration {
    clock_gettime(ClockId::Boottime).try_into().unwrap_or_default()
}

fn read_clocks(started: Instant, booted: Duration) -> Clocks {
    let read = || {
        let (before, wall, after) = (started.elapsed(), wall_clock(), started.elapsed());
        (after - before, Clocks { stream: before.into(), wall, uptime: boot_clock().saturating_sub(booted) })
    };
    // Being preempted between two readings would look like a step.
    std::cmp::min_by_key(read(), read(), |&(spread, _)| spread).1
}

pub fn run(args: &Args) -> Result<()> {
    let server = |url| Server::new(url, Credentials::load(args.push_credentials.as_deref())?);
    let (server, request) = (args.push.as_deref().map(server).transpose()?, args.request()?);
    let queues = Queues::new(Arc::new(say));
    queues.take_over_stderr()?;
    let ((stop, stopped), (controls, requests)) = (unbounded(), unbounded());
    let rotations = listen(stop.clone(), controls)?;
    let booted = boot_clock();
    let store = Store::open(&args.dir, Limits { keep: args.keep, max_bytes: args.max_size }, wall_clock())?;
    let run = OpenRun::open(&request, None)?;
    let pushing = server.map(|server| Pushing::start(server, &store, say)).transpose()?;
    let LiveRun { opener, started, .. } =
        run.start((stop, stopped))?.within(DwarfBudget::SMALL).release(true, requests)?;
    let clocks = || read_clocks(started, booted);
    let mut logs = Rotating::new(store, args.rotate, TICK, clocks(), say);
    let mut record = |stream: &mut dyn Stream| {
        let mut notices = super::sinks::Notices::default();
        while let Some(delivery) = stream.next()? {
            notices.take(&delivery.records)?;
            rotations.try_iter().for_each(|at| logs.rotate_at(at.saturating_duration_since(started).into()));
            logs.take(delivery, clocks())?;
        }
        Box::new(notices).finish()
    };
    let outcome = opener().and_then(|mut stream| record(&mut *stream));
    logs.finish();
    pushing.into_iter().for_each(Pushing::finish);
    queues.deadline.end_now();
    outcome
}

/// Gives the time of each signal that asks for a new log. A second one to end does not wait for source lines.
fn listen(stop: Sender<()>, controls: Sender<Control>) -> Result<Receiver<Instant>> {
    let ((rotate, rotations), mut is_ending) = (unbounded(), false);
    signals::on(&[SIGHUP, SIGUSR2, SIGINT, SIGTERM, SIGQUIT], move |signal| match signal {
        SIGHUP | SIGUSR2 => _ = rotate.send(Instant::now()),
        _ if std::mem::replace(&mut is_ending, true) => _ = controls.send(Control::Hurry),
        _ => _ = stop.send(()),
    })?;
    Ok(rotations)
}
