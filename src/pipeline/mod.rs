//! Threads and channels from a source to its sinks. Live sampling and every file take this one path.

mod completing;
mod compression;
mod dwarf_cache;
mod excerpt;
mod exits;
mod fan_out;
mod filtering;
mod input;
mod joining;
mod live;
mod record;
mod resolving;
mod rotating;
mod two_pass;
mod workers;

pub use dwarf_cache::DwarfBudget;
pub use excerpt::Excerpt;
pub use fan_out::{FanOut, Role};
pub use filtering::Filtered;
pub use input::{Extent, InputFile, Lookup};
pub use joining::Joined;
pub use live::{LiveRun, OpenRun};
pub use record::{Recorder, log_written, save_history};
pub use resolving::{Control, Resolving, trim_heap};
pub use rotating::{Clocks, Rotating};
pub use two_pass::TwoPass;

use crate::failure::{Failure, Result, Status};
use crate::model::Record;
use crate::output::Sink;
use crossbeam_channel::Receiver;

/// Enough to ride out a slow query, at ten deliveries a second.
const DELIVERIES_IN_FLIGHT: usize = 32;

#[derive(Default)]
pub struct Delivery {
    pub records: Vec<Record>,
    /// Whether it has names, or lines, for locations that were delivered without.
    pub has_late_names: bool,
    pub has_late_lines: bool,
    /// Whether workers are still busy with the locations of earlier deliveries.
    pub is_naming: bool,
}

impl Delivery {
    /// A block of a log, or a moment of deep stacks, can make far more, and many deliveries may wait.
    const MAX_RECORDS: usize = 16_384;

    fn into_pieces(mut self) -> impl Iterator<Item = Self> {
        let mut pieces = Vec::new();
        while self.records.len() > Self::MAX_RECORDS {
            let records = self.records.split_off(self.records.len() - Self::MAX_RECORDS);
            pieces.push(Self { records, ..self });
        }
        self.records.shrink_to(Self::MAX_RECORDS);
        [self].into_iter().chain(pieces.into_iter().rev())
    }
}

/// A stream of resolved records.
pub trait Stream {
    fn next(&mut self) -> Result<Option<Delivery>>;

    /// After the end: waits until it is asked something, and then may have more names to deliver.
    /// False once nobody can ask.
    fn linger(&mut self) -> bool {
        false
    }
}

/// A stream holds things that cannot change threads, so it is made on the one that reads it.
pub type Opener = Box<dyn FnOnce() -> Result<Box<dyn Stream>> + Send>;

/// Gives a whole stream to the sinks, and each delivery then to `forward`. Whatever goes wrong,
/// every sink gets to close its output.
pub fn pump(
    stream: &mut dyn Stream,
    mut sinks: Vec<Box<dyn Sink>>,
    mut forward: impl FnMut(Delivery),
) -> Result<()> {
    let mut feed = || {
        while let Some(delivery) = stream.next()? {
            sinks.iter_mut().try_for_each(|sink| sink.take(&delivery.records))?;
            delivery.into_pieces().for_each(&mut forward);
        }
        Ok(())
    };
    let fed: Result<()> = feed();
    let closed: Vec<_> =
        sinks.into_iter().map(|sink| if fed.is_ok() { sink.finish() } else { sink.abandon() }).collect();
    most_serious([fed].into_iter().chain(closed).filter_map(Result::err))
}

fn most_serious(failures: impl IntoIterator<Item = Failure>) -> Result<()> {
    failures.into_iter().min_by_key(|failure| failure.status == Status::ReaderLeft).map_or(Ok(()), Err)
}

pub enum Message {
    Delivery(Delivery),
    /// The stream has ended and the sinks are closed. Only late lines can follow.
    Ended(Result<()>),
}

/// Pumps on a thread of its own.
pub fn spawn(open: Opener, sinks: Vec<Box<dyn Sink>>) -> Result<Receiver<Message>> {
    let (sender, messages) = crossbeam_channel::bounded(DELIVERIES_IN_FLIGHT);
    crate::threads::spawn("pipeline", move || {
        let mut stream = match open() {
            Ok(stream) => stream,
            Err(failure) => {
                _ = sender.send(Message::Ended(Err(failure)));
                return;
            }
        };
        let forward = |delivery| _ = sender.send(Message::Delivery(delivery));
        let outcome = pump(&mut *stream, sinks, forward);
        let is_whole = outcome.is_ok();
        _ = sender.send(Message::Ended(outcome));
        while is_whole && stream.linger() && pump(&mut *stream, Vec::new(), forward).is_ok() {}
    })?;
    Ok(messages)
}
