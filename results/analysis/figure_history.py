"""What one figure's history says: how it has changed for good, and whether it can be judged at all."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from opbench.results.analysis.comparison import Verdict, floor_of, has_value, is_among, judge
from opbench.results.analysis.gate import Unjudged
from opbench.results.analysis.history_steps import (
    CONFIRMING_RUNS,
    RUNS_NEEDED,
    Level,
    Shape,
    Shift,
    awaits_confirmation,
    find_shifts,
)
from opbench.results.records.readings import Reading
from opbench.results.records.run import LatencyKind

_BOUND = LatencyKind.AT_MOST.value


@dataclass(frozen=True, slots=True)
class Change:
    form: str
    figure: str
    at_most: bool
    """Both values are upper bounds."""
    shape: Shape
    before: float
    """In cycles, with no dependency counted as 0."""
    after: float
    left: int
    """The last run at the old level, as a position in the timeline."""
    arrived: int
    """The first run at the new level."""

    @property
    def slower(self) -> bool:
        return self.after > self.before

    @property
    def size(self) -> float:
        return change_size(self.before, self.after)


class FigureFindings(NamedTuple):
    unjudged: Unjudged | None
    changes: Sequence[Change] = ()
    unconfirmed: Change | None = None
    has_accepted: bool = False
    """It got slower and has stayed so, but in the runs that are accepted."""


def change_size(before: float, after: float) -> float:
    """A ratio's logarithm, damped so that a change from next to nothing does not outrank all others."""
    return abs(math.log((after + 0.25) / (before + 0.25)))


def examine(
    form: str,
    figure: str,
    readings: Sequence[Reading | None],
    due: Sequence[int],
    threshold: float,
    accepted: int,
) -> FigureFindings:
    """`due` has the runs that should have read it. What had changed in the first `accepted` is no news."""
    unjudged = _why_unusable(readings[due[-1]])
    usable = [
        (run, one)
        for run, one in enumerate(readings)
        if one and one.stable and (one.cycles or has_value(one))
    ]
    if not usable:
        return FigureFindings(unjudged)
    # A bound that became an exact figure, or the reverse, is a change of method, and starts a new series.
    newest = usable[-1][1]
    at_most = newest.kind == _BOUND
    current = [entry for entry in usable if (entry[1].kind == _BOUND) is at_most]
    if len(current) < RUNS_NEEDED:
        unjudged = unjudged or Unjudged.NO_HISTORY
    shifts: list[tuple[_Series, Shift]] = []
    if len(current) < len(usable):
        earlier = [(run, one) for run, one in usable if (one.kind == _BOUND) != at_most]
        if series := _moving_series(form, figure, earlier, threshold):
            shifts += ((series, shift) for shift in series.slowdowns_not_undone_by(newest))
    unconfirmed = None
    if series := _moving_series(form, figure, current, threshold):
        shifts += ((series, shift) for shift in series.shifts())
        unconfirmed = series.unconfirmed() if series.runs[-1] >= accepted else None
        if unconfirmed and not unjudged and unconfirmed.left != due[-2]:
            # The run before might have confirmed it.
            unjudged = _why_unusable(readings[due[-2]]) or Unjudged.UNDECIDED
    if any(one.has_both_speeds(shift) for one, shift in shifts):
        shifts = [(one, shift) for one, shift in shifts if not one.has_both_speeds(shift)]
        unjudged = unjudged or Unjudged.UNSTABLE
    if not shifts:
        return FigureFindings(unjudged, (), unconfirmed)
    news = [(shift, one.change(shift, accepted)) for one, shift in shifts]
    has_accepted = any(shift.after.cycles > shift.before.cycles and not change for shift, change in news)
    return FigureFindings(unjudged, [change for _, change in news if change], unconfirmed, has_accepted)


def _why_unusable(reading: Reading | None) -> Unjudged | None:
    if reading is None:
        return Unjudged.MISSING
    if not reading.stable:
        return Unjudged.UNSTABLE
    return None if has_value(reading) else Unjudged.UNDECIDED


@dataclass(frozen=True, slots=True)
class _Series:
    """The readings of one figure that can be compared with each other."""

    form: str
    figure: str
    at_most: bool
    runs: Sequence[int]
    cycles: Sequence[float]
    spreads: Sequence[float]
    readings: Sequence[Reading]
    threshold: float

    def differs(self, before: Level, after: Level) -> bool:
        old, new = (Reading(level.cycles, level.spread, True, LatencyKind.EXACT) for level in (before, after))
        return judge(self.figure, old, new, self.threshold) is not Verdict.SAME

    def shifts(self) -> list[Shift]:
        return find_shifts(self.cycles, self.spreads, self.differs)

    def has_both_speeds(self, shift: Shift) -> bool:
        """Whether several runs at one level also met the other. One run's may have been an accident."""
        old, new = shift.before.cycles, shift.after.cycles
        sides = (self.readings[: shift.left + 1], new), (self.readings[shift.arrived :], old)
        met = (
            is_among(x.also, other, self.figure, old, new, self.threshold)
            for side, other in sides
            for x in side
        )
        return sum(met) >= CONFIRMING_RUNS

    def slowdowns_not_undone_by(self, reading: Reading) -> Iterator[Shift]:
        now = Level(reading.cycles or 0.0, reading.spread)
        for shift in self.shifts():
            if shift.before.cycles < min(shift.after.cycles, now.cycles) and self.differs(shift.before, now):
                yield shift

    def change(self, shift: Shift, accepted: int) -> Change | None:
        """The part of a shift that came after the accepted runs, if that still counts."""
        known = bisect_right(self.runs, accepted - 1)
        before, left = shift.before, shift.left
        if shift.arrived < known:
            return None
        if left < known - 1:
            before = Level(median(self.cycles[max(known - 2, 0) : known + 1]), before.spread)
            left = known - 1
        if not self.differs(before, shift.after):
            return None
        return self._change(shift.shape, before.cycles, shift.after.cycles, left, shift.arrived)

    def unconfirmed(self) -> Change | None:
        if not awaits_confirmation(self.cycles, self.spreads, self.differs):
            return None
        last = len(self.runs) - 1
        return self._change(Shape.STEP, median(self.cycles[-4:-1]), self.cycles[last], last - 1, last)

    def _change(self, shape: Shape, before: float, after: float, left: int, arrived: int) -> Change:
        values = round(before, 4), round(after, 4)
        return Change(
            self.form, self.figure, self.at_most, shape, *values, self.runs[left], self.runs[arrived]
        )


def _moving_series(
    form: str, figure: str, readings: Sequence[tuple[int, Reading]], threshold: float
) -> _Series | None:
    """None for a figure that never moved enough to count, as most never do."""
    cycles = [one.cycles or 0.0 for _, one in readings]
    if max(cycles) - min(cycles) <= max(floor_of(figure), threshold * min(cycles)):
        return None
    runs, spreads = [run for run, _ in readings], [one.spread for _, one in readings]
    at_most = readings[0][1].kind == _BOUND
    return _Series(form, figure, at_most, runs, cycles, spreads, [one for _, one in readings], threshold)
