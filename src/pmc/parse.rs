//! From what the user typed to event specs.

use super::names::{self, Generic};
use super::spec::{Modes, Precise, Selector, SlotsRole, Spec};
use super::sysfs::{Pmu, Sysfs};
use super::vendor::{self, VendorEvent};
use crate::failure::{Failure, Result, Status};
use crate::model::Text;
use perf_event_open_sys::bindings as sys;

const MAX_SPEC_BYTES: usize = 4096;

/// Parses one or more events. After a comma comes a qualifier of libpmc's, or the next event.
pub fn parse_list(text: &str, sysfs: &Sysfs) -> Result<Vec<Spec>> {
    if text.len() > MAX_SPEC_BYTES {
        return Err(usage(format!("an event spec may have at most {MAX_SPEC_BYTES} bytes")));
    }
    let mut in_terms = false;
    let at_comma = |c| {
        in_terms ^= c == '/';
        matches!(c, ',' | ';' | '\n') && !in_terms
    };
    let mut events: Vec<Vec<&str>> = Vec::new();
    if text.contains(['{', '}']) {
        return Err(usage("braces make no group here: use 'pmctop stat -g EVENT,EVENT'".to_owned()));
    }
    // Beside a colon, slash or equals sign, a space is only spacing.
    let words = |part| {
        let is_list = !str::contains(part, [':', '/', '=']);
        str::split(part, move |c: char| is_list && c.is_whitespace())
    };
    for part in text.split(at_comma).flat_map(words).map(str::trim).filter(|part| !part.is_empty()) {
        match events.last_mut() {
            Some(event) if qualifier(part).is_some() => event.push(part),
            _ => events.push(vec![part]),
        }
    }
    if events.is_empty() {
        return Err(usage("the event's name is empty: 'pmctop list' shows the events".to_owned()));
    }
    events.iter().map(|parts| parse(parts, sysfs)).collect()
}

enum Qualifier {
    Modifier(char),
    Term(String),
}

fn qualifier(text: &str) -> Option<Qualifier> {
    let text = text.to_lowercase();
    Some(match text.split_once('=').map_or((&*text, "1"), |(key, value)| (key.trim(), value)) {
        ("usr", "1") => Qualifier::Modifier('u'),
        ("os", "1") => Qualifier::Modifier('k'),
        ("cmask" | "count", value) => Qualifier::Term(format!("cmask={value}")),
        ("rsp", value) => Qualifier::Term(format!("offcore_rsp={value}")),
        (flag @ ("inv" | "edge"), value) => Qualifier::Term(format!("{flag}={value}")),
        _ => return None,
    })
}

fn parse(parts: &[&str], sysfs: &Sysfs) -> Result<Spec> {
    let lower = parts[0].to_lowercase();
    let is_modifiers = |text: &str| text.trim().chars().all(|c| "ukp".contains(c));
    let (event, modifiers) = match (lower.rsplit_once('/'), lower.rsplit_once(':')) {
        (Some((_, tail)), _) if is_modifiers(tail.trim_start_matches(':')) => {
            lower.split_at(lower.len() - tail.len())
        }
        (None, Some((head, tail))) if is_modifiers(tail) => (head.trim(), tail),
        _ => (&*lower, ""),
    };
    let (mut modifiers, mut terms) = (modifiers.to_owned(), Vec::new());
    for part in parts[1..].iter().filter_map(|part| qualifier(part)) {
        match part {
            Qualifier::Modifier(letter) => modifiers.push(letter),
            Qualifier::Term(term) => terms.push(term),
        }
    }
    let modes = match (modifiers.contains('u'), modifiers.contains('k')) {
        (true, false) => Modes::User,
        (false, true) => Modes::Kernel,
        _ => Modes::Both,
    };
    let (spec, precision) = (select(event, &terms, sysfs)?, modifiers.matches('p').count().min(3) as u8);
    if spec.is_uncore && modes != Modes::Both {
        return Err(usage(format!(
            "{} counts a whole package, in every mode: leave out :u and :k",
            spec.base
        )));
    }
    let precise = if precision > 0 { Precise::AsTyped } else { spec.precise };
    Ok(Spec { typed: parts.join(","), modes, precision, precise, ..spec })
}

fn select(event: &str, terms: &[String], sysfs: &Sysfs) -> Result<Spec> {
    let pmus = sysfs.pmus();
    let cores: Vec<_> = pmus.iter().filter(|pmu| pmu.is_core).collect();
    let with_terms = |first: &str| {
        [first].into_iter().chain(terms.iter().map(|term| &**term)).collect::<Vec<_>>().join(",")
    };
    let on_each = |base: String, pmus: &[&Pmu], first: &str| -> Result<Spec> {
        let selectors =
            pmus.iter().map(|pmu| encode(pmu, &with_terms(first), sysfs)).collect::<Result<_>>()?;
        let scale = first.split(',').find_map(|term| pmus[0].scale(term));
        Ok(Spec { is_uncore: pmus[0].is_uncore(), scale, ..Spec::new(base, selectors) })
    };

    if let Some((name, rest)) = event.split_once('/') {
        let own = rest.strip_suffix('/').filter(|own| !own.contains('/'));
        let own = own.ok_or_else(|| {
            usage(format!(
                "'{}' is not of the form pmu/term=value,.../ with only u, k or p after it",
                Text::new(event)
            ))
        })?;
        let named: Vec<_> = pmus.iter().filter(|pmu| pmu.name.eq_ignore_ascii_case(name.trim())).collect();
        let has_it = Vec::from_iter(
            cores.iter().copied().filter(|pmu| named.is_empty() && encode(pmu, own, sysfs).is_ok()),
        );
        let chosen = match named.is_empty() && name == "cpu" {
            true if has_it.is_empty() => &cores,
            true => &has_it,
            false => &named,
        };
        if chosen.is_empty() {
            let known = pmus.iter().map(|pmu| &*pmu.name).collect::<Vec<_>>().join(", ");
            return Err(Status::Unavailable
                .because(format!("this machine has no PMU named '{}'; it has {known}", Text::new(name))));
        }
        return on_each(format!("{name}/{}/", with_terms(own)).replace(' ', ""), chosen, own);
    }
    if terms.is_empty() && names::WAITING.iter().any(|(name, _)| *name == event) {
        return Ok(Spec::new(event.to_owned(), Spec::clock().selectors));
    }
    let generic = names::find(event);
    if let (Some(generic), []) = (&generic, terms) {
        return Ok(Spec::new(generic.name.clone(), spread(generic, &cores)));
    }
    let digits = event.strip_prefix("r0x").or(event.strip_prefix('r')).or(event.strip_prefix("0x"));
    if let Some(code) = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok()) {
        let base = with_terms(&format!("r{code:x}"));
        return match (&cores[..], terms) {
            ([], _) | ([_], []) => Ok(Spec::new(base, vec![Selector::new(sys::PERF_TYPE_RAW, code)])),
            _ => on_each(base, &cores, &format!("config={code}")),
        };
    }
    let of_hiperf = names::of_hiperf(event);
    let mut spellings = vec![of_hiperf.as_deref().unwrap_or(event)];
    spellings.extend(generic.iter().flat_map(|generic| names::aliases_of(&generic.name)));
    for &name in &spellings {
        let mut owners: Vec<_> = pmus.iter().filter(|pmu| pmu.event(name).is_some()).collect();
        if owners.iter().any(|pmu| pmu.is_core) {
            owners.retain(|pmu| pmu.is_core);
        } else if let [first, second, ..] = owners[..] {
            return Err(usage(format!(
                "several PMUs have '{name}': choose one, such as {}/{name}/ or {}/{name}/",
                first.name, second.name
            )));
        }
        if !owners.is_empty() {
            return on_each(with_terms(event), &owners, name);
        }
    }
    let mut owners: Vec<(&Pmu, VendorEvent)> = Vec::new();
    for &pmu in &cores {
        owners.extend(vendor::find(spellings[0], pmu, sysfs)?.map(|found| (pmu, found)));
    }
    if let Some((_, first)) = owners.first() {
        let spec = on_each(
            with_terms(&first.name),
            &Vec::from_iter(owners.iter().map(|owner| owner.0)),
            &first.name,
        )?;
        // A threshold or an edge belongs to no single instruction.
        let precise = owners.iter().map(|(_, found)| precise(found)).max().filter(|_| terms.is_empty());
        return Ok(Spec { precise: precise.unwrap_or(Precise::AsTyped), ..spec });
    }
    if generic.is_some() {
        return Err(Status::Unavailable.because(format!(
            "no PMU of this machine can apply '{}' to {event}",
            Text::new(terms.join(","))
        )));
    }
    match event.split_once(':') {
        Some((name, modifiers)) if names::find(name).is_some() || vendor::is_known_somewhere(name) => {
            Err(usage(format!("'{}' after {name} is not a modifier: use u, k or p", Text::new(modifiers))))
        }
        Some((system, name)) if terms.is_empty() => tracepoint(system.trim(), name.trim(), sysfs),
        _ => Err(not_here(event, spellings[0], sysfs)),
    }
}

fn precise(event: &VendorEvent) -> Precise {
    match event.can_be_precise {
        // Only the hardware for precise samples measures a load's latency.
        _ if event.terms.contains("ldlat") => Precise::Needed,
        true => Precise::Possible,
        false => Precise::AsTyped,
    }
}

/// `name` is the vendor's spelling of `event`.
fn not_here(event: &str, name: &str, sysfs: &Sysfs) -> Failure {
    let pmus = sysfs.pmus();
    let of_vendor = pmus.iter().flat_map(|pmu| vendor::events_of(pmu, sysfs).unwrap_or_default());
    let known = (pmus.iter().flat_map(Pmu::events).chain(of_vendor.map(|event| event.name)))
        .chain(names::WAITING.map(|(name, _)| name.to_owned()));
    match (vendor::is_known_somewhere(name), vendor::absence(sysfs)) {
        (true, Some(absence)) => {
            Status::Unavailable.because(format!("{event} is a vendor's event, and {absence}"))
        }
        (true, None) => Status::Unavailable
            .because(format!("{event} is an event of other CPUs than this one.{}", advice(event, known))),
        (false, Some(absence)) if pmus.iter().any(|pmu| pmu.is_core) => {
            usage(format!("{}. Also, {absence}", unknown(event, known)))
        }
        (false, _) => unknown(event, known),
    }
}

/// On Intel's hybrid CPUs, the upper half of `config` says which kind of core is meant.
fn spread(event: &Generic, cores: &[&Pmu]) -> Vec<Selector> {
    let selector =
        |pmu: u32, cpus| Selector { cpus, ..Selector::new(event.kind, event.config | u64::from(pmu) << 32) };
    if event.kind == sys::PERF_TYPE_SOFTWARE || cores.len() < 2 {
        return vec![selector(0, None)];
    }
    // Arm's kernel picks the PMU by the CPU, and before Linux 6.6 refuses to be given one.
    cores
        .iter()
        .map(|pmu| selector(if pmu.name.starts_with("cpu_") { pmu.kind } else { 0 }, pmu.cpus.clone()))
        .collect()
}

/// Decimal, or hexadecimal after `0x`.
pub(super) fn number(text: &str) -> Option<u64> {
    let text = text.trim().to_lowercase();
    text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16)).ok()
}

fn encode(pmu: &Pmu, terms: &str, sysfs: &Sysfs) -> Result<Selector> {
    let expand = |term: &str| match pmu.event(term) {
        None if term.contains('=') => Ok(term.to_owned()),
        None => Ok(vendor::find(term, pmu, sysfs)?.map_or(term.to_owned(), |event| event.terms)),
        Some(terms) => Ok(terms),
    };
    let expanded: Vec<_> = terms.split(',').map(expand).collect::<Result<_>>()?;
    let mut config = [0; 4];
    let mut unset = Vec::new();
    for term in expanded.iter().flat_map(|terms| terms.split(',')).filter(|term| !term.trim().is_empty()) {
        let (field, value) =
            term.split_once('=').map_or((term.trim(), "1"), |(field, value)| (field.trim(), value.trim()));
        unset.retain(|&other| other != field);
        if value == "?" {
            unset.push(field);
            continue;
        }
        let number = number(value).ok_or_else(|| usage(format!("'{}' needs a number", Text::new(term))))?;
        pmu.set(field, number, &mut config).map_err(|problem| usage(Text::new(problem).to_string()))?;
    }
    match unset.first() {
        Some(field) => Err(usage(format!("the event needs a value for '{field}'"))),
        None => {
            let slots_role = SlotsRole::of(config[0]).filter(|_| pmu.is_core && pmu.event("slots").is_some());
            Ok(Selector { kind: pmu.kind, config, cpus: pmu.cpus.clone(), slots_role })
        }
    }
}

fn tracepoint(system: &str, name: &str, sysfs: &Sysfs) -> Result<Spec> {
    match sysfs.tracepoint(system, name) {
        Ok(Some((name, id))) => Ok(Spec::new(name, vec![Selector::new(sys::PERF_TYPE_TRACEPOINT, id)])),
        Ok(None) => {
            Err(unknown(&format!("{system}:{name}"), sysfs.tracepoints().unwrap_or_default().into_iter()))
        }
        Err(error) => Err(super::tracefs_failure(&error)),
    }
}

fn unknown(event: &str, known: impl Iterator<Item = String>) -> Failure {
    usage(format!("unknown event '{}'.{}", Text::new(event), advice(event, known)))
}

fn advice(event: &str, known: impl Iterator<Item = String>) -> String {
    let nearest = names::nearest(event, known);
    let guess =
        if nearest.is_empty() { String::new() } else { format!(" Did you mean {}?", nearest.join(", ")) };
    format!("{guess} 'pmctop list' shows this machine's events")
}

fn usage(message: String) -> Failure {
    Status::Usage.because(message)
}

#[cfg(test)]
mod tests;
