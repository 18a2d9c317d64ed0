//! What was recorded, in words, for the formats that have a title.

use super::Subject;
use crate::model::{HashMap, Target};
use crate::query::Cost;

const NAMED: usize = 3;

/// The names of the sampled processes, the busiest first.
fn process_names(subject: Subject<'_>) -> Vec<&str> {
    let (tables, mut costs) = (subject.profile.tables(), HashMap::<&str, Cost>::default());
    for (cell, cost) in subject.main_event().into_iter().flat_map(|(event, _)| subject.cells(event)) {
        *costs.entry(&tables.process_of(cell.thread).name).or_default() += cost;
    }
    let mut ranked = Vec::from_iter(costs);
    ranked.sort_by_key(|&(name, cost)| (std::cmp::Reverse(cost), name));
    ranked.into_iter().map(|(name, _)| name).collect()
}

fn first_few(names: &[&str]) -> String {
    match names.split_at_checked(NAMED) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// Whether the samples are of the launched command. Often it only times the run, as in `perf record -p 7 sleep 5`.
fn is_of_command(subject: Subject, names: &[&str]) -> bool {
    let host = &subject.about().host;
    let program = host.target.program.rsplit('/').next().unwrap_or_default();
    if program.is_empty() || subject.main_event().is_some_and(|(_, event)| event.system_wide) {
        return false;
    }
    // Until its exec, perf's child has perf's name.
    host.recorder.starts_with("pmctop")
        || names.iter().all(|name| program.starts_with(name) || matches!(*name, "perf" | "perf-exec"))
}

/// Empty if there are no samples and nothing was named. Arguments can hold secrets.
pub fn describe(subject: Subject, with_arguments: bool) -> String {
    let Target { program, arguments, attached } = &subject.about().host.target;
    let arguments = if with_arguments { &**arguments } else { "" };
    let (command, names) = (format!("{program} {arguments}").trim().to_owned(), process_names(subject));
    let processes = if subject.filter.is_by_task() {
        first_few(&names)
    } else if !attached.is_empty() || is_of_command(subject, &names) {
        attached.to_string()
    } else {
        // "The whole machine" would be untrue of a user who may sample only their own processes.
        first_few(&names)
    };
    if processes.is_empty() || command.is_empty() {
        processes + &command
    } else {
        format!("{processes} during {command}")
    }
}
