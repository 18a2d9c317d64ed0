//! V8's objects. Any pointer may be stale, so an object's type is checked before its fields are used.

use super::layout::Layout;
use crate::runtime::Memory;

const MAP_TYPE: u64 = 12;
const ARRAY_DATA: u64 = 16;
const MAX_ARRAY_BYTES: u64 = 1 << 20;
const FIRST_NON_STRING: u16 = 128;
const MAX_STRING_PARTS: usize = 256;

/// The address of an object, without its tag.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Object(pub u64);

impl Object {
    /// `None` for a small integer. A weak reference has one more bit.
    pub fn of(word: u64) -> Option<Self> {
        (word & 5 == 1 && word >> 56 == 0).then_some(Self(word & !7))
    }
}

pub fn small_integer(word: u64) -> Option<i32> {
    (word as u32 == 0).then_some((word >> 32) as i32)
}

#[derive(Clone, Copy)]
pub struct Heap<'a> {
    pub memory: &'a (dyn Memory + 'static),
    pub layout: &'a Layout,
}

impl Heap<'_> {
    pub fn field(self, object: Object, offset: u64) -> Option<Object> {
        Object::of(self.memory.word(object.0, offset)?)
    }

    pub fn integer(self, object: Object, offset: u64) -> Option<i32> {
        small_integer(self.memory.word(object.0, offset)?)
    }

    pub fn kind(self, object: Object) -> Option<u16> {
        Some(self.memory.number(self.field(object, 0)?.0, MAP_TYPE, 2)? as u16)
    }

    pub fn is(self, object: Object, kind: u16) -> bool {
        self.kind(object) == Some(kind)
    }

    pub fn is_string(self, object: Object) -> bool {
        self.kind(object).is_some_and(|kind| kind < FIRST_NON_STRING)
    }

    /// The first of an object's first fields that has a type. Their order differs between versions.
    pub fn find(self, object: Object, fields: u64, kind: u16) -> Option<Object> {
        (1..=fields).filter_map(|index| self.field(object, 8 * index)).find(|&field| self.is(field, kind))
    }

    pub fn element(self, array: Object, index: u64) -> Option<Object> {
        (index < u64::try_from(self.integer(array, 8)?).ok()?).then_some(())?;
        self.field(array, ARRAY_DATA + 8 * index)
    }

    pub fn byte_array(self, array: Object) -> Option<Vec<u8>> {
        self.layout.types.byte_arrays.contains(&Some(self.kind(array)?)).then_some(())?;
        let size = u64::try_from(self.integer(array, 8)?).ok().filter(|&size| size <= MAX_ARRAY_BYTES)?;
        self.memory.bytes(array.0 + ARRAY_DATA, size as usize)
    }

    /// In UTF-16. A string may be made of others, or lie outside the heap.
    pub fn units(self, string: Object, most: u64) -> Option<Vec<u16>> {
        let length = |string: Object| self.memory.number(string.0, 12, 4);
        let (mut units, mut parts) =
            (Vec::new(), vec![(string, 0u64, length(string).filter(|&length| length <= most)?)]);
        for _ in 0..MAX_STRING_PARTS {
            let Some((part, start, end)) = parts.pop() else { return Some(units) };
            let kind = self.kind(part).filter(|&kind| kind < FIRST_NON_STRING)?;
            let (width, is_uncached) = (if kind & 8 == 0 { 2 } else { 1 }, kind & 16 != 0);
            let data = match kind & 7 {
                0 => part.0 + 16,
                2 if !is_uncached => self.memory.pointer(part.0, 24)?,
                1 => {
                    let (first, second) = (self.field(part, 16)?, self.field(part, 24)?);
                    let middle = length(first)?;
                    let halves = [
                        (second, start.saturating_sub(middle), end.saturating_sub(middle)),
                        (first, start, end.min(middle)),
                    ];
                    parts.extend(halves.into_iter().filter(|(_, start, end)| start < end));
                    continue;
                }
                slice @ (3 | 5) => {
                    let offset = if slice == 3 { u64::try_from(self.integer(part, 24)?).ok()? } else { 0 };
                    parts.push((self.field(part, 16)?, start + offset, end + offset));
                    continue;
                }
                _ => return None,
            };
            let bytes =
                self.memory.bytes(data.checked_add(start * width)?, ((end - start) * width) as usize)?;
            units.extend(
                bytes
                    .chunks(width as usize)
                    .map(|unit| u16::from_le_bytes([unit[0], *unit.get(1).unwrap_or(&0)])),
            );
        }
        None
    }

    pub fn text(self, string: Object) -> Option<String> {
        Some(String::from_utf16_lossy(&self.units(string, 4096)?))
    }
}
