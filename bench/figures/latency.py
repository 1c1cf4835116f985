"""One operand pair's latency: its chain's time, less its helpers'.

Every valid chain is an upper bound, so where one may have met with an accident, others are tried.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce

from opbench.bench.engine.estimator import Question
from opbench.bench.engine.program import Doubt
from opbench.bench.engine.thresholds import is_whole
from opbench.bench.figures.context import Context, Measured
from opbench.bench.figures.latency_figure import MAIN_MEMORY_CYCLES, Search, kind_of, latency_figure
from opbench.bench.figures.timed_chain import BETTER, LATE, LEAST_CHAIN, NEAR, Timed, lower, shows
from opbench.results.records.run import Latency, LatencyKind
from opbench.snippets.compiled import CaseKey, ChainCode, PairKey, PairOutline, Shape
from opbench.snippets.snippet import NoSnippetError, Strategy

_HELPER_CYCLES = 0.34
"""A generous guess at what a helper takes of a block's throughput."""
_LEAST_MICROCODE_CYCLES = 0.9
_SHARED_CORE = 2.1
"""How many times slower than its throughput a block may run beside a neighbour."""
_MOST_DELAYED = 45
"""Cycles. The delays for a slower chain would not fit in the CPU's window, so could not overlap."""
_UNCHAINED = -0.5
"""Cycles. A block that is this much faster than its helpers' chain does not wait for it."""
_RHYTHM_CYCLES = 1.5
"""A form that holds its ports for longer can fall into a rhythm, and into another beside a neighbour."""
_SUBTRACTED_CYCLES = 12
"""For each so many of them, a chain needs its visits once more."""
_DOUBTED = 0.4
"""The share of the clock's error beyond which a time is worth another shape."""
_MOST_RESHAPED = 16
_RINGS = (2, 3, 6)
_SPACINGS = (0.58, 0.67, 0.5, 0.62, 0.54, 0.92)
"""Shares of the issue slots to fill with NOPs: too few change nothing, and too many are the limit."""
_FIRST_SHAPES = 2
"""So many are tried first, and the others only if these leave something to gain."""


class PairMeter:
    """`throughput` tells whether a chain can be the limit. Methods raise FaultError or NoSnippetError."""

    def __init__(self, context: Context, case: CaseKey, pair: PairOutline, throughput: float) -> None:
        self._context, self.pair, self._throughput = context, pair, throughput
        self._key = PairKey(case, pair.source, pair.destination)
        self._is_disturbed = False
        self.has_searched = self.was_late = False
        """Whether other shapes of chain were tried, and whether one of them gained most of a cycle."""
        self._plain: Timed | None = None

    def measure(self, always_slowed: bool = False, is_suspect: bool = False) -> Measured[Latency]:
        """For a suspect, other chains are tried even if the first gives a whole number."""
        is_suspect |= self._context.code.outline.starts_late
        plain = self._best(Shape())
        if self.pair.can_displace:
            # Both are bounds. With few places, loads may be held back for stores that they do not depend on.
            with suppress(NoSnippetError):
                plain = self._better(plain, Shape(displaced=True))
        self._plain = plain
        if self._outlasts_throughput(plain) and not always_slowed and not self._context.code.outline.stalls:
            best = self._reshaped(plain, is_suspect, may_slow=True)
            self.was_late = best.cycles < plain.cycles - LATE
            return self._figure(best)
        # A chain that does not exist, or costs nothing, would read the same. Only a slowed one can tell.
        try:
            slowed = self._slowed(plain)
        except NoSnippetError:
            return self._figure(self.timed(plain.shape, exactly=True), LatencyKind.AT_MOST)
        if _UNCHAINED <= slowed.cycles < plain.cycles - LATE:
            slowed = self._slower_still(slowed)
        if slowed.cycles < _UNCHAINED:
            self._is_disturbed = False  # No neighbour can have made it that fast.
            return self._figure(slowed, LatencyKind.INDEPENDENT)
        if plain.cycles < LEAST_CHAIN or slowed.cycles < plain.cycles - BETTER - plain.timing.cycles / 100:
            return self._figure(self._reshaped(slowed, is_suspect))
        best = self._reshaped(plain, is_suspect)
        # Its time may be only its throughput, unless the slowed chain agrees or no chain could be shorter.
        is_confirmed = round(best.cycles) in (1, round(slowed.cycles)) or best.cycles < plain.cycles - BETTER
        return self._figure(
            best if best.is_whole else best.or_better(slowed), None if is_confirmed else LatencyKind.AT_MOST
        )

    def timed(self, shape: Shape, above: float = math.inf, exactly: bool = False) -> Timed:
        """A latency above `above`, or too low to tell anything by itself, is timed only roughly."""
        context = self._context
        chain = context.code.chain(self._key, shape)
        cost = context.costs.total(chain.helpers, partial(context.code.probe, self._key, shape))
        links = cost.cycles / chain.code.instances
        if chain.transfers:
            above = min(above, MAIN_MEMORY_CYCLES)
        question = Question(
            below=-math.inf
            if exactly
            else links + (2 * _UNCHAINED if shape.delays else LEAST_CHAIN - BETTER),
            above=links + chain.transfers + above,
            chain_above=_SHARED_CORE * self._unchained(chain)
            if 0 < self._throughput < _RHYTHM_CYCLES
            else math.inf,
            effort=1 + min(int(links / _SUBTRACTED_CYCLES), 2),
        )
        timed = Timed(shape, chain, context.timer.time(chain.code, question), cost)
        self._is_disturbed |= Doubt.NEIGHBOUR in (timed.timing.doubt, cost.doubt)
        return timed

    def _outlasts_throughput(self, plain: Timed) -> bool:
        """Whether only a chain of dependencies can account for its time."""
        # Helpers may wait for all of a slow form's µops, and the front end may limit a store that is renamed.
        is_slow = self._throughput >= max(_RHYTHM_CYCLES, plain.cycles / 1.1)
        if is_slow or (plain.chain.transfers and not plain.is_forwarded):
            return False
        return plain.cycles >= LEAST_CHAIN and plain.timing.cycles > 1.1 * self._unchained(plain.chain) + 0.1

    def _unchained(self, chain: ChainCode) -> float:
        """The most that an instance and its helpers could take if there were no chain."""
        helpers = chain.code.instructions / chain.code.instances - 1
        cycles = _HELPER_CYCLES * helpers
        if helpers and self._throughput >= _LEAST_MICROCODE_CYCLES:  # They may not issue in its cycle.
            cycles = max(cycles, 1)
        return self._throughput + cycles

    def _better(self, known: Timed, shape: Shape) -> Timed:
        if self._context.code.chain(self._key, shape).code.block == known.chain.code.block:
            return known
        return known.or_better(self.timed(shape, above=known.cycles - BETTER / 2))

    def _best(self, shape: Shape, above: float = math.inf) -> Timed:
        """Helpers that do not suit a form can only add time, so where they may not, others are tried too."""
        first = self.timed(shape, above)
        # A fraction of a cycle is the share of instances in which a helper took the form's port.
        may_be_delayed = first.chain.may_cross_domains or (first.chain.helpers and not first.is_whole)
        if (
            may_be_delayed
            and not first.chain.is_bound
            and first.cycles > (BETTER if shape.delays else LEAST_CHAIN)
        ):
            with suppress(NoSnippetError):
                return self._better(first, shape._replace(alternative=True))
        return first

    def _slowed(self, plain: Timed) -> Timed:
        if plain.timing.cycles > _MOST_DELAYED:
            raise NoSnippetError("too slow to be slowed")
        # A delay is two cycles or more. Together they must outlast the block even where they overlap.
        delays = math.ceil(0.8 * max(round(plain.timing.cycles), plain.helper_cycles + LEAST_CHAIN) + 0.53)
        first = self._best(Shape(delays))
        if min(first.cycles, plain.cycles) < _RHYTHM_CYCLES:
            return first
        # A form that starts only every few cycles can pull a chain into its rhythm, but not at two lengths.
        second = self._best(Shape(delays + 1))
        if second.cycles >= first.cycles - BETTER:
            return first
        also = (*second.timing.also, first.cycles + second.helper_cycles)
        return second._replace(timing=replace(second.timing, also=tuple(sorted(also))))

    def _slower_still(self, slowed: Timed) -> Timed:
        """A block may be limited by the CPU's window at about its helpers' time, but not at twice that."""
        with suppress(NoSnippetError):
            longer = self.timed(Shape(2 * slowed.shape.delays + 1), above=2 * _UNCHAINED)
            return longer if longer.cycles < 2 * _UNCHAINED else slowed
        return slowed

    def _reshaped(self, timed: Timed, is_suspect: bool, may_slow: bool = False) -> Timed:
        """In a full scheduler, some instances start a cycle late. Another shape shows the whole number."""
        cycles = round(timed.cycles)
        if cycles > 1 and (timed.timing.beside_neighbour or (cycles == 2 and not timed.chain.helpers)):
            # Every link can be a whole cycle late beside a neighbour, or where one-cycle copies follow
            # each other on different ports. A delay between them undoes that, or else a smaller ring.
            shapes = [Shape(timed.shape.delays + 1), *self._rings(timed)[: timed.chain.code.instances > 2]]
            others = self._all([partial(self._best, shape, cycles - 1 + LATE) for shape in shapes])
            timed = next((other for other in others if shows(other, cycles - 1)), timed)
        if timed.chain.is_bound or timed.timing.doubt is Doubt.NEIGHBOUR or timed.cycles > _MOST_RESHAPED:
            return timed
        # Seven late starts in eight come near a whole number, and a try costs only time.
        is_odd = not is_whole(timed.cycles, _DOUBTED * timed.timing.cycles) or timed.lead > 0 or is_suspect
        # Only a form that holds its ports for several cycles can make every instance late.
        if not is_odd and min(self._throughput, timed.cycles) < _RHYTHM_CYCLES:
            return timed
        below = round(timed.cycles) - 1 if timed.is_whole else math.floor(timed.cycles - NEAR)
        rings, spacings = self._rings(timed), self._spacings(timed, below)
        delayed = [timed.shape._replace(delays=timed.shape.delays + 1)] * may_slow
        first = (rings[:1] or [*delayed, *spacings][:_FIRST_SHAPES]) if is_odd else spacings[:_FIRST_SHAPES]
        try_shape = partial(self.timed, above=timed.cycles - BETTER)
        others = self._all([partial(try_shape, shape) for shape in first])
        is_promising = is_odd or any(other.cycles < timed.cycles - BETTER for other in others)
        # The last fraction of a cycle is of no interest in a bound that holds several of its helpers'.
        is_worthwhile = timed.cost.is_exact or is_suspect or timed.lead > LATE
        if is_promising and is_worthwhile and not any(shows(other, below) for other in others):
            rest = [
                partial(try_shape, shape) for shape in (*rings, *delayed, *spacings) if shape not in first
            ]
            # Slow helpers leave the form's ports idle.
            holds_ports = self._throughput >= _LEAST_MICROCODE_CYCLES
            others += self._all([*rest, *[partial(self._slowed, timed)] * (may_slow and holds_ports)])
        self.has_searched = is_promising
        return reduce(lower, others, timed)

    def _all(self, chains: Sequence[Callable[[], Timed]]) -> list[Timed]:
        """Those that can be made. They are timed at once, so that they can share a scrap of quiet."""

        def attempt(chain: Callable[[], Timed]) -> Timed | None:
            with suppress(NoSnippetError):
                return chain()
            return None

        return list(filter(None, self._context.timer.tasks.each(attempt, chains)))

    def _rings(self, timed: Timed) -> list[Shape]:
        code = timed.chain.code
        return [Shape(ring=x) for x in _RINGS if code.strategy is Strategy.ROTATION and x != code.instances]

    def _spacings(self, timed: Timed, below: int) -> list[Shape]:
        """Those that could show `below` cycles."""
        if self.pair.from_memory:  # Spaced out, a store may be renamed, and only NOPs be timed.
            return []
        timer = self._context.timer
        slots = (below + timed.helper_cycles) * timer.issue_width * timer.harness.nops_in_a_slot
        counts = dict.fromkeys(round(share * slots) for share in _SPACINGS)
        return [timed.shape._replace(nops=count) for count in counts if count]

    def _plain_time(self, winner: Timed, kind: LatencyKind) -> float | None:
        """The plain chain's, if another sweep might well give that: what a search gains is partly luck."""
        plain = self._plain
        if not plain or plain.cycles < winner.cycles + BETTER:
            return None
        may_stand = kind is LatencyKind.AT_MOST or (plain.is_whole and self._outlasts_throughput(plain))
        return plain.cycles if may_stand else None

    def _figure(self, timed: Timed, kind: LatencyKind | None = None) -> Measured[Latency]:
        kind = kind or kind_of(timed, self.pair)
        search = Search(timed, kind, self.has_searched, self._is_disturbed, self._plain_time(timed, kind))
        return latency_figure(self._context, self._key.case, self.pair, search)
