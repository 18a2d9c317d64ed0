//! Memory and work stay in proportion, however long a recording is and whatever its stacks.

#[macro_use]
mod support;
use pmctop::log::{LogReader, LogWriter};
use pmctop::model::*;
use pmctop::output::{Subject, firefox, parquet};
use pmctop::pipeline::{self, Delivery};
use pmctop::profile::{Cost, Pin, Profile, Retention, Span};
use pmctop::query::{Answer, Body, Engine, Filter, Leaves, Naming, Query};
use pmctop::ui::{Run, Settings, State};
use std::alloc::{GlobalAlloc, Layout, System};
use std::{cell::Cell, collections::BTreeMap, time::Duration};
use support::{Scratch, story::Story};

const MIB: usize = 1 << 20;

/// Counts the heap of each thread, so that tests can run side by side.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

thread_local! {
    static IN_USE: Cell<isize> = const { Cell::new(0) };
    static PEAK: Cell<isize> = const { Cell::new(0) };
}

fn count(bytes: isize) {
    IN_USE.set(IN_USE.get() + bytes);
    PEAK.set(PEAK.get().max(IN_USE.get()));
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as isize - layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.realloc(block, layout, size) }
    }
}

/// The most that the heap grew by during some work.
fn peak_of<T>(work: impl FnOnce() -> T) -> (T, usize) {
    let before = IN_USE.get();
    PEAK.set(before);
    (work(), (PEAK.get() - before) as usize)
}

fn retention(budget_bytes: usize) -> Retention {
    Retention { interval: Duration::from_secs(1), history: Duration::MAX, budget_bytes }
}

/// The same numbers in every run, with no pattern.
fn scrambled(seed: u64, below: u32) -> u32 {
    crc32fast::hash(&seed.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes()) % below
}

/// Sample `index` is under `main`, by a path that no other takes, in one of four functions.
fn unique_path(index: u64, depth: u64) -> String {
    let steps: String = (0..depth).map(|step| format!(" f{}", scrambled(index << 16 | step, 5))).collect();
    format!("main{steps} leaf{}", index % 4)
}

fn records(samples: u64, mut sample: impl FnMut(&mut Story, u64)) -> Vec<Record> {
    let mut story = Story::new(1, &["cycles"]);
    (0..samples).for_each(|index| sample(&mut story, index));
    story.out.take()
}

fn query(profile: &Profile) -> Query {
    let settings = Settings { accumulate: true, ..Settings::default() };
    let mut state = State::new(settings, Run::Live, (100, 30).into());
    state.learn_events(profile.about());
    Query { threshold: 0.5, ..state.query() }
}

/// Takes the records as top does, with a baseline and in changing namings, and gives the last answer.
fn top(records: &[Record], budget: usize) -> (Profile, Answer) {
    let (mut profile, mut engine) = (Profile::new(retention(budget)), Engine::default());
    for (turn, delivery) in records.chunks(records.len() / 24).enumerate() {
        delivery.iter().for_each(|record| profile.absorb(record.clone()));
        if turn % 8 == 0 {
            profile.pin(Pin::Baseline, &Span::Total);
        }
        let leaves = [Leaves::Functions, Leaves::Offsets, Leaves::Addresses][turn % 3];
        let naming = Naming { inline: turn % 2 == 0, leaves, native: false };
        engine.refresh();
        engine.answer(&profile, None, &Query { naming, with_baseline: true, ..query(&profile) });
    }
    engine.refresh();
    let answer = engine.answer(&profile, None, &query(&profile));
    (profile, answer)
}

fn total(records: &[Record]) -> Cost {
    let cost = |record: &Record| match record {
        Record::Fact(Fact::Sample(sample)) => Some(Cost::of(sample.period)),
        _ => None,
    };
    records.iter().filter_map(cost).sum()
}

/// The self share of each row.
fn own_shares(answer: &Answer) -> BTreeMap<&str, f64> {
    let Body::Functions(functions) = &answer.body else { panic!("top opens on functions") };
    functions.rows.iter().map(|row| (&*row.label.name, row.own.percent)).collect()
}

#[test]
fn top_stays_within_its_budget_on_any_stacks_and_totals_stay_exact() {
    type Workload = (&'static str, u64, fn(&mut Story, u64));
    let workloads: [Workload; 5] = [
        ("deep", 1500, |story, at| story.sample(Time(at * 100), 0, 0, 101, &unique_path(at, 500), 1 + at)),
        ("wide", 100_000, |story, at| story.sample(Time(at * 100), 0, 0, 101, &unique_path(at, 9), 7)),
        ("long names", 30_000, |story, at| {
            story.sample(Time(at * 20_000), 0, 0, 101, &format!("main f{at:01000}"), 7)
        }),
        ("sparse", 100_000, |story, at| story.sample(Time(at * 1_000_000), 0, 0, 101, "main idle", 7)),
        ("short processes", 100_000, |story, at| {
            let (time, pid) = (Time(at * 10_000), 200 + 100 * at as i32);
            story.sample(time, 0, 0, pid, "main start", 7);
            story.exit(time, pid);
        }),
    ];
    // A segment's ids lie outside the budget, and so do the pages of a vector that were never touched.
    let (budget, outside) = (12 * MIB, 8 * MIB);
    for (name, samples, sample) in workloads {
        let records = records(samples, sample);
        let ((profile, answer), peak) = peak_of(|| top(&records, budget));
        println!("{name}: {} MiB", peak / MIB);
        assert!(peak < budget + outside, "{name}");
        assert!(profile.oldest_interval() > 0 || answer.summary.folded_percent > 0.0, "{name} fits anyway");
        assert_eq!(answer.summary.cost, total(&records), "{name}");
    }
}

#[test]
fn folding_keeps_self_costs_outer_frames_and_a_stack_of_one_heavy_sample() {
    let records = records(2001, |story, at| match at {
        0 => story.sample(Time(0), 0, 0, 101, "main once only heavy", 2000),
        _ => story.sample(Time(at * 3000), 0, 0, 101, &unique_path(at, 100), 1),
    });
    let (profile, answer) = top(&records, 2 * MIB);
    let expected = [("heavy", 50.0), ("leaf0", 12.5), ("leaf1", 12.5), ("leaf2", 12.5), ("leaf3", 12.5)];
    assert_eq!(own_shares(&answer), expected.into());
    assert!((45.0..=50.0).contains(&answer.summary.folded_percent), "{:?}", answer.summary);
    let tables = profile.tables();
    let name = |location| match tables.function_at(location) {
        Some(function) => tables.functions[function].name.as_deref().unwrap(),
        None => tables.image_at(location).name(),
    };
    for (cell, _) in profile.tally(&Span::Total).costs {
        let names: Vec<_> = tables.walk(profile.cell(cell).stack).map(name).collect();
        assert_eq!(names.last(), Some(&"main"));
        assert!(names[0] != "heavy" || names == ["heavy", "only", "once", "main"], "{names:?}");
        assert!(names.iter().filter(|name| **name == Image::RARE).count() <= 1, "{names:?}");
    }
}

#[test]
fn a_stack_that_was_folded_is_whole_when_its_segment_uses_it_again() {
    let records = records(2002, |story, at| match at {
        0 | 2001 => story.sample(Time(at), 0, 0, 101, "main seldom seen here", 1 + at * 1000),
        _ => story.sample(Time(at), 0, 0, 101, &unique_path(at, 50), 2),
    });
    assert!(!records.contains(&Record::Restart));
    let (_, answer) = top(&records, MIB);
    let Body::Functions(functions) = &answer.body else { panic!("top opens on functions") };
    assert_eq!((&*functions.rows[0].label.name, &*functions.rows[0].callers[0].0), ("here", "seen"));
    assert!(answer.summary.folded_percent > 0.0);
}

#[test]
fn a_segment_ends_when_it_has_defined_many_frames() {
    let records = records(600, |story, at| story.sample(Time(at), 0, 0, 101, &unique_path(at, 1000), 1));
    let longest = records.split(|record| *record == Record::Restart).map(<[_]>::len).max();
    assert!(records.len() > 500_000 && longest < Some(250_000), "{longest:?} of {}", records.len());
}

#[test]
fn a_long_recording_is_not_copied_again_for_each_segment() {
    let records = records(64_000, |story, at| {
        let (time, pid) = (Time(at * 500_000), 200 + 100 * at as i32);
        story.sample(time, 0, 0, pid, &unique_path(at, 12), 1);
        story.exit(time, pid);
    });
    let mut profile = Profile::new(Retention { history: Duration::from_secs(60), ..retention(1024 * MIB) });
    let mut copied = 0;
    for record in &records {
        let before = profile.compactions();
        profile.absorb(record.clone());
        copied += if profile.compactions() == before { 0 } else { profile.tables().stacks.len() };
    }
    assert!((1..4 * records.len()).contains(&copied), "{copied} frames for {} records", records.len());
    assert!(profile.tables().processes.len() < 16_000);
}

#[test]
fn a_large_block_of_a_log_is_delivered_in_small_pieces_and_in_order() {
    let records = records(100, |story, at| story.sample(Time(at), 0, 0, 101, &unique_path(at, 1000), 1));
    let mut writer = LogWriter::new(Vec::new()).unwrap();
    writer.write(&records).unwrap();
    let (log, mut delivered) = (writer.finish().unwrap(), Vec::new());
    let forward = |delivery: Delivery| delivered.push(delivery.records);
    pipeline::pump(&mut LogReader::new(&log[..]), Vec::new(), forward).unwrap();
    assert!(delivered.iter().all(|piece| piece.capacity() < 20_000));
    assert!(delivered.concat()[1..] == records);
}

/// With work for each pair of intervals, this takes many minutes. It needs about a second.
#[test]
fn a_week_of_intervals_opens() {
    let week = 7 * 24 * 3600;
    let mut records = records(1, |story, _| story.sample(Time(0), 0, 0, 101, "idle", 1));
    let Some(Record::Fact(Fact::Sample(sample))) = records.pop() else { panic!("a sample comes last") };
    let times = (0..week / 2).map(|at| Time(at * 2_000_000));
    records.extend(times.map(|time| Record::Fact(Fact::Sample(Sample { time, ..sample }))));
    let mut writer = LogWriter::new(Vec::new()).unwrap();
    writer.write(&records).unwrap();
    let scratch = Scratch::new();
    std::fs::write(scratch.path("run.log"), writer.finish().unwrap()).unwrap();
    let frame = scratch.sh(&format!("ulimit -t 60; exec $PMCTOP -R run.log -T --history {week}")).ok();
    assert!(frame.contains(&format!("Samples: {}", week / 2)), "{frame}");
}

#[test]
fn the_firefox_export_holds_a_few_bytes_a_sample_and_the_tables_of_one_thread() {
    let samples = 60_000;
    let paths: Vec<_> = (0..200).map(|index| unique_path(index, 20)).collect();
    let records = records(samples, |story, at| {
        story.sample(Time(at * 4), 0, 0, 100 + (at % 50) as i32, &paths[scrambled(at, 200) as usize], 1)
    });
    let (mut profile, mut timelines) = (Profile::new(Retention::TOTAL_ONLY), firefox::Timelines::default());
    let sampled: Vec<_> =
        records.into_iter().filter_map(|record| profile.absorb_and_translate(record)).collect();
    let (tally, filter) = (profile.tally(&Span::Total), Filter::default());
    let subject = Subject { profile: &profile, tally: &tally, filter: &filter, naming: Naming::default() };
    let ((), peak) = peak_of(|| {
        sampled.iter().for_each(|sample| timelines.add(sample, profile.tables()));
        firefox::write(subject, &timelines, false, &mut std::io::sink()).unwrap()
    });
    assert!(peak < 20 * samples as usize, "{peak} bytes");
}

/// Made as it is read. Nearly every sample has a stack of its own, and threads keep coming.
struct Churn(Story, std::ops::Range<u64>);

impl pipeline::Stream for Churn {
    fn next(&mut self) -> pmctop::failure::Result<Option<Delivery>> {
        for at in self.1.by_ref().take(1000) {
            self.0.sample(Time(at * 1000), 0, 0, 100 + at as i32 / 2, &unique_path(at, 9), 1);
        }
        let records = self.0.out.take();
        Ok((!records.is_empty()).then(|| Delivery { records, ..Delivery::default() }))
    }
}

#[test]
fn the_parquet_export_needs_no_more_memory_for_more_stacks_and_processes() {
    let [short, long] = [140_000, 420_000].map(|samples| {
        let ((), peak) = peak_of(|| {
            let mut churn = Churn(Story::new(1, &["cycles"]), 0..samples);
            let (passes, mut out) =
                (pipeline::TwoPass::first(&mut churn, Vec::new()).unwrap(), std::io::sink());
            let mut writer = parquet::Writer::new(Naming::default(), &[], &mut out).unwrap();
            passes.second(|batch| writer.add(batch)).and_then(|()| writer.finish()).unwrap()
        });
        peak
    });
    assert!(long < short + short / 10 && long < 100 * MIB, "{short} bytes, then {long}");
}
