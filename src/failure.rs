//! The one error type: a message for the user and the exit status that goes with it.

use std::{fmt, io};

/// Exit statuses, numbered as in `sysexits.h` and the shell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Whoever read our output has seen enough. That is no error, and nothing is said.
    ReaderLeft = 0,
    Usage = 64,
    BadData = 65,
    NoInput = 66,
    Unavailable = 69,
    System = 71,
    CannotWrite = 73,
    NoPermission = 77,
    CannotRun = 126,
    NotFound = 127,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub status: Status,
    pub message: String,
}

pub type Result<T, E = Failure> = std::result::Result<T, E>;

impl Status {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { status: self, message: message.into() }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

/// Turns an I/O error into a failure that says what was being attempted.
pub trait Context<T> {
    fn or_fail(self, status: Status, attempt: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn or_fail(self, status: Status, attempt: impl fmt::Display) -> Result<T> {
        self.map_err(|error| status.because(format!("{attempt}: {}", describe(&error.into()))))
    }
}

/// The system's wording for an error, without Rust's "(os error N)".
pub fn describe(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}

/// The outcome of printing to `name`.
pub fn printed<T>(outcome: io::Result<T>, name: &str) -> Result<T> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Status::ReaderLeft.because("")),
        outcome => outcome.or_fail(Status::CannotWrite, format_args!("cannot write {name}")),
    }
}
