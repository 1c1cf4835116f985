"""What the helpers in a chain add to its time. Each kind is timed alone on this host, once."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from opbench.bench.engine.estimator import Question
from opbench.bench.engine.program import Doubt, Timing
from opbench.bench.engine.tasks import Promise
from opbench.bench.engine.thresholds import is_whole
from opbench.bench.figures.snippet_timer import SnippetTimer
from opbench.snippets.compiled import Helper, ProbeCode
from opbench.snippets.snippet import NoSnippetError

_SIMPLE_TIE = 2.5
"""Cycles. A tie that takes longer is more than two logic instructions."""
_DELAYS = 4
_ELIMINATED = 0.7
"""A chain of helpers that runs this fast is held up only by the issue width."""
_PROBE = Question(below=_ELIMINATED, chain_above=_ELIMINATED, effort=3, priority=-2)
"""Every chain with a helper will rest on the answer, so it is worth more visits."""

Probes = Callable[[Helper, int], ProbeCode]
"""Gives the code that times a helper, among so many delays."""


class Cost(NamedTuple):
    cycles: float
    is_exact: bool
    """If not, `cycles` is the least that it can be."""
    doubt: Doubt | None = None


class HelperCosts:
    def __init__(self, timer: SnippetTimer) -> None:
        self._timer = timer
        self._known: dict[Helper, Promise[Cost]] = {}

    def total(self, helpers: list[tuple[Helper, int]], probes: Probes) -> Cost:
        total = Cost(0, True)
        for helper, count in helpers:
            cycles, is_exact, doubt = self._cost(helper, probes)
            total = Cost(total.cycles + cycles * count, total.is_exact and is_exact, total.doubt or doubt)
        return total

    def _cost(self, helper: Helper, probes: Probes) -> Cost:
        known = self._known.get(helper)
        if not known or (known.is_kept and (known.error or known.value.doubt is Doubt.NEIGHBOUR)):
            known = self._known[helper] = self._timer.tasks.start(partial(self._probe, helper, probes))
        return self._timer.tasks.result(known)

    def _probe(self, helper: Helper, probes: Probes) -> Cost:
        is_sure = True
        try:
            alone = probes(helper, 0)
            timing = self._timer.time(alone.code, _PROBE)
            if helper.is_tie and timing.cycles > _SIMPLE_TIE and alone.delay:
                delay = self._cost(alone.delay, probes)
                slowed, is_sure = self._slowed(helper, delay, probes), delay.is_exact
                # Too little is subtracted for a delay that is not exact, so the lower time is the safer.
                is_alone_lower = not is_sure and timing.cycles < slowed.cycles
                timing = replace(timing, doubt=timing.doubt or slowed.doubt) if is_alone_lower else slowed
        except NoSnippetError:
            return Cost(helper.crosses_files, False)
        # With several speeds, all that is known is that it takes no less than the fastest.
        doubt = None if timing.doubt is Doubt.SPEEDS else timing.doubt
        cycles = min(timing.cycles, *timing.also) if timing.doubt and timing.also else timing.cycles
        is_exact = is_sure and is_whole(cycles) and timing.doubt is not Doubt.SPEEDS
        if helper.crosses_files:
            # Only the round trip can be timed. Each way takes a cycle or more, so two cycles split evenly.
            return Cost(1, is_exact and round(cycles) == 1, doubt)
        if cycles < _ELIMINATED:
            return Cost(0, True, doubt)
        return Cost(round(cycles) if is_whole(cycles) else int(cycles), is_exact, doubt)

    def _slowed(self, helper: Helper, delay: Cost, probes: Probes) -> Timing:
        """Its time among delays. Microcoded helpers that follow each other closely may overlap."""
        timing = self._timer.time(probes(helper, _DELAYS).code, _PROBE._replace(chain_above=math.inf))
        subtracted = _DELAYS * delay.cycles
        also = tuple(cycles - subtracted for cycles in timing.also)
        return replace(
            timing, cycles=timing.cycles - subtracted, also=also, doubt=timing.doubt or delay.doubt
        )
