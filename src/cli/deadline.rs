//! How long a reader is waited for: without limit, until the user wants the run over.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct Deadline(Arc<Mutex<Times>>);

#[derive(Default)]
struct Times {
    /// When the run is to end, by `-l`, by `q` or by an order.
    limit: Option<Instant>,
    signalled: Option<Instant>,
}

#[derive(Clone, Copy)]
pub struct Wait {
    pub began: Instant,
    /// When the reader last took something, or had nothing to take.
    pub progressed: Instant,
}

impl Deadline {
    fn times(&self) -> MutexGuard<'_, Times> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn end_after(&self, length: Option<Duration>) {
        self.times().limit = length.and_then(|length| Instant::now().checked_add(length));
    }

    pub fn end_now(&self) {
        self.end_after(Some(Duration::ZERO));
    }

    /// Returns the time of the first signal.
    pub fn signal(&self) -> Instant {
        *self.times().signalled.get_or_insert_with(Instant::now)
    }

    pub fn signalled(&self) -> Option<Instant> {
        self.times().signalled
    }

    /// Past the limit, a reader is served for as long as it reads. After a signal, only briefly.
    pub fn ends(&self, wait: Wait, now: Instant) -> bool {
        let times = self.times();
        let is_over = |asked: Option<Instant>, since: Instant| {
            asked.is_some_and(|asked| now.saturating_duration_since(asked.max(since)) >= PATIENCE)
        };
        is_over(times.limit, wait.progressed) || is_over(times.signalled, wait.progressed.min(wait.began))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_reader_outlasts_the_limit_but_not_a_signal() {
        let (deadline, start) = (Deadline::default(), Instant::now());
        let late = start + Duration::from_secs(3600);
        let (stalled, slow) =
            (Wait { began: start, progressed: start }, Wait { began: start, progressed: late });
        let ended = || [stalled, slow].map(|wait| deadline.ends(wait, late));
        assert_eq!(ended(), [false, false]);
        deadline.end_after(Some(Duration::from_secs(7200)));
        assert_eq!(ended(), [false, false]);
        deadline.end_now();
        assert_eq!(ended(), [true, false]);
        deadline.signal();
        assert_eq!(ended(), [true, true]);
    }
}
