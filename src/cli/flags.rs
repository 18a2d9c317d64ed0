//! The flags of `pmctop` without a subcommand: pmcstat's, and our own long ones.

use super::reading::{FrameArgs, Selection};
use super::values::{self, CpuList};
use crate::source::live::{SamplerChoice, Stacks};
use clap::ArgAction::Append;
use std::{ffi::OsString, path::PathBuf, time::Duration};

const EVENTS: &str = "Events";
const LATER: &str = "For the events that follow (or for all, if none follows)";
const SAMPLING: &str = "Sampling";
const TOP: &str = "Top";
const FILES: &str = "Recording and replay";

#[derive(clap::Args, Debug)]
pub struct Flags {
    /// Sample an event on the whole machine
    #[arg(short = 'S', long, value_name = "EVENT", help_heading = EVENTS)]
    pub sample_system: Vec<String>,
    /// Sample an event in the command or the -t targets
    #[arg(short = 'P', long, value_name = "EVENT", help_heading = EVENTS)]
    pub sample_process: Vec<String>,
    /// Count an event on each CPU of the whole machine
    #[arg(short = 's', long, value_name = "EVENT", help_heading = EVENTS)]
    pub count_system: Vec<String>,
    /// Count an event in the command or the -t targets
    #[arg(short = 'p', long, value_name = "EVENT", help_heading = EVENTS)]
    pub count_process: Vec<String>,
    /// Also sample elapsed time, to show where threads wait
    #[arg(long, help_heading = EVENTS)]
    pub wall: bool,
    /// Also count what the CPU's pipeline is spent on, for each process
    #[arg(long, help_heading = EVENTS)]
    pub topdown: bool,
    /// Attach to a running process, or to all whose name matches
    #[arg(short = 't', long, value_name = "PID|REGEX", help_heading = EVENTS)]
    pub target: Vec<String>,
    /// Stop after this long: seconds, or as 500ms, 5m, 1h, 2d
    #[arg(short = 'l', long, value_name = "SECS", value_parser = values::duration, allow_negative_numbers = true, help_heading = EVENTS)]
    pub duration: Option<Duration>,

    /// Take a sample every COUNT events (nanoseconds for a clock), such as 5000 or 1M
    #[arg(short = 'n', long, value_name = "COUNT", value_parser = values::count, allow_negative_numbers = true, help_heading = LATER)]
    pub period: Vec<u64>,
    /// Measure only these CPUs, such as 0,2 or 0-3; * is all. With -R, a filter
    #[arg(short = 'c', long = "cpu", id = "cpus", value_name = "CPUS", value_parser = values::cpus, help_heading = LATER)]
    pub cpus: Vec<CpuList>,
    /// Toggle: include the targets' descendants
    #[arg(short = 'd', long, action = Append, num_args = 0, default_missing_value = "true", help_heading = LATER)]
    pub descendants: Vec<bool>,
    /// Toggle: leave out call stacks
    #[arg(short = 'N', long, action = Append, num_args = 0, default_missing_value = "true", help_heading = LATER)]
    pub no_stacks: Vec<bool>,
    /// Toggle: print running totals, not each interval's count
    #[arg(short = 'C', long, action = Append, num_args = 0, default_missing_value = "true", help_heading = LATER)]
    pub cumulative: Vec<bool>,
    /// Toggle: log each process's count when it exits
    #[arg(short = 'E', long, action = Append, num_args = 0, default_missing_value = "true", help_heading = LATER)]
    pub exit_counts: Vec<bool>,
    /// Toggle: log the count of each time slice
    #[arg(short = 'W', long, action = Append, num_args = 0, default_missing_value = "true", help_heading = LATER)]
    pub slice_counts: Vec<bool>,

    /// Samples a second on each CPU [default: 997, less on large machines]
    #[arg(long, value_name = "HZ", value_parser = values::frequency, allow_negative_numbers = true, help_heading = SAMPLING)]
    pub freq: Option<u64>,
    /// How callers are found
    #[arg(long, value_name = "HOW", value_parser = values::word::<Stacks>(), default_value = "auto", help_heading = SAMPLING)]
    pub stacks: Stacks,
    /// What copies the stacks
    #[arg(long, value_name = "WHICH", value_parser = values::word::<SamplerChoice>(), default_value = "auto", help_heading = SAMPLING)]
    pub sampler: SamplerChoice,
    /// Bytes of stack that the perf sampler copies with each sample, up to 65528 [default: 32768]
    #[arg(long, value_name = "N", value_parser = values::stack_bytes, help_heading = SAMPLING)]
    pub stack_bytes: Option<u32>,
    /// Accepted as in pmcstat: user frames always follow kernel frames
    #[arg(short = 'U', long, help_heading = SAMPLING)]
    pub user_stacks: bool,
    /// Sample idle time too
    #[arg(long, help_heading = SAMPLING)]
    pub idle: bool,
    /// Fail, rather than fall back for want of a PMU or of privilege
    #[arg(long, help_heading = SAMPLING)]
    pub strict: bool,

    /// Show top, even with an output; without a terminal, as plain frames
    #[arg(short = 'T', long, help_heading = TOP)]
    pub top: bool,
    /// The interval [default: 1 in top, 5 for counting columns]
    #[arg(short = 'w', long, value_name = "SECS", value_parser = values::interval, allow_negative_numbers = true, help_heading = TOP)]
    pub interval: Option<Duration>,
    /// threshold=PERCENT (0.5) hides smaller rows; skiplink=1 shortens the calltree
    #[arg(short = 'f', long = "option", value_name = "OPTION", value_delimiter = ',', value_parser = view_option, help_heading = TOP)]
    pub options: Vec<ViewOption>,
    /// Split functions by address
    #[arg(short = 'A', long, help_heading = TOP)]
    pub addresses: bool,
    /// Split functions by address, shown as name+offset
    #[arg(short = 'I', long, help_heading = TOP)]
    pub offsets: bool,
    /// Start by adding up the whole run, not the last interval
    #[arg(long, help_heading = TOP)]
    pub accumulate: bool,
    /// Keep each CPU's copy of an event apart
    #[arg(long, help_heading = TOP)]
    pub no_merge: bool,
    #[command(flatten)]
    pub frame_args: FrameArgs,
    /// How far top can rewind [default: 600; in a replay, all]
    #[arg(long, value_name = "SECS", value_parser = values::duration, allow_negative_numbers = true, help_heading = TOP)]
    pub history: Option<Duration>,
    /// The memory that top's history and tables may take: MiB, or as 64M, 1G
    #[arg(long, value_name = "MIB", value_parser = values::memory, default_value = "256", allow_negative_numbers = true, help_heading = TOP)]
    pub memory: u64,
    /// Show changes against this recording
    #[arg(long, value_name = "LOG", help_heading = TOP)]
    pub baseline: Option<PathBuf>,

    /// Write the log to a file, to - or to HOST:PORT
    #[arg(short = 'O', long, value_name = "LOG", help_heading = FILES)]
    pub record: Option<PathBuf>,
    /// Do not read the command lines of processes, which can hold secrets
    #[arg(long, help_heading = FILES)]
    pub no_cmdline: bool,
    /// Read a recording from a file, from - or by listening on HOST:PORT
    #[arg(short = 'R', long, value_name = "LOG", help_heading = FILES)]
    pub replay: Option<PathBuf>,
    /// Where text goes: the dump, counts, plain frames
    #[arg(short = 'o', long, value_name = "FILE", help_heading = FILES)]
    pub output: Option<PathBuf>,
    /// Print the counting columns, also of a recording
    #[arg(long, conflicts_with = "top", help_heading = FILES)]
    pub columns: bool,

    #[command(flatten)]
    pub offline: super::offline::OfflineFlags,
    #[command(flatten)]
    pub selection: Selection,

    /// The command to run. With -S it only sets the length of the run
    #[arg(value_name = "COMMAND", trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

impl Flags {
    pub fn counts(&self) -> bool {
        !(self.count_system.is_empty() && self.count_process.is_empty())
    }

    pub fn names_a_sampled_event(&self) -> bool {
        self.wall || !(self.sample_system.is_empty() && self.sample_process.is_empty())
    }
}

#[derive(Clone, Copy, Debug)]
pub enum ViewOption {
    Threshold(f64),
    SkipLinks(bool),
}

fn view_option(text: &str) -> Result<ViewOption, String> {
    let text = text.to_lowercase();
    match text.split_once('=').map(|(name, value)| (name.trim(), value.trim())) {
        Some(("threshold", value)) => values::percent(value).map(ViewOption::Threshold),
        Some(("skiplink", value @ ("0" | "1"))) => Ok(ViewOption::SkipLinks(value == "1")),
        _ => Err("expected threshold=PERCENT, such as threshold=0.5, or skiplink=0 or skiplink=1".to_owned()),
    }
}
