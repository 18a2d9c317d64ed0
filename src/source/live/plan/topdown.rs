//! Puts each kind of core's top-down events into as few groups as its counters allow.

use super::planner::Planner;
use crate::pmc::Spec;

impl Planner<'_> {
    /// Events of one group are counted at the same times, so their shares are exact. A virtual
    /// machine may offer too few counters for that.
    pub fn group_topdown_events(&mut self) {
        let mut group = Vec::<usize>::new();
        for index in 0..self.plan.events.len() {
            let event = &self.plan.events[index];
            if event.spec.topdown.is_none() || event.cpus.is_empty() {
                continue;
            }
            group.push(index);
            if self.plan.events[group[0]].spec.topdown != event.spec.topdown || !self.fits(&group) {
                group = vec![index];
            }
            if let Some(counted) = &mut self.plan.events[index].counted {
                // The user's own groups are numbered from 0.
                counted.group = Some(usize::MAX - group[0]);
            }
        }
    }

    /// The kernel takes a group that fits an empty PMU, and then never runs it beside the watchdog.
    /// A second copy of the cycles, which come first, stands in for that.
    fn fits(&self, group: &[usize]) -> bool {
        let first = &self.plan.events[group[0]];
        let watchdog =
            (self.abilities.access.has_watchdog && !first.spec.uses_slots()).then_some(&first.spec);
        let specs: Vec<&Spec> =
            group.iter().map(|&index| &self.plan.events[index].spec).chain(watchdog).collect();
        self.trials.count(&specs, first.scope.reach(), self.first_online(&first.cpus)).is_ok()
    }
}
