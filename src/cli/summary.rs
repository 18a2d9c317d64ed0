//! `pmctop summary`.

use super::{destination::Output, reading::InputArgs, say, values};
use crate::failure::Result;
use crate::output::summary::{self, Form};
use crate::query::Naming;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// A recording in any format, or - for standard input
    log: PathBuf,
    /// How many rows to print for each event
    #[arg(short = 'k', long, value_name = "N", value_parser = values::count, default_value = "5", allow_negative_numbers = true)]
    topk: u64,
    /// Print every row, in samples rather than in events
    #[arg(short, long)]
    full: bool,
    /// Group by the names of threads, not of processes
    #[arg(long)]
    threads: bool,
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
    // pmc's layout has no place for the unit.
    for (_, event) in subject.events() {
        let unit = if args.full || !event.has_period() { "samples" } else { event.unit.name() };
        say(format_args!("{} is in {unit}", event.name));
    }
    if args.full {
        for notice in summary::miscount_notices(subject, args.threads) {
            say(format_args!("{notice}: without -f, rows are weighted by period"));
        }
    }
    let form = if args.full { Form::Full } else { Form::Top(args.topk as usize) };
    output.write_whole(|out| summary::write(subject, form, args.threads, out))
}
