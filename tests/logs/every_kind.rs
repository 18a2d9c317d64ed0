//! A made-up stream with a record of every kind, in segments that each stand alone.
#![allow(dead_code)]

use pmctop::log::{LogReader, LogWriter};
use pmctop::model::*;

pub const SEGMENTS: u64 = 4;
pub const SAMPLES_IN_A_SEGMENT: u64 = 40;
const MINUTE: u64 = 60_000_000;

fn event(name: &str, unit: Unit, rate: Rate) -> Box<Event> {
    Event {
        name: name.into(),
        requested: name.into(),
        unit,
        rate,
        system_wide: true,
        cpus: vec![Cpu(0), Cpu(1)],
        ..Event::default()
    }
    .into()
}

fn segment(out: &mut Emitter, start: u64) {
    let (time, lifetime, pid, tid) = (Time(start), Lifetime(1), Pid(70), Tid(71));
    let (name, cpu) = (Text::from("split"), Cpu(1));
    out.restart_if_due(time);
    out.fact(Fact::Progress(time));
    let changes = [
        ChangeKind::Found { name: name.clone() },
        ChangeKind::Forked { parent: Pid(1) },
        ChangeKind::Executed { name: name.clone(), previous: Some(Lifetime(9)) },
        ChangeKind::ThreadStarted { tid, name: name.clone() },
        ChangeKind::ThreadRenamed { tid, name: "wor\x1bker".into() },
        ChangeKind::Mapped {
            start: Address(0x5000),
            end: Address(0x6000),
            offset: FileOffset(0x1000),
            path: "/bin/split".into(),
        },
        ChangeKind::Unmapped { start: Address(0x8000), end: Address(0x9000) },
        ChangeKind::Marked { value: 42 },
        ChangeKind::ThreadExited { tid },
        ChangeKind::Exited,
    ];
    changes.into_iter().for_each(|kind| out.fact(Fact::Change(Change { time, lifetime, pid, kind }.into())));
    let image = out.image(&Image {
        build_id: Some(BuildId(vec![0xab; 20])),
        segments: vec![CodeRange { offset: FileOffset(0x1000), address: LinkAddress(0x2000), size: 0x1000 }],
        ..Image::named(ImageKind::Native, Mode::User, "/bin/split")
    });
    out.fact(Fact::Placement(
        Placement {
            lifetime,
            image,
            start: Address(0x5000),
            end: Address(0x6000),
            offset: FileOffset(0x1000),
        }
        .into(),
    ));
    let process = out.process(&Process { lifetime, pid, name: name.clone(), cgroup: Some("/work".into()) });
    let thread = out.thread(&Thread { process, tid, name });
    let (main, _) = out.location(Location { is_return: true, ..Location::at(image, FileOffset(0x1010)) });
    let caller = out.stack(None, main);
    for n in 0..SAMPLES_IN_A_SEGMENT {
        let (leaf, _) = out.location(Location::at(image, FileOffset(0x1100 + n % 4)));
        let (stack, time, event) = (out.stack(Some(caller), leaf), Time(start + n * 1000), EventId::at(0));
        out.fact(Fact::Sample(Sample {
            time,
            event,
            cpu,
            thread,
            stack,
            period: 1000 - n,
            joined: n as u16 % 2,
            ended: EndedWaits::default(),
        }));
        out.name(
            leaf,
            &Function { image, start: LinkAddress(0x2100), size: 16, name: Some("hash_block".into()) },
        );
        let line = |function: &str| SourceLine {
            function: Some(function.into()),
            file: Some("split.c".into()),
            line: 5,
        };
        out.lines(leaf, &[line("mix"), line("hash_block")]);
    }
    out.name(main, &Function { image, start: LinkAddress(0x2000), size: 64, name: Some("main".into()) });
    let (time, reading) = (Time(start + 50_000), Reading::new(9, 8, 7));
    for (occasion, thread) in
        [(Occasion::Interval, None), (Occasion::TimeSlice, Some(thread)), (Occasion::Exit, Some(thread))]
    {
        out.fact(Fact::Count(Count { time, event: EventId::at(1), cpu, thread, occasion, reading }.into()));
    }
    for kind in [LossKind::Lost(3), LossKind::Throttled(2_000_000)] {
        out.fact(Fact::Loss(Loss { time, event: EventId::at(0), cpu, kind }));
    }
}

pub fn records() -> Vec<Record> {
    let mut out = Emitter::default();
    let host =
        Host { name: "example".into(), system: LINUX.into(), wall_clock: Some(1 << 50), ..Host::default() };
    out.meta(Meta::Host(host.into()));
    out.meta(Meta::Event(EventId::at(0), event("cpu-clock", Unit::Nanoseconds, Rate::Hertz(997))));
    out.meta(Meta::Event(
        EventId::at(1),
        event("page-faults", Unit::Events, Rate::Counted { cumulative: true }),
    ));
    out.meta(NoticeKind::Other.notice("a notice").into());
    out.fact(Fact::Began(Time(0)));
    (0..SEGMENTS).for_each(|number| segment(&mut out, number * MINUTE));
    out.take()
}

/// With several blocks in each segment.
pub fn write(records: &[Record]) -> Vec<u8> {
    let mut log = LogWriter::new(Vec::new()).unwrap();
    for block in records.chunks(30) {
        log.write(block).and_then(|()| log.flush()).unwrap();
    }
    log.finish().unwrap()
}

pub fn read(bytes: &[u8]) -> pmctop::failure::Result<Vec<Record>> {
    let mut reader = LogReader::new(bytes);
    std::iter::from_fn(|| reader.read().transpose())
        .collect::<Result<Vec<_>, _>>()
        .map(|blocks| blocks.concat())
}

/// With the fields that version 1.1 added: the sampler, kinds of notice, a count that is incomplete
/// for a second, the lengths of waits, and a location that a runtime's frame replaces.
pub fn records_of_1_1() -> Vec<Record> {
    let count = |second: u64, reading| {
        let (time, thread) = (Time((SEGMENTS - 1) * MINUTE + second * 1_000_000), Some(ThreadId::at(0)));
        let occasion = Occasion::Interval;
        Record::Fact(Fact::Count(
            Count { time, event: EventId::at(1), cpu: Cpu(0), thread, occasion, reading }.into(),
        ))
    };
    let added = [
        Record::Meta(Meta::Host(Host { sampler: "bpf".into(), ..Host::default() }.into())),
        Record::Meta(NoticeKind::Hotplug.notice("CPU 1 went offline during the run").into()),
        count(1, Reading { value: 700, incomplete: 1, ..Reading::default() }),
        count(2, Reading { value: 3, incomplete: -1, ..Reading::default() }),
    ];
    let is_sample = |record: &Record| matches!(record, Record::Fact(Fact::Sample(_)));
    let Some(Record::Fact(Fact::Sample(sample))) = records().into_iter().rfind(is_sample) else {
        unreachable!()
    };
    let time = Time((SEGMENTS - 1) * MINUTE + 3_000_000);
    let waits = [EndedWaits { count: 3, nanos: 25_000, waker: Some(ThreadId::at(0)) }, EndedWaits::default()]
        .map(|ended| Record::Fact(Fact::Sample(Sample { time, ended, ..sample })));
    let replaced = Location { is_replaced: true, ..Location::at(ImageId::at(0), FileOffset(0x4321)) };
    [records(), added.into(), waits.into(), vec![Record::Define(Definition::Location(replaced))]].concat()
}
