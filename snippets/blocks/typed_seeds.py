"""Gives a snippet pointers where it needs addresses, and data of the right type everywhere else."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import count
from typing import NamedTuple

from opbench.snippets.blocks.areas import Areas, Extent, Guess
from opbench.snippets.blocks.linear import Input, Slot
from opbench.snippets.blocks.seeds import INDEX, Seeds, pointer
from opbench.snippets.blocks.streams import Motion, Place
from opbench.snippets.blocks.thresholds import thresholds
from opbench.snippets.blocks.uses import Uses
from opbench.snippets.blocks.values import RANDOM, ZEROS, Record, Type, Values, cached
from opbench.snippets.sources.source import Patch
from opbench.targets.registers import GENERAL, Register
from opbench.targets.values import Content, filled, floating, word

_ROW_BYTES = 0x140
"""Five lines: rows that lie a power of two apart would all meet in a few sets of the cache."""
_ROW_SPACING = 0x1_0440
_FAR_APART = 1 << 36
_LOWEST = 0x1_0000


class Typed(NamedTuple):
    seeds: Seeds
    numbers: Mapping[Input, int]
    """What general registers, and words at fixed addresses, start with."""
    free: frozenset[Input]
    """Those of them that may still be changed."""
    extents: tuple[Extent, ...]
    strides: Mapping[Place, int]
    """The bytes by which each place that walks moves in a pass, or a guess at the most."""
    span: int
    """For how many passes the working set lasts, or 0."""
    has_limits: bool
    guess: Guess
    types: frozenset[Type]
    """Of what its arrays, tables and lists were filled with."""


def typed(uses: Uses, base: Seeds, guess: Guess, numbers: Mapping[Input, int] = {}) -> Typed:
    """`base` has the benign values, and `numbers` overrules any choice."""
    return _Chooser(uses, base, guess, numbers).typed()


class _Chooser:
    def __init__(self, uses: Uses, base: Seeds, guess: Guess, forced: Mapping[Input, int]) -> None:
        self._uses, self._streams, self._base, self._guess = uses, uses.streams, base, guess
        self._block, self._forced = uses.block, forced
        self._general = {x.root: x for x in base.registers if x.file == GENERAL}
        self._given: dict[Input, bytes] = {x.root: filled(base.registers[x], x.bits // 8) for x in base.given}
        self._numbers: dict[Input, int] = {
            x.root: int.from_bytes(filled(base.registers[x], x.bits // 8), "little") << x.offset
            for x in self._general.values()
        }

    def typed(self) -> Typed:
        uses, guess = self._uses, self._guess
        self._numbers |= {x: number for x, number in self._roles() if x not in self._given}
        for slot in sorted(self._slots, key=lambda slot: len(repr(slot))):  # Outer ones first.
            if (content := self._declared(slot)) is not None:
                self._given[slot], self._numbers[slot] = content, int.from_bytes(content[:8], "little")
        areas = Areas(uses, guess, self._numbers, frozenset(self._numbers.keys() - self._given.keys()))
        values = {at: areas.values(place) for at, place in uses.loads.items()}
        like = RANDOM if guess.data == ZEROS else guess.data
        limits = thresholds(uses, values, like, self._given.get, guess.is_low)
        values |= limits.values
        contents = limits.contents
        self._numbers |= {x: int.from_bytes(y, "little") for x, y in contents.items() if x in self._numbers}
        self._numbers |= {x: areas.table_mask for x in uses.masks if x not in self._given}
        self._numbers |= areas.entries(values)
        self._numbers |= self._forced
        fills, extents, held = areas.filled(values)
        patches = self._patches(values, contents, held)
        seeds = replace(
            self._base,
            registers=self._registers(contents),
            memory_by_offset={**self._base.memory_by_offset, **fills},
            patches=patches,
            notes=(*self._base.notes, *(x for x in limits.notes if like is guess.data or "half" not in x)),
            held=tuple(dict.fromkeys(held)),
        )
        free = frozenset(self._numbers.keys() - self._given.keys() - contents.keys())
        return Typed(
            seeds,
            self._numbers,
            free,
            extents,
            areas.strides,
            areas.span,
            limits.has_limits,
            guess,
            frozenset(areas.types),
        )

    def _registers(self, contents: Mapping[Input, Content]) -> dict[Register, Content]:
        found = dict(self._base.registers)
        for register in found:
            if register.file == GENERAL and register.root not in self._given:
                found[register] = word(self._numbers[register.root])
            elif register.root in contents:
                found[register] = contents[register.root]
        return found

    @cached_property
    def _slots(self) -> dict[Slot, Place]:
        return {Slot(x.address, x.size): x for x in self._uses.loads.values() if x.motion is Motion.FIXED}

    def _roles(self) -> Iterator[tuple[Input, int]]:
        streams, uses = self._streams, self._uses
        is_spread = self._block.is_loop or self._guess.working_set
        tested = {x for way in streams.ways for test in way.tests.values() for x, _ in test.terms}
        for slot, place in self._slots.items():
            if place.offset in uses.of_addresses.loads or slot in tested:
                yield slot, INDEX if place.size > 1 else 1
        offsets, pointers = count(1), count()
        walking = {
            x for place in streams.places if place.motion is Motion.WALKING for x, _ in place.address.terms
        }
        for term in sorted(streams.factors.keys() | streams.row_strides.keys(), key=repr):
            if not isinstance(term, str | Slot) or not streams.is_input(term) or term in uses.pointers:
                continue
            if not is_spread:
                yield term, INDEX
            elif term in streams.row_strides:
                yield term, max(_ROW_BYTES // min(streams.row_strides[term], 8), 1)
            elif term in walking and streams.is_constant(term):
                yield term, next(offsets) * (_ROW_SPACING + self._guess.working_set // 0x1000 * 0x1000)
            else:
                yield term, 0 if term in walking else INDEX
        order = {root: at for at, root in enumerate(self._general)}
        for term in sorted(uses.pointers, key=lambda x: order.get(x, len(order))):  # type: ignore[arg-type]
            if term != self._block.rules.stack_pointer.root and streams.is_input(term):
                number = next(pointers)
                yield term, pointer(number) + _FAR_APART * (number + 1) * bool(is_spread)

    def _declared(self, slot: Slot) -> bytes | None:
        """What the input, or an annotation, says that it holds."""
        address, source = slot.address.value(self._numbers), self._block.source
        if address is None:
            return None
        for start, data in source.patches:
            if 0 <= address - start < len(data):
                return data[address - start :][: slot.size].ljust(slot.size, b"\0")
        for size, content, starts, _ in source.annotations.regions:
            for offset in (address - x for x in starts if 0 <= address - x < size):
                return filled(content, offset % len(content) + slot.size)[-slot.size :]
        return None

    def _patches(
        self, values: Mapping[int, Values], contents: Mapping[Input, Content], held: list[str]
    ) -> tuple[Patch, ...]:
        """For the loads whose addresses do not move. Like registers, they get benign values."""
        found = []
        for slot, place in self._slots.items():
            address, own = slot.address.value(self._numbers), values[place.offset]
            form = self._uses.steps[place.offset].instruction.form
            if slot in self._given or address is None:
                continue
            if address < _LOWEST or form.element_bits > 64:  # In a segment, or of the x87's own type.
                held += self._base.held
                continue
            if slot in contents:
                content, what = contents[slot], None
            elif own.type is Type.FLOAT:
                content, what = floating(1.0, 8 * own.size), "1.0 in each float that it reads again and again"
            elif slot in self._numbers:
                content = word(self._numbers[slot], 8 * own.size)
                what = "pointers" if own.type is Type.POINTER else "small numbers"
            else:
                own = Values(Type.INTEGER, 1, avoided=frozenset([b"\0"]))
                content = cached(Record(1, ((0, own),)), self._guess.data, 0x1000, 0)[address % 0xF00 :]
                what = self._guess.data.name if self._guess.data.content else str(own)
            held += [what] if what else []
            found.append((own.type.value, Patch(address, filled(content, slot.size))))
        return tuple(patch for _, patch in sorted(found))
