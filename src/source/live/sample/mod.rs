//! Sampling: draining the rings, and keeping only the records that were asked for.

mod filter;
pub mod sampler;

pub use filter::RecordFilter;

mod late_capture;
pub use late_capture::LateCapture;
