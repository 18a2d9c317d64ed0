//! Where periods vary, every output gives the shares that `report` does, or says that it cannot.

#[macro_use]
mod support;
mod made_up;
use made_up::*;
use pmctop::model::*;
use proptest::prelude::*;
use prost::Message;
use serde_json::Value;
use std::collections::BTreeMap;
use std::{fs, io::Read};
use support::*;

const FUNCTIONS: [Code; 4] = [
    Code(MAIN.0, "alpha", 0x40_1500),
    Code(MAIN.0, "beta", 0x40_1600),
    Code(MAIN.0, "gamma", 0x40_1700),
    Code(MAIN.0, "delta", 0x40_1800),
];
const CALLERS: [Code; 2] = [Code(MAIN.0, "left", 0x40_1900), Code(MAIN.0, "right", 0x40_1a00)];

/// Samples of one period, in one of `FUNCTIONS` under one of `CALLERS`.
#[derive(Clone, Copy, Debug)]
struct Burst {
    samples: u64,
    period: u64,
    function: usize,
    caller: usize,
    /// Also chooses the CPU and the process.
    thread: i32,
}

fn burst(samples: u64, period: u64, function: usize, caller: usize) -> Burst {
    Burst { samples, period, function, caller, thread: caller as i32 }
}

fn recording(unit: Unit, bursts: &[Burst]) -> Scratch {
    let mut log = Log { out: Emitter::default(), ..Log::new() };
    log.out.meta(Meta::Host(Host { architecture: "x86_64".into(), ..Host::default() }.into()));
    let (name, rate, event) = (Text::from("ticks"), Rate::Hertz(997), EventId::at(0));
    let about = Event {
        name: name.clone(),
        requested: name,
        unit,
        rate,
        system_wide: true,
        cpus: vec![],
        ..Event::default()
    };
    log.out.meta(Meta::Event(event, about.into()));
    for &Burst { samples, period, function, caller, thread } in bursts {
        let (cpu, pid, name) = (Cpu(thread), 10 + thread, Text::from(format!("task{thread}")));
        let process =
            Process { lifetime: Lifetime(pid as u64), pid: Pid(pid), name: name.clone(), cgroup: None };
        let process = log.out.process(&process);
        let thread = log.out.thread(&Thread { process, tid: Tid(pid), name });
        let (outer, leaf) = (log.location(CALLERS[caller], true), log.location(FUNCTIONS[function], false));
        let outer = log.out.stack(None, outer);
        let stack = log.out.stack(Some(outer), leaf);
        for _ in 0..samples {
            log.now.0 += 1000;
            log.out.fact(Fact::Sample(Sample {
                time: log.now,
                event,
                cpu,
                thread,
                stack,
                period,
                joined: 0,
                ended: EndedWaits::default(),
            }));
        }
    }
    log.saved()
}

/// Functions, each with some of its self cost in any unit.
type Rows = Vec<(String, f64)>;

fn shares(rows: Rows) -> [f64; 4] {
    let of = |Code(_, name, _)| rows.iter().filter(|row| row.0 == name).map(|row| row.1).sum::<f64>();
    let costs = FUNCTIONS.map(of);
    costs.map(|cost| 100.0 * cost / costs.iter().sum::<f64>())
}

/// The matches of a pattern with the groups `name` and `cost`.
fn matched(text: &str, pattern: &str) -> Rows {
    let pattern = regex_lite::Regex::new(&format!("(?m){pattern}")).unwrap();
    pattern.captures_iter(text).map(|row| (row["name"].to_owned(), row["cost"].parse().unwrap())).collect()
}

fn json_rows(text: &str, period: impl Fn(&Value) -> &Value) -> Rows {
    let table: Value = serde_json::from_str(text).unwrap();
    let row = |row: &Value| (row["symbol"].as_str().unwrap().to_owned(), period(row).as_f64().unwrap());
    table["events"][0]["rows"].as_array().unwrap().iter().map(row).collect()
}

fn firefox(text: &str) -> Rows {
    let (profile, mut rows): (Value, _) = (serde_json::from_str(text).unwrap(), Vec::new());
    for thread in profile["threads"].as_array().unwrap() {
        let at =
            |table: &str, column: &str, row: usize| thread[table][column][row].as_u64().unwrap() as usize;
        for (sample, weight) in thread["samples"]["weight"].as_array().unwrap().iter().enumerate() {
            let function =
                at("frameTable", "func", at("stackTable", "frame", at("samples", "stack", sample)));
            let name = thread["stringArray"][at("funcTable", "name", function)].as_str().unwrap();
            rows.push((name.to_owned(), weight.as_f64().unwrap()));
        }
    }
    rows
}

/// The fields of `profile.proto` that lead from a sample to its function.
mod proto {
    #[derive(prost::Message)]
    pub struct Profile {
        #[prost(message, repeated, tag = "1")]
        pub types: Vec<ValueType>,
        #[prost(message, repeated, tag = "2")]
        pub samples: Vec<Sample>,
        #[prost(message, repeated, tag = "4")]
        pub locations: Vec<Location>,
        #[prost(int64, tag = "14")]
        pub default_type: i64,
    }

    #[derive(prost::Message)]
    pub struct ValueType {
        #[prost(int64, tag = "1")]
        pub name: i64,
    }

    #[derive(prost::Message)]
    pub struct Sample {
        #[prost(uint64, repeated, tag = "1")]
        pub locations: Vec<u64>,
        #[prost(int64, repeated, tag = "2")]
        pub values: Vec<i64>,
    }

    #[derive(prost::Message)]
    pub struct Location {
        #[prost(uint64, tag = "1")]
        pub id: u64,
        #[prost(uint64, tag = "3")]
        pub address: u64,
    }
}

fn function_at(address: u64) -> String {
    let holder = FUNCTIONS.iter().chain(&CALLERS).find(|code| (code.2..code.2 + 0x100).contains(&address));
    holder.unwrap().1.to_owned()
}

/// In the column that viewers open on.
fn pprof(scratch: &Scratch) -> Rows {
    scratch.pmctop("export run.log -o out.pb.gz").ok();
    let mut bytes = Vec::new();
    let file = fs::File::open(scratch.path("out.pb.gz")).unwrap();
    flate2::read::GzDecoder::new(file).read_to_end(&mut bytes).unwrap();
    let profile = proto::Profile::decode(&bytes[..]).unwrap();
    let column = profile.types.iter().position(|kind| kind.name == profile.default_type).unwrap();
    let row = |sample: &proto::Sample| {
        let leaf = profile.locations.iter().find(|location| location.id == sample.locations[0]).unwrap();
        (function_at(leaf.address), sample.values[column] as f64)
    };
    profile.samples.iter().map(row).collect()
}

struct Gmon {
    hertz: f64,
    buckets: Rows,
    /// By caller.
    arcs: BTreeMap<String, f64>,
}

fn gmon(scratch: &Scratch) -> Gmon {
    assert_eq!(scratch.pmctop("-R run.log -qg").err, "");
    let bytes = fs::read(scratch.path("ticks/demo.gmon")).unwrap();
    let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
    let (low, end) = (number(&bytes[..8]), number(&bytes[16..20]) as usize);
    let buckets =
        (low..).step_by(4).zip(bytes[40..end].chunks(2).map(number)).filter(|(_, count)| *count > 0);
    let arc = |arc: &[u8]| (function_at(number(&arc[..8])), number(&arc[16..]) as f64);
    Gmon {
        hertz: number(&bytes[24..28]) as f64,
        buckets: buckets.map(|(address, count)| (function_at(address), count as f64)).collect(),
        arcs: bytes[end..].chunks(24).map(arc).collect(),
    }
}

fn bursts() -> impl Strategy<Value = Vec<Burst>> {
    let period = (1..1000u64, 0..8u32).prop_map(|(digits, zeros)| digits * 10u64.pow(zeros));
    let burst = (1..40u64, period, 0..4usize, 0..2usize, 0..3).prop_map(
        |(samples, period, function, caller, thread)| Burst { samples, period, function, caller, thread },
    );
    prop::collection::vec(burst, 2..12)
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn report_top_and_every_export_give_the_same_shares(
        bursts in bursts(),
        unit in prop::sample::select(&[Unit::Events, Unit::Nanoseconds]),
    ) {
        let scratch = recording(unit, &bursts);
        let cost = |burst: &Burst| (FUNCTIONS[burst.function].1.to_owned(), (burst.samples * burst.period) as f64);
        let truth = shares(bursts.iter().map(cost).collect());
        let run = |arguments| scratch.pmctop(arguments).ok();
        let texts = [
            ("report run.log --threshold 0", r"^ *(?<cost>[\d.]+) +\d+  (?<name>\w+)"),
            ("-R run.log -T -f threshold=0", r"^ *(?<cost>[\d.]+) +[\d.]+ demo +(?<name>\w+)"),
            ("analyze run.log", r"^ *(?<cost>[\d.]+)% .* (?<name>\w+)\+0x10$"),
            ("export run.log --weight period", r";(?<name>\w+) (?<cost>\d+)$"),
            ("export run.log --format svg", r#"width="(?<cost>[\d.]+)%" height="17"><title>(?<name>\w+)"#),
            ("export run.log --format perf-script", r": (?<cost>\d+) ticks:\n\t\w+ (?<name>\w+)"),
            ("-R run.log -qG -", r"^(?<cost>[\d.]+)% +\[\d+\] +(?<name>\w+)"),
            ("-R run.log -qF -", r"^fn=(?<name>\w+)\n0x\w+ \d+ (?<cost>\d+)$"),
        ];
        let mut outputs = Vec::from_iter(texts.map(|(command, pattern)| (command, matched(&run(command), pattern))));
        outputs.extend([
            ("JSON", json_rows(&run("report run.log --format json"), |row| &row["period"])),
            ("diff", json_rows(&run("diff run.log run.log --format json"), |row| &row["after"]["period"])),
            ("Firefox", firefox(&run("export run.log --format firefox"))),
            ("pprof", pprof(&scratch)),
            ("gmon", gmon(&scratch).buckets),
        ]);
        for (output, rows) in outputs {
            let shown = shares(rows);
            let agrees = shown.iter().zip(truth).all(|(shown, truth)| (shown - truth).abs() < 0.2);
            prop_assert!(agrees, "{output}: {shown:?} is not {truth:?}");
        }

        let counted = scratch.pmctop("export run.log");
        let shown = shares(matched(&counted.out, r";(?<name>\w+) (?<cost>\d+)$"));
        let agrees = shown.iter().zip(truth).all(|(shown, truth)| (shown - truth).abs() <= 1.0);
        prop_assert!(agrees || counted.err.contains("--weight period"), "{shown:?} is not {truth:?}");
    }
}

#[test]
fn outputs_that_count_samples_warn_just_when_that_misleads() {
    let skewed = recording(Unit::Events, &[burst(50, 97, 0, 0), burst(50, 3, 1, 1)]);
    let mixed = [burst(25, 97, 0, 0), burst(25, 3, 0, 0), burst(10, 97, 1, 1), burst(10, 3, 1, 1)];
    let mixed = recording(Unit::Events, &mixed);
    for command in ["export run.log", "-R run.log -m -", "-R run.log -a -", "summary -f run.log"] {
        skewed
            .pmctop(command)
            .fails(0, "the periods of ticks vary, so shares of samples are up to 47 points off");
        assert!(!mixed.pmctop(command).err.contains("periods"), "{command}");
    }
    assert_eq!(skewed.pmctop("export run.log").ok(), "task0;left;alpha 50\ntask1;right;beta 50\n");
    for command in ["export run.log --weight period", "export run.log --weight samples", "summary run.log"] {
        assert!(!skewed.pmctop(command).err.contains("periods"), "{command}");
    }
}

#[test]
fn callers_are_weighted_too_and_the_formats_name_their_unit() {
    let scratch = recording(Unit::Events, &[burst(50, 97, 0, 0), burst(50, 3, 0, 1)]);
    assert_eq!(gmon(&scratch).arcs, [("left".to_owned(), 4850.0), ("right".to_owned(), 150.0)].into());
    let profile = scratch.pmctop("export run.log --format firefox").ok();
    assert!(profile.contains("ticks (counts are events)"), "{profile}");
    require!(has("callgrind_annotate"), "callgrind_annotate is not installed");
    scratch.pmctop("-R run.log -F out").ok();
    let ran = scratch.sh("callgrind_annotate --inclusive=yes --auto=no out");
    assert!(ran.err.is_empty() && ran.out.contains("ticks_0: in events"), "{ran:?}");
    let inclusive = BTreeMap::from_iter(matched(&ran.out, r"\( ?(?<cost>[\d.]+)%\) .*:(?<name>\w+) "));
    assert_eq!([inclusive["left"], inclusive["right"]], [97.0, 3.0]);
}

#[test]
fn gmon_and_firefox_give_a_clock_s_true_seconds() {
    for periods in [[1_003_009; 2], [300_000_000; 2], [4_000_000_000; 2], [10_000, 7_000_000]] {
        let scratch =
            recording(Unit::Nanoseconds, &[burst(30, periods[0], 0, 0), burst(10, periods[1], 1, 0)]);
        let truth = (30 * periods[0] + 10 * periods[1]) as f64 / 1e9;
        let sum = |rows: Rows| rows.iter().map(|row| row.1).sum::<f64>();
        let Gmon { hertz, buckets, .. } = gmon(&scratch);
        assert_near(sum(buckets) / hertz, truth, truth / 1000.0, periods);

        let text = scratch.pmctop("export run.log --format firefox").ok();
        let interval = serde_json::from_str::<Value>(&text).unwrap()["meta"]["interval"].as_f64().unwrap();
        let milliseconds = if text.contains(r#""weightType":"tracing-ms""#) { 1.0 } else { interval };
        assert_near(sum(firefox(&text)) * milliseconds / 1000.0, truth, truth / 1000.0, periods);
    }
}

#[test]
fn gprof_shows_the_seconds_that_report_does() {
    needs!("gprof");
    let scratch = Scratch::with("split");
    scratch.pmctop("-P cpu-clock -O run.log -qg ./split 0.5").ok();
    let table = scratch.sh("gprof -bp split cpu-clock/split.gmon").ok();
    let shown = BTreeMap::from_iter(matched(&table, r"^ *[\d.]+ +[\d.]+ +(?<cost>[\d.]+) .* (?<name>\w+)$"));
    let report = scratch.pmctop("report run.log --format json").ok();
    let truth = BTreeMap::from_iter(json_rows(&report, |row| &row["period"]));
    assert_near(shown["hash_block"], truth["hash_block"] / 1e9, 0.02, &table);
}

#[test]
fn a_name_that_promises_another_format_gets_the_default_and_a_warning() {
    let scratch = recording(Unit::Events, &[burst(1, 1, 0, 0)]);
    let commands = [
        (
            "export run.log",
            "folded",
            "a.json.gz a.CSV a.html a.folded.gz",
            "a.txt a.folded json a.v2 a.json.old",
        ),
        ("report run.log", "text", "a.json A.Csv a.svg a.txt.gz", "a.txt a.out csv"),
        ("diff run.log run.log", "text", "a.json a.csv", "a.diff"),
    ];
    for (command, default, misleading, harmless) in commands {
        let expected = scratch.pmctop(command).ok();
        for name in misleading.split(' ').chain(harmless.split(' ')) {
            let warns = scratch.pmctop(&format!("{command} -o {name}")).err.contains("--format");
            assert_eq!(warns, misleading.split(' ').any(|known| known == name), "{command} -o {name}");
            assert_eq!(fs::read_to_string(scratch.path(name)).unwrap(), expected);
            assert!(
                !scratch.pmctop(&format!("{command} -o {name} --format {default}")).err.contains("--format")
            );
        }
    }
}
