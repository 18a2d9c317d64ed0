//! What `e` adds to each function: its share of every event, and the metrics that they allow.

use crate::model::{Cpu, Event, Id};
use crate::query::metrics::{self, BoundFormula, Measure, Quantity};
use crate::query::{Answer, FunctionRow, Functions, percent};
use crate::ui::{format, style};
use ratatui::text::{Line, Span};

/// With fewer of any of its events, a metric's standard error is over 20%.
const ENOUGH_SAMPLES: u64 = 25;
const NAME_IN_TITLE: usize = 13;
const LEAST_NAME_COLUMNS: usize = 24;

enum Column {
    Event(usize),
    /// With the CPUs of its first event.
    Metric(BoundFormula, Vec<Cpu>),
}

/// Each has a title, which sets its width.
#[derive(Default)]
pub struct EventColumns(Vec<(String, Column)>);

fn is_rough(formula: &BoundFormula, cpus: &[Cpu], row: &FunctionRow) -> bool {
    formula.events().any(|event| row.cost(event, cpus).samples < ENOUGH_SAMPLES)
}

/// Among several events of misses, each figure is named by the end of its event's name.
fn title(formula: &BoundFormula, events: &[Event]) -> String {
    let of_misses = events.iter().filter(|event| event.is_sampled() && metrics::is_of_misses(&event.name));
    if formula.measure() != Measure::PerThousandInstructions || of_misses.count() == 1 {
        return format!(" {:>7} ", formula.title());
    }
    let name = Vec::from_iter(events[formula.event].base_and_modes().0.chars());
    let (mark, start) =
        if name.len() > NAME_IN_TITLE { ("…", name.len() - NAME_IN_TITLE + 1) } else { ("", 0) };
    format!(" {}:{mark}{} ", formula.title(), String::from_iter(&name[start..]))
}

impl EventColumns {
    /// Where room is short, shares give way to metrics. `room` is left with the rest.
    pub fn fit(answer: &Answer, room: &mut usize) -> Self {
        let (events, formulas) = (&answer.about.events, metrics::function_columns(&answer.about.events));
        let mut fits = |(title, _): &(String, Column)| {
            let left = room.checked_sub(format::width(title)).filter(|&left| left >= LEAST_NAME_COLUMNS);
            left.map(|left| *room = left).is_some()
        };
        let metrics = formulas
            .iter()
            .map(|it| (title(it, events), Column::Metric(it.clone(), events[it.event].cpus.clone())));
        let metrics = Vec::from_iter(metrics.filter(&mut fits));
        let sampled = answer.about.events().filter(|(_, event)| event.is_sampled());
        let shares = sampled
            .map(|(id, event)| (format!(" {:>6}", format::cut(&event.name, 14)), Column::Event(id.index())));
        Self(shares.filter(fits).chain(metrics).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn titles(&self) -> String {
        self.0.iter().map(|(title, _)| &**title).collect()
    }

    pub fn cells(&self, row: &FunctionRow, functions: &Functions) -> impl Iterator<Item = Span<'static>> {
        self.0.iter().map(move |(title, column)| match column {
            &Column::Event(event) => style::percent(
                percent(row.cost(event, &[]).period, functions.periods[event]),
                format::width(title),
            ),
            Column::Metric(formula, cpus) => {
                let quantity = |event: usize| {
                    Some(Quantity { value: row.cost(event, cpus).period as f64, is_estimate: true })
                };
                let (metric, width) = (formula.evaluate(quantity), format::width(title) - 1);
                match metric.is_some() && is_rough(formula, cpus, row) {
                    true => Span::styled(format!("{:>width$}?", format::metric(metric)), style::FAINT),
                    false => format!("{:>width$} ", format::metric(metric)).into(),
                }
            }
        })
    }

    pub fn legend(&self, functions: &Functions) -> Option<Line<'static>> {
        let has_marks = |(_, column): &(_, Column)| matches!(column, Column::Metric(formula, cpus) if functions.rows.iter().any(|row| is_rough(formula, cpus, row)));
        let text =
            || format!("? rests on under {ENOUGH_SAMPLES} samples of an event; c a shows the whole run");
        self.0.iter().any(has_marks).then(|| Line::styled(text(), style::FAINT))
    }
}
