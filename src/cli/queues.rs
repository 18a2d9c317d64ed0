//! The queues of a live run, which keep its readers from holding it up. Every byte that is given to
//! one is written, or counted in a failure at the end.

use super::deadline::Deadline;
use super::destination::duplicate;
use super::device::{Device, DeviceId};
use super::queue::{Backlog, CAPACITY, Offer, Queue, WeakQueue};
use super::{say, stderr};
use crate::failure::{Context, Failure, Result, Status};
use std::cell::RefCell;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

/// Brings a notice to the user while the run goes on.
pub type Notify = Arc<dyn Fn(String) + Send + Sync>;
/// Words the outcome of writing to the output of that name.
pub type Explain = fn(io::Result<()>, &str) -> Result<()>;

pub struct Queues {
    pub deadline: Deadline,
    notify: Notify,
    /// Outputs on one device share a queue, which keeps them in order.
    by_device: RefCell<Vec<(DeviceId, WeakQueue)>>,
    accounts: RefCell<Vec<Arc<Account>>>,
}

/// What became of one output.
struct Account {
    name: String,
    explain: Explain,
    backlog: Arc<Backlog>,
    notify: Notify,
    is_used: AtomicBool,
    has_dropped: AtomicBool,
    /// Its writer has had the error, and will report it.
    has_failed: AtomicBool,
}

/// One output's end of a queue. As a `Write` it waits for room, up to the deadline.
#[derive(Clone)]
pub struct QueuedWriter {
    queue: Queue,
    account: Arc<Account>,
    /// When the writes since the last flush began.
    began: Option<Instant>,
}

/// Never waits: each write is queued whole, or dropped.
pub struct LossyWriter(pub QueuedWriter);

impl Queues {
    pub fn new(notify: Notify) -> Self {
        Self {
            deadline: Deadline::default(),
            notify,
            by_device: RefCell::default(),
            accounts: RefCell::default(),
        }
    }

    /// From now on our messages are queued too.
    pub fn take_over_stderr(&self) -> Result<()> {
        let device =
            Device::of(duplicate(io::stderr())?).or_fail(Status::System, "cannot use standard error")?;
        if device.has_reader() {
            stderr::redirect(self.queue(device)?);
        }
        Ok(())
    }

    /// For bytes whose loss is no failure.
    pub fn queue(&self, device: Device) -> Result<Queue> {
        let (id, mut known) = (device.id(), self.by_device.borrow_mut());
        if let Some(queue) =
            known.iter().filter(|(other, _)| *other == id).find_map(|(_, queue)| queue.upgrade())
        {
            return Ok(queue);
        }
        let queue = Queue::start(device, &self.deadline)?;
        known.push((id, queue.downgrade()));
        Ok(queue)
    }

    pub fn writer(&self, device: Device, name: &str, explain: Explain) -> Result<QueuedWriter> {
        let queue = self.queue(device)?;
        let account = Arc::new(Account {
            name: name.to_owned(),
            explain,
            backlog: queue.backlog.clone(),
            notify: self.notify.clone(),
            is_used: false.into(),
            has_dropped: false.into(),
            has_failed: false.into(),
        });
        self.accounts.borrow_mut().push(account.clone());
        Ok(QueuedWriter { queue, account, began: None })
    }

    /// Waits for the readers, and adds what they missed to the outcome of the run.
    pub fn finish<T>(&self, mut outcome: Result<T>) -> Result<T> {
        for failure in self.accounts.take().iter().filter_map(|account| account.close()) {
            match &outcome {
                Err(earlier) if earlier.status != Status::ReaderLeft => say(failure),
                _ => outcome = Err(failure),
            }
        }
        outcome
    }
}

impl Account {
    fn close(&self) -> Option<Failure> {
        if !self.is_used.load(Relaxed) {
            return None;
        }
        if !self.backlog.is_open() {
            say(format_args!("waiting for a reader of {}", self.name));
        }
        self.backlog.drain();
        let failure = (self.explain)(self.backlog.outcome(), &self.name).err();
        let failure =
            failure.filter(|failure| failure.status != Status::ReaderLeft && !self.has_failed.load(Relaxed));
        failure.or_else(|| {
            let (dropped, name) = (self.backlog.take_dropped(), &self.name);
            (dropped > 0).then(|| {
                Status::CannotWrite.because(format!(
                    "{dropped} bytes for {name} were dropped, as they were not read in time"
                ))
            })
        })
    }
}

impl QueuedWriter {
    /// Queues all of the bytes, or drops them.
    pub fn offer(&self, bytes: Vec<u8>) -> io::Result<()> {
        let account = &self.account;
        account.is_used.fetch_or(!bytes.is_empty(), Relaxed);
        if !account.is_used.load(Relaxed) {
            return Ok(());
        }
        account.backlog.outcome().inspect_err(|_| account.has_failed.store(true, Relaxed))?;
        if !bytes.is_empty()
            && self.queue.offer(bytes) == Offer::Dropped
            && self.began.is_none()
            && !account.has_dropped.swap(true, Relaxed)
        {
            let (name, mebibytes) = (&account.name, CAPACITY >> 20);
            (account.notify)(format!(
                "{name} is {mebibytes} MiB behind: its data is dropped until it catches up"
            ));
        }
        Ok(())
    }
}

impl Write for QueuedWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.queue.backlog.wait_for_room(*self.began.get_or_insert_with(Instant::now));
        self.offer(bytes.to_vec()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.began = None;
        self.offer(Vec::new())
    }
}

impl Write for LossyWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.offer(bytes.to_vec()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
