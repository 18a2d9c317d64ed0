//! Finds an exported symbol by its name, through the hash table that the dynamic loader uses.

use super::{Elf, symbols::read_name};
use crate::model::LinkAddress;
use object::{LittleEndian, elf::Sym64};

const MAX_CHAIN: u64 = 256;

impl Elf {
    /// The address and size. Only for 64-bit, little-endian files.
    pub fn export(&self, name: &str) -> Option<(LinkAddress, u64)> {
        self.architecture.filter(|_| self.is_64)?;
        let (table, symbols) = (self.section(".gnu.hash")?, self.section(".dynsym")?);
        let word = |index: u64| {
            let mut bytes = [0; 4];
            self.contents.read_into(table.offset.checked_add(4 * index)?, &mut bytes)?;
            Some(u64::from(u32::from_le_bytes(bytes)))
        };
        let (buckets, first_hashed, buckets_at) = (word(0)?, word(1)?, 4 + 2 * word(2)?);
        let hash = u64::from(object::elf::gnu_hash(name.as_bytes()));
        let first = word(buckets_at + hash.checked_rem(buckets)?)?;
        for index in first..first + MAX_CHAIN {
            let link = word(buckets_at + buckets + index.checked_sub(first_hashed)?)?;
            if link | 1 == hash | 1 {
                const SIZE: u64 = size_of::<Sym64<LittleEndian>>() as u64;
                let bytes = self.contents.read(symbols.offset.checked_add(index * SIZE)?, SIZE)?;
                let symbol: &Sym64<LittleEndian> = object::pod::from_bytes(&bytes).ok()?.0;
                let found =
                    read_name(self, self.sections.get(symbols.link)?, symbol.st_name.get(LittleEndian))?;
                if found == name.as_bytes() && symbol.st_shndx.get(LittleEndian) != object::elf::SHN_UNDEF {
                    return Some((
                        LinkAddress(symbol.st_value.get(LittleEndian)),
                        symbol.st_size.get(LittleEndian),
                    ));
                }
            }
            (link & 1 == 0).then_some(())?;
        }
        None
    }

    /// The value that an exported variable starts with.
    pub fn exported_value<const BYTES: usize>(&self, name: &str) -> Option<[u8; BYTES]> {
        self.bytes_at(self.export(name)?.0.0, BYTES as u64)?.try_into().ok()
    }
}
