//! pmcstat's offline outputs: their flags, and the sink that writes them.

use super::destination::{Output, is_dash};
use super::reading::{Loaded, Selection};
use super::values::{self, Ids};
use super::{list, say};
use crate::failure::{Context, Result, Status};
use crate::model::{Catalog, Fact, HashSet, Record, Text, Tid};
use crate::output::{Sink, Subject, annotate::Sequence, callgraph, callgrind, gmon, statistics::Statistics};
use crate::profile::{Profile, Retention};
use crate::query::{Filter, Naming};
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

const REPORTS: &str = "Reports, of a recording or a live run (- is where text goes)";
const LISTS: &str = "Lists of events";

#[derive(clap::Args, Debug)]
pub struct OfflineFlags {
    /// Write each sampled function's tree of callers
    #[arg(short = 'G', long, value_name = "FILE", help_heading = REPORTS)]
    callgraph: Option<PathBuf>,
    /// Write a file for KCachegrind or callgrind_annotate
    #[arg(short = 'F', long, value_name = "FILE", help_heading = REPORTS)]
    callgrind: Option<PathBuf>,
    /// Put the launched command's arguments, which can hold secrets, in the file of -F
    #[arg(long, requires = "callgrind", help_heading = REPORTS)]
    cmdline: bool,
    /// Write EVENT/IMAGE.gmon files for gprof
    #[arg(short = 'g', long, help_heading = REPORTS)]
    gmon: bool,
    /// Put the gmon files under this directory
    #[arg(short = 'D', long, value_name = "DIR", requires = "gmon", help_heading = REPORTS)]
    gmon_dir: Option<PathBuf>,
    /// Use 64-bit gmon counters, which only FreeBSD's gprof reads
    #[arg(short = 'e', long, requires = "gmon", help_heading = REPORTS)]
    wide_gmon: bool,
    /// Write which gmon file belongs to which image
    #[arg(short = 'M', long, value_name = "FILE", help_heading = REPORTS)]
    gmon_map: Option<PathBuf>,
    /// Write each sample's address and function, for pmcannotate
    #[arg(short = 'm', long, value_name = "FILE", help_heading = REPORTS)]
    sample_addresses: Option<PathBuf>,
    /// Write each sample's frames, with files and lines
    #[arg(short = 'a', long, value_name = "FILE", help_heading = REPORTS)]
    sample_frames: Option<PathBuf>,
    /// The most frames of a stack in -G and -g
    #[arg(short = 'z', long, value_name = "N", value_parser = values::count, default_value = "16", allow_negative_numbers = true, help_heading = REPORTS)]
    depth: u64,
    /// Only the samples of these threads
    #[arg(short = 'i', long, value_name = "TIDS", value_parser = values::ids, help_heading = REPORTS)]
    thread: Vec<Ids>,
    /// The same as --sysroot
    #[arg(short = 'r', long, value_name = "DIR", conflicts_with = "sysroot", help_heading = REPORTS)]
    root: Option<PathBuf>,
    /// Where another tool's recording has its kernel and modules
    #[arg(short = 'k', long, value_name = "DIR", help_heading = REPORTS)]
    kernel_dir: Option<PathBuf>,
    /// Print all conversion statistics, and with -g the map
    #[arg(short = 'v', long, overrides_with = "quiet", help_heading = REPORTS)]
    verbose: bool,
    /// Print no conversion statistics
    #[arg(short = 'q', long, help_heading = REPORTS)]
    quiet: bool,

    /// Print the names of this machine's events
    #[arg(short = 'L', long, help_heading = LISTS)]
    list_events: bool,
    /// Describe the events that have this in their name
    #[arg(short = 'u', long, value_name = "TEXT", help_heading = LISTS)]
    describe: Option<String>,
}

/// What the rest of the command line says about these outputs.
pub struct Setting<'a> {
    pub print_stream: &'a Output,
    /// Those of a live run.
    pub queues: Option<&'a super::queues::Queues>,
    /// The files that must not be overwritten.
    pub inputs: &'a [Metadata],
    pub selection: &'a Selection,
    pub naming: Naming,
    pub merge: bool,
    /// Whether top has the terminal, or the log standard output.
    pub stream_is_taken: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Callgraph,
    Callgrind { with_arguments: bool },
    Addresses,
    Frames,
    Map,
    Statistics { with_zeros: bool },
}

impl Format {
    /// The readers of these count lines, which have no room for a weight.
    fn warn_of_miscounts(self, subject: Subject) {
        let (flag, notices) = match self {
            Self::Addresses => {
                ("-m", subject.miscount_notices(|cell| subject.profile.tables().leaf(cell.stack, true)))
            }
            Self::Frames => ("-a", subject.miscount_notices(|cell| cell.stack)),
            _ => return,
        };
        for notice in notices {
            say(format_args!("{notice} in {flag}: record with -n for one period, or use -F"));
        }
    }
}

impl OfflineFlags {
    /// Carries out `-L` or `-u`, which end the run.
    pub fn listing(&self) -> Option<Result<()>> {
        (self.list_events || self.describe.is_some()).then(|| {
            let events = list::events(&list::Args { text: self.describe.clone(), ..list::Args::default() })?;
            if events.is_empty() {
                say("no event of this machine has that in its name");
            }
            Output::stdout()?.write_whole(|out| {
                events.iter().try_for_each(|event| match self.describe {
                    Some(_) => writeln!(out, "{}:\t{}", event.name, event.description),
                    None => writeln!(out, "\t{}", event.name),
                })
            })
        })
    }

    fn files(&self) -> impl Iterator<Item = (Format, &Path)> {
        let map = (self.gmon && self.verbose).then_some(Path::new("-"));
        let files = [
            (Format::Callgraph, self.callgraph.as_deref()),
            (Format::Callgrind { with_arguments: self.cmdline }, self.callgrind.as_deref()),
            (Format::Addresses, self.sample_addresses.as_deref()),
            (Format::Frames, self.sample_frames.as_deref()),
            (Format::Map, self.gmon_map.as_deref().or(map)),
        ];
        files.into_iter().filter_map(|(format, path)| Some((format, path?)))
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files().map(|(_, path)| path)
    }

    pub fn names_an_output(&self) -> bool {
        self.gmon || self.files().next().is_some()
    }

    pub fn names_a_file(&self) -> bool {
        self.gmon || self.paths().any(|path| !is_dash(path))
    }

    pub fn wants_lines(&self) -> bool {
        self.callgrind.is_some() || self.sample_frames.is_some()
    }

    /// The shared flags of readers, with what `-i`, `-r` and `-k` add to them.
    pub fn amended(&self, selection: &Selection) -> Selection {
        let mut selection = selection.clone();
        selection.tid.extend(self.thread.iter().cloned());
        selection.sysroot = selection.sysroot.or(self.root.clone());
        // A file stands for its directory, as in pmcstat.
        let directory = |path: &PathBuf| if path.is_file() { path.with_file_name(".") } else { path.clone() };
        selection.kernel_dir = self.kernel_dir.as_ref().map(directory);
        selection
    }

    fn outputs(&self, setting: &Setting) -> Result<Vec<(Format, Output)>> {
        let is_hidden = setting.stream_is_taken && setting.print_stream.is_terminal();
        let mut outputs = Vec::new();
        for (format, path) in self.files() {
            let output = match is_dash(path) {
                true if is_hidden => {
                    return Err(Status::Usage.because("the terminal is in use: name a file for the report"));
                }
                true => setting.print_stream.share()?,

                false => Output::create(Some(path), setting.inputs)?,
            };

            outputs.push((format, output.queued(setting.queues)?));
        }
        if !self.quiet && !is_hidden {
            // The readers of these would take the statistics for a part of the report.
            let is_strict =
                |format| matches!(format, Format::Callgrind { .. } | Format::Addresses | Format::Frames);
            let is_spoken_for = self.files().any(|(format, path)| is_dash(path) && is_strict(format));
            let output = if is_spoken_for { Output::stderr() } else { setting.print_stream.share() }?;
            outputs.push((Format::Statistics { with_zeros: self.verbose }, output.queued(setting.queues)?));
        }
        Ok(outputs)
    }

    pub fn sinks(&self, setting: &Setting) -> Result<Vec<Box<dyn Sink>>> {
        if !self.names_an_output() && !self.verbose {
            return Ok(Vec::new());
        }
        let directory = self.gmon_dir.clone().unwrap_or(".".into());
        if self.gmon && !directory.is_dir() {
            return Err(Status::CannotWrite.because(format!(
                "{} is no directory: -D needs one that exists",
                Text::of_path(&directory)
            )));
        }
        if self.gmon {
            rustix::fs::access(&directory, rustix::fs::Access::WRITE_OK).or_fail(
                Status::CannotWrite,
                format_args!("cannot write in {}", Text::of_path(&directory)),
            )?;
        }
        let outputs = self.outputs(setting)?;
        if outputs.is_empty() && !self.gmon {
            return Ok(Vec::new());
        }
        Ok(vec![Box::new(Reports {
            outputs,
            gmon: self.gmon.then(|| GmonFiles {
                directory,
                wide: self.wide_gmon,
                inputs: setting.inputs.to_vec(),
            }),
            filter: self.amended(setting.selection).filter(&[])?,
            naming: setting.naming,
            merge: setting.merge,
            depth: self.depth as usize,
            threads: self.thread.iter().flat_map(|ids| &ids.0).copied().map(Tid).collect(),
            catalog: Catalog::default(),
            profile: Profile::new(Retention::TOTAL_ONLY),
            sequence: (self.sample_addresses.is_some() || self.sample_frames.is_some())
                .then(Sequence::default),
            statistics: Statistics::default(),
        })])
    }
}

struct GmonFiles {
    directory: PathBuf,
    wide: bool,
    inputs: Vec<Metadata>,
}

impl GmonFiles {
    fn write(&self, subject: Subject, images: &[gmon::ImageFiles]) -> Result<()> {
        let layout = gmon::GmonLayout::new(&subject.about().host, self.wide);
        // An image has a file for each event, and gets each warning once.
        let mut said = HashSet::default();
        let mut warn = |text: String| said.insert(text.clone()).then(|| say(text));
        for (image, gmon) in
            images.iter().flat_map(|image| image.events.iter().map(move |gmon| (image, gmon)))
        {
            if gmon.is_too_large() {
                warn(format!("{} gets no gmon file: its addresses are too far apart", image.path));
                continue;
            }
            if gmon.overflows(layout) {
                warn(format!(
                    "{} has too many samples at one address, so its shares are wrong: use -e",
                    image.name
                ));
            }
            let directory = self.directory.join(&gmon.directory);
            fs::create_dir_all(&directory)
                .or_fail(Status::CannotWrite, format_args!("cannot create {}", Text::of_path(&directory)))?;
            Output::create(Some(&directory.join(&image.name)), &self.inputs)?
                .write_whole(|out| gmon.write(layout, out))?;
        }
        Ok(())
    }
}

/// Gathers the stream once for all the reports, and writes them when every name is known.
struct Reports {
    outputs: Vec<(Format, Output)>,
    gmon: Option<GmonFiles>,
    filter: Filter,
    naming: Naming,
    merge: bool,
    depth: usize,
    /// `-i`, which a live stream has not been through. The catalog is for it alone.
    threads: Vec<Tid>,
    catalog: Catalog,
    profile: Profile,
    sequence: Option<Sequence>,
    statistics: Statistics,
}

impl Reports {
    fn is_of_another_thread(&mut self, record: &Record) -> bool {
        !self.threads.is_empty()
            && matches!(self.catalog.absorb_briefly(record.clone()), Some(Fact::Sample(sample))
                if !self.threads.contains(&self.catalog.tables.threads[sample.thread].tid))
    }
}

impl Sink for Reports {
    fn take(&mut self, records: &[Record]) -> Result<()> {
        for record in records {
            if !self.is_of_another_thread(record) {
                self.statistics.count(record);
                if let Some(sample) = self.profile.absorb_and_translate(record.clone())
                    && let Some(sequence) = &mut self.sequence
                {
                    sequence.push(sample.stack);
                }
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let Self { outputs, gmon, filter, naming, merge, depth, profile, sequence, statistics, .. } = *self;
        let (loaded, sequence) = (Loaded::new(profile, filter), sequence.unwrap_or_default());
        let (subject, tables) = (loaded.subject(naming), loaded.profile.tables());
        if subject.tally.costs.is_empty() {
            say("there are no samples to report");
        }
        outputs.iter().for_each(|&(format, _)| format.warn_of_miscounts(subject));
        let images = if gmon.is_some() { gmon::collect(subject, depth) } else { Vec::new() };
        let mut outcomes: Vec<_> = gmon.iter().map(|files| files.write(subject, &images)).collect();
        // A reader that leaves one report early is no reason to drop the others.
        outcomes.extend(outputs.into_iter().map(|(format, output)| {
            output.write_whole(|out| match format {
                Format::Callgraph => callgraph::write(subject, merge, depth, out),
                Format::Callgrind { with_arguments } => callgrind::write(subject, merge, with_arguments, out),
                Format::Addresses => sequence.write_addresses(tables, out),
                Format::Frames => sequence.write_frames(tables, naming, out),
                Format::Map => gmon::write_map(&images, out),
                Format::Statistics { with_zeros } => statistics.write(subject, with_zeros, out),
            })
        }));
        let failures = outcomes.into_iter().filter_map(Result::err);
        failures.min_by_key(|failure| failure.status == Status::ReaderLeft).map_or(Ok(()), Err)
    }
}
