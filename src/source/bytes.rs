//! Reads little-endian fields from untrusted bytes. Each read is `None` past the end.

#[derive(Clone, Copy)]
pub struct Bytes<'a>(pub &'a [u8]);

impl<'a> Bytes<'a> {
    pub fn take(&mut self, size: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(size).ok()?)
    }

    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N as u64)?.try_into().ok()
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn i32(&mut self) -> Option<i32> {
        self.array().map(i32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn words(&mut self, count: u64) -> Option<impl ExactSizeIterator<Item = u64> + use<'a>> {
        Some(self.take(count.checked_mul(8)?)?.as_chunks().0.iter().copied().map(u64::from_le_bytes))
    }

    /// What is left, up to a NUL if there is one.
    pub fn string(&self) -> &'a [u8] {
        &self.0[..memchr::memchr(0, self.0).unwrap_or(self.0.len())]
    }
}
