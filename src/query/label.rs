//! What a frame is called. Names are joined to locations only here, as late as can be.

use crate::model::*;
use std::ops::Range;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Naming {
    pub inline: bool,
    /// Whether a runtime is shown by its native frames, and not by those of the program that it runs.
    pub native: bool,
    pub leaves: Leaves,
}

/// How finely the sampled frame is distinguished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Leaves {
    #[default]
    Functions,
    Offsets,
    Addresses,
}

/// A row's subject. It holds no id, so it means the same from one query to the next.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label {
    pub name: Text,
    /// The image's base name.
    pub image: Text,
    pub path: Text,
    pub kind: ImageKind,
    pub mode: Mode,
    pub inlined: bool,
    /// Whether it is of code, and no symbol names that.
    pub is_nameless: bool,
    /// Distinguishes functions of one name, such as overloads.
    pub start: Option<LinkAddress>,
    pub(super) identity: u64,
}

impl Label {
    pub const UNKNOWN: &str = "[unknown]";

    /// What stays the same when a program is rebuilt.
    pub fn names(&self) -> (&Text, &Text, bool) {
        (&self.image, &self.name, self.inlined)
    }

    pub fn state(&self) -> StateKind {
        ThreadState::of_frame(self.kind, &self.name).kind()
    }

    pub fn is_cut(&self) -> bool {
        self.kind == ImageKind::Marker && &*self.name == Image::CUT
    }

    pub(super) fn is_of(&self, image: &Image) -> bool {
        (&self.path, self.kind) == (&image.path, image.kind)
            && (self.kind != ImageKind::Native || self.identity == image.identity)
    }

    pub(super) fn root() -> Self {
        Self::of_image(&Image::marker("all"), Text::default())
    }

    fn of_image(image: &Image, base_name: Text) -> Self {
        let is_marker = image.kind == ImageKind::Marker;
        Self {
            name: if is_marker { image.path.clone() } else { Self::UNKNOWN.into() },
            image: if is_marker { Text::default() } else { base_name },
            path: if is_marker { Text::default() } else { image.path.clone() },
            kind: image.kind,
            mode: image.mode,
            inlined: false,
            is_nameless: !is_marker,
            start: None,
            // A JIT compiles a function again and again, in every process that runs it.
            identity: if image.kind == ImageKind::Native { image.identity } else { 0 },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Subject {
    Nameless(ImageId),
    Function(FunctionId),
    Inlined(ImageId, TextId),
    Address(LocationId),
}

/// What a labeller has worked out. It holds while the tables only grow.
#[derive(Clone, Debug, Default)]
pub struct Known {
    naming: Naming,
    pub(super) labels: Table<LabelId, Label>,
    by_subject: HashMap<Subject, LabelId>,
    blanks: HashMap<ImageId, Label>,
    /// For each location, its part of `frames`; empty until it is met.
    by_location: Vec<Range<u32>>,
    frames: Vec<LabelId>,
    /// How much there was in the tables' lists of what was named, and of what got lines.
    named: usize,
    lined: usize,
}

impl Known {
    pub(super) fn new(naming: Naming) -> Self {
        Self { naming, ..Self::default() }
    }

    pub(super) fn bytes(&self) -> usize {
        self.labels.bytes(0)
            + map_bytes(&self.by_subject)
            + size_of_val(&self.by_location[..])
            + size_of_val(&self.frames[..])
    }

    /// Whether a location was labelled before it got its name.
    pub(super) fn is_outdated(&self, tables: &Tables) -> bool {
        let lined = if self.naming.inline { &tables.lined[self.lined..] } else { &[] };
        let is_met = |id: &LocationId| self.by_location.get(id.index()).is_some_and(|part| !part.is_empty());
        tables.named[self.named..].iter().chain(lined).any(is_met)
    }
}

/// Numbers the labels of locations as they are met.
pub struct Labeller<'a> {
    tables: &'a Tables,
    known: Known,
}

impl<'a> Labeller<'a> {
    pub fn new(tables: &'a Tables, naming: Naming) -> Self {
        Self::resume(tables, Known::new(naming))
    }

    pub(super) fn resume(tables: &'a Tables, mut known: Known) -> Self {
        known.by_location.resize(tables.locations.len(), 0..0);
        (known.named, known.lined) = (tables.named.len(), tables.lined.len());
        Self { tables, known }
    }

    /// The function at a location, then the calls inlined there, outermost first.
    pub fn frames(&mut self, location: LocationId) -> &[LabelId] {
        if self.known.by_location[location.index()].is_empty() {
            let (start, image) = (self.known.frames.len() as u32, self.tables.locations[location].image);
            let function =
                self.tables.function_at(location).map_or(Subject::Nameless(image), Subject::Function);
            let lines = if self.known.naming.inline { self.tables.lines_at(location) } else { &[] };
            let inlined =
                lines.iter().rev().skip(1).filter_map(|line| Some(Subject::Inlined(image, line.function?)));
            for subject in [function].into_iter().chain(inlined) {
                let id = self.id(subject);
                self.known.frames.push(id);
            }
            self.known.by_location[location.index()] = start..self.known.frames.len() as u32;
        }
        let Range { start, end } = self.known.by_location[location.index()];
        &self.known.frames[start as usize..end as usize]
    }

    pub fn is_shown(&self, location: LocationId) -> bool {
        self.tables.is_shown(location, self.known.naming.native)
    }

    pub fn shown_part(&self, stack: StackId) -> StackId {
        self.tables.shown_part(stack, self.known.naming.native)
    }

    /// Innermost first.
    pub fn shown(&self, stack: StackId) -> impl Iterator<Item = LocationId> + use<'a> {
        self.tables.shown(stack, self.known.naming.native)
    }

    /// What a sample at the location is charged to.
    pub fn leaf(&mut self, location: LocationId) -> LabelId {
        if self.known.naming.leaves == Leaves::Functions
            || self.tables.image_at(location).kind == ImageKind::Marker
        {
            return self.innermost(location);
        }
        self.id(Subject::Address(location))
    }

    pub fn is_nameless(&mut self, location: LocationId) -> bool {
        let id = self.innermost(location);
        self.known.labels[id].is_nameless
    }

    fn innermost(&mut self, location: LocationId) -> LabelId {
        *self.frames(location).last().expect("a location has a frame")
    }

    fn id(&mut self, subject: Subject) -> LabelId {
        if let Some(&id) = self.known.by_subject.get(&subject) {
            return id;
        }
        let label = self.label(subject);
        *self.known.by_subject.entry(subject).or_insert(self.known.labels.intern(label))
    }

    fn blank(&mut self, id: ImageId) -> Label {
        let image = &self.tables.images[id];
        self.known.blanks.entry(id).or_insert_with(|| Label::of_image(image, image.name().into())).clone()
    }

    fn label(&mut self, subject: Subject) -> Label {
        match subject {
            Subject::Nameless(image) => self.blank(image),
            Subject::Inlined(image, name) => Label {
                name: self.tables.texts[name].clone(),
                inlined: true,
                is_nameless: false,
                ..self.blank(image)
            },
            Subject::Function(function) => {
                let Function { image, start, name, .. } = &self.tables.functions[function];
                let blank = self.blank(*image);
                let is_nameless = name.is_none();
                let name = name.clone().unwrap_or_else(|| format!("{}+{start:#x}", blank.image).into());
                let is_lasting = matches!(blank.kind, ImageKind::Native | ImageKind::Interpreted);
                Label { name, is_nameless, start: is_lasting.then_some(*start), ..blank }
            }
            Subject::Address(location) => {
                let address = self.tables.address_of(location);
                let function =
                    self.tables.function_at(location).map(|function| &self.tables.functions[function]);
                let blank = self.blank(self.tables.locations[location].image);
                let name = match (self.known.naming.leaves, function) {
                    (_, None) if blank.kind == ImageKind::Interpreted => return blank,
                    (_, Some(Function { name: Some(name), .. })) if blank.kind == ImageKind::Interpreted => {
                        format!("{name}:{}", address.0 % (1 << LINE_BITS))
                    }
                    (Leaves::Offsets, Some(Function { name: Some(name), start, .. })) => {
                        format!("{name}+{:#x}", address.bytes_from(*start))
                    }
                    (Leaves::Offsets, _) if blank.kind == ImageKind::Native => {
                        format!("{}+{address:#x}", blank.image)
                    }
                    _ => format!("{address:#x}"),
                };
                let is_nameless = function.is_none_or(|function| function.name.is_none());
                Label { name: name.into(), is_nameless, start: Some(address), ..blank }
            }
        }
    }

    pub fn labels(&self) -> &Table<LabelId, Label> {
        &self.known.labels
    }

    pub(super) fn into_known(self) -> Known {
        self.known
    }
}
