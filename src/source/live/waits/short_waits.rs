//! Shares the exact total of a thread's short waits among the stacks that looks have met.
//!
//! A look takes time, so it meets the shortest waits less often than their time would have it. Waits are
//! therefore put in classes by length, and a stack gets time only from waits that were about as long.

use super::account::Sighting;
use crate::model::Nanos;
use std::collections::BTreeMap;

/// For so long, a look stands in for those that fail.
const LOOK_LASTS: Nanos = Nanos::from_millis(1000);

#[derive(Clone)]
pub struct SeenWait {
    pub sighting: Sighting,
    pub looks: u64,
    pub length: u64,
}

/// Some time in waits of one length. Nobody saw them if there is no sighting.
pub struct Share {
    pub sighting: Option<Sighting>,
    pub nanos: u64,
    pub count: u64,
    pub length: u64,
}

#[derive(Default)]
struct Class {
    nanos: u64,
    count: u64,
    seen: Vec<SeenWait>,
}

/// Both are by the logarithm of the length.
#[derive(Default)]
pub struct ShortWaits {
    classes: BTreeMap<u32, Class>,
    last_seen: BTreeMap<u32, Sighting>,
}

impl Class {
    fn share(self) -> impl Iterator<Item = Share> {
        // A shorter wait is seen less often, so it stands for more of them.
        let weights = |wait: &SeenWait| [wait.looks as f64, wait.looks as f64 / wait.length as f64];
        let mut weights_left =
            self.seen.iter().map(weights).fold([0.0; 2], |sum, one| [sum[0] + one[0], sum[1] + one[1]]);
        let mut left = [self.nanos, self.count];
        self.seen.into_iter().map(move |wait| {
            let [nanos, count] = [0, 1].map(|which| {
                let weight = weights(&wait)[which];
                let part = (left[which] as f64 * (weight / weights_left[which]).min(1.0)).round() as u64;
                (left[which], weights_left[which]) =
                    (left[which] - part.min(left[which]), weights_left[which] - weight);
                part
            });
            Share { sighting: Some(wait.sighting), nanos, count, length: wait.length }
        })
    }
}

impl ShortWaits {
    pub fn add(&mut self, nanos: u64, length: u64, sighting: Option<Sighting>, looks: u64) {
        let length = length.max(1);
        let class = self.classes.entry(length.ilog2()).or_default();
        (class.nanos, class.count) = (class.nanos + nanos, class.count + 1);
        class.seen.extend(sighting.map(|sighting| SeenWait { sighting, looks, length }));
    }

    /// A class that has no stack yet is held back until it has `most_held` nanoseconds.
    pub fn share(&mut self, now: Nanos, most_held: u64) -> Vec<Share> {
        self.last_seen.retain(|_, sighting| now - sighting.until <= LOOK_LASTS);
        for (&key, class) in &self.classes {
            self.last_seen.extend(class.seen.last().map(|wait| (key, wait.sighting.clone())));
        }
        let mut shares = Vec::new();
        for (key, class) in std::mem::take(&mut self.classes) {
            let near = [key, key.saturating_sub(1), key + 1].iter().find_map(|key| self.last_seen.get(key));
            if !class.seen.is_empty() {
                shares.extend(class.share());
            } else if near.is_some() || class.nanos >= most_held {
                let Class { nanos, count, .. } = class;
                shares.push(Share { sighting: near.cloned(), nanos, count, length: nanos / count });
            } else {
                self.classes.insert(key, class);
            }
        }
        shares
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Reason, ThreadState};

    #[test]
    fn waits_that_looks_seldom_meet_keep_their_own_time() {
        let seen =
            |reason| Some(Sighting { state: ThreadState::Blocked(reason), dump: None, until: Nanos(0) });
        let mut waits = ShortWaits::default();
        let mut round = |first_look: Option<Sighting>, now| {
            waits.add(4_000_000, 4_000_000, seen(Reason::Timer), 2);
            waits.add(80_000, 80_000, first_look, 1);
            (1..50).for_each(|_| waits.add(80_000, 80_000, None, 0));
            let shares = waits.share(Nanos::from_millis(now), 1_000_000);
            Vec::from_iter(
                shares
                    .into_iter()
                    .map(|share| (share.sighting.and_then(|seen| seen.state.reason()), share.nanos)),
            )
        };
        let with = |reason| [(reason, 4_000_000), (Some(Reason::Timer), 4_000_000)];
        assert_eq!(round(seen(Reason::Disk), 100), with(Some(Reason::Disk)));
        assert_eq!(round(None, 200), with(Some(Reason::Disk)));
        assert_eq!(round(None, 2000), with(None));
    }
}
