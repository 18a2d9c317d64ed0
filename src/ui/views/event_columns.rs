//! What `e` adds to each function: its share of every event, and the metrics that they allow.

use crate::model::{Event, Id};
use crate::query::metrics::{self, BoundFormula, Quantity};
use crate::query::{Answer, FunctionRow, Functions, percent};
use crate::ui::{format, style};
use ratatui::text::{Line, Span};

/// With fewer of any of its events, a metric's standard error is over 20%.
const ENOUGH_SAMPLES: u64 = 25;
const LEAST_NAME_COLUMNS: usize = 24;

enum Column {
    Event(usize),
    Metric(BoundFormula),
}

/// Each has a title, which sets its width.
#[derive(Default)]
pub struct EventColumns(Vec<(String, Column)>);

fn is_rough(formula: &BoundFormula, row: &FunctionRow) -> bool {
    formula.events().any(|event| row.costs[event].samples < ENOUGH_SAMPLES)
}

/// Metrics of the same title are named after their events.
fn title(formula: &BoundFormula, all: &[BoundFormula], events: &[Event]) -> String {
    if all.iter().filter(|other| other.title() == formula.title()).count() == 1 {
        return format!(" {:>7} ", formula.title());
    }
    format!(" {}:{} ", formula.title(), format::cut(events[formula.event].base_and_modes().0, 16))
}

impl EventColumns {
    /// Where room is short, shares give way to metrics. `room` is left with the rest.
    pub fn fit(answer: &Answer, room: &mut usize) -> Self {
        let (events, formulas) = (&answer.about.events, metrics::function_columns(&answer.about.events));
        let mut fits = |(title, _): &(String, Column)| {
            let left = room.checked_sub(format::width(title)).filter(|&left| left >= LEAST_NAME_COLUMNS);
            left.map(|left| *room = left).is_some()
        };
        let metrics = formulas.iter().map(|it| (title(it, &formulas, events), Column::Metric(it.clone())));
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
                percent(row.costs[event].period, functions.periods[event]),
                format::width(title),
            ),
            Column::Metric(formula) => {
                let quantity = |event: usize| {
                    Some(Quantity { value: row.costs[event].period as f64, is_estimate: true })
                };
                let (metric, width) = (formula.evaluate(quantity), format::width(title) - 1);
                match metric.is_some() && is_rough(formula, row) {
                    true => Span::styled(format!("{:>width$}?", format::metric(metric)), style::FAINT),
                    false => format!("{:>width$} ", format::metric(metric)).into(),
                }
            }
        })
    }

    pub fn legend(&self, functions: &Functions) -> Option<Line<'static>> {
        let has_marks = |(_, column): &(_, Column)| matches!(column, Column::Metric(formula) if functions.rows.iter().any(|row| is_rough(formula, row)));
        let text =
            || format!("? rests on under {ENOUGH_SAMPLES} samples of an event; c a shows the whole run");
        self.0.iter().any(has_marks).then(|| Line::styled(text(), style::FAINT))
    }
}
