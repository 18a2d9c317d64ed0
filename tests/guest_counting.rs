//! Counting with a PMU, in the emulated guest.

#[macro_use]
mod support;
mod counts;

use counts::*;
use support::*;

mod one_cpu {
    use super::*;

    const LOOP: f64 = 2e8;

    #[test]
    #[ignore = "runs in the guest: tests/guest/run"]
    fn arm_s_and_hiperf_s_names_count_the_same_loop() {
        let (scratch, events) = (Scratch::new(), ["INST_RETIRED:u", "raw-instruction-retired:u"]);
        let table = Table::of(&scratch, &format!("-e {} counted 200000000", events.join(",")));
        events.iter().for_each(|event| assert_near(table.sum(event, None), LOOP, LOOP / 1000.0, &table));
        // Only the vendor's table has this one.
        assert!(scratch.pmctop("list l1d_cache_refill_rd").ok().contains("event=0x42"));
        let table = Table::of(&scratch, "-e l1d_cache_refill_rd counted 1000");
        assert_eq!(table.rows("l1d_cache_refill_rd")[0]["status"], "counted");
    }

    #[test]
    #[ignore = "runs in the guest: tests/guest/run"]
    fn the_self_check_passes() {
        let text = Scratch::new().pmctop("doctor --self-check").ok();
        let subjects =
            Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("ok  ")?.split(' ').next()));
        assert_eq!(subjects, ["instructions", "inst_retired", "cycles", "sampling"], "{text}");
    }

    #[test]
    #[ignore = "runs in the guest: tests/guest/run"]
    fn a_known_loop_is_counted_exactly_at_two_cycles_an_instruction() {
        for split in ["", "--per-core", "--per-thread"] {
            let arguments = format!("{split} -e cycles:u,instructions:u,branches counted 50000000 150000000");
            let table = Table::of(&Scratch::new(), &arguments);
            assert_near(table.sum("instructions:u", None), LOOP, LOOP / 1000.0, &table);
            assert!(table.rows("branches")[0]["count"].is_null(), "{table:?}");
            // Outside the loops, the two counters may be read a few instructions apart.
            for row in table.rows("instructions:u").into_iter().filter(|row| row["comm"] != "counted") {
                assert_near(metric(row, "cycles per instruction"), 2.0, 0.01, &table);
                assert_eq!(row["estimated"], false, "{table:?}");
            }
            if split == "--per-thread" {
                assert_near(table.sum("instructions:u", Some("loop1")), 5e7, 5e4, &table);
                assert_near(table.sum("instructions:u", Some("loop2")), 15e7, 15e4, &table);
            }
        }
    }

    #[test]
    #[ignore = "runs in the guest: tests/guest/run"]
    fn the_live_table_has_half_an_instruction_per_cycle() {
        for events in ["-p cycles:u -p instructions:u", "-s cycles:u -s instructions:u"] {
            let frames = Scratch::new().pmctop(&format!("-T -w 0.1 {events} counted 200000000")).ok();
            let rows = frames.lines().filter(|line| line.contains(" counted ") && line.contains("M/s"));
            let ratios: Vec<_> = rows.map(|row| row.split_whitespace().nth(6).unwrap()).collect();
            assert!(ratios.len() >= 4 && ratios.iter().all(|&ratio| ratio == "0.50"), "{frames}");
        }
    }

    #[test]
    #[ignore = "runs in the guest: tests/guest/run"]
    fn twelve_multiplexed_events_are_scaled_and_marked() {
        let (scratch, events) = (Scratch::new(), ["instructions:u"; 12].join(","));
        for split in ["", "--per-core"] {
            let table = Table::of(&scratch, &format!("{split} -e {events} counted 400000000"));
            assert_eq!(table.rows("instructions:u").len(), 12);
            for row in table.rows("instructions:u") {
                assert_near(row["scaled"].as_f64().unwrap(), 2.0 * LOOP, LOOP / 25.0, &table);
                assert!(row["estimated"] == true && row["coverage"].as_f64() < Some(0.7), "{table:?}");
            }
        }
        let columns = scratch.pmctop(&format!("-p {events} counted 100000000")).err;
        assert_eq!(columns.matches('~').count(), 12, "{columns}");
    }

    #[test]
    #[ignore = "runs in the guest: tests/guest/run"]
    fn without_privilege_totals_are_exact_and_threads_are_marked_estimates() {
        use std::os::unix::process::CommandExt;
        const PARANOID: &str = "/proc/sys/kernel/perf_event_paranoid";
        let (scratch, level) = (Scratch::new(), std::fs::read(PARANOID).unwrap());
        let as_user = |arguments| {
            let line = format!("\"$PMCTOP\" stat --format json --per-thread {arguments}");
            Ran::of(scratch.shell(&line).uid(65534))
        };
        std::fs::write(PARANOID, "2").unwrap();
        let runs =
            ["-e faults faults", "-e cycles counted 50000000 150000000", "-e faults true"].map(as_user);
        std::fs::write(PARANOID, level).unwrap();
        let [faults, cycles, alone] = runs.map(|ran| Table::parse(&ran.ok()));
        faults.assert_faults_by_thread();
        assert_near(cycles.sum("cycles", None), 2.0 * LOOP, LOOP / 500.0, &cycles);
        assert_near(cycles.sum("cycles", Some("loop2")), 3e8, 1e7, &cycles);
        let is_marked = |row: &&serde_json::Value| row["tid"].is_null() || row["estimated"] == true;
        assert!(faults.rows("faults").iter().all(is_marked), "{faults:?}");
        assert!(matches!(alone.rows("faults")[..], [row] if !is_marked(&row)), "{alone:?}");
    }

    #[test]
    #[ignore = "runs in the guest: tests/guest/run"]
    fn a_group_too_large_for_the_pmu_is_refused() {
        let (scratch, events) = (Scratch::new(), ["instructions"; 10].join(","));
        scratch.pmctop(&format!("stat -g {events} touch ran")).fails(64, "too large for the PMU");
        assert!(!scratch.path("ran").exists());
    }
}

mod four_cpus {
    use super::*;

    /// The guest's kernel is older than the others that the tests run on.
    #[test]
    #[ignore = "runs in the guest: tests/guest/run"]
    fn each_thread_has_its_own_faults_launched_or_attached() {
        let scratch = Scratch::new();
        Table::of(&scratch, "--per-thread -e faults faults").assert_faults_by_thread();
        let mut workload = Running::ready(scratch.command("faults").arg("late"));
        let line = format!("exec \"$PMCTOP\" stat --per-thread -e faults -p {}", workload.pid());
        attached(&scratch, &mut workload, &line).assert_faults_by_thread();
    }

    #[test]
    #[ignore = "runs in the guest: tests/guest/run"]
    fn time_on_another_cpu_is_not_taken_for_multiplexing() {
        let line =
            "--per-core -e instructions sh -c 'for mask in 1 2 4 8; do taskset $mask counted 1000000; done'";
        let table = Table::of(&Scratch::new(), line);
        let rows = table.rows("instructions");
        assert!(rows.len() == 4 && rows.iter().all(|row| row["estimated"] == false), "{table:?}");
    }

    fn set_online(cpu: u32, is_online: bool) {
        let switch = format!("/sys/devices/system/cpu/cpu{cpu}/online");
        std::fs::write(switch, if is_online { "1" } else { "0" }).unwrap();
    }

    #[test]
    #[ignore = "runs in the guest: tests/guest/run"]
    fn cpus_that_come_or_return_during_a_run_are_sampled_and_counted() {
        let scratch = Scratch::new();
        set_online(3, false);
        let line = "exec \"$PMCTOP\" -N --freq 200 -S cpu-clock -C -s faults -O run.log -o out 2>err";
        let mut pmctop = Running::start(&mut scratch.shell(line));
        wait_for_text(&scratch, "out", "");
        set_online(2, false);
        wait_for_text(&scratch, "err", "CPU 2 went offline");
        for cpu in [2, 3] {
            set_online(cpu, true);
            wait_for_text(&scratch, "err", &format!("CPU {cpu} came online during the run"));
            scratch.sh(&format!("taskset {} sh -c 'faults; counted 20000000'", 1 << cpu)).ok();
        }
        pmctop.signal(rustix::process::Signal::INT);
        assert!(pmctop.wait().success());
        let rows = columns(&std::fs::read_to_string(scratch.path("out")).unwrap());
        assert!(
            matches!(rows.last().unwrap()[..], [_, _, two, three] if two.min(three) > 12_000.0),
            "{rows:?}"
        );
        let report = scratch.report("run.log --comm loop1 --by cpu");
        assert!([2, 3].iter().all(|&cpu| share_of(&report["events"][0], "cpu", cpu) > 10.0), "{report}");
    }

    #[test]
    #[ignore = "runs in the guest: tests/guest/run"]
    fn a_command_is_followed_onto_a_cpu_that_was_offline_at_the_start() {
        set_online(3, false);
        let command = "sh -c 'echo 1 >/sys/devices/system/cpu/cpu3/online; taskset 8 faults'";
        let table = Table::of(&Scratch::new(), &format!("--per-core -e faults {command}"));
        let row = table.rows("faults").pop().unwrap();
        assert!(row["cpu"] == 3 && row["count"].as_u64() > Some(12_000), "{table:?}");
    }
}
