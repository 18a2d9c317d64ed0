//! From the addresses and stack copy of a sample to one interned stack, in two steps: walk, then
//! intern. The frames of a language's runtime are merged in between them.

mod frame_pointer;
mod goroutine;
mod intern;
mod joiner;
mod unchanged;
mod unwind;
mod walk;

pub use intern::{PreviousStack, intern, unknown};
pub use joiner::PreviousUnwind;
pub use unchanged::UnchangedFrames;
pub use walk::Walker;

use crate::model::{Address, Cut, MAX_FRAMES, Site};
use crate::runtime::MergedFrame;

/// Leaves room for the kernel's frames and two markers.
pub const MAX_MERGED_FRAMES: usize = MAX_FRAMES - 512;

/// A sample's frames, before they have ids.
#[derive(Clone, Default)]
pub struct WalkedStack {
    /// Both are innermost first, and they are never both empty.
    pub kernel: Vec<Site<Address>>,
    pub user: Vec<Site<Address>>,
    /// In a process with a runtime, these stand for the user frames.
    pub merged: Vec<MergedFrame>,
    /// Why outer frames are missing.
    pub cut: Option<Cut>,
    /// How many outer frames were taken from the thread's earlier stacks.
    pub joined: u16,
}
