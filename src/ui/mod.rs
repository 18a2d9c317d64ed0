//! The screen. [`State::update`] and [`draw`] use no clock, lock or I/O: the state says what it
//! wants to see as a query, is drawn with the answer, and hands back effects for others to carry out.

mod change;
mod clock;
mod draw;
mod format;
mod header;
mod help;
mod keys;
mod navigate;
mod notices;
mod page;
mod spikes;
mod state;
mod style;
mod timeline;
mod update;
mod views;
mod waits;

pub use draw::{draw, plain_frame};
pub use keys::BINDINGS;
pub use state::{Health, Run, Settings, State};
pub use update::{Effect, Input};
