//! From the addresses and stack copy of a sample to one interned stack, in two steps: walk, then
//! intern. Frames from another origin, such as an interpreter's, are merged in between them.

mod intern;
mod joiner;
mod unchanged;
mod unwind;
mod walk;

pub use intern::{PreviousStack, intern, unknown};
pub use joiner::PreviousUnwind;
pub use unchanged::UnchangedFrames;
pub use walk::Walker;

use crate::model::{Address, Site};

/// A sample's frames, before they have ids.
#[derive(Clone, Default)]
pub struct WalkedStack {
    /// Both are innermost first, and they are never both empty.
    pub kernel: Vec<Site<Address>>,
    pub user: Vec<Site<Address>>,
    /// Whether outer frames are missing.
    pub is_cut: bool,
    /// How many outer frames were taken from the thread's earlier stacks.
    pub joined: u16,
}
