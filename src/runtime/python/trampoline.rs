//! The trampolines that `-X perf` puts between frames. They have no unwind rules.

use crate::image::{Caller, Stack};
use crate::model::Registers;

const STACK_POINTER: u16 = 7;
const FRAME_POINTER: u16 = 6;

/// What it has pushed below its return address.
#[derive(Clone, Copy)]
pub enum Pushed {
    Nothing,
    Padding,
    FramePointer,
}

/// Goes by the x86-64 instructions that are left to run.
pub fn recognise(code: &[u8]) -> Option<Pushed> {
    const CALL: [u8; 2] = [0xff, 0xd1];
    let code = code.strip_prefix(&[0xf3, 0x0f, 0x1e, 0xfa]).unwrap_or(code);
    let (body, has_pushed) = match code {
        [0xc3, ..] => return Some(Pushed::Nothing),
        [0x48, 0x83, 0xec, 8, body @ ..] | [0x55, body @ ..] => (body, false),
        body => (body, true),
    };
    let body = body.strip_prefix(&[0x48, 0x89, 0xe5]).unwrap_or(body);
    let pushed = match body.strip_prefix(&CALL).unwrap_or(body) {
        [0x48, 0x83, 0xc4, 8, 0xc3, ..] => Pushed::Padding,
        [0x5d, 0xc3, ..] => Pushed::FramePointer,
        _ => return None,
    };
    Some(if has_pushed { pushed } else { Pushed::Nothing })
}

pub fn unwind(pushed: Pushed, registers: &mut Registers, stack: Stack) -> Option<Caller> {
    let top = registers.get(STACK_POINTER)?;
    let slot = top.checked_add(if matches!(pushed, Pushed::Nothing) { 0 } else { 8 })?;
    if matches!(pushed, Pushed::FramePointer) {
        registers.set(FRAME_POINTER, stack.word(top));
    }
    registers.set(STACK_POINTER, slot.checked_add(8));
    Some(stack.word(slot).map_or(Caller::Unknown, Caller::At))
}
