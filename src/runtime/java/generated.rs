//! What a frame is like at each address of generated code.

use super::code_cache::{Blob, CodeCache, Compiled};
use super::{IMAGE, method::Methods};
use crate::model::{Address, HashMap, Site};
use crate::runtime::code_map::{CodeMap, Placed};
use crate::runtime::x86::{self, Call, Shape};
use crate::runtime::{Clock, Memory, RuntimeFrame, cache::Decoded};
use std::{cell::RefCell, ops::Range, rc::Rc, sync::Arc};

const MAX_SITES: usize = 1 << 17;

pub struct Code {
    pub blob: Range<u64>,
    /// `None` in a stub, where it depends on the stack.
    pub shape: Option<Shape>,
    /// The call that returns here.
    pub call: Option<Call>,
    /// For the handler that a deoptimised frame returns to: where on the stack its true address is.
    pub original_slot: Option<u64>,
    /// Absent in a stub.
    pub frame: Option<Rc<RuntimeFrame>>,
}

struct KnownBlob {
    blob: Blob,
    sites: RefCell<HashMap<Site<Address>, Rc<Code>>>,
}

impl PartialEq for KnownBlob {
    fn eq(&self, other: &Self) -> bool {
        self.blob == other.blob
    }
}

impl Decoded for KnownBlob {}

impl Placed for KnownBlob {
    fn range(&self) -> &Range<u64> {
        &self.blob.range
    }
}

fn whole_frame(blob: &Blob) -> Option<Shape> {
    (blob.frame_bytes >= 16)
        .then(|| Shape::Fixed { bytes: blob.frame_bytes - 8, has_saved_frame_pointer: true })
}

/// At an instruction that was interrupted.
fn shape_in_method(
    memory: &(dyn Memory + 'static),
    blob: &Blob,
    compiled: &Compiled,
    address: u64,
) -> Option<Shape> {
    if address <= compiled.entry || address >= compiled.stubs && compiled.stubs > compiled.frame_complete {
        Some(Shape::BARE)
    } else if address < compiled.frame_complete.min(compiled.entry.saturating_add(x86::MAX_PROLOGUE_BYTES)) {
        x86::after_prologue(&memory.bytes(compiled.entry, (address - compiled.entry) as usize)?)
    } else {
        x86::at_edge(memory, address).or(whole_frame(blob))
    }
}

pub struct Generated {
    memory: Arc<dyn Memory>,
    code_cache: CodeCache,
    blobs: CodeMap<KnownBlob>,
    sites: usize,
}

impl Generated {
    pub fn new(memory: &Arc<dyn Memory>, code_cache: CodeCache) -> Self {
        Self { memory: memory.clone(), code_cache, blobs: CodeMap::new(memory), sites: 0 }
    }

    pub fn contains(&self, address: u64) -> bool {
        self.code_cache.contains(address)
    }

    pub fn call_before(&self, address: u64) -> Option<Call> {
        x86::call_before(&*self.memory, address)
    }

    pub fn at(&mut self, site: Site<Address>, clock: Clock, methods: &mut Methods) -> Option<Rc<Code>> {
        if self.sites > MAX_SITES {
            (self.blobs, self.sites) = (CodeMap::new(&self.memory), 0);
        }
        let (memory, code_cache, address) = (&*self.memory, &self.code_cache, site.instruction().0);
        let known = self.blobs.get(
            address,
            clock,
            || code_cache.block(memory, address),
            |watched, block| {
                Some(KnownBlob { blob: code_cache.blob(memory, watched, block)?, sites: RefCell::default() })
            },
        )?;
        let mut sites = known.sites.borrow_mut();
        if let Some(code) = sites.get(&site) {
            return Some(code.clone());
        }
        let code = Rc::new(self.describe(&known.blob, site, clock, methods)?);
        // The blob was last checked a while ago, and what was read must be its own.
        (code_cache.blob(memory, memory, code_cache.block(memory, address)?)? == known.blob).then_some(())?;
        self.sites += 1;
        sites.insert(site, code.clone());
        Some(code)
    }

    fn describe(
        &self,
        blob: &Blob,
        site: Site<Address>,
        clock: Clock,
        methods: &mut Methods,
    ) -> Option<Code> {
        let (memory, address) = (&*self.memory, site.at.0);
        let shape = match &blob.compiled {
            _ if site.is_return => whole_frame(blob).or(Some(Shape::FramePointer)),
            Some(compiled) => shape_in_method(memory, blob, compiled, address),
            None => x86::at_edge(memory, address),
        };
        let handler =
            blob.compiled.as_ref().filter(|code| site.is_return && code.deopt_handlers.contains(&address));
        let frame = match &blob.compiled {
            Some(compiled) => Some(self.frame(compiled, site, clock, methods)?),
            None => None,
        };
        Some(Code {
            blob: blob.range.clone(),
            shape,
            call: site.is_return.then(|| self.call_before(address)).flatten(),
            original_slot: handler.map(|compiled| compiled.original_slot),
            frame,
        })
    }

    fn frame(
        &self,
        compiled: &Compiled,
        site: Site<Address>,
        clock: Clock,
        methods: &mut Methods,
    ) -> Option<Rc<RuntimeFrame>> {
        // An instruction is described at its end.
        let end = site.instruction().0.saturating_add(1);
        let scopes = self.code_cache.scopes(&*self.memory, compiled, end, methods.excludes_zero());
        let mut level = |method, index: Option<u32>| {
            let method = methods.get(method, clock.now())?;
            Some((method.function.clone(), index.map_or(0, |index| method.line(index))))
        };
        let levels = scopes.and_then(|scopes| {
            scopes.into_iter().map(|(method, index)| level(method, Some(index))).collect()
        });
        Some(RuntimeFrame::new(IMAGE, levels.or_else(|| Some(vec![level(compiled.method, None)?]))?))
    }
}
