import os
from types import SimpleNamespace

import pytest

from opbench.bench.host import identity

PARTS = {0: "0xd05", 1: "0xd0b", 10: "0xfff"}
CPUINFO = "\n\n".join(
    f"processor\t: {cpu}\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU part\t: {part}"
    for cpu, part in reversed(PARTS.items())
)


@pytest.fixture
def describe(monkeypatch):
    monkeypatch.setattr(identity, "read_text", {"/proc/cpuinfo": CPUINFO}.get)

    def on(cpu, emulated=False):
        harness = SimpleNamespace(emulated=emulated, cpu_name=None, hypervisor=None, vector_bits=None)
        return identity.describe_host("aarch64", SimpleNamespace(harness=harness, pid=os.getpid()), cpu)

    return on


@pytest.mark.parametrize(("cpu", "core"), [(0, "cortex_a55"), (1, "cortex_a76")])
def test_a_run_is_of_the_core_that_it_ran_on(describe, cpu, core):
    host = describe(cpu)
    assert (host.core, host.details["part"], host.details.get("core_is_guess")) == (core, PARTS[cpu], None)


def test_the_name_of_an_unknown_core_is_marked_as_a_guess(describe):
    assert describe(10).details["core_is_guess"] == "yes"


def test_an_emulator_does_not_take_the_real_core_for_its_own(describe):
    host = describe(1, emulated=True)
    assert (host.core, host.details.get("part")) == ("emulator", None)
