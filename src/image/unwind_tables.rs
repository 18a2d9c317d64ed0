//! A binary's call frame information: `.eh_frame`, with or without its index, then `.debug_frame`.
//! Go's own table comes before them.
//!
//! No lookup is slow. One that needs a large table scanned, or a debug file found, is `Pending`
//! until some thread has called [`Binary::scan_unwind_tables`].

use super::rule::{Rule, RuleValue};
use super::{Binary, Elf, plt};
use crate::model::{Architecture, HashMap, LinkAddress};
use gimli::{BaseAddresses, CfaRule, CieOrFde, Endianity, RegisterRule, RunTimeEndian, UnwindSection};
use std::sync::{Arc, OnceLock};

type Slice<'a> = gimli::EndianSlice<'a, RunTimeEndian>;
type Entry<'a> = gimli::FrameDescriptionEntry<Slice<'a>>;

const USUAL_ENTRY_BYTES: u64 = 256;
const MAX_ENTRY_BYTES: u64 = 1 << 20;
const KEPT_ENTRY_BYTES: usize = 256 << 10;
const MAX_SCANNED_BYTES: u64 = 128 << 20;
/// A table of this size is scanned in a few milliseconds.
const QUICKLY_SCANNED_BYTES: u64 = 256 << 10;
const MAX_EXPRESSION_BYTES: usize = 256;

pub struct UnwindTables {
    binary: Arc<Binary>,
    indexed: Option<Table>,
    /// Whether a table was found to be slow to load, which need not be found out again.
    awaits_scan: bool,
}

/// The answer is in a table that has yet to be scanned.
#[derive(Debug)]
pub struct Pending;

/// The tables that have no index of their own.
#[derive(Debug, Default)]
pub(super) struct ScannedTables {
    eh_frame: OnceLock<Option<Table>>,
    debug_frame: OnceLock<Option<Table>>,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    EhFrame,
    DebugFrame,
}

#[derive(Debug)]
struct Table {
    elf: Arc<Elf>,
    kind: Kind,
    bases: BaseAddresses,
    bytes: Vec<u8>,
    index: Index,
    /// By their place in the section: the entries that were read lately through the linker's index.
    entries: HashMap<u64, Box<[u8]>>,
    entry_bytes: usize,
}

#[derive(Debug)]
enum Index {
    /// The linker's own. The table's bytes are then only the entry in use, after its common entry.
    Header { bytes: Vec<u8>, address: u64, offset: u64, size: u64 },
    /// The first address of each entry, and its place.
    Scanned(Vec<(u64, usize)>),
}

/// Runs `$body` with the table's bytes as whichever of gimli's two section types they are.
macro_rules! with_section {
    ($table:expr, |$section:ident| $body:expr) => {
        match $table.kind {
            Kind::DebugFrame => with_section!(@as DebugFrame, $table, $section, $body),
            Kind::EhFrame => with_section!(@as EhFrame, $table, $section, $body),
        }
    };
    (@as $kind:ident, $table:expr, $section:ident, $body:expr) => {{
        let mut $section = gimli::$kind::new(&$table.bytes, $table.elf.byte_order());
        $section.set_address_size(address_size(&$table.elf));
        $section.set_vendor(gimli::Vendor::AArch64);
        $body
    }};
}

fn address_size(elf: &Elf) -> u8 {
    if elf.is_64 { 8 } else { 4 }
}

impl Kind {
    fn section(self) -> &'static str {
        match self {
            Self::EhFrame => ".eh_frame",
            Self::DebugFrame => ".debug_frame",
        }
    }

    fn load(self, binary: &Binary) -> Option<Table> {
        let elf = binary.elf()?;
        let is_in_debug_file =
            matches!(self, Self::DebugFrame) && elf.unpacked_size(self.section()).is_none();
        Table::scanned(if is_in_debug_file { binary.debug_file()? } else { elf }, self)
    }

    fn loads_quickly(self, binary: &Binary) -> bool {
        match binary.elf().and_then(|elf| elf.unpacked_size(self.section())) {
            Some(size) => size <= QUICKLY_SCANNED_BYTES,
            None => matches!(self, Self::EhFrame) || !binary.may_have_debug_file(),
        }
    }
}

impl ScannedTables {
    fn slot(&self, kind: Kind) -> &OnceLock<Option<Table>> {
        match kind {
            Kind::EhFrame => &self.eh_frame,
            Kind::DebugFrame => &self.debug_frame,
        }
    }

    pub fn bytes(&self) -> usize {
        [&self.eh_frame, &self.debug_frame]
            .into_iter()
            .filter_map(|slot| slot.get()?.as_ref())
            .map(Table::bytes)
            .sum()
    }

    pub fn load(&self, binary: &Binary) {
        let has_index = || binary.elf().and_then(Table::indexed).is_some();
        self.eh_frame.get_or_init(|| if has_index() { None } else { Kind::EhFrame.load(binary) });
        self.debug_frame.get_or_init(|| Kind::DebugFrame.load(binary));
    }
}

impl UnwindTables {
    pub fn load(binary: Arc<Binary>) -> Self {
        Self { indexed: binary.elf().and_then(Table::indexed), binary, awaits_scan: false }
    }

    /// The memory in use, beside what the binary holds.
    pub fn bytes(&self) -> usize {
        self.indexed.as_ref().map_or(0, Table::bytes)
    }

    /// The start and size of the function at an address. Nothing is pending once the symbols are loaded.
    pub fn bounds(&mut self, LinkAddress(address): LinkAddress) -> Option<(LinkAddress, u64)> {
        let bounds = |table: &Table, place| {
            with_section!(table, |section| entry(&section, &table.bases, place, address)
                .map(|entry| (LinkAddress(entry.initial_address()), entry.len())))
        };
        self.search(address, bounds).ok()?
    }

    /// The same, if the function's entry has no instructions.
    pub fn blank_entry(&mut self, LinkAddress(address): LinkAddress) -> Option<(LinkAddress, u64)> {
        let bounds = |table: &Table, place| {
            with_section!(table, |section| {
                let entry = entry(&section, &table.bases, place, address)?;
                let mut instructions = entry.instructions(&section, &table.bases);
                let is_blank = std::iter::from_fn(|| instructions.next().ok()?)
                    .all(|step| step == gimli::CallFrameInstruction::Nop);
                is_blank.then(|| (LinkAddress(entry.initial_address()), entry.len()))
            })
        };
        self.search(address, bounds).ok()?
    }

    pub fn rule(&mut self, LinkAddress(address): LinkAddress) -> Result<Option<Rule>, Pending> {
        let Some(architecture) = self.binary.elf().and_then(|elf| elf.architecture) else { return Ok(None) };
        if let Some(frame) = self.binary.go().and_then(|go| go.frame(LinkAddress(address))) {
            return Ok(Some(frame.rule(architecture)));
        }
        let listed = self.search(address, |table, place| {
            with_section!(table, |section| compile(&section, &table.bases, place, address, architecture))
        })?;
        Ok(listed.or_else(|| well_known_rule(self.binary.elf()?, architecture, address)))
    }

    fn search<T>(
        &mut self,
        address: u64,
        look: impl Fn(&Table, usize) -> Option<T>,
    ) -> Result<Option<T>, Pending> {
        let mut kinds = &[Kind::EhFrame, Kind::DebugFrame][..];
        if let Some(table) = &mut self.indexed {
            if let Some(found) = table.fetch_entry(address).and_then(|place| look(table, place)) {
                return Ok(Some(found));
            }
            kinds = &[Kind::DebugFrame];
        }
        let loaded = self.binary.loaded();
        for &kind in kinds {
            let slot = loaded.scanned_tables.slot(kind);
            if slot.get().is_none() && (self.awaits_scan || !kind.loads_quickly(&self.binary)) {
                self.awaits_scan = true;
                return Err(Pending);
            }
            let table = slot.get_or_init(|| kind.load(&self.binary)).as_ref();
            if let Some(found) = table.and_then(|table| look(table, table.scanned_entry(address)?)) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}

/// Code that often has no entry: PLT stubs, and the trampoline that a signal handler returns to.
fn well_known_rule(elf: &Elf, architecture: Architecture, address: u64) -> Option<Rule> {
    let mut stubs = plt::SECTIONS.into_iter().filter_map(|name| elf.section(name));
    if stubs.any(|section| address.wrapping_sub(section.address) < section.size) {
        return Some(Rule::of_stub(architecture));
    }
    // A return address is looked up a byte early; a sample may be at the system call itself.
    let starts = [1, 0, -4, -5, -7].into_iter().filter_map(|distance| address.checked_add_signed(distance));
    starts
        .filter_map(|start| elf.bytes_at(start, 9))
        .find_map(|code| Rule::of_signal_return(architecture, &code))
}

impl Table {
    fn indexed(elf: &Arc<Elf>) -> Option<Self> {
        let segment = elf.eh_frame_hdr.filter(|segment| segment.size <= MAX_SCANNED_BYTES)?;
        let bytes = elf.contents.read(segment.offset.0, segment.size)?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(segment.address.0);
        let header =
            gimli::EhFrameHdr::new(&bytes, elf.byte_order()).parse(&bases, address_size(elf)).ok()?;
        header.table()?;
        let address = header.eh_frame_ptr().direct().ok()?;
        let (offset, size) = elf.locate(address)?;
        let size = elf.section(".eh_frame").map_or(size, |section| section.size);
        Some(Self {
            elf: elf.clone(),
            kind: Kind::EhFrame,
            bases: bases.set_eh_frame(address),
            bytes: Vec::new(),
            index: Index::Header { bytes, address, offset, size },
            entries: HashMap::default(),
            entry_bytes: 0,
        })
    }

    fn scanned(elf: &Arc<Elf>, kind: Kind) -> Option<Self> {
        let name = kind.section();
        let (address, size) = elf.section(name).map_or((0, 0), |section| (section.address, section.size));
        (size <= MAX_SCANNED_BYTES).then_some(())?;
        let bases = BaseAddresses::default().set_eh_frame(address);
        let mut table = Self {
            elf: elf.clone(),
            kind,
            bases,
            bytes: elf.section_bytes(name)?,
            index: Index::Scanned(Vec::new()),
            entries: HashMap::default(),
            entry_bytes: 0,
        };
        table.index = Index::Scanned(with_section!(table, |section| scan(&section, &table.bases)));
        Some(table)
    }

    /// Where the one entry that could cover an address is.
    fn scanned_entry(&self, target: u64) -> Option<usize> {
        let Index::Scanned(starts) = &self.index else { return None };
        Some(starts[..starts.partition_point(|&(start, _)| start <= target)].last()?.1)
    }

    /// The same by the linker's index. That entry is then in memory.
    fn fetch_entry(&mut self, target: u64) -> Option<usize> {
        let Index::Header { ref bytes, address, offset, size } = self.index else { return None };
        let order = self.elf.byte_order();
        let header = gimli::EhFrameHdr::new(bytes, order).parse(&self.bases, address_size(&self.elf)).ok()?;
        let pointer = header.table()?.lookup(target, &self.bases).ok()?.direct().ok()?;
        let place = pointer.checked_sub(address)?;
        if self.entry_bytes > KEPT_ENTRY_BYTES {
            (self.entries, self.entry_bytes) = (HashMap::default(), 0);
        }
        let mut load = |place: u64| {
            if !self.entries.contains_key(&place) {
                let entry = self.read_entry(offset.checked_add(place)?, size.checked_sub(place)?)?;
                self.entry_bytes += entry.len() + size_of::<(u64, Box<[u8]>)>();
                self.entries.insert(place, entry.into());
            }
            Some(order.read_u32(&self.entries[&place][4..]))
        };
        // The second word is the distance from itself back to the common entry.
        let common_place = (place + 4).checked_sub(load(place)?.into())?;
        load(common_place)?;
        let (common, entry) = (&self.entries[&common_place], &self.entries[&place]);
        let new_place = common.len();
        self.bytes = [&common[..], entry].concat();
        order.write_u32(&mut self.bytes[new_place + 4..], new_place as u32 + 4);
        // Its addresses are relative to where it is.
        self.bases = self.bases.clone().set_eh_frame(pointer.wrapping_sub(new_place as u64));
        Some(new_place)
    }

    /// The entry at a file offset, from which the section has `room` bytes left.
    fn read_entry(&self, offset: u64, room: u64) -> Option<Vec<u8>> {
        let mut bytes = self.elf.contents.read(offset, room.min(USUAL_ENTRY_BYTES))?;
        let size = u64::from(self.elf.byte_order().read_u32(bytes.get(..4)?)) + 4;
        (8..=room.min(MAX_ENTRY_BYTES)).contains(&size).then_some(())?;
        bytes.truncate(size as usize);
        if bytes.len() as u64 == size { Some(bytes) } else { self.elf.contents.read(offset, size) }
    }

    fn bytes(&self) -> usize {
        self.bytes.capacity()
            + self.entry_bytes
            + match &self.index {
                Index::Header { bytes, .. } => bytes.capacity(),
                Index::Scanned(starts) => starts.capacity() * size_of::<(u64, usize)>(),
            }
    }
}

fn scan<'a, S: UnwindSection<Slice<'a>>>(section: &S, bases: &BaseAddresses) -> Vec<(u64, usize)> {
    let mut entries = section.entries(bases);
    let start = |entry| match entry {
        CieOrFde::Fde(partial) => partial.parse(S::cie_from_offset).ok(),
        CieOrFde::Cie(_) => None,
    };
    // The linker leaves the entries of discarded functions at address 0.
    let kept = std::iter::from_fn(|| entries.next().ok()?)
        .filter_map(start)
        .filter(|entry| entry.initial_address() != 0 && entry.len() != 0);
    let mut starts: Vec<_> = kept.map(|entry| (entry.initial_address(), entry.offset())).collect();
    starts.sort_unstable();
    starts
}

fn entry<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    place: usize,
    address: u64,
) -> Option<Entry<'a>> {
    section
        .fde_from_offset(bases, place.into(), S::cie_from_offset)
        .ok()
        .filter(|entry| entry.contains(address))
}

fn compile<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    place: usize,
    address: u64,
    architecture: Architecture,
) -> Option<Rule> {
    let entry = entry(section, bases, place, address)?;
    let mut context = gimli::UnwindContext::new();
    let row = entry.unwind_info_for_address(section, bases, &mut context, address).ok()?;
    let code = |expression: &gimli::UnwindExpression<usize>| -> Option<Box<[u8]>> {
        Some(
            expression
                .get(section)
                .ok()
                .filter(|code| code.0.len() <= MAX_EXPRESSION_BYTES)?
                .0
                .slice()
                .into(),
        )
    };
    // No register has the last number, so its value is never known.
    let register = |dwarf: u16, offset| {
        RuleValue::Register(architecture.general_register(dwarf).unwrap_or(u16::MAX), offset)
    };
    let value = |number: u16, rule: &RegisterRule<usize>| {
        Some(match rule {
            RegisterRule::SameValue => register(number, 0),
            RegisterRule::Offset(distance) => RuleValue::SavedAt(*distance),
            RegisterRule::ValOffset(distance) => RuleValue::FrameAddress(*distance),
            RegisterRule::Register(other) => register(other.0, 0),
            RegisterRule::Expression(expression) => RuleValue::SavedAtExpression(code(expression)?),
            RegisterRule::ValExpression(expression) => RuleValue::Expression(code(expression)?),
            _ => RuleValue::Undefined,
        })
    };
    let link = entry.cie().return_address_register();
    let is_signal_frame = entry.is_signal_trampoline();
    let saved = row.registers().filter(|(dwarf, _)| *dwarf != link);
    let saved = saved
        .filter_map(|(dwarf, rule)| Some((architecture.general_register(dwarf.0)?, value(dwarf.0, rule))));
    Some(Rule {
        frame_address: match row.cfa() {
            CfaRule::RegisterAndOffset { register: base, offset } => register(base.0, *offset),
            CfaRule::Expression(expression) => RuleValue::Expression(code(expression)?),
        },
        return_address: value(link.0, &row.register(link).unwrap_or(RegisterRule::SameValue))?,
        saved: saved.map(|(number, value)| Some((number, value?))).collect::<Option<_>>()?,
        is_signal_frame,
    })
}
