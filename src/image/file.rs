//! Opening and reading files that others control.

use super::file_pool::PooledFile;
use crate::shortage::{has_room_for, watch};
use rustix::fs::{Mode, OFlags, ResolveFlags};
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

const LOOK: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// Opens a regular file. Anything else is only looked at: opening a FIFO or device has effects.
pub fn open_regular(path: &Path) -> io::Result<File> {
    reopen(watch(rustix::fs::open(path, LOOK, Mode::empty()))?)
}

fn reopen(handle: OwnedFd) -> io::Result<File> {
    let handle = File::from(handle);
    if !handle.metadata()?.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    // A lease on the file would otherwise make the open wait.
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    Ok(watch(rustix::fs::open(format!("/proc/self/fd/{}", handle.as_raw_fd()), flags, Mode::empty()))?.into())
}

/// A directory that paths, and the links in them, are confined to: a process's root or a sysroot.
#[derive(Clone, Debug)]
pub struct Root(Arc<File>);

impl AsRawFd for Root {
    fn as_raw_fd(&self) -> std::os::fd::RawFd {
        self.0.as_raw_fd()
    }
}

impl Root {
    pub fn open(directory: &Path) -> io::Result<Self> {
        Ok(Self(Arc::new(
            watch(rustix::fs::open(directory, LOOK | OFlags::DIRECTORY, Mode::empty()))?.into(),
        )))
    }

    pub fn file(&self, path: &Path) -> io::Result<File> {
        self.resolve(path, OFlags::empty())
    }

    pub fn file_but_no_link(&self, path: &Path) -> io::Result<File> {
        self.resolve(path, OFlags::NOFOLLOW)
    }

    fn resolve(&self, path: &Path, flags: OFlags) -> io::Result<File> {
        let confined = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        reopen(watch(match rustix::fs::openat2(&self.0, path, LOOK | flags, Mode::empty(), confined) {
            // Before Linux 5.6 links cannot be confined. Callers verify what they get in any case.
            Err(rustix::io::Errno::NOSYS) => rustix::fs::openat(
                &self.0,
                path.strip_prefix("/").unwrap_or(path),
                LOOK | flags,
                Mode::empty(),
            ),
            other => other,
        })?)
    }
}

/// The file's ctime, which unlike its mtime cannot be set back.
pub fn changed(metadata: &Metadata) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH
        .checked_add(Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec() as u32))
}

/// The generation of the file's inode, where the file system provides it.
pub fn generation(file: &File) -> Option<u32> {
    let mut value: libc::c_long = 0;
    // SAFETY: the request writes at most a long, to the one that it is given.
    (unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETVERSION, &mut value) } == 0)
        .then_some(value as u32)
}

/// Changes when a file is replaced or written to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub device: u64,
    pub inode: u64,
    pub size: u64,
    pub modified: (i64, i64),
}

impl From<&Metadata> for Stamp {
    fn from(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        }
    }
}

/// A binary's bytes. Once its file holds another build, nothing more can be read.
#[derive(Debug)]
pub enum Contents {
    /// With the place and bytes of its build id, which show it to be the same after a `touch`.
    File(Arc<PooledFile>, Stamp, Option<(u64, Vec<u8>)>),
    Memory(Vec<u8>),
    /// A member of an archive: its start and size.
    Part(Arc<Contents>, u64, u64),
}

impl Contents {
    /// The most that is read in one piece.
    pub const MAX_READ: u64 = 1 << 30;

    pub fn of(file: File) -> Option<Self> {
        let stamp = Stamp::from(&file.metadata().ok()?);
        Some(Self::File(PooledFile::new(file), stamp, None))
    }

    pub fn part(whole: &Arc<Self>, start: u64, size: u64) -> Option<Self> {
        (start.checked_add(size)? <= whole.size()).then(|| Self::Part(whole.clone(), start, size))
    }

    /// Where these bytes start in their file.
    pub fn start(&self) -> u64 {
        if let Self::Part(_, start, _) = self { *start } else { 0 }
    }

    pub fn known_by(mut self, build_id: Option<&[u8]>) -> Self {
        const SEARCHED: u64 = 4096;
        let head = self.read(0, self.size().min(SEARCHED)).unwrap_or_default();
        if let (Self::File(_, _, mark), Some(id)) = (&mut self, build_id) {
            *mark = memchr::memmem::find(&head, id).map(|at| (at as u64, id.to_vec()));
        }
        self
    }

    pub fn stamp(&self) -> Stamp {
        match self {
            Self::File(_, stamp, _) => *stamp,
            Self::Memory(bytes) => Stamp { size: bytes.len() as u64, ..Stamp::default() },
            Self::Part(whole, ..) => whole.stamp(),
        }
    }

    pub fn metadata(&self) -> Option<Metadata> {
        match self {
            Self::File(file, ..) => file.get()?.metadata().ok(),
            Self::Memory(_) => None,
            Self::Part(whole, ..) => whole.metadata(),
        }
    }

    /// Whether the file has been neither written to nor removed.
    pub fn is_in_place(&self) -> bool {
        self.metadata().is_some_and(|now| now.nlink() > 0 && Stamp::from(&now) == self.stamp())
    }

    pub fn size(&self) -> u64 {
        if let Self::Part(.., size) = self { *size } else { self.stamp().size }
    }

    pub fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Option<()> {
        match self {
            Self::File(file, stamp, mark) => {
                let file = file.get()?;
                watch(file.read_exact_at(buffer, offset)).ok()?;
                let now = Stamp::from(&file.metadata().ok()?);
                let has_mark = |(at, id): &(u64, Vec<u8>)| {
                    let mut found = vec![0; id.len()];
                    file.read_exact_at(&mut found, *at).is_ok() && found == *id
                };
                (now == *stamp || now.size == stamp.size && mark.as_ref().is_some_and(has_mark)).then_some(())
            }
            Self::Memory(bytes) => {
                buffer.copy_from_slice(bytes.get(usize::try_from(offset).ok()?..)?.get(..buffer.len())?);
                Some(())
            }
            Self::Part(whole, start, size) => (offset.checked_add(buffer.len() as u64)? <= *size)
                .then(|| whole.read_into(start + offset, buffer))?,
        }
    }

    pub fn read(&self, offset: u64, size: u64) -> Option<Vec<u8>> {
        (size <= Self::MAX_READ && offset.checked_add(size)? <= self.size() && has_room_for(size))
            .then_some(())?;
        let mut bytes = vec![0; size as usize];
        self.read_into(offset, &mut bytes).map(|()| bytes)
    }

    /// Passes a range to `visit` in pieces that are a multiple of every size of ELF table entry.
    pub fn scan(&self, offset: u64, size: u64, mut visit: impl FnMut(&[u8])) -> Option<()> {
        const PIECE: u64 = 48 << 10;
        (0..size).step_by(PIECE as usize).try_for_each(|done| {
            self.read(offset.checked_add(done)?, PIECE.min(size - done)).map(|piece| visit(&piece))
        })
    }
}
