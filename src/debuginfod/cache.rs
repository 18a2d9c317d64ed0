//! The cache of elfutils' client, which gdb and perf use too. An empty file stands for a miss.

use super::Wanted;
use crate::model::BuildId;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

const MISS_SECONDS: u64 = 600;

/// The place of one file.
pub struct Entry<'a> {
    root: &'a Path,
    path: PathBuf,
}

/// A download. It is locked, so two processes never fetch one file at once. What a killed one
/// leaves is taken over by the next.
pub struct Partial {
    pub file: File,
    path: PathBuf,
}

impl<'a> Entry<'a> {
    pub fn new(root: &'a Path, id: &BuildId, wanted: Wanted) -> Self {
        let name = match wanted {
            Wanted::DebugFile => "debuginfo".to_owned(),
            Wanted::Executable => "executable".to_owned(),
            Wanted::Source(path) => format!("source{}", path.replace('#', "#_").replace('/', "##")),
        };
        Self { root, path: root.join(id.to_string()).join(name) }
    }

    pub fn open(&self) -> Option<File> {
        self.path.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() > 0)?;
        File::open(&self.path).ok()
    }

    pub fn is_recent_miss(&self) -> bool {
        let set =
            fs::read_to_string(self.root.join("cache_miss_s")).ok().and_then(|text| text.trim().parse().ok());
        let age = self
            .path
            .metadata()
            .ok()
            .filter(|metadata| metadata.len() == 0)
            .and_then(|metadata| metadata.modified().ok());
        age.is_some_and(|time| {
            time.elapsed().unwrap_or_default() < Duration::from_secs(set.unwrap_or(MISS_SECONDS))
        })
    }

    /// Waits for another process's download of the same file.
    pub fn begin(&self) -> io::Result<Partial> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.path.parent().unwrap_or(self.root))?;
        let path = self.path.with_added_extension("part");
        loop {
            let mut options = File::options();
            let file = options
                .read(true)
                .write(true)
                .create(true)
                .mode(0o600)
                .custom_flags(libc::O_NOFOLLOW)
                .open(&path)?;
            file.lock()?;
            if path.metadata().is_ok_and(|named| file.metadata().is_ok_and(|held| held.ino() == named.ino()))
            {
                return Ok(Partial { file, path });
            }
        }
    }

    pub fn publish(&self, partial: Partial) -> io::Result<()> {
        fs::rename(&partial.path, &self.path)?;
        partial.file.set_permissions(Permissions::from_mode(0o400))
    }

    pub fn note_miss(&self, partial: Partial) -> io::Result<()> {
        partial.file.set_len(0)?;
        partial.file.set_modified(std::time::SystemTime::now())?;
        self.publish(partial)
    }
}

impl Partial {
    pub fn discard(self) {
        _ = fs::remove_file(self.path);
    }
}
