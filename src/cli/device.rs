//! Anything that is open for writing: a file, a pipe, a socket or a terminal.

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

#[derive(Clone)]
pub struct Device {
    /// Empty while a fifo has no reader, since opening it would wait for one.
    file: Arc<OnceLock<File>>,
    fifo: PathBuf,
    pub metadata: Metadata,
}

impl Device {
    pub fn of(file: File) -> io::Result<Self> {
        Ok(Self { metadata: file.metadata()?, file: Arc::new(file.into()), fifo: PathBuf::new() })
    }

    /// Opens what exists, without waiting.
    pub fn open(path: &Path) -> io::Result<Self> {
        let metadata = path.metadata()?;
        match OpenOptions::new().append(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path) {
            Err(error)
                if Errno::from_io_error(&error) == Some(Errno::NXIO) && metadata.file_type().is_fifo() =>
            {
                Ok(Self { file: Arc::default(), fifo: path.to_owned(), metadata })
            }
            file => Self::of(file?),
        }
    }

    pub fn is_open(&self) -> bool {
        self.file.get().is_some()
    }

    pub fn is_terminal(&self) -> bool {
        self.file.get().is_some_and(File::is_terminal)
    }

    /// Whether some other program decides how fast it can be written.
    pub fn has_reader(&self) -> bool {
        !self.metadata.is_file()
    }

    pub fn id(&self) -> DeviceId {
        DeviceId { file_system: self.metadata.dev(), inode: self.metadata.ino() }
    }

    fn file(&self) -> io::Result<&File> {
        if let Some(file) = self.file.get() {
            return Ok(file);
        }
        let file = OpenOptions::new().append(true).open(&self.fifo)?;
        Ok(self.file.get_or_init(|| file))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct DeviceId {
    file_system: u64,
    inode: u64,
}

/// Waits for the reader, also where the descriptor does not block.
impl Write for Device {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut file = self.file()?;
        loop {
            match file.write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(file, PollFlags::OUT)], None))?;
                }
                outcome => return outcome,
            }
        }
    }

    /// Even an empty output is opened, or its reader would never see it end.
    fn flush(&mut self) -> io::Result<()> {
        self.file().map(drop)
    }
}
