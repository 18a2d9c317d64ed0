//! Logs of made-up records, whose every number is known.
#![allow(dead_code)]

use crate::support::Scratch;
use pmctop::{log::LogWriter, model::*};

pub const CLOCK: u32 = 0;
pub const FAULTS: u32 = 1;

/// A function's image, name and start. Each is 0x100 bytes long.
#[derive(Clone, Copy)]
pub struct Code(pub &'static str, pub &'static str, pub u64);

pub const MAIN: Code = Code("/usr/bin/demo", "main", 0x40_1000);
pub const INDEX: Code = Code("/usr/bin/demo", "index_file", 0x40_1100);
pub const HASH: Code = Code("/usr/bin/demo", "hash_block", 0x40_1200);
pub const COPY: Code = Code("/lib/libc.so.6", "memcpy", 0x40_1300);
pub const STRIPPED: Code = Code("/lib/libc.so.6", "", 0x40_1400);
pub const FAULT: Code = Code(Image::KERNEL, "do_fault", 0xffff_ffff_8100_0000);
pub const UNMAPPED: Code = Code(Image::UNKNOWN, "", 0x7f00_0000);
pub const CUT: Code = Code(Image::CUT, "", 0);

pub struct Log {
    pub out: Emitter,
    pub now: Time,
    /// Whether locations get their names as they are met.
    pub names: bool,
}

impl Log {
    pub fn new() -> Self {
        let mut out = Emitter::default();
        let host = Host {
            architecture: "x86_64".into(),
            wall_clock: Some(1_700_000_000_000_000),
            ..Host::default()
        };
        out.meta(Meta::Host(host.into()));
        let events = [("cpu-clock", Unit::Nanoseconds, 1_000_000), ("page-faults:u", Unit::Events, 10)];
        for (index, (name, unit, period)) in events.into_iter().enumerate() {
            let (rate, cpus) = (Rate::Period(period), vec![Cpu(0), Cpu(1)]);
            let event = Event {
                name: name.into(),
                requested: name.into(),
                unit,
                rate,
                system_wide: true,
                cpus,
                ..Event::default()
            };
            out.meta(Meta::Event(EventId::at(index), event.into()));
        }
        Self { out, now: Time(0), names: true }
    }

    pub fn location(&mut self, Code(path, name, start): Code, is_return: bool) -> LocationId {
        let (image, offset) = match path {
            Image::CUT => return self.out.marker(path),
            Image::KERNEL => (Image::named(ImageKind::Native, Mode::Kernel, path), start),
            Image::UNKNOWN => (Image::named(ImageKind::Unknown, Mode::User, path), start),
            _ => {
                let segments = vec![CodeRange {
                    offset: FileOffset(0x1000),
                    address: LinkAddress(0x40_1000),
                    size: 0x1000,
                }];
                let build_id = Some(BuildId(vec![0xab, path.len() as u8]));
                (
                    Image { segments, build_id, ..Image::named(ImageKind::Native, Mode::User, path) },
                    start - 0x40_0000,
                )
            }
        };
        let image = self.out.image(&image);
        let offset = offset + if is_return { 0x20 } else { 0x10 };
        let (location, _) =
            self.out.location(Location { is_return, ..Location::at(image, FileOffset(offset)) });
        if self.names && !name.is_empty() {
            self.out.name(
                location,
                &Function { image, start: LinkAddress(start), size: 0x100, name: Some(name.into()) },
            );
            let line = |name: &str, file: &str, line| SourceLine {
                function: Some(name.into()),
                file: Some(file.into()),
                line,
            };
            let own = line(name, "/src/demo.c", (start >> 8 & 15) as u32 * 10 + 5);
            match name {
                "hash_block" => self.out.lines(location, &[line("mix", "/src/mix.h", 3), own]),
                _ if path == MAIN.0 => self.out.lines(location, &[own]),
                _ => {}
            }
        }
        location
    }

    /// The stack is outermost first. A thread's process has the id rounded down to tens.
    pub fn samples(&mut self, count: usize, event: u32, cpu: i32, (tid, name): (i32, &str), stack: &[Code]) {
        let pid = tid / 10 * 10;
        let process_name = if pid == 10 { "demo" } else { name }.into();
        let process =
            Process { lifetime: Lifetime(pid as u64), pid: Pid(pid), name: process_name, cgroup: None };
        let process = self.out.process(&process);
        let thread = self.out.thread(&Thread { process, tid: Tid(tid), name: name.into() });
        let stack = stack.iter().enumerate().fold(None, |caller, (depth, &code)| {
            let location = self.location(code, depth + 1 < stack.len());
            Some(self.out.stack(caller, location))
        });
        let period = if event == CLOCK { 1_000_000 } else { 10 };
        for _ in 0..count {
            self.now.0 += 1000;
            let (event, stack) = (EventId::at(event as usize), stack.unwrap());
            self.out.fact(Fact::Sample(Sample {
                time: self.now,
                event,
                cpu: Cpu(cpu),
                thread,
                stack,
                period,
                joined: 0,
                ended: EndedWaits::default(),
            }));
        }
    }

    pub fn save(mut self, scratch: &Scratch, name: &str) {
        let mut writer = LogWriter::new(std::fs::File::create(scratch.path(name)).unwrap()).unwrap();
        writer.write(&self.out.take()).unwrap();
        writer.finish().unwrap();
    }

    /// A directory that has this as `run.log`.
    pub fn saved(self) -> Scratch {
        let scratch = Scratch::new();
        self.save(&scratch, "run.log");
        scratch
    }
}

/// Ten samples of a clock and four of faults, with recursion, inlining, the kernel and unknown code.
pub fn demo() -> Log {
    with_demo(Log::new())
}

pub fn with_demo(mut log: Log) -> Log {
    log.samples(3, CLOCK, 0, (10, "demo"), &[MAIN, INDEX, HASH]);
    log.samples(2, CLOCK, 1, (11, "worker"), &[MAIN, INDEX, INDEX, HASH]);
    log.samples(1, CLOCK, 1, (11, "worker"), &[MAIN, HASH]);
    log.samples(2, CLOCK, 0, (10, "demo"), &[MAIN, COPY, FAULT]);
    log.samples(1, CLOCK, 1, (20, "other"), &[CUT, STRIPPED]);
    log.samples(1, CLOCK, 1, (20, "other"), &[UNMAPPED]);
    log.samples(4, FAULTS, 0, (10, "demo"), &[MAIN, COPY]);
    log
}

pub fn awkward_names() -> Log {
    let mut log = Log::new();
    let names =
        ["<[u8; 2] as A>::f", "=1+1,\"x\"", "</text><script>a&b]]>\u{ffff}", "a\nfn=b\x1b[2J", "(1) x"];
    for (name, start) in names.into_iter().zip((0x40_1100..).step_by(0x100)) {
        log.samples(1, CLOCK, 0, (20, "a;b\n"), &[MAIN, Code("/x/../..", name, start)]);
    }
    log
}

/// Compares with the snapshot `snapshots/NAME.snap`.
#[track_caller]
pub fn assert_snapshot(name: &str, text: &str) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(concat!(env!("CARGO_MANIFEST_DIR"), "/snapshots"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, text));
}

/// Checks the `split` workload's answer in a table. `share` reads the percentage of a row's words.
#[track_caller]
pub fn assert_split_in(table: &str, names: [&str; 3], share: impl Fn(&[&str]) -> f64) {
    for (name, expected) in names.into_iter().zip([60.0, 30.0, 10.0]) {
        let mut rows = table.lines().map(|line| {
            line.split([' ', ':', '(', ')', '%']).filter(|word| !word.is_empty()).collect::<Vec<_>>()
        });
        let row = rows.find(|words| words.contains(&name)).unwrap_or_else(|| panic!("no {name} in {table}"));
        crate::support::assert_near(share(&row), expected, 4.0, (name, table));
    }
}

pub const LEAVES: [&str; 3] = ["hash_block", "parse_line", "checksum"];
pub const CALLERS: [&str; 3] = ["index_file", "load_config", "verify"];

pub fn column(index: usize) -> impl Fn(&[&str]) -> f64 {
    move |words| words[index].parse().unwrap()
}

pub fn recorded_split() -> Scratch {
    let scratch = Scratch::with("split");
    scratch.record("./split 1");
    scratch
}

/// Each command, and all that it prints.
pub fn transcript(scratch: &Scratch, commands: &[&str]) -> String {
    let print = |command| scratch.sh(&format!("TZ=UTC0 \"$PMCTOP\" {command} 2>&1")).ok();
    commands.iter().map(|command| format!("$ pmctop {command}\n{}", print(command))).collect()
}
