//! Python, Go, Java and Node in their own words, on programs whose answers are known.

#[macro_use]
#[path = "../support/mod.rs"]
mod support;

/// The path of a program of a runtime that `tests/runtimes/install` provides, or of the system's.
macro_rules! runtime {
    ($name:expr, $program:expr) => {{
        needs!();
        let path = match $name {
            "system" => format!("/usr/bin/{}", $program),
            name => format!("/var/tmp/pmctop-runtimes/{name}/bin/{}", $program),
        };
        require!(std::path::Path::new(&path).exists(), "{path} is missing: run tests/runtimes/install");
        path
    }};
}

/// One test for each runtime.
macro_rules! for_each {
    ($test:ident: $($name:ident = $runtime:literal),+) => {
        mod $test {
            $(#[test] fn $name() { super::$test($runtime) })+
        }
    };
}

mod fuzzing;
mod go;
mod java;
mod node;
mod python;

use support::*;

/// Starts a workload, and records it as `user` from after it has begun.
fn attached(scratch: &Scratch, user: &str, flags: &str, command: &str) -> Stacks {
    scratch.sh("cp \"$WORKLOADS\"/[sS]plit.* .").ok();
    scratch.as_a_user();
    let target = Running::ready(&mut scratch.shell(&format!("exec {user} {command}")));
    scratch.record_attached(target, &format!("{user} ./pmctop {flags}"))
}

/// The stacks that have this text.
fn only(stacks: &Stacks, text: &str) -> Stacks {
    Stacks(stacks.0.iter().filter(|(stack, _)| format!(";{stack};").contains(text)).cloned().collect())
}

/// Leaves out the threads of a runtime's compilers and collector.
fn of_busiest_thread(scratch: &Scratch, flags: &str) -> Stacks {
    let tid = &scratch.report("run.log --by tid")["events"][0]["rows"][0]["tid"];
    scratch.stacks(&format!("run.log {flags} --tid {tid}"))
}

/// The 60/30/10 answer, as shares of the samples of one thread. Each path ends with the function that works.
#[track_caller]
fn assert_split(stacks: &Stacks, paths: [&str; 3]) {
    for (path, share) in paths.into_iter().zip([60.0, 30.0, 10.0]) {
        stacks.assert_share(path, share - 3.0..=share + 3.0);
    }
    stacks.assert_share(";[unknown];", ..=3.0);
    stacks.assert_share(";[cut];", ..=3.0);
}
