//! pmcstat's offline outputs: their flags, and the sinks that write them.

use super::{destination::Output, reading::Selection};
use crate::failure::Result;
use crate::output::Sink;
use crate::query::Naming;
use std::fs::Metadata;

#[derive(clap::Args, Debug)]
pub struct OfflineFlags {}

/// What the rest of the command line says about these outputs.
pub struct Setting<'a> {
    pub print_stream: &'a Output,
    /// The files that must not be overwritten.
    pub inputs: &'a [Metadata],
    pub selection: &'a Selection,
    pub naming: Naming,
    pub merge: bool,
    /// Whether top has the terminal, or the log standard output.
    pub stream_is_taken: bool,
}

impl OfflineFlags {
    /// Carries out `-L` or `-u`, which end the run.
    pub fn listing(&self) -> Option<Result<()>> {
        None
    }

    pub fn names_an_output(&self) -> bool {
        false
    }

    pub fn wants_lines(&self) -> bool {
        false
    }

    /// The shared flags of readers, with what `-i`, `-r` and `-k` add to them.
    pub fn amended(&self, selection: &Selection) -> Selection {
        selection.clone()
    }

    pub fn sinks(&self, _setting: &Setting) -> Result<Vec<Box<dyn Sink>>> {
        Ok(Vec::new())
    }
}
