//! The files of a binary that come from debuginfod. All of this is slow.

use super::debug_file::{has_id, wanted_supplement};
use super::{Binary, Contents, Elf};
use crate::debuginfod::{Debuginfod, Wanted};
use crate::model::{BuildId, Image, ImageKind, Mode};
use std::{fs::File, sync::atomic::Ordering};

/// A file's build id is at its start, so one that was cut short has it too.
pub(super) fn verified(file: File, id: &BuildId, wanted: Wanted) -> Option<Elf> {
    let elf = Elf::parse(Contents::of(file)?).filter(|elf| has_id(elf, id))?;
    let is_there =
        |offset: u64, size: u64| offset.checked_add(size).is_some_and(|end| end <= elf.contents.size());
    let is_whole = match wanted {
        Wanted::DebugFile => {
            let is_of_use =
                elf.has_dwarf() || [".symtab", ".debug_str"].iter().any(|name| elf.section(name).is_some());
            is_of_use
                && elf
                    .sections
                    .iter()
                    .all(|section| !section.has_bytes || is_there(section.offset, section.size))
        }
        _ => elf.loads.iter().all(|load| is_there(load.offset.0, load.size)),
    };
    is_whole.then_some(elf)
}

fn debug_file(id: &BuildId, owner: &str) -> Option<Elf> {
    Debuginfod::get()?.fetch(id, Wanted::DebugFile, owner, |file| verified(file, id, Wanted::DebugFile))
}

/// The id by which an image's files can be asked for. The kernel's are huge, and kallsyms has its names.
pub fn fetchable(image: &Image) -> Option<&BuildId> {
    let is_file = (image.kind, image.mode) == (ImageKind::Native, Mode::User) && image.path.starts_with('/');
    image.build_id.as_ref().filter(|_| is_file && Debuginfod::get().is_some())
}

/// For a recording whose binary is not on this machine.
pub fn executable(id: &BuildId, name: &str) -> Option<File> {
    let is_it = |file: File| verified(file.try_clone().ok()?, id, Wanted::Executable).map(|_| file);
    Debuginfod::get()?.fetch(id, Wanted::Executable, name, is_it)
}

pub(super) fn source(image: &Image, path: &str) -> Option<Contents> {
    path.starts_with('/').then_some(())?;
    Debuginfod::get()?.fetch(fetchable(image)?, Wanted::Source(path), image.name(), Contents::of)
}

impl Binary {
    /// Fetches the debug file, unless the binary has all that it would give. Says whether one came.
    pub fn fetch_debug_file(&self, wants_lines: bool) -> bool {
        let Some(id) = fetchable(&self.image) else { return false };
        let has_lines = self.go().is_some() || self.elf().is_some_and(|elf| elf.has_dwarf());
        let is_wanted =
            self.debug_file().is_none() && (!self.has_full_symbols() || wants_lines && !has_lines);
        let fetched = is_wanted.then(|| debug_file(id, self.image.name())).flatten();
        let has_come = fetched.map(|debug| self.add_debug_file(debug)).is_some();
        let mut with_dwarf =
            self.elf().into_iter().chain(self.debug_file()).filter(|elf| wants_lines && elf.has_dwarf());
        let lacking = with_dwarf.next().filter(|debug| self.home.supplement(debug).is_none());
        let supplement =
            lacking.and_then(|debug| debug_file(&wanted_supplement(debug)?.1, self.image.name()));
        let has_come = has_come || supplement.is_some();
        self.fetches.fetch_add(has_come.into(), Ordering::Release);
        has_come
    }

    /// What was read from its debug files is out of date once this changes.
    pub fn fetches(&self) -> u32 {
        self.fetches.load(Ordering::Acquire)
    }
}
