//! The vocabulary that every other module speaks.
//!
//! Sources produce [`Raw`] records. The resolver turns them into [`Record`]s through an
//! [`Emitter`], and each consumer takes those into a [`Catalog`] of its own.

mod address;
mod capture;
mod catalog;
mod cgroup;
mod code;
mod copier;
mod cut;
mod details;
mod emitter;
mod event;
mod gaps;
mod ids;
mod notice;
mod per_segment;
mod raw;
mod record;
mod renumber;
mod tables;
mod target;
mod text;
mod thread_state;

pub use address::*;
pub use capture::*;
pub use catalog::{About, Catalog};
pub use cgroup::{CgroupPattern, Cgroups, container_id_of, container_of, pod_of, unit_of};
pub use code::*;
pub use copier::{Copier, Copies};
pub use cut::Cut;
pub use details::{Details, Resident};
pub use emitter::Emitter;
pub use event::*;
pub use gaps::Gaps;
pub use ids::*;
pub use notice::{Notice, NoticeKind, NoticeList};
pub use per_segment::PerSegment;
pub use raw::*;
pub use record::*;
pub use tables::{Table, Tables, map_bytes};
pub use target::Target;
pub use text::Text;
pub use thread_state::{EndedWaits, Reason, StateKind, ThreadState, WAIT_WINDOW};

pub type HashMap<K, V> = foldhash::HashMap<K, V>;
pub type HashSet<K> = foldhash::HashSet<K>;
