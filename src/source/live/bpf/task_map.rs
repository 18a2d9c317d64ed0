//! A BPF map with a value for each thread. It knows no ids, so it works in any pid namespace, and the
//! kernel drops a value with its thread.

use crate::model::Tid;
use aya::maps::{HashMap, Map, MapData};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use std::os::fd::{AsRawFd, OwnedFd};

pub struct TaskMap<const WORDS: usize>(HashMap<MapData, i32, [u64; WORDS]>);

/// Before Linux 6.9, only a process's first thread can be opened.
fn open(tid: Tid) -> Option<OwnedFd> {
    const ANY_THREAD: PidfdFlags = PidfdFlags::from_bits_retain(libc::O_EXCL as u32);
    let id = Pid::from_raw(tid.known()?)?;
    pidfd_open(id, ANY_THREAD).or_else(|_| pidfd_open(id, PidfdFlags::empty())).ok()
}

impl<const WORDS: usize> TaskMap<WORDS> {
    pub fn take(loaded: &mut aya::Ebpf, name: &str) -> Self {
        // aya has no type for this kind of map. Its keys are descriptors, and it takes the same calls.
        let Some(Map::Unsupported(map)) = loaded.take_map(name) else { unreachable!("it is in the object") };
        Self(Map::HashMap(map).try_into().expect("the object has the same sizes"))
    }

    pub fn get(&self, tid: Tid) -> Option<[u64; WORDS]> {
        self.0.get(&open(tid)?.as_raw_fd(), 0).ok()
    }

    /// Does nothing if the thread has a value, or is gone.
    pub fn add(&mut self, tid: Tid, value: [u64; WORDS]) {
        const UNLESS_PRESENT: u64 = 1;
        _ = open(tid).map(|thread| self.0.insert(thread.as_raw_fd(), value, UNLESS_PRESENT));
    }

    pub fn set(&mut self, tid: Tid, value: [u64; WORDS]) {
        _ = open(tid).map(|thread| self.0.insert(thread.as_raw_fd(), value, 0));
    }
}
