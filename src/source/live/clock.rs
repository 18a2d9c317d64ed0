//! The kernel's clocks, in nanoseconds.

use crate::model::Nanos;
use rustix::time::{ClockId, clock_gettime};

fn read(clock: ClockId) -> Nanos {
    let time = clock_gettime(clock);
    Nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// By the clock that the kernel stamps our records with.
pub fn now() -> Nanos {
    read(ClockId::Monotonic)
}

/// That of the calling thread.
pub fn own_cpu_time() -> Nanos {
    read(ClockId::ThreadCPUTime)
}
