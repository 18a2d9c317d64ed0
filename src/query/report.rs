//! Cost, grouped by any of the keys of `pmctop report`.

use super::{
    Cuts, Data, GroupBy, ImageNames, Label, Labeller, Naming, inclusive::Totals, lookup::Symbol,
    waits::charged_location,
};
use crate::model::*;
use crate::profile::{Cell, Cost, SampleQuality};
use indexmap::IndexSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Key {
    Symbol,
    Image,
    Comm,
    Pid,
    Tid,
    Cpu,
    Address,
    Line,
    State,
    Reason,
    Path,
    Build,
    Cmdline,
    Cgroup,
    Container,
}

impl Key {
    pub fn name(self) -> String {
        word(self)
    }

    /// Whether it differs between the frames of one sample.
    fn is_of_frame(self) -> bool {
        matches!(self, Self::Symbol | Self::Image | Self::Path | Self::Build | Self::Address | Self::Line)
    }

    fn value(
        self,
        &Place { cell, location, label, line }: &Place,
        tables: &Tables,
        images: &ImageNames,
    ) -> Value {
        let number = |known: Option<i32>| known.map_or(Value::Unknown, Value::Number);
        let state = || ThreadState::of_stack(cell.stack, tables);
        let process = tables.process_of(cell.thread);
        let text = |text: Option<&str>| text.map_or(Value::Unknown, |text| Value::Text(text.into()));
        match self {
            Self::Symbol => Value::Text(label.name.clone()),
            Self::Image => Value::Text(images.of_label(label).clone()),
            Self::Path => Value::Text(label.path.clone()),
            Self::Build => tables
                .image_at(location)
                .build_id
                .as_ref()
                .map_or(Value::Unknown, |id| Value::Text(id.to_string().into())),
            Self::Comm => Value::Text(tables.threads[cell.thread].name.clone()),
            Self::Pid => number(process.pid.known()),
            Self::Cmdline => text(tables.cmdline_of(process).map(|line| &**line)),
            Self::Cgroup => text(process.cgroup.as_deref()),
            Self::Container => text(process.cgroup.as_ref().map(|_| GroupBy::Container.name_of(process))),
            Self::Tid => number(tables.threads[cell.thread].tid.known()),
            Self::Cpu => number(cell.cpu.known()),
            Self::State => Value::Text(word(state().kind()).into()),
            Self::Reason => {
                state().reason().map_or(Value::Unknown, |reason| Value::Text(word(reason).into()))
            }
            Self::Address => Value::Address(tables.address_of(location)),
            Self::Line => match line {
                Some(&SourceLine { file: Some(file), line: line @ 1.., .. }) => {
                    Value::Text(format!("{}:{line}", tables.texts[file]).into())
                }
                _ => Value::Unknown,
            },
        }
    }
}

pub fn word(value: impl std::fmt::Debug) -> String {
    format!("{value:?}").to_lowercase()
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    Text(Text),
    Number(i32),
    Address(LinkAddress),
    Unknown,
}

/// One frame of a sample.
struct Place<'a> {
    cell: &'a Cell,
    location: LocationId,
    label: &'a Label,
    line: Option<&'a SourceLine>,
}

/// Which frames of a stack get a row.
#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    Own,
    Inclusive,
    Callers(Symbol),
    Callees(Symbol),
}

/// In a list of callers or callees, the costs are the callee's in those calls.
#[derive(Default)]
pub struct ReportRow {
    pub values: Vec<Value>,
    pub own: Cost,
    /// The same as `own` if the scope is that.
    pub total: Cost,
}

pub struct EventReport<'a> {
    pub event: &'a Event,
    pub total: Cost,
    pub cuts: Cuts,
    /// Samples whose function has no name.
    pub unresolved: u64,
    pub quality: SampleQuality,
    /// Largest first.
    pub rows: Vec<ReportRow>,
    /// The costs of the function whose callers or callees the rows are.
    pub function: ReportRow,
}

#[derive(Clone, Copy)]
struct Level {
    label: LabelId,
    /// The number of its values for the keys of frames.
    part: usize,
}

/// Numbers the two parts of a row's values: that of the sample, and that of the frame.
struct Grouper<'a> {
    tables: &'a Tables,
    keys: &'a [Key],
    images: ImageNames,
    labeller: Labeller<'a>,
    groups: IndexSet<Vec<Value>>,
    group_of: HashMap<(Cpu, ThreadId, ThreadState), usize>,
    parts: IndexSet<(Vec<Value>, Option<LabelId>)>,
    /// By location, innermost first; empty until it is met.
    levels: Vec<Vec<Level>>,
}

impl<'a> Grouper<'a> {
    fn new(tables: &'a Tables, keys: &'a [Key], images: ImageNames, naming: Naming) -> Self {
        let (labeller, levels) = (Labeller::new(tables, naming), vec![Vec::new(); tables.locations.len()]);
        let (groups, group_of, parts) = Default::default();
        Self { tables, keys, images, labeller, groups, group_of, parts, levels }
    }

    fn values(&self, of_frame: bool, place: &Place) -> Vec<Value> {
        let keys = self.keys.iter().filter(|key| key.is_of_frame() == of_frame);
        keys.map(|key| key.value(place, self.tables, &self.images)).collect()
    }

    fn group(&mut self, cell: &Cell, location: LocationId) -> usize {
        let origin = (cell.cpu, cell.thread, ThreadState::of_stack(cell.stack, self.tables));
        if let Some(&group) = self.group_of.get(&origin) {
            return group;
        }
        let leaf = self.labeller.leaf(location);
        let values =
            self.values(false, &Place { cell, location, label: &self.labeller.labels()[leaf], line: None });
        *self.group_of.entry(origin).or_insert(self.groups.insert_full(values).0)
    }

    fn levels(&mut self, cell: &Cell, location: LocationId) -> &[Level] {
        if self.levels[location.index()].is_empty() {
            let lines = self.tables.lines_at(location);
            let is_frame =
                |&(at, line): &(usize, &SourceLine)| line.function.is_some() || at + 1 == lines.len();
            let calls = lines.iter().enumerate().filter(is_frame).skip(1).map(|(_, line)| line);
            let mut lines = lines.first().into_iter().chain(calls);
            for id in self.labeller.frames(location).to_vec().into_iter().rev() {
                let place = Place { cell, location, label: &self.labeller.labels()[id], line: lines.next() };
                // Two functions of one name stay two rows, as on the screen.
                let function =
                    (self.keys.contains(&Key::Symbol) && self.keys.contains(&Key::Image)).then_some(id);
                let (part, _) = self.parts.insert_full((self.values(true, &place), function));
                self.levels[location.index()].push(Level { label: id, part });
            }
        }
        &self.levels[location.index()]
    }

    /// Fills in a stack's levels, innermost first, and returns which of them has the self cost.
    fn unfold(&mut self, cell: &Cell, charged: LocationId, levels: &mut Vec<Level>) -> usize {
        levels.clear();
        let mut own = None;
        for location in self.labeller.shown(cell.stack) {
            own = own.or((location == charged).then_some(levels.len()));
            levels.extend(self.levels(cell, location));
        }
        own.unwrap_or(0)
    }

    /// A marker, such as that of a cut, has a name but no image, address or line.
    fn has_row(&self, level: &Level) -> bool {
        self.keys.contains(&Key::Symbol) || self.labeller.labels()[level.label].kind != ImageKind::Marker
    }

    fn row(&self, (group, part): (usize, usize)) -> Vec<Value> {
        let mut halves = [self.groups[group].iter(), self.parts[part].0.iter()];
        self.keys.iter().filter_map(|key| halves[usize::from(key.is_of_frame())].next()).cloned().collect()
    }
}

/// A table for each sampled event that is `wanted`.
pub fn report<'a>(
    data: Data<'a>,
    keys: &[Key],
    scope: &Scope,
    (naming, images): (Naming, ImageNames),
    wanted: impl Fn(&Event) -> bool,
) -> Vec<EventReport<'a>> {
    let tables = data.tables();
    let (mut grouper, mut levels) = (Grouper::new(tables, keys, images, naming), Vec::new());
    let mut cut_of: Vec<Option<Cut>> = Vec::with_capacity(tables.stacks.len());
    for (_, frame) in tables.stacks.iter() {
        cut_of.push(
            frame.caller.map_or_else(|| Cut::at(frame.location, tables), |caller| cut_of[caller.index()]),
        );
    }
    let of_event = |(id, event): (EventId, &'a Event)| {
        let (mut owns, mut totals) = (HashMap::<_, Cost>::default(), Totals::default());
        let (mut total, mut cuts, mut unresolved) = (Cost::default(), Cuts::default(), 0);
        let mut function = ReportRow::default();
        for (cell, cost) in data.cells().filter(|(cell, _)| cell.event == id) {
            let charged = charged_location(cell.stack, tables, &mut grouper.labeller);
            total += cost;
            cuts.add(cut_of[cell.stack.index()], cost.samples);
            unresolved += if grouper.labeller.is_nameless(charged) { cost.samples } else { 0 };
            let group = grouper.group(cell, charged);
            let own_part = match scope {
                Scope::Own => Some(grouper.levels(cell, charged)[0].part),
                Scope::Inclusive => {
                    let own = grouper.unfold(cell, charged, &mut levels);
                    let with_rows =
                        levels.iter().filter(|level| grouper.has_row(level)).chain([&levels[own]]);
                    totals.add_stack(group, with_rows.map(|level| level.part), cost);
                    Some(levels[own].part)
                }
                Scope::Callers(symbol) | Scope::Callees(symbol) => {
                    let own = grouper.unfold(cell, charged, &mut levels);
                    let is_it = |level: &Level| symbol.names(&grouper.labeller.labels()[level.label]);
                    function.own += if is_it(&levels[own]) { cost } else { Cost::default() };
                    function.total += if levels.iter().any(is_it) { cost } else { Cost::default() };
                    let other_end = |callee: usize| {
                        let (callee, caller) = (levels.get(callee)?, levels.get(callee + 1)?);
                        let wants_callers = matches!(scope, Scope::Callers(_));
                        let (near, far) = if wants_callers { (callee, caller) } else { (caller, callee) };
                        is_it(near).then_some(far.part)
                    };
                    totals.add_stack(group, (0..levels.len()).filter_map(other_end), cost);
                    other_end(own)
                }
            };
            own_part.into_iter().for_each(|part| *owns.entry((group, part)).or_default() += cost);
        }
        let row = |(&key, &total)| ReportRow {
            values: grouper.row(key),
            own: owns.get(&key).copied().unwrap_or_default(),
            total,
        };
        let mut rows: Vec<_> =
            if *scope == Scope::Own { &owns } else { &totals.sums }.iter().map(row).collect();
        // Of equal totals, the caller comes first, as on the screen.
        rows.sort_by(|a, b| (b.total, a.own, &a.values).cmp(&(a.total, b.own, &b.values)));
        let quality = data.tally.counters.quality_of(id, None);
        EventReport { event, total, cuts, unresolved, quality, rows, function }
    };
    data.profile
        .about()
        .events()
        .filter(|(_, event)| event.is_sampled() && wanted(event))
        .map(of_event)
        .collect()
}
