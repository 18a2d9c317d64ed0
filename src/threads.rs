//! Starting a thread, which fails under a limit on processes or memory.

use crate::failure::{Result, Status, describe};
use std::thread::{Builder, JoinHandle};

pub fn spawn<T: Send + 'static>(
    name: &str,
    run: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    Builder::new().name(name.to_owned()).spawn(run).map_err(|error| {
        Status::System.because(format!(
            "cannot start a thread ({}): raise ulimit -u or -v, or the cgroup's pids.max",
            describe(&error)
        ))
    })
}
