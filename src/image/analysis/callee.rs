//! Whether a call comes back. Past one that does not lies other code, with another frame.

use super::code::{Code, Flow};
use crate::image::plt::{self, Stub, Target};
use crate::model::{HashMap, HashSet, map_bytes};
use std::collections::VecDeque;

const MAX_STEPS: usize = 400;
const MAX_DEPTH: u32 = 5;

/// The functions of the C and C++ libraries that never return, without their leading underscores.
const FINAL: [&str; 22] = [
    "abort",
    "exit",
    "Exit",
    "quick_exit",
    "pthread_exit",
    "assert_fail",
    "stack_chk_fail",
    "chk_fail",
    "longjmp",
    "siglongjmp",
    "longjmp_chk",
    "err",
    "errx",
    "verr",
    "verrx",
    "Unwind_Resume",
    "cxa_throw",
    "cxa_rethrow",
    "cxa_bad_cast",
    "cxa_bad_typeid",
    "cxa_throw_bad_array_new_length",
    "std::terminate",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Callee {
    Returns { popped: i64 },
    NeverReturns,
    Unknown,
}

#[derive(Default)]
pub struct Callees {
    known: HashMap<u64, Callee>,
    stubs: Option<Vec<Stub>>,
}

impl Callees {
    pub fn bytes(&self) -> usize {
        map_bytes(&self.known)
    }
}

impl Code {
    pub fn callee(&mut self, target: Option<u64>) -> Callee {
        target.map_or(Callee::Unknown, |target| self.search_callee(target, 0))
    }

    fn search_callee(&mut self, start: u64, depth: u32) -> Callee {
        if let Some(&known) = self.callees.known.get(&start) {
            return known;
        } else if depth == MAX_DEPTH {
            return Callee::Unknown;
        }
        self.callees.known.insert(start, Callee::Unknown);
        let found = self.find_return(start, depth);
        self.callees.known.insert(start, found);
        found
    }

    /// Paths without calls go first. A return past a call of which nothing is known may be the next function's.
    fn find_return(&mut self, start: u64, depth: u32) -> Callee {
        let (mut visited, mut found) = (HashSet::default(), Callee::NeverReturns);
        // An address, the call that must have come back for it to be reached, and whether all others did for sure.
        let mut paths = VecDeque::from([(start, None, true)]);
        while let Some((address, call, is_sure)) = paths.pop_front() {
            match call.map(|target: Option<u64>| {
                target.map_or(Callee::Unknown, |target| self.search_callee(target, depth + 1))
            }) {
                Some(Callee::NeverReturns) => continue,
                Some(Callee::Unknown) => {
                    paths.push_back((address, None, false));
                    continue;
                }
                _ if !visited.insert(address) => continue,
                _ => {}
            }
            let Some(instruction) = self.at(address).filter(|_| visited.len() < MAX_STEPS) else {
                return Callee::Unknown;
            };
            let mut go_to = |address| paths.push_front((address, None, is_sure));
            match instruction.flow {
                // Few functions pop their arguments, so the next one hardly does.
                Flow::Return { popped } if is_sure || popped > 0 => return Callee::Returns { popped },
                Flow::TailCall if self.is_final_stub(address) => {}
                Flow::Return { .. } | Flow::TailCall | Flow::IndirectJump => found = Callee::Unknown,
                Flow::Call(target) => paths.push_back((instruction.next, Some(target), is_sure)),
                Flow::Branch(target) => [target, instruction.next].into_iter().for_each(go_to),
                Flow::Jump(target) => go_to(target),
                Flow::Next | Flow::Padding | Flow::SystemCall => go_to(instruction.next),
                Flow::Stop => {}
            }
        }
        found
    }

    fn is_final_stub(&mut self, address: u64) -> bool {
        let stubs = self.callees.stubs.take().unwrap_or_else(|| plt::stubs(self.elf()));
        let name = plt::find(&stubs, address).and_then(|stub| match stub.target {
            Target::Import(index) => plt::import_name(self.elf(), index),
            Target::Indirect(_) => None,
        });
        self.callees.stubs = Some(stubs);
        name.is_some_and(|name| {
            FINAL.contains(&name.trim_start_matches('_')) || name.starts_with("std::__throw_")
        })
    }
}
