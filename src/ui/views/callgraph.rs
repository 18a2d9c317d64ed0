//! Functions by self cost, with their inclusive cost and their callers.

use super::{NameColumns, event_columns::EventColumns, hidden_row};
use crate::query::{Answer, FunctionRow, Functions, Label, Order};
use crate::ui::page::{Page, RowSubject};
use crate::ui::{change::ChangeColumns, format, state::State, style};
use ratatui::text::{Line, Span};
use std::ops::Range;

pub struct Callgraph<'a> {
    state: &'a State,
    change: ChangeColumns<'a>,
    functions: &'a Functions,
    extras: EventColumns,
    names: NameColumns<'a>,
    caller_columns: usize,
}

impl<'a> Callgraph<'a> {
    pub fn new(state: &'a State, answer: &'a Answer, functions: &'a Functions) -> Self {
        let change = ChangeColumns::new(state, answer);
        let mut room = usize::from(state.size.width).saturating_sub(12 + change.width());
        let extras = if functions.periods.is_empty() {
            EventColumns::default()
        } else {
            EventColumns::fit(answer, &mut room)
        };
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
        let extras = self.extras.titles();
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
            spans.extend(self.extras.cells(row, self.functions));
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
        let hidden = hidden_row(self.state, self.functions.hidden, self.change, 8);
        hidden.into_iter().chain(self.extras.legend(self.functions)).collect()
    }

    fn detail(&self, row: usize) -> Option<String> {
        self.names.detail(self.label(row)?)
    }

    fn label(&self, row: usize) -> Option<&Label> {
        Some(&self.functions.rows.get(row)?.label)
    }
}
