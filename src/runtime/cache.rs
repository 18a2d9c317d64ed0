//! What has been decoded from a target's memory, for as long as that memory stays the same.

use super::{Clock, Memory};
use crate::model::{HashMap, Time};
use std::{
    rc::Rc,
    sync::{Arc, Mutex},
    time::Duration,
};

/// A sample so soon after an object was seen may still be of that object.
pub const GRACE: Duration = Duration::from_millis(500);
const MAX_BYTES: usize = 16 << 20;
const ENTRY_BYTES: usize = 256;

/// Memory that was read.
#[derive(Default)]
struct Seen {
    pieces: Vec<(u64, usize)>,
    bytes: Vec<u8>,
}

impl Seen {
    fn is_unchanged(&self, memory: &dyn Memory) -> bool {
        let mut now = vec![0; self.bytes.len()];
        memory.gather(&self.pieces, &mut now) == now.len() && now == self.bytes
    }
}

/// Notes what is read through it.
struct Watch {
    memory: Arc<dyn Memory>,
    seen: Mutex<Seen>,
}

impl Memory for Watch {
    fn gather(&self, pieces: &[(u64, usize)], buffer: &mut [u8]) -> usize {
        let read = self.memory.gather(pieces, buffer);
        if let (true, Ok(mut seen)) = (read == buffer.len(), self.seen.lock()) {
            seen.pieces.extend(pieces);
            seen.bytes.extend(&*buffer);
        }
        read
    }
}

/// A value that can be cached.
pub trait Decoded: PartialEq {
    /// Whether another sample may decode what this one could not.
    const DEPENDS_ON_SAMPLE: bool = false;

    /// About how many it holds on the heap.
    fn bytes(&self) -> usize {
        0
    }
}

struct Entry<T> {
    value: Option<Rc<T>>,
    seen: Seen,
    /// Before this, another object was there.
    since: Time,
    checked: Time,
}

pub struct Cache<T> {
    memory: Arc<dyn Memory>,
    entries: HashMap<u64, Entry<T>>,
    bytes: usize,
}

impl<T: Decoded> Cache<T> {
    pub fn new(memory: &Arc<dyn Memory>) -> Self {
        Self { memory: memory.clone(), entries: HashMap::default(), bytes: 0 }
    }

    /// The object that was at an address when the sample was taken. `decode` has to read whatever tells
    /// objects apart through the memory that it is given.
    pub fn get(
        &mut self,
        address: u64,
        clock: Clock,
        decode: impl FnOnce(&(dyn Memory + 'static)) -> Option<T>,
    ) -> Option<Rc<T>> {
        if let Some(entry) = self.entries.get_mut(&address) {
            if clock.sampled > entry.checked
                && entry.value.is_some()
                && entry.seen.is_unchanged(&*self.memory)
            {
                entry.checked = clock.present;
            }
            if clock.sampled <= entry.checked {
                return entry.value.clone().filter(|_| clock.sampled >= entry.since);
            }
        }
        let watch = Watch { memory: self.memory.clone(), seen: Mutex::default() };
        let value = decode(&watch).map(Rc::new);
        let seen = watch.seen.into_inner().ok()?;
        // It may have been freed while it was read.
        let value = value.filter(|_| seen.is_unchanged(&*self.memory));
        let mut since = Time::default();
        if let Some(old) = self.entries.get(&address) {
            let is_recent = old.value.is_some() && clock.sampled.since(old.checked) <= GRACE;
            if is_recent && self.memory.number(address, 0, 1).is_none() {
                // The process has ended.
                return old.value.clone().filter(|_| clock.sampled >= old.since);
            }
            since = if is_recent && old.value != value { clock.present } else { old.since };
        }
        if value.is_none() && T::DEPENDS_ON_SAMPLE {
            return None;
        }
        if self.bytes > MAX_BYTES {
            (self.entries, self.bytes) = Default::default();
        }
        self.bytes += ENTRY_BYTES + seen.bytes.len() + value.as_ref().map_or(0, |value| value.bytes());
        self.entries.insert(address, Entry { value: value.clone(), seen, since, checked: clock.present });
        value.filter(|_| clock.sampled >= since)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One byte, where 0 cannot be read.
    struct Byte(Mutex<u8>);

    impl Memory for Byte {
        fn gather(&self, _: &[(u64, usize)], buffer: &mut [u8]) -> usize {
            let byte = *self.0.lock().unwrap();
            buffer.fill(byte);
            if byte == 0 { 0 } else { buffer.len() }
        }
    }

    impl Decoded for u64 {}

    #[test]
    fn a_freed_object_never_names_its_successor() {
        let byte = Arc::new(Byte(Mutex::new(0)));
        let mut cache = Cache::new(&(byte.clone() as Arc<dyn Memory>));
        let mut at = |now: u8, sampled: u64, present: u64| {
            *byte.0.lock().unwrap() = now;
            let [sampled, present] = [sampled, present].map(|ms| Time(1000 * ms));
            cache.get(8, Clock { sampled, present }, |memory| memory.number(8, 0, 1)).map(|value| *value)
        };
        assert_eq!(at(1, 10, 100), Some(1));
        assert_eq!(at(2, 90, 200), Some(1), "it was seen after this sample");
        assert_eq!(at(2, 150, 200), None, "either could have run");
        assert_eq!(at(2, 190, 210), None);
        assert_eq!(at(2, 250, 300), Some(2));
        assert_eq!(at(3, 5000, 5100), Some(3), "the other was seen long ago");
        assert_eq!(at(0, 5200, 5300), Some(3), "the process has just ended");
        assert_eq!(at(0, 9000, 9100), None);
    }
}
