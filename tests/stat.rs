//! `pmctop stat`: against workloads with known answers, `perf stat`, and made-up readings.

#[macro_use]
mod support;
mod counts;

use counts::{Table, *};
use pmctop::model::*;
use pmctop::output::{TableFormat, stat};
use pmctop::profile::{Profile, Retention, Span};
use pmctop::query::Data;
use pmctop::query::counts::{CountTable, Counts, Splitting};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use support::*;

#[test]
fn page_faults_agree_with_perf_and_per_core_rows_sum_to_the_total() {
    needs!("perf");
    let scratch = Scratch::with("faults");
    let perf = scratch.sh("perf stat -x, -e page-faults ./faults").err;
    let truth: f64 = perf.split(',').next().unwrap().parse().unwrap();
    for split in ["", "--per-core", "--per-thread", "--per-core --per-thread"] {
        let table = Table::of(&scratch, &format!("-e faults {split} ./faults"));
        assert_near(table.sum("faults", None), truth, truth / 100.0, &table);
        assert!(table.rows("faults").iter().all(|row| row["coverage"] == 1.0), "{table:?}");
    }
}

#[test]
fn each_thread_of_a_command_has_its_own_faults_with_or_without_privilege() {
    needs!();
    let scratch = Scratch::with("faults");
    for user in [String::new(), scratch.as_a_user()] {
        let line =
            format!("{user} ./pmctop stat --format json --per-thread -e faults sh -c './faults; true'");
        let table = Table::parse(&scratch.sh(&line).ok());
        if table.0["notices"].to_string().contains("on this kernel") {
            assert!(table.rows("faults").iter().any(|row| row["estimated"] == true), "{table:?}");
        } else {
            table.assert_faults_by_thread();
            assert!(table.rows("faults").iter().all(|row| row["estimated"] == false), "{table:?}");
        }
    }
}

#[test]
fn without_privilege_a_new_thread_is_an_estimate_until_it_exits() {
    needs_root!();
    require!(pmctop::pmc::Access::here().paranoid == Some(2), "it needs kernel.perf_event_paranoid=2");
    let scratch = Scratch::with("counted");
    let line = "./pmctop stat --format json --per-thread -e task-clock -i 10 ./counted 2000000000";
    let reports = scratch.sh(&format!("{} {line}", scratch.as_a_user())).ok();
    let marks = reports.lines().map(Table::parse).filter_map(|table| {
        table.rows("task-clock").iter().find(|row| row["comm"] == "loop1").map(|row| row["estimated"] == true)
    });
    let marks: Vec<_> = marks.collect();
    let stays_so = reports.contains("on this kernel");
    assert_eq!((marks.first(), marks.last()), (Some(&true), Some(&stays_so)), "{reports}");
}

#[test]
fn each_thread_of_a_running_process_has_its_own_faults_whenever_it_started() {
    needs_root!();
    let scratch = Scratch::with("faults");
    for (mode, flag) in [("wait", "-p"), ("late", "-p"), ("late", "-t")] {
        let mut workload = Running::ready(scratch.command("./faults").arg(mode));
        let line = format!("exec \"$PMCTOP\" stat --per-thread -e faults {flag} {}", workload.pid());
        attached(&scratch, &mut workload, &line).assert_faults_by_thread();
    }
}

#[test]
fn one_thread_is_counted_alone() {
    needs!();
    let scratch = Scratch::with("faults");
    let mut workload = Running::ready(scratch.command("./faults").arg("wait"));
    let threads = pmctop::procfs::threads(Pid(workload.pid() as i32));
    let is_small = |&tid: &Tid| pmctop::procfs::thread_name(tid).as_deref() == Some("small");
    let line = format!("exec \"$PMCTOP\" stat -e faults -t {}", threads.into_iter().find(is_small).unwrap());
    let table = attached(&scratch, &mut workload, &line);
    assert_near(table.sum("faults", None), 3000.0, 30.0, &table);
}

#[test]
fn the_whole_machine_is_split_by_thread() {
    needs_root!();
    let scratch = Scratch::with("faults");
    let mut workload = Running::ready(scratch.command("./faults").arg("late"));
    let mut table = attached(&scratch, &mut workload, "exec \"$PMCTOP\" stat -a --per-thread -e faults");
    table.0["rows"].as_array_mut().unwrap().retain(|row| row["pid"] == workload.pid());
    table.assert_faults_by_thread();
}

#[test]
fn more_threads_than_descriptors_are_counted_by_cpu_or_refused_with_the_cause() {
    needs_root!();
    let scratch = Scratch::with("faults");
    let user = scratch.as_a_user();
    let mut workload = Running::ready(&mut scratch.shell(&format!("exec {user} ./faults wait 1500")));
    let arguments = format!("stat --per-thread -e faults -p {}", workload.pid());
    scratch.sh(&format!("ulimit -n 1024; {user} ./pmctop {arguments}")).fails(71, "raise ulimit -n");
    let table = attached(&scratch, &mut workload, &format!("ulimit -n 1024; exec ./pmctop {arguments}"));
    table.assert_faults_by_thread();
    assert_near(table.sum("faults", None), 12_000.0, 120.0, &table);
    assert!(table.0["notices"][0].as_str().unwrap().contains("measuring each CPU"), "{table:?}");
}

#[test]
fn no_inherit_leaves_out_new_threads_and_an_event_named_twice_is_not_doubled() {
    needs!();
    let scratch = Scratch::with("faults");
    assert!(Table::of(&scratch, "-e faults --no-inherit ./faults").sum("faults", None) < 1000.0);
    let table = Table::of(&scratch, "-e faults -g sw-task-clock,faults ./faults");
    let names: Vec<_> = table.0["rows"].as_array().unwrap().iter().map(|row| &row["event"]).collect();
    assert_eq!(names, ["faults", "sw-task-clock", "faults"]);
    for row in table.rows("faults") {
        assert_near(row["count"].as_f64().unwrap(), 12_100.0, 100.0, &table);
    }
}

#[test]
fn cpus_used_is_cpu_time_over_elapsed_time_in_a_short_run_too() {
    needs!();
    let table = Table::of(&Scratch::with("split"), "-e task-clock ./split 0.05");
    let (used, elapsed) = (table.sum("task-clock", None), table.0["elapsed_ns"].as_f64().unwrap());
    assert!((1e8..elapsed).contains(&used), "{table:?}");
    assert_near(metric(table.rows("task-clock")[0], "cpus used"), used / elapsed, 1e-9, &table);
}

#[test]
fn a_split_table_keeps_to_the_chosen_cpus_and_a_counter_that_never_ran_is_null() {
    needs!("taskset");
    require!(pmctop::pmc::Sysfs::system().stint(Cpu(1)) > 0, "it needs two CPUs");
    let scratch = Scratch::with("faults");
    let on = |cpu| {
        let line =
            format!("taskset -c 0 \"$PMCTOP\" stat --format json --per-core -e faults -c {cpu} ./faults");
        Table::parse(&scratch.sh(&line).ok())
    };
    assert_near(on(0).sum("faults", None), 12_100.0, 100.0, "CPU 0");
    let table = on(1);
    let row = table.rows("faults")[0];
    assert!(row["count"].is_null() && row["coverage"] == 0.0, "{table:?}");
}

#[test]
fn an_unsupported_event_says_so_and_the_others_are_counted() {
    needs!();
    let scratch = Scratch::with("faults");
    let table = Table::of(&scratch, "-e software/config=999/,faults ./faults");
    assert!(table.rows("software/config=999/")[0]["count"].is_null() && table.sum("faults", None) > 12_000.0);
    assert!(scratch.pmctop("stat -e software/config=999/ true").ok().contains("<not supported>"));
    scratch.pmctop("stat --strict -e software/config=999/ true").fails(69, "software/config=999/");
}

#[test]
fn the_commands_status_comes_through_and_its_flags_are_its_own() {
    needs!();
    let scratch = Scratch::new();
    let ran = scratch.pmctop("stat -e faults sh -c 'echo $0 $1; exit 7' -a --verbose");
    assert!(
        ran.status == 7 && ran.out.starts_with("-a --verbose\ntracked command(sh) has exited"),
        "{ran:?}"
    );
    assert_eq!(scratch.pmctop("stat -e faults sh -c 'kill -9 $$'").status, 137);
    scratch.pmctop("stat -e faults no-such-program").fails(127, "command not found");
}

#[test]
fn intervals_end_with_a_last_report_and_a_duration_ends_the_command() {
    needs!();
    let scratch = Scratch::new();
    let text = scratch.pmctop("stat -e task-clock -i 400 -d 1 --verbose sleep 600").ok();
    let (earlier, last) = text.split_once("Timeout exit").unwrap();
    assert!(earlier.contains("ms left):") && earlier.contains("time_running:"), "{text}");
    assert!(last.contains("cpus used"), "{text}");
}

#[test]
fn repeated_runs_give_a_mean_and_a_spread() {
    needs!();
    let scratch = Scratch::with("faults");
    let line = "-e faults --repeat 2 sh -c 'test -e once && exec ./faults; exec touch once'";
    let table = Table::of(&scratch, line);
    assert_near(table.sum("faults", None), 6150.0, 150.0, &table);
    assert_near(table.rows("faults")[0]["stddev"].as_f64().unwrap(), 12_000.0 / 2f64.sqrt(), 150.0, &table);
}

#[test]
fn bad_combinations_are_refused_before_anything_starts() {
    let scratch = Scratch::new();
    let cases = [
        ("-p 1 touch ran", 64, "two kinds of target"),
        ("-a --app x", 64, "two kinds of target"),
        ("-e faults", 64, "nothing to count in"),
        ("-p 99999999", 65, "there is no process 99999999"),
        ("-t 99999999", 65, "there is no thread 99999999"),
        ("-c 60000 touch ran", 64, "CPU 60000"),
        ("-i -5 touch ran", 64, "not negative"),
        ("-d -1 touch ran", 64, "not negative"),
        ("--restart touch ran", 64, "--app"),
        ("--app x --chkms 201", 64, "1 to 200"),
        ("-e fautls touch ran", 64, "Did you mean faults"),
        ("-o no/such/place touch ran", 73, "cannot create"),
    ];
    for (arguments, status, cause) in cases {
        scratch.pmctop(&format!("stat {arguments}")).fails(status, cause);
    }
    assert!(!scratch.path("ran").exists());
}

#[test]
fn an_app_is_waited_for_and_with_restart_only_its_next_process_counts() {
    needs!();
    let (scratch, name) = (Scratch::new(), format!("app-with-a-long-name-{}", std::process::id()));
    scratch.build("faults", &name, "");
    let start = || Running::ready(scratch.command(format!("./{name}")).arg("wait"));
    let old = start();
    let line =
        format!("exec \"$PMCTOP\" stat --app {name} --restart -e faults -i 50 --format json -o out 2>err");
    let mut stat = Running::start(&mut scratch.shell(&line));
    wait_for_text(&scratch, "err", "to end");
    drop(old);
    wait_for_text(&scratch, "err", "to start");
    let mut new = start();
    wait_for_text(&scratch, "out", "\n");
    take_faults(&mut new);
    drop(new);
    assert!(stat.wait().success());
    let table = Table::parse(fs::read_to_string(scratch.path("out")).unwrap().lines().last().unwrap());
    assert_near(table.sum("faults", None), 12_050.0, 70.0, &table);
}

/// Stops the server of a test, however that ends.
struct Control<'a>(&'a Scratch);

impl Control<'_> {
    fn order(&self, arguments: &str) -> Ran {
        self.0.sh(&format!("TMPDIR=$PWD \"$PMCTOP\" stat --control {arguments}"))
    }
}

impl Drop for Control<'_> {
    fn drop(&mut self) {
        self.order("stop");
    }
}

#[test]
fn control_counts_from_start_to_stop_over_a_private_socket_despite_a_stale_one() {
    needs!();
    let scratch = Scratch::with("faults");
    let control = Control(&scratch);
    control.order("start").fails(64, "no counting is prepared");
    let directory = scratch.path(&format!("pmctop-{}", rustix::process::geteuid().as_raw()));
    drop(std::os::unix::net::UnixListener::bind(directory.join("socket")).unwrap());
    assert_eq!(fs::metadata(&directory).unwrap().permissions().mode() & 0o777, 0o700);

    let [mut early, mut timely] = [(); 2].map(|()| Running::ready(scratch.command("./faults").arg("wait")));
    let prepare = format!("prepare -e faults --format json -p {},{}", early.pid(), timely.pid());
    control.order(&prepare).ok();
    fs::write(scratch.path("kept"), "as it was").unwrap();
    control.order(&format!("{prepare} -o kept")).fails(64, "already prepared");
    take_faults(&mut early);
    control.order("start").ok();
    control.order("start").fails(64, "already started");
    take_faults(&mut timely);
    let table = Table::parse(&control.order("stop").ok());
    assert_near(table.sum("faults", None), 12_000.0, 120.0, &table);
    control.order("stop").fails(64, "no counting is prepared");
    control.order(&format!("{prepare} -o kept -c 60000")).fails(64, "CPU 60000");
    assert_eq!(fs::read_to_string(scratch.path("kept")).unwrap(), "as it was");

    fs::set_permissions(&directory, fs::Permissions::from_mode(0o777)).unwrap();
    control.order(&prepare).fails(77, "not a directory of yours alone");
}

#[test]
fn a_controlled_duration_runs_from_the_start() {
    needs!();
    let scratch = Scratch::with("faults");
    let (control, workload) = (Control(&scratch), Running::ready(scratch.command("./faults").arg("wait")));
    control.order(&format!("prepare -e faults -d 0.05 -o out -p {}", workload.pid())).ok();
    std::thread::sleep(std::time::Duration::from_millis(200));
    assert!(!scratch.path("out").exists());
    control.order("start").ok();
    wait_for_text(&scratch, "out", "Timeout exit");
    assert_eq!(control.order("stop").ok(), "stop counting success.\n");
}

/// Two seconds, in which each of two threads runs for half a second on CPU 2 and on CPU 10.
fn made_up(splitting: Splitting, format: TableFormat) -> String {
    const HALF: u64 = 500_000_000;
    // What each counts in that time, and for how much of it it has the hardware.
    let events = [
        ("task-clock", HALF, HALF),
        ("cycles", 750_000_000, HALF / 2),
        ("instructions", 3_000_000_000, HALF),
        ("instructions:u", 1_000_000, HALF),
        ("branches", 250_000, HALF / 4),
        ("branch-misses", 20_000, HALF),
        ("cache-misses", 0, 0),
    ];
    let (mut out, cpus) = (Emitter::default(), [Cpu(2), Cpu(10)]);
    let process =
        out.process(&Process { lifetime: Lifetime(1), pid: Pid(9), name: "demo".into(), cgroup: None });
    let threads = [(9, "demo"), (10, "=a,b")]
        .map(|(tid, name)| out.thread(&Thread { process, tid: Tid(tid), name: name.into() }));
    for (index, (name, value, running)) in events.into_iter().enumerate() {
        let (event, unit) = (EventId::at(index), if index == 0 { Unit::Nanoseconds } else { Unit::Events });
        let (rate, requested) = (Rate::Counted { cumulative: false }, name.into());
        let about = Event {
            name: name.into(),
            requested,
            unit,
            rate,
            system_wide: false,
            cpus: cpus.to_vec(),
            ..Event::default()
        };
        out.meta(Meta::Event(event, about.into()));
        for cpu in cpus {
            for (thread, times) in [(Some(threads[0]), 1), (Some(threads[1]), 1), (None, 2)] {
                let reading = Reading::new(value * times, HALF * times, running * times);
                let (time, occasion) = (Time(2_000_000), Occasion::Interval);
                out.fact(Fact::Count(Count { time, event, cpu, thread, occasion, reading }.into()));
            }
        }
    }
    let mut profile = Profile::new(Retention::TOTAL_ONLY);
    out.take().into_iter().for_each(|record| profile.absorb(record));
    let counts = Counts::of(Data { profile: &profile, tally: &profile.tally(&Span::Total) }, splitting);
    let mut text = Vec::new();
    stat::write(&CountTable::of(&[counts]), None, format, stat::Turn::Only, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

#[test]
fn every_table_derives_the_same_metrics_from_scaled_counts() {
    for (per_cpu, per_thread, places) in
        [(false, false, 1), (true, false, 2), (false, true, 2), (true, true, 4)]
    {
        let table = Table::parse(&made_up(Splitting { per_cpu, per_thread }, TableFormat::Json));
        let expected = [
            ("task-clock", "cpus used", 1.0 / places as f64),
            ("cycles", "GHz", 3.0),
            ("instructions", "cycles per instruction", 0.5),
            ("instructions", "instructions per cycle", 2.0),
            ("instructions:u", "/sec", 2e6),
            ("branches", "/sec", 2e6),
            ("branch-misses", "% miss rate", 2.0),
        ];
        for (event, unit, value) in expected {
            assert_eq!(table.rows(event).len(), places, "{table:?}");
            table.rows(event).iter().for_each(|row| assert_near(metric(row, unit), value, 1e-9, row));
        }
        assert!(table.rows("cycles").iter().all(|row| row["coverage"] == 0.5 && row["estimated"] == true));
        assert!(table.rows("cache-misses").iter().all(|row| row["count"].is_null()));
    }
}

#[test]
fn the_layouts_are_hiperfs_with_cpus_in_numeric_order() {
    let both = Splitting { per_cpu: true, per_thread: true };
    insta::with_settings!({snapshot_path => "../snapshots", omit_expression => true}, {
        insta::assert_snapshot!("plain", made_up(Splitting::default(), TableFormat::Text));
        insta::assert_snapshot!("split", made_up(both, TableFormat::Text));
        insta::assert_snapshot!("csv", made_up(Splitting { per_cpu: false, ..both }, TableFormat::Csv));
    });
}

#[test]
fn threads_that_exit_on_several_cpus_at_once_keep_their_own_counts() {
    needs_root!();
    let scratch = Scratch::with("swarm");
    for _ in 0..5 {
        let table = Table::of(&scratch, "--per-thread -e faults,task-clock ./swarm 200");
        let bees = table.rows("faults").into_iter().filter(|row| row["comm"] == "bee");
        let counts: Vec<_> = bees.map(|row| row["count"].as_u64().unwrap()).collect();
        assert_eq!(counts.iter().filter(|count| (50..70).contains(*count)).count(), 1600, "{counts:?}");
    }
}

#[test]
fn every_repeated_run_has_the_users_own_limit_on_open_files() {
    needs!();
    let line = "ulimit -Sn 200; $PMCTOP stat -e task-clock --repeat 3 sh -c 'ulimit -Sn >>limits' >counts; cat limits";
    assert_eq!(Scratch::new().sh(line).ok(), "200\n200\n200\n");
}

#[test]
fn control_reports_how_the_run_went() {
    needs!();
    let scratch = Scratch::new();
    let control = Control(&scratch);
    control.order("prepare -e faults true >/dev/null 2>&1").ok();
    control.order("stop --format json").fails(64, "go with --control prepare");
    control.order("stop").fails(64, "never started");
    control.order("prepare -e faults ./absent >/dev/null 2>&1").ok();
    control.order("start").fails(127, "absent");
    control.order("prepare -e faults -o out sh -c 'exit 3' >/dev/null 2>&1").ok();
    control.order("start").ok();
    wait_for_text(&scratch, "out", "has exited");
    assert_eq!(control.order("stop").status, 3);
}

#[test]
fn lists_may_be_split_by_spaces_and_flags() {
    needs!();
    let options = Scratch::new().pmctop("stat --dumpoptions -e 'faults cs;task-clock' -c 1 -c 0 true").ok();
    assert!(options.contains("events: page-faults context-switches task-clock\n"), "{options}");
    assert!(options.contains("cpu: 0-1\n"), "{options}");
}
