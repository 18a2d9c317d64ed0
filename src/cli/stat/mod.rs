//! `pmctop stat`.

mod app;
mod args;
mod control;
mod run;

pub use args::Args;

use super::{destination::Output, queues::Queues, say};
use crate::failure::Result;
use crate::output::TableFormat;
use crate::source::live::Request;
use args::ControlOrder;
use run::{CountingRun, Reporter, Stopper};
use std::sync::Arc;

pub fn run(args: &Args, matches: &clap::ArgMatches) -> Result<u8> {
    let matches = matches.subcommand_matches("stat").unwrap_or(matches);
    args.check(matches)?;
    if matches.value_source("format") == Some(clap::parser::ValueSource::DefaultValue) {
        // Only for its warning of a name that promises another format.
        super::suffix::table_format(None, args.output.as_deref());
    }
    match args.control {
        Some(ControlOrder::Prepare) => control::prepare(args, || request(args, matches, None)),
        Some(ControlOrder::Start) => control::start(),
        Some(ControlOrder::Stop) => control::stop(),
        None => {
            let queues = Queues::new(Arc::new(say));
            queues.deadline.end_after(args.duration());
            queues.take_over_stderr()?;
            queues.finish(
                request(args, matches, Some(&queues)).and_then(|request| count(args, &request, &queues)),
            )
        }
    }
}

fn request(args: &Args, matches: &clap::ArgMatches, queues: Option<&Queues>) -> Result<Request> {
    let mut request = args.request(matches)?;
    if args.dumpoptions {
        let output = if args.format == TableFormat::Text { Output::stdout() } else { Output::stderr() }?;
        output.queued(queues)?.print(|out| out.write_all(args.dump(&request).as_bytes()))?;
    }
    if let Some(name) = &args.app {
        request.targets = app::find(name, args.restart, args.chkms)?;
    }
    Ok(request)
}

fn count(args: &Args, request: &Request, queues: &Queues) -> Result<u8> {
    let mut reporter =
        Reporter::new(args, request, Output::create(args.output.as_deref(), &[])?.queued(Some(queues))?);
    let (stopper, mut runs) = (Stopper::on_signals(&queues.deadline)?, Vec::new());
    loop {
        let run = CountingRun::prepare(args, request)?;
        let finished = run.count(&mut reporter, &stopper, || {})?;
        // A run that was cut short would spoil the mean of the whole ones.
        let is_cut = stopper.ending().is_some();
        if !is_cut || runs.is_empty() {
            runs.push(finished.counts);
        }
        if is_cut || finished.status != 0 || runs.len() as u64 == args.repeat {
            if (runs.len() as u64) < args.repeat {
                say(format_args!("stopped after {} of {} runs", runs.len(), args.repeat));
            }
            reporter.report(&finished.heading, &runs)?;
            return reporter.output.publish().map(|()| finished.status);
        }
    }
}
