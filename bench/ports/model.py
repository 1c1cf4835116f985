"""The port model: how fast µops can flow through sets of ports, behind a front end of some width."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

Ports = int
"""A set of ports, one bit each."""


class Demand(NamedTuple):
    """What one instance of a form takes."""

    uops: Mapping[Ports, int]
    slots: int
    """Of the issue width."""


def is_within(ports: Ports, others: Ports) -> bool:
    return not ports & ~others


def total(demands: Iterable[tuple[Demand, int]]) -> Demand:
    """What so many copies of each take together."""
    uops: Counter[Ports] = Counter()
    slots = 0
    for demand, copies in demands:
        slots += demand.slots * copies
        for ports, count in demand.uops.items():
            uops[ports] += count * copies
    return Demand(uops, slots)


def busiest(uops: Mapping[Ports, int]) -> tuple[float, Ports]:
    """The cycles that a perfect scheduler needs, and the fewest ports that it cannot relieve.

    A set of ports must run every µop that can go nowhere else, and the worst such set is a union of theirs.
    """
    unions: set[Ports] = set()
    for ports in uops:
        unions |= {ports, *(ports | union for union in unions if ports & union)}
    loads = (
        (sum(count for ports, count in uops.items() if not ports & ~union) / union.bit_count(), union)
        for union in unions
    )
    return max(loads, key=lambda load: (load[0], -load[1].bit_count(), -load[1]), default=(0.0, 0))


def cycles(demand: Demand, width: int) -> float:
    return max(busiest(demand.uops)[0], demand.slots / width)
