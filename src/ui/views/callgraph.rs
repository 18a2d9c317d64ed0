//! Functions by self cost, with their inclusive cost and their callers.

use super::{NameColumns, hidden_row};
use crate::model::Id;
use crate::query::metrics::{self, BoundFormula, Quantity};
use crate::query::{Answer, FunctionRow, Functions, Label, Order, percent};
use crate::ui::page::{Page, RowSubject};
use crate::ui::{change::ChangeColumns, format, state::State, style};
use ratatui::text::{Line, Span};
use std::ops::Range;

/// A column of the side-by-side form.
enum Extra {
    Event(usize),
    Metric(BoundFormula),
}

pub struct Callgraph<'a> {
    state: &'a State,
    change: ChangeColumns,
    functions: &'a Functions,
    extras: Vec<(String, Extra)>,
    names: NameColumns<'a>,
    caller_columns: usize,
}

impl<'a> Callgraph<'a> {
    pub fn new(state: &'a State, answer: &'a Answer, functions: &'a Functions) -> Self {
        let change = ChangeColumns::new(state, answer);
        let mut room = usize::from(state.size.width).saturating_sub(12 + change.width());
        let mut extras = Vec::new();
        if !functions.periods.is_empty() {
            let sampled = answer.about.events().filter(|(_, event)| event.is_sampled());
            extras.extend(sampled.map(|(id, event)| {
                (format!(" {:>6}", format::cut(&event.name, 14)), Extra::Event(id.index()))
            }));
            let formulas = metrics::columns(&answer.about.events)
                .into_iter()
                .filter(|formula| answer.about.events[formula.event].is_sampled());
            extras
                .extend(formulas.map(|formula| (format!(" {:>7}", formula.title()), Extra::Metric(formula))));
            extras.retain(|(title, _)| {
                room.checked_sub(format::width(title))
                    .filter(|&left| left >= 24)
                    .map(|left| room = left)
                    .is_some()
            });
        }
        let for_names = if extras.is_empty() { room * 3 / 5 } else { room };
        let names = NameColumns::fit(answer, functions.rows.iter().map(|row| &row.label), for_names);
        Self {
            state,
            change,
            functions,
            caller_columns: if extras.is_empty() { room.saturating_sub(names.width()) } else { 0 },
            extras,
            names,
        }
    }

    fn extra(&self, row: &FunctionRow, title: &str, extra: &Extra) -> Span<'static> {
        let width = format::width(title);
        match extra {
            Extra::Event(event) => {
                style::percent(percent(row.periods[*event], self.functions.periods[*event]), width)
            }
            Extra::Metric(formula) => {
                let quantity =
                    |event: usize| Some(Quantity { value: row.periods[event] as f64, is_estimate: true });
                format!("{:>width$}", format::metric(formula.evaluate(quantity))).into()
            }
        }
    }

    /// As many as fit. A lone caller needs no number.
    fn callers(&self, row: &FunctionRow) -> String {
        let mut text = String::new();
        for (rank, (name, share)) in row.callers.iter().enumerate() {
            let number = if row.has_several_callers { format!(":{share:.1}") } else { String::new() };
            let more = if rank + 1 < row.callers.len() { " …" } else { "" };
            let room = self
                .caller_columns
                .saturating_sub(format::width(&text) + 1 + number.len() + format::width(more));
            let name = format::short(name, if rank == 0 { room } else { room.max(24) });
            if format::width(&name) > room || room == 0 {
                return if rank == 0 { text } else { text + " …" };
            }
            text += &format!(" {name}{number}");
        }
        text
    }
}

impl Page for Callgraph<'_> {
    fn heading(&self) -> Vec<Line<'static>> {
        let title = |text: String, order| {
            Span::styled(
                text,
                if self.state.order == order { style::STRONG.underlined() } else { style::STRONG },
            )
        };
        let extras: String = self.extras.iter().map(|(title, _)| &**title).collect();
        let callers = if self.caller_columns > 0 { " CALLERS" } else { "" };
        vec![Line::from_iter([
            title(self.change.titles().to_owned(), Order::Change),
            title("%SAMP".to_owned(), Order::Own),
            " ".into(),
            title("%TOTAL".to_owned(), Order::Total),
            Span::styled(format!("{extras}{}{callers}", self.names.heading()), style::STRONG),
        ])]
    }

    fn lines(&self) -> usize {
        self.functions.rows.len()
    }

    fn draw(&self, lines: Range<usize>, selected: Option<usize>) -> Vec<Line<'static>> {
        let line = |index: usize| {
            let row = &self.functions.rows[index];
            let change =
                self.change.cells(if self.state.order == Order::Total { row.total } else { row.own });
            let mut spans = Vec::from(change);
            spans.extend([style::percent(row.own.percent, 5), format!("{:7.1}", row.total.percent).into()]);
            spans.extend(self.extras.iter().map(|(title, extra)| self.extra(row, title, extra)));
            spans.extend(self.names.spans(&row.label));
            spans.push(Span::styled(self.callers(row), style::FAINT));
            style::row(spans, selected == Some(index))
        };
        lines.map(line).collect()
    }

    fn subject(&self, row: usize) -> Option<RowSubject> {
        self.label(row).cloned().map(RowSubject::Function)
    }

    fn trailer(&self) -> Vec<Line<'static>> {
        hidden_row(self.state, self.functions.hidden, self.change, 8)
    }

    fn detail(&self, row: usize) -> Option<String> {
        self.names.detail(self.label(row)?)
    }

    fn label(&self, row: usize) -> Option<&Label> {
        Some(&self.functions.rows.get(row)?.label)
    }
}
