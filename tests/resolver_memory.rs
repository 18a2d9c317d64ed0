//! What the resolver holds of binaries that are no longer in use is bounded, and comes back when needed.

mod support;
use pmctop::model::*;
use pmctop::resolve::{Done, Job, LiveHost, Resolver};
use std::{fmt::Write, os::unix::fs::MetadataExt};
use support::*;

const LIBRARIES: u64 = 16;
const FUNCTIONS: u64 = 100_000;
const TASK: Task = Task { pid: Pid(i32::MAX), tid: Tid(i32::MAX) };

#[test]
fn the_symbols_of_mapped_but_unused_libraries_are_dropped_and_loaded_again() {
    let scratch = Scratch::new();
    let mut source = String::new();
    (0..FUNCTIONS).for_each(|n| writeln!(source, "f{n}: .byte 0\n.size f{n}, 1").unwrap());
    std::fs::write(scratch.path("many.s"), source).unwrap();
    scratch
        .sh(&format!(
            "cc -shared -nostdlib many.s -o 0.so; for n in $(seq {LIBRARIES}); do cp 0.so $n.so; done"
        ))
        .ok();

    let mut resolver = Resolver::new(Box::new(LiveHost::new(std::time::Instant::now())), false);
    let mut binaries = Vec::new();
    let mut resolve = |seconds: u64, kind| {
        resolver.resolve(Raw { nanos: Nanos(seconds * 1_000_000_000), kind });
        for job in resolver.take_jobs() {
            let Job::LoadSymbols(binary) = job else { panic!("no lines were asked for") };
            binary.load_symbols();
            binaries.push(std::sync::Arc::downgrade(&binary));
            resolver.complete(Done::Symbols(binary));
        }
    };
    let sample = |address| {
        let (frames, event, cpu) = (vec![Address(address)], EventId::at(0), Cpu(0));
        let sample =
            RawSample { event, cpu, task: TASK, period: 1, frames, kernel_frames: 0, cut: false, dump: None };
        RawKind::Sample(sample)
    };
    // Wherever the linker has put the code, it covers the 90,000th byte of the file.
    let code_of = |library: u64| (library << 32) + 90_000;
    for library in 1..=LIBRARIES {
        let path = scratch.path(&format!("{library}.so"));
        let metadata = path.metadata().unwrap();
        let file = FileId::Inode { device: metadata.dev(), inode: metadata.ino(), generation: 0 };
        let (start, end) = (Address(library << 32), Address((library + 1) << 32));
        resolve(
            library,
            RawKind::Map(TASK, Mapping { start, end, offset: FileOffset(0), path, file }.into()),
        );
        resolve(library, sample(code_of(library)));
        resolve(library, RawKind::Progress);
    }
    resolve(LIBRARIES + 1, sample(code_of(1) + 1));

    let loaded: Vec<_> = binaries.iter().map(|binary| binary.upgrade().unwrap().loaded_bytes()).collect();
    assert_eq!(loaded.len() as u64, LIBRARIES + 1, "the first is loaded twice");
    assert!(loaded[1] == 0 && loaded[1..].iter().sum::<usize>() < 28 << 20, "{loaded:?}");

    let mut catalog = Catalog::default();
    resolver.output().take().into_iter().for_each(|record| _ = catalog.absorb(record));
    let tables = &catalog.tables;
    let number =
        |(location, _)| tables.functions[tables.function_at(location)?].name.as_ref()?[1..].parse().ok();
    let numbers: Vec<Option<u64>> = tables.locations.iter().map(number).collect();
    assert_eq!(numbers.last().unwrap().unwrap(), numbers[0].unwrap() + 1);
}
