"""Caches, TLBs and main memory, mostly by chasing pointers."""

import mmap
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from opbench.bench.host import topology
from opbench.bench.probe.curves import Point, Sharpness, Step, geometric, plateau, steps
from opbench.bench.probe.lab import NO_KNEE, Lab, Stepped, nearly_whole, probed, size_at
from opbench.bench.probe.program import MEMORY_BYTES, SMALL_PAGES_BYTES, Cell, Cursors, Cycle, Program
from opbench.results.records.run import Probed
from opbench.targets.layout import LINE_BYTES
from opbench.targets.probe_kit import CELL, A, B, C, D

LEVELS, MAIN = ("L1D", "L2", "L3"), "memory"
SHARED = "shared with other cores and tenants, so it varies with what they do"
_KIB, _MIB, _WORD = 1 << 10, 1 << 20, 8
_PRIVATE_BYTES = 4 * _MIB
"""Larger cycles are for what cores share, whose times no number of takes would settle."""
_SIZES = geometric(4 * _KIB, _PRIVATE_BYTES, 2 ** (1 / 6), _KIB)
_LARGE_SIZES = [*geometric(1.4 * _PRIVATE_BYTES, MEMORY_BYTES / 4, 2**0.5, _MIB), MEMORY_BYTES]
CACHE = Sharpness(rise=1.7, width=1.6, share=0.3)
_FOOT, _FOOT_RISE = (0.6, 0.86), 1.06
_RAMP = "its step is a ramp, as where scattered pages fill its sets unevenly"
_NEXT_LEVEL = 2.5
"""No level is less than so many times as slow as the one before."""
_TLB = Sharpness(rise=1.5, width=1.5, share=0.15)
_LOADS, _CURSORS, _LAPS = 16, 16, 3
_STREAM_BYTES = 4 * _KIB
_CHAINS = 1, 2, 4, 8, 12, 16, 24, 32, 48, 64


class Level(NamedTuple):
    name: str
    start: float
    end: float
    """The sizes that it alone serves."""
    step: Step | None


def _chase(lab: Lab, cycle: Cycle) -> Program:
    kit, size = lab.kit, cycle.nodes * LINE_BYTES
    is_warmed_at_once = _PRIVATE_BYTES < size < MEMORY_BYTES
    own = _WORD * _CURSORS * is_warmed_at_once
    cell = Cell(256, cursors=Cursors(cycle, _CURSORS))
    before, after = kit.load(A, CELL, own), kit.store(A, CELL, own)
    program = lab.loop(kit.load(A, A) * _LOADS, _LOADS, before, after, cell)
    if is_warmed_at_once:
        # Each cursor ends where the next began, so the chase starts with the lines read longest ago.
        program.warming_code = kit.function(b"", _steps(lab, _CURSORS), kit.load(A, CELL) + after)
        program.warming_passes = 2 * cycle.nodes // _CURSORS
    elif size < MEMORY_BYTES:
        program.warming_passes = _LAPS * cycle.nodes // _LOADS
    return program


def _steps(lab: Lab, cursors: int) -> bytes:
    kit = lab.kit
    places = range(0, _WORD * cursors, _WORD)
    return b"".join(kit.load(A, CELL, at) + kit.load(A, A) + kit.store(A, CELL, at) for at in places)


def _latencies(lab: Lab) -> Stepped:
    def chase(size: int) -> Program:
        return _chase(lab, Cycle(size // LINE_BYTES))

    tasks = lab.engine.tasks
    large = tasks.start(lambda: lab.curve(_LARGE_SIZES, map(chase, _LARGE_SIZES), least=1))
    curve = lab.stepped(_SIZES, chase, CACHE, _KIB // 2).curve + tasks.result(large)
    return Stepped(curve, steps(curve, CACHE))


def levels(curve: Sequence[Point], found: Sequence[Step]) -> list[Level]:
    """The caches that the curve shows, from the first. Each lies between two steps.

    A rise too gentle to be a step may hide a level, and the later steps then belong to none that is known.
    """
    known, start = [], 0.0
    for name, step in zip(LEVELS, found, strict=False):
        flat = plateau(curve, start, step.start)
        is_whole = flat is not None and step.low < _NEXT_LEVEL * flat.cycles
        known.append(Level(name, start, step.start if is_whole else 2 * start, step if is_whole else None))
        if not is_whole:
            break
        start = step.end
    return known


def is_ramp(curve: Sequence[Point], knee: float, latency: float) -> bool:
    """Whether some sets overflow long before the knee, which then moves with the pages that a run gets."""
    return any(x.cycles > _FOOT_RISE * latency for x in curve if _FOOT[0] * knee <= x.x <= _FOOT[1] * knee)


def _is_shared(lab: Lab, name: str) -> bool:
    """A guest's kernel knows only its own CPUs, so a third level counts as shared whatever it says."""
    return name in (MAIN, LEVELS[-1]) or LEVELS.index(name) + 1 in topology.shared_cache_levels(lab.cpu)


def _noted(lab: Lab, level: str, value: Probed) -> Probed:
    notes = [value.note]
    if is_shared := _is_shared(lab, level):
        notes.append(SHARED)
    if level != LEVELS[0] and value.value is not None:
        notes.append(lab.once(_small_pages))
    return replace(
        value,
        stable=value.stable and not is_shared,
        shared=is_shared,
        note="; ".join(filter(None, notes)) or None,
    )


def _small_pages(lab: Lab) -> str | None:
    if lab.sampler.huge_share() < 0.9:
        return "the kernel gave no huge pages, so misses of the TLB are in the curve"
    return None


def caches(lab: Lab) -> list[Probed]:
    curve, found = lab.once(_latencies)
    known, values = {level.name: level for level in levels(curve, found)}, []
    for name in LEVELS:
        level = known.get(name)
        flat = plateau(curve, level.start, level.end) if level else None
        size = size_at(f"{name} size", "bytes", "bytes", curve, level.step if level else None)
        if size.value and flat and not _is_shared(lab, name) and is_ramp(curve, size.value, flat.cycles):
            size = replace(size, stable=False, note=_RAMP)
        cycles, is_stable = (nearly_whole(flat.cycles), flat.is_stable) if flat else (None, False)
        latency = probed(
            f"{name} latency", cycles, "cycles", is_stable, None if flat else NO_KNEE, curve, "bytes"
        )
        values += [_noted(lab, name, size), _noted(lab, name, latency)]
    main = probed(f"{MAIN} latency", round(curve[-1].cycles), "cycles", False, None, curve, "bytes")
    return [*values, _noted(lab, MAIN, main)]


def _stream(lab: Lab, size: int) -> Program:
    """Its time is that of a line. The size is a power of two. It starts halfway, past all smaller ones."""
    kit, width = lab.kit, lab.kit.vector_widths[-1]
    loads = b"".join(kit.load_vector(0, D, at, width) for at in range(0, _STREAM_BYTES, width))
    body = kit.load(D, CELL) + kit.add(D, D, A) + loads + kit.add(A, A, B) + kit.bit_and(A, C)
    before = kit.load(A, CELL, _WORD) + kit.constant(B, _STREAM_BYTES) + kit.constant(C, size - 1)
    cell, after = Cell(words=(size // 2,), has_memory=True), kit.store(A, CELL, _WORD)
    program = lab.loop(body, _STREAM_BYTES // LINE_BYTES, before, after, cell, length=2)
    program.shape = program.shape._replace(instructions=LINE_BYTES / width)
    program.warming_passes = _LAPS * size // _STREAM_BYTES * (size < MEMORY_BYTES)
    return program


def bandwidths(lab: Lab) -> list[Probed]:
    sizes = [1 << bits for bits in range(12, 25)] + [MEMORY_BYTES]
    curve = lab.curve(sizes, map(partial(_stream, lab), sizes))
    known, values = {level.name: level for level in levels(*lab.once(_latencies))}, []
    known[MAIN] = Level(MAIN, MEMORY_BYTES, MEMORY_BYTES, None)
    for name in (*LEVELS, MAIN):
        level = known.get(name, Level(name, 0, 0, None))
        inside = [point for point in curve if level.start <= point.x <= level.end]
        x, cycles, is_stable = inside[len(inside) // 2] if inside else (None, 0, False)
        rate, note = (round(LINE_BYTES / cycles, 1), None) if cycles else (None, NO_KNEE)
        value = probed(f"{name} bandwidth", rate, "bytes a cycle", is_stable, note, curve, "bytes", x)
        values.append(_noted(lab, name, value))
    return values


def tlbs(lab: Lab) -> list[Probed]:
    """A line in each of many pages, against as many lines side by side, which miss the caches as often."""
    most = SMALL_PAGES_BYTES // mmap.PAGESIZE
    counts = sorted({*geometric(8, most, 1.1), *geometric(28, min(280, most), 1.03)})
    paged, packed = lab.engine.tasks.each(
        lambda is_paged: lab.curve(counts, (_chase(lab, Cycle(count, is_paged)) for count in counts)),
        (True, False),
    )
    hit = min(point.cycles for point in packed)
    curve = [
        Point(x, max(cycles - other.cycles, 0) + hit, is_stable and other.is_stable)
        for (x, cycles, is_stable), other in zip(paged, packed, strict=True)
    ]
    found = [*steps(curve, _TLB), None, None]
    return [size_at(f"L{at + 1} TLB", "entries", "pages", curve, found[at]) for at in range(2)]


def misses_in_flight(lab: Lab) -> list[Probed]:
    """By Little's law: the time of one miss, over the least time for each of many."""
    cycle = Cycle(MEMORY_BYTES // LINE_BYTES)

    def chains(count: int) -> Program:
        cell = Cell(_WORD * _CHAINS[-1], cursors=Cursors(cycle, count))
        return lab.loop(_steps(lab, count), count, cell=cell, length=4)

    curve = lab.curve(_CHAINS, map(chains, _CHAINS), least=1)
    best = min(curve, key=lambda point: point.cycles)
    count = round(curve[0].cycles / best.cycles) if best.cycles else None
    return [
        _noted(lab, MAIN, probed("misses in flight", count, "entries", False, None, curve, "chains", count))
    ]


def crossings(lab: Lab) -> list[Probed]:
    """What a load adds to a chain, and a store to a row of stores, when half of it lies over the edge."""
    kit, cell = lab.kit, Cell(2 * mmap.PAGESIZE)
    edges = {"line": LINE_BYTES, "page": mmap.PAGESIZE}
    inside = range(_WORD, 0, -_WORD // 2)

    def program(is_load: bool, offset: int) -> Program:
        before = kit.constant(B, offset) + kit.add(A, CELL, B) + kit.store(A, A) + lab.fence
        return lab.loop((kit.load(A, A) if is_load else kit.store(B, A)) * 48, 48, before, cell=cell)

    def crossing(case: tuple[str, str]) -> Probed:
        edge, access = case
        offsets = [edges[edge] - at for at in inside]
        whole, split = curve = lab.curve(offsets, (program(access == "load", at) for at in offsets))
        extra, is_stable = nearly_whole(split.cycles - whole.cycles), whole.is_stable and split.is_stable
        return probed(f"{access} across a {edge}", extra, "cycles", is_stable, None, curve, "offset")

    return lab.engine.tasks.each(crossing, [(edge, x) for edge in edges for x in ("load", "store")])
