//! What the path of a cgroup says: its container or systemd unit, and whether it was asked for.

use super::Text;

const ID_DIGITS: usize = 64;
const SHOWN_DIGITS: usize = 12;
/// What runtimes put before an id. `crio-conmon-` and `libpod-conmon-` are their monitors.
const RUNTIMES: [&str; 6] = ["", "docker-", "cri-containerd-", "crio-", "libpod-", "nerdctl-"];
const UNITS: [&str; 2] = [".service", ".scope"];
const MOUNT: &str = "/sys/fs/cgroup";
/// The hierarchies under it on a machine with cgroup v1.
const HIERARCHIES: [&str; 6] = ["", "/unified", "/systemd", "/cpu", "/cpu,cpuacct", "/cpuacct,cpu"];

fn container_id(part: &str) -> Option<&str> {
    let part = part.strip_suffix(".scope").unwrap_or(part);
    let (runtime, id) = part.split_at_checked(part.len().checked_sub(ID_DIGITS)?)?;
    let is_runtime = RUNTIMES.contains(&runtime) || runtime.ends_with(":cri-containerd:");
    (is_runtime && id.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some(id)
}

/// The short id of a cgroup's innermost container, else the name of its innermost systemd unit.
pub fn container_of(cgroup: &str) -> Option<&str> {
    container_id_of(cgroup).or_else(|| unit_of(cgroup))
}

pub fn container_id_of(cgroup: &str) -> Option<&str> {
    cgroup.rsplit('/').find_map(container_id).map(|id| &id[..SHOWN_DIGITS])
}

pub fn unit_of(cgroup: &str) -> Option<&str> {
    cgroup.rsplit('/').find(|part| UNITS.iter().any(|kind| part.ends_with(kind)))
}

/// The UID of a Kubernetes pod. In the name of a slice, `_` stands for `-`. A static pod's has neither.
pub fn pod_of(cgroup: &str) -> Option<String> {
    cgroup.contains("kubepods").then_some(())?;
    cgroup.rsplit('/').find_map(|part| {
        let uid = part.split('.').next()?.rsplit_once("pod")?.1.replace('_', "-");
        let is_uid = matches!(uid.len(), 32 | 36) && uid.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        is_uid.then_some(uid)
    })
}

fn after<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.split_at_checked(prefix.len()).filter(|(head, _)| head.eq_ignore_ascii_case(prefix)).map(|cut| cut.1)
}

fn below<'a>(path: &'a str, ancestor: &str) -> Option<&'a str> {
    after(path, ancestor).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// A `--cgroup` or a `--container`.
#[derive(Clone, Debug, PartialEq)]
pub enum CgroupPattern {
    /// With no slash at its end.
    Path(Text),
    Container(Text),
}

impl CgroupPattern {
    pub fn path(typed: &str) -> Result<Self, &'static str> {
        let typed = Some(typed.trim()).filter(|typed| !typed.is_empty());
        let typed = typed.ok_or("expected the path of a cgroup, such as /system.slice")?;
        let parts = typed.strip_prefix("0::").unwrap_or(typed).split('/');
        let parts = parts.filter(|part| !matches!(*part, "" | "."));
        Ok(Self::Path(parts.flat_map(|part| ["/", part]).collect::<String>().into()))
    }

    pub fn container(typed: &str) -> Result<Self, &'static str> {
        // Kubernetes gives an id as `containerd://ID`, and Docker a name as `/NAME`.
        match typed.rsplit("://").next().unwrap_or_default().trim().trim_matches('/') {
            "" => Err("expected the start of a container's id, or the name of a systemd unit"),
            name if name.contains('/') => Err("this is a path: use --cgroup"),
            name => Ok(Self::Container(name.into())),
        }
    }

    /// The part of a cgroup's path that is meant. All below it matches too.
    pub fn find<'a>(&self, cgroup: &'a str) -> Option<&'a str> {
        match self {
            Self::Path(path) => {
                let mounted = below(path, MOUNT).into_iter();
                let inner = mounted.flat_map(|rest| HIERARCHIES.iter().filter_map(|name| below(rest, name)));
                let mut paths = inner.chain([&**path]);
                paths.find(|path| below(cgroup, path).is_some()).map(|path| &cgroup[..path.len()])
            }
            Self::Container(name) => cgroup.rsplit('/').find_map(|part| {
                let ending = after(part, name);
                let is_unit = ending
                    .is_some_and(|ending| UNITS.contains(&ending) || ending.is_empty() && part.contains('.'));
                container_id(part).filter(|id| after(id, name).is_some()).or(is_unit.then_some(part))
            }),
        }
    }
}

/// A cgroup must match one pattern of each list that is not empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cgroups {
    pub paths: Vec<CgroupPattern>,
    pub containers: Vec<CgroupPattern>,
}

impl Cgroups {
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.containers.is_empty()
    }

    pub fn admits(&self, cgroup: Option<&str>) -> bool {
        let matches = |pattern: &CgroupPattern| cgroup.and_then(|cgroup| pattern.find(cgroup)).is_some();
        [&self.paths, &self.containers].iter().all(|list| list.is_empty() || list.iter().any(matches))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_id(text: &str) -> String {
        text.replace("ID", &"0123456789abcdef".repeat(4))
    }

    #[test]
    fn a_pod_is_found_under_either_driver() {
        let uid = "0a1b2c3d-1111-2222-3333-444455556666";
        for (path, is_pod) in [
            ("/kubepods/burstable/podUID/ID", true),
            ("/kubepods.slice/kubepods-podSLICE.slice/crio-ID.scope", true),
            ("/system.slice/containerd.service/kubepods-besteffort-podSLICE.slice:cri-containerd:ID", true),
            ("/kubepods.slice/kubepods-burstable.slice", false),
            ("/machine.slice/libpod-podUID", false),
        ] {
            let path = with_id(&path.replace("UID", uid).replace("SLICE", &uid.replace('-', "_")));
            assert_eq!(pod_of(&path).as_deref(), is_pod.then_some(uid), "{path}");
        }
    }

    #[test]
    fn a_cgroup_is_named_by_its_container_or_else_its_unit() {
        let id = Some("0123456789ab");
        for (path, name) in [
            ("/system.slice/docker-ID.scope", id),
            ("/docker/ID", id),
            ("/docker/ID/system.slice/cron.service", id),
            ("/kubepods.slice/kubepods-burstable-pod1_2.slice/cri-containerd-ID.scope", id),
            ("/system.slice/containerd.service/kubepods-pod1_2.slice:cri-containerd:ID", id),
            ("/kubepods/besteffort/pod1-2/ID", id),
            ("/kubepods/pod1-2/crio-ID", id),
            ("/machine.slice/libpod-ID.scope/container", id),
            ("/../../libpod_parent/libpod-ID", id),
            ("/machine.slice/libpod-conmon-ID.scope", Some("libpod-conmon-ID.scope")),
            ("/kubepods/pod1-2/crio-conmon-ID", None),
            ("/docker/ID0", None),
            ("/system.slice/nginx.service/workers", Some("nginx.service")),
            ("/user.slice/user@1000.service/app.slice/run-r1.scope", Some("run-r1.scope")),
            ("/user.slice", None),
            ("/", None),
            (&"語".repeat(30), None),
        ] {
            assert_eq!(container_of(&with_id(path)), name.map(with_id).as_deref(), "{path}");
        }
    }

    #[test]
    fn a_path_is_taken_as_it_is_typed_and_has_its_descendants() {
        for typed in ["/a/b", " a/B/ ", "//a/./b", "0::/a/b", "/sys/fs/cgroup/a/b/", "/sys/fs/cgroup/cpu/a/b"]
        {
            let pattern = CgroupPattern::path(typed).unwrap();
            let found = ["/a/b", "/a/b/c", "/a/bc", "/a", "/x/a/b"].map(|path| pattern.find(path).is_some());
            assert_eq!(found, [true, true, false, false, false], "{typed}");
        }
        assert!(CgroupPattern::path("/").unwrap().find("/a").is_some());
        assert!(CgroupPattern::path(" ").is_err());
    }

    #[test]
    fn a_container_is_a_prefix_of_an_id_or_the_whole_name_of_a_unit() {
        for (typed, path, is_found) in [
            ("0123", "/docker/ID/init.scope", true),
            (" 0123456789AB ", "/system.slice/docker-ID.scope", true),
            ("containerd://ID", "/kubepods/pod1/ID", true),
            ("123", "/docker/ID", false),
            ("0123", "/machine.slice/libpod-conmon-ID.scope", false),
            ("docker", "/docker/ID", false),
            ("Nginx", "/system.slice/nginx.service", true),
            ("nginx.service", "/system.slice/nginx.service/workers", true),
            ("ngin", "/system.slice/nginx.service", false),
        ] {
            let pattern = CgroupPattern::container(&with_id(typed)).unwrap();
            assert_eq!(pattern.find(&with_id(path)).is_some(), is_found, "{typed} in {path}");
        }
    }
}
