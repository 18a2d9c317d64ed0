//! Looks at a blocked thread through `/proc`. Its stack holds still for as long as it does not run.

use super::{account::Sighting, reason};
use crate::model::*;
use crate::procfs;
use crate::shortage::watch;
use crate::source::live::clock::now;
use rustix::fs::{FileType, stat};
use std::io::{self, Read};

/// A deeper stack is cut.
const MAX_STACK_BYTES: usize = 128 << 10;

pub struct Prober {
    copy: Vec<u8>,
    pub captures: Captures,
    /// Whether the kernel has refused a look at some thread.
    pub was_denied: bool,
}

/// What `/proc/TID/syscall` says. Outside a system call, the number is -1.
#[derive(Debug, PartialEq)]
struct Call {
    number: i64,
    arguments: [u64; 2],
    stack_pointer: u64,
    ip: u64,
}

/// `None` for a thread that is running.
fn parse(text: &str) -> Option<Call> {
    let mut words = text.split_whitespace();
    let number = words.next()?.parse().ok()?;
    let hex = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
    match words.map(hex).collect::<Option<Vec<_>>>()?[..] {
        [first, second, .., stack_pointer, ip] => {
            Some(Call { number, arguments: [first, second], stack_pointer, ip })
        }
        [stack_pointer, ip] => Some(Call { number, arguments: [0; 2], stack_pointer, ip }),
        _ => None,
    }
}

fn read_call(tid: Tid) -> io::Result<Option<Call>> {
    let mut text = [0; 256];
    let length = watch(std::fs::File::open(format!("/proc/{tid}/syscall")))?.read(&mut text)?;
    Ok(str::from_utf8(&text[..length]).ok().and_then(parse))
}

/// A sleep that no signal ends is mostly one for a disk, as in a page fault.
fn reason_by_state(tid: Tid) -> Reason {
    if procfs::scheduling(tid).is_some_and(|(state, _)| state == b'D') { Reason::Disk } else { Reason::Other }
}

impl Prober {
    pub fn new(captures: Captures) -> Self {
        Self { captures, copy: vec![0; MAX_STACK_BYTES], was_denied: false }
    }

    /// `None` if the thread has been woken.
    pub fn look(&mut self, task @ Task { tid, .. }: Task) -> Option<Sighting> {
        let call = match read_call(tid) {
            Ok(call) => call?,
            Err(error) => {
                self.was_denied |=
                    error.kind() == io::ErrorKind::PermissionDenied && procfs::scheduling(tid).is_some();
                return Some(Sighting { state: ThreadState::BlockedUnseen, dump: None, until: now() });
            }
        };
        let file_type =
            |fd| Some(FileType::from_raw_mode(stat(format!("/proc/{tid}/fd/{fd}")).ok()?.st_mode));
        // A thread of the kernel has no user registers, and so seems to be in the call 0.
        let has_user_part = call.ip != 0;
        // A 32-bit program has other numbers for its calls.
        let is_narrow = has_user_part && Address(call.stack_pointer).fits_32_bits() && procfs::is_32_bit(tid);
        let reason = (has_user_part && !is_narrow)
            .then(|| reason::of_call(call.number, call.arguments, file_type))
            .flatten();
        let reason = reason.unwrap_or_else(|| reason_by_state(tid));
        let dump = has_user_part.then(|| self.dump(task, &call, is_narrow).into());
        Some(Sighting { state: ThreadState::Blocked(reason), dump, until: now() })
    }

    /// The copy stops at the end of the stack's mapping.
    fn dump(&mut self, Task { pid, tid }: Task, call: &Call, is_narrow: bool) -> StackDump {
        let architecture =
            if is_narrow && Architecture::NATIVE.is_x86() { Architecture::X86 } else { Architecture::NATIVE };
        let copied =
            procfs::read_memory(tid, &[(call.stack_pointer, MAX_STACK_BYTES)], &mut self.copy).unwrap_or(0);
        let mut registers = Registers::default();
        registers.set(architecture.stack_and_frame_pointer().0, Some(call.stack_pointer));
        let bytes = self.copy[..copied].to_vec();
        let captured =
            self.captures.of(pid).and_then(|interpreter| interpreter.capture(tid, call.stack_pointer));
        StackDump { bytes, captured, ..StackDump::new(architecture, Address(call.ip), registers, None) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_the_kernel_s_line_is_read() {
        let call = |number, arguments| Some(Call { number, arguments, stack_pointer: 0x7f00, ip: 0x400 });
        assert_eq!(parse("202 0x10 0x80 0x2 0x0 0x0 0x0 0x7f00 0x400\n"), call(202, [0x10, 0x80]));
        assert_eq!(parse("-1 0x7f00 0x400\n"), call(-1, [0, 0]));
        assert_eq!(parse("running\n"), None);
    }
}
