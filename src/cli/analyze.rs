//! `pmctop analyze`.

use super::{destination::Output, reading::InputArgs, say};
use crate::failure::Result;
use crate::model::{Id, Text};
use crate::output::analyze::{self, Grouping};
use crate::query::Naming;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(mut_arg("pid", |pid| pid.short('p')))]
pub struct Args {
    /// A recording in any format, or - for standard input
    log: PathBuf,
    #[command(flatten)]
    grouping: Grouping,
    /// Write to a file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    input_args: InputArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let recording = args.input_args.open(&args.log, false)?;
    let output = Output::create(args.output.as_deref(), &recording.inputs)?;
    let loaded = recording.load()?;
    loaded.warn();
    let subject = loaded.subject(Naming::default());
    if subject.events().count() > 1 {
        subject
            .events()
            .for_each(|(id, event)| say(format_args!("event#{:02} is {}", id.index(), event.name)));
    }
    output.write_whole(|out| analyze::write(subject, &Text::of_path(&args.log), args.grouping, out))
}
