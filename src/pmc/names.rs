//! The events that the kernel defines on every machine, under the names of perf, libpmc and hiperf.

use perf_event_open_sys::bindings::{PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE, PERF_TYPE_SOFTWARE};

#[derive(Clone, Debug)]
pub struct Generic {
    pub name: String,
    pub kind: u32,
    pub config: u64,
    pub description: String,
}

/// Name and description, in order of `config`.
const HARDWARE: [(&str, &str); 10] = [
    ("cycles", "CPU cycles while not halted"),
    ("instructions", "Instructions retired"),
    ("cache-references", "Accesses to the last-level cache"),
    ("cache-misses", "Misses in the last-level cache"),
    ("branches", "Branch instructions retired"),
    ("branch-misses", "Branches mispredicted"),
    ("bus-cycles", "Bus cycles"),
    ("stalled-cycles-frontend", "Cycles stalled on fetching and decoding"),
    ("stalled-cycles-backend", "Cycles stalled on execution"),
    ("ref-cycles", "Cycles at the CPU's nominal frequency"),
];

const SOFTWARE: [(&str, &str); 12] = [
    ("cpu-clock", "Time on a CPU, by a timer"),
    ("task-clock", "Time on a CPU, by the task's clock"),
    ("page-faults", "Page faults"),
    ("context-switches", "Switches from one task to another"),
    ("cpu-migrations", "Moves of a task to another CPU"),
    ("minor-faults", "Page faults that needed no I/O"),
    ("major-faults", "Page faults that needed I/O"),
    ("alignment-faults", "Unaligned accesses mended by the kernel"),
    ("emulation-faults", "Instructions emulated by the kernel"),
    ("dummy", "Counts nothing"),
    ("bpf-output", "Output of BPF programs"),
    ("cgroup-switches", "Switches to a task of another cgroup"),
];

pub const WALL_CLOCK: &str = "wall-clock";
pub const OFF_CPU: &str = "off-cpu";
/// pmctop makes these of the clock and of the kernel's records of switches.
pub const WAITING: [(&str, &str); 2] = [
    (WALL_CLOCK, "Each thread's elapsed time, running or not"),
    (OFF_CPU, "Each thread's time without a CPU"),
];

const CACHES: [(&str, &str); 7] = [
    ("L1-dcache", "level 1 data cache"),
    ("L1-icache", "level 1 instruction cache"),
    ("LLC", "last-level cache"),
    ("dTLB", "data TLB"),
    ("iTLB", "instruction TLB"),
    ("branch", "branch predictor"),
    ("node", "local memory"),
];

const CACHE_OPERATIONS: [(&str, &str); 3] =
    [("load", "loads"), ("store", "stores"), ("prefetch", "prefetches")];

/// Each event's other names. hiperf's `hw-` or `sw-` before any of them is accepted too.
const ALIASES: [(&str, &[&str]); 21] = [
    ("cycles", &["cpu-cycles", "unhalted-cycles", "unhalted-core-cycles"]),
    ("instructions", &["instruction-retired"]),
    ("cache-references", &["llc-reference"]),
    ("cache-misses", &["llc-misses"]),
    ("branches", &["branch-instructions", "branch-instruction-retired"]),
    ("branch-misses", &["branch-mispredicts", "branch-misses-retired"]),
    ("stalled-cycles-frontend", &["idle-cycles-frontend"]),
    ("stalled-cycles-backend", &["idle-cycles-backend"]),
    ("ref-cycles", &["ref-cpu-cycles", "unhalted-reference-cycles"]),
    ("cpu-clock", &["clock.hard", "clock.stat", "clock.prof"]),
    ("page-faults", &["faults", "page_fault.all"]),
    ("context-switches", &["cs"]),
    ("cpu-migrations", &["migrations"]),
    ("minor-faults", &["page-faults-min"]),
    ("major-faults", &["page-faults-maj"]),
    ("L1-dcache-load-misses", &["dc-misses"]),
    ("L1-icache-load-misses", &["ic-misses"]),
    ("L1-dcache-loads", &["cache-l1d"]),
    ("L1-icache-loads", &["cache-l1i"]),
    ("LLC-loads", &["cache-ll"]),
    ("branch-loads", &["cache-bpu"]),
];

pub fn generic_events() -> Vec<Generic> {
    let listed = |kind, table: &'static [(&str, &str)]| {
        (0..).zip(table).map(move |(config, &(name, description))| Generic {
            name: name.to_owned(),
            kind,
            config,
            description: description.to_owned(),
        })
    };
    let mut events: Vec<_> =
        listed(PERF_TYPE_HARDWARE, &HARDWARE).chain(listed(PERF_TYPE_SOFTWARE, &SOFTWARE)).collect();
    for (cache, (prefix, place)) in (0..).zip(CACHES) {
        for (operation, (one, many)) in (0..).zip(CACHE_OPERATIONS) {
            let results = [(many.to_owned(), "All"), (format!("{one}-misses"), "Missed")];
            events.extend((0..).zip(results).map(|(result, (suffix, which))| Generic {
                name: format!("{prefix}-{suffix}"),
                kind: PERF_TYPE_HW_CACHE,
                config: cache | operation << 8 | result << 16,
                description: format!("{which} {many} in the {place}"),
            }));
        }
    }
    events
}

pub fn aliases_of(name: &str) -> &'static [&'static str] {
    ALIASES.iter().find(|(target, _)| *target == name).map_or(&[], |(_, aliases)| aliases)
}

/// As in libpmc, letter case and the choice of separator make no difference.
pub fn fold(name: &str) -> String {
    name.trim().to_lowercase().replace(['_', '.', ' '], "-")
}

pub fn find(name: &str) -> Option<Generic> {
    let name = fold(name);
    let bare = ["hw-", "sw-", "soft-"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(&name);
    // hiperf's hw-cache-dtlb and its like count loads.
    let loads = bare.strip_prefix("cache-").map(|cache| format!("{cache}-loads"));
    generic_events().into_iter().find(|event| {
        let own = fold(&event.name);
        own == bare
            || loads.as_ref() == Some(&own)
            || aliases_of(&event.name).iter().any(|alias| fold(alias) == bare)
    })
}

/// Arm's name for one of hiperf's `raw-*` events, which spell some words out.
pub fn of_hiperf(name: &str) -> Option<String> {
    let mut words = Vec::<String>::new();
    for word in fold(name).strip_prefix("raw-")?.split('-') {
        match (word, words.last_mut()) {
            ("icache" | "dcache" | "itlb" | "dtlb", Some(level)) => {
                *level += &format!("{}_{}", &word[..1], &word[1..])
            }
            ("load", _) => words.push("ld".to_owned()),
            ("store", _) => words.push("st".to_owned()),
            ("instruction", _) => words.push("inst".to_owned()),
            ("exception", _) => words.push("exc".to_owned()),
            _ => words.push(word.to_owned()),
        }
    }
    Some(words.join("_"))
}

/// Up to three of the known names that are most like `name`.
pub fn nearest(name: &str, others: impl Iterator<Item = String>) -> Vec<String> {
    let name = fold(name);
    let aliases = ALIASES.iter().flat_map(|(_, aliases)| aliases.iter().map(|&alias| alias.to_owned()));
    let known = generic_events().into_iter().map(|event| event.name).chain(aliases).chain(others);
    let mut scored: Vec<_> = known.map(|known| (strsim::jaro_winkler(&name, &fold(&known)), known)).collect();
    scored.retain(|(score, _)| *score > 0.75);
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    scored.dedup();
    scored.into_iter().take(3).map(|(_, known)| known).collect()
}
