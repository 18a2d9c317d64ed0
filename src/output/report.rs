//! `pmctop report`: self cost by any keys, as text, JSON or CSV.

use super::{Subject, TableFormat, csv_text};
use crate::query::{self, Cost, EventReport, Key, Value, percent};
use serde_json::{Map, json};
use std::io::{self, Write};
use unicode_width::UnicodeWidthStr;

/// A longer name pushes the rest of its own row aside, and not every row's.
const MAX_COLUMN: usize = 60;

/// The text form leaves out the rows under `threshold` percent, and says so.
pub fn write(
    subject: Subject,
    keys: &[Key],
    format: TableFormat,
    threshold: f64,
    out: &mut dyn Write,
) -> io::Result<()> {
    let reports =
        query::report(subject.data(), keys, subject.naming, |event| subject.filter.wants_event(event));
    match format {
        TableFormat::Text => {
            subject.about().notices.iter().try_for_each(|notice| writeln!(out, "# {notice}"))?;
            if reports.is_empty() {
                writeln!(out, "# no samples")?;
            }
            reports.iter().enumerate().try_for_each(|(index, report)| {
                out.write_all(if index > 0 { b"\n" } else { b"" })?;
                text(report, keys, threshold, out)
            })
        }
        TableFormat::Json => {
            let events: Vec<_> = reports.iter().map(|report| json_of(report, keys)).collect();
            let mut whole = json!({"notices": subject.about().notices.texts(), "events": events});
            if !subject.about().host.sampler.is_empty() {
                whole["sampler"] = json!(subject.about().host.sampler);
            }
            writeln!(out, "{whole:#}")
        }
        TableFormat::Csv => csv(&reports, keys, out),
    }
}

fn shown(value: &Value) -> Option<String> {
    match value {
        Value::Text(text) => Some(text.to_string()),
        Value::Number(number) => Some(number.to_string()),
        Value::Address(address) => Some(format!("{address:#x}")),
        Value::Unknown => None,
    }
}

fn period(report: &EventReport, cost: Cost) -> Option<u64> {
    report.event.has_period().then_some(cost.period)
}

fn json_of(report: &EventReport, keys: &[Key]) -> serde_json::Value {
    let row = |(values, cost): &(Vec<Value>, Cost)| {
        let field = |value: &Value| {
            if let Value::Number(number) = value { json!(number) } else { json!(shown(value)) }
        };
        let named = keys.iter().zip(values).map(|(key, value)| (key.name(), field(value)));
        named
            .chain([("samples".into(), json!(cost.samples)), ("period".into(), json!(period(report, *cost)))])
            .collect::<Map<_, _>>()
    };
    json!({
        "name": report.event.name,
        "requested": report.event.requested,
        "unit": report.event.unit.name(),
        "samples": report.total.samples,
        "period": period(report, report.total),
        "lost": report.quality.lost,
        "cut": report.cuts.samples(),
        "unresolved": report.unresolved,
        "joined": report.quality.joined,
        "throttled_ns": report.quality.throttled_nanos,
        "rows": report.rows.iter().map(row).collect::<Vec<_>>(),
    })
}

fn csv(reports: &[EventReport], keys: &[Key], out: &mut dyn Write) -> io::Result<()> {
    writeln!(
        out,
        "event,{},samples,period",
        keys.iter().map(|key| key.name()).collect::<Vec<_>>().join(",")
    )?;
    for report in reports {
        for (values, cost) in &report.rows {
            let fields: Vec<_> =
                values.iter().map(|value| csv_text(&shown(value).unwrap_or_default())).collect();
            let period = period(report, *cost).map_or(String::new(), |period| period.to_string());
            writeln!(out, "{},{},{},{period}", csv_text(&report.event.name), fields.join(","), cost.samples)?;
        }
    }
    Ok(())
}

fn text(report: &EventReport, keys: &[Key], threshold: f64, out: &mut dyn Write) -> io::Result<()> {
    let EventReport { event, total, quality, .. } = report;
    write!(out, "# {}: {} samples", event.name, total.samples)?;
    period(report, *total).map_or(Ok(()), |period| write!(out, ", {period} {}", event.unit.name()))?;
    let marks = [
        (quality.lost, "lost"),
        (report.cuts.samples(), "cut"),
        (quality.joined, "joined"),
        (quality.throttled_nanos.div_ceil(1_000_000), "ms throttled"),
        (report.unresolved, "unresolved"),
    ];
    marks
        .iter()
        .filter(|(amount, _)| *amount > 0)
        .try_for_each(|(amount, what)| write!(out, ", {amount} {what}"))?;
    writeln!(out)?;
    event.few_samples_notice(total.samples).map_or(Ok(()), |notice| writeln!(out, "# {notice}"))?;
    if report.rows.is_empty() {
        return Ok(());
    }
    let share = |cost: &Cost| percent(cost.period, total.period);
    let (rows, hidden) =
        report.rows.split_at(report.rows.partition_point(|(_, cost)| share(cost) >= threshold));
    let titles: Vec<_> = keys.iter().map(|key| key.name().to_uppercase()).collect();
    let cells: Vec<Vec<_>> = rows
        .iter()
        .map(|(values, _)| values.iter().map(|value| shown(value).unwrap_or("?".into())).collect())
        .collect();
    let widths: Vec<_> = (0..keys.len())
        .map(|at| cells.iter().chain([&titles]).map(|row| row[at].width().min(MAX_COLUMN)).max().unwrap_or(0))
        .collect();
    let columns = |row: &[String]| {
        let padded = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("  {cell}{:1$}", "", width.saturating_sub(cell.width())));
        padded.collect::<String>().trim_end().to_owned()
    };
    writeln!(out, " %SAMP  SAMPLES{}", columns(&titles))?;
    rows.iter().zip(&cells).try_for_each(|((_, cost), row)| {
        writeln!(out, "{:6.2} {:8}{}", share(cost), cost.samples, columns(row))
    })?;
    if !hidden.is_empty() {
        let cost: Cost = hidden.iter().map(|(_, cost)| *cost).sum();
        writeln!(out, "{:6.2} {:8}  {} more under {threshold}%", share(&cost), cost.samples, hidden.len())?;
    }
    Ok(())
}
