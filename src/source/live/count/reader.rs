//! The thread that reads the counters on time, however busy the rest of the pipeline is.

use super::CounterSet;
use crate::model::{Nanos, Time};
use crate::source::live::perf::{Batch, Content, Item, Moment, Report};
use crate::source::live::{clock::now, request::Request};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use std::{io, thread, time::Duration};

const TICK: u64 = 100_000_000;
/// An exited thread's account must be settled while its name is still known.
const SETTLE_INTERVAL: u64 = 250_000_000;
const LONGEST_STEP: u64 = 1_000_000_000;
/// A reading stamped at the very end of an interval would fall in the next.
const JUST_BEFORE: u64 = 1000;
const BATCHES_IN_FLIGHT: usize = 256;

/// When readings are due, in nanoseconds since the start: at the end of each interval, and at least
/// every second, so that a log can be replayed by the second.
#[derive(Clone, Copy)]
pub struct Schedule {
    interval: u64,
    /// Until this time, at every tick too.
    eager_until: u64,
    end: u64,
    settles: bool,
}

impl Schedule {
    pub fn new(request: &Request, settles: bool) -> Self {
        let nanos = |time: Duration| Nanos::from(Time::from(time)).0;
        let interval = request.counting.interval.map_or(LONGEST_STEP, nanos).max(JUST_BEFORE);
        let eager_until = if request.counting.is_watched { interval } else { 0 };
        Self { interval, eager_until, end: request.duration.map_or(u64::MAX, nanos), settles }
    }

    /// The last time that was due by `time`, and the next.
    fn around(&self, time: u64) -> (u64, u64) {
        let (start, steps) = (time - time % self.interval, self.interval.div_ceil(LONGEST_STEP));
        let length = if time < self.eager_until { TICK } else { self.interval.div_ceil(steps) };
        let last = time - (time - start) % length;
        (last, (last + length).min(start + self.interval))
    }
}

/// The thread ends, after a last reading, when it is sent the time at which the counters stopped.
pub fn spawn(
    counters: CounterSet,
    schedule: Schedule,
    origin: Nanos,
) -> io::Result<(Receiver<Batch>, Sender<Nanos>)> {
    let (batches, receiver) = crossbeam_channel::bounded(BATCHES_IN_FLIGHT);
    let (stop, stopped) = crossbeam_channel::bounded::<Nanos>(1);
    let run = move || {
        let item = |time, moment| Item {
            nanos: origin + Nanos(time),
            content: Content::Count(Report::Totals(moment, counters.read())),
        };
        // What is due at the end of the run is left to the last reading.
        let latest = schedule.end.saturating_sub(JUST_BEFORE);
        let (mut due, mut read_at, mut emitted_to) = (schedule.around(0).1, 0, 0);
        loop {
            let time = (now() - origin).0;
            let wake = (time - time % TICK + TICK).min(if due > latest { u64::MAX } else { due });
            match stopped.recv_timeout(Duration::from_nanos(wake.saturating_sub(time))) {
                Err(RecvTimeoutError::Timeout) => {}
                stopped_at => {
                    let time = (stopped_at.unwrap_or_else(|_| now()) - origin).0;
                    let items = vec![item(time.min(latest).max(emitted_to), Moment::Last)];
                    _ = batches.send(Batch { items, drained_to: Nanos::MAX });
                    return;
                }
            }
            let (time, mut items) = ((now() - origin).0.min(latest), Vec::new());
            if time >= due {
                let last;
                ((last, due), read_at) = (schedule.around(time), time);
                items.push(item(last - JUST_BEFORE, Moment::Due));
            }
            emitted_to = time.min(due - JUST_BEFORE);
            if schedule.settles && time >= read_at + SETTLE_INTERVAL {
                read_at = time;
                items.push(item(emitted_to, Moment::Between));
            }
            if batches.send(Batch { items, drained_to: origin + Nanos(emitted_to) }).is_err() {
                return;
            }
        }
    };
    thread::Builder::new().name("counters".to_owned()).spawn(run)?;
    Ok((receiver, stop))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readings_are_due_at_each_intervals_end_and_at_most_a_second_apart() {
        let millis = |interval: u64, eager: u64| {
            let [interval, eager_until] = [interval, eager].map(|millis| millis * 1_000_000);
            let schedule = Schedule { interval, eager_until, end: u64::MAX, settles: false };
            let due = std::iter::successors(Some(0), |&time| Some(schedule.around(time).1));
            due.skip(1).take(5).map(|time| time / 1_000_000).collect::<Vec<_>>()
        };
        assert_eq!(millis(300, 0), [300, 600, 900, 1200, 1500]);
        assert_eq!(millis(2500, 0), [833, 1666, 2500, 3333, 4166]);
        assert_eq!(millis(250, 250), [100, 200, 250, 500, 750]);
    }
}
