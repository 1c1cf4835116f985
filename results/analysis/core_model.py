"""What a run says of each instruction, as a snippet uses it: its latencies, and its share of the core."""

import re
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple, TypeVar

from opbench.results.analysis.core_structure import CoreStructure
from opbench.results.analysis.port_pressure import busiest
from opbench.results.analysis.unpaired import ANY, HIGHEST, LOWEST
from opbench.results.records import structure
from opbench.results.records.dataflow import Handover, Route, Use
from opbench.results.records.run import (
    Figure,
    FormResult,
    Latency,
    LatencyKind,
    Probed,
    Status,
    Throughput,
    burst_latencies,
)
from opbench.results.records.snippet_records import Limit, LimitKind
from opbench.targets.figure_names import in_full_scheduler
from opbench.targets.plain_forms import (
    AFTER_COMPARE,
    APART_FROM_COMPARE,
    COMPARES,
    FUSION_FORMS,
    PLAIN_FORMS,
    Work,
)

SAME_REGISTER = "same register"
FALSE_DEPENDENCY = "false dependency"
ZERO_IDIOM = "zero idiom"

_ALIKE = 1.08
"""Two throughputs within this ratio are the same."""
_HELPER_CYCLES = 1
"""What a sweep takes off a chain through memory for the plain load or store that closes it."""

_OWN_LIMIT = 1.3
"""A form that is this much slower than its ports and its slots allow has a limit of its own."""
_WHOLE = 0.1, 0.02
"""Cycles, and a share. A latency that is so near a whole number is that number, less the timer's error."""
_FIELD_BITS = 40
_FAILED = "a load that its store cannot forward to"

_Figure = TypeVar("_Figure", bound=Figure)


class Certainty(IntEnum):
    EXACT = 0
    AT_MOST = 1
    ROUGH = 2
    """It is unstable, or depends on the values."""


class Delay(NamedTuple):
    cycles: float
    certainty: Certainty
    when_full: float
    """In a full scheduler."""
    cause: str | None = None
    """What a reader would not expect of it."""


class Cost(NamedTuple):
    """What one instruction takes of the core."""

    slots: float
    ports: Mapping[int, float] | None
    """For each set of ports, as bits, the cycles that one of them is held."""
    load: int
    """The same in one number, with a field for each set, so that a sum of them stands for a mix."""
    throughput: float
    """The least that it takes among copies of itself, if its ports do not say that. Else 0."""
    work: tuple[Work, ...]
    heeds_idle: bool
    """It may wait for a register whose value cannot matter."""
    is_integer: bool = False
    """It takes an integer unit."""


UNKNOWN_COST = Cost(1, None, 0, 0, (), True)
NO_WAIT = Delay(-1, Certainty.EXACT, -1)
"""The output does not wait for the input at all."""


def forms_needed(target: str, used: Iterable[str]) -> set[str]:
    plain = (name for names in PLAIN_FORMS.get(target, {}).values() for name in names)
    return {*used, *plain, *FUSION_FORMS.get(target, ())}


class CoreModel:
    def __init__(
        self, target: str, forms: Iterable[FormResult], width: int | None, probed: Sequence[Probed] = ()
    ) -> None:
        self.structure = CoreStructure(probed)
        self._sets: dict[int, int] = {}
        """Each set of ports, and where its field starts in a `load`."""
        self._forms: dict[str, FormResult] = {}
        self._port_bits: dict[str, int] = {}
        self.add(forms)
        self.paces = {
            work: min(paces)
            for work, names in PLAIN_FORMS.get(target, {}).items()
            if (paces := [x for name in names if (x := self._plain_pace(name))])
        }
        """The cycles that the core takes for one piece of each kind of work."""
        self.width = width or round(self.structure.value(structure.ISSUE_WIDTH) or 0) or self._evident_width()
        self.has_ports = width is not None
        self._fuses_compares = any(map(self._shows_fusion, FUSION_FORMS.get(target, ())))
        scattered = self.structure.value(structure.SCATTERED_STORES) or 0
        self.scattered_store = scattered * (scattered > _OWN_LIMIT * self.paces.get(Work.STORE, scattered))
        """The cycles of a store that goes to another line than the last, if those are slower. Else 0."""
        self._plain_loads = {
            work: next((x for name in PLAIN_FORMS[target][work] if (x := self._load_latency(name))), 0)
            for work in (Work.LOAD, Work.VECTOR_LOAD)
            if target in PLAIN_FORMS
        }
        self._plain_stores = {
            work: next((x for name in PLAIN_FORMS[target][work] if (x := self._store_latency(name))), 0)
            for work in (Work.STORE, Work.VECTOR_STORE)
            if target in PLAIN_FORMS
        }
        self.cost, self.delay, self.fused = cache(self._cost), cache(self._delay), cache(self._fused)
        self.port_names, self.port_limit = cache(self._port_names), lru_cache(1 << 14)(self._port_limit)

    def add(self, forms: Iterable[FormResult]) -> None:
        """Forms that it has not been asked about yet."""
        added = {form.form: form for form in forms if form.status is Status.MEASURED}
        self._forms |= added
        names = {name for form in added.values() for use in form.ports or () for name in use.ports}
        for name in sorted(names, reverse=True):
            self._port_bits.setdefault(name, 1 << len(self._port_bits))

    def _port_names(self, ports: int) -> tuple[str, ...]:
        return tuple(sorted(name for name, bit in self._port_bits.items() if ports & bit))

    def _port_limit(self, load: int) -> Limit | None:
        counts = {ports: load >> start & (1 << _FIELD_BITS) - 1 for ports, start in self._sets.items()}
        cycles, ports = busiest({ports: count for ports, count in counts.items() if count})
        return Limit(LimitKind.PORTS, round(cycles, 3), ports=self.port_names(ports)) if ports else None

    def _load_of(self, ports: Mapping[int, float]) -> int:
        return sum(
            int(n) << self._sets.setdefault(x, _FIELD_BITS * len(self._sets)) for x, n in ports.items()
        )

    def fuses(self, pair: tuple[str, str]) -> bool:
        """A sweep shows it for a compare and a branch, and the probe for many more."""
        return self.structure.fused.get(pair, self._fuses_compares and pair[0] in COMPARES)

    def _fused(self, first: Use, second: Use) -> Cost:
        """What is left of the first of a pair. The second's µop does its work, unless that is a load."""
        own, sets = self.cost(first), self.cost(second).ports or {}
        if own is UNKNOWN_COST:
            return own
        ports = own.ports and {x: n for x, n in own.ports.items() if not any(x & y == y for y in sets)}
        return own._replace(slots=own.slots - 1, ports=ports, load=self._load_of(ports or {}))

    def _plain_pace(self, name: str) -> float | None:
        figures = self._forms[name].throughput if name in self._forms else ()
        return next((x.cycles for x in figures if x.stable and not x.breaker and not x.variant), None)

    def _evident_width(self) -> int | None:
        """A move that takes no port runs at the issue width. One that does, shows nothing of it."""
        issue, others = self.paces.pop(Work.ISSUE, None), self.paces.get(Work.INTEGER)
        return round(1 / issue) if issue and others and issue <= others * _ALIKE and issue < 1 else None

    def _shows_fusion(self, name: str) -> bool:
        figures = self._forms[name].throughput if name in self._forms else ()
        cycles = {x.variant: x.cycles for x in figures if x.stable and x.cycles}
        together, apart = cycles.get(AFTER_COMPARE), cycles.get(APART_FROM_COMPARE)
        return bool(together and apart and apart > together * _ALIKE)

    def _store_latency(self, name: str) -> float | None:
        figures = self._forms[name].latency if name in self._forms else ()
        of_data = (x for x in figures if re.fullmatch(r"op\d", x.source))
        return min((x.cycles for x in of_data if x.cycles), default=None)

    def _load_latency(self, name: str) -> float | None:
        figures = self._forms[name].latency if name in self._forms else ()
        return next((_whole(x.cycles) for x in figures if x.cycles and x.source.endswith(".base")), None)

    def _cost(self, use: Use) -> Cost:
        if not (form := self._forms.get(use.form)) or not (form.throughput or form.ports is not None):
            return UNKNOWN_COST
        if use.cancels and self._is_zero_idiom(form):
            return Cost(1, {}, 0, 0, (), False)
        figures = _of_variant(form.throughput, use.variants)
        pace = min(map(_own_pace, figures), default=0)
        if structure.OWN_ADDRESS in use.variants:
            pace = self.structure.value(structure.OWN_ADDRESS) or pace
        if use.repeats is not None and (pace := _for_count(form.throughput, use.repeats)) == 0:
            return UNKNOWN_COST
        # Ports are found for the first variant. A faster one does not need them all.
        paces = [x.cycles or 0 for x in (*form.throughput[:1], *figures[:1])] or [0]
        has_ports = form.ports is not None and paces[0] <= paces[-1] * _ALIKE
        ports: dict[int, float] = {}
        for x in form.ports or () if has_ports else ():
            if x.count and (bits := sum({self._port_bits[name] for name in x.ports})):
                ports[bits] = ports.get(bits, 0) + min(x.count * x.cycles, 1 << _FIELD_BITS // 2)
        slots = form.issue_slots or form.uops or 1
        work = tuple(x for x in use.work if not pace or pace * _ALIKE >= self.paces.get(x, 0))
        # A table's ports may be those of some of an instruction's µops only.
        if (
            has_ports
            and self.has_ports
            and pace < _OWN_LIMIT * max(busiest(ports)[0], slots / (self.width or 1))
        ):
            pace = 0
        is_integer = Work.INTEGER in use.work and (bool(ports) if has_ports else not use.is_copy)
        heeds_idle = use.cancels or any(x.variant == FALSE_DEPENDENCY for x in form.latency)
        return Cost(
            slots, ports if has_ports else None, self._load_of(ports), pace, work, heeds_idle, is_integer
        )

    def _is_zero_idiom(self, form: FormResult) -> bool:
        """An imported table has no traits, but a latency of 0."""
        imported = (x for x in form.latency if x.source == ANY or x.variant == SAME_REGISTER)
        return ZERO_IDIOM in form.traits or any(x.cycles == 0 for x in imported)

    def _delay(
        self, use: Use, source: str, destination: str, route: Route, handover: Handover | None = None
    ) -> Delay | None:
        """None if the run has no figure for it."""
        if not (form := self._forms.get(use.form)):
            return NO_WAIT if route in (Route.CANCELLED, Route.OVERWRITTEN) else None
        if any(figure.source == ANY for figure in form.latency):
            return self._unpaired_delay(form, use, destination, route)
        if use.is_copy and destination in use.memory and route is Route.VALUE:
            return _plain(0)  # The way through memory counts at the load.
        pair = [x for x in burst_latencies(form) if (x.source, x.destination) == (source, destination)]
        if not pair and source.endswith(".index"):
            return self._delay(use, source.replace(".index", ".base"), destination, route)
        if route is Route.CANCELLED and self._is_zero_idiom(form):
            return NO_WAIT
        if route is Route.OVERWRITTEN:
            return next(
                (_delay_of(x, "a false dependency") for x in pair if x.variant == FALSE_DEPENDENCY), NO_WAIT
            )
        if source in use.shared:
            # A sweep times one pair with the same register in each place, and keeps it if it stands out.
            same = [x for x in form.latency if x.variant == SAME_REGISTER]
            if same and (same[0].kind is LatencyKind.INDEPENDENT or same[0].destination == destination):
                return _delay_of(same[0])
        pair = _of_variant(
            [x for x in pair if x.variant not in (SAME_REGISTER, FALSE_DEPENDENCY)], use.variants
        )
        if use.repeats is not None:
            return NO_WAIT
        if handover and (forwarded := self._forwarded(form, use, destination, handover, pair)):
            return forwarded
        if not pair or (delay := _delay_of(pair[0])) is NO_WAIT:
            return NO_WAIT if pair else None
        endless = source, destination, in_full_scheduler(pair[0].variant)
        if full := [x for x in form.latency if x.stable and (x.source, x.destination, x.variant) == endless]:
            delay = delay._replace(when_full=max(_delay_of(full[0]).cycles, delay.cycles))
        if route is Route.STEPPED and (self._plain_pace(use.form) or delay.cycles) * _ALIKE < delay.cycles:
            return _plain(0)  # Its copies outrun such a chain, so the core tracks the pointer apart.
        if handover and not handover.is_covered:  # No core forwards that, and only the probe has the time.
            return _plain(delay.cycles + _HELPER_CYCLES, Certainty.ROUGH, _FAILED)
        return self._through_memory(delay, use, destination, route)

    def _forwarded(
        self, form: FormResult, use: Use, destination: str, handover: Handover, pair: Sequence[Latency]
    ) -> Delay | None:
        """By the probe, which has each pair of widths and each offset."""
        if (cycles := self.structure.forwarding(handover)) is None:
            return None
        cycles, cause = _whole(cycles), None if handover.is_covered else _FAILED
        # A core that renames memory sometimes sees through a base that is set again.
        is_in_doubt = self.structure.renames and handover.is_covered and not handover.is_alike
        certainty = Certainty.AT_MOST if is_in_doubt else Certainty.EXACT
        if destination in use.memory:
            # The sweep timed a chain of these very updates, which a core may rename at any width.
            own = max(_whole(pair[0].cycles or 0), 1) if pair else 1
            is_same = handover.is_alike and handover.is_covered and handover.stored == handover.loaded
            return _plain(own if is_same and pair else max(own, cycles), certainty, cause)
        figures = [x for x in form.latency if x.destination == destination and x.cycles and not x.variant]
        by_register = (x.cycles or 0 for x in figures if x.source not in use.memory and "." not in x.source)
        by_address = next((x.cycles or 0 for x in figures if x.source.endswith(".base")), 0)
        plain = self._plain_loads.get(Work.VECTOR_LOAD if handover.to_vector else Work.LOAD, 0)
        own = 0 if use.is_copy else min(by_register, default=max(by_address - plain, 0))
        return _plain(cycles + _whole(own), certainty, cause)

    def _through_memory(self, delay: Delay, use: Use, destination: str, route: Route) -> Delay:
        """A load's figure and a store's each hold the whole way through memory, which must count once."""
        is_stored, bounded = destination in use.memory, max(delay.certainty, Certainty.AT_MOST)
        if route is Route.MEMORY:
            return delay if is_stored else _plain(delay.cycles + _HELPER_CYCLES, bounded)
        if is_stored:
            plain = self._plain_stores.get(
                Work.VECTOR_STORE if Work.VECTOR_STORE in use.work else Work.STORE, 0
            )
            return _plain(_whole(max(delay.cycles - plain, not use.is_copy)), bounded)
        return delay

    def _unpaired_delay(self, form: FormResult, use: Use, destination: str, route: Route) -> Delay:
        """A table has only the range over all pairs. Its high end is that of an address, if there is one."""
        ends = {figure.variant: _delay_of(figure) for figure in form.latency}
        lowest, highest = (ends.get(end) or next(iter(ends.values())) for end in (LOWEST, HIGHEST))
        if route is Route.OVERWRITTEN or (route is Route.CANCELLED and not lowest.cycles):
            return NO_WAIT
        if destination in use.memory and route is not Route.MEMORY:
            return _plain(0, Certainty.ROUGH)
        if route in (Route.POINTER, Route.STEPPED):
            is_free = route is Route.STEPPED and (self._plain_pace(use.form) or 1) <= 1
            return _plain(0 if is_free else min(lowest.cycles, 1), Certainty.ROUGH)
        is_low = route not in (Route.ADDRESS, Route.MEMORY) if use.memory else use.is_copy
        return lowest if is_low else highest


def _of_variant(figures: Sequence[_Figure], variants: Sequence[str]) -> list[_Figure]:
    """Those of the first variant that applies; or else the plain ones; or else those of the usual case."""
    for variant in (*variants, None):
        if found := [figure for figure in figures if figure.variant == variant]:
            return found
    return list(figures[:1])


def _whole(cycles: float) -> float:
    return round(cycles) if abs(cycles - round(cycles)) <= _WHOLE[0] + _WHOLE[1] * cycles else cycles


def _plain(cycles: float, certainty: Certainty = Certainty.EXACT, cause: str | None = None) -> Delay:
    return Delay(cycles, certainty, cycles, cause)


def _delay_of(figure: Latency, cause: str | None = None) -> Delay:
    if figure.kind is LatencyKind.INDEPENDENT or figure.cycles is None:
        return NO_WAIT
    if not figure.stable or (figure.variant or "").endswith("values"):
        return _plain(figure.cycles, Certainty.ROUGH, cause)
    return _plain(_whole(figure.cycles), Certainty(figure.kind is not LatencyKind.EXACT), cause)


def _own_pace(figure: Throughput) -> float:
    """The instructions that a figure needed beside the form are taken to have cost up to a cycle."""
    cycles = figure.cycles or 0
    return 0 if figure.breaker and cycles < 2 else cycles


def _for_count(figures: Sequence[Throughput], count: int) -> float:
    """Between the counts that were timed. 0 beyond them, where such an instruction works in other ways."""
    timed = sorted(
        (int(found[1]), x.cycles or 0)
        for x in figures
        if (found := re.fullmatch(r"count (\d+)", x.variant or ""))
    )
    for (low, least), (high, most) in pairwise(timed):
        if low <= count <= high:
            return least + (most - least) * (count - low) / (high - low)
    return 0
