"""Finds the set of ports that limits a mix of µops. A set has a bit for each port."""

from collections.abc import Mapping
from itertools import accumulate

_MOST_UNIONS = 4096
_ROUNDS, _SETTLED = 200, 1e-5


def busiest(uops: Mapping[int, float]) -> tuple[float, int]:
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


def spread(uops: Mapping[int, float]) -> dict[int, dict[int, float]]:
    """For each set, the share of its µops that each of its ports gets when all are as even as can be."""
    bits = {ports: [1 << at for at in range(ports.bit_length()) if ports >> at & 1] for ports in uops}
    parts = {ports: dict.fromkeys(own, 1 / len(own)) for ports, own in bits.items()}
    for _ in range(_ROUNDS):
        before = dict(parts)
        for ports, count in uops.items():
            # Like water: the set's µops fill its least busy ports to one level.
            below = {
                x: sum(n * parts[y].get(x, 0) for y, n in uops.items() if y != ports) for x in bits[ports]
            }
            level = min(
                (count + total) / n for n, total in enumerate(accumulate(sorted(below.values())), start=1)
            )
            parts[ports] = {x: max(level - load, 0) / count for x, load in below.items()}
        if all(abs(x - before[ports][port]) < _SETTLED for ports in uops for port, x in parts[ports].items()):
            break
    return parts
