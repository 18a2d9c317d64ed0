//! Our messages. Standard error may be closed or unread, and that is no reason to stop.

use super::queue::Queue;
use std::io::{self, Write};
use std::sync::OnceLock;

static QUEUE: OnceLock<Queue> = OnceLock::new();

pub fn redirect(queue: Queue) {
    _ = QUEUE.set(queue);
}

pub fn print(text: String) {
    match QUEUE.get() {
        Some(queue) => _ = queue.offer(text.into_bytes()),
        None => _ = io::stderr().write_all(text.as_bytes()),
    }
}

/// The last thing before we exit.
pub fn drain() {
    if let Some(queue) = QUEUE.get() {
        queue.backlog.drain();
    }
}
