import platform
import struct
from contextlib import closing
from pathlib import Path

import pytest

from opbench.bench.engine.sampler import Sampler
from opbench.bench.host import topology
from opbench.bench.sweep.diagnosis import unknown_features
from support.x86 import X86

EVERYTHING = 0xFFFF_FFFF


class Cpu:
    """Claims every feature, under a kernel that saves only the state in `xcr0`."""

    def __init__(self, xcr0, highest_leaf=0x20, signature=EVERYTHING):
        self.xcr0, self.highest_leaf, self.signature = xcr0, highest_leaf, signature

    def call(self, code, data):
        leaf = struct.unpack("<4I", data)[0]
        if b"\x0f\x01\xd0" in code:
            return struct.pack("<4I", self.xcr0, 0, 0, 0)
        eax = {0: self.highest_leaf, 1: self.signature, 0x8000_0000: 0x8000_0020}.get(leaf, EVERYTHING)
        return struct.pack("<4I", eax, *[EVERYTHING] * 3)

    def auxiliary(self, key):
        return 0


def features(*arguments):
    from opbench.targets.x86_64.cpuid import Cpuid

    return Cpuid(Cpu(*arguments)).features()


@pytest.mark.parametrize(
    ("xcr0", "expected"),
    [(0x3, {"sse2"}), (0x7, {"sse2", "avx2", "fma"}), (0xE7, {"sse2", "avx2", "fma", "avx512f"})],
)
def test_a_feature_needs_the_kernel_to_save_its_registers(xcr0, expected):
    assert features(xcr0) & {"sse2", "avx2", "fma", "avx512f", "amx_tile", "fsgsbase"} == expected


class Sparse:
    """Has only these bits, as (leaf, subleaf, register): value, under a kernel that saves every state."""

    def __init__(self, bits, xcr0=0xE_00E7):
        self.xcr0 = xcr0
        self.bits = {(0, 0, 0): 0x24, (0x8000_0000, 0, 0): 0x8000_0021, (1, 0, 2): 1 << 27, **bits}

    def call(self, code, data):
        leaf, _, subleaf, _ = struct.unpack("<4I", data)
        if b"\x0f\x01\xd0" in code:
            return struct.pack("<4I", self.xcr0, 0, 0, 0)
        return struct.pack("<4I", *(self.bits.get((leaf, subleaf, register), 0) for register in range(4)))

    def auxiliary(self, key):
        return 0


@pytest.mark.parametrize(
    ("bits", "has_it"), [({(7, 1, 3): 1 << 14}, True), ({(0x8000_0021, 0, 0): 1 << 20}, True), ({}, False)]
)
def test_intel_and_amd_each_have_a_bit_for_prefetching_code(bits, has_it):
    forms = X86.forms_within(X86.harness(Sparse(bits)).features)
    assert any(form.mnemonic == "prefetchit0" for form in forms) == has_it


@pytest.mark.parametrize(
    ("version", "xcr0", "unknown"),
    [(2, 0xE_00E7, ("apx", "avx10.2")), (1, 0xE_00E7, ("apx",)), (2, 0x7, ())],
)
def test_extensions_that_have_no_forms_are_named_if_they_can_be_used(version, xcr0, unknown):
    cpu = Sparse({(7, 1, 3): 1 << 19 | 1 << 21, (0x24, 0, 1): 0x7_0000 | version}, xcr0)
    assert unknown_features(X86, X86.harness(cpu).features) == unknown


def test_a_leaf_past_the_highest_is_not_believed():
    assert features(0x7, 6) & {"avx", "avx2"} == {"avx"}


def test_the_code_that_measures_is_the_same_for_every_family_and_model():
    def code(signature):
        harness = X86.harness(Cpu(0x7, signature=signature))
        return harness.frame(b"", -1, -1), harness.fillers, harness.fences, harness.least_issue_width

    assert code(0xA10F11) == code(0x830F10) == code(0x50654)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")
def test_this_hosts_features_are_those_that_the_kernel_lists():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    listed = set(next(line for line in lines if line.startswith("flags")).split())
    same_names = {"sse2", "sse4a", "avx", "avx2", "fma", "f16c", "bmi2", "adx", "aes", "gfni", "avx512f"}
    with closing(Sampler(topology.default_cpu())) as sampler:
        assert sampler.harness.features & same_names == listed & same_names
