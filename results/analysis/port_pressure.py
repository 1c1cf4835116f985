"""Finds the set of ports that limits a mix of µops. A set has a bit for each port."""

from collections.abc import Mapping

_MOST_UNIONS = 4096


def busiest(uops: Mapping[int, int]) -> tuple[float, int]:
    """The cycles that a perfect scheduler needs, and the fewest ports that it cannot relieve.

    A set of ports must run every µop that can go nowhere else, and the worst such set is a union of theirs.
    """
    unions = set(uops)
    for ports in uops:
        if len(unions) < _MOST_UNIONS:
            unions |= {ports | union for union in unions if ports & union}
    loads = (
        (sum(count for ports, count in uops.items() if not ports & ~union) / union.bit_count(), union)
        for union in unions
    )
    return max(loads, key=lambda load: (load[0], -load[1].bit_count(), -load[1]), default=(0.0, 0))
