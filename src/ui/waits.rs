//! What the screen adds for an event of waiting time.

use super::{format, style};
use crate::model::StateKind;
use crate::query::{Answer, Body, StateTimes, WaitLengths, Wakers, percent, word};
use ratatui::text::{Line, Span};

pub const STATE_TITLES: &str = " RUNNING RUNNABLE BLOCKED";

const MAX_WAKERS: usize = 6;

fn wakers(Wakers { name, tids, share }: &Wakers) -> String {
    match &tids[..] {
        [] => format!("{name} {share:.0}%"),
        [tid] => format!("{name} (thread {tid}) {share:.0}%"),
        _ => format!("{name} ({} threads) {share:.0}%", tids.len()),
    }
}

/// The lines under the rows of any view.
pub fn trailer(answer: &Answer) -> Vec<Line<'static>> {
    let Some(waiting) = &answer.waiting else { return Vec::new() };
    let lengths = matches!(answer.body, Body::Neighbours(_)).then(|| match waiting.lengths {
        Some(WaitLengths { count, median, p99, longest, .. }) => {
            let [median, p99, longest] = [median, p99, longest].map(|nanos| format::duration(nanos as f64));
            format!("~{count} waits ended: median {median}, p99 {p99}, longest {longest}")
        }
        None => "no wait ended in this time; waits for a CPU are not counted".to_owned(),
    });
    let wakers = waiting.lengths.as_ref().filter(|lengths| !lengths.wakers.is_empty()).map(|lengths| {
        format!("ended by {}", Vec::from_iter(lengths.wakers.iter().take(MAX_WAKERS).map(wakers)).join(", "))
    });
    let reasons = waiting
        .idle_threads
        .iter()
        .filter_map(|(reason, count)| Some(format!("{count} {}", word((*reason)?))));
    let reasons = Some(Vec::from_iter(reasons).join(", ")).filter(|reasons| !reasons.is_empty());
    let reasons = reasons.map_or(String::new(), |reasons| format!(" ({reasons})"));
    let idle = match waiting.idle_threads.iter().map(|(_, count)| count).sum::<usize>() {
        0 => None,
        1 => Some(format!("W shows 1 thread that was blocked throughout{reasons}")),
        count => Some(format!("W shows {count} threads that were blocked throughout{reasons}")),
    };
    let lines = [(lengths, style::ACCENT), (wakers, style::ACCENT), (idle, style::FAINT)].into_iter();
    lines.filter_map(|(text, style)| Some(Line::styled(format!(" {}", text?), style))).collect()
}

/// The cells under `STATE_TITLES`.
pub fn state_cells(times: Option<&StateTimes>) -> Vec<Span<'static>> {
    let Some(StateTimes { by_kind, .. }) = times else { return vec![" ".repeat(STATE_TITLES.len()).into()] };
    let whole = by_kind.iter().fold(0, |sum: u64, time| sum.saturating_add(*time));
    let cell = |(kind, width): (StateKind, usize)| {
        Span::styled(format!("{:width$.1}%", percent(by_kind[kind as usize], whole)), style::state(kind))
    };
    [(StateKind::Running, 7), (StateKind::Runnable, 8), (StateKind::Blocked, 7)].map(cell).to_vec()
}

pub fn is_held_by_limit(times: &StateTimes) -> bool {
    times.throttled > times.by_kind[StateKind::Runnable as usize] / 2
}
