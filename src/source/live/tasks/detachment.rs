//! Notices that the kernel has taken a task's events away.
//!
//! It does so when the task executes a program that is set-id, has capabilities or cannot be read.
//! It then reports an exit, between the exec and the program's first mapping, though the task runs on.

use crate::model::{HashMap, RawKind, Text, Tid};

#[derive(Default)]
pub struct DetachmentDetector {
    /// The programs that have been executed, and have mapped nothing yet.
    executing: HashMap<Tid, Text>,
}

impl DetachmentDetector {
    /// The program's name, if the record is such a false exit.
    pub fn observe(&mut self, record: &RawKind) -> Option<Text> {
        match record {
            RawKind::Exec { task, name } => _ = self.executing.insert(task.tid, name.clone()),
            RawKind::Map(task, _) => _ = self.executing.remove(&task.tid),
            RawKind::TrackingLost => self.executing.clear(),
            RawKind::Exit(task) => return self.executing.remove(&task.tid),
            _ => {}
        }
        None
    }
}
