//! The records that are no samples.

use super::*;
use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

const RECORD_CALLCHAIN_DEFERRED: u32 = 22;

pub(super) fn decode(kind: u32, misc: u32, mut bytes: Bytes, origin: &mut Origin) -> Option<Parsed> {
    Some(Parsed::Tracking(match kind {
        sys::PERF_RECORD_MMAP | sys::PERF_RECORD_MMAP2 => return mapping(kind, misc, bytes),
        sys::PERF_RECORD_COMM => {
            let (task, name) = (task(&mut bytes)?, Text::new(bytes.string()));
            if misc & sys::PERF_RECORD_MISC_COMM_EXEC != 0 {
                RawKind::Exec { task, name }
            } else {
                RawKind::Rename { task, name }
            }
        }
        sys::PERF_RECORD_FORK | sys::PERF_RECORD_EXIT => {
            let [pid, parent_pid, tid, parent_tid] = [bytes.i32()?, bytes.i32()?, bytes.i32()?, bytes.i32()?];
            let (child, parent) =
                (Task { pid: Pid(pid), tid: Tid(tid) }, Task { pid: Pid(parent_pid), tid: Tid(parent_tid) });
            if kind == sys::PERF_RECORD_FORK { RawKind::Fork { child, parent } } else { RawKind::Exit(child) }
        }
        sys::PERF_RECORD_KSYMBOL => {
            let (start, size, [_, _, flags, _]) = (bytes.u64()?, bytes.u32()?.into(), bytes.array()?);
            let loaded = u32::from(flags) & sys::PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER == 0;
            RawKind::KernelCode {
                start: Address(start),
                size,
                name: loaded.then(|| Text::new(bytes.string())),
            }
        }
        sys::PERF_RECORD_SWITCH | sys::PERF_RECORD_SWITCH_CPU_WIDE => {
            let out = Switch::Out { is_preempted: misc & sys::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT != 0 };
            return Some(Parsed::Switch(if misc & sys::PERF_RECORD_MISC_SWITCH_OUT != 0 {
                out
            } else {
                Switch::In
            }));
        }
        RECORD_CALLCHAIN_DEFERRED => {
            let (cookie, length) = (bytes.u64()?, bytes.u64()?);
            let chain = bytes.words(length)?.filter(|&address| address < CONTEXT_FIRST);
            return Some(Parsed::UserChain(cookie, chain.map(Address).collect()));
        }
        sys::PERF_RECORD_LOST => {
            origin.id = bytes.u64()?;
            return Some(Parsed::Lost(bytes.u64()?));
        }
        sys::PERF_RECORD_LOST_SAMPLES => return Some(Parsed::Dropped(bytes.u64()?)),
        sys::PERF_RECORD_THROTTLE | sys::PERF_RECORD_UNTHROTTLE => {
            (origin.nanos, origin.id) = (Some(bytes.u64()?), bytes.u64()?);
            return Some(if kind == sys::PERF_RECORD_THROTTLE {
                Parsed::Throttled
            } else {
                Parsed::Unthrottled
            });
        }
        _ => return Some(Parsed::Other),
    }))
}

fn mapping(kind: u32, misc: u32, mut bytes: Bytes) -> Option<Parsed> {
    let (task, start, size, offset) =
        (task(&mut bytes)?, Address(bytes.u64()?), bytes.u64()?, FileOffset(bytes.u64()?));
    let mut file = FileId::Unknown;
    if kind == sys::PERF_RECORD_MMAP2 {
        let mut identity = Bytes(bytes.take(32)?);
        if misc & sys::PERF_RECORD_MISC_MMAP_BUILD_ID != 0 {
            let [size, ..] = identity.array::<4>()?;
            file = FileId::BuildId(BuildId(identity.take(size.min(20).into())?.to_vec()));
        } else if let (major, minor, inode @ 1..) = (identity.u32()?, identity.u32()?, identity.u64()?) {
            file = FileId::Inode {
                device: rustix::fs::makedev(major, minor),
                inode,
                generation: identity.u64()? as u32,
            };
        }
    }
    let task = match misc & sys::PERF_RECORD_MISC_CPUMODE_MASK {
        _ if misc & sys::PERF_RECORD_MISC_MMAP_DATA != 0 => return Some(Parsed::Other),
        sys::PERF_RECORD_MISC_KERNEL => Task::UNKNOWN,
        sys::PERF_RECORD_MISC_GUEST_KERNEL | sys::PERF_RECORD_MISC_GUEST_USER => return Some(Parsed::Other),
        _ => task,
    };
    let mapping = Mapping {
        start,
        end: start.end_of(size),
        offset,
        path: OsStr::from_bytes(bytes.string()).into(),
        file,
    };
    Some(Parsed::Tracking(RawKind::Map(task, mapping.into())))
}
