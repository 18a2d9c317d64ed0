//! Unwinds the frames of a running machine on x86-64: interpreted ones, compiled ones and stubs.

use super::IMAGE;
use super::code_cache::CodeCache;
use super::generated::{Code, Generated};
use super::layout::{Heap, Tables};
use super::method::Methods;
use crate::image::Caller;
use crate::model::{Address, Registers, Site};

use crate::runtime::x86::{Call, FRAME_POINTER, STACK_POINTER, Shape};
use crate::runtime::{Clock, Memory, RuntimeFrame, Step, Unwinding};
use std::{ops::Range, rc::Rc, sync::Arc};

const APPROXIMATE: &str = "Java's lines and inlined methods are approximate in the innermost frame, unless it runs with -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints";

/// An interpreted frame's slots, in bytes below its frame pointer.
const CALLERS_STACK_POINTER: u64 = 8;
const STACK_POINTER_AT_CALL: u64 = 16;
const METHOD: u64 = 24;
const BYTECODE_POINTER: u64 = 64;
const RAX: u16 = 0;
const RBX: u16 = 3;
const R13: u16 = 13;

pub struct Machine {
    interpreter: Range<u64>,
    generated: Generated,
    methods: Methods,

    unknown: Rc<RuntimeFrame>,
}

impl Machine {
    pub fn new(
        memory: &Arc<dyn Memory>,
        tables: &Tables,
        version: u64,
        interpreter: Range<u64>,
        heaps: Vec<Heap>,
    ) -> Option<Self> {
        Some(Self {
            interpreter,
            generated: Generated::new(memory, CodeCache::new(tables, heaps)?),
            methods: Methods::new(memory, tables, version)?,

            unknown: RuntimeFrame::unknown(IMAGE),
        })
    }

    fn code(&mut self, site: Site<Address>, clock: Clock) -> Option<Rc<Code>> {
        self.generated.at(site, clock, &mut self.methods)
    }

    /// The code that a word returns to, if it is a return address in generated code.
    fn returns_to(&mut self, word: Option<u64>, clock: Clock) -> Option<Rc<Code>> {
        self.code(Site { at: Address(word?), is_return: true }, clock).filter(|code| code.call.is_some())
    }

    pub fn step(&mut self, at: &Unwinding, registers: &mut Registers) -> Option<Step> {
        self.generated.contains(at.site.at.0).then_some(())?;
        let step = if self.interpreter.contains(&at.site.at.0) {
            self.interpreted(at, registers)
        } else {
            self.compiled(at, registers)
        };
        Some(step.unwrap_or_else(|| Step::of(&self.unknown, Caller::Unknown)))
    }

    fn compiled(&mut self, at: &Unwinding, registers: &mut Registers) -> Option<Step> {
        let mut code = self.code(at.site, at.clock)?;
        if let Some(slot) = code.original_slot {
            let original = at.stack.word(registers.get(STACK_POINTER)?.checked_add(slot)?);
            code = self.returns_to(original, at.clock).filter(|original| original.blob == code.blob)?;
        }
        // Otherwise the callee was misread, or this is not the code that ran.
        (!at.site.is_return || code.call.is_some()).then_some(())?;
        let shape = code.shape.or_else(|| self.shape_in_stub(&code, at, registers));
        Some(Step {
            caller: shape.map_or(Caller::Unknown, |shape| shape.unwind(registers, at.stack)),
            frame: code.frame.clone(),
            is_compiled: true,
            notice: (!at.site.is_return && code.frame.is_some()).then_some(APPROXIMATE),
        })
    }

    /// A stub has a frame pointer or no frame at all. The surest sign is a call of that very stub.
    fn shape_in_stub(&mut self, stub: &Code, at: &Unwinding, registers: &Registers) -> Option<Shape> {
        let [framed, bare] = [Shape::FramePointer, Shape::BARE].map(|shape| {
            let word = shape.return_address(registers, at.stack)?;
            if self.interpreter.contains(&word) {
                Some(self.generated.call_before(word).unwrap_or(Call::Indirect))
            } else {
                self.returns_to(Some(word), at.clock)?.call
            }
        });
        match (framed, bare) {
            (Some(Call::To(target)), _) if stub.blob.contains(&target) => Some(Shape::FramePointer),
            (_, Some(_)) => Some(Shape::BARE),
            (Some(Call::Indirect), _) => Some(Shape::FramePointer),
            _ => None,
        }
    }

    /// While the interpreter enters or leaves a method, the frame pointer is that of the caller. A
    /// compiled caller has none, so it is found in the registers.
    fn compiled_caller(&mut self, at: &Unwinding, registers: &mut Registers) -> Option<Step> {
        let top = registers.get(STACK_POINTER)?;
        let places = [(at.stack.word(top), R13), (registers.get(RAX), R13), (registers.get(R13), RBX)];
        let (address, stack_pointer) = places.into_iter().find_map(|(address, register)| {
            let stack_pointer =
                registers.get(register).filter(|&word| word >= top && at.stack.word(word).is_some())?;
            self.returns_to(address, at.clock)?.frame.as_ref().and(Some((address?, stack_pointer)))
        })?;
        registers.set(STACK_POINTER, Some(stack_pointer));
        Some(Step::glue(Caller::At(address)))
    }

    fn interpreted(&mut self, at: &Unwinding, registers: &mut Registers) -> Option<Step> {
        let (top, base) = (registers.get(STACK_POINTER)?, registers.get(FRAME_POINTER)?);
        let slot = |below: u64| at.stack.word(base.checked_sub(below).filter(|&address| address >= top)?);
        let is_innermost = !at.site.is_return;
        let live = registers.get(R13).filter(|_| is_innermost);
        let mut frame = None;
        // A frame that is still being built is left out.
        if !(is_innermost && (top..top.saturating_add(BYTECODE_POINTER)).contains(&base)) {
            if is_innermost
                && slot(STACK_POINTER_AT_CALL) != Some(0)
                && let Some(step) = self.compiled_caller(at, registers)
            {
                return Some(step);
            }
            let (method, saved) = (self.methods.get(slot(METHOD)?, at.clock)?, slot(BYTECODE_POINTER)?);
            // That shows it to be the method that ran.
            (method.bytecode.contains(&saved)
                || method.bytecode.is_empty() && (saved == 0 || saved == method.bytecode.start))
                .then_some(())?;
            let pointer = live.filter(|live| method.bytecode.contains(live)).unwrap_or(saved);
            frame = Some(method.frame(pointer.wrapping_sub(method.bytecode.start) as u32));
        }
        let caller = Shape::FramePointer.unwind(registers, at.stack);
        // The callee's locals lie between the two frames.
        registers.set(STACK_POINTER, slot(CALLERS_STACK_POINTER).or(live));
        Some(Step { frame, ..Step::glue(caller) })
    }
}
