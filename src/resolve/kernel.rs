//! The kernel's address space: the kernel itself, its modules, and BPF programs.

use super::space::{LocationCache, Region, Space};
use super::{Shared, bpf_programs::BpfPrograms, host::hwpmc_mappings::Starts, jit::Jit, module::Module};
use crate::image::{KernelModule, Symbol};
use crate::model::*;
use std::{rc::Rc, time::Duration};

const MODULE_LIST_LIFE: Duration = Duration::from_secs(1);

pub struct Kernel {
    space: Space,
    /// Beneath the modules: some recorders give the kernel every address there is.
    core: Space,
    starts: Starts,
    whole: Option<Rc<Module>>,
    bpf: Jit,
    bpf_programs: BpfPrograms,
    modules: Vec<KernelModule>,
    modules_read: Option<Time>,
    pub cache: LocationCache,
}

impl Default for Kernel {
    fn default() -> Self {
        Self {
            space: Space::default(),
            core: Space::default(),
            starts: Starts::default(),
            whole: None,
            bpf: Jit::new(Image::named(ImageKind::Jit, Mode::Kernel, "[bpf]"), None, None),
            bpf_programs: BpfPrograms::default(),
            modules: Vec::new(),
            modules_read: None,
            cache: LocationCache::default(),
        }
    }
}

impl Kernel {
    pub fn map(&mut self, mapping: Mapping, shared: &mut Shared) {
        let module = shared.library.share(shared.host.kernel_binary(&mapping));
        // Without a file, the offsets of locations are their run-time addresses.
        let offset = if module.binary.image.segments.is_empty() {
            mapping.start.without_file()
        } else {
            mapping.offset
        };
        let path = module.binary.image.path.clone();
        let space = if &*path == Image::KERNEL { &mut self.core } else { &mut self.space };
        shared.emit(ChangeKind::Mapped { start: mapping.start, end: mapping.end, offset, path });
        space.insert(Region::new(Mapping { offset, ..mapping }, shared.now).with_module(module));
        self.cache.forget();
    }

    pub fn load(&mut self, load: &Load, shared: &mut Shared) {
        for mut mapping in shared.host.place(load, Mode::Kernel) {
            let reach = self.starts.admit(&mut mapping);
            self.space.remove(mapping.start, reach);
            self.map(mapping, shared);
        }
    }

    pub fn unmap(&mut self, start: Address, end: Address, shared: &mut Shared) {
        shared.emit(ChangeKind::Unmapped { start, end });
        self.space.remove(start, end.max(start));
        self.starts.remove(start, end);
        self.cache.forget();
    }

    pub fn load_code(&mut self, start: Address, size: u64, name: Option<Text>, shared: &mut Shared) {
        self.refresh(shared);
        self.bpf.put(Symbol { start: start.without_file().without_file(), size, name });
        self.cache.forget();
    }

    /// No record reports a module being loaded, so the list is read again now and then.
    pub fn refresh(&mut self, shared: &mut Shared) {
        for symbol in self.bpf_programs.changes(shared) {
            self.bpf.put(symbol);
            self.cache.forget();
        }
        match self.modules_read {
            Some(time) if shared.now.since(time) < MODULE_LIST_LIFE => return,
            Some(_) => {}
            None => self.whole = shared.host.whole_kernel().map(Module::new),
        }
        self.modules_read = Some(shared.now);
        let modules = shared.host.kernel_modules();
        let before = std::mem::replace(&mut self.modules, modules.clone());
        for gone in before.iter().filter(|module| !modules.contains(module)) {
            self.space.remove(gone.start, gone.end);
            self.cache.forget();
        }
        for KernelModule { name, start, end } in modules.into_iter().filter(|module| !before.contains(module))
        {
            self.map(
                Mapping { start, end, offset: FileOffset(0), path: (*name).into(), file: FileId::Unknown },
                shared,
            );
        }
    }

    pub fn locate(&mut self, site: Site<Address>, shared: &mut Shared) -> LocationId {
        if let Some(&location) = self.cache.locations.get(&shared.out).get(&(site, false)) {
            return location;
        }
        let mapped = self
            .space
            .find(site.instruction())
            .or_else(|| self.core.find(site.instruction()))
            .and_then(|region| Some((region, region.module(Task::UNKNOWN, shared)?)));
        let location = match (mapped, &self.whole) {
            _ if self.bpf.covers(site) => self.bpf.locate(site, false, shared),
            (Some((region, module)), _) => {
                shared.emit_binary_notice(module);
                region.locate(module, Lifetime::NONE, (site, false), &mut self.cache, shared)
            }
            (None, Some(whole)) => {
                shared.emit_binary_notice(whole);
                shared.namer.locate(whole, site.map(Address::without_file), false, &mut shared.out)
            }
            (None, None) => super::stack::unknown(site, Mode::Kernel, &mut shared.out),
        };
        self.cache.locations.get(&shared.out).insert((site, false), location);
        location
    }
}
