use super::*;
use crate::model::Cpu;
use std::fs;

fn machine(files: &[(&str, &str)]) -> (tempfile::TempDir, Sysfs) {
    let root = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = match name.strip_prefix('/') {
            Some(name) => root.path().join(name),
            None => root.path().join("bus/event_source/devices").join(name),
        };
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{content}\n")).unwrap();
    }
    let sysfs = Sysfs::at(root.path());
    (root, sysfs)
}

const AMD: &[(&str, &str)] = &[
    ("cpu/type", "4"),
    ("cpu/format/event", "config:0-7,32-35"),
    ("cpu/format/umask", "config:8-15"),
    ("cpu/format/inv", "config:23"),
    ("cpu/format/cmask", "config:24-31"),
    ("cpu/events/cpu-cycles", "event=0x76"),
    ("amd_l3/type", "11"),
    ("amd_l3/cpumask", "0,8"),
    ("amd_l3/format/slice", "config3:4-7"),
    ("amd_l3/events/by-slice", "slice=?"),
    ("/kernel/tracing/events/sched/sched_switch/id", "316"),
];

const HYBRID: &[(&str, &str)] = &[
    ("cpu_core/type", "4"),
    ("cpu_core/cpus", "0-1"),
    ("cpu_core/format/event", "config:0-7"),
    ("cpu_core/events/slots", "event=0x4"),
    ("cpu_atom/type", "10"),
    ("cpu_atom/cpus", "2-3"),
    ("cpu_atom/format/event", "config:0-7"),
];

fn one(text: &str, files: &[(&str, &str)]) -> Spec {
    let mut specs = parse_list(text, &machine(files).1).unwrap();
    assert_eq!(specs.len(), 1, "{text}");
    specs.remove(0)
}

fn on(spec: &Spec, cpu: i32) -> Option<(u32, u64)> {
    spec.selector(Cpu(cpu)).map(|selector| (selector.kind, selector.config[0]))
}

#[test]
fn every_tool_s_spelling_gives_the_same_event() {
    for (spellings, name, kind, config) in [
        ("cycles|CPU-Cycles|unhalted_core_cycles|hw-cpu-cycles| cycles ", "cycles", 0, 0),
        ("instructions:u|INSTRUCTIONS,usr|hw-instructions:U", "instructions:u", 0, 1),
        ("branch-misses:k|branch-mispredicts, os", "branch-misses:k", 0, 5),
        ("cycles:ppu|cycles:pp,usr", "cycles:upp", 0, 0),
        ("cs:uk|sw-context-switches|cs,usr,os", "context-switches", 1, 3),
        ("faults|SOFT-PAGE_FAULT.ALL", "page-faults", 1, 2),
        ("dc-misses|l1-dcache-load-misses", "L1-dcache-load-misses", 3, 0x10000),
        ("hw-cache-dtlb|dTLB-loads", "dTLB-loads", 3, 3),
        ("hw-cache-misses|LLC-MISSES", "cache-misses", 0, 3),
        ("r1A8|0x1a8|r0x1a8", "r1a8", 4, 0x1a8),
        ("SCHED:sched_switch", "sched:sched_switch", 2, 316),
    ] {
        for text in spellings.split('|') {
            let spec = one(text, AMD);
            assert_eq!((&*spec.name(), on(&spec, 0)), (name, Some((kind, config))), "{text}");
        }
    }
}

#[test]
fn amd_s_event_number_is_split_over_two_ranges() {
    let spec = one("cpu/event=0x28f, umask=3/u", AMD);
    assert_eq!((on(&spec, 0), spec.modes), (Some((4, 0x2_0000_038f)), Modes::User));
}

#[test]
fn qualifiers_are_applied_and_never_dropped() {
    assert_eq!(on(&one("cycles,cmask=2,inv", AMD), 0), Some((4, 0x0280_0076)));
    assert_eq!(parse_list("page-faults,inv", &machine(AMD).1).unwrap_err().status, Status::Unavailable);
}

#[test]
fn an_uncore_event_is_opened_only_on_its_cpus() {
    let spec = one("amd_l3/by-slice,slice=3/", AMD);
    assert_eq!(
        (spec.selectors[0].config[3], spec.exists_on(Cpu(8)), spec.exists_on(Cpu(1))),
        (0x30, true, false)
    );
}

#[test]
fn a_hybrid_cpu_gets_each_core_s_own_pmu() {
    let both = |text| [0, 3].map(|cpu| on(&one(text, HYBRID), cpu));
    assert_eq!(both("instructions"), [Some((0, 4 << 32 | 1)), Some((0, 10 << 32 | 1))]);
    assert_eq!(both("r3c"), [Some((4, 0x3c)), Some((10, 0x3c))]);
    assert_eq!(both("cpu/event=0x3c/"), both("r3c"));
    assert_eq!(both("cpu_atom/event=1/"), [None, Some((10, 1))]);
    assert_eq!(both("slots"), [Some((4, 4)), None]);
    assert_eq!(both("cpu-clock"), [Some((1, 0)); 2]);
}

#[test]
fn a_comma_before_a_name_starts_the_next_event() {
    let specs = parse_list("cycles,usr,cpu/event=1,umask=2/,faults", &machine(AMD).1).unwrap();
    assert_eq!(
        specs.iter().map(Spec::name).collect::<Vec<_>>(),
        ["cycles:u", "cpu/event=1,umask=2/", "page-faults"]
    );
}

#[test]
fn a_bad_spec_is_refused_with_its_cause() {
    for (text, cause) in [
        ("instrutions", "Did you mean instructions"),
        ("sched:sched_swich", "Did you mean sched:sched_switch"),
        ("cycles:x", "not a modifier"),
        ("cpu/event=0x1000/", "too large for 'event'"),
        ("cpu/evnt=1/", "its terms are cmask, event, inv, umask"),
        ("cpu/event=ten/", "needs a number"),
        ("cpu/event=1", "not of the form"),
        ("gpu/event=1/", "it has amd_l3, cpu"),
        ("amd_l3/by-slice/", "needs a value for 'slice'"),
        (" , ", "empty"),
    ] {
        let message = parse_list(text, &machine(AMD).1).unwrap_err().message;
        assert!(message.contains(cause), "{text}: {message}");
    }
}
