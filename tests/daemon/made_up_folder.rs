//! A daemon's folder of made-up samples and made-up clocks, whose every number is known.
#![allow(dead_code)]

use pmctop::folder::{Limits, Store};
use pmctop::model::*;
use pmctop::pipeline::{Clocks, Delivery, Rotating};
use std::path::Path;
use std::time::{Duration, SystemTime};

pub const SECOND: u64 = 1_000_000;
pub const TICK: u64 = SECOND / 2;
/// What each sample stands for, in nanoseconds.
pub const PERIOD: u64 = 50_000_000;
/// 2026-12-27 20:00:00 UTC.
pub const EVENING: u64 = 1_798_401_600 * SECOND;
pub const UNLIMITED: Limits = Limits { keep: Duration::MAX, max_bytes: u64::MAX };

pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64
}

/// One run of a daemon. It is killed if it is dropped.
pub struct Daemon {
    logs: Rotating,
    pub out: Emitter,
    pub clocks: Clocks,
    pub is_naming: bool,
    /// Where the samples go.
    pub process: Process,
    pub image: Image,
    pub event: EventId,
}

pub fn event(name: &str, unit: Unit) -> Box<Event> {
    let (name, cpus) = (Text::from(name), vec![Cpu(0), Cpu(1)]);
    Event {
        requested: name.clone(),
        name,
        unit,
        rate: Rate::Period(PERIOD),
        system_wide: true,
        cpus,
        ..Event::default()
    }
    .into()
}

impl Daemon {
    /// It rotates every so many seconds.
    pub fn start(path: &Path, wall: u64, rotation: u64, limits: Limits) -> Self {
        let (clocks, mut out) =
            (Clocks { stream: Time(0), wall, uptime: Duration::ZERO }, Emitter::default());
        let labels = vec![("region".into(), "eu,{west}".into())];
        out.meta(Meta::Host(Host { name: "box".into(), labels, ..Host::default() }.into()));
        out.meta(Meta::Event(EventId::at(0), event("cpu-clock", Unit::Nanoseconds)));
        // Another test's fork holds the last run's lock until its exec.
        let mut store = None;
        crate::support::wait_until("the folder is free", || {
            store = Store::open(path, limits, wall).ok();
            store.is_some()
        });
        let segments = vec![CodeRange { offset: FileOffset(0), address: LinkAddress(0), size: 1 << 40 }];
        Self {
            logs: Rotating::new(
                store.unwrap(),
                Duration::from_secs(rotation),
                Duration::from_micros(TICK),
                clocks,
                drop,
            ),
            out,
            clocks,
            is_naming: false,
            process: Process { lifetime: Lifetime(1), pid: Pid(10), name: "demo".into(), cgroup: None },
            image: Image { segments, ..Image::named(ImageKind::Native, Mode::User, "/usr/bin/demo") },
            event: EventId::at(0),
        }
    }

    pub fn location(&mut self, offset: u64) -> (LocationId, bool) {
        let image = self.out.image(&self.image);
        self.out.location(Location::at(image, FileOffset(offset)))
    }

    /// Functions are 256 bytes long.
    pub fn name(&mut self, offset: u64, name: &str) {
        let ((location, _), image) = (self.location(offset), self.out.image(&self.image));
        let start = LinkAddress(offset & !255);
        self.out.name(location, &Function { image, start, size: 256, name: Some(name.into()) });
    }

    /// The stack is of offsets, outermost first. `name` gives each its function's name, if that is known yet.
    pub fn sample(&mut self, stack: &[u64], name: impl Fn(u64) -> Option<String>) {
        let process = self.out.process(&self.process);
        let thread = Thread { process, tid: self.process.pid.main_thread(), name: self.process.name.clone() };
        let thread = self.out.thread(&thread);
        let stack = stack.iter().fold(None, |caller, &offset| {
            let (location, is_new) = self.location(offset);
            if let Some(name) = is_new.then(|| name(offset)).flatten() {
                self.name(offset, &name);
            }
            Some(self.out.stack(caller, location))
        });
        self.out.fact(Fact::Sample(Sample {
            time: self.clocks.stream,
            event: self.event,
            cpu: Cpu(0),
            thread,
            stack: stack.unwrap(),
            period: PERIOD,
            joined: 0,
            ended: EndedWaits::default(),
        }));
    }

    /// Half a second passes, and what has been emitted is delivered.
    pub fn tick(&mut self) {
        self.clocks.stream.0 += TICK;
        self.clocks.wall += TICK;
        self.clocks.uptime += Duration::from_micros(TICK);
        self.out.restart_if_due(self.clocks.stream);
        self.out.fact(Fact::Progress(self.clocks.stream));
        let delivery =
            Delivery { records: self.out.take(), is_naming: self.is_naming, ..Delivery::default() };
        self.logs.take(delivery, self.clocks).unwrap();
    }

    /// One core is busy in a function: 20 samples a second.
    pub fn run(&mut self, seconds: u64, function: &str) -> &mut Self {
        let offset = u64::from(crc32fast::hash(function.as_bytes())) << 8;
        for _ in 0..2 * seconds {
            (0..10).for_each(|_| self.sample(&[offset], |_| Some(function.to_owned())));
            self.tick();
        }
        self
    }

    pub fn finish(self) {
        self.logs.finish();
    }
}
