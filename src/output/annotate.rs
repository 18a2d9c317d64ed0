//! pmcstat's `-m` and `-a`: every sample in order, at the addresses that `objdump` shows.

use super::{frame_lines, word};
use crate::model::*;
use crate::query::{Labeller, Naming};
use std::io::{self, Write};

/// The stack of each sample. They wait for the end, since names may come after them.
#[derive(Default)]
pub struct Sequence {
    stacks: Vec<StackId>,
}

impl Sequence {
    /// The id must stay good in the tables that the sequence is written with.
    pub fn push(&mut self, stack: StackId) {
        self.stacks.push(stack);
    }

    /// A line for each sample in a known function: its address, and the function's name and bounds.
    pub fn write_addresses(&self, tables: &Tables, out: &mut dyn Write) -> io::Result<()> {
        let mut labeller = Labeller::new(tables, Naming::default());
        for &stack in &self.stacks {
            let location = tables.leaf(stack, true);
            let Some(function) = tables.function_at(location) else { continue };
            let (Function { start, size, .. }, label) =
                (&tables.functions[function], labeller.leaf(location));
            let (address, name) = (tables.address_of(location), word(&labeller.labels()[label].name));
            writeln!(out, "{address:#x} {name} {start:#x} {:#x}", start.end_of(*size))?;
        }
        Ok(())
    }

    /// A line for each frame, innermost first, and `--` after each sample.
    pub fn write_frames(&self, tables: &Tables, naming: Naming, out: &mut dyn Write) -> io::Result<()> {
        let mut labeller = Labeller::new(tables, naming);
        let mut texts = HashMap::default();
        for &stack in &self.stacks {
            for location in tables.shown(stack, true) {
                let text = texts.entry(location).or_insert_with(|| lines_of(location, tables, &mut labeller));
                out.write_all(text.as_bytes())?;
            }
            writeln!(out, "--")?;
        }
        Ok(())
    }
}

fn lines_of(location: LocationId, tables: &Tables, labeller: &mut Labeller) -> String {
    let frames: Vec<_> =
        labeller.frames(location).iter().copied().zip(frame_lines(tables, location)).collect();
    let line = |(label, source): (LabelId, Option<&SourceLine>)| {
        let name = match &*labeller.labels()[label].name {
            crate::query::Label::UNKNOWN => "<unknown>".to_owned(),
            name => word(name),
        };
        let place = source.and_then(|source| Some((&*tables.texts[source.file?], source.line)));
        let (file, line) = place.unwrap_or(("??", 0));
        format!("{:#x} {name} {file}:{line}\n", tables.address_of(location))
    };
    frames.into_iter().rev().map(line).collect()
}
