//! Waiting time. The kernel's records of switches give each thread's times exactly. The stacks of blocked
//! threads are sampled from outside, without stopping them.

mod account;
mod cpu_limit;
mod probe;
mod reason;
mod running_time;
mod threads;
mod watcher;

pub use running_time::RunningTime;
pub use watcher::spawn;
