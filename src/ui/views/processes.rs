//! Processes, groups of them, or the threads of one, with a group of columns for each event.

use super::{commands::Namesakes, topdown_columns};
use crate::model::{Event, HashMap, Id, Lifetime};
use crate::query::metrics::topdown::{self, BoundTopdown};
use crate::query::metrics::{self, BoundFormula, Quantity};
use crate::query::{Amount, Answer, GroupBy, Memory, Owner, ProcessRow, Processes, StateTimes, percent};
use crate::ui::page::{Page, RowSubject};
use crate::ui::state::{Opened, State};
use crate::ui::{change::ChangeColumns, format, style, waits};
use ratatui::text::{Line, Span};
use std::ops::Range;

const NAME_COLUMNS: usize = 15;
/// Command lines get the first before the percentiles get any, and then what is left up to the second.
const COMMAND_COLUMNS: [usize; 2] = [26, 80];
const CELL: usize = 9;
const EXITED: &str = " exited";
/// A command line is compared with those on the screen, and with so many more.
const MAX_NAMESAKES: usize = 64;

enum Group {
    Event(usize),
    Metric(BoundFormula),
    Topdown(BoundTopdown),
    States,
    Memory,
    PerInterval,
    PerTimeSlice,
}

pub struct Tasks<'a> {
    state: &'a State,
    answer: &'a Answer,
    processes: &'a Processes,
    groups: Vec<Group>,
    name_columns: usize,
    is_short_of_room: bool,
    with_totals: bool,
}

impl<'a> Tasks<'a> {
    pub fn new(state: &'a State, answer: &'a Answer, processes: &'a Processes) -> Self {
        let with_totals = state.clock.accumulate
            || state.clock.range.as_ref().is_some_and(|range| range.start() < range.end());
        let mut tasks = Self {
            state,
            answer,
            processes,
            groups: Vec::new(),
            name_columns: NAME_COLUMNS,
            is_short_of_room: false,
            with_totals,
        };
        let (events, chosen) = (&answer.about.events, state.pmc.event.index());
        let mut all: Vec<_> = (0..events.len())
            .filter(|&event| events[event].topdown.is_none() || event == chosen)
            .map(Group::Event)
            .chain(topdown::bind(events).into_iter().map(Group::Topdown))
            .chain(metrics::columns(events).into_iter().map(Group::Metric))
            .collect();
        all.extend(answer.waiting.is_some().then_some(Group::States));
        // The history's sums by thread include the idle ones that are folded.
        all.extend((chosen < events.len() && answer.waiting.is_none()).then_some(Group::PerInterval));
        all.extend(
            processes.rows.iter().any(|row| row.per_time_slice.is_some()).then_some(Group::PerTimeSlice),
        );
        // Plain frames are read by scripts, and end up in files.
        let has_memory = processes.rows.iter().any(|row| row.memory.is_some());
        all.extend((has_memory && !state.is_plain).then_some(Group::Memory));
        let has_long_names = processes.rows.iter().any(|row| {
            tasks.cmdline(row).is_some() || row.owner.group.is_some() && row.owner.name.len() > NAME_COLUMNS
        });
        let has_exits = processes.rows.iter().any(|row| row.has_exited);
        let mark = if has_exits { EXITED.len() } else { 0 };
        let reserved = if has_long_names { COMMAND_COLUMNS[0] - NAME_COLUMNS } else { 0 };
        // What does not fit is left out by its rank, but the rest keeps its order.
        let mut by_rank: Vec<_> = (0..all.len()).collect();
        by_rank.sort_by_key(|&index| match all[index] {
            Group::Event(event) if event == chosen => 0,
            Group::States | Group::Metric(_) | Group::Topdown(_) => 1,
            Group::Event(event) if event == (chosen + 1) % events.len() => 2,
            Group::Memory => 3,
            Group::PerTimeSlice | Group::PerInterval => 4,
            Group::Event(_) => 5,
        });
        let mut room =
            usize::from(state.size.width).saturating_sub(8 + NAME_COLUMNS + tasks.change().width());
        let first = by_rank.first().copied();
        by_rank.retain(|&index| {
            let spared = match all[index] {
                Group::PerTimeSlice | Group::PerInterval if has_long_names => reserved + mark,
                Group::Memory | Group::Event(_) => reserved,
                _ => 0,
            };
            let width = tasks.titles(&all[index]).1.len();
            let is_kept = width + spared <= room || Some(index) == first;
            room = room.saturating_sub(if is_kept { width } else { 0 });
            is_kept
        });
        if has_long_names {
            // The row is faint and its detail says so too, so the mark gives way.
            let spare = room.checked_sub(mark).filter(|&spare| spare >= reserved).unwrap_or(room);
            tasks.name_columns = (NAME_COLUMNS + spare).min(COMMAND_COLUMNS[1]);
        }
        tasks.is_short_of_room = all.len() > by_rank.len();
        tasks.groups = all
            .into_iter()
            .enumerate()
            .filter(|(index, _)| by_rank.contains(index))
            .map(|(_, group)| group)
            .collect();
        tasks
    }

    fn change(&self) -> ChangeColumns<'a> {
        ChangeColumns::new(self.state, self.answer)
    }

    fn event(&self, index: usize) -> &Event {
        &self.answer.about.events[index]
    }

    fn states(&self, row: &ProcessRow) -> Option<StateTimes> {
        let states = &self.answer.waiting.as_ref()?.states;
        if row.owner.group.is_none() {
            return states.get(&row.owner).copied();
        }
        row.members.iter().filter_map(|member| states.get(&member.owner).copied()).reduce(|sum, next| {
            StateTimes {
                by_kind: std::array::from_fn(|kind| sum.by_kind[kind].saturating_add(next.by_kind[kind])),
                throttled: sum.throttled.saturating_add(next.throttled),
            }
        })
    }

    fn cmdline<'r>(&self, row: &'r ProcessRow) -> Option<&'r str> {
        let is_shown = row.owner.tid.is_none() && row.owner.group.is_none() && !self.state.is_plain;
        row.members.first()?.details.cmdline.as_deref().filter(|_| is_shown)
    }

    /// What the rows are grouped by.
    fn group_by(&self) -> Option<GroupBy> {
        self.state.group_by.filter(|_| self.state.opened.is_empty())
    }

    /// The group's name, and the titles of its columns, which set its width.
    fn titles<'g>(&'g self, group: &'g Group) -> (&'g str, String) {
        let percentiles = format!("{:>CELL$}{:>CELL$}", "p50", "p99");
        match group {
            Group::Event(event) if self.with_totals => {
                (&self.event(*event).name, format!("{:>CELL$}{:>CELL$}{:>7}", "TOTAL", "RATE", "SHARE"))
            }
            Group::Event(event) => (&self.event(*event).name, format!("{:>CELL$}{:>7}", "RATE", "SHARE")),
            Group::Metric(formula) => ("", format!(" {:>6}", formula.title())),
            Group::Topdown(formula) => (&formula.core, topdown_columns::TITLES.to_owned()),
            Group::States => ("", waits::STATE_TITLES.to_owned()),
            Group::Memory => ("memory", format!("{:>7}{:>8}", "RSS", "GROWTH")),
            Group::PerInterval => ("per interval", percentiles),
            Group::PerTimeSlice => ("per time slice", percentiles),
        }
    }

    fn quantity(&self, amounts: &[Amount], event: usize) -> Option<Quantity> {
        let Amount { value, is_estimate } = amounts[event];
        (!self.processes.never_ran[event]).then_some(Quantity { value: value as f64, is_estimate })
    }

    fn next_step(&self, row: &ProcessRow) -> Option<String> {
        let formulas = self
            .groups
            .iter()
            .filter_map(|group| if let Group::Topdown(it) = group { Some(it) } else { None });
        let breakdowns =
            formulas.filter_map(|formula| formula.evaluate(|event| self.quantity(&row.amounts, event)));
        topdown_columns::next_step(breakdowns, row.owner.pid.known().filter(|_| !row.has_exited))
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
                let (Amount { value, is_estimate }, about, seconds) =
                    (amounts[*event], self.event(*event), self.answer.summary.seconds());
                let is_estimate = is_estimate || about.is_sampled();
                let total = self.with_totals.then(|| cell(format::amount(value as f64, about), is_estimate));
                let rate = if seconds > 0.0 {
                    cell(format::rate(value as f64 / seconds, about), is_estimate)
                } else {
                    cell("-".to_owned(), false)
                };
                total
                    .into_iter()
                    .chain([rate, style::percent(percent(value, self.processes.totals[*event].value), 7)])
                    .collect()
            }
            Group::Metric(formula) => {
                let text = format::metric(formula.evaluate(|event| self.quantity(amounts, event)));
                vec![format!("{text:>0$}", self.titles(group).1.len()).into()]
            }
            Group::Topdown(formula) => {
                topdown_columns::cells(formula.evaluate(|event| self.quantity(amounts, event)))
            }
            Group::States => waits::state_cells(row.and_then(|row| self.states(row)).as_ref()),
            Group::Memory => {
                let Some(row) = row else { return vec![" ".repeat(15).into()] };
                let [bytes, change] = row.memory.map_or(["-".to_owned(), "-".to_owned()], memory_texts);
                vec![format!("{bytes:>7}{change:>8}").into()]
            }
            Group::PerInterval => {
                let seconds = self.answer.timeline.interval.as_secs_f64();
                spread(row.and_then(|row| row.per_interval), &|value| {
                    format::rate(value / seconds, self.event(chosen))
                })
            }
            Group::PerTimeSlice => spread(row.and_then(|row| row.per_time_slice), &|value| {
                format::amount(value, self.event(chosen))
            }),
        }
    }

    fn lead(&self, change: &str, number: &str, name: &str) -> String {
        format!(
            "{}{number:>7} {}",
            if change.is_empty() { self.change().blank() } else { self.change().titles().to_owned() },
            format::padded(name, self.name_columns)
        )
    }
}

/// In binary units, as top and ps have them.
fn memory_texts(Memory { bytes, change }: Memory) -> [String; 2] {
    let size = |bytes: u64| {
        let step = (1..6).find(|step| bytes >> (10 * step) < 1000).unwrap_or(6);
        let value = bytes as f64 / (1u64 << (10 * step)) as f64;
        let decimals = usize::from(step > 1 && value < 99.95);
        format!("{value:.decimals$}{}", ["K", "M", "G", "T", "P", "E"][step - 1])
    };
    let change = match change {
        None => "-".to_owned(),
        Some(0) => "0".to_owned(),
        Some(change) => format!("{}{}", if change < 0 { '-' } else { '+' }, size(change.unsigned_abs())),
    };
    [size(bytes), change]
}

/// Its pid or tid, or how many processes it has. Nothing says how many were folded into one.
fn number(row: &ProcessRow) -> String {
    let is_folded = row.members.iter().any(|member| member.owner.lifetime == Lifetime::NONE);
    match row.owner.group {
        Some(_) => format!("{}{}", row.members.len(), if is_folded { "+" } else { "" }),
        None => row.owner.number().map_or("-".to_owned(), |number| number.to_string()),
    }
}

impl Page for Tasks<'_> {
    fn heading(&self) -> Vec<Line<'static>> {
        let (number, name, [numbers, names]) = match (self.state.opened.last(), self.group_by()) {
            (Some((Opened::Threads(owner), _)), _) => {
                (owner.pid.to_string(), &*owner.name, ["TID", "THREAD"])
            }
            (Some((Opened::Members(group), _)), _) => (String::new(), &*group.name, ["PID", "COMMAND"]),
            (_, Some(GroupBy::Name)) => (String::new(), "", ["PROCS", "COMMAND"]),
            (_, Some(GroupBy::Container)) => (String::new(), "", ["PROCS", "CONTAINER/UNIT"]),
            (_, None) => (String::new(), "", ["PID", "COMMAND"]),
        };
        let mut upper = Line::styled(self.lead("", &number, name), style::PLAIN);
        let mut lower = self.lead("CHANGE", numbers, names);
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
        let (rows, mut namesakes) = (&self.processes.rows, HashMap::default());
        let visible = &rows[lines.clone()];
        let line = |index: usize| {
            let (row, name) = (&rows[index], &rows[index].owner.name);
            let cmdline = |other| self.cmdline(other).filter(|_| other.owner.name == *name);
            let label = cmdline(row).map_or(name.to_string(), |line| {
                let lines = rows
                    .iter()
                    .filter_map(cmdline)
                    .take(MAX_NAMESAKES)
                    .chain(visible.iter().filter_map(cmdline));
                namesakes
                    .entry(name)
                    .or_insert_with(|| Namesakes::new(name, lines, &self.state.search))
                    .label(line, self.name_columns)
            });
            let [points, cost] = self.change().cells(row.share);
            let name = format!("{:>7} {}", number(row), format::padded(&label, self.name_columns));
            let mut spans = vec![points, cost, name.into()];
            spans.extend(self.groups.iter().flat_map(|group| self.cells(group, &row.amounts, Some(row))));
            spans.extend(row.has_exited.then(|| EXITED.into()));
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
            let width = 8 + self.name_columns;
            Line::styled(format!("{}{name:>width$}{cells}", self.change().blank()), style::FAINT)
        };
        let mut lines = Vec::from_iter(
            (hidden.rows > 0)
                .then(|| line(&format::hidden(*hidden, self.state.settings.threshold), hidden_amounts)),
        );
        lines.extend(
            unclaimed.iter().any(|amount| amount.value > 0).then(|| line("in no known task", unclaimed)),
        );
        lines.push(line("total", totals));
        let limited = self
            .processes
            .rows
            .iter()
            .filter(|row| self.states(row).as_ref().is_some_and(waits::is_held_by_limit));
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
        let row = self.processes.rows.get(row)?;
        if let Some(step) = self.next_step(row) {
            return Some(step);
        }
        let name = Some(row.owner.name.to_string()).filter(|name| format::width(name) > self.name_columns);
        let process = row.members.first().filter(|_| row.owner.tid.is_none() && row.owner.group.is_none());
        let Some(process) = process.filter(|process| process.owner.lifetime != Lifetime::NONE) else {
            return name;
        };
        let parent = process.details.parent.as_ref().map(|(pid, name)| format!("parent {pid} ({name})"));
        let cgroup = process.cgroup.as_ref().map(|path| format!("cgroup {path}"));
        // The command line is last, as it may be longer than the room for it.
        let parts = Vec::from_iter(
            [parent, cgroup, self.cmdline(row).map(str::to_owned).or(name)].into_iter().flatten(),
        );
        (!parts.is_empty())
            .then(|| format!("{}{}", if row.has_exited { "exited  " } else { "" }, parts.join("  ")))
    }

    fn hints(&self) -> &'static str {
        match self.group_by() {
            Some(_) => {
                "n view  p PMC  ↵ processes  o group  t only this  s sort  space pause  c mode  / search"
            }
            None => "n view  p PMC  ↵ threads  o group  t only this  s sort  space pause  c mode  / search",
        }
    }

    fn owner(&self, row: usize) -> Option<&Owner> {
        Some(&self.processes.rows.get(row)?.owner)
    }
}
