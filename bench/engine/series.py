"""The programs under way on one core, as columns, and the groups in which they were asked for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opbench.bench.engine.program import Doubt, FaultError, Shape, Timing
from opbench.bench.engine.rounds import Indices
from opbench.bench.engine.takes import Takes, other_speeds
from opbench.bench.engine.tasks import Promise

DOUBTS: list[Doubt | None] = [None, *Doubt]
_NUMBERS = (
    *Shape._fields,
    "least",  # Takes that it needs.
    "pace",  # Cycles of a pass, or 0 before the pilot.
    "stretch",  # How many times longer its runs are, to outlast a core that holds back.
    "misses",  # Batches in a row that gave it no take.
    "cycles", "spread", "samples",  # As in `Timing`, so far.
)  # fmt: skip


@dataclass(eq=False, slots=True)
class Series:
    """Programs that were asked for together."""

    slots: Indices
    unagreed: int
    unfinished: int
    agreed: Promise[None] = field(default_factory=Promise)
    finished: Promise[None] = field(default_factory=Promise)


class Table:
    """A slot is a program's place in every column."""

    def __init__(self, most_takes: int) -> None:
        columns: list[Any] = [(name, float) for name in _NUMBERS]
        columns += [("taken", int), ("doubt", int), ("has_agreed", bool), ("stretched_at", int)]
        columns += [("takes", np.float32, (len(Takes._fields), most_takes)), ("members", bool, most_takes)]
        self._blank = np.zeros(1, columns)
        self._blank["takes"][:, 0], self._blank["stretch"], self._blank["cycles"] = math.nan, 1, math.inf
        self.rows = self._blank[:0]
        self.due = np.empty(0)
        """When each wants its next take. Never, if it is finished or free."""
        self.staged: list[Any] = []
        self.series: list[Any] = []
        self.faults: dict[int, FaultError] = {}
        self.results: dict[int, bytes] = {}
        self._free: list[int] = []

    def add(self, staged: Sequence[Any], least: int, now: float) -> Series:
        if (lacking := len(staged) - len(self._free)) > 0:
            more = max(lacking, len(self.due) // 8)
            self._free[:0] = reversed(range(len(self.due), len(self.due) + more))
            self.rows = np.concatenate((self.rows, np.zeros(more, self.rows.dtype)))
            self.due = np.concatenate((self.due, np.full(more, math.inf)))
            self.staged += [None] * more
            self.series += [None] * more
        chosen = [self._free.pop() for _ in staged]
        series = Series(np.array(chosen, np.intp), len(chosen), len(chosen))
        for slot, program in zip(chosen, staged, strict=True):
            self.staged[slot], self.series[slot] = program, series
        rows = self._blank.repeat(len(chosen))
        for name, column in zip(Shape._fields, zip(*[x.shape for x in staged], strict=True), strict=False):
            rows[name] = column
        rows["least"] = least
        self.rows[series.slots], self.due[series.slots] = rows, now
        return series

    def remove(self, series: Series) -> None:
        self.due[series.slots] = math.inf
        for slot in series.slots.tolist():
            self.staged[slot] = self.series[slot] = None
            self._free.append(slot)
            self.faults.pop(slot, None)
            self.results.pop(slot, None)

    def takes(self, slots: Indices) -> Takes:
        columns = max(2, self.rows["taken"][slots].max(initial=0))
        return Takes(*self.rows["takes"][slots, :, :columns].astype(float).transpose(1, 0, 2))

    def timings(self, series: Series) -> list[Timing | FaultError]:
        """As they stand."""
        slots, rows = series.slots.tolist(), self.rows[series.slots]
        doubts = map(DOUBTS.__getitem__, rows["doubt"].tolist())
        columns = rows["cycles"].tolist(), rows["spread"].tolist(), rows["samples"].astype(int).tolist()
        timings = list(map(Timing, *columns, doubts))
        others = (rows["takes"][:, 2] > 0) & ~rows["members"]
        for at in np.flatnonzero(others.any(axis=1)).tolist():
            timings[at].also = other_speeds(*rows["takes"][at, :3][:, others[at]])
        if self.results:
            for slot, timing in zip(slots, timings, strict=True):
                timing.result = self.results.get(slot, b"")
        return list(map(self.faults.get, slots, timings))
