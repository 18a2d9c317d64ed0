//! The functions, frames and stacks of one thread, as the format numbers them.

use crate::model::*;
use crate::output::name_or_image;
use crate::query::{Label, Labeller};
use indexmap::IndexSet;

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

#[derive(PartialEq, Eq, Hash)]
pub struct FrameRow {
    pub function: u32,
    pub category: Category,
}

#[derive(PartialEq, Eq, Hash)]
pub struct StackRow {
    pub prefix: Option<u32>,
    pub frame: u32,
}

#[derive(Default)]
pub struct ThreadTables {
    pub functions: IndexSet<Text>,
    pub frames: IndexSet<FrameRow>,
    pub stacks: IndexSet<StackRow, foldhash::fast::RandomState>,
    frame_of: HashMap<LabelId, u32>,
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
            for label in if is_shown { labeller.frames(location).to_vec() } else { Vec::new() } {
                let frame = self.frame(label, &labeller.labels()[label]);
                prefix = Some(self.stacks.insert_full(StackRow { prefix, frame }).0 as u32);
            }
            self.row_of.insert(id, prefix.expect("a location has a frame"));
        }
    }

    /// Of a stack that has been added.
    pub fn row_of(&self, stack: StackId) -> u32 {
        self.row_of[&stack]
    }

    fn frame(&mut self, id: LabelId, label: &Label) -> u32 {
        *self.frame_of.entry(id).or_insert_with(|| {
            let function = self.functions.insert_full(name_or_image(label)).0 as u32;
            self.frames.insert_full(FrameRow { function, category: Category::of(label) }).0 as u32
        })
    }
}
