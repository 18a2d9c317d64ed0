//! `pmctop report`.

use super::reading::{FrameArgs, InputArgs};
use super::{destination::Output, sinks::joins_stderr, suffix, values};
use crate::failure::{Result, Status};
use crate::model::Text;
use crate::output::{self, Subject, TableFormat};
use crate::query::lookup::{self, Mismatch, Symbol};
use crate::query::{Key, Scope};
use std::path::PathBuf;

const MAX_CANDIDATES: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// A recording in any format, or - for standard input
    log: PathBuf,
    /// What to group by
    #[arg(long, value_name = "KEY,...", value_delimiter = ',', value_parser = values::word::<Key>(), default_value = "symbol,image")]
    by: Vec<Key>,
    /// Rank by the cost of a function and all that it calls
    #[arg(long)]
    inclusive: bool,
    /// List the callers of this function, which needs no path or template arguments
    #[arg(long, value_name = "NAME", conflicts_with = "callees")]
    callers: Option<String>,
    /// List what this function calls
    #[arg(long, value_name = "NAME")]
    callees: Option<String>,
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

fn function(subject: Subject, name: &str) -> Result<Symbol> {
    let name = Text::new(name);
    lookup::find(subject.data(), subject.naming, &name).map_err(|mismatch| {
        let hint = if subject.naming.inline { "" } else { " (an inlined one needs --inline)" };
        let (problem, candidates) = match mismatch {
            Mismatch::Several(all) => {
                (format!("'{name}' matches {} functions; name one of these:", all.len()), all)
            }
            Mismatch::None(all) if all.is_empty() => {
                (format!("no function '{name}': there are no samples"), all)
            }
            Mismatch::None(all) => {
                (format!("no sample has a function '{name}'{hint}; some have these:"), all)
            }
        };
        let lines = candidates.iter().take(MAX_CANDIDATES).map(|symbol| format!("\n  {symbol}"));
        let more = candidates.len().saturating_sub(MAX_CANDIDATES);
        let more = (more > 0).then(|| format!("\n  and {more} more"));
        Status::Usage.because(problem + &lines.chain(more).collect::<String>())
    })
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
        loaded.warn_beside(format != TableFormat::Csv && joins_stderr(&output, args.output.as_deref()));
    }
    let subject = loaded.subject(naming);
    let scope = match (&args.callers, &args.callees) {
        (Some(name), _) => Scope::Callers(function(subject, name)?),
        (_, Some(name)) => Scope::Callees(function(subject, name)?),
        _ if args.inclusive => Scope::Inclusive,
        _ => Scope::Own,
    };
    output.write_whole(|out| output::report::write(subject, &keys, &scope, format, args.threshold, out))
}
