"""Describes the machine that a run is made on."""

import os
import platform
import re
from collections.abc import Mapping
from importlib.metadata import version
from typing import Protocol

from opbench.bench.host.topology import CPUS, core_kind, read_text
from opbench.results.records.run import Host
from opbench.targets.core_ids import identified_core
from opbench.targets.harness import Harness
from opbench.targets.llvm_cpus import nearest_core

# The lines of /proc/cpuinfo that identify a core, by the names that a run gives them.
_IDENTITY = {
    "vendor_id": "vendor", "cpu family": "family", "model": "model", "stepping": "stepping",
    "CPU implementer": "implementer", "CPU part": "part", "CPU variant": "variant",
    "CPU revision": "revision",
}  # fmt: skip
_ASLR = {"0": "No randomization", "1": "Conservative randomization", "2": "Full randomization"}


class MeasuringProcess(Protocol):
    @property
    def harness(self) -> Harness: ...

    @property
    def pid(self) -> int | None: ...


def _cpuinfo(cpu: int) -> dict[str, str]:
    text = read_text("/proc/cpuinfo") or ""
    block = re.search(rf"^processor\s*: {cpu}$(\n.+)*", text, re.MULTILINE)
    lines = (line.partition(":") for line in (block[0] if block else "").splitlines())
    return {key.strip(): value.strip() for key, _, value in lines}


def cpu_model(cpu: int) -> str:
    """The same text on any two cores that should time alike."""
    fields = _cpuinfo(cpu)
    return " ".join([*(fields.get(key, "") for key in (*_IDENTITY, "microcode")), core_kind(cpu)])


def core_name(cpu: int) -> str:
    return _core(_cpuinfo(cpu), core_kind(cpu))[0]


def _core(fields: Mapping[str, str], kind: str) -> tuple[str, bool]:
    """The core's name, and whether that is only a guess."""
    if core := identified_core(fields, kind):
        return core, False
    return nearest_core(fields.get("vendor_id", ""), fields.get("flags", "").split()), True


def describe_host(target: str, runner: MeasuringProcess, cpu: int) -> Host:
    harness, kind, system = runner.harness, core_kind(cpu), os.uname()
    # An emulator passes on the real machine's /proc/cpuinfo.
    fields = {} if harness.emulated else _cpuinfo(cpu)
    core, is_guess = ("emulator", False) if harness.emulated else _core(fields, kind)
    details = {
        **{name: fields.get(key) for key, name in _IDENTITY.items()},
        "cpu_count": str(os.cpu_count() or ""),
        "cpu_config": _cpu_config(cpu),
        "aslr": _ASLR.get(read_text("/proc/sys/kernel/randomize_va_space") or ""),
        "platform": f"{system.sysname}-{system.release}-{system.machine}{_libc()}",
        "python_version": f"{platform.python_version()} (64-bit)",
        "core_kind": kind,
        "core_is_guess": "yes" if is_guess else None,
    }
    bypass = re.search(r"Speculation_Store_Bypass:\s*(.*)", read_text(f"/proc/{runner.pid}/status") or "")
    return Host(
        target=target,
        cpu=harness.cpu_name or fields.get("model name") or core,
        core=core,
        clock="calibrated",
        name=system.nodename or None,
        microcode=fields.get("microcode"),
        kernel=system.release,
        hypervisor=harness.hypervisor or read_text("/sys/hypervisor/type"),
        smt=read_text(CPUS / "smt/control"),
        store_bypass=bypass[1] if bypass else None,
        mitigations={path.name: read_text(path) or "" for path in sorted(CPUS.glob("vulnerabilities/*"))},
        opbench=version("opbench"),
        emulated=harness.emulated,
        vector_bits=harness.vector_bits,
        details={name: value for name, value in details.items() if value},
    )


def _cpu_config(cpu: int) -> str:
    """What sets the CPU's frequency, and what it does when idle."""
    files = {
        "driver": f"cpu{cpu}/cpufreq/scaling_driver",
        "governor": f"cpu{cpu}/cpufreq/scaling_governor",
        "no_turbo": "intel_pstate/no_turbo",
        "nohz_full": "nohz_full",
        "isolated": "isolated",
        "idle": "cpuidle/current_driver",
    }
    values = {name: read_text(CPUS / file) for name, file in files.items()}
    return "; ".join(f"{name}:{value}" for name, value in values.items() if value and value != "(null)")


def _libc() -> str:
    # `platform.platform` gives the same, but starts a process to learn more.
    name, release = platform.libc_ver()
    return f"-with-{name}{release}" if name else ""
