//! From raw records in order of time to the resolved stream: who ran, in which code, called by what.

mod background;
mod bpf_programs;
mod cgroup;
mod host;
mod idle;
mod inspector;
mod jit;
mod jit_dump;
mod kernel;
mod library;
mod module;
mod namer;
mod processes;
mod remapped;
mod runtimes;
mod space;
mod stack;
mod waits;

pub use background::{Background, Work};
pub use host::{HostAccess, Inspection, LiveHost, RecordedHost};
pub use namer::{Done, Job};

use crate::model::*;
use idle::IdleFilter;
use inspector::Inspector;
use kernel::Kernel;
use library::Library;
use namer::Namer;
use processes::ProcessTable;
use stack::Walker;
use waits::WaitResolver;

/// What every part of the resolver works with.
struct Shared {
    host: Box<dyn HostAccess>,
    library: Library,
    namer: Namer,
    table_scanner: Background,
    jit_reader: Background,
    out: Emitter,
    /// Present if the frames of runtimes are read.
    captures: Option<Captures>,
    /// Present if `/proc` is read for command lines and memory.
    inspector: Option<Inspector>,
    /// Those whose processes are measured.
    cgroups: Cgroups,
    markers: PerSegment<Vec<(&'static str, LocationId)>>,
    /// What `CLOCK_MONOTONIC` read at time zero, if the records' times are by that clock.
    monotonic_origin: Option<Nanos>,
    /// Never goes back, even if a record is late.
    now: Time,
}

impl Shared {
    fn emit_binary_notice(&mut self, module: &module::Module) {
        if let Some(notice) = self.host.notice_for(&module.binary) {
            self.out.meta(NoticeKind::Names.notice(notice).into());
        }
    }

    /// The stack with a marker as its innermost frame.
    fn marked(&mut self, caller: Option<StackId>, label: &'static str) -> StackId {
        let markers = self.markers.get(&self.out);
        let known = markers.iter().find(|(known, _)| *known == label).map(|&(_, location)| location);
        let location = known.unwrap_or_else(|| {
            markers.push((label, self.out.marker(label)));
            markers[markers.len() - 1].1
        });
        self.out.stack(caller, location)
    }

    /// The outermost frame of a cut stack.
    fn cut(&mut self, reason: Cut) -> StackId {
        let image = self.out.image(&Image::marker(Image::CUT));
        let (location, _) = self.out.location(Location::at(image, reason.offset()));
        self.out.stack(None, location)
    }

    fn emit_shortages(&mut self) {
        for notice in crate::shortage::notices() {
            self.out.meta(NoticeKind::Names.notice(notice).into());
        }
    }

    /// The time that it really is, which in a live run is later than that of the record in hand.
    fn present(&self) -> Time {
        self.host.time_of(std::time::SystemTime::now()).map_or(self.now, |time| time.max(self.now))
    }

    /// Emits a change that belongs to no process.
    fn emit(&mut self, kind: ChangeKind) {
        let change = Change { time: self.now, lifetime: Lifetime::NONE, pid: Pid::UNKNOWN, kind };
        self.out.fact(Fact::Change(change.into()));
    }
}

pub struct Resolver {
    shared: Shared,
    processes: ProcessTable,
    kernel: Kernel,
    walker: Walker,
    waits: WaitResolver,
    idle: Option<IdleFilter>,
}

impl Resolver {
    pub fn new(host: Box<dyn HostAccess>, with_lines: bool) -> Self {
        let shared = Shared {
            markers: PerSegment::default(),
            monotonic_origin: host.monotonic_origin(),
            host,
            library: Library::default(),
            namer: Namer::new(with_lines),
            table_scanner: Background::default(),
            jit_reader: Background::default(),
            out: Emitter::default(),
            captures: None,
            inspector: None,
            cgroups: Cgroups::default(),
            now: Time(0),
        };
        Self {
            shared,
            processes: ProcessTable::default(),
            kernel: Kernel::default(),
            walker: Walker::default(),
            waits: WaitResolver::default(),
            idle: None,
        }
    }

    /// Has debug files found and unwind tables scanned there. Stacks that need one are cut meanwhile.
    pub fn scan_tables_in(&mut self, background: Background) {
        self.shared.table_scanner = background;
    }

    /// Has large JIT maps read there. The names in them come late.
    pub fn read_jit_maps_in(&mut self, background: Background) {
        self.shared.jit_reader = background;
    }

    /// For a live run. The samplers learn there how to capture an interpreter's frames.
    pub fn read_runtimes(&mut self, captures: Captures) {
        self.shared.captures = Some(captures);
    }

    /// For a live run: reads the resident memory of the processes that have samples.
    pub fn inspect_processes(&mut self, reads_cmdlines: bool) {
        self.shared.inspector = Some(Inspector::new(reads_cmdlines));
    }

    /// For a live run: leaves out the samples and changes of all other processes.
    pub fn keep_to(&mut self, cgroups: Cgroups) {
        self.shared.cgroups = cgroups;
    }

    /// For a live run: keeps only those of the idle task's samples that are of interrupts.
    pub fn leave_out_idle(&mut self) {
        self.idle = Some(IdleFilter::default());
    }

    pub fn resolve(&mut self, raw: Raw) {
        let Self { shared, processes, kernel, walker, waits, idle } = self;
        shared.now = shared.now.max(raw.nanos.into());
        let time = shared.now;
        shared.out.restart_if_due(time);
        processes.confirm_readings(shared);
        match raw.kind {
            RawKind::Meta(meta) => {
                match &meta {
                    Meta::Host(host) => shared.host.learn_host(host),
                    Meta::Event(id, event) => waits.learn_event(*id, event),
                    Meta::Notice(_) => {}
                }
                shared.out.meta(meta);
            }
            RawKind::Sample(sample) if idle.as_mut().is_some_and(|idle| idle.is_idle(&sample, shared)) => {}
            RawKind::Sample(sample) if processes.is_left_out(sample.task.pid, shared) => {}
            RawKind::Wait(wait) if processes.is_left_out(wait.task.pid, shared) => {
                waits.forget(wait.task.tid)
            }
            RawKind::Sample(sample) => {
                let process = processes.sampled(sample.task, shared);
                let thread = process.thread_id(sample.task.tid, shared);
                let walked = walker.walk(&sample, process, shared);
                if waits.note_running(&sample, walked) {
                    return;
                }
                let (stack, joined) =
                    (stack::intern(walked, sample.task, process, kernel, shared), walked.joined);
                let (RawSample { event, cpu, period, .. }, ended) = (sample, EndedWaits::default());
                shared.out.fact(Fact::Sample(Sample {
                    time,
                    event,
                    cpu,
                    thread,
                    stack,
                    period,
                    joined,
                    ended,
                }));
            }
            RawKind::Wait(wait) => waits.resolve(*wait, processes, kernel, walker, shared),
            RawKind::Count { event, cpu, task, occasion, reading } => {
                let thread = task.map(|task| processes.sampled(task, shared).thread_id(task.tid, shared));
                shared.out.fact(Fact::Count(Count { time, event, cpu, thread, occasion, reading }.into()));
            }
            RawKind::Loss { event, cpu, kind } => {
                shared.out.fact(Fact::Loss(Loss { time, event, cpu, kind }))
            }
            RawKind::Found(snapshot) => processes.found(*snapshot, shared),
            RawKind::Fork { child, parent } => processes.fork(child, parent, shared),
            RawKind::Exec { task, name } => {
                waits.forget(task.tid);
                processes.exec(task, name, shared)
            }
            RawKind::Rename { task, name } => processes.rename(task, name, shared),
            RawKind::Exit(task) => {
                waits.forget(task.tid);
                processes.exit(task, shared)
            }
            RawKind::Map(task, mapping) if task.pid == Pid::UNKNOWN => kernel.map(*mapping, shared),
            RawKind::Map(task, mapping) => processes.map(task, *mapping, shared),
            RawKind::Load(task, load) if task.pid == Pid::UNKNOWN => kernel.load(&load, shared),
            RawKind::Load(task, load) => processes.load(task.pid, &load, shared),
            RawKind::Unmap { pid: Pid::UNKNOWN, start, end } => kernel.unmap(start, end, shared),
            RawKind::Unmap { pid, start, end } => processes.unmap(pid, start, end, shared),
            RawKind::Switch(..) => {}
            RawKind::KeepProcesses => processes.keeps_exited = true,
            RawKind::MonotonicOrigin(origin) => shared.monotonic_origin = Some(origin),
            RawKind::Mark(value) => shared.emit(ChangeKind::Marked { value }),
            RawKind::KernelCode { start, size, name } => kernel.load_code(start, size, name, shared),
            RawKind::TrackingLost => processes.distrust(shared),
            RawKind::Progress => {
                processes.tidy(shared);
                shared.library.tidy();
                shared.library.unload(time, &*shared.host, &shared.namer);
                shared.emit_shortages();
                shared.out.fact(Fact::Progress(time));
            }
        }
    }

    /// To be called after the last record.
    pub fn finish(&mut self) {
        self.processes.finish(&mut self.shared);
        self.shared.emit_shortages();
    }

    /// The slow work that has come up, for other threads to do.
    pub fn take_jobs(&mut self) -> Vec<Job> {
        self.shared.namer.take_jobs()
    }

    pub fn complete(&mut self, done: Done) {
        self.shared.namer.complete(done, &mut self.shared.out);
        self.shared.emit_shortages();
    }

    /// Looks up source lines from now on, and for these locations that were emitted without them.
    pub fn want_lines(&mut self, earlier: Vec<(Image, Vec<Site<FileOffset>>)>) {
        let modules =
            earlier.into_iter().filter_map(|(image, sites)| Some((self.shared.library.get(&image)?, sites)));
        self.shared.namer.want_lines(modules);
    }

    pub fn binary(&self, image: &Image) -> Option<std::sync::Arc<crate::image::Binary>> {
        Some(self.shared.library.get(image)?.binary.clone())
    }

    pub fn output(&mut self) -> &mut Emitter {
        &mut self.shared.out
    }
}
