//! Other tools' recordings: real ones with known answers, fresh ones by perf, and made-up ones.

#[macro_use]
mod support;
#[path = "logs/made_up.rs"]
mod made_up;

use made_up::{Hwpmc, tprof};
use serde_json::Value;
use std::collections::BTreeMap;
use std::{fs, path::Path};
use support::*;

const CORPUS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/corpus");

fn events(report: &Value) -> impl Iterator<Item = &Value> {
    report["events"].as_array().unwrap().iter().filter(|event| event["samples"] != 0)
}

/// The samples of all events, by the value of one key.
fn counts(report: &Value, key: &str) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for row in events(report).flat_map(|event| event["rows"].as_array().unwrap()) {
        let value = row[key].as_str().map_or(row[key].to_string(), str::to_owned);
        *counts.entry(value).or_default() += row["samples"].as_u64().unwrap();
    }
    counts
}

#[test]
fn the_corpus_reads_as_its_own_tools_read_it_from_a_file_a_pipe_and_a_filtered_copy() {
    require!(Path::new(CORPUS).exists(), "there is no corpus at {CORPUS}");
    let expected: Value =
        serde_json::from_slice(&fs::read(format!("{CORPUS}/expected.json")).unwrap()).unwrap();
    let mut wrong = Vec::new();
    for (name, expected) in expected.as_object().unwrap() {
        let scratch = Scratch::new();
        scratch.sh(&format!("gzip -dcf '{CORPUS}/{name}' > in")).ok();
        let report = scratch.report("in --by comm,image");
        let totals =
            |of| events(of).map(|event| format!("{} {}", event["samples"], event["period"])).collect();
        let (ours, theirs): (Vec<_>, Vec<_>) = (totals(&report), totals(expected));
        if ours.iter().any(|event| !theirs.contains(event)) || ours.len() != theirs.len() {
            wrong.push(format!("{name}: {ours:?}, not {theirs:?}"));
        }
        for (key, their_key) in [("comm", "comm"), ("image", "dso")] {
            let counts = counts(&report, key);
            for (value, count) in expected[their_key].as_object().unwrap() {
                let ours = counts.get(&value.replace(".kallsyms", "")).copied();
                if ours != count.as_u64() {
                    wrong.push(format!("{name}: {value} has {ours:?}, not {count}"));
                }
            }
        }
        for feed in ["cat in", "$PMCTOP filter in -"] {
            let line = format!("{feed} | $PMCTOP report - --format json --by comm,image");
            let other: Value = serde_json::from_str(&scratch.sh(&line).ok()).unwrap();
            assert_eq!(other["events"], report["events"], "{name}: {feed}");
        }
        let end_notice = ["damaged", "missing:", "out of order"];
        assert!(
            !end_notice.iter().any(|word| report["notices"].to_string().contains(word)),
            "{name}: {report}"
        );
        let named = counts(&scratch.report("in"), "symbol").into_keys();
        let named: Vec<_> = named.filter(|name| !name.contains("0x") && !name.starts_with('[')).collect();
        assert!(named.iter().all(|name| name == "null"), "{name} got this machine's names: {named:?}");
    }
    assert_eq!(wrong, [""; 0]);
}

fn with_split() -> Scratch {
    let scratch = Scratch::new();
    scratch.build("split", "split", "-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer");
    scratch
}

fn perf(scratch: &Scratch, arguments: &str) -> String {
    scratch.sh(&format!("HOME=$PWD perf {arguments}")).ok()
}

#[test]
fn fresh_recordings_give_perf_s_counts_and_functions() {
    needs!("perf");
    let scratch = with_split();
    for flags in [
        "-g -o in",
        "--call-graph dwarf -o in",
        "-g -z -o in",
        "-g -o - > in",
        "--call-graph dwarf -z -o - > in",
        "-g -e task-clock -e page-faults -o in",
        "-g -e '{task-clock,page-faults}:S' -o in",
        "-g --threads -o in",
        "-g --threads -z -o in",
    ] {
        scratch.sh("rm -rf in").ok();
        perf(&scratch, &format!("record -F 997 -e cpu-clock {flags} -- ./split 0.2"));
        let input = if flags.contains("-o -") { "- < in" } else { "in" };
        let script = perf(&scratch, &format!("script -G -F ip,sym -i {input}"));
        let ours = counts(&scratch.report("in"), "symbol");
        assert_eq!(ours.values().sum::<u64>(), script.lines().count() as u64, "{flags}");
        for function in ["hash_block", "parse_line", "checksum"] {
            let theirs = script.lines().filter(|line| line.ends_with(function)).count() as u64;
            assert_eq!(ours.get(function), Some(&theirs), "{flags}: {function}");
        }
        scratch.stacks("in --no-inline").assert_share(";main;index_file;hash_block;", 45.0..=70.0);
    }
}

#[test]
fn tracepoints_are_read_from_a_pipe_with_the_running_kernel_s_names() {
    needs_root!("perf", "unshare");
    let scratch = Scratch::new();
    let record = "perf record -g -e sched:sched_switch -o - -- sh -c 'sleep 0.01; sleep 0.01' > in";
    scratch.with_tracefs(&format!("HOME=$PWD {record}")).ok();
    let report = scratch.report("in");
    assert_eq!(report["events"][0]["name"], "sched:sched_switch");
    assert_eq!(report["events"][0]["samples"], perf(&scratch, "script -G -F tid -i - < in").lines().count());
    assert!(scratch.stacks("in").count("nanosleep") >= 2);
}

#[test]
fn what_a_killed_perf_left_is_read_with_names() {
    needs!("perf");
    let scratch = with_split();
    let line = "exec perf record -F 997 -e cpu-clock --call-graph dwarf,4096 -m 32 -o in -- ./split 30";
    let recorder = Running::start(&mut scratch.shell(line));
    wait_until("perf has written", || {
        fs::metadata(scratch.path("in")).is_ok_and(|file| file.len() > 2 << 20)
    });
    drop(recorder);
    assert!(scratch.report("in")["notices"].to_string().contains("anything after"));
    scratch.stacks("in --no-inline").assert_share(";main;index_file;hash_block;", 45.0..=75.0);
}

#[test]
fn a_rebuilt_binary_gives_no_names_until_a_sysroot_has_the_old_one() {
    needs!("perf");
    let scratch = with_split();
    perf(&scratch, "record -N -F 997 -e cpu-clock -o in -- ./split 0.2");
    scratch.sh("mkdir -p root$PWD && mv split root$PWD").ok();
    scratch.build("split", "split", "-O1");
    scratch.stacks("in").assert_none("hash_block");
    assert!(scratch.report("in")["notices"].to_string().contains("--sysroot"));
    scratch.stacks("in --sysroot root").assert_share("hash_block", 45.0..=70.0);
}

fn address_of(scratch: &Scratch, file: &str, symbol: &str) -> u64 {
    let list = scratch.sh(&format!("nm {file}")).ok();
    let line = list.lines().find(|line| line.ends_with(&format!(" {symbol}"))).unwrap();
    u64::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap()
}

#[test]
fn hwpmc_logs_of_every_abi_are_named_from_a_sysroot() {
    const KERNEL: u64 = 0xffff_ffff_8020_0000;
    const MODULE: u64 = 0xffff_ffff_8290_0000;
    let scratch = Scratch::new();
    scratch.sh("mkdir -p root/bin root/boot/kernel").ok();
    scratch.build("split", "root/bin/demo", "-no-pie");
    scratch.build("split", "root/boot/kernel/kernel", "-pie");
    scratch.build("split", "root/boot/kernel/pf.ko", "-c");
    let at = |file, symbol| address_of(&scratch, &format!("root/{file}"), symbol) + 1;
    let user = [at("bin/demo", "hash_block"), at("bin/demo", "main")];
    let (module, kernel) = (at("boot/kernel/pf.ko", "checksum"), at("boot/kernel/kernel", "verify"));
    for major in [3, 9, 10] {
        let mut log = Hwpmc::new(major, true);
        log.map(-1, KERNEL, if major == 10 { "/boot/kernel/kernel" } else { "kernel" });
        log.map(-1, MODULE, "pf.ko");
        log.exec(7, "/bin/demo");
        log.fork(7, 8);
        log.sample(8, true, &user);
        log.sample(7, false, &[MODULE + module, KERNEL + kernel, user[1]]);
        fs::write(scratch.path("in"), &log.bytes).unwrap();
        let stacks = scratch.stacks("in --sysroot root");
        let found =
            [";demo;main;hash_block;", ";demo;main;verify;checksum;"].map(|stack| stacks.count(stack));
        assert_eq!(found, [1, 1], "ABI {major}: {stacks:?}");
    }
}

#[test]
fn hwpmc_logs_without_binaries_give_processes_and_images_in_both_widths() {
    let scratch = Scratch::new();
    for (major, is_64) in [(3, true), (3, false), (9, true), (9, false), (10, true), (10, false)] {
        fs::write(scratch.path("in"), Hwpmc::example(major, is_64)).unwrap();
        let report = scratch.report("in --by comm,image --event-name ' 0X6A = cycles'");
        let expected = [("demo", 1), ("kernel", 1), ("ld-elf.so.1", 1), ("libc.so.7", 1), ("pf.ko", 1)];
        assert_eq!(
            counts(&report, "image"),
            expected.map(|(image, n)| (image.to_owned(), n)).into(),
            "{major}"
        );
        assert_eq!(counts(&report, "comm")["demo"], 5);
        assert_eq!(report["events"][0]["name"], "cycles");
        assert_eq!(report["events"][0]["period"].as_u64(), (major > 3).then_some(5000));
    }
    assert_eq!(scratch.report("in")["events"][0]["name"], "0x6a");
    scratch.pmctop("report in --event-name cycles").fails(64, "0x6a=cycles");
}

#[test]
fn a_tprof_file_is_read_only_if_every_record_fits() {
    let scratch = Scratch::new();
    for (is_64, kernel) in [(true, 0xffff_ffff_8020_0000u64), (false, 0xc010_0000)] {
        let mut bytes = tprof(is_64, kernel + 8, 6000);
        fs::write(scratch.path("in"), &bytes).unwrap();
        fs::write(scratch.path("syms"), format!("{kernel:x} T idle_loop\n{:x} T next\n", kernel + 64))
            .unwrap();
        let report = scratch.report("in --kallsyms syms --by symbol,cpu");
        assert_eq!(events(&report).map(|event| &event["samples"]).collect::<Vec<_>>(), [3000, 3000]);
        assert_eq!((counts(&report, "symbol")["idle_loop"], counts(&report, "cpu")["3"]), (4000, 1500));
        let last_flags = bytes.len() - if is_64 { 11 } else { 7 };
        bytes[last_flags] = 1;
        fs::write(scratch.path("in"), &bytes).unwrap();
        scratch.pmctop("report in").fails(65, "no known format");
        scratch.sh("cat in | $PMCTOP report -").fails(65, "does not fit");
    }
}

#[test]
fn a_wrong_file_is_named_for_what_it_is() {
    let scratch = Scratch::new();
    for (make, cause) in [
        ("echo hello | gzip > in", "gzip"),
        ("cp /bin/sh in", "ELF"),
        ("echo hello > in", "is text"),
        (": > in", "is empty"),
        ("mkdir in", "is a directory"),
        ("head -c 1200 /dev/zero > in", "no known format"),
        ("printf PERFILE2h > in", "cut or damaged"),
        ("printf 2ELIFREP > in", "big-endian"),
    ] {
        scratch.sh(&format!("rm -rf in; {make}")).ok();
        scratch.pmctop("report in").fails(65, cause);
    }
    scratch.pmctop("report absent").fails(66, "absent");
    scratch.pmctop("report in --sysroot absent").fails(66, "--sysroot");
}

#[test]
fn without_build_ids_a_binary_that_was_replaced_gives_no_names_or_a_warning() {
    needs!("perf");
    let scratch = Scratch::with("named");
    scratch.build("named", "older", "-DNAME=impostor");
    perf(&scratch, "record -F 997 -e cpu-clock -o - -- ./named 0.2 > in");
    scratch.stacks("in").assert_share("hot", 90.0..);
    scratch.sh("sleep 0.05; cp -p older named").ok();
    scratch.stacks("in").assert_none("impostor");
    assert!(scratch.sh("cat in | $PMCTOP report -").err.contains("--buildid-mmap"));
}

#[test]
fn what_a_recording_lacks_is_said_and_its_parts_are_never_overwritten() {
    needs!("perf");
    let scratch = with_split();
    perf(&scratch, "record -F 997 -e cpu-clock --threads -o parts -- taskset -c 1 ./split 0.2");
    scratch.pmctop("report parts -o parts/data.1").fails(64, "is the input");
    scratch.sh("rm parts/data.0").ok();
    let report = scratch.report("parts");
    assert!(report["notices"].to_string().contains("data.0 is missing"), "{report}");
    assert!(report["events"][0]["samples"].as_u64() > Some(150), "{report}");
    perf(&scratch, "record -F 997 -e cpu-clock:pp -o in -- ./split 0.2");
    assert!(scratch.pmctop("report in --cpu 0-1").err.contains("--sample-cpu"));
    assert!(scratch.pmctop("diff parts in").ok().contains("hash_block"));
}
