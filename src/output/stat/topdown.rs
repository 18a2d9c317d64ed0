//! `pmctop stat --topdown`: the four parts, and the command that finds where the largest arises.

use super::{Fields, padded, place_fields};
use crate::query::counts::{CountTable, TopdownRow};
use crate::query::metrics::topdown::PARTS;
use serde_json::{Value, json};
use std::io::{self, Write};
use unicode_width::UnicodeWidthStr;

const KEYS: [&str; 4] = ["retiring", "frontend_bound", "backend_bound", "bad_speculation"];

/// How to sample what was counted. Both parts are quoted for a shell.
#[derive(Clone)]
pub struct Rerun {
    pub flags: String,
    pub targets: String,
}

impl Rerun {
    fn command(&self, event: &str) -> String {
        format!("pmctop {} {event} {}", self.flags, self.targets).trim_end().to_owned()
    }
}

pub fn rows(table: &CountTable, rerun: &Rerun) -> impl Iterator<Item = Fields> {
    table.topdown.iter().map(|TopdownRow { core, place, thread_name, breakdown }| {
        let mut fields = vec![("core", json!(core))];
        fields.extend(place_fields(table.splitting, *place, thread_name));
        fields.extend(KEYS.into_iter().zip(breakdown.percents.map(|percent| json!(percent))));
        fields.extend([
            ("estimated", json!(breakdown.is_estimate)),
            ("next_event", json!(breakdown.next_event)),
            ("next_command", json!(rerun.command(breakdown.next_event))),
        ]);
        fields
    })
}

fn title(table: &CountTable, row: &TopdownRow) -> String {
    let shown = |(name, value): (&str, Value)| match value {
        Value::String(text) => Some(text),
        Value::Number(number) if name != "pid" => Some(format!("{name} {number}")),
        _ => None,
    };
    let place = place_fields(table.splitting, row.place, &row.thread_name).into_iter().filter_map(shown);
    Vec::from_iter([row.core.to_string()].into_iter().chain(place)).join(" ")
}

pub fn text(table: &CountTable, rerun: &Rerun, out: &mut dyn Write) -> io::Result<()> {
    if table.topdown.is_empty() {
        return writeln!(
            out,
            "\nTop-down has no result, as its events were not counted or their counts are impossible."
        );
    }
    let titles = Vec::from_iter(table.topdown.iter().map(|row| title(table, row)));
    let width = titles.iter().map(|title| title.width()).fold(8, usize::max);
    let cells = |cells: [String; 4]| {
        String::from_iter(cells.iter().zip(PARTS).map(|(cell, part)| format!("  {cell:>0$}", part.len())))
    };
    writeln!(out, "\n {}{}  sample next", padded("top-down", width), cells(PARTS.map(str::to_owned)))?;
    for (title, TopdownRow { breakdown, .. }) in titles.iter().zip(&table.topdown) {
        let mark = if breakdown.is_estimate { "~" } else { "" };
        let percents =
            breakdown.percents.map(|part| part.map_or("-".to_owned(), |part| format!("{mark}{part:.1}%")));
        writeln!(out, " {}{}  {}", padded(title, width), cells(percents), breakdown.next_event)?;
    }
    if table.topdown.iter().any(|row| row.breakdown.percents[0].is_none()) {
        writeln!(out, "A row with - has shares of stalled cycles, as its core does not count slots.")?;
    }
    let next = table.topdown.iter().map(|row| (row.breakdown.largest, row.breakdown.next_event));
    let mut next = indexmap::IndexSet::<_>::from_iter(next).into_iter();
    next.try_for_each(|(part, event)| {
        writeln!(out, "\nTo find the code behind \"{}\":\n  {}", PARTS[part], rerun.command(event))
    })
}
