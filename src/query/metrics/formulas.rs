//! The table of formulas.

use super::Measure;
use super::topdown::{Core, Smt};
use Operand::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    /// The event of this name. All in one formula must count in the same modes.
    Named(&'static str),
    /// Any event that is counted in nanoseconds, and any that is not. Only as the first operand.
    AnyClock,
    AnyCount,
    /// Any event with a scale, in its own unit. Only as the first operand.
    AnyScaled,
    /// Any event whose name says that it is of misses. Only as the first operand.
    AnyMiss,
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

pub static FORMULAS: [Formula; 13] = [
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
    Formula { measure: Measure::Scaled, title: None, operands: &[AnyScaled], evaluate: |of| of[0] },
    Formula {
        measure: Measure::ScaledPerSecond,
        title: None,
        operands: &[AnyScaled, Elapsed],
        evaluate: |of| 1e9 * of[0] / of[1],
    },
];

/// For functions alone.
pub static MISSES_PER_THOUSAND: Formula = Formula {
    measure: Measure::PerThousandInstructions,
    title: Some("MPKI"),
    operands: &[AnyMiss, Named("instructions")],
    evaluate: |of| 1000.0 * of[0] / of[1],
};

/// The vendors' names for the events that the formulas name.
pub static SYNONYMS: [(&str, &[&str]); 2] = [
    (
        "instructions",
        &[
            "inst_retired.any",
            "inst_retired.any_p",
            "inst_retired",
            "ex_ret_instr",
            "raw-instruction-retired",
        ],
    ),
    (
        "cycles",
        &[
            "cpu_clk_unhalted.thread",
            "cpu_clk_unhalted.thread_p",
            "cpu_clk_unhalted.core",
            "ls_not_halted_cyc",
            "raw-cpu-cycles",
        ],
    ),
];

/// For a count that no other formula gives a value.
pub static RATE: Formula = Formula {
    measure: Measure::PerSecond,
    title: None,
    operands: &[AnyCount, CpuTimeOrElapsed],
    evaluate: |of| 1e9 * of[0] / of[1],
};

/// The first level of top-down analysis, for some kinds of core.
#[derive(Debug)]
pub struct Topdown {
    /// Logs have it, so it never changes.
    pub name: &'static str,
    /// If it is for this core, the slots in each cycle. That is 0 where it does not need them.
    pub width: fn(&Core) -> Option<u32>,
    /// The cycles or the slots, where it has them, come first.
    pub events: &'static [&'static str],
    /// From the events' counts and the width: retiring, front end, back end and bad speculation.
    pub evaluate: fn(&[f64], f64) -> [f64; 4],
    /// What to sample for the last three.
    pub next: [&'static str; 3],
}

const FOUR_WIDE: &[(&str, u32)] = &[
    ("haswell", 4),
    ("haswellx", 4),
    ("broadwell", 4),
    ("broadwellde", 4),
    ("broadwellx", 4),
    ("skylake", 4),
    ("skylakex", 4),
    ("cascadelakex", 4),
];
const FOUR_WIDE_NEXT: [&str; 3] = ["idq_uops_not_delivered.core", "resource_stalls.any", INTEL_MISPREDICTS];
const BIG_CORE_NEXT: [&str; 3] =
    ["frontend_retired.latency_ge_4", "topdown.backend_bound_slots", INTEL_MISPREDICTS];
const ATOM_NEXT: [&str; 3] = ["topdown_fe_bound.all", "topdown_be_bound.all", INTEL_MISPREDICTS];
const NEWER_ATOM_NEXT: [&str; 3] = ["topdown_fe_bound.all_p", "topdown_be_bound.all_p", INTEL_MISPREDICTS];
const INTEL_MISPREDICTS: &str = "br_misp_retired.all_branches";
const ARM_NEXT: [&str; 3] = ["stall_slot_frontend", "stall_slot_backend", "br_mis_pred_retired"];
const NEOVERSE_EVENTS: &[&str] = &[
    "cpu_cycles",
    "stall_slot_frontend",
    "stall_slot_backend",
    "stall_slot",
    "op_retired",
    "op_spec",
    "br_mis_pred",
];

/// `of` starts with the operations that were not delivered, issued and retired.
fn four_wide(slots: f64, recovery_cycles: f64, of: &[f64]) -> [f64; 4] {
    let (front, bad, retiring) =
        (of[0] / slots, (of[1] - of[2] + 4.0 * recovery_cycles) / slots, of[2] / slots);
    [retiring, front, 1.0 - retiring - front - bad, bad]
}

/// The cycles of a core that are one thread's: half of those that it shares, and all of the others.
fn own_cycles(cycles: f64, alone: f64, reference: f64) -> f64 {
    cycles / 2.0 * (1.0 + alone / reference)
}

fn of_their_sum(of: &[f64]) -> [f64; 4] {
    let sum: f64 = of[..4].iter().sum();
    std::array::from_fn(|part| of[part] / sum)
}

/// `of` has the slots, their four fractions, and the dropped operations.
fn corrected_fractions(of: &[f64], clears: f64) -> [f64; 4] {
    let [retiring, front, back, _] = of_their_sum(&of[1..]);
    let (front, back) = (front - of[5] / of[0], back + 5.0 * clears / of[0]);
    [retiring, front, back, 1.0 - retiring - front - back]
}

/// `of` has the cycles and then the four parts.
fn of_slots(of: &[f64], width: f64) -> [f64; 4] {
    std::array::from_fn(|part| of[part + 1] / (width * of[0]))
}

/// `of` is as in `NEOVERSE_EVENTS`. Each of its last event moves so many cycles from the front end
/// and from the back end to bad speculation. `excess` is the stalled slots that each cycle counts wrongly.
fn neoverse(of: &[f64], width: f64, [of_front, of_back]: [f64; 2], excess: f64) -> [f64; 4] {
    let (slots, retired, flushes) = (width * of[0], of[4] / of[5], of[6] / of[0]);
    let busy = 1.0 - (of[3] - excess * of[0]) / slots;
    [
        retired * busy,
        (of[1] - excess * of[0]) / slots - of_front * flushes,
        of[2] / slots - of_back * flushes,
        (1.0 - retired) * busy + (of_front + of_back) * flushes,
    ]
}

/// A core takes the first that is for it, and whose events it has.
pub static TOPDOWN: [Topdown; 18] = [
    Topdown {
        name: "skylake",
        width: |core| core.among(FOUR_WIDE).filter(|_| core.smt == Smt::Off),
        events: &[
            "cpu_clk_unhalted.thread",
            "idq_uops_not_delivered.core",
            "uops_issued.any",
            "uops_retired.retire_slots",
            "int_misc.recovery_cycles",
        ],
        evaluate: |of, width| four_wide(width * of[0], of[4], &of[1..]),
        next: FOUR_WIDE_NEXT,
    },
    Topdown {
        name: "skylake-cores",
        width: |core| core.among(FOUR_WIDE).filter(|_| core.smt == Smt::WholeCores),
        events: &[
            "cpu_clk_unhalted.thread_any",
            "idq_uops_not_delivered.core",
            "uops_issued.any",
            "uops_retired.retire_slots",
            "int_misc.recovery_cycles_any",
        ],
        evaluate: |of, width| four_wide(width * of[0] / 2.0, of[4] / 2.0, &of[1..]),
        next: FOUR_WIDE_NEXT,
    },
    Topdown {
        name: "skylake-threads",
        width: |core| core.among(FOUR_WIDE).filter(|_| core.smt == Smt::Threads),
        events: &[
            "cpu_clk_unhalted.thread",
            "idq_uops_not_delivered.core",
            "uops_issued.any",
            "uops_retired.retire_slots",
            "int_misc.recovery_cycles_any",
            "cpu_clk_unhalted.one_thread_active",
            "cpu_clk_unhalted.ref_xclk",
        ],
        evaluate: |of, width| four_wide(width * own_cycles(of[0], of[5], of[6]), of[4] / 2.0, &of[1..]),
        next: FOUR_WIDE_NEXT,
    },
    // Also where a virtual machine hides the counting of whole cores.
    Topdown {
        name: "skylake-own-threads",
        width: |core| core.among(FOUR_WIDE).filter(|_| core.smt != Smt::Off),
        events: &[
            "cpu_clk_unhalted.thread",
            "idq_uops_not_delivered.core",
            "uops_issued.any",
            "uops_retired.retire_slots",
            "int_misc.recovery_cycles",
            "cpu_clk_unhalted.one_thread_active",
            "cpu_clk_unhalted.ref_xclk",
        ],
        evaluate: |of, width| four_wide(width * own_cycles(of[0], of[5], of[6]), of[4], &of[1..]),
        next: FOUR_WIDE_NEXT,
    },
    Topdown {
        name: "icelake",
        width: |core| core.among(&[("icelake", 0), ("icelakex", 0), ("tigerlake", 0), ("rocketlake", 0)]),
        events: &[
            "slots",
            "topdown-retiring",
            "topdown-fe-bound",
            "topdown-be-bound",
            "topdown-bad-spec",
            "int_misc.uop_dropping",
            "int_misc.clears_count",
        ],
        evaluate: |of, _| corrected_fractions(of, of[6]),
        next: BIG_CORE_NEXT,
    },
    Topdown {
        name: "golden-cove",
        width: |core| {
            core.among(&[
                ("sapphirerapids", 0),
                ("emeraldrapids", 0),
                ("graniterapids", 0),
                ("alderlake/cpu_core", 0),
                ("meteorlake/cpu_core", 0),
            ])
        },
        events: &[
            "slots",
            "topdown-retiring",
            "topdown-fe-bound",
            "topdown-be-bound",
            "topdown-bad-spec",
            "int_misc.uop_dropping",
        ],
        evaluate: |of, _| corrected_fractions(of, 0.0),
        next: BIG_CORE_NEXT,
    },
    Topdown {
        name: "lion-cove",
        width: |core| {
            core.among(&[
                ("lunarlake/cpu_core", 0),
                ("arrowlake/cpu_core", 0),
                ("pantherlake/cpu_core", 0),
                ("novalake/cpu_core", 0),
            ])
        },
        events: &["slots", "topdown-retiring", "topdown-fe-bound", "topdown-be-bound", "topdown-bad-spec"],
        evaluate: |of, _| of_their_sum(&of[1..]),
        next: BIG_CORE_NEXT,
    },
    Topdown {
        name: "tremont",
        width: |core| core.among(&[("snowridgex", 0), ("elkhartlake", 0)]),
        events: &[
            "topdown_retiring.all",
            "topdown_fe_bound.all",
            "topdown_be_bound.all",
            "topdown_bad_speculation.all",
        ],
        evaluate: |of, _| of_their_sum(of),
        next: ATOM_NEXT,
    },
    Topdown {
        name: "gracemont",
        width: |core| core.among(&[("alderlake/cpu_atom", 5), ("alderlaken", 5)]),
        events: &[
            "cpu_clk_unhalted.core",
            "topdown_retiring.all",
            "topdown_fe_bound.all",
            "topdown_be_bound.all",
        ],
        evaluate: |of, width| {
            let [retiring, front, back] = [of[1], of[2], of[3]].map(|part| part / (width * of[0]));
            [retiring, front, back, 1.0 - retiring - front - back]
        },
        next: ATOM_NEXT,
    },
    Topdown {
        name: "crestmont",
        width: |core| {
            core.among(&[
                ("meteorlake/cpu_atom", 6),
                ("arrowlake/cpu_lowpower", 6),
                ("sierraforest", 6),
                ("grandridge", 6),
            ])
        },
        events: &[
            "cpu_clk_unhalted.core",
            "topdown_retiring.all_p",
            "topdown_fe_bound.all_p",
            "topdown_be_bound.all_p",
            "topdown_bad_speculation.all_p",
        ],
        evaluate: of_slots,
        next: NEWER_ATOM_NEXT,
    },
    Topdown {
        name: "skymont",
        width: |core| core.among(&[("lunarlake/cpu_atom", 8), ("arrowlake/cpu_atom", 8)]),
        events: &[
            "cpu_clk_unhalted.core",
            "topdown_retiring.all",
            "topdown_fe_bound.all",
            "topdown_be_bound.all_p",
            "topdown_bad_speculation.all_p",
        ],
        evaluate: of_slots,
        next: NEWER_ATOM_NEXT,
    },
    // The kernel names these four on every newer core of Intel's. The codes are architectural.
    Topdown {
        name: "intel",
        width: |core| core.pmu.starts_with("cpu").then_some(0),
        events: &["topdown-retiring", "topdown-fe-bound", "topdown-be-bound", "topdown-bad-spec"],
        evaluate: |of, _| of_their_sum(of),
        next: ["r19c", "r2a4", "branch-misses"],
    },
    Topdown {
        name: "zen4",
        width: |core| core.among(&[("amdzen4", 6), ("amdzen5", 8), ("amdzen6", 8)]),
        events: &[
            "ls_not_halted_cyc",
            "ex_ret_ops",
            "de_no_dispatch_per_slot.no_ops_from_frontend",
            "de_no_dispatch_per_slot.backend_stalls",
            "de_src_op_disp.all",
        ],
        evaluate: |of, width| of_slots(&[of[0], of[1], of[2], of[3], of[4] - of[1]], width),
        next: [
            "de_no_dispatch_per_slot.no_ops_from_frontend",
            "de_no_dispatch_per_slot.backend_stalls",
            "ex_ret_brn_misp",
        ],
    },
    Topdown {
        name: "neoverse-v1",
        width: |core| core.among(&[("neoverse-v1", 8)]),
        events: NEOVERSE_EVENTS,
        evaluate: |of, width| neoverse(of, width, [4.0, 0.0], 0.0),
        next: ARM_NEXT,
    },
    Topdown {
        name: "neoverse-n2-early",
        width: |core| core.slots.filter(|_| core.overcounts_stalls),
        events: NEOVERSE_EVENTS,
        evaluate: |of, width| neoverse(of, width, [1.0, 3.0], 1.0),
        next: ARM_NEXT,
    },
    Topdown {
        name: "neoverse-n2",
        width: |core| core.among(&[("neoverse-n2-v2", 0)]).and(core.slots),
        events: NEOVERSE_EVENTS,
        evaluate: |of, width| neoverse(of, width, [1.0, 3.0], 0.0),
        next: ARM_NEXT,
    },
    Topdown {
        name: "neoverse-n3",
        width: |core| core.among(&[("neoverse-n3", 5), ("neoverse-v3", 10)]),
        events: &[
            "cpu_cycles",
            "stall_slot_frontend",
            "stall_slot_backend",
            "stall_slot",
            "op_retired",
            "op_spec",
            "stall_frontend_flush",
        ],
        evaluate: |of, width| neoverse(of, width, [1.0, 0.0], 0.0),
        next: ARM_NEXT,
    },
    // Arm's other cores give only the shares of their cycles that are stalled.
    Topdown {
        name: "stalled-cycles",
        width: |core| core.pmu.starts_with("arm").then_some(0),
        events: &["cpu_cycles", "stall_frontend", "stall_backend"],
        evaluate: |of, _| [f64::NAN, of[1] / of[0], of[2] / of[0], f64::NAN],
        next: ["stall_frontend", "stall_backend", "branch-misses"],
    },
];
