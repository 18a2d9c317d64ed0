//! `pmctop diff`.

use super::destination::{Output, is_dash};
use super::reading::{FrameArgs, InputArgs};
use super::{say, sinks::joins_stderr, suffix, values};
use crate::failure::{Result, Status};
use crate::model::Event;
use crate::output::{self, Began, Subject, TableFormat, diff::Diff};
use crate::query::diff::{self, Sort};
use indexmap::IndexSet;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// The earlier recording, in any format, or - for standard input
    before: PathBuf,
    /// The later one
    after: PathBuf,
    /// Which change orders the rows
    #[arg(long, value_parser = values::word::<Sort>(), default_value = "share")]
    sort: Sort,
    /// Compare the cost of each function and all that it calls
    #[arg(long)]
    inclusive: bool,
    /// The form of the table [default: text]
    #[arg(long, value_parser = values::word::<TableFormat>())]
    format: Option<TableFormat>,
    /// In text, leave out the rows that are under this share in both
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

fn are_comparable(one: &Event, other: &Event) -> bool {
    one.is_like(other) && one.has_period() == other.has_period()
}

/// What must be known of one side in order to read the comparison.
fn notices_of(own: Subject, other: Subject) -> IndexSet<String> {
    let mut notices = IndexSet::new();
    if own.tally.costs.is_empty() {
        notices.insert("no samples".to_owned());
    }
    for (id, event) in own.events() {
        let is_alone = !other.events().any(|(_, partner)| are_comparable(event, partner));
        let alone = is_alone.then(|| format!("{} has no counterpart, and is left out", event.name));
        notices.extend(own.notices(id).into_iter().chain(alone));
    }
    notices
}

fn notices(before: Subject, after: Subject) -> Vec<String> {
    let (old, new) = (notices_of(before, after), notices_of(after, before));
    let sides = |notice| match (old.contains(notice), new.contains(notice)) {
        (true, true) => "before and after",
        (true, false) => "before",
        (false, _) => "after",
    };
    old.union(&new).map(|notice| format!("{}: {notice}", sides(notice))).collect()
}

fn event_names(subject: Subject) -> String {
    let names: Vec<_> = subject.events().map(|(_, event)| &*event.name).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

pub fn run(args: &Args) -> Result<()> {
    if is_dash(&args.before) && is_dash(&args.after) {
        return Err(Status::Usage.because("only one of the recordings can be standard input"));
    }
    let naming = args.frame_args.naming(false);
    let before = args.input_args.open(&args.before, naming.inline)?;
    let after = args.input_args.open(&args.after, naming.inline)?;
    let output = Output::create(args.output.as_deref(), &[&before.inputs[..], &after.inputs].concat())?;
    let format = suffix::table_format(args.format, args.output.as_deref());
    let (before, after) = (before.load()?, after.load()?);
    let (before, after) = (before.subject(naming), after.subject(naming));
    let mut unpaired: Vec<_> = after.events().collect();
    let compare = |(id, event)| {
        let at = unpaired.iter().position(|(_, partner)| are_comparable(event, partner))?;
        Some(diff::compare(
            (before.data(), id),
            (after.data(), unpaired.remove(at).0),
            naming,
            args.inclusive,
            args.sort,
        ))
    };
    let comparisons: Vec<_> = before.events().filter_map(compare).collect();
    if comparisons.is_empty() {
        return Err(Status::BadData.because(format!(
            "the recordings have no sampled event in common: the first has {}, the second {}",
            event_names(before),
            event_names(after)
        )));
    }
    let notices = notices(before, after);
    if format == TableFormat::Csv || !joins_stderr(&output, args.output.as_deref()) {
        notices.iter().for_each(say);
    }
    let diff =
        Diff { comparisons, notices, began: [before, after].map(Began::of), is_inclusive: args.inclusive };
    output.write_whole(|out| output::diff::write(&diff, format, args.threshold, out))
}
