//! What stands around a report's numbers: notices, the recording's beginning, and shortened names.

#[macro_use]
mod support;
mod made_up;
use made_up::*;
use pmctop::model::*;
use serde_json::{Value, json};
use support::*;

const NOTICE: &str = "some code has no names";

fn with_notice() -> Scratch {
    let mut log = demo();
    [NoticeKind::Other, NoticeKind::Names]
        .into_iter()
        .for_each(|kind| log.out.meta(kind.notice(NOTICE).into()));
    log.saved()
}

#[test]
fn each_stream_has_a_notice_once() {
    let scratch = with_notice();
    let tables = ["report", "diff run.log"]
        .map(|command| ["text", "json", "csv"].map(|format| format!("{command} --format {format}")));
    let others = ["export", "export --format svg", "summary", "analyze", "-R", "-G - -F - -g -R"];
    for command in tables.iter().flatten().map(String::as_str).chain(others) {
        let apart = scratch.pmctop(&format!("{command} run.log"));
        assert!(
            apart.err.matches(NOTICE).count() == 1 && apart.out.matches(NOTICE).count() <= 1,
            "{apart:?}"
        );
        for joined in ["2>&1", ">both 2>&1; cat both", "-o /dev/stderr 2>&1"] {
            let text = scratch.sh(&format!("$PMCTOP {command} run.log {joined}")).ok();
            assert_eq!(text.matches(NOTICE).count(), 1, "{command} {joined}: {text}");
        }
    }
    assert_eq!(scratch.pmctop("filter run.log new.log").err.matches(NOTICE).count(), 1);
}

#[test]
fn plain_frames_give_a_notice_in_the_first_alone() {
    let mut log = demo();
    log.out.meta(NoticeKind::Names.notice(NOTICE).into());
    log.out.meta(Meta::Host(Host { recorder: "pmctop".into(), ..Host::default() }.into()));
    for event in [CLOCK, FAULTS] {
        log.samples(200, event, 0, (10, "demo"), &[CUT, HASH]);
    }
    let frames = log.saved().pmctop("-T -R run.log 2>&1").ok();
    let counts = [NOTICE, "lack their outer callers", "---\n"].map(|text| frames.matches(text).count());
    assert_eq!(counts, [1, 1, 2], "{frames}");
}

#[test]
fn stat_gives_a_notice_once() {
    needs!();
    let scratch = Scratch::new();
    let stat = |flags| scratch.pmctop(&format!("stat -e page-faults,cycles {flags} sleep 0.25 2>&1")).ok();
    let report = stat("--format json");
    let report: Value = serde_json::from_str(&report).expect(&report);
    let notices = report["notices"].as_array().unwrap();
    assert!(has_pmu() || !notices.is_empty());
    for notice in notices {
        let text = stat("-i 100 -o /dev/stdout");
        assert_eq!(text.matches(notice.as_str().unwrap()).count(), 1, "{text}");
    }
}

#[test]
fn diff_says_which_sides_have_a_notice() {
    let scratch = with_notice();
    demo().save(&scratch, "quiet");
    for (logs, sides) in
        [("run.log run.log", "before and after"), ("run.log quiet", "before"), ("quiet run.log", "after")]
    {
        let diff: Value =
            serde_json::from_str(&scratch.pmctop(&format!("diff {logs} --format json")).ok()).unwrap();
        assert_eq!(diff["notices"], json!([format!("{sides}: {NOTICE}")]));
    }
}

#[test]
fn a_range_leaves_the_beginning_where_it_is() {
    let scratch = demo().saved();
    let range = "--from 0.002 --to 0.005";
    scratch.pmctop(&format!("filter run.log part {range}")).ok();
    let line = "began 2023-11-15 03:43:20 +05:30, shown from 0.002 s to 0.005 s\n";
    for command in [format!("report run.log {range}"), "report part".into(), "diff run.log part".into()] {
        let text = scratch.sh(&format!("TZ=IST-5:30 $PMCTOP {command}")).ok();
        assert_eq!(text.matches(line).count(), 1, "{text}");
    }
    let report = scratch.report(&format!("run.log {range}"));
    let fields = json!([report["began"], report["from_ns"], report["to_ns"]]);
    assert_eq!(fields, json!(["2023-11-14T22:13:20Z", 2_000_000, 5_000_000]));
}

#[test]
fn text_shortens_names_and_the_other_formats_do_not() {
    let long = "very::long::path::to::an::argument::of::the::template";
    let names = [
        format!("Tree<{long}>::insert"),
        format!("sort<A<{long}>, {long}>"),
        format!("sort<B<{long}>, {long}>"),
    ];
    let mut log = Log::new();
    for (name, start) in names.iter().zip((0x40_1100..).step_by(0x100)) {
        log.samples(1, CLOCK, 0, (10, "demo"), &[Code(MAIN.0, name.clone().leak(), start)]);
    }
    let scratch = log.saved();
    for command in ["report run.log", "diff run.log run.log"] {
        let print = |format| scratch.pmctop(&format!("{command} --format {format}")).ok();
        let (text, whole) = (print("text"), [print("json"), print("csv")]);
        assert!(
            ["Tree<…>::insert", "sort<A<…>, ", "sort<B<…>, "].iter().all(|name| text.contains(name)),
            "{text}"
        );
        assert!(names.iter().all(|name| whole.iter().all(|whole| whole.contains(name))), "{whole:?}");
    }
}
