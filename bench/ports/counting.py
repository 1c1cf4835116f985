"""Counts a form's µops on each set of ports, by running it among a surplus of each set's blocker."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from opbench.bench.ports.gauge import Blocker, Gauge, UntimedError
from opbench.bench.ports.layout import Layout, port_uses
from opbench.bench.ports.model import Demand, Ports, cycles, is_within, total
from opbench.results.records.text import ports_text

_SLOWEST, _SLOWEST_WITH_MEMORY = 10, 6
TOO_SLOW = "it takes too many cycles for one µop to show in its time"
HOLDS_THE_FRONT_END = "it holds up the front end for a cycle or more, which would be mistaken for µops"
AT_THE_WIDTH = "it may use a set of ports as wide as the front end, which timing cannot show"
NO_LOAD_PORTS = "the ports of loads were not found; another search may find them"
UNEXPLAINED = "no mapping explains how it slows other instructions"

_WHOLE = 0.35
"""How far a count may lie from a mapping's, in µops."""
_SHORT = 0.1
"""A count that is this much below a mapping's needs a second proof."""
_FAR = 1.5
"""How much worse than the closest a mapping may fit, in µops over all the counts."""
_FASTER, _SLOWER = 1.08, 1.25
"""How far a throughput may lie from a mapping's."""
_UNPIPELINED = 2
"""A single µop that is this many times slower than its ports waits for a unit behind them: a divider."""


class Pace(NamedTuple):
    """A form's measured throughput."""

    cycles: float
    has_helper: bool = False


class Finding(NamedTuple):
    slots: int | None
    uops: Mapping[Ports, int] | None
    """For each set, the cycles for which it takes one of the ports."""
    reason: str | None = None
    """Why the µops are not known."""
    held: frozenset[Ports] = frozenset()
    """The sets on which each µop holds its port for two cycles."""
    accesses: int = 0
    """How many loads and stores the form makes."""


_Counts = dict[Ports, float]


class _Fit(NamedTuple):
    demand: Demand
    excess: _Counts
    """Where the form cost the blockers more than the mapping says, as when it is sent to a busy port."""

    @property
    def error(self) -> float:
        return sum(self.excess.values())

    @property
    def is_bad_luck(self) -> bool:
        """Whether each excess is on a set that some µop could have kept out of."""
        return all(
            any(x & ports and not is_within(x, ports) for x in self.demand.uops) for ports in self.excess
        )

    def __str__(self) -> str:
        return ports_text(port_uses(self.demand.uops)) if self.demand.uops else "no port"


class UopCounter:
    def __init__(self, gauge: Gauge, layout: Layout) -> None:
        self._gauge, self._width = gauge, layout.width
        self._blockers = {
            ports: [Blocker(form, ports.bit_count()) for form in layout.blockers[ports]]
            for ports in sorted(layout.blockers, key=int.bit_count, reverse=True)
        }
        self._has_load_ports = any(gauge.machine.loads(forms[0]) for forms in layout.blockers.values())
        self._plain_cycles = gauge.alone(gauge.machine.plain, thorough=True)

    def find(self, form: str, pace: Pace | None = None) -> Finding:
        """Raises NoisyError."""
        try:
            slowest = _SLOWEST_WITH_MEMORY if self._gauge.machine.accesses(form) else _SLOWEST
            if (pace and pace.cycles > slowest) or (alone := self._gauge.alone(form)) > slowest:
                return Finding(None, None, TOO_SLOW)
            slots = self._gauge.slots(form)
            if slots >= self._width:
                return Finding(slots, None, HOLDS_THE_FRONT_END)
            if self._gauge.machine.loads(form) and not self._has_load_ports:
                return Finding(slots, None, NO_LOAD_PORTS)
            return self._find(form, slots, pace if pace and pace.cycles < alone * _FASTER else Pace(alone))
        except UntimedError as error:
            return Finding(None, None, str(error))

    def _find(self, form: str, slots: int, pace: Pace) -> Finding:
        may_be_single = slots <= 1 + self._gauge.machine.accesses(form)
        counts = self._counts(form, slots, pace, {}, blockers=1 if may_be_single else None)
        fits, paced = self._fits(form, slots, counts, pace)
        if may_be_single and not self._is_single(form, slots, counts, paced):
            counts = self._counts(form, slots, pace, {x: n for x, n in counts.items() if n < _WHOLE})
            fits, paced = self._fits(form, slots, counts, pace)
        if not paced or paced[0].excess:
            # Keep the counts that the closest mapping agrees with, and look harder at the rest.
            closest = next(iter(paced or fits), None)
            kept = {
                x: n for x, n in counts.items() if (x not in closest.excess if closest else abs(n) < _WHOLE)
            }
            if not paced:
                pace = min(pace, Pace(self._gauge.alone(form, thorough=True)))
            counts = self._counts(form, slots, pace, kept, thorough=True)
            fits, paced = self._fits(form, slots, counts, pace)
        may_delay = slots == 1 and not self._is_single(form, slots, counts, paced)
        if may_delay and (delayed := self._delayed(form, counts)):
            fits, paced = self._fits_without(delayed, form, counts, pace)
        if not paced and self._is_unpipelined(form, slots, fits, pace):
            paced = [x for x in fits if self._has_one_uop(form, slots, x)]
        if not paced:
            if not fits or fits[0].excess:
                return Finding(slots, None, UNEXPLAINED)
            predicted = f"{cycles(fits[0].demand, self._width):.2f} cycles and not {pace.cycles:.2f}"
            return Finding(slots, None, f"it seems to use {fits[0]}, but that would take {predicted}")
        if paced[1:] and _falls_short(paced[0], counts) and self._outruns(form, paced[0].demand):
            del paced[0]
        if len(best := _closest(paced)) > 1:
            left = _closest([fit for fit in paced if not self._outruns(form, fit.demand)])
            best = left if left and left[0] in best else best
        if len(best) > 1:
            best = [fit for fit in best if fit.is_bad_luck] or best
        if len(best) > 1:
            return Finding(slots, None, f"{best[0]} and {best[1]} fit its timings equally well")
        uops = best[0].demand.uops
        machine = self._gauge.machine
        # What it computes may share a slot with its load.
        least = max(slots, machine.accesses(form) + machine.computes(form))
        if self._plain_cycles < 1 / (self._width - 0.5) and sum(uops.values()) < least:
            return Finding(slots, None, AT_THE_WIDTH)
        return Finding(slots, uops, held=self._held(form, slots, uops), accesses=machine.accesses(form))

    def _is_single(self, form: str, slots: int, counts: _Counts, paced: list[_Fit]) -> bool:
        """Whether one µop and its accesses explain all. No other blocker could then show fewer."""
        if len(_closest(paced)) != 1 or paced[0].excess or _falls_short(paced[0], counts):
            return False
        return self._has_one_uop(form, slots, paced[0])

    def _delayed(self, form: str, counts: _Counts) -> list[Ports]:
        """The sets that it holds up with no µop there, as Zen 2's FMA does by borrowing an adder's bus."""
        about_one = (ports for ports, count in counts.items() if _WHOLE <= count < 1 + _WHOLE)
        return [ports for ports in about_one if self._outruns(form, Demand({ports: 1}, 1))]

    def _fits_without(
        self, delayed: list[Ports], form: str, counts: _Counts, pace: Pace
    ) -> tuple[list[_Fit], list[_Fit]]:
        """As `_fits`, for a form of one slot."""
        own = {ports: n for ports, n in counts.items() if ports not in delayed}
        # The delay is in the count of every set that overlaps those, too.
        apart = {ports: n for ports, n in own.items() if not any(ports & x for x in delayed)}
        fits, paced = self._fits(form, 1, apart, pace)
        is_single = self._is_single(form, 1, apart, paced)
        if is_single and all(_within(paced[0].demand.uops, x) for x, n in own.items() if n >= _WHOLE):
            return fits, paced
        return self._fits(form, 1, own, pace)

    def _has_one_uop(self, form: str, slots: int, fit: _Fit) -> bool:
        """Beside those of its loads and stores. A plain load or store has none."""
        machine = self._gauge.machine
        return self._issued(form, slots, fit.demand.uops) == machine.accesses(form) + machine.computes(form)

    def _is_unpipelined(self, form: str, slots: int, fits: list[_Fit], pace: Pace) -> bool:
        # Its counts are small differences of long times, so they need only round down to the mapping's.
        if not fits or fits[0].error >= 1 or slots > 1 or pace.has_helper:
            return False
        is_single = self._gauge.machine.computes(form) and self._has_one_uop(form, slots, fits[0])
        return is_single and pace.cycles >= _UNPIPELINED * cycles(fits[0].demand, self._width)

    def _held(self, form: str, slots: int, uops: Mapping[Ports, int]) -> frozenset[Ports]:
        """A slot sends a set one µop, so two cycles there are one µop in halves, like Zen 4's widest."""
        most = max(slots, self._gauge.machine.accesses(form))
        return frozenset(
            ports for ports, count in uops.items() if most < count <= 2 * most and count % 2 == 0
        )

    def _issued(self, form: str, slots: int, uops: Mapping[Ports, int]) -> int:
        return sum(uops.values()) - sum(uops[ports] // 2 for ports in self._held(form, slots, uops))

    def _can_issue(self, form: str, slots: int, uops: Mapping[Ports, int]) -> bool:
        """A slot sends no second µop to a part of the same set, though a badly picked port looks so."""
        most = max(slots, self._gauge.machine.accesses(form))
        inner = ({used: n for used, n in uops.items() if is_within(used, ports)} for ports in uops)
        return all(len(some) == 1 or self._issued(form, slots, some) <= most for some in inner)

    def _counts(
        self,
        form: str,
        slots: int,
        pace: Pace,
        known: _Counts,
        thorough: bool = False,
        blockers: int | None = None,
    ) -> _Counts:
        """Leaves out the sets that are too narrow for its pace, and those within one that it does not use."""
        possible = [ports for ports in self._blockers if ports.bit_count() * pace.cycles * _FASTER >= 1]
        possible = [ports for ports in possible if self._may_use(ports, form, pace)]
        counts: _Counts = {}
        for ports in possible:
            unused = [wider for wider, count in counts.items() if is_within(ports, wider) and count < _WHOLE]
            # A lone form may run at n a cycle for another reason than n ports, as `pavgb mm` does on Zen 4.
            if any(len(self._blockers[wider]) > 1 for wider in unused):
                continue
            count = known[ports] if ports in known else self._count(form, ports, slots, thorough, blockers)
            around = [n for wider, n in counts.items() if is_within(ports, wider)]
            if count and self._is_special(ports) and count > min(around, default=count) + _WHOLE:
                continue  # It shares something else with that form.
            if count is not None and (not unused or count > 1 - _WHOLE):
                counts = {x: n for x, n in counts.items() if x not in unused} | {ports: count}
        if possible and not counts:
            raise UntimedError("it cannot be run beside any blocker")
        return counts

    def _may_use(self, ports: Ports, form: str, pace: Pace) -> bool:
        machine, first = self._gauge.machine, self._blockers[ports][0]
        # A form can hold up a long run of loads or stores, though it takes none of their ports.
        is_apart = pace.cycles > _UNPIPELINED or machine.keeps_to_registers(form)
        if is_apart and machine.accesses(first.form) and not machine.accesses(form):
            return False
        return not self._is_special(ports) or machine.mode(first.form) == machine.mode(form)

    def _is_special(self, ports: Ports) -> bool:
        """Whether all that is known of the set is one form, of a special kind of code."""
        first, *others = self._blockers[ports]
        return not others and self._gauge.machine.mode(first.form) is not None

    def _count(
        self, form: str, ports: Ports, slots: int, thorough: bool, blockers: int | None
    ) -> float | None:
        """The least over so many of the set's blockers: one may share something else with the form too,
        such as a second µop's port or the way to a register file.
        """
        counts = []
        for blocker in self._blockers[ports]:
            with suppress(UntimedError):  # The two may not be fit to run side by side.
                counts.append(self._gauge.count(form, blocker, slots, thorough))
                if counts[-1] < _WHOLE or len(counts) == blockers:
                    break
        return min(counts, default=None)

    def _fits(self, form: str, slots: int, counts: _Counts, pace: Pace) -> tuple[list[_Fit], list[_Fit]]:
        """The mappings that could give these counts, closest first; and those that give its pace too."""
        # A load or a store needs no issue slot of its own, nor does the way to another register file.
        most = slots + max(self._gauge.machine.accesses(form), 1)
        mappings: list[dict[Ports, int]] = [{}]
        for ports, count in reversed(counts.items()):  # Each set comes after those within it.
            mappings = [
                {**uops, ports: more} if more else uops
                for uops in mappings
                for more in range(1 + max(0, int(count + _WHOLE) - _within(uops, ports)))
                if self._issued(form, slots, {**uops, ports: more}) <= most + 1
            ]
        found = (self._fit(form, Demand(uops, slots), counts) for uops in mappings)
        fits = sorted((fit for fit in found if fit), key=lambda fit: fit.error)
        # Where only one µop too many explains the counts, the closest mapping without it would be wrong.
        fits = [
            x
            for x in fits
            if self._issued(form, slots, x.demand.uops) <= most and x.error < fits[0].error + _FAR
            if self._can_issue(form, slots, x.demand.uops)
        ]
        return fits, [fit for fit in fits if self._keeps_pace(fit.demand, pace)]

    def _fit(self, form: str, demand: Demand, counts: _Counts) -> _Fit | None:
        excess = {}
        for ports, count in counts.items():
            blocker = self._blockers[ports][0]
            copies = self._gauge.surplus(form, blocker, demand.slots)
            extra = count - (self._cycles_among(demand, ports, copies) * blocker.size - copies)
            near = sum(uops for used, uops in demand.uops.items() if used & ports)
            if not -_WHOLE <= extra <= near + _WHOLE:
                return None
            if extra > _WHOLE:
                excess[ports] = extra
        return _Fit(demand, excess)

    def _cycles_among(self, demand: Demand, ports: Ports, blockers: int) -> float:
        return _cycles_among(tuple(demand.uops.items()), demand.slots, ports, blockers, self._width)

    def _outruns(self, form: str, demand: Demand) -> bool:
        """Whether an even mix with a blocker is faster than the mapping allows.

        A scheduler that picks badly can give a lone instance the count of a set that it only overlaps.
        """
        for ports in demand.uops:
            blocker = self._blockers[ports][0]
            pair_cycles = self._cycles_among(demand, ports, 1)
            with suppress(UntimedError):
                if self._gauge.rate([Blocker(form, blocker.size), blocker]) > 2 / pair_cycles * _FASTER:
                    return True
        return False

    def _keeps_pace(self, demand: Demand, pace: Pace) -> bool:
        predicted = cycles(demand, self._width)
        return (
            predicted / _FASTER <= pace.cycles <= (predicted + pace.has_helper * self._plain_cycles) * _SLOWER
        )


@lru_cache(1 << 14)
def _cycles_among(
    uops: Iterable[tuple[Ports, int]], slots: int, ports: Ports, blockers: int, width: int
) -> float:
    return cycles(total([(Demand(dict(uops), slots), 1), (Demand({ports: 1}, 1), blockers)]), width)


def _falls_short(fit: _Fit, counts: _Counts) -> bool:
    """Whether a µop may belong to a wider set, and have gone to busy ports most of the time."""
    uops = fit.demand.uops
    return any(counts[ports] < _within(uops, ports) - _SHORT for ports in uops)


def _closest(fits: list[_Fit]) -> list[_Fit]:
    return [fit for fit in fits if fit.error < fits[0].error + _WHOLE]


def _within(uops: Mapping[Ports, int], ports: Ports) -> int:
    return sum(count for used, count in uops.items() if is_within(used, ports))
