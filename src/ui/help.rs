//! The page of keys, and of how well the measuring itself is going.

use super::keys::BINDINGS;
use super::state::State;
use super::{format, notices, style};
use crate::query::{Answer, percent};
use ratatui::text::{Line, Span};

const COLUMN: usize = 39;

pub fn lines(state: &State, answer: &Answer) -> Vec<Line<'static>> {
    if state.lists_notices {
        return notices::page(state, answer);
    }
    let width = usize::from(state.size.width);
    let height = BINDINGS.len().div_ceil((width / COLUMN).clamp(1, 4));
    let keys = (0..height).map(|line| {
        let bindings = BINDINGS.iter().skip(line).step_by(height);
        bindings
            .flat_map(|key| {
                [Span::styled(format!(" {:9}", key.keys), style::ACCENT), format!("{:29}", key.help).into()]
            })
            .collect()
    });
    let mut lines: Vec<_> = [style::heading("KEYS".to_owned())].into_iter().chain(keys).collect();
    lines.push(style::heading("HEALTH".to_owned()));
    lines.extend(health(state, answer).into_iter().map(|(what, text)| {
        Line::from_iter([Span::styled(format!(" {what:9}"), style::ACCENT), text.into()])
    }));
    lines.extend(notices::in_full(&notices::all(state, answer), width));
    lines
}

fn health(state: &State, answer: &Answer) -> Vec<(&'static str, String)> {
    let (summary, health, timeline) = (&answer.summary, &state.health, &answer.timeline);
    let joined = percent(summary.quality.joined, summary.pmc_samples);
    let history =
        (timeline.newest - timeline.oldest).saturating_add(1) as f64 * timeline.interval.as_secs_f64();
    let mut facts = vec![
        (
            "samples",
            format!(
                "{} seen, {} lost; throttled {:.1}% of the time",
                summary.pmc_samples,
                summary.quality.lost,
                summary.throttled_percent()
            ),
        ),
        (
            "stacks",
            format!(
                "{:.1}% cut; {joined:.1}% joined onto the thread's earlier stacks",
                summary.cut_percent()
            ),
        ),
        ("history", format!("{history:.0} s in {}", format::mebibytes(health.profile_bytes))),
    ];
    let sampler = &answer.about.host.sampler;
    facts.extend(
        (!sampler.is_empty()).then(|| ("sampler", format!("the {sampler} sampler copies the stacks"))),
    );
    facts.extend(health.latency.map(|latency| {
        let [median, high, most] = latency.map(|time| time.as_millis());
        ("latency", format!("sample to screen: p50 {median} ms, p99 {high} ms, max {most} ms"))
    }));
    facts.extend(health.cpu_percent.map(|cpu| {
        ("pmctop", format!("{cpu:.1}% of a CPU, {} of memory", format::mebibytes(health.resident_bytes)))
    }));
    facts
}
