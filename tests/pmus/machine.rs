//! A made-up machine: a sysfs tree, and `driver.c` in place of the kernel's PMU drivers.

use crate::support::*;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;

pub const HASWELL: (&str, &str) = ("haswell", "GenuineIntel-6-3C-3");
pub const SKYLAKE: (&str, &str) = ("skylake", "GenuineIntel-6-5E-3");
pub const ICE_LAKE: (&str, &str) = ("icelake", "GenuineIntel-6-6A-6");
pub const ALDER_LAKE: (&str, &str) = ("hybrid", "GenuineIntel-6-97-2");
pub const ZEN_4: (&str, &str) = ("zen", "AuthenticAMD-25-61-2");
pub const NEOVERSE_V2: (&str, &str) = ("neoverse", "0x410fd4f1");
pub const APPLE_M1: (&str, &str) = ("apple", "0x611f0231");

const INTEL: &str = "event=config:0-7 umask=config:8-15,40-47 edge=config:18 any=config:21 inv=config:23 \
                     cmask=config:24-31 offcore_rsp=config1:0-63 ldlat=config1:0-15 frontend=config1:0-23";
const SLOTS: &str = "slots=event=0x00,umask=0x4 topdown-retiring=event=0x00,umask=0x80 \
                     topdown-bad-spec=event=0x00,umask=0x81 topdown-fe-bound=event=0x00,umask=0x82 \
                     topdown-be-bound=event=0x00,umask=0x83";
const ATOM: &str = "topdown-retiring=event=0xc2 topdown-bad-spec=event=0x73 topdown-fe-bound=event=0x71 \
                    topdown-be-bound=event=0x74";
const ENERGY: &str =
    "energy-pkg=event=0x02 energy-pkg.scale=2.3283064365386962890625e-10 energy-pkg.unit=Joules";

macro_rules! needs_mocks {
    () => {
        needs_root!("unshare", "cc");
        require!(std::thread::available_parallelism().unwrap().get() > 1, "it needs two CPUs");
    };
}
pub(crate) use needs_mocks;

pub struct Machine {
    pub scratch: Scratch,
    driver: &'static str,
}

/// An event that was opened for the run, and not only tried.
#[derive(Clone, Debug, serde::Deserialize)]
pub struct Opened {
    #[serde(rename = "type")]
    pub kind: u32,
    pub config: u64,
    pub pid: i32,
    pub cpu: i32,
    pub group: u64,
    pub period: u64,
    pub precise: u8,
    pub exclude_guest: u8,
    pub harms_others: u8,
    pub max_stack: u16,
}

impl Machine {
    /// Only the files, under `sys` and `proc`.
    pub fn files((driver, id): (&'static str, &str)) -> Self {
        let machine = Self { scratch: Scratch::new(), driver };
        let online = fs::read_to_string("/sys/devices/system/cpu/online").unwrap();
        let cpus = pmctop::pmc::parse_cpu_list(online.trim()).unwrap();
        let (all, little) = (online.trim(), pmctop::model::Cpu::list(&cpus[cpus.len().min(1)..]));
        let cores: &[(&str, u32, &str, &str, &str)] = match driver {
            "icelake" => &[("cpu", 4, "", INTEL, SLOTS)],
            "hybrid" => &[("cpu_core", 4, "0", INTEL, SLOTS), ("cpu_atom", 10, &little, INTEL, ATOM)],
            "zen" => &[("cpu", 4, "", "event=config:0-7,32-35 umask=config:8-15", "")],
            "neoverse" => &[("armv8_pmuv3_0", 8, all, "event=config:0-15", "")],
            "apple" => &[
                ("apple_firestorm_pmu", 8, "0", "event=config:0-7", ""),
                ("apple_icestorm_pmu", 10, &little, "event=config:0-7", ""),
            ],
            _ => &[("cpu", 4, "", INTEL, "")],
        };
        let others = [("software", 1, "", "", ""), ("power", 11, "0", "event=config:0-7", ENERGY)];
        for &(name, kind, cpus, formats, events) in cores.iter().chain(&others) {
            let put = |file: &str, text: &str| {
                machine.put(&format!("sys/bus/event_source/devices/{name}/{file}"), text)
            };
            put("type", &kind.to_string());
            if !cpus.is_empty() {
                put(if name == "power" { "cpumask" } else { "cpus" }, cpus);
            }
            for (folder, files) in [("format", formats), ("events", events)] {
                let files = files.split_whitespace().filter_map(|file| file.split_once('='));
                files.for_each(|(file, text)| put(&format!("{folder}/{file}"), text));
            }
        }
        ["online", "present", "possible"]
            .iter()
            .for_each(|file| machine.put(&format!("sys/devices/system/cpu/{file}"), all));
        let hex = |text| u32::from_str_radix(text, 16).unwrap();
        if let [vendor, family, model, stepping] = Vec::from_iter(id.split('-'))[..] {
            let (model, stepping) = (hex(model), hex(stepping));
            let info = format!(
                "vendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t\t: {model}\nstepping\t: {stepping}"
            );
            machine.put("proc/cpuinfo", &info);
        } else {
            machine.put("proc/cpuinfo", "processor\t: 0");
            cpus.iter().for_each(|cpu| {
                machine.put(&format!("sys/devices/system/cpu/cpu{cpu}/regs/identification/midr_el1"), id)
            });
        }
        machine.set_slots(8);
        machine.put("proc/sys/kernel/perf_event_paranoid", "2");
        machine
    }

    pub fn new(cpu: (&'static str, &str)) -> Self {
        let machine = Self::files(cpu);
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/pmus/driver.c");
        machine.scratch.sh(&format!("cc -shared -fPIC -Wall -Werror '{source}' -o driver.so")).ok();
        machine
    }

    pub fn put(&self, path: &str, text: &str) {
        let path = self.scratch.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }

    pub fn set_slots(&self, slots: u32) {
        if self.driver == "neoverse" {
            self.put("sys/bus/event_source/devices/armv8_pmuv3_0/caps/slots", &format!("{slots:#010x}"));
        }
    }

    /// A shell line, in which `pmctop` runs on this machine. The kernel's own settings are only covered up.
    pub fn sh(&self, line: &str) -> Ran {
        let script = format!(
            r#"for path in sys/bus/event_source/devices sys/devices/system/cpu proc/cpuinfo proc/sys/kernel; do
                   mount --bind $path /$path || exit
               done
               rm -f calls; export MOCK_PMU={} MOCK_LOG=$PWD/calls
               pmctop() {{ LD_PRELOAD=$PWD/driver.so "$PMCTOP" "$@"; }}
               {line}"#,
            self.driver
        );
        Ran::of(self.scratch.command("unshare").args(["-m", "bash", "-c", &script]))
    }

    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.sh(line).ok()).unwrap()
    }

    pub fn opened(&self) -> Vec<Opened> {
        let calls = fs::read_to_string(self.scratch.path("calls")).unwrap();
        let calls = calls.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        calls
            .filter(|call| call["error"] == 0 && call["trial"] == 0)
            .map(|call| serde_json::from_value(call).unwrap())
            .collect()
    }

    pub fn hardware(&self) -> Vec<Opened> {
        self.opened().into_iter().filter(|event| event.kind != 1).collect()
    }

    /// Each as `CPU TYPE:CONFIG,CONFIG`, in hexadecimal. `*` is any CPU, and CPUs above 1 are as 1.
    pub fn groups(&self) -> Vec<String> {
        let mut groups = BTreeMap::new();
        for Opened { group, cpu, kind, config, .. } in self.hardware() {
            let cpu = if cpu < 0 { "*".to_owned() } else { cpu.min(1).to_string() };
            let add = |text: &mut String| *text += &format!(",{config:x}");
            groups.entry(group).and_modify(add).or_insert(format!("{cpu} {kind}:{config:x}"));
        }
        BTreeSet::from_iter(groups.into_values()).into_iter().collect()
    }
}
