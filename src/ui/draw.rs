//! Lays out the screen and fills it in.

use super::page::{self, Page};
use super::state::{Prompt, Run, State};
use super::{format, header, help, notices, style, timeline, waits};
use crate::{model::Text, query::Answer};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Color;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

pub struct Layout {
    status: Rect,
    notices: Rect,
    pub timeline: Rect,
    pub tabs: Rect,
    heading: Rect,
    pub rows: Rect,
    trailer: Rect,
    detail: Rect,
    footer: Rect,
}

fn trailer(answer: &Answer, page: &dyn Page) -> Vec<Line<'static>> {
    [page.trailer(), waits::trailer(answer)].concat()
}

fn detail_lines(state: &State, answer: &Answer, page: &dyn Page) -> Vec<Line<'static>> {
    let detail = state.selected(page).and_then(|row| page.detail(row));
    let lines = |(text, style): (Option<String>, _)| {
        let wrapped = format::wrap(&text.unwrap_or_default(), state.size.width.into());
        wrapped.into_iter().map(move |line| Line::styled(line, style))
    };
    let download = state.download.as_ref().map(Text::to_string);
    [
        (download, style::NOTICE),
        (header::few_samples_notice(state, answer), style::NOTICE),
        (detail, style::ACCENT),
    ]
    .into_iter()
    .flat_map(lines)
    .collect()
}

impl Layout {
    /// In a small window, the parts get their lines in order of how much they matter.
    pub fn of(state: &State, answer: &Answer, page: &dyn Page) -> Self {
        let (width, height) = (state.size.width, usize::from(state.size.height));
        let mut left = height;
        let mut claim = |wanted: usize| {
            let granted = wanted.min(left);
            left -= granted;
            granted
        };
        let (status, first_rows) = (claim(1), claim(1));
        let notices = claim(notices::in_header(state, answer).len());
        let (heading, footer, tabs) = (claim(page.heading().len().min(height / 2)), claim(1), claim(1));
        let (trailer, more_rows, timeline) = (
            claim(trailer(answer, page).len()),
            claim(2),
            claim(1 + usize::from(answer.timeline.is_focused)),
        );
        let detail = claim(detail_lines(state, answer, page).len().min(height / 3));
        let room = first_rows + more_rows + claim(usize::MAX);
        let rows = room.min(page.lines().max(1));
        let mut top = 0;
        let [status, notices, timeline, tabs, heading, rows, trailer, _, detail, footer] =
            [status, notices, timeline, tabs, heading, rows, trailer, room - rows, detail, footer].map(
                |lines| {
                    top += lines as u16;
                    Rect::new(0, top - lines as u16, width, lines as u16)
                },
            );
        Self { status, notices, timeline, tabs, heading, rows, trailer, detail, footer }
    }
}

pub fn draw(state: &State, answer: &Answer) -> Buffer {
    let mut screen = Buffer::empty(Rect::new(0, 0, state.size.width, state.size.height));
    let mut put = |area: Rect, lines: Vec<Line>| {
        area.rows().zip(lines).for_each(|(row, line)| line.render(row, &mut screen))
    };
    let page = page::of(state, answer);
    let layout = Layout::of(state, answer, &*page);
    put(layout.status, vec![header::status(state, answer)]);
    put(layout.footer, vec![footer(state, &*page)]);
    if let Some(scroll) = state.help {
        let area = Rect::new(0, 1, state.size.width, state.size.height.saturating_sub(2));
        put(area, help::lines(state, answer).into_iter().skip(scroll).collect());
    } else {
        put(layout.notices, notices::in_header(state, answer));
        put(layout.timeline, timeline::lines(state, answer));
        put(layout.tabs, vec![header::tabs(state, answer)]);
        put(layout.heading, page.heading());
        let first = state.cursor().scroll.min(page.lines());
        let rows = page
            .draw(first..page.lines().min(first + usize::from(layout.rows.height)), state.selected(&*page));
        put(
            layout.rows,
            if rows.is_empty() {
                vec![Line::styled(format!(" {}", why_empty(state, answer)), style::FAINT)]
            } else {
                rows
            },
        );
        put(layout.trailer, trailer(answer, &*page));
        put(layout.detail, detail_lines(state, answer, &*page));
    }
    if !state.settings.colour {
        screen.content.iter_mut().for_each(|cell| _ = cell.set_fg(Color::Reset).set_bg(Color::Reset));
    }
    screen
}

fn why_empty(state: &State, answer: &Answer) -> &'static str {
    match state.event(answer) {
        None if state.run == Run::Live => "waiting for the recording to begin",
        None => "the recording has no events",
        Some(event) if !event.is_sampled() && !matches!(answer.body, crate::query::Body::Processes(_)) => {
            "the event is counted, not sampled, so it has no functions"
        }
        _ if !state.search.is_empty() => "nothing matches the search: esc clears it",
        _ if answer.summary.cost.period > 0 => "everything is under the threshold: - lowers it",
        _ if answer.summary.cost.samples > 0 => "the samples have no weight: each has a period of 0",
        _ if answer.summary.pmc_samples > 0 => "the filter leaves no samples: esc clears it",
        _ => "no samples in this time",
    }
}

fn footer(state: &State, page: &dyn Page) -> Line<'static> {
    let width = usize::from(state.size.width);
    let typing = |question: &str, text: &str| {
        let end = format::wrap(text, width.saturating_sub(question.len() + 1)).pop().unwrap_or_default();
        let shown = if format::width(text) + question.len() < width { text } else { &end };
        Line::from_iter([
            Span::styled(question.to_owned(), style::STRONG),
            shown.to_owned().into(),
            Span::styled(" ", style::SELECTED),
        ])
    };
    let hints = match (&state.prompt, &state.message) {
        (Prompt::Search, _) => return typing("/", &state.search),
        (Prompt::Save(path), _) if state.clock.range.is_some() => return typing("save the range as: ", path),
        (Prompt::Save(path), _) => return typing("save the history as: ", path),
        (Prompt::None, Some(message)) => return Line::styled(format::cut(message, width), style::STRONG),
        (Prompt::Mode, _) => "a accumulate  d delta  esc cancel".to_owned(),
        _ if state.help.is_some() => "esc back  ↑↓ scroll  q quit".to_owned(),
        _ => {
            let mut hints = page.hints().replace(
                "pause",
                if state.is_paused() {
                    "go on"
                } else if state.run == Run::Live || state.clock.playing {
                    "pause"
                } else {
                    "play"
                },
            );
            const ALWAYS: &str = "  ? help  q quit";
            while let Some(last) = hints.rfind("  ").filter(|_| format::width(&hints) + ALWAYS.len() > width)
            {
                hints.truncate(last);
            }
            hints + ALWAYS
        }
    };
    let hint = |hint: &str| {
        let (key, what) = hint.split_once(' ').unwrap_or((hint, ""));
        [Span::styled(key.to_owned(), style::STRONG), Span::styled(format!(" {what}  "), style::FAINT)]
    };
    hints.split("  ").flat_map(hint).collect()
}

/// The header and the view as text, ended by `---`. A notice is in the first frame for which it holds.
pub fn plain_frame(state: &mut State, answer: &Answer) -> String {
    let (frame, new) = (plain_text(state, answer), notices::unread(state, answer));
    state
        .read_notices
        .retain(|read| !new.iter().any(|notice| notice.kind == read.kind && read.kind.is_replaced()));
    state.read_notices.extend(new);
    frame
}

fn plain_text(state: &State, answer: &Answer) -> String {
    let page = page::of(state, answer);
    let rows = page.draw(0..page.lines(), None);
    let top = [header::status(state, answer)]
        .into_iter()
        .chain(notices::in_full(&notices::unread(state, answer), state.size.width.into()))
        .chain(header::few_samples_notice(state, answer).map(Line::from));
    let lines = top.chain(page.heading()).chain(rows).chain(trailer(answer, &*page));
    lines.map(|line| format!("{}\n", line.to_string().trim_end())).chain(["---\n".to_owned()]).collect()
}
