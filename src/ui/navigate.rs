//! Moving the selection, by key and by mouse, and keeping it in sight as the rows change.

use super::draw::Layout;
use super::keys::Motion;
use super::page::{self, Page};
use super::state::State;
use super::update::Effect;
use super::{help, notices, timeline, views};
use crate::model::Instruction;
use crate::query::{Answer, Body, Calltree};
use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

impl State {
    pub(super) fn selected(&self, page: &dyn Page) -> Option<usize> {
        let chosen = self.cursor().subject.as_ref().and_then(|subject| page.find(subject));
        chosen.or_else(|| page.first_choice())
    }

    /// Fits the state to a new answer. To be called before each draw.
    pub fn settle(&mut self, answer: &Answer) -> Option<Effect> {
        if let Some(range) = self.clock.range.clone() {
            self.clock.choose(*range.start(), *range.end(), &answer.timeline);
            if *range.start() < answer.timeline.oldest {
                self.message = Some("the time that was shown has left the history".to_owned());
            }
        }
        if self.owner_of.take().is_some() {
            self.narrowing.owner = answer.owner.clone();
            self.message =
                answer.owner.is_none().then(|| "no process ran that function in this time".to_owned());
        }
        self.shows_cut_notice = notices::of_cuts(self, answer).is_some();
        self.notices_before_pause = notices::changing(self, answer);
        let effect = self.wanted_code(answer);
        let (is_present, scroll) = {
            let page = page::of(self, answer);
            let height = usize::from(Layout::of(self, answer, &*page).rows.height).max(1);
            let is_present =
                self.cursor().subject.as_ref().is_some_and(|subject| page.find(subject).is_some());
            let line = self.selected(&*page).map_or(0, |row| page.line_of(row));
            let scroll = self.cursor().scroll;
            // A jump puts the selection in the middle; a step only brings it back into sight.
            let is_near = (scroll.saturating_sub(1)..=scroll + height).contains(&line);
            let scroll = if is_near && is_present {
                scroll.clamp((line + 1).saturating_sub(height), line)
            } else {
                line.saturating_sub(height / 2)
            };
            (is_present, scroll.min(page.lines().saturating_sub(height)))
        };
        let cursor = self.cursor_mut();
        cursor.scroll = scroll;
        cursor.subject.take_if(|_| !is_present);
        // Last, as its rows are not in this answer.
        if std::mem::take(&mut self.wants_spike) {
            self.take_spike(answer);
        }
        effect
    }

    fn wanted_code(&mut self, answer: &Answer) -> Option<Effect> {
        let Body::Annotation(annotation) = &answer.body else {
            self.code = None;
            return None;
        };
        let (image, start, size) = annotation.code.clone()?;
        let key = (image.clone(), start);
        self.code.as_ref().is_none_or(|(known, _)| *known != key).then(|| {
            self.code = Some((key, None));
            let recorded = annotation.hits.iter().map(|(&address, hit)| Instruction {
                address,
                text: Default::default(),
                lines: hit.lines.clone(),
            });
            Effect::LoadCode { image, start, size, recorded: recorded.collect() }
        })
    }

    fn select(&mut self, row: Option<usize>, answer: &Answer) {
        if let Some(subject) = row.and_then(|row| page::of(self, answer).subject(row)) {
            self.cursor_mut().subject = Some(subject);
        }
    }

    pub(super) fn go(&mut self, motion: Motion, answer: &Answer) {
        let page = page::of(self, answer);
        let Some(from) = self.selected(&*page) else { return };
        let height = Layout::of(self, answer, &*page).rows.height.max(1) as isize;
        let target = match motion {
            Motion::Rows(by) => page.moved(from, by),
            Motion::Pages(by) => page.moved(from, by * height),
            Motion::Top => page.moved(from, isize::MIN),
            Motion::Bottom => page.moved(from, isize::MAX),
            Motion::Sideways(by) => page.beside(from, by),
        };
        drop(page);
        match (motion, &answer.body) {
            (Motion::Sideways(by), Body::Calltree(tree)) => self.fold(tree, from, by > 0, answer),
            (Motion::Sideways(by), Body::Cpus(cpus)) => {
                let shown = views::cpu_columns(self, answer);
                self.first_cpu_column = self
                    .first_cpu_column
                    .saturating_add_signed(by * shown as isize)
                    .min(cpus.columns.len().saturating_sub(shown));
            }
            _ => self.select(target, answer),
        }
    }

    fn fold(&mut self, tree: &Calltree, at: usize, unfold: bool, answer: &Answer) {
        let row = &tree.rows[at];
        if row.is_open == unfold || unfold && row.hidden.rows == 0 {
            return self.select(if unfold { row.is_open.then_some(at + 1) } else { row.parent }, answer);
        }
        match self.toggled.iter().position(|path| *path == row.path) {
            Some(known) => _ = self.toggled.remove(known),
            None => self.toggled.push(row.path),
        }
        self.select(Some(at), answer);
    }

    pub(super) fn go_to_hotter(&mut self, by: isize, answer: &Answer) {
        let target = {
            let page = page::of(self, answer);
            let (ranked, from) = (page.hottest(), self.selected(&*page));
            let next = ranked
                .iter()
                .position(|&row| Some(row) == from)
                .map_or(0, |at| (at as isize + by).rem_euclid(ranked.len() as isize));
            ranked.get(next as usize).copied()
        };
        self.select(target, answer);
    }

    pub(super) fn scroll_help(&mut self, scroll: usize, motion: Motion, answer: &Answer) {
        let height = usize::from(self.size.height.saturating_sub(2));
        let last = help::lines(self, answer).len().saturating_sub(height);
        let by = match motion {
            Motion::Rows(by) => by,
            Motion::Pages(by) | Motion::Sideways(by) => by * height as isize,
            Motion::Top => isize::MIN,
            Motion::Bottom => isize::MAX,
        };
        self.help = Some(scroll.saturating_add_signed(by).min(last));
    }

    pub(super) fn mouse(&mut self, mouse: MouseEvent, answer: &Answer) {
        let dragging = match (mouse.kind, self.help) {
            (MouseEventKind::ScrollUp, Some(scroll)) => {
                return self.scroll_help(scroll, Motion::Rows(-3), answer);
            }
            (MouseEventKind::ScrollDown, Some(scroll)) => {
                return self.scroll_help(scroll, Motion::Rows(3), answer);
            }
            (MouseEventKind::ScrollUp, None) => return self.go(Motion::Rows(-3), answer),
            (MouseEventKind::ScrollDown, None) => return self.go(Motion::Rows(3), answer),
            (MouseEventKind::Down(MouseButton::Left), None) => false,
            (MouseEventKind::Drag(MouseButton::Left), None) => true,
            _ => return,
        };
        let at = Position::new(mouse.column, mouse.row);
        let page = page::of(self, answer);
        let layout = Layout::of(self, answer, &*page);
        let row = layout
            .rows
            .contains(at)
            .then(|| page.at(self.cursor().scroll + usize::from(at.y - layout.rows.y), at.x))
            .flatten();
        drop(page);
        self.select(row, answer);
        if let Some(view) = super::header::tab_at(at.x).filter(|_| layout.tabs.contains(at) && !dragging) {
            self.switch_view(view as isize - self.view as isize, answer);
        }
        if let Some(bar) =
            timeline::bar_at(&answer.timeline, self.size.width, at.x).filter(|_| layout.timeline.contains(at))
        {
            let anchor = self.drag_anchor.clone().filter(|_| dragging).unwrap_or(bar.intervals.clone());
            self.clock.choose(
                *anchor.start().min(bar.intervals.start()),
                *anchor.end().max(bar.intervals.end()),
                &answer.timeline,
            );
            self.drag_anchor = Some(anchor);
        }
    }
}
