//! No failed start, reader or limit costs a recording, and no ended command leaves processes behind.

#[macro_use]
mod support;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::fs::{self, File};
use std::io::Read;
use support::{pty::Pty, *};

/// Every file of the directory, with its contents.
fn files(scratch: &Scratch) -> String {
    scratch.sh("ls -Ali; find . -type f ! -name pmctop | sort | xargs cksum").ok()
}

fn start(scratch: &Scratch, arguments: &str) -> Running {
    Running::start(&mut scratch.shell(&format!("exec $PMCTOP {arguments}")))
}

fn read(scratch: &Scratch, name: &str) -> String {
    fs::read_to_string(scratch.path(name)).unwrap_or_default()
}

fn wait_for(scratch: &Scratch, name: &str) {
    wait_until(name, || scratch.path(name).exists());
}

/// A fifo that is full, and stays open for as long as the result.
fn stalled_fifo(scratch: &Scratch, name: &str) -> File {
    scratch.sh(&format!("mkfifo {name}")).ok();
    let fifo = File::options().read(true).write(true).open(scratch.path(name)).unwrap();
    rustix::io::ioctl_fionbio(&fifo, true).unwrap();
    while rustix::io::write(&fifo, &[0; 4096]).is_ok() {}
    fifo
}

#[track_caller]
fn assert_half_a_second(scratch: &Scratch, log: &str) {
    let report = scratch.report(log);
    assert_near(report["events"][0]["period"].as_f64().unwrap() / 1e9, 0.5, 0.1, &report);
    assert!(!report["notices"].to_string().contains("missing"), "{report}");
}

#[test]
fn a_failed_start_leaves_every_file_as_it_was() {
    needs!();
    let scratch = Scratch::new();
    scratch.sh("for name in log log.old text graph; do echo $name >$name; done").ok();
    let before = files(&scratch);
    for (arguments, status) in [
        ("-O log -o text -G graph ./absent", 127),
        ("-O log -T -o text ./graph", 126),
        ("-O new -p faults -o newer ./absent", 127),
        ("-O log -o text -G nowhere/graph true", 73),
        ("-O nowhere/log -o text true", 73),
        ("-O log -o text -g -D nowhere true", 73),
        ("record -o log ./absent", 127),
        ("stat -e faults -o text ./absent", 127),
        ("stat -e faults -i 10 -o text ./absent", 127),
    ] {
        assert_eq!(scratch.pmctop(arguments).status, status, "{arguments}");
        assert_eq!(files(&scratch), before, "{arguments}");
    }
    assert_eq!(Pty::pmctop(&scratch, "-T -O log ./absent").exit_status(), 127);
    assert_eq!(files(&scratch), before);
}

#[test]
fn a_name_that_cannot_be_taken_is_found_before_the_command_runs() {
    needs_root!("setpriv");
    let scratch = Scratch::new();
    let user = scratch.as_a_user();
    scratch.sh("mkdir -m 1777 sticky; mkdir closed log.old; touch log sticky/theirs").ok();
    let long = "x".repeat(300);
    let outputs =
        ["-O log", "-O new/", "-O sticky/theirs", "-o sticky/theirs", "-G closed/graph", "-g -D closed"];
    for output in outputs.into_iter().chain([&*format!("-O {long}"), "stat -o sticky/theirs"]) {
        scratch.sh(&format!("{user} ./pmctop {output} touch ran")).fails(73, "cannot");
        assert!(!scratch.path("ran").exists(), "{output}");
    }
}

#[test]
fn no_reader_keeps_the_time_limit_or_a_signal_from_ending_a_run() {
    needs!();
    let scratch = Scratch::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let socket = format!("-O {} LIMIT", listener.local_addr().unwrap());
    let lines = [
        ("-O full LIMIT", Some(73)),
        ("-O - LIMIT >full", Some(73)),
        ("-O unopened LIMIT", Some(73)),
        ("-P cpu-clock -o unopened LIMIT", Some(73)),
        ("-P cpu-clock -q -F unopened LIMIT", Some(73)),
        ("-P cpu-clock -T -w 0.1 LIMIT >full", Some(73)),
        ("-p faults -w 0.1 LIMIT 2>full", Some(73)),
        ("-e cpu-clock -O /dev/null LIMIT 2>full", None),
        ("stat -e faults -i 10 --dumpoptions LIMIT >full", Some(73)),
        ("stat -e faults -o unopened LIMIT", Some(73)),
        (&socket, None),
    ];
    let _full = stalled_fifo(&scratch, "full");
    scratch.sh("mkfifo unopened").ok();
    let mut runs = Vec::new();
    for (number, (line, status)) in lines.into_iter().enumerate() {
        let limit = if line.starts_with("stat") { "-d 0.3" } else { "-l 0.3" };
        let timed = format!("2>err{number} {} sleep 600", line.replace("LIMIT", limit));
        let signalled =
            format!("2>/dev/null {} sh -c ': >began{number}; exec sleep 600'", line.replace("LIMIT", ""));
        let (timed, signalled) = (start(&scratch, &timed), start(&scratch, &signalled));
        wait_for(&scratch, &format!("began{number}"));
        signalled.signal([Signal::INT, Signal::TERM, Signal::QUIT][number % 3]);
        runs.push((line, status, timed, signalled));
    }
    for (number, (line, status, mut timed, mut signalled)) in runs.into_iter().enumerate() {
        assert_eq!(timed.wait().code(), status.or(Some(0)), "{line}");
        assert!(signalled.wait().code().is_some_and(|code| code == status.unwrap_or(code)), "{line}");
        let said = read(&scratch, &format!("err{number}"));
        assert_eq!(said.contains("were dropped"), status.is_some() && !line.contains("2>"), "{line}: {said}");
    }
}

#[test]
fn a_reader_that_comes_late_gets_the_whole_log() {
    needs!();
    let scratch = Scratch::with("split");
    scratch.sh("mkfifo fifo").ok();
    let mut recorder = start(&scratch, "-P cpu-clock -O fifo ./split 0.5 2>err");
    wait_until("the run is over", || read(&scratch, "err").contains("waiting for a reader of fifo"));
    assert_half_a_second(&scratch, "fifo");
    assert!(recorder.wait().success());
}

#[test]
fn text_that_is_not_read_holds_up_no_log_and_loses_nothing() {
    needs!();
    let scratch = Scratch::with("split");
    let mut fifo = stalled_fifo(&scratch, "full");
    let mut recorder = start(&scratch, "-P cpu-clock -O log -o full ./split 0.5");
    wait_for(&scratch, "log");
    wait_until("the log is closed", || {
        let ran = scratch.pmctop("report log");
        ran.status == 0 && !ran.err.contains("missing")
    });
    assert_half_a_second(&scratch, "log");
    let mut text = Vec::new();
    wait_until("the text is read", || {
        let has_exited = recorder.0.try_wait().unwrap().is_some();
        _ = fifo.read_to_end(&mut text);
        has_exited
    });
    assert!(recorder.wait().success());
    let samples = String::from_utf8_lossy(&text).matches("\ncallchain ").count();
    assert_eq!(samples as u64, scratch.stacks("log").total());
}

#[test]
fn one_output_s_failure_ends_no_other() {
    needs!();
    let scratch = Scratch::with("split");
    let ran = scratch.sh(
        "{ $PMCTOP -T -w 0.05 -d -P cpu-clock -O log sh -c './split 0.5; exit 7'; echo $? >status; } | true",
    );
    assert!(ran.err.contains("the other outputs go on"), "{ran:?}");
    assert_eq!(read(&scratch, "status"), "7\n");
    assert_half_a_second(&scratch, "log");

    scratch.pmctop("-P cpu-clock -O beside -o /dev/full ./split 0.5").fails(73, "No space left");
    assert_half_a_second(&scratch, "beside");
    scratch.pmctop("-P cpu-clock -O /dev/full -m addresses ./split 0.5").fails(73, "No space left");
    assert_near(read(&scratch, "addresses").lines().count() as f64, 500.0, 100.0, "samples");
    scratch.pmctop("-R log -T -o /dev/full -G graph").fails(73, "No space left");
    assert!(read(&scratch, "graph").contains("hash_block"));

    let mut top = Pty::pmctop(&scratch, "-T -O /dev/full -P cpu-clock ./split 600");
    top.sees("No space left");
    top.press("n").sees("CALLTREE");
    assert_eq!(top.press("q").exit_status(), 73);
}

#[test]
fn a_run_ends_with_its_last_reader() {
    needs!();
    let scratch = Scratch::new();
    for flags in ["-T -w 0.05", "-T -w 0.05 -v -G -", "stat -i 10"] {
        let line = format!("{{ $PMCTOP {flags} sleep 600 2>err; echo $? >status; }} | true");
        Running::start(&mut scratch.shell(&line)).wait();
        assert_eq!(read(&scratch, "status"), "0\n", "{flags}");
    }
}

/// Each of the four writes its pid: a child, an orphan, a daemon in its own session, and one that is stopped.
const SPAWNER: &str = r#"
    stay='echo $$ >>pids; exec sleep 600'
    (sh -c "$stay" &)
    setsid -f sh -c "$stay"
    setsid -f sh -c 'echo $$ >>pids; kill -STOP $$'
    sh -c "$stay"
    true"#;

fn pids(scratch: &Scratch) -> Vec<i32> {
    read(scratch, "pids").lines().map(|pid| pid.parse().unwrap()).collect()
}

/// Kills those that run, and returns how many did.
fn kill_survivors(pids: &[i32]) -> usize {
    let running = pids.iter().filter(|&&pid| pmctop::procfs::is_running(pmctop::model::Pid(pid)));
    running.filter(|&&pid| kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).is_ok()).count()
}

#[test]
fn ending_a_command_ends_all_that_it_started() {
    needs!("setsid");
    let check = |end: fn(&Scratch)| {
        let scratch = Scratch::new();
        fs::write(scratch.path("spawner"), SPAWNER).unwrap();
        end(&scratch);
        let pids = pids(&scratch);
        assert_eq!((pids.len(), kill_survivors(&pids)), (4, 0));
    };
    fn started(scratch: &Scratch, flags: &str) -> Running {
        let running = start(scratch, &format!("{flags} sh spawner >/dev/null 2>&1"));
        wait_until("all have started", || pids(scratch).len() == 4);
        running
    }
    let endings: [fn(&Scratch); 5] = [
        |scratch| assert!(started(scratch, "-O log -l 3").wait().success()),
        |scratch| assert!(started(scratch, "stat -d 3").wait().success()),
        |scratch| {
            let mut stat = started(scratch, "stat");
            stat.signal(Signal::TERM);
            stat.wait();
        },
        // As Ctrl-C does, which ends the command before pmctop can.
        |scratch| {
            let mut recorder = started(scratch, "-O log");
            kill_process_group(Pid::from_child(&recorder.0), Signal::INT).unwrap();
            recorder.wait();
        },
        |scratch| {
            let mut top = Pty::pmctop(scratch, "-- sh spawner");
            top.sees("PMC:");
            wait_until("all have started", || pids(scratch).len() == 4);
            assert_eq!(top.press("q").exit_status(), 0);
        },
    ];
    std::thread::scope(|scope| endings.into_iter().for_each(|end| _ = scope.spawn(move || check(end))));
}

#[test]
fn daemons_of_a_command_that_exited_and_strangers_are_left_alone() {
    needs!();
    let daemon = "sleep 600 >/dev/null 2>&1 & echo $! >>pids";
    for line in [
        format!("$PMCTOP -O log -l 600 sh -c '{daemon}'"),
        format!("{daemon}; exec $PMCTOP -O log -l 0.1 sleep 600"),
        format!("$PMCTOP stat --repeat 2 sh -c 'test -e pids && kill $PPID && exec sleep 600; {daemon}'"),
    ] {
        let scratch = Scratch::new();
        scratch.sh(&line);
        assert_eq!(kill_survivors(&pids(&scratch)), 1, "{line}");
    }
}

#[test]
fn orphans_are_reaped_and_the_command_stays_in_our_process_group() {
    needs!();
    let scratch = Scratch::new();
    let script = "(true & echo $! >orphan); while test -e /proc/$(cat orphan); do sleep 0.01; done; \
                  cut -d' ' -f5 /proc/$$/stat >group; exit 7";
    fs::write(scratch.path("script"), script).unwrap();
    let mut recorder = start(&scratch, "-d -P cpu-clock -O log sh script");
    assert_eq!(recorder.wait().code(), Some(7));
    assert_eq!(read(&scratch, "group").trim(), recorder.pid().to_string());
}

#[test]
fn a_want_of_threads_or_descriptors_is_explained_and_costs_no_file() {
    needs_root!("setpriv", "prlimit");
    let scratch = Scratch::new();
    let user = scratch.as_a_user();
    for (resource, cause, least) in [("nproc", "cannot start", 1), ("nofile", "open files", 5)] {
        for arguments in ["-P cpu-clock -O kept true", "stat -e faults -i 10 -o kept true"] {
            let works = |limit: &u32| {
                fs::write(scratch.path("kept"), "precious").unwrap();
                let ran = scratch.sh(&format!("{user} prlimit --{resource}={limit} ./pmctop {arguments}"));
                if ran.status != 0 {
                    assert!(
                        matches!(ran.status, 71 | 73)
                            && (ran.err.contains(cause) || ran.err.contains("ulimit -n")),
                        "{limit}: {ran:?}"
                    );
                    assert_eq!(read(&scratch, "kept"), "precious", "{ran:?}");
                }
                ran.status == 0
            };
            assert!((least..4096).find(works).unwrap() > least);
        }
    }
}

#[test]
fn top_without_enough_threads_says_so_and_gives_the_terminal_back() {
    needs_root!("setpriv", "prlimit");
    let scratch = Scratch::new();
    let user = scratch.as_a_user();
    fs::write(scratch.path("log"), story::log(2)).unwrap();
    let works = |limit: &u32| {
        let mut top =
            Pty::run(&scratch, &format!("exec {user} prlimit --nproc={limit} ./pmctop -R log -l 0.1"));
        let status = top.exit_status();
        assert!(
            status == 0 || status == 71 && top.screen().contains("ulimit -u"),
            "{status}: {}",
            top.screen()
        );
        assert!(top.is_restored());
        status == 0
    };
    assert!((1..20).find(works).unwrap() > 3);
}

#[test]
fn a_want_of_memory_is_explained() {
    let scratch = Scratch::new();
    // Input of no known format is searched for a log, 16 MiB deep.
    scratch
        .sh("head -c 17M /dev/zero >zeros; ulimit -d 12000; $PMCTOP report zeros")
        .fails(71, "out of memory");
}
