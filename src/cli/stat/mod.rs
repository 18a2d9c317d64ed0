//! `pmctop stat`.

mod app;
mod args;
mod control;
mod run;

pub use args::Args;

use super::destination::Output;
use crate::failure::Result;
use crate::output::TableFormat;
use crate::source::live::Request;
use args::ControlOrder;
use run::{CountingRun, Reporter, Stopper};
use std::time::Duration;

pub fn run(args: &Args, matches: &clap::ArgMatches) -> Result<u8> {
    let matches = matches.subcommand_matches("stat").unwrap_or(matches);
    args.check(matches)?;
    let request = || request(args, matches);
    match args.control {
        Some(ControlOrder::Prepare) => control::prepare(args, request),
        Some(ControlOrder::Start) => control::start(),
        Some(ControlOrder::Stop) => control::stop(),
        None => count(args, &request()?),
    }
}

fn request(args: &Args, matches: &clap::ArgMatches) -> Result<Request> {
    let mut request = args.request(matches)?;
    if args.dumpoptions {
        let mut output = if args.format == TableFormat::Text { Output::stdout() } else { Output::stderr() }?;
        output.print(|out| out.write_all(args.dump(&request).as_bytes()))?;
    }
    if let Some(name) = &args.app {
        request.targets = app::find(name, args.restart, Duration::from_millis(args.chkms))?;
    }
    Ok(request)
}

fn count(args: &Args, request: &Request) -> Result<u8> {
    let mut reporter = Reporter::new(args, Output::create(args.output.as_deref(), &[])?);
    let (stopper, mut runs) = (Stopper::on_signals()?, Vec::new());
    loop {
        let run = CountingRun::prepare(args, request)?;
        if args.interval().is_some() {
            reporter.output.publish()?;
        }
        let finished = run.count(&mut reporter, &stopper, || {})?;
        // A run that was cut short would spoil the mean of the whole ones.
        let is_cut = stopper.ending().is_some();
        if !is_cut || runs.is_empty() {
            runs.push(finished.counts);
        }
        if is_cut || finished.status != 0 || runs.len() as u64 == args.repeat {
            if (runs.len() as u64) < args.repeat {
                super::say(format_args!("stopped after {} of {} runs", runs.len(), args.repeat));
            }
            reporter.report(&finished.heading, &runs)?;
            return reporter.output.publish().map(|()| finished.status);
        }
    }
}
