//! When a recording began, and which part of it a report shows.

use super::Subject;
use crate::model::{Host, Nanos, Time};
use serde_json::{Value, json};
use std::time::Duration;

const FEW_SECONDS: Time = Time(100_000_000);

pub struct Began {
    host: Host,
    from: Time,
    to: Time,
    is_part: bool,
    gap: Duration,
}

impl Began {
    pub fn of(Subject { profile, filter, tally, .. }: Subject) -> Self {
        // A log that `filter` wrote keeps the times of the original.
        let from = profile.began().max(filter.from.unwrap_or(Time(0)));
        Self {
            host: profile.about().host.clone(),
            from,
            to: filter.to.map_or(profile.now(), |to| to.min(profile.now())).max(from),
            is_part: from > Time(0) || filter.to.is_some(),
            gap: tally.gap,
        }
    }

    pub fn text(&self) -> Option<String> {
        let local = |time| self.host.local_time(time, &jiff::tz::TimeZone::system());
        let zero = local(Time(0));
        let began = zero.as_ref().map(|zero| format!("began {}", zero.strftime("%F %T %:z")));
        // Minutes into a recording, its seconds no longer say when that was.
        let shown = |time: Time| match local(time).zip(zero.as_ref()).filter(|_| self.to > FEW_SECONDS) {
            Some((at, zero)) => {
                at.strftime(if at.date() == zero.date() { "%T" } else { "%F %T" }).to_string()
            }
            None => format!("{} s", time.seconds()),
        };
        let range = self.is_part.then(|| format!("shown from {} to {}", shown(self.from), shown(self.to)));
        began.into_iter().chain(range).reduce(|began, range| format!("{began}, {range}"))
    }

    /// Adds its fields to an object.
    pub fn add_to(&self, object: &mut Value) {
        object["began"] = json!(self.host.moment(Time(0)).map(|moment| moment.to_string()));
        object["from_ns"] = json!(Nanos::from(self.from).0);
        object["to_ns"] = json!(Nanos::from(self.to).0);
        object["gap_ns"] = json!(self.gap.as_nanos() as u64);
    }
}
