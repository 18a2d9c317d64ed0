//! The BPF programs that are loaded. kallsyms lists some, but without their sizes, and
//! the nameless code of socket and seccomp filters lies between them.

use super::{Symbol, btf};
use crate::model::{LinkAddress, Text};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::time::Duration;

const PROG_GET_NEXT_ID: i32 = 11;
const PROG_GET_FD_BY_ID: i32 = 13;
const OBJ_GET_INFO_BY_FD: i32 = 15;
const BTF_GET_FD_BY_ID: i32 = 19;
const MAX_BTF_BYTES: usize = 16 << 20;
const MAX_FUNCTIONS: usize = 256;

/// The start of the kernel's `bpf_prog_info`.
#[repr(C)]
#[derive(Default)]
struct ProgramInfo {
    type_and_id: [u32; 2],
    tag: [u8; 8],
    before_load_time: [u64; 3],
    /// Nanoseconds since the machine started.
    load_time: u64,
    before_name: [u64; 2],
    name: [u8; 16],
    before_counts: [u64; 3],
    address_count: u32,
    size_count: u32,
    addresses: u64,
    sizes: u64,
    btf_id: u32,
    function_bytes: u32,
    functions: u64,
    function_count: u32,
    line_count: u32,
    before_tag_count: [u32; 7],
    tag_count: u32,
    tags: u64,
}

/// The start of the kernel's `bpf_btf_info`.
#[repr(C)]
#[derive(Default)]
struct BtfInfo {
    bytes: u64,
    size: u32,
    id: u32,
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

/// The ids above this one. Each new program gets a higher one. Needs `CAP_SYS_ADMIN`.
pub fn program_ids(after: u32) -> Vec<u32> {
    let ids = std::iter::successors(Some(after), |&id| {
        let mut request = [id, 0, 0u32];
        // SAFETY: the request is an id, room for the next, and flags.
        unsafe { bpf(PROG_GET_NEXT_ID, &mut request) }.map(|_| request[1])
    });
    ids.skip(1).collect()
}

fn open(command: i32, id: u32) -> Option<OwnedFd> {
    // SAFETY: the request is an id and flags, and what comes back is a descriptor that nothing else owns.
    Some(unsafe { OwnedFd::from_raw_fd(bpf(command, &mut [id, 0, 0u32])?) })
}

/// # Safety
/// `info` must be of the object's kind, and each address in it must have the room that it claims.
unsafe fn describe<T>(object: &OwnedFd, info: &mut T) -> Option<i32> {
    let (fd, size) = (object.as_raw_fd() as u32, size_of::<T>() as u32);
    // SAFETY: the info has the size given, and the caller vouches for the rest.
    unsafe { bpf(OBJ_GET_INFO_BY_FD, &mut InfoRequest { fd, size, info: std::ptr::from_mut(info) as u64 }) }
}

fn types(id: u32) -> Option<Vec<u8>> {
    let (object, mut info) = (open(BTF_GET_FD_BY_ID, id)?, BtfInfo::default());
    // SAFETY: the info has no address, and claims no room.
    unsafe { describe(&object, &mut info) }?;
    let mut bytes = vec![0; Some(info.size as usize).filter(|&size| size <= MAX_BTF_BYTES)?];
    info.bytes = bytes.as_mut_ptr() as u64;
    // SAFETY: the bytes outlive the call, and are as many as the info says.
    unsafe { describe(&object, &mut info) }.map(|_| bytes)
}

/// How long it has been loaded, and its compiled functions, with their names as kallsyms spells them.
pub fn program(id: u32) -> Option<(Duration, Vec<Symbol>)> {
    let (mut addresses, mut sizes) = ([0u64; MAX_FUNCTIONS], [0u32; MAX_FUNCTIONS]);
    // Each function's first instruction and type.
    let (mut described, mut tags) = ([[0u32; 2]; MAX_FUNCTIONS], [[0u8; 8]; MAX_FUNCTIONS]);
    let mut info = ProgramInfo {
        address_count: MAX_FUNCTIONS as u32,
        size_count: MAX_FUNCTIONS as u32,
        function_count: MAX_FUNCTIONS as u32,
        tag_count: MAX_FUNCTIONS as u32,
        function_bytes: size_of::<[u32; 2]>() as u32,
        addresses: addresses.as_mut_ptr() as u64,
        sizes: sizes.as_mut_ptr() as u64,
        functions: described.as_mut_ptr() as u64,
        tags: tags.as_mut_ptr() as u64,
        ..ProgramInfo::default()
    };
    // SAFETY: the arrays outlive the call, and have the sizes that the info gives.
    unsafe { describe(&open(PROG_GET_FD_BY_ID, id)?, &mut info) }?;
    // The first function is listed as the whole program.
    tags[0] = info.tag;
    let types = (info.btf_id != 0).then(|| types(info.btf_id)).flatten().unwrap_or_default();
    let names = btf::function_names(&types);
    let own_name = info.name.split(|&byte| byte == 0).next()?;
    let symbol = |index: usize| {
        let name =
            names.get(&described[index][1]).copied().unwrap_or(if index == 0 { own_name } else { b"F" });
        let (tag, joint) = (u64::from_be_bytes(tags[index]), if name.is_empty() { "" } else { "_" });
        let name = format!("bpf_prog_{tag:016x}{joint}{}", Text::new(name));
        Symbol { start: LinkAddress(addresses[index]), size: sizes[index].into(), name: Some(name.into()) }
    };
    let uptime = Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::Boottime)).ok()?;
    let functions = (0..MAX_FUNCTIONS).take_while(|&index| addresses[index] != 0).map(symbol).collect();
    Some((uptime.saturating_sub(Duration::from_nanos(info.load_time)), functions))
}
