"""From a store to a load that reads it, for each pair of widths and each offset within the store."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product

from msgspec.structs import replace

from opbench.bench.probe.curves import Point
from opbench.bench.probe.lab import Lab, nearly_whole, probed
from opbench.bench.probe.program import Cell, Program
from opbench.results.records.run import Probed
from opbench.results.records.structure import FAILED, FORWARDED, RENAMED, UNKNOWN, forwarding_name
from opbench.targets.probe_kit import CELL, A

_GENERAL_WIDTHS = 1, 2, 4, 8
_LINKS = 8
_RENAMED_CYCLES = 2.5
"""No core reads its store queue or its cache so fast."""
_FAILED = 1.35, 3.5
"""Times the fastest forwarding between the same kinds of register, and cycles more than it."""
_Widths = tuple[int, int]


def _is_vector(width: int) -> bool:
    return width not in _GENERAL_WIDTHS


def _chain(lab: Lab, stored: int, loaded: int, offset: int) -> Program:
    kit = lab.kit
    link = kit.store_vector(0, CELL, 0, stored) if _is_vector(stored) else kit.store(A, CELL, 0, stored)
    link += (
        kit.load_vector(0, CELL, offset, loaded) if _is_vector(loaded) else kit.load(A, CELL, offset, loaded)
    )
    if _is_vector(stored) != _is_vector(loaded):
        link += kit.to_vector(0, A) if _is_vector(stored) else kit.from_vector(A, 0)
    before = kit.constant(A, 1) + kit.to_vector(0, A)
    return lab.loop(link * _LINKS, _LINKS, before, cell=Cell(256))


def forwarding(lab: Lab) -> list[Probed]:
    def curve(widths: _Widths) -> list[Point]:
        offsets = range(widths[0])
        return lab.curve(offsets, (_chain(lab, *widths, offset) for offset in offsets))

    widths = (*_GENERAL_WIDTHS, *lab.kit.vector_widths)
    pairs = list(product(widths, widths))
    return judged(dict(zip(pairs, lab.engine.tasks.each(curve, pairs), strict=True)))


def judged(curves: Mapping[_Widths, Sequence[Point]]) -> list[Probed]:
    """The value of a pair of widths is its time at offset 0."""
    values = []
    for (stored, loaded), curve in curves.items():
        kinds = _is_vector(stored), _is_vector(loaded)
        alike = (
            x for pair, points in curves.items() if tuple(map(_is_vector, pair)) == kinds for x in points
        )
        outcomes = _outcomes(curve, _fastest(alike), is_covered=stored >= loaded or kinds != (False, True))
        note = "with a move between the two kinds of register" if kinds[0] != kinds[1] else None
        name, (_, cycles, is_stable) = forwarding_name(stored, loaded), curve[0]
        value = probed(name, nearly_whole(cycles), "cycles", is_stable, note, curve, "offset")
        values.append(replace(value, outcomes=outcomes))
    return values


def _fastest(points: Iterable[Point]) -> float | None:
    return min((x.cycles for x in points if x.is_stable and x.cycles > _RENAMED_CYCLES), default=None)


def _outcomes(curve: Sequence[Point], fastest: float | None, is_covered: bool) -> tuple[str, ...]:
    def outcome(point: Point) -> str:
        if point.is_stable and point.cycles <= _RENAMED_CYCLES:
            return RENAMED
        if not point.is_stable or fastest is None:
            return UNKNOWN
        is_slow = point.cycles >= max(_FAILED[0] * fastest, fastest + _FAILED[1])
        return FAILED if is_slow or not is_covered else FORWARDED

    return tuple(map(outcome, curve))
