//! Each sample carries the cgroup of its process, however short that is.

#[macro_use]
mod support;
use pmctop::{log::LogReader, model::*, procfs};
use std::{fs, path::PathBuf};
use support::*;

/// The cgroup of each sample of a program in `run.log`, in order of time.
fn cgroups(scratch: &Scratch, program: &str) -> Vec<Option<Text>> {
    let mut reader = LogReader::new(fs::File::open(scratch.path("run.log")).unwrap());
    let mut catalog = Catalog::default();
    let cgroup = |record| {
        let Fact::Sample(sample) = catalog.absorb(record)? else { return None };
        let process = catalog.tables.process_of(sample.thread);
        (&*process.name == program).then(|| process.cgroup.clone())
    };
    std::iter::from_fn(|| reader.read().unwrap()).flatten().filter_map(cgroup).collect()
}

#[track_caller]
fn assert_all(found: &[Option<Text>], expected: &Text) {
    assert!(!found.is_empty() && found.iter().all(|path| path.as_ref() == Some(expected)), "{found:?}");
}

/// An empty cgroup under our own, which ends with the test.
struct ChildCgroup {
    directory: PathBuf,
    path: Text,
}

impl ChildCgroup {
    fn new(name: &str) -> Option<Self> {
        let mounts = fs::read_to_string("/proc/mounts").ok()?;
        let mount = mounts.lines().find(|line| line.contains(" cgroup2 "))?.split(' ').nth(1)?;
        let own = procfs::cgroup(procfs::own_pid())?;
        let path = format!("{}/pmctop-test-{}{name}", own.trim_end_matches('/'), std::process::id());
        let directory = PathBuf::from(format!("{mount}{path}"));
        fs::create_dir(&directory).ok().map(|()| Self { directory, path: path.into() })
    }
}

impl Drop for ChildCgroup {
    fn drop(&mut self) {
        _ = fs::remove_dir(&self.directory);
    }
}

#[test]
fn a_process_that_is_gone_when_it_is_first_heard_of_has_its_parent_s_cgroup() {
    needs!();
    let Some(own) = procfs::cgroup(procfs::own_pid()) else { return cannot_run("there is no cgroup v2") };
    let scratch = Scratch::with("named");
    for command in ["./named 0.01", "sh -c 'for n in $(seq 30); do (./named 0.004; :); done'"] {
        scratch.record(command);
        assert_all(&cgroups(&scratch, "named"), &own);
    }
}

#[test]
fn a_process_that_was_moved_has_its_own_cgroup_and_passes_it_on() {
    needs_root!();
    let Some(child) = ChildCgroup::new("") else { return cannot_run("no cgroup can be made") };
    let scratch = Scratch::with("named");
    let enter = format!("echo 0 >{}/cgroup.procs", child.directory.display());
    scratch.sh("cp named before; cp named after; cp named moved").ok();
    let short = |program| format!("for n in 1 2 3 4 5; do ./{program} 0.004; done; sleep 0.7");
    scratch.record(&format!(
        "sh -c '{}; ({enter}; exec ./moved 0.7); {enter}; {}'",
        short("before"),
        short("after")
    ));
    assert_all(&cgroups(&scratch, "before"), &procfs::cgroup(procfs::own_pid()).unwrap());
    assert_all(&cgroups(&scratch, "moved"), &child.path);
    assert_all(&cgroups(&scratch, "after"), &child.path);
}

#[test]
fn a_live_run_takes_the_present_and_future_processes_of_a_cgroup_and_nothing_of_the_others() {
    needs_root!();
    let Some(unit) = ChildCgroup::new(".service") else { return cannot_run("no cgroup can be made") };
    let inner = ChildCgroup::new(".service/inner").unwrap();
    let scratch = Scratch::with("named");
    scratch.sh("for name in present future outsider; do cp named $name; done").ok();
    let enter = |cgroup: &ChildCgroup| format!("echo 0 >{}/cgroup.procs", cgroup.directory.display());
    let _present =
        Running::ready(&mut scratch.shell(&format!("{}; exec ./present 60 wait </dev/null", enter(&unit))));
    let others = format!("sh -c './outsider 0.2; {}; exec ./future 0.4'", enter(&inner));
    let name = unit.path.rsplit('/').next().unwrap().trim_end_matches(".service");
    for flag in [format!("--cgroup /sys/fs/cgroup{}/", unit.path), format!("--container {name}")] {
        scratch.pmctop(&format!("-O run.log {flag} -- {others}")).ok();
        assert_all(&cgroups(&scratch, "present"), &unit.path);
        assert_all(&cgroups(&scratch, "future"), &inner.path);
        assert!(!scratch.pmctop("-R run.log").ok().contains("/outsider"));
        scratch.stacks("run.log").assert_none("outsider");
    }
    let stacks = scratch.stacks(&format!("run.log --cgroup {}", inner.path));
    assert!(stacks.count("future") > 0 && stacks.count("present") == 0);
    let counts = scratch.pmctop(&format!("-s task-clock --container {name} -l 0.2 -o -")).ok();
    assert!(counts.contains("p/task-clock"), "{counts}");
}

#[test]
fn a_live_run_says_why_it_cannot_take_a_cgroup() {
    let scratch = Scratch::new();
    scratch.pmctop("-l 1 --cgroup no/such/").fails(65, "there is no cgroup /no/such");
    scratch.pmctop("-l 1 --container no-such").fails(65, "no container's id starts with 'no-such'");
    scratch.pmctop("-l 1 --container /a/b").fails(64, "use --cgroup");
    scratch.pmctop("-l 1 --cgroup / -t $$").fails(64, "they take no -t");
}
