//! A code object: its name, its file and its lines.

use super::{IMAGE, capture::Interpreter, lines::line_at};
use crate::model::{CapturedFrame, HashMap, Text};
use crate::runtime::frame::{RuntimeFrame, SourceFunction};
use std::rc::Rc;

const MAX_CHARACTERS: u64 = 4096;
const MAX_LINE_TABLE_BYTES: u64 = 1 << 20;
const MAX_COPIES: u64 = 4096;

pub struct Code {
    function: Rc<SourceFunction>,
    line_table: Vec<u8>,
    /// Where its bytecode starts, and each thread's copy that has been met.
    bytecodes: Vec<u64>,
    bytecode_bytes: u64,
    by_position: HashMap<u64, Rc<RuntimeFrame>>,
}

fn string(Interpreter { memory, layout, .. }: &Interpreter, address: u64) -> Option<Text> {
    let state = memory.number(address, layout.string_state, 4)? >> layout.string_kind_shift;
    let (width, is_compact, is_ascii) = (state as usize & 7, state & 8 != 0, state & 16 != 0);
    (is_compact && matches!(width, 1 | 2 | 4)).then_some(())?;
    let length = memory.word(address, layout.string_length).filter(|&length| length <= MAX_CHARACTERS)?;
    let data = address.checked_add(if is_ascii { layout.ascii_data } else { layout.wide_data() })?;
    let bytes = memory.bytes(data, length as usize * width)?;
    let character =
        |unit: &[u8]| char::from_u32(unit.iter().rfold(0, |code, &byte| code << 8 | u32::from(byte)));
    Some(
        String::from_iter(
            bytes.chunks(width).map(|unit| character(unit).unwrap_or(char::REPLACEMENT_CHARACTER)),
        )
        .into(),
    )
}

impl Code {
    /// `None` if the object is no longer the one that was captured.
    pub fn read(interpreter: &Interpreter, frame: &CapturedFrame) -> Option<Self> {
        let (Interpreter { memory, layout, .. }, code) = (interpreter, frame.code);
        let type_name = memory.pointer(memory.pointer(code, layout.object_type)?, layout.type_name)?;
        (memory.c_string(type_name, 4)? == b"code").then_some(())?;
        let function = SourceFunction {
            name: string(interpreter, memory.pointer(code, layout.code_name)?)?,
            file: Some(string(interpreter, memory.pointer(code, layout.code_file)?)?),
            first_line: memory.number(code, layout.code_first_line, 4)? as u32,
        };
        let line_table = memory.pointer(code, layout.code_lines).and_then(|table| {
            let size = memory.word(table, layout.object_size).filter(|&size| size <= MAX_LINE_TABLE_BYTES)?;
            memory.bytes(table.checked_add(layout.bytes_data)?, size as usize)
        });
        let bytecode_bytes = memory.word(code, layout.object_size)?.saturating_mul(2);
        (interpreter.fingerprints([code].into_iter()) == [frame.fingerprint]).then(|| Self {
            function: function.into(),
            line_table: line_table.unwrap_or_default(),
            bytecodes: vec![code.wrapping_add(layout.code_bytecode)],
            bytecode_bytes,
            by_position: HashMap::default(),
        })
    }

    /// CPython's own glue under an `__init__`, which its tracebacks leave out too.
    pub fn is_glue(&self) -> bool {
        &*self.function.name == "__init__" && self.function.file.as_deref() == Some("__init__")
    }

    pub fn bytes(&self) -> usize {
        256 + self.line_table.len()
            + self.function.name.len()
            + self.function.file.as_ref().map_or(0, |file| file.len())
    }

    /// In bytes. `None` before the first instruction.
    fn offset(
        &mut self,
        Interpreter { memory, layout, .. }: &Interpreter,
        frame: &CapturedFrame,
    ) -> Option<u64> {
        if layout.minor <= 10 {
            let last = u64::try_from(frame.position as i32).ok()?;
            return Some(if layout.minor == 9 { last } else { 2 * last });
        }
        let within = |starts: &[u64]| {
            starts
                .iter()
                .map(|&start| frame.position.wrapping_sub(start))
                .find(|&offset| offset < self.bytecode_bytes)
        };
        within(&self.bytecodes).or_else(|| {
            let copies = memory.pointer(frame.code, layout.code_copies?)?;
            let bytes =
                memory.bytes(copies.checked_add(8)?, 8 * memory.word(copies, 0)?.min(MAX_COPIES) as usize)?;
            self.bytecodes = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
            within(&self.bytecodes)
        })
    }

    /// And whether it is new.
    pub fn frame(&mut self, interpreter: &Interpreter, frame: &CapturedFrame) -> (Rc<RuntimeFrame>, bool) {
        let (offset, known) = (self.offset(interpreter, frame), self.by_position.len());
        let frame = self.by_position.entry(offset.unwrap_or(u64::MAX)).or_insert_with(|| {
            let first = self.function.first_line;
            let line =
                offset.and_then(|offset| line_at(interpreter.layout.minor, &self.line_table, first, offset));
            RuntimeFrame::new(IMAGE, vec![(self.function.clone(), line.unwrap_or(first))])
        });
        (frame.clone(), self.by_position.len() > known)
    }
}
