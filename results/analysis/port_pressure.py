"""Finds the set of ports that limits a mix of µops."""

from collections.abc import Mapping

Ports = frozenset[str]

_MOST_UNIONS = 4096


def busiest(uops: Mapping[Ports, int]) -> tuple[float, Ports]:
    """The cycles that a perfect scheduler needs, and the fewest ports that it cannot relieve.

    A set of ports must run every µop that can go nowhere else, and the worst such set is a union of theirs.
    """
    unions = set(uops)
    for ports in uops:
        unions |= {ports | union for union in unions if ports & union and len(unions) < _MOST_UNIONS}
    loads = ((sum(n for ports, n in uops.items() if ports <= union) / len(union), union) for union in unions)
    return max(loads, key=lambda load: (load[0], -len(load[1]), sorted(load[1])), default=(0.0, frozenset()))
