//! `pmctop filter`.

use super::destination::{self, LogDestination};
use super::draft::Draft;
use super::reading::{InputArgs, Recording};
use super::{say, sinks::Notices};
use crate::failure::{Result, Status};
use crate::model::{Fact, Record, Text};
use crate::output::Sink;
use crate::pipeline::{self, Excerpt, Recorder};
use crate::query::Filter;
use std::{io::Write, path::PathBuf};

#[derive(clap::Args)]
pub struct Args {
    /// A recording in any format, or - for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The log to write, - for standard output, or HOST:PORT
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// Keep just the samples that the filters would drop
    #[arg(long)]
    exclude: bool,
    /// Leave out the command lines of processes, which can hold secrets
    #[arg(long)]
    no_cmdline: bool,
    #[command(flatten)]
    input_args: InputArgs,
}

/// Writes the log. It is created only once the input has proved to be of use.
struct Writing {
    path: PathBuf,
    /// A file that gets the name only when it is whole.
    draft: Option<Draft>,
    excerpt: Excerpt,
    waiting: Vec<Record>,
    recorder: Option<Recorder>,
    has_data: bool,
}

impl Writing {
    fn write(&mut self) -> Result<()> {
        let recorder = match &mut self.recorder {
            Some(recorder) => recorder,
            none => {
                let out: Box<dyn Write + Send> = match &self.draft {
                    Some(draft) => Box::new(draft.file()?),
                    None => {
                        let LogDestination { device, draft } = LogDestination::open(&self.path)?;
                        draft.map_or(Ok(()), Draft::publish)?;
                        Box::new(device)
                    }
                };
                none.insert(Recorder::new(out, Text::of_path(&self.path).to_string())?)
            }
        };
        recorder.take(&std::mem::take(&mut self.waiting))
    }
}

impl Sink for Writing {
    fn take(&mut self, records: &[Record]) -> Result<()> {
        const MAX_WAITING: usize = 1 << 16;
        self.has_data |=
            records.iter().any(|record| matches!(record, Record::Fact(Fact::Sample(_) | Fact::Count(_))));
        self.waiting.extend(self.excerpt.rewrite(records.to_vec()));
        if self.has_data || self.waiting.len() > MAX_WAITING { self.write() } else { Ok(()) }
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.write()?;
        if !self.has_data {
            say("the new log has no samples");
        }
        self.recorder.map_or(Ok(()), |recorder| Box::new(recorder).finish())?;
        self.draft.map_or(Ok(()), Draft::publish)
    }

    fn abandon(self: Box<Self>) -> Result<()> {
        self.recorder.map_or(Ok(()), |recorder| Box::new(recorder).abandon())
    }
}

pub fn run(args: &Args) -> Result<()> {
    let selection = &args.input_args.selection;
    let filter = selection.filter(&args.input_args.cpu)?;
    if args.exclude && filter == Filter::default() {
        return Err(
            Status::Usage.because("--exclude needs a filter that says what to leave out, such as --comm")
        );
    }
    let filter = Filter { exclude: args.exclude, ..filter };
    let mut recording = Recording::open(&args.input, selection, filter, true, crossbeam_channel::never())?;
    if destination::log_would_replace(&args.output, &recording.inputs) {
        let name = Text::of_path(&args.output);
        return Err(
            Status::Usage.because(format!("writing {name} would replace the input: name another output"))
        );
    }
    // What comes from a stream cannot be had again, so it is kept however the run ends.
    let is_drafted = recording.is_whole() && destination::is_file_name(&args.output);
    let draft = is_drafted.then(|| Draft::log(&args.output)).transpose()?;
    let (path, mut excerpt) = (args.output.clone(), Excerpt::new(recording.filter.clone()));
    excerpt.drops_cmdlines = args.no_cmdline;
    let writing = Writing { path, draft, excerpt, waiting: Vec::new(), recorder: None, has_data: false };
    let sinks: Vec<Box<dyn Sink>> = vec![Box::<Notices>::default(), Box::new(writing)];
    let outcome = pipeline::pump(&mut *(recording.opener)()?, sinks, drop);
    recording.progress.end();
    outcome
}
