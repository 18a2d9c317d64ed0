//! Go's source lines and inlined calls.

use super::{Function, GoTable, u32_at};
use crate::model::{LinkAddress, SourceLine, Text};

const MAX_INLINE_DEPTH: usize = 256;
/// Among a function's tables of values, and among its further data.
const INLINED_CALL_TABLE: usize = 2;
const INLINED_CALLS: usize = 3;

impl GoTable {
    /// The source at an address, innermost inlined call first.
    pub fn lines(&self, mut address: LinkAddress) -> Option<Vec<SourceLine<Text>>> {
        let (function, mut lines) = (self.function(address)?, Vec::new());
        while lines.len() < MAX_INLINE_DEPTH {
            let Some(index) = self.inlined_call_index(&function, address) else {
                lines.push(self.line(&function, self.name(&function)?, address)?);
                return Some(lines);
            };
            let (name, call) = self.inlined_call(&function, index)?;
            lines.push(self.line(&function, name, address)?);
            address = call;
        }
        None
    }

    fn line(&self, function: &Function, name: Text, address: LinkAddress) -> Option<SourceLine<Text>> {
        let file = || {
            let index =
                u32_at(&function.record, 32)?.checked_add_signed(self.value(function, 20, address)?)?;
            self.text(self.files, u32_at(&self.elf.bytes_at(self.units + 4 * u64::from(index), 4)?, 0)?)
        };
        Some(SourceLine {
            function: Some(name),
            file: file(),
            line: self.value(function, 24, address)?.try_into().ok()?,
        })
    }

    fn inlined_call_index(&self, function: &Function, address: LinkAddress) -> Option<u32> {
        (u32_at(&function.record, 28)? as usize > INLINED_CALL_TABLE).then_some(())?;
        self.value(function, self.record_bytes() + 4 * INLINED_CALL_TABLE, address)?.try_into().ok()
    }

    /// The function that was inlined, and an address that has the line of its call.
    fn inlined_call(&self, function: &Function, index: u32) -> Option<(Text, LinkAddress)> {
        let (record, fixed) = (&function.record, self.record_bytes());
        (usize::from(*record.get(fixed - 1)?) > INLINED_CALLS).then_some(())?;
        let calls = u32_at(record, fixed + 4 * (u32_at(record, 28)? as usize + INLINED_CALLS))?;
        let (size, name_at) = if self.has_first_lines { (16, 4) } else { (20, 12) };
        let address = self.module.function_data.checked_add(u64::from(calls) + size * u64::from(index))?;
        let call = self.elf.bytes_at(address, size)?;
        let offset = u64::from(u32_at(&call, name_at + 4)?);
        (offset < function.size).then_some(())?;
        Some((self.text(self.names, u32_at(&call, name_at)?)?, LinkAddress(function.start + offset)))
    }
}
