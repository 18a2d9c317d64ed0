//! Several sinks as one, so that each outlives the failure of the others.

use super::most_serious;
use crate::failure::{Failure, Result, Status};
use crate::model::Record;
use crate::output::Sink;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// The stream is worth reading for this sink alone.
    Output,
    /// It only accompanies the outputs.
    Auxiliary,
}

struct Member {
    role: Role,
    sink: Box<dyn Sink>,
}

/// It fails when its last output does. An earlier failure is kept for the end.
pub struct FanOut {
    members: Vec<Member>,
    /// Whether the stream also goes to an output that is not among the sinks.
    pub has_screen: bool,
    failures: Vec<Failure>,
    on_failure: Box<dyn Fn(&Failure) + Send>,
}

impl FanOut {
    /// `on_failure` gets each failure after which the stream goes on.
    pub fn new(on_failure: impl Fn(&Failure) + Send + 'static) -> Self {
        Self {
            members: Vec::new(),
            has_screen: false,
            failures: Vec::new(),
            on_failure: Box::new(on_failure),
        }
    }

    /// Sinks are closed in the order in which they were added.
    pub fn add(&mut self, role: Role, sink: Box<dyn Sink>) {
        self.members.push(Member { role, sink });
    }

    fn close(self, close: fn(Box<dyn Sink>) -> Result<()>) -> Result<()> {
        let closing: Vec<_> =
            self.members.into_iter().filter_map(|member| close(member.sink).err()).collect();
        let mut failures = self.failures.into_iter().chain(closing);
        failures.find(|failure| failure.status != Status::ReaderLeft).map_or(Ok(()), Err)
    }
}

impl Sink for FanOut {
    fn take(&mut self, records: &[Record]) -> Result<()> {
        let mut failures = Vec::new();
        for mut member in std::mem::take(&mut self.members) {
            match member.sink.take(records) {
                Ok(()) => self.members.push(member),
                Err(failure) => {
                    failures.push(failure);
                    _ = member.sink.abandon();
                }
            }
        }
        if !self.has_screen && self.members.iter().all(|member| member.role == Role::Auxiliary) {
            return most_serious(failures);
        }
        failures.iter().for_each(&self.on_failure);
        self.failures.extend(failures);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.close(Sink::finish)
    }

    fn abandon(self: Box<Self>) -> Result<()> {
        self.close(Sink::abandon)
    }
}
