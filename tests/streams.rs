//! Logs through pipes and sockets.

#[macro_use]
mod support;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use support::{pty::Pty, *};

#[test]
fn a_piped_log_carries_its_names_and_none_of_the_command_s_output() {
    needs!();
    let line = "$PMCTOP -O - -d -P cpu-clock sh -c 'echo noise; ./split 0.5' | $PMCTOP export - --no-inline";
    let ran = Scratch::with("split").sh(line);
    assert!(ran.err.contains("noise") && !ran.err.contains("missing"), "{ran:?}");
    Stacks::parse(&ran.ok()).assert_share(";main;index_file;hash_block;", 50.0..=70.0);
}

#[test]
fn an_open_pipe_is_a_live_top_and_leaving_it_ends_the_recording() {
    needs!();
    let scratch = Scratch::with("split");
    let mut top = Pty::run(&scratch, "sh -c '$PMCTOP -O - -P cpu-clock ./split 600 2> err | $PMCTOP -R -'");
    top.sees("hash_block");
    top.press("q");
    assert_eq!(top.exit_status(), 0);
    assert!(scratch.sh("cat err").ok().contains("recording stopped"));
}

#[test]
fn a_log_crosses_a_loopback_connection() {
    needs!();
    let scratch = Scratch::with("split");
    let mut listen = scratch.shell("exec $PMCTOP export 127.0.0.1:0 --no-inline -o out");
    let mut reader = Running::start(listen.stderr(Stdio::piped()));
    let mut said = BufReader::new(reader.0.stderr.take().unwrap()).lines();
    let waiting = said.next().unwrap().unwrap();
    let address = waiting.rsplit(' ').next().unwrap();
    assert!(address.starts_with("127.0.0.1:"), "{waiting}");
    scratch.pmctop(&format!("-R {address}")).fails(66, "cannot listen");
    scratch.pmctop(&format!("-O {address} -P cpu-clock ./split 0.5")).ok();
    assert!(reader.wait().success());
    Stacks::parse(&scratch.sh("cat out").ok()).assert_share(";main;index_file;hash_block;", 50.0..=70.0);
}

#[test]
fn a_stalled_log_leaves_the_screen_live() {
    needs!();
    let scratch = Scratch::with("split");
    // A pipe that is full from the start, and that nobody reads.
    scratch.sh("mkfifo slow").ok();
    let pipe = std::fs::File::options().read(true).write(true).open(scratch.path("slow")).unwrap();
    rustix::io::ioctl_fionbio(&pipe, true).unwrap();
    while rustix::io::write(&pipe, &[0; 4096]).is_ok() {}
    let mut top = Pty::pmctop(&scratch, "-T -O slow -P cpu-clock ./split 600");
    top.sees("hash_block");
    top.press("n").sees("CALLTREE");
    drop(pipe);
    top.press("q");
    assert_eq!(top.exit_status(), 73);
}
