//! Finding the moment: spikes, and ranges by the clock.

#[macro_use]
mod support;
use pmctop::log::{LogReader, LogWriter};
use pmctop::model::*;
use support::{pty::Pty, *};

const SECOND: u64 = 1_000_000;
/// 2026-12-27 20:55:00 UTC.
const BEGAN: u64 = 1_798_404_900 * SECOND;

/// Deals a real recording's samples out over ten minutes, at a constant rate. `checksum` runs only in
/// the second from 21:00:47, in place of other work.
fn ten_minutes() -> Scratch {
    let scratch = Scratch::with("split");
    scratch.record("./split 0.5");
    let (recorded, mut catalog, mut samples) =
        (std::fs::read(scratch.path("run.log")).unwrap(), Catalog::default(), Vec::new());
    let mut reader = LogReader::new(&recorded[..]);
    while let Some(records) = reader.read().unwrap() {
        let facts = records.into_iter().filter_map(|record| catalog.absorb(record));
        samples.extend(
            facts.filter_map(|fact| if let Fact::Sample(sample) = fact { Some(sample) } else { None }),
        );
    }
    let tables = &catalog.tables;
    let is_in = |sample: &Sample, name| {
        let function = tables.function_at(tables.leaf(sample.stack, false));
        function.is_some_and(|function| tables.functions[function].name.as_deref() == Some(name))
    };
    let (rare, usual): (Vec<Sample>, Vec<Sample>) =
        samples.iter().partition(|sample| is_in(sample, "checksum"));
    let (mut copier, mut dice) = (Copier::default(), 1u64);
    let about = About {
        host: Host { wall_clock: Some(BEGAN), ..catalog.about.host.clone() },
        notices: NoticeList::default(),
        ..catalog.about.clone()
    };
    about.metas().for_each(|meta| copier.out.meta(meta));
    for time in (0..600 * SECOND).step_by(5000) {
        dice = dice.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let from = if time / SECOND == 347 && dice >> 63 == 1 { &rare } else { &usual };
        let sample =
            Sample { time: Time(time), period: 5_000_000, ..from[(dice >> 33) as usize % from.len()] };
        copier.fact(tables, Fact::Sample(sample));
    }
    copier.fact(tables, Fact::Progress(Time(600 * SECOND)));
    let mut log = LogWriter::new(Vec::new()).unwrap();
    log.write(&copier.out.take()).unwrap();
    std::fs::write(scratch.path("long.log"), log.finish().unwrap()).unwrap();
    scratch
}

#[test]
fn two_keys_lead_from_ten_minutes_to_the_source_line_of_a_spike() {
    needs!();
    let scratch = ten_minutes();
    let mut top = Pty::run(&scratch, "TZ=UTC exec $PMCTOP -R long.log");
    top.resize(80, 24);
    assert!(!top.sees("2026-12-27 20:55:00-21:05:00").contains("checksum"));
    top.press(">").sees_line(&["spike at 21:00:47", "checksum", "of split"]);
    top.sees("21:00:47-21:00:48");
    top.press("a").sees("BURN(seconds)");
    top.sees("split.c:7");
    top.press("\x1b").sees("CALLERS");
    top.press(">").sees("no other interval stands out");
}

#[test]
fn from_and_to_take_clock_times_and_times_before_the_end() {
    needs!();
    let scratch = ten_minutes();
    let folded = |line: &str| scratch.sh(&format!("export TZ=XXX-2; {line}"));
    let export = "$PMCTOP export --format folded";
    let truth = folded(&format!("{export} long.log --from 347 --to 348")).ok();
    Stacks::parse(&truth).assert_share(";checksum;", 35.0..65.0);
    for range in [
        "--from 23:00:47 --to 23:00:48",
        "--from -253s --to=-4.2m",
        "--from 2026-12-27T21:00:47Z --to '2026-12-27 23:00:48'",
    ] {
        assert_eq!(folded(&format!("{export} long.log {range}")).ok(), truth, "{range}");
        assert_eq!(folded(&format!("gzip <long.log | {export} - {range}")).ok(), truth, "{range}");
        assert_eq!(folded(&format!("$PMCTOP filter long.log - {range} | {export} -")).ok(), truth, "{range}");
    }
    folded(&format!("{export} long.log --from 9:00")).fails(64, "runs from 2026-12-27 22:55:00 +02:00 to");
    std::fs::write(scratch.path("undated.log"), story::log(2)).unwrap();
    folded(&format!("{export} undated.log --from 21:00")).fails(64, "has no clock time");
}
