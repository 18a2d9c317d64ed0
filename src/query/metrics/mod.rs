//! The metrics that a set of events allows: each formula, bound to the events that it needs.

mod formulas;
pub mod topdown;

use crate::model::{Cpu, Event, Unit};
use formulas::{FORMULAS, Formula, MISSES_PER_THOUSAND, Operand, RATE, SYNONYMS};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    CpusUsed,
    Gigahertz,
    CyclesPerInstruction,
    InstructionsPerCycle,
    MissPercent,
    PerSecond,
    PerThousandInstructions,
    /// In the unit of the event's scale.
    Scaled,
    ScaledPerSecond,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metric {
    pub value: f64,
    pub measure: Measure,
    pub is_estimate: bool,
}

/// The value of an operand.
#[derive(Clone, Copy)]
pub struct Quantity {
    pub value: f64,
    pub is_estimate: bool,
}

/// Where an operand's value comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Input {
    /// An index into the events.
    Event(usize),
    Elapsed,
}

/// A formula whose operands have all been found.
#[derive(Clone, Debug)]
pub struct BoundFormula {
    formula: &'static Formula,
    /// The index of the event that it is shown beside.
    pub event: usize,
    inputs: Vec<Input>,
    /// For the first operand.
    factor: f64,
}

/// The name that the formulas know the event by, and its modes.
fn usual_name(event: &Event) -> (&str, String) {
    let (base, modes) = event.base_and_modes();
    (SYNONYMS.iter().find(|(_, others)| others.contains(&base)).map_or(base, |(name, _)| name), modes)
}

pub fn is_of_misses(name: &str) -> bool {
    // Some events count the cycles that misses last.
    let is_of_time = ["cycles", "stall", "pend", "duration"].iter().any(|word| name.contains(word));
    ["miss", "misp", "mis_pred", "mis-pred", "refill"].iter().any(|word| name.contains(word)) && !is_of_time
}

/// The event that counts CPU time.
pub fn clock(events: &[Event]) -> Option<usize> {
    let counted = |name| events.iter().position(|event| &*event.name == name && !event.cpus.is_empty());
    counted("cpu-clock").or(counted("task-clock"))
}

impl BoundFormula {
    fn bind(
        formula: &'static Formula,
        events: &[Event],
        own: usize,
        comparable: impl Fn(&Event, &Event) -> bool,
    ) -> Option<Self> {
        let (event, (base, modes)) = (&events[own], usual_name(&events[own]));
        let input = |(place, &operand): (usize, &Operand)| match operand {
            Operand::Named(name) if place == 0 => (base == name).then_some(Input::Event(own)),
            Operand::Named(name) => {
                let is_it =
                    |other: &Event| usual_name(other) == (name, modes.clone()) && comparable(event, other);
                events.iter().position(is_it).map(Input::Event)
            }
            Operand::AnyClock => (event.unit == Unit::Nanoseconds).then_some(Input::Event(own)),
            Operand::AnyCount => (event.unit == Unit::Events).then_some(Input::Event(own)),
            Operand::AnyScaled => event.scale.as_ref().map(|_| Input::Event(own)),
            Operand::AnyMiss => is_of_misses(base).then_some(Input::Event(own)),
            Operand::CpuTime => clock(events).map(Input::Event),
            Operand::Elapsed => Some(Input::Elapsed),
            Operand::CpuTimeOrElapsed => Some(clock(events).map_or(Input::Elapsed, Input::Event)),
        };
        let inputs = formula.operands.iter().enumerate().map(input).collect::<Option<_>>()?;
        Some(Self { formula, event: own, inputs, factor: event.in_unit(1.0) })
    }

    pub fn measure(&self) -> Measure {
        self.formula.measure
    }

    /// The indices of the events that it takes.
    pub fn events(&self) -> impl Iterator<Item = usize> {
        self.inputs
            .iter()
            .filter_map(|input| if let Input::Event(index) = input { Some(*index) } else { None })
    }

    pub fn title(&self) -> &'static str {
        self.formula.title.unwrap_or_default()
    }

    /// `of_event` gives the quantity of the event with an index, if it has one.
    pub fn evaluate(&self, of_event: impl Fn(usize) -> Option<Quantity>) -> Option<Metric> {
        self.evaluate_over(None, &of_event)
    }

    fn evaluate_over(
        &self,
        elapsed: Option<f64>,
        of_event: &dyn Fn(usize) -> Option<Quantity>,
    ) -> Option<Metric> {
        let quantity = |input: &Input| match *input {
            Input::Event(index) => of_event(index),
            Input::Elapsed => elapsed.map(|value| Quantity { value, is_estimate: false }),
        };
        let quantities: Vec<_> = self.inputs.iter().map(quantity).collect::<Option<_>>()?;
        let mut values = Vec::from_iter(quantities.iter().map(|quantity| quantity.value));
        values[0] *= self.factor;
        let value = (self.formula.evaluate)(&values);
        let is_estimate = quantities.iter().any(|quantity| quantity.is_estimate);
        value.is_finite().then_some(Metric { value, measure: self.formula.measure, is_estimate })
    }
}

/// The formulas that top has columns for. Samples are never divided by counts.
pub fn columns(events: &[Event]) -> Vec<BoundFormula> {
    bind_columns(events, None, |own, other| own == other)
}

/// Those that it has for functions, which only samples can give. Their other events are to be taken
/// on the CPUs of the first alone, since a hybrid CPU may have that on one kind of core.
pub fn function_columns(events: &[Event]) -> Vec<BoundFormula> {
    let covers = |own: &[Cpu], other: &[Cpu]| {
        own == other || !own.is_empty() && own.iter().all(|cpu| other.contains(cpu))
    };
    let mut columns = bind_columns(events, Some(&MISSES_PER_THOUSAND), covers);
    columns.retain(|column| events[column.event].is_sampled());
    columns
}

fn bind_columns(
    events: &[Event],
    extra: Option<&'static Formula>,
    cpus_fit: fn(&[Cpu], &[Cpu]) -> bool,
) -> Vec<BoundFormula> {
    let comparable = |a: &Event, b: &Event| {
        (a.is_sampled(), a.system_wide) == (b.is_sampled(), b.system_wide)
            && cpus_fit(&a.cpus, &b.cpus)
            && a.has_period()
            && b.has_period()
    };
    let of_event = |own| {
        let titled = extra.into_iter().chain(&FORMULAS).filter(|formula| formula.title.is_some());
        titled.filter_map(move |formula| BoundFormula::bind(formula, events, own, comparable))
    };
    (0..events.len()).flat_map(of_event).collect()
}

/// The metrics that are shown beside the count of the event with the index `own`.
pub fn of_count(
    events: &[Event],
    own: usize,
    elapsed_nanos: u64,
    of_event: impl Fn(usize) -> Option<Quantity>,
) -> Vec<Metric> {
    let evaluate = |formula| {
        BoundFormula::bind(formula, events, own, |a, b| a.cpus == b.cpus)?
            .evaluate_over(Some(elapsed_nanos as f64), &of_event)
    };
    let metrics: Vec<_> = FORMULAS.iter().filter_map(evaluate).collect();
    if metrics.is_empty() { Vec::from_iter(evaluate(&RATE)) } else { metrics }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Rate;

    fn events(names: &[&str]) -> Vec<Event> {
        let event = |&name: &&str| Event {
            name: name.into(),
            requested: name.into(),
            unit: Unit::Events,
            rate: Rate::Period(1),
            system_wide: false,
            cpus: vec![Cpu(0)],
            ..Event::default()
        };
        names.iter().map(event).collect()
    }

    #[test]
    fn events_pair_only_within_one_mode() {
        let events = events(&["cycles:u", "instructions", "instructions:upp", "branch-misses", "branches"]);
        let found: Vec<_> =
            columns(&events).into_iter().map(|column| (column.title(), column.inputs)).collect();
        let inputs = |part, whole| vec![Input::Event(part), Input::Event(whole)];
        assert_eq!(found, [("IPC", inputs(2, 0)), ("BR-MISS", inputs(3, 4))]);
    }

    #[test]
    fn a_formula_takes_any_number_of_events_and_is_an_estimate_if_one_of_them_is() {
        static SHARE: Formula = Formula {
            measure: Measure::MissPercent,
            title: None,
            operands: &[Operand::Named("a"), Operand::Named("b"), Operand::Named("c")],
            evaluate: |of| 100.0 * of[0] / (of[1] + of[2]),
        };
        let bind = |names| BoundFormula::bind(&SHARE, &events(names), 1, |_, _| true);
        assert!(bind(&["c", "a"]).is_none());
        let quantity =
            |index: usize| Some(Quantity { value: [30.0, 10.0, 20.0][index], is_estimate: index == 2 });
        let metric = bind(&["c", "a", "b"]).unwrap().evaluate(quantity).unwrap();
        assert_eq!((metric.value, metric.is_estimate), (20.0, true));
    }
}
