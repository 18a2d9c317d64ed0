//! Finds a frame's layout by running on to its function's return. That needs no symbol.

use super::callee::Callee;
use super::code::{Code, Flow, Instruction};
use super::machine::{Base, Machine, Value};
use crate::image::LINK_REGISTER;
use crate::image::rule::{Rule, RuleValue};
use crate::model::{HashSet, LinkAddress, Site};
use std::collections::VecDeque;

const MAX_STEPS: usize = 10_000;

#[derive(Clone)]
struct Path {
    address: u64,
    machine: Machine,
    /// The highest stack pointer at a call that may never return.
    uncertain_call: Option<Value>,
}

impl Path {
    /// Past a call that never returns comes another function, which ends at the depth of that call.
    fn has_left_its_function(&self) -> bool {
        let freed = self.uncertain_call.and_then(|call| self.machine.stack_pointer().above(call));
        freed.is_some_and(|freed| freed <= 0)
    }

    /// Whether registers were popped, so that a jump is to another function and not within a switch.
    fn has_freed_its_frame(&self) -> bool {
        let is_popped = |&number: &u16| match self.machine.get(number) {
            Value { base: Base::Loaded(base, offset), offset: 0 } => {
                let slot = Value { base: Base::Register(base), offset: offset.into() };
                self.machine.stack_pointer().above(slot).is_some_and(|distance| distance > 0)
            }
            _ => false,
        };
        self.machine.preserved().iter().chain(&[LINK_REGISTER]).any(is_popped)
    }

    fn note_call(&mut self, code: &mut Code, instruction: &Instruction) -> bool {
        let is_uncertain =
            matches!(instruction.flow, Flow::Call(target) if code.callee(target) == Callee::Unknown);
        if is_uncertain {
            let now = self.machine.stack_pointer();
            self.uncertain_call =
                self.uncertain_call.filter(|earlier| earlier.above(now) > Some(0)).or(Some(now));
        }
        is_uncertain
    }
}

/// Paths with fewer uncertain calls are tried first.
pub fn rule(code: &mut Code, site: Site<LinkAddress>) -> Option<Rule> {
    let mut first =
        Path { address: site.at.0, machine: Machine::new(code.architecture), uncertain_call: None };
    if site.is_return {
        let call = code.call_before(site.at.0)?;
        first.note_call(code, &call);
        code.run(&call, &mut first.machine).then_some(())?;
    }
    let (mut paths, mut visited) = (VecDeque::from([first]), HashSet::default());
    while let Some(mut path) = paths.pop_front() {
        while visited.len() < MAX_STEPS
            && visited.insert(path.address)
            && let Some(instruction) = code.at(path.address)
        {
            let ends = matches!(instruction.flow, Flow::Return { .. } | Flow::TailCall)
                || instruction.flow == Flow::IndirectJump && path.has_freed_its_frame();
            if ends
                && !path.has_left_its_function()
                && let Some(rule) = at_return(&path.machine)
            {
                return Some(rule);
            }
            path.address = instruction.next;
            let is_uncertain = path.note_call(code, &instruction);
            match instruction.flow {
                Flow::Jump(target) => path.address = target,
                Flow::Branch(target) => paths.push_front(Path { address: target, ..path.clone() }),
                _ if !code.run(&instruction, &mut path.machine) => break,
                _ if is_uncertain || instruction.flow == Flow::SystemCall => {
                    paths.push_back(path);
                    break;
                }
                _ => {}
            }
        }
    }
    None
}

fn at_return(machine: &Machine) -> Option<Rule> {
    let frame = machine.stack_pointer().plus(machine.pushed_by_call());
    let direct = |value: Value| match value.base {
        Base::Register(number) => Some(RuleValue::Register(number, value.offset)),
        Base::Loaded(register, offset) => Some(RuleValue::Loaded { register, offset, added: value.offset }),
        _ => None,
    };
    let in_frame = |value: Value| {
        let slot = match value.base {
            Base::Loaded(number, offset) => Value { base: Base::Register(number), offset: offset.into() },
            Base::LoadedTwice(number, first, offset) => {
                Value { base: Base::Loaded(number, first), offset: offset.into() }
            }
            _ => return None,
        };
        slot.above(frame).filter(|_| value.offset == 0).map(RuleValue::SavedAt)
    };
    let restored = |value| in_frame(value).or_else(|| direct(value));
    let changed = machine
        .preserved()
        .iter()
        .filter(|&&number| machine.get(number) != Value::of(Base::Register(number)));
    Some(Rule {
        frame_address: direct(frame)?,
        return_address: restored(machine.return_address()?)?,
        saved: changed
            .map(|&number| (number, restored(machine.get(number)).unwrap_or(RuleValue::Undefined)))
            .collect(),
        is_signal_frame: false,
    })
}
