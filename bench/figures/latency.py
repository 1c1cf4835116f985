"""One operand pair's latency: its chain's time, less its helpers'."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from opbench.bench.engine.timer import NOISY, Timing
from opbench.bench.figures.confirmation import Visit
from opbench.bench.figures.snippet_timer import Cost, SnippetTimer
from opbench.results.records.run import Latency, LatencyKind
from opbench.snippets.plan import Pair
from opbench.snippets.serial import displaced_snippet, serial_snippet, spaced
from opbench.snippets.snippet import Action, Chain, NoSnippetError
from opbench.snippets.subject import Subject
from opbench.targets.figure_names import name_of
from opbench.targets.model import Kind
from opbench.targets.registers import VECTOR

_HELPER_CYCLES = 0.34
"""A generous guess at what a helper takes of a block's throughput."""
_LEAST_MICROCODE_CYCLES = 0.9
_MOST_DELAYED = 45
"""Cycles. The delays for a slower chain would not fit in the CPU's window, so could not overlap."""
_LEAST_FORWARDING = 3.5
"""Cycles. A store that reaches a load sooner was renamed away."""
_WHOLE = 0.1
_UNCHAINED = -0.5
"""Cycles. A block that is this much faster than its helpers' chain does not wait for it."""
_RHYTHM_CYCLES = 1.5
_MAIN_MEMORY_CYCLES = 300
_SUBTRACTION_ERROR = 0.003
"""What the clock's calibration may be off by, which counts for all that is subtracted."""
_MOST_SPACED = 16
_SPACINGS = (0.58, 0.67, 0.5, 0.62, 0.54)
"""Shares of the issue slots to fill with NOPs: too few change nothing, and too many are the limit."""


class Timed(NamedTuple):
    chain: Chain
    timing: Timing
    cost: Cost

    @property
    def helper_cycles(self) -> float:
        links = self.cost.cycles / self.chain.snippet.instances
        # A load or a store cannot be timed alone, but takes a cycle or more unless memory is renamed.
        return links + self.chain.transfers * (self.timing.cycles - links > _LEAST_FORWARDING)

    @property
    def cycles(self) -> float:
        return self.timing.cycles - self.helper_cycles

    @property
    def fraction(self) -> float:
        return abs(self.cycles - round(self.cycles))

    @property
    def is_whole(self) -> bool:
        return self.fraction <= _WHOLE + self.timing.cycles / 100

    @property
    def is_delayed_by_helpers(self) -> bool:
        """A fraction of a cycle is the share of instances in which a helper took the form's port."""
        return bool(self.chain.links) and not self.is_whole


class _Choice(NamedTuple):
    """The chain that gives a pair's figure."""

    timed: Timed
    plain: Timed
    kind: LatencyKind | None = None
    witness: Timed | None = None
    """A slowed chain, which is all that shows the figure to be no lower."""


class PairMeter:
    """Making one takes a first look at the pair. `throughput` tells whether a chain can be the limit."""

    def __init__(
        self, timer: SnippetTimer, pair: Pair, throughput: float, always_slowed: bool = False
    ) -> None:
        self._timer, self._pair = timer, pair
        # Its plain chain may be held up by the decoders, or by each atomic update waiting for the last.
        always_slowed |= bool(pair.subject.special.pad or pair.subject.special.aligned_only)
        self._choose = partial(_choose, timer, pair, throughput, always_slowed)
        self._choice = choice = self._choose()
        self.plain = choice.plain
        self.first = _figure(timer, pair, choice.timed, choice.kind)

    def confirmed(self) -> Latency:
        return self._timer.confirm(self.first, self._again)

    def _again(self, visit: Visit) -> Latency:
        if visit is Visit.GLANCE:
            return self._glance()
        timed, _, kind, witness = self._choice
        if visit is Visit.REPEAT and kind is not LatencyKind.INDEPENDENT and not witness:
            timed = timed._replace(timing=_timing(self._timer, timed.chain, timed.cycles))
        else:
            timed, _, kind, _ = self._choose()
        return _figure(self._timer, self._pair, timed, kind)

    def _glance(self) -> Latency:
        timed, _, _, witness = self._choice
        seen = witness or timed
        timing = _timing(self._timer, seen.chain, seen.cycles, rough=True)
        cycles = timing.cycles - seen.helper_cycles
        if witness and cycles > timed.cycles - _WHOLE:
            cycles = timed.cycles
        return replace(
            self.first,
            cycles=None if cycles < _UNCHAINED else round(max(cycles, 0), 2),
            note=self.first.note if timing.is_quiet else NOISY,
        )


def _choose(timer: SnippetTimer, pair: Pair, throughput: float, always_slowed: bool) -> _Choice:
    if isinstance(pair.chain, str):
        raise NoSnippetError(pair.chain)
    plain = _time_best(timer, pair, pair.chain, 0, throughput)
    if displaced := displaced_snippet(pair.subject, pair.source, pair.destination):
        # Both are bounds. With few places, loads may be held back for stores that they do not depend on.
        other = _time(timer, pair.subject, displaced, plain.cycles)
        plain = other if other.cycles < plain.cycles - 1 or not other.timing.is_quiet else plain
    issue_cycles = _issue_cycles(plain.chain, throughput)
    if plain.cycles >= 0.85 and plain.timing.cycles > 1.1 * issue_cycles + 0.1 and not always_slowed:
        return _Choice(_unqueued(timer, pair, _uncrowded(timer, pair, plain, throughput)), plain)
    # A chain that does not exist, or costs nothing, would read the same. Only a slowed one can tell.
    try:
        slowed = _time_slowed(timer, pair, plain)
    except NoSnippetError:
        return _Choice(plain, plain, LatencyKind.AT_MOST)
    if slowed.cycles < _UNCHAINED:
        return _Choice(slowed, plain, LatencyKind.INDEPENDENT)
    if plain.cycles >= 0.85 and slowed.cycles > plain.cycles - 0.1 and slowed.timing.is_quiet:
        return _Choice(_uncrowded(timer, pair, plain, throughput), plain, witness=slowed)
    return _Choice(_uncrowded(timer, pair, slowed, throughput), plain)


def _issue_cycles(chain: Chain, throughput: float) -> float:
    """The most that an instance and its helpers could take if there were no chain."""
    helpers = len(chain.snippet.code) / chain.snippet.instances - 1
    cycles = _HELPER_CYCLES * helpers
    if helpers and throughput >= _LEAST_MICROCODE_CYCLES:  # Helpers may not issue in the same cycle as it.
        cycles = max(cycles, 1)
    return throughput + cycles


def _time_best(timer: SnippetTimer, pair: Pair, chain: Chain, delays: int, expected: float) -> Timed:
    """Helpers that do not suit a form can only add time, so where they may not, others are tried too."""
    first = _time(timer, pair.subject, chain, expected)
    may_cross_domains = any(link.source.file == link.destination.file == VECTOR for link in chain.links)
    helpers = pair.subject.helpers.alternative()
    if chain.is_bound or first.cycles < 0.1 or not helpers:
        return first
    if not (may_cross_domains or first.is_delayed_by_helpers):
        return first
    subject = replace(pair.subject, helpers=helpers)
    try:
        other = serial_snippet(subject, pair.source, pair.destination, delays)
        second = first if other.snippet.code == chain.snippet.code else _time(timer, subject, other, expected)
    except NoSnippetError:
        return first
    # A time taken beside a neighbour says nothing about which is better, and must be seen as such.
    is_better = second.cycles < first.cycles - _WHOLE and second.cost.is_exact
    return second if is_better or not second.timing.is_quiet else first


def _may_be_late(timed: Timed) -> bool:
    """A disturbed time is kept as it is, so that its doubt is not lost."""
    return timed.timing.is_quiet and not timed.chain.is_bound and timed.cycles <= _MOST_SPACED


def _uncrowded(timer: SnippetTimer, pair: Pair, timed: Timed, throughput: float) -> Timed:
    """In a full scheduler, some instances start a cycle late. Spaced out, they show the whole number."""
    baseline = timer.timer.canary.baseline
    if not _may_be_late(timed) or not baseline:
        return timed
    if pair.source.primary.kind is Kind.MEMORY:  # Spaced out, a store may be renamed, and only NOPs be timed.
        return timed
    # Only a form that holds its ports for several cycles can make every instance late.
    if timed.is_whole and min(throughput, timed.cycles) < _RHYTHM_CYCLES:
        return timed
    below = round(timed.cycles) - 1 if timed.is_whole else math.floor(timed.cycles)
    slots = (below + timed.helper_cycles) / baseline * timer.harness.nops_in_a_slot
    for count in dict.fromkeys(round(share * slots) for share in _SPACINGS[: 2 if timed.is_whole else None]):
        other = _time(timer, pair.subject, spaced(timed.chain, timer.harness.nop, count), timed.cycles)
        if not other.timing.is_quiet or abs(other.cycles - below) < _WHOLE:
            return other
    return timed


def _unqueued(timer: SnippetTimer, pair: Pair, timed: Timed) -> Timed:
    """A fraction that NOPs did not remove may go with slow helpers, which leave the form's ports idle."""
    if timed.is_whole or not _may_be_late(timed):
        return timed
    with suppress(NoSnippetError):
        slowed = _time_slowed(timer, pair, timed)
        if not slowed.timing.is_quiet or abs(slowed.cycles - math.floor(timed.cycles)) < _WHOLE:
            return slowed
    return timed


def _time(timer: SnippetTimer, subject: Subject, chain: Chain, expected: float) -> Timed:
    cost = timer.cost(subject, chain.links)
    return Timed(chain, _timing(timer, chain, expected), cost)


def _timing(timer: SnippetTimer, chain: Chain, expected: float, rough: bool = False) -> Timing:
    # What is subtracted adds its noise to what is left.
    stretch = 2 if any(link.action is Action.DELAY for link in chain.links) else 1
    return timer.time(chain.snippet, expected, rough, stretch)


def _time_slowed(timer: SnippetTimer, pair: Pair, plain: Timed) -> Timed:
    if plain.timing.cycles > _MOST_DELAYED:
        raise NoSnippetError("too slow to be slowed")
    # A delay is two cycles or more. Together they must outlast the block even where they overlap.
    delays = math.ceil(0.8 * plain.timing.cycles + 0.6)

    def slowed(count: int) -> Timed:
        chain = serial_snippet(pair.subject, pair.source, pair.destination, count)
        return _time_best(timer, pair, chain, count, plain.cycles)

    first = slowed(delays)
    if min(first.cycles, plain.cycles) < _RHYTHM_CYCLES:
        return first
    # A form that starts only every few cycles can pull a chain into its rhythm. Not at two lengths, though.
    second = slowed(delays + 1)
    return second if second.cycles < first.cycles - 0.5 or not second.timing.is_quiet else first


def _figure(timer: SnippetTimer, pair: Pair, timed: Timed, kind: LatencyKind | None = None) -> Latency:
    subject, timing = pair.subject, timed.timing
    is_exact = timed.cost.is_exact and not timed.chain.is_bound and not timed.is_delayed_by_helpers
    kind = kind or (LatencyKind.EXACT if is_exact else LatencyKind.AT_MOST)
    tolerance, least_spread = timer.timer.precision.tolerance, _SUBTRACTION_ERROR * timed.helper_cycles
    if kind is LatencyKind.INDEPENDENT:
        # The time itself does not matter, so long as it is clearly short of the delays'.
        cycles, doubt = None, timing.doubt(1 / 3, -timed.cycles)
    else:
        cycles = round(max(timed.cycles, 0), 2)
        doubt = timing.doubt(tolerance, max(timed.cycles, least_spread / tolerance))
    doubt = doubt or timed.cost.doubt
    if timed.chain.transfers and timed.cycles > _MAIN_MEMORY_CYCLES:
        doubt = "the chain runs through main memory, whose speed depends on the rest of the machine"
    names = (pair.source.name, pair.destination.name)
    least = "" if timed.cost.is_exact and not timed.chain.transfers else "at least "
    remark = (
        f"helpers take {least}{timed.helper_cycles:.3g} of an instance's cycles"
        if timed.helper_cycles
        else ""
    )
    return Latency(
        source=names[0],
        destination=names[1],
        variant=subject.case.variant,
        kind=kind,
        cycles=cycles,
        spread=0.0 if cycles is None else round(max(timing.spread, least_spread), 3),
        stable=not doubt,
        samples=timing.samples,
        note="; ".join(filter(None, (doubt, subject.case.note))) or None,
        snippet=timer.listing(
            f"{subject.form.name}: {name_of(names, subject.case.variant)}", timed.chain.snippet, remark
        ),
    )
