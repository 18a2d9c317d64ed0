//! `pmctop export`.

use super::reading::{FrameArgs, InputArgs, Loaded, Recording, say_no_samples};
use super::sinks::{Notices, joins_stderr};
use super::suffix::{self, Written};
use super::{destination::Output, say, values};
use crate::failure::{Result, Status};
use crate::model::{Event, Fact, Record, Unit};
use crate::output::firefox::{self, Timelines};
use crate::output::folded::{self, Folded};
use crate::output::{Subject, Weighting, loss_notices, parquet, perf_script, pprof, svg};
use crate::pipeline::{self, TwoPass};
use crate::profile::{Profile, Retention};
use crate::query::{Naming, word};
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Format {
    /// One line for each stack, for flame graph tools
    Folded,
    /// Compressed protocol buffers, for go tool pprof, Pyroscope and Parca
    Pprof,
    /// A flame graph with zoom and search, for a browser
    Svg,
    /// JSON with a timeline, for the Firefox Profiler
    Firefox,
    /// Each sample as perf script prints it, for speedscope and FlameScope
    PerfScript,
    /// A table of samples, for DuckDB and ClickHouse
    Parquet,
}

const ENDINGS: [(&str, Format); 6] = [
    (".svg", Format::Svg),
    (".pprof", Format::Pprof),
    (".pb.gz", Format::Pprof),
    (".json", Format::Firefox),
    (".linux-perf.txt", Format::PerfScript),
    (".parquet", Format::Parquet),
];

#[derive(clap::Args)]
pub struct Args {
    /// A recording in any format, or - for standard input
    log: PathBuf,
    /// What to write [default: by the output's ending .svg, .pb.gz, .pprof, .json, .linux-perf.txt or .parquet; else folded]
    #[arg(long, value_parser = values::word::<Format>())]
    format: Option<Format>,
    /// What a folded line counts [default: samples]
    #[arg(long, value_parser = values::word::<Weighting>())]
    weight: Option<Weighting>,
    /// Put the launched command's arguments, which can hold secrets, in the title of svg or firefox
    #[arg(long)]
    cmdline: bool,
    /// Write to a file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    frame_args: FrameArgs,
    #[command(flatten)]
    input_args: InputArgs,
}

impl Args {
    fn format(&self) -> Format {
        if let Some(format) = self.format {
            return format;
        }
        let name = self.output.as_ref().map_or(String::new(), |path| path.to_string_lossy().to_lowercase());
        if let Some((_, format)) = ENDINGS.into_iter().find(|(ending, _)| name.ends_with(ending)) {
            return format;
        }
        let folded = Written {
            name: "folded stacks",
            suffixes: &["folded", "collapsed"],
            choices: "folded, pprof, svg, firefox, perf-script or parquet",
        };
        suffix::warn_if_misleading(self.output.as_deref(), &folded);
        Format::Folded
    }
}

pub fn run(args: &Args) -> Result<()> {
    let format = args.format();
    let naming = args.frame_args.naming(true);
    let has_lines = matches!(format, Format::Pprof | Format::Firefox | Format::Parquet);
    let recording = args.input_args.open(&args.log, naming.inline || has_lines)?;
    let output = Output::create(args.output.as_deref(), &recording.inputs)?;
    if matches!(format, Format::Pprof | Format::Parquet) && output.is_terminal() {
        return Err(Status::Usage.because(format!(
            "{} is binary, and the output is a terminal: name a file with -o",
            word(format)
        )));
    }
    match format {
        Format::Folded => {
            let loaded = warned(recording.load()?, false);
            let subject = with_one_event(loaded.subject(naming));
            let folded = Folded::of(subject);
            if let Some((_, event)) = subject.main_event().filter(|_| args.weight.is_none())
                && let Some(notice) = folded.miscount_notice(event)
            {
                say(format_args!("{notice}: --weight period gives the true ones"));
            }
            output.write_whole(|out| folded::write(folded, args.weight.unwrap_or_default(), out))
        }
        Format::Pprof => {
            let loaded = warned(recording.load()?, false);
            output.write_whole(|out| pprof::write(loaded.subject(naming), out))
        }
        Format::Svg => {
            let loaded = warned(recording.load()?, joins_stderr(&output, args.output.as_deref()));
            output.write_whole(|out| svg::write(with_one_event(loaded.subject(naming)), args.cmdline, out))
        }
        Format::Firefox => {
            let mut timelines = Timelines::default();
            let loaded = warned(load_with_timelines(recording, &mut timelines)?, false);
            let subject = with_one_event(loaded.subject(naming));
            output.write_whole(|out| firefox::write(subject, &timelines, args.cmdline, out))
        }
        Format::PerfScript => write_perf_script(recording, naming, output),
        Format::Parquet => write_parquet(recording, naming, output),
    }
}

fn warned(loaded: Loaded, shows_notices: bool) -> Loaded {
    loaded.warn_beside(shows_notices);
    loaded
}

fn with_one_event(subject: Subject) -> Subject {
    if let Some((_, event)) = subject.main_event().filter(|_| subject.events().count() > 1) {
        say_which(event);
    }
    subject
}

fn say_which(event: &Event) {
    say(format_args!(
        "this format has room for one event, and shows {}: --event chooses another",
        event.name
    ));
}

fn load_with_timelines(recording: Recording, timelines: &mut Timelines) -> Result<Loaded> {
    let Recording { opener, filter, mut progress, .. } = recording;
    let mut profile = Profile::new(Retention::TOTAL_ONLY);
    let outcome = pipeline::pump(&mut *opener()?, Vec::new(), |delivery| {
        for record in delivery.records {
            if let Record::Fact(Fact::Loss(loss)) = record {
                timelines.losses.push(loss);
            }
            if let Some(sample) = profile.absorb_and_translate(record) {
                timelines.add(&sample, profile.tables());
            }
        }
    });
    progress.end();
    outcome.map(|()| Loaded::new(profile, filter))
}

fn first_pass(recording: Recording) -> Result<TwoPass> {
    let Recording { opener, filter, mut progress, .. } = recording;
    let outcome = TwoPass::first(&mut *opener()?, vec![Box::<Notices>::default()]);
    progress.end();
    if outcome.as_ref().is_ok_and(|passes| passes.sampled.is_empty()) {
        say_no_samples(&filter);
    }
    outcome
}

fn write_perf_script(recording: Recording, naming: Naming, output: Output) -> Result<()> {
    let passes = first_pass(recording)?;
    let Some((id, event)) = passes.about().events().find(|(id, _)| passes.sampled.contains(id)) else {
        return output.write_whole(|_| Ok(()));
    };
    if passes.sampled.len() > 1 {
        say_which(event);
    }
    if event.unit == Unit::WaitingNanoseconds {
        say(format_args!(
            "a sample of {} can stand for many periods, and most readers of this format count it once: \
             svg, firefox and pprof show true shares",
            event.name
        ));
    }
    output.write_whole(|out| passes.second(|batch| perf_script::write(batch, id, naming, out)))
}

fn write_parquet(recording: Recording, naming: Naming, output: Output) -> Result<()> {
    let passes = first_pass(recording)?;
    let about = passes.about();
    let mut notices = Vec::from_iter(about.notices.texts().iter().map(ToString::to_string));
    for (id, event) in about.events() {
        notices
            .extend(passes.qualities.get(&id).into_iter().flat_map(|quality| loss_notices(event, *quality)));
    }
    if about.host.wall_clock.is_none() {
        let notice = "the recording does not say when it began, so its times count from 1970";
        say(notice);
        notices.push(notice.to_owned());
    }
    output.write_whole(|out| {
        let mut writer = parquet::Writer::new(naming, &notices, out)?;
        passes.second(|batch| writer.add(batch))?;
        writer.finish()
    })
}
