"""The snippets in llvm-mca's simulation of Neoverse cores, which stands in for timing them on one.

A chain, less its helpers, must take the latency that the model gives the instruction alone.
"""

import json
import subprocess

import pytest

from opbench.snippets.parallel import example, parallel_snippets
from opbench.snippets.probes import probe
from opbench.snippets.serial import serial_snippet
from opbench.snippets.subject import subjects
from opbench.targets import registry

TARGET = registry.load("aarch64")
ITERATIONS = 200

PAIRS = {
    "adcs reg64, reg64, reg64": "op2>op1 flags.nzcv>op1 op3>flags.nzcv flags.nzcv>flags.nzcv",
    "cmp reg64, reg64": "op1>flags.nzcv",
    "csel reg32, reg32, reg32, cond": "op2>op1 flags.nzcv>op1",
    "add reg64, reg64, reg64, lsr imm": "op2>op1 op3>op1",
    "add reg64, reg64, reg32, sxtw": "op3>op1",
    "bfi reg64, reg64, imm, imm": "op1>op1 op2>op1",
    "madd reg64, reg64, reg64, reg64": "op2>op1",
    "sdiv reg64, reg64, reg64": "op2>op1 op3>op1",
    "crc32x reg32, reg32, reg64": "op3>op1",
    "fmla v.4s, v.4s, v.4s": "op2>op1 op3>op1",
    "fdiv d, d, d": "op3>op1",
    "tbl v.16b, {v.16b, v.16b, v.16b}, v.16b": "op2>op1 op3>op1",
    "ldr reg64, [reg64, imm]": "op2.base>op1",
    "ldrb reg32, [reg64, reg64]": "op2.base>op1 op2.index>op1",
    "ldp reg64, reg64, [reg64, imm]": "op3.base>op1 op3.base>op2",
    "ldr reg64, [reg64], imm": "op2.base>op1",
}
SCALABLE_PAIRS = {
    "fmul z.s, p/m, z.s, z.s": "op1>op1 op4>op1",
    "and p.b, p/z, p.b, p.b": "op2>op1",
    "cmpeq p.b, p/z, z.b, z.b": "op2>op1",
}
# With the helper on the way back, whose cost only the round trip shows.
CROSSINGS = {
    "fmov d, reg64": "op2>op1",
    "fcmp d, d": "op1>flags.nzcv",
    "fcsel d, d, d, cond": "flags.nzcv>op1",
    "ldr q, [reg64, imm]": "op2.base>op1",
    "ld2 {v.4s, v.4s}, [reg64]": "op2.base>op1",
    "cntp reg64, p, p.b": "op3>op1",
    "whilelo p.b, reg64, reg64": "op3>op1",
    "add z.s, p/m, z.s, z.s": "op2>op1",
}


@pytest.fixture(scope="module")
def simulate(program):
    def run(core, *blocks):
        """For each block: its cycles, and the model's latency and throughput for each instruction."""
        text = "".join(
            "\n".join([f"# LLVM-MCA-BEGIN {n}", *map(TARGET.spell, code), "# LLVM-MCA-END\n"])
            for n, code in enumerate(blocks)
        )
        options = ["-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}", "--json"]
        done = subprocess.run([program("llvm-mca-19"), *options], input=text, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [
            (x["SummaryView"]["TotalCycles"] / ITERATIONS, x["InstructionInfoView"]["InstructionList"])
            for x in json.loads(done.stdout)["CodeRegions"]
        ]

    return run


def chains(name, pairs, delays=0):
    for subject in subjects(TARGET.idioms, TARGET.form(name)):
        for pair in pairs.split():
            ends = (subject.variables[end] for end in pair.split(">"))
            yield subject, serial_snippet(subject, *ends, delays)


def net_cycles(simulate, core, subject, chain):
    """What is left of a chain without its helpers, each timed alone; and the form's own latency."""
    probes = [probe(subject, link) for link in chain.links]
    (cycles, listed), *helpers = simulate(core, chain.snippet.code, *(x.code for x in probes))
    cost = sum(round(taken) / x.instances for x, (taken, _) in zip(probes, helpers, strict=True))
    return (cycles - cost) / chain.snippet.instances, listed[0]["Latency"]


@pytest.mark.parametrize(
    ("core", "name"),
    [*(("neoverse-n1", x) for x in PAIRS), *(("neoverse-v2", x) for x in PAIRS | SCALABLE_PAIRS)],
)
def test_a_chain_less_its_helpers_takes_the_latency_of_the_form(simulate, core, name):
    for subject, chain in chains(name, (PAIRS | SCALABLE_PAIRS)[name]):
        cycles, latency = net_cycles(simulate, core, subject, chain)
        assert cycles == pytest.approx(latency, abs=0.15), list(map(TARGET.spell, chain.snippet.code))


@pytest.mark.parametrize("name", CROSSINGS)
def test_a_chain_between_register_files_passes_through_every_instruction_once(simulate, name):
    ((_, chain),) = chains(name, CROSSINGS[name])
    ((cycles, listed),) = simulate("neoverse-v2", chain.snippet.code)
    on_chain = 1 + sum(len(link.forms) for link in chain.links)
    assert cycles == pytest.approx(sum(x["Latency"] for x in listed[:on_chain]), abs=0.15)


@pytest.mark.parametrize(
    ("name", "pair"), [("madd reg64, reg64, reg64, reg64", "op4>op1"), ("fmla v.4s, v.4s, v.4s", "op1>op1")]
)
def test_an_accumulator_shows_its_late_forwarding(simulate, name, pair):
    ((subject, chain),) = chains(name, pair)
    cycles, latency = net_cycles(simulate, "neoverse-v2", subject, chain)
    assert cycles == pytest.approx(latency / 2, abs=0.15)


@pytest.mark.parametrize("name", ["ldr reg64, [reg64], imm", "str q, [reg64, imm]!"])
def test_a_base_is_written_back_in_a_cycle(simulate, name):
    for delays in (0, 3):
        ((subject, chain),) = chains(name, "op2.base>op2.base", delays)
        assert net_cycles(simulate, "neoverse-v2", subject, chain)[0] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("name", "pair"),
    [
        ("cmp reg64, reg64", "op1>flags.nzcv"),
        ("csel reg64, reg64, reg64, cond", "flags.nzcv>op1"),
        ("cset reg32, cond", "flags.nzcv>op1"),
    ],
)
def test_no_chain_or_probe_has_a_compare_that_a_core_could_fuse_with_a_select(name, pair):
    ((subject, chain),) = chains(name, pair)
    for snippet in (chain.snippet, *(probe(subject, link) for link in chain.links)):
        mnemonics = {instruction.form.mnemonic for instruction in snippet.code}
        assert len(mnemonics) == 2 and not ("cmp" in mnemonics and mnemonics & {"csel", "cset"})


def test_a_helper_on_a_list_is_timed_as_a_chain(simulate):
    ((subject, chain),) = chains("tbx v.16b, {v.16b, v.16b}, v.16b", "op2>op1", delays=1)
    for link in chain.links:
        ((cycles, _),) = simulate("neoverse-v2", probe(subject, link).code)
        assert cycles == pytest.approx(4, abs=0.15)


@pytest.mark.parametrize(
    "name",
    [
        "add reg64, reg64, reg64",
        "fmla v.4s, v.4s, v.4s",
        "fmad z.s, p/m, z.s, z.s",
        "ldr q, [reg64, imm]",
        "ldr reg64, [reg64], imm",
        "ld1 {v.4s}, [reg64], reg64",
    ],
)
def test_the_best_parallel_snippet_reaches_the_throughput_of_the_form(simulate, name):
    (subject,) = subjects(TARGET.idioms, TARGET.form(name))
    snippets = parallel_snippets(subject)
    (_, (alone,)), *timed = simulate("neoverse-v2", [example(subject)], *(x.code for x in snippets))
    best = min(cycles / x.instances for x, (cycles, _) in zip(snippets, timed, strict=True))
    assert best == pytest.approx(alone["RThroughput"], rel=0.08)
