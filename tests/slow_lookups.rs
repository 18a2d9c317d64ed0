//! A live run never waits long for a debug file or a JIT map, and guesses nothing meanwhile.

#[macro_use]
mod support;
use pmctop::model::*;
use pmctop::resolve::{Background, LiveHost, Resolver};
use support::*;

const ONLY_DEBUG_FRAME: &str = "-fno-asynchronous-unwind-tables -Wl,--build-id=none";
const SPLIT_OFF: &str = "objcopy --only-keep-debug named named.debug && truncate -s 200M named.debug && \
                         objcopy --strip-debug --add-gnu-debuglink=named.debug named";

/// Resolves the samples of a command with workers that do nothing until `late` percent of them have
/// passed. Returns each sample's locations, innermost first.
fn resolve_with_late_workers(
    scratch: &Scratch,
    command: &str,
    late: usize,
) -> (Tables, Vec<Vec<LocationId>>) {
    let (raws, started) =
        raw_samples(scratch.shell(command), pmctop::source::live::SamplerChoice::Auto, None);
    let (sender, queue) = crossbeam_channel::unbounded();
    let mut resolver = Resolver::new(Box::new(LiveHost::new(started)), false);
    resolver.scan_tables_in(Background::new(sender));
    let is_sample = |raw: &&Raw| matches!(raw.kind, RawKind::Sample(_));
    let mut samples_before_work = raws.iter().filter(is_sample).count() * late / 100;
    for raw in raws {
        if is_sample(&&raw) {
            match samples_before_work.checked_sub(1) {
                Some(left) => samples_before_work = left,
                None => queue.try_iter().for_each(|work| work()),
            }
        }
        resolver.resolve(raw);
    }
    resolver.finish();
    let mut catalog = Catalog::default();
    let stack = |record| {
        let Fact::Sample(sample) = catalog.absorb(record)? else { return None };
        Some(catalog.tables.walk(sample.stack).collect())
    };
    let stacks = resolver.output().take().into_iter().filter_map(stack).collect();
    (catalog.tables, stacks)
}

/// For each sample in the program's own code: how many frames it has there, and whether it is cut.
fn own_frames(scratch: &Scratch, late: usize) -> Vec<(usize, bool)> {
    let (tables, stacks) = resolve_with_late_workers(scratch, "exec ./named 0.3", late);
    let count =
        |stack: &[LocationId], image| stack.iter().filter(|&&id| tables.image_at(id).name() == image).count();
    let own = stacks.iter().filter(|stack| count(&stack[..1], "named") == 1);
    own.map(|stack| (count(stack, "named"), count(stack, Image::CUT) > 0)).collect()
}

/// `hot`, `enter`, `main` and `_start`.
const WHOLE: (usize, bool) = (4, false);

#[test]
fn stacks_are_cut_until_the_debug_file_arrives_and_whole_from_then_on() {
    needs!("objcopy");
    let scratch = Scratch::new();
    scratch.build("named", "named", &format!("{ONLY_DEBUG_FRAME} -fno-omit-frame-pointer"));
    scratch.sh(SPLIT_OFF).ok();
    let stacks = own_frames(&scratch, 50);
    let (early, late) = (&stacks[..stacks.len() / 4], &stacks[stacks.len() * 3 / 4..stacks.len() - 2]);
    assert!(early.len() > 20 && early.iter().all(|&stack| stack == (1, true)), "{stacks:?}");
    assert!(late.iter().all(|&stack| stack == WHOLE), "{stacks:?}");
}

#[test]
fn without_a_debug_file_no_stack_waits_for_a_worker() {
    needs!();
    let scratch = Scratch::new();
    for flags in ["-g0 -fno-omit-frame-pointer", "-g"] {
        scratch.build("named", "named", &format!("{ONLY_DEBUG_FRAME} {flags}"));
        let stacks = own_frames(&scratch, 100);
        let whole = stacks.iter().filter(|&&stack| stack == WHOLE).count();
        assert!(whole > 50 && whole * 100 >= stacks.len() * 97, "{flags}: {stacks:?}");
    }
}

#[test]
fn the_reader_of_a_file_waits_for_the_debug_file() {
    needs!("objcopy", "perf");
    let scratch = Scratch::new();
    scratch.build("named", "named", ONLY_DEBUG_FRAME);
    scratch.sh(SPLIT_OFF).ok();
    scratch.sh("perf record -q -N -o perf.data -e cpu-clock:u -F 997 --call-graph dwarf ./named 0.2").ok();
    let stacks = scratch.stacks("perf.data --no-inline");
    stacks.assert_share(";main;enter;hot;", 95.0..);
    stacks.assert_none("[cut];hot;");
}
