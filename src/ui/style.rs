//! Colours. No background is assumed: each is either the terminal's own or of middling brightness.

use crate::model::{ImageKind, Mode, StateKind};
use crate::query::Label;
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};

pub const PLAIN: Style = Style::new();
pub const FAINT: Style = Style::new().dim();
pub const STRONG: Style = Style::new().bold();
pub const SELECTED: Style = Style::new().reversed();
pub const ACCENT: Style = Style::new().fg(Color::Indexed(32));
pub const NOTICE: Style = Style::new().fg(AMBER);
pub const ALARM: Style = Style::new().fg(Color::Red).bold();
/// The terminal's own yellow is often unreadable on white.
const AMBER: Color = Color::Indexed(136);

/// pmcstat's colours for a percentage.
pub fn heat(percent: f64) -> Style {
    match percent {
        p if p > 10.0 => ALARM,
        p if p > 5.0 => NOTICE,
        p if p > 2.5 => PLAIN.fg(Color::Green),
        _ => PLAIN,
    }
}

pub fn percent(percent: f64, width: usize) -> Span<'static> {
    Span::styled(format!("{percent:width$.1}"), heat(percent))
}

pub fn state(kind: StateKind) -> Style {
    match kind {
        StateKind::Running => PLAIN,
        StateKind::Runnable => PLAIN.fg(Color::Indexed(166)),
        StateKind::Blocked => PLAIN.fg(Color::Indexed(99)),
    }
}

pub fn name(label: &Label) -> Style {
    match (label.kind, label.mode) {
        _ if label.state() != StateKind::Running => state(label.state()),
        (ImageKind::Marker | ImageKind::Unknown, _) => FAINT,
        (_, Mode::Kernel) => ACCENT,
        _ if label.inlined => PLAIN.italic(),
        _ => PLAIN,
    }
}

pub fn heading(text: String) -> Line<'static> {
    Line::styled(text, STRONG)
}

/// A selected row is one even bar, since its colours would turn into patches of background.
pub fn row(spans: Vec<Span<'static>>, is_selected: bool) -> Line<'static> {
    match is_selected {
        true => Line::styled(spans.into_iter().map(|span| span.content).collect::<String>(), SELECTED),
        false => Line::from(spans),
    }
}
