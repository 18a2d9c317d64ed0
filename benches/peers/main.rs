//! pmctop beside perf and samply, on the same work: `cargo bench [-- PART...]`, as root.
//! `docs/performance.md` has the method.

mod daemon;
mod files;
mod keys;
#[path = "../../tests/daemon/made_up_folder.rs"]
mod made_up_folder;
mod many_cpus;
mod measure;
mod python;
mod servers;
mod slowdown;
#[path = "../../tests/support/mod.rs"]
mod support;
mod top;
mod waits;
mod whole_stacks;

/// Those that hold much in this process are last, since a child's peak memory starts at its parent's.
const PARTS: [(&str, fn()); 14] = [
    ("top", top::run),
    ("chains", files::frame_pointer_chains),
    ("dumps", files::stack_dumps),
    ("log", files::log_size),
    ("slowdown", slowdown::run),
    ("whole", whole_stacks::run),
    ("servers", servers::run),
    ("waits", waits::run),
    ("python", python::run),
    ("daemon-steady", daemon::steady),
    ("daemon-churn", daemon::churn),
    ("daemon-open", daemon::opening),
    ("keys", keys::run),
    ("cpus", many_cpus::run),
];

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let names = PARTS.map(|(name, _)| name);
    // `daemon` stands for all the parts whose names start with it.
    let is_called = |name: &str, word: &str| name == word || name.split('-').next() == Some(word);
    assert!(
        wanted.iter().all(|word| names.iter().any(|name| is_called(name, word))),
        "the parts are {names:?}"
    );
    assert!(support::is_root(), "it needs root");
    for program in ["perf", measure::PYTHON] {
        assert!(support::has(program), "{program} is not installed");
    }
    measure::heading();
    for (name, run) in PARTS {
        if wanted.is_empty() || wanted.iter().any(|word| is_called(name, word)) {
            run();
        }
    }
}
