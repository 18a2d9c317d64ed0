//! Sampled events that take turns on the hardware. A sample's period covers only its event's turns,
//! so it is scaled up by how long the event was wanted.

use perf_event::{Counter, CounterData};
use std::time::Duration;

/// Two counters are never read at the same moment. A turn lasts a millisecond or more.
const LEAST_WAIT: Duration = Duration::from_micros(500);

#[derive(Default)]
pub struct Turns {
    /// To the kernel, a thread's event on one CPU is enabled while the thread runs on any. This one
    /// needs no hardware, so its running time is the time for which the event was wanted.
    pub reference: Option<Counter>,
    waited: Duration,
    running: Duration,
    /// What scaling has added to the periods.
    pub added: u64,
}

impl Turns {
    pub fn new(reference: Option<Counter>) -> Self {
        Self { reference, ..Self::default() }
    }

    /// For the periods since the last call, if the event had to wait in that time.
    pub fn factor(&mut self, event: &mut Counter) -> Option<f64> {
        // Read first, so that reading alone never makes the event seem to lag it.
        let reference = self.reference.as_mut().map(Counter::read_full).transpose().ok()?;
        let own = event.read_full().ok()?;
        // Before Linux 6.2, software events keep their own time, which gains at every switch.
        let of_reference = |reference: &CounterData| {
            let gain = reference.time_enabled()?.saturating_sub(own.time_enabled()?);
            Some(reference.time_running()?.saturating_sub(gain))
        };
        let wanted = reference.as_ref().map_or(own.time_enabled(), of_reference)?;
        self.advance(wanted, own.time_running()?)
    }

    fn advance(&mut self, wanted: Duration, running: Duration) -> Option<f64> {
        let ran = running.saturating_sub(std::mem::replace(&mut self.running, running));
        // A late reading of the event has more time than the reference, which the next one makes up for.
        let waited = wanted.saturating_sub(running).saturating_sub(self.waited);
        self.waited += waited;
        (waited >= LEAST_WAIT).then(|| if ran.is_zero() { 1.0 } else { 1.0 + waited.div_duration_f64(ran) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stretch_has_its_own_factor_and_a_slow_reading_is_no_wait() {
        let mut turns = Turns::default();
        let readings = [(100, 100), (200, 230), (300, 300), (400, 325), (500, 425), (600, 425)];
        let factors = readings.map(|(wanted, running)| {
            turns.advance(Duration::from_millis(wanted), Duration::from_millis(running))
        });
        assert_eq!(factors, [None, None, None, Some(4.0), None, Some(1.0)]);
    }
}
