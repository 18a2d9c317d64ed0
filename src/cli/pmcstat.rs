//! `pmctop` without a subcommand: measure or replay, into top and any of pmcstat's outputs.

use super::destination::{self, Output, is_dash};
use super::flags::{Flags, ViewOption};
use super::launch::{self, Reserved};
use super::reading::{Recording, Selection, absorb_all};
use super::sinks::{Notices, streaming};
use super::top::Top;
use super::{events, frames::Frames, offline, signals};
use crate::failure::{Result, Status};
use crate::model::Text;
use crate::output::{Sink, columns::Columns, dump::Dump};
use crate::pipeline::{self, Control, LiveRun, Message, OpenRun, Recorder};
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
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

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
}

pub fn run(flags: &Flags, matches: &ArgMatches) -> Result<u8> {
    if let Some(listed) = flags.offline.listing() {
        return listed.map(|()| 0);
    }
    check(flags)?;
    destination::refuse_twins(
        flags.offline.paths().chain(flags.record.as_deref()).chain(flags.output.as_deref()),
    )?;
    let (controls, requests) = unbounded();
    let load = |path: &Path| {
        Ok(Recording::open(path, &flags.selection, Filter::default(), true, crossbeam_channel::never())?
            .load()?
            .profile)
    };
    let session = Session {
        flags,
        show: show(flags),
        controls,
        baseline: flags.baseline.as_deref().map(load).transpose()?,
    };
    match &flags.replay {
        Some(path) => session.replay(path, requests).map(|()| 0),
        None => session.measure(matches, requests),
    }
}

fn check(flags: &Flags) -> Result<()> {
    let measures = flags.names_a_sampled_event()
        || flags.counts()
        || !flags.target.is_empty()
        || !flags.command.is_empty();
    let needs_counts = flags.columns || !flags.cumulative.is_empty() || logs_counts(flags);
    let problem = match &flags.replay {
        Some(_) if measures => {
            "-R reads a recording, so it takes no event, target or command; to choose among its events, use --event"
        }
        Some(_) if flags.record.is_some() => "-R cannot be recorded with -O: use 'pmctop filter IN OUT'",
        None if needs_counts && !flags.counts() => {
            "-C, -E, -W and --columns need an event to count: add -p EVENT or -s EVENT"
        }
        None if flags.selection != Selection::default() && flags.baseline.is_none() => {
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
            naming: flags.inlining.naming(false),
            colour: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
            baseline: flags.baseline.is_some(),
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
        let history = self.flags.history.unwrap_or(match (self.show, run) {
            (Show::Screen, Run::Replay) => Duration::MAX,
            _ => DEFAULT_HISTORY,
        });
        Profile::new(Retention {
            interval,
            history,
            budget_bytes: (self.flags.memory as usize).saturating_mul(1 << 20),
        })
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
        }
    }

    fn wants_lines(&self) -> bool {
        self.settings().naming.inline || self.flags.offline.wants_lines()
    }

    fn sinks(&mut self, print_stream: Output, inputs: &[Metadata], run: Run) -> Result<Vec<Box<dyn Sink>>> {
        let mut sinks = self.flags.offline.sinks(&offline::Setting {
            print_stream: &print_stream,
            inputs,
            selection: &self.flags.selection,
            naming: self.settings().naming,
            merge: !self.flags.no_merge,
            stream_is_taken: self.show == Show::Screen || log_takes_stdout(self.flags),
        })?;
        // Last, since it gives the print stream's file its name.
        sinks.extend(self.shown(print_stream, run));
        Ok(sinks)
    }

    fn shown(&mut self, print_stream: Output, run: Run) -> Vec<Box<dyn Sink>> {
        match self.show {
            Show::Screen => Vec::new(),
            Show::Nothing => vec![Box::<Notices>::default(), streaming(print_stream, |_, _| Ok(()))],
            Show::Dump => {
                let mut dump = Dump::default();
                vec![
                    Box::<Notices>::default(),
                    streaming(print_stream, move |record, out| {
                        record.map_or(Ok(()), |record| dump.write(record, out))
                    }),
                ]
            }
            Show::Columns => {
                let height = crossterm::terminal::window_size().ok().filter(|_| print_stream.is_terminal());
                let mut columns = Columns::new(self.interval(), height.map(|size| size.rows));
                vec![
                    Box::<Notices>::default(),
                    streaming(print_stream, move |record, out| columns.write(record, out)),
                ]
            }
            Show::Frames => {
                let mut frames = Frames::new(self.profile(run), self.baseline.take(), self.settings(), run);
                vec![streaming(print_stream, move |record, out| frames.write(record, out))]
            }
        }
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
            controls: self.controls.clone(),
            sysroot: self.flags.offline.amended(&self.flags.selection).sysroot,
            in_use: self.flags.record.iter().filter_map(|log| log.metadata().ok()).collect(),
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
        let sinks = self.sinks(print_stream, &inputs, run)?;
        if self.show != Show::Screen {
            if prints_to_terminal && matches!(self.show, Show::Dump | Show::Columns) {
                recording.progress.silence();
            }
            let outcome = pipeline::pump(&mut *(recording.opener)()?, sinks, |_| recording.progress.show());
            recording.progress.erase();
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
        targets.sort();
        targets.dedup();
        Ok(Request {
            events,
            targets,
            frequency: flags.freq,
            sampler: flags.sampler,
            stack_bytes: flags.stack_bytes,
            duration: flags.duration,
            idle: flags.idle,
            strict: flags.strict,
            counting: Counting {
                interval: Some(self.interval()),
                is_watched: self.show == Show::Screen,
                splits: self.is_top() || flags.record.is_some(),
                ..Counting::default()
            },
            ..Request::default()
        })
    }

    fn measure(mut self, matches: &ArgMatches, requests: Receiver<Control>) -> Result<u8> {
        let flags = self.flags;
        let request = self.request(matches)?;
        let mut print_stream = self.print_stream(&[])?;
        let (stop, stopped) = unbounded();
        let signalled = self.stop_on_signals(stop.clone())?;
        let reserved = Reserved { terminal: self.show == Show::Screen, stdout: log_takes_stdout(flags) };
        let (held, captured) = launch::hold(&flags.command, reserved)?.unzip();
        let run = OpenRun::open(&request, held)?.start((stop.clone(), stopped))?;

        let log = flags
            .record
            .as_deref()
            .map(|path| Recorder::new(destination::log(path)?, Text::of_path(path).to_string()))
            .transpose()?;
        print_stream.publish()?;
        let with_lines = log.is_some() || self.wants_lines();
        let sinks = log
            .into_iter()
            .map(|log| Box::new(log) as _)
            .chain(self.sinks(print_stream, &[], Run::Live)?)
            .collect();
        let LiveRun { opener, command, started } = run.release(with_lines, requests)?;

        let outcome = if self.show == Show::Screen {
            let farewell = if command.is_some() { "the command has exited" } else { "the target has exited" };
            let top = Top {
                started: Some(started),
                farewell,
                ..self.top(Run::Live, pipeline::spawn(opener, sinks)?)?
            };
            let messages = top.messages.clone();
            let shown = top.show();
            _ = stop.send(());
            match shown {
                Ok(Some(outcome)) => outcome,
                shown => wait_for_end(&messages, flags.record.is_some() || flags.offline.names_an_output())
                    .and(shown.map(drop)),
            }
        } else {
            opener().and_then(|mut stream| pipeline::pump(&mut *stream, sinks, drop))
        };
        // The command's status counts, unless it is only that of our own q or -l.
        let counts = signalled.get().is_some() || command.as_ref().is_some_and(live::Running::has_exited);
        let status = command.map(live::Running::end).transpose();
        captured.flatten().into_iter().for_each(launch::Captured::print);
        outcome?;
        Ok(status?.filter(|_| counts).map_or(0, live::exit_code))
    }

    fn stop_on_signals(&self, stop: Sender<()>) -> Result<Arc<OnceLock<Instant>>> {
        let (signalled, controls) = (Arc::new(OnceLock::new()), self.controls.clone());
        let first = signalled.clone();
        signals::on_ending(move |_| {
            _ = stop.send(());
            if first.get_or_init(Instant::now).elapsed() >= IMPATIENCE {
                _ = controls.send(Control::Hurry);
            }
        })?;
        Ok(signalled)
    }
}

/// Only files are worth the wait for the last names.
fn wait_for_end(messages: &Receiver<Message>, has_files: bool) -> Result<()> {
    let ending = |message| if let Message::Ended(outcome) = message { Some(outcome) } else { None };
    has_files.then(|| messages.iter().find_map(ending)).flatten().unwrap_or(Ok(()))
}
