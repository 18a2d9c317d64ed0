//! The next bytes of a file or a stream, read in large pieces and lent without copying.

use crate::failure::{Context, Result, Status};
use rustix::fs::{MemfdFlags, Mode, OFlags};
use std::fs::File;
use std::io::{self, Read, Seek};

const PIECE: usize = 256 << 10;

pub struct Window {
    input: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    ended: bool,
    /// An error ends the input, and all before it is still good.
    pub error: Option<io::Error>,
}

impl Window {
    pub fn new(input: impl Read + Send + 'static) -> Self {
        Self { input: Box::new(input), buffer: Vec::new(), start: 0, end: 0, ended: false, error: None }
    }

    /// What can be had without waiting.
    pub fn ready(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// At least `wanted` bytes, unless the input ends before.
    pub fn fill(&mut self, wanted: usize) -> &[u8] {
        while self.end - self.start < wanted && !self.ended {
            self.read_more();
        }
        self.ready()
    }

    #[cold]
    fn read_more(&mut self) {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.buffer.len() - self.end < PIECE / 2 {
            self.buffer.resize(self.end + PIECE, 0);
        }
        match self.input.read(&mut self.buffer[self.end..]) {
            Ok(0) => self.ended = true,
            Ok(size) => self.end += size,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => (self.error, self.ended) = (Some(error), true),
        }
    }

    /// Passes bytes that are known to be ready.
    pub fn advance(&mut self, size: usize) -> &[u8] {
        self.start += size;
        &self.buffer[self.start - size..self.start]
    }

    pub fn next(&mut self, size: usize) -> Option<&[u8]> {
        (self.fill(size).len() >= size).then(|| self.advance(size))
    }

    pub fn skip(&mut self, mut size: u64) -> Option<()> {
        while size > 0 {
            let step = size.min(self.fill(1).len() as u64);
            size -= (step > 0).then_some(step)?;
            self.start += step as usize;
        }
        Some(())
    }

    /// All that is left, as a file without a name. A failure's message lacks its subject.
    pub fn spool(mut self) -> Result<File> {
        let mut copy = || -> io::Result<File> {
            let mut file = unnamed_file()?;
            io::copy(&mut self, &mut file)?;
            file.rewind().map(|()| file)
        };
        copy().or_fail(Status::System, "cannot be copied to a temporary file")
    }

    /// Why reading stopped before the proper end, as the start of a sentence.
    pub fn end_notice(&self) -> Option<String> {
        match &self.error {
            Some(error) => Some(format!("reading failed ({})", crate::failure::describe(error))),
            None if self.ready().is_empty() => None,
            None => Some("the recording is cut or damaged".to_owned()),
        }
    }
}

/// A temporary file, which is gone once it is closed.
pub fn unnamed_file() -> io::Result<File> {
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    let unnamed = rustix::fs::open(std::env::temp_dir(), flags, Mode::RUSR | Mode::WUSR);
    Ok(unnamed.or_else(|_| rustix::fs::memfd_create("recording", MemfdFlags::CLOEXEC))?.into())
}

impl Read for Window {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let size = self.fill(1).len().min(out.len());
        out[..size].copy_from_slice(self.advance(size));
        self.error.take_if(|_| size == 0).map_or(Ok(size), Err)
    }
}
