#!/usr/bin/env python3
"""Asks perf for encodings.txt and topdown.txt, which the tests hold pmctop to.

    tests/pmus/make_oracle.py LINUX/tools/perf/pmu-events/arch PERF...

The perf must be for x86 and of the same version as the lists. It has no tables for Arm, whose codes are therefore
read from the lists.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT, PERF, HERE = Path(sys.argv[1]), sys.argv[2:], Path(__file__).parent
EVENTS_OF_EACH_CORE = 12
INTEL = {"event": "config:0-7", "umask": "config:8-15,40-47", "edge": "config:18", "any": "config:21", "inv": "config:23",
         "cmask": "config:24-31", "offcore_rsp": "config1:0-63", "ldlat": "config1:0-15", "frontend": "config1:0-23"}
AMD = {"event": "config:0-7,32-35", "umask": "config:8-15"}
FRACTIONS = {"topdown-retiring": 0x8000, "topdown-bad-spec": 0x8100, "topdown-fe-bound": 0x8200, "topdown-be-bound": 0x8300}
TYPES = {"cpu": 4, "cpu_core": 4, "cpu_atom": 10, "armv8_pmuv3_0": 8}
# The id, the folder, the driver of driver.c, and caps/slots.
CPUS: list[tuple[str, str, str, int]] = [
    *((f"GenuineIntel-6-{model}", f"x86/{name}", driver, 0) for model, name, driver in [
        ("3C-3", "haswell", "haswell"), ("4F-1", "broadwellx", "skylake"), ("5E-3", "skylake", "skylake"),
        ("55-4", "skylakex", "skylake"), ("55-7", "cascadelakex", "skylake"), ("6A-6", "icelakex", "icelake"),
        ("8C-1", "tigerlake", "icelake"), ("8F-8", "sapphirerapids", "icelake"), ("AD-1", "graniterapids", "icelake"),
        ("97-2", "alderlake", "hybrid"), ("AA-4", "meteorlake", "hybrid"), ("BD-1", "lunarlake", "hybrid"),
        ("AF-3", "sierraforest", "skylake")]),
    *((f"AuthenticAMD-{model}", f"x86/amdzen{zen}", "zen", 0) for zen, model in
      [(1, "23-1-1"), (2, "23-31-0"), (3, "25-1-1"), (4, "25-61-2"), (5, "26-2-1")]),
    *((midr, f"arm64/arm/{name}", "neoverse", slots) for midr, name, slots in [
        ("0x413fd0c1", "neoverse-n1", 0), ("0x411fd401", "neoverse-v1", 8), ("0x410fd490", "neoverse-n2-v2", 5),
        ("0x410fd493", "neoverse-n2-v2", 5), ("0x410fd4f1", "neoverse-n2-v2", 8), ("0x410fd8e0", "neoverse-n3", 5),
        ("0x410fd830", "neoverse-v3", 10), ("0x410fd083", "cortex-a57-a72", 0)]),
]
# Counts for each cycle, by the first pattern that an event's name matches. They keep every share between 0 and 1.
RATES = {r"one_thread_active": 0.01, r"ref_xclk": 0.04, r"thread_any": 1.4, r"unhalted|not_halted|cpu_cycles": 1,
         r"topdown.slots": 5, r"recovery|clears|dropping|mis_pred|flush": 0.02, r"stall_slot$": 3.4,
         r"idq": 0.5, r"issued|op_spec|op_disp": 1.5, r"retir|ret_ops": 1.1, r"bad": 0.3, r"be.bound|backend": 1.9, r"": 1.3}

Entry = dict[str, str]


def entries(folder: str, pmu: str) -> list[Entry]:
    lists = (json.loads(path.read_text()) for path in sorted((ROOT / folder).glob("*.json")))
    return [entry for listed in lists if isinstance(listed, list) for entry in listed if entry.get("Unit", pmu) == pmu]


STANDARD = {(entry.get("EventName") or entry["MetricName"]).lower(): entry for entry in entries("arm64", "")}


def encoding(cpu: str, pmu: str, name: str, listed: dict[str, Entry]) -> tuple[int, int]:
    if name in FRACTIONS or cpu.startswith("0x"):
        return FRACTIONS.get(name) or int(listed[name]["EventCode"], 0), 0
    with tempfile.TemporaryDirectory() as sysfs:
        device = Path(sysfs, "bus/event_source/devices", pmu)
        (device / "format").mkdir(parents=True)
        (device / "type").write_text(f"{TYPES[pmu]}\n")
        if pmu != "cpu":
            (device / "cpus").write_text("0\n")
        for term, bits in (AMD if "AMD" in cpu else INTEL).items():
            (device / "format" / term).write_text(bits + "\n")
        printed = subprocess.run([*PERF, "stat", "-vv", "-e", f"{pmu}/{name}/", "true"], text=True, capture_output=True,
                                 env=os.environ | {"SYSFS_PATH": sysfs, "PERF_CPUID": cpu}).stderr
    # perf can put slots before the event, and leaves out the fields that are 0.
    attributes = [part for part in printed.split("perf_event_attr:")[1:] if f"({pmu}/{name}/" in part or f"({name})" in part]
    attributes = attributes or printed.split("perf_event_attr:")[1:]
    fields = (re.search(rf"\b{field}\W+(0x[0-9a-f]+)", attributes[0].split("sys_perf")[0]) for field in ("config", "config1"))
    config, config1 = (int(field[1], 16) if field else 0 for field in fields)
    return config, config1


def topdown(cpu: str, pmu: str, listed: dict[str, Entry], known: dict[str, float]) -> tuple[dict[int, int], list[float]]:
    """The counts that perf's formulas take, by config, and the four percentages."""
    counts: dict[int, int] = {}

    def value(name: str) -> float:
        if name in known:
            return known[name]
        if "MetricExpr" not in listed.get(name, {}):
            rate = next(rate for pattern, rate in RATES.items() if re.search(pattern, name))
            return counts.setdefault(encoding(cpu, pmu, name, listed)[0], round(1e9 * rate * random.uniform(0.95, 1.05)))
        formula = re.sub(r"cpu(_core|_atom)?@|@|\\", "", listed[name]["MetricExpr"].lower())
        formula = re.sub(r"(?<![\w.])#?[a-z](?:[\w.]|-(?=[a-z]))*+(?!\()", lambda word: word[0] if word[0] in ("if", "else") else f"value({word[0]!r})", formula)
        functions = {"d_ratio": lambda a, b: a / b, "strcmp_cpuid_str": lambda least: int(least >> 4 == int(cpu, 16) >> 4 and least <= int(cpu, 16))}
        return eval(formula, {"value": value, **functions})

    parts = [("tma_" if "Intel" in cpu else "") + part for part in ("retiring", "frontend_bound", "backend_bound", "bad_speculation")]
    return counts, [value(part) * (1 if cpu.startswith("0x") else 100) for part in parts if part in listed]


def main() -> None:
    random.seed(1)
    version = subprocess.run([*PERF, "--version"], text=True, capture_output=True, check=True).stdout.strip()
    encodings = [f"# Made by make_oracle.py with {version}. CPU DRIVER PMU NAME CONFIG CONFIG1"]
    shares = [f"# Made by make_oracle.py with {version}. CPU DRIVER SLOTS SMT|CORES|OFF PMU FOUR_PERCENTAGES COUNTS"]
    for cpu, folder, driver, slots in CPUS:
        for pmu in {"hybrid": ["cpu_core", "cpu_atom"], "neoverse": ["armv8_pmuv3_0"]}.get(driver, ["cpu"]):
            whole = [STANDARD.get(entry.get("ArchStdEvent", "").lower(), {}) | entry for entry in entries(folder, pmu)]
            listed = {(entry.get("EventName") or entry["MetricName"]).lower(): entry for entry in whole}
            names = [name for name, entry in listed.items() if "EventName" in entry]
            # Events with a register or a threshold are few, and the likeliest to go wrong.
            unusual = [name for name in names if {"MSRValue", "CounterMask", "AnyThread"} & listed[name].keys()]
            for name in sorted({*random.sample(names, EVENTS_OF_EACH_CORE), *random.sample(unusual, min(6, len(unusual)))}):
                encodings.append("{} {} {} {} {:x} {:x}".format(cpu, driver, pmu, name, *encoding(cpu, pmu, name, listed)))
            for smt in ("OFF", "SMT", "CORES") if "cpu_clk_unhalted.thread_any" in listed else ("OFF",):
                known = {"#smt_on": smt != "OFF", "#core_wide": smt != "SMT", "#slots": slots}
                counts, percents = topdown(cpu, pmu, listed, known)
                scripted = " ".join(f"{TYPES[pmu]:x}:{config:x}={count:x}" for config, count in counts.items())
                shares += [f"{cpu} {driver} {slots} {smt} {pmu} {','.join(f'{part:.6f}' for part in percents)} {scripted}"] * bool(percents)
    (HERE / "encodings.txt").write_text("\n".join(encodings) + "\n")
    (HERE / "topdown.txt").write_text("\n".join(shares) + "\n")


if __name__ == "__main__":
    main()
