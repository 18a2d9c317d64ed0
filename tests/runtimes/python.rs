use crate::support::{pty::Pty, *};
use crate::{assert_split, attached};

fn paths(version: &str) -> [&'static str; 3] {
    let has_qualified_names = !["python-3.9", "python-3.10"].contains(&version);
    let hottest = if has_qualified_names {
        ";<module>;main;split;index_file;Index.hash_block;"
    } else {
        ";<module>;main;split;index_file;hash_block;"
    };
    [hottest, ";<module>;main;split;load_config;parse_line;", ";<module>;main;split;verify;prüfsumme_和;"]
}

fn the_split_has_its_shares_callers_and_lines(version: &str) {
    let python = runtime!(version, "python3");
    let scratch = Scratch::new();
    assert_split(&attached(&scratch, "", "", &format!("{python} split.py split 2")), paths(version));
    let source = std::fs::read_to_string(workload("split.py")).unwrap();
    let hot_line = source.lines().position(|line| line.ends_with("# the hot line")).unwrap() + 1;
    let report = scratch.report("run.log --by line,image");
    let hottest = &report["events"][0]["rows"][0];
    assert!(hottest["line"].as_str().unwrap().ends_with(&format!("split.py:{hot_line}")), "{hottest}");
    assert_eq!(hottest["image"], "[python]");

    let native = scratch.stacks("run.log --native --no-inline");
    native.assert_none("hash_block");
    native.assert_share(";_PyEval_EvalFrameDefault", 97.0..);
}

for_each!(the_split_has_its_shares_callers_and_lines: debian = "system", v3_9 = "python-3.9", v3_10 = "python-3.10",
    v3_11 = "python-3.11", v3_12 = "python-3.12", v3_13 = "python-3.13", v3_14 = "python-3.14",
    free_threaded = "python-3.14t", v3_15 = "python-3.15");

fn an_ordinary_user_gets_the_split_with_a_label(version: &str) {
    let python = runtime!(version, "python3");
    needs!("setpriv");
    let scratch = Scratch::new();
    let line =
        format!("exec {} ./pmctop -O run.log -P cpu-clock {python} split.py split 8", scratch.as_a_user());
    scratch.sh("cp $WORKLOADS/split.py .").ok();
    assert!(scratch.sh(&line).err.contains("Python frames are approximate"));
    assert_split(&scratch.stacks("run.log --no-inline --from 0.3"), paths(version));
}

for_each!(an_ordinary_user_gets_the_split_with_a_label: debian = "system", v3_9 = "python-3.9", v3_15 = "python-3.15");

fn generators_coroutines_threads_and_native_code_are_in_their_places(version: &str) {
    let python = runtime!(version, "python3");
    needs_root!();
    let stacks = attached(&Scratch::new(), "", "", &format!("{python} split.py shapes 2"));
    for path in [";shapes;numbers;parse_line;", ";serve;handle;parse_line;", ";shapes;callback;parse_line;"] {
        stacks.assert_share(path, 8.0..);
    }
    let squeezing = Stacks(stacks.0.into_iter().filter(|(stack, _)| stack.contains(";deflate;")).collect());
    squeezing.assert_share("run;squeeze;", 90.0..);
    squeezing.assert_none(";shapes;");
}

for_each!(generators_coroutines_threads_and_native_code_are_in_their_places: debian = "system", v3_10 = "python-3.10",
    free_threaded = "python-3.14t", v3_15 = "python-3.15");

fn stacks_stay_whole_through_perf_trampolines(version: &str) {
    let python = runtime!(version, "python3");
    let scratch = Scratch::new();
    let line = format!("sh -c 'echo $$ >pid; exec {python} -X perf split.py split 2'");
    let stacks = attached(&scratch, "", "", &line);
    scratch.sh("rm /tmp/perf-$(cat pid).map").ok();
    assert_split(&stacks, paths(version));
    scratch.stacks("run.log --native").assert_share(";py::index_file:", 55.0..65.0);
}

for_each!(stacks_stay_whole_through_perf_trampolines: v3_12 = "python-3.12", v3_15 = "python-3.15");

#[test]
fn freed_code_does_not_lend_its_name() {
    let python = runtime!("system", "python3");
    needs_root!();
    let stacks = attached(&Scratch::new(), "", "", &format!("{python} split.py short_lived 2"));
    for (caller, own, other) in [("red", "red_one", "blu_one"), ("blue", "blu_one", "red_one")] {
        stacks.assert_share(&format!(".{caller};{own};parse_line;"), 20.0..);
        stacks.assert_none(&format!(".{caller};{other};"));
    }
}

#[test]
fn a_hung_program_explains_itself_in_python() {
    let python = runtime!("system", "python3");
    needs_root!();
    let scratch = Scratch::new();
    let hung =
        Running::ready(&mut scratch.shell(&format!("exec {python} $WORKLOADS/split.py hang 1 </dev/null")));
    for sampler in ["auto", "perf"] {
        let mut top = Pty::pmctop(&scratch, &format!("--wall --sampler {sampler} -t {}", hung.pid()));
        top.sees_line(&["50.0", "[blocked: lock]", "take_lock"]);
        top.sees_line(&["50.0", "[blocked: timer]", "await_job"]);
    }
}

#[test]
fn a_container_s_threads_and_forks_have_their_frames() {
    let python = runtime!("system", "python3");
    needs_root!("unshare");
    let scratch = Scratch::new();
    let script =
        "import os, runpy, sys; os.fork() and (os.wait(), sys.exit()); runpy.run_path(\"/mnt/split.py\")";
    let inside = format!("mount --bind $WORKLOADS /mnt; {python} -c '{script}' split 2");
    std::fs::write(scratch.path("inside"), inside).unwrap();
    for sampler in ["auto", "perf"] {
        scratch.record(&format!("--sampler {sampler} unshare -mpf sh inside"));
        assert_split(&scratch.stacks("run.log --no-inline --from 0.3"), paths("system"));
    }
}

#[test]
fn a_replay_has_both_kinds_of_frame_and_the_source() {
    let python = runtime!("system", "python3");
    let scratch = Scratch::new();
    attached(&scratch, "", "", &format!("{python} split.py split 1"));
    let mut top = Pty::pmctop(&scratch, "-R run.log");
    top.sees_line(&["[python]", "Index.hash_block", "index_file"]);
    top.press("a").sees_line(&["total = (total * 31 + turn) % 1000003  # the hot line"]);
    top.sees("def hash_block(self)");
    top.press("\x1b").sees("CALLERS");
    let native = top.press("x").sees("_PyEval_EvalFrameDefault");
    assert!(!native.contains("[python]"), "{native}");
    top.press("xn").sees("load_config");

    for format in ["svg", "firefox"] {
        let text = scratch.pmctop(&format!("export --format {format} run.log")).ok();
        assert!(text.contains("Index.hash_block") && !text.contains("_PyEval_EvalFrameDefault"), "{format}");
    }
    let pprof = scratch.sh("$PMCTOP export --format pprof run.log | gzip -d").ok();
    assert!(pprof.contains("Index.hash_block") && pprof.contains("split.py"));
    let addresses = scratch.pmctop("-R run.log -m -").ok();
    assert!(addresses.contains("_PyEval_EvalFrameDefault") && !addresses.contains("hash_block"));

    scratch.sh("echo moved >split.py").ok();
    Pty::pmctop(&scratch, "-R run.log").press("a").sees("has changed since it was run");
}

#[test]
fn native_reads_no_runtime_when_recording() {
    let python = runtime!("system", "python3");
    let stacks = attached(&Scratch::new(), "", "--native", &format!("{python} split.py split 0.5"));
    stacks.assert_none("hash_block");
}

#[test]
fn an_unknown_version_and_another_interpreter_get_one_notice_and_native_frames() {
    needs!();
    let scratch = Scratch::new();
    let exports = [
        (
            "unsigned long Py_Version = 0x036300f0; int PyEval_EvalFrameEx;",
            "frames of Python 3.99 cannot be read",
        ),
        ("int ruby_init;", "Ruby is shown only by its interpreter's native frames: rbspy"),
    ];
    for (source, notice) in exports {
        std::fs::write(scratch.path("exports.c"), source).unwrap();
        scratch.build("split", "split", "-rdynamic exports.c");
        let err = scratch.pmctop("-O run.log -P cpu-clock ./split 0.3").err;
        assert_eq!(err.matches(notice).count(), 1, "{err}");
        scratch.stacks("run.log").assert_share(";main;index_file;", 50.0..);
    }
}

#[test]
fn lua_gets_a_notice_but_a_program_that_embeds_it_gets_none() {
    needs!();
    let scratch = Scratch::new();
    std::fs::write(scratch.path("exports.c"), "int lua_pcallk;").unwrap();
    for (program, notices) in [("lua5.4", 1), ("server", 0)] {
        scratch.build("split", program, "-rdynamic exports.c");
        let ran = scratch.pmctop(&format!("-O run.log -P cpu-clock ./{program} 0.3"));
        assert_eq!(ran.err.matches("Lua is shown only").count(), notices, "{}", ran.err);
        ran.ok();
    }
}
