//! pmcstat's text dump: a line for each record, with run-time addresses and no names.

use super::quoted;
use crate::model::*;
use std::io::{self, Write};

/// Our log's version, as hwpmc packs its own.
const VERSION: u32 = 0x0100_0000;
const ANY_CPU: u32 = 0xfff;
const HAS_CALL_CHAINS: u32 = 0x80;

#[derive(Default)]
pub struct Dump {
    catalog: Catalog,
    /// Each segment repeats the host and the events, which are printed once.
    printed: Vec<Meta>,
    placements: HashMap<(Lifetime, ImageId), Vec<Placement>>,
}

/// The CPU above the event's number, as in hwpmc.
fn pmc_id(id: EventId, event: &Event, cpu: Cpu) -> String {
    let cpu = cpu.known().filter(|_| event.system_wide).map_or(ANY_CPU, |cpu| cpu as u32);
    format!("{:#x}", u64::from(cpu) << 20 | id.index() as u64)
}

fn line(out: &mut dyn Write, keyword: &str, fields: std::fmt::Arguments) -> io::Result<()> {
    writeln!(out, "{keyword:9} {fields}")
}

impl Dump {
    pub fn write(&mut self, record: &Record, out: &mut dyn Write) -> io::Result<()> {
        match record {
            Record::Restart => self.placements.clear(),
            Record::Meta(meta @ (Meta::Host(_) | Meta::Event(..))) if !self.printed.contains(meta) => {
                self.printed.push(meta.clone());
                write_meta(meta, out)?;
            }
            _ => {}
        }
        match self.catalog.absorb_briefly(record.clone()) {
            Some(Fact::Sample(sample)) => self.write_sample(&sample, out),
            Some(Fact::Count(count)) => self.write_count(&count, out),
            Some(Fact::Change(change)) => write_change(&change, out),
            Some(Fact::Loss(Loss { event, cpu, kind, .. })) => match kind {
                LossKind::Lost(samples) => {
                    line(out, "drop", format_args!("{} {samples}", self.id(event, cpu)))
                }
                LossKind::Throttled(nanos) => {
                    line(out, "throttle", format_args!("{} {nanos}", self.id(event, cpu)))
                }
            },
            Some(Fact::Placement(placement)) => {
                self.placements.entry((placement.lifetime, placement.image)).or_default().push(*placement);
                Ok(())
            }
            Some(Fact::Progress(_) | Fact::Began(_)) | None => Ok(()),
        }
    }

    fn id(&self, event: EventId, cpu: Cpu) -> String {
        pmc_id(event, self.catalog.about.event(event), cpu)
    }

    fn run_time_address(&self, lifetime: Lifetime, id: LocationId) -> Address {
        let tables = &self.catalog.tables;
        let location = tables.locations[id];
        let owner = if tables.image_at(id).mode == Mode::Kernel { Lifetime::NONE } else { lifetime };
        let mut placements = self.placements.get(&(owner, location.image)).into_iter().flatten().rev();
        let holder = placements.find(|placed| {
            location.site().instruction().is_within(placed.offset, placed.end.bytes_from(placed.start))
        });
        holder.map_or_else(
            || Address(tables.address_of(id).0),
            |placed| placed.start.plus(location.offset.bytes_from(placed.offset)),
        )
    }

    fn write_sample(&self, sample: &Sample, out: &mut dyn Write) -> io::Result<()> {
        let tables = &self.catalog.tables;
        let process = tables.process_of(sample.thread);
        let (markers, frames): (Vec<_>, Vec<_>) =
            tables.shown(sample.stack, true).partition(|&id| tables.image_at(id).kind == ImageKind::Marker);
        let mode =
            if tables.image_at(tables.stacks[sample.stack].location).mode == Mode::User { 'u' } else { 's' };
        line(
            out,
            "callchain",
            format_args!(
                "{} {} {} {} {mode}",
                process.pid,
                self.id(sample.event, sample.cpu),
                sample.cpu,
                frames.len()
            ),
        )?;
        frames.iter().try_for_each(|&id| {
            line(out, "...", format_args!("{:#x}", self.run_time_address(process.lifetime, id)))
        })?;
        markers.iter().try_for_each(|_| writeln!(out, "cut"))
    }

    fn write_count(&self, count: &Count, out: &mut dyn Write) -> io::Result<()> {
        let (id, value) = (self.id(count.event, count.cpu), count.reading.value);
        match (count.occasion, count.thread.map(|thread| self.catalog.tables.process_of(thread).pid)) {
            (Occasion::Exit, Some(pid)) => line(out, "exitval", format_args!("{id} {pid} {value}")),
            (Occasion::TimeSlice, Some(pid)) => line(out, "cswval", format_args!("{id} {pid} {value}")),
            (_, None) => line(
                out,
                "count",
                format_args!("{id} {value} {} {}", count.reading.enabled, count.reading.running),
            ),
            (Occasion::Interval, Some(pid)) => line(out, "thr-count", format_args!("{id} {pid} {value}")),
        }
    }
}

fn write_meta(meta: &Meta, out: &mut dyn Write) -> io::Result<()> {
    match meta {
        Meta::Host(host) => line(out, "initlog", format_args!("{VERSION:#x} {}", quoted(&host.architecture))),
        Meta::Event(id, event) => {
            let cpus =
                if event.system_wide && !event.cpus.is_empty() { &event.cpus[..] } else { &[Cpu::UNKNOWN] };
            let flags = if event.is_sampled() { HAS_CALL_CHAINS } else { 0 };
            cpus.iter().try_for_each(|&cpu| {
                line(
                    out,
                    "allocate",
                    format_args!("{} {} {flags:#x}", pmc_id(*id, event, cpu), quoted(&event.name)),
                )
            })
        }
        Meta::Notice(_) => Ok(()),
    }
}

fn write_change(&Change { pid, ref kind, .. }: &Change, out: &mut dyn Write) -> io::Result<()> {
    match kind {
        ChangeKind::Found { name } => line(out, "create", format_args!("{pid} 0 {}", quoted(name))),
        ChangeKind::Forked { parent } => line(out, "fork", format_args!("{parent} {pid}")),
        ChangeKind::Executed { name, .. } => {
            line(out, "exec", format_args!("0xffffffff {pid} 0x0 0x0 {}", quoted(name)))
        }
        ChangeKind::Exited => line(out, "exit", format_args!("{pid}")),
        ChangeKind::ThreadStarted { tid, name } => {
            line(out, "thr-create", format_args!("{tid} {pid} 0 {}", quoted(name)))
        }
        ChangeKind::ThreadRenamed { tid, name } => {
            line(out, "thr-name", format_args!("{tid} {pid} {}", quoted(name)))
        }
        ChangeKind::ThreadExited { tid } => line(out, "thr-exit", format_args!("{tid}")),
        ChangeKind::Mapped { start, path, .. } => {
            line(out, "map-in", format_args!("{pid} {start:#x} {}", quoted(path)))
        }
        ChangeKind::Unmapped { start, end } => {
            line(out, "map-out", format_args!("{pid} {start:#x} {end:#x}"))
        }
        ChangeKind::Marked { value } => line(out, "userdata", format_args!("{value:#x}")),
    }
}
