//! A target's memory.

use crate::model::{Pid, Tid};
use crate::procfs;

/// The kernel takes no more in one call.
const MAX_PIECES: usize = 1024;

pub trait Memory: Send + Sync {
    /// Fills `buffer` from pieces, each an address and a size. Returns how many bytes it could read.
    fn gather(&self, pieces: &[(u64, usize)], buffer: &mut [u8]) -> usize;

    /// The id by which the process knows one of its threads.
    fn inner_tid(&self, tid: Tid) -> Option<Tid> {
        Some(tid)
    }
}

impl dyn Memory {
    pub fn bytes(&self, address: u64, size: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; size];
        (size == 0 || self.gather(&[(address, size)], &mut bytes) == size).then_some(bytes)
    }

    /// As many as can be read.
    pub fn bytes_up_to(&self, address: u64, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        let read = self.gather(&[(address, size)], &mut bytes);
        bytes.truncate(read);
        bytes
    }

    /// A number of up to eight bytes, at an offset from an address.
    pub fn number(&self, address: u64, offset: u64, size: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        let read = self.gather(&[(address.checked_add(offset)?, size)], &mut bytes[..size]);
        (read == size).then(|| u64::from_le_bytes(bytes))
    }

    pub fn word(&self, address: u64, offset: u64) -> Option<u64> {
        self.number(address, offset, 8)
    }

    /// A word that is not null.
    pub fn pointer(&self, address: u64, offset: u64) -> Option<u64> {
        self.word(address, offset).filter(|&word| word != 0)
    }

    pub fn c_string(&self, address: u64, most: usize) -> Option<Vec<u8>> {
        let mut bytes = self.bytes_up_to(address, most + 1);
        bytes.truncate(memchr::memchr(0, &bytes)?);
        Some(bytes)
    }
}

/// The little-endian number of up to eight bytes at an offset.
pub fn number_in(bytes: &[u8], offset: u64, size: usize) -> Option<u64> {
    let field = bytes.get(usize::try_from(offset).ok()?..)?.get(..size)?;
    Some(field.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
}

/// A made-up memory, from address 0.
#[cfg(test)]
impl Memory for Vec<u8> {
    fn gather(&self, pieces: &[(u64, usize)], buffer: &mut [u8]) -> usize {
        let mut read = 0;
        for &(address, size) in pieces {
            let bytes = self.get(address as usize..).unwrap_or_default();
            let bytes = &bytes[..size.min(bytes.len())];
            buffer[read..][..bytes.len()].copy_from_slice(bytes);
            read += bytes.len();
            if bytes.len() < size {
                break;
            }
        }
        read
    }
}

pub struct ProcessMemory(Pid);

impl ProcessMemory {
    /// `None` if we may not read it. A process that is gone simply has nothing to read.
    pub fn open(pid: Pid) -> Option<Self> {
        let probe = procfs::read_memory(pid.main_thread(), &[(0, 1)], &mut [0]);
        (!probe.is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied)).then_some(Self(pid))
    }
}

impl Memory for ProcessMemory {
    fn gather(&self, pieces: &[(u64, usize)], buffer: &mut [u8]) -> usize {
        procfs::read_memory(self.0.main_thread(), &pieces[..pieces.len().min(MAX_PIECES)], buffer)
            .unwrap_or(0)
    }

    fn inner_tid(&self, tid: Tid) -> Option<Tid> {
        procfs::inner_tid(tid)
    }
}
