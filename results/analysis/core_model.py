"""What a run says of each instruction, as a snippet uses it: its latencies, and its share of the core."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple, TypeVar

from opbench.results.analysis.unpaired import ANY, HIGHEST, LOWEST
from opbench.results.records.run import (
    Figure,
    FormResult,
    Latency,
    LatencyKind,
    Status,
    Throughput,
    burst_latencies,
)
from opbench.results.records.snippet_records import Route, Use
from opbench.targets.figure_names import in_full_scheduler
from opbench.targets.plain_forms import (
    AFTER_COMPARE,
    APART_FROM_COMPARE,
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

_Figure = TypeVar("_Figure", bound=Figure)


class Delay(NamedTuple):
    cycles: float
    is_sure: bool
    """If not, it is an upper bound, is unstable, or depends on the values."""


class Cost(NamedTuple):
    """What one instruction takes of the core."""

    slots: float
    ports: Mapping[int, int] | None
    """For each set of ports, as bits, the cycles that one of them is held."""
    throughput: float
    """The least that it takes among copies of itself; 0 if that is not known."""
    work: tuple[Work, ...]


NO_WAIT = Delay(-1, True)
"""The output does not wait for the input at all."""


def forms_needed(target: str, used: Iterable[str]) -> set[str]:
    plain = (name for names in PLAIN_FORMS.get(target, {}).values() for name in names)
    return {*used, *plain, *FUSION_FORMS.get(target, ())}


class CoreModel:
    def __init__(self, target: str, forms: Iterable[FormResult], width: int | None) -> None:
        self._forms: dict[str, FormResult] = {}
        self._port_bits: dict[str, int] = {}
        self.add(forms)
        self.paces = {
            work: min(paces)
            for work, names in PLAIN_FORMS.get(target, {}).items()
            if (paces := [x for name in names if (x := self._plain_pace(name))])
        }
        """The cycles that the core takes for one piece of each kind of work."""
        self.width = width or self._evident_width()
        self.has_ports = width is not None
        self.fuses = any(map(self._shows_fusion, FUSION_FORMS.get(target, ())))
        self._plain_stores = {
            work: next((x for name in PLAIN_FORMS[target][work] if (x := self._store_latency(name))), 0)
            for work in (Work.STORE, Work.VECTOR_STORE)
            if target in PLAIN_FORMS
        }
        self.cost, self.delay = cache(self._cost), cache(self._delay)
        self.port_names = cache(self._port_names)

    def add(self, forms: Iterable[FormResult]) -> None:
        """Forms that it has not been asked about yet."""
        added = {form.form: form for form in forms if form.status is Status.MEASURED}
        self._forms |= added
        names = {name for form in added.values() for use in form.ports or () for name in use.ports}
        for name in sorted(names, reverse=True):
            self._port_bits.setdefault(name, 1 << len(self._port_bits))

    def _port_names(self, ports: int) -> tuple[str, ...]:
        return tuple(sorted(name for name, bit in self._port_bits.items() if ports & bit))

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
        return min((x.cycles for x in figures if x.cycles and x.source != ANY), default=None)

    def _cost(self, use: Use) -> Cost | None:
        """None if the run has no figure for it."""
        if not (form := self._forms.get(use.form)) or not (form.throughput or form.ports is not None):
            return None
        if use.cancels and self._is_zero_idiom(form):
            return Cost(1, {}, 0, ())
        figures = _of_variant(form.throughput, use.variants)
        pace = min(map(_own_pace, figures), default=0)
        if use.repeats is not None and (pace := _for_count(form.throughput, use.repeats)) == 0:
            return None
        # Ports are found for the first variant, and another has them only if it is as fast.
        paces = [x.cycles or 0 for x in (*form.throughput[:1], *figures[:1])]
        has_ports = form.ports is not None and max(paces, default=0) <= min(paces, default=0) * _ALIKE
        ports: dict[int, int] = {}
        for x in form.ports or ():
            if bits := sum({self._port_bits[name] for name in x.ports}):
                ports[bits] = ports.get(bits, 0) + x.count * x.cycles
        work = tuple(x for x in use.work if not pace or pace * _ALIKE >= self.paces.get(x, 0))
        return Cost(form.issue_slots or form.uops or 1, ports if has_ports else None, pace, work)

    def _is_zero_idiom(self, form: FormResult) -> bool:
        """An imported table has no traits, but a latency of 0."""
        imported = (x for x in form.latency if x.source == ANY or x.variant == SAME_REGISTER)
        return ZERO_IDIOM in form.traits or any(x.cycles == 0 for x in imported)

    def _delay(self, use: Use, source: str, destination: str, route: Route) -> Delay | None:
        """None if the run has no figure for it."""
        if not (form := self._forms.get(use.form)):
            return NO_WAIT if route in (Route.CANCELLED, Route.OVERWRITTEN) else None
        if any(figure.source == ANY for figure in form.latency):
            return self._unpaired_delay(form, use, destination, route)
        pair = [x for x in burst_latencies(form) if (x.source, x.destination) == (source, destination)]
        if not pair and source.endswith(".index"):
            return self._delay(use, source.replace(".index", ".base"), destination, route)
        if route is Route.CANCELLED and self._is_zero_idiom(form):
            return NO_WAIT
        if route is Route.OVERWRITTEN:
            return next((_delay_of(x) for x in pair if x.variant == FALSE_DEPENDENCY), NO_WAIT)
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
        if not pair or (delay := _delay_of(pair[0])) is NO_WAIT:
            return NO_WAIT if pair else None
        # A chain that bounds a loop never ends, and so fills the scheduler.
        endless = source, destination, in_full_scheduler(pair[0].variant)
        if full := [x for x in form.latency if x.stable and (x.source, x.destination, x.variant) == endless]:
            delay = delay._replace(cycles=_delay_of(full[0]).cycles)
        if route is Route.STEPPED and (self._plain_pace(use.form) or delay.cycles) * _ALIKE < delay.cycles:
            return Delay(0, True)  # Its copies outrun such a chain, so the core tracks the pointer apart.
        return self._through_memory(delay, use, destination, route)

    def _through_memory(self, delay: Delay, use: Use, destination: str, route: Route) -> Delay:
        """A load's figure and a store's each hold the whole way through memory, which must count once."""
        is_stored = destination in use.memory
        if route is Route.MEMORY:
            return delay if is_stored else Delay(delay.cycles + _HELPER_CYCLES, False)
        if is_stored:
            plain = self._plain_stores.get(
                Work.VECTOR_STORE if Work.VECTOR_STORE in use.work else Work.STORE, 0
            )
            return Delay(max(delay.cycles - plain, 0), False)
        return delay

    def _unpaired_delay(self, form: FormResult, use: Use, destination: str, route: Route) -> Delay:
        """A table has only the range over all pairs. Its high end is that of an address, if there is one."""
        ends = {figure.variant: _delay_of(figure) for figure in form.latency}
        lowest, highest = (ends.get(end) or next(iter(ends.values())) for end in (LOWEST, HIGHEST))
        if route is Route.OVERWRITTEN or (route is Route.CANCELLED and not lowest.cycles):
            return NO_WAIT
        if destination in use.memory and route is not Route.MEMORY:
            return Delay(0, False)
        if route in (Route.POINTER, Route.STEPPED):
            is_free = route is Route.STEPPED and (self._plain_pace(use.form) or 1) <= 1
            return Delay(0 if is_free else min(lowest.cycles, 1), False)
        is_low = use.is_copy or (use.memory and route not in (Route.ADDRESS, Route.MEMORY))
        return lowest if is_low else highest


def _of_variant(figures: Sequence[_Figure], variants: Sequence[str]) -> list[_Figure]:
    """Those of the first variant that applies; or else the plain ones; or else those of the usual case."""
    for variant in (*variants, None):
        if found := [figure for figure in figures if figure.variant == variant]:
            return found
    return list(figures[:1])


def _delay_of(figure: Latency) -> Delay:
    if figure.kind is LatencyKind.INDEPENDENT or figure.cycles is None:
        return NO_WAIT
    is_by_values = (figure.variant or "").endswith("values")
    return Delay(figure.cycles, figure.kind is LatencyKind.EXACT and figure.stable and not is_by_values)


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
