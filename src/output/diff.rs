//! `pmctop diff`: two recordings compared, as text, JSON or CSV.

use super::{TableFormat, csv_text};
use crate::model::*;
use crate::query::Cost;
use crate::query::diff::{Comparison, DiffRow, Pair};
use serde_json::{Value, json};
use std::io::{self, Write};

/// The text form leaves out the rows under `threshold` percent on both sides, and says so.
pub fn write(
    comparisons: &[Comparison],
    notices: &[String],
    format: TableFormat,
    threshold: f64,
    out: &mut dyn Write,
) -> io::Result<()> {
    match format {
        TableFormat::Text => {
            notices.iter().try_for_each(|notice| writeln!(out, "# {notice}"))?;
            writeln!(out, "# ~ marks a change that is within sampling noise")?;
            comparisons.iter().try_for_each(|comparison| text(comparison, threshold, out))
        }
        TableFormat::Json => {
            let events: Vec<_> = comparisons.iter().map(json_of).collect();
            writeln!(out, "{:#}", json!({"notices": notices, "events": events}))
        }
        TableFormat::Csv => csv(comparisons, out),
    }
}

fn json_of(&Comparison { event, total, ref rows }: &Comparison) -> Value {
    let side =
        |cost: Cost| json!({"samples": cost.samples, "period": event.has_period().then_some(cost.period)});
    let row = |DiffRow { name, image, costs }: &DiffRow| {
        json!({
            "symbol": name,
            "image": image,
            "before": side(costs.before),
            "after": side(costs.after),
            "share_change": costs.points(total),
            "share_is_noise": costs.share_is_noise(total),
            "cost_is_noise": costs.cost_is_noise(total),
        })
    };
    json!({
        "name": event.name,
        "unit": event.unit.name(),
        "before": side(total.before),
        "after": side(total.after),
        "cost_is_noise": total.cost_is_noise(total),
        "rows": rows.iter().map(row).collect::<Vec<_>>(),
    })
}

fn csv(comparisons: &[Comparison], out: &mut dyn Write) -> io::Result<()> {
    writeln!(
        out,
        "event,symbol,image,samples_before,period_before,samples_after,period_after,share_change,share_is_noise,cost_is_noise"
    )?;
    for &Comparison { event, total, ref rows } in comparisons {
        for DiffRow { name, image, costs } in rows {
            write!(out, "{},{},{}", csv_text(&event.name), csv_text(name), csv_text(image))?;
            for cost in [costs.before, costs.after] {
                let period = if event.has_period() { cost.period.to_string() } else { String::new() };
                write!(out, ",{},{period}", cost.samples)?;
            }
            writeln!(
                out,
                ",{:.4},{},{}",
                costs.points(total),
                costs.share_is_noise(total),
                costs.cost_is_noise(total)
            )?;
        }
    }
    Ok(())
}

fn text(
    &Comparison { event, total, ref rows }: &Comparison,
    threshold: f64,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (unit, scale, decimals) = match event.unit {
        _ if !event.has_period() => ("samples", 1.0, 0),
        Unit::Events => ("events", 1.0, 0),
        Unit::Nanoseconds | Unit::WaitingNanoseconds => ("ms", 1e6, 1),
    };
    let mark = |is_noise| if is_noise { '~' } else { ' ' };
    let amount = |cost: Cost| format!("{:.decimals$}", cost.period as f64 / scale);
    let change = |costs: Pair| {
        format!("{:+.decimals$}{}", costs.change() as f64 / scale, mark(costs.cost_is_noise(total)))
    };
    writeln!(
        out,
        "\n# {}: {} {unit} in {} samples before, {} in {} after: {}",
        event.name,
        amount(total.before),
        total.before.samples,
        amount(total.after),
        total.after.samples,
        change(total).trim_end()
    )?;
    let (shown, hidden): (Vec<_>, Vec<_>) = rows.iter().partition(|row| {
        let (before, after) = row.costs.shares(total);
        before.max(after) >= threshold
    });
    let width = amount(total.before.max(total.after)).len().max(6) + 2;
    let images = shown.iter().map(|row| row.image.chars().count()).max().unwrap_or(0).clamp(5, 30);
    writeln!(
        out,
        "%BEFORE  %AFTER  POINTS  {:>width$} {:>width$} {:>width$}  {:images$}  SYMBOL",
        "BEFORE", "AFTER", "CHANGE ", "IMAGE"
    )?;
    for DiffRow { name, image, costs } in shown {
        let (before, after) = costs.shares(total);
        write!(
            out,
            "{before:7.2} {after:7.2} {:+7.2}{} ",
            costs.points(total),
            mark(costs.share_is_noise(total))
        )?;
        let (before, after, change) = (amount(costs.before), amount(costs.after), change(*costs));
        writeln!(out, "{before:>width$} {after:>width$} {change:>width$}  {image:images$}  {name}")?;
    }
    if !hidden.is_empty() {
        writeln!(out, "# {} more under {threshold}%", hidden.len())?;
    }
    Ok(())
}
