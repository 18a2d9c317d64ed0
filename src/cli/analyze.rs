//! `pmctop analyze`.

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: &Args) -> crate::failure::Result<()> {
    todo!()
}
