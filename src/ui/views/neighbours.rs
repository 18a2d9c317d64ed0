//! One function, between its callers and its callees.

use super::NameColumns;
use crate::query::{Answer, FunctionRow, Functions, Label, Neighbours};
use crate::ui::page::{Page, RowSubject};
use crate::ui::{change::ChangeColumns, format, state::State, style};
use ratatui::text::Line;
use std::ops::Range;

enum Entry<'a> {
    Caption(String),
    Function(&'a FunctionRow, RowSubject),
}

pub struct Neighbourhood<'a> {
    state: &'a State,
    change: ChangeColumns<'a>,
    entries: Vec<Entry<'a>>,
    names: NameColumns<'a>,
    explanation: &'a [String],
}

impl<'a> Neighbourhood<'a> {
    pub fn new(state: &'a State, answer: &'a Answer, neighbours: &'a Neighbours) -> Self {
        let change = ChangeColumns::new(state, answer);
        let side = |caption: &str, side: &'a Functions, subject: fn(Label) -> RowSubject| {
            let none = match side.rows.is_empty() && side.hidden.rows == 0 {
                true if state.search.is_empty() => ": none",
                true => ": none match",
                false => "",
            };
            let rows = side.rows.iter().map(move |row| Entry::Function(row, subject(row.label.clone())));
            let hidden = (side.hidden.rows > 0).then(|| {
                format!(
                    "{:6.1} {}",
                    side.hidden.percent,
                    format::hidden(side.hidden, state.settings.threshold)
                )
            });
            [Entry::Caption(format!("{caption}{none}"))]
                .into_iter()
                .chain(rows)
                .chain(hidden.map(Entry::Caption))
        };
        let focus =
            [Entry::Caption("function".to_owned()), Entry::Function(&neighbours.function, RowSubject::Focus)];
        let entries = side("callers", &neighbours.callers, RowSubject::Caller).chain(focus).chain(side(
            "callees",
            &neighbours.callees,
            RowSubject::Function,
        ));
        let room = usize::from(state.size.width).saturating_sub(12 + change.width());
        Self {
            state,
            change,
            entries: entries.collect(),
            explanation: &neighbours.explanation,
            names: NameColumns::fit(answer, neighbours.rows().map(|row| &row.label), room),
        }
    }
}

impl Page for Neighbourhood<'_> {
    fn heading(&self) -> Vec<Line<'static>> {
        let wrapped =
            self.explanation.iter().flat_map(|text| format::wrap(text, self.state.size.width.into()));
        let titles = style::heading(format!("{}%TOTAL %SAMP{}", self.change.titles(), self.names.heading()));
        wrapped.map(|line| Line::styled(line, style::NOTICE)).chain([titles]).collect()
    }

    fn lines(&self) -> usize {
        self.entries.len()
    }

    fn draw(&self, lines: Range<usize>, selected: Option<usize>) -> Vec<Line<'static>> {
        let line = |index: usize| match &self.entries[index] {
            Entry::Caption(text) => Line::styled(text.clone(), style::FAINT),
            Entry::Function(row, subject) => {
                // A neighbour's own cost has nothing to do with these calls.
                let own = if *subject == RowSubject::Focus {
                    style::percent(row.own.percent, 6)
                } else {
                    " ".repeat(6).into()
                };
                let spans = self
                    .change
                    .cells(row.total)
                    .into_iter()
                    .chain([style::percent(row.total.percent, 6), own])
                    .chain(self.names.spans(&row.label));
                let line = style::row(spans.collect(), selected == Some(index));
                if *subject == RowSubject::Focus { line.patch_style(style::STRONG) } else { line }
            }
        };
        lines.map(line).collect()
    }

    fn subject(&self, row: usize) -> Option<RowSubject> {
        if let Entry::Function(_, subject) = self.entries.get(row)? { Some(subject.clone()) } else { None }
    }

    fn detail(&self, row: usize) -> Option<String> {
        self.label(row).map(super::whole_name)
    }

    fn hints(&self) -> &'static str {
        "↵ walk to it  esc back  a annotate  space pause  c mode  / search"
    }

    fn label(&self, row: usize) -> Option<&Label> {
        if let Entry::Function(row, _) = self.entries.get(row)? { Some(&row.label) } else { None }
    }
}
