//! Where HotSpot keeps things, from the tables in which it describes its own structures.

use crate::model::HashMap;
use crate::runtime::{Memory, memory::number_in};
use std::ops::{Range, RangeInclusive};

pub const VERSIONS: RangeInclusive<u64> = 17..=25;
const MAX_ENTRIES: u64 = 4096;
const MAX_NAME_BYTES: usize = 96;
const MAX_HEAPS: u64 = 8;

/// What `libjvm.so` exports for each table: the table, the size of an entry, and the offsets in an entry.
pub const FIELD_EXPORTS: [&str; 7] = [
    "gHotSpotVMStructs",
    "gHotSpotVMStructEntryArrayStride",
    "gHotSpotVMStructEntryTypeNameOffset",
    "gHotSpotVMStructEntryFieldNameOffset",
    "gHotSpotVMStructEntryTypeStringOffset",
    "gHotSpotVMStructEntryOffsetOffset",
    "gHotSpotVMStructEntryAddressOffset",
];
pub const TYPE_EXPORTS: [&str; 4] = [
    "gHotSpotVMTypes",
    "gHotSpotVMTypeEntryArrayStride",
    "gHotSpotVMTypeEntryTypeNameOffset",
    "gHotSpotVMTypeEntrySizeOffset",
];

#[derive(Clone, Copy)]
pub struct Field {
    /// For a static field, its address.
    pub offset: u64,
    size: usize,
}

impl Field {
    pub fn read(self, memory: &(dyn Memory + 'static), object: u64) -> Option<u64> {
        memory.number(object, self.offset, self.size)
    }

    pub fn within(self, object: &[u8]) -> Option<u64> {
        number_in(object, self.offset, self.size)
    }

    pub fn signed_within(self, object: &[u8]) -> Option<i64> {
        let unused = 64 - 8 * self.size;
        Some((self.within(object)? as i64) << unused >> unused)
    }
}

pub struct Tables {
    /// By `Type::field`.
    fields: HashMap<String, Field>,
    sizes: HashMap<String, u64>,
}

pub struct Heap {
    pub range: Range<u64>,
    pub segment_map: u64,
    pub segment_bits: u32,
}

impl Tables {
    /// The addresses are those of the exports.
    pub fn read(memory: &(dyn Memory + 'static), fields: [u64; 7], types: [u64; 4]) -> Option<Self> {
        let text = |entry, offset| {
            String::from_utf8(memory.c_string(memory.pointer(entry, offset)?, MAX_NAME_BYTES)?).ok()
        };
        let entries = |table: u64, stride: u64, name| {
            let addresses = (0..MAX_ENTRIES).map(move |index| table.wrapping_add(index.wrapping_mul(stride)));
            addresses.map_while(move |entry| Some((entry, text(entry, name)?)))
        };
        let [table, stride, name, field, kind, offset, address] =
            fields.map(|at| memory.word(at, 0).unwrap_or(0));
        let fields = entries(table, stride, name).filter_map(|(entry, name)| {
            let size = match text(entry, kind).as_deref() {
                Some("bool") => 1,
                Some("u2" | "int16_t" | "uint16_t") => 2,
                Some("int" | "u4") => 4,
                _ => 8,
            };
            let offset = memory.pointer(entry, address).or_else(|| memory.word(entry, offset))?;
            Some((format!("{name}::{}", text(entry, field)?), Field { offset, size }))
        });
        let fields = HashMap::from_iter(fields);
        let [table, stride, name, size] = types.map(|at| memory.word(at, 0).unwrap_or(0));
        let sizes =
            entries(table, stride, name).filter_map(|(entry, name)| Some((name, memory.word(entry, size)?)));
        let sizes = HashMap::from_iter(sizes);
        (!fields.is_empty() && !sizes.is_empty()).then_some(Self { fields, sizes })
    }

    pub fn field(&self, name: &str) -> Option<Field> {
        self.fields.get(name).copied()
    }

    /// Until JDK 22, some fields of a compiled method were its base class's.
    pub fn of_compiled(&self, name: &str) -> Option<Field> {
        ["nmethod", "CompiledMethod", "CodeBlob"]
            .iter()
            .find_map(|class| self.field(&format!("{class}::{name}")))
    }

    pub fn size(&self, name: &str) -> Option<u64> {
        self.sizes.get(name).copied().filter(|&size| size <= 4096)
    }

    pub fn value(&self, memory: &(dyn Memory + 'static), object: u64, name: &str) -> Option<u64> {
        self.field(name)?.read(memory, object)
    }

    /// `None` until the machine has generated it.
    pub fn interpreter(&self, memory: &(dyn Memory + 'static)) -> Option<Range<u64>> {
        let queue = self.value(memory, 0, "AbstractInterpreter::_code")?;
        let start = self.value(memory, queue, "StubQueue::_stub_buffer")?;
        Some(start..start.checked_add(self.value(memory, queue, "StubQueue::_buffer_limit")?)?)
    }

    pub fn heaps(&self, memory: &(dyn Memory + 'static)) -> Option<Vec<Heap>> {
        let value = |object, name| self.value(memory, object, name);
        let array = value(0, "CodeCache::_heaps")?;
        let (count, data) =
            (value(array, "GrowableArrayBase::_len")?, value(array, "GrowableArray<int>::_data")?);
        let heap = |index| {
            let heap = memory.pointer(data, 8 * index)?;
            let [code, map] = ["CodeHeap::_memory", "CodeHeap::_segmap"]
                .map(|name| heap.checked_add(self.field(name)?.offset));
            Some(Heap {
                range: value(code?, "VirtualSpace::_low_boundary")?
                    ..value(code?, "VirtualSpace::_high_boundary")?,
                segment_map: value(map?, "VirtualSpace::_low_boundary")?,
                segment_bits: value(heap, "CodeHeap::_log2_segment_size").filter(|&bits| bits < 16)? as u32,
            })
        };
        (0..count.min(MAX_HEAPS)).map(heap).collect()
    }
}
