//! Each module uses only those that `docs/architecture.md` allows it, so data flows one way.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

/// What every module may use.
const COMMON: [&str; 4] = ["failure", "http", "shortage", "threads"];
const LAYERS: [(&str, &[&str]); 21] = [
    ("failure", &[]),
    ("http", &[]),
    ("shortage", &[]),
    ("threads", &[]),
    ("model", &[]),
    ("procfs", &["model"]),
    ("debuginfod", &["model"]),
    ("pmc", &["model", "procfs"]),
    ("source", &["model", "procfs", "pmc"]),
    ("image", &["model", "procfs", "debuginfod"]),
    ("runtime", &["model", "procfs", "image"]),
    ("resolve", &["model", "procfs", "image", "runtime"]),
    ("log", &["model"]),
    ("folder", &["model", "log"]),
    ("profile", &["model"]),
    ("query", &["model", "profile"]),
    ("output", &["model", "profile", "query"]),
    ("push", &["model", "log", "folder", "profile", "output"]),
    ("ui", &["model", "query"]),
    (
        "pipeline",
        &[
            "model",
            "procfs",
            "debuginfod",
            "pmc",
            "source",
            "image",
            "resolve",
            "log",
            "folder",
            "profile",
            "query",
            "output",
        ],
    ),
    (
        "cli",
        &[
            "model",
            "procfs",
            "debuginfod",
            "pmc",
            "source",
            "image",
            "resolve",
            "log",
            "profile",
            "query",
            "output",
            "folder",
            "push",
            "ui",
            "pipeline",
        ],
    ),
];
/// The parts of `source::live`. Each may use only those before it.
const LIVE: [&str; 13] = [
    "clock", "request", "tasks", "plan", "perf", "bpf", "count", "sample", "guard", "waits", "stages",
    "merge", "attach",
];

/// Takes one path off the front of the words, and gives each path that its braces stand for.
fn expand<'a>(words: &mut &[&'a str], mut path: Vec<&'a str>, found: &mut Vec<Vec<&'a str>>) {
    while let Some(&word) = words.split_off_first() {
        match word {
            "{" => {
                while !matches!(words.first(), Some(&"}") | None) {
                    expand(words, path.clone(), found);
                    *words = &words[words.iter().position(|word| [",", "}"].contains(word)).unwrap()..];
                    *words = words.strip_prefix(&[","]).unwrap_or(words);
                }
                words.split_off_first();
                return;
            }
            "crate" => path.clear(),
            "super" => _ = path.pop(),
            name => path.push(name),
        }
        if words.first() != Some(&"::") {
            break;
        }
        words.split_off_first();
    }
    found.push(path);
}

fn is_allowed(module: &[&str], used: &[&str]) -> bool {
    let rank = |name: &str| LIVE.iter().position(|part| *part == name);
    match (module, used) {
        // What `live` itself defines or passes on is above all its parts.
        (["source", "live", own, ..], ["source", "live", other, ..]) => {
            rank(other).is_some() && rank(other) <= rank(own)
        }
        ([own, ..], [other, ..]) => {
            let may_use = LAYERS.iter().find(|(name, _)| name == own).map(|(_, may_use)| may_use);
            may_use.is_some_and(|may_use| own == other || COMMON.contains(other) || may_use.contains(other))
        }
        _ => true,
    }
}

/// The paths that a module's text uses and may not. Its tests may use anything.
fn violations(module: &[&str], text: &str) -> BTreeSet<String> {
    let tokens = regex_lite::Regex::new(r"//.*|::|\w+|\S").unwrap();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let words: Vec<_> = tokens.find_iter(code).map(|word| word.as_str()).collect();
    let (mut rest, mut used) = (&words[..], Vec::new());
    while let Some(start) = rest.windows(2).position(|pair| matches!(pair, ["crate" | "super", "::"])) {
        rest = &rest[start..];
        expand(&mut rest, module.to_vec(), &mut used);
    }
    used.iter().filter(|path| !is_allowed(module, path)).map(|path| path.join("::")).collect()
}

fn check(folder: &Path, module: &[&str], found: &mut Vec<String>) -> usize {
    let check_entry = |entry: std::io::Result<fs::DirEntry>| {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let inner = if name == "mod" { module.to_vec() } else { [module, &[name]].concat() };
        if path.is_dir() {
            return check(&path, &inner, found);
        } else if path.extension().is_none_or(|ending| ending != "rs")
            || ["lib", "main", "tests"].contains(&name)
        {
            return 0;
        }
        let wrong = violations(&inner, &fs::read_to_string(&path).unwrap());
        found.extend(wrong.iter().map(|used| format!("{} uses {used}", path.display())));
        1
    };
    fs::read_dir(folder).unwrap().map(check_entry).sum()
}

#[test]
fn no_module_uses_one_above_it() {
    let mut found = Vec::new();
    let files = check(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut found);
    assert!(files > 100 && found.is_empty(), "{files} files: {found:#?}");
}

#[test]
fn a_use_against_the_flow_is_found_however_it_is_written() {
    let found = |module: &str, text| Vec::from_iter(violations(&Vec::from_iter(module.split('/')), text));
    assert_eq!(
        found("ui/draw", "use crate::{model::*, image::{Binary as B, Elf}};"),
        ["image::Binary", "image::Elf"]
    );
    assert_eq!(found("model/ids", "fn f() { super::super::cli::say(1) } // crate::log"), ["cli::say"]);
    let circle = "use super::{Plan, super::count::CounterSet}; use crate::source::live::{tasks, Item};";
    assert_eq!(
        found("source/live/plan/counting", circle),
        ["source::live::Item", "source::live::count::CounterSet"]
    );
    assert_eq!(found("unlisted", "use crate::model;"), ["model"]);
}
