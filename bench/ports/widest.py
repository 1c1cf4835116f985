"""Ports beside the widest vectors. While a 512-bit form is under way, Intel's cores shut a vector port.

A blocker that uses that port then says nothing, so such forms are counted against blockers of their own.
"""

from collections.abc import Sequence
from contextlib import suppress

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
    tried = candidates[:_TRIED]
    sizes = gauge.machine.each(lambda form: size_of(gauge, form), tried)
    blockers = [Blocker(form, size) for form, size in zip(tried, sizes, strict=True) if size]
    if not blockers or not (beside := _beside(gauge, layout, blockers[0].form)):
        return layout
    found = dict(layout.blockers)
    for blocker, ports in zip(
        blockers, gauge.machine.each(lambda x: _ports_of(gauge, beside, x), blockers), strict=True
    ):
        is_new = ports not in beside.blockers and not any(map(gauge.machine.is_widest, found.get(ports, ())))
        if is_new and ports.bit_count() == blocker.size == size_of(gauge, blocker.form, thorough=True):
            found[ports] = (*found.get(ports, ()), blocker.form)
    return Layout(layout.width, found)


def layouts(gauge: Gauge, layout: Layout) -> tuple[Layout, Layout]:
    """The blockers for other forms, and those for the widest. Raises NoisyError."""
    is_widest = gauge.machine.is_widest
    witness = next((form for forms in layout.blockers.values() for form in forms if is_widest(form)), None)
    if not witness or not (beside := _beside(gauge, layout, witness)):
        return layout, layout
    usual = {ports: tuple(x for x in forms if not is_widest(x)) for ports, forms in layout.blockers.items()}
    return Layout(layout.width, {ports: forms for ports, forms in usual.items() if forms}), beside


def _beside(gauge: Gauge, layout: Layout, witness: str) -> Layout | None:
    """The blockers that keep all their ports beside that form, or None if it takes a port from none."""

    def lost_ports(blocker: Blocker) -> float | None:
        with suppress(UntimedError):
            return blocker.size - gauge.rate_beside(witness, blocker, _SPARSE)
        return None

    blockers = [Blocker(x, ports.bit_count()) for ports, forms in layout.blockers.items() for x in forms]
    losses = zip(blockers, gauge.machine.each(lost_ports, blockers), strict=True)
    keeps = {blocker.form: lost < _HALF_A_PORT for blocker, lost in losses if lost is not None}
    if all(keeps.values()):
        return None
    kept = {ports: tuple(filter(keeps.get, forms)) for ports, forms in layout.blockers.items()}
    return Layout(layout.width, {ports: forms for ports, forms in kept.items() if forms})


def _ports_of(gauge: Gauge, layout: Layout, blocker: Blocker) -> Ports:
    """All the narrower sets that lie within its own, since their blockers add nothing to its rate."""
    found = 0
    for ports, forms in layout.blockers.items():
        other = Blocker(forms[0], ports.bit_count())
        with suppress(UntimedError):
            if other.size < blocker.size and gauge.rate([blocker, other]) < blocker.size + _HALF_A_PORT:
                found |= ports
    return found
