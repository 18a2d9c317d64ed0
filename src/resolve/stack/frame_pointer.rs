//! Steps through code made at run time, of which nothing is known but that it may keep frame pointers.

use crate::image::{Caller, LINK_REGISTER, Stack};
use crate::model::{Architecture, Registers};
use crate::resolve::space::{Region, Space};

/// Whether Arm code has yet to save its return address. After any call the link register would point
/// into the code itself.
pub fn has_no_frame(
    architecture: Architecture,
    registers: &Registers,
    stack: Stack,
    code: &Region,
    space: &Space,
) -> bool {
    let bare = |address| architecture.without_signature(address, space.end());
    let Some(link) = registers.get(LINK_REGISTER).map(bare) else { return false };
    let record = registers.get(architecture.stack_and_frame_pointer().1);
    space.find(link).is_some_and(|caller| caller.start != code.start)
        && record.and_then(|record| stack.word(record.wrapping_add(8))).map(bare) != Some(link)
}

/// The caller, and the address just above the frame record. A zero frame pointer marks the
/// outermost frame only if it came from another frame record: else it is any register at zero.
pub fn by_frame_pointer(
    architecture: Architecture,
    registers: &mut Registers,
    stack: Stack,
    in_chain: bool,
) -> (Caller, u64) {
    let ((sp, fp), word) = (architecture.stack_and_frame_pointer(), architecture.word_bytes() as u64);
    let record = match registers.get(fp) {
        Some(0) if in_chain => return (Caller::None, 0),
        record => record.filter(|record| record % word == 0).unwrap_or(0),
    };
    let [next, address] = [record, record.wrapping_add(word)].map(|at| stack.word_of(architecture, at));
    let (Some(next), Some(address @ 1..)) = (next, address) else {
        return (if in_chain && next == Some(0) { Caller::None } else { Caller::Unknown }, 0);
    };
    let above = record.wrapping_add(2 * word);
    *registers = Registers::default();
    registers.set(fp, Some(next));
    registers.set(sp, architecture.is_x86().then_some(above));
    (Caller::At(address), above)
}
