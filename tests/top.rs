//! Top on a real pseudo-terminal.

#[macro_use]
mod support;
use rustix::process::{Signal, kill_process};
use std::time::Duration;
use support::{pty::Pty, *};

const HOME: &str = "\x1b[H";
const END: &str = "\x1b[F";

fn does_the_main_job(scratch: &Scratch, user: &str) {
    // A name of its own, since another test's copy may be running too.
    scratch.build("split", "split", &format!("-Dhash_block=hash_{0} -Dindex_file=index_{0}", user.len()));
    let (hot, caller) = (format!("hash_{}", user.len()), format!("index_{}", user.len()));
    let _busy = Running::start(&mut scratch.shell(&format!("exec {user} ./split 120")));
    let mut top = Pty::run(scratch, &format!("exec {user} ./pmctop -S instructions -S page-faults"));
    let event = if has_pmu() { "instructions" } else { "cpu-clock" };
    top.sees_line(&["split", &hot, &caller]);
    top.sees_line(&[&format!("PMC: [{event}]"), "delta"]);
    top.press("n").sees("CALLTREE");
    top.press("n").sees("COMMAND");
    top.press("NN").sees("CALLERS");
    top.press("p").sees("PMC: [page-faults]");
    top.press("p").sees(&format!("PMC: [{event}]"));
    top.press("m").sees(&format!("PMC: {event}.0"));
    top.press("m").sees(&format!("PMC: [{event}]"));
    top.press(" ").sees("paused");
    let paused = top.after(Duration::from_millis(500));
    assert_eq!(top.after(Duration::from_millis(2200)), paused);
    top.press("n").sees("CALLTREE");
    assert_eq!(top.press("N").sees("CALLERS"), paused);
    top.press(" ").until("the pause to end", |screen| !screen.contains("paused"));
    assert_eq!(top.press("q").exit_status(), 0);
    assert!(top.is_restored());
}

#[test]
fn top_names_the_hot_function_and_its_keys_work_as_root() {
    needs_root!();
    let scratch = Scratch::new();
    scratch.as_a_user();
    does_the_main_job(&scratch, "");
}

#[test]
fn top_names_the_hot_function_and_its_keys_work_as_an_ordinary_user() {
    needs!("setpriv");
    let scratch = Scratch::new();
    does_the_main_job(&scratch, &scratch.as_a_user());
}

#[test]
fn the_terminal_is_restored_and_the_log_closed_however_top_ends() {
    needs!();
    let scratch = Scratch::new();
    for (ending, status) in [("q", 0), ("\x03", 0), ("SIGTERM", 130)] {
        let mut top = Pty::pmctop(&scratch, "-T -O run.log sleep 600");
        top.sees("PMC: [");
        assert!(!top.is_restored());
        if ending == "SIGTERM" {
            kill_process(top.pid(), Signal::TERM).unwrap()
        } else {
            _ = top.press(ending)
        }
        assert_eq!(top.exit_status(), status, "{ending:?}");
        assert!(top.is_restored(), "{ending:?}");
        assert!(!scratch.report("run.log")["notices"].to_string().contains("missing"));
    }
}

#[test]
fn ctrl_z_gives_the_terminal_back_until_the_job_is_continued() {
    needs!("bash");
    let mut shell = Pty::run(
        &Scratch::new(),
        "exec bash -c 'cd /; set -m; $PMCTOP -- sleep 600; echo stopped; read; fg'",
    );
    shell.sees("PMC: [");
    shell.press("\x1a").sees("stopped");
    assert!(shell.is_restored());
    shell.press("\n").sees("PMC: [");
    shell.press("n").sees("CALLTREE");
    assert_eq!(shell.press("q").exit_status(), 0);
}

/// Runs itself again on a terminal, and there panics on another thread than the screen's.
#[test]
fn a_panic_restores_the_terminal() {
    if std::env::var_os("PANIC_ON_TERMINAL").is_some() {
        let terminal =
            pmctop::cli::top::terminal::Terminal::enter(&std::fs::File::create("/dev/tty").unwrap()).unwrap();
        terminal.paint(ratatui::buffer::Buffer::with_lines(["painted"]));
        std::io::Read::read_exact(&mut std::io::stdin(), &mut [0]).unwrap();
        _ = std::thread::spawn(|| panic!("on purpose")).join();
    }
    let this = std::env::current_exe().unwrap();
    let scratch = Scratch::new();
    let mut top = Pty::run(
        &scratch,
        &format!(
            "PANIC_ON_TERMINAL=1 RUST_BACKTRACE=0 exec '{}' --nocapture a_panic_restores",
            this.display()
        ),
    );
    top.sees("painted");
    assert_eq!(top.press("x").exit_status(), 101);
    assert!(top.is_restored() && top.screen().contains("on purpose"), "{}", top.screen());
}

#[test]
fn top_closes_its_log_and_exits_when_the_terminal_vanishes_with_hangups_ignored() {
    needs!();
    let scratch = Scratch::with("split");
    let mut top = Pty::run(&scratch, "trap '' HUP; exec $PMCTOP -T -O run.log ./split 600");
    top.sees("hash_block");
    top.vanish();
    assert_eq!(top.exit_status(), 0);
    assert!(!scratch.report("run.log")["notices"].to_string().contains("missing"));
}

#[test]
fn a_terminal_that_stops_reading_does_not_stop_the_recording() {
    needs!();
    let scratch = Scratch::with("split");
    let mut top =
        Pty::pmctop(&scratch, "-T -w 0.01 -O run.log -d -P cpu-clock sh -c './split 5; touch done'");
    top.sees("PMC: [");
    // Whole repaints soon fill the terminal's buffer.
    wait_until("the command is done", || {
        top.press("\x0c").pid().as_raw_pid() > 0 && scratch.path("done").exists()
    });
    top.sees("accumulate");
    assert_eq!(top.press("q").exit_status(), 0);
    assert_near(scratch.stacks("run.log").total() as f64, 5050.0, 250.0, "samples");
}

#[test]
fn a_command_keeps_off_the_screen_and_its_output_follows_at_the_end() {
    needs!();
    let mut top =
        Pty::run(&Scratch::new(), "cd /; exec $PMCTOP -- sh -c 'echo to-out; echo to-err >&2; cat; exit 3'");
    assert!(!top.sees_line(&["has exited"]).contains("to-") && !top.sees("accumulate").contains("to-"));
    assert_eq!(top.press("q").exit_status(), 3);
    assert!(top.screen().contains("to-out\nto-err"), "{}", top.screen());
}

#[test]
fn quitting_leaves_an_attached_process_alone_at_any_window_size() {
    needs!();
    let scratch = Scratch::with("split");
    let mut target = Running::start(scratch.command("./split").arg("600"));
    let mut top = Pty::pmctop(&scratch, &format!("-t {}", target.pid()));
    top.sees("hash_block");
    for (columns, rows) in [(1, 1), (2, 40), (120, 2), (9, 5)] {
        top.resize(columns, rows);
        top.press("nnnnn").after(Duration::from_millis(100));
    }
    top.resize(120, 40);
    top.sees_line(&["hash_block", "index_file"]);
    assert_eq!(top.press("q").exit_status(), 0);
    assert!(target.0.try_wait().unwrap().is_none());
}

#[test]
fn inlined_frames_are_loaded_when_asked_for_even_after_the_run() {
    needs!();
    let scratch = Scratch::with("named");
    let mut top = Pty::pmctop(&scratch, "-- ./named 0.3");
    assert!(!top.sees("has exited").contains("inlined_spin"));
    top.press("i").sees_line(&["inlined_spin (inlined)", "hot"]);
}

#[test]
fn a_spike_ten_seconds_ago_can_be_found_annotated_compared_and_saved() {
    needs!();
    let scratch = Scratch::with("phases");
    let mut top = Pty::pmctop(&scratch, "-T -O run.log -P cpu-clock ./phases");
    top.after(Duration::from_secs(10));
    let then = top.press(HOME).press("]").sees("1.0-2.0s");
    assert!(then.contains("first_phase") && !then.contains("second_phase"), "{then}");
    let samples = scratch.report("run.log --from 1 --to 2")["events"][0]["samples"].clone();
    assert!(then.contains(&format!("Samples: {samples} ")), "{samples}: {then}");
    let line = top.press("a").sees_line(&["phases.c:12", "SPIN(1000001);"]);
    assert!(line.split_whitespace().next().unwrap().parse::<f64>().is_ok_and(|share| share > 95.0), "{line}");
    top.press("\x1b").sees("CALLERS");
    let change = |line: String| line.split_whitespace().next().unwrap().parse::<f64>().unwrap();
    assert_near(change(top.press("b").press(END).sees_line(&["second_phase"])), 100.0, 4.0, "the second");
    assert_near(change(top.sees_line(&["first_phase"])), -100.0, 4.0, "the first");
    top.press("w\x15saved.log\r").sees("samples to saved.log");
    assert_eq!(top.press("q").exit_status(), 0);
    scratch.stacks("saved.log").assert_share(";main;second_phase;", 30.0..);
    let early = |log: &str| scratch.report(&format!("{log} --to 5 --by symbol,line"))["events"].clone();
    assert_eq!(early("saved.log"), early("run.log"));
    assert!(share_of(&early("saved.log")[0], "symbol", "first_phase") > 20.0);
}

#[test]
fn a_replay_plays_and_shows_recorded_lines_when_the_binary_has_changed() {
    needs!();
    let scratch = Scratch::with("split");
    scratch.record("./split 0.6");
    scratch.sh("mv run.log old.log").ok();
    scratch.build("named", "split", "");
    scratch.record("./split 0.3");
    let mut top = Pty::pmctop(&scratch, "-R old.log -w 0.2");
    top.sees("accumulate");
    top.press("a").sees("differs from the binary that was recorded");
    top.sees_line(&["split.c:5"]);
    top.press("\x1b").sees("CALLERS");
    top.press(" ").sees("playing");
    top.sees("paused");
    let compared = scratch.pmctop("-T -R run.log --baseline old.log").ok();
    assert!(
        compared.lines().any(|line| line.contains(" hash_block") && line.trim_start().starts_with('-')),
        "{compared}"
    );
}

#[test]
fn saving_spares_the_log_and_a_chosen_time_outlasts_the_history() {
    needs!();
    let scratch = Scratch::with("split");
    let mut top = Pty::pmctop(&scratch, "-T -w 0.2 --history 2 -O run.log -P cpu-clock ./split 60");
    top.sees("hash_block");
    let time = |screen: String| {
        screen.split_whitespace().skip_while(|word| *word != "delta").nth(1).unwrap().to_owned()
    };
    top.after(Duration::from_millis(500));
    top.press(HOME).until("a range", |screen| time(screen.to_owned()).contains('-'));
    assert_eq!(time(top.screen()), time(top.after(Duration::from_secs(3))));
    top.press("w\x15run.log\r").sees("would replace the recording");
    assert_eq!(top.press("q").exit_status(), 0);
    assert!(scratch.stacks("run.log").total() > 1000 && !scratch.path("run.log.old").exists());
}
