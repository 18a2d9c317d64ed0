//! One run of the counters, and the reports that it gives.

use super::Args;
use crate::cli::launch::{self, Reserved};
use crate::cli::sinks::{Notices, joins_stderr};
use crate::cli::{deadline::Deadline, destination::Output, signals, stderr};
use crate::failure::Result;
use crate::model::*;
use crate::output::TableFormat;
use crate::output::stat::{self, Rerun, Turn};
use crate::pipeline::{LiveRun, OpenRun, Stream};
use crate::profile::{Profile, Retention, Span};
use crate::query::Data;
use crate::query::counts::{CountTable, Counts};
use crate::source::live::{self, CounterSet, Request};
use crossbeam_channel::{Receiver, Sender};
use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Ends whichever run is going on, and any that follow.
#[derive(Clone)]
pub struct Stopper {
    state: Arc<Mutex<Stopping>>,
    deadline: Deadline,
}

#[derive(Default)]
struct Stopping {
    ending: Option<Ending>,
    run: Option<Sender<()>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Signal,
    Order,
}

impl Stopper {
    pub fn on_signals(deadline: &Deadline) -> Result<Self> {
        let stopper = Self { state: Arc::default(), deadline: deadline.clone() };
        let handle = stopper.clone();
        signals::on_ending(move |_| handle.stop(Ending::Signal))?;
        Ok(stopper)
    }

    fn state(&self) -> MutexGuard<'_, Stopping> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn stop(&self, ending: Ending) {
        match ending {
            Ending::Signal => _ = self.deadline.signal(),
            Ending::Order => self.deadline.end_now(),
        }
        let mut state = self.state();
        state.ending.get_or_insert(ending);
        if let Some(run) = &state.run {
            _ = run.send(());
        }
    }

    pub fn ending(&self) -> Option<Ending> {
        self.state().ending
    }

    /// A channel of its own, so that one run's command cannot end the next run.
    pub fn channel(&self) -> (Sender<()>, Receiver<()>) {
        let ((stop, stopped), mut state) = (crossbeam_channel::unbounded(), self.state());
        if state.ending.is_some() {
            _ = stop.send(());
        }
        state.run = Some(stop.clone());
        (stop, stopped)
    }
}

pub struct Reporter<'a> {
    args: &'a Args,
    pub output: Output,
    /// Absent if the reports bring the notices to standard error's reader.
    notices: Option<Notices>,
    /// The notices that the text has had.
    filed: HashSet<Text>,
    turn: Turn,
    rerun: Option<Rerun>,
}

impl<'a> Reporter<'a> {
    pub fn new(args: &'a Args, request: &Request, output: Output) -> Self {
        let turn = if args.interval().is_some() { Turn::First } else { Turn::Only };
        let has_notices =
            args.format == TableFormat::Json || args.format == TableFormat::Text && args.output.is_some();
        let are_shown =
            has_notices && args.control.is_none() && joins_stderr(&output, args.output.as_deref());
        Self {
            args,
            output,
            notices: (!are_shown).then(Notices::default),
            filed: HashSet::default(),
            turn,
            rerun: args.rerun(request),
        }
    }

    /// Words for people, which stay out of JSON and CSV.
    pub fn remark(&mut self, text: &str) -> Result<()> {
        if self.args.format == TableFormat::Text {
            return self.output.print_or_drop(|out| out.write_all(text.as_bytes()));
        }
        stderr::print(text.to_owned());
        Ok(())
    }

    /// The last report, which waits for room.
    pub fn report(&mut self, heading: &str, runs: &[Counts]) -> Result<()> {
        let write = self.table(heading, runs);
        self.output.print(write)
    }

    fn report_interval(&mut self, heading: &str, counts: Counts) -> Result<()> {
        let write = self.table(heading, &[counts]);
        self.output.print_or_drop(write)
    }

    fn table(
        &mut self,
        heading: &str,
        runs: &[Counts],
    ) -> impl FnOnce(&mut dyn Write) -> io::Result<()> + use<> {
        let (heading, rerun) = (heading.to_owned(), self.rerun.clone());
        let (table, format) = (CountTable::of(runs), self.args.format);
        let turn = std::mem::replace(&mut self.turn, Turn::Later);
        // A file must be readable on its own.
        let is_filed = self.args.output.is_some() || self.args.control.is_some();
        let is_new = |notice: &&Text| is_filed && self.filed.insert(Text::clone(notice));
        let notices: Vec<_> = table.notices.iter().filter(is_new).cloned().collect();
        move |out| {
            if format == TableFormat::Text {
                writeln!(out, "{heading}")?;
                notices.iter().try_for_each(|notice| writeln!(out, "# {notice}"))?;
            }
            stat::write(&table, rerun.as_ref(), format, turn, out)
        }
    }
}

/// Counters that are open, and the command that waits for them.
pub struct CountingRun(OpenRun);

pub struct Finished {
    pub counts: Counts,
    pub heading: String,
    pub status: u8,
}

impl CountingRun {
    pub fn prepare(args: &Args, request: &Request) -> Result<Self> {
        let held = launch::hold(&args.command, Reserved::default())?.map(|(held, _)| held);
        OpenRun::open(request, held).map(Self)
    }

    /// `on_start` is called once the counters run.
    pub fn count(
        self,
        reporter: &mut Reporter,
        stopper: &Stopper,
        on_start: impl FnOnce(),
    ) -> Result<Finished> {
        let (args, counters) = (reporter.args, self.0.counters());
        if stopper.ending().is_none() {
            stopper.deadline.end_after(args.duration());
        }
        let LiveRun { opener, command, .. } =
            self.0.start(stopper.channel())?.release(false, crossbeam_channel::never())?;
        on_start();
        let counts = opener().and_then(|mut stream| {
            // The run has begun, and its reports can be followed as they come.
            if args.interval().is_some() {
                reporter.output.publish()?;
            }
            gather(&mut *stream, reporter)
        });
        let has_exited = command.as_ref().is_some_and(live::Running::has_exited);
        let status = launch::end(command, stopper.deadline.signalled());
        let counts = counts?;
        if args.verbose {
            reporter.remark(&descriptors(&counters, &counts.about))?;
        }
        let is_timeout =
            args.duration().is_some_and(|limit| u128::from(counts.elapsed_nanos + 1000) >= limit.as_nanos());
        let cause = match stopper.ending() {
            Some(Ending::Signal) => "User interrupt exit".to_owned(),
            Some(Ending::Order) => "Stopped".to_owned(),
            None if has_exited => {
                format!("tracked command({}) has exited", Text::new(args.command[0].as_encoded_bytes()))
            }
            None if is_timeout => "Timeout exit".to_owned(),
            None => "tracked processes have exited".to_owned(),
        };
        Ok(Finished {
            heading: format!("{cause} (total {} ms)", counts.elapsed_nanos / 1_000_000),
            status: status?,
            counts,
        })
    }
}

/// Takes in the whole run, with a report at the end of each interval that is not also the run's.
fn gather(stream: &mut dyn Stream, reporter: &mut Reporter) -> Result<Counts> {
    let (args, mut profile) = (reporter.args, Profile::new(Retention::TOTAL_ONLY));
    let counts = |profile: &Profile| {
        Counts::of(Data { profile, tally: &profile.tally(&Span::Total) }, args.splitting())
    };
    let step = args.interval().map_or(u64::MAX, |interval| Time::from(interval).0);
    let end = args.duration().map_or(u64::MAX, |duration| Time::from(duration).0);
    let (mut reported, mut read_to) = (0, 0);
    while let Some(delivery) = stream.next()? {
        for record in delivery.records {
            match &record {
                Record::Meta(Meta::Notice(notice)) => {
                    reporter.notices.iter_mut().for_each(|notices| notices.print(notice))
                }
                // The reading that ends an interval is stamped a microsecond before its end.
                Record::Fact(fact)
                    if fact.time() >= Some(Time(read_to))
                        && read_to % step == 0
                        && (reported + 1..end).contains(&read_to) =>
                {
                    reported = read_to;
                    profile.advance(Time(read_to));
                    let left = args
                        .duration()
                        .map_or(String::new(), |_| format!(" ({} ms left)", (end - read_to) / 1000));
                    reporter.report_interval(
                        &format!("\nReport at {} ms{left}:", read_to / 1000),
                        counts(&profile),
                    )?;
                }
                _ => {}
            }
            if let Record::Fact(Fact::Count(count)) = &record
                && count.thread.is_none()
            {
                read_to = count.time.0 + 1;
            }
            profile.absorb(record);
        }
    }
    Ok(counts(&profile))
}

fn descriptors(counters: &CounterSet, about: &About) -> String {
    let mut values = counters.read();
    values.sort_by_key(|(counter, _)| (counter.event, counter.root.map(|root| root.tid), counter.cpu));
    let line = |(counter, Reading { value, enabled, running, .. }): (live::Descriptor, Reading)| {
        let (name, tid) =
            (&about.event(counter.event).requested, counter.root.map_or(Tid::UNKNOWN, |root| root.tid));
        format!(
            "{name} id:{} cpu:{} tid:{tid} time_enabled:{enabled} time_running:{running} value:{value}\n",
            counter.id, counter.cpu
        )
    };
    values.into_iter().map(line).collect()
}
