//! Finding the process: command lines, parents, resident memory and groups, live and on the screen.

#[macro_use]
mod support;
use crossterm::event::KeyCode;
use pmctop::log::LogReader;
use pmctop::model::*;
use pmctop::profile::{Profile, Retention, Span};
use pmctop::query::Engine;
use pmctop::ui::{self, Effect, Input, Run, Settings, State};
use ratatui::layout::Size;
use std::{collections::BTreeSet, fs, time::Duration};
use support::{story::Story, *};

const NARROW: Size = Size::new(80, 24);
const MIB: u64 = 1 << 20;
const RETENTION: Retention = Retention {
    interval: Duration::from_secs(1),
    history: Duration::from_secs(600),
    budget_bytes: 256 << 20,
};

fn records(log: &[u8]) -> Vec<Record> {
    let mut reader = LogReader::new(log);
    std::iter::from_fn(|| reader.read().unwrap()).flatten().collect()
}

fn load(log: &[u8], retention: Retention) -> Profile {
    let mut profile = Profile::new(retention);
    records(log).into_iter().for_each(|record| profile.absorb(record));
    profile
}

fn recorded(arguments: &str) -> Profile {
    let scratch = Scratch::with("commands");
    scratch.record(arguments);
    load(&fs::read(scratch.path("run.log")).unwrap(), RETENTION)
}

/// The processes that were sampled in a function.
fn running<'a>(profile: &'a Profile, function: &str) -> HashSet<&'a Process> {
    let (tables, tally) = (profile.tables(), profile.tally(&Span::Total));
    let is_it =
        |at| tables.function_at(at).is_some_and(|id| tables.functions[id].name.as_deref() == Some(function));
    let cells = tally.costs.iter().map(|&(id, _)| profile.cell(id));
    cells
        .filter(|cell| tables.walk(cell.stack).any(is_it))
        .map(|cell| tables.process_of(cell.thread))
        .collect()
}

fn cmdlines<'a>(profile: &'a Profile, function: &str) -> Vec<Option<&'a str>> {
    let cmdline = |process| profile.tables().cmdline_of(process).map(|line| &**line);
    Vec::from_iter(BTreeSet::from_iter(running(profile, function).into_iter().map(cmdline)))
}

#[test]
fn a_process_never_gets_the_command_line_of_the_program_that_it_becomes() {
    needs!();
    let profile = recorded("sh -c 'for n in 1 2 3; do ./commands exec 0.005 before; done'");
    let before = cmdlines(&profile, "first");
    assert!(!before.is_empty() && before.iter().flatten().all(|line| line.ends_with("before")), "{before:?}");
    assert_eq!(cmdlines(&profile, "second"), [Some("./commands spin 0.4 after")]);
    for process in running(&profile, "second") {
        assert_eq!(&*profile.tables().details_of(process.lifetime).unwrap().parent.as_ref().unwrap().1, "sh");
    }
}

#[test]
fn a_short_fork_has_its_parent_s_command_line() {
    needs!();
    assert_eq!(cmdlines(&recorded("./commands fork 0.004"), "second"), [Some("./commands fork 0.004")]);
}

#[test]
fn a_rewritten_title_replaces_the_command_line() {
    needs!();
    assert_eq!(cmdlines(&recorded("./commands title 0.9"), "second"), [Some("commands: idle")]);
}

#[test]
fn a_long_command_line_is_cut_and_escaped() {
    needs!();
    let profile = recorded("./commands spin 0.1 \"$(printf '\\033[2J')\" $(seq 5000)");
    let [Some(line)] = cmdlines(&profile, "second")[..] else { panic!() };
    assert!(
        line.starts_with("./commands spin 0.1 \\x1b[2J 1 2") && line.ends_with('…') && line.len() <= 4096
    );
}

#[test]
fn growth_is_recorded_also_without_command_lines() {
    needs!();
    let profile = recorded("--no-cmdline ./commands grow 0.9");
    assert_eq!(cmdlines(&profile, "second"), [None]);
    let lifetime = running(&profile, "second").iter().next().unwrap().lifetime;
    let memory = profile.memory(lifetime, &profile.tally(&Span::Total)).unwrap();
    assert_near(memory.bytes as f64 / MIB as f64, 66.0, 3.0, memory);
    assert_near(memory.change.unwrap() as f64 / MIB as f64, 64.0, 2.0, memory);
}

#[test]
fn a_log_says_what_was_launched_and_has_its_arguments_only_with_command_lines() {
    needs!();
    let scratch = Scratch::with("split");
    let target = |line: &str| {
        scratch.pmctop(line).ok();
        let log = fs::read(scratch.path("out.log")).unwrap();
        let Target { program, arguments, .. } = load(&log, RETENTION).about().host.target.clone();
        assert_eq!(format!("{:?}", records(&log)).contains("a-secret"), !arguments.is_empty(), "{line}");
        format!("{program}|{arguments}")
    };
    assert_eq!(target("-O out.log --no-cmdline -P cpu-clock ./split 0.1 a-secret"), "./split|");
    assert_eq!(target("-O out.log -P cpu-clock ./split 0.1 a-secret"), "./split|0.1 a-secret");
    fs::rename(scratch.path("out.log"), scratch.path("all.log")).unwrap();
    assert_eq!(target("filter all.log out.log"), "./split|0.1 a-secret");
    assert_eq!(target("filter all.log out.log --no-cmdline"), "./split|");
    assert_eq!(target("filter all.log out.log --exclude --comm split"), "|");
}

/// `Story` has the stacks. This has the processes, each with a sample of `millis`.
fn run(story: &mut Story, time: Time, pid: i32, (cmdline, cgroup): (&str, &str), millis: u64) {
    let out = &mut story.out;
    out.restart_if_due(time);
    let (lifetime, name) = (Lifetime(pid as u64), cmdline.split([' ', ':']).next().unwrap());
    let name = Text::from(name.rsplit('/').next().unwrap());
    let process =
        out.process(&Process { lifetime, pid: Pid(pid), name: name.clone(), cgroup: Some(cgroup.into()) });
    out.details(
        lifetime,
        &Details { parent: Some((Pid(1), "systemd".into())), cmdline: Some(cmdline.into()) },
    );
    let (thread, location) = (out.thread(&Thread { process, tid: Tid(pid), name }), out.marker("[work]"));
    let (stack, event, period) = (out.stack(None, location), EventId::at(0), millis * 1_000_000);
    out.fact(Fact::Sample(Sample {
        time,
        event,
        cpu: Cpu(0),
        thread,
        stack,
        period,
        joined: 0,
        ended: Default::default(),
    }));
}

/// Ten seconds of four workers in a container, one of which leaks, a database, and a build from 5 s on.
fn machine() -> Vec<u8> {
    let (mut story, container) = (Story::new(2, &["cpu-clock"]), "3f9a".repeat(16));
    let container = format!("/system.slice/docker-{container}.scope");
    for second in 0..10 {
        let time = Time(second * 1_000_000 + 800_000);
        for shard in 1..=4 {
            let line = format!(
                "/usr/bin/python3 -m shop.worker --config /etc/shop/production.toml --shard {shard} -v"
            );
            run(&mut story, time, 100 + shard as i32, (&line, &container), 50 * shard);
            let bytes = (40 + if shard == 3 { 12 * second } else { 0 }) * MIB;
            story.out.resident(Lifetime(100 + shard), Resident { time, bytes });
        }
        run(&mut story, time, 200, ("postgres: checkpointer", "/system.slice/postgresql.service"), 120);
        story.out.resident(Lifetime(200), Resident { time, bytes: (2048 - second) * MIB });
        for pid in (0..180).map(|n| 1000 + 180 * second as i32 + n).filter(|_| second >= 5) {
            run(
                &mut story,
                time,
                pid,
                (&format!("/usr/lib/gcc/cc1 -quiet -O2 -I include src/unit{pid}.c"), "/build"),
                4,
            );
            story.out.resident(Lifetime(pid as u64), Resident { time, bytes: 30 * MIB });
            story.exit(time, pid);
        }
    }
    story.log(Time(10_000_000))
}

/// The screen after some keys, in the processes view of the whole recording.
fn screen_against(log: &[u8], baseline: Option<&Profile>, size: Size, keys: &str) -> String {
    let (mut profile, mut engine) = (load(log, RETENTION), Engine::default());
    let settings = Settings { accumulate: true, baseline: baseline.is_some(), ..Settings::default() };
    let mut state = State::new(settings, Run::Live, size);
    state.learn_events(profile.about());
    let mut answer = engine.answer(&profile, baseline, &state.query());
    for key in "nn".chars().chain(keys.chars()) {
        let key = if key == '\r' { KeyCode::Enter } else { KeyCode::Char(key) };
        for effect in state.update(Input::Key(key.into()), &answer) {
            if let Effect::Pin(pin, span) = effect {
                profile.pin(pin, &span);
            }
        }
        answer = engine.answer(&profile, baseline, &state.query());
        state.settle(&answer);
    }
    let line = |cells: &[ratatui::buffer::Cell]| {
        format!("|{}", String::from_iter(cells.iter().map(|cell| cell.symbol()))).trim_end().to_owned() + "\n"
    };
    ui::draw(&state, &answer).content.chunks(size.width.into()).map(line).collect()
}

fn screen(log: &[u8], keys: &str) -> String {
    screen_against(log, None, NARROW, keys)
}

#[track_caller]
fn assert_row(screen: &str, words: &[&str]) {
    let has_all = |line: &str| words.iter().all(|word| line.split([' ', '|']).any(|other| other == *word));
    assert!(screen.lines().any(has_all), "{words:?}\n{screen}");
}

#[test]
fn the_kept_log_still_has_its_details_and_memory() {
    let kept =
        screen(&fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/logs/processes-1.1.log")).unwrap(), "");
    assert_row(&kept, &["103", "shop.worker", "148M", "+108M"]);
    assert_row(&kept, &["parent", "1", "(systemd)"]);
}

#[test]
fn keys_are_quick_among_thousands_of_processes() {
    let (mut story, flags) = (Story::new(1, &["cpu-clock"]), " -I include/dir".repeat(40));
    (1..=5000).for_each(|pid| run(&mut story, Time(1), pid, (&format!("cc1{flags} {pid}.c"), "/a.scope"), 1));
    let (log, keys, start) = (story.log(Time(1_000_000)), "oo\rjjG/4999.c\r", std::time::Instant::now());
    assert_row(&screen(&log, keys), &["4999", "4999.c"]);
    assert!(start.elapsed() < Duration::from_millis(200) * keys.len() as u32, "{:?}", start.elapsed());
}

#[test]
fn the_view_narrow_and_wide() {
    let log = machine();
    for (name, keys) in [("all", "j"), ("by_name", "o"), ("by_container", "oo"), ("members", "oj\r")] {
        let text = [NARROW, Size::new(150, 24)].map(|size| screen_against(&log, None, size, keys)).join("\n");
        insta::with_settings!({ snapshot_path => "../snapshots", omit_expression => true }, { insta::assert_snapshot!(name, text) });
    }
}

#[test]
fn a_search_looks_through_command_lines_and_cgroups() {
    let log = machine();
    let found = screen(&log, "/Production.toml --shard 2\r");
    assert_row(&found, &["102", "python3"]);
    assert!(!found.contains(" 103 "), "{found}");
    assert_row(&screen(&log, "/unit2500\r"), &["2500", "cc1"]);
    assert_row(&screen(&log, "/postgresql.s\r"), &["200", "checkpointer"]);
}

#[test]
fn a_group_can_be_narrowed_to_and_has_a_change_from_the_baseline() {
    let log = machine();
    let narrowed = screen(&log, "ooto");
    assert_row(&narrowed, &["104", "40.0"]);
    assert!(!narrowed.contains("postgres"), "{narrowed}");
    let changed = screen(&log, "ocd[[[[[[b]]]]]]");
    assert_row(&changed, &["+53.7~", "+0.72cpu~", "180", "cc1"]);
    assert_row(&changed, &["-43.3~", "+0.00cpu~", "4", "python3"]);
}

#[test]
fn another_recording_s_processes_are_paired_by_command_line() {
    let log = |workers: [(&str, u64); 2]| {
        let mut story = Story::new(1, &["cpu-clock"]);
        for (pid, (line, millis)) in (1..).zip(workers) {
            run(&mut story, Time(1), pid, (line, "/"), millis);
        }
        story.log(Time(1_000_000))
    };
    let before = load(&log([("py b", 80), ("py a", 20)]), RETENTION);
    assert_row(
        &screen_against(&log([("py a", 30), ("py b", 70)]), Some(&before), NARROW, ""),
        &["+10.0~", "+10.0ms~", "py", "a"],
    );
}

#[test]
fn a_saved_range_and_an_excerpt_keep_command_lines_and_memory() {
    let (scratch, log) = (Scratch::new(), machine());
    fs::write(scratch.path("all.log"), &log).unwrap();
    let filtered = |flags: &str| {
        scratch.pmctop(&format!("filter all.log part.log {flags}")).ok();
        fs::read(scratch.path("part.log")).unwrap()
    };
    let (saved, _) = pmctop::pipeline::save_history(&load(&log, RETENTION).copy_history(&(2..=4))).unwrap();
    let excerpt = filtered("--container 3F9A --from 2 --to 5");
    for part in [&saved, &excerpt] {
        assert_row(&screen(part, ""), &["103", "--shard", "3", "88.0M", "+36.0M"]);
    }
    let has = |log: &[u8], text| format!("{:?}", records(log)).contains(text);
    assert!(!has(&excerpt, "postgres") && !has(&filtered("--exclude --cgroup system.slice"), "shard"));
    let stripped = filtered("--no-cmdline");
    assert!(has(&log, "shard") && !has(&stripped, "shard"));
    assert_row(&screen(&stripped, ""), &["103", "148M", "+108M"]);
}

#[test]
fn a_reader_says_when_an_id_fits_two_containers() {
    let (scratch, mut story) = (Scratch::new(), Story::new(2, &["cpu-clock"]));
    for (pid, id) in [(1, "3f9a"), (2, "3f9a"), (3, "3f00")] {
        run(&mut story, Time(1), pid, ("app", &format!("/docker/{}", id.repeat(16))), 1);
    }
    fs::write(scratch.path("run.log"), story.log(Time(2))).unwrap();
    let notices = |id| scratch.report(&format!("run.log --container {id}"))["notices"].to_string();
    assert!(notices("3f").contains("fits both 3f9a3f9a3f9a and 3f003f003f00"));
    assert_eq!(notices("3f9"), "[]");
}

#[test]
fn a_report_groups_by_command_line_cgroup_and_container() {
    let scratch = Scratch::new();
    fs::write(scratch.path("all.log"), machine()).unwrap();
    let rows = |key: &str| scratch.sh(&format!("\"$PMCTOP\" report all.log --format csv --by {key}")).ok();
    let has = |table: &str, end: &str| assert!(table.lines().any(|row| row.ends_with(end)), "{end}\n{table}");
    let containers = rows("container");
    has(&containers, ",3f9a3f9a3f9a,40,5000000000");
    has(&containers, ",postgresql.service,10,1200000000");
    has(&containers, ",/build,900,3600000000");
    has(&rows("cgroup"), ",/system.slice/postgresql.service,10,1200000000");
    has(&rows("cmdline"), " --shard 3 -v,10,1500000000");
}

#[test]
fn exports_leave_command_lines_out() {
    let scratch = Scratch::new();
    fs::write(scratch.path("all.log"), machine()).unwrap();
    for command in [
        "-R",
        "report",
        "export --format folded",
        "export --format firefox",
        "export --format svg",
        "export --format perf-script",
    ] {
        let text = scratch.sh(&format!("\"$PMCTOP\" {command} all.log | gzip -dcf")).ok();
        assert!(!text.is_empty() && !text.contains("shard"), "{command}");
    }
}

#[test]
fn readings_and_command_lines_stay_within_the_budget_and_folded_processes_keep_their_unit() {
    let (mut story, long) = (Story::new(1, &["cpu-clock"]), "x".repeat(4000));
    for second in 0..3000 {
        let (time, pid) = (Time(second * 1_000_000), 10 + second as i32);
        run(&mut story, time, 1, (&format!("db: query {second} {long}"), "/db.service"), 1);
        story.out.resident(Lifetime(1), Resident { time, bytes: (1 + second) * MIB });
        run(&mut story, time, pid, (&format!("job {pid} {long}"), "/cron.service"), 1);
        story.exit(time, pid);
    }
    let profile = load(&story.log(Time(3_000_000_000)), Retention { budget_bytes: 2 << 20, ..RETENTION });
    assert!(profile.bytes() <= 2 << 20, "{}", profile.bytes());
    let memory = profile.memory(Lifetime(1), &profile.tally(&Span::Total)).unwrap();
    assert_eq!((memory.bytes, memory.change), (3000 * MIB, Some(2999 * MIB as i64)));
    let folded = profile.tables().processes.iter().find(|(_, process)| process.lifetime == Lifetime::NONE);
    assert_eq!(folded.unwrap().1.cgroup.as_deref(), Some("/cron.service"));
}
