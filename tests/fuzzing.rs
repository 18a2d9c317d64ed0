//! The fuzz targets on mutations of their seeds, the same each time.

#[path = "fuzzing/bodies.rs"]
mod bodies;
#[path = "logs/every_kind.rs"]
mod every_kind;
#[path = "logs/made_up.rs"]
mod made_up;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use std::{fs, path::Path};

/// `body` says how much it made of its input, which for a seed must be something.
fn fuzz(target: &str, body: fn(&[u8]) -> usize, seeds: &[Vec<u8>]) {
    for (number, seed) in seeds.iter().enumerate() {
        assert!(body(seed) > 0, "seed {number} is not understood");
        if let Some(corpus) = std::env::var_os("FUZZ_CORPUS") {
            let directory = Path::new(&corpus).join(target);
            fs::create_dir_all(&directory).unwrap();
            fs::write(directory.join(format!("seed-{number}")), seed).unwrap();
        }
    }
    let byte = prop_oneof![any::<u8>(), prop::sample::select(b"\x00\x01\x7f\x80\xff,/:= ".to_vec())];
    let edit = (any::<Index>(), byte, prop::sample::select(vec![1, 1, 1, 2, 4, 8]), 0..16);
    let config =
        Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome =
        TestRunner::new(config).run(&(any::<Index>(), prop::collection::vec(edit, 1..5)), |(seed, edits)| {
            let mut bytes = seed.get(seeds).clone();
            for (place, byte, width, action) in edits {
                let start = place.index(bytes.len() + 1);
                let range = start..bytes.len().min(start + width);
                match action {
                    0 => bytes.truncate(start),
                    1 => _ = bytes.drain(range),
                    2 => _ = bytes.splice(start..start, vec![byte; width]),
                    _ => bytes[range].fill(byte),
                }
            }
            body(&bytes);
            Ok(())
        });
    outcome.unwrap();
}

#[test]
fn log() {
    let log = every_kind::write(&every_kind::records());
    fuzz("log", bodies::log, &[log]);
}

#[test]
fn log_records() {
    let mut log = pmctop::log::LogWriter::new(Vec::new()).unwrap();
    log.write(
        every_kind::records().split(|record| *record == pmctop::model::Record::Restart).next().unwrap(),
    )
    .unwrap();
    let plain = zstd::bulk::decompress(&log.finish().unwrap()[52..], 1 << 20).unwrap();
    fuzz("log_records", bodies::log_records, &[plain]);
}

#[test]
fn perf_data() {
    let variants = [(false, false), (false, true), (true, false), (true, true)];
    fuzz(
        "perf_data",
        bodies::perf_data,
        &variants.map(|(is_pipe, is_packed)| made_up::perf_data(is_pipe, is_packed)),
    );
}

#[test]
fn hwpmc() {
    let seeds = [3, 9, 10].map(|major| [true, false].map(|is_64| made_up::Hwpmc::example(major, is_64)));
    fuzz("hwpmc", bodies::hwpmc, seeds.as_flattened());
}

#[test]
fn tprof() {
    fuzz(
        "tprof",
        bodies::tprof,
        &[made_up::tprof(true, u64::MAX << 31, 10), made_up::tprof(false, 0xc010_0000, 12)],
    );
}

#[test]
fn event_spec() {
    let seeds = ["cycles:upp,r1a8", "L1-dcache-load-misses,usr", "software/config=0x1/k", "hw-cpu-cycles"];
    fuzz("event_spec", bodies::event_spec, &seeds.map(Vec::from));
}

#[test]
fn event_table() {
    let seed = r#"[{"EventName": "A.B", "EventCode": "0xb7,0xbb", "MSRIndex": "0x1a6", "MSRValue": 1}, {"ArchStdEvent": "OP_SPEC"}]"#;
    fuzz("event_table", bodies::event_table, &[seed.into()]);
}

#[test]
fn jit_map() {
    fuzz("jit_map", bodies::jit_map, &[b"1000 20 one\n0x1010 ffffffffffffff00 two words\r\n".to_vec()]);
}

#[test]
fn daemon_text() {
    let seeds = [
        "pmctop-20261227T210000.250Z-3-600000.log",
        &pmctop::push::Cursor::default().line("url"),
        "# for the server\r\nexport PMCTOP_PUSH_USER='me'\nPASSWORD=\"x\"\ntenant = team",
        "https://[::1]:4040/pyroscope/ingest",
    ];
    fuzz("daemon_text", bodies::daemon_text, &seeds.map(Vec::from));
}

#[test]
fn demangle() {
    let lines =
        include_str!("../src/image/demangle/symbols.txt").lines().filter(|line| !line.starts_with('#'));
    fuzz(
        "demangle",
        bodies::demangle,
        &Vec::from_iter(lines.filter_map(|line| Some(line.split_once(' ')?.0.into()))),
    );
}

#[test]
fn code() {
    // Each has a frame, a loop, a call and a return. The first also aligns its stack.
    let x86 = b"\x55\x48\x89\xe5\x53\x48\x83\xe4\xe0\xff\xd0\x85\xc0\x75\xfa\xe8\x02\0\0\0\xc9\xc3\x48\x83\xec\x18\xff\xe0";
    let arm = [0xa9be_7bfd_u32, 0x9100_03fd, 0xd63f_0000, 0x35ff_ffe0, 0xa8c2_7bfd, 0xd65f_03c0];
    fuzz("code", bodies::code, &[x86.to_vec(), arm.map(u32::to_le_bytes).concat()]);
}
