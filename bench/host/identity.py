"""Describes the machine that a run is made on."""

import platform
import re
from importlib.metadata import version

from opbench.bench.engine.runner import Runner
from opbench.bench.host.topology import CPUS, core_kind, read_text
from opbench.results.records.run import Host
from opbench.targets.llvm_cpus import unmasked

# The lines of /proc/cpuinfo that identify a core, by the names that a run gives them.
_IDENTITY = {
    "vendor_id": "vendor", "cpu family": "family", "model": "model", "stepping": "stepping",
    "CPU implementer": "implementer", "CPU part": "part", "CPU variant": "variant",
    "CPU revision": "revision",
}  # fmt: skip
_FROM_PYPERF = ("cpu_count", "cpu_config", "aslr", "platform", "python_version")


def _cpuinfo(cpu: int) -> dict[str, str]:
    for block in (read_text("/proc/cpuinfo") or "").split("\n\n"):
        fields = {
            key.strip(): value.strip() for key, _, value in (x.partition(":") for x in block.splitlines())
        }
        if fields.get("processor") == str(cpu):
            return fields
    return {}


def cpu_model(cpu: int) -> str:
    """The same text on any two cores that should time alike."""
    fields = _cpuinfo(cpu)
    return " ".join([*(fields.get(key, "") for key in (*_IDENTITY, "microcode")), core_kind(cpu)])


def core_name(cpu: int) -> str:
    import archspec.cpu

    fields = _cpuinfo(cpu)
    return unmasked(archspec.cpu.host().name, fields.get("vendor_id", ""), fields.get("flags", "").split())


def describe_host(target: str, runner: Runner, cpu: int) -> Host:
    import pyperf

    harness, fields = runner.harness, _cpuinfo(cpu)
    metadata = pyperf.Run([1.0], collect_metadata=True).get_metadata()
    # An emulator passes on the real machine's /proc/cpuinfo.
    core = "emulator" if harness.emulated else core_name(cpu)
    details = {name: fields[key] for key, name in _IDENTITY.items() if key in fields and not harness.emulated}
    details |= {key: str(metadata[key]) for key in _FROM_PYPERF if key in metadata}
    if kind := core_kind(cpu):
        details["core_kind"] = kind
    bypass = re.search(r"Speculation_Store_Bypass:\s*(.*)", read_text(f"/proc/{runner.pid}/status") or "")
    return Host(
        target=target,
        cpu=harness.cpu_name or metadata.get("cpu_model_name") or core,
        core=core,
        clock="calibrated",
        name=metadata.get("hostname"),
        microcode=None if harness.emulated else fields.get("microcode"),
        kernel=platform.release(),
        hypervisor=harness.hypervisor or read_text("/sys/hypervisor/type"),
        smt=read_text(CPUS / "smt/control"),
        store_bypass=bypass[1] if bypass else None,
        mitigations={path.name: read_text(path) or "" for path in sorted(CPUS.glob("vulnerabilities/*"))},
        opbench=version("opbench"),
        emulated=harness.emulated,
        vector_bits=harness.vector_bits,
        details=details,
    )
