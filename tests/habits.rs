//! What people type: units, compressed files, perf's flags, and paths for names.

#[macro_use]
mod support;
use std::fs;
use support::*;

fn mean_period(scratch: &Scratch, log: &str) -> f64 {
    let event = &scratch.report(log)["events"][0];
    event["period"].as_f64().unwrap() / event["samples"].as_f64().unwrap()
}

fn story() -> Scratch {
    let scratch = Scratch::new();
    fs::write(scratch.path("log"), story::log(2)).unwrap();
    scratch
}

#[test]
fn the_flags_of_every_subcommand_take_units() {
    needs!();
    let scratch = story();
    let part = scratch.stacks("log --from 0.5 --to 1.5");
    assert!(part.total() < scratch.stacks("log").total());
    assert_eq!(scratch.stacks("log --from 500ms --to 0.025m"), part);
    assert_eq!(scratch.pmctop("summary log -k 1k").ok(), scratch.pmctop("summary log -k 1000").ok());
    let options = scratch.pmctop("stat --dumpoptions -e faults -d 2h -i 1.5s --chkms 0.1s true").ok();
    for option in ["duration: 7200 s\n", "interval: 1500 ms\n", "chkms: 100\n"] {
        assert!(options.contains(option), "{options}");
    }
    scratch.build("split", "split", "");
    scratch
        .pmctop("-P cpu-clock -n 0.5M -l 1d -w 1m --history 1h --memory 1GiB -O run.log ./split 0.05")
        .ok();
    assert_eq!(mean_period(&scratch, "run.log"), 500_000.0);
}

#[test]
fn a_compressed_log_opens_in_every_reader() {
    require!(has("gzip") && has("zstd"), "gzip or zstd is not installed");
    let scratch = story();
    for reader in ["report IN", "export IN", "summary IN", "-R IN", "diff IN log", "filter IN - | cksum"] {
        let plain = scratch.pmctop(&reader.replace("IN", "log")).ok();
        for packer in ["gzip", "zstd"] {
            // In two members, as parallel packers write.
            scratch.sh(&format!("(head -c 99 log | {packer}; tail -c +100 log | {packer}) >packed")).ok();
            for line in [
                format!("$PMCTOP {}", reader.replace("IN", "packed")),
                format!("cat packed | $PMCTOP {}", reader.replace("IN", "-")),
            ] {
                let ran = scratch.sh(&line);
                assert!(!ran.err.contains("missing") && ran.ok() == plain, "{packer}: {line}");
            }
        }
    }
}

#[test]
fn a_compressed_perf_data_gives_the_same_samples_in_both_modes() {
    needs!("perf", "gzip", "zstd");
    let scratch = Scratch::with("split");
    for output in ["-o data", "-o - >data"] {
        scratch.sh(&format!("perf record -q -N -e cpu-clock {output} ./split 0.1")).ok();
        let plain = scratch.stacks("data");
        assert!(plain.count("hash_block") > 0);
        for packer in ["gzip", "zstd"] {
            scratch.sh(&format!("{packer} <data >packed")).ok();
            assert_eq!(scratch.stacks("packed"), plain);
            assert_eq!(Stacks::parse(&scratch.sh("cat packed | $PMCTOP export -").ok()), plain);
        }
    }
}

#[test]
fn damage_to_the_compression_is_named() {
    require!(has("gzip"), "gzip is not installed");
    let scratch = story();
    let ran = scratch.sh("gzip <log | head -c -4 >cut; $PMCTOP export cut");
    assert!(ran.err.contains("gzip data is cut or damaged"), "{ran:?}");
    assert_eq!(Stacks::parse(&ran.ok()), scratch.stacks("log"));
    scratch.sh("head -c 12 cut | $PMCTOP report -").fails(65, "gzip data that cannot be unpacked");
    scratch.sh("gzip <log | gzip | $PMCTOP report -").fails(65, "compressed once more");
}

#[test]
fn record_report_and_diff_work_as_perf_s_do() {
    needs!();
    let scratch = Scratch::with("split");
    scratch.pmctop("report").fails(64, "<LOG>");
    scratch.pmctop("record -g -e cpu-clock -F 2k -- sh -c './split 0.1; true'").ok();
    assert_eq!(mean_period(&scratch, ""), 500_000.0);
    assert!(scratch.pmctop("report --stdio -i pmctop.log").ok().contains("hash_block"));
    scratch.pmctop("record -e cpu-clock -c 250000 ./split 0.1").ok();
    assert_eq!(mean_period(&scratch, ""), 250_000.0);
    assert_eq!(scratch.pmctop("diff").ok(), scratch.pmctop("diff pmctop.log.old pmctop.log").ok());
    scratch.sh("mv pmctop.log perf.data").ok();
    assert_eq!(mean_period(&scratch, ""), 250_000.0);
    assert!(scratch.pmctop("record -a --help").ok().contains("--call-graph"));
}

#[test]
fn a_pid_after_p_is_a_target() {
    needs!();
    let scratch = Scratch::with("split");
    let target = Running::start(scratch.command("./split").arg("600"));
    for words in ["-p", "top -p"] {
        assert!(scratch.pmctop(&format!("{words} {} -l 0.5", target.pid())).ok().contains("hash_block"));
    }
}

#[test]
fn a_flag_that_means_something_else_here_names_our_spelling_and_writes_nothing() {
    let scratch = Scratch::new();
    for (arguments, ours) in [
        ("-F 99 touch ran", "--freq 99"),
        ("-o perf.data touch ran", "-O LOG"),
        ("-c 100000 touch ran", "-n COUNT"),
        ("-C 0 touch ran", "use -c"),
        ("-i perf.data", "-R LOG"),
        ("stat -x, touch ran", "--format csv"),
        ("report log --sort dso", "--by"),
        ("script", "pmctop -R LOG"),
    ] {
        scratch.pmctop(arguments).fails(64, ours);
    }
    assert_eq!(scratch.sh("ls -A").ok(), "");
}

#[test]
fn an_app_is_found_by_its_path_and_a_namesake_is_not() {
    needs!();
    let scratch = Scratch::new();
    scratch.sh("mkdir one two; cp /bin/sh one/app; cp /bin/sh two/app; ln -s one link").ok();
    scratch.sh("printf '#!/bin/sh\\necho ready; read x\\n' >a-script-with-a-long-name; chmod +x a-*").ok();
    let start = |line: &str| Running::ready(&mut scratch.shell(line));
    let waiting = "-c 'echo ready; read x'";
    let (one, _two) =
        (start(&format!("cd one; exec ./app {waiting}")), start(&format!("exec two/app {waiting}")));
    let script = start("exec ./a-script-with-a-long-name");
    for (path, pid) in [
        ("$PWD/one/app", one.pid()),
        ("./link/app", one.pid()),
        ("$PWD/a-script-with-a-long-name", script.pid()),
    ] {
        let line = format!("stat --app {path} -d 0.01 -e task-clock --per-thread --verbose");
        let text = scratch.pmctop(&line).ok();
        let mut tids = text.split_whitespace().filter_map(|word| word.strip_prefix("tid:")).peekable();
        assert!(tids.peek().is_some() && tids.all(|tid| tid == pid.to_string()), "{path}: {text}");
    }
}
