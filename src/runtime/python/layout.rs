//! Where one build of CPython keeps the fields that are read.

use super::offsets::{self, Row};
use crate::runtime::memory::number_in;

pub const OLDEST: u8 = 9;
pub const NEWEST: u8 = OLDEST + (size_of::<Row>() / 2) as u8 - 1;
/// Of the table of offsets with which `_PyRuntime` begins.
pub const TABLE_BYTES: u64 = 1024;
/// The BPF program reads a frame or a code object in one piece, of less than this.
const MAX_OBJECT_BYTES: u64 = 256;

#[derive(Clone, Debug)]
pub struct Layout {
    pub minor: u8,
    pub first_interpreter: u64,
    pub next_interpreter: u64,
    pub first_thread: u64,
    pub next_thread: u64,
    /// What `pthread_self` gives.
    pub thread_pointer: u64,
    pub thread_tid: Option<u64>,
    pub thread_frame: u64,
    /// If the thread points to a record on the stack, and that to the frame.
    pub cframe_frame: Option<u64>,
    pub frame_caller: u64,
    pub frame_code: u64,
    pub frame_position: u64,
    /// A byte. From `entry_mark` up, it marks an entry.
    pub frame_mark: u64,
    pub entry_mark: u64,
    pub code_name: u64,
    pub code_file: u64,
    pub code_first_line: u64,
    pub code_lines: u64,
    pub code_bytecode: u64,
    /// A free-threaded build has a copy of the bytecode for each thread.
    pub code_copies: Option<u64>,
    pub object_type: u64,
    pub object_size: u64,
    pub type_name: u64,
    pub bytes_data: u64,
    pub string_length: u64,
    pub string_state: u64,
    /// Where the state has the size of a character.
    pub string_kind_shift: u32,
    pub ascii_data: u64,
}

impl Layout {
    pub fn new(minor: u8, table: &[u8]) -> Option<Self> {
        let has_table = minor >= 13;
        let is_free_threaded = has_table && number_in(table.strip_prefix(b"xdebugpy")?, 8, 8)? != 0;
        let at = |row: Row| {
            let listed = u64::try_from(*row.get(usize::from(minor.checked_sub(OLDEST)?))?).ok()?;
            if has_table {
                number_in(table, listed, 8).filter(|&offset| offset < 1 << 20)
            } else {
                Some(listed)
            }
        };
        let layout = Self {
            minor,
            first_interpreter: at(offsets::FIRST_INTERPRETER)?,
            next_interpreter: at(offsets::NEXT_INTERPRETER)?,
            first_thread: at(offsets::FIRST_THREAD)?,
            next_thread: at(offsets::NEXT_THREAD)?,
            thread_pointer: at(offsets::THREAD_POINTER)?,
            thread_tid: at(offsets::THREAD_TID),
            thread_frame: at(offsets::THREAD_FRAME)?,
            cframe_frame: at(offsets::CFRAME_FRAME),
            frame_caller: at(offsets::FRAME_CALLER)?,
            frame_code: at(offsets::FRAME_CODE)?,
            frame_position: at(offsets::FRAME_POSITION)?,
            frame_mark: at(offsets::FRAME_MARK).unwrap_or(0),
            // Every frame; then those with `is_entry`; then the empty ones that the interpreter owns.
            entry_mark: match minor {
                ..=10 => 0,
                11 => 1,
                _ => 3,
            },
            code_name: at(offsets::CODE_NAME)?,
            code_file: at(offsets::CODE_FILE)?,
            code_first_line: at(offsets::CODE_FIRST_LINE)?,
            code_lines: at(offsets::CODE_LINES)?,
            code_bytecode: at(offsets::CODE_BYTECODE).unwrap_or(0),
            code_copies: at(offsets::CODE_COPIES).filter(|_| is_free_threaded),
            object_type: at(offsets::OBJECT_TYPE)?,
            object_size: at(offsets::OBJECT_SIZE)?,
            type_name: at(offsets::TYPE_NAME)?,
            bytes_data: at(offsets::BYTES_DATA)?,
            string_length: at(offsets::STRING_LENGTH)?,
            string_state: at(offsets::STRING_STATE)?,
            string_kind_shift: if is_free_threaded && minor >= 14 { 8 } else { 2 },
            ascii_data: at(offsets::ASCII_DATA)?,
        };
        (layout.frame_bytes().max(layout.code_bytes()) < MAX_OBJECT_BYTES).then_some(layout)
    }

    pub fn frame_bytes(&self) -> u64 {
        (self.frame_caller.max(self.frame_code).max(self.frame_position) + 8).max(self.frame_mark + 1)
    }

    pub fn code_bytes(&self) -> u64 {
        self.code_name.max(self.code_file).max(self.code_first_line).max(self.code_lines) + 8
    }

    pub fn wide_data(&self) -> u64 {
        self.ascii_data + if self.minor >= 12 { 16 } else { 24 }
    }
}
