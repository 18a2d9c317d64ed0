//! The four columns of top-down in the processes view, as percentages.

use crate::query::metrics::topdown::{Breakdown, PARTS};
use crate::ui::style;
use ratatui::text::Span;

/// Narrow, so that both kinds of core of a hybrid CPU fit in 80 columns.
pub const TITLES: &str = " RET%  FE%  BE% BAD%";

pub fn cells(breakdown: Option<Breakdown>) -> Vec<Span<'static>> {
    let cell = |part: usize| {
        let Some((percent, breakdown)) = breakdown.and_then(|it| Some((it.percents[part]?, it))) else {
            return Span::from("    -");
        };
        let text = format!("{}{percent:.0}", if breakdown.is_estimate { "~" } else { "" });
        Span::styled(
            format!("{text:>5}"),
            if part == breakdown.largest { style::STRONG } else { style::PLAIN },
        )
    };
    (0..PARTS.len()).map(cell).collect()
}

/// The command that finds the code behind each kind of core's largest part.
pub fn next_step(breakdowns: impl Iterator<Item = Breakdown>, pid: Option<i32>) -> Option<String> {
    let step = |Breakdown { largest, next_event, .. }| match pid {
        Some(pid) => format!("{}: pmctop -P {next_event} -t {pid}", PARTS[largest]),
        None => format!("{}: pmctop -S {next_event}", PARTS[largest]),
    };
    let mut steps = Vec::from_iter(breakdowns.map(step));
    steps.dedup();
    (!steps.is_empty()).then(|| steps.join("   "))
}
