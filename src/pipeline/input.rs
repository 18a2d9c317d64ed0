//! Opens a recording of any format that we read.

use super::{Control, Delivery, Opener, Stream};
use crate::failure::{Context, Result, Status};
use crate::log::{self, LogReader};
use crate::model::Text;
use crossbeam_channel::Receiver;
use std::io::{Cursor, Read};
use std::path::PathBuf;

/// Where the names for another tool's recording come from.
#[derive(Clone, Debug, Default)]
pub struct Lookup {
    pub sysroot: Option<PathBuf>,
    pub kallsyms: Option<PathBuf>,
    pub with_lines: bool,
}

pub struct Input {
    pub name: Text,
    pub file: std::fs::File,
}

impl<R: Read> Stream for LogReader<R> {
    fn next(&mut self) -> Result<Option<Delivery>> {
        Ok(self.read()?.map(|records| Delivery { records, ..Delivery::default() }))
    }
}

impl Input {
    pub fn open(mut self, _lookup: Lookup, _controls: Receiver<Control>) -> Result<Opener> {
        let mut head = Vec::new();
        (&mut self.file)
            .take(8)
            .read_to_end(&mut head)
            .or_fail(Status::NoInput, format_args!("cannot read {}", self.name))?;
        if head != log::SYNC {
            return Err(Status::BadData.because(format!("{} is no pmctop log", self.name)));
        }
        Ok(Box::new(move || Box::new(LogReader::new(Cursor::new(head).chain(self.file)))))
    }
}
