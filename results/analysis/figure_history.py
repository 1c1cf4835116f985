"""What each figure's history says: how it has changed for good, and whether it can be judged at all."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

import numpy as np

from opbench.results.analysis.comparison import floor_of, is_among
from opbench.results.analysis.figure_table import (
    BOUND,
    PRESENT,
    STABLE,
    TRAPPED,
    USABLE,
    VALUED,
    FigureTable,
    last_true,
)
from opbench.results.analysis.gate import Unjudged
from opbench.results.analysis.history import History
from opbench.results.analysis.history_steps import (
    CONFIRMING_RUNS,
    RUNS_NEEDED,
    Course,
    Level,
    Shape,
    Shift,
    Tolerance,
    course_of,
)

_COLUMNS_AT_A_TIME = 4096
_LONG_HISTORY = 10
"""In so many runs, the one highest and the one lowest make no level."""


@dataclass(frozen=True, slots=True)
class Change:
    form: str
    figure: str
    at_most: bool
    """Both values are upper bounds."""
    trapped: bool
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


def examine(history: History, threshold: float, accepted: int) -> dict[int, FigureFindings]:
    """By column, of those that moved or cannot be judged. What the first `accepted` runs had is no news."""
    table = history.table
    columns = np.arange(len(table.names))
    newest = table.states[last_true(history.due)[table.form_of], columns]
    usable = table.states & USABLE == USABLE
    # A bound that became an exact figure, or the reverse, is a change of method, and starts a new series.
    current = usable & (table.states & BOUND == table.states[last_true(usable), columns] & BOUND)
    found = {
        column: FigureFindings(_why_unusable(int(newest[column])) or Unjudged.NO_HISTORY)
        for column in np.flatnonzero(
            (newest & USABLE != USABLE) | (current.sum(axis=0) < RUNS_NEEDED)
        ).tolist()
    }
    for column in _moving(table, threshold):
        moves = _moves(history, column, threshold, accepted)
        found[column] = moves._replace(unjudged=found[column].unjudged) if column in found else moves
    return dict(sorted(found.items()))


def _moving(table: FigureTable, threshold: float) -> Iterator[int]:
    """The columns that are worth a closer look. Most figures never move, or only in one run long ago."""
    floors = np.array(list(map(floor_of, table.names)))
    for start in range(0, len(floors), _COLUMNS_AT_A_TIME):
        some = slice(start, start + _COLUMNS_AT_A_TIME)
        usable = table.states[:, some] & USABLE == USABLE
        cycles = np.where(usable, np.fmax(table.cycles[:, some], 0), np.nan).T.copy()
        each, counts = np.arange(len(cycles)), usable.sum(axis=0)
        newest = cycles[each, last_true(usable)]
        cycles.sort(axis=1)
        odd = (counts >= _LONG_HISTORY).astype(int)
        low, high = cycles[each, odd], np.fmax(cycles[each, counts - 1 - odd], newest)
        yield from (start + np.flatnonzero(high - low > np.maximum(floors[some], threshold * low))).tolist()


def _moves(history: History, column: int, threshold: float, accepted: int) -> FigureFindings:
    table = history.table
    states = table.states[:, column]
    usable = np.flatnonzero(states & USABLE == USABLE)
    is_current = states[usable] & BOUND == states[usable[-1]] & BOUND
    series = _Series(table, column, usable[is_current].tolist(), threshold)
    course = series.course()
    shifts = [(series, shift) for shift in course.shifts]
    if not is_current.all():
        earlier = _Series(table, column, usable[~is_current].tolist(), threshold)
        now = Level(series.cycles[-1], series.spreads[-1])
        shifts[:0] = ((earlier, shift) for shift in earlier.slowdowns_not_undone_by(now))
    unjudged, unconfirmed = None, None
    if course.unconfirmed and series.runs[-1] >= accepted:
        unconfirmed = series.change(course.unconfirmed, 0)
        before = np.flatnonzero(history.due[:, table.form_of[column]])[-2]
        if series.runs[-2] != before:
            # The run before might have confirmed it.
            unjudged = _why_unusable(int(states[before])) or Unjudged.UNDECIDED
    lasting = [(one, shift) for one, shift in shifts if not one.has_both_speeds(shift)]
    if len(lasting) < len(shifts):
        unjudged = unjudged or Unjudged.UNSTABLE
    news = [(shift, one.change(shift, accepted)) for one, shift in lasting]
    changes = [change for _, change in news if change]
    if course.is_jumpy and not any(change.slower for change in changes):
        unjudged = unjudged or Unjudged.JUMPY
    has_accepted = any(shift.after.cycles > shift.before.cycles and not change for shift, change in news)
    return FigureFindings(unjudged, changes, unconfirmed, has_accepted)


def _why_unusable(state: int) -> Unjudged | None:
    needs = (PRESENT, Unjudged.MISSING), (STABLE, Unjudged.UNSTABLE), (VALUED, Unjudged.UNDECIDED)
    return next((why for bit, why in needs if not state & bit), None)


class _Series:
    """The readings of one figure that can be compared with each other."""

    def __init__(self, table: FigureTable, column: int, runs: list[int], threshold: float) -> None:
        self.table, self.column, self.runs = table, column, runs
        self.tolerance = Tolerance(table.names[column], threshold)
        rows = np.array(runs)
        self.cycles: list[float] = np.fmax(table.cycles[rows, column], 0).tolist()
        self.spreads: list[float] = table.spreads[rows, column].tolist()

    def course(self) -> Course:
        return course_of(self.cycles, self.spreads, self.tolerance)

    def has_both_speeds(self, shift: Shift) -> bool:
        """Whether several runs at one level also met the other. One run's may have been an accident."""
        old, new, (figure, threshold) = shift.before.cycles, shift.after.cycles, self.tolerance
        sides = (self.runs[: shift.left + 1], new), (self.runs[shift.arrived :], old)
        also = self.table.also(self.column)
        met = (
            is_among(also[at], other, figure, old, new, threshold)
            for side, other in sides
            for at in side
            if at in also
        )
        return sum(met) >= CONFIRMING_RUNS

    def slowdowns_not_undone_by(self, now: Level) -> Iterator[Shift]:
        for shift in self.course().shifts:
            if shift.before.cycles < min(shift.after.cycles, now.cycles) and self.tolerance.differs(
                shift.before, now
            ):
                yield shift

    def change(self, shift: Shift, accepted: int) -> Change | None:
        """The part of a shift that came after the accepted runs, if that still counts."""
        known = bisect_right(self.runs, accepted - 1)
        before, left = shift.before, shift.left
        if shift.arrived < known:
            return None
        if shift.shape is Shape.DRIFT and left < known - 1:
            before = Level(median(self.cycles[max(known - 2, 0) : known + 1]), before.spread)
            left = known - 1
        if not self.tolerance.differs(before, shift.after):
            return None
        table, newest = self.table, self.runs[-1]
        form = table.forms[table.form_of[self.column]]
        return Change(
            form,
            self.tolerance.figure,
            bool(table.states[newest, self.column] & BOUND),
            bool((table.states[newest, table.columns[form]] & TRAPPED).any()),
            shift.shape,
            round(before.cycles, 4),
            round(shift.after.cycles, 4),
            self.runs[left],
            self.runs[shift.arrived],
        )
