//! Unwinds the frames of a running machine on x86-64: interpreted ones, compiled ones and stubs.

use super::IMAGE;
use super::code_cache::{Blob, CodeCache, Compiled};
use super::layout::{Heap, Tables};
use super::method::{Method, MethodReader};
use crate::image::Caller;
use crate::model::{Address, Registers, Site};
use crate::runtime::cache::{Cache, Decoded};
use crate::runtime::x86::{self, Call, FRAME_POINTER, STACK_POINTER, Shape};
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

/// What is known of one address in the code cache.
#[derive(PartialEq)]
struct Code {
    blob: Range<u64>,
    /// `None` in a stub, where it depends on the stack.
    shape: Option<Shape>,
    /// The call that returns here.
    call: Option<Call>,
    /// For the handler that a deoptimised frame returns to: where on the stack its true address is.
    original_slot: Option<u64>,
    /// Absent in a stub.
    frame: Option<Rc<RuntimeFrame>>,
}

impl Decoded for Code {}

struct Methods {
    reader: MethodReader,
    cache: Cache<Method>,
}

impl Methods {
    fn get(&mut self, method: u64, clock: Clock) -> Option<Rc<Method>> {
        self.cache.get(method, clock, |memory| self.reader.read(memory, method))
    }
}

pub struct Machine {
    memory: Arc<dyn Memory>,
    interpreter: Range<u64>,
    code_cache: CodeCache,
    methods: Methods,
    code: Cache<Code>,
    unknown: Rc<RuntimeFrame>,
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

impl Machine {
    pub fn new(
        memory: &Arc<dyn Memory>,
        tables: &Tables,
        version: u64,
        interpreter: Range<u64>,
        heaps: Vec<Heap>,
    ) -> Option<Self> {
        Some(Self {
            memory: memory.clone(),
            interpreter,
            code_cache: CodeCache::new(tables, heaps)?,
            methods: Methods { reader: MethodReader::new(tables, version)?, cache: Cache::new(memory) },
            code: Cache::new(memory),
            unknown: RuntimeFrame::unknown(IMAGE),
        })
    }

    fn code(&mut self, site: Site<Address>, clock: Clock) -> Option<Rc<Code>> {
        let Self { memory, code_cache, methods, code, .. } = self;
        let (memory, address) = (&**memory, site.at.0);
        code_cache.contains(address).then_some(())?;
        code.get(address << 1 | u64::from(site.is_return), clock, |watched| {
            let blob = code_cache.blob(memory, watched, site.instruction().0)?;
            let shape = match &blob.compiled {
                _ if site.is_return => whole_frame(&blob).or(Some(Shape::FramePointer)),
                Some(compiled) => shape_in_method(memory, &blob, compiled, address),
                None => x86::at_edge(memory, address),
            };
            let handler = blob
                .compiled
                .as_ref()
                .filter(|code| site.is_return && code.deopt_handlers.contains(&address));
            let frame = blob.compiled.as_ref().map(|compiled| {
                // An address is described where its instruction ends.
                let end = address.saturating_add((!site.is_return).into());
                let scopes = code_cache.scopes(memory, compiled, end, methods.reader.excludes_zero);
                let mut level = |method, index: Option<u32>| {
                    let method = methods.get(method, clock)?;
                    Some((method.function.clone(), index.map_or(0, |index| method.line(index))))
                };
                let levels = scopes.and_then(|scopes| {
                    scopes.into_iter().map(|(method, index)| level(method, Some(index))).collect()
                });
                let levels = levels.or_else(|| Some(vec![level(compiled.method, None)?]));
                levels.map(|levels| RuntimeFrame::new(IMAGE, levels))
            });
            Some(Code {
                shape,
                call: site.is_return.then(|| x86::call_before(memory, address)).flatten(),
                original_slot: handler.map(|compiled| compiled.original_slot),
                frame: match frame {
                    Some(frame) => Some(frame?),
                    None => None,
                },
                blob: blob.range,
            })
        })
    }

    /// The code that a word returns to, if it is a return address in generated code.
    fn returns_to(&mut self, word: Option<u64>, clock: Clock) -> Option<Rc<Code>> {
        self.code(Site { at: Address(word?), is_return: true }, clock).filter(|code| code.call.is_some())
    }

    pub fn step(&mut self, at: &Unwinding, registers: &mut Registers) -> Option<Step> {
        self.code_cache.contains(at.site.at.0).then_some(())?;
        let step = if self.interpreter.contains(&at.site.at.0) {
            self.interpreted(at, registers)
        } else {
            self.generated(at, registers)
        };
        Some(step.unwrap_or_else(|| Step::of(&self.unknown, Caller::Unknown)))
    }

    fn generated(&mut self, at: &Unwinding, registers: &mut Registers) -> Option<Step> {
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
            let is_interpreter = self.interpreter.contains(&word);
            let call =
                if is_interpreter { Call::Indirect } else { self.returns_to(Some(word), at.clock)?.call? };
            Some((
                matches!(call, Call::To(target) if stub.blob.contains(&target)),
                is_interpreter || call == Call::Indirect,
            ))
        });
        match (framed, bare) {
            (Some((true, _)), _) => Some(Shape::FramePointer),
            (_, Some(_)) => Some(Shape::BARE),
            (Some((_, true)), _) => Some(Shape::FramePointer),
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
