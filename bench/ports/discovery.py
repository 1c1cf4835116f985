"""Finds a machine's layout of ports, or checks one that was found before."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations

from opbench.bench.ports.classes import Candidate, find_classes, size_of
from opbench.bench.ports.gauge import Blocker, Gauge, NoisyError, UntimedError
from opbench.bench.ports.layout import Layout
from opbench.bench.ports.placement import place
from opbench.bench.ports.proof import prove
from opbench.bench.ports.widest import with_widest

CONTRADICTORY = "the sets of ports that were found contradict each other"

_A_UOP, _SEARCHES = 0.75, 2


def proven_layout(gauge: Gauge, candidates: Sequence[Candidate], known: Layout | None = None) -> Layout:
    """The first with the fewest faults: of the known one, if it holds, and up to two searches.

    Raises NoisyError.
    """
    forms = [x.form for x in candidates]
    proofs = [prove(gauge, known, forms)] if known and still_holds(gauge, known) else []
    for _ in range(_SEARCHES - len(proofs)):
        if proofs and not proofs[-1].faults:
            break
        if not _splits_one_uop(gauge, layout := discover(gauge, candidates)):
            proofs.append(prove(gauge, layout, forms))
    if not proofs:
        raise NoisyError(CONTRADICTORY)
    return min(proofs, key=lambda proof: proof.faults).layout


def discover(gauge: Gauge, candidates: Sequence[Candidate]) -> Layout:
    classes = find_classes(gauge, [x for x in candidates if not x.is_spare])
    forms = (tuple(blocker.form for blocker in members) for members in classes)
    layout = Layout(gauge.width, dict(zip(place(gauge, classes), forms, strict=True)))
    return with_widest(gauge, layout, [x.form for x in candidates if gauge.machine.is_widest(x.form)])


def still_holds(gauge: Gauge, layout: Layout) -> bool:
    """Whether its blockers run here as they did where it was found. Raises NoisyError."""
    sizes_hold = layout.width == gauge.width and all(
        size_of(gauge, forms[0]) == ports.bit_count() for ports, forms in layout.blockers.items()
    )
    return sizes_hold and not _splits_one_uop(gauge, layout)


def _splits_one_uop(gauge: Gauge, layout: Layout) -> bool:
    """One bad timing can make two sets of one, and then every form that uses it gets a µop on each."""
    plain, holding = gauge.machine.plain, []
    for ports, forms in layout.blockers.items():
        size = ports.bit_count()
        with suppress(UntimedError):
            is_wide_enough = size + 0.5 > 1 / gauge.alone(plain)
            if is_wide_enough and gauge.count(plain, Blocker(forms[0], size), thorough=True) > _A_UOP:
                holding.append(ports)
    return any(not one & other for one, other in combinations(holding, 2))
