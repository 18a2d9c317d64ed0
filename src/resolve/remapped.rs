//! Code that a process has copied from its binary onto other pages at the same addresses, usually huge ones.
//!
//! The same records come of a library that is closed, and a JIT that gets its addresses. So a page
//! counts as the binary's only while it has the binary's bytes.

use super::space::{Region, Space};
use super::{Shared, library::without_deleted_mark, module::Module};
use crate::image::Elf;
use crate::model::*;
use std::{collections::VecDeque, ops::Range, path::Path, rc::Rc};

const PAGE: u64 = 4096;
const MAX_SUSPECTS: usize = 1024;
const MAX_COVERED: usize = 32;
const MAX_COPIES: usize = 64;
const MAX_BIASES: usize = 4;
/// The pages may be mapped long before they are filled.
const MAX_PROBES: u32 = 30;
const PROBED_PAGES: u64 = 16;
/// Between two checks, which are about 0.1 s apart.
const PROBES_PER_CHECK: u32 = 16;
const PAGES_PER_CHECK: usize = 256;
const ASSUMED: &str =
    "the program's code was mapped anew and its memory could not be read, so it is taken to be a copy";

#[derive(Clone)]
struct TextCopy {
    /// The mapping as it was reported, and the binary's code that it stands for.
    reported: Region,
    text: Region,
    module: Rc<Module>,
    /// The addresses of the code, without the rest of its first and last pages.
    code: Range<Address>,
    state: State,
    /// Those in use, of which the first is the next to be compared again.
    pages: VecDeque<Address>,
    known_pages: HashSet<Address>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Doubted {
        probes: u32,
        may_be_assumed: bool,
    },
    Compared,
    /// The memory cannot be read, but a program is never unloaded.
    Assumed,
}

#[derive(Clone, Default)]
pub struct Remapped {
    /// The first file that was mapped.
    program: Option<Region>,
    /// New mappings that may be no binary's.
    suspects: Vec<Region>,
    /// The mappings of files that suspects have covered, the latest last.
    covered: VecDeque<Region>,
    /// Those that are not executable, in a process that was already running.
    neighbours: Vec<Region>,
    copies: Vec<TextCopy>,
    /// What memory held at this time, it is taken to have held for the samples before.
    checked_to: Time,
    probes: u32,
}

impl Remapped {
    pub fn with_neighbours(neighbours: Vec<Mapping>, now: Time) -> Self {
        let neighbours: Vec<_> = neighbours.into_iter().map(|mapping| Region::new(mapping, now)).collect();
        Self { neighbours, ..Self::default() }
    }

    /// To be called before a region is put into the space.
    pub fn note(&mut self, region: &Region, space: &Space) {
        if self.program.is_none() {
            let below = self.neighbours.first().filter(|first| first.start < region.start);
            self.program = below.or(region.is_of_file().then_some(region)).cloned();
        }
        if !region.may_be_generated() && !region.is_deleted() {
            return;
        }
        let hit = space.overlapping(region.start..region.end).iter().filter(|old| old.is_of_file());
        for old in hit.filter(|old| !self.copies.iter().any(|copy| copy.text.is_part_of(old))) {
            self.covered.retain(|known| !known.is_part_of(old));
            self.covered.push_back(old.clone());
        }
        self.covered.drain(..self.covered.len().saturating_sub(MAX_COVERED));
        self.suspects.pop_if(|last| region.start <= last.start && last.end <= region.end);
        if self.suspects.len() < MAX_SUSPECTS {
            self.suspects.push(region.clone());
        }
    }

    /// To be called before each sample. Says whether the space has changed.
    pub fn advance(&mut self, space: &mut Space, task: Task, shared: &mut Shared) -> bool {
        let is_due = !self.copies.is_empty() && self.checked_to < shared.now;
        if self.suspects.is_empty() && !is_due {
            return false;
        }
        self.copies.retain(|copy| space.has_part_of(&copy.text) || copy.is_awaited(space));
        let (old, additions) = (self.copies.len(), space.additions);
        for suspect in std::mem::take(&mut self.suspects) {
            self.examine(&suspect, space, task, shared);
        }
        if self.checked_to < shared.now {
            let present = shared.present();
            (self.checked_to, self.probes) = (if present > shared.now { present } else { shared.now }, 0);
        }
        for copy in &mut self.copies[if is_due { 0 } else { old }..] {
            match copy.state {
                State::Doubted { .. } if self.probes < PROBES_PER_CHECK => {
                    self.probes += 1;
                    copy.probe(space, task, shared);
                }
                State::Compared => copy.compare_again(space, task, shared),
                _ => {}
            }
        }
        space.additions != additions
    }

    /// Adds the copy that a mapping would be, if it lies where a binary nearby has its code.
    fn examine(&mut self, suspect: &Region, space: &Space, task: Task, shared: &mut Shared) {
        let around = space.overlapping(suspect.start.minus(1).min(suspect.start)..suspect.end.end_of(1));
        let (before, after) =
            self.neighbours.split_at(self.neighbours.partition_point(|other| other.start < suspect.start));
        let covered = self.covered.iter().rev().filter(|old| old.is_near(suspect));
        let of_code = covered.chain(around).chain(&self.program).filter(|source| source.is_near(suspect));
        let sources = of_code.chain(before.last()).chain(after.first());
        let sources = sources.filter(|source| source.is_of_file() && source.path() != suspect.path());
        let copies = sources.filter_map(|source| {
            let module = source.module(task, shared)?;
            let elf = module.binary.elf()?;
            let biases =
                load_biases(source, !self.neighbours.iter().any(|other| other.is_part_of(source)), elf);
            // If all of a running program's code was moved, the first file that perf lists is a library.
            let is_program = self.program.as_ref().is_some_and(|first| first.path() == source.path())
                && (elf.interpreter.is_some() || elf.section(".dynstr").is_none_or(|names| names.size <= 1));
            let state = State::Doubted { probes: 0, may_be_assumed: is_program && biases.len() == 1 };
            let segments = biases.iter().flat_map(|&bias| {
                elf.loads_in_file(true).map(move |load| (Address(bias).plus(load.address.0), load))
            });
            let copy = |placed| TextCopy::new(suspect, (source.path(), module), placed, state, shared.now);
            Some(segments.filter_map(copy).collect::<Vec<_>>())
        });
        let Some(copies) = { copies }.find(|copies| !copies.is_empty()) else { return };
        // Huge pages that are a file start with an ELF header if the code did, but have no sections.
        let elf = suspect.module(task, shared).and_then(|module| module.binary.elf());
        let is_binary = elf.is_some_and(|elf| !suspect.is_deleted() || elf.section(".shstrtab").is_some());
        if !is_binary && self.copies.len() < MAX_COPIES && space.has_part_of(suspect) {
            self.copies.extend(copies);
        }
    }

    /// To be called before an address is named. Says whether the space has changed.
    pub fn check(&mut self, address: Address, space: &mut Space, task: Task, shared: &Shared) -> bool {
        let page = page_of(address);
        let is_here =
            |copy: &&mut TextCopy| space.find(address).is_some_and(|here| here.is_part_of(&copy.text));
        let Some(copy) = self.copies.iter_mut().find(is_here) else { return false };
        copy.state == State::Compared
            && copy.known_pages.insert(page)
            && !copy.keep(page, space, task, shared)
    }

    /// Whether only an assumption makes a region its binary's.
    pub fn is_assumed(&self, region: &Region) -> bool {
        self.copies.iter().any(|copy| copy.state == State::Assumed && copy.text.is_part_of(region))
    }
}

fn page_of(address: Address) -> Address {
    Address(address.0 & !(PAGE - 1))
}

/// What may be added to the linker's addresses in a process that has this mapping of the binary.
/// Segments can share a page of the file, so that there may be several answers.
fn load_biases(source: &Region, is_code: bool, elf: &Elf) -> Vec<u64> {
    let offset = source.offset_of(source.start);
    let holders = elf
        .loads_in_file(is_code)
        .filter(|load| is_code || !elf.loads_in_file(true).any(|code| code == *load))
        .filter(|load| load.offset.0 & !(PAGE - 1) <= offset.0 && offset < load.offset.end_of(load.size));
    let bias = |load: CodeRange| source.start.minus(offset.bytes_from(load.offset)).minus(load.address.0).0;
    let mut biases: Vec<_> = holders.map(bias).take(MAX_BIASES).collect();
    biases.dedup();
    biases
}

impl TextCopy {
    /// For a segment that would be at an address.
    fn new(
        suspect: &Region,
        (path, module): (&Path, &Rc<Module>),
        (address, segment): (Address, CodeRange),
        state: State,
        now: Time,
    ) -> Option<Self> {
        let code = address..address.end_of(segment.size);
        (code.start.max(suspect.start) < code.end.min(suspect.end)).then_some(())?;
        let start = page_of(code.start).max(suspect.start);
        let end = page_of(code.end.end_of(PAGE - 1)).min(suspect.end);
        let offset = segment.offset.plus(start.bytes_from(code.start));
        let mapping = Mapping { start, end, offset, path: path.into(), file: FileId::Unknown };
        (start < end).then(|| Self {
            reported: suspect.clone(),
            text: Region::new(mapping, now).with_module(module.clone()),
            module: module.clone(),
            code: code.start.max(start)..code.end.min(end),
            state,
            pages: VecDeque::new(),
            known_pages: HashSet::default(),
        })
    }

    fn is_awaited(&self, space: &Space) -> bool {
        matches!(self.state, State::Doubted { probes: ..MAX_PROBES, .. }) && space.has_part_of(&self.reported)
    }

    /// Whether a page has the binary's bytes, or `None` if the process cannot be read.
    fn matches(&self, page: Address, task: Task, shared: &Shared) -> Option<bool> {
        let (start, end) = (page.max(self.code.start), page.end_of(PAGE).min(self.code.end));
        let size = end.0.saturating_sub(start.0);
        let running = shared.host.memory(task, start, size as usize)?;
        let contents = &self.module.binary.elf()?.contents;
        Some(
            contents.read(self.text.offset_of(start).0.wrapping_sub(contents.start()), size) == Some(running),
        )
    }

    fn probe(&mut self, space: &mut Space, task: Task, shared: &mut Shared) {
        let State::Doubted { probes, may_be_assumed } = self.state else { return };
        let Region { start, end, .. } = self.text;
        let step = (end.bytes_from(start) / PROBED_PAGES).next_multiple_of(PAGE).max(PAGE);
        let pages: Vec<_> = (start.0..end.0).step_by(step as usize).map(Address).collect();
        let found: Option<Vec<_>> = pages.iter().map(|&page| self.matches(page, task, shared)).collect();
        self.state = match found {
            Some(found) if found.contains(&true) && self.is_still_mapped(task, shared) => State::Compared,
            Some(_) => State::Doubted { probes: probes + 1, may_be_assumed: false },
            None if may_be_assumed => State::Assumed,
            None => State::Doubted { probes: MAX_PROBES, may_be_assumed },
        };
        if self.state == State::Assumed {
            shared.out.meta(NoticeKind::Names.notice(ASSUMED).into());
        }
        if !matches!(self.state, State::Doubted { .. }) {
            space.replace(&self.reported, &self.text, start..end);
        }
        if self.state == State::Compared {
            self.known_pages.extend(&pages);
            pages.into_iter().for_each(|page| _ = self.keep(page, space, task, shared));
        }
    }

    /// We come late, and the library itself may be back where a JIT's code was.
    fn is_still_mapped(&self, task: Task, shared: &mut Shared) -> bool {
        let mappings = shared.host.snapshot(task.pid).map(|now| now.mappings).unwrap_or_default();
        let Region { start, end, .. } = self.text;
        let mut here = mappings.iter().filter(|now| now.start < end && start < now.end).peekable();
        here.peek().is_some() && here.all(|now| without_deleted_mark(&now.path) != self.text.path())
    }

    /// Gives a page back to the reported mapping if it has other bytes, and says whether it was kept.
    fn keep(&mut self, page: Address, space: &mut Space, task: Task, shared: &Shared) -> bool {
        let is_kept = self.matches(page, task, shared) != Some(false);
        if is_kept {
            self.pages.push_back(page);
        } else {
            space.replace(&self.text, &self.reported, page..page.end_of(PAGE));
        }
        is_kept
    }

    /// No record tells of a write to pages that are writable, or of others being moved over them.
    fn compare_again(&mut self, space: &mut Space, task: Task, shared: &Shared) {
        let due: Vec<_> = self.pages.drain(..self.pages.len().min(PAGES_PER_CHECK)).collect();
        due.into_iter().for_each(|page| _ = self.keep(page, space, task, shared));
    }
}
