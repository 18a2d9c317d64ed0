//! Linux perf.data, also as simpleperf and hiperf write it: a file, a pipe or a directory.

mod command_line;
mod container;
mod deferred;
mod events;
mod features;
mod off_cpu;
mod record_reader;
mod session;
mod tracepoints;

use super::{Source, Window, timeline::JITTER_NANOS};
use crate::failure::Result;
use crate::model::{LINUX, Raw};
use record_reader::RecordReader;
use session::Session;
use std::fs::File;

const MAGIC: &[u8] = b"PERFILE2";
/// The header of pipe mode is the magic and this size.
const PIPE_HEADER_BYTES: usize = 16;
const FINISHED_ROUND: u32 = 68;
const RECORDS_AT_A_TIME: usize = 512;
const CUT: &str = "the recording is cut or damaged";

pub struct PerfData {
    /// Those that have not ended. A directory has one for each ring, and no rounds.
    readers: Vec<RecordReader>,
    is_directory: bool,
    is_stream: bool,
    session: Session,
}

fn session() -> Session {
    let mut session = Session::default();
    (session.timeline.host.system, session.timeline.host.recorder) = (LINUX.into(), "perf".into());
    session
}

impl PerfData {
    pub fn recognises(head: &[u8]) -> bool {
        head.starts_with(MAGIC)
    }

    /// `file` is what `input` reads, if that is a regular file. A failure's message lacks its subject.
    pub fn open(mut input: Window, file: Option<File>) -> Result<Self> {
        let mut session = session();
        let size = input.fill(PIPE_HEADER_BYTES).get(MAGIC.len()..PIPE_HEADER_BYTES);
        let is_pipe_mode = size == Some(&PIPE_HEADER_BYTES.to_le_bytes());
        let is_stream = is_pipe_mode && file.is_none();
        if is_pipe_mode {
            input.advance(PIPE_HEADER_BYTES);
        } else {
            // A file's names come after its records, so one that arrives through a pipe is put aside first.
            input = container::open(file.map_or_else(|| input.spool(), Ok)?, false, &mut session)?;
        }
        Ok(Self { readers: vec![RecordReader::new(input)], is_directory: false, is_stream, session })
    }

    pub fn open_directory(directory: &File) -> Result<Self> {
        let mut session = session();
        let (main, rings) = container::members(directory, &mut session)?;
        let is_directory = !rings.is_empty();
        let windows = [container::open(main, true, &mut session)?]
            .into_iter()
            .chain(rings.into_iter().map(Window::new));
        Ok(Self {
            readers: windows.map(RecordReader::new).collect(),
            is_directory,
            is_stream: false,
            session,
        })
    }
}

impl Source for PerfData {
    fn is_live(&self) -> bool {
        self.is_stream
    }

    fn read(&mut self, out: &mut Vec<Raw>) -> Result<bool> {
        let first = out.len();
        let has_more = self.read_in_order(out)?;
        if let Some(waits) = &mut self.session.switched_waits {
            waits.convert(out.split_off(first), out);
            // The last record says how far the recording goes.
            if let Some(last) = out.pop_if(|_| !has_more) {
                waits.settle(last.nanos, out);
                out.push(last);
            }
        }
        Ok(has_more)
    }
}

impl PerfData {
    fn read_in_order(&mut self, out: &mut Vec<Raw>) -> Result<bool> {
        let Self { readers, session, .. } = self;
        let Some((index, reader)) = readers.iter_mut().enumerate().min_by_key(|(_, reader)| reader.reached)
        else {
            return Ok(session.timeline.drain(session.end_notice.as_deref(), out));
        };
        if self.is_directory {
            session.timeline.release(reader.reached.saturating_sub(JITTER_NANOS), out);
        }
        session.now = reader.reached;
        for _ in 0..RECORDS_AT_A_TIME {
            match reader.next() {
                Some(record) if record.kind == FINISHED_ROUND && !self.is_directory => {
                    session.timeline.end_round(out);
                    break;
                }
                Some(record) => session.take(&record),
                None => {
                    session.end_notice = session.end_notice.take().or(readers.remove(index).end_notice());
                    if readers.is_empty() {
                        session.finish();
                    }
                    return Ok(true);
                }
            }
            if session.timeline.is_full() {
                break;
            }
        }
        reader.reached = session.now;
        session.timeline.relieve(out);
        Ok(true)
    }
}
