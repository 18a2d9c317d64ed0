//! What each input does to the state.

use super::keys::{self, Action};
use super::page::{self, RowSubject};
use super::state::{Cursor, Health, Opened, Prompt, Run, State, View};
use crate::model::*;
use crate::query::*;
use crossterm::event::{KeyCode, KeyEvent, MouseEvent};
use ratatui::layout::Size;
use std::ops::RangeInclusive;

const THRESHOLDS: [f64; 9] = [0.0, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0];
const MAX_PROMPT_BYTES: usize = 1024;

#[derive(Clone, Debug)]
pub enum Input {
    Key(KeyEvent),
    Mouse(MouseEvent),
    Resize(Size),
    /// An interval's time has passed while a replay plays.
    Tick,
    /// The source has ended, for the reason given.
    Ended(String),
    Message(String),
    Health(Health),
    /// What debuginfod is sending.
    Download(Option<Text>),
    Code((Image, LinkAddress), Listing),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Quit,
    Suspend,
    Redraw,
    Clear,
    Pin(Pin, Span),
    /// The baseline is no longer another recording.
    DropBaseline,
    WantLines,
    LoadCode {
        image: Image,
        start: LinkAddress,
        size: u64,
        recorded: Vec<Instruction>,
    },
    Save {
        path: String,
        intervals: RangeInclusive<u64>,
    },
}

/// The element `by` places after `current`, going round.
fn cycled<T: Copy + PartialEq>(all: &[T], current: T, by: isize) -> T {
    match all.iter().position(|item| *item == current) {
        Some(at) => all[(at as isize + by).rem_euclid(all.len() as isize) as usize],
        None => all.first().copied().unwrap_or(current),
    }
}

fn toggle<T: PartialEq>(slot: &mut Option<T>, value: T) {
    *slot = (slot.as_ref() != Some(&value)).then_some(value);
}

fn on_or_off(what: &str, on: bool) -> String {
    format!("{what} {}", if on { "on" } else { "off" })
}

impl State {
    /// `answer` is what is on the screen.
    pub fn update(&mut self, input: Input, answer: &Answer) -> Vec<Effect> {
        match input {
            Input::Key(key) => return self.key(key, answer),
            Input::Mouse(mouse) => self.mouse(mouse, answer),
            Input::Resize(size) => self.size = size,
            Input::Tick if self.clock.is_at_end(&answer.timeline) => self.clock.playing = false,
            Input::Tick => self.clock.step(1, &answer.timeline),
            Input::Ended(reason) => {
                self.run = Run::Ended;
                self.clock.accumulate |= !self.is_paused();
                let shown = if self.looks_back() { "" } else { ": this is the whole run" };
                self.say(format!("{reason}{shown}. q quits"));
            }
            Input::Message(message) => self.message = Some(message),
            Input::Health(health) if !self.is_paused() || self.help.is_some() => self.health = health,
            Input::Health(_) => {}
            Input::Download(line) => self.download = line,
            Input::Code(of, listing) => {
                if let Some((_, slot)) = self.code.as_mut().filter(|(wanted, _)| *wanted == of) {
                    *slot = Some(listing);
                }
            }
        }
        Vec::new()
    }

    fn key(&mut self, key: KeyEvent, answer: &Answer) -> Vec<Effect> {
        self.message = None;
        let action = keys::action(key);
        let always =
            keys::is_control(key) && matches!(action, Some(Action::Quit | Action::Suspend | Action::Redraw));
        let action = match (std::mem::take(&mut self.prompt), action) {
            (prompt, _) if always => {
                self.prompt = prompt;
                action
            }
            (Prompt::Mode, Some(Action::Back)) => None,
            (Prompt::Mode, Some(Action::Quit)) | (Prompt::None, _) => action,
            (Prompt::Mode, _) => Some(Action::Accumulate(!matches!(key.code, KeyCode::Char('d' | 'D')))),
            (prompt, _) => return self.type_into(prompt, key, answer),
        };
        match (self.help, action) {
            (Some(scroll), Some(Action::Move(motion))) => self.scroll_help(scroll, motion, answer),
            (Some(_), _) if !always && action != Some(Action::Quit) => self.help = None,
            (_, Some(action)) => return self.act(action, answer),
            (_, None) => {}
        }
        Vec::new()
    }

    fn type_into(&mut self, mut prompt: Prompt, key: KeyEvent, answer: &Answer) -> Vec<Effect> {
        let text = if let Prompt::Save(path) = &mut prompt { path } else { &mut self.search };
        match (key.code, keys::is_control(key)) {
            (KeyCode::Enter, _) | (KeyCode::Char('j'), true) => {
                let Prompt::Save(path) = prompt else { return Vec::new() };
                let intervals = self.clock.range.clone().unwrap_or(0..=u64::MAX);
                return Vec::from_iter(
                    (!path.trim().is_empty())
                        .then(|| Effect::Save { path: path.trim().to_owned(), intervals }),
                );
            }
            (KeyCode::Esc, _) => {
                text.clear();
                return Vec::new();
            }
            (KeyCode::Char('u'), true) => text.clear(),
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => _ = text.pop(),
            (KeyCode::Char(letter), false) if !letter.is_control() && text.len() < MAX_PROMPT_BYTES => {
                text.push(letter)
            }
            (KeyCode::Up | KeyCode::Down, _) => {
                self.go(keys::Motion::Rows(if key.code == KeyCode::Up { -1 } else { 1 }), answer)
            }
            _ => {}
        }
        self.prompt = prompt;
        Vec::new()
    }

    fn act(&mut self, action: Action, answer: &Answer) -> Vec<Effect> {
        let timeline = &answer.timeline;
        let naming = &mut self.settings.naming;
        let mut leaves =
            |wanted| naming.leaves = if naming.leaves == wanted { Leaves::Functions } else { wanted };
        match action {
            Action::View(by) => self.switch_view(by, answer),
            Action::Pmc(by) => {
                if self.next_pmc(by, answer) == 1 {
                    self.say(if self.settings.merge {
                        "there is no other event: m splits this one by CPU"
                    } else {
                        "there is no other PMC"
                    });
                }
            }
            Action::Merge => self.toggle_merge(answer),
            Action::Pause => return self.toggle_pause(timeline),
            Action::AskMode => self.prompt = Prompt::Mode,
            Action::Accumulate(on) => {
                (self.clock.accumulate, self.clock.range, self.clock.playing) = (on, None, false)
            }
            Action::Threshold(by) => {
                let (now, mut steps) = (self.settings.threshold, THRESHOLDS.into_iter());
                let next =
                    if by > 0 { steps.find(|&step| step > now) } else { steps.rfind(|&step| step < now) };
                self.settings.threshold = next.unwrap_or(now);
                self.say(format!("threshold {}%", self.settings.threshold));
            }
            Action::SkipLinks => {
                self.settings.skip_links ^= true;
                self.say(on_or_off("calltree: skipping links", self.settings.skip_links));
            }
            Action::Addresses => leaves(Leaves::Addresses),
            Action::Offsets => leaves(Leaves::Offsets),
            Action::Inline => {
                naming.inline ^= true;
                self.say(on_or_off("inlined frames", self.settings.naming.inline));
                return vec![Effect::WantLines];
            }
            Action::Native => {
                naming.native ^= true;
                self.say(if self.settings.naming.native {
                    "native frames"
                } else {
                    "runtime frames: Python, Java and Node"
                });
            }
            Action::Move(motion) => self.go(motion, answer),
            Action::Open => self.open(answer),
            Action::Back => self.back(),
            Action::Search => {
                (self.prompt, self.search) = (Prompt::Search, String::new());
                // The selection goes to the best match, and does not stay on a row that is only on the way to one.
                self.cursor_mut().subject = None;
            }
            Action::OnlyOwner => self.only_owner(answer),
            Action::OnlyImage => self.only_image(answer),
            Action::HideKernel => toggle(&mut self.narrowing.hidden, Mode::Kernel),
            Action::HideUser => toggle(&mut self.narrowing.hidden, Mode::User),
            Action::Group => self.next_grouping(answer),
            Action::Sort => self.next_order(answer),
            Action::AllEvents
                if answer.about.events.iter().filter(|event| event.is_sampled()).count() < 2 =>
            {
                self.say("only one event is sampled")
            }
            Action::AllEvents => self.all_events ^= true,
            Action::Invert => {
                self.inverted ^= true;
                (self.toggled, self.zooms) = (Vec::new(), Vec::new());
                self.say(on_or_off("calltree and flame: inversion", self.inverted));
            }
            Action::IdleThreads if answer.waiting.is_none() => {
                self.say("this event has no waits: --wall measures them")
            }
            Action::IdleThreads => {
                self.folds_idle ^= true;
                self.say(on_or_off("folding of idle threads", self.folds_idle));
            }
            Action::Step(by) => self.clock.step(by, timeline),
            Action::Narrower => self.clock.narrow(timeline),
            Action::Wider => self.clock.widen(timeline),
            Action::Oldest => self.clock.rewind(timeline),
            Action::Now => (self.clock.range, self.clock.paused_at, self.clock.playing) = (None, None, false),
            Action::NextSpike => self.ask_for_spike(answer),
            Action::PreviousSpike => self.previous_spike(answer),
            Action::Baseline => return self.toggle_baseline(answer),
            Action::Annotate => return self.annotate(answer),
            Action::Hotter(by) => self.go_to_hotter(by, answer),
            Action::Save => self.prompt = Prompt::Save("pmctop.log".to_owned()),
            Action::Clear if self.run != Run::Live => {
                self.say("nothing more will come, so the counts are kept")
            }
            Action::Clear => {
                self.clock.range = None;
                self.say("counts cleared");
                return vec![Effect::Clear];
            }
            Action::Redraw => return vec![Effect::Redraw],
            Action::Suspend => return vec![Effect::Suspend],
            Action::Help => (self.help, self.lists_notices) = (Some(0), false),
            Action::Notices => {
                (self.help, self.lists_notices) = (Some(0), true);
                self.read_notices = super::notices::all(self, answer);
            }
            Action::Quit => return vec![Effect::Quit],
        }
        Vec::new()
    }

    fn say(&mut self, message: impl Into<String>) {
        self.message = Some(message.into());
    }

    /// The PMCs that the view can show. A counted event has no functions.
    fn pmcs(&self, answer: &Answer) -> Vec<Pmc> {
        let events = answer
            .about
            .events()
            .filter(|(_, event)| event.is_sampled() || matches!(self.view, View::Processes | View::Cpus));
        let copies = |(id, event): (EventId, &Event)| match self.settings.merge || event.cpus.is_empty() {
            true => vec![Pmc::merged(id)],
            false => event.cpus.iter().map(|&cpu| Pmc { event: id, cpu: Some(cpu) }).collect(),
        };
        events.flat_map(copies).collect()
    }

    /// Moves among the PMCs, and says how many there are.
    pub fn next_pmc(&mut self, by: isize, answer: &Answer) -> usize {
        let pmcs = self.pmcs(answer);
        self.pmc = cycled(&pmcs, self.pmc, by);
        pmcs.len()
    }

    pub(super) fn switch_view(&mut self, by: isize, answer: &Answer) {
        self.view = cycled(&View::ALL, self.view, by);
        self.opened.clear();
        self.next_pmc(0, answer);
    }

    fn toggle_merge(&mut self, answer: &Answer) {
        let cpus = self.event(answer).map_or(&[][..], |event| &event.cpus);
        if cpus.is_empty() && self.settings.merge {
            return self.say("the recording does not say which CPU a sample is from");
        }
        self.settings.merge ^= true;
        self.last_cpu = self.pmc.cpu.or(self.last_cpu);
        let cpu = self.last_cpu.filter(|cpu| cpus.contains(cpu)).or(cpus.first().copied());
        self.pmc.cpu = cpu.filter(|_| !self.settings.merge);
        self.say(if self.settings.merge { "merge PMC on" } else { "merge PMC off: p goes to the next CPU" });
    }

    fn toggle_pause(&mut self, timeline: &Timeline) -> Vec<Effect> {
        if self.run == Run::Live || self.is_paused() {
            if self.clock.paused_at.take().is_some() {
                self.clock.accumulate |= self.run == Run::Ended;
                return Vec::new();
            }
            self.clock.paused_at = Some(timeline.now);
            return vec![
                Effect::Pin(Pin::PausedDelta, Span::Latest),
                Effect::Pin(Pin::PausedTotal, Span::Total),
            ];
        }
        self.clock.playing ^= true;
        if self.clock.playing && self.clock.is_at_end(timeline) {
            self.clock.rewind(timeline);
        }
        Vec::new()
    }

    fn toggle_baseline(&mut self, answer: &Answer) -> Vec<Effect> {
        if self.settings.baseline {
            self.settings.baseline = false;
            self.order = if self.order == Order::Change { Order::Own } else { self.order };
            self.say("baseline cleared");
            return vec![Effect::DropBaseline];
        }
        if answer.summary.all_samples == 0 && answer.summary.reading.value == 0 {
            self.say("nothing happened in this time, so it cannot be a baseline");
            return Vec::new();
        }
        self.settings.baseline = true;
        self.say(format!(
            "baseline: {:.1}s to {:.1}s",
            answer.summary.from.seconds(),
            answer.summary.to.seconds()
        ));
        vec![Effect::Pin(Pin::Baseline, self.clock.span())]
    }

    fn next_order(&mut self, answer: &Answer) {
        let columns: &[_] = match answer.body {
            Body::Functions(_) => &[
                (Order::Own, "self cost"),
                (Order::Total, "inclusive cost"),
                (Order::Image, "image"),
                (Order::Name, "name"),
            ],
            Body::Processes(_) => &[(Order::Own, "share"), (Order::Image, "number"), (Order::Name, "name")],
            _ => return self.say("only the callgraph and processes views can be sorted"),
        };
        let columns: Vec<_> = columns
            .iter()
            .copied()
            .chain(self.settings.baseline.then_some((Order::Change, "change")))
            .collect();
        let at = columns.iter().position(|(order, _)| *order == self.order).unwrap_or(0);
        let (order, name) = columns[(at + 1) % columns.len()];
        self.order = order;
        self.say(format!("sorted by {name}"));
    }

    /// From another view, it first goes to the processes.
    fn next_grouping(&mut self, answer: &Answer) {
        if self.view == View::Processes || self.group_by.is_none() {
            self.group_by = cycled(&[None, Some(GroupBy::Name), Some(GroupBy::Container)], self.group_by, 1);
        }
        self.switch_view(View::Processes as isize - self.view as isize, answer);
        self.say(match self.group_by {
            None => "not grouped",
            Some(GroupBy::Name) => "grouped by name",
            Some(GroupBy::Container) => "grouped by container or systemd unit",
        });
    }

    fn selected_label(&self, answer: &Answer) -> Option<Label> {
        if let Some((Opened::Annotation(label), _)) = self.opened.last() {
            return Some(label.clone());
        }
        let page = page::of(self, answer);
        let is_subject = |label: &&Label| {
            label.kind != ImageKind::Marker || label.is_cut() || label.state() != StateKind::Running
        };
        page.label(self.selected(&*page)?).filter(is_subject).cloned()
    }

    fn selected_code(&self, answer: &Answer) -> Option<Label> {
        self.selected_label(answer).filter(|label| label.kind != ImageKind::Marker)
    }

    fn open(&mut self, answer: &Answer) {
        let subject = {
            let page = page::of(self, answer);
            self.selected(&*page).and_then(|row| page.subject(row))
        };
        let opened = match (subject, &answer.body) {
            (Some(RowSubject::Path(path)), Body::Flame(_)) => {
                return self
                    .zooms
                    .extend((self.zooms.last().copied().unwrap_or_default() != path).then_some(path));
            }
            (Some(RowSubject::Owner(owner)), _) if owner.group.is_some() => Opened::Members(owner),
            (Some(RowSubject::Owner(owner)), _) if owner.tid.is_none() => Opened::Threads(owner),
            (_, Body::Annotation(_)) | (Some(RowSubject::Focus), _) => return,
            _ => match self.selected_label(answer) {
                Some(label) => Opened::Neighbours(label),
                None => return,
            },
        };
        self.search.clear();
        self.opened.push((opened, Cursor::default()));
    }

    fn annotate(&mut self, answer: &Answer) -> Vec<Effect> {
        match (&answer.body, self.selected_code(answer)) {
            (Body::Annotation(_), _) => _ = self.opened.pop(),
            (_, Some(label)) => {
                self.opened.push((Opened::Annotation(label), Cursor::default()));
                return vec![Effect::WantLines];
            }
            (_, None) => self.say("select a function to annotate"),
        }
        Vec::new()
    }

    fn back(&mut self) {
        if !self.search.is_empty() && !matches!(self.opened.last(), Some((Opened::Annotation(_), _))) {
            self.search.clear();
        } else if self.opened.pop().is_none() && (self.view != View::Flame || self.zooms.pop().is_none()) {
            self.narrowing = Narrowing::default();
        }
    }

    fn only_owner(&mut self, answer: &Answer) {
        let owner = {
            let page = page::of(self, answer);
            self.selected(&*page).and_then(|row| page.owner(row)).cloned()
        };
        match owner {
            Some(owner) if self.narrowing.owner.is_none() || owner.tid.is_some() => {
                toggle(&mut self.narrowing.owner, owner)
            }
            _ if self.narrowing.owner.take().is_some() => {}
            _ => {
                self.owner_of = self.selected_label(answer);
                self.message =
                    self.owner_of.is_none().then(|| "select a process or function first".to_owned());
            }
        }
    }

    fn only_image(&mut self, answer: &Answer) {
        if self.narrowing.image.take().is_none() {
            self.narrowing.image =
                self.selected_code(answer).map(|label| answer.image_names.of_label(&label).clone());
            self.message = self.narrowing.image.is_none().then(|| "select a function first".to_owned());
        }
    }
}
