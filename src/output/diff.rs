//! `pmctop diff`: two recordings compared, as text, JSON or CSV.

use super::{Began, MAX_COLUMN, TableFormat, csv_text};
use crate::model::*;
use crate::query::diff::{Comparison, DiffRow, Pair};
use crate::query::{Cost, name};
use serde_json::{Value, json};
use std::io::{self, Write};

pub struct Diff<'a> {
    pub comparisons: Vec<Comparison<'a>>,
    pub notices: Vec<String>,
    /// Before, and after.
    pub began: [Began; 2],
    pub is_inclusive: bool,
}

/// The text form leaves out the rows under `threshold` percent on both sides, and says so.
pub fn write(
    &Diff { ref comparisons, ref notices, ref began, is_inclusive }: &Diff,
    format: TableFormat,
    threshold: f64,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut sides = ["before", "after"].into_iter().zip(began);
    match format {
        TableFormat::Text => {
            notices.iter().try_for_each(|notice| writeln!(out, "# {notice}"))?;
            sides.try_for_each(|(side, began)| {
                began.text().map_or(Ok(()), |text| writeln!(out, "# {side}: {text}"))
            })?;
            if is_inclusive {
                writeln!(out, "# each function includes all that it calls")?;
            }
            writeln!(out, "# ~ marks a change that is within sampling noise")?;
            comparisons.iter().try_for_each(|comparison| text(comparison, threshold, out))
        }
        TableFormat::Json => {
            let events: Vec<_> =
                comparisons.iter().map(|comparison| json_of(comparison, is_inclusive)).collect();
            let mut whole = json!({"notices": notices, "events": events});
            sides.for_each(|(side, began)| began.add_to(&mut whole[side]));
            writeln!(out, "{whole:#}")
        }
        TableFormat::Csv => csv(comparisons, is_inclusive, out),
    }
}

fn json_of(&Comparison { event, total, ref rows }: &Comparison, is_inclusive: bool) -> Value {
    let period = |cost: Cost| event.has_period().then_some(cost.period);
    let side = |cost: Cost| json!({"samples": cost.samples, "period": period(cost)});
    let row_side = |own: Cost, total: Cost| {
        let mut side = side(own);
        if is_inclusive {
            (side["total_samples"], side["total_period"]) = (json!(total.samples), json!(period(total)));
        }
        side
    };
    let row = |DiffRow { name, image, costs, own }: &DiffRow| {
        json!({
            "symbol": name,
            "image": image,
            "before": row_side(own.before, costs.before),
            "after": row_side(own.after, costs.after),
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

fn csv(comparisons: &[Comparison], is_inclusive: bool, out: &mut dyn Write) -> io::Result<()> {
    let totals = ",total_samples_before,total_period_before,total_samples_after,total_period_after";
    writeln!(
        out,
        "event,symbol,image,samples_before,period_before,samples_after,period_after,share_change,share_is_noise,cost_is_noise{}",
        if is_inclusive { totals } else { "" }
    )?;
    for &Comparison { event, total, ref rows } in comparisons {
        let side = |cost: Cost| {
            let period = if event.has_period() { cost.period.to_string() } else { String::new() };
            format!(",{},{period}", cost.samples)
        };
        let sides = |pair: &Pair| side(pair.before) + &side(pair.after);
        for DiffRow { name, image, costs, own } in rows {
            write!(out, "{},{},{}{}", csv_text(&event.name), csv_text(name), csv_text(image), sides(own))?;
            writeln!(
                out,
                ",{:.4},{},{}{}",
                costs.points(total),
                costs.share_is_noise(total),
                costs.cost_is_noise(total),
                if is_inclusive { sides(costs) } else { String::new() }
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
    let names = name::shorten_all(&Vec::from_iter(shown.iter().map(|row| &*row.name)), MAX_COLUMN);
    for (DiffRow { image, costs, .. }, name) in shown.into_iter().zip(names) {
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
