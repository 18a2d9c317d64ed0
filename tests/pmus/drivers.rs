//! What the drivers demand, and what pmctop makes of their refusals.

use crate::machine::*;
use crate::support::*;

#[test]
fn instructions_are_sampled_and_the_usual_events_counted_on_every_pmu() {
    needs_mocks!();
    let alone = ["* 0:0", "* 0:1", "* 0:4", "* 0:5"];
    let on_each = ["0 0:0", "0 0:1", "0 0:4", "0 0:5", "1 0:0", "1 0:1", "1 0:4", "1 0:5"];
    let hybrid = [
        "0 0:400000000",
        "0 0:400000001",
        "0 0:400000004",
        "0 0:400000005",
        "1 0:a00000000",
        "1 0:a00000001",
        "1 0:a00000004",
        "1 0:a00000005",
    ];
    for cpu in [HASWELL, ICE_LAKE, ALDER_LAKE, ZEN_4, NEOVERSE_V2, APPLE_M1] {
        let machine = Machine::new(cpu);
        machine.scratch.build("split", "split", "");
        let ran = machine.sh("pmctop -S instructions --accumulate ./split 0.2");
        assert!(ran.out.contains("PMC: [instructions]") && ran.out.contains(" hash_block "), "{ran:#?}");
        assert!(!ran.out.contains("instead") && !ran.out.contains("scaled"), "{ran:#?}");
        let sampled = if cpu == ALDER_LAKE { [hybrid[1], hybrid[5]] } else { [on_each[1], on_each[5]] };
        assert_eq!(machine.groups(), sampled, "{cpu:?}");
        assert!(machine.hardware().iter().all(|event| event.exclude_guest == u8::from(cpu == APPLE_M1)));
        assert!(machine.opened().iter().all(|event| event.harms_others == 0));

        let table =
            machine.json("pmctop stat --format json -e cycles,instructions,branches,branch-misses true");
        assert!(
            table["rows"].as_array().unwrap().iter().all(|row| row["count"].as_u64() > Some(0)),
            "{table:#}"
        );
        let counted: &[_] = if cpu == ALDER_LAKE {
            &hybrid
        } else if cpu == APPLE_M1 {
            &on_each
        } else {
            &alone
        };
        assert_eq!(machine.groups(), counted, "{cpu:?}");
        assert!(machine.sh("pmctop stat true").ok().contains(" IPC"));
    }
}

#[test]
fn an_event_that_one_kind_of_core_lacks_goes_on_with_the_other() {
    needs_mocks!();
    let machine = Machine::new(ALDER_LAKE);
    for (event, group, lacking) in
        [("L1-icache-loads", "1 3:a00000001", 0), ("L1-dcache-load-misses", "0 3:400010000", 1)]
    {
        for command in ["-l 0.1 -O run.log -S", "stat -a -d 0.1 -e"] {
            let ran = machine.sh(&format!("pmctop {command} {event}"));
            assert!(
                ran.status == 0 && ran.err.contains(&format!("{event} leaves out CPU {lacking}")),
                "{ran:#?}"
            );
            assert_eq!(machine.groups(), [group]);
        }
        assert!(machine.sh("pmctop list").ok().contains(event));
    }
    machine.sh("pmctop stat -g cycles,L1-icache-loads true").fails(0, "a group is counted in parts");
    machine.sh("pmctop -l 0.1 -S L1-icache-stores").fails(69, "L1-icache-stores");
    assert!(!machine.sh("pmctop list").ok().contains("L1-icache-stores"));
}

#[test]
fn fractions_of_slots_get_their_leader_and_no_period() {
    needs_mocks!();
    let machine = Machine::new(ICE_LAKE);
    for events in [
        "-e topdown-retiring,topdown-be-bound",
        "-e topdown-retiring,slots,topdown-be-bound",
        "-g topdown-retiring,topdown-be-bound",
    ] {
        assert!(!machine.sh(&format!("pmctop stat {events} true")).ok().contains('<'));
        assert_eq!(machine.groups(), ["* 4:400,8000,8300"]);
    }
    let machine = Machine::new(ALDER_LAKE);
    for line in [
        "pmctop stat --per-thread -e topdown-retiring true",
        &as_a_user(&machine, "stat --per-thread -e topdown-retiring true"),
    ] {
        assert!(!machine.sh(line).ok().contains("not supported"));
        assert!(
            machine.groups().contains(&"0 4:400,8000".to_owned())
                && machine.groups().contains(&"1 10:c2".to_owned())
        );
        assert!(machine.hardware().iter().all(|event| event.period == 0));
    }
}

pub fn as_a_user(machine: &Machine, arguments: &str) -> String {
    format!("{} env LD_PRELOAD=$PWD/driver.so ./pmctop {arguments}", machine.scratch.as_a_user())
}

#[test]
fn energy_is_of_the_package_in_joules_and_of_no_thread() {
    needs_mocks!();
    let machine = Machine::new(SKYLAKE);
    let run = |arguments| machine.sh(&format!("MOCK_COUNTS=' b:2=280000000' pmctop {arguments} sleep 0.1"));
    let ran = run("stat -e power/energy-pkg/,cycles");
    assert!(
        ran.out.contains("2.500000 Joules  power/energy-pkg/") && ran.out.contains(" Joules/sec"),
        "{ran:#?}"
    );
    assert!(ran.err.contains("counts whole packages"), "{ran:#?}");

    let table: serde_json::Value =
        serde_json::from_str(&run("stat -a --per-thread --format json -e energy-pkg").ok()).unwrap();
    let [row] = &table["rows"].as_array().unwrap()[..] else { panic!("{table:#}") };
    assert!(
        row["tid"].is_null() && row["metrics"][0] == serde_json::json!({"value": 2.5, "unit": "Joules"}),
        "{row}"
    );
    let energy = machine.hardware().remove(0);
    let company = machine.opened().iter().filter(|event| event.group == energy.group).count();
    assert_eq!((energy.pid, energy.cpu, energy.period, company), (-1, 0, 0, 1));

    assert!(run("-O run.log -s energy-pkg").err.contains(" 2.500Joules"));
    let frame = machine.sh("pmctop -T -R run.log").ok();
    assert!(frame.contains("Count: 2.500Joules") && frame.contains(" 2.50J "), "{frame}");
    run("-S energy-pkg").fails(69, "counted but not sampled");
    run("stat -e power/energy-pkg/u").fails(64, "in every mode");
    let ran = machine.sh(&as_a_user(&machine, "stat -e energy-pkg,task-clock true"));
    assert!(
        ran.status == 0 && ran.out.contains("<not supported>") && ran.err.contains("whole machine"),
        "{ran:#?}"
    );
}

#[test]
fn an_event_that_takes_turns_is_scaled_and_marked() {
    needs_mocks!();
    let machine = Machine::new(ZEN_4);
    machine.scratch.build("split", "split", "");
    for target in ["-P", "-S"] {
        for (turns, factor) in [("", 1.0), ("MOCK_TURNS=1", 2.0)] {
            machine.sh(&format!("{turns} pmctop -O run.log -n 1000000 {target} cycles ./split 0.4")).ok();
            let report = machine.scratch.report("run.log --comm split");
            let (event, notices) = (&report["events"][0], report["notices"].to_string());
            let mean = event["period"].as_f64().unwrap() / event["samples"].as_f64().unwrap();
            assert_near(mean / 1e6, factor, 0.1 * (factor - 1.0), &report);
            let text = machine.scratch.pmctop("report run.log").ok();
            let marks =
                [event["multiplexed"] == true, notices.contains("scaled up"), text.contains("samples, ~")];
            assert_eq!(marks, [factor > 1.0; 3], "{text}");
            assert!(!notices.contains("than were counted"), "{notices}");
        }
    }
}

#[test]
fn a_sample_that_skids_into_the_kernel_goes_to_its_place_in_user_mode() {
    needs_mocks!();
    let machine = Machine::new(SKYLAKE);
    for stacks in ["--sampler perf", "--sampler bpf", "--stacks fp"] {
        let copy = "dd if=/dev/zero of=/dev/null bs=1M count=10000 status=none";
        let ran = machine.sh(&format!("MOCK_SKID=1 pmctop -O run.log {stacks} -P cycles:u {copy}"));
        let event = &machine.scratch.report("run.log --by image")["events"][0];
        assert!(
            event["samples"].as_u64() > Some(50) && share_of(event, "image", "libc.so.6") > 90.0,
            "{event:#}"
        );
        assert!(share_of(event, "image", "[kernel]") == 0.0 && !ran.err.contains("kernel"), "{ran:#?}");
        ran.ok();
    }
}

#[test]
fn short_periods_are_not_advised_for_hardware_and_haswell_s_refusal_is_explained() {
    needs_mocks!();
    let machine = Machine::new(HASWELL);
    machine.sh("pmctop -n 1 -P cycles true").fails(64, "use -n 128 or more");
    machine.scratch.build("split", "split", "");
    let frames = machine.sh("pmctop --freq 50 -P cycles ./split 0.2").ok();
    assert!(frames.contains("raise --freq") && !frames.contains("-n 1"), "{frames}");
}

#[test]
fn the_kernel_s_limits_on_rate_and_frames_are_taken_as_they_are_now() {
    needs_mocks!();
    let machine = Machine::new(ZEN_4);
    machine.put("proc/sys/kernel/perf_event_max_sample_rate", "100000");
    machine.put("proc/sys/kernel/perf_event_max_stack", "8");
    machine.scratch.build("stacks", "stacks", "-fno-omit-frame-pointer");
    let line = "MOCK_RATE=proc/sys/kernel/perf_event_max_sample_rate pmctop -O run.log --stacks fp -P cycles ./stacks working 0.4 400";
    let ran = machine.sh(line);
    assert!(ran.status == 0 && ran.err.contains("sampling goes on at 200 Hz"), "{ran:#?}");
    assert!(machine.hardware().iter().all(|event| (event.period, event.max_stack) == (200, 8)));
    machine.scratch.stacks("run.log").assert_share(";[cut];", 80.0..);
}

#[test]
fn the_self_check_finds_counts_that_are_wrong() {
    needs_mocks!();
    let ran =
        Machine::new(ALDER_LAKE).sh("MOCK_COUNTS=' 4:1=bebc200 a:1=5f5e100' pmctop doctor --self-check");
    let lines = Vec::from_iter(
        ran.out.lines().filter(|line| line.starts_with("PMU") || line.contains(" instructions ")),
    );
    let expected = [
        "PMU cpu_atom of GenuineIntel-6-97-2",
        "NO  instructions       1.0000 in each round of a loop that has 2",
        "PMU cpu_core of GenuineIntel-6-97-2",
        "ok  instructions       2.0000 in each round of a loop that has 2",
    ];
    assert_eq!(lines, expected);
    ran.fails(71, "do not trust those events");
}
