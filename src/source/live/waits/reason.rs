//! What a blocked thread waits for, by the system call that it is in.

use crate::model::{Architecture, Reason, ThreadState};
use crate::source::live::bpf::{Cause, TracedWait};
use rustix::fs::FileType;

/// The calls that only x86-64 still has.
#[cfg(target_arch = "x86_64")]
fn of_old_call(number: i64, first: u64, second: u64) -> Option<Reason> {
    Some(match number {
        libc::SYS_select if first == 0 => Reason::Timer,
        libc::SYS_poll if second == 0 => Reason::Timer,
        libc::SYS_select | libc::SYS_poll | libc::SYS_epoll_wait => Reason::Poll,
        libc::SYS_vfork => Reason::Child,
        _ => return None,
    })
}

#[cfg(not(target_arch = "x86_64"))]
fn of_old_call(_: i64, _: u64, _: u64) -> Option<Reason> {
    None
}

fn of_file(file: FileType) -> Option<Reason> {
    let kinds = [
        (file.is_socket(), Reason::Network),
        (file.is_fifo(), Reason::Pipe),
        (file.is_file() || file.is_block_device(), Reason::Disk),
    ];
    kinds.into_iter().find_map(|(is_it, reason)| is_it.then_some(reason))
}

/// `None` where the call does not say. `file_type` looks up one of the thread's descriptors.
#[expect(non_upper_case_globals, reason = "the names are the C library's")]
pub fn of_call(
    number: i64,
    [first, second]: [u64; 2],
    file_type: impl FnOnce(u32) -> Option<FileType>,
) -> Option<Reason> {
    use libc::*;
    Some(match number {
        SYS_futex | SYS_futex_waitv | SYS_flock | SYS_fcntl | SYS_semop | SYS_semtimedop => Reason::Lock,
        SYS_nanosleep | SYS_clock_nanosleep => Reason::Timer,
        // With no descriptor to watch, they only sleep.
        SYS_pselect6 if first == 0 => Reason::Timer,
        SYS_ppoll if second == 0 => Reason::Timer,
        SYS_pselect6 | SYS_ppoll | SYS_epoll_pwait | SYS_epoll_pwait2 | SYS_io_uring_enter => Reason::Poll,
        SYS_wait4 | SYS_waitid | SYS_clone | SYS_clone3 => Reason::Child,
        SYS_accept | SYS_accept4 | SYS_connect | SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg | SYS_sendto
        | SYS_sendmsg | SYS_sendmmsg => Reason::Network,
        SYS_fsync | SYS_fdatasync | SYS_sync | SYS_syncfs | SYS_msync | SYS_io_getevents => Reason::Disk,
        SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_preadv2 | SYS_write | SYS_writev
        | SYS_pwrite64 | SYS_pwritev | SYS_pwritev2 | SYS_sendfile => {
            return of_file(file_type(first as u32)?);
        }
        _ => return of_old_call(number, first, second),
    })
}

pub fn of_traced(wait: &TracedWait) -> ThreadState {
    // A 32-bit program has other numbers for its calls.
    let is_narrow = wait.dump.as_ref().is_some_and(|dump| dump.architecture == Architecture::X86);
    let by_call = || {
        of_call(wait.call, wait.arguments, |_| Some(FileType::from_raw_mode(wait.file_mode)))
            .filter(|_| !is_narrow)
    };
    ThreadState::Blocked(match wait.cause {
        Cause::Preempted => return ThreadState::Runnable,
        Cause::Sleeping => by_call().unwrap_or(Reason::Other),
        Cause::Uninterruptible => by_call().unwrap_or(Reason::Disk),
        Cause::Stopped => Reason::Other,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{fs::File, os::fd::OwnedFd};

    #[test]
    fn a_read_waits_for_what_its_descriptor_is_and_a_poll_of_nothing_for_a_timer() {
        let read = |fd: OwnedFd| {
            of_call(libc::SYS_read, [3, 0], |_| {
                Some(FileType::from_raw_mode(rustix::fs::fstat(fd).ok()?.st_mode))
            })
        };
        assert_eq!(read(std::io::pipe().unwrap().0.into()), Some(Reason::Pipe));
        assert_eq!(read(std::os::unix::net::UnixStream::pair().unwrap().0.into()), Some(Reason::Network));
        assert_eq!(read(File::open("Cargo.toml").unwrap().into()), Some(Reason::Disk));
        assert_eq!(read(File::open("/dev/null").unwrap().into()), None);
        let poll = |count| of_call(libc::SYS_ppoll, [0x1000, count], |_| None);
        assert_eq!([0, 1].map(poll), [Some(Reason::Timer), Some(Reason::Poll)]);
    }
}
