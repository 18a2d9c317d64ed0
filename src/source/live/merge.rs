//! Merges the batches of all samplers in order of time.

use super::perf::{Batch, Item};
use crate::model::Nanos;
use crate::source::order::Orderer;
use crossbeam_channel::Receiver;

struct Feed {
    batches: Receiver<Batch>,
    drained_to: Nanos,
}

#[derive(Default)]
pub struct Merger {
    feeds: Vec<Feed>,
    orderer: Orderer<Item>,
    /// The feed that is furthest behind.
    laggard: usize,
}

impl Merger {
    pub fn add(&mut self, batches: Receiver<Batch>) {
        self.feeds.push(Feed { batches, drained_to: Nanos(0) });
    }

    /// The sampler to wait for, since nothing can be released without it. The others wait when
    /// their channels are full, which bounds the memory in flight.
    pub fn awaited(&self) -> &Receiver<Batch> {
        &self.feeds[self.laggard].batches
    }

    /// Takes what came from the awaited sampler, or `None` if that has gone.
    pub fn take(&mut self, batch: Option<Batch>) {
        let Batch { items, drained_to } =
            batch.unwrap_or(Batch { items: Vec::new(), drained_to: Nanos::MAX });
        self.feeds[self.laggard].drained_to = drained_to;
        self.insert(items);
        self.laggard = (0..self.feeds.len()).min_by_key(|&index| self.feeds[index].drained_to).unwrap_or(0);
    }

    /// Takes items that no feed has sent.
    pub fn insert(&mut self, items: Vec<Item>) {
        items.into_iter().for_each(|item| self.orderer.push(item.nanos.0, item));
    }

    /// The time that all have drained up to.
    pub fn safe(&self) -> Nanos {
        self.feeds[self.laggard].drained_to
    }

    pub fn pop(&mut self) -> Option<Item> {
        self.orderer.pop(self.safe().0)
    }
}
