//! Processes, or the threads of one, with a group of columns for each event.

use crate::model::{Event, Id};
use crate::query::metrics::{self, BoundFormula, Quantity};
use crate::query::{Amount, Answer, Owner, ProcessRow, Processes, StateTimes, percent};
use crate::ui::page::{Page, RowSubject};
use crate::ui::state::{Opened, State};
use crate::ui::{change::ChangeColumns, format, style, waits};
use ratatui::text::{Line, Span};
use std::ops::Range;

const NAME_COLUMNS: usize = 15;
const CELL: usize = 9;

enum Group {
    Event(usize),
    Metric(BoundFormula),
    States,
    PerInterval,
    PerTimeSlice,
}

pub struct Tasks<'a> {
    state: &'a State,
    answer: &'a Answer,
    processes: &'a Processes,
    groups: Vec<Group>,
    is_short_of_room: bool,
    with_totals: bool,
}

impl<'a> Tasks<'a> {
    pub fn new(state: &'a State, answer: &'a Answer, processes: &'a Processes) -> Self {
        let with_totals = state.clock.accumulate
            || state.clock.range.as_ref().is_some_and(|range| range.start() < range.end());
        let mut tasks =
            Self { state, answer, processes, groups: Vec::new(), is_short_of_room: false, with_totals };
        let (events, chosen) = (&answer.about.events, state.pmc.event.index());
        let mut all: Vec<_> = (0..events.len())
            .map(Group::Event)
            .chain(metrics::columns(events).into_iter().map(Group::Metric))
            .collect();
        all.extend(answer.waiting.is_some().then_some(Group::States));
        // The history's sums by thread include the idle ones that are folded.
        all.extend((chosen < events.len() && answer.waiting.is_none()).then_some(Group::PerInterval));
        all.extend(
            processes.rows.iter().any(|row| row.per_time_slice.is_some()).then_some(Group::PerTimeSlice),
        );
        // What does not fit is left out by its rank, but the rest keeps its order.
        let mut by_rank: Vec<_> = (0..all.len()).collect();
        by_rank.sort_by_key(|&index| match all[index] {
            Group::Event(event) if event == chosen => 0,
            Group::States | Group::Metric(_) => 1,
            Group::Event(event) if event == (chosen + 1) % events.len() => 2,
            Group::PerTimeSlice | Group::PerInterval => 3,
            Group::Event(_) => 4,
        });
        let mut room =
            usize::from(state.size.width).saturating_sub(8 + NAME_COLUMNS + tasks.change().width());
        let first = by_rank.first().copied();
        by_rank.retain(|&index| {
            room.checked_sub(tasks.titles(&all[index]).1.len()).map(|left| room = left).is_some()
                || Some(index) == first
        });
        tasks.is_short_of_room = all.len() > by_rank.len();
        tasks.groups = all
            .into_iter()
            .enumerate()
            .filter(|(index, _)| by_rank.contains(index))
            .map(|(_, group)| group)
            .collect();
        tasks
    }

    fn change(&self) -> ChangeColumns {
        ChangeColumns::new(self.state, self.answer)
    }

    fn event(&self, index: usize) -> &Event {
        &self.answer.about.events[index]
    }

    fn states(&self, row: &ProcessRow) -> Option<&StateTimes> {
        self.answer.waiting.as_ref()?.states.get(&row.owner)
    }

    /// The group's name, and the titles of its columns, which set its width.
    fn titles(&self, group: &Group) -> (&str, String) {
        let percentiles = format!("{:>CELL$}{:>CELL$}", "p50", "p99");
        match group {
            Group::Event(event) if self.with_totals => {
                (&self.event(*event).name, format!("{:>CELL$}{:>CELL$}{:>7}", "TOTAL", "RATE", "SHARE"))
            }
            Group::Event(event) => (&self.event(*event).name, format!("{:>CELL$}{:>7}", "RATE", "SHARE")),
            Group::Metric(formula) => ("", format!(" {:>6}", formula.title())),
            Group::States => ("", waits::STATE_TITLES.to_owned()),
            Group::PerInterval => ("per interval", percentiles),
            Group::PerTimeSlice => ("per time slice", percentiles),
        }
    }

    fn cells(&self, group: &Group, amounts: &[Amount], row: Option<&ProcessRow>) -> Vec<Span<'static>> {
        let cell = |text: String, is_estimate: bool| {
            Span::from(format!("{:>CELL$}", if is_estimate { format!("~{text}") } else { text }))
        };
        let chosen = self.state.pmc.event.index();
        let spread = |values: Option<[u64; 2]>, show: &dyn Fn(f64) -> String| match values {
            Some(values) => {
                values.map(|value| cell(show(value as f64), amounts[chosen].is_estimate)).to_vec()
            }
            None => vec![" ".repeat(2 * CELL).into()],
        };
        match group {
            Group::Event(event) if self.processes.never_ran[*event] => {
                vec![format!("{:>1$}", "never ran", self.titles(group).1.len()).into()]
            }
            Group::Event(event) => {
                let (Amount { value, is_estimate }, unit, seconds) =
                    (amounts[*event], self.event(*event).unit, self.answer.summary.seconds());
                let is_estimate = is_estimate || self.event(*event).is_sampled();
                let total = self.with_totals.then(|| cell(format::amount(value as f64, unit), is_estimate));
                let rate = if seconds > 0.0 {
                    cell(format::rate(value as f64 / seconds, unit), is_estimate)
                } else {
                    cell("-".to_owned(), false)
                };
                total
                    .into_iter()
                    .chain([rate, style::percent(percent(value, self.processes.totals[*event].value), 7)])
                    .collect()
            }
            Group::Metric(formula) => {
                let quantity = |event: usize| {
                    let Amount { value, is_estimate } = amounts[event];
                    (!self.processes.never_ran[event])
                        .then_some(Quantity { value: value as f64, is_estimate })
                };
                let text = format::metric(formula.evaluate(quantity));
                vec![format!("{text:>0$}", self.titles(group).1.len()).into()]
            }
            Group::States => waits::state_cells(row.and_then(|row| self.states(row))),
            Group::PerInterval => {
                let seconds = self.answer.timeline.interval.as_secs_f64();
                spread(row.and_then(|row| row.per_interval), &|value| {
                    format::rate(value / seconds, self.event(chosen).unit)
                })
            }
            Group::PerTimeSlice => spread(row.and_then(|row| row.per_time_slice), &|value| {
                format::amount(value, self.event(chosen).unit)
            }),
        }
    }

    fn lead(&self, change: &str, number: &str, name: &str) -> String {
        format!(
            "{}{number:>7} {}",
            if change.is_empty() { self.change().blank() } else { self.change().titles().to_owned() },
            format::padded(name, NAME_COLUMNS)
        )
    }
}

impl Page for Tasks<'_> {
    fn heading(&self) -> Vec<Line<'static>> {
        let process =
            if let Some((Opened::Threads(owner), _)) = self.state.opened.last() { Some(owner) } else { None };
        let mut upper = Line::styled(
            process.map_or(self.lead("", "", ""), |owner| self.lead("", &owner.pid.to_string(), &owner.name)),
            style::PLAIN,
        );
        let mut lower = if process.is_some() {
            self.lead("CHANGE", "TID", "THREAD")
        } else {
            self.lead("CHANGE", "PID", "COMMAND")
        };
        for group in &self.groups {
            let (name, titles) = self.titles(group);
            let is_chosen = matches!(group, Group::Event(event) if *event == self.state.pmc.event.index());
            let name = format!("{:>1$}", format::cut(name, titles.len() - 1), titles.len());
            upper.push_span(Span::styled(name, if is_chosen { style::ACCENT.bold() } else { style::FAINT }));
            lower += &titles;
        }
        vec![upper, style::heading(lower)]
    }

    fn lines(&self) -> usize {
        self.processes.rows.len()
    }

    fn draw(&self, lines: Range<usize>, selected: Option<usize>) -> Vec<Line<'static>> {
        let line = |index: usize| {
            let row = &self.processes.rows[index];
            let Owner { pid, tid, name, .. } = &row.owner;
            let number = tid
                .map_or(pid.known(), |tid| tid.known())
                .map_or("-".to_owned(), |number| number.to_string());
            let [points, cost] = self.change().cells(row.share);
            let mut spans =
                vec![points, cost, format!("{number:>7} {}", format::padded(name, NAME_COLUMNS)).into()];
            spans.extend(self.groups.iter().flat_map(|group| self.cells(group, &row.amounts, Some(row))));
            spans.extend(row.has_exited.then(|| " exited".into()));
            let line = style::row(spans, selected == Some(index));
            if row.has_exited { line.patch_style(style::FAINT) } else { line }
        };
        lines.map(line).collect()
    }

    fn subject(&self, row: usize) -> Option<RowSubject> {
        self.owner(row).cloned().map(RowSubject::Owner)
    }

    fn trailer(&self) -> Vec<Line<'static>> {
        let Processes { hidden, hidden_amounts, unclaimed, totals, .. } = self.processes;
        let line = |name: &str, amounts: &[Amount]| {
            let cells: String = self
                .groups
                .iter()
                .flat_map(|group| self.cells(group, amounts, None))
                .map(|span| span.content)
                .collect();
            Line::styled(format!("{}{name:>23}{cells}", self.change().blank()), style::FAINT)
        };
        let mut lines = Vec::from_iter(
            (hidden.rows > 0)
                .then(|| line(&format::hidden(*hidden, self.state.settings.threshold), hidden_amounts)),
        );
        lines.extend(
            unclaimed.iter().any(|amount| amount.value > 0).then(|| line("in no known task", unclaimed)),
        );
        lines.push(line("total", totals));
        let limited =
            self.processes.rows.iter().filter(|row| self.states(row).is_some_and(waits::is_held_by_limit));
        let names: indexmap::IndexSet<_> = limited.map(|row| &*row.owner.name).collect();
        lines.extend((!names.is_empty()).then(|| {
            Line::styled(
                format!(" a cgroup's CPU limit keeps these runnable: {}", Vec::from_iter(names).join(", ")),
                style::NOTICE,
            )
        }));
        lines.extend(
            self.is_short_of_room.then(|| Line::styled("a wider window shows more columns", style::FAINT)),
        );
        lines
    }

    fn detail(&self, row: usize) -> Option<String> {
        Some(self.owner(row)?.name.to_string()).filter(|name| format::width(name) > NAME_COLUMNS)
    }

    fn hints(&self) -> &'static str {
        "n view  p PMC  ↵ threads  t only this  s sort  space pause  c mode  / search"
    }

    fn owner(&self, row: usize) -> Option<&Owner> {
        Some(&self.processes.rows.get(row)?.owner)
    }
}
