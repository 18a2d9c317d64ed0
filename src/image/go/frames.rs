//! How a frame of Go code leads to its caller.

use super::GoTable;
use crate::image::rule::{LINK_REGISTER, Rule, RuleValue};
use crate::model::{Architecture, LinkAddress};

/// A function's flags.
const IS_OUTERMOST: u8 = 1;
const WRITES_STACK_POINTER: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GoFrame {
    /// Of this size. One of no size has not saved the frame pointer.
    Called(u32),
    /// The same, but its caller was interrupted at any instruction.
    Injected(u32),
    /// It may have moved to another stack. Its caller is then a suspended goroutine.
    Switches(u32),
    /// It has left a goroutine at a function's start, and no frame pointer leads back.
    GrowsStack,
    /// A suspended goroutine is made to look as if it had called this. Since Go 1.21 it has a frame.
    StandIn(u32),
    Outermost,
}

impl GoTable {
    pub fn frame(&self, address: LinkAddress) -> Option<GoFrame> {
        let function = self.function(address)?;
        let (size, flags) =
            (self.frame_bytes(&function, address)?, *function.record.get(self.record_bytes() - 3)?);
        Some(match self.name(&function)?.strip_prefix("runtime.") {
            // The kernel's frame, which the usual rules know.
            Some(name) if name.starts_with("sigreturn") => return None,
            Some("sigtramp" | "cgocallback") => GoFrame::Called(size),
            Some("asyncPreempt") => GoFrame::Injected(size),
            Some("morestack") => GoFrame::GrowsStack,
            Some("systemstack_switch") => GoFrame::StandIn(size),
            // The scheduler never returns to the goroutine that it came from.
            Some("mcall") => GoFrame::Outermost,
            _ if flags & IS_OUTERMOST != 0 => GoFrame::Outermost,
            _ if flags & WRITES_STACK_POINTER != 0 => GoFrame::Switches(size),
            _ => GoFrame::Called(size),
        })
    }

    /// The function that an x86 call leads to, given its return address.
    pub fn callee(&self, LinkAddress(returns_to): LinkAddress) -> Option<LinkAddress> {
        let [0xe8, a, b, c, d] = self.elf.bytes_at(returns_to.checked_sub(5)?, 5)?[..] else { return None };
        let target = LinkAddress(returns_to.checked_add_signed(i32::from_le_bytes([a, b, c, d]).into())?);
        (self.elf.architecture == Some(Architecture::X86_64) && self.function(target)?.start == target.0)
            .then_some(target)
    }
}

impl GoFrame {
    pub(in crate::image) fn rule(self, architecture: Architecture) -> Rule {
        let (stub, (sp, fp)) = (Rule::of_stub(architecture), architecture.stack_and_frame_pointer());
        let size = match self {
            Self::Called(size) | Self::Injected(size) | Self::StandIn(size) => i64::from(size),

            Self::Switches(_) | Self::GrowsStack => {
                return Rule { frame_address: RuleValue::Undefined, ..stub };
            }
            Self::Outermost => return Rule { return_address: RuleValue::Undefined, ..stub },
        };
        let rule = match architecture {
            _ if size == 0 => stub,
            Architecture::X86_64 | Architecture::X86 => Rule {
                frame_address: RuleValue::Register(sp, size + 8),
                saved: [(fp, RuleValue::SavedAt(-16))].into(),
                ..stub
            },
            // An injected call has pushed the link register of the code that it interrupts.
            Architecture::Aarch64 if matches!(self, Self::Injected(_)) => Rule {
                frame_address: RuleValue::Register(sp, size + 16),
                return_address: RuleValue::SavedAt(-size - 16),
                saved: [(fp, RuleValue::SavedAt(-size - 24)), (LINK_REGISTER, RuleValue::SavedAt(-16))]
                    .into(),
                ..stub
            },
            Architecture::Aarch64 => Rule {
                frame_address: RuleValue::Register(sp, size),
                return_address: RuleValue::SavedAt(-size),
                saved: [(fp, RuleValue::SavedAt(-size - 8))].into(),
                ..stub
            },
        };
        Rule { is_signal_frame: matches!(self, Self::Injected(_)), ..rule }
    }
}
