//! What `/sys` says of PMUs, tracepoints and CPUs.

use super::names::fold;
use crate::model::{Cpu, Scale, Text};
use std::{fs, io, io::Read, os::unix::fs::MetadataExt, path::Path, path::PathBuf};

pub struct Sysfs {
    root: PathBuf,
}

#[derive(Clone, Debug)]
pub struct Pmu {
    pub name: String,
    pub kind: u32,
    /// The CPUs on which it must be opened, if not all.
    pub cpus: Option<Vec<Cpu>>,
    pub is_core: bool,
    directory: PathBuf,
}

fn read(path: impl AsRef<Path>) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

fn entries(directory: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

/// Reads `0-3,8`. Commas, spaces and tabs all separate.
pub fn parse_cpu_list(list: &str) -> Option<Vec<Cpu>> {
    let mut cpus = std::collections::BTreeSet::new();
    for item in list.split([',', ' ', '\t']).filter(|item| !item.is_empty()) {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (first, last): (u16, u16) = (first.parse().ok()?, last.parse().ok()?);
        (first <= last).then_some(())?;
        cpus.extend((first..=last).map(|cpu| Cpu(cpu.into())));
    }
    (!cpus.is_empty()).then(|| cpus.into_iter().collect())
}

impl Sysfs {
    pub fn system() -> Self {
        Self::at("/sys")
    }

    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    pub fn online_cpus(&self) -> Option<Vec<Cpu>> {
        parse_cpu_list(&read(self.root.join("devices/system/cpu/online"))?)
    }

    /// Those that are offline too.
    pub fn present_cpus(&self) -> Option<Vec<Cpu>> {
        parse_cpu_list(&read(self.root.join("devices/system/cpu/present"))?)
    }

    /// A number that changes each time the CPU comes online, when this directory is made anew.
    pub fn stint(&self, cpu: Cpu) -> u64 {
        let topology = self.root.join(format!("devices/system/cpu/cpu{cpu}/topology"));
        fs::metadata(topology).map_or(0, |directory| directory.ino())
    }

    pub fn pmus(&self) -> Vec<Pmu> {
        let devices = self.root.join("bus/event_source/devices");
        let pmu = |name: String| {
            let directory = devices.join(&name);
            let cpus = |file| parse_cpu_list(&read(directory.join(file))?);
            Some(Pmu {
                kind: read(directory.join("type"))?.parse().ok()?,
                is_core: name == "cpu" || cpus("cpus").is_some(),
                cpus: cpus("cpus").or_else(|| cpus("cpumask")),
                name,
                directory,
            })
        };
        entries(&devices).into_iter().filter_map(pmu).collect()
    }

    pub fn core_pmus(&self) -> Vec<Pmu> {
        self.pmus().into_iter().filter(|pmu| pmu.is_core).collect()
    }

    /// Whether cores run two threads each.
    pub fn has_smt(&self) -> bool {
        read(self.root.join("devices/system/cpu/smt/active")).is_some_and(|active| active == "1")
    }

    /// The register that says which of Arm's cores a CPU is.
    pub fn midr(&self, cpu: Cpu) -> Option<String> {
        read(self.root.join(format!("devices/system/cpu/cpu{cpu}/regs/identification/midr_el1")))
    }

    /// The start of `/proc/cpuinfo`, which is slow to read whole on a large machine.
    pub fn first_cpu_info(&self) -> Option<String> {
        io::read_to_string(fs::File::open(self.root.join("../proc/cpuinfo")).ok()?.take(512)).ok()
    }

    fn tracing(&self) -> io::Result<PathBuf> {
        let places =
            ["kernel/tracing/events", "kernel/debug/tracing/events"].map(|place| self.root.join(place));
        let [first, second] = places.map(|place| fs::read_dir(&place).map(|_| place));
        first.or_else(|error| second.map_err(|_| error))
    }

    pub fn tracepoints(&self) -> io::Result<Vec<String>> {
        let events = self.tracing()?;
        let of = |system: String| {
            let directory = events.join(&system);
            let names = entries(&directory).into_iter().filter(move |name| directory.join(name).is_dir());
            names.map(move |name| format!("{system}:{name}"))
        };
        Ok(entries(&events).into_iter().flat_map(of).collect())
    }

    /// The tracepoint's own spelling and its id, if there is one of that name.
    pub fn tracepoint(&self, system: &str, name: &str) -> io::Result<Option<(String, u64)>> {
        let events = self.tracing()?;
        let find = |directory: &Path, wanted: &str| {
            entries(directory).into_iter().find(|entry| entry.eq_ignore_ascii_case(wanted))
        };
        let Some(system) = find(&events, system) else { return Ok(None) };
        let Some(name) = find(&events.join(&system), name) else { return Ok(None) };
        let id = fs::read_to_string(events.join(&system).join(&name).join("id"))?;
        Ok(id.trim().parse().ok().map(|id| (format!("{system}:{name}"), id)))
    }
}

impl Pmu {
    pub fn events(&self) -> Vec<String> {
        // Files such as NAME.scale describe an event and are none themselves.
        entries(self.directory.join("events")).into_iter().filter(|name| !name.contains('.')).collect()
    }

    pub fn is_uncore(&self) -> bool {
        !self.is_core && self.cpus.is_some()
    }

    fn event_file(&self, name: &str, suffix: &str) -> Option<String> {
        let name = self.events().into_iter().find(|event| fold(event) == fold(name))?;
        read(self.directory.join("events").join(name + suffix))
    }

    /// The terms that a named event stands for.
    pub fn event(&self, name: &str) -> Option<String> {
        self.event_file(name, "")
    }

    pub fn scale(&self, event: &str) -> Option<Scale> {
        let factor = self.event_file(event, ".scale")?.parse().ok()?;
        Some(Scale { factor, unit: Text::new(self.event_file(event, ".unit").unwrap_or_default()) })
    }

    /// How many operations one of Arm's cores can take in a cycle.
    pub fn slots(&self) -> Option<u32> {
        super::parse::number(&read(self.directory.join("caps/slots"))?)?
            .try_into()
            .ok()
            .filter(|&slots| slots > 0)
    }

    pub fn fields(&self) -> Vec<String> {
        entries(self.directory.join("format"))
    }

    /// Puts a value into the bits that the PMU gives its field, which may be in several pieces.
    pub fn set(&self, field: &str, value: u64, config: &mut [u64; 4]) -> Result<(), String> {
        const WORDS: [&str; 4] = ["config", "config1", "config2", "config3"];
        let format = match self.fields().iter().find(|known| known.eq_ignore_ascii_case(field)) {
            Some(known) => read(self.directory.join("format").join(known)),
            None => WORDS.contains(&field).then(|| format!("{field}:0-63")),
        };
        let format = format.ok_or_else(|| {
            let known = self.fields().into_iter().chain(["config".to_owned()]).collect::<Vec<_>>().join(", ");
            format!("the PMU {} has no event or term '{field}'; its terms are {known}", self.name)
        })?;
        let odd = || format!("the PMU {} gives '{field}' the unknown format '{format}'", self.name);
        let (word, ranges) = format.split_once(':').ok_or_else(odd)?;
        let word = &mut config[WORDS.iter().position(|known| *known == word).ok_or_else(odd)?];
        let mut rest = value;
        for range in ranges.split(',') {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            let bit = |text: &str| text.parse::<u32>().ok().filter(|&bit| bit < 64).ok_or_else(odd);
            for bit in bit(low)?..=bit(high)? {
                *word = *word & !(1 << bit) | (rest & 1) << bit;
                rest >>= 1;
            }
        }
        if rest == 0 { Ok(()) } else { Err(format!("{value:#x} is too large for '{field}' ({format})")) }
    }
}
