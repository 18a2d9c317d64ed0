//! What `/proc` says of running processes. Any of them may be gone by the time it is asked about.

use crate::model::{Address, Cpu, FileId, FileOffset, Mapping, Pid, Snapshot, Task, Text, Tid};
use crate::shortage::watch;
use std::io::Read;
use std::{
    ffi::OsStr, fs, os::unix::ffi::OsStrExt, os::unix::fs::MetadataExt, path::PathBuf, time::Duration,
};

fn read(path: &str) -> std::io::Result<Vec<u8>> {
    watch(fs::read(path))
}

fn numbered_entries(directory: &str) -> Vec<i32> {
    let entries = watch(fs::read_dir(directory)).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub fn own_pid() -> Pid {
    Pid(std::process::id() as i32)
}

pub fn pids() -> Vec<Pid> {
    numbered_entries("/proc").into_iter().map(Pid).collect()
}

pub fn threads(pid: Pid) -> Vec<Tid> {
    numbered_entries(&format!("/proc/{pid}/task")).into_iter().map(Tid).collect()
}

/// The thread's own directory. Its process's is half empty once the main thread has exited.
pub fn directory(task: Task) -> PathBuf {
    format!("/proc/{}", task.tid).into()
}

pub fn thread_name(tid: Tid) -> Option<Text> {
    let name = read(&format!("/proc/{tid}/comm")).ok()?;
    Some(Text::new(name.strip_suffix(b"\n").unwrap_or(&name)))
}

pub fn owner(pid: Pid) -> Option<u32> {
    Some(fs::metadata(format!("/proc/{pid}")).ok()?.uid())
}

/// One field of `/proc/ID/status`, for a process or a thread.
pub fn status(id: i32, field: &str) -> Option<String> {
    let status = read(&format!("/proc/{id}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    Some(value.trim().to_owned())
}

pub fn effective_uid(tid: Tid) -> Option<u32> {
    status(tid.0, "Uid")?.split_whitespace().nth(1)?.parse().ok()
}

pub fn parent(pid: Pid) -> Option<Pid> {
    status(pid.0, "PPid")?.parse().ok().map(Pid)
}

/// The process that a thread belongs to.
pub fn process_of(tid: Tid) -> Option<Pid> {
    status(tid.0, "Tgid")?.parse().ok().map(Pid)
}

/// The id by which a thread knows itself.
pub fn inner_tid(tid: Tid) -> Option<Tid> {
    inner_pid(Pid(tid.0)).map(Pid::main_thread)
}

/// The pid by which a process knows itself, which differs from ours in a container.
pub fn inner_pid(pid: Pid) -> Option<Pid> {
    status(pid.0, "NSpid")?.split_whitespace().last()?.parse().ok().map(Pid)
}

/// Whether any thread of the process is left.
pub fn is_running(pid: Pid) -> bool {
    let lives = |tid: Tid| status(tid.0, "State").is_some_and(|state| !state.starts_with(['Z', 'X']));
    lives(pid.main_thread()) || threads(pid).into_iter().any(lives)
}

/// The fields of a `stat` file that follow the name, which may itself hold spaces.
fn stat_fields(path: &str) -> Option<Vec<String>> {
    let stat = read(path).ok()?;
    let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    Some(after_name.split_whitespace().map(str::to_owned).collect())
}

/// How long ago the process started, to the clock tick.
pub fn age(pid: Pid) -> Option<Duration> {
    let ticks: u64 = stat_fields(&format!("/proc/{pid}/stat"))?.get(19)?.parse().ok()?;
    let now: Duration = rustix::time::clock_gettime(rustix::time::ClockId::Boottime).try_into().ok()?;
    now.checked_sub(Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second()))
}

/// Where the first thread's stack begins. An exec changes it.
pub fn stack_start(pid: Pid) -> Option<u64> {
    stat_fields(&format!("/proc/{pid}/stat"))?.get(25)?.parse().ok()
}

/// Fills `buffer` from pieces of a thread's memory, each an address and a size. It stops where it cannot
/// read, and returns the number of bytes.
pub fn read_memory(tid: Tid, pieces: &[(u64, usize)], buffer: &mut [u8]) -> std::io::Result<usize> {
    let ours = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let piece = |&(address, iov_len): &(u64, usize)| libc::iovec {
        iov_base: std::ptr::without_provenance_mut(address as usize),
        iov_len,
    };
    let theirs: Vec<_> = pieces.iter().map(piece).collect();
    // SAFETY: both lists have their true lengths, and `ours` is our own buffer. The kernel checks the other process's ranges.
    let copied = unsafe { libc::process_vm_readv(tid.0, &ours, 1, theirs.as_ptr(), theirs.len() as _, 0) };
    copied.try_into().map_err(|_| std::io::Error::last_os_error())
}

/// By the class of its program's ELF file.
pub fn is_32_bit(tid: Tid) -> bool {
    let mut head = [0; 5];
    let read =
        std::fs::File::open(format!("/proc/{tid}/exe")).and_then(|mut program| program.read_exact(&mut head));
    read.is_ok() && head == *b"\x7fELF\x01"
}

/// The letter of a thread's state, and the CPU that it last ran on.
pub fn scheduling(tid: Tid) -> Option<(u8, Cpu)> {
    // Without `task`, the kernel would add up all the threads of the process.
    let fields = stat_fields(&format!("/proc/{tid}/task/{tid}/stat"))?;
    Some((fields.first()?.as_bytes()[0], Cpu(fields.get(36)?.parse().ok()?)))
}

/// The nanoseconds for which a thread has waited for a CPU, without a wait that goes on.
pub fn run_delay(tid: Tid) -> Option<u64> {
    let stat = read(&format!("/proc/{tid}/schedstat")).ok()?;
    str::from_utf8(&stat).ok()?.split_whitespace().nth(1)?.parse().ok()
}

pub fn cgroup(pid: Pid) -> Option<Text> {
    cgroup_in(&read(&format!("/proc/{pid}/cgroup")).ok()?)
}

/// By their controllers, best first. Under cgroup v1, that of v2 may be absent or unused.
const HIERARCHIES: [&str; 3] = ["", "cpu", "name=systemd"];

fn cgroup_in(table: &[u8]) -> Option<Text> {
    let path_in = |hierarchy: &&str| {
        table.split(|&byte| byte == b'\n').find_map(|line| {
            let mut fields = line.splitn(3, |&byte| byte == b':').skip(1);
            let is_it = fields.next()?.split(|&byte| byte == b',').any(|name| name == hierarchy.as_bytes());
            fields.next().filter(|_| is_it)
        })
    };
    let mut paths = HIERARCHIES.iter().filter_map(path_in);
    let path = paths.clone().find(|path| *path != b"/").or_else(|| paths.next())?;
    // A zombie can outlast its cgroup.
    Some(Text::new(path.strip_suffix(b" (deleted)").unwrap_or(path)))
}

/// Where the hierarchies are that `cgroup` goes by.
pub fn cgroup_mounts() -> Vec<PathBuf> {
    let mount = |line: &str| {
        let [_, place, kind, options, ..] = Vec::from_iter(line.split(' '))[..] else { return None };
        let is_used = kind == "cgroup" && options.split(',').any(|name| HIERARCHIES.contains(&name));
        (is_used || kind == "cgroup2").then(|| place.into())
    };
    String::from_utf8_lossy(&read("/proc/mounts").unwrap_or_default()).lines().filter_map(mount).collect()
}

/// A kernel thread has none, nor has a process in the midst of an exec or an exit.
pub fn cmdline(pid: Pid) -> Option<Text> {
    let (file, mut bytes) = (watch(fs::File::open(format!("/proc/{pid}/cmdline"))).ok()?, Vec::new());
    file.take(2 * Text::MAX_BYTES as u64).read_to_end(&mut bytes).ok()?;
    bytes.iter_mut().filter(|byte| **byte == 0).for_each(|byte| *byte = b' ');
    Some(bytes.trim_ascii()).filter(|line| !line.is_empty()).map(Text::new)
}

pub fn resident_bytes(pid: Pid) -> Option<u64> {
    let sizes = read(&format!("/proc/{pid}/statm")).ok()?;
    let mut pages = str::from_utf8(&sizes).ok()?.split(' ').map(|pages| pages.parse::<u64>().ok());
    let (resident, code) = (pages.nth(1)??, pages.nth(1)??);
    // Without code it is a kernel thread, or in the midst of an exec or an exit.
    (code > 0).then(|| resident * rustix::param::page_size() as u64)
}

pub fn snapshot(pid: Pid) -> Option<Snapshot> {
    let name = thread_name(pid.main_thread())?;
    let tids = threads(pid);
    let maps = |tid: &Tid| read(&format!("/proc/{tid}/maps")).ok().filter(|maps| !maps.is_empty());
    // The main thread comes first, and has no mappings if it has exited.
    let (exited, maps) =
        tids.iter().take(2).enumerate().find_map(|(n, tid)| Some((n, maps(tid)?))).unwrap_or_default();
    let threads = tids[exited..].iter().filter_map(|&tid| Some((tid, thread_name(tid)?))).collect();
    let (mappings, neighbours) = code_and_neighbours(&maps);
    Some(Snapshot { pid, name, threads, mappings, neighbours })
}

/// The executable mappings, and the nearest others of files where those are not the code's own file.
fn code_and_neighbours(maps: &[u8]) -> (Vec<Mapping>, Vec<Mapping>) {
    let (mut code, mut neighbours, mut last_data) = (Vec::<Mapping>::new(), Vec::new(), None::<Mapping>);
    let mut follows_code = false;
    for (mapping, is_code) in maps.split(|&byte| byte == b'\n').filter_map(accessible_mapping) {
        if is_code {
            neighbours.extend(last_data.take().filter(|data| data.file != mapping.file));
            code.push(mapping);
            follows_code = true;
        } else if mapping.file != FileId::Unknown {
            if std::mem::take(&mut follows_code) && code.last().is_some_and(|code| code.file != mapping.file)
            {
                neighbours.push(mapping);
            } else {
                last_data = Some(mapping);
            }
        }
    }
    (code, neighbours)
}

/// With whether it is executable.
fn accessible_mapping(line: &[u8]) -> Option<(Mapping, bool)> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut next = || str::from_utf8(fields.next()?).ok();
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let (start, end) = next()?.split_once('-')?;
    let is_code = next().filter(|access| !access.starts_with("---"))?.contains('x');
    let (offset, (major, minor), inode) = (next()?, next()?.split_once(':')?, next()?.parse().ok()?);
    let device = rustix::fs::makedev(hex(major)? as u32, hex(minor)? as u32);
    let mapping = Mapping {
        start: Address(hex(start)?),
        end: Address(hex(end)?),
        offset: FileOffset(hex(offset)?),
        path: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into(),
        file: if inode == 0 { FileId::Unknown } else { FileId::Inode { device, inode, generation: 0 } },
    };
    Some((mapping, is_code))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroup_is_that_of_v2_or_else_of_cpu_or_else_of_systemd() {
        for (table, path) in [
            ("1:cpu:/b\n0::/a:x (deleted)\n", Some("/a:x")),
            ("3:name=systemd:/c\n2:cpuset:/d\n1:cpuacct,cpu:/b\n0::/\n", Some("/b")),
            ("3:name=systemd:/c\n2:cpuset:/d\n1:cpu:/\n", Some("/c")),
            ("2:memory:/d\n0::/\n", Some("/")),
            ("2:memory:/d\n", None),
        ] {
            assert_eq!(cgroup_in(table.as_bytes()).as_deref(), path, "{table}");
        }
    }

    #[test]
    fn a_path_keeps_its_spaces_and_data_mappings_are_left_out() {
        let executable_mapping = |line: &[u8]| code_and_neighbours(line).0.pop();
        let code =
            executable_mapping(b"1000-3000 r-xp 00002000 fe:01 77      /opt/my app (deleted)").unwrap();
        assert_eq!((code.start.0, code.end.0, code.offset.0), (0x1000, 0x3000, 0x2000));
        assert_eq!(code.path, PathBuf::from("/opt/my app (deleted)"));
        assert_eq!(executable_mapping(b"1000-3000 rw-p 00002000 fe:01 77  /opt/x"), None);
        assert_eq!(executable_mapping(b"1000-3000 rwxp 00000000 00:00 0 ").unwrap().file, FileId::Unknown);
    }
}
