//! The flags of `perf record` and `perf top`, rewritten as ours.

use super::line::{self, Flag, Line};
use super::{DEFAULT_LOG, Translation};
use crate::cli::values;
use crate::failure::{Result, Status};
use crate::model::Text;
use crate::pmc::{self, Sysfs};
use clap::{Arg, ArgAction, Command};
use std::ffi::{OsStr, OsString};
use std::path::Path;

const OUR_EVENTS: &[&str] =
    &["-S", "-P", "-s", "-p", "--sample-system", "--sample-process", "--count-system", "--count-process"];
const REPLAY: &[&str] = &["-R", "--replay"];
/// After `record` or `top`, our other letters would be mistaken for perf's flags of those letters.
const OUR_LETTERS: &[&str] = &["-S", "-P", "-O", "-n", "-w", "-f", "-d", "-q", "-V"];
/// What takes perf's meaning without a subcommand, in a line that has none in our own terms.
const WITHOUT_SUBCOMMAND: &[&str] = &["-e", "-p", "-F", "-a", "-g", "--call-graph", "--all-cpus"];

#[derive(Clone, Copy, PartialEq)]
pub enum Subcommand {
    Record,
    Top,
}

impl Subcommand {
    pub fn named(word: &str) -> Option<Self> {
        match word {
            "record" => Some(Self::Record),
            "top" => Some(Self::Top),
            _ => None,
        }
    }

    /// It serves the help, and finds the flags. It never parses a line.
    fn definition(self) -> Command {
        let switch =
            |short, long, help| Arg::new(long).short(short).long(long).help(help).action(ArgAction::SetTrue);
        let option =
            |short, long, value, help| switch(short, long, help).action(ArgAction::Set).value_name(value);
        let (command, own) = match self {
            Self::Record => (
                Command::new("record").about("Record a log, with the flags of perf record"),
                option('o', "output", "LOG", "Write the log here").default_value(DEFAULT_LOG),
            ),
            Self::Top => (
                Command::new("top").about("Show top, with the flags of perf top"),
                option('d', "interval", "SECS", "Refresh this often").alias("delay"),
            ),
        };
        let call_graph = Arg::new("call-graph").long("call-graph").value_name("HOW").action(ArgAction::Set);
        command
            .after_help("The long flags of pmctop itself work here too, and so do -S, -P, -O and -n.")
            .args([
                option('e', "event", "EVENTS", "Sample these events [default: cycles]"),
                option('F', "freq", "HZ", "Samples a second on each CPU"),
                option('c', "period", "COUNT", "Take a sample every COUNT events").alias("count"),
                switch('a', "all", "The whole machine. A command then only sets the length of the run")
                    .alias("all-cpus"),
                option('C', "cpu", "CPUS", "Only these CPUs"),
                option('p', "pid", "PIDS", "Running processes"),
                option(
                    't',
                    "target",
                    "PID|REGEX",
                    "A running process with all its threads, or all whose name matches",
                ),
                switch('g', "callers", "Accepted as in perf: call stacks are on anyway"),
                call_graph.help("How callers are found: fp, dwarf or dwarf,BYTES"),
                option('l', "duration", "SECS", "Stop after this long"),
                own,
                Arg::new("command")
                    .value_name("COMMAND")
                    .help("The command to run")
                    .num_args(0..)
                    .trailing_var_arg(true),
            ])
    }
}

pub fn subcommands() -> [Command; 2] {
    [Subcommand::Record, Subcommand::Top].map(Subcommand::definition)
}

pub fn translate(
    ours: &Command,
    subcommand: Option<Subcommand>,
    arguments: Vec<OsString>,
) -> Result<Translation> {
    let words = &arguments[1 + usize::from(subcommand.is_some())..];
    if subcommand.is_none() {
        let line = Line::split(words, |name| line::find(ours, name).is_some_and(line::takes_value));
        if !only_perf_would_accept(&line) {
            return Ok(Translation { hints: check_clashes(&line)?, arguments });
        }
    }
    let perf = subcommand.unwrap_or(Subcommand::Record).definition();
    let perf_flag = |name: &str| {
        line::find(&perf, name).filter(|_| subcommand.is_some() || WITHOUT_SUBCOMMAND.contains(&name))
    };
    let line =
        Line::split(words, |name| perf_flag(name).or(line::find(ours, name)).is_some_and(line::takes_value));
    if subcommand.is_some() && line.has(&["-h", "--help"]) {
        return Ok(Translation {
            arguments: [&arguments[..2], &["--help".into()]].concat(),
            hints: Vec::new(),
        });
    }
    let (line, mut hints) =
        rewrite(line, subcommand, |name| perf_flag(name).map(|flag| flag.get_id().as_str()))?;
    hints.extend(check_clashes(&line)?);
    let is_quiet = line.has(&["-q", "--quiet"]);
    let words = line.words();
    if !is_quiet {
        let shown = words
            .iter()
            .take_while(|word| *word != "--")
            .map(|word| Text::new(word.as_encoded_bytes()).to_string());
        hints.insert(0, format!("in pmctop's own flags, that is {}", shown.collect::<Vec<_>>().join(" ")));
    }
    Ok(Translation { arguments: [&arguments[..1], &words].concat(), hints })
}

fn is_program(word: &OsStr) -> bool {
    let directories = std::env::var_os("PATH").unwrap_or_default();
    Path::new(word).components().count() > 1 && Path::new(word).is_file()
        || std::env::split_paths(&directories).any(|directory| directory.join(word).is_file())
}

fn is_pids(flag: &Flag) -> bool {
    values::ids(flag.text()).is_ok()
}

fn is_rate(flag: &Flag) -> bool {
    values::frequency(flag.text()).is_ok() || flag.text().eq_ignore_ascii_case("max")
}

/// Whether the line, as split by our rules, is an error that perf's meanings would mend.
fn only_perf_would_accept(line: &Line) -> bool {
    let program = line.command.first();
    let lacks_program = || program.is_some_and(|word| !is_program(word));
    let is_event = |word: &OsString| pmc::parse_list(&word.to_string_lossy(), &Sysfs::system()).is_ok();
    let is_perf = |(at, flag): (usize, &Flag)| {
        let is_last = at + 1 == line.flags.len();
        match &*flag.name {
            "-e" if line.has(&["-g", "--gmon"]) => {
                is_last && lacks_program() && program.is_some_and(is_event)
            }
            "-e" => true,
            "-p" => is_pids(flag),
            // In `-a sleep 5`, we would write a file named sleep and run 5.
            "-a" => flag.value.as_ref().is_none_or(|value| is_last && lacks_program() && is_program(value)),
            name => ["--call-graph", "--all-cpus"].contains(&name),
        }
    };
    !line.has(REPLAY) && line.flags.iter().enumerate().any(is_perf)
}

/// Names our spelling for what is valid here, and more likely to be meant as in perf.
fn check_clashes(line: &Line) -> Result<Vec<String>> {
    if line.has(REPLAY) {
        return Ok(Vec::new());
    }
    if let Some(flag) = line.get(&["-F"]).filter(|flag| is_rate(flag)) {
        let value = flag.text();
        let rate = if values::frequency(value).is_ok() { value } else { "HZ" };
        return Err(Status::Usage.because(format!(
            "-F names a callgrind file: for a sampling rate use --freq {rate}, and for that file -F ./{value}"
        )));
    }
    if line.get(&["-o"]).is_some_and(|flag| flag.text() == "perf.data") {
        return Err(Status::Usage.because(
            "-o names a file for text: to record use -O LOG, and for text in that file -o ./perf.data",
        ));
    }
    // pmcstat's users name an event, and perf's rarely do.
    let is_suspect = line.has(&["-g"]) && !line.has(OUR_EVENTS) && !line.has(&["-D", "--gmon-dir"]);
    let hint = "-g writes gmon files for gprof. Call stacks are on without it, and -O LOG records them";
    Ok(Vec::from_iter(is_suspect.then(|| hint.to_owned())))
}

fn call_graph(flag: &Flag) -> Result<Flag> {
    let how = flag.text().to_lowercase();
    match how.split_once(',').map_or((&*how, None), |(how, bytes)| (how.trim(), Some(bytes))) {
        ("fp", None) => Ok(Flag::with("--stacks", "fp")),
        ("dwarf", None) => Ok(Flag::with("--stacks", "auto")),
        ("dwarf", Some(bytes)) => Ok(Flag::with("--stack-bytes", bytes)),
        _ => {
            Err(Status::Usage
                .because("--call-graph takes fp, dwarf or dwarf,BYTES; our own flag is --stacks"))
        }
    }
}

/// `perf_id` gives the id of each flag that has perf's meaning. Also returns hints.
fn rewrite<'a>(
    line: Line,
    subcommand: Option<Subcommand>,
    perf_id: impl Fn(&str) -> Option<&'a str>,
) -> Result<(Line, Vec<String>)> {
    let has = |id| line.flags.iter().any(|flag| perf_id(&flag.name) == Some(id));
    let is_pid = |flag: &Flag| perf_id(&flag.name) == Some("pid") && (subcommand.is_some() || is_pids(flag));
    let has_pids = line.flags.iter().any(is_pid);
    let is_attached = has_pids || line.has(&["-t", "--target"]);
    let is_system_wide = has("all") || !is_attached && (line.command.is_empty() || has("cpu"));
    let (needs_event, names_event) = (has("all") || has("cpu") && is_system_wide, has("event"));
    let mut ours = Line { flags: Vec::new(), command: line.command };
    // perf's flags apply to all events, as ours do when they come last.
    let mut last = Vec::new();
    for flag in line.flags {
        match perf_id(&flag.name) {
            Some("event") if flag.value.is_none() => {
                return Err(Status::Usage
                    .because("-e needs an event to sample, as -S and -P do, or -g for gmon files"));
            }
            Some("event") => ours.flags.push(flag.renamed(if is_system_wide { "-S" } else { "-P" })),
            Some("pid") if is_pid(&flag) => ours.flags.push(flag.renamed("-t")),
            Some("freq") if subcommand.is_some() || is_rate(&flag) => ours.flags.push(flag.renamed("--freq")),
            Some("period") => last.push(flag.renamed("-n")),
            Some("cpu") => last.push(flag.renamed("-c")),
            Some("output") => ours.flags.push(flag.renamed("-O")),
            Some("interval") if flag.value.is_some() => ours.flags.push(flag.renamed("-w")),
            Some("call-graph") => ours.flags.push(call_graph(&flag)?),
            Some("all" | "callers") => {}
            None if subcommand.is_some() && flag.name.len() == 2 && !OUR_LETTERS.contains(&&*flag.name) => {
                return Err(Status::Usage.because(format!(
                    "{} is not among perf's flags that work here: see --help. Our own flags work by their long names",
                    Text::new(&flag.name)
                )));
            }
            _ => ours.flags.push(flag),
        }
    }
    if needs_event && !ours.has(OUR_EVENTS) {
        ours.flags.push(Flag::with("-S", "cycles"));
    }
    ours.flags.extend(last);
    if names_event && !is_system_wide && !ours.has(&["-d", "--descendants"]) {
        ours.flags.push(Flag::bare("-d"));
    }
    match subcommand {
        Some(Subcommand::Record) if !ours.has(&["-O", "--record"]) => {
            ours.flags.push(Flag::with("-O", DEFAULT_LOG))
        }
        Some(Subcommand::Top) => ours.flags.push(Flag::bare("-T")),
        _ => {}
    }
    let measures_both = has_pids && ours.command.first().is_some_and(|program| program != "sleep");
    let hint = "the command is measured beside the -p targets, which in perf it is not";
    Ok((ours, Vec::from_iter(measures_both.then(|| hint.to_owned()))))
}

#[cfg(test)]
mod tests {
    use crate::cli::{command, habits::translate};

    fn translated(line: &str) -> Result<String, String> {
        let arguments = ["pmctop"].into_iter().chain(line.split_whitespace()).map(Into::into).collect();
        let words = translate(&command(), arguments).map_err(|failure| failure.message)?.arguments;
        Ok(words[1..].join(" ".as_ref() as &std::ffi::OsStr).into_string().unwrap())
    }

    #[test]
    fn perf_s_lines_become_ours() {
        for (theirs, ours) in [
            ("record ./demo -F 3", "-O pmctop.log -- ./demo -F 3"),
            ("record -agF99 -o x -- sleep 5", "--freq=99 -O x -S cycles -- sleep 5"),
            ("record -e cs -c 10 --event=faults ls", "-P cs -P faults -n 10 -d -O pmctop.log -- ls"),
            ("record --call-graph dwarf,8192 -C 1 -O - ls", "--stack-bytes=8192 -O - -S cycles -c 1 -- ls"),
            ("top", "-T"),
            ("top -p 7,8 -d 2 --accumulate", "-t 7,8 -w 2 --accumulate -T"),
            ("top -S instructions -l 1", "-S instructions -l 1 -T"),
            ("-e cycles", "-S cycles"),
            ("-g -e cycles -F 99 -c 1 ls", "-P cycles --freq=99 -c 1 -d -- ls"),
            ("-p 7 -p faults -F out", "-t 7 -p faults -F out"),
            ("-a -g", "-S cycles"),
            ("-a sleep 5", "-S cycles -- sleep 5"),
            ("report --stdio -i perf.data", "report perf.data"),
        ] {
            assert_eq!(translated(theirs).as_deref(), Ok(ours));
        }
    }

    #[test]
    fn our_own_lines_are_left_alone() {
        for line in [
            "-P cycles -g -e ls",
            "-ge ./absent",
            "-p faults -a frames -F ./99 -- grep -e x -p 1",
            "-R log -F 99",
            "-T record",
            "stat -p 7 -e cs -a",
            "report -- -i",
        ] {
            assert_eq!(translated(line).as_deref(), Ok(line));
        }
    }

    #[test]
    fn a_clash_names_our_spelling() {
        for (line, ours) in [
            ("-F 99 ls", "--freq 99"),
            ("-TF4k", "--freq 4k"),
            ("-e cs -o perf.data ls", "-O LOG"),
            ("record -m 512 ls", "-m is not among"),
            ("record --call-graph lbr ls", "--stacks"),
            ("annotate", "press a"),
        ] {
            assert!(translated(line).unwrap_err().contains(ours), "{line}");
        }
    }
}
