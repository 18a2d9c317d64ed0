//! Waiting time. The kernel's records of switches give each thread's times exactly. The stacks of blocked
//! threads are sampled from outside, without stopping them. Where the BPF program can sample the waits that
//! end, only those that go on are looked at.

mod account;
mod cpu_limit;
mod probe;
mod reason;
mod records;
mod running_time;
mod short_waits;
mod threads;
mod watcher;

pub use running_time::RunningTime;
pub use watcher::spawn;
