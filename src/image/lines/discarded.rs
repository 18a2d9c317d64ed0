//! Finds the DWARF of code that the linker discarded, where it would be taken for that of live code.
//!
//! A linker leaves such DWARF in place, with a tombstone for its address: mostly 0, to which gold adds
//! the offset in the section. It then covers whatever is there. The line programs are quick to skim,
//! and show which units have any. Only in those are the functions read.

use super::sequences::{Sequence, skim};
use super::{Reader, demangle};
use crate::image::{Binary, Symbol, UnwindTables};
use crate::model::{HashMap, LinkAddress, Text};
use gimli::{
    AttributeValue, Dwarf, Reader as _, Section as _, SectionId, Unit, UnitHeader, UnitOffset, UnitRef,
};
use std::{ops::Range, sync::Arc};

const MAX_RANGES: usize = 1024;
const MAX_ORIGINS: usize = 8;

/// Bytes to overwrite with one value, so that what they describe covers no address.
pub struct Blank {
    pub section: SectionId,
    pub bytes: Range<usize>,
    pub value: u8,
}

#[derive(Default)]
pub struct Blanks {
    pub main: Vec<Blank>,
    /// Whether `.debug_aranges`, which repeats the units' ranges, is to be left out.
    pub voids_aranges: bool,
    pub split: HashMap<gimli::DwoId, Vec<Blank>>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Live,
    /// Another sequence has the same addresses: the linker kept one copy of the code for both.
    Merged,
    Discarded,
}

struct Program {
    unit: UnitHeader<Reader>,
    /// In order of address.
    sequences: Vec<(Sequence, State)>,
}

struct Function {
    entry: UnitOffset,
    ranges: Vec<Range<u64>>,
}

/// What the binary says of its code without DWARF.
struct Code<'a> {
    binary: &'a Arc<Binary>,
    tables: Option<UnwindTables>,
    /// In order of address.
    sections: Vec<Range<u64>>,
}

impl Code<'_> {
    fn overlaps(&self, range: &Range<u64>) -> bool {
        let next = self.sections.partition_point(|section| section.end <= range.start);
        !range.is_empty() && self.sections.get(next).is_some_and(|section| section.start < range.end)
    }

    fn contains(&self, address: u64) -> bool {
        self.overlaps(&(address..address.saturating_add(1)))
    }

    fn symbol(&mut self, address: u64) -> Option<Symbol> {
        self.binary.load_symbols();
        let tables = self.tables.get_or_insert_with(|| UnwindTables::load(self.binary.clone()));
        self.binary.symbol(LinkAddress(address), || tables.bounds(LinkAddress(address)))
    }

    /// Whether a range starts or ends in the middle of a function.
    fn cuts_a_function(&mut self, range: &Range<u64>) -> bool {
        self.symbol(range.start).is_some_and(|first| first.start.0 != range.start)
            || self.symbol(range.end - 1).is_some_and(|last| range.end - last.start.0 != last.size)
    }

    fn is_a_function(&mut self, range: &Range<u64>) -> bool {
        self.symbol(range.start)
            .is_some_and(|at| (at.start.0, at.size) == (range.start, range.end - range.start))
    }
}

pub fn find(
    binary: &Arc<Binary>,
    dwarf: &Dwarf<Reader>,
    split_unit: impl Fn(UnitRef<Reader>) -> Option<Dwarf<Reader>>,
) -> Blanks {
    // Segments would not do: one may start at 0, with the headers.
    let sections = binary.elf().into_iter().flat_map(|elf| &elf.sections).filter(|section| section.is_code);
    let mut sections: Vec<_> =
        sections.map(|code| code.address..code.address.saturating_add(code.size)).collect();
    if sections.is_empty() {
        let segments = binary.image.segments.iter().map(|code| (code.address.0, code.size));
        // Neither tombstone can be code there.
        sections.extend(segments.map(|(start, size)| start.max(2)..start.saturating_add(size)));
    }
    sections.sort_by_key(|section| section.start);
    let (mut code, mut blanks) = (Code { binary, tables: None, sections }, Blanks::default());
    let mut programs = programs(dwarf, &code);
    judge_overlaps(&mut programs, &mut code);
    for program in &programs {
        blanks.main.extend(broken_range_list(dwarf, program));
        // lld leaves the lines of a folded function at the kept one, and the rest of it at 0 or 1.
        let covers_code = |(Sequence { addresses, .. }, state): &(Sequence, State)| match state {
            State::Live => false,
            State::Merged => code.overlaps(&(0..(addresses.end - addresses.start).saturating_add(1))),
            State::Discarded => code.overlaps(addresses),
        };
        let has_twins = program.sequences.windows(2).any(|pair| {
            pair.iter().all(|(_, state)| *state == State::Merged)
                && pair[0].0.addresses == pair[1].0.addresses
        });
        if has_twins || program.sequences.iter().any(covers_code) {
            blank_unit(dwarf, program, &mut code, &split_unit, &mut blanks);
        }
    }
    blanks
}

fn root(
    dwarf: &Dwarf<Reader>,
    unit: &UnitHeader<Reader>,
) -> Option<gimli::DebuggingInformationEntry<Reader>> {
    unit.entry(&*dwarf.abbreviations(unit).ok()?, unit.root_offset()).ok()
}

fn programs(dwarf: &Dwarf<Reader>, code: &Code) -> Vec<Program> {
    let section = dwarf.debug_line.reader();
    let (section, mut units) = (gimli::EndianSlice::new(section.bytes(), section.endian()), dwarf.units());
    // Each unit has a program of its own, unless the file is made to waste our time.
    let mut budget = 2 * section.len();
    let program = |unit: UnitHeader<Reader>| {
        let is_of_code = |tag| matches!(tag, gimli::DW_TAG_compile_unit | gimli::DW_TAG_skeleton_unit);
        let root = root(dwarf, &unit).filter(|root| is_of_code(root.tag()))?;
        let AttributeValue::DebugLineRef(offset) = root.attr_value(gimli::DW_AT_stmt_list)? else {
            return None;
        };
        let mut found = Vec::new();
        _ = skim(section, offset.0, &mut budget, &mut found);
        found.sort_by_key(|sequence| (sequence.addresses.start, sequence.addresses.end));
        let judge = |sequence: Sequence| match code.contains(sequence.addresses.start) {
            true => (!sequence.addresses.is_empty()).then_some((sequence, State::Live)),
            false => Some((sequence, State::Discarded)),
        };
        Some(Program { unit, sequences: found.into_iter().filter_map(judge).collect() })
    };
    std::iter::from_fn(|| units.next().ok()?).filter_map(program).collect()
}

/// A tombstone can lie in live code. The symbols then tell which of the sequences there is real.
fn judge_overlaps(programs: &mut [Program], code: &mut Code) {
    let all = programs.iter_mut().flat_map(|program| &mut program.sequences);
    let mut all: Vec<_> = all.filter(|(_, state)| *state == State::Live).collect();
    all.sort_unstable_by_key(|(sequence, _)| (sequence.addresses.start, sequence.addresses.end));
    let (mut groups, mut reached) = (all.chunk_by_mut(|a, b| a.0.addresses == b.0.addresses).peekable(), 0);
    while let Some(same) = groups.next() {
        let range = same[0].0.addresses.clone();
        let overlaps =
            range.start < reached || groups.peek().is_some_and(|next| next[0].0.addresses.start < range.end);
        reached = reached.max(range.end);
        let state = match same.len() {
            _ if overlaps && code.cuts_a_function(&range) => State::Discarded,
            1 => State::Live,
            _ => State::Merged,
        };
        same.iter_mut().for_each(|sequence| sequence.1 = state);
    }
}

/// Before DWARF 5, a tombstone of 0 ends a unit's list of ranges, and one of -1 moves the rest of it.
/// Where the list is empty, addr2line goes by the line program.
fn broken_range_list(dwarf: &Dwarf<Reader>, Program { unit, sequences }: &Program) -> Option<Blank> {
    (unit.version() < 5 && sequences.iter().any(|(_, state)| *state != State::Live)).then_some(())?;
    let AttributeValue::RangeListsRef(list) = root(dwarf, unit)?.attr_value(gimli::DW_AT_ranges)? else {
        return None;
    };
    let list = gimli::RangeListsOffset(list.0);
    let ranges =
        dwarf.ranges.ranges(list, unit.encoding(), 0, &dwarf.debug_addr, gimli::DebugAddrBase(0)).ok()?;
    let live = sequences.iter().filter(|(_, state)| *state == State::Live).count();
    (ranges.map_while(Result::ok).take(live).count() < live).then(|| empty_list(unit, list))
}

fn empty_list(unit: &UnitHeader<Reader>, gimli::RangeListsOffset(at): gimli::RangeListsOffset) -> Blank {
    let (section, size) = match unit.version() {
        5.. => (SectionId::DebugRngLists, 1),
        _ => (SectionId::DebugRanges, 2 * usize::from(unit.address_size())),
    };
    Blank { section, bytes: at..at.saturating_add(size), value: 0 }
}

fn blank_unit(
    dwarf: &Dwarf<Reader>,
    Program { unit, sequences }: &Program,
    code: &mut Code,
    split_unit: impl Fn(UnitRef<Reader>) -> Option<Dwarf<Reader>>,
    blanks: &mut Blanks,
) -> Option<()> {
    let skeleton = dwarf.unit(unit.clone()).ok()?;
    // addr2line takes the files of inlined calls from the first unit that claims an address, even if the
    // function is another's. So this one must claim only what is left of its line program.
    blanks.main.extend(blank_extent(skeleton.unit_ref(dwarf), unit.root_offset()).into_iter().flatten());
    blanks.voids_aranges = true;
    let split = split_unit(skeleton.unit_ref(dwarf)).and_then(|split| {
        let mut unit: Unit<Reader> = split.unit(split.units().next().ok()??).ok()?;
        unit.copy_relocated_attributes(&skeleton);
        Some((split, unit))
    });
    let unit = split.as_ref().map_or(skeleton.unit_ref(dwarf), |(split, unit)| unit.unit_ref(split));
    let (live, discarded) = sort_out(unit, sequences, code);
    for blank in discarded.iter().filter_map(|function| blank_extent(unit, function.entry)).flatten() {
        match skeleton.dwo_id.filter(|_| split.is_some() && blank.section != SectionId::DebugRanges) {
            Some(id) => blanks.split.entry(id).or_default().push(blank),
            None => blanks.main.push(blank),
        }
    }
    for same in sequences.chunk_by(|a, b| a.0.addresses == b.0.addresses) {
        let range = &same[0].0.addresses;
        let owner = live.get(live.partition_point(|function| function.ranges[0].start < range.start));
        let owner = owner.filter(|function| function.ranges[0].start < range.end);
        let declared = |name| match inherited(unit, owner?.entry, name)? {
            AttributeValue::FileIndex(file) => Some(file),
            line => line.udata_value(),
        };
        let kept = match (same[0].1, owner) {
            (State::Live, _) => continue,
            (State::Discarded, _) => None,
            // The function is another unit's.
            (State::Merged, None) if !live.is_empty() || !discarded.is_empty() => None,
            (State::Merged, _) => {
                // A function's first row is at its declaration, or just below.
                let (file, line) = (declared(gimli::DW_AT_decl_file), declared(gimli::DW_AT_decl_line));
                let distance = |(in_file, at): (u64, u64)| {
                    (Some(in_file) != file, line.map(|line| at.wrapping_sub(line)))
                };
                (0..same.len()).min_by_key(|&at| distance(same[at].0.source))
            }
        };
        let others = same.iter().enumerate().filter(|(at, _)| Some(*at) != kept);
        blanks.main.extend(others.map(|(_, (sequence, _))| Blank {
            section: SectionId::DebugLine,
            bytes: sequence.bytes.clone(),
            // It has no operand, and adds no row.
            value: gimli::DW_LNS_set_basic_block.0,
        }));
    }
    Some(())
}

/// The live functions in order of address, and the others that cover code.
fn sort_out(
    unit: UnitRef<Reader>,
    sequences: &[(Sequence, State)],
    code: &mut Code,
) -> (Vec<Function>, Vec<Function>) {
    let of = |is_discarded| {
        let wanted = sequences.iter().filter(move |(_, state)| (*state == State::Discarded) == is_discarded);
        wanted.map(|(sequence, _)| &sequence.addresses)
    };
    let kept: Vec<_> = of(false).collect();
    let shadow = of(true).filter(|range| code.overlaps(range)).map(|range| range.end).max().unwrap_or(0);
    let mut functions = functions(unit);
    functions.retain(|function| function.ranges.iter().any(|range| code.overlaps(range)));
    let (mut candidates, mut discarded): (Vec<_>, Vec<_>) = functions.into_iter().partition(|function| {
        function.ranges.iter().all(|range| {
            let next = kept.get(kept.partition_point(|kept| kept.end <= range.start));
            !code.overlaps(range)
                || code.contains(range.start)
                    && next.is_some_and(|kept| kept.start < range.end)
                    && (range.end > shadow || code.is_a_function(range))
        })
    });
    // Of several functions at one address, the one to keep is that whose name the symbol has.
    candidates.sort_by_key(|function| function.ranges[0].start);
    for same in
        candidates.chunk_by_mut(|a, b| a.ranges[0].start == b.ranges[0].start).filter(|same| same.len() > 1)
    {
        let shown = code.symbol(same[0].ranges[0].start).and_then(|symbol| symbol.name);
        same.sort_by_cached_key(|function| name(unit, function.entry) != shown);
    }
    let mut live: Vec<Function> = Vec::new();
    for function in candidates {
        let is_twin = live.last().is_some_and(|last| last.ranges[0].start == function.ranges[0].start);
        if is_twin { &mut discarded } else { &mut live }.push(function);
    }
    (live, discarded)
}

/// Those that can be read.
fn functions(unit: UnitRef<Reader>) -> Vec<Function> {
    let mut found = Vec::new();
    let mut read = || -> gimli::Result<()> {
        let mut entries = unit.entries_raw(None)?;
        while !entries.is_empty() {
            let entry = entries.next_offset();
            let Some(shape) = entries.read_abbreviation()? else { continue };
            entries.skip_attributes(shape.attributes())?;
            if shape.tag() == gimli::DW_TAG_subprogram && shape.attributes().iter().any(is_extent) {
                let mut ranges = unit.die_ranges(&unit.entry(entry)?)?;
                let ranges = std::iter::from_fn(|| ranges.next().ok()?).take(MAX_RANGES);
                found.push(Function { entry, ranges: ranges.map(|range| range.begin..range.end).collect() });
            }
        }
        Ok(())
    };
    _ = read();
    found
}

fn is_extent(attribute: &gimli::AttributeSpecification) -> bool {
    matches!(attribute.name(), gimli::DW_AT_high_pc | gimli::DW_AT_ranges)
}

fn blank_extent(unit: UnitRef<Reader>, entry: UnitOffset) -> Option<Vec<Blank>> {
    let mut entries = unit.entries_raw(Some(entry)).ok()?;
    let attributes = entries.read_abbreviation().ok()??.attributes();
    let (before, extent) = attributes.split_at(attributes.iter().position(is_extent)?);
    entries.skip_attributes(before).ok()?;
    let start = unit.header.offset().0 + entries.next_offset().0;
    let value = entries.read_attribute(extent[0]).ok()?.value();
    let end = unit.header.offset().0 + entries.next_offset().0;
    let blank = |bytes, value| Blank { section: SectionId::DebugInfo, bytes, value };
    Some(match (unit.attr_ranges_offset(value).ok()?, extent[0].form()) {
        (Some(list), _) => vec![empty_list(&unit.header, list)],
        // A zero that is as long as the number was.
        (None, gimli::DW_FORM_udata) => vec![blank(start..end - 1, 0x80), blank(end - 1..end, 0)],
        (None, _) => vec![blank(start..end, 0)],
    })
}

/// An attribute of an entry, or of the declaration that it refers to.
fn inherited(unit: UnitRef<Reader>, entry: UnitOffset, name: gimli::DwAt) -> Option<AttributeValue<Reader>> {
    let origins = std::iter::successors(unit.entry(entry).ok(), |entry| {
        match entry
            .attr_value(gimli::DW_AT_abstract_origin)
            .or(entry.attr_value(gimli::DW_AT_specification))?
        {
            AttributeValue::UnitRef(origin) => unit.entry(origin).ok(),
            _ => None,
        }
    });
    origins.take(MAX_ORIGINS).find_map(|entry| entry.attr_value(name))
}

fn name(unit: UnitRef<Reader>, entry: UnitOffset) -> Option<Text> {
    let name = [gimli::DW_AT_linkage_name, gimli::DW_AT_name]
        .into_iter()
        .find_map(|name| inherited(unit, entry, name));
    Some(demangle(unit.attr_string(name?).ok()?.bytes()))
}
