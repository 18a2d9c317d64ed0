//! Finding the cgroups that `--cgroup` and `--container` mean.

use crate::failure::{Result, Status};
use crate::model::{CgroupPattern, Cgroups, Pid, Text, container_of};
use crate::procfs;
use std::{collections::BTreeSet, fs, path::Path};

/// The processes that are in the cgroups now. It is an error if there is no such cgroup.
pub fn members(wanted: &Cgroups) -> Result<Vec<Pid>> {
    let others = procfs::pids().into_iter().filter(|&pid| pid != procfs::own_pid());
    let running: Vec<_> = others.filter_map(|pid| Some((pid, procfs::cgroup(pid)?))).collect();
    let known: BTreeSet<_> = running.iter().map(|(_, path)| path.clone()).chain(mounted()).collect();
    for pattern in wanted.paths.iter().chain(&wanted.containers) {
        let found: BTreeSet<_> = known.iter().filter_map(|path| pattern.find(path)).collect();
        let problem = match pattern {
            CgroupPattern::Path(path) if found.is_empty() => {
                format!("there is no cgroup {path}: /proc/PID/cgroup has that of a process")
            }
            CgroupPattern::Container(name) if found.is_empty() => {
                format!("no container's id starts with '{name}', and no systemd unit of that name is running")
            }
            CgroupPattern::Container(name) if found.len() > 1 => {
                let names =
                    Vec::from_iter(found.iter().take(8).map(|part| container_of(part).unwrap_or(part)));
                format!("'{name}' fits several containers or units: {}", names.join(", "))
            }
            _ => continue,
        };
        return Err(Status::BadData.because(problem));
    }
    if !known.iter().any(|path| wanted.admits(Some(path))) {
        return Err(Status::BadData.because("no cgroup matches both --cgroup and --container"));
    }
    let members = running.into_iter().filter(|(_, path)| wanted.admits(Some(path)));
    Ok(members.map(|(pid, _)| pid).filter(|&pid| procfs::is_running(pid)).collect())
}

/// Those without a process too, as one may yet come.
fn mounted() -> Vec<Text> {
    let mut paths = Vec::new();
    for mount in procfs::cgroup_mounts() {
        let mut unvisited = vec![mount.clone()];
        while let Some(directory) = unvisited.pop() {
            paths
                .extend(directory.strip_prefix(&mount).map(|path| Text::of_path(&Path::new("/").join(path))));
            let entries = fs::read_dir(directory).into_iter().flatten().flatten();
            let children = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            unvisited.extend(children.map(|entry| entry.path()));
        }
    }
    paths
}
