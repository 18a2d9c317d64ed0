//! Event specs: from what the user typed to what `perf_event_open` takes.

use super::names::{self, Generic};
use super::sysfs::{Pmu, Sysfs};
use crate::failure::{Failure, Result, Status};
use crate::model::{Cpu, Text, Unit};
use perf_event::{Builder, events::Software};
use perf_event_open_sys::bindings as sys;
use std::io;

const MAX_SPEC_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    /// The canonical name, without modifiers.
    pub base: String,
    pub typed: String,
    pub modes: Modes,
    pub precision: u8,
    /// One for each PMU that counts the event: two on a hybrid CPU.
    pub selectors: Vec<Selector>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Modes {
    Both,
    User,
    Kernel,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Selector {
    pub kind: u32,
    pub config: [u64; 4],
    pub cpus: Option<Vec<Cpu>>,
}

impl Spec {
    fn software(name: &str) -> Self {
        let event = names::find(name).expect("a software event of every kernel");
        let selectors = vec![Selector { kind: event.kind, config: [event.config, 0, 0, 0], cpus: None }];
        Self { base: event.name, typed: name.to_owned(), modes: Modes::Both, precision: 0, selectors }
    }

    pub fn clock() -> Self {
        Self::software("cpu-clock")
    }

    pub fn wall_clock() -> Self {
        Self { base: names::WALL_CLOCK.to_owned(), typed: names::WALL_CLOCK.to_owned(), ..Self::clock() }
    }

    /// An event that never fires, for owning a ring or asking for other records than samples.
    pub fn dummy() -> Self {
        Self { modes: Modes::User, ..Self::software("dummy") }
    }

    /// The event through which a BPF program writes into a ring.
    pub fn bpf_output() -> Self {
        let config = [sys::PERF_COUNT_SW_BPF_OUTPUT.into(), 0, 0, 0];
        let selectors = vec![Selector { kind: sys::PERF_TYPE_SOFTWARE, config, cpus: None }];
        Self { base: "bpf-output".to_owned(), selectors, ..Self::clock() }
    }

    pub fn context_switches() -> Self {
        Self::software("context-switches")
    }

    pub fn name(&self) -> String {
        let mode = match self.modes {
            Modes::Both => "",
            Modes::User => "u",
            Modes::Kernel => "k",
        };
        let modifiers = mode.to_owned() + &"p".repeat(self.precision.into());
        let colon = if modifiers.is_empty() || self.base.ends_with('/') { "" } else { ":" };
        format!("{}{colon}{modifiers}", self.base)
    }

    pub fn unit(&self) -> Unit {
        match &*self.base {
            "cpu-clock" | "task-clock" => Unit::Nanoseconds,
            _ if self.measures_waits() => Unit::WaitingNanoseconds,
            _ => Unit::Events,
        }
    }

    /// Whether a timer takes its samples, so that its period is in nanoseconds.
    pub fn is_clock(&self) -> bool {
        self.unit() != Unit::Events
    }

    pub fn measures_waits(&self) -> bool {
        names::WAITING.iter().any(|(name, _)| *name == self.base)
    }

    pub fn measures_running(&self) -> bool {
        self.base != names::OFF_CPU
    }

    /// Whether time is a fair stand-in for the event.
    pub fn may_fall_back(&self) -> bool {
        matches!(&*self.base, "cycles" | "instructions")
    }

    /// Whether the event only ever happens in the kernel, so that user mode alone would read 0.
    pub fn needs_kernel(&self) -> bool {
        self.modes == Modes::Kernel
            || matches!(&*self.base, "context-switches" | "cpu-migrations" | "cgroup-switches")
            || self.is_tracepoint()
    }

    pub fn is_tracepoint(&self) -> bool {
        self.selectors.iter().any(|selector| selector.kind == sys::PERF_TYPE_TRACEPOINT)
    }

    /// Whether it is such an event in user mode. A tracepoint may be a probe in a program.
    pub fn never_happens(&self) -> bool {
        self.modes == Modes::User && self.needs_kernel() && self.is_software() && !self.base.contains(':')
    }

    pub fn kernel_only_failure(&self) -> Failure {
        usage(format!("{} happen in the kernel, so in user mode there are none", self.base))
    }

    pub fn is_software(&self) -> bool {
        self.selectors
            .iter()
            .all(|selector| matches!(selector.kind, sys::PERF_TYPE_SOFTWARE | sys::PERF_TYPE_TRACEPOINT))
    }

    fn selector(&self, cpu: Cpu) -> Option<&Selector> {
        self.selectors.iter().find(|selector| selector.cpus.as_ref().is_none_or(|cpus| cpus.contains(&cpu)))
    }

    pub fn exists_on(&self, cpu: Cpu) -> bool {
        self.selector(cpu).is_some()
    }

    /// A disabled counter of the event on one CPU, for the calling process by default.
    pub fn on(&self, cpu: Cpu) -> io::Result<Builder<'static>> {
        let mut builder = self.builder(self.selector(cpu).ok_or(rustix::io::Errno::NOENT)?);
        builder.one_cpu(cpu.0 as usize);
        Ok(builder)
    }

    pub fn builder(&self, selector: &Selector) -> Builder<'static> {
        let mut builder = Builder::new(Software::DUMMY);
        // Some PMUs refuse every exclusion, so none is asked for without need.
        builder.exclude_user(self.modes == Modes::Kernel).exclude_kernel(self.modes == Modes::User);
        builder.exclude_hv(self.modes != Modes::Both);
        let attrs = builder.attrs_mut();
        attrs.type_ = selector.kind;
        [attrs.config, attrs.config1, attrs.config2, attrs.config3] = selector.config;
        attrs.set_precise_ip(self.precision.into());
        builder
    }
}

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
    let (base, selectors) = select(event, &terms, sysfs)?;
    let precision = modifiers.matches('p').count().min(3) as u8;
    Ok(Spec { base, typed: parts.join(","), modes, precision, selectors })
}

fn select(event: &str, terms: &[String], sysfs: &Sysfs) -> Result<(String, Vec<Selector>)> {
    let pmus = sysfs.pmus();
    let cores: Vec<_> = pmus.iter().filter(|pmu| pmu.is_core).collect();
    let with_terms = |first: &str| {
        [first].into_iter().chain(terms.iter().map(|term| &**term)).collect::<Vec<_>>().join(",")
    };
    let on_each = |pmus: &[&Pmu], first: &str| -> Result<Vec<_>> {
        pmus.iter().map(|pmu| encode(pmu, &with_terms(first))).collect()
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
        let chosen = if named.is_empty() && name == "cpu" { &cores } else { &named };
        if chosen.is_empty() {
            let known = pmus.iter().map(|pmu| &*pmu.name).collect::<Vec<_>>().join(", ");
            return Err(Status::Unavailable
                .because(format!("this machine has no PMU named '{}'; it has {known}", Text::new(name))));
        }
        return Ok((format!("{name}/{}/", with_terms(own)).replace(' ', ""), on_each(chosen, own)?));
    }
    if terms.is_empty() && names::WAITING.iter().any(|(name, _)| *name == event) {
        return Ok((event.to_owned(), Spec::clock().selectors));
    }
    let generic = names::find(event);
    if let (Some(generic), []) = (&generic, terms) {
        return Ok((generic.name.clone(), spread(generic, &cores)));
    }
    let digits = event.strip_prefix("r0x").or(event.strip_prefix('r')).or(event.strip_prefix("0x"));
    if let Some(code) = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok()) {
        let selectors = match (&cores[..], terms) {
            ([], _) | ([_], []) => {
                vec![Selector { kind: sys::PERF_TYPE_RAW, config: [code, 0, 0, 0], cpus: None }]
            }
            _ => on_each(&cores, &format!("config={code}"))?,
        };
        return Ok((with_terms(&format!("r{code:x}")), selectors));
    }
    let mut spellings = vec![event.strip_prefix("raw-").unwrap_or(event)];
    spellings.extend(generic.iter().flat_map(|generic| names::aliases_of(&generic.name)));
    for name in spellings {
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
            return Ok((with_terms(event), on_each(&owners, name)?));
        }
    }
    if generic.is_some() {
        return Err(Status::Unavailable.because(format!(
            "no PMU of this machine can apply '{}' to {event}",
            Text::new(terms.join(","))
        )));
    }
    match event.split_once(':') {
        Some((name, modifiers)) if names::find(name).is_some() => {
            Err(usage(format!("'{}' after {name} is not a modifier: use u, k or p", Text::new(modifiers))))
        }
        Some((system, name)) if terms.is_empty() => tracepoint(system.trim(), name.trim(), sysfs),
        _ => Err(unknown(
            event,
            pmus.iter().flat_map(Pmu::events).chain(names::WAITING.map(|(name, _)| name.to_owned())),
        )),
    }
}

/// On Intel's hybrid CPUs, the upper half of `config` says which kind of core is meant.
fn spread(event: &Generic, cores: &[&Pmu]) -> Vec<Selector> {
    let selector = |pmu: u32, cpus| Selector {
        kind: event.kind,
        config: [event.config | u64::from(pmu) << 32, 0, 0, 0],
        cpus,
    };
    if event.kind == sys::PERF_TYPE_SOFTWARE || cores.len() < 2 {
        return vec![selector(0, None)];
    }
    // Arm's kernel picks the PMU by the CPU, and before Linux 6.6 refuses to be given one.
    cores
        .iter()
        .map(|pmu| selector(if pmu.name.starts_with("cpu_") { pmu.kind } else { 0 }, pmu.cpus.clone()))
        .collect()
}

fn encode(pmu: &Pmu, terms: &str) -> Result<Selector> {
    let expanded: Vec<_> =
        terms.split(',').map(|term| pmu.event(term).unwrap_or_else(|| term.to_owned())).collect();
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
        let number =
            value.strip_prefix("0x").map_or_else(|| value.parse(), |hex| u64::from_str_radix(hex, 16));
        let number = number.map_err(|_| usage(format!("'{}' needs a number", Text::new(term))))?;
        pmu.set(field, number, &mut config).map_err(|problem| usage(Text::new(problem).to_string()))?;
    }
    match unset.first() {
        Some(field) => Err(usage(format!("the event needs a value for '{field}'"))),
        None => Ok(Selector { kind: pmu.kind, config, cpus: pmu.cpus.clone() }),
    }
}

fn tracepoint(system: &str, name: &str, sysfs: &Sysfs) -> Result<(String, Vec<Selector>)> {
    match sysfs.tracepoint(system, name) {
        Ok(Some((name, id))) => {
            Ok((name, vec![Selector { kind: sys::PERF_TYPE_TRACEPOINT, config: [id, 0, 0, 0], cpus: None }]))
        }
        Ok(None) => {
            Err(unknown(&format!("{system}:{name}"), sysfs.tracepoints().unwrap_or_default().into_iter()))
        }
        Err(error) => Err(super::tracefs_failure(&error)),
    }
}

fn unknown(event: &str, known: impl Iterator<Item = String>) -> Failure {
    let nearest = names::nearest(event, known);
    let guess =
        if nearest.is_empty() { String::new() } else { format!(" Did you mean {}?", nearest.join(", ")) };
    usage(format!("unknown event '{}'.{guess} 'pmctop list' shows this machine's events", Text::new(event)))
}

fn usage(message: String) -> Failure {
    Status::Usage.because(message)
}

#[cfg(test)]
mod tests;
