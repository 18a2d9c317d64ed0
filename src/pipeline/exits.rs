//! Leaves out every change but the ends of the processes that have samples.
//!
//! On a busy machine the forks and mappings of the others would be most of a log at a low rate.

use crate::model::*;
use std::{collections::VecDeque, time::Duration};

/// A process can have its first sample a moment after its exit.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct OnlyExits {
    sampled: HashSet<Lifetime>,
    ended: VecDeque<(Time, Lifetime)>,
}

impl OnlyExits {
    pub fn keeps(&mut self, record: &Record) -> bool {
        match record {
            Record::Define(Definition::Process(process)) => _ = self.sampled.insert(process.lifetime),
            Record::Fact(Fact::Change(change)) => {
                let Some(lifetime) = change.ended() else { return false };
                while let Some((_, old)) =
                    self.ended.pop_front_if(|(time, _)| change.time.since(*time) > GRACE)
                {
                    self.sampled.remove(&old);
                }
                self.ended.push_back((change.time, lifetime));
                return self.sampled.contains(&lifetime);
            }
            _ => {}
        }
        true
    }
}
