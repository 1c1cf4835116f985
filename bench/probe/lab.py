"""What every probe works with: the target's instructions, and the engine that times a curve."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from opbench.bench.engine.engine import Engine
from opbench.bench.engine.program import FaultError, Shape, Timing
from opbench.bench.engine.tasks import Promise
from opbench.bench.probe.curves import Point, Sharpness, Step, geometric, steps
from opbench.bench.probe.program import Cell, Program
from opbench.bench.probe.sampler import ProbeSampler
from opbench.results.records.run import Probed
from opbench.targets import registry
from opbench.targets.errors import OpbenchError
from opbench.targets.model import Instruction

NO_KNEE = "its curve has no clear knee"
_FINE = 1.012
_FINE_POINTS = 14
_Value = TypeVar("_Value")
_PLAIN_CELL = Cell()


class Stepped(NamedTuple):
    curve: list[Point]
    steps: list[Step]


class Lab:
    def __init__(self, sampler: ProbeSampler, engine: Engine[Program], cpu: int) -> None:
        self.sampler, self.engine, self.cpu = sampler, engine, cpu
        target, harness = registry.host(), sampler.harness
        if not target.probe_kit:
            raise OpbenchError(f"there are no probes for {target.name}")
        self.kit = target.probe_kit(harness.features)
        self.fence = _encoded(harness.fences[sampler.calibration.fence])
        self.filler = _encoded([harness.fillers[sampler.calibration.filler]])
        """Takes an issue slot of its own, and no unit."""
        self._shared: dict[object, Promise[Any]] = {}

    def once(self, find: "Callable[[Lab], _Value]") -> _Value:
        """What several probes need is found by the first that asks."""
        if find not in self._shared:
            self._shared[find] = self.engine.tasks.start(lambda: find(self))
        promise: Promise[_Value] = self._shared[find]
        return self.engine.tasks.result(promise)

    def loop(
        self,
        body: bytes,
        instances: float = 1,
        before: bytes = b"",
        after: bytes = b"",
        cell: Cell = _PLAIN_CELL,
        length: float = 1,
        warming_passes: int = 0,
    ) -> Program:
        """Its time is that of a pass over the body, divided by the instances."""
        shape = Shape(instances, instances, 1 / instances, length)
        return Program(self.kit.function(before, body, after), shape, cell, warming_passes=warming_passes)

    def curve(
        self, xs: Sequence[float], programs: Iterable[Program], least: int | None = None
    ) -> list[Point]:
        return _points(xs, self.engine.timings(self.engine.start(list(programs), least)))

    def times(self, *programs: Program) -> list[Point]:
        """One for each, with its place as x."""
        return self.curve(range(len(programs)), programs)

    def stepped(
        self, xs: Sequence[int], program: Callable[[int], Program], sharpness: Sharpness, unit: int = 1
    ) -> Stepped:
        """The curve at these x, and at more of them around each knee."""
        coarse = self.engine.start([program(x) for x in xs])
        more: set[int] = set()
        for step in steps(_points(xs, self.engine.first_timings(coarse)), sharpness):
            below = [x for x in xs if x <= step.knee][-2:]
            above = [x for x in xs if x > step.knee][:2]
            first, last = math.sqrt(below[0] * below[-1]), math.sqrt(above[0] * above[-1])
            more.update(geometric(first, last, max(_FINE, (last / first) ** (1 / _FINE_POINTS)), unit))
        finer = sorted(more.difference(xs))
        fine = self.curve(finer, map(program, finer))
        curve = sorted(_points(xs, self.engine.timings(coarse)) + fine)
        return Stepped(curve, steps(curve, sharpness))


def _encoded(code: Iterable[Instruction]) -> bytes:
    return b"".join(registry.host().encode(instruction) or b"" for instruction in code)


def _points(xs: Iterable[float], timings: Iterable[Timing | FaultError]) -> list[Point]:
    points = []
    for x, timing in zip(xs, timings, strict=True):
        if isinstance(timing, FaultError):
            raise timing
        points.append(Point(x, max(timing.cycles, 0), timing.doubt is None))
    return points


def probed(
    name: str,
    value: float | None,
    unit: str,
    is_stable: bool,
    note: str | None = None,
    curve: Sequence[Point] = (),
    axis: str = "",
    knee: float | None = None,
) -> Probed:
    """Times that a neighbour left as guesses can put a knee anywhere, so a curve of those gives no number."""
    if curve and not is_stable and not is_mostly_stable(curve):
        value, note = None, "too few of its times are stable to read it"
    return Probed(
        name=name,
        value=None if value is None else round(max(value, 0), 2),
        unit=unit,
        stable=is_stable,
        note=note,
        axis=axis,
        knee=None if knee is None else round(knee, 1),
        curve=tuple((x, round(cycles, 3)) for x, cycles, _ in curve),
    )


def size_at(
    name: str, unit: str, axis: str, curve: Sequence[Point], step: Step | None, own: int = 0
) -> Probed:
    """The size that a step shows, where the program itself takes `own` more than x."""
    if not step:
        return probed(name, None, unit, is_mostly_stable(curve), NO_KNEE, curve, axis)
    return probed(name, int(step.knee) + own, unit, step.is_stable, None, curve, axis, step.knee)


def is_mostly_stable(curve: Sequence[Point]) -> bool:
    return 2 * sum(point.is_stable for point in curve) > len(curve)


def nearly_whole(value: float, share: float = 0.025) -> float:
    """Cycles and slots come in whole numbers, and what is left over is the timer's."""
    return round(value) if abs(value - round(value)) <= min(max(share * value, 0.1), 0.3) else value
