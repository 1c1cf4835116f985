"""Groups a history's changes by when they came, and ranks the groups by how much they matter."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from opbench.results.analysis.figure_history import Change, change_size
from opbench.results.analysis.history import History, Timeline
from opbench.results.analysis.history_steps import Shape
from opbench.results.analysis.host_changes import HostChange

_FAILURE_SIZE = change_size(1, 100)
"""A form that fails ranks with one that became a hundred times as slow."""


class Failure(NamedTuple):
    """A form that used to be measured, and now faults or times out."""

    form: str
    reason: str
    left: int
    """The last run that measured it, as a position in the timeline."""
    arrived: int
    """The first run in which it failed."""


_Dated = TypeVar("_Dated", Change, Failure)


@dataclass(frozen=True, slots=True)
class Event:
    """Figures that moved the same way at the same time, or forms that began to fail together."""

    timeline: Timeline
    changes: tuple[Change, ...]
    """The largest first."""
    failures: tuple[Failure, ...]
    left: int
    arrived: int
    host_changes: tuple[HostChange, ...]

    @property
    def slower(self) -> bool:
        return not self.changes or self.changes[0].slower

    @property
    def trapped(self) -> bool:
        return bool(self.changes) and self.changes[0].trapped

    @property
    def shape(self) -> Shape:
        return self.changes[0].shape if self.changes else Shape.FAILURE

    @property
    def forms(self) -> dict[str, float]:
        """Each form with the size of its largest change."""
        failed = {failure.form: _FAILURE_SIZE for failure in self.failures}
        return failed | {change.form: change.size for change in reversed(self.changes)}


def rank(event: Event) -> tuple[bool, bool, float]:
    """Slower before faster, and trapped forms last; then by how far the forms moved, all added up."""
    return not event.slower, event.trapped, -sum(event.forms.values())


def largest_first(changes: Iterable[Change]) -> tuple[Change, ...]:
    return tuple(
        sorted(changes, key=lambda change: (change.trapped, -change.size, change.form, change.figure))
    )


def events_of(history: History, changes: Iterable[Change], failures: Sequence[Failure]) -> tuple[Event, ...]:
    def event(changed: Sequence[Change], failed: Sequence[Failure]) -> Event:
        lefts, arrivals = zip(*((one.left, one.arrived) for one in changed or failed), strict=True)
        if changed and changed[0].shape is Shape.DRIFT:
            left, arrived = min(lefts), max(arrivals)
        else:
            left, arrived = max(lefts), min(arrivals)
        causes = history.host_changes(left, arrived)
        return Event(history.timeline, largest_first(changed), tuple(failed), left, arrived, causes)

    alike: dict[tuple[Shape, bool, bool], list[Change]] = {}
    for change in changes:
        alike.setdefault((change.shape, change.slower, change.trapped), []).append(change)
    events = [event(group, ()) for some in alike.values() for group in _together(some)]
    events += [event((), group) for group in _together(failures)]
    return tuple(sorted(events, key=rank))


def _together(rest: Sequence[_Dated]) -> Iterator[list[_Dated]]:
    """A figure that was unstable around its step joins the run at which most others moved."""
    while rest:
        votes = Counter(run for one in rest for run in range(one.left + 1, one.arrived + 1))
        ((busiest, _),) = votes.most_common(1)
        yield [one for one in rest if one.left < busiest <= one.arrived]
        rest = [one for one in rest if not one.left < busiest <= one.arrived]
