//! Sampling on an emulated Arm PMU. `tests/guest/run` runs these; they change sysctls.

#[macro_use]
mod support;
use perf_event::{Builder, Counter, events::Software};
use support::*;

fn guest() -> Scratch {
    assert!(std::env::var_os("PMCTOP_GUEST").is_some(), "this test runs only in the guest: tests/guest/run");
    Scratch::new()
}

/// QEMU notices that a general counter has overflowed only at the next exception, so a loop
/// without system calls needs a fast timer beside it.
fn kicker(cpus: usize) -> Vec<Counter> {
    let kick = |cpu| {
        Builder::new(Software::CPU_CLOCK).any_pid().one_cpu(cpu).sample_period(40_009).enabled(true).build()
    };
    (0..cpus).map(|cpu| kick(cpu).unwrap()).collect()
}

mod one_cpu {
    use super::*;
    use std::os::unix::process::CommandExt;

    fn assert_three_to_one(scratch: &Scratch, event: &str) -> f64 {
        let report = scratch.report("run.log --comm three_to_one");
        assert_eq!(
            (&report["events"][0]["name"], report["notices"].as_array().unwrap().len()),
            (&event.into(), 0),
            "{report:#}"
        );
        let (heavy, light) = (
            share_of(&report["events"][0], "symbol", "heavy"),
            share_of(&report["events"][0], "symbol", "light"),
        );
        assert_near(heavy / light, 3.0, 0.15, &report);
        let stacks = scratch.stacks("run.log --comm three_to_one");
        assert_eq!(stacks.count(";main;call_heavy;heavy;"), stacks.count(";heavy;"));
        assert_eq!(stacks.count(";main;call_light;light;"), stacks.count(";light;"));
        stacks.assert_share(";three_to_one;_start;", 97.0..);
        report["events"][0]["period"].as_f64().unwrap() * (heavy + light) / 100.0
    }

    #[test]
    #[ignore = "runs in the guest: tests/guest/run"]
    fn hardware_events_show_3_to_1_with_callers_and_no_fallback() {
        let (scratch, _kicker) = (guest(), kicker(1));
        scratch.pmctop("--strict -O run.log -S instructions three_to_one 5").ok();
        let instructions = assert_three_to_one(&scratch, "instructions");
        scratch.pmctop("-O run.log -P cycles three_to_one 5").ok();
        assert_near(
            assert_three_to_one(&scratch, "cycles") / instructions,
            2.0,
            0.15,
            "cycles for each instruction",
        );
        std::fs::copy(scratch.path("run.log"), "/out/guest.log").unwrap();
    }

    #[test]
    #[ignore = "runs in the guest: tests/guest/run"]
    fn both_samplers_take_a_hardware_event_and_bpf_gets_its_deep_stacks_whole() {
        let (scratch, _kicker) = (guest(), kicker(1));
        for sampler in ["perf", "bpf"] {
            scratch.pmctop(&format!("--sampler {sampler} -O run.log -P instructions three_to_one 5")).ok();
            assert_three_to_one(&scratch, "instructions");
            assert_eq!(scratch.report("run.log")["sampler"], sampler);
        }
        for case in ["deep 0.2 1500", "untouched 0.2", "thread 0.1"] {
            scratch.pmctop(&format!("-O run.log -P cycles stacks {case}")).ok();
            let stacks = scratch.stacks("run.log --no-inline");
            stacks.assert_share(";bottom;", 50.0..);
            assert!(
                !stacks.0.iter().any(|(stack, _)| stack.contains(";[cut];") && stack.contains(";bottom")),
                "{case}"
            );
        }
    }

    #[test]
    #[ignore = "runs in the guest: tests/guest/run"]
    fn top_names_the_hardware_event_and_gives_ipc() {
        let (scratch, _kicker) = (guest(), kicker(1));
        let mut top = pty::Pty::pmctop(&scratch, "-n 1000003 -P instructions -P cycles three_to_one 5");
        top.sees("has exited");
        top.sees("PMC: [instructions]");
        top.sees_line(&["heavy", "call_heavy"]);
        top.press("e").sees_line(&["instructions", "cycles", "IPC"]);
        let row = top.sees_line(&["three_to", "heavy"]);
        assert_near(row.split('~').nth(1).unwrap()[..4].parse().unwrap(), 0.5, 0.03, &row);
        assert_eq!(top.press("q").exit_status(), 0);
    }

    #[test]
    #[ignore = "runs in the guest: tests/guest/run"]
    fn an_event_that_the_pmu_lacks_is_refused() {
        guest()
            .pmctop("-S branch-misses -l 1")
            .fails(69, "this machine cannot sample or count branch-misses");
    }

    #[test]
    #[ignore = "runs in the guest: tests/guest/run"]
    fn each_paranoid_level_gives_what_it_allows_and_says_the_rest() {
        let scratch = guest();
        let as_user = |arguments: &str| {
            Ran::of(scratch.shell(&format!("exec $PMCTOP {arguments}")).uid(65534).gid(65534))
        };
        for (level, system, command) in [
            (-1, "", ""),
            (0, "", ""),
            (1, "only your own processes;", ""),
            (2, "only your own processes, in user mode", "user mode only"),
        ] {
            std::fs::write("/proc/sys/kernel/perf_event_paranoid", level.to_string()).unwrap();
            for (flag, notice) in [("-S", system), ("-P", command)] {
                let ran = as_user(&format!("-O run.log {flag} cycles three_to_one 2"));
                assert!(
                    ran.status == 0 && ran.err.contains(notice) && ran.err.is_empty() == notice.is_empty(),
                    "{level} {flag}: {ran:#?}"
                );
                scratch
                    .stacks("run.log --comm three_to_one")
                    .assert_share(";main;call_heavy;heavy;", 65.0..80.0);
                let strict = as_user(&format!("--strict -O run.log {flag} cycles true"));
                assert_eq!(
                    strict.status,
                    if notice.is_empty() { 0 } else { 77 },
                    "{level} {flag}: {strict:#?}"
                );
            }
            as_user("-l 1 -P cycles -t 1").fails(77, "process 1 is another user's");
        }
        std::fs::write("/proc/sys/kernel/perf_event_paranoid", "3").unwrap();
        let remedy = "sysctl kernel.perf_event_paranoid=2";
        as_user("-l 1 -S cycles").fails(77, remedy);
        assert!(as_user("doctor").ok().contains(remedy));
        scratch.sh(remedy).ok();
        as_user("-l 0.1 -S cycles").ok();
    }

    #[test]
    #[ignore = "runs in the guest: tests/guest/run"]
    fn stacks_are_whole_through_signals_the_vdso_and_stubs() {
        let scratch = guest();
        for (case, stack, least) in [
            ("signal 0.2", ";main;interrupted;__kernel_rt_sigreturn;handler;bottom;", 90.0),
            ("vdso 0.2", ";main;read_clock;clock_gettime;__kernel_clock_gettime;", 30.0),
            ("plt 0.3", ";main;call_library;rand_r@plt;", 2.0),
            ("deep 0.2 48", ";main;descend;descend;", 90.0),
        ] {
            let stacks = scratch.record(&format!("stacks {case}"));
            stacks.assert_share(stack, least..);
            stacks.assert_share(";stacks;_start;", 97.0..);
        }
    }

    #[test]
    #[ignore = "runs in the guest: tests/guest/run"]
    fn a_module_loaded_during_the_run_is_named_unless_addresses_are_hidden() {
        let scratch = guest();
        let write = "dd if=/dev/zero of=/dev/ram0 bs=1M count=8 oflag=direct 2>/dev/null";
        let work = format!("for n in 1 2 3 4 5 6 7 8; do {write}; done");
        let stacks = scratch.record(&format!("--freq 4000 sh -c 'insmod /lib/brd.ko; sleep 1.2; {work}'"));
        stacks.assert_share(";brd_submit_bio;", 5.0..);
        assert!(share_of(&scratch.report("run.log --by image")["events"][0], "image", "[brd]") > 0.0);
        std::fs::write("/proc/sys/kernel/kptr_restrict", "2").unwrap();
        let hidden = scratch.record(&format!("--freq 4000 sh -c '{work}'"));
        std::fs::write("/proc/sys/kernel/kptr_restrict", "0").unwrap();
        hidden.assert_none("brd_");
        assert!(scratch.report("run.log")["notices"][0].as_str().unwrap().contains("kptr_restrict=0"));
    }
}

/// QEMU's CPUs share one instruction clock, so only the structure can be tested here.
mod four_cpus {
    use super::*;

    #[test]
    #[ignore = "runs in the guest: tests/guest/run"]
    fn four_cpus_merge_and_unmerge() {
        let scratch = guest();
        let work = "for cpu in 0 1 2 3; do taskset -c $cpu three_to_one 1 & done; wait";
        let mut top =
            pty::Pty::pmctop(&scratch, &format!("-T -O run.log -n 5000011 -S cycles sh -c '{work}'"));
        let samples = |line: String| -> u64 {
            line.split("Samples: ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap()
        };
        top.sees("has exited");
        let merged = samples(top.sees_line(&["PMC: [cycles]", "accumulate"]));
        let each = [("m", 0), ("p", 1), ("p", 2), ("p", 3)]
            .map(|(key, cpu)| samples(top.press(key).sees_line(&[&format!("PMC: cycles.{cpu}")])));
        assert!(
            each.iter().all(|&samples| samples > 0) && each.iter().sum::<u64>() == merged,
            "{each:?} of {merged}"
        );
        assert_eq!(samples(top.press("m").sees_line(&["PMC: [cycles]"])), merged);
        assert_eq!(top.press("q").exit_status(), 0);
        assert_eq!(scratch.report("run.log --by cpu")["events"][0]["rows"].as_array().unwrap().len(), 4);
    }
}
