//! `pmctop list`: the events of this machine. Each generic one is opened to see whether it works.

use super::{destination::Output, say};
use crate::failure::{Result, Status};
use crate::model::Cpu;
use crate::pmc::vendor::{self, CpuId, VendorEvent};
use crate::pmc::{self, Access, Modes, Reach, Spec, Sysfs};
use crate::source::live::probe;

#[derive(clap::Args, Default)]
pub struct Args {
    /// Only events with this in their name; tracepoints are then listed one by one
    pub text: Option<String>,
    /// Also the generic events that this machine lacks, and every tracepoint
    #[arg(short, long)]
    pub all: bool,
    /// The vendor's events of another CPU, such as GenuineIntel-6-55-4, or Arm's MIDR as 0x410fd0c0
    #[arg(long, value_name = "ID", value_parser = CpuId::parse)]
    pub cpuid: Option<CpuId>,
    /// Only the names, as completions need them
    #[arg(long)]
    pub names: bool,
}

pub struct Listed {
    pub name: String,
    pub kind: String,
    pub description: String,
}

/// Whether the machine has the event; `None` if we may not even ask.
pub fn is_present(spec: &Spec, cpus: &[Cpu]) -> Option<bool> {
    match (Spec { modes: Modes::User, ..spec.clone() })
        .negotiate(cpus, cpus, |spec, cpu| probe(spec, Reach::Own, cpu))
    {
        Err(error) if pmc::is_denied(&error) => None,
        outcome => Some(outcome.is_ok()),
    }
}

fn of_vendor(VendorEvent { name, terms, can_be_precise, pmu }: VendorEvent) -> Listed {
    let notes = Vec::from_iter(pmu.as_deref().into_iter().chain(can_be_precise.then_some("precise")));
    let description = if notes.is_empty() { terms } else { format!("{terms} ({})", notes.join(", ")) };
    Listed { name, kind: "vendor".to_owned(), description }
}

pub fn events(args: &Args) -> Result<Vec<Listed>> {
    let typed = args.text.as_deref().unwrap_or_default();
    let text = pmc::fold(pmc::of_hiperf(typed).as_deref().unwrap_or(typed));
    let is_wanted = |name: &str| pmc::fold(name).contains(&text);
    if let Some(id) = &args.cpuid {
        id.model()
            .ok_or_else(|| Status::Unavailable.because(format!("pmctop has no table of events for {id}")))?;
        return Ok(id.events().into_iter().filter(|event| is_wanted(&event.name)).map(of_vendor).collect());
    }
    let sysfs = Sysfs::system();
    let (cpus, access) = (sysfs.online_cpus().unwrap_or_default(), Access::here());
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
    let cores = sysfs.core_pmus();
    for pmu in &cores {
        let on_its_core = |event| VendorEvent { pmu: (cores.len() > 1).then(|| pmu.name.clone()), ..event };
        let events = vendor::events_of(pmu, &sysfs)?.into_iter().filter(|event| is_wanted(&event.name));
        listed.extend(events.map(on_its_core).map(of_vendor));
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
    Ok(listed)
}

pub fn run(args: &Args) -> Result<()> {
    let listed = events(args)?;
    if args.names {
        let names = indexmap::IndexSet::<_>::from_iter(listed.iter().map(|event| &event.name));
        return Output::stdout()?
            .write_whole(|out| names.iter().try_for_each(|name| writeln!(out, "{name}")));
    }
    let width = listed.iter().map(|event| event.name.len()).max().unwrap_or(0).min(40);
    Output::stdout()?.write_whole(|out| {
        listed.iter().try_for_each(|Listed { name, kind, description }| {
            writeln!(out, "{}", format!("{name:width$}  {kind:11}  {description}").trim_end())
        })
    })?;
    if listed.is_empty() {
        say(format_args!(
            "no event of {} has that in its name",
            if args.cpuid.is_some() { "that CPU" } else { "this machine" }
        ));
    }
    if args.cpuid.is_some() {
        return Ok(());
    } else if !Access::here().has_pmu {
        say("this machine has no hardware PMU: sampling cycles or instructions falls back to cpu-clock");
    } else if let Some(absence) = vendor::absence(&Sysfs::system()) {
        say(absence);
    }
    if let (None, false, Ok(tracepoints)) = (&args.text, args.all, Sysfs::system().tracepoints()) {
        say(format_args!(
            "there are also {} tracepoints: try 'pmctop list sched:' or --all",
            tracepoints.len()
        ));
    }
    Ok(())
}
