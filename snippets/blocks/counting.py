"""Finds the starting values with which a loop makes as many passes as are wanted."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from opbench.snippets.blocks.areas import area_of
from opbench.snippets.blocks.linear import Input, Linear, Slot
from opbench.snippets.blocks.streams import Place
from opbench.snippets.blocks.typed_seeds import Typed
from opbench.snippets.blocks.uses import Uses
from opbench.targets.registers import FLAGS

_FAR = 1 << 22
"""Passes. No run comes near this many, unless it has a working set."""
_FEW = 64

Changes = dict[Input, int]
"""What to add to starting values."""


class Count(NamedTuple):
    """How a loop counts its own passes."""

    exits: frozenset[int]
    """The offsets of the branches that end it."""
    test: Linear
    knob: Input
    """What is set for it: its bound, or else its counter."""
    base: Changes
    each: Changes
    """For so many passes, add the first to the starting values, and the second that many times."""
    most: int | None


class Counting:
    def __init__(self, uses: Uses, typed: Typed) -> None:
        self._uses, self._streams, self._typed = uses, uses.streams, typed
        self._tests = dict(self._exit_tests())

    def _exit_tests(self) -> Iterator[tuple[int, Linear]]:
        """By the offset of each exit whose test has nothing to do with the data, what is held against 0."""
        uses = self._uses
        for step in uses.exits:
            flags = [x for _, x in uses.inputs_of([step]) if x.registers and x.registers.file == FLAGS]
            testing = {x.offset for flag in flags for x in uses.tracer.producers(step, flag)} or {step.offset}
            tests = {way.tests[x] for way in self._streams.ways for x in testing if x in way.tests}
            if tests and len(testing) == 1 and uses.block.rules.comparison(step.instruction):
                yield step.offset, max(tests, key=lambda x: (abs(x.constant), x.constant))

    def _value(self, total: Linear | None) -> int | None:
        return total.value(self._typed.numbers) if total else None

    def stride(self, total: Linear) -> int | None:
        return self._value(self._streams.stride(total))

    def _bounds(self, test: Linear) -> list[tuple[Input, int]]:
        """The terms that do nothing but say where it ends, each with its sign."""
        streams, terms = self._streams, sorted(test.terms, key=repr)
        plain = [
            (x, n) for x, n in terms if isinstance(x, str | Slot) and x in self._typed.free and abs(n) == 1
        ]
        unused = ((x, n) for x, n in plain if x not in streams.factors and x not in streams.row_strides)
        steps = dict((streams.stride(test) or Linear(0)).terms)
        return [(x, n) for x, n in unused if streams.is_constant(x) and x not in steps]

    def count(self) -> Count | None:
        for test in reversed(self._tests.values()):
            start, stride = self._value(test), self.stride(test)
            if start is None or not stride:
                continue
            counters = (
                (x, n)
                for x, n in sorted(test.terms, key=repr)
                if x in self._typed.free and abs(n) == 1 and x not in self._uses.pointers
                if self.stride(Linear.of(x))
            )
            for knob, sign in (*self._bounds(test), *counters):
                if isinstance(knob, str) or self._is_settable(knob, test):
                    exits = frozenset(at for at, x in self._tests.items() if x.terms == test.terms)
                    base, each = {knob: (stride - start) * sign}, {knob: -stride * sign}
                    most = self._most(knob, self._typed.numbers[knob] + base[knob], each[knob])
                    return Count(exits, test, knob, self._in_place(base), self._in_place(each), most)
        return None

    def _is_settable(self, slot: Slot, test: Linear) -> bool:
        """It has an address, and the test has a register that shows how many passes were made."""
        has_register = any(isinstance(x, str) and self.stride(Linear.of(x)) for x, _ in test.terms)
        return has_register and self._streams.is_constant(slot) and self._value(slot.address) is not None

    def _most(self, knob: Input, last: int, each: int) -> int | None:
        """An index into an array that the input defines stays within it."""
        indexed = (x for x in self._typed.strides if any(term == knob for term, _ in x.address.terms))
        is_held = any(area_of(self._uses, x) not in self._typed.free for x in indexed)
        return last // -each if is_held and last // -each >= _FEW else None

    def far_bounds(self, count: Count | None) -> dict[Input, int]:
        """Values for the bounds of its other exits, which it will not reach."""
        found: dict[Input, int] = {}
        for at, test in self._tests.items():
            start = self._value(test)
            bounds = [x for x in self._bounds(test) if not count or x[0] not in dict(count.test.terms)]
            if start is None or not bounds or (count and at in count.exits):
                continue
            moving = (n for x, n in test.terms if not self._streams.is_constant(x))
            stride, (bound, sign) = self.stride(test) or 8 * next(moving, 0), bounds[0]
            distance = max(_FAR, 2 * self._typed.span) * stride
            found.setdefault(bound, self._typed.numbers[bound] - (start + distance) * sign)
        return found

    def onward(self, count: Count | None) -> Changes:
        """What to add for each pass that earlier runs have made, so that a run does not repeat them.

        That takes pointers through the working set, and moves on a counter that is hashed.
        """
        uses, typed = self._uses, self._typed
        hashed = sorted((uses.of_branches.roots | uses.of_scattered.roots) & typed.free - set(uses.pointers))
        changes: Changes = {x: stride for x in hashed if (stride := self.stride(Linear.of(x)))}
        if count:
            changes.pop(count.knob, None)
        changes = self._moved(changes, lambda place: typed.strides[place] * bool(typed.span))
        if count and (drift := _change(count.test, changes)):
            changes[count.knob] = -drift * dict(count.test.terms)[count.knob]
        indices = {x for place in typed.strides for x, _ in place.address.terms}
        is_kept = all(
            _change(x.address, changes) == stride * bool(typed.span) or typed.span
            for x, stride in typed.strides.items()
        )
        is_valid = is_kept and not (count and count.knob in changes and count.knob in indices)
        return {x: n for x, n in changes.items() if n} if is_valid else {}

    def _in_place(self, changes: Changes) -> Changes:
        return self._moved(changes, lambda place: 0)

    def _moved(self, changes: Changes, wanted: Callable[[Place], int]) -> Changes:
        """With the changes to pointers that make each address move as is wanted."""
        found = dict(changes)
        for place in self._typed.strides:
            pointer = area_of(self._uses, place)
            if isinstance(pointer, str) and pointer in self._typed.free and pointer not in found:
                found[pointer] = wanted(place) - _change(place.address, changes)
        return found


def _change(total: Linear, changes: Changes) -> int:
    return sum(changes.get(term, 0) * factor for term, factor in total.terms if isinstance(term, str | Slot))
