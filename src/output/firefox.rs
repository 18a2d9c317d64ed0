//! The Firefox Profiler's processed format: one event's samples, on a timeline for each thread.

use super::{Subject, name_or_image};
use crate::model::*;
use crate::query::{Cost, Labeller, Pmc};
use fxprof_processed_profile as fx;
use std::io::{self, Write};
use std::time::Duration;

/// Every sample with its time. They wait for the end, since names may come after them.
#[derive(Default)]
pub struct Trace {
    catalog: Catalog,
    samples: Vec<Sample>,
}

impl Trace {
    pub fn absorb(&mut self, record: Record) {
        if let Some(Fact::Sample(sample)) = self.catalog.absorb(record) {
            self.samples.push(sample);
        }
    }
}

struct Builder<'a> {
    tables: &'a Tables,
    labeller: Labeller<'a>,
    profile: fx::Profile,
    user: fx::CategoryHandle,
    kernel: fx::CategoryHandle,
    jit: fx::CategoryHandle,
    processes: HashMap<(Lifetime, Pid), fx::ProcessHandle>,
    /// A thread keeps its track when it is renamed.
    threads: HashMap<(Lifetime, Pid, Tid), (fx::ThreadHandle, ThreadId)>,
    stacks: HashMap<(fx::ThreadHandle, StackId), fx::StackHandle>,
}

fn timestamp(time: Time) -> fx::Timestamp {
    fx::Timestamp::from_nanos_since_reference(time.0.saturating_mul(1000))
}

impl Builder<'_> {
    fn thread(&mut self, id: ThreadId, now: Time) -> fx::ThreadHandle {
        let (thread, process) = (&self.tables.threads[id], self.tables.process_of(id));
        let (track, named_as) =
            self.threads.entry((process.lifetime, process.pid, thread.tid)).or_insert_with(|| {
                let owner = *self.processes.entry((process.lifetime, process.pid)).or_insert_with(|| {
                    self.profile.add_process(&process.name, process.pid.0.cast_unsigned(), timestamp(now))
                });
                let is_main = thread.tid == process.pid.main_thread();
                let track =
                    self.profile.add_thread(owner, thread.tid.0.cast_unsigned(), timestamp(now), is_main);
                self.profile.set_thread_name(track, &thread.name);
                (track, id)
            });
        if std::mem::replace(named_as, id) != id {
            self.profile.set_thread_name(*track, &thread.name);
            self.profile.set_process_name(self.processes[&(process.lifetime, process.pid)], &process.name);
        }
        *track
    }

    fn stack(&mut self, thread: fx::ThreadHandle, stack: StackId) -> Option<fx::StackHandle> {
        let tables = self.tables;
        let callers = std::iter::successors(Some(stack), |&id| tables.stacks[id].caller);
        let missing: Vec<_> = callers.take_while(|&id| !self.stacks.contains_key(&(thread, id))).collect();
        for id in missing.into_iter().rev() {
            let Frame { caller, location } = tables.stacks[id];
            let mut above = caller.map(|caller| self.stacks[&(thread, caller)]);
            for label in self.labeller.frames(location).to_vec() {
                let frame = self.frame(label);
                let frame = self.profile.intern_frame(thread, frame);
                above = Some(self.profile.intern_stack(thread, above, frame));
            }
            self.stacks.insert((thread, id), above?);
        }
        self.stacks.get(&(thread, stack)).copied()
    }

    fn frame(&mut self, label: LabelId) -> fx::FrameInfo {
        let label = &self.labeller.labels()[label];
        let category = match (label.mode, label.kind) {
            (Mode::Kernel, _) => self.kernel,
            (_, ImageKind::Jit | ImageKind::Interpreted) => self.jit,
            _ => self.user,
        };
        let frame = fx::Frame::Label(self.profile.intern_string(&name_or_image(label)));
        fx::FrameInfo { frame, category_pair: category.into(), flags: fx::FrameFlags::empty() }
    }
}

/// The time that a sample stands for. The viewer needs one even for an event that is no clock.
fn interval(subject: Subject) -> Duration {
    let mean = subject.main_event().filter(|(_, event)| event.unit != Unit::Events).and_then(|(id, _)| {
        let total: Cost = subject.stacks(Pmc::merged(id)).into_values().sum();
        total.period.checked_div(total.samples)
    });
    mean.map_or(Duration::from_millis(1), Duration::from_nanos)
}

pub fn write(subject: Subject, trace: &Trace, out: &mut dyn Write) -> io::Result<()> {
    let (host, main, tables) = (&subject.about().host, subject.main_event(), &trace.catalog.tables);
    let began = Duration::from_micros(host.wall_clock.unwrap_or(0));
    let mut profile = fx::Profile::new(
        &main.map_or("pmctop".to_owned(), |(_, event)| format!("pmctop: {}", event.name)),
        fx::ReferenceTimestamp::from_duration_since_unix_epoch(began),
        interval(subject).into(),
    );
    profile.set_os_name(format!("{} {}", host.system, host.release).trim());
    profile.set_symbolicated(true);
    let mut builder = Builder {
        tables,
        labeller: Labeller::new(tables, subject.naming),
        user: profile.add_category("User", fx::CategoryColor::Yellow),
        kernel: profile.add_category("Kernel", fx::CategoryColor::Orange),
        jit: profile.add_category("JIT", fx::CategoryColor::Green),
        profile,
        processes: HashMap::default(),
        threads: HashMap::default(),
        stacks: HashMap::default(),
    };
    for sample in &trace.samples {
        let Some((_, event)) = main.filter(|(id, _)| *id == sample.event) else { continue };
        let thread = builder.thread(sample.thread, sample.time);
        let stack = builder.stack(thread, sample.stack);
        let cpu = fx::CpuDelta::from_nanos(if event.unit == Unit::Nanoseconds { sample.period } else { 0 });
        builder.profile.add_sample(thread, timestamp(sample.time), stack, cpu, 1);
    }
    serde_json::to_writer(&mut *out, &builder.profile)?;
    writeln!(out)
}
