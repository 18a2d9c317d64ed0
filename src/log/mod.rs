//! Our log: the record stream in checksummed, compressed blocks. `docs/log-format.md` specifies it.

mod block;
mod codec;
mod outline;
mod reader;
mod wire;
mod writer;

pub use block::{SYNC, has_block};
pub use outline::Outline;
pub use reader::LogReader;
pub use writer::LogWriter;
