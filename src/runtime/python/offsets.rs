//! Made by `make_offsets.py` from CPython's headers (PSF-2.0), for 64-bit builds.

/// A field's offset in each series from 3.9, or -1. From 3.13 on, it is the place of that offset in the
/// build's own table.
pub type Row = [i16; 7];

pub const FIRST_INTERPRETER: Row = [32, 32, 40, 40, 40, 40, 40];
pub const NEXT_INTERPRETER: Row = [0, 0, 0, 0, 64, 64, 64];
pub const FIRST_THREAD: Row = [8, 8, 16, 72, 72, 72, 72];
pub const NEXT_THREAD: Row = [8, 8, 8, 8, 168, 192, 192];
pub const THREAD_POINTER: Row = [176, 176, 152, 136, 192, 216, 240];
pub const THREAD_TID: Row = [-1, -1, 160, 144, 200, 224, 248];
pub const THREAD_FRAME: Row = [24, 24, 56, 56, 184, 208, 208];
pub const CFRAME_FRAME: Row = [-1, -1, 8, 0, -1, -1, -1];
pub const FRAME_CALLER: Row = [24, 24, 48, 8, 232, 256, 320];
pub const FRAME_CODE: Row = [32, 32, 32, 0, 240, 264, 328];
pub const FRAME_POSITION: Row = [104, 96, 56, 56, 248, 272, 336];
pub const FRAME_MARK: Row = [-1, -1, 68, 70, 264, 288, 352];
pub const CODE_NAME: Row = [112, 112, 128, 128, 296, 336, 400];
pub const CODE_FILE: Row = [104, 104, 112, 112, 280, 320, 384];
pub const CODE_FIRST_LINE: Row = [40, 40, 72, 68, 312, 352, 416];
pub const CODE_LINES: Row = [120, 120, 136, 136, 304, 344, 408];
pub const CODE_BYTECODE: Row = [-1, -1, 184, 192, 344, 384, 448];
pub const CODE_COPIES: Row = [-1, -1, -1, -1, -1, 392, 456];
pub const OBJECT_TYPE: Row = [8, 8, 8, 8, 360, 408, 472];
pub const OBJECT_SIZE: Row = [16, 16, 16, 16, 520, 600, 696];
pub const TYPE_NAME: Row = [24, 24, 24, 24, 376, 424, 488];
pub const BYTES_DATA: Row = [32, 32, 32, 32, 528, 608, 704];
pub const STRING_LENGTH: Row = [16, 16, 16, 16, 552, 632, 728];
pub const STRING_STATE: Row = [32, 32, 32, 32, 544, 624, 720];
pub const ASCII_DATA: Row = [48, 48, 48, 40, 560, 640, 736];
