//! Where raw records come from. Each source hands them over in order of time.

mod bytes;
mod hwpmc;
pub mod live;
mod order;
mod perf_data;
pub mod perf_record;
mod throttle;
mod timeline;
mod tprof;
mod window;

pub use hwpmc::Hwpmc;
pub use perf_data::PerfData;
pub use tprof::{Tprof, TprofLayout};
pub use window::{Window, unnamed_file};

use crate::failure::Result;
use crate::model::Raw;

pub trait Source {
    /// Appends the next records, and says whether more may follow.
    fn read(&mut self, out: &mut Vec<Raw>) -> Result<bool>;

    /// Whether the records come as they happen, so that none should be held back for long.
    fn is_live(&self) -> bool;
}
