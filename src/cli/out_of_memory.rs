//! Rust aborts when an allocation fails. This makes that a message and a status of ours.

use super::{signals, top::terminal};
use crate::failure::Status;

const MESSAGE: &[u8] =
    b"pmctop: out of memory: raise ulimit -v or -d, or ask for less with --memory or --stack-bytes\n";

pub fn explain_aborts() {
    signals::set_handler(libc::SIGABRT, on_abort as extern "C" fn(i32) as libc::sighandler_t);
}

/// It runs on the thread whose allocation failed, so `errno` still has the cause. Any other abort
/// goes on when this returns.
extern "C" fn on_abort(_: i32) {
    if std::io::Error::last_os_error().raw_os_error() == Some(libc::ENOMEM) {
        terminal::restore_in_handler();
        _ = rustix::io::write(std::io::stderr(), MESSAGE);
        signal_hook::low_level::exit(Status::System as i32);
    }
    signals::set_handler(libc::SIGABRT, libc::SIG_DFL);
    _ = signal_hook::low_level::raise(libc::SIGABRT);
}
