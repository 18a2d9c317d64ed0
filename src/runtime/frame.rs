//! A frame in a program's own language, and the location that it is given.

use crate::model::*;
use std::{
    cell::{Cell, RefCell},
    hash::BuildHasher,
    rc::Rc,
};

const LINES: u64 = 1 << LINE_BITS;

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct SourceFunction {
    pub name: Text,
    pub file: Option<Text>,
    /// 0 where it is not known.
    pub first_line: u32,
}

pub struct RuntimeFrame {
    image: &'static str,
    /// Each function with its line. Those that were inlined come first. Empty if the frame cannot be read.
    levels: Vec<(Rc<SourceFunction>, u32)>,
    location: Cell<PerSegment<Option<LocationId>>>,
}

impl PartialEq for RuntimeFrame {
    fn eq(&self, other: &Self) -> bool {
        self.levels == other.levels
    }
}

/// The frames that have been made for one piece of code, so that each finds its location once.
#[derive(Default)]
pub(super) struct FrameTable(RefCell<HashMap<usize, Rc<RuntimeFrame>>>);

impl FrameTable {
    pub fn get(
        &self,
        image: &'static str,
        key: usize,
        levels: impl FnOnce() -> Vec<(Rc<SourceFunction>, u32)>,
    ) -> Rc<RuntimeFrame> {
        self.0.borrow_mut().entry(key).or_insert_with(|| RuntimeFrame::new(image, levels())).clone()
    }
}

/// It follows from the rest of its owner.
impl PartialEq for FrameTable {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// A frame of a stack that has a runtime in it.
#[derive(Clone)]
pub enum MergedFrame {
    Native(Site<Address>),
    /// Native code of the runtime's own.
    Replaced(Site<Address>),
    Runtime(Rc<RuntimeFrame>),
}

/// A function is the same one in every process and recording, wherever the runtime keeps it.
fn hash(value: impl std::hash::Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

impl RuntimeFrame {
    pub(super) fn new(image: &'static str, levels: Vec<(Rc<SourceFunction>, u32)>) -> Rc<Self> {
        Rc::new(Self { image, levels, location: Cell::default() })
    }

    pub(super) fn unknown(image: &'static str) -> Rc<Self> {
        Self::new(image, Vec::new())
    }

    /// Innermost first.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.levels.iter().map(|(function, _)| &*function.name)
    }

    /// `identity` is that of the runtime's binary.
    pub fn locate(&self, identity: u64, out: &mut Emitter) -> LocationId {
        let mut known = self.location.get();
        let location = known.get(out).unwrap_or_else(|| self.define(identity, out));
        *known.get(out) = Some(location);
        self.location.set(known);
        location
    }

    fn define(&self, identity: u64, out: &mut Emitter) -> LocationId {
        let image =
            out.image(&Image { identity, ..Image::named(ImageKind::Interpreted, Mode::User, self.image) });
        let Some(((function, line), inlined)) = self.levels.split_last() else {
            return out.location(Location::at(image, FileOffset(0))).0;
        };
        let base = hash(function) >> 1 & !(LINES - 1);
        let at = |line: u32| base + Some(u64::from(line)).filter(|&line| line < LINES).unwrap_or(0);
        let version = if inlined.is_empty() { 0 } else { hash(inlined) as u32 };
        let (location, is_new) =
            out.location(Location { version, ..Location::at(image, FileOffset(at(*line))) });
        if is_new {
            let (start, name) = (at(function.first_line), Some(function.name.clone()));
            out.name(
                location,
                &Function { image, start: LinkAddress(start), size: base + LINES - start, name },
            );
            let lines = self.levels.iter().map(|(function, line)| SourceLine {
                function: Some(function.name.clone()),
                file: function.file.clone(),
                line: *line,
            });
            out.lines(location, &lines.collect::<Vec<_>>());
        }
        location
    }
}
