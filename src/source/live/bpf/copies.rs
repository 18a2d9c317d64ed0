//! Puts the stacks of one CPU together again from the records of `stacks.h`.

use crate::model::*;
use crate::source::bytes::Bytes;
use std::sync::Arc;

/// Twice as long as the program counts on.
const BLOCK_LIFE: Nanos = Nanos::from_millis(2000);

const FRAMES_RECORD: u64 = !1;
const SUSPENDED_RECORD: u64 = !2;

struct Kept {
    checksum: u64,
    bytes: Arc<[u8]>,
    used_at: Nanos,
}

/// A stack whose sample has yet to come.
struct Pending {
    stack_pointer: u64,
    records: u64,
    inner: Vec<u8>,
    outer: Vec<StackBlock>,
    captured: Option<Captured>,
    suspended: Option<Box<StackDump>>,
}

impl Pending {
    fn into_suspended(self, ip: Address) -> Box<StackDump> {
        let mut registers = Registers::default();
        registers.set(Architecture::NATIVE.stack_and_frame_pointer().0, Some(self.stack_pointer));
        Box::new(StackDump {
            bytes: self.inner,
            outer: self.outer,
            ..StackDump::new(Architecture::NATIVE, ip, registers, None)
        })
    }
}

#[derive(Default)]
pub struct StackCopies {
    by_slot: HashMap<u32, Kept>,
    pending: Option<Pending>,
    /// With the stack pointer of the stack that it belongs to, which comes next.
    suspended: Option<(u64, Box<StackDump>)>,
    tidied_at: Nanos,
}

/// The time of a sample of an event that the program writes through, and what the program wrote.
pub(super) fn written(body: &[u8]) -> Option<(Nanos, Bytes<'_>)> {
    let mut bytes = Bytes(body);
    let [_id, _task, nanos] = [bytes.u64()?, bytes.u64()?, bytes.u64()?];
    let size = bytes.u32()?;
    // The kernel pads the data with four bytes.
    Some((Nanos(nanos), Bytes(bytes.take(u64::from(size) & !7)?)))
}

fn captured(mut bytes: Bytes) -> Option<Captured> {
    let is_whole = bytes.u64()? != 0;
    let frames = std::iter::from_fn(|| {
        Some(CapturedFrame {
            code: bytes.u64()?,
            fingerprint: bytes.u64()?,
            position: bytes.u64()?,
            is_entry: bytes.u64()? != 0,
        })
    });
    Some(Captured { frames: frames.collect(), is_whole, is_late: false })
}

impl StackCopies {
    /// Takes a record of the event that the program writes through.
    pub fn take(&mut self, body: &[u8]) -> Option<()> {
        let (now, mut bytes) = written(body)?;
        let (stack_pointer, number) = (bytes.u64()?, bytes.u64()?);
        if number == FRAMES_RECORD {
            let stack = self.pending.as_mut().filter(|stack| stack.stack_pointer == stack_pointer)?;
            stack.captured = captured(bytes);
            return Some(());
        }
        if number == SUSPENDED_RECORD {
            self.suspended =
                Some((stack_pointer, self.pending.take()?.into_suspended(Address(bytes.u64()?))));
            return Some(());
        }
        let suspended =
            self.suspended.take().filter(|(owner, _)| *owner == stack_pointer).map(|(_, dump)| dump);
        let continued = self
            .pending
            .take()
            .filter(|stack| (stack.stack_pointer, stack.records) == (stack_pointer, number));
        let mut stack = match continued {
            Some(stack) => stack,
            None => {
                let size = if number == 0 { bytes.u64()? } else { return None };
                let inner = bytes.take(size.next_multiple_of(8))?[..size as usize].to_vec();
                Pending { stack_pointer, records: 0, inner, outer: Vec::new(), captured: None, suspended }
            }
        };
        stack.records += 1;
        while !bytes.0.is_empty() {
            let (address, checksum, slot, is_sent) =
                (bytes.u64()?, bytes.u64()?, bytes.u32()?, bytes.u32()? != 0);
            if is_sent {
                let bytes = bytes.take(StackBlock::BYTES)?.into();
                self.by_slot.insert(slot, Kept { checksum, bytes, used_at: now });
            }
            if let Some(kept) = self.by_slot.get_mut(&slot).filter(|kept| kept.checksum == checksum) {
                kept.used_at = now;
                stack.outer.push(StackBlock { address, checksum, bytes: kept.bytes.clone() });
            }
        }
        self.pending = Some(stack);
        if now > self.tidied_at + BLOCK_LIFE {
            self.tidied_at = now;
            self.by_slot.retain(|_, kept| now - kept.used_at < BLOCK_LIFE);
        }
        Some(())
    }

    /// Records were lost, so the stack that is pending may not be the next sample's.
    pub fn drop_pending(&mut self) {
        (self.pending, self.suspended) = (None, None);
    }

    /// Gives a sample the stack that came before it. Without one, the sample's stack will be cut.
    pub fn fill(&mut self, dump: &mut StackDump) {
        let Some(Pending { stack_pointer, mut inner, outer, captured, suspended, .. }) = self.pending.take()
        else {
            return;
        };
        // A precise event has the registers of a moment before the interrupt.
        let sampled = dump.stack_pointer();
        inner.drain(..sampled.wrapping_sub(stack_pointer).min(inner.len() as u64) as usize);
        (dump.bytes, dump.outer, dump.captured, dump.suspended) = (inner, outer, captured, suspended);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STACK_POINTER: u64 = 0x7ff0;

    /// A block's address, checksum and slot, and the byte that fills it if it is sent.
    type Entry = (u64, u64, u64, Option<u8>);

    fn record(millis: u64, number: u64, entries: &[Entry]) -> Vec<u8> {
        let words = |words: &[u64]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
        let mut data = words(&[STACK_POINTER, number, 16, 11, 22][..if number == 0 { 5 } else { 2 }]);
        for &(address, checksum, slot, fill) in entries {
            data.extend(words(&[address, checksum, slot | u64::from(fill.is_some()) << 32]));
            data.extend(fill.into_iter().flat_map(|byte| [byte; 4096]));
        }
        let size = (data.len() as u32 + 4).to_le_bytes();
        [&words(&[1, 2, millis * 1_000_000]), &size[..], &data, &[0; 4]].concat()
    }

    /// The size of the innermost part, and each block's address and first byte.
    fn sample(copies: &mut StackCopies, stack_pointer: u64) -> (usize, Vec<(u64, u8)>) {
        let mut registers = Registers::default();
        registers.set(7, Some(stack_pointer));
        let mut dump = StackDump::new(Architecture::X86_64, Address(1), registers, None);
        copies.fill(&mut dump);
        (dump.bytes.len(), dump.outer.iter().map(|block| (block.address, block.bytes[0])).collect())
    }

    #[test]
    fn an_unchanged_block_is_used_again_only_under_its_own_checksum() {
        let mut copies = StackCopies::default();
        copies.take(&record(0, 0, &[(0x8000, 50, 1, Some(b'a'))])).unwrap();
        copies.take(&record(0, 1, &[(0xa000, 60, 3, Some(b'b'))])).unwrap();
        assert_eq!(sample(&mut copies, STACK_POINTER), (16, vec![(0x8000, b'a'), (0xa000, b'b')]));
        copies
            .take(&record(1, 0, &[(0x8000, 51, 1, None), (0x9000, 70, 2, None), (0xa000, 60, 3, None)]))
            .unwrap();
        assert_eq!(sample(&mut copies, STACK_POINTER + 8), (8, vec![(0xa000, b'b')]));
    }

    #[test]
    fn a_stack_goes_to_one_sample_and_to_none_after_a_loss() {
        let (mut copies, none) = (StackCopies::default(), (0, Vec::new()));
        copies.take(&record(0, 0, &[])).unwrap();
        assert_eq!([(); 2].map(|()| sample(&mut copies, STACK_POINTER)), [(16, Vec::new()), none.clone()]);
        copies.take(&record(1, 0, &[])).unwrap();
        copies.drop_pending();
        assert_eq!(copies.take(&record(2, 1, &[(0x8000, 50, 1, Some(b'a'))])), None);
        assert_eq!(sample(&mut copies, STACK_POINTER), none);
    }

    #[test]
    fn blocks_that_are_no_longer_used_are_let_go() {
        let mut copies = StackCopies::default();
        copies.take(&record(0, 0, &[(0x8000, 50, 1, Some(b'a')), (0x9000, 60, 2, Some(b'b'))])).unwrap();
        (1..6).for_each(|second| copies.take(&record(second * 900, 0, &[(0x9000, 60, 2, None)])).unwrap());
        assert_eq!(Vec::from_iter(copies.by_slot.keys()), [&2]);
    }
}
