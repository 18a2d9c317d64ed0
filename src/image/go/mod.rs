//! Go's table of functions, `.gopclntab`, which no stripping removes. It has names, lines, inlined calls
//! and the size of each frame. The layouts are those of Go 1.18 and of 1.20 onwards.

mod frames;
mod lines;
mod module_data;

pub use frames::GoFrame;

use super::{Elf, Symbol};
use crate::model::{LinkAddress, Text};
use module_data::ModuleData;
use std::sync::Arc;

const HEADER_BYTES: u64 = 72;
const MAX_FUNCTIONS: u64 = 1 << 23;
const MAX_NAME_BYTES: u64 = 16 << 10;
const MAX_TABLE_BYTES: u64 = 1 << 20;
/// With the references to all the tables that we use.
const FUNCTION_BYTES: u64 = 128;

#[derive(Debug)]
pub struct GoTable {
    elf: Arc<Elf>,
    /// Since 1.20, which moved some fields.
    has_first_lines: bool,
    instruction_bytes: u64,
    module: ModuleData,
    /// The addresses of its parts.
    names: u64,
    units: u64,
    files: u64,
    value_tables: u64,
    functions: u64,
    /// The start of each function in the text, and the place of its record. The last only marks the end.
    index: Vec<[u32; 2]>,
}

struct Function {
    start: u64,
    size: u64,
    record: Vec<u8>,
}

fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    bytes.get(at..)?.first_chunk().copied().map(u32::from_le_bytes)
}

/// Whether it has first lines, and the size of the smallest instruction.
fn parse_magic(header: &[u8]) -> Option<(bool, u64)> {
    match *header {
        [version @ (0xf0 | 0xf1), 0xff, 0xff, 0xff, 0, 0, step @ (1 | 4), 8, ..] => {
            Some((version == 0xf1, step.into()))
        }
        _ => None,
    }
}

/// Where the table may be. A C linker merges its section into another.
fn candidates(elf: &Elf) -> Vec<u64> {
    if let Some(section) = elf.section(".gopclntab").or(elf.section(".data.rel.ro.gopclntab")) {
        return vec![section.address];
    }
    let mut found = Vec::new();
    if let Some(section) = elf.section(".go.buildinfo").and(elf.section(".data.rel.ro")) {
        module_data::scan_words(elf, section, |address, word| {
            found.extend(parse_magic(&word.to_le_bytes()).map(|_| address));
        });
    }
    found.truncate(4);
    found
}

impl GoTable {
    pub(super) fn find(elf: &Arc<Elf>) -> Option<Self> {
        elf.architecture?;
        candidates(elf).into_iter().find_map(|address| Self::at(elf, address))
    }

    fn at(elf: &Arc<Elf>, address: u64) -> Option<Self> {
        let header = elf.bytes_at(address, HEADER_BYTES)?;
        let (has_first_lines, instruction_bytes) = parse_magic(&header)?;
        let word = |index: usize| header.as_chunks().0.get(index).copied().map(u64::from_le_bytes);
        let part = |index| address.checked_add(word(index)?).filter(|&part| part < 1 << 48);
        let (count, names, functions) =
            (word(1).filter(|&count| count <= MAX_FUNCTIONS)?, part(4)?, part(8)?);
        let index = elf.bytes_at(functions, 8 * (count + 1))?;
        let index: Vec<_> = index
            .chunks_exact(8)
            .map(|pair| Some([u32_at(pair, 0)?, u32_at(pair, 4)?]))
            .collect::<Option<_>>()?;
        let module = ModuleData::find(elf, address, names, has_first_lines)?;
        // Else the text is in several pieces, which the offsets leave out of account.
        (module.text.checked_add(index.last()?[0].into())? == module.text_end).then_some(())?;
        Some(Self {
            elf: elf.clone(),
            has_first_lines,
            instruction_bytes,
            module,
            names,
            units: part(5)?,
            files: part(6)?,
            value_tables: part(7)?,
            functions,
            index,
        })
    }

    fn function(&self, LinkAddress(address): LinkAddress) -> Option<Function> {
        let offset = u32::try_from(address.checked_sub(self.module.text)?).ok()?;
        let next = self.index.partition_point(|&[start, _]| start <= offset);
        let (&[start, place], &[end, _]) = (self.index.get(next.checked_sub(1)?)?, self.index.get(next)?);
        let record = self.elf.bytes_at(self.functions + u64::from(place), FUNCTION_BYTES)?;
        (u32_at(&record, 0)? == start && (start..end).contains(&offset)).then(|| Function {
            start: self.module.text + u64::from(start),
            size: u64::from(end - start),
            record,
        })
    }

    /// `None` unless a string starts there.
    fn text(&self, table: u64, offset: u32) -> Option<Text> {
        [256, MAX_NAME_BYTES].into_iter().find_map(|most| {
            let bytes = self.elf.bytes_at((table + u64::from(offset)).checked_sub(1)?, most)?;
            let (&before, text) = bytes.split_first()?;
            let text = &text[..memchr::memchr(0, text)?];
            ((offset == 0 || before == 0) && !text.is_empty()).then(|| Text::new(text))
        })
    }

    fn name(&self, function: &Function) -> Option<Text> {
        self.text(self.names, u32_at(&function.record, 4)?)
    }

    pub(super) fn symbol(&self, address: LinkAddress) -> Option<Symbol> {
        let function = self.function(address)?;
        // The gaps between functions, where a linker may put others, have no frame size.
        self.frame_bytes(&function, address)?;
        Some(Symbol { start: LinkAddress(function.start), size: function.size, name: self.name(&function) })
    }

    /// The value at an address, in the table that the record refers to at `field`.
    fn value(&self, function: &Function, field: usize, LinkAddress(address): LinkAddress) -> Option<i32> {
        let table =
            self.value_tables + u64::from(u32_at(&function.record, field).filter(|&table| table != 0)?);
        let offset = address.checked_sub(function.start)?;
        let bytes = self.elf.bytes_at(table, (32 + 6 * offset).min(MAX_TABLE_BYTES))?;
        value_at(&bytes, offset / self.instruction_bytes)
    }

    fn frame_bytes(&self, function: &Function, address: LinkAddress) -> Option<u32> {
        self.value(function, 16, address)?.try_into().ok()
    }

    /// Where the record's fixed part ends.
    fn record_bytes(&self) -> usize {
        if self.has_first_lines { 44 } else { 40 }
    }
}

/// A table is a series of pairs: a change of the value, and for how many instructions it then holds.
fn value_at(table: &[u8], instruction: u64) -> Option<i32> {
    let mut table = gimli::EndianSlice::new(table, gimli::LittleEndian);
    let mut next = || u32::try_from(gimli::Reader::read_uleb128(&mut table).ok()?).ok();
    let (mut value, mut end) = (-1i32, 0u64);
    while end <= instruction {
        let change = next().filter(|&change| change != 0 || end == 0)?;
        value = value.wrapping_add(((change & 1).wrapping_neg() ^ change >> 1) as i32);
        end += u64::from(next()?);
    }
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::value_at;

    #[test]
    fn a_value_holds_for_its_instructions_and_none_lies_past_the_end() {
        let table = [2, 4, 0x80, 1, 10, 127, 1, 0];
        let values = [0, 3, 4, 13, 14, 15].map(|instruction| value_at(&table, instruction));
        assert_eq!(values, [Some(0), Some(0), Some(64), Some(64), Some(0), None]);
    }
}
