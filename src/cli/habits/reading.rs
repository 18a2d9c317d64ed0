//! perf's way of naming a recording: with `-i`, or not at all.

use super::DEFAULT_LOG;
use crate::cli::say;
use clap::{ArgMatches, error::ErrorKind};
use std::ffi::OsString;
use std::path::Path;

const READERS: [&str; 4] = ["report", "export", "summary", "analyze"];
const INPUT: [&str; 2] = ["-i", "--input"];
/// They ask for what `report` does anyway.
const IMPLIED: [&str; 2] = ["--stdio", "--no-children"];

pub fn translate(subcommand: &str, mut arguments: Vec<OsString>) -> Vec<OsString> {
    if READERS.contains(&subcommand) {
        let rest =
            arguments.split_off(arguments.iter().position(|word| word == "--").unwrap_or(arguments.len()));
        let is_among = |flags: &[&str], word: &OsString| flags.iter().any(|flag| word == flag);
        arguments
            .retain(|word| !(is_among(&INPUT, word) || subcommand == "report" && is_among(&IMPLIED, word)));
        arguments.extend(rest);
    }
    arguments
}

/// Parses the line, with the latest recording of this directory if a reader was given none.
pub fn parse(command: &mut clap::Command, arguments: &[OsString]) -> Result<ArgMatches, clap::Error> {
    let error = match command.try_get_matches_from_mut(arguments) {
        Err(error) if error.kind() == ErrorKind::MissingRequiredArgument => error,
        parsed => return parsed,
    };
    let written = |name: &'static str| Some((Path::new(name).metadata().ok()?.modified().ok()?, name));
    let latest = [DEFAULT_LOG, "perf.data"].into_iter().filter_map(written).max();
    let inputs = match (arguments[1].to_str().unwrap_or_default(), latest) {
        ("diff", Some((_, name))) => vec![format!("{name}.old"), name.to_owned()],
        (subcommand, Some((_, name))) if READERS.contains(&subcommand) => vec![name.to_owned()],
        _ => return Err(error),
    };
    let completed = arguments.iter().cloned().chain(inputs.iter().map(OsString::from));
    let matches = command.try_get_matches_from_mut(completed).map_err(|_| error)?;
    say(format_args!("reading {}", inputs.join(" and ")));
    Ok(matches)
}
