"""Sorts the forms whose throughput is 1/n into classes that wait for the same n ports."""

from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

from opbench.bench.ports.batches import batches
from opbench.bench.ports.gauge import Blocker, Gauge, Mix, Stages, UntimedError

_WHOLE = 0.05
"""How far a blocker's throughput may lie from 1/n, as a share of it."""
_LEAD = 0.02
"""How much faster than that it may read, where the timings are that exact."""
_SAME_PORTS = 0.3
"""Two blockers that together run no more than this much faster than one have the same ports."""
_MOST_MEMBERS, _TRIES = 4, 2
"""Of a class, and for each shape."""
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
    tries: Counter[Hashable] = field(default_factory=Counter)

    @property
    def first(self) -> Blocker:
        return next(iter(self.members.values()))

    def wants(self, candidate: Candidate) -> bool:
        has_room = len(self.members) < _MOST_MEMBERS
        is_new = candidate.shape not in self.members and self.tries[candidate.shape] < _TRIES
        return has_room and candidate.mixes_freely and is_new


def find_classes(gauge: Gauge, candidates: Sequence[Candidate]) -> list[tuple[Blocker, ...]]:
    """A few blockers of each class, the widest class first. Give the most suitable candidates first."""
    times = gauge.times([Mix(((x.form, 1),)) for x in candidates], careful=False)
    sizes = (_size(gauge, time, is_rough=True) for time in times)
    sized = [(x, Blocker(x.form, size)) for x, size in zip(candidates, sizes, strict=True) if size]
    sized.sort(key=lambda pair: -pair[1].size)
    gauge.choose_fillers(_firsts(sized))
    classes: list[_Class] = []
    for batch in batches(sized, "sets of ports"):
        # Most are of a known class that has enough blockers, and that is found out for many at once.
        open_ = list(compress(batch, gauge.together([_is_open(classes, *x) for x in batch], careful=False)))
        fitness = gauge.together([_is_blocker(gauge, blocker) for _, blocker in open_])
        for candidate, blocker in compress(open_, fitness):
            with suppress(UntimedError):
                _admit(gauge, classes, candidate, blocker)
    return [_purest_first(gauge, known, classes) for known in classes]


def _is_open(classes: Sequence[_Class], candidate: Candidate, blocker: Blocker) -> Stages[bool]:
    """Whether it may be of a new class, or wanted by a known one. The commonest classes are tried first."""
    has_home = False
    for known in sorted(classes, key=lambda known: -known.matches):
        may_be_home = known.first.size == blocker.size and (not has_home or known.wants(candidate))
        if may_be_home and (yield from _homes([known], blocker)):
            known.matches, has_home = known.matches + 1, True
            if known.wants(candidate):
                return True
    return not has_home


def _is_blocker(gauge: Gauge, blocker: Blocker) -> Stages[bool]:
    """Whether ports are what limits it, and not the front end."""
    try:
        if _size(gauge, (yield from gauge.alone_stages(blocker.form))) != blocker.size:
            return False
        if (yield from gauge.slot_stages(blocker.form)) > 1:
            return False
    except UntimedError:
        return False
    # Nor is it ports if more work speeds it up, as fresh flags do Zen 2's `cmovg`.
    (time,) = yield [Mix(((gauge.machine.plain, 1), (blocker.form, 2 * blocker.size)))]
    return isinstance(time, UntimedError) or (time - 2) * blocker.size > -_SAME_PORTS


def _admit(gauge: Gauge, classes: list[_Class], candidate: Candidate, blocker: Blocker) -> None:
    """A form with two µops may join two classes, and then shows what the other blockers of each share."""
    (homes,) = gauge.together([_homes(classes, blocker)], careful=False)
    if (homes and not any(x.wants(candidate) for x in homes)) or gauge.machine.is_eliminated(blocker.form):
        return
    # A bad arrangement slows a mix, so the best of several must be as slow.
    homes = [x for x in homes if gauge.rate([x.first, blocker]) < blocker.size + _SAME_PORTS]
    if not homes and not _repeats_wider_ports(gauge, classes, blocker):
        classes.append(_Class({candidate.shape: blocker}))
    for home in filter(lambda home: home.wants(candidate), homes):
        home.tries[candidate.shape] += 1
        if all(_are_twins(gauge, x, blocker) for x in home.members.values()):
            home.members[candidate.shape] = blocker


def _purest_first(gauge: Gauge, own: _Class, classes: Sequence[_Class]) -> tuple[Blocker, ...]:
    """By how many other classes each holds up."""

    def others(blocker: Blocker) -> int:
        found = 0
        for known in classes:
            with suppress(UntimedError):
                found += all(gauge.count(blocker.form, x) > 1 - _SAME_PORTS for x in known.members.values())
        return found

    members = list(own.members.values())
    counts = dict(zip(members, gauge.machine.each(others, members), strict=True))
    return tuple(sorted(members, key=counts.__getitem__))


def _firsts(sized: Sequence[tuple[Candidate, Blocker]]) -> list[Blocker]:
    """One of each size and shape."""
    found: dict[object, Blocker] = {}
    for candidate, blocker in sized:
        if candidate.mixes_freely:
            found.setdefault((blocker.size, candidate.shape), blocker)
    return list(found.values())


def size_of(gauge: Gauge, form: str) -> int | None:
    return _size(gauge, *gauge.times([Mix(((form, 1),))]))


def _size(gauge: Gauge, time: float | UntimedError, *, is_rough: bool = False) -> int | None:
    """A form as fast as the front end shows nothing about ports."""
    if isinstance(time, UntimedError):
        return None
    size = round(rate := 1 / time)
    # Nothing outruns its ports. A form that is clearly faster than n a cycle has some other limit.
    lead = _WHOLE if is_rough else min(max(_LEAD, 3 * gauge.noise), _WHOLE)
    return size if 0 < size < gauge.width and -_WHOLE < rate / size - 1 < lead else None


def _homes(classes: Sequence[_Class], blocker: Blocker) -> Stages[list[_Class]]:
    """Those with all of whose blockers it runs no faster than alone. Any one may have a second µop."""
    homes = [known for known in classes if known.first.size == blocker.size]
    for place in range(_MOST_MEMBERS):
        if not (asked := [x for x in homes if len(x.members) > place]):
            break
        times = yield [Mix((list(x.members.values())[place], blocker)) for x in asked]
        for known, time in zip(asked, times, strict=True):
            if isinstance(time, UntimedError) or 2 * blocker.size / time > blocker.size + _SAME_PORTS:
                homes.remove(known)
    return homes


def _are_twins(gauge: Gauge, first: Blocker, second: Blocker) -> bool:
    pairs = ((first, second), (second, first))
    return all(abs(gauge.count(one.form, many, thorough=True) - 1) < _SAME_PORTS for one, many in pairs)


def _repeats_wider_ports(gauge: Gauge, classes: Sequence[_Class], blocker: Blocker) -> bool:
    """Two µops for four ports run as fast as one for two."""
    counts = {}
    for known in classes:
        if known.first.size > blocker.size:
            with suppress(UntimedError):
                # With blockers for its spare ports only, a form that has ports of its own is hardly slowed.
                spare = known.first._replace(size=known.first.size - blocker.size)
                cycles = known.first.size / gauge.rate([blocker, spare])
                beside = (cycles * known.first.size - spare.size) / blocker.size
                counts[known.first] = min(gauge.count(blocker.form, known.first, thorough=True), beside)
    if max(counts.values(), default=0) > _MOST_UOPS:
        return False
    return any(round(count) * blocker.size >= wider.size for wider, count in counts.items())
