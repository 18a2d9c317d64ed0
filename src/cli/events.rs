//! The events of pmcstat's command line, where a flag applies to those that follow it.

use super::flags::Flags;
use crate::failure::{Result, Status};
use crate::pmc::{self, Sysfs};
use crate::source::live::{Counted, EventRequest, Stacks};
use clap::ArgMatches;

pub const MAX_EVENTS: usize = 256;

/// An event flag, and its place on the command line.
#[derive(Clone, Copy)]
struct Named<'a> {
    at: usize,
    text: &'a str,
    system_wide: bool,
    is_counted: bool,
}

struct Line<'a> {
    matches: &'a ArgMatches,
    events: Vec<Named<'a>>,
}

impl Line<'_> {
    /// The uses of a flag that bear on an event: those before it; or all, if the last one is
    /// followed by no event that it `concerns`.
    fn uses<'v, T>(
        &self,
        id: &str,
        values: &'v [T],
        event: Named,
        concerns: impl Fn(&Named) -> bool,
    ) -> &'v [T] {
        let places: Vec<_> = self.matches.indices_of(id).into_iter().flatten().collect();
        let is_followed = self.events.iter().any(|other| concerns(other) && Some(&other.at) > places.last());
        match concerns(&event) {
            true if is_followed => &values[..places.partition_point(|&place| place < event.at)],
            true => values,
            false => &[],
        }
    }

    fn is_on(&self, id: &str, toggles: &[bool], event: Named, concerns: impl Fn(&Named) -> bool) -> bool {
        self.uses(id, toggles, event, concerns).len() % 2 == 1
    }
}

pub fn requested(flags: &Flags, matches: &ArgMatches, sysfs: &Sysfs) -> Result<Vec<EventRequest>> {
    let kinds = [
        ("sample_system", &flags.sample_system, true, false),
        ("sample_process", &flags.sample_process, false, false),
        ("count_system", &flags.count_system, true, true),
        ("count_process", &flags.count_process, false, true),
    ];
    let mut events = Vec::new();
    for (id, texts, system_wide, is_counted) in kinds {
        events.extend(matches.indices_of(id).into_iter().flatten().zip(texts).map(|(at, text)| Named {
            at,
            text,
            system_wide,
            is_counted,
        }));
    }
    events.sort_by_key(|event| event.at);
    // Samples are picked from those of the whole machine. Counts cannot be, so counters follow the members.
    let is_by_cgroup = !flags.selection.cgroups().is_empty();
    if is_by_cgroup {
        events.iter_mut().for_each(|event| event.system_wide = !event.is_counted);
    }
    let has_targets = !is_by_cgroup && (!flags.command.is_empty() || !flags.target.is_empty());
    let is_default = events.is_empty();
    if is_default {
        events.push(Named { at: usize::MAX, text: "cycles", system_wide: !has_targets, is_counted: false });
    }
    check_targets(&events, flags)?;
    let has_system_events = events.iter().any(|event| event.system_wide);
    let line = Line { matches, events };
    let mut requests = Vec::new();
    for &event in &line.events {
        let cpus = line
            .uses("cpus", &flags.cpus, event, |event| event.system_wide || !has_system_events)
            .last()
            .and_then(|cpus| cpus.0.clone());
        let period = line.uses("period", &flags.period, event, |event| !event.is_counted).last().copied();
        let descendants = is_default
            || is_by_cgroup
            || line.is_on("descendants", &flags.descendants, event, |event| !event.system_wide);
        let stacks = if line.is_on("no_stacks", &flags.no_stacks, event, |event| !event.is_counted) {
            Stacks::None
        } else {
            flags.stacks
        };
        let is_on = |id, toggles| line.is_on(id, toggles, event, |event| event.is_counted);
        let counted = event.is_counted.then(|| Counted {
            cumulative: is_on("cumulative", &flags.cumulative),
            at_exit: is_on("exit_counts", &flags.exit_counts),
            time_slices: is_on("slice_counts", &flags.slice_counts),
            group: None,
        });
        let request = |spec| EventRequest {
            spec,
            system_wide: event.system_wide,
            cpus: cpus.clone(),
            descendants,
            period,
            stacks,
            counted,
        };
        requests.extend(pmc::parse_list(event.text, sysfs)?.into_iter().map(request));
        if requests.len() > MAX_EVENTS {
            return Err(Status::Usage.because(format!("at most {MAX_EVENTS} events can be measured at once")));
        }
    }
    if flags.wall {
        requests.insert(0, wall_clock(&requests[0], flags));
    }
    Ok(requests)
}

/// What `--wall` adds, on the targets of the first event.
fn wall_clock(first: &EventRequest, flags: &Flags) -> EventRequest {
    let stacks = if first.counted.is_some() { flags.stacks } else { first.stacks };
    let system_wide = first.system_wide || !flags.selection.cgroups().is_empty();
    EventRequest {
        spec: pmc::Spec::wall_clock(),
        system_wide,
        period: None,
        counted: None,
        stacks,
        ..first.clone()
    }
}

fn check_targets(events: &[Named], flags: &Flags) -> Result<()> {
    let is_by_cgroup = !flags.selection.cgroups().is_empty();
    let problem = match (events.iter().any(|event| !event.system_wide), flags.target.is_empty()) {
        (_, false) if is_by_cgroup => "--cgroup and --container choose the targets, so they take no -t",
        (true, _) if is_by_cgroup && !flags.command.is_empty() => {
            "a command would be counted with the cgroup: use -l to set the length of the run"
        }
        (true, true) if flags.command.is_empty() && !is_by_cgroup => {
            "-P and -p need a command or -t; for the whole machine, use -S or -s"
        }
        (false, false) => "-S and -s measure the whole machine; for the -t targets, use -P or -p",
        _ => return Ok(()),
    };
    Err(Status::Usage.because(problem))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::Cli;
    use clap::{CommandFactory, FromArgMatches};

    fn parse(line: &str) -> Vec<String> {
        let matches = Cli::command().get_matches_from(["pmctop"].into_iter().chain(line.split_whitespace()));
        let flags = Cli::from_arg_matches(&matches).unwrap().flags;
        let describe = |event: EventRequest| {
            let marks = [
                event.system_wide.then(|| "system".to_owned()),
                (event.descendants && !event.system_wide).then(|| "-d".to_owned()),
                event.period.map(|period| format!("-n{period}")),
                event.cpus.map(|cpus| format!("-c{}", crate::model::Cpu::list(&cpus))),
                (event.stacks == Stacks::None).then(|| "-N".to_owned()),
                event.counted.map(|counted| {
                    let toggles =
                        [(counted.cumulative, 'C'), (counted.at_exit, 'E'), (counted.time_slices, 'W')];
                    format!("counted{}", String::from_iter(toggles.iter().filter(|on| on.0).map(|on| on.1)))
                }),
            ];
            [event.spec.name()].into_iter().chain(marks.into_iter().flatten()).collect::<Vec<_>>().join(" ")
        };
        requested(&flags, &matches, &Sysfs::at("/nonexistent")).unwrap().into_iter().map(describe).collect()
    }

    #[test]
    fn a_flag_applies_to_the_events_after_it() {
        assert_eq!(
            parse("-S cycles -n 100 -N -c 1 -S faults -N -d -P cs -c * -S branches ls -n 7"),
            [
                "cycles system",
                "page-faults system -n100 -c1 -N",
                "context-switches -d -n100",
                "branches system -n100"
            ]
        );
    }

    #[test]
    fn a_flag_that_no_event_follows_applies_to_all() {
        assert_eq!(parse("-P cycles -S faults -n 0x10 -d ls"), ["cycles -d -n16", "page-faults system -n16"]);
        assert_eq!(parse("-P cycles -d -S faults ls"), ["cycles -d", "page-faults system"]);
    }

    #[test]
    fn counting_toggles_concern_only_counted_events() {
        assert_eq!(
            parse("-n 9 -p faults -C -E -s cs -C -p cycles -W -P cycles ls"),
            ["page-faults countedW", "context-switches system countedCEW", "cycles countedEW", "cycles -n9"]
        );
    }

    #[test]
    fn wall_comes_first_on_the_targets_of_the_first_event() {
        assert_eq!(parse("--wall ls"), ["wall-clock -d", "cycles -d"]);
        assert_eq!(parse("-n 9 -S faults --wall"), ["wall-clock system", "page-faults system -n9"]);
    }

    #[test]
    fn without_an_event_cycles_are_sampled_with_descendants() {
        assert_eq!(parse("-c 0"), ["cycles system -c0"]);
        assert_eq!(parse("-- make -S x"), ["cycles -d"]);
        assert_eq!(parse("-T report"), ["cycles -d"]);
    }
}
