//! Decodes and orders another tool's file on a thread of its own, while the resolver works.

use crate::failure::Result;
use crate::model::Raw;
use crate::source::Source;
use crossbeam_channel::Receiver;

/// Waking the resolver costs more than many records do.
const LEAST_RECORDS: usize = 256;
/// A batch can hold megabytes of stack copies.
const BATCHES_IN_FLIGHT: usize = 2;

struct ReadAhead(Receiver<Batch>);

struct Batch {
    raws: Vec<Raw>,
    has_more: Result<bool>,
}

/// A live source is left as it is, as its records must not wait for a batch to fill.
pub fn read_ahead(mut source: Box<dyn Source + Send>) -> Result<Box<dyn Source>> {
    if source.is_live() {
        return Ok(source);
    }
    let (sender, batches) = crossbeam_channel::bounded(BATCHES_IN_FLIGHT);
    crate::threads::spawn("decoder", move || {
        loop {
            let mut batch = Batch { raws: Vec::new(), has_more: Ok(true) };
            while batch.raws.len() < LEAST_RECORDS && batch.has_more == Ok(true) {
                batch.has_more = source.read(&mut batch.raws);
            }
            let is_last = batch.has_more != Ok(true);
            if sender.send(batch).is_err() || is_last {
                return;
            }
        }
    })?;
    Ok(Box::new(ReadAhead(batches)))
}

impl Source for ReadAhead {
    fn is_live(&self) -> bool {
        false
    }

    fn read(&mut self, out: &mut Vec<Raw>) -> Result<bool> {
        let Batch { raws, has_more } = self.0.recv().expect("the decoder says how it ended");
        if out.is_empty() {
            *out = raws
        } else {
            out.extend(raws)
        }
        has_more
    }
}
