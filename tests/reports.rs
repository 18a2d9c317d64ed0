//! The text reports, against snapshots of made-up logs, known workloads and the tools that read them.

#[macro_use]
mod support;
mod made_up;
use made_up::*;
use pmctop::model::*;
use serde_json::Value;
use std::fs;
use support::*;

#[test]
fn the_dump_has_a_line_for_every_kind_of_record() {
    let mut log = Log::new();
    let (time, event, cpu, lifetime, tid) = (Time(0), EventId::at(0), Cpu(1), Lifetime(10), Tid(11));
    let changes = [
        ChangeKind::Found { name: "a \"b\"".into() },
        ChangeKind::Forked { parent: Pid(1) },
        ChangeKind::Executed { name: "demo".into(), previous: None },
        ChangeKind::ThreadStarted { tid, name: "demo".into() },
        ChangeKind::ThreadRenamed { tid, name: "worker".into() },
        ChangeKind::Mapped {
            start: Address(0x5000),
            end: Address(0x6000),
            offset: FileOffset(0x1000),
            path: MAIN.0.into(),
        },
        ChangeKind::Unmapped { start: Address(0x5000), end: Address(0x6000) },
        ChangeKind::Marked { value: 42 },
        ChangeKind::ThreadExited { tid },
        ChangeKind::Exited,
    ];
    changes
        .into_iter()
        .for_each(|kind| log.out.fact(Fact::Change(Change { time, lifetime, pid: Pid(10), kind }.into())));
    for kind in [LossKind::Lost(7), LossKind::Throttled(9)] {
        log.out.fact(Fact::Loss(Loss { time, event, cpu, kind }));
    }
    let own = Some(ThreadId::at(0));
    log.samples(1, CLOCK, 1, (11, "worker"), &[CUT, COPY, FAULT]);
    for (occasion, thread) in [
        (Occasion::Interval, None),
        (Occasion::Interval, own),
        (Occasion::TimeSlice, own),
        (Occasion::Exit, own),
    ] {
        let reading = Reading::new(5, 4, 3);
        log.out.fact(Fact::Count(Count { time: log.now, event, cpu, thread, occasion, reading }.into()));
    }
    // Image 1 is libc, after the marker of the cut.
    let placement = Placement {
        lifetime,
        image: ImageId::at(1),
        start: Address(0x7000),
        end: Address(0x8000),
        offset: FileOffset(0x1000),
    };
    log.out.fact(Fact::Placement(placement.into()));
    log.samples(1, CLOCK, 0, (10, "demo"), &[COPY]);
    assert_snapshot("reports_dump", &log.saved().pmctop("-R run.log").ok());
}

#[test]
fn pmcstats_reports_keep_their_layouts() {
    let scratch = demo().saved();
    let commands =
        ["-R run.log -G -", "-R run.log -G - -q -z 2 --no-merge --inline", "-R run.log -G - -q -z 1 -I -c 0"];
    assert_snapshot("reports_callgraph", &transcript(&scratch, &commands));
    assert_snapshot(
        "reports_callgrind",
        &transcript(&scratch, &["-R run.log -qF -", "-R run.log -qF - --inline -i 11"]),
    );
    assert_snapshot(
        "reports_annotate",
        &transcript(&scratch, &["-R run.log -qm -", "-R run.log -qa - --inline -c 1"]),
    );
    assert_snapshot(
        "reports_gmon",
        &(transcript(&scratch, &["-R run.log -gv"]) + &scratch.sh("wc -c */*.gmon | LC_ALL=C sort").ok()),
    );
}

#[test]
fn the_tables_keep_their_layouts() {
    let scratch = demo().saved();
    assert_snapshot(
        "reports_summary",
        &transcript(&scratch, &["summary run.log", "summary -k 1 run.log", "summary -f --threads run.log"]),
    );
    assert_snapshot(
        "reports_analyze",
        &transcript(
            &scratch,
            &["analyze run.log", "analyze -CLPs run.log", "analyze -k -p 10 --event cpu-clock run.log"],
        ),
    );
    let commands = [
        "report run.log --threshold 15",
        "report run.log --format CSV --by 'comm, pid,tid,cpu,image,symbol,address,line'",
        "report run.log --format json --by pid",
    ];
    assert_snapshot("reports_report", &transcript(&scratch, &commands));
}

#[test]
fn names_stay_text() {
    let scratch = awkward_names().saved();
    let commands = [
        "report run.log --format csv --by symbol,comm",
        "export run.log --event cpu-clock",
        "-R run.log -qg -M - -m - -F -",
    ];
    assert_snapshot("reports_names", &transcript(&scratch, &commands));
    assert_eq!(scratch.sh("find . -name '*.gmon'").ok(), "./cpu-clock/_.gmon\n");
}

#[test]
fn names_that_come_a_segment_late_reach_the_reports_of_each_sample() {
    let mut log = Log { names: false, ..Log::new() };
    log.samples(1, CLOCK, 0, (10, "demo"), &[HASH]);
    log.out.restart_if_due(Time(61_000_000));
    log.names = true;
    log.location(HASH, false);
    let scratch = log.saved();
    let expected = "0x401210 hash_block 0x401200 0x401300\n0x401210 hash_block /src/demo.c:25\n--\n";
    assert_eq!(scratch.pmctop("-R run.log -m - -a -").ok(), expected);
    assert!(scratch.pmctop("export run.log --format firefox").ok().contains("\"hash_block\""));
}

#[test]
fn no_output_harms_its_input_or_survives_a_failed_run() {
    let scratch = demo().saved();
    let log = fs::read(scratch.path("run.log")).unwrap();
    scratch.sh("ln -s run.log link; echo old > out").ok();
    let readers = ["summary", "analyze", "report", "export --format pprof", "diff run.log"]
        .map(|command| format!("{command} run.log -o"));
    for command in ["-G", "-F", "-m", "-a", "-g -M", "-o"]
        .map(|flag| format!("-R run.log {flag}"))
        .into_iter()
        .chain(readers)
    {
        scratch.pmctop(&format!("{command} link")).fails(64, "is the input");
        scratch.pmctop(&format!("{command} out --event misspelt")).fails(64, "no event 'misspelt'");
        scratch.pmctop(&format!("{command} missing/out")).fails(73, "cannot create");
    }
    scratch.pmctop("-R run.log -G out -F ./out").fails(64, "two outputs");
    scratch.pmctop("-R run.log -o out -G out").fails(64, "two outputs");
    scratch.pmctop("-O out -G out true").fails(64, "two outputs");
    scratch.pmctop("-R run.log -g -D missing").fails(73, "no directory");
    scratch.pmctop("-R run.log -e").fails(64, "--gmon");
    scratch.pmctop("summary run.log -k many").fails(64, "whole number");
    assert_eq!(scratch.sh("cat out; ls -A").ok(), "old\nlink\nout\nrun.log\n");
    assert_eq!(fs::read(scratch.path("run.log")).unwrap(), log);
}

#[test]
fn a_closed_pipe_ends_quietly_and_spares_the_other_reports() {
    let scratch = demo().saved();
    for command in ["-R run.log -m - -F out", "report run.log", "export run.log --format pprof"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = Ran::of(scratch.shell(&format!("exec \"$PMCTOP\" {command}")).stdout(writer));
        assert!(ran.status == 0 && !ran.err.contains("pmctop:"), "{command}: {ran:?}");
    }
    assert!(scratch.sh("cat out").ok().contains("fn=hash_block"));
}

#[test]
fn an_empty_profile_says_so() {
    let scratch = Log::new().saved();
    let exports = ["folded", "pprof", "svg", "firefox"].map(|format| format!("export --format {format}"));
    let others = ["-g -G a -F b -m c -a d -R", "summary -f", "analyze", "report", "diff run.log"];
    for command in exports.iter().map(String::as_str).chain(others) {
        scratch.pmctop(&format!("{command} run.log")).fails(0, "no samples");
    }
}

#[test]
fn gmon_counters_saturate_with_a_warning_unless_they_are_wide() {
    let mut log = Log::new();
    log.samples(70_000, CLOCK, 0, (10, "demo"), &[MAIN]);
    let scratch = log.saved();
    let bucket = |bytes: usize| {
        fs::read(scratch.path("cpu-clock/demo.gmon")).unwrap()[40 + 4 * bytes..][..bytes].to_vec()
    };
    scratch.pmctop("-R run.log -g").fails(0, "use -e");
    assert_eq!(bucket(2), [0xff; 2]);
    assert_eq!(scratch.pmctop("-R run.log -ge").err, "");
    assert_eq!(bucket(8), 70_000u64.to_le_bytes());
}

#[test]
fn callgrind_annotate_counts_recursion_once_and_sees_every_event() {
    require!(has("callgrind_annotate"), "callgrind_annotate is not installed");
    let scratch = demo().saved();
    scratch.pmctop("-R run.log -F out").ok();
    let table = scratch.sh("callgrind_annotate --inclusive=yes --auto=no --show-percs=no out").ok();
    let row = |name| {
        table.lines().find(|line| line.contains(name)).unwrap().split_whitespace().take(2).collect::<Vec<_>>()
    };
    assert_eq!(
        [row(":index_file"), row(":main"), row("TOTALS")],
        [["5", "0"], ["8", "4"], ["10", "4"]],
        "{table}"
    );
}

#[test]
fn events_are_listed_and_described() {
    needs!();
    let scratch = Scratch::new();
    assert!(scratch.pmctop("-L").ok().contains("\tcpu-clock\n"));
    let described = scratch.pmctop("-u CPU-Clock").ok();
    assert!(described.starts_with("cpu-clock:\t") && !described.contains("page-faults"), "{described}");
}

#[test]
fn a_live_run_gives_every_report_at_once_and_their_readers_see_60_30_10() {
    needs!("callgrind_annotate", "gprof", "objdump");
    let scratch = Scratch::with("split");
    let statistics = scratch
        .pmctop("-P cpu-clock -O run.log -G graph -F grind -g -M map -m leaves -a frames ./split 1")
        .ok();
    let read = |name| fs::read_to_string(scratch.path(name)).unwrap();
    let total = scratch.stacks("run.log").total();
    assert!(statistics.contains(&format!(" {:40} {total}\n", "#samples/total")), "{statistics}");

    assert_split_in(&scratch.sh("grep '^[0-9]' graph").ok(), LEAVES, column(0));
    assert!(read("graph").split("\n\n").nth(1).unwrap().lines().nth(1).unwrap().ends_with("index_file"));

    assert_split_in(&scratch.sh("callgrind_annotate --auto=no grind").ok(), LEAVES, column(1));
    assert_split_in(
        &scratch.sh("callgrind_annotate --auto=no --inclusive=yes grind").ok(),
        CALLERS,
        column(1),
    );
    let source = scratch.sh("callgrind_annotate --auto=yes grind | grep 'the hot line'").ok();
    assert_near(source.split(['(', '%']).nth(1).unwrap().trim().parse().unwrap(), 60.0, 4.0, &source);

    assert!(read("map").contains("/split\" => \"split.gmon\" cpu-clock/"));
    assert_split_in(&scratch.sh("gprof -bp split cpu-clock/split.gmon").ok(), LEAVES, column(0));
    assert_split_in(
        &scratch.sh("gprof -bq split cpu-clock/split.gmon | grep '^\\['").ok(),
        CALLERS,
        column(1),
    );

    let (leaves, frames) = (read("leaves"), read("frames"));
    for (name, share) in LEAVES.into_iter().zip([60.0, 30.0, 10.0]) {
        let listing = scratch.sh(&format!("objdump --disassemble={name} split")).ok();
        let rows: Vec<Vec<_>> = leaves
            .lines()
            .map(|line| line.split(' ').collect())
            .filter(|row: &Vec<_>| row[1] == name)
            .collect();
        assert_near(100.0 * rows.len() as f64 / total as f64, share, 4.0, name);
        for row in rows {
            assert!(listing.contains(&format!(" {}:\t", &row[0][2..])), "{row:?} {listing}");
            assert!(listing.contains(&format!("0{} <{name}>:", &row[2][2..])), "{row:?} {listing}");
            assert!(frames.contains(&format!("{} {name} {}:", row[0], workload("split.c").display())));
        }
    }
    assert_eq!(frames.matches("\n--").count() as u64, total);

    assert_split_in(&scratch.pmctop("analyze -CLPs run.log").ok(), LEAVES, column(0));
    assert_split_in(&scratch.pmctop("report run.log").ok(), LEAVES, column(0));
    let summary = scratch.pmctop("summary -k 1 run.log").ok();
    assert_near(
        summary.strip_prefix("cpu-clock:\n\tsplit: ").unwrap().trim().parse().unwrap(),
        1.05e9,
        0.2e9,
        &summary,
    );

    scratch.pmctop("-R run.log -G graph2 -F grind2 -m leaves2 -a frames2").ok();
    ["graph", "grind", "leaves", "frames"]
        .into_iter()
        .for_each(|name| _ = scratch.sh(&format!("cmp {name} {name}2")).ok());
}

fn diff(scratch: &Scratch, arguments: &str) -> Value {
    serde_json::from_str(&scratch.pmctop(&format!("diff --format json {arguments}")).ok()).unwrap()
}

#[test]
fn diff_matches_functions_by_name_when_they_move_and_their_file_is_renamed() {
    let scratch = Scratch::new();
    for (name, path, shift, counts) in
        [("a", "/demo-1", 0, [600, 300, 1]), ("b", "/demo-2", 0x500, [200, 310, 0])]
    {
        let mut log = Log::new();
        for (Code(_, function, start), count) in [HASH, INDEX, MAIN].into_iter().zip(counts) {
            log.samples(count, CLOCK, 0, (10, "demo"), &[Code(path, function, start + shift)]);
        }
        log.save(&scratch, name);
    }
    let commands = [
        "diff a b",
        "diff a b --sort cost --event cpu-clock --format csv",
        "diff a b --event cpu-clock --threshold 1",
    ];
    assert_snapshot("reports_diff", &transcript(&scratch, &commands));
    scratch.pmctop("diff - - < a").fails(64, "only one");
}

#[test]
fn diff_finds_what_a_rebuild_changed_and_nothing_between_two_runs() {
    needs!();
    let scratch = Scratch::with("split");
    scratch.pmctop("-O first -P cpu-clock ./split 0.95").ok();
    scratch.pmctop("-O second -P cpu-clock ./split 0.95").ok();
    scratch
        .sh("sed 's/0.060/0.010/' $WORKLOADS/split.c > fast.c && cc -O1 -I$WORKLOADS fast.c -o split")
        .ok();
    scratch.pmctop("-O rebuilt -P cpu-clock ./split 0.475").ok();
    let row = |report: &Value, name: &str| {
        report["events"][0]["rows"]
            .as_array()
            .unwrap()
            .iter()
            .find(|row| row["symbol"] == name)
            .unwrap()
            .clone()
    };
    let (same, changed) = (diff(&scratch, "first second"), diff(&scratch, "first rebuilt --sort cost"));
    for name in LEAVES {
        assert!(
            row(&same, name)["share_is_noise"] == true && row(&same, name)["cost_is_noise"] == true,
            "{same:#}"
        );
        assert_eq!(row(&changed, name)["cost_is_noise"], name != "hash_block", "{changed:#}");
    }
    let top = &changed["events"][0]["rows"][0];
    assert!(top["symbol"] == "hash_block" && top["share_is_noise"] == false);
    assert_near(top["share_change"].as_f64().unwrap(), -40.0, 5.0, top);

    scratch.pmctop("-O faults -P page-faults true").ok();
    scratch.pmctop("diff first faults").fails(65, "no sampled event in common");
}

/// The reports of other tools' recordings.
mod foreign {
    use super::*;
    use std::collections::BTreeMap;

    const CORPUS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/corpus");

    fn section_totals(callgraph: &str) -> Vec<u64> {
        let total = |line: &str| line.rsplit_once('[').unwrap().1.split(' ').next().unwrap().parse().unwrap();
        callgraph.lines().filter(|line| line.starts_with("@ ")).map(total).collect()
    }

    /// Holds for pmcstat's own output too, which shows that it is pmcstat's layout.
    fn assert_layout(callgraph: &str) {
        let layout = regex_lite::Regex::new(r"^( *)(100\.0|\d\d\.\d\d)%  (\[\d+\] +)\S").unwrap();
        assert!(callgraph.starts_with("@ ") && callgraph.ends_with("\n\n"));
        for line in callgraph.lines().filter(|line| !line.is_empty() && !line.starts_with("@ ")) {
            let parts = layout.captures(line).unwrap_or_else(|| panic!("{line:?}"));
            assert_eq!(parts[3].len(), 11 + parts[1].len(), "{line:?}");
            assert!(!parts[1].is_empty() || line.contains(" @ "), "{line:?}");
        }
    }

    #[test]
    fn the_callgraph_has_pmcstats_layout_and_totals_for_each_cpu() {
        require!(fs::exists(CORPUS).unwrap(), "there is no corpus");
        let scratch = Scratch::new();
        for name in ["freebsd12-atom", "freebsd15-atom-pf"] {
            scratch.sh(&format!("gzip -dcf '{CORPUS}'/{name}.pmclog* > log")).ok();
            let theirs = fs::read_to_string(format!("{CORPUS}/{name}.callgraph.txt")).unwrap();
            let ours = scratch.pmctop("-R log -q --no-merge -G -").ok();
            assert_layout(&theirs);
            assert_layout(&ours);
            assert_eq!(section_totals(&ours), section_totals(&theirs));
            assert_eq!(
                section_totals(&scratch.pmctop("-R log -q -G -").ok()),
                [section_totals(&theirs).iter().sum::<u64>()]
            );
        }
    }

    #[test]
    fn every_report_works_on_every_recording_and_gives_the_same_twice() {
        require!(fs::exists(CORPUS).unwrap(), "there is no corpus");
        let expected: BTreeMap<String, Value> =
            serde_json::from_slice(&fs::read(format!("{CORPUS}/expected.json")).unwrap()).unwrap();
        let scratch = Scratch::new();
        for (name, truth) in expected {
            scratch.sh(&format!("gzip -dcf '{CORPUS}/{name}' > log")).ok();
            let samples = truth["samples"].as_u64().unwrap();
            let run = |command: &str| {
                let first = scratch.pmctop(command).ok();
                assert!(first == scratch.pmctop(command).ok(), "{name}: {command} varies");
                first
            };
            assert_eq!(run("-R log").matches("\ncallchain ").count() as u64, samples, "{name}");
            assert_eq!(
                section_totals(&run("-R log -g -G - -F - -m -")).iter().sum::<u64>(),
                samples,
                "{name}"
            );
            assert_eq!(run("-R log -a -").matches("\n--").count() as u64, samples, "{name}");
            assert!(run("analyze log").contains(&format!("Number of samples: {samples}\n")), "{name}");
            assert!(!run("diff log log --format csv").contains(",false"), "{name}");
            for command in [
                "summary log",
                "export log --format pprof",
                "export log --format svg",
                "export log --format firefox",
            ] {
                assert!(!run(command).is_empty(), "{name}: {command}");
            }
        }
    }

    #[test]
    fn report_agrees_with_perf_report_on_the_same_file() {
        needs!("perf");
        let scratch = Scratch::with("split");
        scratch.sh("perf record -N -e cpu-clock:u -F 997 --sample-cpu -o perf.data ./split 1").ok();
        for (theirs, ours) in
            [("symbol", "symbol"), ("dso", "image"), ("comm", "comm"), ("cpu", "cpu"), ("pid", "tid")]
        {
            let table = scratch.sh(&format!("perf report -i perf.data --stdio -q --no-children -F sample,period,{theirs} --sort {theirs}")).ok();
            let report = scratch.report(&format!("perf.data --by {ours}"));
            let mut compared = 0;
            for words in table
                .lines()
                .map(|line| line.split_whitespace().collect::<Vec<_>>())
                .filter(|words| !words.is_empty())
            {
                let last = words[if ours == "symbol" { 3 } else { words.len() - 1 }];
                // Outside the workload, the two may choose different aliases of a function.
                if ours == "symbol" && !LEAVES.contains(&last) {
                    continue;
                }
                let key = match ours {
                    "cpu" | "tid" => Value::from(words[2].split(':').next().unwrap().parse::<i64>().unwrap()),
                    _ => Value::from(last),
                };
                let rows = report["events"][0]["rows"].as_array().unwrap();
                let row = rows
                    .iter()
                    .find(|row| row[ours] == key)
                    .unwrap_or_else(|| panic!("no {key} in {report:#}"));
                assert_eq!([row["samples"].to_string(), row["period"].to_string()], words[..2], "{key}");
                compared += 1;
            }
            assert!(compared > 0, "{table}");
        }
    }

    #[test]
    fn analyze_reads_a_tprof_file_and_ranks_by_its_first_event() {
        const PAUSE: u64 = 0xffff_ffff_80a0_1230;
        let scratch = Scratch::new();
        let sample = |ids: [u32; 4], address: u64| {
            [ids.map(u32::to_le_bytes).concat(), address.to_le_bytes().to_vec()].concat()
        };
        let (kernel, user, second) = (sample([0, 3, 1, 1], PAUSE + 2), 0x7f7f_f7e0_1234, 1 << 24);
        let samples = [
            kernel.repeat(5),
            sample([812, 812, 0, 0], user).repeat(3),
            sample([812, 812, 0, second], user).repeat(9),
        ];
        fs::write(scratch.path("tprof.out"), samples.concat()).unwrap();
        fs::write(scratch.path("symbols"), format!("{PAUSE:x} T x86_pause\n{:x} T next\n", PAUSE + 0x10))
            .unwrap();
        let table = scratch.pmctop("analyze tprof.out --kallsyms symbols").ok();
        let expected = "File: tprof.out\nNumber of samples: 17\n\n\
            percentage   nsamples event#00 event#01 pid    lwp    cpu  k address          symbol\n\
            ------------ -------- -------- -------- ------ ------ ---- - ---------------- ------\n  \
            62.500000%        5        5        0      0      3    1 1 ffffffff80a01232 x86_pause+0x2\n  \
            37.500000%        3        3        9    812    812    0 0 00007f7ff7e01234 <00007f7ff7e01234>\n";
        assert_eq!(table, expected);
        assert!(
            scratch
                .pmctop("analyze -ks tprof.out --kallsyms symbols")
                .ok()
                .ends_with(" ffffffff80a01230 x86_pause\n")
        );
        assert!(scratch.pmctop("analyze -p 812 tprof.out").ok().contains("Number of samples: 12\n"));
    }
}
