//! The functions in an ELF symbol table. Their names stay in the file until they are wanted.

use super::elf::{Elf, Section};
use super::{Analysis, Contents, Symbol, demangle::demangle};
use crate::model::{HashMap, LinkAddress};
use crate::shortage::has_room_for;
use object::read::elf::Sym;
use object::{Endianness, elf};
use std::sync::{Arc, Mutex};

const MAX_NAME_BYTES: u64 = 16 << 10;
/// Hand-written code has few symbols without a size, and each takes some analysis.
const MAX_ANALYSED: usize = 4096;
const MAX_CACHED_NAMES: usize = 1 << 14;
/// With its slot in the cache.
const USUAL_CACHED_NAME_BYTES: usize = 192;

#[derive(Clone, Copy, Debug)]
struct Entry {
    start: u64,
    size: u32,
    name: u32,
    is_local: bool,
    /// The table gave no size, so the symbol reaches to the next one.
    is_open_ended: bool,
    /// Of an open-ended one: how far its own code is seen to reach. Functions without symbols may follow.
    sure_size: u16,
}

#[derive(Debug)]
pub struct SymbolTable {
    elf: Arc<Elf>,
    strings: Section,
    /// Whether it lists every function, and not only those exported.
    is_complete: bool,
    entries: Vec<Entry>,
    /// The functions whose names have been read, by their start.
    named: Mutex<HashMap<u64, Option<Symbol>>>,
}

impl SymbolTable {
    /// `analysis` is of the binary itself, as a debug file has no code.
    pub fn load(elf: &Arc<Elf>, name: &str, analysis: Option<&mut Analysis>) -> Option<Self> {
        let section = elf
            .section(name)
            .filter(|section| section.size <= Contents::MAX_READ && has_room_for(2 * section.size))?;
        let strings = elf.sections.get(section.link)?.clone();
        let mut entries = Vec::new();
        let gather =
            if elf.is_64 { gather::<elf::Sym64<Endianness>> } else { gather::<elf::Sym32<Endianness>> };
        elf.contents.scan(section.offset, section.size, |piece| gather(elf, piece, &mut entries))?;
        let mut table = Self {
            elf: elf.clone(),
            strings,
            is_complete: name == ".symtab",
            entries,
            named: Mutex::default(),
        };
        table.bound_open_ends(analysis);
        Some(table)
    }

    /// Drops the labels inside functions, and ends each other open symbol at the next.
    fn bound_open_ends(&mut self, analysis: Option<&mut Analysis>) {
        let mut entries = std::mem::take(&mut self.entries);
        entries.sort_unstable_by_key(|entry| (entry.start, entry.is_open_ended, entry.is_local));
        let mut covered = 0;
        entries.retain(|entry| {
            if entry.is_open_ended {
                return entry.start >= covered && !self.is_assembler_mark(entry);
            }
            covered = covered.max(entry.start.saturating_add(entry.size.into()));
            true
        });
        self.drop_local_labels(&mut entries, analysis);
        let (mut here, mut next) = (u64::MAX, u64::MAX);
        for entry in entries.iter_mut().rev() {
            if entry.start < here {
                (here, next) = (entry.start, here);
            }
            if entry.is_open_ended {
                entry.size = u64::from(entry.size).min(next - entry.start) as u32;
            }
        }
        entries.shrink_to_fit();
        self.entries = entries;
    }

    /// A local symbol without a size is a label of the function before it, if that function's code
    /// runs on into it, or if it has that function's name and a dot, as nasm writes it.
    fn drop_local_labels(&self, entries: &mut Vec<Entry>, mut analysis: Option<&mut Analysis>) {
        let name = |entry: &Entry| read_name(&self.elf, &self.strings, entry.name).unwrap_or_default();
        let is_label = |entry: &Entry| entry.is_open_ended && entry.is_local;
        let (mut kept, mut analysed) = (0, 0);
        // Its place, the start of its labels' names, and how far it can reach.
        let mut function: Option<(usize, Vec<u8>, u32)> = None;
        for index in 0..entries.len() {
            let mut entry = entries[index];
            if let Some((at, prefix, room)) = function.as_ref().filter(|_| is_label(&entry)) {
                let Entry { start, sure_size, .. } = entries[*at];
                if entry.start > start && entry.start - start < sure_size.into() {
                    continue;
                } else if entry.start > start && name(&entry).starts_with(prefix) {
                    entries[*at].size = *room;
                    continue;
                }
            }
            function = (entry.is_open_ended && analysed < MAX_ANALYSED).then(|| {
                analysed += 1;
                let mut later = entries[index..].iter().take(MAX_ANALYSED);
                let next = later.find(|later| later.start > entry.start && !is_label(later));
                let room = next.map_or(u64::MAX, |next| next.start - entry.start).min(entry.size.into());
                if let Some(extent) =
                    analysis.as_mut().map(|code| code.extent(LinkAddress(entry.start), room))
                {
                    entry.sure_size = extent.size.try_into().unwrap_or(u16::MAX);
                    entry.size = if extent.is_whole { extent.size } else { room } as u32;
                }
                (kept, [name(&entry), b".".to_vec()].concat(), room as u32)
            });
            entries[kept] = entry;
            kept += 1;
        }
        entries.truncate(kept);
    }

    /// Arm's `$x` and `$d`, local labels, and the nameless.
    fn is_assembler_mark(&self, entry: &Entry) -> bool {
        let first = self.elf.contents.read(self.strings.offset.saturating_add(entry.name.into()), 1);
        first.is_none_or(|first| b"$.\0".contains(&first[0]))
    }

    /// The function at an address. `unwind_start` gives the start of the unwind entry there.
    pub fn find(&self, address: u64, unwind_start: impl FnOnce() -> Option<u64>) -> Option<Symbol> {
        const MAX_NESTING: usize = 32;
        let before = &self.entries[..self.entries.partition_point(|entry| entry.start <= address)];
        let mut holders = before
            .iter()
            .rev()
            .take(MAX_NESTING)
            .filter(|entry| address - entry.start < entry.size.into())
            .peekable();
        let innermost = **holders.peek()?;
        if innermost.is_open_ended && address - innermost.start >= innermost.sure_size.into() {
            match unwind_start() {
                Some(start) if start <= innermost.start => {}
                None if self.is_complete => {}
                _ => return None,
            }
        }
        let aliases = holders.take_while(|entry| entry.start == innermost.start);
        let mut named = self.named.lock().ok()?;
        if named.len() >= MAX_CACHED_NAMES {
            named.clear();
        }
        let symbol = named.entry(innermost.start).or_insert_with(|| self.best_known(aliases));
        symbol.clone().filter(|symbol| address - symbol.start.0 < symbol.size)
    }

    /// Of several names for one function, the public one is what a programmer calls it.
    fn best_known<'a>(&self, aliases: impl Iterator<Item = &'a Entry>) -> Option<Symbol> {
        let named = aliases
            .filter_map(|entry| Some((entry, demangle(&read_name(&self.elf, &self.strings, entry.name)?))));
        let (entry, name) = named.min_by_key(|(entry, name)| {
            (name.len() - name.trim_start_matches('_').len(), entry.is_local, name.len(), name.clone())
        })?;
        Some(Symbol { start: LinkAddress(entry.start), size: entry.size.into(), name: Some(name) })
    }

    /// An estimate of the memory in use.
    pub fn bytes(&self) -> usize {
        let unpacked = if let Contents::Memory(bytes) = &self.elf.contents { bytes.capacity() } else { 0 };
        let names = self.named.lock().map_or(0, |named| named.len()) * USUAL_CACHED_NAME_BYTES;
        self.entries.capacity() * size_of::<Entry>() + names + unpacked
    }

    pub fn starts(&self) -> impl Iterator<Item = u64> {
        self.entries.iter().map(|entry| entry.start)
    }
}

fn gather<S: Sym<Endian = Endianness>>(elf: &Elf, bytes: &[u8], entries: &mut Vec<Entry>) {
    let Ok((symbols, _)) = object::pod::slice_from_bytes::<S>(bytes, bytes.len() / size_of::<S>()) else {
        return;
    };
    entries.extend(symbols.iter().filter_map(|symbol| {
        matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC | elf::STT_NOTYPE).then_some(())?;
        let section = elf.code_section(symbol.st_shndx(elf.endian).0, symbol.st_value(elf.endian).into())?;
        // A relocatable file's sections all start at 0, and only the first is placed there.
        (!elf.is_relocatable || section.name == ".text").then_some(())?;
        let start = symbol.st_value(elf.endian).into() & !u64::from(elf.has_thumb_bit);
        let room = section.size.checked_sub(start.checked_sub(section.address)?)?;
        let size: u64 = symbol.st_size(elf.endian).into();
        Some(Entry {
            start,
            size: u32::try_from(if size == 0 { room } else { size.min(room) }).ok()?,
            name: symbol.st_name(elf.endian),
            is_local: symbol.is_local(),
            is_open_ended: size == 0,
            sure_size: 0,
        })
    }));
}

pub fn read_name(elf: &Elf, strings: &Section, at: u32) -> Option<Vec<u8>> {
    let left = strings.size.checked_sub(at.into())?;
    [256, MAX_NAME_BYTES].into_iter().find_map(|most| {
        let mut bytes = elf.contents.read(strings.offset.checked_add(at.into())?, left.min(most))?;
        bytes.truncate(memchr::memchr(0, &bytes).or((most == MAX_NAME_BYTES).then_some(bytes.len()))?);
        Some(bytes).filter(|name| !name.is_empty())
    })
}
