"""Finds where one figure's history changed for good: in a step, or in a slow drift.

The history is walked from its start. A run that strays alone is odd, and counts for nothing; two in a row
begin a new stretch. A step between stretches holds once it has outlasted the figure's earlier flips.
"""

import math
import re
from bisect import insort
from collections.abc import Iterator, Sequence
from enum import StrEnum
from functools import cached_property
from itertools import islice, pairwise
from statistics import median, median_low
from typing import NamedTuple

from opbench.results.analysis.comparison import Verdict, floor_of, judge
from opbench.results.records.readings import Reading
from opbench.results.records.run import LatencyKind

CONFIRMING_RUNS = 2
"""How many runs the oldest and the newest level need. One run alone may be noise."""
RUNS_NEEDED = 2 * CONFIRMING_RUNS
_PASSING_RUNS = 3
"""A level in the middle needs more: among thousands of figures, two odd runs in a row do occur."""
_NEARBY_RUNS = 5
"""So many give the level at one end of a stretch, within which a figure may drift."""
_ABRUPT = 2 / 3
"""A step blames one run, so that run must have made this share of the move."""
_NOISES = 13
"""`_History.noise` is half a standard deviation, so this is five standard errors of a median."""
_RECENT_RUNS, _MOST_TURNS, _RUNS_A_TURN = 20, 2, 6
"""A figure is jumpy if it lately went up and down again more than twice, and in more than one run of six."""

_OLD, _NEW = "o", "n"
_LONE = re.compile(f"(?<={_OLD}){_NEW}(?={_OLD})|(?<={_NEW}){_OLD}(?={_NEW})")

_Stretch = list[int]
"""The positions of the runs at one level, without the odd ones."""


class Shape(StrEnum):
    STEP = "step"
    DRIFT = "drift"
    FAILURE = "failure"
    """The form faults or times out, and so has no figures any more."""


class Level(NamedTuple):
    cycles: float
    spread: float


class Shift(NamedTuple):
    shape: Shape
    before: Level
    after: Level
    left: int
    """The position of the last value at the old level."""
    arrived: int
    """The position of the first value at the new level."""


class Course(NamedTuple):
    shifts: list[Shift]
    """The changes that still hold in the newest runs, oldest first."""
    unconfirmed: Shift | None
    """A slowdown that has not yet lasted long enough."""
    is_jumpy: bool
    """A slowdown could not be told from what the figure does anyway."""


class Tolerance(NamedTuple):
    """The rule by which `opbench compare` tells two values of a figure apart."""

    figure: str
    threshold: float

    def differs(self, before: Level, after: Level) -> bool:
        old, new = (Reading(*level, True, LatencyKind.EXACT) for level in (before, after))
        return judge(self.figure, old, new, self.threshold) is not Verdict.SAME


def course_of(cycles: Sequence[float], spreads: Sequence[float], tolerance: Tolerance) -> Course:
    return _History(cycles, spreads, tolerance).course()


class _History:
    def __init__(self, cycles: Sequence[float], spreads: Sequence[float], tolerance: Tolerance) -> None:
        self.cycles, self.spreads, self.differs = cycles, spreads, tolerance.differs
        self.floor = max(floor_of(tolerance.figure), 2 * median(spreads))
        self.threshold = tolerance.threshold

    def slack(self, cycles: float) -> float:
        return max(self.floor, self.threshold * cycles)

    def is_near(self, cycles: float, other: float) -> bool:
        return abs(other - cycles) <= self.slack(cycles)

    def middle(self, runs: _Stretch) -> float:
        return median([self.cycles[at] for at in runs])

    def level(self, runs: _Stretch) -> Level:
        middle = self.middle(runs)
        scatter = median_low([abs(self.cycles[at] - middle) for at in runs])
        return Level(middle, max(scatter, median([self.spreads[at] for at in runs])))

    @cached_property
    def noise(self) -> float:
        """How far a typical run is from the five around it. Steps, slopes and odd runs do not raise it."""
        values = self.cycles
        return median_low([abs(x - median(values[max(at - 2, 0) : at + 3])) for at, x in enumerate(values)])

    def stands_out(self, before: Level, after: Level, *runs: int) -> bool:
        """Whether the levels, of so many runs each, are further apart than noise would put them."""
        return abs(after.cycles - before.cycles) > _NOISES * self.noise * math.sqrt(sum(1 / x for x in runs))

    def course(self) -> Course:
        stretches, is_jumpy = self._joined(self._stretches()), self._is_jumpy()
        now = self.level(stretches[-1][-_NEARBY_RUNS:])
        shifts: list[Shift] = []
        unconfirmed = None
        for shift, needs_time in self._candidates(stretches, now, with_drifts=not is_jumpy):
            if not needs_time:
                shifts.append(shift)
            elif shift.after.cycles > shift.before.cycles:
                unconfirmed = unconfirmed or shift
        is_in_doubt = is_jumpy or unconfirmed is not None
        last = len(self.cycles) - 1
        newest = Level(self.cycles[last], self.spreads[last])
        if stretches[-1][-1] < last and newest.cycles > now.cycles and self.differs(now, newest):
            unconfirmed = unconfirmed or Shift(Shape.STEP, now, newest, last - 1, last)
        return Course(shifts[::-1], None if is_jumpy else unconfirmed, is_in_doubt)

    def _is_jumpy(self) -> bool:
        recent = self.cycles[-_RECENT_RUNS:]
        moves = [new > old for old, new in pairwise(recent) if not self.is_near(old, new)]
        return min(moves.count(True), moves.count(False)) > max(_MOST_TURNS, len(recent) / _RUNS_A_TURN)

    def _stretches(self) -> list[_Stretch]:
        values = self.cycles
        seconded = (at for at in (0, 1) if any(self.is_near(values[at], x) for x in values[at + 1 : at + 3]))
        # A steep slope has no two runs alike.
        first = list(islice(seconded, 1)) or ([0, 1] if len(values) >= RUNS_NEEDED else [0])
        stretches, ordered = [first], sorted(values[at] for at in first)
        level, slack = ordered[-1], self.slack(ordered[-1])
        runs = iter(range(first[-1] + 1, len(values)))
        for at in runs:
            if abs(values[at] - level) <= slack:
                stretches[-1].append(at)
                insort(ordered, values[at])
            elif at >= CONFIRMING_RUNS and self._begins_stretch(level, *values[at : at + 3]):
                stretches.append([at, next(runs)])
                ordered = sorted(values[at : at + 2])
            if ordered[len(ordered) // 2] != level:
                level = ordered[len(ordered) // 2]
                slack = self.slack(level)
        return stretches

    def _begins_stretch(
        self, level: float, first: float, second: float | None = None, third: float | None = None
    ) -> bool:
        if second is None or self.is_near(level, second) or (first > level) != (second > level):
            return False
        # An odd run may come just before a step.
        return third is None or self.is_near(first, second) or not self.is_near(second, third)

    def _joined(self, stretches: list[_Stretch]) -> list[_Stretch]:
        """Without short excursions, and with each cut at the run where the figure passed half way."""
        middles = list(map(self.middle, stretches))
        joined, level = [stretches[0]], middles[0]
        for at, stretch in enumerate(stretches[1:], start=1):
            own, old = middles[at], joined[-1]
            is_brief = len(stretch) < _PASSING_RUNS and at + 1 < len(stretches)
            if self.is_near(level, own):
                old += stretch
            elif not is_brief or (level < own < middles[at + 1]) or (level > own > middles[at + 1]):
                while len(old) > CONFIRMING_RUNS and (self.cycles[old[-1]] > (level + own) / 2) == (
                    own > level
                ):
                    stretch.insert(0, old.pop())
                joined.append(stretch)
                level = own
        return joined

    def _candidates(
        self, stretches: list[_Stretch], now: Level, with_drifts: bool
    ) -> Iterator[tuple[Shift, bool]]:
        """The changes that no later stretch undid, newest first, each with whether it needs more runs."""
        lowest = highest = now.cycles

        def stands(before: Level, after: float) -> bool:
            nearest = lowest if after > before.cycles else highest
            is_beyond = (nearest > before.cycles) == (after > before.cycles)
            return is_beyond and self.differs(before, Level(nearest, now.spread))

        span: _Stretch = []
        for at in reversed(range(len(stretches))):
            old, new = stretches[at - 1], stretches[at]
            span = new + span
            if at and not self._is_abrupt(old, new):
                continue
            if with_drifts and (drift := self._drift(span)) and stands(drift.before, drift.after.cycles):
                reach = min(_NEARBY_RUNS, len(span) // 2)
                yield drift, not self.stands_out(drift.before, drift.after, reach, reach)
            span, after = [], self.middle(new)
            lowest, highest = min(lowest, after), max(highest, after)
            is_undone = lowest - self.floor <= self.middle(old) <= highest + self.floor
            if at and not is_undone and stands(before := self.level(old), after):
                yield from self._step(old, new, before)

    def _is_abrupt(self, old: _Stretch, new: _Stretch) -> bool:
        before, after = self.middle(old[-_NEARBY_RUNS:]), self.middle(new[:_NEARBY_RUNS])
        jump = self.cycles[new[0]] - self.cycles[old[-1]]
        return not self.is_near(before, after) and jump / (after - before) >= _ABRUPT

    def _step(self, old: _Stretch, new: _Stretch, before: Level) -> Iterator[tuple[Shift, bool]]:
        after = self.level(new)
        if not self.differs(before, after):
            return
        sides = self._sides(range(len(self.cycles)), before, after, 1 / 2)
        left = max((at for at, side in sides.items() if at < new[0] and side == _OLD), default=old[-1])
        arrived = min((at for at, side in sides.items() if at > left and side == _NEW), default=new[0])
        earlier = "".join(side for at, side in sides.items() if at <= left)
        later = "".join(sides.values())[len(earlier) :]
        holds = _outlasts_flips(earlier, later)
        if holds is not None:
            is_clear = holds and self.stands_out(before, after, len(old), len(new))
            yield Shift(Shape.STEP, before, after, left, arrived), not is_clear

    def _drift(self, span: _Stretch) -> Shift | None:
        reach = min(_NEARBY_RUNS, len(span) // 2)
        if reach < CONFIRMING_RUNS or self.is_near(self.middle(span[:reach]), self.middle(span[-reach:])):
            return None
        before, after = self.level(span[:reach]), self.level(span[-reach:])
        sides = _LONE.sub("", "".join(self._sides(span, before, after, 1 / 3).values()))
        if not self.differs(before, after) or _NEW + _OLD in sides.lstrip(_NEW).rstrip(_OLD):
            return None
        left = self._edge(span[:-reach], before)
        arrived = self._edge([at for at in reversed(span) if at > left], after)
        return Shift(Shape.DRIFT, before, after, left, arrived)

    def _edge(self, runs: _Stretch, level: Level) -> int:
        """The last of these that is still at the level where they began."""
        return min(reversed(runs), key=lambda at: max(abs(self.cycles[at] - level.cycles), level.spread))

    def _sides(self, runs: Sequence[int], before: Level, after: Level, share: float) -> dict[int, str]:
        """The level of each run that lies within this share of the gap from one of them."""
        reach, values = share * abs(after.cycles - before.cycles), self.cycles
        return {
            at: _OLD if is_old else _NEW
            for at in runs
            if (is_old := abs(values[at] - before.cycles) <= reach) or abs(values[at] - after.cycles) <= reach
        }


def _outlasts_flips(earlier: str, later: str) -> bool | None:
    """Given the level of each run before and after a step. None if the old level was never the usual one."""
    visits, returns = earlier.count(_NEW), later.count(_OLD)
    flips = sum(one != other for side in (earlier, later) for one, other in pairwise(side))
    needed = CONFIRMING_RUNS + flips
    if _NEW * 2 not in earlier and visits <= (len(earlier) + 2) / 3 and not returns:
        needed = min(needed, _PASSING_RUNS)  # Lone odd runs, however many, cost only one run more.
    elif 2 * visits >= len(earlier) and not earlier.endswith(_OLD * needed):
        return None
    # An old level of a few runs may itself have been such a return, unless those are rare.
    old_runs_needed = CONFIRMING_RUNS + (min(returns, 1) if returns <= len(later) / 10 else 2 * returns)
    return _NEW * needed in later and earlier.count(_OLD) >= old_runs_needed
