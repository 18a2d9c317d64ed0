//! Since Linux 6.19, a sample's user frames can come later, when its thread leaves the kernel. A
//! cookie says which samples they belong to.

use crate::model::*;
use std::collections::BTreeMap;

/// A thread can stay in the kernel for good. Its samples then stay cut.
const MAX_WAIT_NANOS: u64 = 10_000_000_000;
const MAX_KEPT_FRAMES: usize = 1 << 20;

type Key = (Tid, u64);

#[derive(Default)]
pub struct DeferredChains {
    /// By time and arrival.
    waiting: BTreeMap<(u64, u64), (Key, RawSample)>,
    places: HashMap<Key, Vec<(u64, u64)>>,
    arrivals: u64,
    /// A thread that changed CPUs can have its frames before its samples in the file. Newest first.
    chains: [HashMap<Key, Vec<Address>>; 2],
    waiting_frames: usize,
    new_frames: usize,
}

fn join(mut sample: RawSample, chain: &[Address]) -> RawSample {
    // A sample in user mode has the first address already.
    sample.frames.extend(chain.iter().skip(usize::from(sample.kernel_frames == 0)));
    RawSample { cut: chain.is_empty(), ..sample }
}

impl DeferredChains {
    /// The sample, if its frames have come.
    pub fn add_sample(&mut self, nanos: u64, sample: RawSample, cookie: u64) -> Option<RawSample> {
        let (key, place) = ((sample.task.tid, cookie), (nanos, self.arrivals));
        if let Some(chain) = self.chains.iter().find_map(|chains| chains.get(&key)) {
            return Some(join(sample, chain));
        }
        self.arrivals += 1;
        self.waiting_frames += sample.frames.len();
        self.places.entry(key).or_default().push(place);
        self.waiting.insert(place, (key, sample));
        None
    }

    /// The samples that waited for these frames, with their times.
    pub fn add_chain(&mut self, tid: Tid, cookie: u64, chain: Vec<Address>) -> Vec<(u64, RawSample)> {
        let places = self.places.remove(&(tid, cookie)).unwrap_or_default();
        let samples = places.into_iter().filter_map(|place| Some((place.0, self.take(place)?)));
        let samples = samples.map(|(nanos, sample)| (nanos, join(sample, &chain))).collect();
        self.new_frames += chain.len() + 1;
        if self.new_frames > MAX_KEPT_FRAMES {
            (self.chains[1], self.new_frames) = (std::mem::take(&mut self.chains[0]), 0);
        }
        self.chains[0].insert((tid, cookie), chain);
        samples
    }

    /// The time of the oldest sample that waits.
    pub fn oldest(&self) -> Option<u64> {
        self.waiting.first_key_value().map(|(place, _)| place.0)
    }

    /// A sample that has waited too long, or one of too many.
    pub fn give_up(&mut self, now: u64) -> Option<(u64, RawSample)> {
        let (&place, (key, _)) = self.waiting.first_key_value()?;
        let is_overdue = now == u64::MAX || now.saturating_sub(place.0) > MAX_WAIT_NANOS;
        (is_overdue || self.waiting_frames > MAX_KEPT_FRAMES).then_some(())?;
        self.places.remove(key);
        Some((place.0, self.take(place)?))
    }

    fn take(&mut self, place: (u64, u64)) -> Option<RawSample> {
        let (_, sample) = self.waiting.remove(&place)?;
        self.waiting_frames -= sample.frames.len();
        Some(sample)
    }
}
