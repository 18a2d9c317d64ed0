//! `--topdown`: the events that each of this machine's kinds of core needs for it.

use crate::failure::{Result, Status};
use crate::model::{Cpu, NoticeKind, TopdownGroup};
use crate::pmc::{self, Access, Pmu, Spec, Sysfs, vendor::CpuId};
use crate::query::metrics::topdown::{Core, Smt};
use crate::source::live::{Counted, EventRequest, Request, Stacks};

/// Adds them on the targets of the request's first counted event, or else of its first. A core without a formula gets a notice.
pub fn add_events(request: &mut Request, sysfs: &Sysfs) -> Result<()> {
    let (like, access) = (
        request.events.iter().find(|event| event.counted.is_some()).unwrap_or(&request.events[0]).clone(),
        Access::here(),
    );
    let is_split = request.counting.splits || request.counting.per_cpu || like.cpus.is_some();
    let smt = match sysfs.has_smt() {
        false => Smt::Off,
        true if !access.capable && access.paranoid > Some(0) => Smt::OwnThreads,
        true if like.system_wide && !is_split => Smt::WholeCores,
        true => Smt::Threads,
    };
    let has = |cpus: &Option<Vec<Cpu>>, cpu: &Cpu| cpus.as_ref().is_none_or(|cpus| cpus.contains(cpu));
    let mut cores = sysfs.core_pmus();
    cores.retain(|pmu| like.cpus.as_ref().is_none_or(|cpus| cpus.iter().any(|cpu| has(&pmu.cpus, cpu))));
    cores.sort_by_key(|pmu| pmu.kind);
    let (before, mut problems) = (request.events.len(), Vec::new());
    problems.extend(
        cores.is_empty().then(|| "top-down needs a hardware PMU and this machine has none".to_owned()),
    );
    for pmu in &cores {
        // A fault in the user's table must not pass for a missing event.
        pmc::vendor::events_of(pmu, sysfs)?;
        let counted = Some(Counted::default());
        let event = |spec| EventRequest { spec, counted, period: None, stacks: Stacks::None, ..like.clone() };
        match events_of(pmu, smt, sysfs) {
            Ok(specs) => request.events.extend(specs.into_iter().map(event)),
            Err(problem) => problems.push(problem),
        }
    }
    let has_none = request.events.len() == before;
    if !problems.is_empty() && (request.strict || has_none && !request.counting.skips_unavailable) {
        return Err(Status::Unavailable.because(problems.join("; ")));
    }
    request.notices.extend(problems.into_iter().map(|problem| NoticeKind::Coverage.notice(problem)));
    Ok(())
}

fn events_of(pmu: &Pmu, smt: Smt, sysfs: &Sysfs) -> Result<Vec<Spec>, String> {
    let id = CpuId::of(pmu, sysfs);
    let core = Core {
        model: id.as_ref().and_then(CpuId::model),
        pmu: &pmu.name,
        slots: pmu.slots(),
        overcounts_stalls: id.as_ref().is_some_and(CpuId::overcounts_stalls),
        smt,
    };
    let has_all = |(group, names): (TopdownGroup, &[&str])| {
        let spec = |name| {
            let spec = pmc::parse_list(&format!("{}/{name}/", pmu.name), sysfs).ok()?.pop()?;
            Some(Spec { topdown: Some(group.clone()), ..spec })
        };
        names.iter().map(spec).collect()
    };
    core.formulas().find_map(has_all).ok_or_else(|| {
        let id = id.as_ref().map_or(String::new(), |id| format!(" ({id})"));
        format!("the PMU {}{id} lacks the events for top-down, or a virtual machine hides them", pmu.name)
    })
}
