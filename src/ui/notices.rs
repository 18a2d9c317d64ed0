//! The notices that hold now: in the header until `!` has listed them, and then as a word or not at all.

use super::state::{Run, State};
use super::{format, style};
use crate::model::{Notice, NoticeKind};
use crate::query::Answer;
use ratatui::text::{Line, Span};

/// What stays in the header of a notice that changes what the numbers mean.
fn word(kind: NoticeKind) -> Option<&'static str> {
    match kind {
        NoticeKind::Fallback => Some("fallback"),
        NoticeKind::Coverage | NoticeKind::Hotplug => Some("partial"),
        NoticeKind::Counts => Some("inexact"),
        NoticeKind::Damage => Some("damaged"),
        NoticeKind::Unseen => Some("unseen"),
        NoticeKind::Other => Some("notice"),
        NoticeKind::Names | NoticeKind::UnlistedCode | NoticeKind::Format | NoticeKind::Waiting => None,
    }
}

/// It comes at 5% and goes under 1%, so that the rows do not jump.
pub fn of_cuts(state: &State, answer: &Answer) -> Option<String> {
    let (summary, host) = (&answer.summary, &answer.about.host);
    // With idle threads folded, the first moments have few samples, and those of starting threads are cut.
    let is_enough = answer.waiting.is_none() || summary.cuts.samples() >= 20;
    let least = if state.shows_cut_notice { 1.0 } else { 5.0 };
    summary
        .cuts
        .notice(host)
        .filter(|_| is_enough && summary.cut_percent() >= least && host.recorder.starts_with("pmctop"))
}

/// Those that change as the run goes on, so that a pause must hold them.
pub fn changing(state: &State, answer: &Answer) -> Vec<Notice> {
    if state.run == Run::Live && state.is_paused() {
        return state.notices_before_pause.clone();
    }
    answer.about.notices.iter().filter(|notice| notice.kind.is_replaced()).cloned().collect()
}

/// Those that bear most on the numbers come first.
pub fn all(state: &State, answer: &Answer) -> Vec<Notice> {
    let advice = [
        of_cuts(state, answer),
        (answer.summary.folded_percent >= 5.0)
            .then(|| "functions folded into [rare stacks] are missing from the totals: raise --memory".into()),
        (state.run == Run::Replay && answer.timeline.is_shortened).then(|| {
            "only the end of this recording can be stepped through: raise --memory, or use --from and --to".into()
        }),
    ];
    let lasting = answer.about.notices.iter().filter(|notice| !notice.kind.is_replaced()).cloned();
    let advice = advice.into_iter().flatten().map(|text| NoticeKind::Format.notice(text));
    let mut all: Vec<_> = changing(state, answer).into_iter().chain(lasting).chain(advice).collect();
    all.retain(|notice| notice.kind != NoticeKind::UnlistedCode || answer.summary.unresolved > 0);
    all.sort_by_key(|notice| word(notice.kind).is_none());
    all
}

fn was_read(notice: &Notice, state: &State) -> bool {
    state
        .read_notices
        .iter()
        .any(|read| read == notice || read.kind == notice.kind && read.kind.is_replaced() && !state.is_plain)
}

pub fn unread(state: &State, answer: &Answer) -> Vec<Notice> {
    all(state, answer).into_iter().filter(|notice| !was_read(notice, state)).collect()
}

pub fn words(state: &State, answer: &Answer) -> indexmap::IndexSet<&'static str> {
    all(state, answer)
        .iter()
        .filter(|notice| was_read(notice, state))
        .filter_map(|notice| word(notice.kind))
        .collect()
}

pub fn in_full(notices: &[Notice], width: usize) -> Vec<Line<'static>> {
    let lines = notices.iter().flat_map(|notice| format::wrap(&notice.text, width));
    lines.map(|line| Line::styled(line, style::NOTICE)).collect()
}

/// They take one line in twelve. If they need more, each gets one.
pub fn in_header(state: &State, answer: &Answer) -> Vec<Line<'static>> {
    let (width, room) = (usize::from(state.size.width), usize::from(state.size.height / 12).max(1));
    let unread = unread(state, answer);
    let mut lines = in_full(&unread, width);
    if lines.len() > room {
        let shown = unread.len().min(room);
        let more = if unread.len() > shown {
            format!(" ! shows all {}", unread.len())
        } else {
            " ! shows all".to_owned()
        };
        let line = |(index, notice): (usize, &Notice)| {
            let more = if index + 1 == shown { &*more } else { "" };
            let text = format::cut(&notice.text, width.saturating_sub(more.len()));
            Line::from_iter([Span::styled(text, style::NOTICE), Span::styled(more.to_owned(), style::STRONG)])
        };
        lines = unread.iter().take(shown).enumerate().map(line).collect();
    }
    lines
}

/// What `!` shows.
pub fn page(state: &State, answer: &Answer) -> Vec<Line<'static>> {
    let mut lines = vec![style::heading("NOTICES".to_owned())];
    for notice in all(state, answer) {
        let (mark, wrapped) = (
            word(notice.kind).unwrap_or_default(),
            format::wrap(&notice.text, usize::from(state.size.width).saturating_sub(10)),
        );
        lines.extend(wrapped.into_iter().enumerate().map(|(index, text)| {
            let lead = format!(
                " {:9}",
                if index > 0 {
                    ""
                } else if mark.is_empty() {
                    "-"
                } else {
                    mark
                }
            );
            Line::from_iter([Span::styled(lead, style::NOTICE), text.into()])
        }));
    }
    lines.extend((lines.len() == 1).then(|| Line::styled(" there are none", style::FAINT)));
    lines
}
