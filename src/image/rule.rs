//! An unwind rule: how to get from the registers at one instruction to those of its caller.

use crate::model::{Architecture, Registers, StackBlock, StackDump};
use gimli::{EndianSlice, EvaluationResult, LittleEndian};

const MAX_STACK_BYTES: u64 = 16 << 20;
/// How far up the frame of a function that has moved its stack pointer is looked for.
const MAX_SEARCHED_BYTES: u64 = 16 << 10;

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

    fn bytes_at<const BYTES: usize>(&self, address: u64) -> Option<[u8; BYTES]> {
        let bytes = match self.bytes.get(usize::try_from(address.checked_sub(self.base)?).ok()?..) {
            Some(bytes @ [_, ..]) => bytes,
            _ => {
                let within = address % StackBlock::BYTES;
                let index =
                    self.outer.binary_search_by_key(&(address - within), |block| block.address).ok()?;
                &self.outer[index].bytes[within as usize..]
            }
        };
        bytes.first_chunk().copied()
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.bytes_at(address).map(u64::from_le_bytes)
    }

    #[inline]
    pub fn word_of(&self, architecture: Architecture, address: u64) -> Option<u64> {
        match architecture {
            Architecture::X86 => self.bytes_at(address).map(|bytes| u32::from_le_bytes(bytes).into()),
            _ => self.word(address),
        }
    }

    /// Whether an address may be of this stack, copied or not.
    pub fn is_near(&self, address: u64) -> bool {
        address.wrapping_sub(self.base) < MAX_STACK_BYTES
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RuleValue {
    Undefined,
    Register(u16, i64),
    /// Saved at this distance from the canonical frame address.
    SavedAt(i64),
    FrameAddress(i64),
    /// The word at an offset from a register, plus a number.
    Loaded {
        register: u16,
        offset: i32,
        added: i64,
    },
    /// A word that no register leads to, plus a number. It is an earlier stack pointer, and is known
    /// by lying where it does: at `slot` from its own value, `lowered` and rounded down by `mask`.
    Realigned {
        lowered: i32,
        mask: i32,
        slot: i32,
        added: i32,
    },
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
    /// The return address is at this place, which the copy lacks.
    Uncopied(u64),
    Unknown,
}

pub const LINK_REGISTER: u16 = 30;

impl Rule {
    /// The rule for code that has not touched the stack since it was called.
    pub fn of_stub(architecture: Architecture) -> Self {
        let (sp, _) = architecture.stack_and_frame_pointer();
        let (pushed, return_address) = match architecture {
            Architecture::X86_64 | Architecture::X86 => {
                (architecture.word_bytes(), RuleValue::SavedAt(-architecture.word_bytes()))
            }
            Architecture::Aarch64 => (0, RuleValue::Register(LINK_REGISTER, 0)),
        };
        Self {
            frame_address: RuleValue::Register(sp, pushed),
            return_address,
            saved: [].into(),
            is_signal_frame: false,
        }
    }

    /// The rule for a system call through the 32-bit vDSO, once that has pushed edx, ecx and ebp.
    pub fn of_vsyscall() -> Self {
        let (sp, fp) = Architecture::X86.stack_and_frame_pointer();
        let saved = [(fp, RuleValue::SavedAt(-16))].into();
        Self { frame_address: RuleValue::Register(sp, 16), saved, ..Self::of_stub(Architecture::X86) }
    }

    /// The rule for the kernel's signal frame, if `code` is a call of `sigreturn`.
    pub fn of_signal_return(architecture: Architecture, code: &[u8]) -> Option<Self> {
        let (sp, _) = architecture.stack_and_frame_pointer();
        const NARROW_SLOTS: [i64; 8] = [11, 9, 10, 8, 5, 4, 6, 7];
        let word = architecture.word_bytes();
        // Where the context keeps each register, by DWARF number, and the instruction pointer.
        let (start, slots, ip): (i64, Vec<i64>, i64) = match (architecture, code) {
            (
                Architecture::X86_64,
                [0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05, ..] | [0xb8, 15, 0, 0, 0, 0x0f, 0x05, ..],
            ) => (40, vec![13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7], 16),
            (Architecture::X86, [0x58, 0xb8, 119, 0, 0, 0, 0xcd, 0x80, ..]) => (4, NARROW_SLOTS.into(), 14),
            (Architecture::X86, [0xb8, 173, 0, 0, 0, 0xcd, 0x80, ..]) => (160, NARROW_SLOTS.into(), 14),
            (Architecture::Aarch64, [0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4, ..]) => {
                (312, (0..32).collect(), 32)
            }
            _ => return None,
        };
        Some(Self {
            frame_address: RuleValue::Register(sp, start),
            return_address: RuleValue::SavedAt(ip * word),
            saved: (0..).zip(slots).map(|(number, slot)| (number, RuleValue::SavedAt(slot * word))).collect(),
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

    /// Whether it is that of an x86 function's first instruction.
    pub fn is_at_entry(&self) -> bool {
        self.saved.is_empty()
            && matches!((&self.frame_address, &self.return_address), (RuleValue::Register(_, size), RuleValue::SavedAt(slot)) if *size == slot.wrapping_neg())
    }

    pub fn switches_stacks(&self) -> bool {
        self.frame_address == RuleValue::Undefined
    }

    /// Turns `registers` into the caller's, if `accepts` takes its address.
    #[inline]
    pub fn apply(
        &self,
        architecture: Architecture,
        ip: u64,
        registers: &mut Registers,
        stack: Stack,
        accepts: impl FnOnce(u64) -> bool,
    ) -> Caller {
        if matches!(self.return_address, RuleValue::Undefined) {
            return Caller::None;
        }
        let callee = Callee { architecture, ip, registers, stack };
        let Some(frame) = callee.value(&self.frame_address, None) else { return Caller::Unknown };
        let address = match (callee.value(&self.return_address, Some(frame)), &self.return_address) {
            (None, RuleValue::SavedAt(_)) if stack.is_near(frame) => return Caller::Uncopied(frame),
            (Some(address), _) if accepts(address) => address,
            _ => return Caller::Unknown,
        };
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
                    registers.set(*number, stack.word_of(architecture, frame.wrapping_add_signed(distance)))
                }
                _ => {
                    let callee =
                        copy.as_deref().map(|registers| Callee { architecture, ip, registers, stack });
                    // GCC's rules for an aligned frame go by the frame pointer even after that was popped.
                    if let (RuleValue::SavedAtExpression(code), Some(callee)) = (value, &callee)
                        && !self.is_signal_frame
                        && callee
                            .evaluate(code, Some(frame))
                            .is_some_and(|slot| !(stack.base..frame).contains(&slot))
                    {
                        continue;
                    }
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
    fn word(&self, address: u64) -> Option<u64> {
        self.stack.word_of(self.architecture, address)
    }

    #[inline(always)]
    fn value(&self, value: &RuleValue, frame: Option<u64>) -> Option<u64> {
        match value {
            RuleValue::Undefined => None,
            RuleValue::Register(number, offset) => {
                Some(self.registers.get(*number)?.wrapping_add_signed(*offset))
            }
            RuleValue::SavedAt(distance) => self.word(frame?.wrapping_add_signed(*distance)),
            RuleValue::FrameAddress(distance) => Some(frame?.wrapping_add_signed(*distance)),
            RuleValue::Loaded { register, offset, added } => {
                let address = self.registers.get(*register)?.wrapping_add_signed((*offset).into());
                Some(self.word(address)?.wrapping_add_signed(*added))
            }
            &RuleValue::Realigned { lowered, mask, slot, added } => Some(
                self.find_realigned([lowered, mask, slot].map(i64::from))?.wrapping_add_signed(added.into()),
            ),
            RuleValue::Expression(code) => self.evaluate(code, frame),
            RuleValue::SavedAtExpression(code) => self.word(self.evaluate(code, frame)?),
        }
    }

    #[cold]
    fn find_realigned(&self, [lowered, mask, slot]: [i64; 3]) -> Option<u64> {
        let start = self.registers.get(self.architecture.stack_and_frame_pointer().0)?;
        let addresses = (start..start.saturating_add(MAX_SEARCHED_BYTES))
            .step_by(self.architecture.word_bytes() as usize);
        let is_own_place = |kept: &u64, address| {
            (kept.wrapping_add_signed(lowered) & mask as u64).wrapping_add_signed(slot) == address
        };
        { addresses }.find_map(|address| self.word(address).filter(|kept| is_own_place(kept, address)))
    }

    #[cold]
    fn evaluate(&self, code: &[u8], frame: Option<u64>) -> Option<u64> {
        let address_size = self.architecture.word_bytes() as u8;
        let encoding = gimli::Encoding { address_size, format: gimli::Format::Dwarf32, version: 4 };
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
                        self.word(address)? & u64::MAX >> (64 - 8 * size),
                    )),
                EvaluationResult::RequiresRegister { register, .. } => {
                    let value = match (self.architecture, register) {
                        (Architecture::X86_64, gimli::X86_64::RA) | (Architecture::X86, gimli::X86::RA) => {
                            self.ip
                        }
                        _ => self.registers.get(self.architecture.general_register(register.0)?)?,
                    };
                    evaluation.resume_with_register(gimli::Value::Generic(value))
                }
                _ => return None,
            };
        }
    }
}
