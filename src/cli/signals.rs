//! The signals that end a run, and stopping for job control.

use crate::failure::{Context, Result, Status};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR2, SIGXFSZ};
use std::mem::MaybeUninit;

/// Sets what a signal does, if `new` is given, and returns what it did.
fn disposition(signal: i32, new: Option<&libc::sigaction>) -> libc::sigaction {
    let mut old = MaybeUninit::zeroed();
    // SAFETY: both pointers are valid or null, and all zeros is a valid sigaction.
    unsafe {
        libc::sigaction(signal, new.map_or(std::ptr::null(), std::ptr::from_ref), old.as_mut_ptr());
        old.assume_init()
    }
}

pub fn set_handler(signal: i32, handler: libc::sighandler_t) {
    disposition(signal, Some(&libc::sigaction { sa_sigaction: handler, ..disposition(signal, None) }));
}

/// Calls `handle` on a thread of its own for each of these signals.
pub fn on(signals: &[i32], handle: impl FnMut(i32) + Send + 'static) -> Result<()> {
    let mut signals =
        signal_hook::iterator::Signals::new(signals).or_fail(Status::System, "cannot catch signals")?;
    crate::threads::spawn("signals", move || signals.forever().for_each(handle)).map(drop)
}

/// For the signals that ask us to end. Under `nohup`, a hangup is none.
pub fn on_ending(handle: impl FnMut(i32) + Send + 'static) -> Result<()> {
    let hangup = (disposition(SIGHUP, None).sa_sigaction != libc::SIG_IGN).then_some(SIGHUP);
    on(&[SIGINT, SIGTERM, SIGQUIT].into_iter().chain(hangup).collect::<Vec<_>>(), handle)
}

/// Makes a write past `ulimit -f` fail like any other. Unlike ignoring the signal, a handler is
/// not passed on to a command.
pub fn survive_file_size_limit() {
    _ = signal_hook::flag::register(SIGXFSZ, Default::default());
}

/// SIGUSR2 rotates the daemon's logs. Sent to every pmctop, it must not cut another's recording short.
pub fn survive_rotation_signal() {
    _ = signal_hook::flag::register(SIGUSR2, Default::default());
}

/// Stops as Ctrl-Z would without a handler, and so not at all where no shell could continue us.
pub fn suspend() {
    let ours = disposition(libc::SIGTSTP, None);
    set_handler(libc::SIGTSTP, libc::SIG_DFL);
    _ = signal_hook::low_level::raise(libc::SIGTSTP);
    disposition(libc::SIGTSTP, Some(&ours));
}
