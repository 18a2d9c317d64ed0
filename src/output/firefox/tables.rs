//! The functions, frames and stacks of one thread, as the format numbers them.

use crate::model::*;
use crate::output::{frame_lines, name_or_image};
use crate::query::{Label, Labeller};
use indexmap::{IndexMap, IndexSet};

/// The values are positions in the profile's list of categories.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Category {
    User = 1,
    Kernel,
    Jit,
}

impl Category {
    /// Names and colours. The viewer needs a grey one, which it takes for the default.
    pub const ALL: [(&str, &str); 4] =
        [("Other", "grey"), ("User", "yellow"), ("Kernel", "orange"), ("JIT", "green")];

    fn of(label: &Label) -> Self {
        match (label.mode, label.kind) {
            (Mode::Kernel, _) => Self::Kernel,
            (_, ImageKind::Jit | ImageKind::Interpreted) => Self::Jit,
            _ => Self::User,
        }
    }
}

/// Its name and file are positions among the strings.
pub struct FunctionRow {
    pub name: u32,
    pub file: Option<u32>,
}

#[derive(PartialEq, Eq, Hash)]
pub struct FrameRow {
    pub function: u32,
    pub line: Option<u32>,
    pub category: Category,
}

#[derive(PartialEq, Eq, Hash)]
pub struct StackRow {
    pub prefix: Option<u32>,
    pub frame: u32,
}

#[derive(Default)]
pub struct ThreadTables {
    pub strings: IndexSet<Text>,
    pub functions: IndexMap<LabelId, FunctionRow>,
    pub frames: IndexSet<FrameRow>,
    pub stacks: IndexSet<StackRow, foldhash::fast::RandomState>,
    frames_at: HashMap<LocationId, Vec<u32>>,
    row_of: HashMap<StackId, u32>,
}

impl ThreadTables {
    pub fn add(&mut self, stack: StackId, tables: &Tables, labeller: &mut Labeller) {
        let callers = std::iter::successors(Some(stack), |&id| tables.stacks[id].caller);
        let missing: Vec<_> = callers.take_while(|id| !self.row_of.contains_key(id)).collect();
        for id in missing.into_iter().rev() {
            let Frame { caller, location } = tables.stacks[id];
            let mut prefix = caller.map(|caller| self.row_of(caller));
            let is_shown = prefix.is_none() || labeller.is_shown(location);
            if is_shown {
                self.add_frames(location, tables, labeller);
                for &frame in &self.frames_at[&location] {
                    prefix = Some(self.stacks.insert_full(StackRow { prefix, frame }).0 as u32);
                }
            }
            self.row_of.insert(id, prefix.expect("a location has a frame"));
        }
    }

    /// Of a stack that has been added.
    pub fn row_of(&self, stack: StackId) -> u32 {
        self.row_of[&stack]
    }

    fn add_frames(&mut self, location: LocationId, tables: &Tables, labeller: &mut Labeller) {
        let Self { strings, functions, frames, frames_at, .. } = self;
        let mut string = |text: Text| strings.insert_full(text).0 as u32;
        frames_at.entry(location).or_insert_with(|| {
            let labels = labeller.frames(location).to_vec();
            let frame = |(id, source): (LabelId, Option<&SourceLine>)| {
                let (label, entry) = (&labeller.labels()[id], functions.entry(id));
                let function = entry.index() as u32;
                let row =
                    entry.or_insert_with(|| FunctionRow { name: string(name_or_image(label)), file: None });
                let file =
                    source.and_then(|source| source.file).map(|file| string(tables.texts[file].clone()));
                row.file = row.file.or(file);
                // A line of another file would be shown against the wrong text.
                let line = source.map(|source| source.line).filter(|&line| line > 0 && row.file == file);
                frames.insert_full(FrameRow { function, line, category: Category::of(label) }).0 as u32
            };
            labels.into_iter().zip(frame_lines(tables, location)).map(frame).collect()
        });
    }
}
