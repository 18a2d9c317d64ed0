//! A value that holds ids of the present segment, and so must not outlast it.

use super::Emitter;

#[derive(Clone, Copy, Default)]
pub struct PerSegment<T> {
    segment: u32,
    value: T,
}

impl<T: Default> PerSegment<T> {
    /// The value, which is the default again once `out` has begun another segment.
    pub fn get(&mut self, out: &Emitter) -> &mut T {
        if self.segment != out.segment() {
            *self = Self { segment: out.segment(), value: T::default() };
        }
        &mut self.value
    }

    pub fn clear(&mut self) {
        self.value = T::default();
    }
}
