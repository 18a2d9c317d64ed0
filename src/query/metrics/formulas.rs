//! The table of formulas.

use super::Measure;
use Operand::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    /// The event of this name. All in one formula must count in the same modes.
    Named(&'static str),
    /// Any event that is counted in nanoseconds, and any that is not. Only as the first operand.
    AnyClock,
    AnyCount,
    /// In nanoseconds: the time on a CPU, the time that has passed, and the first where it is known.
    CpuTime,
    Elapsed,
    CpuTimeOrElapsed,
}

#[derive(Debug)]
pub struct Formula {
    pub measure: Measure,
    /// The title of its column, if top has one for it.
    pub title: Option<&'static str>,
    /// The metric is shown beside the first.
    pub operands: &'static [Operand],
    /// Gets the operands' values in order. A result that is not finite is not shown.
    pub evaluate: fn(&[f64]) -> f64,
}

const fn miss_rate(title: &'static str, operands: &'static [Operand]) -> Formula {
    Formula {
        measure: Measure::MissPercent,
        title: Some(title),
        operands,
        evaluate: |of| 100.0 * of[0] / of[1],
    }
}

const fn quotient(measure: Measure, title: Option<&'static str>, operands: &'static [Operand]) -> Formula {
    Formula { measure, title, operands, evaluate: |of| of[0] / of[1] }
}

pub static FORMULAS: [Formula; 11] = [
    Formula {
        measure: Measure::CyclesPerInstruction,
        title: None,
        operands: &[Named("instructions"), Named("cycles")],
        evaluate: |of| if of[1] > 0.0 { of[1] / of[0] } else { f64::NAN },
    },
    quotient(Measure::InstructionsPerCycle, Some("IPC"), &[Named("instructions"), Named("cycles")]),
    miss_rate("BR-MISS", &[Named("branch-misses"), Named("branches")]),
    miss_rate("CACHE-MISS", &[Named("cache-misses"), Named("cache-references")]),
    miss_rate("L1D-MISS", &[Named("L1-dcache-load-misses"), Named("L1-dcache-loads")]),
    miss_rate("L1I-MISS", &[Named("L1-icache-load-misses"), Named("L1-icache-loads")]),
    miss_rate("LLC-MISS", &[Named("LLC-load-misses"), Named("LLC-loads")]),
    miss_rate("DTLB-MISS", &[Named("dTLB-load-misses"), Named("dTLB-loads")]),
    miss_rate("ITLB-MISS", &[Named("iTLB-load-misses"), Named("iTLB-loads")]),
    quotient(Measure::CpusUsed, None, &[AnyClock, Elapsed]),
    quotient(Measure::Gigahertz, None, &[Named("cycles"), CpuTime]),
];

/// For a count that no other formula gives a value.
pub static RATE: Formula = Formula {
    measure: Measure::PerSecond,
    title: None,
    operands: &[AnyCount, CpuTimeOrElapsed],
    evaluate: |of| 1e9 * of[0] / of[1],
};
