//! Code in unusual places: behind broken headers, in archives, on other pages, in a JIT's files.

#[macro_use]
mod support;
use pmctop::image::{Binary, CodeSource, Contents, Elf, JitDump, Member};
use pmctop::model::{LinkAddress, Mode};
use proptest::prelude::*;
use std::fs;
use support::*;

/// A workload's directory. The perf maps that it lists in `maps` end with the test.
struct Place(Scratch);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.sh("xargs rm -f <maps");
    }
}

fn with_perf(scratch: &Scratch, arguments: &str) -> Stacks {
    scratch.sh(&format!("perf record -q -N -o perf.data -e cpu-clock:u -F 997 {arguments}")).ok();
    scratch.stacks("perf.data")
}

fn attached(scratch: &Scratch, command: &str) -> Stacks {
    scratch.record_attached(Running::ready(&mut scratch.shell(&format!("exec {command}"))), "$PMCTOP")
}

fn patch(scratch: &Scratch, name: &str, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(scratch.path(name)).unwrap();
    change(&mut bytes);
    fs::write(scratch.path(name), bytes).unwrap();
}

fn drop_section_headers(bytes: &mut [u8]) {
    let is_64 = bytes[4] == 2;
    bytes[if is_64 { 40..48 } else { 32..36 }].fill(0);
}

/// The names in the code of a binary.
fn names(elf: Elf) -> Vec<String> {
    let code =
        elf.code.first().map_or(0..0, |code| code.address.0..code.address.end_of(code.size.min(0x2000)).0);
    let binary = Binary::of_elf(elf, Mode::User, "made up".as_ref(), None);
    binary.load_symbols();
    let mut names: Vec<_> = code
        .filter_map(|address| Some(binary.symbol(LinkAddress(address), || None)?.name?.to_string()))
        .collect();
    names.dedup();
    names
}

fn names_in(bytes: Vec<u8>) -> Vec<String> {
    Elf::parse(Contents::Memory(bytes)).map(names).unwrap_or_default()
}

/// Copies with a few numbers overwritten, and sometimes cut short.
fn damaged(whole: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let places: Vec<_> = (0..whole.len() - 8).filter(|&at| whole[at] != 0).collect();
    let value = prop_oneof![any::<u64>(), Just(u64::MAX), Just(0), 0..300u64];
    let damage = prop::collection::vec((prop::sample::select(places), value, 1..=8usize), 1..12);
    (damage, 0..8 * whole.len()).prop_map(move |(damage, length)| {
        let mut bytes = whole.clone();
        for (at, value, size) in damage {
            bytes[at..at + size].copy_from_slice(&value.to_le_bytes()[..size]);
        }
        bytes.truncate(length);
        bytes
    })
}

#[test]
fn a_library_without_section_headers_has_its_exports_and_no_other_names() {
    needs!();
    let scratch = Scratch::with("loader");
    scratch.build("named", "lib.so", "-shared -fPIC -DLIBRARY");
    patch(&scratch, "lib.so", |bytes| drop_section_headers(bytes));
    let stacks = scratch.record("./loader 0.2 ./lib.so");
    stacks.assert_share(";main;enter;lib.so+0x", 85.0..);
    stacks.assert_none("decoy");
}

#[test]
fn exports_and_stubs_outlast_any_loss_of_section_headers() {
    let scratch = Scratch::new();
    let losses: [fn(&mut Vec<u8>); 4] = [
        |bytes| drop_section_headers(bytes),
        |bytes| bytes.truncate(bytes.len() - 100),
        |bytes| bytes[62..64].fill(0),
        |bytes| bytes[40..48].copy_from_slice(&64u64.to_le_bytes()),
    ];
    for style in ["gnu", "sysv"] {
        scratch.build("named", "lib.so", &format!("-shared -fPIC -s -DLIBRARY -Wl,--hash-style={style}"));
        for lose in losses {
            let mut bytes = fs::read(scratch.path("lib.so")).unwrap();
            lose(&mut bytes);
            assert_eq!(
                names_in(bytes).into_iter().collect::<std::collections::BTreeSet<_>>(),
                ["clock_gettime@plt", "decoy", "enter"].map(String::from).into(),
                "{style}"
            );
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_32_bit_library_without_section_headers_has_its_exports() {
    let scratch = Scratch::new();
    for style in ["gnu", "sysv"] {
        let build = format!("cc -m32 -shared -fPIC -nostdlib -Wl,--hash-style={style} -xc - -o lib.so");
        scratch.sh(&format!("echo 'void one() {{}} int data = 1; void two() {{}}' | {build}")).ok();
        patch(&scratch, "lib.so", |bytes| drop_section_headers(bytes));
        assert_eq!(names_in(fs::read(scratch.path("lib.so")).unwrap()), ["one", "two"]);
    }
}

/// A zip file with the libraries `one.so` and `two.so` as `app.zip`, and their offsets.
fn zipped(scratch: &Scratch) -> [usize; 2] {
    let (mut zip, mut directory) = (Vec::new(), Vec::new());
    let offsets = ["one", "two"].map(|name| {
        scratch.build(
            "stored",
            "lib.so",
            &format!("-shared -fPIC -nostdlib -Wl,-e,enter,-Bsymbolic -DNAME={name}"),
        );
        let (bytes, name) = (fs::read(scratch.path("lib.so")).unwrap(), format!("lib/{name}.so"));
        let (header, size) = (zip.len(), (bytes.len() as u32).to_le_bytes());
        let start = (header + 30 + name.len()).next_multiple_of(rustix::param::page_size());
        let fields = [&[0; 14][..], &size, &size, &(name.len() as u16).to_le_bytes()].concat();
        let padding = ((start - header - 30 - name.len()) as u16).to_le_bytes();
        zip.extend([b"PK\x03\x04", &fields[..], &padding, name.as_bytes()].concat());
        zip.resize(start, 0);
        zip.extend(bytes);
        let header = (header as u32).to_le_bytes();
        directory.extend([b"PK\x01\x02\0\0", &fields[..], &[0; 12], &header, name.as_bytes()].concat());
        start
    });
    let place = [directory.len(), zip.len()].map(|number| (number as u32).to_le_bytes()).concat();
    zip.extend([&directory[..], b"PK\x05\x06\0\0\0\0\x02\0\x02\0", &place, &[0; 2]].concat());
    fs::write(scratch.path("app.zip"), zip).unwrap();
    offsets
}

/// A replayed log has only the image of the library `two`, which must lead back to its code.
fn assert_annotated(scratch: &Scratch, archive: &str, offset: usize, path: &str) {
    let contents = Contents::of(fs::File::open(scratch.path(archive)).unwrap()).unwrap();
    let member = Member::find(&contents.into(), &(offset as u64..offset as u64 + 1)).unwrap();
    let entry = LinkAddress(member.elf.entry);
    let image = member.into_binary(&scratch.path(archive), None).image;
    assert!(image.path.ends_with(path), "{image:?}");
    let listing = pmctop::image::listing(None, None, &image, (entry, 16), Vec::new());
    assert!(listing.instructions.iter().any(|call| call.text.contains("<two>")), "{listing:#?}");
}

#[test]
fn each_library_in_a_zip_file_has_its_own_names_and_is_found_again() {
    needs!("perf");
    let scratch = Scratch::with("stored");
    let [one, two] = zipped(&scratch);
    let command = format!("./stored 0.15 app.zip {one} {two}");
    let check = |stacks: Stacks, callers: &str| {
        ["one", "two"].iter().for_each(|name| stacks.assert_share(&format!("{callers};{name};"), 40.0..55.0));
    };
    check(with_perf(&scratch, &command), "");
    check(attached(&scratch, &format!("env WAIT=1 {command}")), ";main;enter");
    check(scratch.record(&command), ";main;enter");
    assert!(share_of(&scratch.report("run.log")["events"][0], "image", "two.so") > 40.0);
    assert_annotated(&scratch, "app.zip", two, "/app.zip!/lib/two.so");
}

#[test]
fn a_library_that_is_appended_to_its_program_is_not_that_program() {
    needs!();
    let scratch = Scratch::with("stored");
    let [_, two] = zipped(&scratch);
    scratch.sh("truncate -s 1M stored && head -c -22 app.zip >>stored").ok();
    let stacks = scratch.record(&format!("./stored 0.2 stored {}", (1 << 20) + two));
    stacks.assert_share(";main;enter;two;", 85.0..);
    assert_annotated(&scratch, "stored", (1 << 20) + two, &format!("/stored@{:#x}", (1 << 20) + two));
}

#[test]
fn no_damage_to_an_archive_or_a_dynamic_segment_makes_reading_it_panic() {
    let scratch = Scratch::new();
    let code = zipped(&scratch)[1] as u64;
    let read = |bytes| {
        Member::find(&Contents::Memory(bytes).into(), &(code..code + 4096)).map(|member| names(member.elf))
    };
    let zip = fs::read(scratch.path("app.zip")).unwrap();
    assert!(read(zip.clone()).unwrap().contains(&"two".into()));
    let (body, directory) = zip.split_at(zip.len() - 140);
    proptest!(seeded(200), |(bytes in damaged(zip.clone()))| { read(bytes); });
    proptest!(seeded(200), |(end in damaged(directory.to_vec()))| { read([body, &end].concat()); });

    scratch.build("named", "lib.so", "-shared -fPIC -s -DLIBRARY -Wl,--hash-style=both");
    patch(&scratch, "lib.so", |bytes| drop_section_headers(bytes));
    let library = fs::read(scratch.path("lib.so")).unwrap();
    assert!(!names_in(library.clone()).is_empty());
    proptest!(seeded(600), |(bytes in damaged(library))| { names_in(bytes); });
}

fn moved() -> Place {
    let scratch = Scratch::with("moved");
    scratch.build("moved", "lib.so", "-shared -fPIC -DLIBRARY");
    Place(scratch)
}

#[test]
fn code_that_is_copied_onto_other_pages_keeps_its_names() {
    needs!("perf");
    let Place(scratch) = &moved();
    for steps in ["all 0.2", "copy 0.2", "file 0.2", "./lib.so copy 0.4"] {
        scratch.record(&format!("./moved {steps}")).assert_share(";main;run;original;", 85.0..);
    }
    for steps in ["all", "./lib.so file"] {
        attached(scratch, &format!("./moved {steps} wait 0.4")).assert_share(";main;run;original;", 85.0..);
    }
    with_perf(scratch, "./moved all 0.2").assert_share(";original;", 85.0..);
}

#[test]
fn other_code_in_the_place_of_a_binary_s_does_not_get_its_names() {
    needs!("perf");
    let Place(scratch) = &moved();
    for steps in ["other 0.4", "./lib.so close other 0.2", "./lib.so close other 0.06"] {
        scratch.record(&format!("./moved {steps}")).assert_none("original");
    }
    attached(scratch, "./moved other wait 0.4").assert_none("original");
    scratch.record("./moved copy 0.4 write 0.4").assert_share(";original;", 15.0..51.0);
    with_perf(scratch, "./moved ./lib.so close other 0.1").assert_none("original");
    with_perf(scratch, "./moved other list 0.1").assert_share(";listed;", 85.0..);
}

#[test]
fn a_perf_map_names_code_in_a_file_and_what_it_leaves_out_keeps_the_file_s_image() {
    needs!("perf");
    let Place(scratch) = &Place(Scratch::with("dumped"));
    for steps in ["@code.dll :listed 0.2", "@code - :listed 0.2", "@code :listed @more 0.2 :listed"] {
        scratch.record(&format!("./dumped {steps}")).assert_share(";listed;", 85.0..);
    }
    attached(scratch, "./dumped @code :listed wait 0.2").assert_share(";main;run;listed;", 85.0..);
    with_perf(scratch, "./dumped @code :listed 0.1 -").assert_share(";listed;", 85.0..);
    scratch.record("./dumped :listed @code.dll 0.2").assert_none("listed");
    assert!(share_of(&scratch.report("run.log")["events"][0], "image", "code.dll") > 85.0);
}

#[test]
fn a_jitdump_gives_each_sample_the_name_and_line_of_its_time() {
    needs!("perf");
    let scratch = Scratch::with("dumped");
    let steps = "./dumped =first 0.1 =second 0.1 move 0.1 fork 0.1 back 0.1";
    let check = |stacks: Stacks, input: &str| {
        stacks.assert_share(";first;", 16.0..23.0);
        stacks.assert_share(";second;", 55.0..63.0);
        let lines = scratch.pmctop(&format!("report --by line {input}")).ok();
        assert!(lines.lines().find(|row| row.contains("made.js")).unwrap().contains("made.js:8"), "{lines}");
    };
    check(scratch.record(steps), "run.log");
    check(with_perf(&scratch, &format!("-k 1 env SHIFTED=1 {steps}")), "perf.data");
    attached(&scratch, "./dumped =dead '#200000' =live wait 0.3").assert_share(";main;run;live;", 85.0..);
}

#[test]
fn a_jitdump_that_is_written_late_or_in_part_gives_no_stale_name() {
    needs!();
    let scratch = Scratch::with("dumped");
    // The other functions push the first out of the buffer.
    for filler in ["", "'#100'"] {
        let stacks = scratch.record(&format!("env BUFFERED=1 ./dumped =first {filler} 0.2 =second 0.4"));
        stacks.assert_share(";first;", 20.0..35.0);
        stacks.assert_share(";second;", 50.0..68.0);
    }
    let stacks = scratch.record("env BUFFERED=1 ./dumped =first 0.2 =second tear 0.2");
    stacks.assert_share(";first;", 30.0..52.0);
}

#[test]
fn without_a_common_clock_a_reused_address_has_no_name() {
    needs!("perf");
    let scratch = Scratch::with("dumped");
    let steps = "./dumped =first 0.2 =second 0.1 @code =only 0.1";
    for stacks in [with_perf(&scratch, steps), scratch.record(&format!("env CYCLES=1 {steps}"))] {
        stacks.assert_none(";first;");
        stacks.assert_none(";second;");
        stacks.assert_share(";only;", 20.0..28.0);
    }
}

#[test]
fn node_s_jitdump_names_its_functions() {
    needs!("node");
    let script = "function mix(n) { let s = 0; for (let i = 0; i < n; i++) s = (s * 31 + i) | 0; return s }\
                  for (const start = process.cpuUsage(); process.cpuUsage(start).user < 1e6;) mix(1e7)";
    let scratch = Scratch::new();
    scratch.record(&format!("node --perf-prof -e '{script}'"));
    scratch.stacks("run.log --native").assert_share("*mix ", 50.0..);
}

#[test]
fn no_damage_to_a_jitdump_makes_reading_it_panic() {
    let scratch = Scratch::with("dumped");
    scratch.sh("./dumped =first move '#3' =second && mv jit-*.dump whole").ok();
    let read = |bytes: Vec<u8>| {
        fs::write(scratch.path("dump"), bytes).unwrap();
        let Ok(mut dump) = JitDump::open(fs::File::open(scratch.path("dump")).unwrap()) else { return 0 };
        dump.poll();
        let changes = std::iter::from_fn(|| dump.read(true)).filter_map(|record| record.change);
        let loads =
            changes.filter_map(
                |change| if let CodeSource::Loaded(code) = change.source { Some(code) } else { None },
            );
        loads
            .filter(|code| code.name().is_some() & code.line(5, 11).is_some() & code.code(64).is_some())
            .count()
    };
    let whole = fs::read(scratch.path("whole")).unwrap();
    assert_eq!(read(whole.clone()), 5);
    let mut out_of_step = whole.clone();
    out_of_step[memchr::memmem::find(&whole, b"made.js").unwrap() + 2] = 0;
    assert_eq!(read(out_of_step), 4);
    proptest!(seeded(1000), |(bytes in damaged(whole))| { read(bytes); });
}
