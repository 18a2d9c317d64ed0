//! Finding the processes to attach to.

use super::RootThread;
use crate::failure::{Result, Status};
use crate::model::{CgroupPattern, HashMap, HashSet, Pid, Target, Task, Text, Tid};
use crate::procfs;
use crate::source::live::request::Request;

/// The processes that a `-t` argument means: a pid, or a regular expression over command names.
pub fn find(pattern: &str) -> Result<Vec<Pid>> {
    let (pattern, shown) = (pattern.trim(), Text::new(pattern.trim()));
    let numbers: Vec<_> =
        pattern.split([',', ' ', '\t', '\n', '\r']).filter(|item| !item.is_empty()).collect();
    if numbers.is_empty() {
        return Err(
            Status::Usage.because("-t needs a pid or a regular expression, and was given an empty one")
        );
    }
    if numbers.iter().all(|number| number.bytes().all(|byte| byte.is_ascii_digit())) {
        let process = |number: &str| {
            let running = number
                .parse()
                .ok()
                .and_then(|id| procfs::process_of(Tid(id)))
                .filter(|&pid| procfs::is_running(pid));
            running.ok_or_else(|| Status::BadData.because(format!("there is no process {number}")))
        };
        return numbers.into_iter().map(process).collect();
    }
    let regex = regex_lite::Regex::new(pattern)
        .map_err(|error| Status::BadData.because(format!("'{shown}' is no regular expression: {error}")))?;
    let own = procfs::own_pid();
    let matches = |pid: &Pid| {
        *pid != own && procfs::thread_name(pid.main_thread()).is_some_and(|name| regex.is_match(&name))
    };
    let found: Vec<_> =
        procfs::pids().into_iter().filter(matches).filter(|&pid| procfs::is_running(pid)).collect();
    if found.is_empty() {
        return Err(Status::BadData
            .because(format!("no process has a name that matches '{shown}' (names are cut to 15 bytes)")));
    }
    Ok(found)
}

/// What a recording says that it is of.
pub fn describe(request: &Request) -> Target {
    const NAMED: usize = 3;
    let process = |pid: &Pid| match procfs::thread_name(pid.main_thread()) {
        Some(name) => format!("{name} (pid {pid})"),
        None => format!("pid {pid}"),
    };
    let cgroup = |pattern: &CgroupPattern| match pattern {
        CgroupPattern::Path(path) => format!("cgroup /{}", path.trim_start_matches('/')),
        CgroupPattern::Container(name) => format!("container {name}"),
    };
    let mut names = Vec::from_iter(request.targets.iter().take(NAMED).map(process));
    names.extend((request.targets.len() > NAMED).then(|| format!("{} more", request.targets.len() - NAMED)));
    names.extend(request.cgroups.paths.iter().chain(&request.cgroups.containers).map(cgroup));
    Target {
        program: request.launched.program.clone(),
        arguments: if request.reads_cmdlines { request.launched.arguments.clone() } else { Text::default() },
        attached: names.join(", ").into(),
    }
}

/// The children of these processes, their children and so on, except ourselves.
pub fn descendants(ancestors: &[Pid]) -> Vec<Pid> {
    let own = procfs::own_pid();
    let mut children: HashMap<Pid, Vec<Pid>> = HashMap::default();
    for pid in procfs::pids().into_iter().filter(|pid| *pid != own && !ancestors.contains(pid)) {
        children.entry(procfs::parent(pid).unwrap_or(Pid::UNKNOWN)).or_default().push(pid);
    }
    let (mut found, mut unvisited) = (Vec::new(), ancestors.to_vec());
    while let Some(pid) = unvisited.pop() {
        let next = children.remove(&pid).unwrap_or_default();
        found.extend(&next);
        unvisited.extend(next);
    }
    found
}

/// The descendants that a request takes from the start.
pub fn present_descendants(request: &Request) -> Vec<Pid> {
    let takes_none = request.only_new_descendants || request.targets.is_empty();
    if takes_none { Vec::new() } else { descendants(&request.targets) }
}

/// Each thread of a request's targets, once.
pub fn roots(request: &Request) -> Vec<RootThread> {
    let threads = |&pid: &Pid| procfs::threads(pid).into_iter().map(move |tid| Task { pid, tid });
    let root = |is_descendant| {
        move |task: Task| RootThread { task, is_descendant, awaits_exec: Some(task.pid) == request.command }
    };
    let descendants = if request.takes_descendants() { present_descendants(request) } else { Vec::new() };
    let own = request.command.iter().chain(&request.targets).flat_map(threads).chain(request.threads.clone());
    let mut seen = HashSet::default();
    let all = own.map(root(false)).chain(descendants.iter().flat_map(threads).map(root(true)));
    all.filter(|root| seen.insert(root.task.tid)).collect()
}

pub fn thread_is_running(tid: Tid) -> bool {
    procfs::status(tid.0, "State").is_some_and(|state| !state.starts_with(['Z', 'X']))
}

pub fn owned_by(uid: u32) -> Vec<Pid> {
    procfs::pids().into_iter().filter(|&pid| procfs::owner(pid) == Some(uid)).collect()
}
