//! What perf, simpleperf and hiperf say about a recording: after its records, or in a pipe before.

use super::{command_line, record_reader::FileRecord, session::Session, tracepoints};
use crate::model::*;
use crate::source::{bytes::Bytes, timeline::MAX_CPUS};

const TRACING_DATA: u64 = 1;
const BUILD_IDS: u64 = 2;
const HOST_NAME: u64 = 3;
const RELEASE: u64 = 4;
const VERSION: u64 = 5;
const ARCHITECTURE: u64 = 6;
const CPU_COUNT: u64 = 7;
const COMMAND_LINE: u64 = 11;
const EVENT_NAMES: u64 = 12;
pub const DIRECTORY: u64 = 24;
const CPU_PMU_CAPS: u64 = 28;
const CLOCK: u64 = 29;
const PMU_CAPS: u64 = 31;
const SIMPLEPERF_FACTS: u64 = 129;
const HIPERF_TIME: u64 = 194;

pub fn is_wanted(feature: u64) -> bool {
    matches!(
        feature,
        TRACING_DATA
            ..=CPU_COUNT
                | COMMAND_LINE
                | EVENT_NAMES
                | CPU_PMU_CAPS
                | CLOCK
                | PMU_CAPS
                | SIMPLEPERF_FACTS
                | HIPERF_TIME
    )
}

fn string<'a>(bytes: &mut Bytes<'a>) -> Option<&'a [u8]> {
    let size = bytes.u32()?;
    Some(Bytes(bytes.take(size.into())?).string())
}

/// What one PMU can do, as names and values.
fn capabilities(bytes: &mut Bytes, session: &mut Session) -> Option<()> {
    for _ in 0..bytes.u32()? {
        if let (b"branches", depth) = (string(bytes)?, string(bytes)?) {
            session.events.set_lbr_depth(str::from_utf8(depth).ok()?.parse().ok()?);
        }
    }
    Some(())
}

/// `None` if the feature is malformed. Some writers leave one empty.
pub fn take(feature: u64, mut data: &[u8], session: &mut Session) -> Option<()> {
    let (bytes, host) = (&mut Bytes(data), &mut session.timeline.host);
    match feature {
        _ if data.is_empty() => {}
        TRACING_DATA => _ = tracepoints::name_from_formats(data, session),
        BUILD_IDS => {
            while !data.is_empty() {
                session.build_id(&FileRecord::split(&mut data)?)?;
            }
        }
        HOST_NAME => host.name = Text::new(string(bytes)?),
        RELEASE => host.release = Text::new(string(bytes)?),
        VERSION => host.recorder = format!("perf {}", Text::new(string(bytes)?)).trim_end().into(),
        ARCHITECTURE => {
            host.architecture = Text::new(string(bytes)?);
            session.events.set_architecture(&host.architecture);
        }
        CPU_COUNT => {
            // With some offline, the file does not say which.
            let (present, online) = (bytes.i32()?, bytes.i32()?);
            if present == online {
                host.cpus = (0..online.min(MAX_CPUS)).map(Cpu).collect();
            }
        }
        COMMAND_LINE => {
            let words = Vec::from_iter((0..bytes.u32()?).map_while(|_| string(bytes)));
            let (options, workload) = command_line::split(&words);
            host.target = Target::launched(workload.iter().copied());
            if options.iter().any(|word| matches!(*word, b"-a" | b"--all-cpus")) {
                session.events.set_system_wide(&mut session.timeline);
            }
        }
        EVENT_NAMES => {
            let (count, attr_bytes) = (bytes.u32()?, bytes.u32()?);
            for index in 0..count as usize {
                let (_attr, ids, name) = (bytes.take(attr_bytes.into())?, bytes.u32()?, string(bytes)?);
                let index =
                    bytes.words(ids.into())?.find_map(|id| session.events.index_of(id)).unwrap_or(index);
                session.events.name(index, name, &mut session.timeline);
            }
        }
        CPU_PMU_CAPS => _ = capabilities(bytes, session),
        PMU_CAPS => {
            // Each PMU's name follows its list.
            let mut pmus = 0..bytes.u32()?;
            pmus.try_for_each(|_| capabilities(bytes, session).and_then(|_| string(bytes)).map(drop));
        }
        CLOCK => {
            let (_version_and_clock, wall, then) = (bytes.u64()?, bytes.u64()?, bytes.u64()?);
            session.timeline.clock = Some((then, wall));
        }
        SIMPLEPERF_FACTS => {
            host.recorder = "simpleperf".into();
            // Keys and values take turns. An event is a line: its name, type and config.
            let mut strings = data.split(|&byte| byte == 0).skip_while(|key| *key != b"event_type_info");
            for (index, line) in strings.nth(1).unwrap_or_default().split(|&byte| byte == b'\n').enumerate() {
                session.events.name(index, line.split(|&byte| byte == b',').next()?, &mut session.timeline);
            }
        }
        HIPERF_TIME => host.recorder = "hiperf".into(),
        _ => {}
    }
    Some(())
}
