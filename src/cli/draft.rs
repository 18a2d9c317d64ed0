//! A file that is written before it has its name, so that it replaces nothing until it is of use.

use crate::failure::{Context, Result, Status};
use crate::model::Text;
use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, linkat, statx};
use rustix::io::Errno;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

pub struct Draft {
    file: File,
    path: PathBuf,
    temporary: PathBuf,
    /// Whether it has yet to get even the temporary name.
    is_nameless: bool,
    /// Where a file that has the name is moved to.
    backup: Option<PathBuf>,
}

impl Draft {
    /// It gets no permission that the file it replaces lacks.
    pub fn output(path: &Path) -> Result<Self> {
        let mode = fs::metadata(path).map_or(0o666, |existing| existing.mode() & 0o666);
        Self::create(path, mode, None)
    }

    /// A file that has the name will become `NAME.old`. So will a link, which may have been planted.
    pub fn log(path: &Path) -> Result<Self> {
        Self::create(path, 0o600, Some(path.with_added_extension("old")))
    }

    fn create(path: &Path, mode: u32, backup: Option<PathBuf>) -> Result<Self> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let number = MADE.fetch_add(1, Ordering::Relaxed);
        let temporary = path.with_file_name(format!(".pmctop-{}-{number}", std::process::id()));
        created(check_replaceable(path), path)?;
        if let Some(backup) = backup.as_ref().filter(|_| path.symlink_metadata().is_ok()) {
            created(check_replaceable(backup), backup)?;
        }
        let options = || OpenOptions::new().write(true).mode(mode).clone();
        // A file without a name leaves nothing behind if we are killed. NFS and FAT have none.
        let nameless = options().custom_flags(libc::O_TMPFILE).open(temporary.with_file_name("."));
        let is_nameless = nameless.is_ok();
        let file = created(nameless.or_else(|_| options().create_new(true).open(&temporary)), path)?;
        Ok(Self { file, path: path.to_owned(), temporary, is_nameless, backup })
    }

    pub fn file(&self) -> Result<File> {
        created(self.file.try_clone(), &self.path)
    }

    /// Gives the file its name. It may still be written to.
    pub fn publish(self) -> Result<()> {
        let rename = || {
            if self.is_nameless {
                let file = format!("/proc/self/fd/{}", self.file.as_raw_fd());
                linkat(CWD, file, CWD, &self.temporary, AtFlags::SYMLINK_FOLLOW)?;
            }
            if let Some(backup) = self.backup.as_ref().filter(|_| self.path.symlink_metadata().is_ok()) {
                fs::rename(&self.path, backup)?;
            }
            fs::rename(&self.temporary, &self.path)
        };
        created(rename(), &self.path)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.temporary);
    }
}

pub fn created<T>(outcome: io::Result<T>, path: &Path) -> Result<T> {
    outcome.or_fail(Status::CannotWrite, format_args!("cannot create {}", Text::of_path(path)))
}

/// Finds now what would make a rename to this name fail later.
fn check_replaceable(path: &Path) -> io::Result<()> {
    let ends_in =
        |name: &std::ffi::OsStr| path.as_os_str().as_encoded_bytes().ends_with(name.as_encoded_bytes());
    if !path.file_name().is_some_and(ends_in) {
        return Err(io::Error::other("that is no name for a file"));
    }
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Err(error) => return Err(error),
        Ok(existing) if existing.is_dir() => return Err(Errno::ISDIR.into()),
        Ok(_) => {}
    }
    let details = statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty());
    if details.is_ok_and(|details| details.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)) {
        return Err(io::Error::other("it is a mount point, which cannot be replaced"));
    }
    // This cannot remove a file. But the kernel first checks that we may, as it does for a rename.
    match rustix::fs::rmdir(path) {
        Err(error @ (Errno::PERM | Errno::ACCESS | Errno::ROFS)) => Err(error.into()),
        _ => Ok(()),
    }
}
