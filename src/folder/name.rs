//! The name of a daemon's log. It says enough to place the log in time without opening it.

use crate::model::Time;
use jiff::{Timestamp, civil::DateTime, tz::Offset};
use std::fmt;

/// Times in a name are whole milliseconds.
pub const STEP_MICROS: u64 = 1000;
const DATE: &str = "%Y%m%dT%H%M%S%.3f";
/// A thousand years. It keeps the sums of forged names from overflowing.
const MAX_POSITION_MILLIS: u64 = 1 << 45;

/// The order is that of writing, whatever the clock did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogName {
    /// How much the folder had recorded before this log. The next log's thus gives this one's length.
    pub position: Time,
    /// Counts the starts of the daemon.
    pub run: u32,
    /// Microseconds since the Unix epoch, by the clock as it then was.
    pub began: u64,
}

impl LogName {
    /// Only what `Display` gives, to the letter, since a file of such a name may be deleted.
    pub fn parse(text: &str) -> Option<Self> {
        let (date, rest) = text.strip_prefix("pmctop-")?.strip_suffix(".log")?.split_once("Z-")?;
        let (run, position) = rest.split_once('-')?;
        let began = Offset::UTC.to_timestamp(DateTime::strptime(DATE, date).ok()?).ok()?;
        let millis: u64 = position.parse().ok().filter(|&millis| millis < MAX_POSITION_MILLIS)?;
        let name = Self {
            position: Time(millis * STEP_MICROS),
            run: run.parse().ok()?,
            began: began.as_microsecond().try_into().ok()?,
        };
        (name.to_string() == text).then_some(name)
    }
}

impl fmt::Display for LogName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let began = Timestamp::from_microsecond(self.began as i64).unwrap_or(Timestamp::MAX);
        write!(f, "pmctop-{}Z-{}-{}.log", began.strftime(DATE), self.run, self.position.0 / STEP_MICROS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_exact_form_is_ours() {
        let ours = "pmctop-20261227T210000.250Z-3-600000.log";
        let name = LogName { position: Time(600_000_000), run: 3, began: 1_798_405_200_250_000 };
        assert_eq!(LogName::parse(ours), Some(name));
        let changes = [
            (".log", ".log.gz"),
            ("pmctop", "my-pmctop"),
            ("-3-", "-03-"),
            ("-3-", "-+3-"),
            (".250", ".25"),
            ("1227", "1327"),
            ("2026", "1960"),
            ("600000", "18446744073709551615"),
        ];
        for (from, to) in changes {
            assert_eq!(LogName::parse(&ours.replace(from, to)), None, "{to}");
        }
    }
}
