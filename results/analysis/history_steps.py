"""Finds where one figure's history changed for good: in a step, or in a slow drift.

The history is cut into level stretches by least absolute deviation, with a price on each cut that
follows the figure's own run-to-run noise. A figure that always jumps about therefore earns no cut.
"""

import math
from bisect import insort
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise
from statistics import median

CONFIRMING_RUNS = 2
"""How many runs the oldest and the newest level need. One run alone may be noise."""
RUNS_NEEDED = 2 * CONFIRMING_RUNS
_PASSING_RUNS = 3
"""A level in the middle needs more: among thousands of figures, two noisy runs in a row do occur."""
_PRICE = 4.0
"""Of a cut, in mean run-to-run moves times log(runs). Above 4.3, a clean step in four runs is missed."""
_STEP_FIT = 0.7
"""A step blames one run, so it must fit clearly better than a slope."""
_RUNS_PER_STRAY = 4


class Shape(StrEnum):
    STEP = "step"
    DRIFT = "drift"
    FAILURE = "failure"
    """The form faults or times out, and so has no figures any more."""


@dataclass(frozen=True, slots=True)
class Level:
    cycles: float
    spread: float


@dataclass(frozen=True, slots=True)
class Shift:
    shape: Shape
    before: Level
    after: Level
    left: int
    """The position of the last value at the old level."""
    arrived: int
    """The position of the first value at the new level."""


Differs = Callable[[Level, Level], bool]


def find_shifts(cycles: Sequence[float], spreads: Sequence[float], differs: Differs) -> list[Shift]:
    """The changes that still hold in the newest runs, oldest first."""
    if len(cycles) < RUNS_NEEDED:
        return []
    smooth = _without_spikes(cycles)
    low, high = min(smooth), max(smooth)
    if not differs(Level(low, 0.0), Level(high, 0.0)):
        return []
    # Clipping keeps one wild run from passing for the usual noise, and hiding a small step.
    stretches = _level_stretches([math.log1p(min(max(value, low), high)) for value in cycles])
    history = _History(cycles, spreads, smooth, differs)
    now = history.level(stretches[-1])
    return [
        shift
        for shift in history.shifts(stretches)
        if differs(shift.before, now)
        and (now.cycles > shift.before.cycles) == (shift.after.cycles > shift.before.cycles)
    ]


def awaits_confirmation(cycles: Sequence[float], spreads: Sequence[float], differs: Differs) -> bool:
    """Whether the newest value is slower than all the others, so that one more run would make a step."""
    if len(cycles) < 2:
        return False
    slowest = max(cycles[:-1])
    return cycles[-1] > slowest and differs(
        Level(slowest, median(spreads[:-1])), Level(cycles[-1], spreads[-1])
    )


@dataclass(frozen=True, slots=True)
class _History:
    cycles: Sequence[float]
    spreads: Sequence[float]
    smooth: Sequence[float]
    differs: Differs

    def level(self, stretch: range) -> Level:
        cycles = median(self.cycles[at] for at in stretch)
        scatter = median(abs(self.cycles[at] - cycles) for at in stretch)
        return Level(cycles, max(scatter, median(self.spreads[at] for at in stretch)))

    def shifts(self, stretches: Sequence[range]) -> Iterator[Shift]:
        since_step = [stretches[0]]
        for old, new in pairwise(stretches):
            if step := self._step(old, new):
                yield from self._drift(since_step)
                yield step
                since_step = []
            since_step.append(new)
        yield from self._drift(since_step)

    def _step(self, old: range, new: range) -> Shift | None:
        before, after = self.level(old), self.level(new)
        if self.differs(before, after) and self._apart(old, new) and self._abrupt(old, new):
            return Shift(Shape.STEP, before, after, new.start - 1, new.start)
        return None

    def _abrupt(self, old: range, new: range) -> bool:
        """Whether two levels fit the runs around the cut better than a slope does."""
        reach = min(len(old), len(new))
        values = self.smooth[new.start - reach : new.start + reach]
        before, after = median(values[:reach]), median(values[reach:])
        slope = (after - before) / reach
        off_levels = sum(abs(value - (before if at < reach else after)) for at, value in enumerate(values))
        off_slope = sum(
            abs(value - before - slope * (at - (reach - 1) / 2)) for at, value in enumerate(values)
        )
        return off_levels < _STEP_FIT * off_slope

    def _drift(self, stretches: Sequence[range]) -> Iterator[Shift]:
        if len(stretches) < 2:
            return
        first, last = stretches[0], stretches[-1]
        # A drift goes on within the outer stretches, so their medians would understate it.
        before, after = self.level(first[:5]), self.level(last[-5:])
        if self.differs(before, after) and self._apart(first, last):
            yield Shift(Shape.DRIFT, before, after, self._edge(first, before), self._edge(last[::-1], after))

    def _edge(self, stretch: range, level: Level) -> int:
        """The last position of the stretch that is still at the level where it began."""
        return min(reversed(stretch), key=lambda at: max(abs(self.smooth[at] - level.cycles), level.spread))

    def _apart(self, old: range, new: range) -> bool:
        """Whether next to no run of one stretch reads like the other, as it would if it flipped at random."""
        before, after = self.level(old).cycles, self.level(new).cycles
        strays = sum(
            abs(self.cycles[at] - other) <= abs(self.cycles[at] - own)
            for stretch, own, other in ((old, before, after), (new, after, before))
            for at in stretch
        )
        return strays <= min(len(old), len(new)) // _RUNS_PER_STRAY


def _without_spikes(values: Sequence[float]) -> list[float]:
    """The running median of three."""
    inner = [sorted(three)[1] for three in zip(values, values[1:], values[2:], strict=False)]
    return [inner[0], *inner, inner[-1]]


def _level_stretches(values: Sequence[float]) -> list[range]:
    """The cheapest way to cut the values into stretches, by dynamic programming."""
    count = len(values)
    price = _PRICE * math.log(count) * sum(abs(b - a) for a, b in pairwise(values)) / (count - 1)
    cheapest = [0.0] + [math.inf] * count
    starts = [0] * (count + 1)
    for start in range(count):
        if cheapest[start] == math.inf:
            continue
        ordered: list[float] = []
        deviation = 0.0
        for stop in range(start + 1, count + 1):
            # A new value adds its distance from the nearest median of those before it.
            value = values[stop - 1]
            if ordered:
                lower, upper = ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2]
                deviation += max(lower - value, value - upper, 0.0)
            insort(ordered, value)
            shortest = CONFIRMING_RUNS if start == 0 or stop == count else _PASSING_RUNS
            cost = cheapest[start] + price + deviation
            if len(ordered) >= shortest and cost < cheapest[stop]:
                cheapest[stop], starts[stop] = cost, start
    stretches = []
    while count:
        stretches.append(range(starts[count], count))
        count = starts[count]
    return stretches[::-1]
