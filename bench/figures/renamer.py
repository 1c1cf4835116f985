"""Finds what the renamer does with a form: idioms, eliminated moves and false dependencies."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from opbench.bench.figures.latency import PairMeter
from opbench.bench.figures.snippet_timer import SnippetTimer
from opbench.results.records.run import Latency, LatencyKind
from opbench.snippets.plan import Pair, Plan, same_register_pair
from opbench.snippets.snippet import Chain

FALSE_DEPENDENCY = "false dependency"
ZERO_IDIOM = "zero idiom"
BREAKING_IDIOM = "dependency-breaking idiom"
ELIMINATED_MOVE = "eliminated move"

_DIFFERENT = 0.5
"""Cycles by which a variant must differ from the plain figure to be worth a row."""

Finding = tuple[Latency | None, str | None]
"""A figure to add, and the trait that it shows."""


def findings(
    timer: SnippetTimer, plan: Plan, plain: Sequence[Latency], throughput: float
) -> Iterator[Finding]:
    same = plan.same_register
    if any(_is_eliminated(plan, figure) for figure in plain):
        yield None, ELIMINATED_MOVE
        # Intel's cores do not eliminate a move from a register to itself.
        same = same or same_register_pair(plan.cases[0].subject, least_inputs=1)
    if same and isinstance(same.chain, Chain):
        yield _same_register(timer, same, plain, throughput)
    for pair in plan.overwrites:
        # A dependency that is no slower than the throughput holds nothing up.
        if isinstance(pair.chain, Chain):
            rough = timer.time(pair.chain.snippet, throughput, rough=True)
            if rough.is_quiet and rough.cycles > 1.1 * throughput + 0.2:
                yield _false_dependency(timer, pair)


def _is_eliminated(plan: Plan, figure: Latency) -> bool:
    ends = [plan.form.operand(name) for name in (figure.source, figure.destination)]
    is_move = figure.source != figure.destination and all(end.explicit and end.registers for end in ends)
    return is_move and figure.stable and figure.cycles is not None and figure.cycles < _DIFFERENT


def _same_register(timer: SnippetTimer, pair: Pair, plain: Sequence[Latency], throughput: float) -> Finding:
    meter = PairMeter(timer, pair, throughput)
    figure, timed = meter.first, meter.plain
    usual = [
        x.cycles or 0
        for x in plain
        if x.source in pair.subject.shared and x.destination == figure.destination
    ]

    def stands_out(figure: Latency) -> bool:
        return bool(usual) and figure.stable and abs((figure.cycles or 0) - max(usual)) >= _DIFFERENT

    if not stands_out(figure) or not stands_out(figure := meter.confirmed()):
        return None, None
    if figure.kind is not LatencyKind.INDEPENDENT:
        return figure, None
    result = timed.chain.result if pair.destination.name in pair.subject.shared else None
    is_zero = result and not any(timer.harness.content_of(result, timed.timing.saved_state))
    has_other_inputs = any(variable.name not in pair.subject.shared for variable in pair.subject.inputs)
    return figure, ZERO_IDIOM if is_zero and not has_other_inputs else BREAKING_IDIOM


def _false_dependency(timer: SnippetTimer, pair: Pair) -> Finding:
    meter = PairMeter(timer, pair, 0, always_slowed=True)
    figure = meter.confirmed() if meter.first.kind is LatencyKind.EXACT else meter.first
    if figure.kind is not LatencyKind.EXACT or not figure.stable:
        return None, None
    return replace(figure, variant=FALSE_DEPENDENCY), f"{FALSE_DEPENDENCY} on {figure.source}"
