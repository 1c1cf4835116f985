import archspec.cpu
import pytest

from opbench.targets.core_ids import identified_core
from opbench.targets.llvm_cpus import llvm_cpu_of, unmasked


def flags(core, *hidden):
    """As /proc/cpuinfo lists them."""
    return [{"sse3": "pni"}.get(x, x) for x in archspec.cpu.TARGETS[core].features - set(hidden)]


@pytest.mark.parametrize(
    ("answer", "listed", "core"),
    [
        ("x86_64_v4", flags("zen4", "pku", "flush_l1d"), "zen4"),
        ("x86_64_v4", flags("zen5", "pku", "flush_l1d", "movdiri", "movdir64b", "rdseed"), "zen5"),
        ("zen2", flags("zen3", "pku"), "zen3"),
        ("zen2", flags("zen2"), "zen2"),
        ("zen4", flags("zen4"), "zen4"),
        ("x86_64_v4", flags("zen4", "pku", "gfni"), "x86_64_v4"),
    ],
)
def test_a_core_is_named_though_a_hypervisor_hides_system_features(answer, listed, core):
    assert unmasked(answer, "AuthenticAMD", listed) == core


@pytest.mark.parametrize(
    "core",
    [x for x in archspec.cpu.TARGETS.values() if x.vendor in {"AuthenticAMD", "GenuineIntel"}],
    ids=str,
)
def test_no_core_is_taken_for_a_successor_that_differs_only_in_hidden_features(core):
    assert unmasked(core.name, core.vendor, flags(core.name)) == core.name


def test_a_core_with_no_such_flags_keeps_its_name():
    assert unmasked("neoverse_n1", "", []) == "neoverse_n1"


def x86(vendor, family, model, **more):
    return {"vendor_id": vendor, "cpu family": str(family), "model": str(model), **more}


def intel(model, **more):
    return x86("GenuineIntel", 6, model, **more)


@pytest.mark.parametrize(
    ("cpuinfo", "kind", "core", "llvm_cpu"),
    [
        ({"CPU implementer": "0x41", "CPU part": "0xd0b"}, "", "cortex_a76", "cortex-a76"),
        ({"CPU implementer": "0x41", "CPU part": "0xd0c"}, "", "neoverse_n1", "neoverse-n1"),
        (intel(151), "core", "alderlake", "alderlake"),
        (intel(151), "atom", "gracemont", "gracemont"),
        (intel(190), "", "gracemont", "gracemont"),
        (intel(175), "", "crestmont", "sierraforest"),
        (intel(85, flags="avx512f"), "", "skylake_avx512", "skylake-avx512"),
        (intel(85, flags="avx512f avx512_vnni"), "", "cascadelake", "cascadelake"),
        (x86("AuthenticAMD", 25, 1), "", "zen3", "znver3"),
        (x86("AuthenticAMD", 25, 17), "", "zen4", "znver4"),
        (x86("AuthenticAMD", 26, 2), "", "zen5", "znver5"),
    ],
)
def test_a_core_is_named_by_its_own_numbers(cpuinfo, kind, core, llvm_cpu):
    assert (identified_core(cpuinfo, kind), llvm_cpu_of(core)) == (core, llvm_cpu)


@pytest.mark.parametrize(
    "cpuinfo",
    [
        {},
        {"CPU implementer": "0x61", "CPU part": "0x000"},
        intel(151),
        intel(1),
        x86("HygonGenuine", 24, 1),
        x86("AuthenticAMD", 23, 49) | {"model name": "AMD EPYC-Rome Processor"},
        intel(85) | {"model name": "Intel Xeon Processor (Skylake, IBRS)"},
    ],
)
def test_numbers_that_are_unknown_shared_or_made_up_name_no_core(cpuinfo):
    assert identified_core(cpuinfo, "") is None
