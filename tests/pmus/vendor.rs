//! Events by their vendors' names.

use crate::machine::*;
use crate::support::*;
use pmctop::pmc::{Sysfs, parse_list};

/// A fixture's rows, without its heading.
pub fn rows(text: &'static str) -> impl Iterator<Item = Vec<&'static str>> {
    text.lines().skip(1).map(|line| line.split(' ').collect())
}

fn encoding(machine: &Machine, event: &str) -> [u64; 2] {
    let spec = parse_list(event, &Sysfs::at(machine.scratch.path("sys"))).unwrap().remove(0);
    [spec.selectors[0].config[0], spec.selectors[0].config[1]]
}

#[test]
fn encodings_are_those_of_perf() {
    let rows = Vec::from_iter(rows(include_str!("encodings.txt")));
    let of_cpus = Vec::from_iter(rows.chunk_by(|a, b| a[0] == b[0]));
    assert!(rows.len() >= 400 && of_cpus.len() >= 25);
    for rows in of_cpus {
        let machine = Machine::files((rows[0][1], rows[0][0]));
        for row in rows {
            let expected = [row[4], row[5]].map(|hex| u64::from_str_radix(hex, 16).unwrap());
            assert_eq!(encoding(&machine, &format!("{}/{}/", row[2], row[3])), expected, "{row:?}");
        }
    }
}

#[test]
fn names_take_any_case_libpmc_s_qualifiers_and_hiperf_s_spelling() {
    let (intel, arm) = (Machine::files(SKYLAKE), Machine::files(NEOVERSE_V2));
    for (machine, event, config) in [
        (&intel, " MEM_LOAD_RETIRED.L3_MISS:u", 0x20d1),
        (&intel, "MemLoadRetired.L3Miss", 0x20d1),
        (&intel, "mem-load-retired-l3-miss", 0x20d1),
        (&intel, "uops_issued.any,cmask=1,inv", 0x180_010e),
        (&arm, "L1D_CACHE_REFILL", 0x3),
        (&arm, "raw-l1-dcache-refill", 0x3),
        (&arm, "raw-l1-itlb-refill", 0x2),
        (&arm, "raw-instruction-retired", 0x8),
        (&arm, "RAW-CPU-CYCLES", 0x11),
        (&arm, "raw-exception-taken", 0x9),
        (&arm, "raw-br-mis-pred-retired", 0x22),
    ] {
        assert_eq!(encoding(machine, event)[0], config, "{event}");
    }
}

#[test]
fn sampling_is_precise_where_the_event_and_the_machine_allow() {
    needs_mocks!();
    let machine = Machine::new(ALDER_LAKE);
    for (setting, event, name, precise) in [
        ("", "mem_load_retired.l3_miss", "mem_load_retired.l3_miss:pp", 2),
        ("", "mem_load_retired.l3_miss:p", "mem_load_retired.l3_miss:p", 1),
        ("MOCK_NO_PEBS=1", "mem_load_retired.l3_miss", "mem_load_retired.l3_miss", 0),
        ("", "cpu_core/mem_load_retired.l3_miss/", "cpu_core/mem_load_retired.l3_miss/", 0),
        ("", "l1d.replacement", "l1d.replacement", 0),
    ] {
        let frames = machine.sh(&format!("{setting} pmctop -l 0.1 -S {event}")).ok();
        assert!(frames.contains(&format!("PMC: [{name}]")), "{frames}");
        assert_eq!(frames.contains("callers are read later"), precise > 0, "{frames}");
        assert_eq!(
            Vec::from_iter(machine.hardware().iter().map(|event| (event.cpu, event.precise))),
            [(0, precise)]
        );
    }
    machine.sh("pmctop -l 0.1 -S br_misp_retired.all_branches").ok();
    assert_eq!(machine.groups(), ["0 4:c5", "1 10:c5"]);
    assert!(!machine.sh("pmctop stat -e inst_retired.any,cycles:pp true").ok().contains("not supported"));
    machine
        .sh("MOCK_NO_PEBS=1 pmctop -l 0.1 -S mem_trans_retired.load_latency_gt_32")
        .fails(69, "needs precise sampling");
    machine
        .sh("pmctop stat --strict -e mem_trans_retired.load_latency_gt_32 true")
        .fails(69, "cannot be counted");
    machine.sh("pmctop stat -e cpu/mem_load_retired.l3_miss/ true").fails(0, "leaves out CPU 1");
    machine.sh("MOCK_NO_PEBS=1 pmctop -l 0.1 -S cycles:p").fails(69, "use fewer p's");
}

#[test]
fn precise_samples_teach_the_joiner_nothing() {
    needs_mocks!();
    let machine = Machine::new(SKYLAKE);
    machine.scratch.build("stacks", "stacks", "");
    let joined = |event| {
        machine.sh(&format!("pmctop -O run.log --sampler perf -P {event} ./stacks working 0.3 400")).ok();
        machine.scratch.report("run.log")["events"][0]["joined"].as_u64().unwrap()
    };
    assert_eq!((joined("cycles") > 50, joined("cycles:pp")), (true, 0));
}

#[test]
fn list_searches_any_cpu_s_names() {
    let scratch = Scratch::new();
    let line = "mem_load_retired.l3_miss  vendor       event=0xd1,umask=0x20 (precise)\n";
    assert_eq!(scratch.pmctop("list --cpuid GenuineIntel-6-55-4 LOAD_RETIRED.L3_MISS").ok(), line);
    assert!(
        scratch.pmctop("list --cpuid GenuineIntel-6-97-2 topdown_fe_bound.all").ok().contains("(cpu_atom)")
    );
    assert!(scratch.pmctop("list --cpuid 0x410fd0c0 raw-l2-dcache-refill").ok().contains("event=0x17"));
    scratch.pmctop("list --cpuid GenuineIntel-6-1-1").fails(69, "no table of events for GenuineIntel-6-1-1");
    scratch.pmctop("list --cpuid skylake").fails(64, "such as GenuineIntel-6-55-4");
}

#[test]
fn a_wrong_name_gets_the_nearest_and_completion_offers_the_right_ones() {
    needs_mocks!();
    let machine = Machine::new(ZEN_4);
    machine.sh("pmctop -S ex_ret_brn_mis").fails(64, "Did you mean ex_ret_brn_misp");
    machine.sh("pmctop -S mem_load_retired.l3_miss").fails(69, "an event of other CPUs");
    for before in ["-S", "stat -e"] {
        let line = format!(
            r#"source <(pmctop completions bash); COMP_WORDS=(pmctop {before} ex_ret_ins)
               COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _pmctop pmctop ex_ret_ins "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        assert_eq!(machine.sh(&line).ok(), "ex_ret_instr\n");
    }
}

#[test]
fn an_unknown_cpu_has_the_generic_events_until_the_user_adds_a_table() {
    needs_mocks!();
    let (machine, absence) = (
        Machine::new(("icelake", "GenuineIntel-30-1-0")),
        "no table of events for this CPU (GenuineIntel-30-1-0)",
    );
    let listed = machine.sh("pmctop list");
    assert!(listed.out.contains("branch-misses") && listed.err.contains(absence), "{listed:#?}");
    machine.sh("pmctop -l 0.1 -S instructions").ok();
    machine.sh("pmctop -l 0.1 -S mem_load_retired.l3_miss").fails(69, absence);

    machine.put(
        "mine/cache.JSON",
        r#"[{"EventName": "NEW.MISS", "EventCode": "0xD1", "UMask": "0x40", "PEBS": "1"}]"#,
    );
    for table in ["mine", "mine/cache.JSON"] {
        assert!(
            machine
                .sh(&format!("PMCTOP_EVENTS={table} pmctop -l 0.1 -S new.miss"))
                .ok()
                .contains("[new.miss:pp]")
        );
        assert_eq!(machine.groups(), ["0 4:40d1", "1 4:40d1"]);
    }
    machine.put("mine/bad.json", "[{");
    machine.sh("PMCTOP_EVENTS=mine pmctop list").fails(65, "mine/bad.json: EOF while parsing");
    machine
        .sh("PMCTOP_EVENTS=none pmctop stat -e new.miss true")
        .fails(66, "cannot read the table of events none");
    machine.sh("PMCTOP_EVENTS=none pmctop stat true").ok();
}

#[test]
fn on_a_hybrid_cpu_a_table_must_say_which_kind_of_core_it_is_for() {
    needs_mocks!();
    let (machine, table) =
        (Machine::new(ALDER_LAKE), r#"{"Events": [{"EventName": "NEW.MISS", "EventCode": "0x77"}]}"#);
    machine.put("vague/core.json", table);
    for arguments in ["-e new.miss", "--topdown"] {
        machine
            .sh(&format!("PMCTOP_EVENTS=vague pmctop stat {arguments} true"))
            .fails(65, "new.miss needs a Unit");
    }
    machine.put("clear/cpu_core/core.json", table);
    machine.sh("PMCTOP_EVENTS=clear pmctop stat -e new.miss true").ok();
    assert_eq!(machine.groups(), ["0 4:77"]);
    machine.sh("PMCTOP_EVENTS=proc pmctop list").fails(65, "no event of a core");
}
