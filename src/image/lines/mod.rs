//! Source lines and inlined calls, from DWARF or else from Go's table. Loading is slow, and one thread
//! must own the result.

mod discarded;
mod sequences;

use super::{Binary, Elf, demangle::demangle};
use crate::model::{HashMap, LinkAddress, SourceLine, Text};
use addr2line::{Context, LookupContinuation, LookupResult};
use discarded::Blank;
use gimli::{Dwarf, DwarfPackage, DwoId, Reader as _, Section as _, SectionId, UnitRef};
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

// SAFETY: the vector is never changed while a `Shared` has it, so its bytes stay where they are.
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

    /// About what `bytes` would be, without reading anything. Split DWARF is not counted.
    pub fn expected_bytes(binary: &Binary) -> usize {
        use SectionId::*;
        let largest = [DebugInfo, DebugStr, DebugLine, DebugRanges, DebugRngLists, DebugAbbrev];
        let sizes = largest.iter().filter_map(|id| dwarf_file(binary)?.unpacked_size(id.name()));
        sizes.fold(0, u64::saturating_add) as usize
    }

    /// The size of the sections held.
    pub fn bytes(&self) -> usize {
        self.dwarf.as_ref().map_or(0, |dwarf| dwarf.files.bytes.get())
    }

    /// The source at an address, innermost inlined call first.
    pub fn at(&self, address: LinkAddress) -> Vec<SourceLine<Text>> {
        let listed = self.dwarf.as_ref().map(|dwarf| dwarf.at(address)).filter(|lines| !lines.is_empty());
        listed.or_else(|| self.binary.go()?.lines(address)).unwrap_or_default()
    }
}

struct DwarfLines {
    context: Context<Reader>,
    files: SplitFiles,
    split_blanks: HashMap<DwoId, Vec<Blank>>,
}

/// Where the units of split DWARF come from.
struct SplitFiles {
    binary: Arc<Binary>,
    package: Option<DwarfPackage<Reader>>,
    /// The size of all sections read, split or not.
    bytes: Cell<usize>,
}

/// Where variables live and what macros say is half of the DWARF, and no use here.
fn is_of_use(id: SectionId) -> bool {
    use SectionId::*;
    !matches!(id, DebugLoc | DebugLocLists | DebugMacro | DebugMacinfo | DebugNames)
}

fn reader(bytes: Rc<Vec<u8>>, elf: &Elf) -> Reader {
    Reader::new(Shared(bytes), elf.byte_order())
}

fn section(elf: &Elf, name: Option<&str>, loaded: &Cell<usize>) -> gimli::Result<Reader> {
    let bytes = name.and_then(|name| elf.section_bytes(name)).unwrap_or_default();
    loaded.set(loaded.get() + bytes.len());
    Ok(reader(bytes.into(), elf))
}

fn blank(bytes: &mut [u8], section: SectionId, blanks: &[Blank]) {
    for blank in blanks.iter().filter(|blank| blank.section == section) {
        bytes.get_mut(blank.bytes.clone()).unwrap_or_default().fill(blank.value);
    }
}

fn dwarf_file(binary: &Binary) -> Option<&Arc<Elf>> {
    // A module's DWARF has yet to be relocated, and as it stands would give wrong names and lines.
    let has_dwarf = |elf: &&Arc<Elf>| elf.has_dwarf() && !elf.is_relocatable;
    binary.elf().filter(has_dwarf).or_else(|| binary.debug_file().filter(has_dwarf))
}

impl DwarfLines {
    fn load(binary: &Arc<Binary>) -> Option<Self> {
        let elf = dwarf_file(binary)?;
        let bytes = Cell::new(0);
        let mut sections = HashMap::<SectionId, Rc<Vec<u8>>>::default();
        let mut dwarf = Dwarf::load(|id| {
            let read = is_of_use(id).then(|| elf.section_bytes(id.name())).flatten().unwrap_or_default();
            bytes.set(bytes.get() + read.len());
            gimli::Result::Ok(reader(sections.entry(id).or_insert(read.into()).clone(), elf))
        })
        .ok()?;
        dwarf.sup = binary.home.supplement(elf).and_then(|supplement| {
            Dwarf::load(|id| section(&supplement, is_of_use(id).then(|| id.name()), &bytes))
                .ok()
                .map(Arc::new)
        });
        let package =
            binary.home.candidates(&binary.home.path.with_added_extension("dwp")).find_map(|package| {
                let empty = Reader::new(Shared::default(), package.byte_order());
                // Its index points into every section.
                DwarfPackage::load(|id| section(&package, id.dwo_name(), &bytes), empty).ok()
            });
        // What is parsed of the sections takes about as much again.
        crate::shortage::has_room_for(bytes.get() as u64).then_some(())?;
        let files = SplitFiles { binary: binary.clone(), package, bytes };
        // They are needed twice, and take most of the time.
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::All);
        let held = files.bytes.get();
        let blanks = discarded::find(binary, &dwarf, |skeleton| files.unit_of(skeleton));
        files.bytes.set(held);
        let (sup, abbreviations_cache) = (dwarf.sup.take(), std::mem::take(&mut dwarf.abbreviations_cache));
        // With no reader left, the sections can be changed without a copy.
        drop(dwarf);
        sections.retain(|&id, _| !(id == SectionId::DebugAranges && blanks.voids_aranges));
        let dwarf = Dwarf::load(|id| {
            let mut bytes = Rc::unwrap_or_clone(sections.remove(&id).unwrap_or_default());
            blank(&mut bytes, id, &blanks.main);
            gimli::Result::Ok(reader(bytes.into(), elf))
        });
        let context = Context::from_dwarf(Dwarf { sup, abbreviations_cache, ..dwarf.ok()? }).ok()?;
        Some(Self { context, files, split_blanks: blanks.split })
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

    fn split_unit(&self, load: &addr2line::SplitDwarfLoad<Reader>) -> Option<Dwarf<Reader>> {
        let mut unit = self.files.unit(load.dwo_id, [&load.comp_dir, &load.path], &load.parent)?;
        if let Some(blanks) = self.split_blanks.get(&load.dwo_id) {
            // A package's sections are shared, so the unit gets copies of its parts.
            let blanked = |part: &Reader, section| {
                let mut bytes = part.bytes().to_vec();
                blank(&mut bytes, section, blanks);
                Reader::new(Shared(bytes.into()), part.endian())
            };
            unit.debug_info = blanked(unit.debug_info.reader(), SectionId::DebugInfo).into();
            let lists = blanked(unit.ranges.debug_rnglists().reader(), SectionId::DebugRngLists);
            unit.ranges = gimli::RangeLists::new(unit.ranges.debug_ranges().clone(), lists.into());
        }
        Some(unit)
    }
}

impl SplitFiles {
    fn unit_of(&self, skeleton: UnitRef<Reader>) -> Option<Dwarf<Reader>> {
        let name = skeleton.dwo_name().ok().flatten().and_then(|name| skeleton.attr_string(name).ok());
        self.unit(skeleton.dwo_id?, [&skeleton.comp_dir, &name], skeleton.dwarf)
    }

    /// The unit from the package, or from a `.dwo` file that carries the same id.
    fn unit(&self, id: DwoId, path: [&Option<Reader>; 2], parent: &Dwarf<Reader>) -> Option<Dwarf<Reader>> {
        if let Some(unit) = self.package.as_ref().and_then(|package| package.find_cu(id, parent).ok()?) {
            return Some(unit);
        }
        let path: PathBuf = path.into_iter().flatten().map(|part| OsStr::from_bytes(part.bytes())).collect();
        let home = &self.binary.home;
        let beside = home.path.with_file_name(path.file_name()?);
        home.candidates(&path).chain(home.candidates(&beside)).find_map(|elf| {
            let mut dwarf =
                Dwarf::load(|id| section(&elf, id.dwo_name().filter(|_| is_of_use(id)), &self.bytes)).ok()?;
            (dwarf.unit(dwarf.units().next().ok()??).ok()?.dwo_id == Some(id)).then_some(())?;
            dwarf.make_dwo(parent);
            Some(dwarf)
        })
    }
}
