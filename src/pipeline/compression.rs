//! Recordings that were compressed as a whole. What precedes a cut or damage is still read.

use super::{Delivery, Stream};
use crate::failure::{Result, describe};
use crate::model::{NoticeKind, Record};
use crate::source::Window;
use std::io::{self, Read};
use std::sync::{Arc, OnceLock};

#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Zstd,
}

/// How the unpacking of one input goes.
#[derive(Clone)]
pub struct Unpacking {
    pub program: &'static str,
    error: Arc<OnceLock<String>>,
}

impl Compression {
    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            // pzstd begins with a frame that is to be skipped.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    pub fn unpack(self, input: Window) -> io::Result<(Window, Unpacking)> {
        let (program, decoder): (_, Box<dyn Read + Send>) = match self {
            Self::Gzip => ("gzip", Box::new(flate2::read::MultiGzDecoder::new(input))),
            Self::Zstd => ("zstd", Box::new(zstd::Decoder::new(input)?)),
        };
        let unpacking = Unpacking { program, error: Arc::default() };
        Ok((Window::new(UntilError { decoder, error: unpacking.error.clone() }), unpacking))
    }
}

impl Unpacking {
    pub fn error(&self) -> Option<&str> {
        self.error.get().map(String::as_str)
    }

    /// Ends the stream with a notice if the unpacking failed, which its format may not show.
    pub fn watch(self, stream: Box<dyn Stream>) -> Box<dyn Stream> {
        Box::new(Watched { stream, unpacking: Some(self) })
    }
}

struct UntilError {
    decoder: Box<dyn Read + Send>,
    error: Arc<OnceLock<String>>,
}

impl Read for UntilError {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(out).or_else(|error| {
            _ = self.error.set(describe(&error));
            Ok(0)
        })
    }
}

struct Watched {
    stream: Box<dyn Stream>,
    /// Until the stream has ended.
    unpacking: Option<Unpacking>,
}

impl Stream for Watched {
    fn next(&mut self) -> Result<Option<Delivery>> {
        Ok(self.stream.next()?.or_else(|| {
            let unpacking = self.unpacking.take()?;
            let (program, cause) = (unpacking.program, unpacking.error()?);
            let text =
                format!("the {program} data is cut or damaged ({cause}): samples may be missing or wrong");
            let records = vec![Record::Meta(NoticeKind::Damage.notice(text).into())];
            Some(Delivery { records, ..Delivery::default() })
        }))
    }

    fn linger(&mut self) -> bool {
        self.stream.linger()
    }
}
