//! `pmctop stat`.

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: &Args, _matches: &clap::ArgMatches) -> crate::failure::Result<u8> {
    todo!()
}
