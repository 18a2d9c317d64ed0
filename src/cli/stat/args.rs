//! hiperf stat's flags, and what they ask to have counted.

use crate::cli::events::MAX_EVENTS;
use crate::cli::values::{self, CpuList, Ids};
use crate::failure::{Result, Status};
use crate::model::{Pid, Task, Tid};
use crate::output::{TableFormat, stat::Rerun};
use crate::pmc::{self, Sysfs};
use crate::procfs;
use crate::query::counts::Splitting;
use crate::source::live::{self, Counted, Counting, EventRequest, Request, Stacks};
use clap::{ArgMatches, parser::ValueSource};
use std::{ffi::OsStr, ffi::OsString, path::PathBuf, time::Duration};

const DEFAULT_EVENTS: &str = if cfg!(target_arch = "aarch64") {
    "cycles,stalled-cycles-frontend,stalled-cycles-backend,instructions,branches,branch-misses,\
     task-clock,context-switches,page-faults"
} else {
    "cycles,instructions,branches,branch-misses,task-clock,context-switches,page-faults"
};
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);
const TARGET: &str = "What to count in (one kind; -p and -t combine)";

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum ControlOrder {
    /// Open the counters, in the background
    Prepare,
    /// Start them
    Start,
    /// Stop them, and have the report written
    Stop,
}

#[derive(clap::Args, Debug)]
#[command(args_override_self = true)]
pub struct Args {
    /// The whole machine. A command then only sets the length of the run
    #[arg(short = 'a', long, alias = "all-cpus", help_heading = TARGET)]
    pub all: bool,
    /// Running processes
    #[arg(short = 'p', long, value_name = "PIDS", value_parser = values::ids, allow_negative_numbers = true, help_heading = TARGET)]
    pub pid: Vec<Ids>,
    /// Running threads
    #[arg(short = 't', long, value_name = "TIDS", value_parser = values::ids, allow_negative_numbers = true, help_heading = TARGET)]
    pub tid: Vec<Ids>,
    /// The processes of the program with this name or path, which has 20 s to appear
    #[arg(long, value_name = "NAME", help_heading = TARGET)]
    pub app: Option<String>,
    /// Wait up to 30 s for the app's present processes to end, and count the next
    #[arg(long, requires = "app", help_heading = TARGET)]
    pub restart: bool,
    /// How often to look for the app: milliseconds, or with a unit
    #[arg(long, value_name = "MS", value_parser = values::polling_interval, default_value = "10", allow_negative_numbers = true, help_heading = TARGET)]
    pub chkms: Duration,

    /// Events to count, each on its own [default: cycles, instructions, branches and their misses,
    /// task-clock, context-switches, page-faults]
    #[arg(short = 'e', long, value_name = "EVENTS")]
    pub event: Vec<String>,
    /// Events to count together, at the same times
    #[arg(short = 'g', long, value_name = "EVENTS")]
    pub group: Vec<String>,
    /// Split the CPU's pipeline into retiring, front end, back end and bad speculation
    #[arg(long)]
    pub topdown: bool,
    /// Count only on these CPUs, such as 0,2 or 0-3
    #[arg(short = 'c', short_alias = 'C', long, value_name = "CPUS", value_parser = values::cpus, allow_negative_numbers = true)]
    pub cpu: Vec<CpuList>,
    /// Stop after this long: seconds, or as 500ms, 5m, 1h; 0 is no limit
    #[arg(short = 'd', long, value_name = "SECS", value_parser = values::seconds, allow_negative_numbers = true)]
    duration: Option<Duration>,
    /// Report the running totals this often: milliseconds, or as 2s, 1m; 0 is never
    #[arg(short = 'i', short_alias = 'I', long, value_name = "MS", value_parser = values::milliseconds, allow_negative_numbers = true)]
    interval_ms: Option<Duration>,
    /// Leave out new threads and child processes
    #[arg(long)]
    pub no_inherit: bool,
    /// A row for each CPU
    #[arg(long)]
    pub per_core: bool,
    /// A row for each thread
    #[arg(long)]
    pub per_thread: bool,
    /// Run this many times, and give the mean and the spread
    #[arg(short = 'r', long, value_name = "N", value_parser = values::count, default_value = "1", allow_negative_numbers = true)]
    pub repeat: u64,
    /// Fail, rather than leave out an event or the kernel's part of it
    #[arg(long)]
    pub strict: bool,
    /// Count in the background, between a start and a stop
    #[arg(long, value_name = "STEP", value_parser = values::word::<ControlOrder>())]
    pub control: Option<ControlOrder>,
    /// The form of the table
    #[arg(long, value_parser = values::word::<TableFormat>(), default_value = "text")]
    pub format: TableFormat,
    /// Write the report to a file
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Show each open counter's own reading too
    #[arg(long)]
    pub verbose: bool,
    /// Show the options as they were understood
    #[arg(long)]
    pub dumpoptions: bool,
    /// The command to run
    #[arg(value_name = "COMMAND", trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

fn all(lists: &[Ids]) -> impl Iterator<Item = i32> {
    lists.iter().flat_map(|ids| ids.0.clone())
}

/// Control characters and bytes that are no text are escaped, so that the word is also safe to print.
fn for_shell(word: &OsStr) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "+,-./:=@_".contains(c);
    match word.to_str().filter(|text| *crate::model::Text::new(text) == **text) {
        Some(text) if !text.is_empty() && text.chars().all(is_plain) => text.to_owned(),
        Some(text) => format!("'{}'", text.replace('\'', r"'\''")),
        None => format!("$'{}'", word.as_encoded_bytes().escape_ascii()),
    }
}

impl Args {
    pub fn duration(&self) -> Option<Duration> {
        self.duration.filter(|duration| !duration.is_zero())
    }

    pub fn interval(&self) -> Option<Duration> {
        self.interval_ms
            .filter(|interval| !interval.is_zero())
            .map(|interval| interval.max(SHORTEST_INTERVAL))
    }

    pub fn splitting(&self) -> Splitting {
        Splitting { per_cpu: self.per_core, per_thread: self.per_thread }
    }

    pub fn check(&self, matches: &ArgMatches) -> Result<()> {
        let has_ids = !(self.pid.is_empty() && self.tid.is_empty());
        let kinds = [
            (self.all, "-a"),
            (has_ids, if self.pid.is_empty() { "-t" } else { "-p" }),
            (self.app.is_some(), "--app"),
            (!self.command.is_empty() && !self.all, "a command"),
        ];
        let kinds: Vec<_> =
            kinds.into_iter().filter_map(|(is_given, kind)| is_given.then_some(kind)).collect();
        let is_order = matches!(self.control, Some(ControlOrder::Start | ControlOrder::Stop));
        let is_given = |id: &&clap::Id| matches.value_source(id.as_str()) == Some(ValueSource::CommandLine);
        let has_settings = matches.ids().filter(is_given).any(|id| id != "control" && id != "Args");
        let problem = match kinds[..] {
            [] if is_order && !has_settings => return Ok(()),
            _ if is_order => {
                "the target, the events and all other flags go with --control prepare, not with start or stop"
            }
            [] => "nothing to count in: give a command, -a, -p PIDS, -t TIDS or --app NAME",
            [first, second, ..] => &format!("{first} and {second} are two kinds of target: give only one"),
            _ if all(&self.pid).chain(all(&self.tid)).any(|id| id == 0) => {
                "a pid or thread id must be above 0"
            }
            _ if self.app.as_ref().is_some_and(|name| name.trim().is_empty()) => {
                "--app needs a program's name"
            }
            _ if self.repeat == 1 => return Ok(()),
            _ if self.command.is_empty() && self.duration().is_none() => {
                "--repeat needs a command or -d, to end each run"
            }
            _ if self.per_thread => "--repeat cannot go with --per-thread, as each run has other threads",
            _ if self.interval().is_some() || self.control.is_some() => {
                "--repeat cannot go with -i or --control"
            }
            _ => return Ok(()),
        };
        Err(Status::Usage.because(problem))
    }

    /// In the order of the command line.
    fn events(&self, matches: &ArgMatches) -> Result<Vec<EventRequest>> {
        let mut lists = Vec::new();
        for (id, texts) in [("event", &self.event), ("group", &self.group)] {
            let places = matches.indices_of(id).into_iter().flatten();
            lists.extend(places.zip(texts).map(|(at, text)| (at, &**text, (id == "group").then_some(at))));
        }
        lists.sort();
        lists.extend(lists.is_empty().then_some((
            0,
            if self.topdown { "task-clock" } else { DEFAULT_EVENTS },
            None,
        )));
        let mut events = Vec::new();
        for (_, text, group) in lists {
            events.extend(pmc::parse_list(text, &Sysfs::system())?.into_iter().map(|spec| EventRequest {
                spec,
                system_wide: self.all,
                cpus: values::union(&self.cpu),
                descendants: true,
                period: None,
                stacks: Stacks::None,
                counted: Some(Counted { group, ..Counted::default() }),
            }));
            if events.len() > MAX_EVENTS {
                return Err(
                    Status::Usage.because(format!("at most {MAX_EVENTS} events can be counted at once"))
                );
            }
        }
        Ok(events)
    }

    /// All but the app and the command, which have yet to appear.
    pub fn request(&self, matches: &ArgMatches) -> Result<Request> {
        let thread = |tid| {
            let pid = procfs::process_of(tid).filter(|&pid| procfs::is_running(pid));
            pid.map(|pid| Task { pid, tid })
                .ok_or_else(|| Status::BadData.because(format!("there is no thread {tid}")))
        };
        let targets: Result<Vec<Vec<Pid>>> =
            all(&self.pid).map(|pid| live::find_targets(&pid.to_string())).collect();
        let mut request = Request {
            events: self.events(matches)?,
            targets: targets?.concat(),
            threads: all(&self.tid).map(Tid).map(thread).collect::<Result<_>>()?,
            only_new_descendants: true,
            duration: self.duration(),
            strict: self.strict,
            counting: Counting {
                interval: self.interval(),
                is_watched: false,
                splits: self.per_thread,
                per_cpu: self.per_core,
                no_inherit: self.no_inherit,
                skips_unavailable: !self.strict,
            },
            ..Request::default()
        };
        if self.topdown {
            crate::cli::topdown::add_events(&mut request, &Sysfs::system())?;
        }
        Ok(request)
    }

    /// How to sample the same targets, if top-down was asked for.
    pub fn rerun(&self, request: &Request) -> Option<Rerun> {
        let pids = request.targets.iter().copied().chain(request.threads.iter().map(|task| task.pid));
        let mut words =
            Vec::from_iter(indexmap::IndexSet::<_>::from_iter(pids).iter().map(|pid| format!("-t {pid}")));
        words.extend((!self.command.is_empty()).then(|| "--".to_owned()));
        words.extend(self.command.iter().map(|word| for_shell(word)));
        let cpus = values::union(&self.cpu)
            .map_or(String::new(), |cpus| format!("-c {} ", crate::model::Cpu::list(&cpus)));
        self.topdown
            .then(|| Rerun { flags: cpus + if self.all { "-S" } else { "-d -P" }, targets: words.join(" ") })
    }

    pub fn dump(&self, request: &Request) -> String {
        let list = |items: Vec<String>| if items.is_empty() { "none".to_owned() } else { items.join(" ") };
        let shown = |value: Option<String>| list(Vec::from_iter(value));
        let text = |bytes: &[u8]| crate::model::Text::new(bytes).to_string();
        let events = request.events.chunk_by(|a, b| a.counted == b.counted).map(|events| {
            let names = events.iter().map(|event| event.spec.name()).collect::<Vec<_>>();
            let is_group = events[0].counted.is_some_and(|counted| counted.group.is_some());
            if is_group { format!("{{{}}}", names.join(",")) } else { names.join(" ") }
        });
        let cpus = values::union(&self.cpu);
        let options = [
            ("events", list(events.collect())),
            ("all", self.all.to_string()),
            ("pid", list(request.targets.iter().map(Pid::to_string).collect())),
            ("tid", list(request.threads.iter().map(|task| task.tid.to_string()).collect())),
            ("app", shown(self.app.as_ref().map(|name| text(name.as_bytes())))),
            ("restart", self.restart.to_string()),
            ("chkms", self.chkms.as_millis().to_string()),
            ("command", list(self.command.iter().map(|word| text(word.as_encoded_bytes())).collect())),
            ("cpu", cpus.as_deref().map_or("any".to_owned(), crate::model::Cpu::list)),
            ("duration", shown(self.duration().map(|time| format!("{} s", time.as_secs_f64())))),
            ("interval", shown(self.interval().map(|time| format!("{} ms", time.as_millis())))),
            ("inherit", (!self.no_inherit).to_string()),
            ("per-core", self.per_core.to_string()),
            ("per-thread", self.per_thread.to_string()),
            ("repeat", self.repeat.to_string()),
            ("strict", self.strict.to_string()),
            ("verbose", self.verbose.to_string()),
            ("format", format!("{:?}", self.format).to_lowercase()),
            ("output", shown(self.output.as_ref().map(|path| text(path.as_os_str().as_encoded_bytes())))),
        ];
        options.map(|(name, value)| format!("{name}: {value}\n")).concat()
    }
}
