//! How far a function reaches whose symbol has no size.

use super::callee::Callee;
use super::code::{Code, Flow};
use super::thread_start::is_exit;
use crate::model::HashSet;

const MAX_STEPS: usize = 20_000;
const MAX_JUMPS: usize = 256;

pub struct Extent {
    pub size: u64,
    /// False if it has jumps that cannot be followed, so that more code may belong to it.
    pub is_whole: bool,
}

/// The code from `start` that hangs together, up to `limit`. A jump ahead joins nothing by
/// itself, as it may be a tail call of the next function.
pub fn of_function(code: &mut Code, start: u64, limit: u64) -> Extent {
    // Each is the end of an instruction that belongs with the code at an address before it.
    let (mut links, mut paths, mut visited) = (Vec::new(), vec![(start, start)], HashSet::default());
    let (mut jumps, mut has_switch) = (Vec::new(), false);
    while let Some((from, address)) = paths.pop() {
        let is_inside = (start..limit).contains(&address) && visited.len() < MAX_STEPS;
        let Some(instruction) = code.at(address).filter(|_| is_inside) else { continue };
        let next = instruction.next;
        links.push((from.min(address), next.max(from)));
        if !visited.insert(address) {
            continue;
        }
        match instruction.flow {
            Flow::Branch(target) => paths.extend([(address, next), (address, target)]),
            Flow::Jump(target) => {
                jumps.push((address, target));
                paths.push((target.max(address), target));
            }
            Flow::Call(target) => {
                let is_padded =
                    code.at(next).is_none_or(|after| matches!(after.flow, Flow::Padding | Flow::Stop));
                let returns = match code.callee(target) {
                    Callee::Unknown => !is_padded,
                    callee => callee != Callee::NeverReturns,
                };
                paths.extend(returns.then_some((address, next)));
            }
            Flow::IndirectJump => has_switch = true,
            Flow::SystemCall if is_exit(code, address) => {}
            flow => paths.extend(flow.falls_through().then_some((address, next))),
        }
    }
    // A jump into a loop, to its condition.
    let is_spanned = |at: u64| links.iter().any(|&(from, to)| from < at && at < to);
    jumps.truncate(MAX_JUMPS);
    jumps.retain(|&(address, target)| address < target && is_spanned(target));
    links.extend(jumps);
    links.sort_unstable();
    let joined = |end: u64, (from, to): (u64, u64)| if from < end { end.max(to) } else { end };
    let size = links.iter().copied().fold(start.saturating_add(1), joined).min(limit) - start;
    let has_parts = links.iter().any(|&(from, _)| from >= start + size);
    Extent { size, is_whole: !has_switch && !has_parts && visited.len() < MAX_STEPS }
}
