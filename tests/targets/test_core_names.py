import archspec.cpu
import pytest

from opbench.targets.llvm_cpus import unmasked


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
