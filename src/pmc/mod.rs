//! Events: what they are called, how the kernel is asked for them, and why it refuses.

mod names;
mod negotiate;
mod parse;
mod refusal;
pub mod self_check;
mod spec;
mod sysfs;
pub mod vendor;

pub use names::{WAITING as WAITING_EVENTS, aliases_of, fold, generic_events, of_hiperf};
pub use negotiate::{Accepted, first_online};
pub use parse::parse_list;
pub use refusal::{Access, Reach, is_absent, is_denied, max_rate, tracefs_failure};
pub use spec::{Modes, Selector, SlotsRole, Spec};
pub use sysfs::{Pmu, Sysfs, parse_cpu_list};
