//! Our limit on open files. We need one for each thread, event and CPU, and a command must not
//! inherit that from us.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::sync::LazyLock;

static ORIGINAL: LazyLock<Rlimit> = LazyLock::new(|| getrlimit(Resource::Nofile));

/// The limit that the user set.
pub fn original() -> Rlimit {
    *ORIGINAL
}

pub fn raise() {
    _ = setrlimit(Resource::Nofile, Rlimit { current: original().maximum, ..original() });
}
