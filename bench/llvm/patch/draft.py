"""A model with changes pencilled in, and the figures that llvm-tblgen would make of it."""

from functools import cache
from typing import Any

from opbench.bench.llvm.patch.evidence import Axis
from opbench.bench.llvm.patch.layout import Layout
from opbench.bench.llvm.resources import merged
from opbench.bench.llvm.schedule import Cost, Schedule, Slot, in_sequence, side_by_side
from opbench.bench.llvm.source_model import Placed

Split = dict[tuple[int, Slot], Cost]
"""The costs that an opcode gets in place of its class's, by the position of the write."""

_PARTS = {Axis.LATENCY: "latency", Axis.THROUGHPUT: "uses", Axis.UOPS: "uops"}


def part(cost: Cost, axis: Axis) -> Any:
    """The part of a cost that decides a figure."""
    return getattr(cost, _PARTS[axis])


def with_part(cost: Cost, axis: Axis, value: Any) -> Cost:
    return cost._replace(**{_PARTS[axis]: value})


class Draft:
    def __init__(self, schedule: Schedule, layout: Layout) -> None:
        self._schedule, self._layout = schedule, layout
        self.mended: dict[tuple[str, Axis], Any] = {}
        self.splits: dict[str, Split] = {}
        self.cost = cache(self._cost)
        self._throughput = cache(schedule.resources.throughput)

    def mend(self, write: str, axis: Axis, value: Any) -> None:
        self.mended[write, axis] = value
        if value == part(self.inherited(write), axis):
            del self.mended[write, axis]
        self.cost.cache_clear()

    def original(self, write: str) -> Cost:
        return self._schedule.definitions[write].cost

    def inherited(self, write: str) -> Cost:
        """Its cost if its own text stays as it is, while those that it is computed from change."""
        cost = self.original(write)
        for axis in Axis:
            for leader in self._layout.follows.get((write, axis), ()):
                own, old, new = (part(one, axis) for one in (cost, self.original(leader), self.cost(leader)))
                if old != new:
                    cost = with_part(
                        cost, axis, merged(own, old) + new if axis is Axis.THROUGHPUT else own + new - old
                    )
        return cost

    def _cost(self, write: str) -> Cost:
        cost = self.inherited(write)
        for axis in Axis:
            cost = with_part(cost, axis, self.mended.get((write, axis), part(cost, axis)))
        return cost

    def slot_cost(self, slot: Slot) -> Cost:
        return in_sequence([self.cost(leaf) for leaf in slot.leaves])

    def slot_costs(self, placed: Placed) -> list[Cost]:
        split = self.splits.get(placed.opcode, {})
        return [split.get((at, slot)) or self.slot_cost(slot) for at, slot in enumerate(placed.slots)]

    def figure(self, placed: Placed, axis: Axis) -> float:
        total = side_by_side(self.slot_costs(placed))
        if axis is Axis.THROUGHPUT:
            return self._throughput(total.uses, total.uops)
        if axis is Axis.UOPS:
            return total.uops
        return total.latency - min([0, *self._schedule.advances(self._schedule.list_of(placed.opcode))])
