//! Works out a frame's layout from its x86 code, where the unwind tables or the registers fall short.

mod machine;

use super::Elf;
use crate::model::{HashMap, LinkAddress};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory};
use machine::{Base, FRAME_POINTER, Machine, STACK_POINTER};
use std::collections::VecDeque;

/// A larger function would take milliseconds.
const MAX_FUNCTION_BYTES: u64 = 64 << 10;

/// The state at an instruction, in terms of that at its function's entry.
struct Reached {
    machine: Machine,
    /// Whether two paths met with different stack pointers, as after a conditional `alloca`.
    has_varying_stack: bool,
}

/// Follows every path from a function's entry. `at` is any byte of the instruction.
fn reach(code: &[u8], start: u64, word: i64, at: u64) -> Option<Reached> {
    let mut decoder = Decoder::new(word as u32 * 8, code, DecoderOptions::NONE);
    let (mut effects, mut instruction) = (InstructionInfoFactory::new(), Instruction::new());
    let (mut paths, mut visited) = (VecDeque::from([(start, Machine::new(word))]), HashMap::default());
    let (mut found, mut at_switch, mut has_varying_stack) = (None, None, false);
    while let Some((mut ip, mut machine)) = paths.pop_front() {
        while ip.wrapping_sub(start) < code.len() as u64 {
            if let Some(earlier) = visited.insert(ip, machine.get(STACK_POINTER)) {
                has_varying_stack |= earlier != machine.get(STACK_POINTER);
                break;
            }
            decoder.set_position((ip - start) as usize).ok()?;
            decoder.set_ip(ip);
            decoder.decode_out(&mut instruction);
            if (ip..instruction.next_ip()).contains(&at) {
                found = Some(machine.clone());
            }
            ip = instruction.next_ip();
            match instruction.flow_control() {
                FlowControl::ConditionalBranch => {
                    paths.push_back((instruction.near_branch_target(), machine.clone()))
                }
                FlowControl::UnconditionalBranch => ip = instruction.near_branch_target(),
                FlowControl::IndirectBranch => {
                    // With a frame, it is no tail call.
                    at_switch =
                        at_switch.or(Some(machine).filter(|machine| machine.get(STACK_POINTER).offset != 0));
                    break;
                }
                FlowControl::Return | FlowControl::Exception | FlowControl::Interrupt => break,
                _ => machine.run(&instruction, &mut effects),
            }
        }
    }
    // What no branch names is a case of a switch.
    Some(Reached { machine: found.or(at_switch)?, has_varying_stack })
}

fn distance_in(code: &[u8], start: u64, at: u64) -> Option<u64> {
    let Reached { machine, has_varying_stack: false } = reach(code, start, 8, at)? else { return None };
    let [stack, frame] = [STACK_POINTER, FRAME_POINTER].map(|number| machine.get(number));
    let is_known = [stack.base, frame.base] == [Base::Register(STACK_POINTER); 2];
    frame.offset.checked_sub(stack.offset).filter(|_| is_known)?.try_into().ok()
}

/// How far the frame pointer is above the stack pointer at an instruction, if that is always the same.
pub fn frame_pointer_distance(elf: &Elf, (start, size): (LinkAddress, u64), at: LinkAddress) -> Option<u64> {
    (size <= MAX_FUNCTION_BYTES).then_some(())?;
    distance_in(&elf.bytes_at(start.0, size)?, start.0, at.0)
}

/// Where a function's conditional branches leave it. Those lead to the parts that were split off as cold.
pub fn branches_out(elf: &Elf, LinkAddress(start): LinkAddress, size: u64) -> Vec<LinkAddress> {
    let code = elf.bytes_at(start, size.min(16 * MAX_FUNCTION_BYTES)).unwrap_or_default();
    let instructions = Decoder::with_ip(64, &code, start, DecoderOptions::NONE).into_iter();
    let branches =
        instructions.filter(|instruction| instruction.flow_control() == FlowControl::ConditionalBranch);
    let targets = branches.map(|branch| branch.near_branch_target());
    targets.filter(|target| target.wrapping_sub(start) >= size).map(LinkAddress).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// push rbp; mov rbp, rsp; push rbx; sub rsp, 0x18
    const PROLOGUE: &[u8] = &[0x55, 0x48, 0x89, 0xe5, 0x53, 0x48, 0x83, 0xec, 0x18];
    const CALL: &[u8] = &[0xe8, 0, 1, 0, 0];

    fn at_last_call(body: &[u8]) -> Option<u64> {
        let code = [PROLOGUE, body, CALL].concat();
        distance_in(&code, 0x1000, 0x1000 + code.len() as u64 - 1)
    }

    #[test]
    fn the_frame_pointer_is_found_only_where_its_distance_is_fixed() {
        assert_eq!(at_last_call(CALL), Some(32));
        assert_eq!(at_last_call(&[0x50, 0x50]), Some(48), "arguments on the stack");
        assert_eq!(at_last_call(&[0x74, 2, 0xc9, 0xc3]), Some(32), "an early return");
        assert_eq!(at_last_call(&[0x48, 0x29, 0xc4]), None, "alloca");
        assert_eq!(at_last_call(&[0x74, 4, 0x48, 0x83, 0xec, 0x10]), None, "a conditional alloca");
        assert_eq!(at_last_call(&[0x48, 0x83, 0xe4, 0xe0]), None, "an aligned frame");
    }
}
