//! pmcstat's counting mode, and exact counts in the processes view.

#[macro_use]
mod support;
mod counts;

use counts::*;
use rustix::process::Signal;
use support::pty::Pty;
use support::*;

/// The last field of each of the dump's lines with this keyword.
fn dumped(dump: &str, keyword: &str) -> Vec<f64> {
    let lines = dump.lines().filter(|line| line.starts_with(keyword));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
}

/// Checks a row's total, as in `9.01k`, to 1%. A task takes a few faults of its own besides the workload's.
#[track_caller]
fn assert_total(row: &str, expected: f64) {
    let thousands = row.split_whitespace().find_map(|word| word.strip_suffix('k')?.parse::<f64>().ok());
    assert_near(1000.0 * thousands.expect(row), expected, expected / 100.0, row);
}

#[test]
fn rows_add_up_to_the_running_total_and_the_commands_status_comes_through() {
    needs!();
    let scratch = Scratch::with("split");
    let ran = scratch.pmctop("-p task-clock -C -p task-clock -w 0.05 ./split 0.3 3");
    assert_eq!(
        ran.err.lines().find(|line| line.starts_with('#')),
        Some("#         p/task-clock         p/task-clock ")
    );
    let rows = columns(&ran.err);
    let (sum, total) = (rows.iter().map(|row| row[0]).sum::<f64>(), rows.last().unwrap()[1]);
    assert!(ran.status == 3 && ran.out.is_empty() && rows.len() > 1 && total >= 3e8, "{ran:?}");
    assert_near(sum, total, total / 1000.0, &ran);
    scratch.pmctop("-p faults no-such-program").fails(127, "command not found");
}

#[test]
fn a_system_event_has_a_column_for_each_chosen_cpu() {
    needs_root!();
    let ran = Scratch::new().pmctop("-c 0 -s cs,os -c '*' -s cpu-clock -l 0.1");
    let titles: Vec<_> = ran.err.lines().next().unwrap().split_whitespace().collect();
    assert_eq!(titles[..3], ["#", "s/00/cs", "s/00/cpu-clock"]);
    assert_eq!(titles.len(), 2 + pmctop::pmc::Sysfs::system().online_cpus().unwrap().len());
    assert!(matches!(&columns(&ran.err)[..], [row] if row[1] >= 0.99e8), "{ran:?}");
}

#[test]
fn a_limit_ends_the_command_and_gives_a_last_row() {
    needs!();
    let scratch = Scratch::new();
    let ran = scratch.pmctop("-p faults -l 0.3 sleep 600");
    assert!(ran.status == 0 && columns(&ran.err).len() == 1, "{ran:?}");
}

#[test]
fn an_interrupt_gives_a_last_row_and_each_pattern_finds_its_target() {
    needs!();
    let scratch = Scratch::new();
    let names = ["7zip", "other"].map(|name| format!("{name}{}", std::process::id()));
    let mut workloads = names.each_ref().map(|name| {
        scratch.build("faults", name, "");
        Running::ready(scratch.command(format!("./{name}")).arg("late"))
    });
    let line = format!("exec \"$PMCTOP\" -p faults -w 3600 -t {} -t {} -o out", names[0], names[1]);
    let mut pmctop = Running::start(&mut scratch.shell(&line));
    wait_for_text(&scratch, "out", "");
    workloads.iter_mut().for_each(take_faults);
    pmctop.signal(Signal::INT);
    assert!(pmctop.wait().success());
    let rows = columns(&std::fs::read_to_string(scratch.path("out")).unwrap());
    assert_near(rows[0][0], 24_000.0, 240.0, &rows);
}

#[test]
fn children_count_only_with_d_and_their_absence_is_reported() {
    needs!();
    let scratch = Scratch::with("faults");
    let [without, with] =
        ["", "-d"].map(|flag| scratch.pmctop(&format!("{flag} -p faults sh -c './faults; true'")).err);
    let total = |text| columns(text).iter().map(|row| row[0]).sum::<f64>();
    assert!(total(&without) < 1000.0 && without.contains("add -d"), "{without}");
    assert!(total(&with) > 12_000.0 && !with.contains("add -d"), "{with}");
}

#[test]
fn each_process_has_its_count_at_exit() {
    needs!();
    let scratch = Scratch::with("faults");
    for user in [String::new(), scratch.as_a_user()] {
        let dump =
            scratch.sh(&format!("{user} ./pmctop -d -E -p faults sh -c './faults; ./faults; true'")).err;
        if dump.contains("on this kernel") {
            continue;
        }
        let mut counts = dumped(&dump, "exitval");
        counts.sort_by(f64::total_cmp);
        assert!(counts.len() == 3 && counts[0] < 1000.0, "{dump}");
        counts[1..].iter().for_each(|&count| assert_near(count, 12_100.0, 100.0, &dump));
    }
}

#[test]
fn time_slices_add_up_to_the_total_and_show_in_the_processes_view() {
    needs_root!();
    let scratch = Scratch::with("faults");
    scratch.pmctop("-W -p faults -O run.log ./faults").ok();
    let slices = dumped(&scratch.pmctop("-R run.log").ok(), "cswval");
    assert!(slices.len() >= 3);
    assert_near(slices.iter().sum(), 12_100.0, 100.0, &slices);
    assert!(scratch.pmctop("-R run.log -T").ok().contains("per time slice"));
}

#[test]
fn counts_mix_with_samples_and_replay_to_the_same_columns() {
    needs!();
    let scratch = Scratch::with("split");
    scratch.pmctop("-P cpu-clock -p faults -C -p task-clock -w 0.1 -O run.log -o live ./split 1").ok();
    let live = std::fs::read_to_string(scratch.path("live")).unwrap();
    assert!(columns(&live).len() > 1, "{live}");
    assert_eq!(scratch.pmctop("-R run.log --columns -w 0.1").ok(), live);
    scratch.stacks("run.log").assert_share(";hash_block;", 50.0..=70.0);
}

#[test]
fn the_processes_view_has_exact_rows_for_exited_processes_and_their_threads() {
    needs!();
    let scratch = Scratch::with("faults");
    let mut top = Pty::pmctop(&scratch, "-T -d -p faults --accumulate sh -c './faults; true'");
    top.sees("the command has exited");
    let row = top.sees_line(&[" faults ", "exited"]);
    assert_total(&row, 12_100.0);
    assert!(!row.contains('~') && !top.screen().contains("in no known task"), "{}", top.screen());
    assert_total(&top.press("\r").sees_line(&["large"]), 9000.0);
    assert_total(&top.sees_line(&["small"]), 3000.0);
    assert_eq!(top.press("q").exit_status(), 0);
}

#[test]
fn plain_frames_show_counts_beside_samples() {
    needs!();
    let frames = Scratch::with("faults").pmctop("-P cpu-clock -p faults --accumulate ./faults").ok();
    let last = frames.lines().rfind(|line| line.contains(" faults ")).unwrap();
    assert!(frames.contains("%SAMP") && last.contains('~'), "{frames}");
    assert_total(last, 12_100.0);
}

#[test]
fn sampled_events_stand_side_by_side_with_their_ratio() {
    use pmctop::model::*;
    let (scratch, mut out) = (Scratch::new(), Emitter::default());
    out.meta(Meta::Host(Box::default()));
    let process = Process { lifetime: Lifetime(1), pid: Pid(9), name: "demo".into(), cgroup: None };
    let process = out.process(&process);
    let thread = out.thread(&Thread { process, tid: Tid(9), name: "demo".into() });
    for (index, (name, periods)) in
        [("cycles", [300, 100]), ("instructions", [150, 250])].into_iter().enumerate()
    {
        let (event, name, rate) = (EventId::at(index), Text::new(name), Rate::Hertz(997));
        let about = Event { requested: name.clone(), name, unit: Unit::Events, rate, ..Event::default() };
        out.meta(Meta::Event(event, about.into()));
        for (function, period) in ["[slow]", "[quick]"].into_iter().zip(periods) {
            let location = out.marker(function);
            let stack = out.stack(None, location);
            out.fact(Fact::Sample(Sample {
                time: Time(1),
                event,
                cpu: Cpu(0),
                thread,
                stack,
                period,
                joined: 0,
                ended: EndedWaits::default(),
            }));
        }
    }
    let mut log = pmctop::log::LogWriter::new(Vec::new()).unwrap();
    log.write(&out.take()).unwrap();
    std::fs::write(scratch.path("run.log"), log.finish().unwrap()).unwrap();
    let mut top = Pty::pmctop(&scratch, "-R run.log");
    top.sees("[slow]");
    top.press("e").sees("IPC");
    top.sees_line(&["[slow]", "75.0", "37.5", "~0.50"]);
    top.sees_line(&["[quick]", "25.0", "62.5", "~2.50"]);
}

#[test]
fn a_running_thread_is_seen_live() {
    needs!();
    let scratch = Scratch::with("split");
    let mut top = Pty::pmctop(&scratch, "-T -p task-clock -w 0.2 ./split 30");
    let is_busy = |line: &str| line.contains(" split ") && line.contains("cpu") && !line.contains("0.00cpu");
    assert!(!top.until("a rate", |screen| screen.lines().any(is_busy)).contains("exited"));
    assert_eq!(top.press("q").exit_status(), 0);
}

#[test]
fn more_threads_than_descriptors_are_sampled_by_cpu_and_nothing_else_is_kept() {
    needs_root!();
    let scratch = Scratch::with("faults");
    let mut workload = Running::ready(scratch.command("./faults").args(["late", "1500"]));
    let line = format!(
        "ulimit -n 1024; exec \"$PMCTOP\" -N -n 100 -P faults -t {} -O run.log 2>err",
        workload.pid()
    );
    let mut pmctop = Running::start(&mut scratch.shell(&line));
    wait_for_text(&scratch, "err", "measuring each CPU");
    scratch.sh("cp faults stranger; ./stranger").ok();
    take_faults(&mut workload);
    pmctop.signal(Signal::INT);
    assert!(pmctop.wait().success());
    let event = &scratch.report("run.log --by pid")["events"][0];
    assert_eq!(share_of(event, "pid", workload.pid()), 100.0);
    assert_near(event["period"].as_f64().unwrap(), 12_000.0, 2400.0, event);
    assert!(!scratch.pmctop("-R run.log").ok().contains("stranger"));
}

#[test]
fn counting_never_substitutes_an_event_or_a_scope() {
    needs_root!();
    let scratch = Scratch::new();
    scratch.pmctop("-p software/config=999/ true").fails(69, "software/config=999/");
    scratch.pmctop("-C -P cpu-clock true").fails(64, "need an event to count");
    if !has_pmu() {
        scratch.pmctop("-p cycles true").fails(69, "needs a hardware PMU");
    }
    if pmctop::pmc::Access::here().paranoid > Some(0) {
        scratch.sh(&format!("{} ./pmctop -s faults -l 0.1", scratch.as_a_user())).fails(77, "paranoid");
    }
}
