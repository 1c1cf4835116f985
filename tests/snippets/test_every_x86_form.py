"""Assembles the snippets of every form, and follows the data through what iced-x86 decodes them as."""

import re
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import cache
from itertools import chain
from multiprocessing import get_context

from msgspec.structs import replace

from opbench.snippets.assembler import Assembler
from opbench.snippets.plan import plan
from opbench.snippets.snippet import Chain, NoSnippetError, Strategy
from opbench.targets.registers import SPECIAL
from opbench.targets.target import unmet
from opbench.targets.x86_64.registers import X87
from support.dataflow import Flow, chain_faults, shortest_chain
from support.plans import pairs_of
from support.x86 import X86, iced, pair_of, plan_of

SHARES = 8
ZEROING = re.compile(r"xor reg32, reg32|(\{evex\} )?v?(pxord?|xorps)( [xyz]mm,?)+")
# What every x86-64 CPU has.
BASELINE = {"x87", "mmx", "sse", "sse2", "cmov"}
# It keeps the low half of every vector register, so there is no other register to turn to.
UNAVOIDABLE = {"vzeroupper"}


@cache
def places_of(register):
    return Flow().places(register)


@cache
def pops_of(form):
    instance = iced.Instruction()
    instance.code = form.encoding.shape.code
    return instance.fpu_stack_increment_info().increment


class X86Flow(Flow):
    """Knows the zero idiom, and that x87's registers are a stack."""

    top = 0

    def places(self, register):
        return (
            [("st", (self.top + int(register.name[2])) % 8)] if register.file == X87 else places_of(register)
        )

    def effects(self, instruction):
        reads, *rest = super().effects(instruction)
        is_zeroing = ZEROING.fullmatch(instruction.form.name) and reads[0] is reads[1]
        return [] if is_zeroing else reads, *rest

    def step(self, instruction, labels=None):
        if instruction.form.mnemonic == "fxch" and not labels:
            one, other = (x for x in instruction.writes() if x.file != SPECIAL)
            self.write(instruction, {one: self.of(other), other: self.of(one)})
        else:
            super().step(instruction, labels)

    def write(self, instruction, results):
        pops = pops_of(instruction.form)
        if pops >= 0 or X86.registers["st0"] in instruction.reads():
            super().write(instruction, results)
        self.top += pops
        if pops < 0:
            super().write(instruction, results)


class Decoder:
    def __init__(self, assembler):
        self._assembler = assembler
        self._instruction = cache(lambda code: X86.decode(code).instruction)

    def snippet(self, snippet):
        """As the CPU will see it, less any padding."""
        code = [self._instruction(self._assembler.assemble([x])) for x in snippet.code]
        is_padded = snippet.strategy is Strategy.PADDED
        return replace(snippet, code=tuple(x for x in code if not (is_padded and x.form.mnemonic == "nop")))


def faults_of(made, decoder):
    for pair in filter(None, pairs_of(made)):
        if isinstance(pair.chain, Chain) and pair not in made.overwrites:
            decoded = pair._replace(chain=replace(pair.chain, snippet=decoder.snippet(pair.chain.snippet)))
            # An exchange decodes with its operands in either order.
            checked = pair if made.form.mnemonic == "xchg" else decoded
            yield from (
                f"{pair.source.name} -> {pair.destination.name}: {x}"
                for x in chain_faults(checked, X86Flow())
            )
    for case in made.cases:
        if isinstance(case.parallel, str):
            yield case.parallel
            continue
        chains = [shortest_chain(case.subject, decoder.snippet(x), X86Flow()) for x in case.parallel]
        if made.form.name not in UNAVOIDABLE and all(length is not None and length < 6 for length in chains):
            yield f"every throughput snippet has a chain, of {chains} instances"


def check_share(share):
    """The reasons for forms that have no snippets, the faults, and the helpers that a CPU might lack."""
    plans, reasons = [], []
    for form in X86.forms[share::SHARES]:
        try:
            plans.append(plan(X86.idioms, form))
        except NoSnippetError as error:
            reasons.append(str(error))
    with closing(Assembler(X86)) as assembler:
        assembler.prepare(instruction for made in plans for instruction in made.instructions())
        decoder = Decoder(assembler)
        faults = {f"{made.form.name}: {fault}" for made in plans for fault in faults_of(made, decoder)}
    lacking = [
        (made.form.name, helper.name)
        for made in plans
        for helper in {instruction.form for instruction in made.instructions()}
        if unmet(helper.features, implied_by(made.form))
    ]
    return reasons, sorted(faults), lacking


def test_every_form_has_its_chains_and_no_others():
    with ProcessPoolExecutor(2, get_context("fork")) as pool:
        reasons, faults, lacking = (
            [*chain(*part)] for part in zip(*pool.map(check_share, range(SHARES)), strict=True)
        )
    assert len(reasons) < 0.03 * len(X86.forms)
    assert "" not in reasons
    assert faults == []
    assert lacking == []


def implied_by(form):
    """The features that every CPU with this form has."""
    features = BASELINE | {name for need in form.features for name in need.split("|")}
    operands = form.name.replace(",", " ").split()
    if any(name.startswith("avx512") for name in features):
        features |= {"avx512f", "avx2", "avx"}
    if features & {"avx512_vbmi", "avx512_vbmi2", "avx512_bitalg", "avx512_fp16"}:
        features |= {"avx512bw"}
    if "ymm" in operands and features - {"avx", "f16c", "fma", "fma4", "xop", *BASELINE}:
        features |= {"avx2"}
    return frozenset(features | ({"avx"} if form.mnemonic.startswith("v") else set()))


def test_the_check_sees_a_chain_that_is_cut():
    pair = pair_of("bt reg64, reg64", "op1", "flags.cf")
    snippet = replace(pair.chain.snippet, code=pair.chain.snippet.code[:1])
    faults = chain_faults(pair._replace(chain=replace(pair.chain, snippet=snippet)), X86Flow())
    assert "op1 does not wait for flags.cf" in faults


def test_the_check_sees_a_chain_that_is_not_broken():
    case = plan_of("adc reg64, reg64").cases[0]
    assert [shortest_chain(case.subject, snippet, X86Flow()) for snippet in case.parallel[:2]] == [1, 12]
