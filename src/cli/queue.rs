//! A bounded queue in front of a device, and the thread that empties it. Only that thread ever
//! blocks in a write.

use super::deadline::{Deadline, Wait};
use super::device::Device;
use crate::failure::{Result, describe};
use crossbeam_channel::{Receiver, Sender};
use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

pub const CAPACITY: usize = 16 << 20;
/// A page of a pipe, so that the progress of a slow reader shows.
const WRITE_BYTES: usize = 4096;
const DEADLINE_CHECKS: Duration = Duration::from_millis(100);

/// The device is closed once the last clone is dropped and all is written.
#[derive(Clone)]
pub struct Queue {
    pieces: Arc<Sender<Vec<u8>>>,
    pub backlog: Arc<Backlog>,
}

/// A queue that does not keep its device open.
pub struct WeakQueue {
    pieces: Weak<Sender<Vec<u8>>>,
    backlog: Arc<Backlog>,
}

/// What has yet to be written.
pub struct Backlog {
    state: Mutex<State>,
    shrunk: Condvar,
    /// A disk has none, and is waited for however slow.
    deadline: Option<Deadline>,
}

struct State {
    bytes: usize,
    progressed: Instant,
    is_open: bool,
    dropped: u64,
    /// The reader has missed the deadline, and all further bytes are dropped.
    is_abandoned: bool,
    error: Option<io::Error>,
}

#[derive(Debug, PartialEq)]
pub enum Offer {
    Queued,
    Dropped,
}

impl Queue {
    pub fn start(device: Device, deadline: &Deadline) -> Result<Self> {
        let state = State {
            bytes: 0,
            progressed: Instant::now(),
            is_open: device.is_open(),
            dropped: 0,
            is_abandoned: false,
            error: None,
        };
        let deadline = device.has_reader().then(|| deadline.clone());
        let backlog = Arc::new(Backlog { state: Mutex::new(state), shrunk: Condvar::new(), deadline });
        let ((pieces, queued), shared) = (crossbeam_channel::unbounded(), backlog.clone());
        crate::threads::spawn("writer", move || {
            let error = shared.write_out(queued, device).err();
            shared.state().error = error;
            shared.shrunk.notify_all();
        })?;
        Ok(Self { pieces: Arc::new(pieces), backlog })
    }

    /// Takes all of the bytes or none, and never waits.
    pub fn offer(&self, bytes: Vec<u8>) -> Offer {
        let mut state = self.backlog.state();
        if state.is_abandoned || state.bytes >= CAPACITY {
            state.dropped += bytes.len() as u64;
            return Offer::Dropped;
        }
        if state.bytes == 0 {
            state.progressed = Instant::now();
        }
        state.bytes += bytes.len();
        _ = self.pieces.send(bytes);
        Offer::Queued
    }

    pub fn downgrade(&self) -> WeakQueue {
        WeakQueue { pieces: Arc::downgrade(&self.pieces), backlog: self.backlog.clone() }
    }
}

impl WeakQueue {
    pub fn upgrade(&self) -> Option<Queue> {
        Some(Queue { pieces: self.pieces.upgrade()?, backlog: self.backlog.clone() })
    }
}

impl Backlog {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write_out(&self, queued: Receiver<Vec<u8>>, mut device: Device) -> io::Result<()> {
        device.flush()?;
        self.state().is_open = true;
        for piece in queued {
            for part in piece.chunks(WRITE_BYTES) {
                device.write_all(part)?;
                let mut state = self.state();
                (state.bytes, state.progressed) = (state.bytes - part.len(), Instant::now());
                self.shrunk.notify_all();
            }
        }
        Ok(())
    }

    /// Waits until fewer than so many bytes are left, or the deadline. The wait counts from `began`.
    fn wait_for_fewer(&self, bytes: usize, began: Instant) {
        let mut state = self.state();
        while state.bytes >= bytes && state.error.is_none() && !state.is_abandoned {
            let wait = Wait { began, progressed: state.progressed };
            if self.deadline.as_ref().is_some_and(|deadline| deadline.ends(wait, Instant::now())) {
                state.dropped += state.bytes as u64;
                state.is_abandoned = true;
                return;
            }
            state =
                self.shrunk.wait_timeout(state, DEADLINE_CHECKS).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    pub fn wait_for_room(&self, began: Instant) {
        self.wait_for_fewer(CAPACITY, began);
    }

    pub fn drain(&self) {
        self.wait_for_fewer(1, Instant::now());
    }

    pub fn is_open(&self) -> bool {
        self.state().is_open
    }

    /// The bytes that were dropped since this was last asked.
    pub fn take_dropped(&self) -> u64 {
        std::mem::take(&mut self.state().dropped)
    }

    /// Whether the writes so far have succeeded.
    pub fn outcome(&self) -> io::Result<()> {
        self.state().error.as_ref().map_or(Ok(()), |error| Err(io::Error::new(error.kind(), describe(error))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Read;

    #[test]
    fn a_full_queue_drops_whole_pieces_counts_them_and_recovers() {
        const PIECE: usize = 1 << 20;
        let (mut reader, writer) = io::pipe().unwrap();
        let device = Device::of(std::os::fd::OwnedFd::from(writer).into()).unwrap();
        let queue = Queue::start(device, &Deadline::default()).unwrap();
        let kept: Vec<u8> = (0..40).filter(|&byte| queue.offer(vec![byte; PIECE]) == Offer::Queued).collect();
        assert!((CAPACITY..=CAPACITY + PIECE).contains(&(kept.len() * PIECE)), "{kept:?}");
        assert_eq!(queue.backlog.take_dropped(), ((40 - kept.len()) * PIECE) as u64);
        let mut piece = vec![0; PIECE];
        for byte in kept {
            reader.read_exact(&mut piece).unwrap();
            assert!(piece == vec![byte; PIECE]);
        }
        assert_eq!(queue.offer(b"end".to_vec()), Offer::Queued);
        drop(queue);
        assert_eq!(io::read_to_string(reader).unwrap(), "end");
    }
}
