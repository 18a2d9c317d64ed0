//! `pmctop stat`: hiperf's table, JSON or CSV.

use super::{TableFormat, csv_text};
use crate::model::Reading;
use crate::query::counts::{CountRow, CountTable, Outcome, Whose};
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

pub fn write(table: &CountTable, format: TableFormat, turn: Turn, out: &mut dyn Write) -> io::Result<()> {
    match format {
        TableFormat::Text => text(table, out),
        TableFormat::Json if turn == Turn::Only => writeln!(out, "{:#}", json_of(table)),
        TableFormat::Json => writeln!(out, "{}", json_of(table)),
        TableFormat::Csv => csv(table, turn, out),
    }
}

fn unit(measure: Measure) -> &'static str {
    match measure {
        Measure::CpusUsed => "cpus used",
        Measure::Gigahertz => "GHz",
        Measure::CyclesPerInstruction => "cycles per instruction",
        Measure::InstructionsPerCycle => "instructions per cycle",
        Measure::MissPercent => "% miss rate",
        Measure::PerSecond => "/sec",
    }
}

fn reading(row: &CountRow) -> Option<Reading> {
    if let Outcome::Counted(reading) = row.outcome { Some(reading) } else { None }
}

fn coverage(reading: Reading) -> f64 {
    if reading.is_multiplexed() { reading.running as f64 / reading.enabled as f64 } else { 1.0 }
}

fn ids(row: &CountRow) -> (Option<i32>, Option<i32>) {
    if let Whose::Thread(pid, tid) = row.place.whose { (pid.known(), tid.known()) } else { (None, None) }
}

fn thread_name(row: &CountRow) -> Option<&str> {
    row.thread_name.as_deref().or((row.place.whose == Whose::Rest).then_some(REST))
}

/// What JSON and CSV share.
fn fields(table: &CountTable, row: &CountRow) -> Vec<(&'static str, Value)> {
    let (reading, (pid, tid)) = (reading(row), ids(row));
    let mut fields = vec![("event", json!(row.event))];
    if table.splitting.per_thread {
        fields.extend([("pid", json!(pid)), ("tid", json!(tid)), ("comm", json!(thread_name(row)))]);
    }
    fields.extend(table.splitting.per_cpu.then(|| ("cpu", json!(row.place.cpu.map(|cpu| cpu.0)))));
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

fn json_of(table: &CountTable) -> Value {
    let row = |row: &CountRow| {
        let metric = |metric: &Metric| json!({"value": metric.value, "unit": unit(metric.measure)});
        let fields =
            fields(table, row).into_iter().chain([("metrics", row.metrics.iter().map(metric).collect())]);
        Value::Object(fields.map(|(name, value)| (name.to_owned(), value)).collect::<Map<_, _>>())
    };
    let mut whole = json!({"notices": table.notices, "elapsed_ns": table.elapsed_nanos});
    if table.runs > 1 {
        (whole["runs"], whole["elapsed_stddev_ns"]) = (json!(table.runs), json!(table.elapsed_deviation));
    }
    whole["rows"] = table.rows.iter().map(row).collect();
    whole
}

fn csv(table: &CountTable, turn: Turn, out: &mut dyn Write) -> io::Result<()> {
    for (index, row) in table.rows.iter().enumerate() {
        let mut fields = fields(table, row);
        for (at, names) in [("metric", "unit"), ("metric2", "unit2")].into_iter().enumerate() {
            let metric = row.metrics.get(at);
            fields.push((names.0, json!(metric.map(|metric| metric.value))));
            fields.push((names.1, json!(metric.map(|metric| unit(metric.measure)))));
        }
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

fn comment(metric: &Metric) -> String {
    let (mark, Metric { value, measure, .. }) = (if metric.is_estimate { "~" } else { "" }, *metric);
    match measure {
        Measure::PerSecond => {
            let steps = [(1e9, "G"), (1e6, "M"), (1e3, "K")];
            let (step, prefix) = steps.into_iter().find(|(step, _)| value > *step).unwrap_or((1.0, ""));
            format!("{mark}{:.3} {prefix}/sec", value / step)
        }
        Measure::InstructionsPerCycle => format!("{mark}{value:.3} IPC"),
        Measure::MissPercent => format!("{mark}{value:.6}% miss rate"),
        _ => format!("{mark}{value:.6} {}", unit(measure)),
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
    let comments: Vec<_> =
        table.rows.iter().map(|row| row.metrics.iter().map(comment).collect::<Vec<_>>().join(", ")).collect();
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
    for (row, comment) in table.rows.iter().zip(&comments) {
        let (count, coverage) = match row.outcome {
            Outcome::Unsupported => ("<not supported>".to_owned(), String::new()),
            Outcome::NeverRan => ("<never ran>".to_owned(), "(0%)".to_owned()),
            Outcome::Counted(reading) => {
                let (scaled, percent) =
                    (reading.scaled().unwrap_or(reading.value), 100.0 * coverage(reading));
                let mark = if reading.is_estimate() { "~" } else { "" };
                (
                    format!("{mark}{}", with_commas(scaled)),
                    format!("({percent:.0}%){}", spread(row.deviation, scaled)),
                )
            }
        };
        let [pid, tid, cpu] = [ids(row).0, ids(row).1, row.place.cpu.map(|cpu| cpu.0)]
            .map(|number| number.map_or("-".to_owned(), |number| number.to_string()));
        line([&count, &row.event, thread_name(row).unwrap_or("-"), &pid, &tid, &cpu, comment, &coverage])?;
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
