//! Top-down analysis: what the pipeline's slots were spent on. The formulas are in `formulas.rs`.

use super::Quantity;
use super::formulas::{TOPDOWN, Topdown};
use crate::model::{Event, Text, TopdownGroup};

pub const PARTS: [&str; 4] = ["retiring", "front end", "back end", "bad speculation"];
/// Above this, the pipeline is well used, and only fewer instructions would help.
const MOSTLY_RETIRING: f64 = 70.0;
/// Counts from different turns on the PMU, and the vendors' corrections, can be so far out of range.
const OVERSHOOT: f64 = 0.2;

/// What decides the formula for one kind of core.
pub struct Core<'a> {
    /// As the vendors' tables call it.
    pub model: Option<&'a str>,
    pub pmu: &'a str,
    /// In each cycle, if the PMU says.
    pub slots: Option<u32>,
    pub overcounts_stalls: bool,
    pub smt: Smt,
}

/// What is counted, where cores run two threads.
#[derive(Clone, Copy, PartialEq)]
pub enum Smt {
    Off,
    WholeCores,
    Threads,
    /// Without the privilege to count a thread's sibling.
    OwnThreads,
}

impl Core<'_> {
    /// Each is a model, or `model/pmu`, with its width.
    pub(super) fn among(&self, widths: &[(&str, u32)]) -> Option<u32> {
        let model = self.model?;
        let is_it = |name: &str| name == model || name.split_once('/') == Some((model, self.pmu));
        widths.iter().find(|(name, _)| is_it(name)).map(|&(_, width)| width)
    }

    /// The formulas that are for it, best first, with the names of their events.
    pub fn formulas(&self) -> impl Iterator<Item = (TopdownGroup, &'static [&'static str])> {
        TOPDOWN.iter().filter_map(|formula| {
            let width = (formula.width)(self)?;
            Some((
                TopdownGroup { core: self.pmu.into(), formula: formula.name.into(), width },
                formula.events,
            ))
        })
    }
}

/// A formula, and the events of one kind of core that it takes.
#[derive(Clone, Debug)]
pub struct BoundTopdown {
    pub core: Text,
    formula: &'static Topdown,
    width: u32,
    inputs: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Breakdown {
    /// In the order of `PARTS`. Some cores lack the first and the last.
    pub percents: [Option<f64>; 4],
    pub is_estimate: bool,
    /// The part to look into, and the event whose samples show where it arises.
    pub largest: usize,
    pub next_event: &'static str,
}

fn formula_of(group: &TopdownGroup) -> Option<&'static Topdown> {
    TOPDOWN.iter().find(|formula| formula.name == &*group.formula)
}

/// One for each kind of core.
pub fn bind(events: &[Event]) -> Vec<BoundTopdown> {
    let mut groups = Vec::from_iter(events.iter().filter_map(|event| event.topdown.as_ref()));
    groups.dedup();
    let bound = |group: &TopdownGroup| {
        let formula = formula_of(group)?;
        let inputs =
            Vec::from_iter((0..events.len()).filter(|&at| events[at].topdown.as_ref() == Some(group)));
        let is_whole = inputs.len() == formula.events.len();
        is_whole.then(|| BoundTopdown { core: group.core.clone(), formula, width: group.width, inputs })
    };
    groups.into_iter().filter_map(bound).collect()
}

/// A hypervisor can let an event be opened, and then count nothing.
fn is_possible(shares: &[f64; 4]) -> bool {
    let ([retiring, front, back, _], known) = (*shares, shares.iter().filter(|share| !share.is_nan()));
    (retiring > 0.0 || retiring.is_nan())
        && front.max(back) > 0.0
        && known.clone().all(|&share| share >= -OVERSHOOT)
        && known.sum::<f64>() <= 1.0 + OVERSHOOT
}

impl BoundTopdown {
    /// `None` where nothing ran on this kind of core, or the counts cannot be true.
    pub fn evaluate(&self, of_event: impl Fn(usize) -> Option<Quantity>) -> Option<Breakdown> {
        let quantities: Vec<_> = self.inputs.iter().map(|&event| of_event(event)).collect::<Option<_>>()?;
        let values = Vec::from_iter(quantities.iter().map(|quantity| quantity.value));
        let shares = Some((self.formula.evaluate)(&values, self.width.into())).filter(is_possible)?;
        let percents = shares.map(|share| share.is_finite().then(|| (100.0 * share).clamp(0.0, 100.0)));
        let stalls = (1..4).filter_map(|part| Some((part, percents[part]?)));
        let (stall, _) = stalls.max_by(|a, b| a.1.total_cmp(&b.1))?;
        let largest = if percents[0] >= Some(MOSTLY_RETIRING) { 0 } else { stall };
        Some(Breakdown {
            percents,
            is_estimate: quantities.iter().any(|quantity| quantity.is_estimate),
            largest,
            next_event: largest.checked_sub(1).map_or("instructions", |stall| self.formula.next[stall]),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_formula_takes_and_advises_only_events_that_its_cores_have() {
        let lines = Vec::from_iter(
            include_str!("../../pmc/vendor/events.txt").lines().map(|line| Vec::from_iter(line.split(' '))),
        );
        let mut checked = 0;
        for (bit, core) in lines.iter().filter(|line| line[0] == "core").enumerate() {
            let has = |name: &&str| {
                let is_of_kernel = *name == "slots" || name.starts_with("topdown-");
                is_of_kernel
                    || lines.iter().any(|line| {
                        line[0] == *name && u128::from_str_radix(line[3], 16).unwrap() >> bit & 1 == 1
                    })
            };
            for smt in [Smt::Off, Smt::WholeCores, Smt::Threads, Smt::OwnThreads] {
                let core = Core {
                    model: Some(core[1]),
                    pmu: core[2],
                    slots: Some(5),
                    overcounts_stalls: false,
                    smt,
                };
                let formula = core.formulas().next().and_then(|(group, _)| formula_of(&group));
                if let Some(formula) = formula.filter(|formula| formula.name != "intel") {
                    assert!(
                        formula.events.iter().chain(&formula.next).all(has),
                        "{:?} {formula:?}",
                        core.model
                    );
                    checked += 1;
                }
            }
        }
        assert!(checked >= 4 * 35, "{checked}");
    }
}
