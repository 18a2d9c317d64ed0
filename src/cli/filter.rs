//! `pmctop filter`.

use super::destination::{self, is_dash};
use super::reading::{Reading, Recording};
use super::{say, sinks::Notices};
use crate::failure::{Result, Status};
use crate::model::{Fact, Record, Text};
use crate::output::Sink;
use crate::pipeline::{self, Excerpt, Recorder};
use crate::query::Filter;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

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
    #[command(flatten)]
    reading: Reading,
}

/// Writes the log. It is created only once the input has proved to be of use.
struct Writing {
    path: PathBuf,
    excerpt: Excerpt,
    waiting: Vec<Record>,
    recorder: Option<Recorder>,
    has_data: bool,
}

impl Writing {
    fn write(&mut self) -> Result<()> {
        let recorder = match &mut self.recorder {
            Some(recorder) => recorder,
            none => none
                .insert(Recorder::new(destination::log(&self.path)?, Text::of_path(&self.path).to_string())?),
        };
        recorder.take(&std::mem::take(&mut self.waiting))
    }
}

impl Sink for Writing {
    fn take(&mut self, records: &[Record]) -> Result<()> {
        const MAX_WAITING: usize = 1 << 16;
        self.has_data |=
            records.iter().any(|record| matches!(record, Record::Fact(Fact::Sample(_) | Fact::Count(_))));
        self.waiting.extend(self.excerpt.retell(records.to_vec()));
        if self.has_data || self.waiting.len() > MAX_WAITING { self.write() } else { Ok(()) }
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.write()?;
        if !self.has_data {
            say("the new log has no samples");
        }
        self.recorder.map_or(Ok(()), |recorder| Box::new(recorder).finish())
    }

    fn abandon(self: Box<Self>) -> Result<()> {
        self.recorder.map_or(Ok(()), |recorder| Box::new(recorder).abandon())
    }
}

/// Creating a log moves a file of its name to `NAME.old`, so that name is at risk too.
fn check_output(output: &Path, input: &Metadata) -> Result<()> {
    let is_input = |path: &Path| {
        path.metadata()
            .is_ok_and(|file| file.is_file() && (file.dev(), file.ino()) == (input.dev(), input.ino()))
    };
    if !is_dash(output)
        && (is_input(output) || output.exists() && is_input(&output.with_added_extension("old")))
    {
        let name = Text::of_path(output);
        return Err(
            Status::Usage.because(format!("writing {name} would replace the input: name another output"))
        );
    }
    Ok(())
}

pub fn run(args: &Args) -> Result<()> {
    let selection = &args.reading.selection;
    let filter = selection.filter(&args.reading.cpu)?;
    if args.exclude && filter == Filter::default() {
        return Err(
            Status::Usage.because("--exclude needs a filter that says what to leave out, such as --comm")
        );
    }
    let filter = Filter { exclude: args.exclude, ..filter };
    let mut recording =
        Recording::open(&args.input, selection, filter.clone(), true, crossbeam_channel::never())?;
    check_output(&args.output, &recording.metadata)?;
    let (path, excerpt) = (args.output.clone(), Excerpt::new(filter));
    let writing = Writing { path, excerpt, waiting: Vec::new(), recorder: None, has_data: false };
    let sinks: Vec<Box<dyn Sink>> = vec![Box::<Notices>::default(), Box::new(writing)];
    let outcome = pipeline::pump(&mut *(recording.opener)(), sinks, |_| recording.progress.show());
    recording.progress.erase();
    outcome
}
