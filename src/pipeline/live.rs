//! Assembles a live run, for every command that measures: open the events, start them, release
//! the command, and resolve what comes.

use super::{Control, DwarfBudget, Opener, Resolving};
use crate::failure::Result;
use crate::resolve::{LiveHost, Resolver};
use crate::source::live::{CounterSet, Held, Live, Prepared, Request, Running};
use crossbeam_channel::{Receiver, Sender};
use std::time::Instant;

/// Events that are open, and the command that waits for them.
pub struct OpenRun {
    prepared: Prepared,
    command: Option<Held>,
    request: Request,
}

/// The events run, and the command still waits.
pub struct StartedRun {
    source: Live,
    command: Option<Held>,
    stop: Sender<()>,
    dwarf_budget: DwarfBudget,
    request: Request,
}

pub struct LiveRun {
    pub opener: Opener,
    pub command: Option<Running>,
    /// Time zero of the records.
    pub started: Instant,
}

impl OpenRun {
    pub fn open(request: &Request, command: Option<Held>) -> Result<Self> {
        let (pid, launched) = command.as_ref().map(|held| (held.pid, held.target.clone())).unzip();
        let request = Request { command: pid, launched: launched.unwrap_or_default(), ..request.clone() };
        Ok(Self { prepared: Prepared::open(&request)?, command, request })
    }

    pub fn counters(&self) -> CounterSet {
        self.prepared.counters()
    }

    /// A message on the channel ends the run, and the command's exit sends one.
    pub fn start(self, (stop, stopped): (Sender<()>, Receiver<()>)) -> Result<StartedRun> {
        Ok(StartedRun {
            source: self.prepared.start(stopped)?,
            command: self.command,
            stop,
            dwarf_budget: DwarfBudget::USUAL,
            request: self.request,
        })
    }
}

impl StartedRun {
    pub fn within(self, dwarf_budget: DwarfBudget) -> Self {
        Self { dwarf_budget, ..self }
    }

    pub fn release(self, with_lines: bool, controls: Receiver<Control>) -> Result<LiveRun> {
        let Self { source, command, stop, dwarf_budget, request } = self;
        let started = source.started();
        let host = LiveHost::new(started).with_command(command.as_ref().map(|held| held.pid));
        let command = command.map(|held| held.release(move || _ = stop.send(()))).transpose()?;
        let opener: Opener = Box::new(move || {
            let mut resolver = Resolver::new(Box::new(host), with_lines);
            resolver.inspect_processes(request.reads_cmdlines);
            resolver.keep_to(request.cgroups);
            if !request.idle {
                resolver.leave_out_idle();
            }
            if request.reads_runtimes {
                resolver.read_runtimes(source.captures());
            }
            Ok(Box::new(Resolving::within(dwarf_budget, Box::new(source), resolver, controls)?))
        });
        Ok(LiveRun { opener, command, started })
    }
}
