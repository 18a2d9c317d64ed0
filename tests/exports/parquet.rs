//! Parquet files of several hosts, as DuckDB and ClickHouse read them.

use crate::made_up::*;
use crate::support::*;
use crate::{NO_READER, reader};
use pmctop::model::*;
use serde_json::{Value, json};

const MANUAL: &str = include_str!("../../docs/exports.md");
const ENGINES: [&str; 2] = ["DuckDB", "ClickHouse"];
const WALL: usize = 2;
const POD: &str = "0a1b2c3d-1111-2222-3333-444455556666";

/// A view for each of `ENGINES`, and then the queries.
fn documented() -> Vec<&'static str> {
    MANUAL.split("```sql\n").skip(1).map(|block| block.split_once(";\n```").unwrap().0).collect()
}

/// The rows of each query, for each engine. A whole number is a float too, as they differ in that.
fn ask(scratch: &Scratch, queries: &[&str]) -> [Value; 2] {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/exports/query.py");
    [0, 1].map(|engine| {
        let mut python = scratch.command(reader("python").unwrap());
        python.args([script, ENGINES[engine], documented()[engine]]).args(queries);
        floats(serde_json::from_str(&Ran::of(&mut python).ok()).unwrap())
    })
}

fn floats(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(floats).collect(),
        Value::Number(number) => json!(number.as_f64()),
        other => other,
    }
}

fn on_host(name: &str, release: &str) -> Log {
    let mut log = Log::new();
    let labels = vec![("release".into(), release.into()), ("it's".into(), "\"a\",b".into())];
    let host = Host { name: name.into(), wall_clock: Some(1_700_000_000_500_000), labels, ..Host::default() };
    log.out.meta(Meta::Host(host.into()));
    log
}

/// A service in a pod, which waits three times for a lock: for 5, 0 and 2 periods of 100 ms.
fn add_waits(log: &mut Log) {
    let (name, rate, event) = (Text::from("wall-clock"), Rate::Period(100_000_000), EventId::at(WALL));
    let unit = Unit::WaitingNanoseconds;
    let about =
        Event { name: name.clone(), requested: name, unit, rate, system_wide: true, ..Event::default() };
    log.out.meta(Meta::Event(event, about.into()));
    let cgroup = format!("/db.service/kubepods/pod{POD}/{}", "3f9a".repeat(16));
    let process =
        Process { lifetime: Lifetime(70), pid: Pid(70), name: "db".into(), cgroup: Some(cgroup.into()) };
    let process = log.out.process(&process);
    let thread = log.out.thread(&Thread { process, tid: Tid(71), name: "writer".into() });
    let marker = log.out.marker(ThreadState::Blocked(Reason::Lock).marker().unwrap());
    let locations = [log.location(MAIN, true), log.location(INDEX, true), log.location(COPY, false), marker];
    let stack = locations.into_iter().fold(None, |caller, at| Some(log.out.stack(caller, at))).unwrap();
    for (time, periods) in [(400_000, 5), (450_000, 0), (600_000, 2)] {
        let (time, period, ended) = (Time(time), periods * 100_000_000, EndedWaits::default());
        log.out.fact(Fact::Sample(Sample {
            time,
            event,
            cpu: Cpu(0),
            thread,
            stack,
            period,
            joined: 0,
            ended,
        }));
    }
}

#[test]
fn the_manual_s_queries_give_the_known_answers_over_two_hosts() {
    require!(reader("python").is_some(), "{NO_READER}");
    let scratch = Scratch::new();
    with_demo(on_host("web1", "1.0")).save(&scratch, "web1.log");
    let mut log = on_host("web2", "1.1");
    log.samples(3, CLOCK, 0, (10, "demo"), &[MAIN, INDEX, HASH]);
    log.samples(9, CLOCK, 0, (10, "demo"), &[MAIN, COPY]);
    add_waits(&mut log);
    log.save(&scratch, "web2.log");
    scratch.sh("for host in web1 web2; do $PMCTOP export $host.log -o $host.parquet || exit; done").ok();
    scratch.pmctop("export web1.log -o empty.parquet --pid 99").fails(0, "no samples pass the filters");

    scratch.pmctop("export web2.log --format perf-script --event wall-clock").fails(0, "for many periods");

    let whole_rows =
        "SELECT * FROM stacks WHERE tid = 71 OR tid = 20 AND image = '[unknown]' ORDER BY time, tid";
    for answers in ask(&scratch, &[&documented()[2..], &[whole_rows]].concat()) {
        let rows = |query: usize| answers[query].as_array().unwrap();
        for row in [json!(["mix", "demo", 0.009, 2.0]), json!(["memcpy", "libc.so.6", 0.009, 1.0])] {
            assert!(rows(0)[..2].contains(&row), "{answers}");
        }
        assert_eq!(answers[1], json!([["1.0", 50.0], ["1.1", 25.0]]));
        let timed = |row: &Value| {
            let (time, rest) = row.as_array().unwrap().split_first().unwrap();
            (time.as_str().unwrap()[..19].replace('T', " "), Value::from(rest))
        };
        let wait = json!(["web2", "db.service", "index_file", "lock", 0.7]);
        assert_eq!(Vec::from_iter(rows(2).iter().map(timed)), [("2023-11-14 22:13:00".to_owned(), wait)]);

        let labels = |release| json!({"release": release, "it's": "\"a\",b"});
        let unknown = json!([
            "web1",
            "cpu-clock",
            "nanoseconds",
            20,
            20,
            "other",
            "other",
            null,
            null,
            null,
            null,
            "running",
            null,
            "[unknown]",
            "[unknown]",
            null,
            null,
            null,
            ["[unknown]"],
            1,
            1e6,
            labels("1.0")
        ]);
        let cgroup = format!("/db.service/kubepods/pod{POD}/{}", "3f9a".repeat(16));
        let wait = |periods: u64| {
            json!([
                "web2",
                "wall-clock",
                "nanoseconds",
                70,
                71,
                "db",
                "writer",
                cgroup,
                "3f9a3f9a3f9a",
                POD,
                "db.service",
                "blocked",
                "lock",
                "index_file",
                "demo",
                "ab0d",
                "/src/demo.c",
                15,
                ["[blocked: lock]", "memcpy", "index_file", "main"],
                periods,
                periods * 100_000_000,
                labels("1.1")
            ])
        };
        let expected = [(20, unknown), (20, wait(5)), (21, wait(2))];
        let expected = expected.map(|(second, row)| (format!("2023-11-14 22:13:{second}"), floats(row)));
        assert_eq!(Vec::from_iter(rows(3).iter().map(timed)), expected);
    }
}

/// More rows than a row group holds, in several segments.
fn long_log() -> Log {
    let mut log = on_host("long", "2");
    for index in 0..140_000 {
        log.out.restart_if_due(log.now);
        let leaf = [HASH, COPY, FAULT][index % 3];
        log.samples(1, CLOCK, 0, (100 + index as i32 % 1009, "busy"), &[MAIN, leaf]);
    }
    log
}

#[test]
fn totals_and_functions_over_several_hosts_are_those_of_report() {
    needs!("perf");
    require!(reader("python").is_some(), "{NO_READER}");
    let scratch = Scratch::with("split");
    scratch.pmctop("-O live.log --wall -d -P cpu-clock -P page-faults sh -c './split 0.3; sleep 0.3'").ok();
    scratch.sh("perf record -q -g -e cpu-clock -o perf.log ./split 0.2").ok();
    long_log().save(&scratch, "long.log");
    awkward_names().save(&scratch, "awkward.log");
    let mut expected = std::collections::BTreeMap::<_, [f64; 2]>::new();
    for name in ["live", "perf", "long", "awkward"] {
        let exported = scratch.pmctop(&format!("export {name}.log -o {name}.parquet"));
        assert_eq!((exported.status, exported.err.contains("count from 1970")), (0, name == "perf"));
        let report = scratch.report(&format!("{name}.log --inline --by symbol,state"));
        for event in report["events"].as_array().unwrap() {
            for row in event["rows"].as_array().unwrap() {
                let sums = expected.entry(json!([event["name"], row["symbol"], row["state"]]).to_string());
                let sums = sums.or_default();
                *sums =
                    [sums[0] + row["samples"].as_f64().unwrap(), sums[1] + row["period"].as_f64().unwrap()];
            }
        }
    }
    for key in [r#"["cpu-clock","hash_block","running"]"#, r#"["wall-clock","hash_block","running"]"#] {
        assert!(expected.contains_key(key), "{expected:?}");
    }
    let query = "SELECT event, function, state, sum(samples), sum(period) FROM stacks GROUP BY 1, 2, 3";
    for answers in ask(&scratch, &[query]) {
        let row = |row: &Value| {
            (json!([row[0], row[1], row[2]]).to_string(), [3, 4].map(|at| row[at].as_f64().unwrap()))
        };
        assert_eq!(
            std::collections::BTreeMap::from_iter(answers[0].as_array().unwrap().iter().map(row)),
            expected
        );
    }
}

#[test]
fn a_daemon_s_folder_has_the_same_totals_in_the_engines() {
    needs_root!("cc");
    require!(reader("python").is_some(), "{NO_READER}");
    let scratch = Scratch::with("split");
    let _busy = Running::start(&mut scratch.shell("exec ./split 3"));
    scratch.sh("for run in 1 2; do $PMCTOP daemon --dir d --freq 99 --rotate 1s -l 1.2 || exit; done").ok();
    scratch.pmctop("export d -o all.parquet").ok();
    let event = &scratch.report("d")["events"][0];
    assert!(event["samples"].as_u64() > Some(50), "{event}");
    for answers in ask(&scratch, &["SELECT sum(samples), sum(period) FROM stacks"]) {
        assert_eq!(answers, floats(json!([[[event["samples"], event["period"]]]])));
    }
}
