//! Unusual chains of callers, and the names of tracepoints and BPF programs, in perf's files and live.

#[macro_use]
mod support;

use std::{collections::BTreeSet, fs};
use support::*;

const KERNEL: u64 = 0xffff_ffff_8100_0000;
const CONTEXT_KERNEL: u64 = -128i64 as u64;
const CONTEXT_USER: u64 = -512i64 as u64;
const CONTEXT_DEFERRED: u64 = -640i64 as u64;
const TASK: u64 = 7 << 32 | 7;
const EXCLUDE_KERNEL: u64 = 1 << 5;
const SAMPLE_ID_ALL: u64 = 1 << 18;
const USER_CALLS: u64 = 1 | 1 << 11;
const HW_INDEX: u64 = 1 << 17;
const COUNTERS: u64 = 1 << 19;
const FEATURE: u32 = 80;

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn record(kind: u32, misc: u16, body: &[u8]) -> Vec<u8> {
    let mut record = [&[0; 8], body].concat();
    record.resize(record.len().next_multiple_of(8), 0);
    let header = u64::from(kind) | u64::from(misc) << 32 | (record.len() as u64) << 48;
    record[..8].copy_from_slice(&header.to_le_bytes());
    record
}

/// Writes recordings of `calls.c`, since only some CPUs and kernels could make them.
struct Calls {
    scratch: Scratch,
    symbols: String,
}

impl Calls {
    fn new() -> Self {
        let scratch = Scratch::new();
        scratch.build("calls", "calls", "-O0 -no-pie -Wl,-Ttext-segment=0x400000");
        Self { symbols: scratch.sh("nm calls").ok(), scratch }
    }

    fn at(&self, symbol: &str) -> u64 {
        let line = self.symbols.lines().find(|line| line.ends_with(&format!(" {symbol}"))).unwrap();
        u64::from_str_radix(&line[..16], 16).unwrap()
    }

    /// The stack of one sample, whose LBR has `callee` called through `depth` frames.
    fn stack(&self, branch_type: u64, chain: &[u64], depth: usize, features: &[u8]) -> String {
        // The fields are the address, thread, time, chain, raw data and branches.
        let attr = [80 << 32, 0, 1000, 7 | 1 << 5 | 3 << 10, 0, 0, 0, 0, 0, branch_type];
        let mut sample =
            [&[chain[1], 7 << 32 | 7, 1000, chain.len() as u64], chain, &[4, depth as u64]].concat();
        sample.extend((branch_type & HW_INDEX != 0).then_some(5));
        for level in 1..=depth {
            let from = self.at(if level == depth { "in_main" } else { "in_caller" });
            sample.extend([from, self.at(if level == 1 { "callee" } else { "caller" }), 0]);
        }
        sample.extend(vec![9; if branch_type & COUNTERS != 0 { depth } else { 0 }]);
        let sample = record(9, if chain[0] == CONTEXT_KERNEL { 1 } else { 2 }, &words(&sample));
        self.read(&attr, features, &sample).remove(0)
    }

    /// The stacks of a recording, sorted and without the thread's name.
    fn read(&self, attr: &[u64], features: &[u8], records: &[u8]) -> Vec<String> {
        let path = self.scratch.path("calls").into_os_string().into_encoded_bytes();
        let trailer = words(if attr[5] & SAMPLE_ID_ALL == 0 { &[] } else { &[TASK, 1] });
        let mut mapping = [words(&[TASK, 0x40_0000, 0x10_0000, 0]), path, vec![0]].concat();
        mapping.resize(mapping.len().next_multiple_of(8), 0);
        let head = [&b"PERFILE2"[..], &words(&[16]), &record(64, 0, &words(attr)), features].concat();
        let file = [&head, &record(1, 2, &[mapping, trailer].concat()), records].concat();
        fs::write(self.scratch.path("made.data"), file).unwrap();
        let stacks = self.scratch.stacks("made.data --sysroot /").0.into_iter();
        BTreeSet::from_iter(stacks.map(|(stack, _)| stack.split_once(';').unwrap().1.to_owned()))
            .into_iter()
            .collect()
    }

    /// Of samples with an address, a thread, a time and a chain.
    fn chains(&self, flags: u64, records: &[Vec<u8>]) -> Vec<String> {
        self.read(&[80 << 32, 0, 1000, 7 | 1 << 5, 0, flags, 0, 0, 0, 0], &[], &records.concat())
    }
}

fn sample(in_kernel: bool, address: u64, nanos: u64, chain: &[u64]) -> Vec<u8> {
    record(
        9,
        if in_kernel { 1 } else { 2 },
        &words(&[&[address, TASK, nanos, chain.len() as u64], chain].concat()),
    )
}

#[test]
fn a_user_event_s_sample_that_skidded_into_the_kernel_has_only_its_user_frames() {
    let calls = Calls::new();
    let user = [CONTEXT_USER, calls.at("callee"), calls.at("in_caller") + 1];
    for (in_kernel, address) in [(true, KERNEL), (true, 0), (false, 0)] {
        assert_eq!(
            calls.chains(EXCLUDE_KERNEL, &[sample(in_kernel, address, 5, &user)]),
            ["caller;inlined;callee"]
        );
        assert_eq!(calls.chains(EXCLUDE_KERNEL, &[sample(in_kernel, address, 5, &[])]), ["[unknown]"]);
    }
}

#[test]
fn deferred_user_frames_are_joined_by_thread_and_cookie_or_the_stack_is_cut() {
    let calls = Calls::new();
    let (callee, in_caller, in_main) =
        (calls.at("callee"), calls.at("in_caller") + 1, calls.at("in_main") + 1);
    let waiting = |nanos, cookie| sample(false, callee, nanos, &[CONTEXT_USER, CONTEXT_DEFERRED, cookie]);
    let frames =
        |nanos, task, cookie, caller| record(22, 2, &words(&[cookie, 2, callee, caller, task, nanos]));
    let (round, other) = (record(68, 0, &[]), sample(false, calls.at("main"), 2_000_000_000, &[]));
    let records = [
        waiting(10, 1),
        frames(20, TASK + (1 << 32), 1, in_main),
        other.clone(),
        round.clone(),
        round,
        frames(3_000_000_000, TASK, 1, in_caller),
        frames(3_000_000_020, TASK, 2, in_main),
        waiting(3_000_000_010, 2),
        waiting(3_000_000_030, 3),
    ];
    assert_eq!(
        calls.chains(SAMPLE_ID_ALL, &records),
        ["[cut];callee", "caller;inlined;callee", "main", "main;callee"]
    );
    assert!(!calls.scratch.report("made.data")["notices"].to_string().contains("out of order"));

    let in_kernel = sample(true, KERNEL, 10, &[CONTEXT_KERNEL, KERNEL, CONTEXT_USER, CONTEXT_DEFERRED, 1]);
    let stacks = calls.chains(SAMPLE_ID_ALL, &[in_kernel, frames(20, TASK, 1, in_caller)]);
    assert!(stacks[0].starts_with("caller;inlined;callee;"), "{stacks:?}");
}

#[test]
fn callers_come_from_an_lbr_that_holds_calls() {
    needs!("nm");
    let lbr = Calls::new();
    // The last address is what a frame pointer gave, wrongly.
    let user = [CONTEXT_USER, lbr.at("in_callee"), lbr.at("in_main") + 1];
    assert_eq!(lbr.stack(1 | 1 << 3, &user, 2, &[]), "main;callee");
    for extra in [0, HW_INDEX, COUNTERS, HW_INDEX | COUNTERS] {
        assert_eq!(lbr.stack(USER_CALLS | extra, &user, 2, &[]), "main;caller;inlined;callee");
    }
    let kernel = [CONTEXT_KERNEL, KERNEL];
    for entered in [&user[..], &user[..1]] {
        let stack = lbr.stack(USER_CALLS, &[&kernel, entered].concat(), 2, &[]);
        assert!(stack.starts_with("main;caller;inlined;callee;[unknown]"), "{stack}");
    }
    assert!(!lbr.stack(USER_CALLS, &kernel, 2, &[]).contains("main"));
}

#[test]
fn a_full_lbr_gives_a_cut_stack() {
    needs!("nm");
    let lbr = Calls::new();
    let string = |text: &str| [&12u32.to_le_bytes(), format!("{text:\0<12}").as_bytes()].concat();
    let one = 1u32.to_le_bytes().to_vec();
    let list = |depth| [one.clone(), string("branches"), string(depth)].concat();
    let of_cpu = |depth| record(FEATURE, 0, &[words(&[28]), list(depth)].concat());
    let of_pmus = record(FEATURE, 0, &[words(&[31]), one.clone(), list("8"), string("cpu_core")].concat());
    for (depth, features, is_cut) in [
        (32, vec![], true),
        (31, vec![], false),
        (16, vec![], true),
        (16, of_cpu("32"), false),
        (8, of_cpu("8"), true),
        (8, of_pmus, true),
    ] {
        let stack = lbr.stack(USER_CALLS, &[CONTEXT_USER, lbr.at("in_callee")], depth, &features);
        assert_eq!(stack.starts_with("[cut];main;"), is_cut, "{depth}: {stack}");
    }
}

const TRACEPOINTS: [&str; 2] = ["sched:sched_switch", "sched:sched_process_exec"];

fn record_tracepoints(scratch: &Scratch, output: &str) -> Vec<u8> {
    scratch
        .with_tracefs(&format!("perf record -N -e {} -o {output} -- sleep 0.01", TRACEPOINTS.join(",")))
        .ok();
    fs::read(scratch.path("perf.data")).unwrap()
}

fn event_names(report: &str) -> Vec<String> {
    let report: serde_json::Value = serde_json::from_str(report).unwrap();
    report["events"]
        .as_array()
        .unwrap()
        .iter()
        .map(|event| event["name"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn tracepoints_are_named_by_their_formats_where_nothing_else_names_them() {
    needs_root!("perf", "unshare");
    let scratch = Scratch::new();
    // Older perfs wrote neither features nor updates of events into a pipe. The kernel's mapping goes too.
    let piped = record_tracepoints(&scratch, "- >perf.data");
    let (mut old, mut rest) = (piped[..16].to_vec(), &piped[16..]);
    while !rest.is_empty() {
        let field = |at: usize| u32::from_le_bytes(rest[at..at + 4].try_into().unwrap());
        let (kind, size) = (field(0), (field(4) >> 16) + if field(0) == 66 { field(8) } else { 0 });
        let record = rest.split_off(..size as usize).unwrap();
        old.extend(if matches!(kind, 1 | 10 | 78 | FEATURE) { &[] } else { record });
    }
    fs::write(scratch.path("old.data"), old).unwrap();
    assert_eq!(event_names(&scratch.sh("cat old.data | $PMCTOP report --format json -").ok()), TRACEPOINTS);
    // Of a file's features, only the first is left, which has the formats.
    let mut file = record_tracepoints(&scratch, "perf.data");
    file[72..104].copy_from_slice(&words(&[2, 0, 0, 0]));
    fs::write(scratch.path("old.data"), file).unwrap();
    assert_eq!(event_names(&scratch.pmctop("report --format json old.data").ok()), TRACEPOINTS);
}

#[test]
fn a_killed_perf_s_tracepoints_are_named_only_by_the_kernel_that_it_recorded() {
    needs_root!("perf", "unshare");
    let scratch = Scratch::new();
    let mut file = record_tracepoints(&scratch, "perf.data");
    let field = |at: usize| usize::from_le_bytes(file[at..at + 8].try_into().unwrap());
    file.truncate(field(40) + field(48));
    file[48..56].fill(0);
    let names = |file: &[u8]| {
        fs::write(scratch.path("killed.data"), file).unwrap();
        event_names(&scratch.with_tracefs("$PMCTOP report --format json killed.data").ok())
    };
    assert_eq!(names(&file), TRACEPOINTS);
    let anchor = memchr::memmem::find(&file, b"[kernel.kallsyms]").unwrap() - 8;
    file[anchor + 3] ^= 1;
    assert!(names(&file).iter().all(|name| name.starts_with("tracepoint-")));
}

fn bpf_functions(stacks: &Stacks) -> BTreeSet<String> {
    let frames = stacks.0.iter().flat_map(|(stack, _)| stack.split(';'));
    frames
        .filter(|frame| is_bpf_function(frame))
        .map(|frame| frame.trim_end_matches("_[k]").to_owned())
        .collect()
}

fn is_bpf_function(name: &str) -> bool {
    let tag = name.strip_prefix("bpf_prog_").and_then(|rest| rest.get(..16));
    tag.is_some_and(|tag| u64::from_str_radix(tag, 16).is_ok())
}

#[test]
fn the_functions_of_bpf_programs_have_the_kernel_s_names() {
    needs_root!("perf");
    let scratch = Scratch::with("bpf");
    require!(scratch.sh("./bpf 0").status == 0, "this kernel does not load BPF programs");
    for (flags, inner) in [("-DCALLS -DBTF", "_inner_with_a_rather_long_name"), ("-DCALLS", "_F")] {
        scratch.build("bpf", "bpf", flags);
        let reported = bpf_functions(&scratch.record("./bpf 0.2"));
        assert!(reported.len() == 2 && reported.iter().any(|name| name.ends_with(inner)), "{reported:?}");
        let loaded = || Running::ready(&mut scratch.shell("exec ./bpf 0.2 wait"));
        assert_eq!(bpf_functions(&scratch.record_attached(loaded(), PMCTOP)), reported);
        let record = "perf record -B -N -e cpu-clock -o perf.data";
        scratch.sh(&format!("{record} ./bpf 0.2")).ok();
        assert_eq!(bpf_functions(&scratch.stacks("perf.data")), reported);
        // For a program that is loaded before it starts, perf makes up the names.
        let running = Running::ready(&mut scratch.shell("exec ./bpf 60 wait </dev/null"));
        scratch.sh(&format!("{record} -p {} sleep 0.3", running.pid())).ok();
        drop(running);
        let script = scratch.sh("perf script -i perf.data -F ip,sym").ok();
        let of_perf = script.split_whitespace().filter(|word| is_bpf_function(word)).map(str::to_owned);
        let named = bpf_functions(&scratch.stacks("perf.data"));
        assert_eq!((named.len(), named), (2, of_perf.collect()));
    }
}
