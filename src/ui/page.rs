//! What a view must provide so that it can be drawn, scrolled and moved in.

use super::{state::State, views};
use crate::model::LinkAddress;
use crate::query::{Answer, Body, Label, Owner, PathId};
use ratatui::text::Line;
use std::ops::Range;

/// What a row is about, in terms that still hold after a refresh.
#[derive(Clone, Debug, PartialEq)]
pub enum RowSubject {
    Function(Label),
    Caller(Label),
    /// The function between its callers and callees.
    Focus,
    Path(PathId),
    Owner(Owner),
    Instruction(LinkAddress),
}

/// The defaults are those of a list with one row on each line.
pub trait Page {
    fn heading(&self) -> Vec<Line<'static>>;

    fn lines(&self) -> usize;

    fn draw(&self, lines: Range<usize>, selected: Option<usize>) -> Vec<Line<'static>>;

    /// `None` for a row that cannot be selected.
    fn subject(&self, row: usize) -> Option<RowSubject>;

    /// Stays in sight under the rows.
    fn trailer(&self) -> Vec<Line<'static>> {
        Vec::new()
    }

    /// What the row itself has no room to say.
    fn detail(&self, _row: usize) -> Option<String> {
        None
    }

    /// The keys that matter most here.
    fn hints(&self) -> &'static str {
        "n view  p PMC  m merge  space pause  c mode  / search  ↵ open  a annotate  > spike  [ rewind  b baseline"
    }

    fn label(&self, _row: usize) -> Option<&Label> {
        None
    }

    fn owner(&self, _row: usize) -> Option<&Owner> {
        None
    }

    /// The rows that Tab visits.
    fn hottest(&self) -> Vec<usize> {
        Vec::new()
    }

    fn rows(&self) -> usize {
        self.lines()
    }

    fn line_of(&self, row: usize) -> usize {
        row
    }

    fn at(&self, line: usize, _column: u16) -> Option<usize> {
        (line < self.rows()).then_some(line)
    }

    fn find(&self, subject: &RowSubject) -> Option<usize> {
        (0..self.rows()).find(|&row| self.subject(row).as_ref() == Some(subject))
    }

    fn first_choice(&self) -> Option<usize> {
        (0..self.rows()).find(|&row| self.subject(row).is_some())
    }

    /// The row so many further down, or the last on the way there.
    fn moved(&self, from: usize, by: isize) -> Option<usize> {
        let selectable = |row: &usize| self.subject(*row).is_some();
        match by < 0 {
            true => (0..from).rev().filter(selectable).take(by.unsigned_abs()).last(),
            false => (from + 1..self.rows()).filter(selectable).take(by.unsigned_abs()).last(),
        }
    }

    fn beside(&self, _from: usize, _by: isize) -> Option<usize> {
        None
    }
}

pub fn of<'a>(state: &'a State, answer: &'a Answer) -> Box<dyn Page + 'a> {
    match &answer.body {
        Body::Functions(functions) => Box::new(views::Callgraph::new(state, answer, functions)),
        Body::Neighbours(neighbours) => Box::new(views::Neighbourhood::new(state, answer, neighbours)),
        Body::Annotation(annotation) if annotation.label.kind == crate::model::ImageKind::Interpreted => {
            Box::new(views::Source::new(state, annotation))
        }
        Body::Annotation(annotation) => Box::new(views::Annotated::new(state, annotation)),
        Body::Calltree(tree) => Box::new(views::Outline::new(state, answer, tree)),
        Body::Processes(processes) => Box::new(views::Tasks::new(state, answer, processes)),
        Body::Flame(flame) => Box::new(views::Flames::new(state, answer, flame)),
        Body::Cpus(cpus) => Box::new(views::ByCpu::new(state, answer, cpus)),
    }
}
