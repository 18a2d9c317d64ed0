//! pmctop is a program, and this crate promises no Rust API. `docs/architecture.md` is the map.
#![doc(hidden)]

pub mod cli;
pub mod debuginfod;
pub mod failure;
pub mod folder;
pub mod http;
pub mod image;
pub mod log;
pub mod model;
pub mod output;
pub mod pipeline;
pub mod pmc;
pub mod procfs;
pub mod profile;
pub mod push;
pub mod query;
pub mod resolve;
pub mod runtime;
pub mod shortage;
pub mod source;
pub mod threads;
pub mod ui;

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
