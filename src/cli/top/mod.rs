//! Top on a terminal: feeds records and keys to the screen's state, and carries out its effects.

mod effects;
mod health;
pub mod terminal;

use super::signals;
use crate::debuginfod::Debuginfod;
use crate::failure::Result;
use crate::model::{NoticeKind, Record, Text};
use crate::pipeline::{Control, Delivery, Message};
use crate::profile::Profile;
use crate::query::{Answer, Engine, Query};
use crate::ui::{self, Input, Run, Settings, State};
use crossbeam_channel::{Receiver, Sender, never, select_biased};
use health::HealthMonitor;
use std::time::{Duration, Instant};
use std::{fs::File, path::PathBuf};
use terminal::Terminal;

/// Until the first interval is whole, the screen follows it: closely for a moment, then by the second.
const EAGER_UNTIL: Duration = Duration::from_millis(350);
const DOWNLOAD_INTERVAL: Duration = Duration::from_millis(250);

pub struct Top {
    pub profile: Profile,
    pub baseline: Option<Profile>,
    pub settings: Settings,
    pub run: Run,
    pub terminal: File,
    pub messages: Receiver<Message>,
    /// Of outputs that have failed or fallen behind.
    pub notices: Receiver<String>,
    pub controls: Sender<Control>,
    pub sysroot: Option<PathBuf>,
    /// The recording that is being written or read, which a saved history must not replace.
    pub in_use: Vec<std::fs::Metadata>,
    /// Time zero, if the records are of this machine and now.
    pub started: Option<Instant>,
    pub duration: Option<Duration>,
    /// What to say when the source ends.
    pub farewell: &'static str,
}

enum Happening {
    Input(Input),
    /// A signal, or the loss of the terminal.
    End,
    Suspend,
    Continued,
}

struct Screen {
    top: Top,
    state: State,
    engine: Engine,
    /// What is on the screen, and what it is the answer to. No query means that it is out of date.
    answer: Answer,
    answered: Option<Query>,
    terminal: Terminal,
    happenings: Sender<Happening>,
    monitor: HealthMonitor,
    /// How the pipeline ended, once it has.
    outcome: Option<Result<()>>,
    savers: Vec<effects::Saver>,
    has_asked_for_lines: bool,
    is_downloading: bool,
    needs_draw: bool,
    /// Whether it is for an input, and not only for new records.
    state_changed: bool,
    is_over: bool,
}

impl Top {
    /// Runs until the user leaves. Returns how the pipeline ended, if it has by then.
    pub fn show(self) -> Result<Option<Result<()>>> {
        let (happenings, happened) = crossbeam_channel::unbounded();
        listen(&happenings)?;
        let terminal = Terminal::enter(&self.terminal)?;
        terminal.watch(&happenings)?;
        let mut state = State::new(self.settings.clone(), self.run, terminal.size());
        state.learn_events(self.profile.about());
        let mut engine = Engine::default();
        let answer = engine.answer(&self.profile, self.baseline.as_ref(), &state.query());
        let monitor = HealthMonitor::new(self.started);
        let mut screen = Screen {
            top: self,
            state,
            engine,
            answer,
            answered: None,
            terminal,
            happenings,
            monitor,
            outcome: None,
            savers: Vec::new(),
            has_asked_for_lines: false,
            is_downloading: false,
            needs_draw: true,
            state_changed: true,
            is_over: false,
        };
        screen.run(&happened);
        drop(screen.terminal);
        screen.savers.into_iter().for_each(effects::Saver::wait);
        Ok(screen.outcome)
    }
}

fn listen(happenings: &Sender<Happening>) -> Result<()> {
    let (ends, others) = (happenings.clone(), happenings.clone());
    signals::on_ending(move |_| _ = ends.send(Happening::End))?;
    signals::on(&[libc::SIGTSTP, libc::SIGCONT], move |signal| {
        _ = others.send(if signal == libc::SIGCONT { Happening::Continued } else { Happening::Suspend });
    })
}

impl Screen {
    fn run(&mut self, happened: &Receiver<Happening>) {
        let start = self.top.started.unwrap_or_else(Instant::now);
        let deadline =
            self.top.duration.map_or_else(never, |duration| crossbeam_channel::at(start + duration));
        let (mut ticks, mut next_draw) = (None, Instant::now());
        let downloads = Debuginfod::get().map_or_else(never, |_| crossbeam_channel::tick(DOWNLOAD_INTERVAL));
        let health = self.monitor.reading(&self.top.profile);
        self.input(Input::Health(health));
        while !self.is_over {
            // While records are waiting, most of the time goes to catching up with them.
            let is_due = self.top.messages.is_empty() || self.state_changed || Instant::now() >= next_draw;
            if happened.is_empty() && is_due && std::mem::take(&mut self.needs_draw) {
                let began = Instant::now();
                self.think();
                self.terminal.paint(ui::draw(&self.state, &self.answer));
                self.monitor.painted();
                (self.state_changed, next_draw) = (false, Instant::now() + began.elapsed() * 4);
            }
            ticks = self.state.is_playing().then(|| {
                ticks.take().unwrap_or_else(|| crossbeam_channel::tick(self.top.profile.interval()))
            });
            select_biased! {
                recv(happened) -> happening => self.happen(happening.expect("we hold a sender")),
                recv(deadline) -> _ => self.is_over = true,
                recv(ticks.as_ref().unwrap_or(&never())) -> _ => self.input(Input::Tick),
                recv(downloads) -> _ => self.show_downloads(),
                recv(self.top.messages) -> message => match message {
                    Ok(Message::Delivery(delivery)) => self.take(delivery),
                    Ok(Message::Ended(outcome)) => self.end(outcome),
                    Err(_) => self.top.messages = never(),
                },
            }
        }
    }

    /// Brings the answer up to date with the state, and the state with the answer.
    fn think(&mut self) {
        for _ in 0..2 {
            let query = self.state.query();
            if self.answered.as_ref() == Some(&query) {
                break;
            }
            self.answer = self.engine.answer(&self.top.profile, self.top.baseline.as_ref(), &query);
            self.answered = Some(query);
            self.settle();
        }
        self.settle();
    }

    fn show_downloads(&mut self) {
        let downloads = Debuginfod::get().map(Debuginfod::downloads).unwrap_or_default();
        let more =
            if downloads.len() > 1 { format!(", and {} more", downloads.len() - 1) } else { String::new() };
        let line = downloads.first().map(|first| Text::new(format!("{first}{more}")));
        if std::mem::replace(&mut self.is_downloading, line.is_some()) || line.is_some() {
            self.input(Input::Download(line));
        }
    }

    fn settle(&mut self) {
        if let Some(effect) = self.state.settle(&self.answer) {
            self.carry_out(effect);
        }
    }

    fn refresh(&mut self) {
        self.engine.refresh();
        (self.answered, self.needs_draw) = (None, true);
    }

    fn input(&mut self, input: Input) {
        // A key acts on what the keys before it would have shown, however fast they came.
        if matches!(input, Input::Key(_) | Input::Mouse(_) | Input::Tick) && self.needs_draw {
            self.think();
        }
        for effect in self.state.update(input, &self.answer) {
            self.carry_out(effect);
        }
        (self.needs_draw, self.state_changed) = (true, true);
    }

    fn happen(&mut self, happening: Happening) {
        match happening {
            Happening::Input(input) => self.input(input),
            Happening::End => self.is_over = true,
            Happening::Suspend => {
                self.terminal.leave();
                signals::suspend();
                self.happen(Happening::Continued);
            }
            Happening::Continued => {
                self.is_over |= self.terminal.resume().is_err();
                self.input(Input::Resize(self.terminal.size()));
            }
        }
    }

    fn take(&mut self, delivery: Delivery) {
        let profile = &mut self.top.profile;
        profile.holds_history = self.state.looks_back();
        let (before, interval, notices) =
            (profile.now(), profile.open_interval(), profile.about().notices.len());
        delivery.records.into_iter().for_each(|record| profile.absorb(record));
        for notice in self.top.notices.try_iter() {
            profile.absorb(Record::Meta(NoticeKind::Other.notice(notice).into()));
        }
        self.state.learn_events(profile.about());
        let now = profile.now();
        let interval_ended = profile.open_interval() != interval;
        let is_young = profile.open_interval() == profile.oldest_interval();
        let is_early = is_young && (before < EAGER_UNTIL.into() || before.0 / 1_000_000 != now.0 / 1_000_000);
        let has_changed = delivery.has_late_names
            || delivery.has_late_lines && self.state.shows_lines()
            || profile.about().notices.len() != notices;
        if interval_ended {
            if !self.state.is_paused() {
                self.monitor.interval_ended(profile.start_of(profile.open_interval()));
            }
            let health = self.monitor.reading(profile);
            self.state.update(Input::Health(health), &self.answer);
        }
        if has_changed || (interval_ended || is_early) && !self.state.is_paused() {
            self.refresh();
        }
    }

    fn end(&mut self, outcome: Result<()>) {
        self.is_over = outcome.is_err();
        self.outcome = Some(outcome);
        self.input(Input::Ended(self.top.farewell.to_owned()));
        self.refresh();
    }
}
