//! The source of a function of Python, Java or Node, each line with its share of the function's samples.

use super::annotated::{heading, share};
use crate::model::{LINE_BITS, LinkAddress, Listing, Text};
use crate::query::Annotation;
use crate::ui::page::{Page, RowSubject};
use crate::ui::{state::State, style};
use ratatui::text::{Line, Span};
use std::collections::BTreeMap;
use std::ops::Range;

pub struct Source<'a> {
    state: &'a State,
    annotation: &'a Annotation,
    listing: Option<&'a Listing>,
    file: Option<&'a Text>,
    /// Each line's address, and its share.
    rows: Vec<(LinkAddress, f64)>,
}

fn number(address: LinkAddress) -> u32 {
    address.0 as u32 % (1 << LINE_BITS)
}

impl<'a> Source<'a> {
    pub fn new(state: &'a State, annotation: &'a Annotation) -> Self {
        let listing = state.code.as_ref().and_then(|(_, listing)| listing.as_ref());
        let last = annotation.hits.keys().next_back();
        let listed = listing.iter().flat_map(|listing| &listing.instructions);
        let mut rows: BTreeMap<_, _> =
            listed.filter(|line| Some(&line.address) < last).map(|line| (line.address, 0.0)).collect();
        rows.extend(annotation.hits.iter().map(|(&address, hit)| (address, hit.percent)));
        let file = annotation.hits.values().find_map(|hit| hit.lines.last()?.file.as_ref());
        Self { state, annotation, listing, file, rows: rows.into_iter().collect() }
    }

    fn text_of(&self, address: LinkAddress) -> Option<&str> {
        Some(self.listing?.source.get(&(self.file?.clone(), number(address)))?)
    }
}

impl Page for Source<'_> {
    fn heading(&self) -> Vec<Line<'static>> {
        let columns = format!("%LINE   LINE  {}", self.file.map_or("", |file| file));
        heading(self.state, self.annotation, self.listing, columns)
    }

    fn lines(&self) -> usize {
        self.rows.len()
    }

    fn draw(&self, lines: Range<usize>, selected: Option<usize>) -> Vec<Line<'static>> {
        let line = |index: usize| {
            let (address, percent) = self.rows[index];
            let number = if number(address) == 0 { "?".to_owned() } else { number(address).to_string() };
            let text = self.text_of(address).unwrap_or_default().to_owned();
            let spans = vec![
                share(percent),
                Span::styled(format!(" {number:>6}  "), style::ACCENT),
                Span::styled(text, if percent > 0.0 { style::PLAIN } else { style::FAINT }),
            ];
            style::row(spans, selected == Some(index))
        };
        lines.map(line).collect()
    }

    fn subject(&self, row: usize) -> Option<RowSubject> {
        Some(RowSubject::Instruction(self.rows.get(row)?.0))
    }

    fn detail(&self, row: usize) -> Option<String> {
        Some(format!("{}:{}", self.file?, number(self.rows.get(row)?.0)))
    }

    fn hints(&self) -> &'static str {
        "tab next hottest  esc back  space pause  c mode  p PMC  [ rewind"
    }

    fn hottest(&self) -> Vec<usize> {
        let mut ranked: Vec<_> = (0..self.rows.len()).filter(|&row| self.rows[row].1 > 0.0).collect();
        ranked.sort_by(|&a, &b| self.rows[b].1.total_cmp(&self.rows[a].1));
        ranked
    }

    fn first_choice(&self) -> Option<usize> {
        self.hottest().first().copied()
    }
}
