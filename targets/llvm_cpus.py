"""Translates between archspec's names for cores and LLVM's."""

import re


def llvm_cpu_of(core: str) -> str:
    import archspec.cpu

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
