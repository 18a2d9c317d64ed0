//! What all readers of recordings share: the input, the filters, and loading a whole profile.

use super::destination::{duplicate, is_dash, network_address};
use super::moment::{self, Moment};
use super::progress::Progress;
use super::values::{self, CpuList, Ids};
use super::{say, sinks::Notices};
use crate::failure::{Context, Result, Status};
use crate::model::{CgroupPattern, Cgroups, Pid, Reason, StateKind, Text, Tid, Time};
use crate::output::Subject;
use crate::pipeline::{self, Control, Filtered, InputFile, Joined, Lookup, Message, Opener};
use crate::profile::{Profile, Retention, Span, Tally};
use crate::query::{Filter, Naming};
use crossbeam_channel::Receiver;
use std::fs::{File, Metadata};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

const FILTERS: &str = "Filters for a recording";
const NAMES: &str = "Names for another tool's recording";

#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
pub struct Selection {
    /// Only these events
    #[arg(long, value_name = "NAME", help_heading = FILTERS)]
    pub event: Vec<String>,
    /// Only these processes
    #[arg(long, value_name = "PIDS", value_parser = values::ids, help_heading = FILTERS)]
    pub pid: Vec<Ids>,
    /// Only these threads
    #[arg(long, value_name = "TIDS", value_parser = values::ids, help_heading = FILTERS)]
    pub tid: Vec<Ids>,
    /// Only the threads, or processes, of these names
    #[arg(long, value_name = "NAMES", help_heading = FILTERS)]
    pub comm: Vec<String>,
    /// Only the processes in this cgroup or below it; also the targets of a live run
    #[arg(long, value_name = "PATH", value_parser = CgroupPattern::path, help_heading = FILTERS)]
    pub cgroup: Vec<CgroupPattern>,
    /// Likewise for a container, by the start of its id, or for a systemd unit
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = CgroupPattern::container, help_heading = FILTERS)]
    pub container: Vec<CgroupPattern>,
    /// Only the time in these states
    #[arg(long, value_name = "STATES", value_delimiter = ',', value_parser = values::word::<StateKind>(), help_heading = FILTERS)]
    pub state: Vec<StateKind>,
    /// Only the time blocked for these reasons
    #[arg(long, value_name = "REASONS", value_delimiter = ',', value_parser = values::word::<Reason>(), help_heading = FILTERS)]
    pub reason: Vec<Reason>,
    /// Only from this time: seconds since the recording began, -10m before its end, or a clock time as 21:00
    #[arg(long, value_name = "TIME", value_parser = Moment::parse, allow_hyphen_values = true, help_heading = FILTERS)]
    pub from: Option<Moment>,
    /// Only before this time
    #[arg(long, value_name = "TIME", value_parser = Moment::parse, allow_hyphen_values = true, help_heading = FILTERS)]
    pub to: Option<Moment>,
    /// Look for binaries under this directory
    #[arg(long, value_name = "DIR", help_heading = NAMES)]
    pub sysroot: Option<PathBuf>,
    /// A copy of the recording machine's /proc/kallsyms
    #[arg(long, value_name = "FILE", help_heading = NAMES)]
    pub kallsyms: Option<PathBuf>,
    /// Name an event that a hwpmc log knows by its code, as 0x6a=cycles
    #[arg(long, value_name = "CODE=NAME", value_parser = event_name, help_heading = NAMES)]
    pub event_name: Vec<(u32, Text)>,
    /// pmcstat's `-k`.
    #[arg(skip)]
    pub kernel_dir: Option<PathBuf>,
}

fn event_name(text: &str) -> Result<(u32, Text), &'static str> {
    let (code, name) = text.split_once('=').filter(|(_, name)| !name.trim().is_empty()).unzip();
    let code = code.ok_or("expected a code and a name, as 0x6a=cycles")?.trim().to_ascii_lowercase();
    let code = code.parse().or_else(|_| u32::from_str_radix(code.trim_start_matches("0x"), 16));
    Ok((
        code.map_err(|_| "the code must be a number, as 0x6a or 106")?,
        name.unwrap_or_default().trim().into(),
    ))
}

/// The flags of a subcommand that reads a recording. Without a subcommand, `--cpu` is `-c`.
#[derive(clap::Args, Debug)]
pub struct InputArgs {
    /// Only these CPUs
    #[arg(long, value_name = "CPUS", value_parser = values::cpus, help_heading = FILTERS)]
    pub cpu: Vec<CpuList>,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(clap::Args, Debug)]
pub struct FrameArgs {
    /// Show inlined functions as frames of their own [default only in export]
    #[arg(long, overrides_with = "no_inline")]
    inline: bool,
    /// Charge inlined code to the function that holds it
    #[arg(long)]
    no_inline: bool,
    /// Show an interpreter's own frames, not those of Python, Java or Node; when recording, read no runtime
    #[arg(long)]
    pub native: bool,
}

impl FrameArgs {
    pub fn naming(&self, inline_by_default: bool) -> Naming {
        Naming {
            inline: self.inline || inline_by_default && !self.no_inline,
            native: self.native,
            ..Naming::default()
        }
    }
}

impl Selection {
    pub fn cgroups(&self) -> Cgroups {
        Cgroups { paths: self.cgroup.clone(), containers: self.container.clone() }
    }

    pub fn filter(&self, cpus: &[CpuList]) -> Result<Filter> {
        // The others are placed when the recording is opened.
        let from = self.from.map(|from| from.known().unwrap_or(Time(0)));
        let to = self.to.map(|to| to.known().unwrap_or(Time(u64::MAX)));
        if from.zip(to).is_some_and(|(from, to)| from >= to) {
            return Err(Status::Usage.because("--from must be before --to"));
        }
        // A name may itself have a comma or end in a space, so it is also tried whole.
        let pieces = |list: &String| {
            list.split(',')
                .map(str::trim)
                .chain([&**list])
                .filter(|name| !name.is_empty())
                .map(Text::new)
                .collect::<Vec<_>>()
        };
        let events = self
            .event
            .iter()
            .flat_map(|list| if list.contains('/') { vec![&**list] } else { list.split(',').collect() });
        let ids = |lists: &[Ids]| lists.iter().flat_map(|ids| ids.0.clone()).collect::<Vec<_>>();
        Ok(Filter {
            events: events.map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect(),
            pids: ids(&self.pid).into_iter().map(Pid).collect(),
            tids: ids(&self.tid).into_iter().map(Tid).collect(),
            names: self.comm.iter().flat_map(pieces).collect(),
            cgroups: self.cgroups(),
            cpus: values::union(cpus).unwrap_or_default(),
            states: self.state.clone(),
            reasons: self.reason.clone(),
            from,
            to,
            exclude: false,
        })
    }
}

/// A recording that has been opened and recognised.
pub struct Recording {
    pub opener: Opener,
    /// Every file that is read, and that no output may replace. The first is the one named.
    pub inputs: Vec<Metadata>,
    pub filter: Filter,
    pub progress: Progress,
}

fn open_source(path: &Path) -> Result<File> {
    if is_dash(path) {
        if io::stdin().is_terminal() {
            return Err(
                Status::NoInput.because("standard input is a terminal: pipe a recording in, or name a file")
            );
        }
        return duplicate(io::stdin());
    }
    let Some(address) = network_address(path).filter(|_| !path.exists()) else {
        return File::open(path).map_err(|error| {
            let status = if error.kind() == io::ErrorKind::PermissionDenied {
                Status::NoPermission
            } else {
                Status::NoInput
            };
            status.because(format!(
                "cannot open {}: {}",
                Text::of_path(path),
                crate::failure::describe(&error)
            ))
        });
    };
    let attempt = format!("cannot listen on {}", Text::new(&address));
    let listener = std::net::TcpListener::bind(&address).or_fail(Status::NoInput, &attempt)?;
    say(format_args!(
        "waiting for pmctop -O on {}",
        listener.local_addr().or_fail(Status::NoInput, &attempt)?
    ));
    Ok(std::os::fd::OwnedFd::from(listener.accept().or_fail(Status::NoInput, &attempt)?.0).into())
}

impl Recording {
    pub fn open(
        path: &Path,
        selection: &Selection,
        mut filter: Filter,
        with_lines: bool,
        controls: Receiver<Control>,
    ) -> Result<Self> {
        let name = if is_dash(path) { "standard input".into() } else { Text::of_path(path) };
        let mut file = open_source(path)?;
        let unreadable = format!("cannot read {name}");
        let folder = Joined::open(&file).or_fail(Status::NoInput, &unreadable)?;
        let moments =
            [selection.from.filter(|_| filter.from.is_some()), selection.to.filter(|_| filter.to.is_some())];
        if moments.iter().flatten().any(|moment| moment.known().is_none()) {
            let extent;
            (file, extent) = match &folder {
                Some(folder) => (file, folder.extent()),
                None => InputFile { name: name.clone(), file }.measure()?,
            };
            [filter.from, filter.to] =
                moment::resolve(moments[0], moments[1], &extent, &jiff::tz::TimeZone::system())?;
        }
        let metadata = file.metadata().or_fail(Status::NoInput, &unreadable)?;
        let lookup = Lookup {
            sysroot: selection.sysroot.clone(),
            kallsyms: selection.kallsyms.clone(),
            kernel_dir: selection.kernel_dir.clone(),
            event_names: selection.event_name.clone(),
            with_lines,
        };
        let (progress, parts, open) = match folder {
            Some(mut folder) => {
                if !filter.exclude {
                    folder.narrow(filter.from, filter.to);
                }
                (Progress::of(Some(folder.progress())), folder.inputs(), folder.into_opener(&lookup)?)
            }
            None => {
                let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
                let parts = entries.filter_map(|entry| entry.path().metadata().ok()).collect();
                (Progress::start(&file, &metadata), parts, InputFile { name, file }.open(lookup, controls)?)
            }
        };
        let kallsyms = selection.kallsyms.as_ref().and_then(|path| path.metadata().ok());
        let (inputs, applied) =
            ([metadata].into_iter().chain(parts).chain(kallsyms).collect(), filter.clone());
        Ok(Self { opener: Box::new(move || Ok(Filtered::wrap(open()?, applied))), inputs, filter, progress })
    }

    /// Whether it is all there, unlike a pipe or a socket.
    pub fn is_whole(&self) -> bool {
        self.inputs[0].is_file() || self.inputs[0].is_dir()
    }

    /// Reads it all, and says what its notices say.
    pub fn load(mut self) -> Result<Loaded> {
        let mut profile = Profile::new(Retention::TOTAL_ONLY);
        absorb_all(&pipeline::spawn(self.opener, Vec::new())?, &mut profile, &mut self.progress)?;
        Ok(Loaded::new(profile, self.filter))
    }
}

impl InputArgs {
    pub fn open(&self, path: &Path, with_lines: bool) -> Result<Recording> {
        Recording::open(
            path,
            &self.selection,
            self.selection.filter(&self.cpu)?,
            with_lines,
            crossbeam_channel::never(),
        )
    }
}

pub fn absorb_all(
    messages: &Receiver<Message>,
    profile: &mut Profile,
    progress: &mut Progress,
) -> Result<()> {
    loop {
        match messages.recv().expect("the pipeline says how it ended") {
            Message::Delivery(delivery) => {
                let interval = profile.interval();
                delivery.records.into_iter().for_each(|record| profile.absorb(record));
                // The whole history has been rebuilt.
                if profile.interval() != interval {
                    pipeline::trim_heap();
                }
            }
            Message::Ended(outcome) => {
                progress.end();
                return outcome;
            }
        }
    }
}

pub struct Loaded {
    pub profile: Profile,
    tally: Tally,
    filter: Filter,
}

impl Loaded {
    pub fn new(profile: Profile, filter: Filter) -> Self {
        Self { tally: profile.tally(&Span::Total), profile, filter }
    }

    pub fn subject(&self, naming: Naming) -> Subject<'_> {
        Subject { profile: &self.profile, tally: &self.tally, filter: &self.filter, naming }
    }

    /// Says on standard error what the output itself may have no place for.
    pub fn warn(&self) {
        self.warn_beside(false);
    }

    /// The same, without the notices if the output brings them to standard error's reader anyway.
    pub fn warn_beside(&self, shows_notices: bool) {
        let mut notices = Notices::default();
        self.profile
            .about()
            .notices
            .iter()
            .filter(|_| !shows_notices)
            .for_each(|notice| notices.print(notice));
        self.tally.counters.qualities.values().for_each(|&quality| notices.quality += quality);
        notices.print_losses();
        if self.tally.costs.is_empty() {
            say_no_samples(&self.filter);
        }
    }
}

pub fn say_no_samples(filter: &Filter) {
    say(if *filter == Filter::default() {
        "the recording has no samples"
    } else {
        "no samples pass the filters"
    });
}
