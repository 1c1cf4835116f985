"""The port model: how fast µops can flow through sets of ports, behind a front end of some width."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from opbench.results.analysis.port_pressure import busiest

Ports = int
"""A set of ports, one bit each."""


class Demand(NamedTuple):
    """What one instance of a form takes."""

    uops: Mapping[Ports, int]
    slots: int
    """Of the issue width."""


def is_within(ports: Ports, others: Ports) -> bool:
    return not ports & ~others


def parts_of(sets: Iterable[Ports]) -> list[Ports]:
    """The groups of ports that no set joins, such as those for integers and those for vectors."""
    parts: list[Ports] = []
    for ports in sets:
        parts = [*(x for x in parts if not x & ports), ports | sum(x for x in parts if x & ports)]
    return parts


def total(demands: Iterable[tuple[Demand, int]]) -> Demand:
    """What so many copies of each take together."""
    uops: Counter[Ports] = Counter()
    slots = 0
    for demand, copies in demands:
        slots += demand.slots * copies
        for ports, count in demand.uops.items():
            uops[ports] += count * copies
    return Demand(uops, slots)


def cycles(demand: Demand, width: int) -> float:
    return max(busiest(demand.uops)[0], demand.slots / width)
