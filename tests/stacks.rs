//! Whole stacks without frame pointers, and an honest mark where they are not whole.

#[macro_use]
mod support;
use pmctop::model::*;
use pmctop::resolve::{LiveHost, Resolver};
use pmctop::source::live::SamplerChoice;
use support::*;

const COMPILE: &str = "rustc -O -C codegen-units=1 --edition 2021 $WORKLOADS/generic.rs";

/// Prints the figure for the docs, and checks it.
#[track_caller]
fn assert_whole(what: &str, stacks: &Stacks, least: f64) {
    println!("{what}: {:.1}% of {} stacks are whole", 100.0 - stacks.share(";[cut];"), stacks.total());
    stacks.assert_share(";[cut];", ..=100.0 - least);
}

#[test]
fn deep_stacks_and_signal_handlers_reach_the_entry_point() {
    needs!();
    let scratch = Scratch::with("stacks");
    for (case, through, least) in [
        ("signal 0.6", ";handler;bottom;", 99.0),
        ("noreturn 0.6", ";main;last_call;finish;bottom;", 99.0),
        ("deep 0.6 48", ";main;descend;descend;", 99.0),
        ("working 1 120", ";main;work_and_descend;", 90.0),
        ("working 2 400", ";main;work_and_descend;", 90.0),
    ] {
        let stacks = scratch.record(&format!("./stacks {case}"));
        assert_whole(case, &stacks, least);
        stacks.assert_share(";stacks;_start;", least..);
        stacks.assert_share(through, least - 2.0..);
    }
    scratch.record("./stacks signal 0.2").assert_share(";main;interrupted;", 90.0..);
}

#[test]
fn a_thousand_frames_are_kept() {
    needs!();
    let stacks = Scratch::with("stacks").record("./stacks slim 0.2 1100");
    stacks.assert_share(&format!(";main;{}bottom;", "descend_slim;".repeat(1100)), 95.0..);
}

#[test]
fn a_stack_that_cannot_be_joined_is_marked_and_top_says_what_helps() {
    needs!();
    let scratch = Scratch::with("stacks");
    scratch.record("--sampler perf ./stacks deep 0.2 200").assert_share(";stacks;[cut];descend;", 95.0..);
    let frame = scratch.pmctop("-T -R run.log").ok();
    assert!(frame.lines().next().unwrap().contains("cut ") && frame.contains("--stack-bytes"), "{frame}");
    scratch.record("--stack-bytes 64k ./stacks deep 0.2 200").assert_share(";main;descend;", 95.0..);
}

#[test]
fn callers_that_look_alike_are_not_guessed_between() {
    needs!();
    let stacks = Scratch::with("stacks").record("--sampler perf ./stacks twins 2");
    let crossed = |outer: &str, leaf: &str| {
        stacks
            .0
            .iter()
            .filter(|(stack, _)| stack.contains(outer) && stack.contains(leaf))
            .map(|(_, count)| count)
            .sum::<u64>()
    };
    // Until the second caller has been seen, nothing says that there is one.
    assert!(
        (crossed(";left;", ";right_leaf") + crossed(";right;", ";left_leaf")) * 20 < stacks.total(),
        "{:#?}",
        stacks.share(";[cut];")
    );
    stacks.assert_share(";[cut];", 40.0..);
}

#[test]
fn each_source_of_unwind_rules_is_used() {
    needs!("objcopy");
    let scratch = Scratch::new();
    for flags in [
        "-Wl,--no-eh-frame-hdr",
        "-fno-asynchronous-unwind-tables",
        "-fno-asynchronous-unwind-tables -gz",
        "-fno-asynchronous-unwind-tables -g0 -fno-omit-frame-pointer",
    ] {
        scratch.build("split", "split", flags);
        let stacks = scratch.record("./split 0.3");
        stacks.assert_share(";main;index_file;hash_block;", 55.0..65.0);
        stacks.assert_share(";split;_start;", 95.0..);
    }
}

#[test]
fn go_is_unwound_with_its_tables_and_without() {
    needs!("go");
    let scratch = Scratch::new();
    for flags in ["", "-ldflags=-w"] {
        scratch.sh(&format!("GOCACHE=$PWD/cache HOME=$PWD go build {flags} -o spin $WORKLOADS/spin.go")).ok();
        let stacks = scratch.record("./spin");
        stacks.assert_share(";runtime.main;main.main;main.outer;main.inner;", 85.0..);
        assert_whole(&format!("go {flags}"), &stacks, 90.0);
    }
}

#[test]
fn python_s_stacks_are_whole() {
    needs!();
    require!(std::path::Path::new("/usr/bin/python3").exists(), "/usr/bin/python3 is not installed");
    assert_whole("python3", &Scratch::new().record("/usr/bin/python3 $WORKLOADS/mixed.py 2"), 99.0);
}

#[test]
fn most_of_rustc_s_stacks_are_whole() {
    needs!("rustc");
    let scratch = Scratch::new();
    let stacks = scratch.record(COMPILE);
    assert_whole(
        "rustc -O",
        &stacks,
        if scratch.report("run.log --by comm")["sampler"] == "bpf" { 97.0 } else { 70.0 },
    );
}

/// The addresses of each sample's stack, innermost first, and how many of them were joined on.
fn resolve(raws: &[Raw], started: std::time::Instant, window: usize) -> Vec<(Vec<u64>, usize)> {
    let mut resolver = Resolver::new(Box::new(LiveHost::new(started)), false);
    for mut raw in raws.iter().cloned() {
        if let RawKind::Sample(RawSample { dump: Some(dump), .. }) = &mut raw.kind {
            dump.bytes.truncate(window);
        }
        resolver.resolve(raw);
    }
    let mut catalog = Catalog::default();
    let stack = |record| {
        let Fact::Sample(sample) = catalog.absorb(record)? else { return None };
        let code = catalog
            .tables
            .walk(sample.stack)
            .filter(|&id| catalog.tables.image_at(id).kind != ImageKind::Marker);
        Some((code.map(|id| catalog.tables.locations[id].offset.0).collect(), sample.joined.into()))
    };
    resolver.output().take().into_iter().filter_map(stack).collect()
}

/// Samples with the largest copies, and resolves them whole and as if less had been copied.
#[test]
fn fewer_than_one_joined_stack_in_a_thousand_differs_from_the_full_copy() {
    needs!("rustc");
    let scratch = Scratch::with("stacks");
    let script = format!("./stacks working 0.5 200; /usr/bin/python3 $WORKLOADS/mixed.py 1; {COMPILE}");
    // For each window, the stacks that were joined, and those that were joined wrongly.
    let mut counts = [16 << 10, 32 << 10].map(|window| (window, 0, 0));
    // Wrong joins come in bursts, so one run is too few to measure their rate.
    for _ in 0..4 {
        let (raws, started) = raw_samples(scratch.shell(&script), SamplerChoice::Perf, Some(65_528));
        let full = resolve(&raws, started, usize::MAX);
        for (window, joined, wrong) in &mut counts {
            for ((stack, added), (truth, unseen)) in resolve(&raws, started, *window).iter().zip(&full) {
                let truth = &truth[..truth.len() - unseen];
                if *added > 0 && truth.len() > stack.len() - added {
                    *joined += 1;
                    *wrong += u32::from(stack.iter().zip(truth).any(|(ours, true_one)| ours != true_one));
                }
            }
        }
    }
    let (mut all_joined, mut all_wrong) = (0, 0);
    for (window, joined, wrong) in counts {
        println!("{window} bytes: {wrong} of {joined} joined stacks are wrong");
        (all_joined, all_wrong) = (all_joined + joined, all_wrong + wrong);
    }
    assert!(all_joined > 2000 && all_wrong * 1000 < all_joined, "{counts:?}");
}

#[test]
fn joined_stacks_are_counted_where_the_shares_are_shown() {
    needs!();
    let scratch = Scratch::with("stacks");
    scratch.record("--sampler perf ./stacks working 0.5 400");
    for command in ["-T -R run.log", "report run.log"] {
        let text = scratch.pmctop(command).ok();
        assert!(text.lines().take(2).any(|line| line.contains("joined")), "{text}");
    }
}
