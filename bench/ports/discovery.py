"""Finds a machine's layout of ports, or checks one that was found before."""

from collections.abc import Sequence

from opbench.bench.ports.classes import Candidate, find_classes, size_of
from opbench.bench.ports.gauge import Gauge
from opbench.bench.ports.layout import Layout
from opbench.bench.ports.placement import place


def discover(gauge: Gauge, candidates: Sequence[Candidate]) -> Layout:
    """Raises NoisyError."""
    classes = find_classes(gauge, candidates)
    forms = (tuple(blocker.form for blocker in members) for members in classes)
    return Layout(gauge.width, dict(zip(place(gauge, classes), forms, strict=True)))


def still_holds(gauge: Gauge, layout: Layout) -> bool:
    """Whether its blockers run here as they did where it was found. Raises NoisyError."""
    return layout.width == gauge.width and all(
        size_of(gauge, forms[0], thorough=True) == ports.bit_count()
        for ports, forms in layout.blockers.items()
    )
