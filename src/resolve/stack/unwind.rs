//! Walks a copy of a user stack: by the binaries' unwind rules, else by rules worked out from their
//! code. Frame pointers are followed only through code made at run time.

use super::frame_pointer::{by_frame_pointer, has_no_frame};
use crate::image::{Caller, Method, Rule, Stack};
use crate::model::{Address, Architecture, Cut, FileOffset, MAX_FRAMES, Registers, Site, StackDump, Task};
use crate::resolve::space::{Region, Space};
use crate::resolve::{Shared, module::Module, runtimes::Runtimes};
use crate::runtime::{Clock, Unwinding};

/// Leaves room for the kernel's frames and a marker.
pub const MAX_USER_FRAMES: usize = MAX_FRAMES / 2;

/// A frame: where it is in the code, and on the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct UnwoundFrame {
    pub site: Site<Address>,
    pub stack_pointer: u64,
}

/// The state of one walk.
struct Unwinder<'a> {
    architecture: Architecture,
    registers: Registers,
    stack: Stack<'a>,
    space: &'a Space,
    task: Task,
    /// That of the caller that a rule has just found.
    next_region: Option<&'a Region>,
}

/// Appends the frames, innermost first, and says why if the last is not the thread's outermost. It
/// stops before the first frame that `is_known` from there on, given its frame pointer.
pub fn unwind(
    dump: &StackDump,
    (space, runtimes): (&Space, &mut Runtimes),
    task: Task,
    shared: &mut Shared,
    frames: &mut Vec<UnwoundFrame>,
    mut is_known: impl FnMut(UnwoundFrame, Option<u64>) -> bool,
) -> Result<(), Cut> {
    let (sp, fp) = dump.architecture.stack_and_frame_pointer();
    let stack = Stack::of(dump);
    let mut unwinder = Unwinder {
        architecture: dump.architecture,
        registers: dump.registers,
        stack,
        space,
        task,
        next_region: None,
    };
    let mut frame = UnwoundFrame { site: Site::exact(dump.ip), stack_pointer: stack.base };
    let (mut following_frame_pointers, mut clock) = (false, None);
    while frames.len() < MAX_USER_FRAMES {
        if is_known(frame, unwinder.registers.get(fp)) {
            return Ok(());
        }
        let Some(region) = unwinder.next_region.take().or_else(|| space.find(frame.site.instruction()))
        else {
            // A sample in no mapping is still a fact. A return address in none is a wrong turn.
            frames.extend((!frame.site.is_return).then_some(frame));
            return Err(if frame.site.is_return { Cut::GeneratedCode } else { Cut::NoBinary });
        };
        let (module, site) = (region.module(task, shared), frame.site.map(|at| region.offset_of(at)));
        match module {
            Some(module) => runtimes.meet(module, region, task, shared),
            None => runtimes.search(space, task, shared),
        }
        let Ok(rule) =
            module.map_or(Ok(None), |module| module.rule(site.instruction(), &mut shared.table_scanner))
        else {
            frames.push(frame);
            return module.is_some_and(|module| module.is_outermost(site)).then_some(()).ok_or(Cut::Loading);
        };
        let is_signal_frame = rule.as_ref().is_some_and(|rule| rule.is_signal_frame);
        // A handler returns to the start of the trampoline, which never called it.
        frames.push(if is_signal_frame {
            UnwoundFrame { site: Site::exact(frame.site.at), ..frame }
        } else {
            frame
        });

        let listed = match &rule {
            Some(rule) => Some(unwinder.apply(rule, frame.site, |_, _| true)),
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
                runtimes.step(frames.len() - 1, &at, &mut unwinder.registers)
            }
        };
        let was_following = std::mem::take(&mut following_frame_pointers);
        let (caller, above) = match (listed, module) {
            (None | Some(Caller::Unknown), Some(module)) => {
                (unwinder.analyse(module, frame.site, site, shared), None)
            }
            (Some(caller), _) => (caller, None),
            (None, None)
                if !frame.site.is_return
                    && has_no_frame(dump.architecture, &unwinder.registers, stack, region, space) =>
            {
                (unwinder.apply(&Rule::of_stub(dump.architecture), frame.site, |_, _| true), None)
            }
            (None, None) => {
                following_frame_pointers = true;
                let (caller, above) =
                    by_frame_pointer(dump.architecture, &mut unwinder.registers, stack, was_following);
                (caller, Some(above))
            }
        };
        let stack_pointer = above.or(unwinder.registers.get(sp)).unwrap_or(0);
        // A function that was called has a frame above its callee's. Only the innermost may have none.
        let is_above = stack_pointer >= frame.stack_pointer.saturating_add(frame.site.is_return.into());
        frame = match caller {
            Caller::None => return Ok(()),
            Caller::At(address) if is_signal_frame || address != 0 && is_above => {
                let at = unwinder.architecture.without_signature(address, space.end());
                UnwoundFrame { site: Site { at, is_return: !is_signal_frame }, stack_pointer }
            }
            Caller::Uncopied(address) if !module.is_some_and(|module| module.starts_thread(site)) => {
                return Err(uncopied(dump, address));
            }
            _ if module.is_some_and(|module| module.is_outermost(site)) => return Ok(()),
            Caller::At(1..) => return Err(Cut::OtherStack),
            _ => return Err(unwinder.why_unknown(module.map(|module| &**module), rule.as_deref(), frame)),
        };
    }
    Err(Cut::TooDeep)
}

impl<'a> Unwinder<'a> {
    /// Moves to the caller, if that is in code and `accepts` it too.
    #[inline]
    fn apply(
        &mut self,
        rule: &Rule,
        site: Site<Address>,
        accepts: impl FnOnce(&'a Region, Address) -> bool,
    ) -> Caller {
        let Self { architecture, registers, stack, space, next_region, .. } = self;
        let sp = architecture.stack_and_frame_pointer().0;
        if registers.get(sp).is_none() {
            registers.set(sp, rule.stack_pointer(*architecture, registers));
        }
        rule.apply(*architecture, site.at.0, registers, *stack, |address| {
            let address = architecture.without_signature(address, space.end());
            let region = space.find(Site { at: address, is_return: !rule.is_signal_frame }.instruction());
            *next_region = region.filter(|region| accepts(region, address));
            next_region.is_some() || rule.is_signal_frame
        })
    }

    /// For code whose tables are missing, wrong, or need what the sample lacks.
    #[cold]
    fn analyse(
        &mut self,
        module: &Module,
        site: Site<Address>,
        in_file: Site<FileOffset>,
        shared: &mut Shared,
    ) -> Caller {
        let (task, mut outcome) = (self.task, Caller::Unknown);
        for method in Method::ALL {
            let vsyscall = || {
                let is_narrow = self.architecture == Architecture::X86 && !site.is_return;
                is_narrow.then(|| module.vsyscall_rule(in_file.at, &self.registers, self.stack))?
            };
            let Some(rule) = module.analysed_rule(in_file, method).or_else(vsyscall) else { continue };
            let follows_call = |region: &Region, address| match region.module(task, shared) {
                Some(caller) => {
                    caller.is_return_address(region.offset_of(address), &mut shared.table_scanner)
                }
                // Code made at run time cannot be read.
                None => true,
            };
            match self.apply(&rule, site, follows_call) {
                Caller::Unknown => {}
                uncopied @ Caller::Uncopied(_) => outcome = uncopied,
                caller => return caller,
            }
        }
        outcome
    }

    fn why_unknown(&self, module: Option<&Module>, rule: Option<&Rule>, frame: UnwoundFrame) -> Cut {
        let fp = self.architecture.stack_and_frame_pointer().1;
        match module {
            _ if !self.stack.is_near(frame.stack_pointer) => Cut::OtherStack,
            None => Cut::GeneratedCode,
            Some(module) if module.binary.elf().is_none() && module.is_vdso() => Cut::NoVdso,
            Some(module) if module.binary.elf().is_none() => Cut::NoBinary,
            _ if self.registers.get(fp).is_none() && rule.is_some_and(|rule| rule.is_based_on(fp)) => {
                Cut::HiddenRegister
            }
            _ if rule.is_some_and(Rule::switches_stacks) => Cut::OtherStack,
            _ if rule.is_some() => Cut::WrongRule,
            _ => Cut::NoRule,
        }
    }
}

fn uncopied(dump: &StackDump, address: u64) -> Cut {
    /// The kernel shortens the largest copy by the rest of the sample.
    const LARGEST_COPY_BYTES: u64 = 63 << 10;
    match dump.is_of_fixed_size {
        false => Cut::Unread,
        true if !dump.has_stopped_short
            && address.wrapping_sub(dump.stack_pointer()) < LARGEST_COPY_BYTES =>
        {
            Cut::SmallCopy
        }
        true => Cut::PastLargestCopy,
    }
}
