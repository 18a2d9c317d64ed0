//! True names on real binaries. Each case is recorded and then replayed, so it holds for both.

#[macro_use]
mod support;
use support::*;

const HOT: &str = ";main;enter;hot;";

fn built_with(flags: &str, then: &str) -> (Scratch, Stacks) {
    let scratch = Scratch::new();
    scratch.build("named", "named", flags);
    scratch.sh(then).ok();
    let stacks = scratch.record("./named 0.25");
    (scratch, stacks)
}

fn assert_named(flags: &str, then: &str) -> Scratch {
    let (scratch, stacks) = built_with(flags, then);
    stacks.assert_share(HOT, 95.0..);
    stacks.assert_share(";named;_start;", 95.0..);
    scratch
}

fn assert_lines(scratch: &Scratch) {
    scratch.stacks("run.log").assert_share(";enter;hot;inlined_spin;", 90.0..);
    let report = scratch.report("run.log --by line");
    assert!(report["events"][0]["rows"][0]["line"].as_str().unwrap().ends_with("named.c:13"), "{report:#}");
}

#[test]
fn every_kind_of_executable_is_named() {
    needs!();
    for flags in [
        "-pie",
        "-no-pie",
        "-static",
        "-static-pie",
        "-Wl,--build-id=none",
        "-DFAR -Wl,--section-start=.far=0x700000",
    ] {
        assert_lines(&assert_named(flags, ""));
    }
}

#[test]
fn every_linker_s_code_and_stubs_are_named() {
    needs!("ld.gold", "ld.lld", "mold");
    for linker in ["bfd", "gold", "lld", "mold", "bfd -Wl,-z,now,-z,ibtplt"] {
        for flags in ["-pie", "-no-pie"] {
            assert_named(&format!("-fuse-ld={linker} {flags}"), "");
        }
        let scratch = Scratch::new();
        scratch.build("stacks", "stacks", &format!("-fuse-ld={linker}"));
        let stacks = scratch.record("./stacks plt 0.3");
        stacks.assert_share(";main;call_library;rand_r@plt;", 10.0..);
        // The thunks that a kernel generates as it boots have no symbols.
        let report = scratch.report("run.log");
        let rows = report["events"][0]["rows"].as_array().unwrap();
        let thunks = rows.iter().find(|row| row["symbol"] == "[unknown]" && row["image"] == "[kernel]");
        let in_thunks = thunks.map_or(0, |row| row["samples"].as_u64().unwrap());
        assert_eq!(stacks.count("[unknown]"), in_thunks, "{linker}: {stacks:#?}");
    }
}

#[test]
fn debug_information_is_found_wherever_it_was_put() {
    needs!("objcopy", "dwp");
    let split_off = "objcopy --only-keep-debug named named.debug && objcopy --strip-all --add-gnu-debuglink=named.debug named";
    for (flags, then) in [
        ("", split_off),
        ("-Wl,--build-id=none", &format!("{split_off} && mkdir .debug && mv named.debug .debug")),
        ("-gz=zlib", ""),
        ("-gz=zlib-gnu", ""),
        ("", "objcopy --compress-debug-sections=zstd named"),
        ("-gsplit-dwarf", ""),
        ("-gsplit-dwarf -gdwarf-4", "dwp -e named && rm *.dwo"),
    ] {
        assert_lines(&assert_named(flags, then));
    }
}

#[test]
fn a_debug_file_is_found_by_build_id_in_the_target_s_own_root() {
    needs_root!("objcopy", "unshare");
    let scratch = Scratch::new();
    scratch.build("named", "named", "-Wl,--build-id=0xabcdef0123456789");
    scratch.sh("mkdir -p debug/.build-id/ab /usr/lib/debug; objcopy --only-keep-debug named debug/.build-id/ab/cdef0123456789.debug; strip named").ok();
    scratch
        .record("unshare -m sh -c 'mount --bind debug /usr/lib/debug && exec ./named 0.5'")
        .assert_share(HOT, 90.0..);
}

#[test]
fn a_debug_file_of_another_build_is_not_believed() {
    needs!("objcopy");
    for id in ["sha1", "none"] {
        let other = format!("cc -O2 -g -DNAME=stale -Wl,--build-id={id} $WORKLOADS/named.c -o named.debug");
        let then = format!(
            "cp named named.debug && objcopy --strip-all --add-gnu-debuglink=named.debug named && {other}"
        );
        built_with(&format!("-Wl,--build-id={id}"), &then).1.assert_none(";stale;");
    }
}

#[test]
fn mini_debug_info_is_merged_with_the_exports() {
    needs!("objcopy", "xz");
    let mini = "objcopy --only-keep-debug named mini && objcopy -S -K hot mini && xz mini";
    assert_named(
        "-rdynamic",
        &format!("{mini} && strip named && objcopy --add-section .gnu_debugdata=mini.xz named"),
    );
}

#[test]
fn a_stripped_function_is_one_row_at_its_start_and_never_the_nearest_export() {
    needs!("nm", "strip");
    let (scratch, stacks) =
        built_with("-rdynamic -fno-toplevel-reorder", "nm named | grep ' hot$' >symbol; strip named");
    let start =
        u64::from_str_radix(&std::fs::read_to_string(scratch.path("symbol")).unwrap()[..16], 16).unwrap();
    stacks.assert_share(&format!(";main;enter;named+{start:#x};"), 95.0..);
    stacks.assert_none("decoy");
}

#[test]
fn rust_in_both_manglings_and_cpp_are_demangled() {
    needs!("rustc", "c++");
    let scratch = Scratch::new();
    scratch.sh("rustc -C opt-level=1 --edition 2021 $WORKLOADS/generic.rs -o plain && c++ -O2 $WORKLOADS/methods.cpp -o methods").ok();
    scratch
        .sh("rustc -C opt-level=1 --edition 2021 -C symbol-mangling-version=v0 $WORKLOADS/generic.rs -o v0")
        .ok();
    scratch.record("./plain").assert_share(";generic::main;generic::engine::churn", 90.0..);
    scratch.record("./v0").assert_share(";generic::main;generic::engine::churn::<u8>;", 90.0..);
    scratch.record("./methods").assert_share(";main;store::Table<int>::find;", 90.0..);
}

#[test]
fn the_vdso_is_named_and_unwound() {
    needs!();
    let scratch = Scratch::with("stacks");
    scratch.record("./stacks vdso 0.4").assert_share(";main;read_clock;", 98.0..);
    let row = &scratch.report("run.log")["events"][0]["rows"][0];
    assert!(row["image"] == "[vdso]" && row["symbol"] != "[unknown]", "{row}");
}

#[test]
fn bpf_programs_are_named_whenever_they_were_loaded() {
    needs_root!();
    let scratch = Scratch::with("bpf");
    require!(scratch.sh("./bpf 0").status == 0, "this kernel does not load BPF programs");
    scratch.record("./bpf 0.4").assert_share("_spinner;", 70.0..);
    scratch
        .record_attached(Running::ready(&mut scratch.shell("exec ./bpf 0.4 wait")), PMCTOP)
        .assert_share("_spinner;", 70.0..);
    assert_eq!(scratch.report("run.log")["events"][0]["rows"][0]["image"], "[bpf]");
}

#[test]
fn a_binary_deleted_or_replaced_before_attaching_keeps_its_own_names() {
    needs!("setpriv");
    for (id, as_user) in [("sha1", false), ("none", false), ("none", true)] {
        let scratch = Scratch::new();
        let user = Some(scratch.as_a_user()).filter(|_| as_user).unwrap_or_default();
        for change in ["rm named", "mv other named"] {
            scratch.build("named", "named", &format!("-Wl,--build-id={id}"));
            scratch.build("named", "other", &format!("-Wl,--build-id={id} -DNAME=impostor"));
            let target = Running::ready(&mut scratch.shell(&format!("exec {user} ./named 0.4 wait")));
            scratch.sh(change).ok();
            scratch.record_attached(target, &format!("{user} ./pmctop")).assert_share(HOT, 95.0..);
        }
    }
}

#[test]
fn a_binary_replaced_during_the_run_has_each_build_s_names() {
    needs!();
    for (id, replace) in [("sha1", "mv"), ("none", "mv"), ("none", "cp"), ("0x11223344", "cp")] {
        let scratch = Scratch::new();
        scratch.build("named", "named", &format!("-Wl,--build-id={id} -DNAME=first"));
        scratch.build("named", "other", &format!("-Wl,--build-id={id} -DNAME=later"));
        let stacks = scratch.record(&format!("sh -c './named 0.6; {replace} other named; ./named 0.3'"));
        stacks.assert_share(";enter;first;", 60.0..72.0);
        stacks.assert_share(";enter;later;", 28.0..40.0);
    }
}

#[test]
fn a_program_in_another_mount_namespace_is_not_the_one_at_its_path_outside() {
    needs_root!("unshare");
    for id in ["sha1", "none"] {
        let scratch = Scratch::new();
        scratch.build("named", "named", &format!("-Wl,--build-id={id} -DNAME=outside"));
        scratch.build("named", "inside", &format!("-Wl,--build-id={id}"));
        let stacks = scratch.record("unshare -m sh -c 'mount --bind inside named && exec ./named 0.5'");
        stacks.assert_share(HOT, 90.0..);
        stacks.assert_none("outside");
    }
}

#[test]
fn a_library_loaded_where_another_was_has_its_own_names() {
    needs!();
    let scratch = Scratch::with("loader");
    for name in ["first", "later"] {
        scratch.build("named", &format!("{name}.so"), &format!("-shared -fPIC -DLIBRARY -DNAME={name}"));
    }
    let stacks = scratch.record("./loader 0.2 ./first.so ./later.so ./first.so");
    stacks.assert_share(";main;enter;first;", 62.0..71.0);
    stacks.assert_share(";main;enter;later;", 29.0..38.0);
}

#[test]
fn hundreds_of_short_processes_are_named() {
    needs!();
    let scratch = Scratch::with("named");
    scratch.record("sh -c 'for n in $(seq 200); do ./named 0.01; done'");
    let in_hot = scratch.stacks("run.log --comm named --no-inline").count(HOT);
    assert_near(in_hot as f64, 2000.0, 200.0, "samples in 200 times 10 ms");
    // The kernel drops a CPU's samples while another program's call into BPF is preempted there.
    let processes =
        scratch.report("run.log --by pid --comm named")["events"][0]["rows"].as_array().unwrap().len();
    assert!(processes >= 190, "{processes}");
}

#[test]
fn a_fork_shares_its_parent_s_names_and_an_exec_ends_them() {
    needs!();
    let scratch = Scratch::new();
    scratch.build("lifetimes", "lifetimes", "-no-pie");
    scratch.build("named", "named", "-no-pie");
    scratch.record("./lifetimes fork 0.25").assert_share(";main;in_child;", 45.0..55.0);
    let stacks = scratch.record("./lifetimes exec 0.25 ./named");
    assert_eq!((stacks.count(";in_parent;"), stacks.count(HOT)), {
        let of = |name: &str, function| {
            scratch.stacks(&format!("run.log --no-inline --comm {name}")).count(function)
        };
        (of("lifetimes", ";in_parent;"), of("named", HOT))
    });
    stacks.assert_share(HOT, 45.0..55.0);
}

#[test]
fn a_reused_pid_is_another_process() {
    needs_root!();
    let scratch = Scratch::with("lifetimes");
    scratch.build("named", "one", "-no-pie -DNAME=first");
    scratch.build("named", "two", "-no-pie -DNAME=later");
    let stacks = scratch.record("env SECOND=./two ./lifetimes reuse 0.25 ./one");
    stacks.assert_share(";enter;first;", 45.0..55.0);
    stacks.assert_share(";enter;later;", 45.0..55.0);
    assert!(
        scratch.report("run.log --by pid --comm one,two")["events"][0]["rows"].as_array().unwrap().len() == 1
    );
}

#[test]
fn a_thread_started_after_attaching_is_followed_through_its_renames() {
    needs!();
    let scratch = Scratch::with("lifetimes");
    let stacks = scratch
        .record_attached(Running::ready(&mut scratch.shell("exec ./lifetimes thread 0.25 wait")), PMCTOP);
    stacks.assert_share(";renamed_thread;after_rename;", 45.0..55.0);
    assert_eq!(
        scratch.stacks("run.log --comm first").count(";before_rename;"),
        stacks.count(";before_rename;")
    );
    assert_near(
        share_of(&scratch.report("run.log --by comm")["events"][0], "comm", "sec\\x1b[2J;\\xff"),
        50.0,
        5.0,
        &stacks,
    );
    for arguments in
        ["-R run.log", "export run.log", "report run.log --by comm", "report run.log --by comm --format csv"]
    {
        assert!(!scratch.pmctop(arguments).ok().contains(['\x1b', '\u{fffd}']), "{arguments}");
    }
}

#[test]
fn a_process_whose_main_thread_has_exited_is_named() {
    needs!();
    let scratch = Scratch::with("lifetimes");
    let target = Running::ready(&mut scratch.shell("exec ./lifetimes orphan 0.4"));
    wait_until("the main thread has exited", || {
        scratch.sh(&format!("grep -q zombie /proc/{}/status", target.pid())).status == 0
    });
    scratch.record_attached(target, PMCTOP).assert_share(";survivor;in_child;", 95.0..);
}

#[test]
fn a_launched_build_shows_its_compiler() {
    needs!();
    let scratch = Scratch::new();
    scratch.pmctop("-O run.log -- sh -c 'for n in 1 2 3; do cc -O2 -c $WORKLOADS/stacks.c; done'").ok();
    let report = scratch.report("run.log --by image");
    assert!(share_of(&report["events"][0], "image", "cc1") > 20.0, "{report:#}");
}

#[test]
fn a_jit_entry_names_what_had_no_name_and_replaces_another_from_then_on() {
    needs!();
    let stacks = Scratch::with("jit").record("./jit 0.2 'JS:*first one' 0.2 later 0.2");
    stacks.assert_share(";main;run_compiled;JS:*first one;", 60.0..72.0);
    stacks.assert_share(";main;run_compiled;later;", 28.0..40.0);
}

#[test]
fn a_jit_map_is_found_inside_the_target_s_namespaces() {
    needs_root!("unshare");
    let scratch = Scratch::with("jit");
    let stacks =
        scratch.record("unshare -m -p -f sh -c 'mount -t tmpfs none /tmp && exec ./jit contained 0.4'");
    stacks.assert_share(";run_compiled;contained;", 85.0..);
}

#[test]
fn nameless_jit_code_is_one_row_with_a_hint() {
    needs!();
    let scratch = Scratch::with("jit");
    scratch.record("./jit 0.4");
    let report = scratch.report("run.log");
    let row = &report["events"][0]["rows"][0];
    assert!(
        row["image"] == "[jit]" && share_of(&report["events"][0], "symbol", row["symbol"].clone()) > 90.0,
        "{report:#}"
    );
    assert!(report["notices"].to_string().contains("--perf-basic-prof"));
}

#[test]
fn node_s_functions_are_named_with_its_flag() {
    needs!("node");
    let script = "function mix(n) { let s = 0; for (let i = 0; i < n; i++) s = (s * 31 + i) | 0; return s }\
                  for (const start = process.cpuUsage(); process.cpuUsage(start).user < 2e6;) mix(1e7)";
    let stacks = Scratch::new().record(&format!(
        "sh -c 'node --perf-basic-prof -e \"{script}\" & wait; sleep 0.3; rm /tmp/perf-$!.map'"
    ));
    stacks.assert_share("mix ", 70.0..);
    stacks.assert_share("[cut]", ..5.0);
}

#[test]
fn a_jit_map_that_is_no_honest_file_is_ignored() {
    needs!();
    let scratch = Scratch::with("jit");
    scratch.sh("echo '0 7fffffffffffffff secret' >private").ok();
    for plant in [
        "mkfifo $M",
        "ln -s /dev/zero $M",
        "ln -s $PWD/private $M",
        "ln private $M",
        "truncate -s 1T $M",
        "cp private $M; touch -d 2001-01-01 $M",
    ] {
        let stacks =
            scratch.record(&format!("sh -c 'M=/tmp/perf-$$.map; touch private; {}; exec ./jit 0.4'", plant));
        stacks.assert_none(";secret;");
        stacks.assert_share(";run_compiled;[unknown];", 85.0..);
    }
}

#[test]
fn whatever_takes_a_binary_s_place_cannot_hang_or_mislead() {
    needs!("setpriv");
    let scratch = Scratch::new();
    let user = scratch.as_a_user();
    scratch.build("named", "impostor", "-shared -fPIC -DLIBRARY -DNAME=impostor -Wl,--build-id=none");
    let plants = [
        "mkfifo lib.so",
        "ln -s /dev/zero lib.so",
        "ln -s impostor lib.so",
        "truncate -s 1T lib.so",
        "head -c 900 impostor >lib.so",
    ];
    for plant in plants {
        scratch.sh("rm -f lib.so; echo 'void enter(double); int main() { puts(\"ready\"); fflush(0); getchar(); enter(0.2); }' >user.c").ok();
        scratch.build("named", "lib.so", "-shared -fPIC -DLIBRARY -Wl,--build-id=none");
        scratch.sh("cc -include stdio.h user.c ./lib.so -o user").ok();
        let target = Running::ready(&mut scratch.shell(&format!("exec {user} ./user")));
        scratch.sh(&format!("rm lib.so; {plant}; {}", plant.replace("lib.so", "'lib.so (deleted)'"))).ok();
        // Without privilege, the path is the only way to the library.
        scratch.record_attached(target, &format!("{user} ./pmctop")).assert_none("impostor");
        assert!(share_of(&scratch.report("run.log")["events"][0], "image", "lib.so") > 90.0, "{plant}");
        scratch.sh("rm lib.so*").ok();
    }
}

#[test]
fn a_library_truncated_while_in_use_harms_only_its_user() {
    needs!();
    let scratch = Scratch::with("loader");
    scratch.build("named", "lib.so", "-shared -fPIC -DLIBRARY");
    let stacks = scratch.record("sh -c 'ulimit -c 0; ./loader 60 ./lib.so & sleep 1; : >lib.so; wait'");
    stacks.assert_share(";main;enter;hot;", 80.0..);
}

#[test]
fn no_damage_to_a_binary_makes_reading_it_panic() {
    use pmctop::image::{Binary, Contents, Elf, Lines, UnwindTables};
    use proptest::prelude::*;
    let scratch = Scratch::with("named");
    let whole = std::fs::read(scratch.path("named")).unwrap();
    let read = |bytes: Vec<u8>| {
        let Some(elf) = Elf::parse(Contents::Memory(bytes)) else { return 0 };
        let binary =
            std::sync::Arc::new(Binary::of_elf(elf, pmctop::model::Mode::User, "named".as_ref(), None));
        binary.load_symbols();
        let (mut tables, lines) = (UnwindTables::load(binary.clone()), Lines::load(&binary));
        let is_named = |address: &u64| {
            let address = pmctop::model::LinkAddress(*address);
            _ = (tables.rule(address), lines.as_ref().map(|lines| lines.at(address)));
            binary.symbol(address, || tables.bounds(address)).is_some()
        };
        (0x600..0x1400).step_by(24).filter(is_named).count()
    };
    assert!(read(whole.clone()) > 10);
    // Zeros are mostly padding, and damage there teaches nothing.
    let places: Vec<_> = (0..whole.len() - 8).filter(|&at| whole[at] != 0).collect();
    let value = prop_oneof![any::<u64>(), Just(u64::MAX), Just(0), 0..300u64];
    proptest!(seeded(400), |(damage in prop::collection::vec((prop::sample::select(places), value, 1..=8usize), 1..12))| {
        let mut bytes = whole.clone();
        damage.iter().for_each(|&(at, value, size)| bytes[at..at + size].copy_from_slice(&value.to_le_bytes()[..size]));
        read(bytes);
    });
}

#[test]
fn a_jit_map_that_is_written_anew_is_read_anew_and_a_fork_keeps_it() {
    needs!();
    let stacks = Scratch::with("jit").record("./jit old 0.2 =new_and_longer 0.2 + 0.2");
    stacks.assert_share(";run_compiled;old;", 28.0..38.0);
    stacks.assert_share(";run_compiled;new_and_longer;", 60.0..72.0);
}

#[test]
fn a_touched_binary_keeps_its_names() {
    needs!();
    let scratch = Scratch::with("named");
    let stacks = scratch.record("sh -c '(sleep 0.5; touch named; echo) | ./named 0.3 wait'");
    stacks.assert_share(HOT, 90.0..);
}

#[test]
fn mini_debug_info_that_unpacks_without_end_is_given_up() {
    needs!("objcopy", "xz");
    let scratch = Scratch::with("named");
    scratch
        .sh("head -c 600M /dev/zero | xz -0 -T1 >bomb && objcopy --add-section .gnu_debugdata=bomb named")
        .ok();
    scratch.sh("ulimit -d 400000; $PMCTOP -O run.log -P cpu-clock ./named 0.2").ok();
    scratch.stacks("run.log").assert_share(HOT, 90.0..);
}

#[test]
fn binaries_of_one_name_are_distinguished() {
    needs!();
    let scratch = Scratch::new();
    scratch.sh("mkdir -p old/bin new/bin").ok();
    scratch.build("named", "old/bin/app", "-O1");
    scratch.build("named", "new/bin/app", "");
    scratch.record("sh -c 'old/bin/app 0.1; new/bin/app 0.1'");
    for command in ["-T -R run.log", "report run.log"] {
        let text = scratch.pmctop(command).ok();
        assert!(text.contains(" old/app") && text.contains(" new/app"), "{text}");
    }
    let report = scratch.report("run.log --by path");
    assert_near(
        share_of(&report["events"][0], "path", scratch.path("old/bin/app").to_str().unwrap()),
        50.0,
        10.0,
        &report,
    );
}
