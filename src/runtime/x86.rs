//! Unwinds generated x86-64 code, by looking at the instructions around an address.

use super::{Memory, memory::number_in};
use crate::image::{Caller, Stack};
use crate::model::Registers;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

pub const STACK_POINTER: u16 = 7;
pub const FRAME_POINTER: u16 = 6;
pub const MAX_PROLOGUE_BYTES: u64 = 192;
const EPILOGUE_BYTES: usize = 48;

/// Where a frame keeps its return address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// So many bytes above the stack pointer. The caller's frame pointer is below it, or still in the register.
    Fixed {
        bytes: u64,
        has_saved_frame_pointer: bool,
    },
    FramePointer,
}

impl Shape {
    pub const BARE: Self = Self::Fixed { bytes: 0, has_saved_frame_pointer: false };

    fn slot(self, registers: &Registers) -> Option<u64> {
        let top = registers.get(STACK_POINTER)?;
        match self {
            Self::Fixed { bytes, .. } => top.checked_add(bytes),
            Self::FramePointer => {
                registers.get(FRAME_POINTER).filter(|&at| at >= top && at % 8 == 0)?.checked_add(8)
            }
        }
    }

    pub fn return_address(self, registers: &Registers, stack: Stack) -> Option<u64> {
        stack.word(self.slot(registers)?)
    }

    /// `registers` become the caller's.
    pub fn unwind(self, registers: &mut Registers, stack: Stack) -> Caller {
        let Some((slot, address)) = self.slot(registers).zip(self.return_address(registers, stack)) else {
            return Caller::Unknown;
        };
        if !matches!(self, Self::Fixed { has_saved_frame_pointer: false, .. }) {
            *registers = Registers::default();
            registers.set(FRAME_POINTER, stack.word(slot.wrapping_sub(8)));
        }
        registers.set(STACK_POINTER, slot.checked_add(8));
        Caller::At(address)
    }
}

fn instructions(code: &[u8]) -> impl Iterator<Item = Instruction> {
    Decoder::new(64, code, DecoderOptions::NONE).into_iter()
}

fn writes(instruction: &Instruction, register: Register) -> bool {
    instruction.op0_kind() == OpKind::Register
        && instruction.op0_register() == register
        && !matches!(instruction.mnemonic(), Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Push)
}

/// By how much it grows the stack, if that is a constant.
fn growth(instruction: &Instruction) -> Option<i64> {
    let constant = || instruction.try_immediate(1).ok().map(|bytes| i64::from(bytes as i32));
    match instruction.mnemonic() {
        Mnemonic::Leave => None,
        Mnemonic::Call => Some(0),
        _ if !writes(instruction, Register::RSP) => Some((-instruction.stack_pointer_increment()).into()),
        Mnemonic::Sub => constant(),
        Mnemonic::Add => Some(-constant()?),
        _ => None,
    }
}

/// The frame that this code has built, if it ran straight from a function's entry.
pub fn after_prologue(code: &[u8]) -> Option<Shape> {
    let mut bytes = 0;
    for instruction in instructions(code) {
        if writes(&instruction, Register::RBP) && bytes == 8 {
            return Some(Shape::FramePointer);
        }
        bytes += growth(&instruction)?;
    }
    Some(Shape::Fixed { bytes: bytes.try_into().ok()?, has_saved_frame_pointer: false })
}

/// Where the first call ends.
pub fn first_call(code: &[u8]) -> Option<u64> {
    instructions(code).find(|instruction| instruction.mnemonic() == Mnemonic::Call).map(|call| call.next_ip())
}

/// The frame at an instruction that is about to build one, or to return.
pub fn at_edge(memory: &(dyn Memory + 'static), address: u64) -> Option<Shape> {
    let code = memory.bytes_up_to(address, EPILOGUE_BYTES);
    match code[..] {
        [0x55, 0x48, 0x89, 0xe5, ..] | [0x55, 0x48, 0x8b, 0xec, ..] => return Some(Shape::BARE),
        [0x48, 0x89, 0xe5, ..] | [0x48, 0x8b, 0xec, ..] => {
            return Some(Shape::Fixed { bytes: 8, has_saved_frame_pointer: true });
        }
        _ => {}
    }
    let (mut bytes, mut has_saved_frame_pointer) = (0, false);
    for instruction in instructions(&code) {
        match instruction.flow_control() {
            FlowControl::Return => {
                return Some(Shape::Fixed { bytes: u64::try_from(bytes).ok()?, has_saved_frame_pointer });
            }
            FlowControl::Next | FlowControl::ConditionalBranch => {}
            _ => return None,
        }
        bytes -= growth(&instruction)?;
        has_saved_frame_pointer |=
            instruction.mnemonic() == Mnemonic::Pop && writes(&instruction, Register::RBP);
    }
    None
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    To(u64),
    Indirect,
}

/// The call that ends at an address. Without one, it is no return address.
pub fn call_before(memory: &(dyn Memory + 'static), address: u64) -> Option<Call> {
    let code = memory.bytes(address.checked_sub(13)?, 13)?;
    // A far call: mov r10, TARGET; call r10
    if let [0x49, 0xba, ref target @ .., 0x41, 0xff, 0xd2] = code[..] {
        return number_in(target, 0, 8).map(Call::To);
    }
    [5, 2, 3, 6, 7, 4, 8].into_iter().find_map(|size| {
        let call = instructions(&code[13 - size..]).next().filter(|call| call.len() == size)?;
        match call.flow_control() {
            FlowControl::Call if call.is_call_near() => {
                Some(Call::To(address.wrapping_sub(size as u64).wrapping_add(call.near_branch_target())))
            }
            FlowControl::IndirectCall => Some(Call::Indirect),
            _ => None,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fixed(bytes: u64, has_saved_frame_pointer: bool) -> Option<Shape> {
        Some(Shape::Fixed { bytes, has_saved_frame_pointer })
    }

    #[test]
    fn a_frame_is_known_at_each_instruction_of_its_prologue_and_epilogue() {
        // mov [rsp-0x14000], eax; push rbp; sub rsp, 0x20
        let prologue = [0x89, 0x84, 0x24, 0, 0xc0, 0xfe, 0xff, 0x55, 0x48, 0x83, 0xec, 0x20];
        assert_eq!(
            [7, 8, 12].map(|end| after_prologue(&prologue[..end])),
            [0, 8, 40].map(|bytes| fixed(bytes, false))
        );
        assert_eq!(after_prologue(&[0x55, 0x48, 0x89, 0xe5, 0x56]), Some(Shape::FramePointer));
        // add rsp, 0x20; pop rbp; cmp rsp, [r15+0x28]; ja; ret; leave; ret
        let epilogue = vec![0x48, 0x83, 0xc4, 0x20, 0x5d, 0x49, 0x3b, 0x67, 0x28, 0x77, 1, 0xc3, 0xc9, 0xc3];
        let shapes = [fixed(40, true), fixed(8, true), fixed(0, false), fixed(0, false), None];
        assert_eq!([0, 4, 5, 11, 12].map(|at| at_edge(&epilogue, at)), shapes);
    }

    #[test]
    fn a_return_address_follows_a_call() {
        let code = [&[0x90; 16][..], &[0xe8, 0x10, 0, 0, 0, 0x41, 0xff, 0xd2, 0x90]].concat();
        assert_eq!(
            [21, 24, 25].map(|at| call_before(&code, at)),
            [Some(Call::To(0x25)), Some(Call::Indirect), None]
        );
    }
}
