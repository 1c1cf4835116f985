"""The lasting changes in a CPU's history, grouped by when they came and ranked by how much they matter."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import median

from opbench.results.analysis.comparison import DEFAULT_THRESHOLD, FLOOR_CYCLES, HostChange, Verdict, judge
from opbench.results.analysis.history import History, Timeline, began
from opbench.results.analysis.history_steps import (
    CONFIRMING_RUNS,
    Level,
    Shape,
    awaits_confirmation,
    find_shifts,
)
from opbench.results.records.readings import Reading
from opbench.results.records.run import LatencyKind

RUNS_NEEDED = 2 * CONFIRMING_RUNS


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


@dataclass(frozen=True, slots=True)
class Event:
    """Figures that moved the same way at the same time."""

    timeline: Timeline
    changes: tuple[Change, ...]
    """The largest first."""
    left: int
    arrived: int
    host_changes: tuple[HostChange, ...]

    @property
    def slower(self) -> bool:
        return self.changes[0].slower

    @property
    def shape(self) -> Shape:
        return self.changes[0].shape

    @property
    def forms(self) -> dict[str, float]:
        """Each form with the size of its largest change."""
        return {change.form: change.size for change in reversed(self.changes)}


@dataclass(frozen=True, slots=True)
class Findings:
    timeline: Timeline
    events: tuple[Event, ...] = ()
    unconfirmed: tuple[Change, ...] = ()
    """Slower in the newest run only."""

    @property
    def regressed_forms(self) -> set[str]:
        return {form for event in self.events if event.slower for form in event.forms}


def change_size(before: float, after: float) -> float:
    """A ratio's logarithm, damped so that a change from next to nothing does not outrank all others."""
    return abs(math.log((after + 0.25) / (before + 0.25)))


def rank(event: Event) -> tuple[bool, float]:
    """Slower before faster; then by how far the forms moved, all added up."""
    return not event.slower, -sum(event.forms.values())


def find_regressions(
    history: History, threshold: float = DEFAULT_THRESHOLD, since: datetime | None = None
) -> Findings:
    """`since` accepts whatever had happened by then."""
    timeline = history.timeline
    if not timeline.tracked:
        return Findings(timeline)
    accepted = sum(began(run.header) <= since for run in timeline.runs) if since else 0
    changes: list[Change] = []
    unconfirmed: list[Change] = []
    for form, figures in history.figures.items():
        for name, readings in figures.items():
            if series := _moving_series(form, name, readings, threshold):
                changes += series.lasting_changes(accepted)
                if series.runs[-1] == len(readings) - 1 >= accepted:
                    unconfirmed += series.unconfirmed()
    events = [_event(history, group) for group in _moved_together(changes)]
    return Findings(timeline, tuple(sorted(events, key=rank)), _largest_first(unconfirmed))


@dataclass(frozen=True, slots=True)
class _Series:
    """The readings of one figure that can be compared with each other."""

    form: str
    figure: str
    at_most: bool
    runs: Sequence[int]
    cycles: Sequence[float]
    spreads: Sequence[float]
    threshold: float

    def differs(self, before: Level, after: Level) -> bool:
        old, new = (Reading(level.cycles, level.spread, True, LatencyKind.EXACT) for level in (before, after))
        return judge(self.figure, old, new, self.threshold) is not Verdict.SAME

    def lasting_changes(self, accepted: int) -> Iterator[Change]:
        known = bisect_right(self.runs, accepted - 1)
        for shift in find_shifts(self.cycles, self.spreads, self.differs):
            before, left = shift.before, shift.left
            if shift.arrived < known:
                continue
            if left < known - 1:  # Only the part of a drift that came later is news.
                before = Level(median(self.cycles[max(known - 2, 0) : known + 1]), before.spread)
                left = known - 1
            if self.differs(before, shift.after):
                yield self._change(shift.shape, before.cycles, shift.after.cycles, left, shift.arrived)

    def unconfirmed(self) -> Iterator[Change]:
        if awaits_confirmation(self.cycles, self.spreads, self.differs):
            last = len(self.runs) - 1
            yield self._change(Shape.STEP, median(self.cycles[-4:-1]), self.cycles[last], last - 1, last)

    def _change(self, shape: Shape, before: float, after: float, left: int, arrived: int) -> Change:
        values = round(before, 4), round(after, 4)
        return Change(
            self.form, self.figure, self.at_most, shape, *values, self.runs[left], self.runs[arrived]
        )


def _moving_series(
    form: str, name: str, readings: Sequence[Reading | None], threshold: float
) -> _Series | None:
    """None for a figure that never moved enough to count, as most never do."""
    independent, bound = LatencyKind.INDEPENDENT.value, LatencyKind.AT_MOST.value
    usable = [
        (run, one)
        for run, one in enumerate(readings)
        if one and one.stable and (one.cycles is not None or one.kind == independent)
    ]
    if len(usable) < 2:
        return None
    # A bound that became an exact figure, or the reverse, is a change of method.
    at_most = usable[-1][1].kind == bound
    usable = [(run, one) for run, one in usable if (one.kind == bound) == at_most]
    cycles = [one.cycles or 0.0 for _, one in usable]
    if max(cycles) - min(cycles) <= max(FLOOR_CYCLES, threshold * min(cycles)):
        return None
    runs, spreads = [run for run, _ in usable], [one.spread for _, one in usable]
    return _Series(form, name, at_most, runs, cycles, spreads, threshold)


def _moved_together(changes: Iterable[Change]) -> Iterator[list[Change]]:
    """A figure that was unstable around its step joins the run at which most others moved."""
    alike: dict[tuple[Shape, bool], list[Change]] = {}
    for change in changes:
        alike.setdefault((change.shape, change.slower), []).append(change)
    for rest in alike.values():
        while rest:
            votes = Counter(run for change in rest for run in range(change.left + 1, change.arrived + 1))
            ((busiest, _),) = votes.most_common(1)
            yield [change for change in rest if change.left < busiest <= change.arrived]
            rest = [change for change in rest if not change.left < busiest <= change.arrived]


def _event(history: History, changes: Sequence[Change]) -> Event:
    lefts, arrivals = [change.left for change in changes], [change.arrived for change in changes]
    if changes[0].shape is Shape.STEP:
        left, arrived = max(lefts), min(arrivals)
    else:
        left, arrived = min(lefts), max(arrivals)
    return Event(
        history.timeline, _largest_first(changes), left, arrived, history.host_changes(left, arrived)
    )


def _largest_first(changes: Iterable[Change]) -> tuple[Change, ...]:
    return tuple(sorted(changes, key=lambda change: (-change.size, change.form, change.figure)))
