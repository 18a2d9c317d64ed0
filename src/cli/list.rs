//! `pmctop list`: the events of this machine. Each generic one is opened to see whether it works.

use super::{destination::Output, say};
use crate::failure::Result;
use crate::model::Cpu;
use crate::pmc::{self, Access, Modes, Reach, Spec, Sysfs};
use crate::source::live::probe;

#[derive(clap::Args, Default)]
pub struct Args {
    /// Only events with this in their name; tracepoints are then listed one by one
    pub text: Option<String>,
    /// Also the generic events that this machine lacks, and every tracepoint
    #[arg(short, long)]
    pub all: bool,
}

pub struct Listed {
    pub name: String,
    pub kind: String,
    pub description: String,
}

/// Whether the machine has the event; `None` if we may not even ask.
pub fn is_present(spec: &Spec, cpus: &[Cpu]) -> Option<bool> {
    let Some(&cpu) = cpus.iter().find(|&&cpu| spec.exists_on(cpu)) else { return Some(false) };
    match probe(&Spec { modes: Modes::User, ..spec.clone() }, Reach::Own, cpu) {
        Err(error) if pmc::is_denied(&error) => None,
        outcome => Some(outcome.is_ok()),
    }
}

pub fn events(args: &Args) -> Vec<Listed> {
    let sysfs = Sysfs::system();
    let (cpus, access) = (sysfs.online_cpus().unwrap_or_default(), Access::here());
    let text = args.text.as_deref().unwrap_or_default().trim().to_lowercase();
    let is_wanted = |name: &str| name.to_lowercase().contains(&text);
    let mut listed = Vec::new();
    for event in pmc::generic_events() {
        let aliases = pmc::aliases_of(&event.name);
        let Some(spec) = pmc::parse_list(&event.name, &sysfs).ok().and_then(|mut specs| specs.pop()) else {
            continue;
        };
        if !is_wanted(&event.name) && !aliases.iter().any(|alias| is_wanted(alias)) {
            continue;
        }
        let kind = match is_present(&spec, &cpus).unwrap_or(access.has_pmu || spec.is_software()) {
            true if spec.is_software() => "software",
            true => "hardware",
            false if args.all => "unavailable",
            false => continue,
        };
        let also = if aliases.is_empty() { String::new() } else { format!(" (also {})", aliases.join(", ")) };
        listed.push(Listed {
            name: event.name,
            kind: kind.to_owned(),
            description: event.description + &also,
        });
    }
    for (name, description) in pmc::WAITING_EVENTS.into_iter().filter(|(name, _)| is_wanted(name)) {
        listed.push(Listed {
            name: name.to_owned(),
            kind: "waiting".to_owned(),
            description: description.to_owned(),
        });
    }
    for pmu in sysfs.pmus() {
        let named = pmu
            .events()
            .into_iter()
            .map(|event| (format!("{}/{event}/", pmu.name), pmu.event(&event).unwrap_or_default()));
        listed.extend(named.filter(|(name, _)| is_wanted(name)).map(|(name, terms)| Listed {
            name,
            kind: "PMU".to_owned(),
            description: terms,
        }));
    }
    let tracepoints = sysfs
        .tracepoints()
        .unwrap_or_default()
        .into_iter()
        .filter(|name| (args.all || !text.is_empty()) && is_wanted(name));
    listed.extend(tracepoints.map(|name| Listed {
        name,
        kind: "tracepoint".to_owned(),
        description: String::new(),
    }));
    listed
}

pub fn run(args: &Args) -> Result<()> {
    let listed = events(args);
    let width = listed.iter().map(|event| event.name.len()).max().unwrap_or(0).min(40);
    Output::stdout()?.write_whole(|out| {
        listed.iter().try_for_each(|Listed { name, kind, description }| {
            writeln!(out, "{}", format!("{name:width$}  {kind:11}  {description}").trim_end())
        })
    })?;
    if listed.is_empty() {
        say("no event of this machine has that in its name");
    }
    if !Access::here().has_pmu {
        say("this machine has no hardware PMU: sampling cycles or instructions falls back to cpu-clock");
    }
    if let (None, false, Ok(tracepoints)) = (&args.text, args.all, Sysfs::system().tracepoints()) {
        say(format_args!(
            "there are also {} tracepoints: try 'pmctop list sched:' or --all",
            tracepoints.len()
        ));
    }
    Ok(())
}
