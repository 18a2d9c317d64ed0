//! Ties the formats of `output` to their destinations.

use super::destination::{Output, duplicate, is_dash};
use super::say;
use crate::failure::Result;
use crate::model::*;
use crate::output::Sink;
use crate::profile::SampleQuality;
use std::fs::{File, Metadata};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// A format that writes as the records pass.
struct Streaming<F>(Output, F);

impl<F: FnMut(Option<&Record>, &mut dyn Write) -> io::Result<()> + Send> Sink for Streaming<F> {
    fn take(&mut self, records: &[Record]) -> Result<()> {
        self.0.print_or_drop(|out| records.iter().try_for_each(|record| self.1(Some(record), out)))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let Self(output, mut write) = *self;
        output.write_whole(|out| write(None, out))
    }
}

/// `write` gets each record, and `None` at the end.
pub fn streaming(
    output: Output,
    write: impl FnMut(Option<&Record>, &mut dyn Write) -> io::Result<()> + Send + 'static,
) -> Box<dyn Sink> {
    Box::new(Streaming(output, write))
}

/// Whether an output, which is standard output without a path, ends up where standard error does.
pub fn joins_stderr(output: &Output, path: Option<&Path>) -> bool {
    let id = |file: io::Result<Metadata>| file.ok().map(|file| (file.dev(), file.ino()));
    let of_stream = |stream: Result<File>| id(stream.ok()?.metadata());
    let own = match path.filter(|path| !is_dash(path)) {
        Some(path) => id(path.metadata()),
        None => of_stream(duplicate(io::stdout())),
    };
    output.is_terminal() && io::stderr().is_terminal()
        || own.is_some() && own == of_stream(duplicate(io::stderr()))
}

/// Prints each notice on standard error, and at the end what was lost.
#[derive(Default)]
pub struct Notices {
    printed: NoticeList,
    pub quality: SampleQuality,
}

impl Notices {
    pub fn print(&mut self, notice: &Notice) {
        // One text may come under two kinds, since an old log stores none.
        if !notice.kind.is_replaced() && self.printed.iter().any(|known| known.text == notice.text) {
            return;
        }
        // Of a notice that changes as the run goes on, only the last is printed.
        if let Some(added) = self.printed.add(notice.clone()).filter(|added| !added.kind.is_replaced()) {
            say(added);
        }
    }

    pub fn print_losses(&self) {
        self.printed.iter().filter(|notice| notice.kind.is_replaced()).for_each(say);
        if self.quality.lost > 0 {
            say(format_args!(
                "{} samples were lost: a recording at a lower rate, or with smaller stack copies, loses fewer",
                self.quality.lost
            ));
        }
        if self.quality.throttled_nanos > 0 {
            say(format_args!(
                "the kernel throttled sampling for {} ms: use a lower rate",
                self.quality.throttled_nanos.div_ceil(1_000_000)
            ));
        }
    }
}

impl Sink for Notices {
    fn take(&mut self, records: &[Record]) -> Result<()> {
        for record in records {
            match record {
                Record::Meta(Meta::Notice(notice)) => self.print(notice),
                Record::Fact(Fact::Loss(loss)) => self.quality += loss.kind.into(),
                _ => {}
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.print_losses();
        Ok(())
    }
}
