"""Gives each class of blockers its ports, so that they overlap as the timings say."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import combinations, product
from typing import NamedTuple

from opbench.bench.ports.gauge import Blocker, Gauge, UntimedError
from opbench.bench.ports.model import Ports, is_within
from opbench.results.analysis.port_pressure import busiest

_BEAM = 150
_MARGIN = 3.0
"""A layout that costs this much more than the best is given up."""
_NOISE = 0.1
"""In instructions a cycle."""
_TOO_FAST = 5.0
"""The cost of each instruction a cycle beyond what a layout allows."""
_NEAR_THE_WIDTH, _NOT_WHOLE = 0.8, 0.25
"""A mix that fills this share of the issue width, at a rate so far from a whole number, is held back by the
front end, and says nothing of ports."""
_AT_THE_WIDTH = 0.25
"""How much it counts that any other mix falls short of the issue width, as many do."""
_SECOND_UOP = 0.4
"""The cost, for each of a class's ports, of supposing that its blockers have a second µop."""
_SHARING = 0.02
"""The cost of a shared port. Where the front end hides whether sets overlap, they are taken not to."""

_Sets = tuple[Ports, ...]
_Beam = list[tuple[float, _Sets]]


class _Overlap(NamedTuple):
    """What the timings say of a new class and an earlier one."""

    costs: list[float]
    """By the number of ports shared."""
    seems_within: bool


def place(gauge: Gauge, classes: Sequence[Sequence[Blocker]]) -> list[Ports]:
    """The ports of each class, given the widest first.

    A search that adds one class at a time, and keeps the layouts that fit the timings best so far.
    """

    @cache
    def group_rate(group: tuple[int, ...]) -> float | None:
        try:
            return gauge.rate([classes[at][0] for at in group])
        except UntimedError:
            return None

    def group_cost(sets: _Sets) -> float:
        cost = 0.0
        for group in _tangles(sets):
            uops = Counter({sets[at]: sets[at].bit_count() for at in group})
            cost += _misfit(uops.total() / busiest(uops)[0], group_rate(group), gauge.width)
        return cost

    beam: _Beam = [(0.0, ())]
    for index, members in enumerate(classes):
        overlaps = gauge.machine.each(partial(_overlap, gauge, new=members), classes[:index])
        grown = [
            (cost + _pair_cost(ports, sets, overlaps), (*sets, ports))
            for cost, sets in beam
            for ports in _choices(sets, members[0].size)
        ]
        beam = _best([(cost + group_cost(sets), sets) for cost, sets in _best(grown, 4 * _BEAM)], _BEAM)
    return _in_order(beam[0][1])


def _best(layouts: _Beam, most: int) -> _Beam:
    ordered = sorted(layouts)[:most]
    return [layout for layout in ordered if layout[0] < ordered[0][0] + _MARGIN]


def _misfit(predicted: float, measured: float | None, width: int) -> float:
    """Running faster than a layout allows refutes it. Running slower may be the scheduler's fault."""
    if measured is None:
        return 0.0
    excess = measured - min(predicted, width)
    if excess > 0:
        return _TOO_FAST * max(excess - _NOISE, 0)
    if measured > _NEAR_THE_WIDTH * width and abs(measured - round(measured)) > _NOT_WHOLE:
        return 0.0
    return min(max(-excess - _NOISE, 0), 1) * (_AT_THE_WIDTH if predicted >= width else 1)


def _overlap(gauge: Gauge, earlier: Sequence[Blocker], new: Sequence[Blocker]) -> _Overlap:
    """The fastest pair of members counts, as the others may have a second µop in common."""
    wide, narrow = earlier[0].size, new[0].size
    # Loads and stores have ports of their own, whatever else they share with other instructions.
    if len({all(gauge.machine.accesses(x.form) for x in members) for members in (earlier, new)}) > 1:
        return _Overlap([0.0, *[_MARGIN] * narrow], seems_within=False)
    rates = []
    for pair in product(earlier, new):
        with suppress(UntimedError):
            rates.append(gauge.joint_ports(*pair))
            if rates[-1] > min(wide + narrow, gauge.width) - _NOISE:
                break
    rate = max(rates, default=None)
    if rate is not None and rate < wide + 2 * _NOISE:
        return _Overlap([0.0] * (narrow + 1), seems_within=True)
    costs = [_misfit(wide + narrow - n, rate, gauge.width) + _SHARING * n for n in range(narrow + 1)]
    return _Overlap(costs, seems_within=False)


def _pair_cost(ports: Ports, sets: _Sets, overlaps: Sequence[_Overlap]) -> float:
    cost = 0.0
    outside = []
    for other, overlap in zip(sets, overlaps, strict=True):
        cost += overlap.costs[(ports & other).bit_count()]
        if overlap.seems_within and ports & ~other:
            outside.append(other)
    # One more µop explains why it seems to lie within a set, and within every set around that one.
    second_uops = sum(not any(x != other and is_within(x, other) for x in outside) for other in outside)
    return cost + _SECOND_UOP * ports.bit_count() * second_uops


def _tangles(sets: _Sets) -> Iterator[tuple[int, ...]]:
    """The groups with the last set whose union does not follow from their pairs' overlaps."""

    def cross(first: int, second: int) -> bool:
        one, other = sets[first], sets[second]
        return bool(one & other) and not is_within(one, other) and not is_within(other, one)

    last = len(sets) - 1
    crossing = [at for at in range(last) if cross(at, last)]
    for size in 2, 3:
        for group in combinations(crossing, size):
            if all(cross(*pair) for pair in combinations(group, 2)):
                yield *group, last


def _alike(sets: _Sets) -> dict[tuple[bool, ...], list[Ports]]:
    """The ports in use, by the sets that they are missing from."""
    groups: dict[tuple[bool, ...], list[Ports]] = {}
    for bit in range(max(sets, default=0).bit_length()):
        groups.setdefault(tuple(not ports >> bit & 1 for ports in sets), []).append(1 << bit)
    return groups


def _choices(sets: _Sets, size: int) -> list[Ports]:
    """Every new set of this size, up to the names of ports that no set tells apart."""
    partial = [0]
    for group in _alike(sets).values():
        partial = [
            ports | sum(group[:taken])
            for ports in partial
            for taken in range(min(len(group), size - ports.bit_count()) + 1)
        ]
    used = max(sets, default=0).bit_length()
    filled = (ports | (1 << size - ports.bit_count()) - 1 << used for ports in partial)
    return [ports for ports in filled if ports not in sets]


def _in_order(sets: _Sets) -> list[Ports]:
    """Renumbers the ports, so that the same overlaps always get the same names."""
    order = [port for _, group in sorted(_alike(sets).items()) for port in group]
    return [sum(1 << bit for bit, port in enumerate(order) if ports & port) for ports in sets]
