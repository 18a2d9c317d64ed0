//! Callers in code whose unwind tables are missing or unusual: right, or else marked as cut.

#[macro_use]
mod support;
use pmctop::image::{Contents, Elf, Root};
use pmctop::model::*;
use pmctop::resolve::{HostAccess, LiveHost, RecordedHost, Resolver};
use pmctop::source::live::SamplerChoice;
use std::os::unix::fs::FileExt;
use support::*;

const NO_TABLES: &str = "-fno-asynchronous-unwind-tables -fno-unwind-tables";

#[derive(Debug, Default)]
struct Tally {
    all: u64,
    cut: u64,
    wrong: u64,
}

impl Tally {
    fn add(&mut self, count: u64, is_cut: bool, is_true: bool) {
        self.all += count;
        self.cut += count * u64::from(is_cut);
        self.wrong += count * u64::from(!is_true);
    }

    /// Prints the figures for the docs, and checks them.
    #[track_caller]
    fn assert_sound(&self, what: &str, least_whole: f64) {
        let whole = 100.0 - 100.0 * self.cut as f64 / self.all as f64;
        println!("{what}: of {} stacks, {whole:.2}% are whole and {} are wrong", self.all, self.wrong);
        assert!(self.all > 1000 && self.wrong * 1000 < self.all && whole >= least_whole, "{what}: {self:?}");
    }
}

/// By the known structure of the `frames` workload.
fn is_true_stack(stack: &str) -> bool {
    let frames: Vec<_> = stack.split(';').skip(1).map(|name| name.split('.').next().unwrap()).collect();
    let place = |name: &str| Some((name.as_bytes()[0], name.strip_prefix(['a', 'b'])?.parse::<u8>().ok()?));
    let is_called_by = |callee: &str, caller: &str| match (place(callee), callee) {
        _ if caller == "[cut]" => true,
        (Some((_, 1)), _) => caller == "forever",
        (Some((chain, depth)), _) => place(caller) == Some((chain, depth - 1)),
        (_, "forever") => caller == "main",
        // Only one function of the chains calls the library, but interrupts come anywhere.
        _ if callee.contains("printf") || callee.contains("strtol") => {
            place(caller).is_none_or(|at| at == (b'a', 16)) && caller != "forever"
        }
        _ => true,
    };
    let starts_well = place(frames[0]).is_none() && !["forever", "main"].contains(&frames[0]);
    starts_well && frames.windows(2).all(|pair| is_called_by(pair[1], pair[0]))
}

fn assert_known_structure(builds: &[&str]) {
    let scratch = Scratch::new();
    for build in builds {
        scratch.sh(&format!("{build} -w $WORKLOADS/frames.c -o frames")).ok();
        let (stacks, mut tally) = (scratch.record("--freq 4000 ./frames 0.5"), Tally::default());
        for (stack, count) in stacks.0.iter().filter(|(stack, _)| stack.starts_with("frames;")) {
            let (is_cut, is_true) = (stack.contains(";[cut]"), is_true_stack(stack));
            if !is_true {
                println!("wrong: {count} {stack}");
            }
            tally.add(*count, is_cut, is_true);
        }
        tally.assert_sound(build, 99.0);
        stacks.assert_share(";a15;a16;", 5.0..);
    }
}

#[test]
fn frames_of_every_shape_have_their_true_callers_with_tables_and_without() {
    needs!("clang-14");
    let bare = [
        "cc -O0",
        "cc -O2",
        "cc -Os -fstack-protector-all",
        "cc -O2 -fstack-clash-protection",
        "clang-14 -O2",
    ]
    .map(|build| format!("{build} -fomit-frame-pointer {NO_TABLES}"));
    assert_known_structure(&bare.each_ref().map(String::as_str));
    assert_known_structure(&["cc -O2", "clang-14 -O2"]);
}

#[test]
fn musl_s_stacks_are_whole() {
    needs!("musl-gcc");
    assert_known_structure(&[
        "musl-gcc -O2 -static",
        "musl-gcc -O2",
        &format!("musl-gcc -Os -static {NO_TABLES}"),
    ]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_stacks_of_32_bit_programs_are_whole() {
    needs!();
    require!(std::path::Path::new("/usr/lib32/crt1.o").exists(), "the 32-bit C library is not installed");
    assert_known_structure(&[
        "cc -m32 -O2",
        &format!("cc -m32 -O2 -static {NO_TABLES}"),
        &format!("cc -m32 -O2 {NO_TABLES}"),
    ]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn threads_signals_and_endless_loops_are_unwound_in_32_bits_and_under_musl() {
    needs!("musl-gcc");
    let scratch = Scratch::new();
    for build in
        ["cc -m32".to_owned(), format!("cc -m32 {NO_TABLES}"), format!("musl-gcc -static {NO_TABLES}")]
    {
        scratch.sh(&format!("{build} -O2 -pthread $WORKLOADS/contexts.c -o contexts")).ok();
        let stacks = scratch.record("./contexts 0.2");
        for through in
            [";in_thread;spin;", ";plain_handler;spin;", ";informed_handler;spin;", ";main;endless;turn;"]
        {
            stacks.assert_share(through, 17.0..33.0);
        }
        stacks.assert_share(";main;interrupted;", 42.0..58.0);
        stacks.assert_share(";[cut];", ..2.0);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn perf_s_copies_of_stacks_are_unwound_in_the_same_way() {
    needs!("perf", "musl-gcc");
    let scratch = Scratch::new();
    for build in ["musl-gcc -O2 -static", "cc -m32 -O2"] {
        let record =
            "perf record -N -q -e cpu-clock -F 1000 --call-graph dwarf,20000 -o perf.data ./frames 0.3";
        scratch.sh(&format!("{build} -w $WORKLOADS/frames.c -o frames && {record}")).ok();
        let stacks = scratch.stacks("perf.data --comm frames");
        stacks.assert_share(";frames;_start;", 96.0..);
        assert!(stacks.0.iter().all(|(stack, _)| is_true_stack(stack)), "{stacks:#?}");
    }
}

/// Compilers' own tables are the truth for the rules that are worked out from Arm code.
#[test]
fn arm_code_gives_the_rules_of_its_tables() {
    use pmctop::image::{Analysis, Binary, Method, UnwindTables};
    let path = std::path::Path::new("/usr/aarch64-linux-gnu/lib/libc.so.6");
    require!(path.exists(), "the C library for cross-building is not installed");
    let elf = Elf::parse(Contents::of(std::fs::File::open(path).unwrap()).unwrap()).unwrap();
    let binary = std::sync::Arc::new(Binary::of_elf(elf, Mode::User, path, None));
    let text = binary.elf().unwrap().section(".text").unwrap();
    let (mut analysis, mut tables) =
        (Analysis::new(binary.elf().unwrap()).unwrap(), UnwindTables::load(binary.clone()));
    let mut tally = Tally::default();
    for site in
        (text.address..text.address + text.size).step_by(4).map(|at| Site::returned_to(LinkAddress(at)))
    {
        if analysis.follows_call(site.at)
            && let Ok(Some(truth)) = tables.rule(site.instruction())
            && truth.is_based_on(31)
        {
            let rule = Method::ALL.into_iter().find_map(|method| analysis.rule(site, method, || None));
            let rule = rule.filter(|rule| rule.is_based_on(31));
            let is_wrong = rule.as_ref().is_some_and(|rule| {
                (&rule.frame_address, &rule.return_address) != (&truth.frame_address, &truth.return_address)
            });
            tally.add(1, rule.is_none(), !is_wrong);
        }
    }
    tally.assert_sound("calls in Arm's C library", 97.0);
}

/// Each sample's user frames, innermost first, and whether they are cut.
fn resolve(raws: &[Raw], host: impl HostAccess + 'static) -> Vec<(Vec<(Text, FileOffset)>, bool)> {
    let (mut resolver, mut catalog) = (Resolver::new(Box::new(host), false), Catalog::default());
    raws.iter().cloned().for_each(|raw| resolver.resolve(raw));
    let stack = |record| {
        let Fact::Sample(sample) = catalog.absorb(record)? else { return None };
        let frames = catalog.tables.walk(sample.stack).map(|id| (catalog.tables.image_at(id), id));
        let (marks, code): (Vec<_>, Vec<_>) = frames
            .filter(|(image, _)| image.mode == Mode::User)
            .partition(|(image, _)| image.kind == ImageKind::Marker);
        let code =
            code.into_iter().map(|(image, id)| (image.path.clone(), catalog.tables.locations[id].offset));
        Some((code.collect(), !marks.is_empty()))
    };
    resolver.output().take().into_iter().filter_map(stack).collect()
}

/// Copies a binary under `root`, with zeros in place of its unwind tables.
fn copy_without_tables(path: &std::path::Path, root: &std::path::Path) -> Option<()> {
    let elf = Elf::parse(Contents::of(std::fs::File::open(path).ok()?)?)?;
    let copy = Some(root.join(path.strip_prefix("/").ok()?)).filter(|copy| !copy.exists())?;
    std::fs::create_dir_all(copy.parent()?).unwrap();
    std::fs::copy(path, &copy).unwrap();
    let file = std::fs::File::options().write(true).open(copy).unwrap();
    for section in
        [".eh_frame", ".eh_frame_hdr", ".debug_frame"].into_iter().filter_map(|name| elf.section(name))
    {
        file.write_all_at(&vec![0; section.size as usize], section.offset).unwrap();
    }
    Some(())
}

#[test]
fn real_programs_have_the_same_callers_when_their_tables_are_taken_away() {
    needs!("c++", "xz", "/usr/bin/python3");
    let scratch = Scratch::new();
    let script = "/usr/bin/python3 $WORKLOADS/mixed.py 1; \
        echo '#include <regex>\n#include <map>\nstd::regex r(\"a\");' | c++ -xc++ -c - -o r.o; xz -k r.o; seq 300000 | sort -R >/dev/null";
    let (raws, started) = raw_samples(scratch.shell(script), SamplerChoice::Perf, Some(65_528));
    for raw in &raws {
        if let RawKind::Map(_, mapping) = &raw.kind {
            copy_without_tables(&mapping.path, &scratch.path("root"));
        }
    }
    let bare = RecordedHost::new(Root::open(&scratch.path("root")).ok(), None, None, None);
    let mut tally = Tally::default();
    for ((stack, is_cut), (truth, is_truth_cut)) in
        resolve(&raws, bare).into_iter().zip(resolve(&raws, LiveHost::new(started)))
    {
        if !is_truth_cut && truth.first().is_some_and(|(path, _)| &**path != Image::VDSO) {
            let is_true = if is_cut { truth.starts_with(&stack) } else { truth == stack };
            if !is_true {
                let same = stack.iter().zip(&truth).take_while(|(ours, theirs)| ours == theirs).count();
                println!("wrong after {:x?}", truth[..same].last());
            }
            tally.add(1, is_cut, is_true);
        }
    }
    tally.assert_sound("without tables", 98.0);
}

#[cfg(target_arch = "x86_64")]
mod assembly {
    use super::*;

    fn record(case: &str, flags: &str) -> (Scratch, Stacks) {
        let scratch = Scratch::new();
        scratch.build("assembly", "assembly", &format!("-fno-omit-frame-pointer -rdynamic {flags}"));
        let stacks = scratch.record(&format!("./assembly {case} 0.3"));
        (scratch, stacks)
    }

    #[test]
    fn wrong_tables_and_lost_frame_addresses_give_way_to_the_code() {
        needs!();
        for case in ["sliding", "misdescribed"] {
            record(case, "").1.assert_share(&format!(";main;caller;{case};"), 95.0..);
        }
    }

    #[test]
    fn a_frame_pointer_that_may_be_a_caller_s_is_not_followed() {
        needs!();
        let (scratch, stacks) = record("opaque", "");
        stacks.assert_share(";assembly;[cut];opaque;", 95.0..);
        let frame = scratch.pmctop("-T -R run.log").ok();
        assert!(frame.contains("unwind tables") && !frame.contains("--stack-bytes"), "{frame}");
    }

    #[test]
    fn a_thread_made_by_clone_begins_there() {
        needs!();
        record("clone", "").1.assert_share(";assembly;begin;cloned;", 95.0..);
    }

    #[test]
    fn a_symbol_without_a_size_names_its_own_code_and_no_other() {
        needs!();
        let (_, stacks) = record("labelled", "");
        stacks.assert_share(";caller;labelled;helper;", 20.0..45.0);
        stacks.assert_none(";again;");
        stacks.assert_none(";check;");
        record("after_fatal", "").1.assert_share(";caller;after_fatal;", 95.0..);
        let (_, stacks) = record("labelled", "-s");
        stacks.assert_share(";caller;labelled;", 55.0..80.0);
        stacks.assert_share(";caller;labelled;[unknown];", 20.0..45.0);
        stacks.assert_share(";caller;[unknown];", 20.0..45.0);
    }
}
