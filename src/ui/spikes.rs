//! Going from one unusual interval to the next.

use super::page::RowSubject;
use super::state::{State, View};
use super::{format, header};
use crate::query::{Answer, Spike};

impl State {
    pub(super) fn ask_for_spike(&mut self, answer: &Answer) {
        // From anywhere else, the search starts again with the largest.
        if self.spikes.last().map(|spike| &spike.intervals) != self.clock.range.as_ref() {
            self.spikes.clear();
        }
        self.wants_spike = self.event(answer).is_some_and(|event| event.is_sampled());
        self.message =
            (!self.wants_spike).then(|| "only a sampled event has spikes: p chooses another".to_owned());
    }

    pub(super) fn take_spike(&mut self, answer: &Answer) {
        self.message = Some(match (&answer.spike, self.spikes.is_empty()) {
            (Some(spike), _) => {
                self.spikes.push(spike.clone());
                return self.go_to_spike(answer);
            }
            (None, true) => "no interval differs from its neighbours by more than noise".to_owned(),
            (None, false) => "no other interval stands out: < goes back".to_owned(),
        });
    }

    pub(super) fn previous_spike(&mut self, answer: &Answer) {
        let is_there = self.spikes.last().map(|spike| &spike.intervals) == self.clock.range.as_ref();
        self.spikes.truncate(self.spikes.len().saturating_sub(is_there.into()).max(1));
        self.message = Some("> goes to the first spike".to_owned());
        self.go_to_spike(answer);
    }

    fn go_to_spike(&mut self, answer: &Answer) {
        let Some(Spike { intervals, function, process, per_second }) = self.spikes.last().cloned() else {
            return;
        };
        self.clock.playing = false;
        self.clock.choose(*intervals.start(), *intervals.end(), &answer.timeline);
        let start = answer.timeline.start_of(*intervals.start());
        let when = header::clock_time(self, answer, start).unwrap_or(format!("{:.1}s", start.seconds()));
        let size = self.event(answer).map_or(String::new(), |event| format::rate(per_second.abs(), event));
        let lead = match per_second < 0.0 {
            true => format!("dip at {when}: -{size} in"),
            false => format!("spike at {when}: +{size} in"),
        };
        let owner = format!("of {} {}", format::cut(&process.name, 16), process.pid);
        let room =
            usize::from(self.size.width).saturating_sub(format::width(&lead) + format::width(&owner) + 2);
        self.message = Some(format!("{lead} {} {owner}", format::short(&function.name, room)));
        self.cursors[View::Processes as usize].subject = Some(RowSubject::Owner(process));
        for view in [View::Callgraph, View::Cpus] {
            self.cursors[view as usize].subject = Some(RowSubject::Function(function.clone()));
        }
    }
}
