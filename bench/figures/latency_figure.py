"""Makes a latency's figure from the chain that won: its kind, its spread and its doubt."""

from typing import NamedTuple

from opbench.bench.engine.program import Doubt, doubt_text
from opbench.bench.figures.context import Context, Measured
from opbench.bench.figures.timed_chain import LATE, NEAR, SUBTRACTION_ERROR, Timed
from opbench.results.records.run import Latency, LatencyKind
from opbench.snippets.compiled import CaseKey, PairOutline
from opbench.targets.figure_names import name_of

MAIN_MEMORY_CYCLES = 300
"""A chain through memory that takes longer has left the core, and is worth only a rough time."""
_EXACT = 0.1
"""Cycles. A latency this far from a whole number has something else in it."""


class Search(NamedTuple):
    """What came of trying a pair's chains."""

    winner: Timed
    kind: LatencyKind
    has_reshaped: bool
    is_disturbed: bool
    """Some chain was timed beside a neighbour, so it is not known which one is the best."""
    plain_cycles: float | None
    """The plain chain's, if another sweep might well give that."""


def kind_of(timed: Timed, pair: PairOutline) -> LatencyKind:
    """A dependency takes whole cycles, and never fewer. Only a chain that stays in memory has an average."""
    is_sound = _stays_in_memory(timed, pair) or (_distance(timed) < _EXACT and timed.lead <= LATE)
    is_exact = is_sound and timed.cost.is_exact and not timed.chain.is_bound
    return LatencyKind.EXACT if is_exact else LatencyKind.AT_MOST


def latency_figure(context: Context, key: CaseKey, pair: PairOutline, search: Search) -> Measured[Latency]:
    timed, case = search.winner, context.code.case(key)
    timing, helpers = timed.timing, timed.helper_cycles
    doubt = Doubt.NEIGHBOUR if search.is_disturbed else timing.doubt or timed.cost.doubt
    if context.code.outline.leaves_core or (timed.chain.transfers and timed.cycles > MAIN_MEMORY_CYCLES):
        doubt = Doubt.MAIN_MEMORY
    cycles, spread, also = None, 0.0, tuple[float, ...]()
    if search.kind is not LatencyKind.INDEPENDENT:
        cycles, also = (
            round(max(timed.cycles, 0), 2),
            tuple(round(max(x - helpers, 0), 2) for x in timing.also),
        )
        if search.plain_cycles:
            also = tuple(sorted({*also, round(search.plain_cycles, 2)}))
        # What is known to be a whole number is off by at least its distance from that.
        is_off = timed.is_whole or _distance(timed) < NEAR or search.has_reshaped
        error = _distance(timed) if is_off and not _stays_in_memory(timed, pair) else 0
        spread = round(max(timing.spread, SUBTRACTION_ERROR * helpers, error), 3)
    least = "" if timed.cost.is_exact and not timed.chain.transfers else "at least "
    remark = f"helpers take {least}{helpers:.3g} of an instance's cycles" if helpers else ""
    figure = Latency(
        source=pair.source,
        destination=pair.destination,
        variant=case.variant,
        kind=search.kind,
        cycles=cycles,
        spread=spread,
        stable=not doubt,
        samples=timing.samples,
        also=also,
        note="; ".join(filter(None, (doubt_text(doubt, also), case.note))) or None,
        snippet=context.listing(
            name_of((pair.source, pair.destination), case.variant), timed.chain.code, remark
        ),
    )
    return Measured(figure, doubt)


def _distance(timed: Timed) -> float:
    """Of the figure as it is printed, from a whole number."""
    return round(abs(round(timed.cycles, 2) - round(timed.cycles)), 2)


def _stays_in_memory(timed: Timed, pair: PairOutline) -> bool:
    return pair.from_memory and not timed.chain.helpers
