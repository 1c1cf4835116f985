"""How the addresses of a block or a loop move from pass to pass, and which inputs are their pointers."""

from collections import Counter
from collections.abc import Iterable
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from opbench.snippets.blocks.block import Block
from opbench.snippets.blocks.linear import Input, Linear, Slot, Term, WaySums, linear_sum


class Motion(Enum):
    FIXED = auto()
    WALKING = auto()
    """It moves on, by a stride or by as much as the data says."""
    SCATTERED = auto()


class Place(NamedTuple):
    """Where a step loads or stores."""

    offset: int
    address: Linear
    size: int
    is_load: bool
    motion: Motion
    stride: Linear | None
    """None unless every pass moves it as far."""


_STILL = Linear(0)


class Streams:
    def __init__(self, block: Block) -> None:
        self._block = block
        self.ways = [WaySums(way, block.is_loop) for way in block.ways]
        self._advances: dict[Term, Linear | None] = {}
        self.changed = {x for way in self.ways for x in way.ends if way.end(x) != Linear.of(x)}
        found = {x[:4]: None for way in self.ways for x in way.transfers}
        self.places = [self._place(*x) for x in found]

    def _place(self, offset: int, address: Linear, size: int, is_load: bool) -> Place:
        stride = self.stride(address)
        if stride is not None:
            motion = Motion.FIXED if stride == _STILL else Motion.WALKING
        else:
            is_walking = all(self.advance(x) is not None or self.is_cursor(x) for x, _ in address.terms)
            motion = Motion.WALKING if is_walking else Motion.SCATTERED
        return Place(offset, address, size, is_load, motion, stride)

    def stride(self, value: Linear) -> Linear | None:
        """What every pass adds to it, as a sum of what does not change."""
        parts = []
        for term, factor in value.terms:
            if (advance := self.advance(term)) is None:
                return None
            parts.append((advance, factor))
        return linear_sum(parts)

    def advance(self, term: Term) -> Linear | None:
        if term not in self._advances:
            self._advances[term] = None  # What depends on itself in any other way has no stride.
            self._advances[term] = self._advance(term)
        return self._advances[term]

    def _advance(self, term: Term) -> Linear | None:
        if not isinstance(term, str | Slot):
            return _STILL if all(self.stride(x) == _STILL for x in term.inputs) and term.inputs else None
        if isinstance(term, Slot) and self.stride(term.address) != _STILL:
            return None
        if term not in self.changed:
            return _STILL
        end, *others = {way.end(term) for way in self.ways}
        if others:
            return None
        if (term, 1) not in end.terms:
            return self.stride(end)
        added = Linear(end.constant, end.terms - {(term, 1)})
        return added if self.stride(added) == _STILL else None

    def is_cursor(self, term: Term) -> bool:
        """Each pass adds to it, but not always as much."""
        if term not in self.changed or not isinstance(term, str | Slot) or self.advance(term) is not None:
            return False
        return all((term, 1) in way.end(term).terms for way in self.ways)

    def is_input(self, term: Term) -> bool:
        """A register, or memory at a fixed address."""
        return isinstance(term, str) or (isinstance(term, Slot) and self.stride(term.address) == _STILL)

    def is_constant(self, term: Term) -> bool:
        return self.advance(term) == _STILL

    @cached_property
    def factors(self) -> dict[Term, int]:
        """Each term of an address, with the most that it is multiplied by."""
        found: dict[Term, int] = {}
        for term, factor in (x for place in self.places for x in place.address.terms):
            found[term] = max(found.get(term, 0), abs(factor) if factor > 0 else 1 - factor)
        return found

    @cached_property
    def row_strides(self) -> dict[Term, int]:
        """Likewise for each term of what is added to an address in each pass."""
        return {x: abs(n) for place in self.places if place.stride for x, n in place.stride.terms}

    def pointers(self, known: Iterable[Input], others: Iterable[Input]) -> list[Input]:
        """One term of each address. Compilers make either a base or an index of it, so that says little."""
        addresses = list(dict.fromkeys(x.address.terms for x in self.places if not x.address.is_absolute))
        uses = Counter(term for terms in addresses for term, _ in terms)
        found, barred = list(known), {*others, *self.row_strides}

        def choices(terms: Iterable[tuple[Term, int]]) -> list[Input]:
            fitting = (x for x, n in terms if n == 1 == self.factors.get(x, 1) and x not in barred)
            return [x for x in fitting if isinstance(x, str) or (isinstance(x, Slot) and x.size == 8)]

        def rank(term: Input) -> tuple[object, ...]:
            return not self.is_input(term), uses[term], not self.is_constant(term), str(term)

        pending = sorted(map(choices, addresses), key=len)
        for terms in pending:
            if terms and not any(x in found for x in terms):
                found.append(chosen := min(terms, key=rank))
                pending += (choices(way.end(chosen).terms) for way in self.ways)
        return found
