//! `--topdown`.

use crate::drivers::as_a_user;
use crate::machine::*;
use crate::support::*;
use crate::vendor::rows;

const PARTS: [&str; 4] = ["retiring", "frontend_bound", "backend_bound", "bad_speculation"];
const SMT: &str = "sys/devices/system/cpu/smt/active";

#[test]
fn shares_of_scripted_counts_are_those_of_perf_s_formulas() {
    needs_mocks!();
    let cases = Vec::from_iter(rows(include_str!("topdown.txt")));
    assert!(cases.len() >= 30);
    for case in cases {
        let [id, driver, slots, smt, pmu, percents, counts @ ..] = &case[..] else { panic!("{case:?}") };
        let machine = Machine::new((driver, id));
        machine.set_slots(slots.parse().unwrap());
        machine.put(SMT, if *smt == "OFF" { "0" } else { "1" });
        let target = if *smt == "SMT" { "true" } else { "-a true" };
        let table = machine.json(&format!(
            "MOCK_COUNTS=' {}' pmctop stat --topdown --format json {target}",
            counts.join(" ")
        ));
        let row = table["topdown"].as_array().unwrap().iter().find(|row| row["core"] == *pmu).expect(id);
        for (part, expected) in PARTS.iter().zip(percents.split(',')) {
            assert_near(row[part].as_f64().unwrap(), expected.parse().unwrap(), 1e-5, (&case, row));
        }
    }
}

#[test]
fn each_kind_of_core_gets_its_group() {
    needs_mocks!();
    for (cpu, groups) in [
        (HASWELL, &["* 4:3c,19c,10e,2c2,100030d"][..]),
        (ICE_LAKE, &["* 4:400,8000,8200,8300,8100,100d,104010d"]),
        (ALDER_LAKE, &["0 4:400,8000,8200,8300,8100,10ad", "1 10:3c,c2,71,74"]),
        (ZEN_4, &["* 4:76,c1,1000001a0,100001ea0,7aa"]),
        (NEOVERSE_V2, &["* 8:11,3e,3d,3f,3a,3b,10"]),
        (("neoverse", "0x413fd0c1"), &["* 8:11,23,24"]),
        (("icelake", "GenuineIntel-30-1-0"), &["* 4:400,8000,8200,8300,8100"]),
    ] {
        let machine = Machine::new(cpu);
        machine.sh("pmctop stat --topdown --strict true").ok();
        assert_eq!(machine.groups(), groups, "{cpu:?}");
    }
}

#[test]
fn a_pmu_without_the_events_says_so() {
    needs_mocks!();
    for cpu in [APPLE_M1, ("zen", "AuthenticAMD-23-31-0"), ("skylake", ICE_LAKE.1)] {
        let (machine, cause) = (Machine::new(cpu), "lacks the events for top-down");
        let ran = machine.sh("pmctop stat --topdown true");
        assert!(ran.status == 0 && ran.out.contains("no result") && ran.err.contains(cause), "{ran:#?}");
        assert!(machine.groups().is_empty());
        machine.sh("pmctop stat --topdown --strict true").fails(69, cause);
        machine.sh("pmctop --topdown true").fails(69, cause);
    }
}

#[test]
fn groups_leave_room_for_the_watchdog_and_fit_few_counters() {
    needs_mocks!();
    let machine = Machine::new(SKYLAKE);
    let groups = |line: &str| {
        machine.sh(line).ok();
        machine.groups()
    };
    assert_eq!(groups("MOCK_COUNTERS=2 pmctop stat --topdown true"), ["* 4:2c2,10d", "* 4:3c,19c,10e"]);
    machine.put(SMT, "1");
    assert_eq!(groups("pmctop stat --topdown true"), ["* 4:23c,13c", "* 4:3c,19c,10e,2c2,20010d"]);
    // Only a privileged user may count a core's other thread.
    assert_eq!(
        groups(&as_a_user(&machine, "stat --topdown true")),
        ["* 4:23c,13c", "* 4:3c,19c,10e,2c2,10d"]
    );
    machine.put("proc/sys/kernel/nmi_watchdog", "1");
    assert_eq!(groups("pmctop stat --topdown true"), ["* 4:20010d,23c,13c", "* 4:3c,19c,10e,2c2"]);
    std::fs::remove_file(machine.scratch.path("sys/bus/event_source/devices/cpu/format/any")).unwrap();
    assert_eq!(groups("pmctop stat --topdown true"), ["* 4:10d,23c,13c", "* 4:3c,19c,10e,2c2"]);

    let machine = Machine::new(NEOVERSE_V2);
    machine.sh("MOCK_COUNTERS=2 pmctop stat --topdown --strict true").ok();
    assert_eq!(machine.groups(), ["* 8:11,3e,3d", "* 8:3b,10", "* 8:3f,3a"]);
    machine.sh("pmctop stat -g r1,r2,r3,r4,r5,r8,r9 true").fails(64, "only its first 6 events");
}

#[test]
fn counts_that_cannot_be_true_give_no_result() {
    needs_mocks!();
    for (cpu, counts) in [
        (SKYLAKE, "4:19c=0 4:10e=0 4:2c2=0 4:10d=0"),
        (ICE_LAKE, "4:8000=0 4:8100=0 4:8200=0 4:8300=0"),
        (NEOVERSE_V2, "8:3d=0 8:3e=0 8:3f=0 8:10=0"),
        (ZEN_4, "4:76=10 4:c1=30 4:1000001a0=30 4:100001ea0=30 4:7aa=30"),
    ] {
        let text = Machine::new(cpu).sh(&format!("MOCK_COUNTS=' {counts}' pmctop stat --topdown true")).ok();
        assert!(text.contains("no result") && !text.contains("sample next"), "{text}");
    }
}

#[test]
fn where_threads_can_only_be_estimated_there_is_only_a_total() {
    needs_mocks!();
    let machine = Machine::new(ICE_LAKE);
    let ran = machine.sh(&format!("MOCK_OLD=1 {}", as_a_user(&machine, "stat --topdown --per-thread true")));
    assert!(ran.status == 0 && ran.err.contains("top-down has only a total"), "{ran:#?}");
    assert!(machine.hardware().iter().all(|event| event.period == 0));
}

#[test]
fn the_next_command_can_be_pasted() {
    needs_mocks!();
    let machine = Machine::new(ZEN_4);
    let counts = "MOCK_COUNTS=' 4:76=3e8 4:c1=258 4:1000001a0=4b0 4:100001ea0=e10 4:7aa=4b0'";
    let text = machine
        .sh(&format!(
            r#"{counts} pmctop stat --topdown sh -c 'printf "%s|" "$@" >>seen' - "it's" '$x y' $'\e\n' ''"#
        ))
        .ok();
    let expected = "\n top-down  retiring  front end  back end  bad speculation  sample next\
                    \n cpu          10.0%      20.0%     60.0%            10.0%  de_no_dispatch_per_slot.backend_stalls\n";
    assert!(text.contains(expected) && !text.contains('\x1b'), "{text}");
    machine.sh(text.lines().last().unwrap()).ok();
    assert_eq!(machine.groups(), ["0 4:100001ea0", "1 4:100001ea0"]);
    assert_eq!(
        std::fs::read_to_string(machine.scratch.path("seen")).unwrap(),
        "it's|$x y|\x1b\n||".repeat(2)
    );

    let table =
        machine.sh(&format!("{counts} pmctop stat -a -c 1 -d 0.1 --per-core --topdown --format csv")).ok();
    let lines = Vec::from_iter(table.lines());
    assert!(
        lines[0].starts_with("core,cpu,retiring,")
            && lines[1].starts_with("cpu,1,10.0,20.0,60.0,10.0,false,"),
        "{table}"
    );
    assert!(lines[1].contains(",pmctop -c 1 -S de_no_dispatch_per_slot.backend_stalls,"), "{table}");
}

#[test]
fn top_has_the_four_columns_for_each_process_live_and_in_a_replay() {
    needs_mocks!();
    let machine = Machine::new(("icelake", "GenuineIntel-30-1-0"));
    machine.scratch.build("split", "split", "");
    for line in ["pmctop --topdown -T --accumulate -O run.log ./split 0.3", "pmctop -T -R run.log"] {
        let frames = machine.sh(line).ok();
        // The mock counts the same for each of the four.
        let has_row =
            frames.lines().any(|line| line.contains(" split ") && line.contains("   25   25   25   25"));
        assert!(frames.contains("RET%  FE%  BE% BAD%") && has_row, "{frames}");
    }
}
