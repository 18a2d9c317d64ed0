//! Works out a frame's layout from its code, where the unwind tables or the registers fall short.
//!
//! A rule from here rests on the habits of compilers. Its result counts only if it follows a call.

mod arm;
mod callee;
mod code;
mod epilogue;
mod extent;
mod machine;
mod prologue;
mod thread_start;
mod x86;

use super::{Elf, Rule};
use crate::model::{HashMap, HashSet, LinkAddress, Site, map_bytes};
use code::{Code, Flow};
pub use extent::Extent;
use std::{rc::Rc, sync::Arc};

const MAX_BYTES: usize = 4 << 20;
const USUAL_RULE_BYTES: usize = 256;
const MAX_SWEPT_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    Epilogue,
    Prologue,
}

impl Method {
    /// The surer first.
    pub const ALL: [Self; 2] = [Self::Epilogue, Self::Prologue];
}

/// What has been worked out about one binary's code.
pub struct Analysis {
    code: Code,
    rules: HashMap<(Site<LinkAddress>, Method), Option<Rc<Rule>>>,
    /// By return address.
    calls: HashMap<LinkAddress, bool>,
    thread_starts: HashMap<LinkAddress, bool>,
    /// By the start of a function.
    frames: HashMap<LinkAddress, bool>,
    refuted_entries: HashSet<u64>,
}

impl Analysis {
    pub fn new(elf: &Arc<Elf>) -> Option<Self> {
        Some(Self {
            code: Code::new(elf)?,
            rules: HashMap::default(),
            calls: HashMap::default(),
            thread_starts: HashMap::default(),
            frames: HashMap::default(),
            refuted_entries: HashSet::default(),
        })
    }

    pub fn bytes(&self) -> usize {
        self.code.bytes()
            + self.rules.len() * USUAL_RULE_BYTES
            + map_bytes(&self.calls)
            + map_bytes(&self.frames)
            + map_bytes(&self.thread_starts)
            + self.refuted_entries.capacity() * size_of::<u64>()
    }

    /// Whether it is time to begin anew.
    pub fn is_full(&self) -> bool {
        self.bytes() > MAX_BYTES
    }

    /// `bounds` gives the start and size of the function, if anything says.
    pub fn rule(
        &mut self,
        site: Site<LinkAddress>,
        method: Method,
        bounds: impl FnOnce() -> Option<(LinkAddress, u64)>,
    ) -> Option<Rc<Rule>> {
        let analyse = || match method {
            Method::Epilogue => epilogue::rule(&mut self.code, site),
            Method::Prologue => prologue::rule(&mut self.code, site, bounds(), &mut self.refuted_entries),
        };
        self.rules.entry((site, method)).or_insert_with(|| { analyse }().map(Rc::new)).clone()
    }

    pub fn follows_call(&mut self, address: LinkAddress) -> bool {
        *self.calls.entry(address).or_insert_with(|| self.code.call_before(address.0).is_some())
    }

    /// Whether the call that returns to an address is its thread's outermost.
    pub fn starts_thread(&mut self, address: LinkAddress) -> bool {
        *self
            .thread_starts
            .entry(address)
            .or_insert_with(|| thread_start::starts_thread(&mut self.code, address.0))
    }

    /// Whether a function moves the stack pointer near its start.
    pub fn has_frame(&mut self, start: LinkAddress, size: u64) -> bool {
        const PROLOGUE_BYTES: u64 = 256;
        *self.frames.entry(start).or_insert_with(|| {
            let mut machine = machine::Machine::new(self.code.architecture);
            let instructions = self.code.sweep(start.0, start.end_of(size.min(PROLOGUE_BYTES)).0);
            instructions.iter().filter(|instruction| instruction.flow == Flow::Next).any(|instruction| {
                self.code.run(instruction, &mut machine);
                machine.depth() != Some(0)
            })
        })
    }

    /// How far the function that starts at an address reaches, within `room`.
    pub fn extent(&mut self, start: LinkAddress, room: u64) -> Extent {
        extent::of_function(&mut self.code, start.0, start.end_of(room).0)
    }

    /// Where a function's conditional branches leave it. Those lead to the parts that were split off as cold.
    pub fn branches_out(&mut self, start: LinkAddress, size: u64) -> Vec<LinkAddress> {
        let instructions = self.code.sweep(start.0, start.end_of(size.min(MAX_SWEPT_BYTES)).0);
        let outside = |instruction: code::Instruction| match instruction.flow {
            Flow::Branch(target) if target.wrapping_sub(start.0) >= size => Some(LinkAddress(target)),
            _ => None,
        };
        instructions.into_iter().filter_map(outside).collect()
    }
}
