//! `pmctop export`.

use super::reading::{FrameArgs, InputArgs, Loaded, Recording};
use super::suffix::{self, Written};
use super::{destination::Output, say, sinks::joins_stderr, values};
use crate::failure::{Result, Status};
use crate::output::firefox::{self, Timelines};
use crate::output::folded::{self, Folded};
use crate::output::{Weighting, pprof, svg};
use crate::pipeline;
use crate::profile::{Profile, Retention};
use std::path::PathBuf;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// One line for each stack, for flame graph tools
    Folded,
    /// Compressed protocol buffers, for go tool pprof, Pyroscope and Parca
    Pprof,
    /// A flame graph with zoom and search, for a browser
    Svg,
    /// JSON with a timeline, for the Firefox Profiler
    Firefox,
}

const ENDINGS: [(&str, Format); 4] =
    [(".svg", Format::Svg), (".pprof", Format::Pprof), (".pb.gz", Format::Pprof), (".json", Format::Firefox)];

#[derive(clap::Args)]
pub struct Args {
    /// A recording in any format, or - for standard input
    log: PathBuf,
    /// What to write [default: by the output's ending .svg, .pb.gz, .pprof or .json; else folded]
    #[arg(long, value_parser = values::word::<Format>())]
    format: Option<Format>,
    /// What a folded line counts [default: samples]
    #[arg(long, value_parser = values::word::<Weighting>())]
    weight: Option<Weighting>,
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
            choices: "folded, pprof, svg or firefox",
        };
        suffix::warn_if_misleading(self.output.as_deref(), &folded);
        Format::Folded
    }
}

pub fn run(args: &Args) -> Result<()> {
    let format = args.format();
    let naming = args.frame_args.naming(true);
    let recording = args.input_args.open(&args.log, naming.inline || format == Format::Pprof)?;
    let output = Output::create(args.output.as_deref(), &recording.inputs)?;
    if format == Format::Pprof && output.is_terminal() {
        return Err(
            Status::Usage.because("pprof is binary, and the output is a terminal: name a file with -o")
        );
    }
    let mut timelines = Timelines::default();
    let loaded = if format == Format::Firefox {
        load_with_timelines(recording, &mut timelines)
    } else {
        recording.load()
    }?;
    loaded.warn_beside(format == Format::Svg && joins_stderr(&output, args.output.as_deref()));
    let subject = loaded.subject(naming);
    let leaves_events_out = format != Format::Pprof && subject.events().count() > 1;
    if let Some((_, event)) = subject.main_event().filter(|_| leaves_events_out) {
        say(format_args!(
            "this format has room for one event, and shows {}: --event chooses another",
            event.name
        ));
    }
    output.write_whole(|out| match format {
        Format::Folded => {
            let folded = Folded::of(subject);
            if let Some((_, event)) = subject.main_event().filter(|_| args.weight.is_none())
                && let Some(notice) = folded.miscount_notice(event)
            {
                say(format_args!("{notice}: --weight period gives the true ones"));
            }
            folded::write(folded, args.weight.unwrap_or_default(), out)
        }
        Format::Pprof => pprof::write(subject, out),
        Format::Svg => svg::write(subject, out),
        Format::Firefox => firefox::write(subject, &timelines, out),
    })
}

fn load_with_timelines(recording: Recording, timelines: &mut Timelines) -> Result<Loaded> {
    let Recording { opener, filter, mut progress, .. } = recording;
    let mut profile = Profile::new(Retention::TOTAL_ONLY);
    let outcome = pipeline::pump(&mut *opener()?, Vec::new(), |delivery| {
        for record in delivery.records {
            if let Some(sample) = profile.absorb_and_translate(record) {
                timelines.add(&sample, profile.tables());
            }
        }
    });
    progress.end();
    outcome.map(|()| Loaded::new(profile, filter))
}
