//! Live sampling of workloads with known answers, and how a run starts and ends.

#[macro_use]
mod support;
use rustix::process::Signal;
use std::os::unix::fs::PermissionsExt;
use support::*;

/// The sample count in the header of each plain frame.
fn frame_samples(frames: &str) -> Vec<u64> {
    let count =
        |line: &str| line.split("Samples: ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    frames.lines().filter(|line| line.starts_with("PMC: ")).map(count).collect()
}

/// The column of a function's row that has this index.
fn column(frame: &str, function: &str, index: usize) -> f64 {
    let row = frame
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>())
        .find(|row| row.get(3) == Some(&function));
    row.unwrap_or_else(|| panic!("no {function} in {frame}"))[index].parse().unwrap()
}

#[test]
fn a_60_30_10_workload_reads_as_such_under_the_right_callers() {
    needs!();
    let stacks = Scratch::with("split").record("./split 1.5");
    stacks.assert_split();
    stacks.assert_share(";split;_start;", 99.0..);
}

#[test]
fn perf_agrees_on_the_shares() {
    needs!("perf");
    let scratch = Scratch::with("split");
    scratch
        .pmctop("-O run.log -d -P cpu-clock:u perf record -o perf.data -N -e cpu-clock:u -F 1009 ./split 2")
        .ok();
    let (ours, theirs) = (
        scratch.report("run.log --comm split"),
        scratch.sh("perf report -i perf.data --stdio -q --sort symbol").ok(),
    );
    for function in ["hash_block", "parse_line", "checksum"] {
        let line = theirs.lines().find(|line| line.split_whitespace().any(|word| word == function)).unwrap();
        assert_near(
            share_of(&ours["events"][0], "symbol", function),
            line.split('%').next().unwrap().trim().parse().unwrap(),
            2.0,
            &theirs,
        );
    }
}

#[test]
fn deltas_sum_to_the_total_and_replay_gives_the_live_table() {
    needs!();
    let scratch = Scratch::with("split");
    let deltas = scratch.pmctop("-T -w 0.2 -O run.log -P cpu-clock ./split 1").ok();
    assert!(deltas.ends_with("---\n") && frame_samples(&deltas).len() >= 5, "{deltas}");
    assert_eq!(frame_samples(&deltas).iter().sum::<u64>(), scratch.stacks("run.log").total());

    let live = scratch.pmctop("-T -w 0.2 --accumulate -f threshold=0 -O run.log -P cpu-clock ./split 1").ok();
    std::fs::remove_file(scratch.path("split")).unwrap();
    let replayed = scratch.pmctop("-T -f threshold=0 -R run.log").ok();
    // A replay's clock time has the date.
    let timeless =
        |frame: &str| regex_lite::Regex::new(r"  [-: .\d]+\n%SAMP").unwrap().replace(frame, "").into_owned();
    assert_eq!(timeless(live.split_inclusive("---\n").last().unwrap()), timeless(&replayed));
    assert_near(column(&replayed, "hash_block", 0), 60.0, 3.0, &replayed);
    let dump = scratch.pmctop("-R run.log").ok();
    assert_eq!(
        dump.lines().filter(|line| line.starts_with("callchain ")).count() as u64,
        frame_samples(&replayed)[0]
    );
}

#[test]
fn main_holds_its_share_in_every_interval_and_recursion_counts_once() {
    needs!();
    let scratch = Scratch::with("stacks");
    scratch.record("./stacks working 1 20");
    let mut top = pty::Pty::pmctop(&scratch, "-R run.log -w 0.25");
    top.press("s").sees("sorted by inclusive");
    for (key, time, range) in [
        ("\x1b[H]", "0.2-0.5s", "--from 0.25 --to 0.5"),
        ("]", "0.5-0.8s", "--from 0.5 --to 0.75"),
        ("\x1b[F", "accumulate", ""),
    ] {
        let (screen, stacks) = (top.press(key).sees(time), scratch.stacks(&format!("run.log {range}")));
        assert!((98.0..=100.0).contains(&column(&screen, "main", 1)), "{screen}");
        // The workload reads its clock outside the recursion.
        assert_near(column(&screen, "work_and_descend", 1), stacks.share(";work_and_descend;"), 0.1, &screen);
    }
}

#[test]
fn periods_and_several_events_are_as_asked() {
    needs!();
    let scratch = Scratch::with("split");
    scratch.pmctop("-O run.log -n 2000000 -P cpu-clock -n 7 -N -P page-faults ./split 0.5").ok();
    let report = scratch.report("run.log");
    let [clock, faults] = [0, 1].map(|index| &report["events"][index]);
    assert_near(clock["samples"].as_f64().unwrap(), 270.0, 45.0, &report);
    assert_eq!(clock["period"].as_u64(), clock["samples"].as_u64().map(|samples| samples * 2_000_000));
    // A program this small takes under 200 faults. With the period ignored, each would be a sample.
    assert!((3..30).contains(&faults["samples"].as_u64().unwrap()), "{report:#}");
    assert_eq!(faults["period"].as_u64(), faults["samples"].as_u64().map(|samples| samples * 7));
    assert!(
        scratch
            .stacks("run.log --event page-faults --no-inline")
            .0
            .iter()
            .all(|(stack, _)| stack.matches(';').count() == 1)
    );
}

#[test]
fn frame_pointers_alone_give_callers_where_the_program_has_them() {
    needs!();
    let scratch = Scratch::new();
    scratch.build("split", "split", "-fno-omit-frame-pointer");
    scratch.record("--stacks fp ./split 1").assert_split();
}

#[test]
fn children_are_measured_only_with_d_and_a_notice_says_so() {
    needs!();
    let scratch = Scratch::with("lifetimes");
    let ran = scratch.pmctop("-O run.log -P cpu-clock ./lifetimes fork 0.3");
    assert_eq!(ran.err.matches("add -d").count(), 1, "{ran:#?}");
    scratch.stacks("run.log").assert_none("in_child");
    scratch.pmctop("-O run.log -- ./lifetimes fork 0.3").ok();
    scratch.stacks("run.log").assert_share(";main;in_child;", 40.0..60.0);
}

#[test]
fn a_target_is_found_by_each_pattern_with_its_present_children() {
    needs!();
    let scratch = Scratch::new();
    let name = format!("7z{}", std::process::id());
    scratch.build("split", &name, "");
    scratch.build("named", "named", "");
    let _split = Running::start(scratch.command(scratch.path(&name)).arg("60"));
    let shell = Running::ready(&mut scratch.shell("./named 60 wait </dev/null; :"));
    let stacks = scratch.record(&format!("-l 1 -t {} -t '^{name}$'", shell.pid()));
    stacks.assert_share(";hash_block;", 5.0..);
    stacks.assert_share(";hot;", 5.0..);
    scratch.pmctop("-t no-such-name-at-all").fails(65, "no process has a name that matches");
    scratch.pmctop("-t 99999999").fails(65, "there is no process 99999999");
}

#[test]
fn system_wide_sampling_keeps_to_its_cpus_and_leaves_out_idle_time() {
    needs_root!();
    let scratch = Scratch::with("split");
    scratch.pmctop("-O run.log -c 0 -S cpu-clock sh -c 'taskset -c 0 ./split 1; sleep 0.3'").ok();
    assert_eq!(share_of(&scratch.report("run.log --by cpu")["events"][0], "cpu", 0), 100.0);
    let is_idle = |(stack, _): &(String, u64)| {
        stack.starts_with("swapper;") && !stack.contains("irq") && !stack.contains("sysvec")
    };
    assert_eq!(scratch.stacks("run.log").0.into_iter().find(is_idle), None);
    scratch.stacks("run.log --comm split").assert_share(";hash_block;", 50.0..70.0);
    // With idle time, every tick of the clock is a sample.
    scratch.pmctop("-O run.log --idle --freq 200 -c 0 -S cpu-clock -l 1").ok();
    assert!(scratch.stacks("run.log").total() > 100);
}

#[test]
fn the_idle_task_s_samples_are_kept_where_it_handles_a_softirq() {
    use pmctop::model::*;
    use pmctop::resolve::{LiveHost, Resolver};
    needs_root!();
    let symbols = std::fs::read_to_string("/proc/kallsyms").unwrap();
    let inside = |names: &[&str]| {
        let line =
            names.iter().find_map(|name| symbols.lines().find(|line| line.ends_with(&format!(" {name}"))));
        Address(u64::from_str_radix(&line.unwrap()[..16], 16).unwrap() + 8)
    };
    let (idle, softirq, work) =
        (inside(&["do_idle"]), inside(&["handle_softirqs", "__do_softirq"]), inside(&["net_rx_action"]));
    let mut resolver = Resolver::new(Box::new(LiveHost::new(std::time::Instant::now())), false);
    resolver.leave_out_idle();
    let kept = [(0, vec![idle]), (0, vec![work, softirq, idle]), (2, vec![idle])].map(|(id, frames)| {
        let (event, task, kernel_frames) =
            (EventId::at(0), Task { pid: Pid(id), tid: Tid(id) }, frames.len());
        let sample =
            RawSample { event, cpu: Cpu(0), task, period: 1, frames, kernel_frames, cut: false, dump: None };
        resolver.resolve(Raw { nanos: Nanos(0), kind: RawKind::Sample(sample) });
        resolver.output().take().iter().any(|record| matches!(record, Record::Fact(Fact::Sample(_))))
    });
    assert_eq!(kept, [false, true, true]);
}

#[test]
fn kernel_frames_are_named_under_their_user_callers() {
    needs_root!();
    Scratch::new().record("dd if=/dev/zero of=/dev/null bs=1M count=8000").assert_share(";vfs_read;", 80.0..);
}

#[test]
fn without_a_pmu_cycles_and_instructions_become_one_labelled_clock() {
    needs!();
    let scratch = Scratch::with("split");
    let ran = scratch.pmctop("-O run.log -n 100003 -P instructions -P cycles ./split 0.3");
    let report = scratch.report("run.log");
    let names: Vec<_> = report["events"]
        .as_array()
        .unwrap()
        .iter()
        .map(|event| (event["name"].clone(), event["requested"].clone()))
        .collect();
    if has_pmu() {
        return assert_eq!(names, ["instructions", "cycles"].map(|name| (name.into(), name.into())));
    }
    assert_eq!(names, [("cpu-clock".into(), "instructions,cycles".into())]);
    assert_near(
        report["events"][0]["samples"].as_f64().unwrap(),
        350.0,
        100.0,
        "samples at the default rate",
    );
    let notice = report["notices"][0].as_str().unwrap();
    assert!(notice.starts_with("instructions needs a hardware PMU") && ran.err.contains(notice), "{ran:#?}");
    scratch.pmctop("--strict -P instructions true").fails(69, "needs a hardware PMU");
    scratch.pmctop("-P cache-misses true").fails(69, "needs a hardware PMU");
    assert!(
        !scratch.pmctop("list").ok().contains("instructions")
            && scratch.pmctop("list --all").ok().contains("instructions")
    );
}

#[test]
fn a_user_s_present_and_future_processes_stand_in_for_the_system() {
    needs_root!("setpriv");
    let scratch = Scratch::with("split");
    let user = scratch.as_a_user();
    require!(
        scratch.sh(&format!("{user} ./pmctop --strict -O probe.log -S cpu-clock:u true")).status == 77,
        "every user may sample the whole system here"
    );
    scratch.build("named", "named", "");
    let _others = Running::start(&mut scratch.shell("cp split others; exec ./others 60"));
    let _present = Running::ready(&mut scratch.shell(&format!("exec {user} ./named 60 wait </dev/null")));
    let mut recorder = Running::start(
        &mut scratch.shell(&format!("ulimit -l 64; exec {user} ./pmctop -O run.log -S cpu-clock 2>said")),
    );
    wait_until("the log is open", || scratch.path("run.log").exists());
    scratch.sh(&format!("{user} ./split 2")).ok();
    recorder.signal(Signal::INT);
    assert!(recorder.wait().success());
    let stacks = scratch.stacks("run.log");
    stacks.assert_share(";main;enter;hot;", 10.0..);
    stacks.assert_share(";main;index_file;hash_block;", 5.0..);
    stacks.assert_none(";others;");
    assert!(stacks.count(";split;") <= 2100, "samples were counted twice");
    let said = std::fs::read_to_string(scratch.path("said")).unwrap();
    assert!(said.contains("only your own processes") && said.contains("raise ulimit -l"), "{said}");
}

#[test]
fn every_sample_is_shown_or_counted_as_lost_while_pmctop_is_stopped() {
    needs!();
    let scratch = Scratch::with("lifetimes");
    scratch.build("named", "named", "");
    let script = "echo $$ >pid; kill -STOP $PPID; exec taskset -c 0 ./lifetimes exec 2 ./named";
    // One ring holds up to 2,500 samples with so small a stack.
    let mut recorder =
        Running::start(&mut scratch.shell(&format!("exec $PMCTOP -O run.log -P cpu-clock sh -c '{script}'")));
    wait_until("the command has exited", || scratch.sh("grep -q zombie /proc/$(cat pid)/status").status == 0);
    recorder.signal(Signal::CONT);
    assert!(recorder.wait().success());
    let report = scratch.report("run.log");
    let [samples, lost] = ["samples", "lost"].map(|field| report["events"][0][field].as_f64().unwrap());
    assert!(lost > 1000.0, "{report:#}");
    assert_near(samples + lost, 4000.0, 150.0, &report);
    assert!(scratch.pmctop("-T -R run.log").ok().lines().next().unwrap().contains("lost "));
    let early = scratch.report("run.log --to -0.3");
    assert!(early["events"][0]["lost"].as_f64().unwrap() > 0.0, "they are spread over the stop: {early:#}");
}

#[test]
fn the_command_s_status_comes_through() {
    needs!();
    let scratch = Scratch::new();
    let status = |arguments: &str| scratch.pmctop(&format!("-O run.log {arguments}")).status;
    assert_eq!(
        ["sh -c 'exit 7'", "sh -c 'kill -KILL $$'", "no-such-command", "/dev/null", "-l 0.1 sleep 60"]
            .map(status),
        [7, 137, 127, 126, 0]
    );
    assert_eq!(scratch.pmctop("-O run.log echo -l -S --help").ok(), "-l -S --help\n");
}

#[test]
fn a_log_is_private_and_an_old_one_is_kept() {
    needs!();
    let scratch = Scratch::new();
    std::fs::write(scratch.path("run.log"), "precious").unwrap();
    scratch.pmctop("-O run.log -c 60000 -S cpu-clock").fails(64, "CPU 60000 is offline or does not exist");
    assert!(!scratch.path("run.log.old").exists());
    scratch.pmctop("-O run.log true").ok();
    assert_eq!(std::fs::read_to_string(scratch.path("run.log.old")).unwrap(), "precious");
    assert_eq!(scratch.path("run.log").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    scratch.pmctop("-O missing/run.log touch ran").fails(73, "cannot create missing/run.log");
    assert!(!scratch.path("ran").exists());
}

#[test]
fn bad_command_lines_are_refused_with_the_cause() {
    let scratch = Scratch::new();
    for (arguments, status, cause) in [
        ("make -j8", 64, "pmctop -- make -j8"),
        ("reprot x", 64, "did you mean 'report'"),
        ("-S instrutions", 64, "Did you mean instructions"),
        ("-P cycles", 64, "need a command or -t"),
        ("-S cycles -t 1", 64, "use -P"),
        ("-R log -S cycles", 64, "-R reads a recording"),
        ("-l -1", 64, "seconds above 0"),
        ("-n 0", 64, "above 0"),
        ("-f skip=1", 64, "skiplink=1"),
        ("--stack-bytes 100000", 64, "65528"),
        ("-t '('", 65, "no regular expression"),
        ("-R missing.log", 66, "cannot open missing.log"),
    ] {
        scratch.pmctop(arguments).fails(status, cause);
    }
}

#[test]
fn doctor_agrees_with_what_can_be_opened() {
    let findings = Scratch::new().pmctop("doctor").ok();
    assert_eq!(findings.contains("ok  your processes"), may_sample(), "{findings}");
    assert_eq!(findings.contains("ok  hardware events"), has_pmu(), "{findings}");
}

#[test]
fn threads_too_brief_to_be_sampled_fairly_get_a_notice() {
    needs!();
    let scratch = Scratch::with("swarm");
    assert!(scratch.pmctop("-O run.log -P cpu-clock ./swarm 100").err.contains("too small a share"));
    assert!(!scratch.pmctop("-O run.log -P cpu-clock ./swarm 1").err.contains("too small a share"));
}

#[test]
fn a_limit_leaves_no_sliver_of_an_interval() {
    needs!();
    let frames =
        Scratch::with("split").pmctop("-T -w 0.1 -l 0.3 --freq 20000 -N -P cpu-clock ./split 60").ok();
    assert_eq!(frame_samples(&frames).len(), 3, "{frames}");
}

#[test]
fn a_handful_of_samples_of_varying_weight_is_not_passed_off_as_shares() {
    needs!();
    let scratch = Scratch::new();
    let report = |flags| {
        scratch.sh(&format!("$PMCTOP -O run.log {flags} -P page-faults true && $PMCTOP report run.log")).ok()
    };
    assert!(report("").contains("too few samples") && !report("-n 1").contains("too few samples"));
}
