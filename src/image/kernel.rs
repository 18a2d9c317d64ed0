//! The running kernel: its symbols, modules and build id.

use super::{Symbol, demangle::demangle};
use crate::model::{Address, BuildId, HashSet, LinkAddress, Text};
use crate::shortage::watch;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

const RUNNING: &str = "/proc/kallsyms";
const PIECE_BYTES: u64 = 64 << 10;
const MAX_KALLSYMS_BYTES: u64 = 256 << 20;

/// A list of symbols in the format of `/proc/kallsyms`, read when first needed.
#[derive(Debug)]
pub struct Kallsyms {
    path: PathBuf,
    /// A symbol and the address at which a recording had it. The list may be of another boot.
    anchor: Option<(Text, u64)>,
    loaded: Mutex<Option<Arc<KernelSymbols>>>,
}

#[derive(Debug, Default)]
pub struct KernelSymbols {
    entries: Vec<Entry>,
    names: Vec<u8>,
    /// Each module's name, with every page in which it has a symbol.
    modules: HashSet<(Text, u64)>,
}

#[derive(Debug)]
struct Entry {
    start: u64,
    name: u32,
    name_bytes: u16,
    /// False for data, and for the marks at the ends of the kernel's code.
    is_function: bool,
    in_module: bool,
}

impl Kallsyms {
    pub fn at(path: impl Into<PathBuf>, anchor: Option<(Text, u64)>) -> Arc<Self> {
        Arc::new(Self { path: path.into(), anchor, loaded: Mutex::default() })
    }

    pub fn running() -> Arc<Self> {
        Self::at(RUNNING, None)
    }

    /// The running kernel's symbols, moved to where another boot had `anchor`.
    pub fn running_at(anchor: (Text, u64)) -> Arc<Self> {
        Self::at(RUNNING, Some(anchor))
    }

    /// Whether the running kernel has this symbol at this very address, and ends where one did
    /// that was recorded. Another build is all but sure to differ in size.
    pub fn is_running(anchor: &(Text, u64), end: u64) -> bool {
        Self::running().symbols(None).is_some_and(|symbols| {
            let is_at = |name: &str, address| symbols.start_of(name) == Some(address);
            is_at(&anchor.0, anchor.1) && (is_at("_etext", end) || is_at("_edata", end))
        })
    }

    /// The symbols, read again if they lack `module`. There are none if addresses are hidden.
    pub(super) fn symbols(&self, module: Option<&(Text, u64)>) -> Option<Arc<KernelSymbols>> {
        let has_module = |symbols: &Arc<KernelSymbols>| {
            module.is_none_or(|(name, start)| symbols.modules.contains(&(name.clone(), start >> 12)))
        };
        let mut loaded = self.loaded.lock().ok()?;
        // A copy never changes, and may come through a pipe.
        let is_running = self.anchor.is_none() && self.path == Path::new(RUNNING);
        if loaded.as_ref().is_none_or(|symbols| is_running && !has_module(symbols)) {
            let list = BufReader::with_capacity(
                64 << 10,
                watch(File::open(&self.path)).ok()?.take(MAX_KALLSYMS_BYTES),
            );
            *loaded = KernelSymbols::parse(list, self.anchor.as_ref()).map(Arc::new);
        }
        loaded.clone().filter(has_module)
    }

    pub fn why_empty(&self) -> String {
        match self.path.to_str() {
            Some(RUNNING) => "kernel functions have no names, as their addresses are hidden: sudo sysctl kernel.kptr_restrict=0".to_owned(),
            _ => format!("kernel functions have no names: {} has no addresses that fit the recording", Text::of_path(&self.path)),
        }
    }

    /// The code through which every interrupt and softirq passes. There is none if addresses are hidden.
    pub fn interrupt_code(&self) -> Vec<Range<Address>> {
        let Some(symbols) = self.symbols(None) else { return Vec::new() };
        let section = |name| {
            Some(
                symbols.start_of(&format!("__{name}_text_start"))?
                    ..symbols.start_of(&format!("__{name}_text_end"))?,
            )
        };
        // These lie outside the sections, since Linux 6.9 and on Arm.
        let function =
            |name| symbols.find(symbols.start_of(name)?, false).map(|it| it.start.0..it.start.0 + it.size);
        let ranges = [
            section("irqentry"),
            section("softirqentry"),
            function("handle_softirqs"),
            function("el1_interrupt"),
        ];
        ranges.into_iter().flatten().map(|range| Address(range.start)..Address(range.end)).collect()
    }

    pub fn are_visible(&self) -> bool {
        self.symbols(None).is_some()
    }
}

impl KernelSymbols {
    fn parse(mut list: impl BufRead, anchor: Option<&(Text, u64)>) -> Option<Self> {
        let mut symbols = Self::default();
        let mut lines = Vec::new();
        while list.by_ref().take(PIECE_BYTES).read_to_end(&mut lines).ok()? > 0 {
            list.read_until(b'\n', &mut lines).ok()?;
            let mut start = 0;
            for end in memchr::memchr_iter(b'\n', &lines).chain([lines.len()]) {
                symbols.add(&lines[std::mem::replace(&mut start, end + 1)..end]);
            }
            lines.clear();
        }
        if let Some((name, recorded)) = anchor {
            let listed = symbols.start_of(name)?;
            let core = symbols.entries.iter_mut().filter(|entry| !entry.in_module);
            core.for_each(|entry| entry.start = entry.start.wrapping_add(recorded.wrapping_sub(listed)));
        }
        symbols.entries.sort_by_key(|entry| entry.start);
        symbols.entries.shrink_to_fit();
        symbols.names.shrink_to_fit();
        (!symbols.entries.is_empty()).then_some(symbols)
    }

    fn add(&mut self, line: &[u8]) -> Option<()> {
        let mut rest = line;
        let mut fields = std::iter::from_fn(|| {
            rest = rest.trim_ascii_start();
            let field = rest.split_off(..memchr::memchr3(b' ', b'\t', b'\r', rest).unwrap_or(rest.len()))?;
            (!field.is_empty()).then_some(field)
        });
        let start =
            u64::from_str_radix(str::from_utf8(fields.next()?).ok()?, 16).ok().filter(|&start| start != 0)?;
        let (kind, name) = (fields.next()?, fields.next()?);
        let module = fields.next().and_then(|tag| tag.strip_prefix(b"[")?.strip_suffix(b"]"));
        if let Some(module) = module {
            self.modules.insert((Text::new(module), start >> 12));
        }
        // Padding before a function, and Arm's marks inside one, bound nothing.
        (!name.starts_with(b"__pfx_") && !name.starts_with(b"$")).then_some(())?;
        self.entries.push(Entry {
            start,
            name: self.names.len().try_into().ok()?,
            name_bytes: name.len().try_into().ok()?,
            is_function: matches!(kind, b"t" | b"T" | b"w" | b"W")
                && !matches!(name, b"_etext" | b"_einittext"),
            in_module: module.is_some(),
        });
        self.names.extend(name);
        Some(())
    }

    pub(super) fn bytes(&self) -> usize {
        self.entries.len() * size_of::<Entry>() + self.names.len()
    }

    fn start_of(&self, name: &str) -> Option<u64> {
        self.entries.iter().find(|entry| self.name(entry) == name.as_bytes()).map(|entry| entry.start)
    }

    fn name(&self, entry: &Entry) -> &[u8] {
        &self.names[entry.name as usize..][..entry.name_bytes.into()]
    }

    /// The list has no sizes, so a function reaches to the next symbol. That holds only among the
    /// symbols of one image, and so the caller says whether the address is in a module.
    pub(super) fn find(&self, address: u64, in_module: bool) -> Option<Symbol> {
        let (before, after) =
            self.entries.split_at(self.entries.partition_point(|entry| entry.start <= address));
        let start = before.last()?.start;
        let end =
            after.first().map(|next| next.start).or(in_module.then(|| start.saturating_add(64 << 10)))?;
        let aliases = || before.iter().rev().take_while(|entry| entry.start == start);
        (address < end && aliases().all(|entry| entry.is_function && entry.in_module == in_module))
            .then_some(())?;
        let name = aliases().map(|entry| self.name(entry)).min_by_key(|name| {
            let marks_a_section =
                name.ends_with(b"_start") || name.ends_with(b"_end") || name.ends_with(b"text");
            (marks_a_section, name.iter().take_while(|&&byte| byte == b'_').count())
        })?;
        Some(Symbol { start: LinkAddress(start), size: end - start, name: Some(demangle(name)) })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct KernelModule {
    pub name: Text,
    pub start: Address,
    pub end: Address,
}

/// The loaded modules in order of address; none where addresses are hidden.
pub fn kernel_modules() -> Vec<KernelModule> {
    parse_modules(&watch(fs::read_to_string("/proc/modules")).unwrap_or_default())
}

fn parse_modules(list: &str) -> Vec<KernelModule> {
    let module = |line: &str| {
        let [name, size, _, _, _, start, ..] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let start = u64::from_str_radix(start.strip_prefix("0x")?, 16).ok().filter(|&start| start != 0)?;
        Some(KernelModule {
            name: name.into(),
            start: Address(start),
            end: Address(start.checked_add(size.parse().ok()?)?),
        })
    };
    let mut modules: Vec<_> = list.lines().filter_map(module).collect();
    modules.sort_by_key(|module| module.start);
    // The size includes data, which since Linux 6.4 is allocated apart.
    for next in 1..modules.len() {
        modules[next - 1].end = modules[next - 1].end.min(modules[next].start);
    }
    modules
}

pub fn kernel_build_id() -> Option<BuildId> {
    use object::{NativeEndian, elf, read::elf::NoteIterator};
    let notes = fs::read("/sys/kernel/notes").ok()?;
    let mut notes = NoteIterator::<elf::FileHeader64<NativeEndian>>::new(NativeEndian, 4, &notes)
        .ok()?
        .map_while(Result::ok);
    let note = notes
        .find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(NativeEndian) == elf::NT_GNU_BUILD_ID)?;
    Some(BuildId(note.desc().to_vec()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIST: &str = "1000 T _stext\n1000 T first\n1070 t __pfx_second\n1080 t second\n1100 T _etext\n\
                        9000 t probe\t[demo]\r\n9040 d table\t[demo]\n";

    fn name(symbols: &KernelSymbols, address: u64, in_module: bool) -> Option<String> {
        Some(symbols.find(address, in_module)?.name?.to_string())
    }

    #[test]
    fn addresses_outside_the_code_get_no_neighbour_s_name() {
        let symbols = KernelSymbols::parse(LIST.as_bytes(), None).unwrap();
        assert_eq!(name(&symbols, 0x1001, false).unwrap(), "first");
        assert_eq!(name(&symbols, 0x10ff, false).unwrap(), "second");
        assert_eq!(name(&symbols, 0x9010, true).unwrap(), "probe");
        for (address, in_module) in
            [(0xfff, false), (0x1100, false), (0x9010, false), (0x9050, true), (0x1001, true)]
        {
            assert_eq!(name(&symbols, address, in_module), None, "{address:#x}");
        }
    }

    #[test]
    fn a_list_from_another_boot_is_moved_to_the_recording_s_addresses() {
        let symbols = KernelSymbols::parse(LIST.as_bytes(), Some(&("_stext".into(), 0x5000))).unwrap();
        assert_eq!(name(&symbols, 0x5090, false).unwrap(), "second");
    }

    #[test]
    fn hidden_addresses_give_no_symbols_or_modules() {
        assert!(KernelSymbols::parse(&b"0000 T first\n0000 T second\n"[..], None).is_none());
        assert_eq!(parse_modules("demo 4096 0 - Live 0x0000000000000000\n"), []);
    }

    #[test]
    fn a_module_ends_where_the_next_begins() {
        let modules = parse_modules("b 4096 0 - Live 0x3000\na 65536 1 b, Live 0x1000 (O)\n");
        assert_eq!(
            modules.iter().map(|module| (module.start.0, module.end.0)).collect::<Vec<_>>(),
            [(0x1000, 0x3000), (0x3000, 0x4000)]
        );
    }
}
