//! The commands: their flags, signals, files and the terminal.

mod analyze;
mod completions;
mod daemon;
mod deadline;
mod destination;
mod device;
mod diff;
mod doctor;
mod draft;
mod events;
mod export;
mod filter;
mod flags;
mod frames;
mod habits;
mod launch;
mod list;
mod moment;
mod offline;
mod out_of_memory;
mod pmcstat;
mod progress;
mod queue;
mod queues;
mod reading;
mod report;
mod signals;
mod sinks;
mod stat;
mod stderr;
mod suffix;
mod summary;
pub mod top;
mod topdown;
mod values;

use crate::failure::{Result, Status};
use crate::model::Text;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use std::{ffi::OsString, fmt::Display, process::ExitCode};

const ABOUT: &str = "A live terminal profiler for Linux

Examples:
  pmctop -S instructions           where the whole machine's time goes; ? shows the keys
  pmctop -- make -j8               a command and all that it starts
  pmctop -t nginx                  running processes, by name or pid
  pmctop -O run.log -l 30          record for 30 seconds
  pmctop -R run.log                replay that, or a perf.data
  pmctop report run.log --by comm  a table for scripts
  pmctop stat make                 count events exactly
  pmctop doctor                    what works here, and what would mend the rest";

const USAGE: &str = "pmctop [FLAGS] [-- COMMAND...]\n       pmctop SUBCOMMAND ...";

#[derive(Parser)]
#[command(name = "pmctop", version, about = ABOUT, max_term_width = 110)]
#[command(
    args_conflicts_with_subcommands = true,
    args_override_self = true,
    subcommand_value_name = "SUBCOMMAND"
)]
#[command(
    subcommand_help_heading = "Subcommands",
    override_usage = USAGE
)]
struct Cli {
    #[command(subcommand)]
    subcommand: Option<Command>,
    #[command(flatten)]
    flags: flags::Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Count events exactly, and derive metrics from them
    Stat(Box<stat::Args>),
    /// Print a recording's top processes for each event
    Summary(summary::Args),
    /// Print a recording's samples address by address
    Analyze(analyze::Args),
    /// Compare the functions of two recordings
    Diff(diff::Args),
    /// Write a part of any recording as a pmctop log
    Filter(filter::Args),
    /// Print a recording's self cost by function, process or other keys
    Report(report::Args),
    /// Convert a recording for other viewers
    Export(export::Args),
    /// Record the whole machine into a folder, for weeks and within a budget
    Daemon(Box<daemon::Args>),
    /// Show the events that this machine has
    List(list::Args),
    /// Say what works on this machine, and what would mend the rest
    Doctor(doctor::Args),
    /// Print a shell's completion script, or the manual page
    Completions(completions::Args),
}

pub fn main() -> ExitCode {
    out_of_memory::explain_aborts();
    let status = run(std::env::args_os().collect()).unwrap_or_else(|failure| {
        if failure.status != Status::ReaderLeft {
            say(&failure);
        }
        failure.status as u8
    });
    stderr::drain();
    ExitCode::from(status)
}

/// Prints a message for the user.
fn say(message: impl Display) {
    stderr::print(format!("pmctop: {message}\n"));
}

fn command() -> clap::Command {
    Cli::command().subcommands(habits::subcommands())
}

fn run(arguments: Vec<OsString>) -> Result<u8> {
    signals::survive_file_size_limit();
    signals::survive_rotation_signal();
    let mut command = command();
    let habits::Translation { arguments, hints } = habits::translate(&command, arguments)?;
    refuse_bare_word(&command, &arguments)?;
    let parsed = habits::parse(&mut command, &arguments)
        .and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches)));
    let (cli, matches) = match parsed {
        Ok(parsed) => parsed,
        Err(error) => {
            _ = error.print();
            if let Some(hint) = habits::hint_for(&error, &arguments) {
                say(hint);
            }
            return Ok(if error.use_stderr() { Status::Usage as u8 } else { 0 });
        }
    };
    let done = match cli.subcommand {
        None => return pmcstat::run(&cli.flags, &matches, &hints),
        Some(Command::Stat(args)) => return stat::run(&args, &matches),
        Some(Command::Summary(args)) => summary::run(&args),
        Some(Command::Analyze(args)) => analyze::run(&args),
        Some(Command::Diff(args)) => diff::run(&args),
        Some(Command::Filter(args)) => filter::run(&args),
        Some(Command::Report(args)) => report::run(&args),
        Some(Command::Export(args)) => export::run(&args),
        Some(Command::Daemon(args)) => daemon::run(&args),
        Some(Command::List(args)) => list::run(&args),
        Some(Command::Doctor(args)) => doctor::run(&args),
        Some(Command::Completions(args)) => completions::run(&args, self::command()),
    };
    done.map(|()| 0)
}

/// A bare first word is always a subcommand, so that adding one breaks nobody's script.
fn refuse_bare_word(command: &clap::Command, arguments: &[OsString]) -> Result<()> {
    let Some(word) = arguments.get(1).map(|word| Text::new(word.as_encoded_bytes())) else { return Ok(()) };
    let mut names = command.get_subcommands().map(clap::Command::get_name).chain(["help"]);
    if word.starts_with('-') || names.any(|name| name == &*word) {
        return Ok(());
    }
    let near = command
        .get_subcommands()
        .map(clap::Command::get_name)
        .find(|name| strsim::jaro(name, &word.to_lowercase()) > 0.85);
    let guess = near.map_or(String::new(), |name| format!(" (did you mean '{name}'?)"));
    let line = arguments[1..]
        .iter()
        .map(|word| Text::new(word.as_encoded_bytes()).to_string())
        .collect::<Vec<_>>()
        .join(" ");
    Err(Status::Usage
        .because(format!("'{word}' is no subcommand{guess}. To profile a command: pmctop -- {line}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_flag_has_a_long_name() {
        let command = command();
        command.clone().debug_assert();
        for flag in command.get_subcommands().chain([&command]).flat_map(clap::Command::get_arguments) {
            assert!(flag.get_short().is_none() || flag.get_long().is_some(), "{}", flag.get_id());
        }
    }
}
