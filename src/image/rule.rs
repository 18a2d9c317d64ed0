//! An unwind rule: how to get from the registers at one instruction to those of its caller.

use crate::model::{Architecture, Registers, StackBlock, StackDump};
use gimli::{EndianSlice, EvaluationResult, LittleEndian};

/// The copy of a thread's stack, from the address `base` up.
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    pub base: u64,
    pub bytes: &'a [u8],
    pub outer: &'a [StackBlock],
}

impl<'a> Stack<'a> {
    pub fn of(dump: &'a StackDump) -> Self {
        Self { base: dump.stack_pointer(), bytes: &dump.bytes, outer: &dump.outer }
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        let bytes = match self.bytes.get(usize::try_from(address.checked_sub(self.base)?).ok()?..) {
            Some(bytes @ [_, ..]) => bytes,
            _ => {
                let within = address % StackBlock::BYTES;
                let index =
                    self.outer.binary_search_by_key(&(address - within), |block| block.address).ok()?;
                &self.outer[index].bytes[within as usize..]
            }
        };
        bytes.first_chunk().copied().map(u64::from_le_bytes)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RuleValue {
    Undefined,
    Register(u16, i64),
    /// Saved at this distance from the canonical frame address.
    SavedAt(i64),
    FrameAddress(i64),
    Expression(Box<[u8]>),
    SavedAtExpression(Box<[u8]>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rule {
    pub frame_address: RuleValue,
    pub return_address: RuleValue,
    /// The other registers that differ in the caller.
    pub saved: Box<[(u16, RuleValue)]>,
    /// The "caller" was interrupted by a signal, so its address is no return address.
    pub is_signal_frame: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caller {
    At(u64),
    /// This is the thread's outermost frame.
    None,
    Unknown,
}

pub const LINK_REGISTER: u16 = 30;

impl Rule {
    /// The rule for code that has not touched the stack since it was called.
    pub fn of_stub(architecture: Architecture) -> Self {
        let (sp, _) = architecture.stack_and_frame_pointer();
        let (pushed, return_address) = match architecture {
            Architecture::X86_64 => (8, RuleValue::SavedAt(-8)),
            Architecture::Aarch64 => (0, RuleValue::Register(LINK_REGISTER, 0)),
        };
        Self {
            frame_address: RuleValue::Register(sp, pushed),
            return_address,
            saved: [].into(),
            is_signal_frame: false,
        }
    }

    /// The rule for the kernel's signal frame, if `code` is a call of `rt_sigreturn`.
    pub fn of_signal_return(architecture: Architecture, code: &[u8]) -> Option<Self> {
        let (sp, _) = architecture.stack_and_frame_pointer();
        // Where the context keeps each register, by DWARF number, and the instruction pointer.
        let (start, slots, ip): (i64, Vec<i64>, i64) = match (architecture, code) {
            (
                Architecture::X86_64,
                [0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05, ..] | [0xb8, 15, 0, 0, 0, 0x0f, 0x05, ..],
            ) => (40, vec![13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7], 16),
            (Architecture::Aarch64, [0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4, ..]) => {
                (312, (0..32).collect(), 32)
            }
            _ => return None,
        };
        Some(Self {
            frame_address: RuleValue::Register(sp, start),
            return_address: RuleValue::SavedAt(ip * 8),
            saved: (0..).zip(slots).map(|(number, slot)| (number, RuleValue::SavedAt(slot * 8))).collect(),
            is_signal_frame: true,
        })
    }

    /// On Arm a frame pointer does not give the stack pointer back. But it points to where the
    /// function saved its caller's, and the rule knows how far that is from the stack pointer.
    pub fn stack_pointer(&self, architecture: Architecture, registers: &Registers) -> Option<u64> {
        let (sp, fp) = architecture.stack_and_frame_pointer();
        let (RuleValue::Register(base, size), (_, RuleValue::SavedAt(distance))) =
            (&self.frame_address, self.saved.iter().find(|(number, _)| *number == fp)?)
        else {
            return None;
        };
        (*base == sp)
            .then_some(registers.get(fp)?.wrapping_add_signed(size.wrapping_add(*distance).wrapping_neg()))
    }

    pub fn is_based_on(&self, register: u16) -> bool {
        matches!(self.frame_address, RuleValue::Register(base, _) if base == register)
    }

    /// Turns `registers` into the caller's.
    pub fn apply(
        &self,
        architecture: Architecture,
        ip: u64,
        registers: &mut Registers,
        stack: Stack,
    ) -> Caller {
        if matches!(self.return_address, RuleValue::Undefined) {
            return Caller::None;
        }
        let callee = Callee { architecture, ip, registers, stack };
        let Some(frame) = callee.value(&self.frame_address, None) else { return Caller::Unknown };
        let Some(address) = callee.value(&self.return_address, Some(frame)) else { return Caller::Unknown };
        // Most rules only name slots, and need no copy of the registers to work from.
        let needs_copy = self.saved.iter().any(|(_, value)| !matches!(value, RuleValue::SavedAt(_)));
        let copy = needs_copy.then(|| Box::new(*registers));
        registers.set(architecture.stack_and_frame_pointer().0, Some(frame));
        if architecture == Architecture::Aarch64 {
            // The call itself overwrote it.
            registers.set(LINK_REGISTER, None);
        }
        for (number, value) in &self.saved {
            match *value {
                // In an epilogue the rule still names the slot of a register that was popped. That
                // slot is below the copy, and the register has its value back.
                RuleValue::SavedAt(distance) if frame.wrapping_add_signed(distance) < stack.base => {}
                RuleValue::SavedAt(distance) => {
                    registers.set(*number, stack.word(frame.wrapping_add_signed(distance)))
                }
                _ => {
                    let callee =
                        copy.as_deref().map(|registers| Callee { architecture, ip, registers, stack });
                    registers.set(*number, callee.and_then(|callee| callee.value(value, Some(frame))));
                }
            }
        }
        Caller::At(address)
    }
}

struct Callee<'a> {
    architecture: Architecture,
    ip: u64,
    registers: &'a Registers,
    stack: Stack<'a>,
}

impl Callee<'_> {
    #[inline(always)]
    fn value(&self, value: &RuleValue, frame: Option<u64>) -> Option<u64> {
        match value {
            RuleValue::Undefined => None,
            RuleValue::Register(number, offset) => {
                Some(self.registers.get(*number)?.wrapping_add_signed(*offset))
            }
            RuleValue::SavedAt(distance) => self.stack.word(frame?.wrapping_add_signed(*distance)),
            RuleValue::FrameAddress(distance) => Some(frame?.wrapping_add_signed(*distance)),
            RuleValue::Expression(code) => self.evaluate(code, frame),
            RuleValue::SavedAtExpression(code) => self.stack.word(self.evaluate(code, frame)?),
        }
    }

    #[cold]
    fn evaluate(&self, code: &[u8], frame: Option<u64>) -> Option<u64> {
        let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
        let mut evaluation = gimli::Expression(EndianSlice::new(code, LittleEndian)).evaluation(encoding);
        evaluation.set_max_iterations(64);
        if let Some(frame) = frame {
            evaluation.set_initial_value(frame);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => return evaluation.value_result()?.to_u64(u64::MAX).ok(),
                EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => evaluation
                    .resume_with_memory(gimli::Value::Generic(
                        self.stack.word(address)? & u64::MAX >> (64 - 8 * size),
                    )),
                EvaluationResult::RequiresRegister { register, .. } => {
                    let is_ip = self.architecture == Architecture::X86_64 && register == gimli::X86_64::RA;
                    let value = if is_ip { self.ip } else { self.registers.get(register.0)? };
                    evaluation.resume_with_register(gimli::Value::Generic(value))
                }
                _ => return None,
            };
        }
    }
}
