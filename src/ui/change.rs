//! The columns that a row starts with while there is a baseline: its change in share, and in cost.

use super::{format, state::State, style};
use crate::model::Event;
use crate::query::{Answer, Baseline, CostChange, Share};
use ratatui::text::Span;

#[derive(Clone, Copy)]
pub struct ChangeColumns<'a> {
    is_shown: bool,
    baseline: Option<(Baseline, &'a Event)>,
}

impl<'a> ChangeColumns<'a> {
    const TITLES: &'static str = "CHANGE      COST ";

    pub fn new(state: &State, answer: &'a Answer) -> Self {
        Self { is_shown: state.settings.baseline, baseline: answer.summary.baseline.zip(state.event(answer)) }
    }

    pub fn width(self) -> usize {
        self.titles().len()
    }

    pub fn titles(self) -> &'static str {
        if self.is_shown { Self::TITLES } else { "" }
    }

    pub fn blank(self) -> String {
        " ".repeat(self.width())
    }

    /// `~` marks what is within sampling noise, as in `pmctop diff`.
    pub fn cells(self, share: Share) -> [Span<'static>; 2] {
        let Some((change, event)) =
            self.baseline.and_then(|(baseline, event)| Some((baseline.change(share)?, event)))
        else {
            return [self.blank().into(), Span::default()];
        };
        let CostChange { points, share_is_noise, cost, is_rate, cost_is_noise } = change;
        let cell = |text: String, width: usize, value: f64, is_noise: bool| {
            let style = if is_noise || value == 0.0 {
                style::FAINT
            } else if value > 0.0 {
                style::ALARM
            } else {
                style::ACCENT
            };
            Span::styled(format!("{text:>width$}{}", if is_noise { '~' } else { ' ' }), style)
        };
        let points = if points.abs() < 0.05 { 0.0 } else { points };
        let size = if is_rate { format::rate(cost.abs(), event) } else { format::amount(cost.abs(), event) };
        let sign = if cost < 0.0 && size.contains(|digit| ('1'..='9').contains(&digit)) { '-' } else { '+' };
        [
            cell(format!("{points:+.1}"), 6, points, share_is_noise),
            cell(format!("{sign}{size}"), 9, cost, cost_is_noise),
        ]
    }
}
