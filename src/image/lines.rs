//! Source lines and inlined calls, from DWARF or else from Go's table. Loading is slow, and one thread
//! must own the result.

use super::{Binary, Elf, demangle::demangle};
use crate::model::{LinkAddress, SourceLine, Text};
use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{Dwarf, DwarfPackage, Reader as _, SectionId};
use std::{cell::Cell, ffi::OsStr, os::unix::ffi::OsStrExt, path::PathBuf, rc::Rc, sync::Arc};

const MAX_INLINE_DEPTH: usize = 256;

/// A section's bytes, shared without being copied.
#[derive(Clone, Debug, Default)]
struct Shared(Rc<Vec<u8>>);

impl std::ops::Deref for Shared {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

// SAFETY: the vector is never changed, so its bytes stay where they are while any clone lives.
unsafe impl gimli::StableDeref for Shared {}
// SAFETY: clones share the one vector.
unsafe impl gimli::CloneStableDeref for Shared {}

type Reader = gimli::EndianReader<gimli::RunTimeEndian, Shared>;

pub struct Lines {
    binary: Arc<Binary>,
    dwarf: Option<DwarfLines>,
}

impl Lines {
    pub fn load(binary: &Arc<Binary>) -> Option<Self> {
        let dwarf = DwarfLines::load(binary);
        (dwarf.is_some() || binary.go().is_some()).then(|| Self { binary: binary.clone(), dwarf })
    }

    /// The size of the sections held.
    pub fn bytes(&self) -> usize {
        self.dwarf.as_ref().map_or(0, |dwarf| dwarf.bytes.get())
    }

    /// The source at an address, innermost inlined call first.
    pub fn at(&self, address: LinkAddress) -> Vec<SourceLine<Text>> {
        let listed = self.dwarf.as_ref().map(|dwarf| dwarf.at(address)).filter(|lines| !lines.is_empty());
        listed.or_else(|| self.binary.go()?.lines(address)).unwrap_or_default()
    }
}

struct DwarfLines {
    binary: Arc<Binary>,
    context: Context<Reader>,
    package: Option<DwarfPackage<Reader>>,
    bytes: Cell<usize>,
}

/// Where variables live and what macros say is half of the DWARF, and no use here.
fn is_of_use(id: SectionId) -> bool {
    use SectionId::*;
    !matches!(id, DebugLoc | DebugLocLists | DebugMacro | DebugMacinfo | DebugNames)
}

fn section(elf: &Elf, name: Option<&str>, loaded: &Cell<usize>) -> gimli::Result<Reader> {
    let bytes = name.and_then(|name| elf.section_bytes(name)).unwrap_or_default();
    loaded.set(loaded.get() + bytes.len());
    Ok(Reader::new(Shared(bytes.into()), elf.byte_order()))
}

impl DwarfLines {
    fn load(binary: &Arc<Binary>) -> Option<Self> {
        // A module's DWARF has yet to be relocated, and as it stands would give wrong names and lines.
        let has_dwarf = |elf: &&Arc<Elf>| elf.has_dwarf() && !elf.is_relocatable;
        let elf = binary.elf().filter(has_dwarf).or_else(|| binary.debug_file().filter(has_dwarf))?;
        let bytes = Cell::new(0);
        let mut dwarf = Dwarf::load(|id| section(elf, is_of_use(id).then(|| id.name()), &bytes)).ok()?;
        if let Some(supplement) = binary.home.supplement(elf) {
            dwarf.load_sup(|id| section(&supplement, is_of_use(id).then(|| id.name()), &bytes)).ok()?;
        }
        let package =
            binary.home.candidates(&binary.home.path.with_added_extension("dwp")).find_map(|package| {
                let empty = Reader::new(Shared::default(), package.byte_order());
                // Its index points into every section.
                DwarfPackage::load(|id| section(&package, id.dwo_name(), &bytes), empty).ok()
            });
        // What is parsed of the sections takes about as much again.
        crate::shortage::has_room_for(bytes.get() as u64).then_some(())?;
        Some(Self { binary: binary.clone(), context: Context::from_dwarf(dwarf).ok()?, package, bytes })
    }

    fn at(&self, LinkAddress(address): LinkAddress) -> Vec<SourceLine<Text>> {
        let mut lookup = self.context.find_frames(address);
        let frames = loop {
            match lookup {
                LookupResult::Output(frames) => break frames,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.split_unit(&load).map(Arc::new))
                }
            }
        };
        let Ok(mut frames) = frames else { return Vec::new() };
        let line = |frame: addr2line::Frame<Reader>| SourceLine {
            function: frame.function.and_then(|function| Some(demangle(&function.name.to_slice().ok()?))),
            file: frame.location.as_ref().and_then(|location| location.file).map(Text::new),
            line: frame.location.and_then(|location| location.line).unwrap_or(0),
        };
        std::iter::from_fn(|| frames.next().ok()?).take(MAX_INLINE_DEPTH).map(line).collect()
    }

    /// Split DWARF: the unit from the package, or from a `.dwo` file that carries the same id.
    fn split_unit(&self, load: &SplitDwarfLoad<Reader>) -> Option<Dwarf<Reader>> {
        if let Some(unit) =
            self.package.as_ref().and_then(|package| package.find_cu(load.dwo_id, &load.parent).ok()?)
        {
            return Some(unit);
        }
        let path: PathBuf =
            load.comp_dir.iter().chain(&load.path).map(|part| OsStr::from_bytes(part.bytes())).collect();
        let home = &self.binary.home;
        let beside = home.path.with_file_name(path.file_name()?);
        home.candidates(&path).chain(home.candidates(&beside)).find_map(|elf| {
            let mut dwarf =
                Dwarf::load(|id| section(&elf, id.dwo_name().filter(|_| is_of_use(id)), &self.bytes)).ok()?;
            (dwarf.unit(dwarf.units().next().ok()??).ok()?.dwo_id == Some(load.dwo_id)).then_some(())?;
            dwarf.make_dwo(&load.parent);
            Some(dwarf)
        })
    }
}
