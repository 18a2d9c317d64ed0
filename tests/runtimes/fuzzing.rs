//! The decoders on real processes and binaries, whose bytes are damaged at random as they are read.

use crate::support::*;
use pmctop::image::{Binary, Caller, Contents, Elf, Stack};
use pmctop::model::*;
use pmctop::runtime::{self, Clock, Memory, MergedFrame, ProcessMemory, Runtime, Unwinding};
use pmctop::source::live::SamplerChoice;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{collections::BTreeSet, fs, ops::Range, path::Path, sync::Arc};

/// One read in so many is damaged, and none for 0.
const ODDS: [u64; 4] = [0, 10, 100, 1000];

fn random(state: &AtomicU64) -> u64 {
    let mixed = state.fetch_add(0x9e37_79b9_7f4a_7c15, Relaxed);
    let mixed = (mixed ^ mixed >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    mixed ^ mixed >> 29
}

fn damage(bytes: &mut [u8], state: &AtomicU64) {
    let (at, byte) = (random(state) as usize % bytes.len(), random(state) as u8);
    match random(state) % 4 {
        0 => bytes[at] ^= 1 << (byte % 8),
        1 => bytes[at] = byte,
        _ => {
            bytes[at & !7..].iter_mut().take(8).for_each(|old| *old = [0, 0xff, 0x7f][usize::from(byte % 3)])
        }
    }
}

struct Damaged {
    memory: ProcessMemory,
    odds: AtomicU64,
    state: AtomicU64,
}

impl Memory for Damaged {
    fn gather(&self, pieces: &[(u64, usize)], buffer: &mut [u8]) -> usize {
        let read = self.memory.gather(pieces, buffer);
        if read > 0 && random(&self.state).checked_rem(self.odds.load(Relaxed)) == Some(0) {
            damage(&mut buffer[..read], &self.state);
        }
        read
    }
}

fn open(path: &Path) -> Option<Arc<Binary>> {
    let elf = Elf::parse(Contents::of(fs::File::open(path).ok()?)?)?;
    Some(Binary::of_elf(elf, Mode::User, path, None).into())
}

struct Mapping {
    range: Range<u64>,
    is_code: bool,
    /// Empty for no file.
    path: String,
}

fn mappings(pid: Pid) -> Vec<Mapping> {
    let mapping = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        let [start, end] =
            [0, 1].map(|which| u64::from_str_radix(words[0].split('-').nth(which).unwrap(), 16).unwrap());
        Mapping {
            range: start..end,
            is_code: words[1].contains('x'),
            path: words.get(5).unwrap_or(&"").to_string(),
        }
    };
    fs::read_to_string(format!("/proc/{}/maps", pid.0)).unwrap_or_default().lines().map(mapping).collect()
}

fn names(runtime: &mut dyn Runtime, mappings: &[Mapping], sample: &RawSample, time: Time) -> Vec<String> {
    let Some(dump) = &sample.dump else { return Vec::new() };
    let code = |address| mappings.iter().find(|mapping| mapping.is_code && mapping.range.contains(&address));
    let (mut site, mut registers, mut frames) = (Site::exact(dump.ip), dump.registers, Vec::new());
    for _ in 0..30 {
        let at = Unwinding {
            site,
            is_generated: code(site.at.0).is_none_or(|mapping| mapping.path.is_empty()),
            is_in_runtime: true,
            is_code: &|address| code(address).is_some(),
            stack: Stack::of(dump),
            clock: Clock { sampled: time, present: time },
        };
        let Some(step) = runtime.step(&at, &mut registers) else { break };
        frames.extend(step.frame.map(MergedFrame::Runtime));
        let Caller::At(address @ 1..) = step.caller else { break };
        site = Site { at: Address(address), is_return: true };
    }
    let captured =
        runtime.capture().and_then(|capture| capture.capture(sample.task.tid, dump.stack_pointer()));
    runtime.merge(
        &mut frames,
        true,
        captured.map(|captured| Captured { is_late: false, ..captured }).as_ref(),
    );
    let names = |frame: &MergedFrame| match frame {
        MergedFrame::Runtime(frame) => frame.names().map(str::to_owned).collect(),
        _ => Vec::new(),
    };
    frames.iter().flat_map(names).collect()
}

/// It passes if nothing panics or hangs, and if the same walk finds `function` in sound memory.
fn fuzz(scratch: &Scratch, line: &str, function: &str) {
    let (mut found, mut batches, mut build) = (BTreeSet::new(), 0, None);
    let command = scratch.shell(&format!("exec {line} </dev/null >/dev/null"));
    while_it_runs(command, SamplerChoice::Perf, None, |raws| {
        let samples = Vec::from_iter(
            raws.iter()
                .filter_map(|raw| if let RawKind::Sample(sample) = &raw.kind { Some(sample) } else { None }),
        );
        let Some(pid) = samples.last().map(|sample| sample.task.pid) else { return };
        let mappings = mappings(pid);
        build = build.take().or_else(|| {
            mappings.iter().filter(|mapping| mapping.path.starts_with('/')).find_map(|mapping| {
                let bias = if mapping.range.start == 0x40_0000 { 0 } else { mapping.range.start };
                Some((runtime::recognise(&open(Path::new(&mapping.path))?)?.ok()?, bias))
            })
        });
        let Some((build, bias)) = &build else { return };
        batches += 1;
        for odds in ODDS {
            // Half of the time, the runtime's own tables are read soundly, so that the rest is reached.
            let (memory, state) = (ProcessMemory::open(pid).unwrap(), AtomicU64::new(batches << 32 | odds));
            let memory = Arc::new(Damaged { memory, odds: AtomicU64::new(odds * (batches % 2)), state });
            let Ok(mut runtime) = build.attach(memory.clone(), *bias) else { continue };
            for (index, sample) in samples.iter().rev().take(40).enumerate() {
                let names = names(&mut *runtime, &mappings, sample, Time(1_000_000 * index as u64));
                if !names.is_empty() {
                    memory.odds.store(odds, Relaxed);
                }
                found.extend(names.into_iter().filter(|_| odds == 0));
            }
        }
    });
    assert!(found.contains(function), "{found:?}");
}

fn python(version: &str) {
    let python = runtime!(version, "python3");
    fuzz(&Scratch::new(), &format!("{python} $WORKLOADS/split.py split 2"), "index_file");
}

for_each!(python: v3_9 = "python-3.9", v3_14 = "python-3.14");

fn java(version: &str) {
    let java = runtime!(version, "java");
    fuzz(&crate::java::compiled(&java), &format!("{java} Split calls 4"), "Split.calls");
}

for_each!(java: v17 = "openjdk-17", v25 = "openjdk-25");

fn node(version: &str) {
    let node = runtime!(version, "node");
    fuzz(&Scratch::new(), &format!("{node} $WORKLOADS/split.js garbage 4"), "first");
}

for_each!(node: v20 = "nodejs-20", v26 = "nodejs-26");

#[test]
fn go() {
    let (go, scratch) = (runtime!("go-1.26", "go"), Scratch::new());
    crate::go::build(&scratch, &go, "-ldflags='-s -w'", "split.go");
    let (path, state) = (scratch.path("program"), AtomicU64::new(1));
    let (sound, binary) = (fs::read(&path).unwrap(), open(&path).unwrap());
    let [table, text] =
        [".gopclntab", ".text"].map(|name| binary.elf().unwrap().section(name).unwrap().clone());
    for round in 0..60 {
        let mut bytes = sound.clone();
        // The header, the names, or all of it.
        let part = &mut bytes[table.offset as usize..][..[table.size as usize, 72, 4096][round % 3]];
        (0..round.min(1) * part.len().div_ceil(200)).for_each(|_| damage(part, &state));
        fs::write(&path, bytes).unwrap();
        let binary = open(&path).unwrap();
        binary.load_symbols();
        let addresses = (0..300).map(|_| LinkAddress(text.address + random(&state) % text.size));
        let is_named = |address: &LinkAddress| {
            binary.go().map(|go| (go.frame(*address), go.lines(*address), go.callee(*address)));
            binary.symbol(*address, || None).is_some_and(|symbol| symbol.name.is_some())
        };
        assert!(addresses.filter(is_named).count() > 250 || round > 0);
    }
}
