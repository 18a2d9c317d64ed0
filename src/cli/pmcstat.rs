//! `pmctop` without a subcommand: measure or replay, into top and any of pmcstat's outputs.

use super::deadline::Deadline;
use super::destination::{self, LogDestination, Output, is_dash};
use super::draft::Draft;
use super::flags::{Flags, ViewOption};
use super::launch::{self, Reserved};
use super::queues::{LossyWriter, Notify, Queues};
use super::reading::{Recording, Selection, absorb_all};
use super::sinks::{Notices, streaming};
use super::top::Top;
use super::{events, frames::Frames, offline, say, signals};
use crate::failure::{Result, Status};
use crate::model::Text;
use crate::output::{Sink, columns::Columns, dump::Dump};
use crate::pipeline::{self, Control, FanOut, LiveRun, Message, OpenRun, Opener, Recorder, Role};
use crate::pmc::Sysfs;
use crate::profile::{Profile, Retention};
use crate::query::{Filter, Leaves};
use crate::source::live::{self, Counting, Request};
use crate::ui::{Run, Settings};
use clap::ArgMatches;
use crossbeam_channel::{Receiver, Sender, unbounded};
use std::fs::{File, Metadata};
use std::io::{self, IsTerminal};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

const DEFAULT_HISTORY: Duration = Duration::from_secs(600);
const TOP_INTERVAL: Duration = Duration::from_secs(1);
const COLUMNS_INTERVAL: Duration = Duration::from_secs(5);
/// A second signal this much later means impatience, and not that the first came twice.
const IMPATIENCE: Duration = Duration::from_secs(1);

/// What the run is shown as.
#[derive(Clone, Copy, PartialEq)]
enum Show {
    Screen,
    Frames,
    Dump,
    Columns,
    Nothing,
}

struct Session<'a> {
    flags: &'a Flags,
    show: Show,
    controls: Sender<Control>,
    baseline: Option<Profile>,
    /// Only a live run has them. A replay can wait for its readers.
    queues: Option<&'a Queues>,
    notify: Notify,
    /// What `notify` was given, if it is for the screen.
    notices: Receiver<String>,
}

/// `hints` are about the way that the command line was read.
pub fn run(flags: &Flags, matches: &ArgMatches, hints: &[String]) -> Result<u8> {
    if let Some(listed) = flags.offline.listing() {
        return listed.map(|()| 0);
    }
    check(flags)?;
    destination::refuse_twins(
        flags.offline.paths().chain(flags.record.as_deref()).chain(flags.output.as_deref()),
    )?;
    let ((controls, requests), (for_screen, notices), show) = (unbounded(), unbounded(), show(flags));
    let notify: Notify = match show {
        Show::Screen => Arc::new(move |notice| _ = for_screen.send(notice)),
        _ => Arc::new(say),
    };
    let queues = Queues::new(notify.clone());
    if flags.replay.is_none() {
        queues.deadline.end_after(flags.duration);
        queues.take_over_stderr()?;
    }
    hints.iter().for_each(say);
    let load = |path: &Path| {
        // It may be of another time, and events are paired by name.
        let filter =
            Filter { events: Vec::new(), from: None, to: None, ..flags.selection.filter(&flags.cpus)? };
        Ok(Recording::open(path, &flags.selection, filter, true, crossbeam_channel::never())?.load()?.profile)
    };
    let session = Session {
        flags,
        show,
        controls,
        baseline: flags.baseline.as_deref().map(load).transpose()?,
        queues: flags.replay.is_none().then_some(&queues),
        notify,
        notices,
    };
    match &flags.replay {
        Some(path) => session.replay(path, requests).map(|()| 0),
        None => queues.finish(session.measure(matches, requests, &queues)),
    }
}

fn check(flags: &Flags) -> Result<()> {
    let measures = flags.names_a_sampled_event()
        || flags.counts()
        || flags.topdown
        || !flags.target.is_empty()
        || !flags.command.is_empty();
    let needs_counts = flags.columns || !flags.cumulative.is_empty() || logs_counts(flags);
    let for_reading = Selection { cgroup: Vec::new(), container: Vec::new(), ..flags.selection.clone() };
    let problem = match &flags.replay {
        Some(_) if measures => {
            "-R reads a recording, so it takes no event, target or command; to choose among its events, use --event"
        }
        Some(_) if flags.record.is_some() => "-R cannot be recorded with -O: use 'pmctop filter IN OUT'",
        Some(_) if flags.no_cmdline => {
            "--no-cmdline is for measuring; to take them out of a log, use 'pmctop filter IN OUT --no-cmdline'"
        }
        None if needs_counts && !flags.counts() => {
            "-C, -E, -W and --columns need an event to count: add -p EVENT or -s EVENT. To choose CPUs, use -c"
        }
        None if for_reading != Selection::default() && flags.baseline.is_none() => {
            "--event, --pid and the other filters are for reading a recording; to measure, use -S EVENT or -t PID"
        }
        _ => return Ok(()),
    };
    Err(Status::Usage.because(problem))
}

fn log_takes_stdout(flags: &Flags) -> bool {
    flags.record.as_deref().is_some_and(is_dash)
}

fn logs_counts(flags: &Flags) -> bool {
    !(flags.exit_counts.is_empty() && flags.slice_counts.is_empty())
}

fn show(flags: &Flags) -> Show {
    let has_terminal =
        if log_takes_stdout(flags) { io::stderr().is_terminal() } else { io::stdout().is_terminal() };
    let has_output = flags.record.is_some() || flags.output.is_some() || flags.offline.names_an_output();
    let only_counts = flags.counts() && !flags.names_a_sampled_event();
    // Samples that go nowhere else are dumped, and the counts among them.
    let has_columns = flags.counts()
        && !logs_counts(flags)
        && (only_counts || flags.record.is_some() || flags.offline.names_an_output());
    match flags.top || !has_output && !only_counts && (flags.replay.is_none() || has_terminal) {
        _ if flags.columns => Show::Columns,
        false if has_columns => Show::Columns,
        true if has_terminal && flags.output.as_deref().is_none_or(is_dash) => Show::Screen,
        true => Show::Frames,
        false if flags.offline.names_an_output() => Show::Nothing,
        false if flags.record.is_none() || flags.output.is_some() => Show::Dump,
        false => Show::Nothing,
    }
}

impl Session<'_> {
    fn settings(&self) -> Settings {
        let flags = self.flags;
        let mut settings = Settings {
            accumulate: flags.accumulate,
            merge: !flags.no_merge,
            naming: flags.frame_args.naming(false),
            colour: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
            baseline: flags.baseline.is_some(),
            time_zone: jiff::tz::TimeZone::system(),
            events: flags.selection.filter(&[]).map(|filter| filter.events).unwrap_or_default(),
            ..Settings::default()
        };
        settings.naming.leaves = match (flags.addresses, flags.offsets) {
            (true, _) => Leaves::Addresses,
            (_, true) => Leaves::Offsets,
            _ => Leaves::Functions,
        };
        for option in &flags.options {
            match *option {
                ViewOption::Threshold(percent) => settings.threshold = percent,
                ViewOption::SkipLinks(on) => settings.skip_links = on,
            }
        }
        settings
    }

    fn interval(&self) -> Duration {
        self.flags.interval.unwrap_or(if self.is_top() { TOP_INTERVAL } else { COLUMNS_INTERVAL })
    }

    fn is_top(&self) -> bool {
        matches!(self.show, Show::Screen | Show::Frames)
    }

    fn profile(&self, run: Run) -> Profile {
        let interval = self.interval();
        let budget_bytes = self.flags.memory as usize;
        match (self.flags.history, self.show, run) {
            (None, Show::Screen, Run::Replay) => Profile::covering(interval, budget_bytes),
            (history, ..) => Profile::new(Retention {
                interval,
                history: history.unwrap_or(DEFAULT_HISTORY),
                budget_bytes,
            }),
        }
    }

    /// pmcstat's print stream.
    fn print_stream(&self, inputs: &[Metadata]) -> Result<Output> {
        match self.flags.output.as_deref() {
            None if log_takes_stdout(self.flags) => Output::stderr(),
            // As in pmcstat, counts keep out of the command's own output.
            None if self.flags.counts() && !self.is_top() => Output::stderr(),
            Some(path) if is_dash(path) && log_takes_stdout(self.flags) => {
                Err(Status::Usage.because("-o and -O cannot both be standard output"))
            }
            path => Output::create(path, inputs),
        }?
        .queued(self.queues)
    }

    fn wants_lines(&self) -> bool {
        self.settings().naming.inline || self.flags.offline.wants_lines()
    }

    fn sinks(
        &mut self,
        log: Option<Recorder>,
        print_stream: Output,
        inputs: &[Metadata],
        run: Run,
    ) -> Result<Vec<Box<dyn Sink>>> {
        let (notify, offline) = (self.notify.clone(), &self.flags.offline);
        let mut sinks = FanOut::new(move |failure| match failure.status {
            Status::ReaderLeft if run == Run::Replay => {}
            Status::ReaderLeft => {
                notify("the reader of the text has left; the other outputs go on".to_owned())
            }
            _ => notify(format!("{failure}; the other outputs go on")),
        });
        sinks.has_screen = self.show == Show::Screen;
        // First, so that it is whole before any report waits for a reader.
        if let Some(log) = log {
            sinks.add(Role::Output, Box::new(log));
        }
        let reports = offline.sinks(&offline::Setting {
            print_stream: &print_stream,
            queues: self.queues,
            inputs,
            selection: &self.flags.selection,
            naming: self.settings().naming,
            merge: !self.flags.no_merge,
            stream_is_taken: self.show == Show::Screen || log_takes_stdout(self.flags),
        })?;
        // Reports that only follow other text are lost with it.
        let stands_alone = offline.names_a_file() || offline.names_an_output() && self.show == Show::Nothing;
        for report in reports {
            sinks.add(if stands_alone { Role::Output } else { Role::Auxiliary }, report);
        }
        if !self.is_top() {
            sinks.add(Role::Auxiliary, Box::<Notices>::default());
        }
        // Last, since it gives the print stream's file its name.
        if let Some(text) = self.text(print_stream, run) {
            sinks.add(if self.show == Show::Nothing { Role::Auxiliary } else { Role::Output }, text);
        }
        Ok(vec![Box::new(sinks)])
    }

    fn text(&mut self, print_stream: Output, run: Run) -> Option<Box<dyn Sink>> {
        Some(match self.show {
            Show::Screen => return None,
            Show::Nothing => streaming(print_stream, |_, _| Ok(())),
            Show::Dump => {
                let mut dump = Dump::default();
                streaming(print_stream, move |record, out| {
                    record.map_or(Ok(()), |record| dump.write(record, out))
                })
            }
            Show::Columns => {
                let height = crossterm::terminal::window_size().ok().filter(|_| print_stream.is_terminal());
                let mut columns = Columns::new(self.interval(), height.map(|size| size.rows));
                streaming(print_stream, move |record, out| columns.write(record, out))
            }
            Show::Frames => {
                let mut frames = Frames::new(self.profile(run), self.baseline.take(), self.settings(), run);
                streaming(print_stream, move |record, out| frames.write(record, out))
            }
        })
    }

    fn top(&mut self, run: Run, messages: Receiver<Message>) -> Result<Top> {
        let terminal: File = if log_takes_stdout(self.flags) {
            destination::duplicate(io::stderr())
        } else {
            destination::duplicate(io::stdout())
        }?;
        Ok(Top {
            profile: self.profile(run),
            baseline: self.baseline.take(),
            settings: self.settings(),
            run,
            terminal,
            messages,
            notices: self.notices.clone(),
            controls: self.controls.clone(),
            sysroot: self.flags.offline.amended(&self.flags.selection).sysroot,
            in_use: Vec::new(),
            started: None,
            duration: self.flags.duration,
            farewell: "the recording has ended",
        })
    }

    fn replay(mut self, path: &Path, requests: Receiver<Control>) -> Result<()> {
        let flags = self.flags;
        let selection = flags.offline.amended(&flags.selection);
        let filter = selection.filter(&flags.cpus)?;
        let mut recording = Recording::open(path, &selection, filter, self.wants_lines(), requests)?;
        let run = if recording.is_whole() { Run::Replay } else { Run::Live };
        let inputs = recording.inputs.clone();
        let print_stream = self.print_stream(&inputs)?;
        let prints_to_terminal = print_stream.is_terminal();
        let sinks = self.sinks(None, print_stream, &inputs, run)?;
        if self.show != Show::Screen {
            if prints_to_terminal && matches!(self.show, Show::Dump | Show::Columns) {
                recording.progress.end();
            }
            let outcome = pipeline::pump(&mut *(recording.opener)()?, sinks, drop);
            recording.progress.end();
            return outcome;
        }
        let mut top = Top { in_use: inputs, ..self.top(run, pipeline::spawn(recording.opener, sinks)?)? };
        if run == Run::Replay {
            absorb_all(&top.messages, &mut top.profile, &mut recording.progress)?;
        }
        top.show()?.unwrap_or(Ok(()))
    }

    fn request(&self, matches: &ArgMatches) -> Result<Request> {
        let flags = self.flags;
        let events = events::requested(flags, matches, &Sysfs::system())?;
        let mut targets = flags
            .target
            .iter()
            .map(|pattern| live::find_targets(pattern))
            .collect::<Result<Vec<_>>>()?
            .concat();
        let cgroups = flags.selection.cgroups();
        if !cgroups.is_empty() {
            let members = live::cgroup_members(&cgroups)?;
            if flags.topdown && !flags.counts() {
                return Err(Status::Usage
                    .because("--topdown counts, so with a cgroup it needs a counted event: add -p cycles"));
            }
            if flags.counts() && members.is_empty() {
                return Err(Status::BadData.because("the cgroup has no process to count"));
            }
            targets.extend(members.into_iter().filter(|_| flags.counts()));
        }
        targets.sort();
        targets.dedup();
        let mut request = Request {
            events,
            targets,
            cgroups,
            reads_cmdlines: !flags.no_cmdline,
            frequency: flags.freq,
            sampler: flags.sampler,
            stack_bytes: flags.stack_bytes,
            duration: flags.duration,
            idle: flags.idle,
            reads_runtimes: !flags.frame_args.native,
            strict: flags.strict,
            counting: Counting {
                interval: Some(self.interval()),
                is_watched: self.show == Show::Screen,
                splits: self.is_top() || flags.record.is_some(),
                ..Counting::default()
            },
            ..Request::default()
        };
        if flags.topdown {
            super::topdown::add_events(&mut request, &Sysfs::system())?;
        }
        Ok(request)
    }

    fn measure(mut self, matches: &ArgMatches, requests: Receiver<Control>, queues: &Queues) -> Result<u8> {
        let (flags, deadline) = (self.flags, &queues.deadline);
        let request = self.request(matches)?;
        let mut print_stream = self.print_stream(&[])?;
        let (stop, stopped) = unbounded();
        self.stop_on_signals(stop.clone(), deadline.clone())?;
        let reserved = Reserved { terminal: self.show == Show::Screen, stdout: log_takes_stdout(flags) };
        let (held, captured) = launch::hold(&flags.command, reserved)?.unzip();
        let run = OpenRun::open(&request, held)?;

        let (mut drafts, mut log, mut in_use) = (Vec::from_iter(print_stream.take_draft()), None, Vec::new());
        if let Some(path) = &flags.record {
            let LogDestination { device, draft } = LogDestination::open(path)?;
            let name = if is_dash(path) { "standard output".into() } else { Text::of_path(path) };
            in_use.push(device.metadata.clone());
            let out = LossyWriter(queues.writer(device, &name, pipeline::log_written)?);
            log = Some(Recorder::new(Box::new(out), name.to_string())?);
            drafts.extend(draft);
        }
        let with_lines = log.is_some() || self.wants_lines();
        let sinks = self.sinks(log, print_stream, &[], Run::Live)?;
        deadline.end_after(flags.duration);
        let LiveRun { opener, command, started } =
            run.start((stop.clone(), stopped))?.release(with_lines, requests)?;
        // Only now has the run begun, and may its files replace those of an earlier one.
        let opener: Opener = Box::new(move || {
            let stream = opener()?;
            drafts.into_iter().try_for_each(Draft::publish).map(|()| stream)
        });

        let outcome = if self.show == Show::Screen {
            let farewell = if command.is_some() { "the command has exited" } else { "the target has exited" };
            let top = Top {
                started: Some(started),
                farewell,
                in_use,
                ..self.top(Run::Live, pipeline::spawn(opener, sinks)?)?
            };
            let messages = top.messages.clone();
            let shown = top.show();
            _ = stop.send(());
            deadline.end_now();
            match shown {
                Ok(Some(outcome)) => outcome,
                shown => wait_for_end(&messages, flags.record.is_some() || flags.offline.names_an_output())
                    .and(shown.map(drop)),
            }
        } else {
            opener().and_then(|mut stream| pipeline::pump(&mut *stream, sinks, drop))
        };
        let status = launch::end(command, deadline.signalled());
        let printed = captured.flatten().map_or(Ok(()), |captured| captured.print(queues));
        outcome.and(printed).and(status)
    }

    fn stop_on_signals(&self, stop: Sender<()>, deadline: Deadline) -> Result<()> {
        let controls = self.controls.clone();
        signals::on_ending(move |_| {
            let first = deadline.signal();
            _ = stop.send(());
            if first.elapsed() >= IMPATIENCE {
                _ = controls.send(Control::Hurry);
            }
        })
    }
}

/// Only files are worth the wait for the last names.
fn wait_for_end(messages: &Receiver<Message>, has_files: bool) -> Result<()> {
    let ending = |message| if let Message::Ended(outcome) = message { Some(outcome) } else { None };
    has_files.then(|| messages.iter().find_map(ending)).flatten().unwrap_or(Ok(()))
}
