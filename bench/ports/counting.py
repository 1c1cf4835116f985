"""Which mixes a form is timed in: with fillers, and among the blockers of each set of ports."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from opbench.bench.ports.fit import FASTER, SOME, Evidence, Finding, Reading, finding_of
from opbench.bench.ports.gauge import LOOP, Blocker, Gauge, Mix, Stages, UntimedError
from opbench.bench.ports.layout import Layout
from opbench.bench.ports.model import Ports, is_within, parts_of

TOO_SLOW = "it takes too many cycles for one µop to show in its time"
HOLDS_THE_FRONT_END = "it holds up the front end for a cycle or more, which would be mistaken for µops"
AT_THE_WIDTH = "it may use a set of ports as wide as the front end, which timing cannot show"
NO_MEMORY_PORTS = "the ports of its load or store were not found"
UNPROVEN = "its ports did not predict random mixes, in two searches"

_SLOWEST, _SLOWEST_WITH_MEMORY = 10, 6
_WHOLE = 0.15
"""A count among a surplus that is so near a whole number is that number."""
_SPARSE = 1.5
"""Times a form's own time, that its blockers must take."""


class Pace(NamedTuple):
    """A form's measured throughput."""

    cycles: float
    has_helper: bool = False


class UopCounter:
    def __init__(self, gauge: Gauge, layout: Layout) -> None:
        self._gauge, self._machine, self._layout = gauge, gauge.machine, layout
        self._blockers = {
            ports: [Blocker(form, ports.bit_count()) for form in layout.blockers[ports]]
            for ports in sorted(layout.blockers, key=int.bit_count, reverse=True)
        }
        of_memory = (x for x, forms in layout.blockers.items() if all(map(gauge.machine.accesses, forms)))
        self._memory = sum(parts_of(of_memory))
        gauge.choose_fillers([members[0] for members in self._blockers.values()])
        self._units = {form: gauge.unit(form) for forms in layout.blockers.values() for form in forms}
        self._plain_cycles = gauge.alone(gauge.machine.plain, thorough=True)

    def find(self, paces: Mapping[str, Pace | None]) -> list[Finding]:
        """Of these forms, whose mixes are timed together. Raises NoisyError."""
        return self._gauge.together([self._stages(form, pace) for form, pace in paces.items()])

    def _stages(self, form: str, pace: Pace | None) -> Stages[Finding]:
        try:
            return (yield from self._finding(form, pace))
        except UntimedError as error:
            return Finding(None, None, str(error))

    def _finding(self, form: str, pace: Pace | None) -> Stages[Finding]:
        gauge, accesses = self._gauge, self._machine.accesses(form)
        slowest = _SLOWEST_WITH_MEMORY if accesses else _SLOWEST
        if (pace and pace.cycles > slowest) or (alone := (yield from gauge.alone_stages(form))) > slowest:
            return Finding(None, None, TOO_SLOW)
        if (slots := (yield from gauge.slot_stages(form))) >= gauge.width:
            return Finding(slots, None, HOLDS_THE_FRONT_END)
        if accesses and not self._memory:
            return Finding(slots, None, NO_MEMORY_PORTS)
        pace = pace if pace and pace.cycles < alone * FASTER else Pace(alone)
        helpers = pace.has_helper * round(self._plain_cycles, 2)
        seen = Evidence(gauge.width, slots, self._memory, accesses, _rounded(pace.cycles), helpers, ())
        seen = seen._replace(readings=(yield from self._first_look(form, seen)))
        if not finding_of(seen).is_plain:
            seen = seen._replace(readings=seen.readings + (yield from self._second_look(form, seen)))
        return self._checked(form, finding_of(seen), seen)

    def _first_look(self, form: str, seen: Evidence) -> Stages[tuple[Reading, ...]]:
        """One mix for each set: the outermost first, and then those within the ones that it uses."""
        left = {x: list(some) for x, some in self._blockers.items() if self._may_use(x, form, seen.pace)}
        found: tuple[Reading, ...] = ()
        needed = _outermost(left)
        while left:
            trials = [
                (ports, self._sparse(form, left[ports].pop(0), seen.slots)) for ports in _outermost(left)
            ]
            found += (readings := (yield from self._read(trials)))
            unused = [x.ports for x in readings if x.cost < SOME and not self._is_special(x.ports)]
            # Where the two cannot run side by side, the set's next blocker gets its turn.
            done = {x.ports for x in readings} | {x for x in left if any(is_within(x, y) for y in unused)}
            left = {ports: some for ports, some in left.items() if some and ports not in done}
        if not {x.ports for x in found}.issuperset(needed):
            raise UntimedError("it cannot be run beside the blockers of some ports")
        return found

    def _second_look(self, form: str, seen: Evidence) -> Stages[tuple[Reading, ...]]:
        """At the sets that it slowed. A blocker may share something else with the form, and a scheduler may
        pick badly for a lone instance, though not for many.
        """
        trials = []
        for ports in (x.ports for x in seen.readings if x.cost >= SOME):
            for blocker in self._blockers[ports]:
                even = math.ceil(self._gauge.alone(form) / FASTER * blocker.size)
                trials.append((ports, self._sparse(form, blocker, seen.slots)))
                trials += [(ports, Mix(((form, 1), (blocker.form, count)))) for count in sorted({1, even})]
            trials.append((ports, self._sparse(form, self._blockers[ports][0], seen.slots).in_groups(3)))
        return (yield from self._read(trials))

    def _sparse(self, form: str, blocker: Blocker, slots: int) -> Mix:
        return Mix(((form, 1), (blocker.form, self._gauge.surplus(form, blocker, slots))))

    def _read(self, trials: Sequence[tuple[Ports, Mix]]) -> Stages[tuple[Reading, ...]]:
        found = []
        for (ports, mix), cycles in zip(trials, (yield [mix for _, mix in trials]), strict=True):
            if not isinstance(cycles, UntimedError):
                (form, copies), (blocker, blockers) = mix.parts
                each = min(max(self._units[blocker] * ports.bit_count(), 1), LOOP) / ports.bit_count()
                is_sparse = blockers / ports.bit_count() >= max(_SPARSE * self._gauge.alone(form), 2) * copies
                count, blockers = (cycles / each - blockers) / copies, blockers // copies
                # Forms that read alike are fitted once.
                digits = 0 if is_sparse and abs(count - round(count)) < _WHOLE else 1
                found.append(Reading(ports, blockers, max(0, round(count, digits)), is_sparse))
        return tuple(found)

    def _may_use(self, ports: Ports, form: str, pace: float) -> bool:
        machine = self._machine
        # A form can hold up a long run of loads or stores, though it takes none of their ports.
        if ports.bit_count() * pace * FASTER < 1 or (ports & self._memory and not machine.has_address(form)):
            return False
        first = self._blockers[ports][0]
        return not self._is_special(ports) or machine.mode(first.form) == machine.mode(form)

    def _is_special(self, ports: Ports) -> bool:
        """Whether all that is known of the set is one form, of a special kind of code."""
        first, *others = self._blockers[ports]
        return not others and self._machine.mode(first.form) is not None

    def _checked(self, form: str, finding: Finding, seen: Evidence) -> Finding:
        if finding.uops is None:
            return finding
        # What it computes may share a slot with its load.
        least = max(seen.slots, seen.accesses + self._machine.computes(form))
        if self._plain_cycles < 1 / (seen.width - 0.5) and sum(finding.uops.values()) < least:
            return Finding(seen.slots, None, AT_THE_WIDTH)
        if seen.accesses and not any(ports & seen.memory for ports in finding.uops):
            return Finding(seen.slots, None, NO_MEMORY_PORTS)
        is_unproven = any(ports & self._layout.unproven for ports in finding.uops)
        return Finding(seen.slots, None, UNPROVEN) if is_unproven else finding


def _outermost(sets: Collection[Ports]) -> list[Ports]:
    return [ports for ports in sets if not any(ports != x and is_within(ports, x) for x in sets)]


def _rounded(cycles: float) -> float:
    """To steps of 2%, so that forms which time alike are fitted once."""
    return float(1.02 ** round(math.log(max(cycles, 0.01), 1.02)))
