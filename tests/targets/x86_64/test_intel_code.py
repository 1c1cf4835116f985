"""The code that Intel's cores need, whatever CPU this is."""

import struct
from contextlib import closing

import pytest

from opbench.bench.engine.program import Setup
from opbench.bench.engine.sampler import Sampler
from opbench.bench.host import topology
from opbench.snippets.parallel import parallel_snippets
from opbench.snippets.snippet import Strategy
from opbench.snippets.subject import subjects
from opbench.targets.registers import units_of
from support.host import IS_X86
from support.x86 import X86, iced


class Intel:
    """Has every feature, and says that Intel made it."""

    def __init__(self, signature=0xC06F2):
        self.leaves = {
            0: struct.pack("<I", 0x20) + b"GenuntelineI",
            1: struct.pack("<I", signature) + b"\xff" * 12,
        }

    def call(self, code, data):
        leaf = struct.unpack_from("<I", data)[0] if b"\x0f\xa2" in code else None
        return self.leaves.get(leaf, b"\xff" * 16)

    def auxiliary(self, key):
        return 0


def mnemonics(code):
    return [f"{x}".split()[0] for x in iced.Decoder(64, code)]


def test_new_code_is_fenced_before_it_runs():
    assert mnemonics(X86.harness(Intel()).sync_code) == ["mfence", "lfence", "ret"]


@pytest.mark.parametrize(("read", "loads"), [([], 0), (["xmm1", "ymm2"], 3)])
def test_vector_inputs_are_loaded_again_after_the_state_is_restored(read, loads):
    units = units_of(X86.registers[name] for name in read)
    head = mnemonics(X86.harness(Intel()).heads(units, units)[0])
    assert head[head.index("xrstor64") :].count("movups") == 2 * loads


@pytest.mark.skipif(not IS_X86, reason="needs an x86-64 host")
@pytest.mark.parametrize(("kind", "feature"), [("xmm", "sse2"), ("ymm", "avx"), ("zmm", "avx512f")])
def test_loading_them_again_keeps_all_their_bits(kind, feature):
    with closing(Sampler(topology.default_cpu())) as sampler:
        harness = sampler.harness
        if feature not in harness.features:
            pytest.skip(f"this CPU lacks {feature}")
        registers = [X86.registers[f"{kind}{number}"] for number in (0, 7, 15)]
        contents = {x: bytes(range(at + 1, at + 1 + x.bits // 8)) for at, x in enumerate(registers)}
        units = units_of(registers)
        staged = sampler.stage(b"\x90", Setup(1, 1, units, units, harness.pack_state(contents)))
        saved = sampler.pilot([staged], [1]).saved.tobytes()
        assert {x: harness.content_of(x, saved) for x in registers} == contents


def snippets(name, settings=None):
    return parallel_snippets(subjects(X86.idioms, X86.form(name), settings)[0])


@pytest.mark.parametrize("name", ["inc mem8", "shr mem32, 1", "xadd reg32, reg32"])
def test_a_short_form_of_three_uops_has_a_block_that_fits_the_uop_cache(name):
    def uops_in_a_line(snippet):
        uops = 2 * snippet.instances + len(snippet.code)
        return 64 * uops / sum(len(X86.encode(x)) for x in snippet.code)

    assert min(map(uops_in_a_line, snippets(name))) <= 32


def test_no_block_moves_a_displacement_that_the_user_set():
    assert Strategy.RECIPE not in {x.strategy for x in snippets("inc mem64", {"op1.disp": 0})}
