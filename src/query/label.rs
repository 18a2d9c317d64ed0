//! What a frame is called. Names are joined to locations only here, as late as can be.

use crate::model::*;
use std::ops::Range;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Naming {
    pub inline: bool,
    pub leaves: Leaves,
}

/// How finely the sampled frame is told apart.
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
    /// Tells apart functions of one name, such as overloads.
    pub start: Option<u64>,
    identity: u64,
}

impl Label {
    pub const UNKNOWN: &str = "[unknown]";

    /// What stays the same when a program is rebuilt.
    pub fn names(&self) -> (&Text, &Text, bool) {
        (&self.image, &self.name, self.inlined)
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
            start: None,
            // A JIT compiles a function again and again, in every process that runs it.
            identity: if image.kind == ImageKind::Native { image.identity } else { 0 },
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    Nameless(ImageId),
    Function(FunctionId),
    Inlined(ImageId, TextId),
    Address(LocationId),
}

/// Numbers the labels of locations as they are met.
pub struct Labeller<'a> {
    tables: &'a Tables,
    naming: Naming,
    labels: Table<LabelId, Label>,
    by_subject: HashMap<Subject, LabelId>,
    blanks: HashMap<ImageId, Label>,
    /// For each location, its part of `frames`; empty until it is met.
    by_location: Vec<Range<u32>>,
    frames: Vec<LabelId>,
}

impl<'a> Labeller<'a> {
    pub fn new(tables: &'a Tables, naming: Naming) -> Self {
        let by_location = vec![0..0; tables.locations.len()];
        Self {
            tables,
            naming,
            labels: Table::default(),
            by_subject: HashMap::default(),
            blanks: HashMap::default(),
            by_location,
            frames: Vec::new(),
        }
    }

    /// The function at a location, then the calls inlined there, outermost first.
    pub fn frames(&mut self, location: LocationId) -> &[LabelId] {
        if self.by_location[location.index()].is_empty() {
            let (start, image) = (self.frames.len() as u32, self.tables.locations[location].image);
            let function =
                self.tables.function_at(location).map_or(Subject::Nameless(image), Subject::Function);
            let lines = if self.naming.inline { self.tables.lines_at(location) } else { &[] };
            let inlined =
                lines.iter().rev().skip(1).filter_map(|line| Some(Subject::Inlined(image, line.function?)));
            for subject in [function].into_iter().chain(inlined) {
                let id = self.id(subject);
                self.frames.push(id);
            }
            self.by_location[location.index()] = start..self.frames.len() as u32;
        }
        let Range { start, end } = self.by_location[location.index()];
        &self.frames[start as usize..end as usize]
    }

    /// What a sample at the location is charged to.
    pub fn leaf(&mut self, location: LocationId) -> LabelId {
        if self.naming.leaves == Leaves::Functions || self.tables.image_at(location).kind == ImageKind::Marker
        {
            return self.innermost(location);
        }
        self.id(Subject::Address(location))
    }

    fn innermost(&mut self, location: LocationId) -> LabelId {
        *self.frames(location).last().expect("a location has a frame")
    }

    fn id(&mut self, subject: Subject) -> LabelId {
        if let Some(&id) = self.by_subject.get(&subject) {
            return id;
        }
        let label = self.label(subject);
        *self.by_subject.entry(subject).or_insert(self.labels.intern(label))
    }

    fn blank(&mut self, id: ImageId) -> Label {
        let image = &self.tables.images[id];
        self.blanks.entry(id).or_insert_with(|| Label::of_image(image, image.name().into())).clone()
    }

    fn label(&mut self, subject: Subject) -> Label {
        match subject {
            Subject::Nameless(image) => self.blank(image),
            Subject::Inlined(image, name) => {
                Label { name: self.tables.texts[name].clone(), inlined: true, ..self.blank(image) }
            }
            Subject::Function(function) => {
                let Function { image, start, name, .. } = &self.tables.functions[function];
                let blank = self.blank(*image);
                let name = name.clone().unwrap_or_else(|| format!("{}+{start:#x}", blank.image).into());
                Label { name, start: (blank.kind == ImageKind::Native).then_some(*start), ..blank }
            }
            Subject::Address(location) => {
                let address = self.tables.address_of(location);
                let function =
                    self.tables.function_at(location).map(|function| &self.tables.functions[function]);
                let blank = self.blank(self.tables.locations[location].image);
                let name = match (self.naming.leaves, function) {
                    (Leaves::Offsets, Some(Function { name: Some(name), start, .. })) => {
                        format!("{name}+{:#x}", address.wrapping_sub(*start))
                    }
                    (Leaves::Offsets, _) if blank.kind == ImageKind::Native => {
                        format!("{}+{address:#x}", blank.image)
                    }
                    _ => format!("{address:#x}"),
                };
                Label { name: name.into(), start: Some(address), ..blank }
            }
        }
    }

    pub fn labels(&self) -> &Table<LabelId, Label> {
        &self.labels
    }

    pub fn into_labels(self) -> Table<LabelId, Label> {
        self.labels
    }
}
