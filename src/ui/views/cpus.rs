//! Functions by CPU, under each CPU's totals. Many CPUs are shown a screenful at a time.

use super::{NameColumns, hidden_row};
use crate::model::{Cpu, Id};
use crate::query::{Answer, Body, CpuColumn, Cpus, Label, percent};
use crate::ui::page::{Page, RowSubject};
use crate::ui::{change::ChangeColumns, format, state::State, style};
use ratatui::text::{Line, Span};
use std::ops::Range;

const CELL: usize = 7;
const LEAD: usize = 5 + CELL;

pub struct ByCpu<'a> {
    state: &'a State,
    change: ChangeColumns<'a>,
    answer: &'a Answer,
    cpus: &'a Cpus,
    names: NameColumns<'a>,
    shown: Vec<(&'a Cpu, &'a CpuColumn)>,
}

/// How many CPUs fit beside each other.
pub fn cpu_columns(state: &State, answer: &Answer) -> usize {
    if let Body::Cpus(cpus) = &answer.body { ByCpu::new(state, answer, cpus).shown.len() } else { 0 }
}

/// A zero is a dot, as in tprof.
fn cell(value: u64) -> String {
    match value {
        0 => format!("{:>CELL$}", "."),
        1..1_000_000 => format!("{value:>CELL$}"),
        _ => format!("{:>CELL$}", format::count(value as f64)),
    }
}

impl<'a> ByCpu<'a> {
    pub fn new(state: &'a State, answer: &'a Answer, cpus: &'a Cpus) -> Self {
        let change = ChangeColumns::new(state, answer);
        let room = usize::from(state.size.width).saturating_sub(LEAD + change.width());
        let names = NameColumns::fit(
            answer,
            cpus.rows.iter().map(|(label, ..)| label),
            room.saturating_sub(cpus.columns.len() * CELL).max(32),
        );
        let fit = (room.saturating_sub(names.width()) / CELL).max(1);
        let first = state.first_cpu_column.min(cpus.columns.len().saturating_sub(fit));
        Self {
            state,
            change,
            answer,
            cpus,
            names,
            shown: cpus.columns.iter().skip(first).take(fit).collect(),
        }
    }

    fn totals(&self, share: Option<f64>, name: &str, value: impl Fn(&CpuColumn) -> u64) -> Line<'static> {
        let all = self.cpus.columns.values().fold(0u64, |sum, column| sum.saturating_add(value(column)));
        let cells: String = self.shown.iter().map(|(_, column)| cell(value(column))).collect();
        let share = share.map_or(" ".repeat(5), |share| format!("{share:5.1}"));
        Line::from(format!(
            "{}{share}{} {}{cells}",
            self.change.blank(),
            cell(all),
            format::padded(name, self.names.width() - 1)
        ))
    }

    /// Every CPU in one line, so that a busy one out of sight is noticed.
    fn overview(&self) -> Line<'static> {
        let load = |column: &CpuColumn| match column.user.period.saturating_add(column.kernel.period) {
            0 => column.by_event.get(self.state.pmc.event.index()).copied().unwrap_or(0),
            period => period,
        };
        let loads: Vec<_> = self.cpus.columns.values().map(load).collect();
        let shown = Cpu::list(&self.shown.iter().map(|(cpu, _)| **cpu).collect::<Vec<_>>());
        let caption = format!(" ←→ {} of {}", format::cut(&shown, 12), loads.len());
        let each = loads
            .len()
            .div_ceil(usize::from(self.state.size.width).saturating_sub(format::width(&caption)).max(1));
        let peak = loads.iter().copied().max().unwrap_or(0);
        let bars: String = loads
            .chunks(each)
            .map(|group| {
                crate::ui::timeline::level(group.iter().copied().max().unwrap_or(0) as f64, peak as f64)
            })
            .collect();
        Line::from_iter([Span::styled(bars, style::ACCENT), Span::styled(caption, style::FAINT)])
    }
}

impl Page for ByCpu<'_> {
    fn heading(&self) -> Vec<Line<'static>> {
        let title = |(cpu, _): &(&Cpu, _)| {
            format!("{:>CELL$}", cpu.known().map_or("CPU?".to_owned(), |cpu| format!("CPU{cpu}")))
        };
        let titles: String = self.shown.iter().map(title).collect();
        let mut lines = Vec::from_iter((self.shown.len() < self.cpus.columns.len()).then(|| self.overview()));
        lines.push(style::heading(format!(
            "{}%SAMP{:>CELL$} {}{titles}",
            self.change.blank(),
            "ALL",
            format::padded("EVENT", self.names.width() - 1)
        )));
        for (id, event) in self.answer.about.events() {
            let name = format!("{} {}", event.name, if event.is_sampled() { "samples" } else { "counted" });
            let line = self.totals(None, &name, |column| column.by_event[id.index()]);
            lines.push(if id == self.state.pmc.event { line.style(style::ACCENT) } else { line });
            if id == self.state.pmc.event && event.is_sampled() {
                let period = |of: fn(&CpuColumn) -> u64| {
                    self.cpus.columns.values().fold(0u64, |sum, column| sum.saturating_add(of(column)))
                };
                let (user, kernel) =
                    (period(|column| column.user.period), period(|column| column.kernel.period));
                lines.push(self.totals(
                    Some(percent(user, user.saturating_add(kernel))),
                    "  user",
                    |column| column.user.samples,
                ));
                lines.push(self.totals(
                    Some(percent(kernel, user.saturating_add(kernel))),
                    "  kernel",
                    |column| column.kernel.samples,
                ));
            }
        }
        lines.push(style::heading(format!(
            "{}%SAMP{:>CELL$}{}{titles}",
            self.change.titles(),
            "ALL",
            self.names.heading()
        )));
        lines
    }

    fn lines(&self) -> usize {
        self.cpus.rows.len()
    }

    fn draw(&self, lines: Range<usize>, selected: Option<usize>) -> Vec<Line<'static>> {
        let line = |index: usize| {
            let (label, share, by_cpu) = &self.cpus.rows[index];
            let cells: String =
                self.shown.iter().map(|(cpu, _)| cell(by_cpu.get(cpu).copied().unwrap_or(0))).collect();
            let spans = self
                .change
                .cells(*share)
                .into_iter()
                .chain([style::percent(share.percent, 5), cell(by_cpu.values().sum()).into()])
                .chain(self.names.spans(label))
                .chain([cells.into()]);
            style::row(spans.collect(), selected == Some(index))
        };
        lines.map(line).collect()
    }

    fn subject(&self, row: usize) -> Option<RowSubject> {
        self.label(row).cloned().map(RowSubject::Function)
    }

    fn trailer(&self) -> Vec<Line<'static>> {
        hidden_row(self.state, self.cpus.hidden, self.change, CELL + 1)
    }

    fn detail(&self, row: usize) -> Option<String> {
        self.names.detail(self.label(row)?)
    }

    fn label(&self, row: usize) -> Option<&Label> {
        Some(&self.cpus.rows.get(row)?.0)
    }
}
