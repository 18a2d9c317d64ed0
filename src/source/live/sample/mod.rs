//! Sampling: draining the rings, and keeping only the records that were asked for.

mod filter;
pub mod sampler;
mod short_threads;

pub use filter::RecordFilter;
pub use short_threads::ShortThreadDetector;
