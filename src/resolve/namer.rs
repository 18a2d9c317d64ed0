//! Joins names to locations: at once if the binary's symbols are loaded, else when a worker has
//! loaded them. Source lines always come from a worker.

use super::module::Module;
use crate::image::{Binary, Symbol, fetchable};
use crate::model::*;
use std::{rc::Rc, sync::Arc};

const NO_ROOM: &str = "binaries with much debug information have no source lines or inlined frames here: pmctop -O records them";

pub enum Job {
    LoadSymbols(Arc<Binary>),
    FindLines(Arc<Binary>, Vec<Site<FileOffset>>),
    Fetch { binary: Arc<Binary>, wants_lines: bool },
}

pub enum Done {
    Symbols(Arc<Binary>),
    Lines(Arc<Binary>, Vec<(Site<FileOffset>, Vec<SourceLine<Text>>)>),
    NoRoomForLines(Arc<Binary>),
    Fetched { binary: Arc<Binary>, has_come: bool },
}

/// A binary that workers are busy with.
struct Pending {
    module: Rc<Module>,
    unnamed: Vec<Site<FileOffset>>,
    lines_to_ask: Vec<Site<FileOffset>>,
    /// All that were located while a debug file may yet come.
    provisional: HashSet<Site<FileOffset>>,
    symbols_asked: bool,
    fetch_asked: bool,
    jobs: usize,
}

pub struct Namer {
    with_lines: bool,
    pending: HashMap<*const Binary, Pending>,
}

impl Namer {
    pub fn new(with_lines: bool) -> Self {
        Self { with_lines, pending: HashMap::default() }
    }

    /// The location of a site, which will be named now or later.
    pub fn locate(
        &mut self,
        module: &Rc<Module>,
        site: Site<FileOffset>,
        is_replaced: bool,
        out: &mut Emitter,
    ) -> LocationId {
        let image = module.id(out);
        module.has_replaced.update(|has_replaced| has_replaced | is_replaced);
        let (location, new) = out.location(Location { is_replaced, ..site.in_image(image) });
        if new {
            if module.binary.has_loaded_symbols() {
                name(module, site, location, out);
            } else {
                self.pending(module).unnamed.push(site);
            }
            if self.with_lines && module.binary.may_have_lines() {
                self.pending(module).lines_to_ask.push(site);
            }
            if !module.is_fetched.get() && module.binary.elf().and(fetchable(&module.binary.image)).is_some()
            {
                self.pending(module).provisional.insert(site);
            }
        }
        location
    }

    fn twins(&mut self, module: &Rc<Module>, site: Site<FileOffset>, out: &mut Emitter) -> Vec<LocationId> {
        let twins = site.in_image(module.id(out)).twins(module.has_replaced.get());
        twins.map(|twin| self.locate(module, site, twin.is_replaced, out)).collect()
    }

    fn pending(&mut self, module: &Rc<Module>) -> &mut Pending {
        self.pending.entry(Arc::as_ptr(&module.binary)).or_insert_with(|| Pending {
            module: module.clone(),
            unnamed: Vec::new(),
            lines_to_ask: Vec::new(),
            provisional: HashSet::default(),
            symbols_asked: false,
            fetch_asked: false,
            jobs: 0,
        })
    }

    pub fn want_lines(&mut self, earlier: impl Iterator<Item = (Rc<Module>, Vec<Site<FileOffset>>)>) {
        self.with_lines = true;
        for (module, sites) in earlier.filter(|(_, sites)| !sites.is_empty()) {
            self.pending(&module).lines_to_ask.extend(sites);
        }
    }

    pub fn take_jobs(&mut self) -> Vec<Job> {
        let mut jobs = Vec::new();
        for pending in self.pending.values_mut() {
            let (before, binary) = (jobs.len(), &pending.module.binary);
            if !pending.unnamed.is_empty() && !std::mem::replace(&mut pending.symbols_asked, true) {
                jobs.push(Job::LoadSymbols(binary.clone()));
            }
            if !pending.lines_to_ask.is_empty() {
                jobs.push(Job::FindLines(binary.clone(), std::mem::take(&mut pending.lines_to_ask)));
            }
            if !pending.provisional.is_empty() && !std::mem::replace(&mut pending.fetch_asked, true) {
                jobs.push(Job::Fetch { binary: binary.clone(), wants_lines: self.with_lines });
            }
            pending.jobs += jobs.len() - before;
        }
        jobs
    }

    pub fn is_waiting_for(&self, module: &Module) -> bool {
        self.pending.contains_key(&Arc::as_ptr(&module.binary))
    }

    pub fn complete(&mut self, done: Done, out: &mut Emitter) {
        let (Done::Symbols(binary)
        | Done::Lines(binary, _)
        | Done::NoRoomForLines(binary)
        | Done::Fetched { binary, .. }) = &done;
        let key = Arc::as_ptr(binary);
        let Some(pending) = self.pending.get_mut(&key) else { return };
        pending.jobs -= 1;
        let module = pending.module.clone();
        match done {
            Done::Symbols(binary) => {
                if let Some(notice) = binary.notice() {
                    out.meta(NoticeKind::Names.notice(notice).into());
                }
                for site in std::mem::take(&mut pending.unnamed) {
                    self.twins(&module, site, out)
                        .into_iter()
                        .for_each(|location| name(&module, site, location, out));
                }
            }
            Done::Fetched { has_come, .. } => {
                module.is_fetched.set(true);
                let sites = Vec::from_iter(pending.provisional.drain().filter(|_| has_come));
                pending.lines_to_ask.extend(sites.iter().filter(|_| self.with_lines));
                for site in sites {
                    self.twins(&module, site, out)
                        .into_iter()
                        .for_each(|location| name(&module, site, location, out));
                }
            }
            Done::NoRoomForLines(_) => out.meta(NoticeKind::Names.notice(NO_ROOM).into()),
            Done::Lines(_, found) => {
                for (site, lines) in found {
                    self.twins(&module, site, out)
                        .into_iter()
                        .for_each(|location| out.lines(location, &lines));
                }
            }
        }
        let pending = &self.pending[&key];
        if pending.jobs == 0 && pending.unnamed.is_empty() && pending.lines_to_ask.is_empty() {
            self.pending.remove(&key);
        }
    }
}

fn name(module: &Module, site: Site<FileOffset>, location: LocationId, out: &mut Emitter) {
    let Some(address) = module.binary.image.instruction_at(site) else { return };
    if let Some(symbol) =
        module.binary.symbol(address, || module.with_tables(|tables| tables.bounds(address)))
    {
        let image = module.id(out);
        give_name(location, image, &symbol, out);
    }
}

pub fn give_name(location: LocationId, image: ImageId, symbol: &Symbol, out: &mut Emitter) {
    out.name(
        location,
        &Function { image, start: symbol.start, size: symbol.size, name: symbol.name.clone() },
    );
}
