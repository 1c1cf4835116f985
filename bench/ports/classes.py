"""Sorts the forms whose throughput is 1/n into classes that wait for the same n ports."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from opbench.bench.ports.batches import batches
from opbench.bench.ports.gauge import Blocker, Gauge, UntimedError

_WHOLE = 0.05
"""How far a blocker's throughput may lie from 1/n, as a share of it."""
_LEAD = 0.02
"""How much faster than that it may read, where the timings are that exact."""
_SAME_PORTS = 0.3
"""Two blockers that together run no more than this much faster than one have the same ports."""
_MOST_MEMBERS = 3
_MOST_UOPS = 2.4
"""More than this for one issue slot is a stall, and not µops."""


class Candidate(NamedTuple):
    form: str
    shape: Hashable = None
    """What kinds of operand it has. Forms of different shapes are unlikely to share a second µop."""
    mixes_freely: bool = True
    """If not, it is a blocker only where no other will do."""
    is_spare: bool = False
    """It is the widest version of another, and of use only where that kind needs blockers of its own."""


@dataclass
class _Class:
    members: dict[Hashable, Blocker]
    matches: int = 0

    @property
    def first(self) -> Blocker:
        return next(iter(self.members.values()))

    def wants(self, candidate: Candidate) -> bool:
        has_room = len(self.members) < _MOST_MEMBERS
        return has_room and candidate.mixes_freely and candidate.shape not in self.members


def find_classes(gauge: Gauge, candidates: Sequence[Candidate]) -> list[tuple[Blocker, ...]]:
    """A few blockers of each class, the widest class first. Give the most suitable candidates first."""
    sizes = gauge.machine.each(lambda candidate: size_of(gauge, candidate.form), candidates)
    sized = [(x, Blocker(x.form, size)) for x, size in zip(candidates, sizes, strict=True) if size]
    most_slots = gauge.slots(gauge.machine.plain, thorough=True)
    classes: list[_Class] = []
    for candidate, blocker, seen_in in _with_homes(gauge, classes, sorted(sized, key=lambda x: -x[1].size)):
        with suppress(UntimedError):
            home, size = seen_in or _home(gauge, classes, blocker, False), blocker.size
            if home and not home.wants(candidate):
                continue
            if gauge.slots(blocker.form) > most_slots or size_of(gauge, blocker.form, thorough=True) != size:
                continue
            if gauge.machine.is_eliminated(blocker.form):  # What limits it is the renamer, and no port.
                continue
            # Nor is it ports if more work speeds it up, as fresh flags do Zen 2's `cmovg`.
            if gauge.count(gauge.machine.plain, blocker) < -_SAME_PORTS:
                continue
            home = _home(gauge, [home] if home else [], blocker, True) or _home(gauge, classes, blocker, True)
            if not home and not _repeats_wider_ports(gauge, classes, blocker):
                classes.append(_Class({candidate.shape: blocker}))
            elif home and home.wants(candidate) and _are_twins(gauge, home.first, blocker):
                home.members[candidate.shape] = blocker
    return [tuple(found.members.values()) for found in classes]


def _with_homes(
    gauge: Gauge, classes: Sequence[_Class], sized: Sequence[tuple[Candidate, Blocker]]
) -> Iterator[tuple[Candidate, Blocker, _Class | None]]:
    """Each with its class, if that was known at the start of its batch. The caller adds to `classes`."""
    for batch in batches(sized, "sets of ports"):
        homes = gauge.machine.each(lambda pair: _home(gauge, classes, pair[1], False), batch)
        yield from ((*pair, home) for pair, home in zip(batch, homes, strict=True))


def size_of(gauge: Gauge, form: str, thorough: bool = False) -> int | None:
    """A form as fast as the front end shows nothing about ports."""
    try:
        rate = 1 / gauge.alone(form, thorough)
    except UntimedError:
        return None
    size = round(rate)
    # Nothing outruns its ports. A form that is clearly faster than n a cycle has some other limit.
    lead = min(max(_LEAD, 3 * gauge.noise), _WHOLE) if thorough else _WHOLE
    return size if 0 < size < gauge.width and -_WHOLE < rate / size - 1 < lead else None


def _home(gauge: Gauge, classes: Sequence[_Class], blocker: Blocker, thorough: bool) -> _Class | None:
    for known in sorted(classes, key=lambda known: -known.matches):
        if known.first.size == blocker.size:
            with suppress(UntimedError):
                if gauge.rate([known.first, blocker], thorough) < blocker.size + _SAME_PORTS:
                    known.matches += 1
                    return known
    return None


def _are_twins(gauge: Gauge, first: Blocker, second: Blocker) -> bool:
    pairs = ((first, second), (second, first))
    return all(abs(gauge.count(one.form, many, thorough=True) - 1) < _SAME_PORTS for one, many in pairs)


def _repeats_wider_ports(gauge: Gauge, classes: Sequence[_Class], blocker: Blocker) -> bool:
    """Two µops for four ports run as fast as one for two."""
    counts = {}
    for known in classes:
        if known.first.size > blocker.size:
            with suppress(UntimedError):
                counts[known.first] = gauge.count(blocker.form, known.first, thorough=True)
    if max(counts.values(), default=0) > _MOST_UOPS:
        return False
    return any(round(count) * blocker.size >= wider.size for wider, count in counts.items())
