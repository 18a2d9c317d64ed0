//! The strip that shows the selected PMC's rate over the history. Under a filter, a search or an opened
//! function it shows their part, above a second strip with the total.

use super::state::{Run, State};
use super::style;
use crate::query::{Answer, Bar, Timeline};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

type Rate = fn(&Bar) -> f64;

const LABEL_COLUMNS: u16 = 8;
const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub fn level(value: f64, peak: f64) -> char {
    if value > 0.0 { LEVELS[(value / peak * 7.0).round() as usize] } else { '_' }
}

pub fn bars(width: u16) -> u16 {
    width.saturating_sub(LABEL_COLUMNS)
}

/// The newest bar is at the right. A short history gets wider bars.
fn geometry(timeline: &Timeline, width: u16) -> (usize, usize) {
    let room = usize::from(bars(width));
    let each = (room / timeline.bars.len().max(1)).clamp(1, 3);
    (room.saturating_sub(each * timeline.bars.len()), each)
}

pub fn bar_at(timeline: &Timeline, width: u16, column: u16) -> Option<&Bar> {
    let (blank, each) = geometry(timeline, width);
    timeline.bars.get(usize::from(column).checked_sub(blank)? / each)
}

fn peak(timeline: &Timeline, rate: Rate) -> f64 {
    timeline.bars.iter().map(rate).fold(0.0, f64::max)
}

/// Both strips have one scale, unless the part would then be too small to have a shape.
fn scale(timeline: &Timeline) -> Option<f64> {
    let total = peak(timeline, |bar| bar.per_second);
    (!timeline.is_focused || 4.0 * peak(timeline, |bar| bar.focused_per_second) >= total).then_some(total)
}

fn strip(state: &State, timeline: &Timeline, rate: Rate, colour: Style) -> Line<'static> {
    let (blank, each) = geometry(timeline, state.size.width);
    let peak = scale(timeline).unwrap_or(peak(timeline, rate));
    let mut line = Line::from(Span::styled("┄".repeat(blank), style::FAINT));
    for bar in &timeline.bars {
        let glyph = match bar {
            Bar { has_gap: true, per_second: 0.0, .. } => '░',
            Bar { has_loss: true, .. } => '!',
            _ => level(rate(bar), peak),
        };
        let is_chosen = state
            .clock
            .range
            .as_ref()
            .map(|range| range.start() <= bar.intervals.end() && bar.intervals.start() <= range.end());
        let style = match is_chosen {
            Some(true) => style::NOTICE.bold().underlined(),
            _ if bar.has_gap => style::FAINT,
            _ if bar.has_loss => style::ALARM,
            Some(false) => colour.dim(),
            None => colour,
        };
        line.push_span(Span::styled(glyph.to_string().repeat(each), style));
    }
    line
}

pub fn lines(state: &State, answer: &Answer) -> Vec<Line<'static>> {
    let timeline = &answer.timeline;
    let (total, focused): (Rate, Rate) = (|bar| bar.per_second, |bar| bar.focused_per_second);
    let mut line = strip(state, timeline, if timeline.is_focused { focused } else { total }, style::ACCENT);
    let label = match (state.run, &state.clock.range) {
        _ if state.clock.playing => "playing".to_owned(),
        (Run::Live, Some(_)) => format!("-{:.0}s", timeline.now.since(answer.summary.to).as_secs_f64()),
        (Run::Live, None) if state.is_paused() => "held".to_owned(),
        (Run::Live, None) => "live".to_owned(),
        (Run::Ended, _) => "ended".to_owned(),
        (Run::Replay, _) => "replay".to_owned(),
    };
    line.push_span(Span::styled(format!("{label:>8}"), style::STRONG));
    let mut lines = vec![line];
    if timeline.is_focused {
        let mut line = strip(state, timeline, total, style::FAINT);
        let times = Some(peak(timeline, total) / peak(timeline, focused))
            .filter(|times| times.is_finite() && scale(timeline).is_none());
        let label = times.map_or("total".to_owned(), |times| format!("all×{:.0}", times.min(999.0)));
        line.push_span(Span::styled(format!("{label:>8}"), style::FAINT));
        lines.push(line);
    }
    lines
}
