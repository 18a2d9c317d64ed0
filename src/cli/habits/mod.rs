//! perf's habits. They work where the command line would else be an error, and elsewhere get our
//! spelling. No line that we accept without them changes its meaning.

mod line;
mod measuring;
mod reading;

pub use measuring::subcommands;
pub use reading::parse;

use crate::failure::{Result, Status};
use clap::error::{ContextKind, ContextValue};
use std::ffi::OsString;

/// What `pmctop record` writes. Named `perf.data`, it would displace a file that perf can read.
const DEFAULT_LOG: &str = "pmctop.log";

/// perf's subcommands that have another name here.
const SUBCOMMANDS: [(&str, &str); 3] = [
    ("script", "'pmctop -R LOG' in a pipe prints each sample, and 'pmctop export LOG' folds the stacks"),
    ("annotate", "open 'pmctop -R LOG', and press a on a function"),
    ("evlist", "'pmctop summary LOG' names a recording's events"),
];

/// A flag of perf's that we refuse, and what to say then.
struct Hint {
    /// Empty for none.
    subcommand: &'static str,
    flags: &'static [&'static str],
    text: &'static str,
}

const HINTS: [Hint; 9] = [
    Hint { subcommand: "", flags: &["--cpu"], text: "-c chooses CPUs; the period is -n COUNT" },
    Hint {
        subcommand: "",
        flags: &["--thread"],
        text: "-i chooses threads; to read a recording, use -R LOG",
    },
    Hint {
        subcommand: "",
        flags: &["--stdio"],
        text: "top prints plain frames into a pipe, or with -T -o FILE",
    },
    Hint {
        subcommand: "stat",
        flags: &["-x", "--field-separator", "-j", "--json"],
        text: "use --format csv or --format json",
    },
    Hint {
        subcommand: "stat",
        flags: &["--duration"],
        text: "-d is the duration; for more events, name them with -e",
    },
    Hint { subcommand: "stat", flags: &["-A", "--no-aggr"], text: "--per-core gives a row for each CPU" },
    Hint { subcommand: "stat", flags: &["--timeout"], text: "-d TIME stops the counting" },
    Hint {
        subcommand: "report",
        flags: &["-s", "--sort"],
        text: "use --by, as in --by comm,image; perf's dso is our image",
    },
    Hint {
        subcommand: "report",
        flags: &["-g", "--call-graph", "--children"],
        text: "--inclusive adds the cost of callees, --callers NAME lists callers, and 'pmctop -R LOG' shows both",
    },
];

pub struct Translation {
    pub arguments: Vec<OsString>,
    /// To be said before the run.
    pub hints: Vec<String>,
}

/// The command line in our own spelling.
pub fn translate(command: &clap::Command, arguments: Vec<OsString>) -> Result<Translation> {
    let first = arguments.get(1).map(|word| word.to_string_lossy().into_owned()).unwrap_or_default();
    if let Some((name, ours)) = SUBCOMMANDS.iter().find(|(name, _)| *name == first) {
        let message = format!("'{name}' is no subcommand: {ours}. To profile a command: pmctop -- {name}");
        return Err(Status::Usage.because(message));
    }
    match measuring::Subcommand::named(&first) {
        None if !first.starts_with('-') => {
            Ok(Translation { arguments: reading::translate(&first, arguments), hints: Vec::new() })
        }
        subcommand => measuring::translate(command, subcommand, arguments),
    }
}

pub fn hint_for(error: &clap::Error, arguments: &[OsString]) -> Option<&'static str> {
    let ContextValue::String(refused) = error.get(ContextKind::InvalidArg)? else { return None };
    let flag = refused.split([' ', '=']).next()?;
    let subcommand = arguments.get(1)?.to_str().filter(|word| !word.starts_with('-')).unwrap_or_default();
    HINTS
        .iter()
        .find(|hint| hint.subcommand == subcommand && hint.flags.contains(&flag))
        .map(|hint| hint.text)
}
