"""Ports beside the widest vectors. While a 512-bit form is under way, Intel's cores shut a vector port.

A blocker that uses that port then says nothing, so such forms are counted against blockers of their own.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from opbench.bench.ports.classes import size_of
from opbench.bench.ports.gauge import Blocker, Gauge, UntimedError
from opbench.bench.ports.layout import Layout
from opbench.bench.ports.model import Ports

_SPARSE = 6
"""Cycles of a blocker for each wide form: too many for that form's own µop to cost them half a port."""
_HALF_A_PORT = 0.5
_TRIED = 48
"""Of the widest candidates. They come best first, and few sets lack a blocker."""


def with_widest(gauge: Gauge, layout: Layout, candidates: Sequence[str]) -> Layout:
    """With a blocker of the widest kind for each set that has no other which runs beside that kind."""
    each, tried = gauge.machine.each, candidates[:_TRIED]
    sizes = each(lambda form: size_of(gauge, form), tried)
    blockers = [Blocker(form, size) for form, size in zip(tried, sizes, strict=True) if size]
    if not blockers or not (beside := _at_full_rate(gauge, layout, blockers[0].form)):
        return layout
    found = dict(layout.blockers)
    for blocker, ports in zip(blockers, each(lambda x: _ports_of(gauge, beside, x), blockers), strict=True):
        is_new = ports not in beside.blockers and not any(map(gauge.machine.is_widest, found.get(ports, ())))
        if is_new and ports.bit_count() == blocker.size == size_of(gauge, blocker.form):
            found[ports] = (*found.get(ports, ()), blocker.form)
    return replace(layout, blockers=found)


def layouts(gauge: Gauge, layout: Layout) -> tuple[Layout, Layout]:
    """The blockers for other forms, and those for the widest. Raises NoisyError."""
    is_widest = gauge.machine.is_widest
    widest = [(ports, blocker) for ports, blocker in _blockers(layout) if is_widest(blocker.form)]
    if not widest or not (beside := _at_full_rate(gauge, layout, widest[-1][1].form)):
        return layout, layout
    own, witness = widest[-1]

    def stays(ports: Ports, blocker: Blocker) -> bool:
        """Some keep their rate by moving to the widest forms' ports."""
        together = min((own | ports).bit_count(), layout.width)
        return blocker == witness or gauge.rate([witness, blocker]) > together - _HALF_A_PORT

    kept = _only(beside, _tested(gauge, beside, stays).get).blockers
    # With no blocker on their ports, a load or a store would seem to need none.
    memory = _only(layout, gauge.machine.accesses).blockers
    lost = {ports: forms for ports, forms in memory.items() if not any(ports & x for x in kept)}
    return _only(layout, lambda form: not is_widest(form)), replace(layout, blockers={**kept, **lost})


def _at_full_rate(gauge: Gauge, layout: Layout, witness: str) -> Layout | None:
    """The blockers that keep their rate beside that form, or None if it shuts no port."""
    keeps = _tested(
        gauge, layout, lambda _, x: gauge.rate_beside(witness, x, _SPARSE) > x.size - _HALF_A_PORT
    )
    # Loads and stores, or any one set, may fall short for reasons of their own. That port is in several.
    short = _only(layout, lambda form: keeps.get(form) is False and not gauge.machine.accesses(form))
    return _only(layout, keeps.get) if len(short.blockers) > 1 else None


def _ports_of(gauge: Gauge, layout: Layout, blocker: Blocker) -> Ports:
    """All the narrower sets that lie within its own, since their blockers add nothing to its rate."""
    found = 0
    for ports, forms in layout.blockers.items():
        other = Blocker(forms[0], ports.bit_count())
        with suppress(UntimedError):
            if other.size < blocker.size and gauge.rate([blocker, other]) < blocker.size + _HALF_A_PORT:
                found |= ports
    return found


def _tested(gauge: Gauge, layout: Layout, test: Callable[[Ports, Blocker], bool]) -> dict[str, bool]:
    """By form, for the blockers that could be timed."""

    def outcome(entry: tuple[Ports, Blocker]) -> tuple[str, bool] | None:
        with suppress(UntimedError):
            return entry[1].form, test(*entry)
        return None

    return dict(filter(None, gauge.machine.each(outcome, _blockers(layout))))


def _blockers(layout: Layout) -> list[tuple[Ports, Blocker]]:
    return [(ports, Blocker(x, ports.bit_count())) for ports, forms in layout.blockers.items() for x in forms]


def _only(layout: Layout, is_kept: Callable[[str], object]) -> Layout:
    kept = {ports: tuple(filter(is_kept, forms)) for ports, forms in layout.blockers.items()}
    return replace(layout, blockers={ports: forms for ports, forms in kept.items() if forms})
