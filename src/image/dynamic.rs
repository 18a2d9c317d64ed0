//! A binary runs without section headers, so they may be missing or broken. The sections that give
//! names are then rebuilt from what the loader uses: the segments, and the dynamic one's tags.

use super::elf::{Elf, Section};
use object::{Endian, elf, elf::DynamicTag};

/// Its largest bucket has to be found. The largest libraries have a tenth of this.
const MAX_BUCKET_BYTES: u64 = 4 << 20;
const MAX_CHAIN_BYTES: u64 = 16 << 10;

impl Elf {
    /// Changes nothing if the section headers agree with the tags.
    pub(super) fn rebuild_sections(&mut self, tags: &[(DynamicTag, u64)]) -> Option<()> {
        let tag = |wanted| tags.iter().find(|(tag, _)| *tag == wanted).map(|&(_, value)| value);
        let strings = self.section_at(".dynstr", tag(elf::DT_STRTAB)?, tag(elf::DT_STRSZ)?)?;
        let symbols = self.section_at(".dynsym", tag(elf::DT_SYMTAB)?, u64::MAX)?;
        (!self.has_headers_for(&symbols, &strings)).then_some(())?;
        let gnu_hash = tag(elf::DT_GNU_HASH).and_then(|at| self.section_at(".gnu.hash", at, u64::MAX));
        let count = (gnu_hash.as_ref().and_then(|table| self.count_hashed(table)))
            .or_else(|| self.words(self.locate(tag(elf::DT_HASH)?)?.0, 8)?.pop())?;
        let size = symbols.size.min(count * if self.is_64 { 24 } else { 16 });
        let has_addends = tag(elf::DT_PLTREL) == Some(elf::DT_RELA.0 as u64);
        let relocations = [
            (if has_addends { ".rela.plt" } else { ".rel.plt" }, elf::DT_JMPREL, elf::DT_PLTRELSZ),
            (".rela.dyn", elf::DT_RELA, elf::DT_RELASZ),
            (".rel.dyn", elf::DT_REL, elf::DT_RELSZ),
        ];
        let mut made = vec![strings, Section { size, link: self.sections.len(), ..symbols }];
        made.extend(gnu_hash);
        made.extend(
            relocations.iter().filter_map(|&(name, at, size)| self.section_at(name, tag(at)?, tag(size)?)),
        );
        let code = self.code.iter().filter_map(|code| self.section_at("", code.address.0, code.size));
        made.extend(code.map(|section| Section { is_code: true, ..section }));
        // The old ones keep their places, as an intact `.symtab` refers to its strings by index.
        for old in &mut self.sections {
            old.is_code = false;
            old.has_bytes &= made.iter().all(|new| new.name != old.name);
        }
        self.sections.extend(made);
        self.has_rebuilt_sections = true;
        Some(())
    }

    fn has_headers_for(&self, symbols: &Section, strings: &Section) -> bool {
        let agrees = |listed: &Section| {
            listed.offset == symbols.offset
                && self.sections.get(listed.link).is_some_and(|listed| listed.offset == strings.offset)
                && self.sections.iter().any(|section| section.is_code)
        };
        // A debug file keeps the segments of its binary, but not their bytes.
        self.sections.iter().any(|listed| listed.name == ".dynsym" && (!listed.has_bytes || agrees(listed)))
    }

    /// It ends with its segment at the latest.
    fn section_at(&self, name: &str, address: u64, size: u64) -> Option<Section> {
        let (offset, available) = self.locate(address)?;
        let size = size.min(available).min(self.contents.size().checked_sub(offset)?);
        Some(Section { name: name.into(), address, offset, size, has_bytes: true, ..Section::default() })
    }

    fn words(&self, offset: u64, bytes: u64) -> Option<Vec<u64>> {
        let bytes = self.contents.read(offset, bytes)?;
        Some(bytes.as_chunks().0.iter().map(|&word| self.endian.read_u32(word).into()).collect())
    }

    /// GNU's table does not say how many symbols there are, but its last chain ends with the last.
    fn count_hashed(&self, table: &Section) -> Option<u64> {
        let [buckets, first_hashed, filter_words] = self.words(table.offset, 12)?[..] else { return None };
        let buckets_at = 16 + filter_words * if self.is_64 { 8 } else { 4 };
        (4 * buckets <= MAX_BUCKET_BYTES).then_some(())?;
        let last = self.words(table.offset + buckets_at, 4 * buckets)?.into_iter().max()?;
        let Some(hashed) = last.checked_sub(first_hashed) else { return Some(first_hashed) };
        let chain_at = buckets_at + 4 * (buckets + hashed);
        let chain =
            self.words(table.offset + chain_at, table.size.checked_sub(chain_at)?.min(MAX_CHAIN_BYTES))?;
        Some(last + chain.iter().position(|link| link & 1 == 1)? as u64 + 1)
    }

    /// The section of a symbol, if it is one of code.
    pub(super) fn code_section(&self, index: u16, address: u64) -> Option<&Section> {
        if !self.has_rebuilt_sections {
            return self.sections.get(usize::from(index)).filter(|section| section.is_code);
        }
        (1..elf::SHN_LORESERVE).contains(&index).then_some(())?;
        let mut code = self.sections.iter().rev().take_while(|section| section.is_code);
        code.find(|section| address.wrapping_sub(section.address) < section.size)
    }
}
