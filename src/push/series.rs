//! The service and the labels that a process's samples go under, in the form that the server allows.

use crate::model::*;
use indexmap::IndexMap;

/// A series may have 30 labels. The server adds four, and we a service, a host, a container and our name.
pub const MAX_USER_LABELS: usize = 22;
const MAX_KEY_BYTES: usize = 1024;
const MAX_VALUE_BYTES: usize = 2048;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Series {
    service: String,
    container: Option<String>,
}

/// Old servers refuse a dot or a leading digit, and all drop a key that starts with `__`.
pub fn is_valid_key(key: &str) -> bool {
    let is_odd = key.starts_with(|c: char| c.is_ascii_digit()) || key.starts_with("__");
    (1..=MAX_KEY_BYTES).contains(&key.len())
        && !is_odd
        && key.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_')
}

impl Series {
    /// For what is too small to have its own.
    pub fn other() -> Self {
        Self { service: "other".to_owned(), container: None }
    }

    /// The service is the process's systemd service, else its name.
    pub fn of(process: &Process) -> Self {
        let owner = process.cgroup.as_deref().and_then(container_of);
        let unit =
            owner.and_then(|owner| owner.strip_suffix(".service")).filter(|unit| !unit.starts_with("user@"));
        // Instances and kernel threads, as `sshd@12` and `kworker/3:1`, would make series without end.
        let name = unit.unwrap_or(&process.name).split(['@', '/']).next().unwrap_or_default();
        let name = name[..name.floor_char_boundary(MAX_VALUE_BYTES)]
            .replace(|c: char| !c.is_ascii_alphanumeric() && !"_.-".contains(c), "_");
        Self {
            service: if name.is_empty() { "unknown".to_owned() } else { name },
            container: owner.filter(|owner| !owner.contains('.')).map(str::to_owned),
        }
    }

    /// `SERVICE{KEY=VALUE,...}`. A label of the user's replaces ours of the same key.
    pub fn name(&self, host: &Host) -> String {
        let mut labels = IndexMap::from([("host", &*host.name)]);
        labels.extend(self.container.as_deref().map(|id| ("container", id)));
        let own = host.labels.iter().filter(|(key, _)| is_valid_key(key)).take(MAX_USER_LABELS);
        labels.extend(own.map(|(key, value)| (&**key, &**value)));
        let label = |(key, value): (&str, &str)| {
            // Values have no escape.
            let value =
                value[..value.floor_char_boundary(MAX_VALUE_BYTES)].trim().replace([',', '{', '}'], "_");
            (!value.is_empty()).then(|| format!("{key}={value}"))
        };
        format!("{}{{{}}}", self.service, Vec::from_iter(labels.into_iter().filter_map(label)).join(","))
    }
}
