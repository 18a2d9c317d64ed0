//! A binary as all threads share it. Each costly part is loaded once, by whoever first needs it.

use super::debug_file::{Home, mini_debug_info};
use super::go::GoTable;
use super::kernel::{Kallsyms, KernelSymbols};
use super::plt::{self, Stub, Target};
use super::symbols::SymbolTable;
use super::unwind_tables::ScannedTables;
use super::{Analysis, Contents, Elf, Root};
use crate::model::{Address, Architecture, HashMap, Image, ImageKind, LinkAddress, Mode, Position, Text};
use std::path::Path;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard};

#[derive(Clone, Debug, PartialEq)]
pub struct Symbol {
    pub start: LinkAddress,
    pub size: u64,
    pub name: Option<Text>,
}

#[derive(Debug)]
pub struct Binary {
    pub image: Image,
    pub(super) home: Home,
    source: Source,
    debug_file: OnceLock<Option<Arc<Elf>>>,
    /// One that came later, from debuginfod.
    fetched: OnceLock<Arc<Elf>>,
    /// Counts the fetches that brought something.
    pub(super) fetches: AtomicU32,
    go: OnceLock<Option<GoTable>>,
    /// Locked for writing only to be emptied, and never with a wait.
    loaded: RwLock<Loaded>,
}

/// The large parts, which can be dropped and loaded again.
#[derive(Debug, Default)]
pub(super) struct Loaded {
    symbols: OnceLock<Symbols>,
    /// Those of a debug file that came after the others were loaded.
    fetched_symbols: OnceLock<SymbolTable>,
    pub scanned_tables: ScannedTables,
}

#[derive(Debug)]
enum Source {
    Elf(Arc<Elf>),
    /// The kernel itself, or the module of that name and address.
    Kallsyms(Arc<Kallsyms>, Option<(Text, u64)>),
    /// Known from a log, which has its segments. A debug file is enough to name it.
    Logged,
    Missing,
}

#[derive(Debug, Default)]
struct Symbols {
    tables: Vec<SymbolTable>,
    stubs: Vec<Stub>,
    /// From the start of a nameless function to the export that is only a jump to it.
    jumped_to: HashMap<u64, u64>,
    kernel: Option<Arc<KernelSymbols>>,
}

impl Symbols {
    fn bytes(&self) -> usize {
        let kernel = self.kernel.as_ref().map_or(0, |shared| shared.bytes() / Arc::strong_count(shared));
        self.tables.iter().map(SymbolTable::bytes).sum::<usize>()
            + self.stubs.capacity() * size_of::<Stub>()
            + kernel
    }
}

impl Binary {
    fn new(image: Image, home: Home, source: Source) -> Self {
        Self {
            image,
            home,
            source,
            debug_file: OnceLock::new(),
            fetched: OnceLock::new(),
            fetches: 0.into(),
            go: OnceLock::new(),
            loaded: RwLock::default(),
        }
    }

    pub fn of_elf(elf: Elf, mode: Mode, path: &Path, root: Option<Root>) -> Self {
        let stamp = elf.contents.stamp();
        // Copies of one build in several containers agree in size and time, but not in inode.
        let (device, inode) = if elf.build_id.is_some() { (0, 0) } else { (stamp.device, stamp.inode) };
        let parts = [device, inode, stamp.size, stamp.modified.0 as u64, stamp.modified.1 as u64];
        let image = Image {
            build_id: elf.build_id.clone(),
            identity: crc32fast::hash(parts.map(u64::to_le_bytes).as_flattened()).into(),
            segments: elf.code.clone(),
            ..Image::named(ImageKind::Native, mode, Text::of_path(path))
        };
        Self::new(image, Home { path: path.to_owned(), root }, Source::Elf(elf.into()))
    }

    /// Our own vDSO, which is also that of every other 64-bit process on this machine.
    pub fn vdso() -> Option<Self> {
        let own = crate::procfs::snapshot(crate::procfs::own_pid())?;
        let mapping = own.mappings.iter().find(|mapping| mapping.path == Path::new(Image::VDSO))?;
        // SAFETY: the kernel keeps the vDSO mapped, readable and unchanged for our whole life.
        let bytes = unsafe {
            std::slice::from_raw_parts(
                mapping.start.0 as *const u8,
                mapping.end.bytes_from(mapping.start) as usize,
            )
        };
        Some(Self::of_elf(Elf::parse(Contents::Memory(bytes.to_vec()))?, Mode::User, &mapping.path, None))
    }

    pub fn of_kallsyms(image: Image, kallsyms: Arc<Kallsyms>, module: Option<(Text, Address)>) -> Self {
        let module = module.map(|(name, start)| (name, start.0));
        Self::new(image, Home::default(), Source::Kallsyms(kallsyms, module))
    }

    pub fn missing(image: Image) -> Self {
        let binary = Self::new(image, Home::default(), Source::Missing);
        binary.load_symbols();
        binary
    }

    pub fn of_logged(image: &Image, root: Option<Root>) -> Self {
        Self::new(image.clone(), Home { path: (*image.path).into(), root }, Source::Logged)
    }

    pub fn elf(&self) -> Option<&Arc<Elf>> {
        if let Source::Elf(elf) = &self.source { Some(elf) } else { None }
    }

    pub fn go(&self) -> Option<&GoTable> {
        self.go.get_or_init(|| GoTable::find(self.elf()?)).as_ref()
    }

    pub(super) fn loaded(&self) -> RwLockReadGuard<'_, Loaded> {
        self.loaded.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// The memory that `unload` would free.
    pub fn loaded_bytes(&self) -> usize {
        let loaded = self.loaded();
        loaded.scanned_tables.bytes()
            + loaded.symbols.get().map_or(0, Symbols::bytes)
            + loaded.fetched_symbols.get().map_or(0, SymbolTable::bytes)
    }

    /// Drops the symbols and the scanned tables, unless another thread is at work on them.
    pub fn unload(&self) {
        if let Ok(mut loaded) = self.loaded.try_write() {
            *loaded = Loaded::default();
        }
    }

    pub(super) fn debug_file(&self) -> Option<&Arc<Elf>> {
        let local = || match self.elf() {
            Some(elf) => self.home.debug_file(elf),
            None => {
                self.home.by_build_id(self.image.build_id.as_ref().filter(|_| self.image.mode == Mode::User)?)
            }
        };
        self.fetched.get().or_else(|| self.debug_file.get_or_init(|| local().map(Arc::new)).as_ref())
    }

    pub(super) fn add_debug_file(&self, debug: Elf) {
        let (debug, mut analysis) =
            (self.fetched.get_or_init(|| debug.into()), self.elf().and_then(Analysis::new));
        let table = SymbolTable::load(debug, ".symtab", analysis.as_mut());
        table.into_iter().for_each(|table| _ = self.loaded().fetched_symbols.set(table));
    }

    /// Quick, and false only if `debug_file` would find none at once.
    pub(super) fn may_have_debug_file(&self) -> bool {
        match self.debug_file.get() {
            Some(found) => found.is_some(),
            None => self.elf().is_some_and(|elf| self.home.may_have_debug_file(elf)),
        }
    }

    /// Slow: it looks for the debug file, and reads whole tables.
    pub fn scan_unwind_tables(&self) {
        self.loaded().scanned_tables.load(self);
    }

    pub fn has_full_symbols(&self) -> bool {
        self.go().is_some()
            || self.elf().into_iter().chain(self.debug_file()).any(|elf| elf.section(".symtab").is_some())
    }

    pub fn has_loaded_symbols(&self) -> bool {
        self.loaded().symbols.get().is_some()
    }

    /// If this is the kernel and its symbols could not be had, why not.
    pub fn notice(&self) -> Option<String> {
        match &self.source {
            Source::Kallsyms(kallsyms, None) if self.loaded().symbols.get()?.kernel.is_none() => {
                Some(kallsyms.why_empty())
            }
            _ => None,
        }
    }

    /// False once it is known that there are no source lines to be had.
    pub fn may_have_lines(&self) -> bool {
        let has_debug_file =
            self.fetched.get().is_some() || self.debug_file.get().is_none_or(Option::is_some);
        self.elf().is_some_and(|elf| elf.has_dwarf() || self.go().is_some() || has_debug_file)
    }

    /// Slow: it reads whole symbol tables.
    pub fn load_symbols(&self) {
        // They bound the functions that have no symbol.
        self.scan_unwind_tables();
        self.loaded().symbols.get_or_init(|| match &self.source {
            Source::Elf(elf) => self.elf_symbols(elf),
            Source::Kallsyms(kallsyms, module) => {
                Symbols { kernel: kallsyms.symbols(module.as_ref()), ..Symbols::default() }
            }
            Source::Logged => {
                let table = self.debug_file().and_then(|debug| SymbolTable::load(debug, ".symtab", None));
                Symbols { tables: table.into_iter().collect(), ..Symbols::default() }
            }
            Source::Missing => Symbols::default(),
        });
    }

    fn elf_symbols(&self, elf: &Arc<Elf>) -> Symbols {
        // A partly stripped file has a .symtab too, so one is no reason to stop looking.
        let mini = mini_debug_info(elf).map(Arc::new);
        let full = [self.debug_file(), Some(elf), mini.as_ref()].into_iter().flatten();
        let (wanted, mut analysis) =
            (full.map(|elf| (elf, ".symtab")).chain([(elf, ".dynsym")]), Analysis::new(elf));
        let tables: Vec<_> =
            wanted.filter_map(|(elf, name)| SymbolTable::load(elf, name, analysis.as_mut())).collect();
        let mut jumped_to = HashMap::default();
        if &*self.image.path == Image::VDSO && elf.architecture == Some(Architecture::X86_64) {
            let jump = |start: u64| {
                let code = elf.bytes_at(start, 9)?;
                let rest = code.strip_prefix(&[0xf3, 0x0f, 0x1e, 0xfa]).unwrap_or(&code);
                let distance = i32::from_le_bytes(*rest.strip_prefix(&[0xe9])?.first_chunk()?);
                Some((
                    (start + (code.len() - rest.len()) as u64 + 5).checked_add_signed(distance.into())?,
                    start,
                ))
            };
            jumped_to.extend(tables.iter().flat_map(SymbolTable::starts).filter_map(jump));
        }
        Symbols { tables, stubs: plt::stubs(elf), jumped_to, kernel: None }
    }

    /// The function at an address, once the symbols are loaded. `unwind_entry` gives the start and
    /// size of the unwind entry there, which bounds a function that has no symbol.
    pub fn symbol(
        &self,
        LinkAddress(address): LinkAddress,
        mut unwind_entry: impl FnMut() -> Option<(LinkAddress, u64)>,
    ) -> Option<Symbol> {
        let loaded = self.loaded();
        let symbols = loaded.symbols.get()?;
        if let Some(kernel) = &symbols.kernel {
            return kernel.find(address, matches!(self.source, Source::Kallsyms(_, Some(_))));
        }
        let tables = || loaded.fetched_symbols.get().into_iter().chain(&symbols.tables);
        let name_at = |start| tables().find_map(|table| table.find(start, || Some(start)))?.name;
        if let Some(stub) = plt::find(&symbols.stubs, address) {
            let target = match stub.target {
                Target::Import(index) => plt::import_name(self.elf()?, index),
                Target::Indirect(chooser) => name_at(chooser),
            };
            return Some(Symbol {
                start: LinkAddress(stub.start),
                size: stub.size,
                name: target.map(|name| format!("{name}@plt").into()),
            });
        }
        let listed = tables().find_map(|table| table.find(address, || Some(unwind_entry()?.0.0)));
        listed.or_else(|| self.go()?.symbol(LinkAddress(address))).or_else(|| {
            let (start, size) = unwind_entry()?;
            Some(Symbol {
                start,
                size,
                name: symbols.jumped_to.get(&start.0).and_then(|&export| name_at(export)),
            })
        })
    }
}
