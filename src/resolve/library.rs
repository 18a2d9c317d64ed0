//! The binaries in use. Each is opened and parsed once, however many processes map it.

use super::host::{Candidate, HostAccess};
use super::{module::Module, namer::Namer};
use crate::image::{Binary, Contents, Elf, Member, Stamp};
use crate::model::*;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};
use std::{ops::Range, sync::Arc, time::Duration};

/// How many binaries that no process maps are kept open, in case they are run again.
const MAX_IDLE: usize = 96;
/// For the symbols, unwind tables and rules of all binaries.
const LIVE_BUDGET: usize = 24 << 20;
/// A file is read far faster than it was recorded, so that loading tables again costs more.
const FILE_BUDGET: usize = 128 << 20;
/// A binary used this lately stays loaded whatever the budget, as it would be loaded again at once.
const RECENT: Duration = Duration::from_secs(5);
const UNLOAD_INTERVAL: Duration = Duration::from_secs(1);
/// A JIT maps one large file many times, and no binary is ever found in it.
const MAX_VAIN_SEARCHES: u32 = 8;
const MAX_ARCHIVES: usize = 1024;

/// A file that was searched for binaries.
#[derive(Default)]
struct Archive {
    members: Vec<Weak<Module>>,
    vain_searches: u32,
}

#[derive(Default)]
pub struct Library {
    modules: HashMap<Image, Rc<Module>>,
    by_file: HashMap<(Stamp, PathBuf), Weak<Module>>,
    /// By what a mapping said of its file.
    by_id: HashMap<(FileId, PathBuf), Weak<Module>>,
    /// By device, inode and path, as a JIT's file keeps changing.
    archives: HashMap<(u64, u64, PathBuf), Archive>,
    vdsos: HashMap<(bool, FileId), Rc<Module>>,
    mappings: u64,
    tidied_at: u64,
    unloaded_at: Time,
}

pub fn without_deleted_mark(path: &Path) -> &Path {
    let bytes = path.as_os_str().as_bytes();
    std::ffi::OsStr::from_bytes(bytes.strip_suffix(b" (deleted)").unwrap_or(bytes)).as_ref()
}

/// Memory that a program can have written code into.
pub fn is_anonymous(path: &Path) -> bool {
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

/// Whether a mapping has some of a binary's own segments, and not something that is stored behind them.
fn is_mapped(module: &Module, mapped: &Range<u64>) -> bool {
    module.binary.elf().is_none_or(|elf| elf.is_mapped_by(mapped))
}

/// Whether a binary that was once found for this id can stand for a file that has gone.
fn is_same_file(known: &Module, id: &FileId, mapped: &Range<u64>) -> bool {
    match id {
        FileId::BuildId(_) => true,
        // The generation rules out a reused inode, and the read an overwritten one.
        FileId::Inode { generation: 1.., .. } => known
            .binary
            .elf()
            .is_some_and(|elf| elf.is_mapped_by(mapped) && elf.contents.read(0, 1).is_some()),
        _ => false,
    }
}

impl Library {
    /// For an interpreted image, that of its runtime.
    pub fn get(&self, image: &Image) -> Option<Rc<Module>> {
        let is_its_runtime = |(binary, _): &(&Image, _)| {
            image.kind == ImageKind::Interpreted && binary.identity == image.identity
        };
        self.modules.get(image).or_else(|| Some(self.modules.iter().find(is_its_runtime)?.1)).cloned()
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
            let key = (!mapping.start.fits_32_bits(), mapping.file.clone());
            // A 32-bit one is read from its process, so where one is gone the next may give it.
            if !self.vdsos.contains_key(&key)
                && let Some(binary) = host.vdso(task, mapping)
            {
                self.vdsos.insert(key.clone(), Module::new(binary));
            }
            return Some(self.vdsos.get(&key).cloned().unwrap_or_else(|| self.share(missing())));
        }
        let key = (mapping.file.clone(), path.to_owned());
        let known = self.by_id.get(&key).and_then(Weak::upgrade);
        let mapped = mapping.offset.0..mapping.offset.end_of(mapping.end.bytes_from(mapping.start)).0;
        // Under a storm of processes, opening each one's files would be half of all our work.
        let mut found = known.clone().filter(|known| {
            known.binary.elf().is_some_and(|elf| elf.contents.is_in_place() && elf.is_mapped_by(&mapped))
        });
        // A program can also be run from a memfd.
        if found.is_none() && (!is_anonymous(path) || path.as_os_str().as_bytes().starts_with(b"/memfd:")) {
            host.offer_files(task, mapping, seen, &mut |candidate| {
                let copy = || {
                    Some(Candidate { file: candidate.file.try_clone().ok()?, root: candidate.root.clone() })
                };
                found = copy().and_then(|candidate| self.open(candidate, path, build_id));
                if let Some(whole) = found.as_ref().filter(|_| mapping.file != FileId::Unknown) {
                    self.by_id.insert(key.clone(), Rc::downgrade(whole));
                }
                if found.as_ref().map_or(build_id.is_none(), |whole| !is_mapped(whole, &mapped)) {
                    found = self.open_member(candidate, path, &mapped).or(found.take());
                }
                found.is_some()
            });
        }
        let module = match found.or(known.filter(|known| is_same_file(known, &mapping.file, &mapped))) {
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
        Some(module)
    }

    fn open_member(&mut self, candidate: Candidate, path: &Path, mapped: &Range<u64>) -> Option<Rc<Module>> {
        let contents = Arc::new(Contents::of(candidate.file)?);
        let stamp = contents.stamp();
        let key = (stamp.device, stamp.inode, path.to_owned());
        if self.archives.len() >= MAX_ARCHIVES {
            self.archives.clear();
        }
        let archive = self.archives.entry(key.clone()).or_default();
        archive.members.retain(|member| member.strong_count() > 0);
        let is_it = |member: &Rc<Module>| {
            is_mapped(member, mapped) && member.binary.elf().is_some_and(|elf| elf.contents.stamp() == stamp)
        };
        if let Some(known) = archive.members.iter().filter_map(Weak::upgrade).find(is_it) {
            return Some(known);
        }
        (archive.vain_searches < MAX_VAIN_SEARCHES).then_some(())?;
        let found = Member::find(&contents, mapped);
        archive.vain_searches = if found.is_some() { 0 } else { archive.vain_searches + 1 };
        let module = self.share(found?.into_binary(path, candidate.root));
        let members = &mut self.archives.get_mut(&key)?.members;
        members.retain(|member| member.as_ptr() != Rc::as_ptr(&module));
        members.push(Rc::downgrade(&module));
        Some(module)
    }

    pub fn share(&mut self, binary: Binary) -> Rc<Module> {
        self.modules.entry(binary.image.clone()).or_insert_with(|| Module::new(binary)).clone()
    }

    /// Keeps to the budget, by unloading the binaries that have gone unused for longest.
    pub fn unload(&mut self, now: Time, host: &dyn HostAccess, namer: &Namer) {
        if now.since(self.unloaded_at) < UNLOAD_INTERVAL {
            return;
        }
        self.unloaded_at = now;
        let budget = if host.has_ended() { FILE_BUDGET } else { LIVE_BUDGET };
        let mut modules: Vec<_> =
            self.modules.values().map(|module| (module.last_used(now), module)).collect();
        modules.sort_unstable_by_key(|&(used, _)| std::cmp::Reverse(used));
        let mut kept = 0;
        for (used, module) in modules {
            let bytes = module.bytes();
            if kept + bytes <= budget || now.since(used) < RECENT || namer.is_waiting_for(module) {
                kept += bytes;
            } else if bytes > 0 {
                module.unload();
            }
        }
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
            self.by_id.retain(|_, module| module.strong_count() > 0);
        }
    }
}
