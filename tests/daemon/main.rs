//! The daemon: its folder, the readers of that, and pushing.

#[macro_use]
#[path = "../support/mod.rs"]
mod support;

mod coarse;
mod folder;
mod live;
mod made_up_folder;
mod push;
mod pyroscope;
mod unit;

use pmctop::folder::LogName;
use serde_json::Value;
use std::collections::BTreeMap;
use support::Scratch;

/// The paths of the logs in a folder, oldest first.
fn logs(scratch: &Scratch, folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(scratch.path(folder)).into_iter().flatten().flatten();
    let mut names = Vec::from_iter(entries.filter_map(|entry| LogName::parse(entry.file_name().to_str()?)));
    names.sort();
    names.iter().map(|name| format!("{folder}/{name}")).collect()
}

/// The samples of a report's first event, by one of its keys.
fn samples_by(report: &Value, key: &str) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    for row in report["events"][0]["rows"].as_array().unwrap() {
        *sums.entry(row[key].as_str().unwrap_or_default().to_owned()).or_default() +=
            row["samples"].as_u64().unwrap();
    }
    sums
}

fn counts<const N: usize>(pairs: [(&str, u64); N]) -> BTreeMap<String, u64> {
    pairs.into_iter().map(|(name, count)| (name.to_owned(), count)).collect()
}
