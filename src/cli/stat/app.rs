//! `--app`: waiting for a program to appear, or to be restarted.

use crate::failure::{Result, Status};
use crate::model::{Pid, Text};
use crate::procfs;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const APPEARS_WITHIN: Duration = Duration::from_secs(20);
const ENDS_WITHIN: Duration = Duration::from_secs(30);
/// The kernel cuts the name of a thread to this.
const NAME_BYTES: usize = 15;
/// An interpreter, its one argument, and the script.
const SCRIPT_WORDS: usize = 3;

fn command_line(pid: Pid) -> Vec<PathBuf> {
    let line = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    line.split(|&byte| byte == 0).map(|word| OsStr::from_bytes(word).into()).collect()
}

/// A script has its interpreter first on its command line, but its own name.
fn is_named(pid: Pid, name: &OsStr) -> bool {
    command_line(pid)[0].file_name() == Some(name)
        || procfs::thread_name(pid.main_thread()) == Some(Text::new(name.as_bytes()))
}

/// `real` is `path` without its links.
fn runs_file(pid: Pid, path: &Path, real: &Path) -> bool {
    let executable = std::fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
    let executable = executable.as_os_str().as_bytes();
    // It may have been built anew since it started.
    if executable.strip_suffix(b" (deleted)").unwrap_or(executable) == real.as_os_str().as_bytes() {
        // One file may be many programs, each behind a link of its own.
        let names = [path, real].map(|path| path.file_name().unwrap_or_default());
        return names[0] == names[1] || names.iter().any(|name| is_named(pid, name));
    }
    let (directory, name) =
        (PathBuf::from(format!("/proc/{pid}/cwd")), procfs::thread_name(pid.main_thread()));
    let is_it = |(at, word): (usize, &PathBuf)| {
        let own_name = word.file_name().unwrap_or_default().as_bytes();
        let is_script = name == Some(Text::new(&own_name[..own_name.len().min(NAME_BYTES)]));
        (at == 0 || is_script) && directory.join(word).canonicalize().is_ok_and(|file| file == real)
    };
    command_line(pid).iter().take(SCRIPT_WORDS).enumerate().any(is_it)
}

fn processes(name: &str) -> Vec<Pid> {
    let path = Path::new(name);
    let real = name
        .contains('/')
        .then(|| path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or(path.into()));
    let runs_it = |&pid: &Pid| {
        real.as_ref().map_or_else(|| is_named(pid, name.as_ref()), |real| runs_file(pid, path, real))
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
