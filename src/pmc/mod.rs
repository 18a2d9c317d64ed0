//! Events: what they are called, how the kernel is asked for them, and why it refuses.

mod names;
mod refusal;
mod spec;
mod sysfs;

pub use names::{WAITING as WAITING_EVENTS, aliases_of, generic_events};
pub use refusal::{Access, Reach, is_absent, is_denied, tracefs_failure};
pub use spec::{Modes, Selector, Spec, parse_list};
pub use sysfs::{Sysfs, parse_cpu_list};
