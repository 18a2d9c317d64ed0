//! Recognises where a thread begins that the `clone` system call has made, and where one ends.

use super::code::{Code, Flow};
use super::machine::{Machine, Value};
use crate::model::Architecture;

const NEAR_BYTES: u64 = 128;
const MAX_STEPS_TO_EXIT: usize = 12;
const CLONE3: i64 = 435;

/// The register with a system call's number, then `clone`, `exit` and `exit_group`.
fn system_calls(architecture: Architecture) -> (u16, i64, [i64; 2]) {
    match architecture {
        Architecture::X86_64 => (0, 56, [60, 231]),
        Architecture::X86 => (0, 120, [1, 252]),
        Architecture::Aarch64 => (8, 220, [93, 94]),
    }
}

/// Whether the system call at an address ends its thread or process.
pub fn is_exit(code: &mut Code, address: u64) -> bool {
    const SETUP_BYTES: u64 = 48;
    let ((number, _, exits), mut machine) =
        (system_calls(code.architecture), Machine::new(code.architecture));
    for instruction in code.sweep(address.saturating_sub(SETUP_BYTES), address) {
        if !matches!(instruction.flow, Flow::Next | Flow::Padding) || !code.run(&instruction, &mut machine) {
            machine = Machine::new(code.architecture);
        }
    }
    exits.map(Value::constant).contains(&machine.get(number))
}

/// Each sign also occurs in other code, so it takes two: the call comes soon after `clone`, it is made
/// with a cleared frame pointer, and the thread exits after it.
pub fn starts_thread(code: &mut Code, returns_to: u64) -> bool {
    let (number, clone, exits) = system_calls(code.architecture);
    let asks_for =
        |machine: &Machine, calls: [i64; 2]| calls.map(Value::constant).contains(&machine.get(number));
    let Some(call) = code.call_before(returns_to) else { return false };

    let (mut machine, mut follows_clone) = (Machine::new(code.architecture), false);
    for instruction in code.sweep(call.address.saturating_sub(NEAR_BYTES), call.address) {
        follows_clone |= instruction.flow == Flow::SystemCall && asks_for(&machine, [clone, CLONE3]);
        if !code.run(&instruction, &mut machine) || matches!(instruction.flow, Flow::Call(_)) {
            machine = Machine::new(code.architecture);
        }
    }
    let has_cleared = machine.get(code.architecture.stack_and_frame_pointer().1) == Value::constant(0);

    let (mut machine, mut address, mut is_last) = (Machine::new(code.architecture), returns_to, false);
    for _ in 0..MAX_STEPS_TO_EXIT {
        let Some(instruction) = code.at(address) else { break };
        is_last |= instruction.flow == Flow::SystemCall && asks_for(&machine, exits);
        if !matches!(instruction.flow, Flow::Next | Flow::Padding) {
            break;
        }
        code.run(&instruction, &mut machine);
        address = instruction.next;
    }
    [follows_clone, has_cleared, is_last].into_iter().filter(|&sign| sign).count() >= 2
}
