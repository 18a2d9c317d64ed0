//! A recording that is too long for top's memory.

use crate::made_up_folder::*;
use crate::support::{Scratch, pty::Pty};
use pmctop::model::*;
use pmctop::pipeline::Joined;
use pmctop::profile::{Cost, Profile, Span};
use std::time::Duration;

const SECONDS: u64 = 4096;

#[test]
fn it_opens_at_a_coarser_interval_and_covers_all_of_it() {
    let scratch = Scratch::new();
    let mut daemon = Daemon::start(&scratch.path("d"), EVENING, 600, UNLIMITED);
    for second in 0..SECONDS {
        // Each process lasts a second.
        daemon.process.lifetime = Lifetime(second + 1);
        let (time, lifetime) = (daemon.clocks.stream, daemon.process.lifetime);
        daemon.out.resident(lifetime, Resident { time, bytes: second });
        daemon.run(1, if second < SECONDS / 4 { "at_first" } else { "later" });
        let change = Change { time: daemon.clocks.stream, lifetime, pid: Pid(10), kind: ChangeKind::Exited };
        daemon.out.fact(Fact::Change(change.into()));
    }
    daemon.finish();

    const BUDGET: usize = 1 << 20;
    let folder = Joined::open(&std::fs::File::open(scratch.path("d")).unwrap()).unwrap().unwrap();
    let mut stream = folder.into_opener(&Default::default()).unwrap()().unwrap();
    let mut profile = Profile::covering(Duration::from_secs(1), BUDGET);
    while let Some(delivery) = stream.next().unwrap() {
        delivery.records.into_iter().for_each(|record| profile.absorb(record));
        assert!(profile.bytes() < BUDGET + BUDGET / 4, "{}", profile.bytes());
    }
    let length = profile.interval().as_secs();
    assert!((2..=SECONDS / 32).contains(&length) && profile.oldest_interval() == 0, "{length}");
    for interval in 0..SECONDS / length {
        let tally = profile.tally(&Span::Intervals(interval..=interval));
        let cost: Cost = tally.costs.iter().map(|&(_, cost)| cost).sum();
        assert_eq!(cost, Cost { samples: 20 * length, period: 20 * length * PERIOD }, "{interval}");
    }

    let mut top = Pty::pmctop(&scratch, "-R d --memory 1");
    top.sees("too long for --memory");
    top.sees_line(&["25.0", "at_first"]);
    top.press("\x1b[H").sees_line(&["100.0", "at_first"]);
    top.press("w\r").sees("not saved");
}
