//! One binary: its identity, symbols, source lines and unwind rules; also the kernel and JIT code.
//!
//! Every file here is untrusted and may change at any time. None is mapped into memory, no size
//! in one is believed, and whatever cannot be read is simply unknown.

mod analysis;
mod archive;
mod binary;
mod bpf;
mod btf;
mod debug_file;
mod demangle;
mod disassemble;
mod dynamic;
mod elf;
mod exports;
mod fetch;
mod file;
mod file_pool;
mod go;
mod jit_dump;
mod jit_file;
mod jit_map;
mod kernel;
mod lines;
mod listing;
mod plt;
mod rule;
mod source;
mod symbols;
mod unwind_tables;

pub use analysis::{Analysis, Method};
pub use archive::Member;
pub use binary::{Binary, Symbol};
pub use bpf::{program as bpf_program, program_ids as bpf_program_ids};
pub use demangle::demangle;
pub use elf::Elf;
pub use fetch::{executable, fetchable};
pub use file::{Contents, Root, Stamp, changed, generation, open_regular};
pub use go::GoFrame;
pub use jit_dump::{CodeChange, CodeSource, DumpRecord, DumpedCode, JitDump};
pub use jit_file::{Growth, JitFile};
pub use jit_map::JitMap;
pub use kernel::{Kallsyms, KernelModule, kernel_build_id, kernel_modules};
pub use lines::Lines;
pub use listing::listing;
pub use rule::{Caller, LINK_REGISTER, Rule, Stack};
pub use unwind_tables::{Pending, UnwindTables};
