//! The generated code at an address: a compiled method with the methods inlined there, or a stub.

use super::layout::{Field, Heap, Tables};
use super::stream::Stream;
use crate::runtime::{Memory, memory::number_in};
use std::ops::Range;

const FREE_SEGMENT: u64 = 0xff;
const MAX_HOPS: usize = 1024;
const MAX_DESCRIPTOR_BYTES: u64 = 1 << 20;
const MAX_INLINED: usize = 64;

/// A field that is an address in some versions, and an offset from the blob in others.
#[derive(Clone, Copy)]
enum Place {
    Address(Field),
    Offset(Field),
    /// An offset from another place.
    Beyond(Field, Field),
    BeyondOffset(Field, Field),
}

impl Place {
    fn find(self, blob: u64, header: &[u8]) -> Option<u64> {
        let (base, offset) = match self {
            Self::Address(field) => return field.within(header),
            Self::Offset(field) => (blob, field),
            Self::Beyond(base, field) => (base.within(header)?, field),
            Self::BeyondOffset(base, field) => (blob.checked_add(base.within(header)?)?, field),
        };
        base.checked_add(offset.within(header)?)
    }
}

#[derive(PartialEq)]
pub struct Blob {
    pub range: Range<u64>,
    /// With the return address. 0 if it has no fixed size.
    pub frame_bytes: u64,
    pub compiled: Option<Compiled>,
}

#[derive(PartialEq)]
pub struct Compiled {
    id: u64,
    pub method: u64,
    code: u64,
    pub entry: u64,
    pub frame_complete: u64,
    /// From here on there are only trampolines and handlers.
    pub stubs: u64,
    /// A frame that was deoptimised returns to one of these, and has its true address at `original_slot`.
    pub deopt_handlers: [u64; 2],
    pub original_slot: u64,
    descriptors: Range<u64>,
    scopes: u64,
    metadata: u64,
}

pub struct CodeCache {
    heaps: Vec<Heap>,
    block_bytes: u64,
    header_bytes: u64,
    descriptor_bytes: usize,
    is_used: Field,
    name: Field,
    size: Field,
    frame_words: Field,
    frame_complete: Field,
    compile_id: Field,
    method: Field,
    original_slot: Field,
    code: Place,
    entry: Place,
    stubs: Place,
    deopt_handlers: [Place; 2],
    descriptors: [Place; 2],
    scopes: Place,
    metadata: Place,
    descriptor_offset: u64,
    descriptor_scope: u64,
}

impl CodeCache {
    pub fn new(tables: &Tables, heaps: Vec<Heap>) -> Option<Self> {
        use Place::*;
        let field = |name: &str| tables.of_compiled(name);
        let either = |address, offset| field(address).map(Address).or(field(offset).map(Offset));
        // JDK 23 moved the debug information out of the blob, and JDK 25 the metadata.
        let (descriptors, scopes, metadata) = match field("_immutable_data") {
            None => (
                [Offset(field("_scopes_pcs_offset")?), Offset(field("_dependencies_offset")?)],
                Address(field("_scopes_data_begin")?),
                Offset(field("_metadata_offset")?),
            ),
            Some(data) => {
                let scopes = Beyond(data, field("_scopes_data_offset")?);
                let metadata = match field("_mutable_data") {
                    Some(data) => Beyond(data, field("_relocation_size")?),
                    None => BeyondOffset(field("_data_offset")?, field("_metadata_offset")?),
                };
                ([Beyond(data, field("_scopes_pcs_offset")?), scopes], scopes, metadata)
            }
        };
        Some(Self {
            heaps,
            block_bytes: tables.size("HeapBlock")?,
            header_bytes: tables.size("nmethod")?,
            descriptor_bytes: tables.size("PcDesc").filter(|&size| size > 0)? as usize,
            is_used: tables.field("HeapBlock::Header::_used")?,
            name: field("_name")?,
            size: field("_size")?,
            frame_words: field("_frame_size")?,
            frame_complete: field("_frame_complete_offset")?,
            compile_id: field("_compile_id")?,
            method: field("_method")?,
            original_slot: field("_orig_pc_offset")?,
            code: either("_code_begin", "_code_offset")?,
            entry: (field("_verified_entry_point").map(Address))
                .or_else(|| Some(BeyondOffset(field("_code_offset")?, field("_verified_entry_offset")?)))?,
            stubs: Offset(field("_stub_offset")?),
            deopt_handlers: [
                either("_deopt_handler_begin", "_deopt_handler_offset")?,
                either("_deopt_mh_handler_begin", "_deopt_mh_handler_offset")?,
            ],
            descriptors,
            scopes,
            metadata,
            descriptor_offset: tables.field("PcDesc::_pc_offset")?.offset,
            descriptor_scope: tables.field("PcDesc::_scope_decode_offset")?.offset,
        })
    }

    pub fn contains(&self, address: u64) -> bool {
        self.heaps.iter().any(|heap| heap.range.contains(&address))
    }

    /// Each byte of the segment map says how far to go back towards the start of its block.
    pub fn block(&self, memory: &(dyn Memory + 'static), address: u64) -> Option<u64> {
        let heap = self.heaps.iter().find(|heap| heap.range.contains(&address))?;
        let mut segment = (address - heap.range.start) >> heap.segment_bits;
        for _ in 0..MAX_HOPS {
            match memory.number(heap.segment_map, segment, 1)? {
                0 => return Some(heap.range.start + (segment << heap.segment_bits)),
                FREE_SEGMENT => break,
                back => segment = segment.checked_sub(back)?,
            }
        }
        None
    }

    /// What tells this blob from a later one is read through `watched`.
    pub fn blob(
        &self,
        memory: &(dyn Memory + 'static),
        watched: &(dyn Memory + 'static),
        block: u64,
    ) -> Option<Blob> {
        let blob = block.checked_add(self.block_bytes)?;
        (self.is_used.read(watched, block)? == 1).then_some(())?;
        let range = blob..blob.checked_add(self.size.read(watched, blob)?)?;
        let name = memory.c_string(self.name.read(watched, blob)?, 16);
        let is_compiled = matches!(name.as_deref(), Some(b"nmethod" | b"native nmethod"));

        let header = memory.bytes_up_to(blob, self.header_bytes as usize);
        let frame_bytes =
            u64::try_from(self.frame_words.signed_within(&header)?).unwrap_or(0).checked_mul(8)?;
        let compiled = if is_compiled {
            Some(self.compiled(self.compile_id.read(watched, blob)?, blob, &header)?)
        } else {
            None
        };
        Some(Blob { range, frame_bytes, compiled })
    }

    fn compiled(&self, id: u64, blob: u64, header: &[u8]) -> Option<Compiled> {
        let find = |place: Place| place.find(blob, header);
        let code = find(self.code)?;
        Some(Compiled {
            id,
            method: self.method.within(header)?,
            code,
            entry: find(self.entry)?,
            frame_complete: code.checked_add_signed(self.frame_complete.signed_within(header)?)?,
            stubs: find(self.stubs)?,
            deopt_handlers: self.deopt_handlers.map(|handler| find(handler).unwrap_or(0)),
            original_slot: self.original_slot.within(header)?,
            descriptors: find(self.descriptors[0])?..find(self.descriptors[1])?,
            scopes: find(self.scopes)?,
            metadata: find(self.metadata)?,
        })
    }

    /// The methods at the first described address from this one on, innermost first, each with its
    /// bytecode index.
    pub fn scopes(
        &self,
        memory: &(dyn Memory + 'static),
        compiled: &Compiled,
        address: u64,
        excludes_zero: bool,
    ) -> Option<Vec<(u64, u32)>> {
        let Range { start, end } = compiled.descriptors;
        let descriptors = memory
            .bytes(start, end.checked_sub(start).filter(|&size| size <= MAX_DESCRIPTOR_BYTES)? as usize)?;
        let offset = i32::try_from(address.checked_sub(compiled.code)?).ok()?;
        let mut next = descriptors.chunks_exact(self.descriptor_bytes).find_map(|descriptor| {
            (number_in(descriptor, self.descriptor_offset, 4)? as i32 >= offset).then_some(())?;
            number_in(descriptor, self.descriptor_scope, 4).filter(|&scope| scope != 0)
        })?;
        let mut scopes = Vec::new();
        while next != 0 && scopes.len() < MAX_INLINED {
            let mut stream =
                Stream { bytes: &memory.bytes_up_to(compiled.scopes.checked_add(next)?, 15), excludes_zero };
            next = stream.number()?.into();
            let method =
                memory.pointer(compiled.metadata, 8 * u64::from(stream.number()?.checked_sub(1)?))?;
            // The entry to a method is one before its first bytecode.
            scopes.push((method, stream.number()?.saturating_sub(1)));
        }
        (scopes.last()?.0 == compiled.method).then_some(scopes)
    }
}
