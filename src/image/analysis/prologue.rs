//! Finds a frame's layout by running from its function's entry. That serves functions that never return.
//!
//! Where nothing gives the entry, it is the nearest place before from which the code behaves as a
//! function must.

use super::callee::Callee;
use super::code::{Code, Flow, Instruction};
use super::machine::{Base, Machine, Value};
use crate::image::LINK_REGISTER;
use crate::image::rule::{Rule, RuleValue};
use crate::model::{HashMap, HashSet, LinkAddress, Site};
use std::collections::VecDeque;

const MAX_FUNCTION_BYTES: u64 = 32 << 10;
/// For one rule. It takes a few milliseconds.
const MAX_STEPS: usize = 40_000;
const CALL_ALIGNMENT: i64 = 16;

/// The state at a site, in terms of that at its function's entry.
struct Reached {
    machine: Machine,
    /// Whether two paths met with different stack pointers, as after a conditional `alloca`.
    has_varying_stack: bool,
}

/// Follows every path from one place.
struct Walk<'a> {
    code: &'a mut Code,
    site: Site<LinkAddress>,
    /// Where the function ends, if it is known to be one.
    bounds: Option<(u64, u64)>,
    steps: &'a mut usize,
    visited: HashMap<u64, Value>,
    signs: Vec<Sign>,
    found: Option<Machine>,
    at_switch: Option<Machine>,
    has_varying_stack: bool,
    /// Whether something was seen that only makes sense from a function's entry.
    is_confirmed: bool,
}

/// Shows that code belongs to the function in hand.
enum Sign {
    /// A return or a call, with the stack pointer as it must be.
    Fits,
    /// An instruction that an earlier path had reached.
    Met(u64),
}

/// What came of taking a place for a function's entry.
struct Outcome {
    reached: Option<Reached>,
    is_confirmed: bool,
    has_switch: bool,
}

/// The code cannot be a function that starts there.
struct NoEntry;

impl<'a> Walk<'a> {
    fn new(
        code: &'a mut Code,
        site: Site<LinkAddress>,
        bounds: Option<(u64, u64)>,
        steps: &'a mut usize,
    ) -> Self {
        Self {
            code,
            site,
            bounds,
            steps,
            visited: HashMap::default(),
            signs: Vec::new(),
            found: None,
            at_switch: None,
            has_varying_stack: false,
            is_confirmed: bounds.is_some(),
        }
    }

    /// A function's frame is aligned at its calls, and has its return address. It is gone at the end.
    fn check(&mut self, instruction: &Instruction, machine: &Machine) -> Result<(), NoEntry> {
        let frame_pointer = machine.architecture.stack_and_frame_pointer().1;
        let has_frame_record = machine.slot_of(frame_pointer) == Some(machine.get(frame_pointer));
        self.is_confirmed |= has_frame_record;
        let is_sound = match (instruction.flow, machine.depth()) {
            _ if self.bounds.is_some() => true,
            (_, Some(..0)) => false,
            (Flow::Return { .. } | Flow::TailCall, _) => {
                self.signs.push(Sign::Fits);
                machine.depth() == Some(0)
            }
            (Flow::Call(target), Some(depth)) => {
                let is_ready = match machine.architecture.is_x86() {
                    true => (depth + machine.pushed_by_call()) % CALL_ALIGNMENT == 0,
                    false => machine.slot_of(LINK_REGISTER).is_some(),
                };
                // A compiler leaves out the alignment for a callee that it knows to need none.
                let is_exempt = self.code.callee(target) != Callee::Unknown && machine.architecture.is_x86();
                self.is_confirmed |= is_ready && !(is_exempt && machine.architecture.word_bytes() == 4);
                self.signs.extend(is_ready.then_some(Sign::Fits));
                is_ready || has_frame_record || is_exempt && !self.is_confirmed
            }
            _ => true,
        };
        is_sound.then_some(()).ok_or(NoEntry)
    }

    fn follow(&mut self, start: u64, machine: Machine) -> Result<(), NoEntry> {
        // A path is `uncertain` past a call that may never return, as it may be in the next function then.
        let mut paths = VecDeque::from([(start, machine, false)]);
        while let Some((mut address, mut machine, is_uncertain)) = paths.pop_front() {
            while *self.steps > 0
                && self.bounds.is_none_or(|(start, size)| address.wrapping_sub(start) < size)
            {
                *self.steps -= 1;
                if let Some(&earlier) = self.visited.get(&address) {
                    self.has_varying_stack |= earlier != machine.stack_pointer();
                    self.signs.push(Sign::Met(address));
                    break;
                }
                self.visited.insert(address, machine.stack_pointer());
                let Some(instruction) = self.code.at(address) else { break };
                match self.check(&instruction, &machine) {
                    Err(NoEntry) if is_uncertain && self.found.is_some() => break,
                    outcome => outcome?,
                }
                let is_call = matches!(instruction.flow, Flow::Call(_));
                if !self.site.is_return && address == self.site.at.0 {
                    self.found = Some(machine.clone());
                }
                let goes_on = self.code.run(&instruction, &mut machine);
                if self.site.is_return && is_call && instruction.next == self.site.at.0 {
                    self.found = Some(machine.clone());
                }
                address = instruction.next;
                match instruction.flow {
                    Flow::Jump(target) => address = target,
                    Flow::Branch(target) => paths.push_front((target, machine.clone(), is_uncertain)),
                    // With a frame, it is no tail call.
                    Flow::IndirectJump if machine.depth() != Some(0) => {
                        self.at_switch.get_or_insert(machine);
                        break;
                    }
                    _ if !goes_on => break,
                    Flow::Call(target) if self.code.callee(target) == Callee::Unknown => {
                        paths.push_back((address, machine, true));
                        break;
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// What no branch names is a case of a switch, as long as it fits the frame. Says whether the site
    /// is in one, and not in the next function: a case there or after it leads back, returns or calls.
    fn follow_cases(&mut self, entry: u64, machine: &Machine) -> bool {
        const MAX_BYTES_AFTER: u64 = 4096;
        let (known, has_varied) = (HashSet::from_iter(self.visited.keys().copied()), self.has_varying_stack);
        for case in after_jumps(self.code, entry, self.site.at.end_of(MAX_BYTES_AFTER).0) {
            self.signs.clear();
            let fits = self.visited.contains_key(&case) || self.follow(case, machine.clone()).is_ok();
            if !fits || has_varied != self.has_varying_stack {
                return false;
            }
            let is_own = |sign: &Sign| {
                matches!(sign, Sign::Fits) || matches!(sign, Sign::Met(at) if known.contains(at))
            };
            if self.found.is_some()
                && (self.bounds.is_some() || known.contains(&case) || self.signs.iter().any(is_own))
            {
                return true;
            }
        }
        false
    }

    fn reach(mut self, entry: u64) -> Result<Outcome, NoEntry> {
        self.follow(entry, Machine::new(self.code.architecture))?;
        let has_frame_at_switch = self.at_switch.as_ref().is_some_and(|machine| machine.depth() > Some(0));
        let (is_confirmed, has_switch) = (self.is_confirmed || has_frame_at_switch, self.at_switch.is_some());
        if is_confirmed
            && self.found.is_none()
            && let Some(machine) = self.at_switch.take()
            && !self.follow_cases(entry, &machine)
        {
            self.found = None;
        }
        let (found, has_varying_stack) = (self.found, self.has_varying_stack);
        Ok(Outcome {
            reached: found.map(|machine| Reached { machine, has_varying_stack }),
            is_confirmed,
            has_switch,
        })
    }
}

/// `bounds` are the start and size of the function, if they are known. `refuted` gathers the places
/// that are no entries.
pub fn rule(
    code: &mut Code,
    site: Site<LinkAddress>,
    bounds: Option<(LinkAddress, u64)>,
    refuted: &mut HashSet<u64>,
) -> Option<Rule> {
    let mut steps = MAX_STEPS;
    if let Some((LinkAddress(start), size)) = bounds {
        return Walk::new(code, site, Some((start, size)), &mut steps).reach(start).ok()?.reached?.rule(site);
    }
    // Most functions are short, so the search looks near the site first.
    let mut end = site.at.0.checked_add((!site.is_return).into())?;
    // A function that aligns no call, or only jumps on, shows no sign of its entry. That is then the
    // furthest place that leads to the site, after a whole function that the site can be no part of.
    let (mut unconfirmed, mut may_be_case) = (None, false);
    for distance in [MAX_FUNCTION_BYTES / 32, MAX_FUNCTION_BYTES] {
        let start = site.at.0.saturating_sub(distance) & !3;
        for entry in after_jumps(code, start, end).into_iter().rev() {
            if refuted.contains(&entry) {
                continue;
            }
            match Walk::new(code, site, None, &mut steps).reach(entry) {
                _ if steps == 0 => return None,
                Ok(Outcome { is_confirmed: false, reached, .. }) => unconfirmed = reached.or(unconfirmed),
                Ok(Outcome { reached: Some(reached), .. }) => return reached.rule(site),
                Ok(Outcome { has_switch: true, .. }) => (unconfirmed, may_be_case) = (None, true),
                Ok(_) if unconfirmed.is_some() && !may_be_case => return unconfirmed?.rule(site),
                Ok(_) => {}
                Err(NoEntry) => _ = refuted.insert(entry),
            }
        }
        end = end.min(start.saturating_add(64));
    }
    None
}

/// The instructions that the one before may not lead to.
fn after_jumps(code: &mut Code, start: u64, end: u64) -> Vec<u64> {
    let (mut entries, mut is_apart) = (Vec::new(), code.segment_start(end.wrapping_sub(1)) >= Some(start));
    for Instruction { address, flow, .. } in code.sweep(start, end) {
        if flow != Flow::Padding {
            entries.extend((is_apart && flow != Flow::Stop).then_some(address));
            is_apart = match flow {
                Flow::Call(target) => !matches!(code.callee(target), Callee::Returns { .. }),
                _ => !flow.falls_through(),
            };
        }
    }
    entries
}

impl Reached {
    /// A register whose value at the site is known to be so far above a value.
    fn register_near(&self, value: Value, site: Site<LinkAddress>) -> Option<(u16, i64)> {
        let stack = self.machine.stack_register();
        let others = (0..32).filter(|&number| number != stack && !site.is_return && !self.has_varying_stack);
        let lasting = self.machine.preserved().iter().copied();
        let numbers = (!self.has_varying_stack).then_some(stack).into_iter().chain(lasting).chain(others);
        // Code that moves the stack pointer in a loop may move its other pointers too.
        let is_steady = |number: u16| {
            !self.has_varying_stack || self.machine.slot_of(number) == Some(self.machine.get(number))
        };
        numbers
            .filter(|&number| is_steady(number))
            .find_map(|number| Some((number, value.above(self.machine.get(number))?)))
    }

    fn loaded(&self, slot: Value, added: i64, site: Site<LinkAddress>) -> Option<RuleValue> {
        let (register, offset) = self.register_near(slot, site)?;
        Some(RuleValue::Loaded { register, offset: offset.try_into().ok()?, added })
    }

    fn frame_address(&self, frame: Value, site: Site<LinkAddress>) -> Option<RuleValue> {
        if let Some((number, distance)) = self.register_near(frame, site) {
            return Some(RuleValue::Register(number, distance));
        }
        // A function that aligns its stack pointer keeps the old one in the new frame.
        self.machine.stores.iter().find_map(|&(slot, kept)| {
            let (Base::Aligned(lowered, mask), Some(added)) = (slot.base, frame.above(kept)) else {
                return None;
            };
            let lowered = i64::from(lowered).checked_sub(kept.offset)?.try_into().ok()?;
            let (slot_offset, short) = (slot.offset.try_into().ok()?, added.try_into().ok()?);
            self.loaded(slot, added, site).or(Some(RuleValue::Realigned {
                lowered,
                mask,
                slot: slot_offset,
                added: short,
            }))
        })
    }

    fn rule(&self, site: Site<LinkAddress>) -> Option<Rule> {
        let machine = &self.machine;
        let frame = Value::of(Base::Register(machine.stack_register())).plus(machine.pushed_by_call());
        let original = |number: u16| match machine.slot_of(number) {
            _ if machine.get(number) == Value::of(Base::Register(number)) => {
                Some(RuleValue::Register(number, 0))
            }
            slot => slot?.above(frame).map(RuleValue::SavedAt).or_else(|| self.loaded(slot?, 0, site)),
        };
        let saved = machine
            .preserved()
            .iter()
            .map(|&number| (number, original(number).unwrap_or(RuleValue::Undefined)));
        Some(Rule {
            frame_address: self.frame_address(frame, site)?,
            return_address: match machine.architecture.is_x86() {
                true => RuleValue::SavedAt(-machine.pushed_by_call()),
                false => original(LINK_REGISTER)?,
            },
            saved: saved.filter(|(number, value)| *value != RuleValue::Register(*number, 0)).collect(),
            is_signal_frame: false,
        })
    }
}
