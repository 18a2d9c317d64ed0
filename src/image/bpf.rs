//! The BPF programs that are already loaded. kallsyms lists some, but without their sizes, and
//! the nameless code of socket and seccomp filters lies between them.

use super::Symbol;
use crate::model::LinkAddress;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

const PROG_GET_NEXT_ID: i32 = 11;
const PROG_GET_FD_BY_ID: i32 = 13;
const OBJ_GET_INFO_BY_FD: i32 = 15;
const MAX_FUNCTIONS: usize = 256;

/// The start of the kernel's `bpf_prog_info`.
#[repr(C)]
#[derive(Default)]
struct ProgramInfo {
    type_and_id: [u32; 2],
    tag: [u8; 8],
    before_name: [u64; 6],
    name: [u8; 16],
    before_counts: [u64; 3],
    address_count: u32,
    size_count: u32,
    addresses: u64,
    sizes: u64,
}

#[repr(C)]
struct InfoRequest {
    fd: u32,
    size: u32,
    info: u64,
}

/// # Safety
/// `request` must be what `command` takes, and any address in it must be valid for writing.
unsafe fn bpf<T>(command: i32, request: &mut T) -> Option<i32> {
    // SAFETY: the kernel touches the request within the size given, and what the caller vouches for.
    let result =
        unsafe { libc::syscall(libc::SYS_bpf, command, std::ptr::from_mut(request), size_of::<T>()) };
    i32::try_from(result).ok().filter(|&result| result >= 0)
}

/// Every compiled function, with its program's name as kallsyms spells it. Needs `CAP_SYS_ADMIN`.
pub fn loaded_programs() -> Vec<Symbol> {
    let ids = std::iter::successors(Some(0), |&id| {
        let mut request = [id, 0, 0u32];
        // SAFETY: the request is an id, room for the next, and flags.
        unsafe { bpf(PROG_GET_NEXT_ID, &mut request) }.map(|_| request[1])
    });
    ids.skip(1).filter_map(functions).flatten().collect()
}

fn functions(id: u32) -> Option<Vec<Symbol>> {
    // SAFETY: the request is an id and flags, and what comes back is a descriptor that nothing else owns.
    let program = unsafe { OwnedFd::from_raw_fd(bpf(PROG_GET_FD_BY_ID, &mut [id, 0, 0u32])?) };
    let (mut addresses, mut sizes) = ([0u64; MAX_FUNCTIONS], [0u32; MAX_FUNCTIONS]);
    let mut info = ProgramInfo {
        address_count: MAX_FUNCTIONS as u32,
        size_count: MAX_FUNCTIONS as u32,
        addresses: addresses.as_mut_ptr() as u64,
        sizes: sizes.as_mut_ptr() as u64,
        ..ProgramInfo::default()
    };
    let mut request = InfoRequest {
        fd: program.as_raw_fd() as u32,
        size: size_of::<ProgramInfo>() as u32,
        info: &raw mut info as u64,
    };
    // SAFETY: the info and both arrays outlive the call, and have the sizes that it is given.
    unsafe { bpf(OBJ_GET_INFO_BY_FD, &mut request) }?;
    let own_name = String::from_utf8_lossy(info.name.split(|&byte| byte == 0).next()?);
    let name = format!("bpf_prog_{:016x}_{own_name}", u64::from_be_bytes(info.tag));
    let compiled = addresses.into_iter().zip(sizes).take_while(|&(start, _)| start != 0).enumerate();
    let symbol = |(index, (start, size)): (usize, (u64, u32))| {
        let name = if index == 0 { name.trim_end_matches('_').to_owned() } else { format!("{name}.{index}") };
        Symbol { start: LinkAddress(start), size: size.into(), name: Some(name.into()) }
    };
    Some(compiled.map(symbol).collect())
}
