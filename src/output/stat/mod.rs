//! `pmctop stat`: hiperf's table, JSON or CSV.

mod topdown;

pub use topdown::Rerun;

use super::{TableFormat, csv_text};
use crate::model::{Reading, Text};
use crate::query::counts::{CountRow, CountTable, Outcome, Place, Splitting, Whose};
use crate::query::metrics::{Measure, Metric};
use serde_json::{Map, Value, json};
use std::io::{self, Write};
use unicode_width::UnicodeWidthStr;

const REST: &str = "[in no known thread]";

/// How a table stands among others in its output.
#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    Only,
    First,
    Later,
}

type Fields = Vec<(&'static str, Value)>;

/// `topdown` is present if that analysis was asked for. A CSV has only one table, so it then has no counts.
pub fn write(
    table: &CountTable,
    topdown: Option<&Rerun>,
    format: TableFormat,
    turn: Turn,
    out: &mut dyn Write,
) -> io::Result<()> {
    match (format, topdown) {
        (TableFormat::Text, _) => {
            text(table, out).and_then(|()| topdown.map_or(Ok(()), |rerun| topdown::text(table, rerun, out)))
        }
        (TableFormat::Json, _) if turn == Turn::Only => writeln!(out, "{:#}", json_of(table, topdown)),
        (TableFormat::Json, _) => writeln!(out, "{}", json_of(table, topdown)),
        (TableFormat::Csv, Some(rerun)) => csv(table, topdown::rows(table, rerun), turn, out),
        (TableFormat::Csv, None) => {
            csv(table, table.rows.iter().map(|row| csv_fields(table, row)), turn, out)
        }
    }
}

fn unit(measure: Measure, row: &CountRow) -> String {
    let scale = row.scale.as_ref().map_or("", |scale| &scale.unit);
    let unit = match measure {
        Measure::CpusUsed => "cpus used",
        Measure::Gigahertz => "GHz",
        Measure::CyclesPerInstruction => "cycles per instruction",
        Measure::InstructionsPerCycle => "instructions per cycle",
        Measure::MissPercent => "% miss rate",
        Measure::PerSecond => "/sec",
        Measure::PerThousandInstructions => "per thousand instructions",
        Measure::Scaled => scale,
        Measure::ScaledPerSecond => &format!("{scale}/sec"),
    };
    unit.to_owned()
}

fn reading(row: &CountRow) -> Option<Reading> {
    if let Outcome::Counted(reading) = row.outcome { Some(reading) } else { None }
}

fn coverage(reading: Reading) -> f64 {
    if reading.is_multiplexed() { reading.running as f64 / reading.enabled as f64 } else { 1.0 }
}

fn ids(place: Place) -> (Option<i32>, Option<i32>) {
    if let Whose::Thread(pid, tid) = place.whose { (pid.known(), tid.known()) } else { (None, None) }
}

fn thread_name(place: Place, name: &Option<Text>) -> Option<&str> {
    name.as_deref().or((place.whose == Whose::Rest).then_some(REST))
}

fn place_fields(splitting: Splitting, place: Place, name: &Option<Text>) -> Fields {
    let ((pid, tid), mut fields) = (ids(place), Vec::new());
    if splitting.per_thread {
        fields.extend([("pid", json!(pid)), ("tid", json!(tid)), ("comm", json!(thread_name(place, name)))]);
    }
    fields.extend(splitting.per_cpu.then(|| ("cpu", json!(place.cpu.map(|cpu| cpu.0)))));
    fields
}

/// What JSON and CSV share.
fn fields(table: &CountTable, row: &CountRow) -> Fields {
    let (reading, mut fields) = (reading(row), vec![("event", json!(row.event))]);
    fields.extend(place_fields(table.splitting, row.place, &row.thread_name));
    let (status, no_coverage) = match row.outcome {
        Outcome::Counted(_) => ("counted", None),
        Outcome::NeverRan => ("never ran", Some(0.0)),
        Outcome::Unsupported => ("not supported", None),
    };
    fields.extend([
        ("count", json!(reading.map(|reading| reading.value))),
        ("scaled", json!(reading.and_then(|reading| reading.scaled()))),
        ("coverage", json!(reading.map(coverage).or(no_coverage))),
        ("estimated", json!(reading.is_some_and(|reading| reading.is_estimate()))),
        ("status", json!(status)),
    ]);
    fields.extend((table.runs > 1).then(|| ("stddev", json!(row.deviation))));
    fields
}

fn object(fields: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
    Value::Object(Map::from_iter(fields.into_iter().map(|(name, value)| (name.to_owned(), value))))
}

fn json_of(table: &CountTable, topdown: Option<&Rerun>) -> Value {
    let row = |row: &CountRow| {
        let metric = |metric: &Metric| json!({"value": metric.value, "unit": unit(metric.measure, row)});
        object(fields(table, row).into_iter().chain([("metrics", row.metrics.iter().map(metric).collect())]))
    };
    let mut whole = json!({"notices": table.notices, "elapsed_ns": table.elapsed_nanos});
    if table.runs > 1 {
        (whole["runs"], whole["elapsed_stddev_ns"]) = (json!(table.runs), json!(table.elapsed_deviation));
    }
    whole["rows"] = table.rows.iter().map(row).collect();
    if let Some(rerun) = topdown {
        whole["topdown"] = topdown::rows(table, rerun).map(object).collect();
    }
    whole
}

fn csv_fields(table: &CountTable, row: &CountRow) -> Fields {
    let mut fields = fields(table, row);
    for (at, names) in [("metric", "unit"), ("metric2", "unit2")].into_iter().enumerate() {
        let metric = row.metrics.get(at);
        fields.push((names.0, json!(metric.map(|metric| metric.value))));
        fields.push((names.1, json!(metric.map(|metric| unit(metric.measure, row)))));
    }
    fields
}

fn csv(
    table: &CountTable,
    rows: impl Iterator<Item = Fields>,
    turn: Turn,
    out: &mut dyn Write,
) -> io::Result<()> {
    for (index, mut fields) in rows.enumerate() {
        fields.push(("elapsed_ns", json!(table.elapsed_nanos)));
        let (names, values): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
        if index == 0 && turn != Turn::Later {
            writeln!(out, "{}", names.join(","))?;
        }
        let cell = |value: &Value| match value {
            Value::Null => String::new(),
            Value::String(text) => csv_text(text),
            other => other.to_string(),
        };
        writeln!(out, "{}", values.iter().map(cell).collect::<Vec<_>>().join(","))?;
    }
    Ok(())
}

fn with_commas(number: u64) -> String {
    let digits = number.to_string();
    let threes = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    threes.collect::<Vec<_>>().join(",")
}

fn comment(metric: &Metric, row: &CountRow) -> String {
    let (mark, Metric { value, measure, .. }) = (if metric.is_estimate { "~" } else { "" }, *metric);
    match measure {
        Measure::PerSecond => {
            let steps = [(1e9, "G"), (1e6, "M"), (1e3, "K")];
            let (step, prefix) = steps.into_iter().find(|(step, _)| value > *step).unwrap_or((1.0, ""));
            format!("{mark}{:.3} {prefix}/sec", value / step)
        }
        Measure::InstructionsPerCycle => format!("{mark}{value:.3} IPC"),
        Measure::MissPercent => format!("{mark}{value:.6}% miss rate"),
        _ => format!("{mark}{value:.6} {}", unit(measure, row)),
    }
}

fn padded(text: &str, columns: usize) -> String {
    format!("{text}{:1$}", "", columns.saturating_sub(text.width()))
}

fn spread(deviation: Option<f64>, mean: u64) -> String {
    deviation.filter(|_| mean > 0).map_or(String::new(), |by| format!(" +- {:.2}%", 100.0 * by / mean as f64))
}

fn text(table: &CountTable, out: &mut dyn Write) -> io::Result<()> {
    let split = table.splitting;
    let comments_of = |row: &CountRow| {
        let beside_count = row.metrics.iter().filter(|metric| metric.measure != Measure::Scaled);
        Vec::from_iter(beside_count.map(|metric| comment(metric, row))).join(", ")
    };
    let comments = Vec::from_iter(table.rows.iter().map(comments_of));
    let name_width = table.rows.iter().map(|row| row.event.width()).fold(30, usize::max);
    let comment_width = comments.iter().map(String::len).fold(32, usize::max);
    let mut line = |[count, name, thread, pid, tid, cpu, comment, coverage]: [&str; 8]| {
        let thread = split.per_thread.then(|| format!("{} {pid:>10} {tid:>10}", padded(thread, 30)));
        let key: Vec<_> = thread.into_iter().chain(split.per_cpu.then(|| format!("{cpu:>10}"))).collect();
        let key = if key.is_empty() { String::new() } else { format!(" | {}", key.join(" ")) };
        let line = format!(
            " {count:>24}  {}{key} | {comment:comment_width$} | {coverage}",
            padded(name, name_width)
        );
        writeln!(out, "{}", line.trim_end())
    };
    let name = if split.per_cpu || split.per_thread { "event_name" } else { "name" };
    line(["count", name, "thread_name", "pid", "tid", "coreid", "comment", "coverage"])?;
    for (row, comments) in table.rows.iter().zip(&comments) {
        let (count, coverage) = match row.outcome {
            Outcome::Unsupported => ("<not supported>".to_owned(), String::new()),
            Outcome::NeverRan => ("<never ran>".to_owned(), "(0%)".to_owned()),
            Outcome::Counted(reading) => {
                let (scaled, percent) =
                    (reading.scaled().unwrap_or(reading.value), 100.0 * coverage(reading));
                let mark = if reading.is_estimate() { "~" } else { "" };
                let in_unit = row.metrics.iter().find(|metric| metric.measure == Measure::Scaled);
                (
                    in_unit.map_or(format!("{mark}{}", with_commas(scaled)), |metric| comment(metric, row)),
                    format!("({percent:.0}%){}", spread(row.deviation, scaled)),
                )
            }
        };
        let [pid, tid, cpu] = [ids(row.place).0, ids(row.place).1, row.place.cpu.map(|cpu| cpu.0)]
            .map(|number| number.map_or("-".to_owned(), |number| number.to_string()));
        line([
            &count,
            &row.event,
            thread_name(row.place, &row.thread_name).unwrap_or("-"),
            &pid,
            &tid,
            &cpu,
            comments,
            &coverage,
        ])?;
    }
    let mut notes = Vec::new();
    if table.runs > 1 {
        let (seconds, spread) =
            (table.elapsed_nanos as f64 / 1e9, spread(table.elapsed_deviation, table.elapsed_nanos));
        notes.push(format!(
            "Means of {} runs of {seconds:.6} s{spread}; +- is the standard deviation.",
            table.runs
        ));
    }
    if table.rows.iter().flat_map(|row| &row.metrics).any(|metric| metric.measure == Measure::PerSecond) {
        notes.push(format!(
            "Rates are per second of {} time.",
            if table.rates_are_by_cpu_time { "CPU" } else { "elapsed" }
        ));
    }
    if table.rows.iter().filter_map(reading).any(|reading| reading.is_estimate()) {
        notes.push(
            "~ marks an estimate: scaled by its coverage, or of a thread that was only seen now and then."
                .to_owned(),
        );
    }
    notes.iter().try_for_each(|note| writeln!(out, "{note}"))
}
