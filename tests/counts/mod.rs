//! What the tests of counting share.
#![allow(dead_code)]

use crate::support::*;
use serde_json::Value;
use std::io::{BufRead, BufReader, Write};

/// The rows of `pmctop stat`'s JSON.
#[derive(Debug)]
pub struct Table(pub Value);

impl Table {
    pub fn parse(text: &str) -> Self {
        Self(serde_json::from_str(text).unwrap())
    }

    pub fn of(scratch: &Scratch, arguments: &str) -> Self {
        Self::parse(&scratch.pmctop(&format!("stat --format json {arguments}")).ok())
    }

    pub fn rows(&self, event: &str) -> Vec<&Value> {
        self.0["rows"].as_array().unwrap().iter().filter(|row| row["event"] == event).collect()
    }

    /// The scaled count of an event: of all its rows, or of those of threads with a name.
    pub fn sum(&self, event: &str, comm: Option<&str>) -> f64 {
        let rows = self.rows(event).into_iter().filter(|row| comm.is_none_or(|comm| row["comm"] == comm));
        rows.map(|row| row["scaled"].as_f64().unwrap()).sum()
    }

    /// The known answer of the `faults` workload.
    #[track_caller]
    pub fn assert_faults_by_thread(&self) {
        assert_near(self.sum("faults", Some("small")), 3000.0, 30.0, self);
        assert_near(self.sum("faults", Some("large")), 9000.0, 90.0, self);
    }
}

#[track_caller]
pub fn metric(row: &Value, unit: &str) -> f64 {
    let found = row["metrics"].as_array().unwrap().iter().find(|metric| metric["unit"] == unit);
    found.unwrap_or_else(|| panic!("no {unit} in {row:#}"))["value"].as_f64().unwrap()
}

/// The rows of pmcstat's columns.
pub fn columns(text: &str) -> Vec<Vec<f64>> {
    let rows = text.lines().filter(|line| line.starts_with("  "));
    rows.map(|row| row.split_whitespace().map(|cell| cell.parse().unwrap()).collect()).collect()
}

pub fn wait_for_text(scratch: &Scratch, file: &str, text: &str) {
    let has_it = || std::fs::read_to_string(scratch.path(file)).is_ok_and(|content| content.contains(text));
    wait_until(&format!("{file} has {text:?}"), has_it);
}

/// Lets a waiting `faults` workload take its faults, and waits until it has.
pub fn take_faults(workload: &mut Running) {
    workload.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    let mut line = String::new();
    BufReader::new(workload.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "ready\n");
}

/// The last table of a shell line's `pmctop stat`, which is attached while the faults are taken.
pub fn attached(scratch: &Scratch, workload: &mut Running, line: &str) -> Table {
    _ = std::fs::remove_file(scratch.path("out"));
    let mut stat = Running::start(&mut scratch.shell(&format!("{line} --format json -i 50 -o out 2>err")));
    wait_for_text(scratch, "out", "\n");
    take_faults(workload);
    stat.signal(rustix::process::Signal::INT);
    assert!(stat.wait().success());
    Table::parse(std::fs::read_to_string(scratch.path("out")).unwrap().lines().last().unwrap())
}
