"""One operand pair's latency: its chain's time, less its helpers'."""

import math
from typing import NamedTuple

from opbench.bench.snippet_timer import Cost, SnippetTimer
from opbench.bench.timer import Timing
from opbench.results.records import Latency, LatencyKind
from opbench.snippets.plan import Pair
from opbench.snippets.serial import serial_snippet
from opbench.snippets.snippet import Action, Chain, NoSnippetError
from opbench.targets.figure_names import name_of

_HELPER_CYCLES = 0.34
"""A generous guess at what a helper takes of a block's throughput."""
_MOST_DELAYED = 45
"""Cycles. The delays for a slower chain would not fit in the CPU's window, so could not overlap."""


class Timed(NamedTuple):
    chain: Chain
    timing: Timing
    cost: Cost

    @property
    def helper_cycles(self) -> float:
        return self.cost.cycles / self.chain.snippet.instances

    @property
    def cycles(self) -> float:
        return self.timing.cycles - self.helper_cycles


def measure_latency(
    timer: SnippetTimer, pair: Pair, throughput: float, always_slowed: bool = False
) -> tuple[Latency, Timed]:
    """The figure, and the plain chain's timing. `throughput` tells whether the chain can be the limit."""
    if isinstance(pair.chain, str):
        raise NoSnippetError(pair.chain)
    plain = _time(timer, pair, pair.chain, throughput)
    snippet = plain.chain.snippet
    issue_cycles = throughput + _HELPER_CYCLES * (len(snippet.code) / snippet.instances - 1)
    if plain.cycles >= 0.85 and plain.timing.cycles > 1.1 * issue_cycles + 0.1 and not always_slowed:
        return _figure(timer, pair, plain), plain
    # A chain that does not exist, or costs nothing, would read the same. Only a slowed one can tell.
    try:
        slowed = _time_slowed(timer, pair, plain)
    except NoSnippetError:
        return _figure(timer, pair, plain, LatencyKind.AT_MOST), plain
    if slowed.cycles < -0.5:
        return _figure(timer, pair, slowed, LatencyKind.INDEPENDENT), plain
    is_confirmed = plain.cycles >= 0.85 and slowed.cycles > plain.cycles - 0.1 and slowed.timing.is_quiet
    return _figure(timer, pair, plain if is_confirmed else slowed), plain


def _time(timer: SnippetTimer, pair: Pair, chain: Chain, expected: float) -> Timed:
    cost = timer.cost(pair.subject, chain.links)
    # What is subtracted adds its noise to what is left.
    stretch = 3 if any(link.action is Action.DELAY for link in chain.links) else 1
    return Timed(chain, timer.time(chain.snippet, expected, stretch=stretch), cost)


def _time_slowed(timer: SnippetTimer, pair: Pair, plain: Timed) -> Timed:
    if plain.timing.cycles > _MOST_DELAYED:
        raise NoSnippetError("too slow to be slowed")
    # A delay is two cycles or more. Together they must outlast the block even where they overlap.
    delays = math.ceil(0.8 * plain.timing.cycles + 0.6)
    return _time(
        timer, pair, serial_snippet(pair.subject, pair.source, pair.destination, delays), plain.cycles
    )


def _figure(timer: SnippetTimer, pair: Pair, timed: Timed, kind: LatencyKind | None = None) -> Latency:
    subject, timing = pair.subject, timed.timing
    is_exact = timed.cost.is_exact and not timed.chain.is_bound
    kind = kind or (LatencyKind.EXACT if is_exact else LatencyKind.AT_MOST)
    tolerance = timer.timer.precision.tolerance
    if kind is LatencyKind.INDEPENDENT:
        # The time itself does not matter, so long as it is clearly short of the delays'.
        cycles, doubt = None, timing.doubt(1 / 3, -timed.cycles)
    else:
        cycles, doubt = round(max(timed.cycles, 0), 2), timing.doubt(tolerance, timed.cycles)
    doubt = doubt or timed.cost.doubt
    names = (pair.source.name, pair.destination.name)
    least = "" if timed.cost.is_exact else "at least "
    remark = (
        f"helpers take {least}{timed.helper_cycles:.3g} of an instance's cycles" if timed.chain.links else ""
    )
    return Latency(
        source=names[0],
        destination=names[1],
        variant=subject.case.variant,
        kind=kind,
        cycles=cycles,
        spread=0.0 if cycles is None else round(timing.spread, 3),
        stable=not doubt,
        samples=timing.samples,
        note="; ".join(filter(None, (doubt, subject.case.note))) or None,
        snippet=timer.listing(
            f"{subject.form.name}: {name_of(names, subject.case.variant)}", timed.chain.snippet, remark
        ),
    )
