//! `pmctop analyze`: tprof's table of samples by address, process, thread and CPU.

use super::Subject;
use crate::model::*;
use crate::query::{Cost, percent};
use std::cmp::Reverse;
use std::io::{self, Write};

#[derive(clap::Args, Clone, Copy, Debug)]
pub struct Grouping {
    /// Do not separate CPUs
    #[arg(short = 'C', long)]
    merge_cpus: bool,
    /// Do not separate threads
    #[arg(short = 'L', long)]
    merge_threads: bool,
    /// Do not separate processes
    #[arg(short = 'P', long)]
    merge_processes: bool,
    /// A row for each function, not for each address
    #[arg(short = 's', long)]
    per_symbol: bool,
    /// Only the samples in the kernel
    #[arg(short = 'k', long)]
    kernel: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Place<'a> {
    address: LinkAddress,
    /// The function's name and start.
    symbol: Option<(&'a Text, LinkAddress)>,
    image: ImageId,
    pid: i32,
    tid: i32,
    cpu: i32,
}

pub fn write(subject: Subject, file: &Text, grouping: Grouping, out: &mut dyn Write) -> io::Result<()> {
    let tables = subject.profile.tables();
    let events: Vec<_> = subject.events().map(|(id, _)| id).collect();
    let mut totals = vec![Cost::default(); events.len()];
    let mut places = HashMap::<Place, Vec<Cost>>::default();
    for (cell, cost) in subject.data().cells() {
        let location = tables.leaf(cell.stack, true);
        let is_wanted = !grouping.kernel || tables.image_at(location).mode == Mode::Kernel;
        let Some(column) = events.binary_search(&cell.event).ok().filter(|_| is_wanted) else { continue };
        let function = tables.function_at(location).map(|function| &tables.functions[function]);
        let unless = |merged: bool, id: i32| if merged { 0 } else { id };
        let place = Place {
            address: function
                .filter(|_| grouping.per_symbol)
                .map_or(tables.address_of(location), |function| function.start),
            symbol: function.and_then(|function| Some((function.name.as_ref()?, function.start))),
            image: tables.locations[location].image,
            pid: unless(grouping.merge_processes, tables.process_of(cell.thread).pid.0),
            tid: unless(grouping.merge_threads, tables.threads[cell.thread].tid.0),
            cpu: unless(grouping.merge_cpus, cell.cpu.0),
        };
        places.entry(place).or_insert_with(|| vec![Cost::default(); events.len()])[column] += cost;
        totals[column] += cost;
    }
    // Samples of different events do not add up, so one event ranks the rows.
    let main = totals.iter().position(|total| total.samples > 0).unwrap_or(0);
    let mut rows: Vec<_> = places.into_iter().map(|(place, costs)| (Reverse(costs), place)).collect();
    rows.sort_unstable();

    let samples: u64 = totals.iter().map(|total| total.samples).sum();
    let titles: String = events.iter().map(|event| format!(" event#{:02}", event.index())).collect();
    writeln!(out, "File: {file}\nNumber of samples: {samples}\n")?;
    writeln!(out, "percentage   nsamples{titles} pid    lwp    cpu  k address          symbol")?;
    let rules = " --------".repeat(events.len());
    writeln!(out, "------------ --------{rules} ------ ------ ---- - ---------------- ------")?;
    for (Reverse(costs), Place { address, symbol, image, pid, tid, cpu }) in rows {
        write!(out, "{:11.6}% {:8}", percent(costs[main].period, totals[main].period), costs[main].samples)?;
        costs.iter().try_for_each(|cost| write!(out, " {:8}", cost.samples))?;
        let kernel = u8::from(tables.images[image].mode == Mode::Kernel);
        write!(out, " {pid:6} {tid:6} {cpu:4} {kernel} {address:016x} ")?;
        match symbol {
            Some((name, start)) if start == address => writeln!(out, "{name}"),
            Some((name, start)) => writeln!(out, "{name}+{:#x}", address.bytes_from(start)),
            None => writeln!(out, "<{address:016x}>"),
        }?;
    }
    Ok(())
}
