//! A flame graph, hanging from its root so that it reads like the call tree.

use super::whole_name;
use crate::model::{ImageKind, Mode, StateKind};
use crate::query::{Answer, Flame, FlameBox, Label};
use crate::ui::page::{Page, RowSubject};
use crate::ui::{change::ChangeColumns, format, state::State, style};
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use std::ops::Range;

/// Light shades of the 256-colour palette, to carry black text.
const USER: [u8; 6] = [209, 215, 216, 221, 222, 214];
const KERNEL: [u8; 4] = [110, 111, 117, 153];
const JIT: [u8; 4] = [114, 150, 151, 157];
const RUNNABLE: u8 = 203;
const BLOCKED: u8 = 141;
const NEUTRAL: u8 = 250;
const MATCH: u8 = 213;
const GROWN: [u8; 3] = [224, 217, 203];
const SHRUNK: [u8; 3] = [195, 153, 75];

pub struct Flames<'a> {
    state: &'a State,
    change: ChangeColumns<'a>,
    flame: &'a Flame,
}

impl<'a> Flames<'a> {
    pub fn new(state: &'a State, answer: &'a Answer, flame: &'a Flame) -> Self {
        Self { state, change: ChangeColumns::new(state, answer), flame }
    }

    fn style(&self, flame_box: &FlameBox) -> Style {
        let label = &flame_box.label;
        // By the name, so that a function keeps its colour between refreshes and runs.
        let shade = |shades: &[u8]| shades[crc32fast::hash(label.name.as_bytes()) as usize % shades.len()];
        let strength = |points: f64| usize::from(points >= 3.0) + usize::from(points >= 10.0);
        let background = match (flame_box.total.change, label.kind, label.mode) {
            _ if flame_box.matches => MATCH,
            (Some(points @ 0.5..), ..) => GROWN[strength(points)],
            (Some(points @ ..=-0.5), ..) => SHRUNK[strength(-points)],
            (None, ..) if label.state() == StateKind::Runnable => RUNNABLE,
            (None, ..) if label.state() == StateKind::Blocked => BLOCKED,
            (Some(_), ..) | (_, ImageKind::Marker | ImageKind::Unknown, _) => NEUTRAL,
            (_, ImageKind::Jit | ImageKind::Interpreted, _) => shade(&JIT),
            (_, _, Mode::Kernel) => shade(&KERNEL),
            (_, _, Mode::User) => shade(&USER),
        };
        let style = Style::new().fg(Color::Indexed(16)).bg(Color::Indexed(background));
        if flame_box.matches { style.underlined() } else { style }
    }

    fn on_line(&self, line: usize) -> impl DoubleEndedIterator<Item = (usize, &FlameBox)> {
        self.flame.boxes.iter().enumerate().filter(move |(_, flame_box)| flame_box.depth == line)
    }
}

impl Page for Flames<'_> {
    fn heading(&self) -> Vec<Line<'static>> {
        let mut line = style::heading("FLAME ".to_owned());
        let legend: &[_] = match self.state.settings.baseline {
            true => &[("grew", GROWN[1]), ("shrank", SHRUNK[1])],
            false
                if self.flame.boxes.iter().any(|flame_box| flame_box.label.state() != StateKind::Running) =>
            {
                &[
                    ("user", USER[1]),
                    ("kernel", KERNEL[1]),
                    ("JIT", JIT[1]),
                    ("runnable", RUNNABLE),
                    ("blocked", BLOCKED),
                ]
            }
            false => &[("user", USER[1]), ("kernel", KERNEL[1]), ("JIT", JIT[1])],
        };
        for &(name, colour) in legend.iter().filter(|_| self.state.settings.colour) {
            line.extend([
                Span::styled(" ■", style::PLAIN.fg(Color::Indexed(colour))),
                Span::styled(format!(" {name}"), style::FAINT.not_bold()),
            ]);
        }
        line.extend((self.flame.zoomed > 0).then(|| Span::styled("  zoomed", style::NOTICE)));
        line.extend(
            self.flame.matched.map(|share| Span::styled(format!("  {share:.1}% matches"), style::NOTICE)),
        );
        vec![line]
    }

    fn lines(&self) -> usize {
        let with_samples = self.flame.boxes.iter().filter(|flame_box| flame_box.total.percent > 0.0);
        with_samples.map(|flame_box| flame_box.depth + 1).max().unwrap_or(0)
    }

    fn draw(&self, lines: Range<usize>, selected: Option<usize>) -> Vec<Line<'static>> {
        let line = |depth: usize| {
            let (mut line, mut column) = (Line::default(), 0);
            for (index, flame_box) in self.on_line(depth) {
                let room = flame_box.columns.len().saturating_sub(1);
                let change = flame_box
                    .total
                    .change
                    .filter(|_| room > 12)
                    .map_or(String::new(), |points| format!("{points:+.1} "));
                let name = format::short(&flame_box.label.name, room - change.len());
                let style =
                    if selected == Some(index) { style::SELECTED.bold() } else { self.style(flame_box) };
                line.push_span(" ".repeat(flame_box.columns.start.saturating_sub(column).into()));
                line.push_span(Span::styled(format!("▏{}", format::padded(&(change + &name), room)), style));
                column = flame_box.columns.end;
            }
            line
        };
        lines.map(line).collect()
    }

    fn subject(&self, row: usize) -> Option<RowSubject> {
        Some(RowSubject::Path(self.flame.boxes.get(row)?.path))
    }

    fn detail(&self, row: usize) -> Option<String> {
        let FlameBox { label, total, own, .. } = self.flame.boxes.get(row)?;
        let change: String = self.change.cells(*total).into_iter().map(|cell| cell.content).collect();
        Some(format!(
            "{}{:.1}% total, {:.1}% self: {}",
            change.split_whitespace().map(|cell| format!("{cell} ")).collect::<String>(),
            total.percent,
            own.percent,
            whole_name(label)
        ))
    }

    fn hints(&self) -> &'static str {
        "n view  ←↑↓→ move  ↵ zoom  esc back  / search  v invert  tab hottest  a annotate  space pause"
    }

    fn label(&self, row: usize) -> Option<&Label> {
        Some(&self.flame.boxes.get(row)?.label)
    }

    fn hottest(&self) -> Vec<usize> {
        let boxes = &self.flame.boxes;
        let weight = |row: usize| match self.flame.matched {
            Some(_) => f64::from(u8::from(boxes[row].matches)) * boxes[row].total.percent,
            None => boxes[row].own.percent,
        };
        let mut ranked: Vec<_> = (0..boxes.len()).filter(|&row| weight(row) > 0.0).collect();
        ranked.sort_by(|&a, &b| weight(b).total_cmp(&weight(a)));
        ranked
    }

    fn rows(&self) -> usize {
        self.flame.boxes.len()
    }

    fn line_of(&self, row: usize) -> usize {
        self.flame.boxes[row].depth
    }

    fn at(&self, line: usize, column: u16) -> Option<usize> {
        self.on_line(line).find(|(_, flame_box)| flame_box.columns.contains(&column)).map(|(index, _)| index)
    }

    fn first_choice(&self) -> Option<usize> {
        self.flame.matched.and_then(|_| self.hottest().first().copied()).or(Some(self.flame.zoomed))
    }

    /// Up to the caller, or down to the widest callee.
    fn moved(&self, from: usize, by: isize) -> Option<usize> {
        let boxes = &self.flame.boxes;
        let callee = |of: usize| {
            self.on_line(boxes[of].depth + 1)
                .rev()
                .filter(|(_, callee)| callee.parent == Some(of))
                .max_by_key(|(_, callee)| callee.columns.len())
        };
        let steps = std::iter::successors(Some(from), |&at| {
            if by < 0 { boxes[at].parent } else { callee(at).map(|(index, _)| index) }
        });
        steps.skip(1).take(by.unsigned_abs()).last()
    }

    fn beside(&self, from: usize, by: isize) -> Option<usize> {
        let mut line = self.on_line(self.line_of(from)).map(|(index, _)| index);
        if by < 0 { line.rfind(|&index| index < from) } else { line.find(|&index| index > from) }
    }
}
