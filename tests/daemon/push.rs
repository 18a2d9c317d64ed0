//! `--push`, against the mock.

use crate::live::{daemon, samples, stop};
use crate::made_up_folder::*;
use crate::pyroscope::{Mock, Stored};
use crate::support::{Running, Scratch, wait_until};
use crate::{counts, logs, samples_by};
use pmctop::model::*;
use std::collections::BTreeMap;

const CPU: &str = "process_cpu:cpu:nanoseconds:cpu:nanoseconds";
const WALL: &str = "wall:wall:nanoseconds:wall:nanoseconds";

/// Of the made-up machine.
fn leaves(mock: &Mock, kind: &str) -> BTreeMap<String, u64> {
    let mut state = mock.state();
    assert_eq!(state.violations, [""; 0]);
    state.stored.retain(|stored| stored.labels["host"] == "box");
    state.samples_by(kind, |stored| &stored.stack[0])
}

fn pushing(scratch: &Scratch, mock: &Mock) -> Running {
    daemon(scratch, "", &format!("--push {}", mock.url))
}

fn messages(scratch: &Scratch) -> String {
    scratch.sh("cat errors").ok()
}

#[test]
fn the_mock_gets_the_totals_of_the_folder_and_no_credential_is_kept() {
    needs_root!("cc");
    let (scratch, mock) = (Scratch::with("split"), Mock::start());
    mock.state().headers = vec![("Authorization", "Basic bWU6czNjcmV0"), ("X-Scope-OrgID", "team")];
    let _busy = Running::start(&mut scratch.shell("exec ./split 3"));
    let secrets = "PMCTOP_PUSH_USER=me PMCTOP_PUSH_PASSWORD=s3cret PMCTOP_PUSH_TENANT=team";
    let flags = format!("--wall --freq 50 --label ' zone = a ' --push {}/", mock.url.to_uppercase());
    let running = daemon(&scratch, secrets, &flags);
    wait_until("a part of the open log has come", || !mock.state().stored.is_empty());
    running.signal(rustix::process::Signal::HUP);
    wait_until("it has rotated", || logs(&scratch, "d").len() == 2);
    stop(running);
    // On a busy machine the exit may not wait for all. The next run then has the rest to send.
    let recorded = logs(&scratch, "d");
    let total = |event: usize, key: &str| -> u64 {
        recorded.iter().map(|log| scratch.report(log)["events"][event][key].as_u64().unwrap()).sum()
    };
    let truth = [0, 1].map(|event| [total(event, "samples"), total(event, "period")]);
    let running = daemon(&scratch, secrets, &format!("--push {}", mock.url));
    let pushed = |kind: &str, of: fn(&Stored) -> u64| -> u64 {
        let is_wanted = |stored: &&Stored| {
            stored.kind == kind && stored.labels.get("zone").is_some_and(|zone| zone == "a")
        };
        mock.state().stored.iter().filter(is_wanted).map(of).sum()
    };
    let totals = || {
        [WALL, CPU].map(|kind| [pushed(kind, |stored| stored.samples), pushed(kind, |stored| stored.period)])
    };
    wait_until("all has come", || totals().iter().zip(truth).all(|(got, truth)| got[1] >= truth[1]));
    stop(running);
    assert_eq!(totals(), truth);
    let state = mock.state();
    assert_eq!(state.violations, [""; 0]);
    let is_ours = |stored: &&Stored| stored.stack.contains(&"index_file".to_owned());
    assert!(state.stored.iter().find(is_ours).is_some_and(|stored| stored.labels.contains_key("host")));

    let mut kept = messages(&scratch).into_bytes();
    for log in logs(&scratch, "d") {
        let mut reader = pmctop::log::LogReader::new(std::fs::File::open(scratch.path(&log)).unwrap());
        // Another process may have the same words on its command line.
        let is_own = |record: &Record| !matches!(record, Record::Define(Definition::Details(_, details)) if !format!("{details:?}").contains("pmctop daemon"));
        let records = std::iter::from_fn(|| reader.read().unwrap()).flatten();
        kept.extend(records.filter(is_own).flat_map(|record| format!("{record:?}").into_bytes()));
    }
    let kept = String::from_utf8_lossy(&kept);
    assert!(!kept.contains("s3cret") && !kept.contains("bWU6czNjcmV0"));
}

#[test]
fn a_backlog_is_sent_once_through_failures_and_a_restart_but_not_what_is_too_old() {
    needs_root!();
    let (scratch, mock) = (Scratch::new(), Mock::start());
    Daemon::start(&scratch.path("d"), now() - 2 * 3600 * SECOND, 600, UNLIMITED).run(20, "too_old");
    let mut old = Daemon::start(&scratch.path("d"), now() - 1800 * SECOND, 100, UNLIMITED);
    let id = "0123456789abcdef".repeat(4);
    for _ in 0..15 {
        old.process.cgroup = Some("/system.slice/web@1.service".into());
        old.run(5, "served");
        old.process.cgroup = Some(format!("/system.slice/docker-{id}.scope").into());
        old.run(5, "contained");
    }
    drop(old);
    // The server goes down for good in the middle of a window.
    mock.state().script = [vec![503; 100], vec![200, 200, 429, 200, 0]].concat();
    let running = pushing(&scratch, &mock);
    wait_until("it has failed again", || mock.state().requests >= 6);
    stop(running);
    assert_eq!(leaves(&mock, CPU), counts([("served", 200), ("contained", 100)]));
    assert!(messages(&scratch).contains("will try again") && messages(&scratch).contains("over an hour old"));

    mock.state().script = vec![408];
    let running = pushing(&scratch, &mock);
    wait_until("all has come", || leaves(&mock, CPU).values().sum::<u64>() >= 3000);
    stop(running);
    assert_eq!(leaves(&mock, CPU), counts([("served", 1500), ("contained", 1500)]));
    let state = mock.state();
    let labels = |leaf: &str| {
        format!("{:?}", state.stored.iter().find(|stored| stored.stack[0] == leaf).unwrap().labels)
    };
    assert_eq!(labels("served"), r#"{"host": "box", "region": "eu__west_", "service_name": "web"}"#);
    assert!(labels("contained").starts_with(r#"{"container": "0123456789ab", "#));
}

#[test]
fn large_deep_and_varied_profiles_keep_to_the_limits() {
    needs_root!();
    let (scratch, mock) = (Scratch::new(), Mock::start());
    let mut old = Daemon::start(&scratch.path("d"), now() - 60 * SECOND, 600, UNLIMITED);
    (0..17_000).for_each(|at| old.sample(&[at], |_| Some("many".to_owned())));
    (1..700).for_each(|at| old.sample(&[at << 20], |at| Some(format!("{at:x>4000}"))));
    old.sample(&Vec::from_iter((1..=1500).map(|at| at << 28)), |at| Some(format!("{:y>3000}", at >> 28)));
    for number in 0..100 {
        old.process =
            Process { lifetime: Lifetime(2 + number), name: format!("(a b){number}").into(), ..old.process };
        old.sample(&[1 << 16], |_| None);
    }
    old.out.meta(Meta::Event(EventId::at(1), event("cpu-migrations", Unit::Events)));
    old.event = EventId::at(1);
    old.sample(&[0], |_| None);
    old.tick();
    old.finish();
    let mut truth = samples_by(&scratch.report("d"), "symbol");
    let unnamed = truth.remove("[unknown]").unwrap();
    truth.insert("[unknown] in demo".to_owned(), unnamed);

    let running = pushing(&scratch, &mock);
    let migrations = "core_migrations:core_migrations:count:core_migrations:count";
    wait_until("all has come", || !leaves(&mock, migrations).is_empty());
    stop(running);
    assert!(leaves(&mock, CPU) == truth);
    let services = mock.state().samples_by(CPU, |stored| &stored.labels["service_name"]);
    assert!(services.len() == 64 && services["other"] == 38, "{services:?}");
}

#[test]
fn a_refused_profile_is_dropped_and_the_answer_shown_without_the_credentials() {
    needs_root!();
    let (scratch, mock) = (Scratch::new(), Mock::start());
    Daemon::start(&scratch.path("d"), now() - 60 * SECOND, 600, UNLIMITED).run(30, "work");
    mock.state().headers = vec![("Authorization", "Bearer right")];
    mock.state().script = vec![422, 302];
    std::fs::write(scratch.path("secrets"), "PMCTOP_PUSH_TOKEN=wr0ng\r\n").unwrap();
    let running = daemon(&scratch, "", &format!("--push {} --push-credentials secrets", mock.url));
    wait_until("it is refused", || messages(&scratch).contains("401"));
    stop(running);
    let said = messages(&scratch);
    assert!(
        said.contains("dropped: 302") && said.contains("as scripted") && said.contains("who is Bearer ***?"),
        "{said}"
    );
    assert!(!said.contains("wr0ng") && leaves(&mock, CPU).is_empty());
    let running = daemon(&scratch, "PMCTOP_PUSH_TOKEN=right", &format!("--push {}", mock.url));
    wait_until("what the wrong token held back has come", || leaves(&mock, CPU) == counts([("work", 200)]));
    stop(running);

    let ran = scratch.pmctop(&format!("daemon --dir d --push {}", mock.url.replace("//", "//me:pa55@")));
    assert!(!ran.err.contains("pa55"));
    ran.fails(64, "PMCTOP_PUSH_PASSWORD");
}

#[test]
fn a_server_that_never_answers_stalls_neither_sampling_nor_the_exit() {
    needs_root!("cc");
    let (scratch, mock) = (Scratch::with("split"), Mock::start());
    Daemon::start(&scratch.path("d"), now() - 60 * SECOND, 600, UNLIMITED).run(1, "work");
    mock.state().stalls = true;
    let running = pushing(&scratch, &mock);
    wait_until("the request hangs", || mock.state().requests > 0);
    let busy = Running::start(&mut scratch.shell("exec ./split 60"));
    wait_until("samples are written", || samples(&scratch, &busy) > 20);
    stop(running);
}

#[test]
fn only_the_first_of_two_clocks_is_sent() {
    needs_root!();
    let (scratch, mock) = (Scratch::new(), Mock::start());
    let mut earlier = Daemon::start(&scratch.path("d"), now() - 60 * SECOND, 600, UNLIMITED);
    earlier.out.meta(Meta::Event(EventId::at(1), event("task-clock", Unit::Nanoseconds)));
    earlier.event = EventId::at(1);
    earlier.run(10, "work").event = EventId::at(0);
    earlier.run(10, "work").run(10, "last");
    earlier.finish();
    let running = pushing(&scratch, &mock);
    wait_until("all has come", || leaves(&mock, CPU).contains_key("last"));
    stop(running);
    assert_eq!(leaves(&mock, CPU), counts([("work", 200), ("last", 200)]));
}
