//! Counting. The counters are read on a timer, which gives exact totals.
//!
//! To split a total by thread, the kernel also writes a counter's value into the sample ring
//! whenever a thread leaves a CPU or exits, and on a clock for threads that do neither. The splitter
//! charges each difference to the thread that was running.

mod counter_set;
mod exits;
pub mod reader;
mod splitter;

pub use counter_set::CounterSet;
pub use splitter::ThreadSplitter;
