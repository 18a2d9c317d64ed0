//! Exports as the Firefox Profiler's own command line reads them.

use crate::made_up::*;
use crate::support::*;
use crate::{NO_READER, reader};
use pmctop::model::*;
use serde_json::{Value, json};

/// A loaded file. The profiler's daemon ends with it.
struct Profiler<'a>(&'a Scratch);

impl<'a> Profiler<'a> {
    fn load(scratch: &'a Scratch, name: &str) -> Self {
        scratch.pmctop(&format!("export run.log -o {name}")).ok();
        let profiler = Self(scratch);
        profiler.run(&format!("load {name}")).ok();
        profiler
    }

    fn run(&self, arguments: &str) -> Ran {
        let mut command = self.0.command(reader("profiler-cli").unwrap());
        // It would ask Mozilla's server for the symbols of a file that is not in its own format.
        command
            .env("PROFILER_CLI_NO_SYMBOLICATE", "1")
            .env("PROFILER_CLI_SESSION_DIR", self.0.path("session"));
        Ran::of(command.args(arguments.split(' ')))
    }

    fn ask(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json")).ok()).unwrap()
    }
}

impl Drop for Profiler<'_> {
    fn drop(&mut self) {
        self.run("stop");
    }
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let found = list.as_array().unwrap().iter().find(|item| item["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {list}"))
}

#[test]
fn it_reads_the_counts_of_report_from_its_own_format_and_from_perf_script_text() {
    needs!();
    require!(reader("profiler-cli").is_some(), "{NO_READER}");
    let scratch = recorded_split();
    let report = scratch.report("run.log --inline --inclusive");
    for file in ["run.json", "run.linux-perf.txt"] {
        let functions = Profiler::load(&scratch, file).ask("thread functions");
        for name in LEAVES.into_iter().chain(CALLERS) {
            let row =
                report["events"][0]["rows"].as_array().unwrap().iter().find(|row| row["symbol"] == name);
            let (row, seen) = (row.unwrap(), named(&functions["functions"], name));
            let counts = [&seen["selfSamples"], &seen["totalSamples"]];
            assert_eq!(counts, [&row["samples"], &row["total_samples"]], "{name} in {file}");
        }
    }
}

#[test]
fn it_shows_files_lines_and_losses() {
    require!(reader("profiler-cli").is_some(), "{NO_READER}");
    let mut log = demo();
    for (event, kind) in [(0, LossKind::Lost(7)), (0, LossKind::Throttled(2_500_000)), (1, LossKind::Lost(9))]
    {
        log.out.fact(Fact::Loss(Loss { time: log.now, event: EventId::at(event), cpu: Cpu(1), kind }));
    }
    let scratch = log.saved();
    let profiler = Profiler::load(&scratch, "run.json");
    let functions = profiler.ask("thread functions --thread t-0");
    for (name, place) in
        [("mix", json!(["/src/mix.h", 3, 3, 3])), ("hash_block", json!(["/src/demo.c", 25, 0, 3]))]
    {
        let handle = named(&functions["functions"], name)["functionHandle"].as_str().unwrap();
        let source = &profiler.ask(&format!("function annotate {handle} --context 0"))["srcAnnotation"];
        let line = source["lines"].as_array().unwrap().iter().find(|line| line["lineNumber"] == place[1]);
        let line = line.unwrap_or_else(|| panic!("{source}"));
        assert_eq!(
            json!([source["filename"], line["lineNumber"], line["selfSamples"], line["totalSamples"]]),
            place
        );
    }
    let markers = profiler.run("thread markers --thread t-3 --list").ok();
    let shown =
        ["Lost samples: 7 samples", "Throttled: 2.5 ms", "9 samples"].map(|text| markers.contains(text));
    assert_eq!(shown, [true, true, false], "{markers}");
    let about = profiler.run("profile meta").ok();
    assert!(about.contains("7 samples of cpu-clock were lost"), "{about}");
}
