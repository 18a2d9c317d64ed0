//! A made-up recording with round numbers: ten seconds, two CPUs, two events, and a spike.

use pmctop::log::LogWriter;
use pmctop::model::*;

const LONG_NAME: &str =
    "<alloc::collections::BTreeMap<demo::Key<u64>, alloc::vec::Vec<demo::Entry>> as core::ops::Drop>::drop";

/// Thread, stack from the outermost frame, samples a second, and the seconds in which it runs.
const WORK: &[(i32, &str, u64, std::ops::Range<u64>)] = &[
    (101, "_start main index_file hash_block", 280, 0..10),
    (101, "_start main verify hash_block", 20, 0..10),
    (101, "_start main read_chunk libc.so.6:memcpy", 60, 0..10),
    (101, "_start main read_chunk libc.so.6:read [kernel]:vfs_read [kernel]:copy_to_user", 30, 0..10),
    (101, "_start main walk walk walk LONG", 12, 0..10),
    (101, "_start main log_line", 1, 0..10),
    (101, "[cut] walk walk walk", 2, 0..10),
    (102, "libc.so.6:start_thread compact_table libc.so.6:memcpy", 400, 3..5),
    (200, "node:Run [jit]:JS:*render", 90, 0..8),
    (200, "[unknown]:", 1, 0..8),
];

pub struct Story {
    pub out: Emitter,
}

impl Story {
    pub fn new(cpus: i32, events: &[&str]) -> Self {
        let (mut out, cpus) = (Emitter::default(), (0..cpus).map(Cpu).collect::<Vec<_>>());
        out.meta(Meta::Host(
            Host { cpus: cpus.clone(), recorder: "pmctop".into(), ..Host::default() }.into(),
        ));
        for (index, &name) in events.iter().enumerate() {
            let unit = if name == "cpu-clock" { Unit::Nanoseconds } else { Unit::Events };
            let event = Event {
                name: name.into(),
                requested: name.into(),
                unit,
                rate: Rate::Hertz(997),
                system_wide: true,
                cpus: cpus.clone(),
                ..Event::default()
            };
            out.meta(Meta::Event(EventId::at(index), event.into()));
        }
        Self { out }
    }

    fn location(&mut self, frame: &str, within: u64) -> LocationId {
        let (image, name) = frame.split_once(':').unwrap_or(("demo", frame));
        let (kind, mode) = match image {
            "[kernel]" => (ImageKind::Native, Mode::Kernel),
            "[jit]" => (ImageKind::Jit, Mode::User),
            "[unknown]" => (ImageKind::Unknown, Mode::User),
            _ if frame == Image::CUT => return self.out.marker(frame),
            _ => (ImageKind::Native, Mode::User),
        };
        let image = self.out.image(&Image::named(kind, mode, image));
        let start = u64::from(crc32fast::hash(name.as_bytes()) >> 8) << 8;
        let (location, is_new) = self.out.location(Location::at(image, FileOffset(start + within)));
        if is_new && !name.is_empty() {
            self.out.name(
                location,
                &Function {
                    image,
                    start: LinkAddress(start),
                    size: 256,
                    name: Some(name.replace("LONG", LONG_NAME).into()),
                },
            );
            let line = |function: &str, line| SourceLine {
                function: Some(function.into()),
                file: Some("/src/demo.c".into()),
                line,
            };
            match (name, within) {
                ("hash_block", 0) => self.out.lines(location, &[line(name, 40)]),
                ("hash_block", _) => self.out.lines(location, &[line("rotate", 12), line(name, 41)]),
                _ => {}
            }
        }
        location
    }

    /// Threads from 100 up belong to `demo`, and from 200 up each hundred is one `node`.
    pub fn sample(&mut self, time: Time, event: usize, cpu: i32, tid: i32, frames: &str, period: u64) {
        self.out.restart_if_due(time);
        let (pid, name) = (tid / 100 * 100, if tid < 200 { "demo" } else { "node" });
        let process = self.out.process(&Process {
            lifetime: Lifetime(pid as u64),
            pid: Pid(pid),
            name: name.into(),
            cgroup: None,
        });
        let thread = self.out.thread(&Thread {
            process,
            tid: Tid(tid),
            name: if tid == 102 { "compactor" } else { name }.into(),
        });
        let mut stack = None;
        for frame in frames.split(' ') {
            let location = self.location(frame, if time.0.is_multiple_of(4) { 0 } else { 16 });
            stack = Some(self.out.stack(stack, location));
        }
        self.out.fact(Fact::Sample(Sample {
            time,
            event: EventId::at(event),
            cpu: Cpu(cpu),
            thread,
            stack: stack.unwrap(),
            period,
            joined: 0,
            ended: EndedWaits::default(),
        }));
    }

    pub fn exit(&mut self, time: Time, pid: i32) {
        self.out.fact(Fact::Change(
            Change { time, lifetime: Lifetime(pid as u64), pid: Pid(pid), kind: ChangeKind::Exited }.into(),
        ));
    }

    pub fn log(mut self, end: Time) -> Vec<u8> {
        self.out.fact(Fact::Progress(end));
        let mut log = LogWriter::new(Vec::new()).unwrap();
        log.write(&self.out.take()).unwrap();
        log.finish().unwrap()
    }
}

pub fn log(cpus: i32) -> Vec<u8> {
    let mut story = Story::new(cpus, &["cycles", "instructions"]);
    for second in 0..10 {
        let mut time = Time(second * 1_000_000);
        for (tid, frames, samples, _) in WORK.iter().filter(|work| work.3.contains(&second)) {
            for sample in 0..*samples {
                time.0 += 1001;
                let cpu = if cpus > 2 { sample as i32 % cpus } else { i32::from(*tid != 101) };
                story.sample(time, 0, cpu, *tid, frames, 3_000_000);
                story.sample(
                    time,
                    1,
                    cpu,
                    *tid,
                    frames,
                    if frames.ends_with("hash_block") { 9_000_000 } else { 1_500_000 },
                );
            }
        }
        match second {
            4 => story.out.fact(Fact::Loss(Loss {
                time,
                event: EventId::at(0),
                cpu: Cpu(1),
                kind: LossKind::Lost(50),
            })),
            7 => story.exit(time, 200),
            _ => {}
        }
    }
    story.log(Time(10_000_000))
}
