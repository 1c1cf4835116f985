"""From the times of a form's mixes to its µops. A pure function, so recordings can test it.

A core never beats a perfect scheduler, and often falls short of one. So a mix that is faster than a mapping
allows refutes it, and of a set's slower mixes only the closest counts against it.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import combinations
from typing import NamedTuple

from opbench.bench.ports.layout import port_uses
from opbench.bench.ports.model import Demand, Ports, cycles, is_within, parts_of, total
from opbench.results.records.text import ports_text

UNEXPLAINED = "no mapping explains how it slows other instructions"

SOME, _REFUTED = 0.35, 0.45
"""Of a µop. A count below the one is none, and a count that is the other below a mapping's refutes it."""
_NOISE, _NOISE_A_BLOCKER = 0.22, 0.004
"""A smaller residual is none."""
_UNEXPLAINED = 0.7
"""Of a µop, on ports that a mapping does not touch."""
_BAD_PICK, _HOLD_UP = 0.5, 0.25
"""What an excess costs, of one, on a set that a µop may go to; and at most on a set around its own, where it
may hold up the others' results, as Zen 5's `imul` does."""
_SHORTFALL, _HELD, _UNSEEN, _EACH_UOP, _PACE = 1, 0.3, 0.3, 0.03, 0.5
"""The other costs: a count that is too low, a port that is held, a set that has no blocker, any µop, and a
pace that is too slow."""
_TIE = 0.12
FASTER, _SLOWER = 1.08, 1.4
"""How far a throughput may lie from a mapping's."""
_UNPIPELINED = 1.9
"""A single µop that is this many times slower than its ports waits for a unit behind them: a divider,
or the cache."""


class Reading(NamedTuple):
    """One instance of a form among so many blockers of a set."""

    ports: Ports
    blockers: int
    cost: float
    """How many more blockers would have cost as much."""
    is_sparse: bool
    """The blockers are enough to be the limit, whatever else the form waits for."""


class Evidence(NamedTuple):
    width: int
    slots: int
    memory: Ports
    """The ports of loads and stores."""
    accesses: int
    """How many loads and stores the form makes."""
    pace: float
    """Its throughput."""
    helpers: float
    """Cycles of that which may be its helpers'."""
    readings: tuple[Reading, ...]


class Finding(NamedTuple):
    slots: int | None
    uops: Mapping[Ports, int] | None
    """For each set, the cycles for which it takes one of the ports."""
    reason: str | None = None
    """Why the µops are not known."""
    held: frozenset[Ports] = frozenset()
    """The sets on which each µop holds its port for two cycles."""
    is_plain: bool = False
    """One µop and its accesses explain every timing, so more of those would change nothing."""


class _Fit(NamedTuple):
    cost: float
    uops: Mapping[Ports, int]
    residual: float
    """In µops, over all the sets."""
    stray: float
    """The most of that on a set which it does not touch."""

    def __str__(self) -> str:
        return ports_text(port_uses(self.uops)) if self.uops else "no port"


@lru_cache(4096)
def finding_of(seen: Evidence) -> Finding:
    fits = sorted(filter(None, (_fit(seen, uops) for uops in _mappings(seen))), key=lambda fit: fit.cost)
    if not fits or fits[0].stray > _UNEXPLAINED:
        return Finding(seen.slots, None, UNEXPLAINED)
    best, *others = fits
    predicted = cycles(Demand(best.uops, seen.slots), seen.width)
    is_single = seen.slots <= max(issued := _issued(seen, best.uops), 1) and issued <= seen.accesses + 1
    is_unpipelined = is_single and best.uops and seen.pace >= _UNPIPELINED * predicted
    if seen.pace > (predicted + seen.helpers) * _SLOWER and not (is_unpipelined and not seen.helpers):
        reason = f"it seems to use {best}, but that would take {predicted:.2f} cycles and not {seen.pace:.2f}"
        return Finding(seen.slots, None, reason)
    if others and others[0].cost < best.cost + _TIE:
        return Finding(seen.slots, None, f"{best} and {others[0]} fit its timings equally well")
    return Finding(seen.slots, best.uops, None, _held(seen, best.uops), is_single and best.residual < SOME)


def _mappings(seen: Evidence) -> Iterator[dict[Ports, int]]:
    """All that have no more µops within any set than its lowest count, nor than the form can issue."""
    least: dict[Ports, float] = {}
    for ports, _, count, _ in seen.readings:
        least[ports] = min(count, least.get(ports, count))
    # A form that counts on two sets may use just the ports that they share.
    for (one, its), (other, others) in combinations(list(least.items()), 2):
        if one & other:
            least.setdefault(one & other, min(its, others))
    # A load or a store needs no issue slot of its own, nor does the way to another register file.
    most = seen.slots + seen.accesses + 1
    found: list[dict[Ports, int]] = [{}]
    for ports in sorted(least, key=int.bit_count):
        grown = (
            {**uops, ports: more} if more else uops
            for uops in found
            for more in range(1 + max(0, min(int(least[ports] + SOME), 2 * most) - _within(uops, ports)))
        )
        found = [uops for uops in grown if _issued(seen, uops) <= most]
    return filter(partial(_can_issue, seen, parts_of(least)), found)


def _can_issue(seen: Evidence, parts: Sequence[Ports], uops: Mapping[Ports, int]) -> bool:
    """A second µop for one part of the core takes a slot or an access, though a hold-up looks like one."""
    counts = {part: _issued(seen, {x: n for x, n in uops.items() if x & part}) for part in parts}
    others = [count for part, count in counts.items() if not part & seen.memory]
    if max(others, default=0) > 1 and sum(others) > max(seen.slots, seen.accesses):
        return False
    return all(count <= _most_on(seen, part) for part, count in counts.items())


def _most_on(seen: Evidence, ports: Ports) -> int:
    return max(seen.accesses, 1 if ports & seen.memory else seen.slots)


def _fit(seen: Evidence, uops: Mapping[Ports, int]) -> _Fit | None:
    predicted = cycles(Demand(uops, seen.slots), seen.width)
    if predicted > seen.pace * FASTER:
        return None
    residuals: dict[Ports, float] = {}
    for ports, blockers, count, is_sparse in seen.readings:
        own = _count_among(tuple(uops.items()), seen.slots, ports, blockers, seen.width)
        if count < own - _REFUTED:
            return None
        # An even mix may wait for the form's other µops, so all that it gives is a bound.
        residual = count - (own if is_sparse or count < own - _NOISE else _within(uops, ports))
        residual *= abs(residual) > _NOISE + _NOISE_A_BLOCKER * blockers
        residuals[ports] = min(residual, residuals.get(ports, residual))
    # A slot that has no µop leaves no excuse for an excess.
    excuses = uops if _issued(seen, uops) >= seen.slots else {}
    cost = sum(_cost(excuses, *residual) for residual in residuals.items())
    cost += _PACE * min(max(seen.pace / (predicted + seen.helpers) - FASTER, 0), 1)
    cost += (
        _HELD * len(_held(seen, uops))
        + _UNSEEN * len(uops.keys() - {x.ports for x in seen.readings})
        + _EACH_UOP * sum(uops.values())
    )
    stray = max((x for ports, x in residuals.items() if not any(ports & used for used in uops)), default=0)
    return _Fit(cost, uops, sum(map(abs, residuals.values())), stray)


def _cost(uops: Mapping[Ports, int], ports: Ports, residual: float) -> float:
    if residual < 0:
        return -_SHORTFALL * residual
    if any(used != ports and is_within(used, ports) for used in uops):
        return _HOLD_UP * min(residual, 1)
    return min(residual, 2) * (_BAD_PICK if any(ports & used for used in uops) else 1)


@lru_cache(1 << 14)
def _count_among(
    uops: tuple[tuple[Ports, int], ...], slots: int, ports: Ports, blockers: int, width: int
) -> float:
    demand = total([(Demand(dict(uops), slots), 1), (Demand({ports: 1}, 1), blockers)])
    return cycles(demand, width) * ports.bit_count() - blockers


def _held(seen: Evidence, uops: Mapping[Ports, int]) -> frozenset[Ports]:
    """Two cycles on a set from one slot are one µop in halves, like Zen 4's widest."""
    return frozenset(
        x for x, count in uops.items() if count % 2 == 0 and count / 2 <= _most_on(seen, x) < count
    )


def _issued(seen: Evidence, uops: Mapping[Ports, int]) -> int:
    return sum(uops.values()) - sum(uops[ports] // 2 for ports in _held(seen, uops))


def _within(uops: Mapping[Ports, int], ports: Ports) -> int:
    return sum(count for used, count in uops.items() if is_within(used, ports))
