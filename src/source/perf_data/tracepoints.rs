//! The names of tracepoints, which an event's attributes give only as a number.

use super::session::Session;
use crate::model::{HashSet, Mapping};
use crate::pmc::Sysfs;
use crate::source::bytes::Bytes;
use std::fs;

const MAGIC: &[u8] = b"\x17\x08Dtracing";

fn string<'a>(bytes: &mut Bytes<'a>) -> Option<&'a [u8]> {
    let string = bytes.string();
    bytes.take(string.len() as u64 + 1).map(|_| string)
}

fn file<'a>(bytes: &mut Bytes<'a>) -> Option<&'a [u8]> {
    let size = bytes.u64()?;
    bytes.take(size)
}

/// Reads perf's tracing data, which hold a copy of each tracepoint's `format` file.
pub fn name_from_formats(data: &[u8], session: &mut Session) -> Option<()> {
    let bytes = &mut Bytes(data.strip_prefix(MAGIC)?);
    // The version, then the byte order and the sizes of a long and of a page.
    string(bytes).and_then(|_| bytes.take(6))?;
    // The layouts of a page and of an event.
    for _ in 0..2 {
        string(bytes).and_then(|_| file(bytes))?;
    }
    let mut wanted = session.events.nameless_tracepoints();
    let mut read_system = |system: &[u8], bytes: &mut Bytes| {
        for _ in 0..bytes.u32()? {
            let mut lines = file(bytes)?.split(|&byte| byte == b'\n');
            let (name, id) = (lines.next()?.strip_prefix(b"name: ")?, lines.next()?.strip_prefix(b"ID: ")?);
            if let Some(id) = wanted.take(&str::from_utf8(id).ok()?.parse().ok()?) {
                session.events.name_tracepoint(id, &[system, b":", name].concat(), &mut session.timeline);
            }
        }
        Some(())
    };
    read_system(b"ftrace", bytes)?;
    (0..bytes.u32()?).try_for_each(|_| read_system(string(bytes)?, bytes))
}

/// A killed perf leaves no formats. If the recorded kernel is the running one, that has them. perf names
/// the kernel's mapping after a symbol, whose address it gives as the offset.
pub fn name_from_running_kernel(symbol: &[u8], kernel: &Mapping, session: &mut Session) -> Option<()> {
    let mut wanted = Some(session.events.nameless_tracepoints()).filter(|wanted| !wanted.is_empty())?;
    let sysfs = Sysfs::system();
    let (names, symbols) = (sysfs.tracepoints().ok()?, fs::read_to_string("/proc/kallsyms").ok()?);
    let is_at = |name: &str, at: u64| {
        let (start, end) = (format!("{at:016x} "), format!(" {name}"));
        at != 0 && symbols.lines().any(|line| line.starts_with(&start) && line.ends_with(&end))
    };
    // Another build is all but sure to differ in size.
    let ends_alike = is_at("_etext", kernel.end.0) || is_at("_edata", kernel.end.0);
    (ends_alike && is_at(str::from_utf8(symbol).ok()?, kernel.offset.0)).then_some(())?;
    // The number of a probe, or of a module's tracepoint, may since have gone to another.
    let built_in: HashSet<_> = symbols
        .lines()
        .filter(|line| !line.ends_with(']'))
        .filter_map(|line| Some(line.split_once(" __traceiter_")?.1))
        .collect();
    for name in names {
        let (system, event) = name.split_once(':')?;
        if !wanted.is_empty()
            && (system == "syscalls" || built_in.contains(event))
            && let Ok(Some((_, id))) = sysfs.tracepoint(system, event)
            && wanted.remove(&id)
        {
            session.events.name_tracepoint(id, name.as_bytes(), &mut session.timeline);
        }
    }
    Some(())
}
