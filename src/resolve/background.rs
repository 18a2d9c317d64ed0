//! Work that a sample needs, and that may take seconds. A live run goes on without its result,
//! and the reader of a file waits for it.

use crossbeam_channel::{Receiver, Sender, TryRecvError, bounded};
use std::time::Duration;

/// Most work is done within this, and the samples in flight have room for as long.
const MAX_WAIT: Duration = Duration::from_millis(40);

/// It leaves its result where the resolver looks for it.
pub type Work = Box<dyn FnOnce() + Send>;

/// The default does all work on the caller's thread.
#[derive(Default)]
pub struct Background {
    /// To a thread that does its work in order.
    queue: Option<Sender<Work>>,
    /// Disconnected once the latest work is done.
    latest: Option<Receiver<()>>,
}

impl Background {
    pub fn new(queue: Sender<Work>) -> Self {
        Self { queue: Some(queue), latest: None }
    }

    pub(super) fn run(&mut self, work: impl FnOnce() + Send + 'static) {
        let Some(queue) = &self.queue else { return work() };
        let is_busy = self.latest.as_ref().is_some_and(|done| done.try_recv() == Err(TryRecvError::Empty));
        let (running, done) = bounded(0);
        _ = queue.send(Box::new(move || {
            work();
            drop(running);
        }));
        if !is_busy {
            _ = done.recv_timeout(MAX_WAIT);
        }
        self.latest = Some(done);
    }
}
