"""How far real code falls short of the issue width and the ports. `opbench predict` reads these."""

from collections.abc import Sequence

from opbench.bench.probe.curves import Point
from opbench.bench.probe.lab import Lab, nearly_whole, probed
from opbench.bench.probe.program import Cell
from opbench.results.records import structure
from opbench.results.records.run import Probed
from opbench.targets import registry
from opbench.targets.layout import LINE_BYTES
from opbench.targets.probe_kit import CELL, A, B, D
from opbench.targets.user_code import user_code

_COUNT = 300
"""Instructions in a loop, so that its own branch hardly counts."""
_STEPS = 6
"""For each byte of mean length."""
_LONGEST = 8
_USUAL_BYTES = 4
_LOOP_SLOTS = *range(2, 34), *range(36, 65, 4), *range(72, 129, 8)
_WAITING = 0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8
_BLOCKED = 8
_STABLE_SHARE = 0.8


def _from_curve(name: str, unit: str, axis: str, curve: Sequence[Point], value: float) -> list[Probed]:
    """A prediction reads between the points, so the unstable ones are left out."""
    stable = [point for point in curve if point.is_stable]
    is_stable = len(stable) >= _STABLE_SHARE * len(curve)
    return [probed(name, value, unit, is_stable, None, stable if is_stable else curve, axis)]


def _lengths() -> list[int]:
    """Those that a single NOP can have."""
    rules = user_code(registry.host()).code
    return [size for size in range(1, _LONGEST + 1) if rules.size(rules.nop(size)) == size]


def delivery(lab: Lab) -> list[Probed]:
    """The cycles for an instruction by their mean length. An op cache holds only so many for a line."""
    nop = user_code(registry.host()).code.nop
    sizes = _lengths()
    lengths = [step / _STEPS for step in range(sizes[0] * _STEPS, sizes[-1] * _STEPS + 1)]

    def body(length: float) -> bytes:
        return b"".join(nop(round((at + 1) * length) - round(at * length)) for at in range(_COUNT))

    curve = lab.curve([round(x, 3) for x in lengths], (lab.loop(body(x), _COUNT) for x in lengths))
    slowest = max(point.cycles for point in curve)
    return _from_curve(structure.DELIVERY, "a cycle", "bytes", curve, 1 / slowest if slowest else 0)


def loops(lab: Lab) -> list[Probed]:
    """The cycles of a pass by its instructions, of which the count and its branch are one."""
    nop = user_code(registry.host()).code.nop

    def of_length(length: int) -> Probed:
        curve = lab.curve(_LOOP_SLOTS, (lab.loop(nop(length) * (count - 1)) for count in _LOOP_SLOTS))
        least = nearly_whole(curve[0].cycles)
        return _from_curve(structure.loops_name(length), "cycles", "instructions", curve, least)[0]

    return lab.engine.tasks.each(of_length, [x for x in structure.LOOP_LENGTHS if x in _lengths()])


def scheduling(lab: Lab) -> list[Probed]:
    """The cycles for an addition, by the share of them that wait for the one before. No chain is long."""

    def body(share: float) -> bytes:
        waits = [round((at + 1) * share) > round(at * share) for at in range(_COUNT)]
        return b"".join(
            lab.kit.add(D, D if is_waiting and at else A, B) for at, is_waiting in enumerate(waits)
        )

    curve = lab.curve(_WAITING, (lab.loop(body(x), _COUNT) for x in _WAITING))
    slowest = max(point.cycles for point in curve)
    return _from_curve(structure.SCHEDULING, "a cycle", "share", curve, 1 / slowest if slowest else 0)


def own_address(lab: Lab) -> list[Probed]:
    (point,) = lab.times(lab.loop(lab.kit.own_address(A) * _COUNT, _COUNT))
    return [probed(structure.OWN_ADDRESS, point.cycles, "cycles", point.is_stable)]


def scattered_stores(lab: Lab) -> list[Probed]:
    """The time of a store, if each goes to another cache line than the last."""
    body = b"".join(lab.kit.store(B, CELL, at % 2 * LINE_BYTES) for at in range(_COUNT))
    (point,) = lab.times(lab.loop(body, _COUNT, cell=Cell(2 * LINE_BYTES)))
    return [probed(structure.SCATTERED_STORES, point.cycles, "cycles", point.is_stable)]


def blocked_loads(lab: Lab) -> list[Probed]:
    """The time of a load that reaches past the store before it, among others that do not wait for it."""
    link = lab.kit.store(B, CELL, 0, _USUAL_BYTES) + lab.kit.load(A, CELL)
    (point,) = lab.times(lab.loop(link * _BLOCKED, _BLOCKED))
    return [probed(structure.BLOCKED_LOADS, nearly_whole(point.cycles), "cycles", point.is_stable)]
