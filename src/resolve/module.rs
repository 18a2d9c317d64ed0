//! One binary in use, and its cached unwind rules.

use super::background::Background;
use crate::image::{Analysis, Binary, GoFrame, Method, Pending, Rule, Stack, UnwindTables};
use crate::model::*;
use crate::runtime::{self, Build};
use std::cell::{Cell, OnceCell, RefCell};
use std::{rc::Rc, sync::Arc};

/// As many as fill a table of 2 MiB.
const MAX_CACHED_RULES: usize = 114_688;
const USUAL_RULE_BYTES: usize = 256;

/// A binary, with what the resolver has worked out about it.
pub struct Module {
    pub binary: Arc<Binary>,
    tables: RefCell<Option<UnwindTables>>,
    rules: RefCell<HashMap<FileOffset, Option<Rc<Rule>>>>,
    /// Few rules differ, and one copy of each stays in the cache.
    distinct_rules: RefCell<HashSet<Rc<Rule>>>,
    analysis: RefCell<Option<Analysis>>,
    go_frames: RefCell<HashMap<FileOffset, Option<GoFrame>>>,
    vsyscalls: RefCell<HashSet<FileOffset>>,
    scan_asked: Cell<bool>,
    runtime: OnceCell<Option<Result<Rc<dyn Build>, String>>>,
    /// Whether some of its locations are replaced by the frames of a runtime.
    pub has_replaced: Cell<bool>,
    /// Whether debuginfod has been asked, and has answered.
    pub is_fetched: Cell<bool>,
    id: RefCell<PerSegment<Option<ImageId>>>,
    pub last_mapped: Cell<u64>,
    /// Set by each lookup, and turned into a time now and then.
    is_used: Cell<bool>,
    last_used: Cell<Time>,
}

impl Module {
    pub fn new(binary: Binary) -> Rc<Self> {
        Rc::new(Self {
            binary: binary.into(),
            tables: None.into(),
            rules: RefCell::default(),
            distinct_rules: RefCell::default(),
            analysis: None.into(),
            go_frames: RefCell::default(),
            vsyscalls: RefCell::default(),
            scan_asked: false.into(),
            runtime: OnceCell::new(),
            has_replaced: false.into(),
            is_fetched: false.into(),
            id: RefCell::default(),
            last_mapped: 0.into(),
            is_used: true.into(),
            last_used: Cell::default(),
        })
    }

    pub fn id(&self, out: &mut Emitter) -> ImageId {
        self.is_used.set(true);
        *self.id.borrow_mut().get(out).get_or_insert_with(|| out.image(&self.binary.image))
    }

    /// The runtime that it holds, or the notice for one that cannot be read.
    pub fn runtime(&self) -> Option<&Result<Rc<dyn Build>, String>> {
        self.runtime.get_or_init(|| runtime::recognise(&self.binary)).as_ref()
    }

    /// The last `now` by which it had been used.
    pub fn last_used(&self, now: Time) -> Time {
        if self.is_used.take() {
            self.last_used.set(now);
        }
        self.last_used.get()
    }

    /// An estimate of the memory that `unload` would free.
    pub fn bytes(&self) -> usize {
        self.binary.loaded_bytes()
            + self.tables.borrow().as_ref().map_or(0, UnwindTables::bytes)
            + self.analysis.borrow().as_ref().map_or(0, Analysis::bytes)
            + self.rules.borrow().capacity() * size_of::<(FileOffset, Option<Rc<Rule>>)>()
            + self.distinct_rules.borrow().len() * USUAL_RULE_BYTES
    }

    /// Drops all that can be read again from the file, which stays open.
    pub fn unload(&self) {
        self.forget_rules();
        self.tables.take();
        self.scan_asked.set(false);
        // An annotation may hold the binary, and be about to look up its symbols.
        if Arc::strong_count(&self.binary) == 1 {
            self.binary.unload();
        }
    }

    fn forget_rules(&self) {
        self.rules.take();
        self.distinct_rules.take();
        self.analysis.take();
        self.go_frames.take();
    }

    pub fn with_tables<T>(&self, look: impl FnOnce(&mut UnwindTables) -> T) -> T {
        look(self.tables.borrow_mut().get_or_insert_with(|| UnwindTables::load(self.binary.clone())))
    }

    /// The rule at an offset, or none if the binary has none. It is pending until `scanner` is done.
    pub fn rule(&self, offset: FileOffset, scanner: &mut Background) -> Result<Option<Rc<Rule>>, Pending> {
        self.is_used.set(true);
        if let Some(known) = self.rules.borrow().get(&offset) {
            return Ok(known.clone());
        }
        if self.rules.borrow().len() >= MAX_CACHED_RULES {
            self.forget_rules();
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
        let Some(address) = self.address_of(offset) else { return Ok(None) };
        let Some(rule) = self.with_tables(|tables| tables.rule(address))?.map(Rc::new) else {
            return Ok(None);
        };
        // Hand-written code often has an entry that says nothing, and would give any word for its caller.
        let blank =
            rule.is_at_entry().then(|| self.with_tables(|tables| tables.blank_entry(address))).flatten();
        if blank.is_some_and(|(start, size)| {
            self.analysed(Site::exact(offset), |analysis, _| analysis.has_frame(start, size)) == Some(true)
        }) {
            return Ok(None);
        }
        let mut distinct = self.distinct_rules.borrow_mut();
        distinct.insert(rule.clone());
        Ok(distinct.get(&rule).cloned())
    }

    fn address_of(&self, offset: FileOffset) -> Option<LinkAddress> {
        CodeRange::address_of(&self.binary.image.segments, offset)
    }

    /// Asks about the code at a site.
    fn analysed<T>(
        &self,
        site: Site<FileOffset>,
        ask: impl FnOnce(&mut Analysis, Site<LinkAddress>) -> T,
    ) -> Option<T> {
        let at = self.address_of(site.instruction())?.plus(site.is_return.into());
        let mut analysis = self.analysis.borrow_mut();
        if analysis.as_ref().is_none_or(Analysis::is_full) {
            *analysis = Analysis::new(self.binary.elf()?);
        }
        Some(ask(analysis.as_mut()?, Site { at, is_return: site.is_return }))
    }

    /// A rule that the code itself suggests. Its result has yet to be verified.
    pub fn analysed_rule(&self, site: Site<FileOffset>, method: Method) -> Option<Rc<Rule>> {
        // Go's table knows where its code changes stacks, and the code does not show it.
        self.go_frame(site.instruction()).is_none().then_some(())?;
        self.analysed(site, |analysis, site| {
            analysis.rule(site, method, || self.with_tables(|tables| tables.bounds(site.instruction())))
        })?
    }

    /// Whether a function can return here: after a call, or to the trampoline of a signal handler.
    pub fn is_return_address(&self, offset: FileOffset, scanner: &mut Background) -> bool {
        let site = Site::returned_to(offset);
        self.analysed(site, |analysis, site| analysis.follows_call(site.at)) == Some(true)
            || matches!(self.rule(site.instruction(), scanner), Ok(Some(rule)) if rule.is_signal_frame)
    }

    pub fn go_frame(&self, offset: FileOffset) -> Option<GoFrame> {
        let (go, mut known) = (self.binary.go()?, self.go_frames.borrow_mut());
        if known.len() >= MAX_CACHED_RULES {
            known.clear();
        }
        *known.entry(offset).or_insert_with(|| go.frame(self.address_of(offset)?))
    }

    /// Whether a frame that has no caller is where its thread began.
    pub fn is_outermost(&self, site: Site<FileOffset>) -> bool {
        /// The few instructions at the entry point often have no rule.
        const ENTRY_BYTES: u64 = 128;
        let (Some(elf), Some(address)) = (self.binary.elf(), self.address_of(site.instruction())) else {
            return false;
        };
        // Go before 1.18, whose table is not read, ends each goroutine's stack with a return address
        // in a function's first instruction, though no call was made.
        let is_planted = || {
            self.with_tables(|tables| tables.bounds(address))
                .is_some_and(|(start, _)| address.is_within(start, 4))
        };
        address.is_within(LinkAddress(elf.entry), ENTRY_BYTES) && !self.is_vdso()
            || self.starts_thread(site)
            || site.is_return && is_planted()
    }

    /// perf keeps no copy of the 32-bit vDSO. A place in it is known for that of the system call once a
    /// sample there has had the registers on its stack. On the way back, the CPU has overwritten them.
    pub fn vsyscall_rule(&self, offset: FileOffset, registers: &Registers, stack: Stack) -> Option<Rc<Rule>> {
        (self.is_vdso() && self.binary.elf().is_none()).then_some(())?;
        let has_pushed = |(number, distance)| {
            let pushed = stack.word_of(Architecture::X86, stack.base.wrapping_add(distance));
            pushed.is_some() && pushed == registers.get(number)
        };
        let mut known = self.vsyscalls.borrow_mut();
        known.extend([(1, 4), (2, 8)].into_iter().all(has_pushed).then_some(offset));
        known.contains(&offset).then(|| Rule::of_vsyscall().into())
    }

    pub fn is_vdso(&self) -> bool {
        &*self.binary.image.path == Image::VDSO
    }

    /// Whether a site is the call that a thread made by `clone` begins with.
    pub fn starts_thread(&self, site: Site<FileOffset>) -> bool {
        site.is_return && self.analysed(site, |analysis, site| analysis.starts_thread(site.at)) == Some(true)
    }
}
