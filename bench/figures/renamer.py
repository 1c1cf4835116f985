"""Finds what the renamer does with a form: idioms, eliminated moves and false dependencies."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from opbench.bench.engine.estimator import Question
from opbench.bench.engine.program import Doubt, FaultError
from opbench.bench.figures.context import Context, Finding
from opbench.bench.figures.latency import PairMeter
from opbench.results.records.run import Latency, LatencyKind
from opbench.snippets.compiled import CaseKey, PairKey, PairOutline, Shape
from opbench.snippets.snippet import NoSnippetError

FALSE_DEPENDENCY = "false dependency"
ZERO_IDIOM = "zero idiom"
BREAKING_IDIOM = "dependency-breaking idiom"
ELIMINATED_MOVE = "eliminated move"

DIFFERENT = 0.5
"""Cycles by which a variant's latency must differ from the plain one to be worth a row."""


def same_register(context: Context, plain: Sequence[Latency], throughput: float) -> Iterator[Finding]:
    moves = {(x.source, x.destination) for x in context.code.case(CaseKey()).pairs if x.is_move}
    is_eliminated = any(
        (x.source, x.destination) in moves and x.stable and x.cycles is not None and x.cycles < DIFFERENT
        for x in plain
    )
    if is_eliminated:
        yield Finding(trait=ELIMINATED_MOVE)
    # Intel's cores do not eliminate a move from a register to itself.
    for key in (CaseKey(shared=2), CaseKey(shared=1))[: 1 + is_eliminated]:
        with suppress(FaultError, NoSnippetError):  # One register in every place may well divide by zero.
            for pair in context.code.case(key).pairs:
                yield _same_register(context, key, pair, plain, throughput)
                return


def _same_register(
    context: Context, key: CaseKey, pair: PairOutline, plain: Sequence[Latency], throughput: float
) -> Finding:
    case = context.code.case(key)
    usual = [x.cycles or 0 for x in plain if x.source in case.shared and x.destination == pair.destination]
    if not usual:
        return Finding()
    figure, doubt = PairMeter(context, key, pair, throughput).measure()
    if doubt or abs((figure.cycles or 0) - max(usual)) < DIFFERENT:
        return Finding(is_disturbed=doubt is Doubt.NEIGHBOUR)
    if figure.kind is not LatencyKind.INDEPENDENT:
        return Finding((figure,))
    chain = context.code.chain(PairKey(key, pair.source, pair.destination), Shape())
    is_zero = False
    if chain.result and pair.destination in case.shared and not case.has_other_inputs:
        saved = context.timer.registers_after(chain.code)
        is_zero = not any(context.timer.harness.content_of(context.target.registers[chain.result], saved))
    return Finding((figure,), ZERO_IDIOM if is_zero else BREAKING_IDIOM)


def false_dependencies(context: Context, throughput: float) -> Iterator[Finding]:
    # A dependency that is no slower than the throughput holds nothing up.
    harmless = 1.1 * throughput + 0.2
    for pair in context.code.outline.overwrites:
        with suppress(FaultError, NoSnippetError):
            code = context.code.chain(PairKey(CaseKey(), pair.source, pair.destination), Shape()).code
            rough = context.timer.time(code, Question(below=harmless, above=harmless))
            if rough.cycles > harmless:
                figure, doubt = PairMeter(context, CaseKey(), pair, 0).measure(always_slowed=True)
                if figure.kind is LatencyKind.EXACT and not doubt:
                    trait = f"{FALSE_DEPENDENCY} on {figure.source}"
                    yield Finding((replace(figure, variant=FALSE_DEPENDENCY),), trait)
                yield Finding(is_disturbed=doubt is Doubt.NEIGHBOUR)
