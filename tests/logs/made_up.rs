//! Recordings in other tools' formats, built from their layouts.
#![allow(dead_code)]

pub struct Hwpmc {
    pub bytes: Vec<u8>,
    major: u32,
    is_64: bool,
    ticks: u32,
}

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn string(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize((text.len() + 1).next_multiple_of(4), 0);
    bytes
}

impl Hwpmc {
    const ID: u32 = 0x0714;
    const LOADER: u64 = 0x2800_0000;

    /// With one event, of code 0x6a and period 1000.
    pub fn new(major: u32, is_64: bool) -> Self {
        let mut log = Self { bytes: Vec::new(), major, is_64, ticks: 0 };
        let version = words(&[major << 24, 0x92]);
        if major == 3 {
            log.record(2, &[version]);
        } else {
            log.record(3, &[version, words(&[1000, 0]), vec![0; if is_64 { 80 } else { 72 }]]);
        }
        log.record(5, &[words(&[Self::ID, 0x6a, 0x80]), log.newer(&[0, 1000, 0])]);
        log
    }

    /// A sample each in a program, its loader, a library, the kernel and a module.
    pub fn example(major: u32, is_64: bool) -> Vec<u8> {
        let kernel = if is_64 { 0xffff_ffff_8020_0000 } else { 0xc040_0000 };
        let mut log = Self::new(major, is_64);
        log.map(-1, kernel + 0x10_0000, "pf.ko");
        log.map(-1, kernel, "kernel");
        log.exec(7, "/bin/demo");
        log.map(7, Self::LOADER + 0x10_0000, "/lib/libc.so.7");
        log.fork(7, 8);
        for address in [0x20_1000, Self::LOADER + 0x2000, Self::LOADER + 0x10_2000] {
            log.sample(8, true, &[address, 0x20_1100]);
        }
        log.sample(7, false, &[kernel + 0x100]);
        log.sample(7, false, &[kernel + 0x10_0100, kernel + 0x200]);
        log.record(13, &[words(&[42])]);
        log.record(15, &[words(&[7]), log.newer(&[0]), log.addresses(&[0x1000, 0x2000])]);
        log.record(12, &[words(&[8])]);
        log.bytes
    }

    fn newer(&self, fields: &[u32]) -> Vec<u8> {
        if self.major == 3 { Vec::new() } else { words(fields) }
    }

    fn addresses(&self, addresses: &[u64]) -> Vec<u8> {
        let width = if self.is_64 { 8 } else { 4 };
        addresses.iter().flat_map(|address| address.to_le_bytes().into_iter().take(width)).collect()
    }

    fn record(&mut self, kind: u32, fields: &[Vec<u8>]) {
        self.ticks += 1;
        let rest = [words(&[0, self.ticks]), self.newer(&[0]), fields.concat()].concat();
        self.bytes.extend([words(&[0xee << 24 | kind << 16 | (rest.len() as u32 + 4)]), rest].concat());
    }

    pub fn map(&mut self, pid: i32, start: u64, path: &str) {
        self.record(14, &[words(&[pid as u32]), self.newer(&[0]), self.addresses(&[start]), string(path)]);
    }

    /// Of a program at a fixed address.
    pub fn exec(&mut self, pid: u32, path: &str) {
        let fields = match self.major {
            3 => [words(&[pid]), self.addresses(&[Self::LOADER + 0x1010]), words(&[Self::ID])].concat(),
            9 => [words(&[pid, Self::ID]), self.addresses(&[Self::LOADER + 0x1010])].concat(),
            _ => [words(&[pid, Self::ID]), self.addresses(&[Self::LOADER, 0])].concat(),
        };
        self.record(9, &[fields, string(path)]);
    }

    pub fn fork(&mut self, parent: u32, child: u32) {
        self.record(11, &[words(&[parent, child])]);
    }

    pub fn sample(&mut self, pid: u32, in_user: bool, frames: &[u64]) {
        let fields = [words(&[pid]), self.newer(&[100_000 + pid]), words(&[Self::ID, in_user.into()])];
        self.record(16, &[fields.concat(), self.addresses(frames)]);
    }
}

/// Samples of two counters on four CPUs, two in three of them at the kernel's address.
pub fn tprof(is_64: bool, kernel: u64, samples: u32) -> Vec<u8> {
    let sample = |n: u32| {
        let (in_kernel, address) = if n.is_multiple_of(3) { (0, 0x40_1000) } else { (1, kernel) };
        let fields =
            words(&[77, 1, n % 4, (n % 2) << 24 | in_kernel, address as u32, (address >> 32) as u32]);
        fields.into_iter().take(if is_64 { 24 } else { 20 })
    };
    (0..samples).flat_map(sample).collect()
}

/// A perf.data with one event, a process, its mapping, and samples with chains and stack dumps.
pub fn perf_data(is_pipe: bool, is_packed: bool) -> Vec<u8> {
    let longs = |longs: &[u64]| longs.iter().flat_map(|long| long.to_le_bytes()).collect::<Vec<_>>();
    let record = |kind: u32, misc: u32, fields: &[Vec<u8>]| {
        [words(&[kind, (fields.concat().len() as u32 + 8) << 16 | misc]), fields.concat()].concat()
    };
    let (task, id) = (words(&[7, 7]), 5);
    let trailer = |time| [task.clone(), longs(&[time, id, 1])].concat();
    let mut attr = longs(&[128 << 32 | 1, 0, 1000, 0x31e7, 0, 1 << 18, 0, 0, 0, 0, 0x1c0]);
    attr.resize(128, 0);
    let mut records = [
        record(3, 0x2000, &[task.clone(), string("example"), trailer(1)]),
        record(1, 2, &[task.clone(), longs(&[0x1000, 0x4000, 0]), string("/no/app"), trailer(2)]),
        record(7, 0, &[words(&[8, 7, 8, 7]), longs(&[3]), trailer(3)]),
        record(2, 0, &[longs(&[id, 3]), trailer(4)]),
    ]
    .concat();
    for n in 0..6 {
        let chain = longs(&[3, -512i64 as u64, 0x1100 + n, 0x1200]);
        let dump = longs(if n % 2 == 0 { &[0, 0] } else { &[2, 0x7000, 0x7000, 0x1100, 16, 0, 0x1200, 16] });
        records.extend(record(
            9,
            2,
            &[longs(&[0x1100 + n]), trailer(n * 50_000_000), longs(&[1000]), chain, dump],
        ));
    }
    if is_packed {
        let packed = zstd::bulk::compress(&records, 1).unwrap();
        records = packed.chunks(100).flat_map(|piece| record(81, 0, &[piece.to_vec()])).collect();
    }
    records.extend(record(68, 0, &[]));
    let (magic, machine) = (b"PERFILE2".to_vec(), [words(&[8]), string("x86_64")].concat());
    if is_pipe {
        let facts = [record(64, 0, &[attr, longs(&[id])]), record(80, 0, &[longs(&[6]), machine])];
        return [magic, longs(&[16]), facts.concat(), records].concat();
    }
    let size = records.len() as u64;
    let header = longs(&[104, 144, 112, 144, 256, size, 0, 0, 1 << 6, 0, 0, 0, id]);
    [magic, header, attr, longs(&[104, 8]), records, longs(&[256 + size + 16, 12]), machine].concat()
}
