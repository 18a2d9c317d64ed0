//! Our log: its format, what survives of it, and excerpts of it.

#[macro_use]
mod support;
#[path = "logs/every_kind.rs"]
mod every_kind;

use every_kind::*;
use pmctop::model::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::fs;
use support::*;

const KEPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/logs");

/// Each sample's segment, and all that is known of it.
fn samples(records: Vec<Record>) -> Vec<(u64, String)> {
    let mut catalog = Catalog::default();
    let describe = |record| {
        let Fact::Sample(sample) = catalog.absorb(record)? else { return None };
        let tables = &catalog.tables;
        let stack: Vec<_> = tables.walk(sample.stack).map(|location| tables.address_of(location)).collect();
        let facts = (sample.time, sample.period, sample.cpu, tables.threads[sample.thread].tid, stack);
        Some((sample.time.0 / 60_000_000, format!("{facts:?}")))
    };
    records.into_iter().filter_map(describe).collect()
}

/// Each block's start, header and plain records, by `docs/log-format.md` alone.
fn blocks(log: &[u8]) -> Vec<(usize, &[u8], Vec<u8>)> {
    let (mut blocks, mut start) = (Vec::new(), 0);
    while start < log.len() {
        let header = &log[start..start + 52];
        let packed = &log[start + 52..][..word(header, 36) as usize];
        assert_eq!(&header[..9], b"\x89PMCTOP\n\x01");
        assert_eq!([word(header, 44), word(header, 48)], [packed, &header[..48]].map(crc32fast::hash));
        blocks.push((start, header, zstd::bulk::decompress(packed, word(header, 40) as usize).unwrap()));
        start += 52 + packed.len();
    }
    blocks
}

fn word(header: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(header[at..at + 4].try_into().unwrap())
}

fn number(bytes: &mut &[u8]) -> u64 {
    let digits = bytes.split_off(..=bytes.iter().position(|&byte| byte < 0x80).unwrap()).unwrap();
    digits.iter().rev().fold(0, |sum, &digit| sum << 7 | u64::from(digit & 0x7f))
}

fn block(header: &[u8], plain: &[u8]) -> Vec<u8> {
    let packed = zstd::bulk::compress(plain, 1).unwrap();
    let sizes = [packed.len() as u32, plain.len() as u32, crc32fast::hash(&packed)].map(u32::to_le_bytes);
    let header = [&header[..36], sizes.as_flattened()].concat();
    [&header[..], &crc32fast::hash(&header).to_le_bytes(), &packed].concat()
}

#[test]
fn the_kept_log_of_version_1_still_reads_and_has_every_kind_as_documented() {
    let log = fs::read(format!("{KEPT}/every-kind.log")).unwrap();
    assert_eq!(read(&log).unwrap()[1..], records());
    let (mut kinds, mut found, mut time, mut period) = (std::collections::BTreeSet::new(), Vec::new(), 0, 0);
    for (_, header, plain) in blocks(&log) {
        if word(header, 16) == 0 {
            (time, period) = (0, 0);
        }
        let mut rest = &plain[..];
        while !rest.is_empty() {
            let (kind, size) = (number(&mut rest), number(&mut rest));
            let mut fields = rest.split_off(..size as usize).unwrap();
            kinds.insert(kind);
            if kind == 13 {
                let [wait, _event, _cpu, _thread, _stack, change] = [(); 6].map(|()| number(&mut fields));
                (time, period) = (time + wait, period + ((change >> 1) as i64 ^ -(change as i64 & 1)));
                found.push((time, period));
            }
        }
    }
    assert_eq!(kinds, (1..=19).collect());
    let segment =
        |number| (0..SAMPLES_IN_A_SEGMENT).map(move |n| (number * 60_000_000 + n * 1000, 1000 - n as i64));
    assert_eq!(found, (0..SEGMENTS).flat_map(segment).collect::<Vec<_>>());
    let stacks = Scratch::new().stacks(&format!("'{KEPT}/every-kind.log'"));
    assert_eq!(stacks.0, [("split;main;hash_block;mix".to_owned(), SEGMENTS * SAMPLES_IN_A_SEGMENT)]);
}

#[test]
fn the_kept_log_of_version_1_1_still_reads_and_is_what_is_written_today() {
    let log = fs::read(format!("{KEPT}/every-kind-1.1.log")).unwrap();
    assert_eq!(read(&log).unwrap()[1..], records_of_1_1());
    let contents = |log| Vec::from_iter(blocks(log).into_iter().map(|(_, _, plain)| plain));
    assert_eq!(contents(&write(&records_of_1_1())), contents(&log));
}

#[test]
fn the_kept_log_of_version_1_2_has_labels_and_the_target_as_documented() {
    let target = Target { program: "make".into(), arguments: "-j 2".into(), attached: "db (pid 7)".into() };
    let host = Host { labels: vec![("env".into(), "test".into())], target, ..Host::default() };
    let records = [Record::Meta(Meta::Host(host.into()))];
    let log = fs::read(format!("{KEPT}/host-1.2.log")).unwrap();
    assert_eq!(read(&log).unwrap()[1..], records);
    for log in [log, write(&records)] {
        let (_, header, plain) = &blocks(&log)[0];
        assert_eq!(header[9], 2);
        assert!(plain.ends_with(b"\0\x01\x03env\x04test\x04make\x04-j 2\x0adb (pid 7)"), "{plain:?}");
    }
}

#[test]
fn the_kept_log_of_version_1_2_has_an_event_s_scale_and_topdown_group() {
    let event = Event {
        scale: Some(Scale { factor: 0.25, unit: "Joules".into() }),
        topdown: Some(TopdownGroup { core: "cpu".into(), formula: "zen4".into(), width: 6 }),
        is_multiplexed: true,
        ..Event::default()
    };
    let record = Record::Meta(Meta::Event(EventId::at(0), event.into()));
    let mut log = pmctop::log::LogWriter::new(Vec::new()).unwrap();
    log.write(std::slice::from_ref(&record)).unwrap();
    let kept = format!("{KEPT}/event-1.2.log");
    let log = log.finish().unwrap();
    for log in [log, fs::read(kept).unwrap()] {
        assert!(pmctop::log::LogReader::new(&log[..]).read().unwrap().unwrap().contains(&record));
    }
}

#[test]
fn a_reader_of_version_1_0_sees_an_incomplete_count_as_an_estimate_until_it_is_made_up_for() {
    let plain: Vec<_> = blocks(&write(&records_of_1_1())).into_iter().flat_map(|block| block.2).collect();
    let (mut rest, mut counts) = (&plain[..], Vec::new());
    while !rest.is_empty() {
        let (kind, size) = (number(&mut rest), number(&mut rest));
        let mut fields = rest.split_off(..size as usize).unwrap();
        if kind == 14 {
            let [_time, _event, _cpu, has_thread] = [(); 4].map(|()| number(&mut fields));
            let numbers: Vec<_> = (0..has_thread + 4).map(|_| number(&mut fields)).collect();
            let &[value, enabled, running] = numbers.last_chunk().unwrap();
            counts.push(Reading::new(value, enabled, running));
        }
    }
    let &[mut sum, completion] = counts.last_chunk().unwrap();
    assert_eq!((sum.is_multiplexed(), sum.scaled()), (true, Some(700)));
    sum += completion;
    assert_eq!((sum.is_multiplexed(), sum.scaled()), (false, Some(703)));
}

#[test]
fn the_kept_recording_of_version_1_still_has_its_samples_names_and_lines() {
    let (scratch, log) = (Scratch::new(), format!("'{KEPT}/split.log'"));
    let stacks = scratch.stacks(&format!("{log} --no-inline"));
    let counts: Vec<_> = stacks.0.iter().map(|(_, samples)| *samples).collect();
    assert_eq!(counts, [1196, 598, 202]);
    stacks.assert_split();
    assert!(scratch.pmctop(&format!("-R {log} -F -")).ok().contains("/split.c"));
}

#[test]
fn unknown_kinds_are_skipped_and_a_newer_major_version_is_refused() {
    let log = write(&records());
    let with_unknown =
        |(_, header, plain): &(usize, &[u8], Vec<u8>)| block(header, &[&[99, 2, 0, 0], &plain[..]].concat());
    assert_eq!(
        read(&blocks(&log).iter().flat_map(with_unknown).collect::<Vec<_>>()).unwrap()[1..],
        records()
    );
    let scratch = Scratch::new();
    fs::write(scratch.path("in"), block(&[&log[..8], &[2], &log[9..52]].concat(), &[])).unwrap();
    scratch.pmctop("report in").fails(65, "version 2");
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn damage_anywhere_invents_nothing_and_costs_only_the_segments_hit(
        place in 0.0..1.0f64,
        removed in prop_oneof![0..3usize, 0..600usize, Just(usize::MAX)],
        inserted in prop::collection::vec(any::<u8>(), 0..3),
    ) {
        let log = write(&records());
        let start = (place * log.len() as f64) as usize;
        let end = start.saturating_add(removed).min(log.len());
        let damaged = [&log[..start], &inserted, &log[end..]].concat();
        let blocks = blocks(&log);
        let segment_at = |at| u64::from(word(blocks.iter().rfind(|block| block.0 <= at).unwrap().1, 12));
        let hit = segment_at(start)..=segment_at(end.max(start + 1) - 1);

        let read = read(&damaged).unwrap();
        let warns = read.iter().any(|record| matches!(record, Record::Meta(Meta::Notice(notice)) if notice.text.contains("missing")));
        let (all, found) = (samples(records()), samples(read));
        let mut rest = all.iter();
        prop_assert!(found.iter().all(|sample| rest.any(|original| original == sample)));
        prop_assert!(all.iter().all(|sample| hit.contains(&sample.0) || found.contains(sample)));
        prop_assert!(warns || found == all);
    }
}

#[test]
fn a_log_is_recognised_without_its_first_bytes() {
    let scratch = Scratch::new();
    fs::write(scratch.path("in"), &write(&records())[20..]).unwrap();
    let report = scratch.report("in");
    assert_eq!(report["events"][0]["samples"], (SEGMENTS - 1) * SAMPLES_IN_A_SEGMENT);
    assert!(report["notices"].to_string().contains("damaged: 0.000 s to"), "{report}");
}

#[test]
fn what_was_written_before_sigkill_is_readable_with_names() {
    needs!();
    let scratch = Scratch::with("split");
    let recorder = Running::start(&mut scratch.shell("exec $PMCTOP -O run.log -P cpu-clock ./split 60"));
    let so_far = || Stacks::parse(&scratch.pmctop("export run.log --no-inline").out).total();
    wait_until("the log has grown", || so_far() > 500);
    drop(recorder);
    scratch.stacks("run.log --no-inline").assert_share(";main;index_file;hash_block;", 50.0..=70.0);
    assert!(scratch.report("run.log")["notices"].to_string().contains("is missing"));
}

#[test]
fn a_full_disk_ends_the_recording_and_leaves_a_readable_log() {
    needs!();
    let scratch = Scratch::with("split");
    scratch.pmctop("-O /dev/full -P cpu-clock ./split 60").fails(73, "No space left");
    scratch.sh("ulimit -f 12; exec $PMCTOP -O run.log -P cpu-clock ./split 60").fails(73, "too large");
    assert!(scratch.stacks("run.log --no-inline").count(";hash_block;") > 0);
}

#[test]
fn filter_splits_a_log_in_two_and_keeps_no_trace_of_the_other_part() {
    needs!();
    let scratch = Scratch::with("split");
    let all = scratch.record("sh -c 'cp split stranger; ./stranger 0.2; ./split 0.2'");
    scratch.pmctop("filter run.log kept --comm split").ok();
    scratch.pmctop("filter --exclude --comm split run.log rest").ok();
    let (kept, rest) = (scratch.stacks("kept"), scratch.stacks("rest"));
    assert_eq!(kept, scratch.stacks("run.log --comm split"));
    assert_eq!((kept.total() + rest.total(), rest.count(";split;")), (all.total(), 0));
    kept.assert_share(";hash_block;", 50.0..=70.0);
    assert!(!format!("{:?}", read(&fs::read(scratch.path("kept")).unwrap())).contains("stranger"));
}

#[test]
fn filter_keeps_late_names_and_run_time_addresses_and_harms_no_file() {
    let scratch = Scratch::new();
    fs::write(scratch.path("in"), write(&records())).unwrap();
    scratch.pmctop("filter in out --event CPU-CLOCK --from 60.02 --to 120.01").ok();
    assert_eq!(scratch.stacks("out").0, [("split;main;hash_block;mix".to_owned(), 30)]);
    let dump = scratch.pmctop("-R out").ok();
    assert!(dump.matches("0x5010").count() == 30 && !dump.contains("page-faults"), "{dump}");
    scratch.pmctop("filter in ./in").fails(64, "replace the input");
    scratch.pmctop("filter in new --exclude").fails(64, "needs a filter");
    scratch.pmctop("filter in new --event cycles").fails(64, "no event 'cycles'");
    assert!(!scratch.path("new").exists());
}

#[test]
fn a_log_that_follows_a_cut_one_is_never_read_with_its_dictionaries() {
    let log = write(&records());
    let starts: Vec<_> = memchr::memmem::find_iter(&log, b"\x89PMCTOP\n").collect();
    let scratch = Scratch::new();
    fs::write(scratch.path("cut"), &log[..starts[1]]).unwrap();
    fs::write(scratch.path("both"), [b"a banner\n", &log[..starts[1]], &log].concat()).unwrap();
    let (cut, both) = (scratch.report("cut"), scratch.report("both"));
    assert_eq!(cut["events"], both["events"]);
    let notices = both["notices"].to_string();
    assert!(notices.contains("another log follows") && !notices.contains("damaged"), "{notices}");
}

#[test]
fn a_filter_that_fails_leaves_its_output_as_it_was() {
    let scratch = Scratch::new();
    fs::write(scratch.path("in"), support::story::log(2)).unwrap();
    scratch.sh("echo precious >out; ulimit -f 1; $PMCTOP filter in out").fails(73, "cannot be written");
    assert_eq!(scratch.sh("ls -A; cat out").ok(), "in\nout\nprecious\n");
    assert_eq!(scratch.sh("$PMCTOP filter in out; cat out.old").ok(), "precious\n");
}
