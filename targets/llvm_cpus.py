"""archspec's names for cores, and LLVM's."""

import re
from collections.abc import Iterable

_OFTEN_HIDDEN = {"pku", "flush_l1d", "tsc_adjust", "waitpkg", "movdiri", "movdir64b", "rdseed"}
"""Features that archspec requires of some cores, and that a hypervisor hides or Linux does not list."""

_LLVM_CPUS = {"crestmont": "sierraforest", "skymont": "clearwaterforest", "darkmont": "clearwaterforest"}
"""LLVM knows these cores only by a chip that has no other kind. Darkmont is Skymont's nearest kin."""


def nearest_core(vendor: str, flags: Iterable[str]) -> str:
    """A guess at this machine's core from its features, for one whose numbers are not known."""
    import archspec.cpu

    return unmasked(archspec.cpu.host().name, vendor, flags)


def unmasked(core: str, vendor: str, flags: Iterable[str]) -> str:
    """The newest successor of archspec's answer whose features the kernel lists, hidden ones aside."""
    import archspec.cpu

    known = archspec.cpu.TARGETS
    features = {"sse3" if flag == "pni" else flag for flag in flags} | _OFTEN_HIDDEN  # Linux's name for it.
    later = [
        other
        for other in known.values()
        if other.vendor == vendor and known.get(core) in other.ancestors and other.features <= features
    ]
    return max(later, key=lambda other: len(other.ancestors)).name if later else core


def llvm_cpu_of(core: str) -> str:
    import archspec.cpu

    if core in _LLVM_CPUS:
        return _LLVM_CPUS[core]
    known = archspec.cpu.TARGETS.get(core)
    entries = known.compilers.get("clang", []) if known else []
    if entries and (spelled := re.search(r"-mcpu=([\w-]+)", entries[-1]["flags"])):
        return spelled[1]
    # archspec also lists stand-ins for compilers that are older than the core, such as znver3 for zen4.
    names: list[str] = [entry["name"] for entry in entries if "name" in entry]
    own = [name for name in names if name[-1] == core[-1]]
    return (own or names or [core.replace("_", "-")])[0]


def is_generic(core: str) -> bool:
    """archspec names a level of the ISA, such as x86_64_v3, where it does not recognise the core."""
    import archspec.cpu

    return core in archspec.cpu.TARGETS and archspec.cpu.TARGETS[core].vendor == "generic"


def core_of(llvm_cpu: str) -> str:
    import archspec.cpu

    return next((core for core in archspec.cpu.TARGETS if llvm_cpu_of(core) == llvm_cpu), llvm_cpu)
