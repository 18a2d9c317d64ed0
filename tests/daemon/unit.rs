//! The systemd unit.

use crate::samples_by;
use crate::support::{PMCTOP, Running, Scratch};

const UNIT: &str = include_str!("../../assets/pmctop.service");

fn setting(name: &str) -> &'static str {
    UNIT.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).unwrap()
}

#[test]
fn systemd_finds_no_fault() {
    require!(crate::support::has("systemd-analyze"), "systemd-analyze is not installed");
    let scratch = Scratch::new();
    std::fs::write(scratch.path("pmctop.service"), UNIT.replace("/usr/bin/pmctop", PMCTOP)).unwrap();
    assert_eq!(scratch.sh("systemd-analyze verify --man=no ./pmctop.service 2>&1").ok(), "");
}

#[test]
fn its_capabilities_give_the_stacks_of_another_users_deleted_program_and_the_kernel() {
    needs_root!("cc", "setpriv", "dd");
    assert_eq!(setting("AmbientCapabilities"), setting("CapabilityBoundingSet"));
    let capabilities = setting("AmbientCapabilities").to_lowercase().replace("cap_", "+").replace(' ', ",");
    let scratch = Scratch::with("split");
    let busy = Running::ready(
        &mut scratch.shell("chmod 700 split; exec 3<split; rm split; echo ready; exec /proc/self/fd/3 60"),
    );
    let copying = Running::start(&mut scratch.shell("exec dd if=/dev/zero of=/dev/null bs=1M"));
    let limited = format!(
        "{} --no-new-privs --bounding-set=-all,{capabilities} --inh-caps={capabilities} --ambient-caps={capabilities}",
        scratch.as_a_user()
    );
    scratch.sh(&format!("ulimit -l 64; {limited} ./pmctop daemon --dir d --strict --freq 997 -l 2")).ok();
    scratch
        .stacks(&format!("d --no-inline --pid {}", busy.pid()))
        .assert_share(";main;index_file;hash_block;", 30.0..);
    let symbols = samples_by(&scratch.report(&format!("d --inclusive --pid {}", copying.pid())), "symbol");
    assert!(symbols.contains_key("vfs_read"), "{symbols:?}");
    let sampler = |log: &str| {
        let records = pmctop::log::LogReader::new(std::fs::File::open(scratch.path(log)).unwrap()).read();
        let mut catalog = pmctop::model::Catalog::default();
        records.unwrap().unwrap().into_iter().for_each(|record| _ = catalog.absorb(record));
        catalog.about.host.sampler
    };
    scratch.pmctop("daemon --dir root -l 0.1").ok();
    assert_eq!(sampler(&crate::logs(&scratch, "d")[0]), sampler(&crate::logs(&scratch, "root")[0]));
}
