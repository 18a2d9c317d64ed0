//! The values of `--from` and `--to`, and the times in a recording that they stand for.

use super::values;
use crate::failure::{Result, Status};
use crate::model::{Host, Time};
use crate::pipeline::Extent;
use jiff::{Timestamp, civil, tz::TimeZone};
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    SinceStart(Duration),
    BeforeEnd(Duration),
    /// These two are local.
    TimeOfDay(civil::Time),
    DateAndTime(civil::DateTime),
    Exact(Timestamp),
}

const HALF_A_DAY: i64 = 12 * 3600 * 1_000_000;
const EXPECTED: &str = "expected seconds since the recording began (90, 5m), a time before its end (-10m), \
                        or a clock time (21:00, '2026-12-27 21:00', 2026-12-27T21:00:00Z)";

impl Moment {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        // jiff wants two digits for an hour.
        let pad = |word: &str| if word.find(':') == Some(1) { format!("0{word}") } else { word.to_owned() };
        let text = text.split_whitespace().map(pad).collect::<Vec<_>>().join(" ");
        // And no space before an offset, which our own reports print.
        let text = text.replace(" +", "+").replace(" -", "-");
        let moment = match text.strip_prefix('-') {
            Some(back) => values::seconds(back).ok().map(Self::BeforeEnd),
            None if text.find(':') == Some(2) => text.parse().ok().map(Self::TimeOfDay),
            None if text.find('-') == Some(4) => {
                text.parse().map(Self::Exact).or_else(|_| text.parse().map(Self::DateAndTime)).ok()
            }
            None => values::seconds(&text).ok().map(Self::SinceStart),
        };
        moment.ok_or(EXPECTED)
    }

    /// If it needs nothing of the recording.
    pub fn known(self) -> Option<Time> {
        if let Self::SinceStart(time) = self { Some(time.into()) } else { None }
    }

    /// In microseconds since the recording began, and negative before that. A time of day is its first
    /// occurrence `after` another time, else its last in the recording, else its nearest.
    fn place(self, extent: &Extent, after: Option<i64>, zone: &TimeZone) -> Result<i64> {
        let (micros, end) =
            (|time: Time| time.0.min(i64::MAX as u64) as i64, extent.end.0.min(i64::MAX as u64) as i64);
        let since_start =
            |moment: Timestamp| Ok(moment.as_microsecond() - began(&extent.host)?.as_microsecond());
        match self {
            Self::SinceStart(time) => Ok(micros(time.into())),
            Self::BeforeEnd(time) => Ok(end - micros(time.into())),
            Self::Exact(moment) => since_start(moment),
            Self::DateAndTime(local) => {
                since_start(zone.to_ambiguous_timestamp(local).unambiguous().map_err(|_| {
                    Status::Usage.because(format!(
                        "the clocks changed at {local}: add its offset, as in {local}+01:00"
                    ))
                })?)
            }
            Self::TimeOfDay(time) => {
                let anchor = Time(after.map_or(end, |after| after.clamp(0, end)) as u64);
                let day = extent
                    .host
                    .moment(anchor)
                    .unwrap_or(began(&extent.host)?)
                    .to_zoned_datetime(zone.clone())
                    .date();
                let days = [day.yesterday(), Ok(day), day.tomorrow()].into_iter().flatten();
                let places = days.filter_map(|on| {
                    let place = since_start(zone.to_timestamp(on.to_datetime(time)).ok()?).ok()?;
                    // Much of the next day, past the recording's end, is far more likely two swapped times.
                    let is_far = after.is_some_and(|after| place.saturating_sub(after) >= HALF_A_DAY);
                    (on <= day || place <= end || !is_far).then_some(place)
                });
                let distance = |&place: &i64| match after {
                    Some(after) if after > 0 => {
                        (i64::from(place <= after), place.saturating_sub(after).saturating_abs())
                    }
                    _ => ((place - place.clamp(0, end)).abs(), -place),
                };
                Ok(places.min_by_key(distance).unwrap_or(0))
            }
        }
    }
}

fn began(host: &Host) -> Result<Timestamp> {
    host.moment(Time(0)).ok_or_else(|| {
        Status::Usage.because("the recording has no clock time ('perf record -k 1' adds one): give seconds since it began, or -10m")
    })
}

/// The start and end of a range, in a recording.
pub fn resolve(
    from: Option<Moment>,
    to: Option<Moment>,
    extent: &Extent,
    zone: &TimeZone,
) -> Result<[Option<Time>; 2]> {
    let from = from.map(|from| from.place(extent, None, zone)).transpose()?;
    let to = to.map(|to| to.place(extent, from, zone)).transpose()?;
    if from.zip(to).is_some_and(|(from, to)| from >= to) {
        return Err(Status::Usage.because("--from must be before --to"));
    }
    if to.is_some_and(|to| to <= 0) || from.is_some_and(|from| from > 0 && from as u64 > extent.end.0) {
        let local = |time| Some(extent.host.local_time(time, zone)?.strftime("%F %T %:z").to_string());
        let span = local(Time(0))
            .zip(local(extent.end))
            .map(|(began, ended)| format!("runs from {began} to {ended}"));
        let span = span.unwrap_or(format!("lasts {:.1} s", extent.end.seconds()));
        return Err(Status::Usage.because(format!("--from and --to leave nothing: the recording {span}")));
    }
    Ok([from, to].map(|place| place.map(|place| Time(place.max(0) as u64))))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In minutes, for a recording from 20:30 on the 27th, in a zone two hours ahead of UTC.
    fn range(from: &str, to: &str, minutes: u64) -> Result<[Option<u64>; 2], String> {
        let began: Timestamp = "2026-12-27T18:30:00Z".parse().unwrap();
        let host = Host { wall_clock: Some(began.as_microsecond() as u64), ..Host::default() };
        let [from, to] = [from, to].map(|text| (!text.is_empty()).then(|| Moment::parse(text).unwrap()));
        let range = resolve(
            from,
            to,
            &Extent { host, end: Time(minutes * 60_000_000) },
            &TimeZone::fixed(jiff::tz::offset(2)),
        );
        range.map(|range| range.map(|time| Some(time?.0 / 60_000_000))).map_err(|failure| failure.message)
    }

    #[test]
    fn each_form_gives_the_same_time() {
        for text in [
            "1800",
            "30m",
            "-30m",
            " - 0.5H",
            "21:00",
            "21:00:00.0",
            "2026-12-27 21:00",
            " 2026-12-27t21:00 ",
            "2026-12-27T19:00:00Z",
            "2026-12-27 20:00+01:00",
            "2026-12-27 18:00:00 -01:00",
        ] {
            assert_eq!(range(text, "", 60), Ok([Some(30), None]), "{text}");
        }
        assert!(
            ["25:00", "9pm", "-", "2026-13-01", "21:00 tomorrow"]
                .iter()
                .all(|text| Moment::parse(text).is_err())
        );
    }

    #[test]
    fn a_time_of_day_is_on_the_day_that_fits() {
        assert_eq!(range("23:50", "0:10", 600), Ok([Some(200), Some(220)]));
        assert_eq!(range("21:00", "21:05", 3000), Ok([Some(2910), Some(2915)]), "the last of three");
        assert_eq!(range("20:00", "22:00", 60), Ok([Some(0), Some(90)]));
        assert_eq!(range("23:50", "0:10", 210), Ok([Some(200), Some(220)]));
        for (from, to) in [("21:05", "21:00"), ("21:00", "21:00")] {
            assert_eq!(range(from, to, 60), Err("--from must be before --to".to_owned()));
        }
        assert_eq!(range("-2h", "", 60), Ok([Some(0), None]));
        for (from, to) in [("22:00", ""), ("", "20:00"), ("19:00", "20:00")] {
            assert!(
                range(from, to, 60).unwrap_err().contains("from 2026-12-27 20:30:00 +02:00 to"),
                "{from}-{to}"
            );
        }
    }
}
