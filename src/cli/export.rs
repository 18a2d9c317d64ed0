//! `pmctop export`.

use super::reading::{Inlining, Reading};
use super::{destination::Output, say, values};
use crate::failure::Result;
use crate::output::folded::{self, Weight};
use std::path::PathBuf;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// One line for each stack, for flame graph tools
    Folded,
}

#[derive(clap::Args)]
pub struct Args {
    /// A recording in any format, or - for standard input
    log: PathBuf,
    #[arg(long, value_parser = values::word::<Format>(), default_value = "folded")]
    format: Format,
    /// What a folded line counts
    #[arg(long, value_parser = values::word::<Weight>(), default_value = "samples")]
    weight: Weight,
    /// Write to a file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    inlining: Inlining,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(args: &Args) -> Result<()> {
    let naming = args.inlining.naming(true);
    let recording = args.reading.open(&args.log, naming.inline)?;
    let output = Output::create(args.output.as_deref(), std::slice::from_ref(&recording.metadata))?;
    let loaded = recording.load()?;
    loaded.warn();
    let subject = loaded.subject(naming);
    if let Some((_, event)) = subject.main_event().filter(|_| subject.events().count() > 1) {
        say(format_args!(
            "this format has room for one event, and shows {}: --event chooses another",
            event.name
        ));
    }
    output.write_whole(|out| match args.format {
        Format::Folded => folded::write(subject, args.weight, out),
    })
}
