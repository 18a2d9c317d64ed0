//! What a frame runs: bytecode, or machine code with the functions that were inlined into it.

use super::IMAGE;
use super::function::{Function, Scripts, bytecode_of};
use super::heap::{Heap, Object};
use super::positions::{Position, Positions};
use crate::runtime::frame::{FrameTable, RuntimeFrame};
use crate::runtime::{Clock, cache::Decoded, code_map::Placed, memory::number_in, x86};
use std::{ops::Range, rc::Rc};

const PAGE_BYTES: u64 = 4096;
const MAX_PAGES_BACK: u64 = 128;
const MAX_INLINED: usize = 512;
const MAX_INLINED_DEPTH: usize = 64;
const HEADER_ELEMENTS: u64 = 9;

fn positions(heap: Heap, table: Option<Object>) -> Positions {
    let table = table.and_then(|table| heap.byte_array(table)).unwrap_or_default();
    Positions::decode(&table, heap.layout.has_position_flags)
}

#[derive(PartialEq)]
pub struct Bytecode {
    function: Function,
    /// Where the instructions are, counted from the tagged pointer as the interpreter does.
    offsets: Range<u64>,
    positions: Positions,
    frames: FrameTable,
}

impl Decoded for Bytecode {
    const DEPENDS_ON_SAMPLE: bool = true;

    fn bytes(&self) -> usize {
        8 * self.positions.bytes()
    }
}

impl Bytecode {
    /// `None` unless it is that function's.
    pub fn read(
        heap: Heap,
        scripts: &mut Scripts,
        bytecode: Object,
        shared: Object,
        clock: Clock,
    ) -> Option<Self> {
        (bytecode_of(heap, shared)? == bytecode).then_some(())?;
        let start = heap.layout.bytecode_data.checked_sub(1)?;
        Some(Self {
            function: scripts.function(heap, shared, clock)?,
            offsets: start..start + u64::try_from(heap.integer(bytecode, 8)?).ok()?,
            positions: positions(heap, heap.field(bytecode, heap.layout.bytecode_positions)),
            frames: FrameTable::default(),
        })
    }

    /// At the first of the offsets that is in it, or else with no line.
    pub fn frame(&self, offsets: impl IntoIterator<Item = u64>) -> Rc<RuntimeFrame> {
        // A function's entry is just before its first instruction.
        let offset = offsets
            .into_iter()
            .find(|offset| self.offsets.contains(offset) || offset.wrapping_add(1) == self.offsets.start);
        let index = offset
            .map_or(usize::MAX, |offset| self.positions.index(offset.saturating_sub(self.offsets.start)));
        self.frames.get(IMAGE, index, || vec![self.function.at(self.positions.get(index))])
    }
}

#[derive(PartialEq)]
pub struct Optimised {
    function: Function,
    /// Each inlined call: where it is, and whom it calls.
    calls: Vec<(Position, Function)>,
    positions: Positions,
    frames: FrameTable,
}

impl Optimised {
    fn read(
        watched: Heap,
        heap: Heap,
        scripts: &mut Scripts,
        code: Object,
        data: Object,
        clock: Clock,
    ) -> Option<Self> {
        let (layout, types) = (heap.layout, &heap.layout.types);
        let shared =
            (0..HEADER_ELEMENTS).filter_map(|index| watched.element(data, index)).find_map(|element| {
                match watched.kind(element)? {
                    kind if kind == types.shared => Some(element),
                    kind if Some(kind) == types.shared_wrapper => watched.field(element, 8),
                    _ => None,
                }
            })?;
        let function = scripts.function(watched, shared, clock)?;
        let (literals, calls) = (
            heap.element(data, layout.literals_index)?,
            heap.byte_array(heap.element(data, layout.inlined_index)?)?,
        );
        let call = |call: &[u8]| {
            let callee = match u64::try_from(number_in(call, 8, 4)? as i32) {
                Ok(index) => scripts.function(heap, heap.element(literals, index)?, clock)?,
                Err(_) => function.clone(),
            };
            Some((Position::of(number_in(call, 0, 8)?), callee))
        };
        let calls = calls.chunks(16).take(MAX_INLINED).map(call).collect::<Option<_>>()?;
        let positions = positions(heap, watched.field(code, layout.code_data + 8));
        Some(Self { function, calls, positions, frames: FrameTable::default() })
    }

    /// The Maglev compiler records none before V8 14.
    pub fn has_lines(&self) -> bool {
        self.positions.get(0).is_some()
    }

    pub fn frame(&self, offset: u64) -> Rc<RuntimeFrame> {
        let index = self.positions.index(offset);
        self.frames.get(IMAGE, index, || {
            let (mut levels, mut position) = (Vec::new(), self.positions.get(index));
            while let Some(inlined) = position.and_then(|position| position.inlined) {
                let call = self.calls.get(usize::from(inlined)).filter(|_| levels.len() < MAX_INLINED_DEPTH);
                let Some((site, callee)) = call else { return vec![self.function.at(None)] };
                levels.push(callee.at(position.replace(*site)));
            }
            levels.push(self.function.at(position));
            levels
        })
    }
}

#[derive(PartialEq)]
pub enum Kind {
    Optimised(Optimised),
    /// Its frame is like the interpreter's.
    Baseline {
        bytecode: Object,
    },
    /// A regular expression, or glue.
    Other,
}

#[derive(PartialEq)]
pub struct Code {
    pub range: Range<u64>,
    /// Up to and at this address, it has no frame.
    pub frameless_to: u64,
    pub kind: Kind,
}

impl Decoded for Code {
    fn bytes(&self) -> usize {
        let Kind::Optimised(code) = &self.kind else { return 0 };
        8 * code.positions.bytes() + 128 * code.calls.len()
    }
}

impl Placed for Code {
    fn range(&self) -> &Range<u64> {
        &self.range
    }
}

impl Code {
    /// Machine code has a header, which is the nearest object before it.
    pub fn header_before(heap: Heap, address: u64) -> Option<Object> {
        let pages = (0..MAX_PAGES_BACK)
            .map_while(|back| (address - address % PAGE_BYTES).checked_sub(back * PAGE_BYTES));
        let mut pages = pages.map_while(|page| {
            Some((page, heap.memory.bytes(page, (address - page).min(PAGE_BYTES) as usize)?))
        });
        pages.find_map(|(page, bytes)| {
            let is_pointer = |pair: &[u8], at| {
                number_in(pair, at, 8).and_then(Object::of).is_some_and(|object| object.0 > 1 << 32)
            };
            let pairs = bytes
                .chunks_exact(16)
                .enumerate()
                .rev()
                .filter(|(_, pair)| is_pointer(pair, 0) && is_pointer(pair, 8));
            pairs
                .map(|(index, _)| Object(page + 16 * index as u64))
                .find(|&header| heap.is(header, heap.layout.types.instructions))
        })
    }

    /// What tells it from later code is read through `watched`.
    pub fn read(
        watched: Heap,
        heap: Heap,
        scripts: &mut Scripts,
        header: Object,
        clock: Clock,
    ) -> Option<Self> {
        let (layout, types) = (heap.layout, &heap.layout.types);
        watched.is(header, types.instructions).then_some(())?;
        let code = watched.field(header, 8).filter(|&code| watched.is(code, types.code))?;
        let start = watched
            .memory
            .word(code.0, layout.code_start)
            .filter(|start| start.wrapping_sub(header.0) <= 128)?;
        let range = start..start + watched.memory.number(code.0, layout.code_size, 4)?;
        let prologue = heap.memory.bytes_up_to(start, x86::MAX_PROLOGUE_BYTES as usize);
        let pushes_at = memchr::memmem::find(&prologue, &[0x55, 0x48, 0x89, 0xe5]).map(|at| at as u64);
        let (kind, frameless) = match watched.field(code, layout.code_data) {
            Some(data) if watched.is(data, types.bytecode) => {
                (Kind::Baseline { bytecode: data }, x86::first_call(&prologue))
            }
            Some(data) if watched.is(data, types.interpreter_data) => (
                Kind::Baseline { bytecode: watched.find(data, 3, types.bytecode)? },
                x86::first_call(&prologue),
            ),
            Some(data) if watched.integer(data, 8).is_some_and(|length| length > 0) => {
                (Kind::Optimised(Optimised::read(watched, heap, scripts, code, data, clock)?), pushes_at)
            }
            _ => (Kind::Other, pushes_at),
        };
        Some(Self { frameless_to: start + frameless.unwrap_or(0), range, kind })
    }
}
