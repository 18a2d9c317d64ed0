//! PLT stubs have no symbols. Each jumps through a slot, and the slot's relocation names its target.

use super::elf::{Elf, Section};
use super::{Contents, demangle::demangle, symbols::read_name};
use crate::model::{Architecture, HashMap, Text};
use object::{Endianness, elf};

pub const SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];
const STUB_BYTES: u64 = 16;
const MAX_PLT_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// An index into `.dynsym`.
    Import(u32),
    /// The address of the function that chooses the implementation.
    Indirect(u64),
}

#[derive(Debug)]
pub struct Stub {
    pub start: u64,
    pub size: u64,
    pub target: Target,
}

/// The stubs, in order of address.
pub fn stubs(elf: &Elf) -> Vec<Stub> {
    let mut by_slot: HashMap<u64, Vec<(u64, u64)>> = HashMap::default();
    let sections = SECTIONS.into_iter().filter_map(|name| elf.section(name));
    let guessed = surroundings(elf);
    for section in sections.chain(&guessed).filter(|section| section.size <= MAX_PLT_BYTES) {
        let mut end = section.address.saturating_add(section.size);
        for (start, slot) in jumps(elf, section).into_iter().rev() {
            by_slot.entry(slot).or_default().push((start, STUB_BYTES.min(end.saturating_sub(start))));
            end = start;
        }
    }
    let mut stubs = Vec::new();
    let names = if elf.is_64 {
        [".rela.plt", ".rela.iplt", ".rela.dyn"]
    } else {
        [".rel.plt", ".rel.iplt", ".rel.dyn"]
    };
    for section in names.into_iter().filter_map(|name| elf.section(name)) {
        // Ordinary code jumps through the other slots too, and only a section would distinguish it from a stub.
        let is_ambiguous = guessed.is_some() && section.name != ".rela.plt";
        if by_slot.is_empty() || section.size > Contents::MAX_READ || is_ambiguous {
            continue;
        }
        elf.contents.scan(section.offset, section.size, |piece| {
            for (slot, target) in relocations(elf, piece) {
                let users = by_slot.remove(&slot).unwrap_or_default();
                stubs.extend(users.into_iter().map(|(start, size)| Stub { start, size, target }));
            }
        });
    }
    stubs.sort_unstable_by_key(|stub| stub.start);
    stubs
}

/// Each slot, and what it will point to.
fn relocations(elf: &Elf, bytes: &[u8]) -> Vec<(u64, Target)> {
    use object::pod::slice_from_all_bytes as parse;
    let wide = |relocation: &elf::Rela64<Endianness>| {
        let target = match relocation.r_sym(elf.endian, false) {
            0 => Target::Indirect(relocation.r_addend.get(elf.endian) as u64),
            index => Target::Import(index),
        };
        (relocation.r_offset.get(elf.endian), target)
    };
    let narrow = |relocation: &elf::Rel32<Endianness>| {
        let index = Some(relocation.r_sym(elf.endian)).filter(|&index| index > 0)?;
        Some((relocation.r_offset.get(elf.endian).into(), Target::Import(index)))
    };
    match elf.is_64 {
        true => parse(bytes).unwrap_or_default().iter().map(wide).collect(),
        false => parse(bytes).unwrap_or_default().iter().filter_map(narrow).collect(),
    }
}

pub fn find(stubs: &[Stub], address: u64) -> Option<&Stub> {
    stubs[..stubs.partition_point(|stub| stub.start <= address)]
        .last()
        .filter(|stub| address - stub.start < stub.size)
}

/// Code that includes the stubs, where no header says where they are. Until it is bound, the first
/// slot points to their start.
fn surroundings(elf: &Elf) -> Option<Section> {
    const SLACK: u64 = 4096;
    let relocations = elf.section(".rela.plt").filter(|_| elf.has_rebuilt_sections && elf.is_64)?;
    let word = |bytes: Vec<u8>| Some(object::Endian::read_u64(elf.endian, bytes.try_into().ok()?));
    let slot = word(elf.contents.read(relocations.offset, 8)?)?;
    let address = word(elf.bytes_at(slot, 8)?)? & !(STUB_BYTES - 1);
    let (offset, available) = elf.locate(address)?;
    let size = available.min(relocations.size.saturating_mul(2).saturating_add(SLACK));
    Some(Section { address, offset, size, ..Section::default() })
}

pub fn import_name(elf: &Elf, index: u32) -> Option<Text> {
    let table = elf.section(".dynsym")?;
    let size =
        if elf.is_64 { size_of::<elf::Sym64<Endianness>>() } else { size_of::<elf::Sym32<Endianness>>() };
    // Either kind of symbol starts with its name.
    let name = elf.contents.read(table.offset.checked_add(u64::from(index) * size as u64)?, 4)?;
    let name = object::Endian::read_u32(elf.endian, name.try_into().ok()?);
    Some(demangle(&read_name(elf, elf.sections.get(table.link)?, name)?))
}

/// The address of each stub in a section, and of the slot that it jumps through.
fn jumps(elf: &Elf, section: &Section) -> Vec<(u64, u64)> {
    type Decoder<'a> = &'a dyn Fn(&[u8], u64) -> Option<u64>;
    let table = elf.section(".got.plt").or(elf.section(".got")).map(|table| table.address);
    let (step, decode): (_, Decoder) = match elf.architecture {
        Some(Architecture::X86_64) => (8, &x86_slot),
        Some(Architecture::Aarch64) => (4, &aarch64_slot),
        Some(Architecture::X86) => (8, &|code, _| narrow_x86_slot(code, table)),
        None => return Vec::new(),
    };
    let code = elf.bytes_of(section).unwrap_or_default();
    let jump = |at: usize| {
        let address = section.address.checked_add(at as u64)?;
        Some((address, decode(&code[at..], address)?))
    };
    (0..code.len()).step_by(step).filter_map(jump).collect()
}

/// `jmp *slot(%rip)`, after any of `endbr64`, mold's `mov $index,%r11d` and `bnd`.
fn x86_slot(code: &[u8], address: u64) -> Option<u64> {
    let rest = code.strip_prefix(&[0xf3, 0x0f, 0x1e, 0xfa]).unwrap_or(code);
    let rest = if rest.starts_with(&[0x41, 0xbb]) { rest.get(6..)? } else { rest };
    let rest = rest.strip_prefix(&[0xf2]).unwrap_or(rest);
    let (distance, rest) = rest.strip_prefix(&[0xff, 0x25])?.split_first_chunk()?;
    address
        .checked_add((code.len() - rest.len()) as u64)?
        .checked_add_signed(i32::from_le_bytes(*distance).into())
}

/// `jmp *slot` or `jmp *offset(%ebx)`, after any `endbr32`. That register points to the table of slots.
fn narrow_x86_slot(code: &[u8], table: Option<u64>) -> Option<u64> {
    match *code.strip_prefix(&[0xf3, 0x0f, 0x1e, 0xfb]).unwrap_or(code) {
        [0xff, 0x25, a, b, c, d, ..] => Some(u32::from_le_bytes([a, b, c, d]).into()),
        [0xff, 0xa3, a, b, c, d, ..] => table?.checked_add_signed(i32::from_le_bytes([a, b, c, d]).into()),
        _ => None,
    }
}

/// `adrp x16, page` and `ldr x17, [x16, #offset]`.
fn aarch64_slot(code: &[u8], address: u64) -> Option<u64> {
    let (adrp, rest) = code.split_first_chunk()?;
    let (adrp, ldr) = (u32::from_le_bytes(*adrp), u32::from_le_bytes(*rest.first_chunk()?));
    (adrp & 0x9f00_001f == 0x9000_0010 && ldr & 0xffc0_03ff == 0xf940_0211).then_some(())?;
    let pages = (((adrp >> 5 & 0x7ffff) << 2 | adrp >> 29 & 3) << 11) as i32 >> 11;
    (address & !0xfff)
        .checked_add_signed(i64::from(pages) << 12)?
        .checked_add(u64::from(ldr >> 10 & 0xfff) * 8)
}
