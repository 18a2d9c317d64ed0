//! The binaries in use. Each is opened and parsed once, however many processes map it.

use super::background::Background;
use super::host::{Candidate, HostAccess};
use crate::image::{Binary, Contents, Elf, Pending, Rule, Stamp, UnwindTables};
use crate::model::*;
use std::cell::{Cell, RefCell};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};
use std::sync::Arc;

/// How many binaries that no process maps are kept open, in case they are run again.
const MAX_IDLE: usize = 96;

/// A binary, with what the resolver has worked out about it.
pub struct Module {
    pub binary: Arc<Binary>,
    tables: RefCell<Option<UnwindTables>>,
    rules: RefCell<HashMap<FileOffset, Option<Rc<Rule>>>>,
    /// Few rules differ, and one copy of each stays in the cache.
    distinct_rules: RefCell<HashSet<Rc<Rule>>>,
    scan_asked: Cell<bool>,
    id: RefCell<PerSegment<Option<ImageId>>>,
    last_mapped: Cell<u64>,
}

impl Module {
    pub fn new(binary: Binary) -> Rc<Self> {
        Rc::new(Self {
            binary: binary.into(),
            tables: None.into(),
            rules: RefCell::default(),
            distinct_rules: RefCell::default(),
            scan_asked: false.into(),
            id: RefCell::default(),
            last_mapped: 0.into(),
        })
    }

    pub fn id(&self, out: &mut Emitter) -> ImageId {
        *self.id.borrow_mut().get(out).get_or_insert_with(|| out.image(&self.binary.image))
    }

    pub fn with_tables<T>(&self, look: impl FnOnce(&mut UnwindTables) -> T) -> T {
        look(self.tables.borrow_mut().get_or_insert_with(|| UnwindTables::load(self.binary.clone())))
    }

    /// The rule at an offset, or none if the binary has none. It is pending until `scanner` is done.
    pub fn rule(&self, offset: FileOffset, scanner: &mut Background) -> Result<Option<Rc<Rule>>, Pending> {
        if let Some(known) = self.rules.borrow().get(&offset) {
            return Ok(known.clone());
        }
        let mut compiled = self.compile(offset);
        if compiled.is_err() && !self.scan_asked.replace(true) {
            let binary = self.binary.clone();
            scanner.run(move || binary.scan_unwind_tables());
            compiled = self.compile(offset);
        }
        let rule = compiled?;
        self.rules.borrow_mut().insert(offset, rule.clone());
        Ok(rule)
    }

    fn compile(&self, offset: FileOffset) -> Result<Option<Rc<Rule>>, Pending> {
        let Some(address) = CodeRange::address_of(&self.binary.image.segments, offset) else {
            return Ok(None);
        };
        let Some(rule) = self.with_tables(|tables| tables.rule(address))?.map(Rc::new) else {
            return Ok(None);
        };
        let mut distinct = self.distinct_rules.borrow_mut();
        distinct.insert(rule.clone());
        Ok(distinct.get(&rule).cloned())
    }

    /// Whether the offset is in a function's first instruction. Go ends each goroutine's stack with
    /// a return address there, though no call was made.
    pub fn is_planted(&self, offset: FileOffset) -> bool {
        let address = CodeRange::address_of(&self.binary.image.segments, offset);
        let start = address.and_then(|address| self.with_tables(|tables| tables.bounds(address)));
        address.zip(start).is_some_and(|(address, (start, _))| address.is_within(start, 4))
    }

    /// Whether the offset is in the few instructions at the entry point, which often have no rule.
    pub fn is_entry(&self, offset: FileOffset) -> bool {
        let address = CodeRange::address_of(&self.binary.image.segments, offset);
        self.binary
            .elf()
            .zip(address)
            .is_some_and(|(elf, address)| address.is_within(LinkAddress(elf.entry), 128))
    }
}

#[derive(Default)]
pub struct Library {
    modules: HashMap<Image, Rc<Module>>,
    by_file: HashMap<(Stamp, PathBuf), Weak<Module>>,
    by_build_id: HashMap<(BuildId, PathBuf), Weak<Module>>,
    vdsos: HashMap<(bool, FileId), Rc<Module>>,
    mappings: u64,
    tidied_at: u64,
}

fn without_deleted_mark(path: &Path) -> &Path {
    let bytes = path.as_os_str().as_bytes();
    std::ffi::OsStr::from_bytes(bytes.strip_suffix(b" (deleted)").unwrap_or(bytes)).as_ref()
}

/// Memory that a program can have written code into.
fn is_anonymous(path: &Path) -> bool {
    const PREFIXES: [&str; 9] = [
        "//anon",
        "[anon",
        "[heap]",
        "[stack",
        "/memfd:",
        "/dev/zero",
        "/dev/ashmem",
        "/anon_hugepage",
        "/SYSV",
    ];
    let bytes = path.as_os_str().as_bytes();
    bytes.is_empty() || PREFIXES.iter().any(|prefix| bytes.starts_with(prefix.as_bytes()))
}

impl Library {
    pub fn get(&self, image: &Image) -> Option<Rc<Module>> {
        self.modules.get(image).cloned()
    }

    /// The binary of a mapping, or `None` for code made at run time.
    pub fn module(
        &mut self,
        host: &mut dyn HostAccess,
        task: Task,
        mapping: &Mapping,
        seen: Time,
    ) -> Option<Rc<Module>> {
        let path = without_deleted_mark(&mapping.path);
        let build_id = if let FileId::BuildId(id) = &mapping.file { Some(id) } else { None };
        let missing = || {
            let image = Image::named(ImageKind::Native, Mode::User, Text::of_path(path));
            Binary::missing(Image { build_id: build_id.cloned(), ..image })
        };
        if path == Path::new(Image::VDSO) {
            let load = || Module::new(host.vdso(mapping).unwrap_or_else(missing));
            return Some(
                self.vdsos
                    .entry((!mapping.start.fits_32_bits(), mapping.file.clone()))
                    .or_insert_with(load)
                    .clone(),
            );
        }
        let known = build_id.and_then(|id| self.by_build_id.get(&(id.clone(), path.to_owned()))?.upgrade());
        // Under a storm of processes, opening each one's files would be half of all our work.
        let mut found =
            known.clone().filter(|known| known.binary.elf().is_some_and(|elf| elf.contents.is_in_place()));
        // A program can also be run from a memfd.
        if found.is_none() && (!is_anonymous(path) || path.as_os_str().as_bytes().starts_with(b"/memfd:")) {
            host.offer_files(task, mapping, seen, &mut |candidate| {
                found = self.open(candidate, path, build_id);
                found.is_some()
            });
        }
        let module = match found.or(known) {
            Some(module) => module,
            None if is_anonymous(path) => return None,
            None => self.share(missing()),
        };
        self.mappings += 1;
        module.last_mapped.set(self.mappings);
        Some(module)
    }

    fn open(&mut self, candidate: Candidate, path: &Path, wanted: Option<&BuildId>) -> Option<Rc<Module>> {
        let is_wanted = |id: &Option<BuildId>| {
            wanted.is_none_or(|wanted| id.as_ref().is_some_and(|id| id.matches(wanted)))
        };
        let contents = Contents::of(candidate.file)?;
        let key = (contents.stamp(), path.to_owned());
        if let Some(module) = self.by_file.get(&key).and_then(Weak::upgrade) {
            return is_wanted(&module.binary.image.build_id).then_some(module);
        }
        let elf = Elf::parse(contents).filter(|elf| is_wanted(&elf.build_id))?;
        let module = self.share(Binary::of_elf(elf, Mode::User, path, candidate.root));
        self.by_file.insert(key, Rc::downgrade(&module));
        if let Some(id) = wanted {
            self.by_build_id.insert((id.clone(), path.to_owned()), Rc::downgrade(&module));
        }
        Some(module)
    }

    pub fn share(&mut self, binary: Binary) -> Rc<Module> {
        self.modules.entry(binary.image.clone()).or_insert_with(|| Module::new(binary)).clone()
    }

    /// Closes the binaries that have gone unmapped for longest.
    pub fn tidy(&mut self) {
        if self.modules.len() <= MAX_IDLE
            || std::mem::replace(&mut self.tidied_at, self.mappings) == self.mappings
        {
            return;
        }
        let is_idle = |module: &Rc<Module>| Rc::strong_count(module) == 1;
        let mut idle: Vec<_> = self
            .modules
            .values()
            .filter(|module| is_idle(module))
            .map(|module| module.last_mapped.get())
            .collect();
        idle.sort_unstable();
        if let Some(&newest_closed) = idle.iter().rev().nth(MAX_IDLE) {
            self.modules.retain(|_, module| !is_idle(module) || module.last_mapped.get() > newest_closed);
            self.by_file.retain(|_, module| module.strong_count() > 0);
            self.by_build_id.retain(|_, module| module.strong_count() > 0);
        }
    }
}
