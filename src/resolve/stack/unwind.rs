//! Walks a copy of a user stack: by the binaries' unwind rules, and by frame pointers where
//! there are none.

use crate::image::{Caller, LINK_REGISTER, Rule, Stack};
use crate::model::{Address, Architecture, MAX_FRAMES, Registers, Site, StackDump, Task};
use crate::resolve::{
    Shared,
    runtimes::Runtimes,
    space::{Region, Space},
};
use crate::runtime::{Clock, Unwinding};

/// Leaves room for the kernel's frames and a marker.
pub const MAX_USER_FRAMES: usize = MAX_FRAMES / 2;

/// A frame: where it is in the code, and on the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct UnwoundFrame {
    pub site: Site<Address>,
    pub stack_pointer: u64,
}

/// Appends the frames, innermost first, and says whether the last is the thread's outermost. It
/// stops before the first frame that `is_known` from there on, given its frame pointer.
pub fn unwind(
    dump: &StackDump,
    (space, runtimes): (&Space, &mut Runtimes),
    task: Task,
    shared: &mut Shared,
    frames: &mut Vec<UnwoundFrame>,
    mut is_known: impl FnMut(UnwoundFrame, Option<u64>) -> bool,
) -> bool {
    let architecture = dump.architecture;
    let (sp, fp) = architecture.stack_and_frame_pointer();
    let mut registers = dump.registers;
    let stack = Stack::of(dump);
    let mut frame = UnwoundFrame { site: Site::exact(dump.ip), stack_pointer: stack.base };
    let mut following_frame_pointers = false;
    let mut clock = None;
    while frames.len() < MAX_USER_FRAMES {
        if is_known(frame, registers.get(fp)) {
            return true;
        }
        let Some(region) = space.find(frame.site.instruction()) else {
            // A sample in no mapping is still a fact. A return address in none is a wrong turn.
            frames.extend((!frame.site.is_return).then_some(frame));
            return false;
        };
        let offset = region.offset_of(frame.site.instruction());
        let module = region.module(task, shared);
        match module {
            Some(module) => runtimes.meet(module, region, task, shared),
            None => runtimes.search(space, task, shared),
        }
        let Ok(rule) = module.map_or(Ok(None), |module| module.rule(offset, &mut shared.table_scanner))
        else {
            // Its table is still being loaded, and following the frame pointer would be a guess.
            frames.push(frame);
            return module.is_some_and(|module| module.is_entry(offset));
        };
        let rule = rule.or_else(|| {
            let is_leaf =
                !frame.site.is_return && has_no_frame(architecture, &registers, stack, region, space);
            is_leaf.then(|| Rule::of_stub(architecture).into())
        });
        if let Some(rule) = rule.as_ref().filter(|_| registers.get(sp).is_none()) {
            registers.set(sp, rule.stack_pointer(architecture, &registers));
        }
        // The kernel does not reveal a blocked thread's frame pointer.
        if registers.get(fp).is_none()
            && architecture == Architecture::X86_64
            && rule.as_ref().is_some_and(|rule| rule.is_based_on(fp))
        {
            let distance = module.and_then(|module| module.frame_pointer_distance(offset));
            registers.set(fp, distance.and_then(|distance| registers.get(sp)?.checked_add(distance)));
        }
        let is_signal_frame = rule.as_ref().is_some_and(|rule| rule.is_signal_frame);
        // A handler returns to the start of the trampoline, which never called it.
        frames.push(if is_signal_frame {
            UnwoundFrame { site: Site::exact(frame.site.at), ..frame }
        } else {
            frame
        });
        let by_rule = match &rule {
            Some(rule) => Some(rule.apply(architecture, frame.site.at.0, &mut registers, stack)),
            None if runtimes.is_empty() => None,
            None => {
                let clock =
                    *clock.get_or_insert_with(|| Clock { sampled: shared.now, present: shared.present() });
                let at = Unwinding {
                    site: frame.site,
                    is_generated: module.is_none(),
                    is_in_runtime: module.is_some_and(|module| module.runtime().is_some()),
                    is_code: &|address| space.find(Address(address)).is_some(),
                    stack,
                    clock,
                };
                runtimes.step(frames.len() - 1, &at, &mut registers)
            }
        };
        let (caller, stack_pointer, interrupted) = match by_rule {
            Some(caller) => {
                following_frame_pointers = false;
                (caller, registers.get(sp).unwrap_or(0), is_signal_frame)
            }
            None if module.is_some_and(|module| module.is_entry(offset)) => return true,
            // Nothing says that code which we could not read keeps a frame pointer.
            None if module.is_some_and(|module| module.binary.elf().is_none()) => return false,
            None => {
                let (caller, above) =
                    by_frame_pointer(architecture, &mut registers, stack, following_frame_pointers);
                following_frame_pointers = true;
                (caller, above, false)
            }
        };
        let address = match caller {
            Caller::None => return true,
            // A zero may be any word of a stack that we have misread, or of one that was switched to.
            Caller::At(0) if !interrupted => {
                return module.is_some_and(|module| module.is_entry(offset) || module.is_planted(offset));
            }
            Caller::Unknown => return false,
            Caller::At(address) => without_signature(architecture, address),
        };
        // A function that was called has a frame above its callee's. Only the innermost may have none.
        if !interrupted && stack_pointer < frame.stack_pointer.saturating_add(frame.site.is_return.into()) {
            return false;
        }
        frame = UnwoundFrame { site: Site { at: address, is_return: !interrupted }, stack_pointer };
    }
    false
}

/// Whether Arm code without a rule, such as the vDSO's, has yet to save its return address. After
/// any call the link register would point into the code itself.
fn has_no_frame(
    architecture: Architecture,
    registers: &Registers,
    stack: Stack,
    code: &Region,
    space: &Space,
) -> bool {
    let bare = |address| without_signature(architecture, address);
    let Some(link) = registers.get(LINK_REGISTER).map(bare) else { return false };
    let record = registers.get(architecture.stack_and_frame_pointer().1);
    space.find(link).is_some_and(|caller| caller.start != code.start)
        && record.and_then(|record| stack.word(record.wrapping_add(8))).map(bare) != Some(link)
}

/// The caller, and the address just above the frame record. A zero frame pointer marks the
/// outermost frame only if it came from another frame record: else it is any register at zero.
fn by_frame_pointer(
    architecture: Architecture,
    registers: &mut Registers,
    stack: Stack,
    in_chain: bool,
) -> (Caller, u64) {
    let (sp, fp) = architecture.stack_and_frame_pointer();
    let record = match registers.get(fp) {
        Some(0) if in_chain => return (Caller::None, 0),
        record => record.filter(|record| record % 8 == 0).unwrap_or(0),
    };
    let (Some(next), Some(address @ 1..)) = (stack.word(record), stack.word(record.wrapping_add(8))) else {
        return (if in_chain && stack.word(record) == Some(0) { Caller::None } else { Caller::Unknown }, 0);
    };
    let above = record.wrapping_add(16);
    *registers = Registers::default();
    registers.set(fp, Some(next));
    registers.set(sp, (architecture == Architecture::X86_64).then_some(above));
    (Caller::At(address), above)
}

/// Arm's pointer authentication keeps a signature in the upper bits of a return address.
fn without_signature(architecture: Architecture, address: u64) -> Address {
    Address(if architecture == Architecture::Aarch64 { address & ((1 << 48) - 1) } else { address })
}
