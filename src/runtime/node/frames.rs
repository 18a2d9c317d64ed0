//! Tells V8's kinds of frame apart, on x86-64.
//!
//! A frame has its closure, but the collector may have put another in that place by the time we read it.
//! So machine code is named by its address, and bytecode only by a function that leads back to it.

use super::IMAGE;
use super::code::{Bytecode, Code, Kind};
use super::function::{Scripts, builtin_name, bytecode_of, shared_of};
use super::heap::{Heap, Object, small_integer};
use super::layout::Layout;
use crate::model::{HashMap, HashSet, Registers, Time};
use crate::runtime::cache::{Cache, Decoded};
use crate::runtime::code_map::CodeMap;
use crate::runtime::frame::SourceFunction;
use crate::runtime::x86::{self, FRAME_POINTER, STACK_POINTER, Shape};
use crate::runtime::{Clock, Memory, Runtime, RuntimeFrame, Step, Unwinding};
use std::{rc::Rc, sync::Arc};

/// A frame's slots, in bytes below its frame pointer. A frame that is no function's has a number first.
const CONTEXT: u64 = 8;
const CLOSURE: u64 = 16;
const BYTECODE: u64 = 32;
const BYTECODE_OFFSET: u64 = 40;
const FEEDBACK: [u64; 2] = [40, 48];
const OFFSET_REGISTER: u16 = 9;
const BYTECODE_REGISTER: u16 = 12;
/// The most that code without a frame is taken to have pushed.
const MAX_PUSHED_BYTES: u64 = 128;
const MAX_ADDRESSES: usize = 1 << 16;

const NO_LINES: &str = "some of Node's optimised code has no lines, and the functions inlined into it count as their callers: 'node --no-maglev' avoids that";

/// A closure: with a frame if it is a builtin that has a name.
#[derive(PartialEq)]
enum Closure {
    Builtin(Option<Rc<RuntimeFrame>>),
    Other,
}

impl Decoded for Closure {}

/// The frame that the frame pointer points to, which may be a caller's.
#[derive(Clone, Copy)]
struct Slots<'a> {
    at: &'a Unwinding<'a>,
    top: u64,
    base: u64,
}

impl Slots<'_> {
    /// `None` if it has not been pushed yet.
    fn word(self, below: u64) -> Option<u64> {
        self.at.stack.word(self.base.checked_sub(below).filter(|&address| address >= self.top)?)
    }

    fn object(self, below: u64) -> Option<Object> {
        Object::of(self.word(below)?)
    }
}

/// How a frame is unwound, and what is shown for it.
type Found = (Shape, Option<Rc<RuntimeFrame>>);

pub struct Node {
    memory: Arc<dyn Memory>,
    layout: Layout,
    scripts: Scripts,
    code: CodeMap<Code>,
    bytecode: Cache<Bytecode>,
    closures: Cache<Closure>,

    /// The pages in which no header was found, and when.
    searched: HashMap<u64, Time>,
    /// The addresses at which the interpreter calls.
    interpreter: HashSet<u64>,
    has_met_code_without_lines: bool,
    unknown: Rc<RuntimeFrame>,
}

impl Node {
    pub fn new(memory: Arc<dyn Memory>, layout: Layout) -> Self {
        Self {
            layout,
            scripts: Scripts::new(&memory),
            code: CodeMap::new(&memory),
            bytecode: Cache::new(&memory),
            closures: Cache::new(&memory),
            memory,

            searched: HashMap::default(),
            interpreter: HashSet::default(),
            has_met_code_without_lines: false,
            unknown: RuntimeFrame::unknown(IMAGE),
        }
    }

    fn heap(&self) -> Heap<'_> {
        Heap { memory: &*self.memory, layout: &self.layout }
    }

    fn code(&mut self, address: u64, clock: Clock) -> Option<Rc<Code>> {
        if self.searched.len() + self.interpreter.len() > MAX_ADDRESSES {
            (self.searched, self.interpreter) = Default::default();
        }
        let heap = Heap { memory: &*self.memory, layout: &self.layout };
        let find = || {
            self.searched
                .get(&(address >> 12))
                .is_none_or(|&searched| clock.sampled > searched)
                .then_some(())?;
            let header = Code::header_before(heap, address);
            self.searched.extend(header.is_none().then_some((address >> 12, clock.present)));
            Some(header?.0)
        };

        self.code.get(address, clock, find, |memory, header| {
            Code::read(Heap { memory, ..heap }, heap, &mut self.scripts, Object(header), clock)
        })
    }

    fn bytecode(&mut self, slots: Slots) -> Option<Rc<Bytecode>> {
        let (bytecode, clock) = (slots.object(BYTECODE)?, slots.at.clock);
        let heap = Heap { memory: &*self.memory, layout: &self.layout };
        let types = &self.layout.types;
        self.bytecode.get(bytecode.0, clock, |memory| {
            let feedback = FEEDBACK
                .into_iter()
                .filter_map(|slot| slots.object(slot).filter(|&object| heap.is(object, types.feedback)));
            let by_closure = slots.object(CLOSURE).and_then(|closure| shared_of(heap, closure));
            let mut functions = by_closure
                .into_iter()
                .chain(feedback.filter_map(|feedback| heap.find(feedback, 6, types.shared)));
            let shared = functions.find(|&shared| bytecode_of(heap, shared) == Some(bytecode));
            let shared = shared.or_else(|| self.scripts.owner(heap, bytecode))?;
            Bytecode::read(Heap { memory, ..heap }, &mut self.scripts, bytecode, shared, clock)
        })
    }

    fn interpreted(&mut self, slots: Slots, registers: &Registers) -> Option<Found> {
        // The frame has the offset of the last call. A handler that was interrupted has the present one.
        let is_live = slots.top <= slots.at.stack.base.saturating_add(MAX_PUSHED_BYTES)
            && registers.get(BYTECODE_REGISTER) == slots.word(BYTECODE);
        let saved = slots.word(BYTECODE_OFFSET).and_then(small_integer).map(|offset| offset as u64);
        let offsets = registers.get(OFFSET_REGISTER).filter(|_| is_live).into_iter().chain(saved);
        Some((Shape::FramePointer, Some(self.bytecode(slots)?.frame(offsets))))
    }

    fn closure(&mut self, closure: Object, clock: Clock) -> Option<Rc<Closure>> {
        self.closures.get(closure.0, clock, |memory| {
            let heap = Heap { memory, layout: &self.layout };
            let frame = |name: String| {
                let function = SourceFunction { name: name.into(), file: None, first_line: 0 };
                RuntimeFrame::new(IMAGE, vec![(function.into(), 0)])
            };
            let name = builtin_name(heap, shared_of(heap, closure)?);
            Some(
                name.map_or(Closure::Other, |name| Closure::Builtin((!name.is_empty()).then(|| frame(name)))),
            )
        })
    }

    /// The interpreter, or any other code that is not one function's. Much of it has no frame of its own.
    fn in_builtin(&mut self, slots: Slots, registers: &Registers) -> Option<Found> {
        let Unwinding { site, stack, clock, is_code, .. } = *slots.at;
        let (Some(_), Some(closure)) = (slots.object(CONTEXT), slots.object(CLOSURE)) else {
            return Some((Shape::FramePointer, None));
        };
        if site.is_return && self.interpreter.contains(&site.at.0) {
            return self.interpreted(slots, registers);
        }
        if let Some(Closure::Builtin(frame)) = self.closure(closure, clock).as_deref() {
            return Some((Shape::FramePointer, frame.clone()));
        }
        let returns = |bytes: &u64| {
            stack
                .word(slots.top + bytes)
                .is_some_and(|word| is_code(word) && x86::call_before(&*self.memory, word).is_some())
        };
        if let Some(bytes) = (0..(slots.base - slots.top).saturating_sub(CLOSURE).min(MAX_PUSHED_BYTES))
            .step_by(8)
            .find(returns)
        {
            return Some((Shape::Fixed { bytes, has_saved_frame_pointer: false }, None));
        }
        if slots.word(BYTECODE_OFFSET).is_none() && !site.is_return {
            return Some((Shape::FramePointer, None));
        }
        // Other frames may have any old value in that slot.
        let bytecode = slots.object(BYTECODE)?;
        if site.is_return {
            (bytecode_of(self.heap(), shared_of(self.heap(), closure)?)? == bytecode).then_some(())?;
            self.interpreter.insert(site.at.0);
        } else {
            (Object::of(registers.get(BYTECODE_REGISTER)?)? == bytecode).then_some(())?;
        }
        self.interpreted(slots, registers)
    }

    fn identify(&mut self, at: &Unwinding, registers: &Registers) -> Option<Found> {
        let address = at.site.instruction().0;
        let edge = (!at.site.is_return).then(|| x86::at_edge(&*self.memory, address)).flatten();
        let code = at.is_generated.then(|| self.code(address, at.clock)).flatten();
        let edge = edge.or(code
            .as_ref()
            .filter(|code| !at.site.is_return && address <= code.frameless_to)
            .map(|_| Shape::BARE));
        if let Some(Code { range, kind: Kind::Optimised(code), .. }) = code.as_deref() {
            self.has_met_code_without_lines |= !code.has_lines();
            return Some((edge.unwrap_or(Shape::FramePointer), Some(code.frame(address - range.start))));
        } else if let Some(edge) = edge {
            return Some((edge, None));
        }
        let top = registers.get(STACK_POINTER)?;
        let slots = Slots { at, top, base: registers.get(FRAME_POINTER).filter(|&base| base >= top)? };
        match code.as_deref() {
            Some(&Code { kind: Kind::Baseline { bytecode }, frameless_to, .. }) => {
                match slots.object(BYTECODE) == Some(bytecode) {
                    true => Some((Shape::FramePointer, Some(self.bytecode(slots)?.frame(None)))),
                    // A builtin makes its frame.
                    false => (address < frameless_to).then_some((Shape::BARE, None)),
                }
            }
            // WebAssembly, or code that is gone.
            None if at.is_generated => None,
            _ => self.in_builtin(slots, registers),
        }
    }
}

impl Runtime for Node {
    fn step(&mut self, at: &Unwinding, registers: &mut Registers) -> Option<Step> {
        (at.is_generated || at.is_in_runtime).then_some(())?;
        let (shape, frame) =
            self.identify(at, registers).unwrap_or_else(|| (Shape::FramePointer, Some(self.unknown.clone())));
        Some(Step {
            caller: shape.unwind(registers, at.stack),
            frame,
            is_compiled: at.is_generated,
            notice: self.has_met_code_without_lines.then_some(NO_LINES),
        })
    }
}
