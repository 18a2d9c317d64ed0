//! `pmctop report`.

use super::reading::{FrameArgs, InputArgs};
use super::{destination::Output, suffix, values};
use crate::failure::Result;
use crate::output::{self, TableFormat};
use crate::query::Key;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// A recording in any format, or - for standard input
    log: PathBuf,
    /// What to group by
    #[arg(long, value_name = "KEY,...", value_delimiter = ',', value_parser = values::word::<Key>(), default_value = "symbol,image")]
    by: Vec<Key>,
    /// The form of the table [default: text]
    #[arg(long, value_parser = values::word::<TableFormat>())]
    format: Option<TableFormat>,
    /// In text, sum up the rows under this share
    #[arg(long, value_name = "PERCENT", value_parser = values::percent, default_value = "0.1")]
    threshold: f64,
    /// Write to a file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    frame_args: FrameArgs,
    #[command(flatten)]
    input_args: InputArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let mut naming = args.frame_args.naming(false);
    // Only native frames have addresses.
    naming.native |= args.by.contains(&Key::Address);
    let keys: Vec<_> = args
        .by
        .iter()
        .enumerate()
        .filter(|(at, key)| !args.by[..*at].contains(key))
        .map(|(_, &key)| key)
        .collect();
    let recording = args.input_args.open(&args.log, naming.inline || keys.contains(&Key::Line))?;
    let output = Output::create(args.output.as_deref(), &recording.inputs)?;
    let format = suffix::table_format(args.format, args.output.as_deref());
    let loaded = recording.load()?;
    // The text has all that the warnings would say.
    if format != TableFormat::Text || !output.is_terminal() {
        loaded.warn();
    }
    output
        .write_whole(|out| output::report::write(loaded.subject(naming), &keys, format, args.threshold, out))
}
