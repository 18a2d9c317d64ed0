//! The text of `perf script`: for each sample a header, its frames from the leaf, and an empty line.

use super::{Batch, word};
use crate::model::*;
use crate::query::{Label, Labeller, Naming};
use std::io::{self, Write};

/// Readers take a line that starts with `#` for a comment, and need two characters.
fn thread_name(name: &str) -> String {
    match word(name) {
        name if name.is_empty() => Label::UNKNOWN.to_owned(),
        name if name.starts_with('#') => format!("_{name}"),
        name => format!("{name:_<2}"),
    }
}

fn frames_at(location: LocationId, tables: &Tables, labeller: &mut Labeller) -> String {
    let or_unknown = |text: &str| if text.trim().is_empty() { Label::UNKNOWN } else { text }.to_owned();
    let (address, labels) = (tables.address_of(location), labeller.frames(location).to_vec());
    let line = |id: LabelId| {
        let Label { name, path, .. } = &labeller.labels()[id];
        format!("\t{:x} {} ({})\n", address.0, or_unknown(name), word(&or_unknown(path)))
    };
    labels.into_iter().rev().map(line).collect()
}

pub fn write(batch: Batch, event: EventId, naming: Naming, out: &mut dyn Write) -> io::Result<()> {
    let Batch { about, tables, samples } = batch;
    let (mut labeller, mut frames) = (Labeller::new(tables, naming), HashMap::default());
    let name = word(&about.event(event).name);
    // Readers would weigh a period of 0 as 1.
    for sample in samples.iter().filter(|sample| sample.event == event && sample.period > 0) {
        let (thread, process) = (&tables.threads[sample.thread], tables.process_of(sample.thread));
        let (pid, tid) = (process.pid.0.cast_unsigned(), thread.tid.0.cast_unsigned());
        write!(out, "{} {pid}/{tid} ", thread_name(&thread.name))?;
        if let Some(cpu) = sample.cpu.known() {
            write!(out, "[{cpu:03}] ")?;
        }
        let (seconds, micros) = (sample.time.0 / 1_000_000, sample.time.0 % 1_000_000);
        writeln!(out, "{seconds}.{micros:06}: {} {name}:", sample.period)?;
        for location in labeller.shown(sample.stack) {
            let text = frames.entry(location).or_insert_with(|| frames_at(location, tables, &mut labeller));
            out.write_all(text.as_bytes())?;
        }
        writeln!(out)?;
    }
    Ok(())
}
