//! Top without a terminal: a plain frame for each interval, or one for a whole recording.

use crate::model::{About, Record};
use crate::profile::{Profile, Span};
use crate::query::{Engine, Query};
use crate::ui::{self, Run, Settings, State};
use std::io::{self, Write};

pub struct Frames {
    profile: Profile,
    baseline: Option<Profile>,
    engine: Engine,
    state: State,
    /// For the processes view, where counted events come beside sampled ones.
    counts: State,
    is_live: bool,
    /// The intervals before this one have had their frame.
    printed_to: u64,
}

impl Frames {
    pub fn new(profile: Profile, baseline: Option<Profile>, settings: Settings, run: Run) -> Self {
        Self {
            profile,
            baseline,
            engine: Engine::default(),
            state: State::plain(settings.clone(), run),
            counts: State::plain(settings, run),
            is_live: run == Run::Live,
            printed_to: 0,
        }
    }

    /// Takes a record, or `None` at the end.
    pub fn write(&mut self, record: Option<&Record>, out: &mut dyn Write) -> io::Result<()> {
        let open = self.profile.open_interval();
        let Some(record) = record else {
            let has_rest = self.profile.slices(&(open..=open)).next().is_some();
            return if has_rest || self.printed_to == 0 { self.print(open, out) } else { Ok(()) };
        };
        let end = self.profile.start_of(open.saturating_add(1));
        if self.is_live && matches!(record, Record::Fact(fact) if fact.time().is_some_and(|time| time >= end))
        {
            self.profile.advance(end);
            self.print(open, out)?;
        }
        self.profile.absorb(record.clone());
        Ok(())
    }

    /// No key can choose another PMC here, so each gets its frame.
    fn print(&mut self, interval: u64, out: &mut dyn Write) -> io::Result<()> {
        self.printed_to = interval.saturating_add(1);
        let about = self.profile.about();
        self.state.learn_events(about);
        self.engine.refresh();
        let mut answer = |state: &State| {
            let query = state.query();
            let span =
                if query.span == Span::Latest { Span::Intervals(interval..=interval) } else { Span::Total };
            self.engine.answer(&self.profile, self.baseline.as_ref(), &Query { span, bars: 0, ..query })
        };
        for turn in 0.. {
            let answer = answer(&self.state);
            out.write_all(ui::plain_frame(&mut self.state, &answer).as_bytes())?;
            if turn + 1 >= self.state.next_pmc(1, &answer) {
                break;
            }
        }
        let counted: Vec<_> = about.events.iter().filter(|event| !event.is_sampled()).cloned().collect();
        if (1..about.events.len()).contains(&counted.len()) {
            // A state that knows only of counted events opens on the processes view.
            self.counts.learn_events(&About { events: counted, ..About::default() });
            while about.event(self.counts.query().pmc.event).is_sampled() {
                self.counts.next_pmc(1, &answer(&self.counts));
            }
            let answer = answer(&self.counts);
            self.counts.skip_notices_of(&self.state);
            out.write_all(ui::plain_frame(&mut self.counts, &answer).as_bytes())?;
        }
        Ok(())
    }
}
