//! What the user has chosen to look at.

use super::clock::Clock;
use super::page::RowSubject;
use crate::model::*;
use crate::query::*;
use ratatui::layout::Size;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum View {
    Callgraph,
    Calltree,
    Processes,
    Flame,
    Cpus,
}

impl View {
    pub const ALL: [Self; 5] = [Self::Callgraph, Self::Calltree, Self::Processes, Self::Flame, Self::Cpus];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Run {
    Live,
    /// It was live, and its source has ended.
    Ended,
    Replay,
}

/// How the screen starts.
#[derive(Clone, Debug)]
pub struct Settings {
    pub accumulate: bool,
    pub merge: bool,
    pub threshold: f64,
    pub skip_links: bool,
    pub naming: Naming,
    pub colour: bool,
    pub baseline: bool,
    pub time_zone: jiff::tz::TimeZone,
    /// The names of the events that a filter keeps. All, if there is none.
    pub events: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            accumulate: false,
            merge: true,
            threshold: 0.5,
            skip_links: false,
            naming: Naming::default(),
            colour: true,
            baseline: false,
            time_zone: jiff::tz::TimeZone::UTC,
            events: Vec::new(),
        }
    }
}

/// How pmctop itself is doing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Health {
    pub cpu_percent: Option<f64>,
    pub resident_bytes: u64,
    pub profile_bytes: u64,
    /// From the end of an interval to its frame: median, 99th percentile and most.
    pub latency: Option<[Duration; 3]>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Prompt {
    #[default]
    None,
    /// After `c`.
    Mode,
    Search,
    Save(String),
}

/// The selection follows its subject from one refresh to the next. Without one it is the top row.
#[derive(Clone, Debug, Default)]
pub(super) struct Cursor {
    pub subject: Option<RowSubject>,
    pub scroll: usize,
}

/// What Enter or `a` opened. Esc goes back to the cursor that it was opened from.
#[derive(Clone, Debug)]
pub(super) enum Opened {
    Neighbours(Label),
    Threads(Owner),
    Members(Owner),
    Annotation(Label),
}

/// The code of an annotated function: its image and start, and the listing once it is loaded.
pub(super) type Code = ((Image, LinkAddress), Option<Listing>);

pub struct State {
    pub(super) settings: Settings,
    pub(super) size: Size,
    pub(super) run: Run,
    pub(super) clock: Clock,
    pub(super) view: View,
    pub(super) pmc: Pmc,
    /// The CPU to return to when merging is turned off.
    pub(super) last_cpu: Option<Cpu>,
    pub(super) narrowing: Narrowing,
    /// The function to whose process the view is about to be narrowed.
    pub(super) owner_of: Option<Label>,
    pub(super) search: String,
    pub(super) order: Order,
    pub(super) group_by: Option<GroupBy>,
    pub(super) all_events: bool,
    pub(super) inverted: bool,
    pub(super) folds_idle: bool,
    pub(super) toggled: Vec<PathId>,
    pub(super) zooms: Vec<PathId>,
    pub(super) first_cpu_column: usize,
    pub(super) opened: Vec<(Opened, Cursor)>,
    pub(super) cursors: [Cursor; View::ALL.len()],
    pub(super) code: Option<Code>,
    pub(super) prompt: Prompt,
    /// How far the help is scrolled, while it is open.
    pub(super) help: Option<usize>,
    pub(super) message: Option<String>,
    pub(super) health: Health,
    pub(super) download: Option<Text>,
    /// The intervals at which a drag along the timeline began.
    pub(super) drag_anchor: Option<std::ops::RangeInclusive<u64>>,
    pub(super) knows_events: bool,
    pub(super) shows_cut_notice: bool,
    /// Those that `!` has listed.
    pub(super) read_notices: Vec<Notice>,
    /// Whether the notices are open in the place of the help.
    pub(super) lists_notices: bool,
    /// Those that have been gone to, the largest first.
    pub(super) spikes: Vec<Spike>,
    pub(super) wants_spike: bool,
    /// Those that change as the run goes on, so that a pause must hold them.
    pub(super) notices_before_pause: Vec<Notice>,
    /// Drawn for a pipe: every column, and nothing that only a key would explain.
    pub(super) is_plain: bool,
}

impl State {
    pub fn new(settings: Settings, run: Run, size: Size) -> Self {
        Self {
            clock: Clock::new(settings.accumulate || run == Run::Replay),
            settings,
            size,
            run,
            view: View::Callgraph,
            pmc: Pmc::merged(EventId::at(0)),
            last_cpu: None,
            narrowing: Narrowing::default(),
            owner_of: None,
            search: String::new(),
            order: Order::Own,
            group_by: None,
            all_events: false,
            inverted: false,
            folds_idle: true,
            toggled: Vec::new(),
            zooms: Vec::new(),
            first_cpu_column: 0,
            opened: Vec::new(),
            cursors: Default::default(),
            code: None,
            prompt: Prompt::None,
            help: None,
            message: None,
            health: Health::default(),
            download: None,
            drag_anchor: None,
            knows_events: false,
            shows_cut_notice: false,
            read_notices: Vec::new(),
            lists_notices: false,
            spikes: Vec::new(),
            wants_spike: false,
            notices_before_pause: Vec::new(),
            is_plain: false,
        }
    }

    pub fn plain(settings: Settings, run: Run) -> Self {
        Self { is_plain: true, ..Self::new(settings, run, Size::new(1024, 256)) }
    }

    pub fn query(&self) -> Query {
        let inverted = self.inverted;
        let processes = |threads_of, list| Question::Processes { order: self.order, threads_of, list };
        let question = match (self.opened.last(), self.view) {
            (Some((Opened::Neighbours(label), _)), _) => Question::Neighbours(label.clone()),
            (Some((Opened::Annotation(label), _)), _) => Question::Annotation(label.clone()),
            (Some((Opened::Threads(owner), _)), _) => processes(Some(owner.clone()), ProcessList::All),
            (Some((Opened::Members(group), _)), _) => processes(None, ProcessList::MembersOf(group.clone())),
            (None, View::Callgraph) => Question::Functions { order: self.order, all_events: self.all_events },
            (None, View::Calltree) => Question::Calltree {
                inverted,
                skip_links: self.settings.skip_links,
                toggled: self.toggled.clone(),
            },
            (None, View::Processes) => {
                processes(None, self.group_by.map_or(ProcessList::All, ProcessList::Grouped))
            }
            (None, View::Flame) => {
                Question::Flame { inverted, zoom: self.zooms.last().copied(), columns: self.size.width }
            }
            (None, View::Cpus) => Question::Cpus,
        };
        Query {
            span: self.clock.span(),
            pmc: self.pmc,
            narrowing: self.narrowing.clone(),
            naming: self.settings.naming,
            threshold: self.settings.threshold,
            search: self.search.clone(),
            with_baseline: self.settings.baseline,
            folds_idle: self.folds_idle,
            question,
            owner_of: self.owner_of.clone(),
            seen_spikes: self
                .wants_spike
                .then(|| self.spikes.iter().map(|spike| spike.intervals.clone()).collect()),
            bars: super::timeline::bars(self.size.width),
            frozen_at: self.clock.paused_at.filter(|_| self.run != Run::Replay),
        }
    }

    /// Chooses the first PMC and view, once it is known what was measured.
    pub fn learn_events(&mut self, about: &About) {
        if about.events.is_empty() || std::mem::replace(&mut self.knows_events, true) {
            return;
        }
        let (wanted, mut sampled) =
            (&self.settings.events, about.events().filter(|(_, event)| event.is_sampled()));
        let kept =
            sampled.clone().find(|(_, event)| wanted.iter().any(|name| Filter::is_called(event, name)));
        match kept.or_else(|| sampled.next()) {
            Some((event, _)) => self.pmc.event = event,
            None => self.view = View::Processes,
        }
        if about.events.iter().any(|event| event.topdown.is_some()) {
            self.view = View::Processes;
        }
        self.pmc.cpu = about.event(self.pmc.event).cpus.first().copied().filter(|_| !self.settings.merge);
    }

    /// For two states that print to one stream.
    pub fn skip_notices_of(&mut self, other: &Self) {
        self.read_notices.clone_from(&other.read_notices);
    }

    pub fn is_paused(&self) -> bool {
        self.clock.paused_at.is_some()
    }

    pub fn looks_back(&self) -> bool {
        self.is_paused() || self.clock.range.is_some()
    }

    pub fn is_playing(&self) -> bool {
        self.clock.playing
    }

    /// Whether what is shown depends on source lines.
    pub fn shows_lines(&self) -> bool {
        self.settings.naming.inline || matches!(self.opened.last(), Some((Opened::Annotation(_), _)))
    }

    pub(super) fn cursor(&self) -> &Cursor {
        self.opened.last().map_or(&self.cursors[self.view as usize], |(_, cursor)| cursor)
    }

    pub(super) fn cursor_mut(&mut self) -> &mut Cursor {
        self.opened.last_mut().map_or(&mut self.cursors[self.view as usize], |(_, cursor)| cursor)
    }

    pub(super) fn event<'a>(&self, answer: &'a Answer) -> Option<&'a Event> {
        answer.about.events.get(self.pmc.event.index())
    }
}
