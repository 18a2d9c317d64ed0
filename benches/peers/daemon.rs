//! The daemon's cost with its default flags, and the time to open a part of its folder.

use crate::made_up_folder::{Daemon, EVENING, SECOND, UNLIMITED};
use crate::measure::{compare, median, state, work};
use crate::support::{Running, Scratch, mebibytes, pty::Pty};
use pmctop::{folder::LogName, model::Time};
use rustix::process::Signal;
use std::fs;
use std::time::{Duration, Instant};

const START_UP: u64 = 15;
/// One whole segment, since each defines its stacks and names again.
const STEADY: u64 = 60;
const CHURN: u64 = 600;
const LOG_SECONDS: u64 = 600;
const OPENINGS: usize = 31;

const BUILDS: &str = concat!(
    "while :; do rm -rf target; cargo build -q --offline --target-dir target --manifest-path \"",
    env!("CARGO_MANIFEST_DIR"),
    "/Cargo.toml\"; done"
);
/// About a hundred short processes a second.
const COMMANDS: &str = "while :; do ls /usr/bin | sort -r | head -1 >/dev/null; sleep 0.03; done";

struct Watched<'a> {
    scratch: &'a Scratch,
    daemon: Running,
}

/// Over some seconds.
struct Used {
    percent_of_a_core: f64,
    /// Of the resident memory, read each second.
    mebibytes: Vec<f64>,
    megabytes_a_day: f64,
}

impl<'a> Watched<'a> {
    fn start(scratch: &'a Scratch) -> Self {
        let daemon = Running::start(&mut scratch.shell("exec $PMCTOP daemon --dir d 2>errors"));
        std::thread::sleep(Duration::from_secs(START_UP));
        Self { scratch, daemon }
    }

    /// No thread of the daemon ends, and their counts are finer than the process's.
    fn cpu_seconds(&self) -> f64 {
        let nanos = |thread: std::io::Result<fs::DirEntry>| -> f64 {
            let counts = fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap();
            counts.split(' ').next().unwrap().parse().unwrap()
        };
        fs::read_dir(format!("/proc/{}/task", self.daemon.pid())).unwrap().map(nanos).sum::<f64>() / 1e9
    }

    fn bytes(&self) -> f64 {
        let logs = fs::read_dir(self.scratch.path("d")).unwrap();
        logs.map(|log| log.unwrap().metadata().unwrap().len() as f64).sum()
    }

    fn measure(&self, seconds: u64) -> Used {
        let (start, cpu, bytes) = (Instant::now(), self.cpu_seconds(), self.bytes());
        let read = |_| {
            std::thread::sleep(Duration::from_secs(1));
            mebibytes(self.daemon.pid(), "VmRSS")
        };
        let (mebibytes, seconds) = ((0..seconds).map(read).collect(), start.elapsed().as_secs_f64());
        Used {
            percent_of_a_core: 100.0 * (self.cpu_seconds() - cpu) / seconds,
            mebibytes,
            megabytes_a_day: (self.bytes() - bytes) / 1e6 * 86_400.0 / seconds,
        }
    }

    /// A daemon that recorded nothing would be cheap. Gives the percentage of the machine that it saw busy.
    fn finish(mut self) -> f64 {
        self.daemon.signal(Signal::TERM);
        assert!(self.daemon.wait().success());
        let report = self.scratch.report("d --by comm");
        100.0 * report["events"][0]["period"].as_f64().unwrap() / report["to_ns"].as_f64().unwrap() / cores()
    }
}

fn cores() -> f64 {
    std::thread::available_parallelism().unwrap().get() as f64
}

pub fn steady() {
    let scratch = Scratch::new();
    let _busy = Running::start(&mut scratch.shell(&work(3600.0)));
    let watched = Watched::start(&scratch);
    let used = watched.measure(STEADY);
    state("daemon on two busy cores: CPU, % of a core", used.percent_of_a_core, Some(0.3));
    state("  most memory, MiB", used.mebibytes.into_iter().fold(0.0, f64::max), Some(60.0));
    state("  disk, MB a day", used.megabytes_a_day, Some(100.0));
    state("  busy time in its samples, % of the machine", watched.finish(), None);
}

pub fn churn() {
    let scratch = Scratch::new();
    let watched = Watched::start(&scratch);
    let _busy = [BUILDS, COMMANDS].map(|line| Running::start(&mut scratch.shell(line)));
    let used = watched.measure(CHURN);
    state(
        "daemon under builds and churn: CPU, % of the machine",
        used.percent_of_a_core / cores(),
        Some(1.0),
    );
    state("  peak memory, MiB", mebibytes(watched.daemon.pid(), "VmHWM"), Some(150.0));
    let [earlier, later] = [2, 3]
        .map(|quarter| median(used.mebibytes.chunks(CHURN as usize / 4).nth(quarter).unwrap().to_vec()));
    compare("  usual memory in the last quarter, against the third", later, earlier, Some(1.1));
    state("  disk, MB a day", used.megabytes_a_day, None);
    state("  busy time in its samples, % of the machine", watched.finish(), None);
}

/// Ten minutes of two busy cores, in stacks of 20 frames whose inner ones vary.
fn one_log(scratch: &Scratch) -> std::path::PathBuf {
    let (mut daemon, mut random) =
        (Daemon::start(&scratch.path("one"), EVENING, 2 * LOG_SECONDS, UNLIMITED), 1u64);
    for _ in 0..2 * LOG_SECONDS {
        for _ in 0..19 {
            let frame = |depth: u64| {
                random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                depth << 16 | ((random >> 33) % (1 << (3 * depth.saturating_sub(16)))) << 6
            };
            daemon.sample(&Vec::from_iter((0..20).map(frame)), |offset| {
                Some(format!("function_{}", offset >> 8))
            });
        }
        daemon.tick();
    }
    daemon.finish();
    fs::read_dir(scratch.path("one")).unwrap().next().unwrap().unwrap().path()
}

pub fn opening() {
    let scratch = Scratch::new();
    let log = one_log(&scratch);
    for (folder, days) in [("day", 1), ("week", 7)] {
        fs::create_dir(scratch.path(folder)).unwrap();
        for position in (0..days * 86_400).step_by(LOG_SECONDS as usize).map(|seconds| seconds * SECOND) {
            let name = LogName { position: Time(position), run: 1, began: EVENING + position };
            fs::hard_link(&log, scratch.path(folder).join(name.to_string())).unwrap();
        }
    }
    let open = |folder| {
        let start = Instant::now();
        let mut top = Pty::run(&scratch, &format!("TZ=UTC0 exec $PMCTOP -R {folder} --from 8:58 --to 9:03"));
        top.sees("Samples: 11400");
        let seconds = start.elapsed().as_secs_f64();
        top.press("q").exit_status();
        seconds
    };
    let runs = Vec::from_iter((0..OPENINGS).map(|_| ["day", "week"].map(open)));
    let [day, week] = [0, 1].map(|which| median(runs.iter().map(|run| run[which])));
    state("opening five minutes of a week's folder in top, s", week, Some(1.0));
    // Equal times differ by a tenth from run to run.
    compare("  against a day's folder", week, day, Some(1.1));
}
