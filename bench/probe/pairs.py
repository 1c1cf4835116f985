"""What two instructions do together: fuse into one, or lose time between two vector units."""

from functools import partial
from itertools import combinations

from opbench.bench.engine.program import Shape
from opbench.bench.probe import window
from opbench.bench.probe.curves import Point
from opbench.bench.probe.lab import Lab, nearly_whole, probed
from opbench.bench.probe.program import Cell, Program
from opbench.results.records.run import Probed
from opbench.results.records.structure import bypass_name, fusion_name
from opbench.targets.probe_kit import A, Pair

_PAIRS = 40
"""So many fused pairs free more entries than the reorder buffer's knee is wide."""
_OVERLAPPED = 1.3
_BURSTS = 8, 24
"""Instructions after the fence: too few to fill a scheduler."""


def fusion(lab: Lab) -> list[Probed]:
    reorder_buffer = lab.once(window.KNEES[window.REORDER_BUFFER])
    return lab.engine.tasks.each(partial(_fused, lab, reorder_buffer), lab.kit.pairs())


def _fused(lab: Lab, reorder_buffer: Probed, pair: Pair) -> Probed:
    """The pairs overfill the reorder buffer, unless each takes one entry. Two controls show both times."""
    name, (first, second) = fusion_name(pair.first, pair.second), pair.code
    rest = round(reorder_buffer.knee or 0) - window.LINKS // 2 + _PAIRS // 2 - 3 * _PAIRS
    if rest < _PAIRS:
        return probed(
            name, None, "slots", False, "it needs a reorder buffer of a known size, and not a small one"
        )
    together, apart = ((first + x + second + y) * _PAIRS for x, y in ((b"", lab.filler), (lab.filler, b"")))
    fillers = apart + lab.filler * (rest - _PAIRS), together + lab.filler * rest, apart + lab.filler * rest
    if second == lab.filler or pair.second == "nop":  # Next to each other, they may fuse on either side.
        fillers = lab.filler * (2 * _PAIRS + rest), fillers[1], lab.filler * (3 * _PAIRS + rest)
    return slots(name, *lab.times(*(window.between_chains(lab, code) for code in fillers)))


def slots(name: str, fits: Point, own: Point, overfills: Point) -> Probed:
    is_stable = fits.is_stable and own.is_stable and overfills.is_stable
    share = (own.cycles - fits.cycles) / max(overfills.cycles - fits.cycles, 1)
    if overfills.cycles < _OVERLAPPED * fits.cycles:
        return probed(name, None, "slots", is_stable, "another limit came before the reorder buffer's")
    if 0.25 < share < 0.75:
        return probed(name, None, "slots", is_stable, "only some of the pairs fused")
    return probed(name, 1 if share < 0.5 else 2, "slots", is_stable)


def _bursts(lab: Lab, *links: bytes) -> Program:
    """Of zeros, which stay zeros under every operation. Its time is that of all the links."""
    kit, counts = lab.kit, [count // len(links) for count in _BURSTS]
    before = kit.constant(A, 0) + kit.to_vector(0, A) + kit.to_vector(1, A)
    short, long = (kit.function(before, lab.fence + b"".join(links) * count, b"") for count in counts)
    return Program(long, Shape(counts[0], counts[1], len(links), length=2), Cell(), short)


def bypasses(lab: Lab) -> list[Probed]:
    """What a chain that goes to and fro between two kinds takes, beyond their own latencies."""
    links = lab.kit.vector_links()
    cases = [*((kind,) for kind in links), *combinations(links, 2)]
    timed = lab.times(*(_bursts(lab, *map(links.__getitem__, case)) for case in cases))
    times, values = dict(zip(cases, timed, strict=True)), []
    for one, other in combinations(links, 2):
        both, *alone = parts = times[one, other], times[one,], times[other,]
        extra = both.cycles - sum(point.cycles for point in alone)
        extra = round(extra) if abs(extra - round(extra)) < 0.25 else nearly_whole(extra)
        is_stable = all(point.is_stable for point in parts) and extra == round(extra) and extra >= 0
        values.append(probed(bypass_name(one, other), extra, "cycles", is_stable))
    return values
