//! Mappings for the files of a hwpmc log, which gives one address for each and no size or offset.
//!
//! The file supplies the rest. Without it the mapping is a guess: its file is `FileId::Unknown`,
//! and it reaches to the next one.

use crate::image::Elf;
use crate::model::*;
use std::collections::BTreeSet;
use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path, rc::Rc};

const OPEN_END: Address = Address(u64::MAX);
/// More than any program's code, and less than the address of any loader.
const MAX_GUESS: u64 = 512 << 20;
const PAGE: u64 = 4096;
const USUAL_LOADER: &str = "/libexec/ld-elf.so.1";

/// Where the placed mappings of an address space start. A fork shares them.
#[derive(Clone, Default)]
pub struct Starts(Rc<BTreeSet<Address>>);

impl Starts {
    /// Closes the mapping's end, and returns how far a guess from below may reach beyond its start.
    pub fn admit(&mut self, mapping: &mut Mapping) -> Address {
        let limit = mapping.start.end_of(MAX_GUESS);
        let next = self.0.range(mapping.start..=limit).copied().find(|&start| start > mapping.start);
        let reach = next.unwrap_or(limit);
        if mapping.end == OPEN_END {
            mapping.end = reach;
        }
        Rc::make_mut(&mut self.0).insert(mapping.start);
        reach
    }

    pub fn remove(&mut self, start: Address, end: Address) {
        while let Some(&first) = self.0.range(start..end.max(start)).next() {
            Rc::make_mut(&mut self.0).remove(&first);
        }
    }
}

fn guess(path: &Path, start: Address) -> Vec<Mapping> {
    vec![Mapping {
        start,
        end: OPEN_END,
        offset: FileOffset(0),
        path: path.to_owned(),
        file: FileId::Unknown,
    }]
}

/// The file's code, `bias` above the addresses that the linker gave it.
fn exact(path: &Path, elf: &Elf, bias: u64) -> Vec<Mapping> {
    let stamp = elf.contents.stamp();
    let mapping = |segment: &CodeRange| {
        let start = Address(segment.address.0).plus(bias);
        // More code than `.text` may follow in a module.
        let end = if elf.is_relocatable { OPEN_END } else { start.end_of(segment.size) };
        let file = FileId::Inode { device: stamp.device, inode: stamp.inode, generation: 0 };
        Mapping { start, end, offset: segment.offset, path: path.to_owned(), file }
    };
    elf.code.iter().map(mapping).collect()
}

/// A relocatable module has no segments. Its `.text` is at the load address if it comes first.
pub fn with_module_code(mut elf: Elf) -> Option<Elf> {
    if elf.is_relocatable {
        let is_loaded =
            |name: &str| ![".note", ".rel", ".strtab", ".group"].iter().any(|kind| name.starts_with(kind));
        let first = elf.sections.iter().find(|section| section.size > 0 && is_loaded(&section.name));
        let text = first.filter(|section| section.name == ".text")?;
        elf.code =
            vec![CodeRange { offset: FileOffset(text.offset), address: LinkAddress(0), size: text.size }];
        elf.loads = elf.code.clone();
    }
    Some(elf)
}

/// The address is that of the whole file, and not of its code.
pub fn in_kernel(load: &Load, elf: Option<Elf>) -> Vec<Mapping> {
    let Anchor::Code { start, .. } = load.anchor else { return Vec::new() };
    match elf.as_ref().and_then(|elf| Some((elf, elf.loads.first()?))) {
        Some((elf, first)) => exact(&load.path, elf, start.0.wrapping_sub(first.address.0 & !(PAGE - 1))),
        None => guess(&load.path, start),
    }
}

pub fn in_process(load: &Load, open: impl Fn(&Path) -> Option<Elf>) -> Vec<Mapping> {
    let open = |path: &Path| open(path).filter(|elf| !elf.code.is_empty());
    let (path, elf) = (&load.path, open(&load.path));
    let named = elf
        .as_ref()
        .and_then(|elf| elf.contents.read(elf.interpreter?.offset.0, elf.interpreter?.size.min(1024)));
    let named = named.as_ref().and_then(|name| name.split(|&byte| byte == 0).next()).map(OsStr::from_bytes);
    let loader = named.map_or(Path::new(USUAL_LOADER), Path::new);
    let at_base = |path, elf: Option<Elf>, base| {
        elf.map_or_else(|| guess(path, Address(base)), |elf| exact(path, &elf, base))
    };
    match load.anchor {
        Anchor::Code { start, page } => match elf {
            Some(elf) => exact(path, &elf, start.0.wrapping_sub(elf.code[0].address.0 & !(page - 1))),
            None => guess(path, start),
        },
        Anchor::Bases { program, loader: base } => {
            // The base of a program that has no loader is recorded as the loader's too.
            let has_loader = base != 0 && base != program && (elf.is_none() || named.is_some());
            let loader = if has_loader { at_base(loader, open(loader), base) } else { Vec::new() };
            [at_base(path, elf, program), loader].concat()
        }
        Anchor::Entry(Address(entry)) => {
            let has_loader = if elf.is_some() { named.is_some() } else { entry >= MAX_GUESS };
            let entered = |path, elf: Option<Elf>| match elf {
                Some(elf) => exact(path, &elf, entry.wrapping_sub(elf.entry)),
                None => guess(path, Address(entry & !(PAGE - 1))),
            };
            if !has_loader {
                return if elf.is_some() { entered(path, elf) } else { guess(path, Address(0)) };
            }
            // Where a position-independent program was put is not recorded.
            let fixed = elf.filter(|elf| elf.loads.first().is_some_and(|first| first.address.0 != 0));
            [at_base(path, fixed, 0), entered(loader, open(loader))].concat()
        }
    }
}
