//! One binary in use, and its cached unwind rules.

use super::background::Background;
use crate::image::{Binary, GoFrame, Pending, Rule, UnwindTables, frame_pointer_distance};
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
    frame_pointer_distances: RefCell<HashMap<FileOffset, Option<u64>>>,
    go_frames: RefCell<HashMap<FileOffset, Option<GoFrame>>>,
    scan_asked: Cell<bool>,
    runtime: OnceCell<Option<Result<Rc<dyn Build>, String>>>,
    /// Whether some of its locations are replaced by the frames of a runtime.
    pub has_replaced: Cell<bool>,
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
            frame_pointer_distances: RefCell::default(),
            go_frames: RefCell::default(),
            scan_asked: false.into(),
            runtime: OnceCell::new(),
            has_replaced: false.into(),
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
        self.frame_pointer_distances.take();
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

    /// For x86-64 code that has a rule.
    pub fn frame_pointer_distance(&self, offset: FileOffset) -> Option<u64> {
        *self.frame_pointer_distances.borrow_mut().entry(offset).or_insert_with(|| {
            let address = CodeRange::address_of(&self.binary.image.segments, offset)?;
            frame_pointer_distance(
                self.binary.elf()?,
                self.with_tables(|tables| tables.bounds(address))?,
                address,
            )
        })
    }

    pub fn go_frame(&self, offset: FileOffset) -> Option<GoFrame> {
        let (go, mut known) = (self.binary.go()?, self.go_frames.borrow_mut());
        if known.len() >= MAX_CACHED_RULES {
            known.clear();
        }
        *known
            .entry(offset)
            .or_insert_with(|| go.frame(CodeRange::address_of(&self.binary.image.segments, offset)?))
    }

    /// Whether the offset is in a function's first instruction. Go before 1.18, whose table is not read,
    /// ends each goroutine's stack with a return address there, though no call was made.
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
