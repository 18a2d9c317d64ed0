//! The exports, as the programs that they are meant for read them.

#[macro_use]
mod support;
#[path = "exports/firefox_profiler.rs"]
mod firefox_profiler;
mod made_up;
#[path = "exports/parquet.rs"]
mod parquet;
use made_up::*;
use pmctop::model::*;
use pmctop::pipeline::{Delivery, Stream, TwoPass};
use serde_json::Value;
use std::fs;
use support::*;

/// A program that `tests/exports/install` installs.
fn reader(name: &str) -> Option<std::path::PathBuf> {
    Some(std::path::Path::new("/var/tmp/pmctop-readers/bin").join(name)).filter(|path| path.exists())
}

const NO_READER: &str = "the readers of exports are not installed: run tests/exports/install";

fn pprof(scratch: &Scratch, arguments: &str) -> String {
    scratch.sh(&format!("TZ=UTC go tool pprof -symbolize=none {arguments} out.pb.gz")).ok()
}

#[test]
fn pprof_reads_60_30_10_with_lines_and_the_build_id() {
    needs!("go", "readelf");
    let scratch = recorded_split();
    scratch.pmctop("export run.log --format pprof -o out.pb.gz").ok();
    let top = pprof(&scratch, "-top -tagfocus comm=split");
    assert_split_in(&top, LEAVES, column(1));
    assert_split_in(&top, CALLERS, column(4));
    let build_id = scratch.sh("readelf -n split | grep -o 'Build ID: .*'").ok();
    assert!(top.starts_with(&format!("File: split\n{build_id}Type: cpu-clock\n")), "{top}");
    let lines = pprof(&scratch, "-top -lines -nodecount 1");
    assert!(lines.trim_end().ends_with("split.c:5"), "{lines}");
}

#[test]
fn pprof_has_all_events_mappings_inlined_frames_and_labels() {
    require!(has("go"), "go is not installed");
    let scratch = demo().saved();
    scratch.pmctop("export run.log --format pprof > out.pb.gz").ok();
    let raw = pprof(&scratch, "-raw");
    let parts = [
        "PeriodType: cpu nanoseconds\nPeriod: 1000000\nTime: 2023-11-14 22:13:20",
        "cpu-clock_samples/count cpu-clock/nanoseconds[dflt] page-faults_u_samples/count page-faults_u/count",
        "comm:[worker] pid:[10] process:[demo] thread:[11]",
        "0x401210 M=1 mix /src/mix.h:3",
        " hash_block /src/demo.c:25",
        "0x40111f M=1 index_file /src/demo.c:15",
        "1: 0x401000/0x402000/0x1000 /usr/bin/demo ab0d [FN][FL][LN][IN]",
        "/lib/libc.so.6 ab0e",
    ];
    parts.iter().for_each(|part| assert!(raw.contains(part), "no {part:?} in {raw}"));
    assert!(pprof(&scratch, "-top -sample_index page-faults_u").contains("40, 100% of 40 total"));
    assert!(pprof(&scratch, "-top -tagfocus thread=^11$").contains("3ms, 30.00% of 10ms total"));
}

/// Opens the flame graph of `run.log`, runs `steps` in it, and returns what they return.
fn in_browser(scratch: &Scratch, steps: &str) -> Value {
    let svg = scratch.pmctop("export run.log --format svg").ok();
    let script = format!(
        "<script><![CDATA[
        const frame = name => frames.find(frame => frame.name === name).node;
        const width = name => 100 * frame(name).querySelector('rect').getBoundingClientRect().width
            / frame('all').querySelector('rect').getBoundingClientRect().width;
        const find = text => {{
            part('search').value = text;
            part('search').dispatchEvent(new Event('input'));
            return part('matched').textContent;
        }};
        const answer = encodeURIComponent(JSON.stringify((() => {{ {steps} }})()));
        document.documentElement.setAttribute('data-answer', answer);
        ]]></script></svg>"
    );
    fs::write(scratch.path("out.svg"), svg.strip_suffix("</svg>\n").unwrap().to_owned() + &script).unwrap();
    let sandbox = if is_root() { "--no-sandbox" } else { "" };
    let page = scratch
        .sh(&format!(
            "chromium --headless {sandbox} --disable-gpu --disable-quic --no-first-run --disable-background-networking \
             --disable-component-update --disable-sync --user-data-dir=\"$PWD/browser\" --dump-dom \"file://$PWD/out.svg\""
        ))
        .ok();
    assert!(!page.contains("parsererror"), "{page}");
    let answer =
        page.split("data-answer=\"").nth(1).unwrap_or_else(|| panic!("{page}")).split('"').next().unwrap();
    let mut pieces = answer.split('%');
    let mut bytes = pieces.next().unwrap().as_bytes().to_vec();
    pieces.for_each(|piece| {
        bytes.extend([u8::from_str_radix(&piece[..2], 16).unwrap()].into_iter().chain(piece[2..].bytes()))
    });
    serde_json::from_slice(&bytes).unwrap()
}

#[test]
fn a_browser_draws_60_30_10_and_zooms_and_searches() {
    needs!("chromium");
    let steps = "const drawn = ['hash_block', 'parse_line', 'checksum'].map(width);
        frame('load_config').dispatchEvent(new Event('click'));
        const zoomed = ['parse_line', 'hash_block'].map(width);
        window.dispatchEvent(new KeyboardEvent('keydown', { key: 'Escape' }));
        return [...drawn, ...zoomed, width('parse_line'), parseFloat(find('^(INDEX_FILE|hash_block|verify)$').slice(9))];";
    let seen = in_browser(&recorded_split(), steps);
    for (index, expected) in [60.0, 30.0, 10.0, 100.0, 0.0, 30.0, 70.0].into_iter().enumerate() {
        assert_near(seen[index].as_f64().unwrap(), expected, 4.0, &seen);
    }
}

#[test]
fn markup_in_a_name_stays_text_in_a_browser() {
    require!(has("chromium"), "chromium is not installed");
    let steps = "return [document.querySelectorAll('script').length, find('<[u8; 2] as'), find('</text><script>a&b'), find('(1')];";
    let seen = in_browser(&awkward_names().saved(), steps);
    assert!(seen[0] == 2 && seen[2] == "Matched: 20.00%" && seen[3] == "Matched: 20.00%", "{seen}");
    assert_eq!(seen[1], "Matched: 20.00%");
}

/// The samples of a Firefox profile, found by following its tables.
fn firefox_stacks(scratch: &Scratch, arguments: &str) -> (Value, Stacks) {
    let profile: Value =
        serde_json::from_str(&scratch.pmctop(&format!("export run.log --format firefox {arguments}")).ok())
            .unwrap();
    let mut counts = std::collections::BTreeMap::<String, u64>::new();
    for thread in profile["threads"].as_array().unwrap() {
        let at = |table: &str, column: &str, row: usize| {
            thread[table][column][row].as_u64().map(|index| index as usize)
        };
        for sample in 0..thread["samples"]["length"].as_u64().unwrap() as usize {
            let stacks = std::iter::successors(at("samples", "stack", sample), |&stack| {
                at("stackTable", "prefix", stack)
            });
            let name = |stack| {
                let function = at("frameTable", "func", at("stackTable", "frame", stack)?)?;
                thread["stringArray"][at("funcTable", "name", function)?].as_str()
            };
            let mut names: Vec<_> =
                stacks.map(name).chain([thread["name"].as_str()]).map(Option::unwrap).collect();
            names.reverse();
            *counts.entry(names.join(";")).or_default() += at("samples", "weight", sample).unwrap() as u64;
        }
    }
    (profile, Stacks(counts.into_iter().collect()))
}

#[test]
fn the_firefox_profile_reads_60_30_10() {
    needs!();
    let scratch = recorded_split();
    let (_, stacks) = firefox_stacks(&scratch, "--no-inline");
    stacks.assert_split();
    assert_eq!(stacks.total(), scratch.stacks("run.log").total());
}

#[test]
fn the_firefox_profile_has_a_timeline_for_each_thread() {
    let scratch = demo().saved();
    let (profile, stacks) = firefox_stacks(&scratch, "");
    assert_eq!((stacks.total(), stacks.count(";worker;main;index_file;index_file;hash_block;mix;")), (10, 2));
    assert!(
        profile["meta"]["interval"] == 1.0 && profile["meta"]["startTime"] == 1.7e12,
        "{}",
        profile["meta"]
    );
    let worker = profile["threads"].as_array().unwrap().iter().find(|thread| thread["tid"] == "11").unwrap();
    assert!(worker["pid"] == "10" && worker["processName"] == "demo" && worker["isMainThread"] == false);
    assert_eq!(worker["samples"]["timeDeltas"], serde_json::json!([4.0, 1.0, 1.0]));
    assert_eq!(firefox_stacks(&scratch, "--event page-faults").1.0, [("demo;main;memcpy".to_owned(), 4)]);
}

#[test]
fn folded_stacks_and_flame_graphs_keep_their_layouts() {
    let scratch = demo().saved();
    let folded = ["", "--no-inline --weight period"]
        .map(|flags| scratch.pmctop(&format!("export run.log {flags}")).ok());
    assert_snapshot("exports_folded", &folded.join("\n"));
    let svg = scratch.pmctop("export run.log --format svg").ok();
    assert_snapshot("exports_svg", &svg[svg.find("<svg id=").unwrap()..svg.find("<script>").unwrap()]);
    scratch.pmctop("export run.log --format svg").fails(0, "room for one event");
}

#[test]
fn the_output_s_name_chooses_the_format() {
    let scratch = Scratch::new();
    std::fs::write(scratch.path("in"), story::log(2)).unwrap();
    for (name, format) in [
        ("a.SVG", "svg"),
        ("a.pb.gz", "pprof"),
        ("a.json", "firefox"),
        ("a.txt", "folded"),
        ("a.linux-perf.txt", "perf-script"),
        ("a.parquet", "parquet"),
    ] {
        scratch
            .sh(&format!("$PMCTOP export in -o {name} && $PMCTOP export in --format {format} | cmp - {name}"))
            .ok();
    }
}

#[test]
fn perf_script_text_keeps_its_layout_and_its_readers_rules() {
    let mut log = awkward_names();
    log.samples(1, CLOCK, 1, (11, "Thread 1"), &[MAIN, HASH]);
    log.samples(1, CLOCK, -1, (30, "x"), &[CUT, Code("/my libs/a.so", "", 0x40_1400), FAULT]);
    log.samples(1, CLOCK, 0, (40, "#1"), &[UNMAPPED]);
    log.samples(1, FAULTS, 0, (10, "demo"), &[MAIN, COPY]);
    let commands = ["", " --event page-faults", " --tid 11 --no-inline", " --pid 99"]
        .map(|flags| format!("export run.log --format perf-script{flags}"));
    assert_snapshot(
        "exports_perf_script",
        &transcript(&log.saved(), &commands.each_ref().map(|line| &**line)),
    );
}

#[test]
fn a_name_that_comes_segments_late_is_in_the_exports_that_stream() {
    let mut log = Log { names: false, ..Log::new() };
    log.samples(2, CLOCK, 0, (10, "demo"), &[MAIN, INDEX]);
    for minute in 1..=3 {
        log.now = Time(minute * 61_000_000);
        log.out.restart_if_due(log.now);
        log.samples(1, CLOCK, 0, (20, "other"), &[COPY]);
    }
    log.names = true;
    log.location(INDEX, false);
    let text = log.saved().sh("cat run.log | $PMCTOP export - --format perf-script").ok();
    assert_eq!(["index_file", "demo 10/10", "other 20/20"].map(|part| text.matches(part).count()), [2, 2, 3]);
}

/// What the flame graph, the callgrind file and the Firefox profile say that they are of.
fn titles(scratch: &Scratch, arguments: &str) -> String {
    let printed = |command: &str, pattern: &str| {
        let text = scratch.sh(&format!("TZ=UTC0 $PMCTOP {command} {arguments}")).ok();
        regex_lite::Regex::new(pattern).unwrap().captures(&text).unwrap()[1].to_owned()
    };
    let command = printed("-qF - -R", "\ncmd: (.*)");
    assert!(printed("export --format firefox", r#""product":"(.*?)""#).ends_with(&format!(" of {command}")));
    let title = printed("export --format svg", "<title>(.*?)</title>");
    assert!(title.replace("&lt;", "<").contains(&format!(" samples of {command}")), "{title}");
    command
}

#[test]
fn titles_name_the_program_and_give_its_arguments_only_when_asked() {
    needs!("perf", "callgrind_annotate");
    let scratch = Scratch::with("split");
    scratch.record("./split 0.1 'a<secret'");
    scratch.sh("perf record -q -e cpu-clock -o perf.data ./split 0.1 -a").ok();
    assert_eq!(titles(&scratch, "run.log"), "./split");
    assert_eq!(titles(&scratch, "run.log --cmdline"), "./split 0.1 a<secret");
    assert_eq!(titles(&scratch, "perf.data"), "./split");
    assert_eq!(titles(&scratch, "perf.data --cmdline"), "./split 0.1 -a");
    let listing = scratch.sh("$PMCTOP -R run.log -qF out && callgrind_annotate out").ok();
    assert!(listing.contains("Profiled target:  ./split\n"), "{listing}");

    let target = Running::start(scratch.command("./split").arg("60"));
    scratch.pmctop(&format!("-O run.log -P cpu-clock -l 0.5 -t {}", target.pid())).ok();
    assert_eq!(titles(&scratch, "run.log"), format!("split (pid {})", target.pid()));
    scratch.sh(&format!("perf record -q -e cpu-clock -o perf.data -p {} sleep 0.5", target.pid())).ok();
    assert_eq!(titles(&scratch, "perf.data"), "split during sleep");
}

#[test]
fn the_title_of_a_system_wide_recording_names_its_busiest_processes() {
    let mut log = demo();
    log.samples(5, CLOCK, 0, (30, "third"), &[MAIN]);
    log.samples(1, CLOCK, 0, (40, "idler"), &[MAIN]);
    let target = Target { program: "make".into(), ..Target::default() };
    let host =
        Host { name: "box".into(), wall_clock: Some(1_700_000_000_000_000), target, ..Host::default() };
    log.out.meta(Meta::Host(host.into()));
    let scratch = log.saved();
    assert_eq!(titles(&scratch, "run.log"), "demo, third, other and 1 more during make");
    let svg = scratch.sh("TZ=UTC0 $PMCTOP export run.log --format svg --pid 20").ok();
    let title = "<title>cpu-clock: 2 samples of other during make on box, began 2023-11-14 22:13:20 +00:00<";
    assert!(svg.contains(title), "{svg}");
}

#[test]
fn samples_keep_their_event_where_a_segment_repeats_only_that_one() {
    struct Once(Option<Vec<Record>>);
    impl Stream for Once {
        fn next(&mut self) -> pmctop::failure::Result<Option<Delivery>> {
            Ok(self.0.take().map(|records| Delivery { records, ..Delivery::default() }))
        }
    }
    let mut later = Log::new();
    later.samples(2, FAULTS, 0, (10, "demo"), &[MAIN]);
    let mut later = later.out.take();
    later
        .retain(|record| !matches!(record, Record::Meta(Meta::Event(id, _)) if id.index() == CLOCK as usize));
    let records = [demo().out.take(), vec![Record::Restart], later].concat();
    let (passes, mut counts) = (TwoPass::first(&mut Once(Some(records)), Vec::new()).unwrap(), [0, 0]);
    let count = |batch: pmctop::output::Batch| {
        batch.samples.iter().for_each(|sample| counts[sample.event.index()] += 1);
        Ok(())
    };
    passes.second(count).unwrap();
    assert_eq!(counts, [10, 6]);
}
