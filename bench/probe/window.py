"""The out-of-order window. Two slow chains overlap until the fillers between them use something up."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from opbench.bench.probe.curves import Sharpness, geometric
from opbench.bench.probe.lab import Lab, probed, size_at
from opbench.bench.probe.program import Program
from opbench.results.records.run import Probed
from opbench.targets.probe_kit import CELL, COUNT, STEADY, A, B, C, D
from opbench.targets.values import floating

REORDER_BUFFER, INTEGER_REGISTERS, VECTOR_REGISTERS = (
    "reorder buffer",
    "integer registers",
    "vector registers",
)
LINKS = 16
"""Square roots in a chain. They must outlast the issue of the most fillers that any core can hold."""
_COUNTS = geometric(8, 1400, 1.08)
SHARPNESS = Sharpness(rise=1.3, width=1.17, share=0.85)
"""The knee is at the top, since the first chain's links give their own entries back one by one."""
_SAME_LIMIT = 0.05
_FIRST, _SECOND, _START, _SPARE = range(4)
_LARGE = int.from_bytes(floating(1.2345678901234567e300, 64), "little")
"""Its roots stay away from the values for which a divider has a short cut."""


class Resource(NamedTuple):
    filler: Callable[[Lab], bytes]
    behind: tuple[str, ...] = (REORDER_BUFFER,)
    """What else each filler may take."""
    own: int = 0
    """How many the chains hold at the knee."""
    first: Callable[[Lab], bytes] | None = None
    """The first chain, for fillers that wait for its result."""
    is_shared: bool = False
    """It is so small that the registers which another thread has committed make a difference."""


def _roots(lab: Lab, register: int) -> bytes:
    return lab.kit.root(register, _START) + lab.kit.root(register, register) * (LINKS - 1)


def _to_general(lab: Lab) -> bytes:
    return _roots(lab, _FIRST) + lab.kit.from_vector(A, _FIRST)


def _to_vector(lab: Lab) -> bytes:
    """Divisions, since square roots would sit in the schedulers that are being filled."""
    kit = lab.kit
    return (
        kit.constant(A, _LARGE) + kit.constant(B, 1) + kit.divisions(A, B, LINKS) + kit.to_vector(_FIRST, A)
    )


def _vector(source: int, lab: Lab) -> bytes:
    return lab.kit.vector_operation(_SPARE, source)


RESOURCES: Mapping[str, Resource] = {
    REORDER_BUFFER: Resource(lambda lab: lab.filler, (), own=3),
    INTEGER_REGISTERS: Resource(lambda lab: lab.kit.add(D, A, C)),
    "flag registers": Resource(lambda lab: lab.kit.compare(A, C), (REORDER_BUFFER, INTEGER_REGISTERS)),
    VECTOR_REGISTERS: Resource(partial(_vector, _START), own=3),
    "mask registers": Resource(lambda lab: b"".join(lab.kit.mask_writes[-1:]), is_shared=True),
    "integer schedulers": Resource(
        lambda lab: lab.kit.add(D, A, C), (REORDER_BUFFER, INTEGER_REGISTERS), first=_to_general
    ),
    "vector schedulers": Resource(
        partial(_vector, _FIRST), (REORDER_BUFFER, VECTOR_REGISTERS), first=_to_vector
    ),
    "loads in flight": Resource(lambda lab: lab.kit.load(D, CELL), (REORDER_BUFFER, INTEGER_REGISTERS)),
    "store queue": Resource(lambda lab: lab.kit.store(A, CELL)),
}


def between_chains(lab: Lab, fillers: bytes, first: bytes | None = None) -> Program:
    kit = lab.kit
    # A mask that was never written may hold no register, and so leave one more for the fillers.
    before = b"".join(kit.mask_writes) + kit.constant(A, _LARGE) + kit.to_vector(_START, A)
    before += kit.constant(A, STEADY) + kit.constant(B, 0) + kit.constant(C, COUNT)
    return lab.loop(
        lab.fence + (first or _roots(lab, _FIRST)) + fillers + _roots(lab, _SECOND), before=before
    )


def _knee(resource: Resource, name: str, lab: Lab) -> Probed:
    if not (filler := resource.filler(lab)):
        return probed(name, None, "entries", True, "this CPU has none")
    first = resource.first(lab) if resource.first else None
    curve, steps = lab.stepped(_COUNTS, lambda count: between_chains(lab, filler * count, first), SHARPNESS)
    return size_at(name, "entries", "fillers", curve, steps[0] if steps else None, resource.own)


KNEES = {name: partial(_knee, resource, name) for name, resource in RESOURCES.items()}


def size(name: str, lab: Lab) -> list[Probed]:
    own, *others = lab.engine.tasks.each(lab.once, [KNEES[x] for x in (name, *RESOURCES[name].behind)])
    value = apart_from(own, others)
    if RESOURCES[name].is_shared and value.value:
        return [
            replace(
                value, stable=False, shared=True, note="the core's other thread may hold some, even when idle"
            )
        ]
    return [value]


def apart_from(own: Probed, others: list[Probed]) -> Probed:
    """A knee is a resource's own only if it lies apart from those of all else that its filler may take."""
    if own.value is None:
        return own
    for other in others:
        if other.value and abs(own.value / other.value - 1) <= _SAME_LIMIT:
            note = f"at least {own.value:.0f}: the {other.name} ran out first"
            return replace(own, value=None, stable=own.stable and other.stable, note=note)
    if unknown := [other.name for other in others if other.value is None or not other.stable]:
        return replace(own, stable=False, note=f"it may be the limit of the {unknown[0]}, which is not known")
    return own
