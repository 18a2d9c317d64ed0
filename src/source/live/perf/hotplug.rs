//! Notices CPUs that go and come.

use crate::model::{Cpu, Nanos};
use crate::pmc::Sysfs;
use std::collections::BTreeMap;

const LOOK_INTERVAL: Nanos = Nanos::from_millis(250);

pub enum Move {
    Left(Cpu),
    Came(Cpu),
}

pub struct Hotplug {
    online_periods: BTreeMap<Cpu, u64>,
    looked_at: Nanos,
}

fn online_periods(cpus: &[Cpu]) -> BTreeMap<Cpu, u64> {
    cpus.iter().map(|&cpu| (cpu, Sysfs::system().stint(cpu))).collect()
}

impl Hotplug {
    pub fn new(online: &[Cpu]) -> Self {
        Self { online_periods: online_periods(online), looked_at: Nanos(0) }
    }

    pub fn moves(&mut self, now: Nanos) -> Vec<Move> {
        let is_due = now >= self.looked_at + LOOK_INTERVAL;
        let Some(online) = is_due.then(|| Sysfs::system().online_cpus()).flatten() else { return Vec::new() };
        let before = std::mem::replace(&mut self.online_periods, online_periods(&online));
        self.looked_at = now;
        let only_in = |these: &BTreeMap<Cpu, u64>, not: &BTreeMap<Cpu, u64>| {
            these
                .iter()
                .filter(|(cpu, stint)| not.get(cpu) != Some(stint))
                .map(|(&cpu, _)| cpu)
                .collect::<Vec<_>>()
        };
        let left = only_in(&before, &self.online_periods).into_iter().map(Move::Left);
        left.chain(only_in(&self.online_periods, &before).into_iter().map(Move::Came)).collect()
    }
}
