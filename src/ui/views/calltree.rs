//! Call paths from the outermost frame, as an outline that folds.

use super::{hidden_row, whole_name};
use crate::query::{Answer, CallRow, Calltree, ImageNames, Label};
use crate::ui::page::{Page, RowSubject};
use crate::ui::{change::ChangeColumns, format, state::State, style};
use ratatui::text::{Line, Span};
use std::ops::Range;

/// The outline is moved to the left, if it must be, to leave the names this much room.
const NAME_COLUMNS: usize = 36;

pub struct Outline<'a> {
    state: &'a State,
    change: ChangeColumns<'a>,
    tree: &'a Calltree,
    images: &'a ImageNames,
    room: usize,
}

impl<'a> Outline<'a> {
    pub fn new(state: &'a State, answer: &'a Answer, tree: &'a Calltree) -> Self {
        let change = ChangeColumns::new(state, answer);
        Self {
            state,
            change,
            tree,
            images: &answer.image_names,
            room: usize::from(state.size.width).saturating_sub(13 + change.width()),
        }
    }

    /// An only child takes one column and a branch two, so that long chains stay in sight.
    fn guides(&self, index: usize) -> Vec<char> {
        let chain =
            std::iter::successors(Some(&self.tree.rows[index]), |row| Some(&self.tree.rows[row.parent?]));
        let piece = |(above, row): (usize, &CallRow)| match (above > 0, row.is_only_child, row.is_last_child)
        {
            _ if row.parent.is_none() => "",
            (true, true, _) => " ",
            (false, true, _) => "└",
            (true, false, true) => "  ",
            (true, false, false) => "│ ",
            (false, false, true) => "└─",
            (false, false, false) => "├─",
        };
        let pieces: Vec<_> = chain.enumerate().map(piece).collect();
        pieces.into_iter().rev().flat_map(str::chars).collect()
    }

    fn notes(&self, row: &CallRow) -> String {
        let is_new_image =
            row.parent.is_none_or(|parent| self.tree.rows[parent].label.image != row.label.image)
                || row.skipped > 0;
        let image = if is_new_image && !row.label.image.is_empty() {
            format!(" @{}", self.images.of_label(&row.label))
        } else {
            String::new()
        };
        match row.hidden.rows {
            0 => image,
            rows => format!(
                "{image} +{rows} {} ({:.1})",
                if row.is_open { "more" } else { "folded" },
                row.hidden.percent
            ),
        }
    }
}

impl Page for Outline<'_> {
    fn heading(&self) -> Vec<Line<'static>> {
        vec![style::heading(format!("{}%TOTAL %SAMP CALLTREE", self.change.titles()))]
    }

    fn lines(&self) -> usize {
        self.tree.rows.len()
    }

    fn draw(&self, lines: Range<usize>, selected: Option<usize>) -> Vec<Line<'static>> {
        let guides: Vec<_> = lines.map(|index| (index, self.guides(index))).collect();
        let deepest = guides.iter().map(|(_, guides)| guides.len()).max().unwrap_or(0);
        let shift = (deepest + NAME_COLUMNS.min(self.room)).saturating_sub(self.room);
        let line = |(index, guides): (usize, Vec<char>)| {
            let row = &self.tree.rows[index];
            let mut lead: String = guides.get(shift..).map_or("‹".to_owned(), String::from_iter);
            lead += if row.skipped > 0 { "… " } else { "" };
            let name =
                format::short(&format::label(&row.label), self.room.saturating_sub(format::width(&lead)));
            let notes = format::cut(
                &self.notes(row),
                self.room.saturating_sub(format::width(&lead) + format::width(&name)),
            );
            let own =
                if row.own.percent > 0.0 { style::percent(row.own.percent, 6) } else { " ".repeat(6).into() };
            let [points, cost] = self.change.cells(row.total);
            let spans = vec![
                points,
                cost,
                format!("{:6.1}", row.total.percent).into(),
                own,
                Span::styled(format!(" {lead}"), style::FAINT),
                Span::styled(name, if row.matches { style::NOTICE.bold() } else { style::name(&row.label) }),
                Span::styled(notes, style::FAINT),
            ];
            style::row(spans, selected == Some(index))
        };
        guides.into_iter().map(line).collect()
    }

    fn subject(&self, row: usize) -> Option<RowSubject> {
        Some(RowSubject::Path(self.tree.rows.get(row)?.path))
    }

    fn trailer(&self) -> Vec<Line<'static>> {
        let mut trailer = hidden_row(self.state, self.tree.hidden, self.change, 7);
        trailer.iter_mut().for_each(|line| line.spans.insert(0, " ".into()));
        trailer.retain(|_| self.state.search.is_empty());
        trailer
    }

    fn detail(&self, row: usize) -> Option<String> {
        let room = self.room.saturating_sub(self.guides(row).len()).max(NAME_COLUMNS.min(self.room));
        self.label(row).filter(|label| format::width(&format::label(label)) + 2 > room).map(whole_name)
    }

    fn hints(&self) -> &'static str {
        "n view  ←→ fold  f skip links  v invert  tab hottest  / search  ↵ open  space pause  c mode"
    }

    fn label(&self, row: usize) -> Option<&Label> {
        Some(&self.tree.rows.get(row)?.label)
    }

    fn hottest(&self) -> Vec<usize> {
        let rows = &self.tree.rows;
        let is_search = !self.state.search.is_empty();
        let mut ranked: Vec<_> = (0..rows.len())
            .filter(|&row| if is_search { rows[row].matches } else { rows[row].own.percent > 0.0 })
            .collect();
        ranked.sort_by(|&a, &b| rows[b].own.percent.total_cmp(&rows[a].own.percent));
        ranked
    }

    fn first_choice(&self) -> Option<usize> {
        self.tree.rows.iter().position(|row| row.matches).or((!self.tree.rows.is_empty()).then_some(0))
    }
}
