//! `--app`: waiting for a program to appear, or to be restarted.

use crate::failure::{Result, Status};
use crate::model::{Pid, Text};
use crate::procfs;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

const APPEARS_WITHIN: Duration = Duration::from_secs(20);
const ENDS_WITHIN: Duration = Duration::from_secs(30);

fn processes(name: &str) -> Vec<Pid> {
    let runs_it = |&pid: &Pid| {
        let line = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        let program = Path::new(OsStr::from_bytes(line.split(|&byte| byte == 0).next().unwrap_or_default()));
        // A script has its interpreter first on its command line, but its own name.
        (program.file_name() == Some(name.as_ref())
            || procfs::thread_name(pid.main_thread()).as_deref() == Some(name))
            && pid.0 != std::process::id() as i32
            && procfs::is_running(pid)
    };
    procfs::pids().into_iter().filter(runs_it).collect()
}

pub fn find(name: &str, restart: bool, pause: Duration) -> Result<Vec<Pid>> {
    let (name, shown) = (name.trim(), Text::new(name.trim()));
    let wait = |patience: Duration, what: &str, is_so: &mut dyn FnMut() -> bool| {
        let start = Instant::now();
        if !is_so() {
            crate::cli::say(format_args!("waiting for {shown} to {what}"));
            while !is_so() {
                if start.elapsed() >= patience {
                    let seconds = patience.as_secs();
                    return Err(Status::BadData.because(format!("{shown} did not {what} within {seconds} s")));
                }
                std::thread::sleep(pause);
            }
        }
        Ok(())
    };
    let mut found = processes(name);
    if restart {
        wait(ENDS_WITHIN, "end", &mut || !found.iter().any(|&pid| procfs::is_running(pid)))?;
    }
    wait(APPEARS_WITHIN, "start", &mut || {
        found = processes(name);
        !found.is_empty()
    })?;
    Ok(found)
}
