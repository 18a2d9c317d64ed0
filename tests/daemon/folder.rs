//! Rotating, the limits, and reading a folder, on made-up samples and clocks.

use crate::made_up_folder::*;
use crate::support::{Scratch, pty::Pty};
use crate::{counts, logs, samples_by};
use pmctop::folder::Limits;
use pmctop::profile::{Profile, Retention};
use pmctop::{log::LogReader, model::*, pipeline::TwoPass};
use std::{collections::BTreeMap, fs, time::Duration};

const HOUR: u64 = 3600 * SECOND;

fn symbols(scratch: &Scratch, arguments: &str) -> BTreeMap<String, u64> {
    let report = scratch.sh(&format!("TZ=UTC0 $PMCTOP report --format json {arguments}")).ok();
    samples_by(&serde_json::from_str(&report).unwrap(), "symbol")
}

fn notices(scratch: &Scratch, arguments: &str) -> String {
    scratch.sh(&format!("TZ=UTC0 $PMCTOP summary {arguments}")).err
}

/// 20:00 to 20:02 in `first`, a kill, and 20:05 to 20:06 in `second`.
fn with_a_restart() -> Scratch {
    let scratch = Scratch::new();
    Daemon::start(&scratch.path("d"), EVENING, 25, UNLIMITED).run(120, "first");
    let mut daemon = Daemon::start(&scratch.path("d"), EVENING + 300 * SECOND, 25, UNLIMITED);
    daemon.run(60, "second");
    daemon.finish();
    scratch
}

#[test]
fn a_rotated_log_has_what_came_after_its_last_sample_and_before_its_first() {
    let scratch = Scratch::new();
    let mut daemon = Daemon::start(&scratch.path("d"), EVENING, 50, UNLIMITED);
    daemon.process.cgroup = Some("/system.slice/demo.service".into());
    daemon.out.meta(NoticeKind::Fallback.notice("an early notice").into());
    daemon.run(49, "early").is_naming = true;
    daemon.sample(&[256], |_| None);
    // The answers come in the next log, and in the next segment.
    daemon.run(15, "early").name(256, "late");
    let (location, _) = daemon.location(256);
    daemon.out.lines(location, &[SourceLine { function: None, file: Some("late.c".into()), line: 7 }]);
    daemon.out.details(Lifetime(1), &Details { parent: None, cmdline: Some("demo --late".into()) });
    daemon.out.meta(NoticeKind::Names.notice("a late notice").into());
    daemon.is_naming = false;
    daemon.run(2, "early");

    let [first, second] = &logs(&scratch, "d")[..] else { panic!() };
    assert_eq!(symbols(&scratch, first), counts([("early", 1000), ("late", 1)]));
    let report = scratch.report(&format!("{first} --by line,cmdline,container"));
    assert_eq!(
        report["notices"],
        serde_json::json!(["an early notice", "a late notice"]),
        "and it is closed"
    );
    assert_eq!(samples_by(&report, "cmdline"), counts([("demo --late", 1001)]));
    assert_eq!(samples_by(&report, "container"), counts([("demo.service", 1001)]));
    assert!(report.to_string().contains("late.c"), "{report}");
    let report = scratch.report(second);
    assert_eq!(samples_by(&report, "symbol"), counts([("early", 320)]));
    assert_eq!(
        (&report["began"], &report["notices"][0]),
        (&"2026-12-27T20:00:50Z".into(), &"an early notice".into())
    );
}

#[test]
fn every_reader_takes_the_folder_as_one_recording() {
    let scratch = with_a_restart();
    let whole = counts([("first", 2400), ("second", 1200)]);
    assert_eq!(symbols(&scratch, "d"), whole);
    assert_eq!(scratch.stacks("d").total(), 3600);
    assert_eq!(
        scratch.pmctop("-R d").ok().lines().filter(|line| line.starts_with("callchain")).count(),
        3600
    );
    for (command, text) in [
        ("summary d", "demo: 180000000000"),
        ("analyze d", "2400"),
        ("diff d d", "second"),
        ("-R d -T --baseline d", "+0.0"),
    ] {
        let printed = scratch.pmctop(command).ok();
        assert!(printed.contains(text), "{command}: {printed}");
    }
    scratch.pmctop("filter d all.log").ok();
    assert_eq!(symbols(&scratch, "all.log"), whole);
    scratch.pmctop("filter d rest.log --exclude --from 60 --to 330").ok();
    assert_eq!(symbols(&scratch, "rest.log"), counts([("first", 1200), ("second", 600)]));
    let frame = scratch.pmctop("-T -R rest.log").ok();
    assert!(frame.contains("gap 270.0s  accumulate 90.0s  1.00 of 2 cores"), "{frame}");
    let text = scratch.sh("TZ=UTC0 $PMCTOP report d --from 60 --to 330").ok();
    assert!(text.contains("shown from 20:01:00 to 20:05:30"), "{text}");
    scratch.pmctop(&format!("report d -o {}", logs(&scratch, "d")[1])).fails(64, "is the input");
    scratch.sh("mkdir empty; $PMCTOP report empty").fails(65, "no daemon's log");
}

#[test]
fn a_range_reads_only_its_own_logs() {
    let scratch = with_a_restart();
    let all = logs(&scratch, "d");
    for log in [&all[0], &all[1], &all[6]] {
        fs::write(scratch.path(log), "damaged").unwrap();
    }
    for (range, truth) in [
        ("--from 20:01 --to 20:01:30", counts([("first", 600)])),
        ("--from 110 --to 20:04", counts([("first", 200)])),
        ("--from -10s", counts([("second", 200)])),
        ("--from 20:03 --to 20:04", counts([])),
    ] {
        assert_eq!(symbols(&scratch, &format!("d {range}")), truth, "{range}");
        assert!(!notices(&scratch, &format!("d {range}")).contains("damaged"), "{range}");
    }
    assert!(notices(&scratch, "d --from 20:03 --to 20:04").contains("nothing was recorded for 60.0 s"));
    let said = notices(&scratch, "d");
    assert!(said.contains(&all[6][2..]) && said.contains("for 255.0 s in 3 gaps"), "{said}");
    scratch.sh("TZ=UTC0 $PMCTOP report d --from 21:00").fails(64, "to 2026-12-27 20:06:00");
}

#[test]
fn a_gap_shows_as_one_and_is_not_idle_time() {
    let scratch = with_a_restart();
    let gap = "nothing was recorded for 180.0 s from 2026-12-27 20:02:00 to 2026-12-27 20:05:00";
    assert!(notices(&scratch, "d").starts_with(&format!("pmctop: {gap}\n")));
    scratch.pmctop("filter d all.log").ok();
    for recording in ["d", "all.log", "d --from 60 --to 200"] {
        let frame = scratch.pmctop(&format!("-T -R {recording}")).ok();
        assert!(frame.contains("1.00 of 2 cores") && frame.contains("  gap "), "{frame}");
    }
    let mut top = Pty::pmctop(&scratch, "-R d -w 5");
    let strip = top.sees_line(&["░", "replay"]);
    let width = |glyph| strip.matches(glyph).count();
    assert!(width('░') == width('█') && width('_') == 0, "{strip}");
}

#[test]
fn a_process_keeps_its_percentiles_over_a_gap_and_a_gap_is_no_dip() {
    let scratch = Scratch::new();
    let mut daemon = Daemon::start(&scratch.path("d"), EVENING, 600, UNLIMITED);
    daemon.run(30, "work").clocks.wall += 1000 * SECOND + TICK / 2;
    daemon.run(30, "work");
    daemon.finish();
    let mut top = Pty::pmctop(&scratch, "-R d");
    top.sees("accumulate 60.0s");
    top.press("nn").sees_line(&["demo", "100.0 ~1.00cpu ~1.00cpu"]);
    top.press(">").sees("no interval differs");
}

#[test]
fn a_clock_that_steps_loses_nothing_and_keeps_the_order() {
    let scratch = Scratch::new();
    let limits = Limits { keep: Duration::from_secs(600), ..UNLIMITED };
    let mut daemon = Daemon::start(&scratch.path("d"), EVENING + HOUR, 600, limits);
    daemon.run(60, "before").clocks.wall -= HOUR;
    daemon.run(60, "between").clocks.wall += 2 * HOUR;
    daemon.run(60, "after");
    daemon.finish();
    assert_eq!(symbols(&scratch, "d"), counts([("before", 1200), ("between", 1200), ("after", 1200)]));
    for (range, name) in
        [("--to 20:01", "before"), ("--from 20:01:01 --to 21:00", "between"), ("--from 22:02", "after")]
    {
        let found = symbols(&scratch, &format!("d {range}"));
        assert!(found[name] >= 1180 && found.values().sum::<u64>() <= 1220, "{range}: {found:?}");
    }
    let said = notices(&scratch, "d");
    assert!(said.contains("set back") && said.contains("nothing was recorded for 7200.0 s"), "{said}");
}

#[test]
fn one_start_with_a_clock_that_is_behind_neither_moves_nor_deletes_the_other_logs() {
    let scratch = Scratch::new();
    let limits = Limits { keep: Duration::from_secs(7200), ..UNLIMITED };
    for (wall, name) in [(EVENING, "first"), (EVENING - 9000 * HOUR, "behind"), (EVENING + HOUR, "third")] {
        let mut daemon = Daemon::start(&scratch.path("d"), wall, 25, limits);
        daemon.run(60, name);
        daemon.finish();
    }
    assert_eq!(symbols(&scratch, "d"), counts([("first", 1200), ("behind", 1200), ("third", 1200)]));
    assert_eq!(symbols(&scratch, "d --from 20:00 --to 20:01"), counts([("first", 1200)]));
    assert!(notices(&scratch, "d").contains("set back"));
}

#[test]
fn the_logs_of_two_folders_in_one_are_refused() {
    let scratch = with_a_restart();
    Daemon::start(&scratch.path("e"), EVENING + HOUR, 40, UNLIMITED).run(90, "other");
    let other = logs(&scratch, "e");
    for log in [&other[1], &other[0]] {
        scratch.sh(&format!("cp {log} d")).ok();
        scratch.pmctop("report d").fails(65, "mixes recordings");
    }
}

#[test]
fn a_restart_with_other_cpus_and_labels_changes_nothing_before_it() {
    let scratch = Scratch::new();
    Daemon::start(&scratch.path("d"), EVENING, 600, UNLIMITED).run(5, "first");
    let mut daemon = Daemon::start(&scratch.path("d"), EVENING + 5 * SECOND, 600, UNLIMITED);
    let labels = vec![("region".into(), "asia".into())];
    daemon.out.meta(Meta::Host(Host { name: "box".into(), labels, ..Host::default() }.into()));
    let clock = Event { cpus: vec![Cpu(0)], ..*event("cpu-clock", Unit::Nanoseconds) };
    daemon.out.meta(Meta::Event(EventId::at(0), clock.into()));
    daemon.run(5, "second");
    daemon.finish();
    let frame = scratch.pmctop("-T -R d").ok();
    assert!(frame.contains("1.00 of 2 cores") && notices(&scratch, "d").contains("fewer CPUs"), "{frame}");

    scratch.pmctop("filter d all.log").ok();
    let log = LogReader::new(fs::File::open(scratch.path("all.log")).unwrap());
    let (mut regions, mut profile) = (BTreeMap::new(), Profile::new(Retention::TOTAL_ONLY));
    let passes = TwoPass::first(&mut { log }, Vec::new()).unwrap();
    let count = |batch: pmctop::output::Batch| {
        for (_, region) in &batch.about.host.labels {
            *regions.entry(region.to_string()).or_default() += batch.samples.len() as u64;
        }
        Ok(())
    };
    passes.second(count).unwrap();
    assert_eq!(regions, counts([("eu,{west}", 100), ("asia", 100)]));
    let mut log = LogReader::new(fs::File::open(scratch.path("all.log")).unwrap());
    std::iter::from_fn(|| log.read().unwrap()).flatten().for_each(|record| profile.absorb(record));
    assert_eq!(profile.about().host.labels, []);
}

#[test]
fn a_second_of_one_core_is_a_spike_at_the_daemon_s_rate_and_lost_samples_are_no_dip() {
    let scratch = Scratch::new();
    let mut daemon = Daemon::start(&scratch.path("d"), EVENING, 600, UNLIMITED);
    daemon.run(20, "work").run(1, "burst").run(20, "work");
    for _ in 0..6 {
        let (time, event) = (daemon.clocks.stream, daemon.event);
        daemon.out.fact(Fact::Loss(Loss { time, event, cpu: Cpu(0), kind: LossKind::Lost(10) }));
        daemon.tick();
    }
    daemon.run(20, "work");
    daemon.finish();
    let mut top = Pty::pmctop(&scratch, "-R d");
    top.sees("replay");
    top.press(">").sees_line(&["spike at", "+1.00cpu in burst"]);
    top.press(">").sees("no other interval stands out");
}

#[test]
fn a_suspend_is_a_gap_and_ages_the_logs() {
    let scratch = Scratch::new();
    let limits = Limits { keep: Duration::from_secs(4000), ..UNLIMITED };
    let mut daemon = Daemon::start(&scratch.path("d"), EVENING, 30, limits);
    for name in ["first", "second"] {
        daemon.run(40, name).clocks.wall += HOUR;
        daemon.clocks.uptime += Duration::from_micros(HOUR);
    }
    daemon.run(10, "third");
    daemon.finish();
    let found = symbols(&scratch, "d");
    assert!(found["first"] == 200 && found["second"] == 800 && found["third"] == 200, "{found:?}");
    assert!(notices(&scratch, "d").contains("for 7200.0 s in 2 gaps"));
}

#[test]
fn runs_keep_their_own_processes_generated_code_and_events() {
    let scratch = Scratch::new();
    for (run, name) in ["one", "two"].into_iter().enumerate() {
        let mut daemon = Daemon::start(&scratch.path("d"), EVENING + run as u64 * HOUR, 600, UNLIMITED);
        if name == "two" {
            daemon.out.meta(Meta::Event(EventId::at(0), event("wall-clock", Unit::WaitingNanoseconds)));
            daemon.out.meta(Meta::Event(EventId::at(1), event("cpu-clock", Unit::Nanoseconds)));
            daemon.event = EventId::at(1);
        }
        daemon.image = Image::named(ImageKind::Jit, Mode::User, "[jit]");
        daemon.out.details(Lifetime(1), &Details { parent: None, cmdline: Some(name.into()) });
        (0..=run).for_each(|_| daemon.sample(&[4096], |_| Some(name.to_owned())));
        daemon.tick();
        daemon.finish();
    }
    let report = scratch.report("d --by symbol,cmdline");
    assert_eq!(report["events"][0]["name"], "cpu-clock");
    for key in ["symbol", "cmdline"] {
        assert_eq!(samples_by(&report, key), counts([("one", 1), ("two", 2)]));
    }
    assert!(notices(&scratch, "d --event wall-clock").contains("wall-clock was recorded for only a part"));
}

#[test]
fn the_folder_keeps_to_its_size_and_only_its_own_logs_are_deleted() {
    let scratch = Scratch::new();
    let name = |number| format!("d/pmctop-20200101T000000.000Z-1-{number}.log");
    let foreign = [name(0), name(1), name(2), "d/notes.txt".to_owned(), format!("{}.gz", name(3))];
    let [text, link, folder, notes, packed] = &foreign;
    Daemon::start(&scratch.path("other"), EVENING, 60, UNLIMITED).run(1, "other");
    let other = &logs(&scratch, "other")[0];
    scratch
        .sh(&format!(
            "mkdir -p {folder}; echo x | tee {text} {notes}; ln -s ../{other} {link}; cp {other} {packed}"
        ))
        .ok();

    const MOST: u64 = 64 << 10;
    let mut daemon = Daemon::start(&scratch.path("d"), EVENING, 600, Limits { max_bytes: MOST, ..UNLIMITED });
    let size = || -> u64 {
        let own = logs(&scratch, "d").into_iter().filter(|log| !foreign.contains(log));
        own.map(|log| scratch.path(&log).metadata().unwrap().len()).sum()
    };
    for _ in 0..900 {
        daemon.run(1, "work");
        assert!(size() <= MOST);
    }
    assert!(size() > MOST * 3 / 4);
    daemon.finish();
    assert_eq!(symbols(&scratch, "d --from -60s"), counts([("work", 1200)]));

    let limits = Limits { keep: Duration::from_secs(3600), ..UNLIMITED };
    Daemon::start(&scratch.path("d"), EVENING + 2 * HOUR, 600, limits).run(1, "new");
    assert_eq!(symbols(&scratch, "d"), counts([("new", 20)]));
    assert!(foreign.iter().chain([other]).all(|path| scratch.path(path).exists()));
}

#[test]
fn forged_names_and_times_cause_no_panic_or_hang() {
    let scratch = with_a_restart();
    let mut daemon = Daemon::start(&scratch.path("forged"), EVENING, 60, UNLIMITED);
    daemon.out.gap(Time(9)..Time(3));
    daemon.out.gap(Time(5)..Time(u64::MAX));
    daemon.out.fact(Fact::Progress(Time(u64::MAX)));
    let mut log = pmctop::log::LogWriter::new(Vec::new()).unwrap();
    log.write(&daemon.out.take()).unwrap();
    let (forged, sound) = (log.finish().unwrap(), fs::read(scratch.path(&logs(&scratch, "d")[0])).unwrap());
    for (name, bytes) in [
        ("19700101T000000.000Z-4294967295-7", &forged),
        ("99990101T000000.000Z-0-7", &sound),
        ("20261227T200000.000Z-9-35184372088830", &sound),
        ("19700101T000000.000Z-1-35184372088831", &forged),
    ] {
        fs::write(scratch.path(&format!("d/pmctop-{name}.log")), bytes).unwrap();
        for command in ["report d", "report d --from -1m", "-T -R d", "filter d all.log"] {
            let ran = scratch.sh(&format!("ulimit -t 20; $PMCTOP {command}"));
            assert!(ran.status == 0 || ran.status == 65 && ran.err.contains("mixes"), "{}", ran.err);
        }
        if scratch.pmctop("report d").status == 0 {
            let mut top = Pty::pmctop(&scratch, "-R d --memory 1");
            top.sees("replay");
            assert_eq!(top.press("nn>").press("q").exit_status(), 0);
        } else {
            fs::remove_file(scratch.path(&format!("d/pmctop-{name}.log"))).unwrap();
        }
    }
}

#[test]
fn a_saved_history_and_the_kept_log_have_their_gap() {
    let scratch = with_a_restart();
    let mut top = Pty::pmctop(&scratch, "-R d --from 118 --to 302");
    top.sees("gap 180.0s");
    top.press("w\x15saved.log\r").sees("saved 80 samples");
    for log in ["saved.log", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/logs/gap-1.2.log")] {
        let frame = scratch.pmctop(&format!("-T -R '{log}'")).ok();
        assert!(frame.contains("gap 180.0s  accumulate 4.0s  1.00 of 2 cores"), "{frame}");
    }
}
