//! `pmctop report`: cost by any keys, as text, JSON or CSV.

use super::{Began, MAX_COLUMN, Subject, TableFormat, csv_text};
use crate::query::{self, Cost, EventReport, Key, ReportRow, Scope, Value, lookup::Symbol, name, percent};
use serde_json::{Map, json};
use std::io::{self, Write};
use unicode_width::UnicodeWidthStr;

/// The text form leaves out the rows under `threshold` percent, and says so.
pub fn write(
    subject: Subject,
    keys: &[Key],
    scope: &Scope,
    format: TableFormat,
    threshold: f64,
    out: &mut dyn Write,
) -> io::Result<()> {
    // Scripts match an image by its base name, and have the keys `path` and `build`.
    let images = if format == TableFormat::Text {
        query::ImageNames::of(subject.profile.tables())
    } else {
        Default::default()
    };
    let reports = query::report(subject.data(), keys, scope, (subject.naming, images), |event| {
        subject.filter.wants_event(event)
    });
    let (began, notices) = (Began::of(subject), subject.recorded_notices());
    match format {
        TableFormat::Text => {
            notices.iter().try_for_each(|notice| writeln!(out, "# {notice}"))?;
            began.text().map_or(Ok(()), |began| writeln!(out, "# {began}"))?;
            if reports.is_empty() {
                writeln!(out, "# no samples")?;
            }
            reports.iter().enumerate().try_for_each(|(index, report)| {
                out.write_all(if index > 0 { b"\n" } else { b"" })?;
                text(report, keys, scope, threshold, out)
            })
        }
        TableFormat::Json => {
            let events: Vec<_> = reports.iter().map(|report| json_of(report, keys, scope)).collect();
            let mut whole = json!({"notices": notices, "events": events});
            if !subject.about().host.sampler.is_empty() {
                whole["sampler"] = json!(subject.about().host.sampler);
            }
            began.add_to(&mut whole);
            writeln!(out, "{whole:#}")
        }
        TableFormat::Csv => csv(&reports, keys, scope, out),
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

/// The function whose neighbours are listed, and which of them.
fn listed(scope: &Scope) -> Option<(&Symbol, &'static str)> {
    match scope {
        Scope::Callers(symbol) => Some((symbol, "callers")),
        Scope::Callees(symbol) => Some((symbol, "callees")),
        Scope::Own | Scope::Inclusive => None,
    }
}

/// The names of a row's numbers in JSON and CSV.
fn amount_names(scope: &Scope) -> &'static [&'static str] {
    &["samples", "period", "total_samples", "total_period"][..if *scope == Scope::Own { 2 } else { 4 }]
}

fn amounts(report: &EventReport, row: &ReportRow, scope: &Scope) -> impl Iterator<Item = Option<u64>> {
    let both = [row.own, row.total].map(|cost| [Some(cost.samples), period(report, cost)]);
    both.into_iter().flatten().take(amount_names(scope).len())
}

fn json_of(report: &EventReport, keys: &[Key], scope: &Scope) -> serde_json::Value {
    let object = |keys: &[Key], values: &[Value], row: &ReportRow| {
        let field = |value: &Value| {
            if let Value::Number(number) = value { json!(number) } else { json!(shown(value)) }
        };
        let named = keys.iter().zip(values).map(|(key, value)| (key.name(), field(value)));
        let amounts = amount_names(scope).iter().zip(amounts(report, row, scope));
        named.chain(amounts.map(|(&name, amount)| (name.into(), json!(amount)))).collect::<Map<_, _>>()
    };
    let mut event = json!({
        "name": report.event.name,
        "requested": report.event.requested,
        "unit": report.event.unit.name(),
        "samples": report.total.samples,
        "period": period(report, report.total),
        "multiplexed": report.event.is_multiplexed,
        "lost": report.quality.lost,
        "cut": report.cuts.samples(),
        "unresolved": report.unresolved,
        "joined": report.quality.joined,
        "throttled_ns": report.quality.throttled_nanos,
        "rows": report.rows.iter().map(|row| object(keys, &row.values, row)).collect::<Vec<_>>(),
    });
    if let Some((Symbol { name, image, .. }, side)) = listed(scope) {
        let values = [name, image].map(|text| Value::Text(text.clone()));
        event[format!("{side}_of")] = object(&[Key::Symbol, Key::Image], &values, &report.function).into();
    }
    event
}

fn csv(reports: &[EventReport], keys: &[Key], scope: &Scope, out: &mut dyn Write) -> io::Result<()> {
    let names: Vec<_> = keys.iter().map(|key| key.name()).collect();
    writeln!(out, "event,{},{}", names.join(","), amount_names(scope).join(","))?;
    for report in reports {
        for row in &report.rows {
            let values = row.values.iter().map(|value| csv_text(&shown(value).unwrap_or_default()));
            let amounts =
                amounts(report, row, scope).map(|amount| amount.map_or(String::new(), |n| n.to_string()));
            writeln!(
                out,
                "{},{}",
                csv_text(&report.event.name),
                Vec::from_iter(values.chain(amounts)).join(",")
            )?;
        }
    }
    Ok(())
}

/// The text of each row's keys, with the functions' names shortened.
fn cells(rows: &[ReportRow], keys: &[Key]) -> Vec<Vec<String>> {
    let texts = |row: &ReportRow| row.values.iter().map(|value| shown(value).unwrap_or("?".into())).collect();
    let mut cells: Vec<Vec<_>> = rows.iter().map(texts).collect();
    if let Some(at) = keys.iter().position(|key| *key == Key::Symbol) {
        let names = name::shorten_all(&Vec::from_iter(cells.iter().map(|row| &*row[at])), MAX_COLUMN);
        cells.iter_mut().zip(names).for_each(|(row, name)| row[at] = name);
    }
    cells
}

fn text(
    report: &EventReport,
    keys: &[Key],
    scope: &Scope,
    threshold: f64,
    out: &mut dyn Write,
) -> io::Result<()> {
    let EventReport { event, total, quality, .. } = report;
    let mark = if event.is_multiplexed { "~" } else { "" };
    write!(out, "# {}: {} samples", event.name, total.samples)?;
    period(report, *total).map_or(Ok(()), |period| write!(out, ", {mark}{period} {}", event.unit.name()))?;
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
    let share = |cost: Cost| percent(cost.period, total.period);
    if let Some((symbol, side)) = listed(scope) {
        let ReportRow { own, total, .. } = report.function;
        let symbol = symbol.shortened(MAX_COLUMN);
        let none = if report.rows.is_empty() { ": none" } else { "" };
        writeln!(out, "# {side} of {symbol} ({:.2}% total, {:.2}% self){none}", share(total), share(own))?;
    }
    if report.rows.is_empty() {
        return Ok(());
    }
    let (rows, hidden) =
        report.rows.split_at(report.rows.partition_point(|row| share(row.total) >= threshold));
    let titles: Vec<_> = keys.iter().map(|key| key.name().to_uppercase()).collect();
    let cells = cells(rows, keys);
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
    let pair = |cost: Cost| format!("{:6.2} {:8}", share(cost), cost.samples);
    let if_inclusive = |text: &str| if *scope == Scope::Own { String::new() } else { format!(" {text:>16}") };
    writeln!(out, " %SAMP  SAMPLES{}{}", if_inclusive("%TOTAL    TOTAL"), columns(&titles))?;
    rows.iter().zip(&cells).try_for_each(|(row, cells)| {
        writeln!(out, "{}{}{}", pair(row.own), if_inclusive(&pair(row.total)), columns(cells))
    })?;
    if !hidden.is_empty() {
        // Totals overlap, so they have no sum.
        let own = pair(hidden.iter().map(|row| row.own).sum());
        writeln!(out, "{own}{}  {} more under {threshold}%", if_inclusive(""), hidden.len())?;
    }
    Ok(())
}
