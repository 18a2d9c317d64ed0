//! The record by which Go's runtime finds its own table. It has the addresses that the table lacks.

use crate::image::{Elf, elf::Section};

const WORDS: usize = 41;
const MAX_SCANNED_BYTES: u64 = 256 << 20;
const MAX_CANDIDATES: usize = 8;

#[derive(Debug)]
pub struct ModuleData {
    pub text: u64,
    pub text_end: u64,
    /// What the references to a function's further data are offsets from.
    pub function_data: u64,
}

/// Passes each word of a section to `visit`, after its address.
pub fn scan_words(elf: &Elf, section: &Section, mut visit: impl FnMut(u64, u64)) {
    let mut address = section.address;
    elf.contents.scan(section.offset, section.size.min(MAX_SCANNED_BYTES), |piece| {
        for &word in piece.as_chunks().0 {
            visit(address, u64::from_le_bytes(word));
            address = address.wrapping_add(8);
        }
    });
}

/// The same for the words that the loader fills in, which a linker may leave as zeros in the file.
fn scan_relocations(elf: &Elf, mut visit: impl FnMut(u64, u64)) {
    let Some(section) = elf.section(".rela.dyn").or(elf.section(".rela")) else { return };
    elf.contents.scan(section.offset, section.size.min(MAX_SCANNED_BYTES), |piece| {
        for &[address, _, addend] in piece.as_chunks().0.as_chunks().0 {
            visit(u64::from_le_bytes(address), u64::from_le_bytes(addend));
        }
    });
}

impl ModuleData {
    /// The record starts with the addresses of the table and of its names.
    pub fn find(elf: &Elf, table: u64, names: u64, has_coverage: bool) -> Option<Self> {
        let mut candidates = Vec::new();
        let mut note = |address, word| {
            candidates.extend((word == table && candidates.len() < MAX_CANDIDATES).then_some(address))
        };
        scan_relocations(elf, &mut note);
        scan_words(elf, elf.section(".go.module").or(elf.section(".noptrdata"))?, &mut note);
        candidates.into_iter().find_map(|start: u64| {
            let bytes = elf.bytes_at(start, 8 * WORDS as u64)?;
            let mut words = <[[u8; 8]; WORDS]>::try_from(bytes.as_chunks().0).ok()?.map(u64::from_le_bytes);
            scan_relocations(elf, |address, addend| {
                if let Some(word) = words.get_mut((address.wrapping_sub(start) / 8) as usize) {
                    *word = addend;
                }
            });
            let function_data = words[if has_coverage { 40 } else { 38 }];
            (words[1] == names).then_some(Self { text: words[22], text_end: words[21], function_data })
        })
    }
}
