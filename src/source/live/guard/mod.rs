//! Compares what was measured with the kernel's own accounts, so that what is missing gets a notice.

mod counts;
mod idleness;
mod losses;
mod samples;
mod usage;

pub use counts::CountGuard;
pub use idleness::IdlenessGuard;
pub use losses::LossEstimator;
pub use samples::SampleGuard;
pub use usage::UsageReader;
