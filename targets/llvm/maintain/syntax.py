"""How one form is written and encoded: text with slots, each with the values that it may take."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from opbench.targets.llvm.maintain.llvm import Setup

Choice = str | int
"""A register by LLVM's name, or a number."""


@dataclass(frozen=True)
class Slot:
    """Something that is chosen as a whole: a register, perhaps written twice, or an immediate."""

    operands: tuple[int, ...]
    """The `MCInst` operands that it sets."""
    values: Sequence[Choice]
    """Empty if they are not known."""
    is_register: bool
    spellings: tuple[tuple[str, ...] | None, ...] = (None,)
    """For each place where it is written, each value's text; None for the plain name or number."""
    codes: tuple[int, ...] = ()
    """What each value adds to the word."""
    bits: tuple[int, ...] = ()
    """In place of codes, for a scaled number: the mask of each of its bits, from the lowest."""
    mask: int = 0
    default: Choice | None = None

    def code(self, value: Choice) -> int:
        if not self.bits:
            return self.codes[self.values.index(value)]
        assert isinstance(value, int) and isinstance(self.values, range)
        return sum(bit for place, bit in enumerate(self.bits) if value // self.values.step >> place & 1)

    def keeping(self, values: Sequence[Choice]) -> "Slot":
        """The same slot with only these values, in this order."""
        if self.bits and isinstance(values, range):
            return replace(self, values=values)
        place = {value: place for place, value in enumerate(self.values)}
        return replace(
            self,
            values=tuple(values),
            spellings=tuple(s and tuple(s[place[value]] for value in values) for s in self.spellings),
            codes=tuple(self.code(v) if self.bits else self.codes[place[v]] for v in values),
            bits=(),
        )


@dataclass(frozen=True, slots=True)
class Hole:
    """A place in the text where a slot is written."""

    slot: int
    column: int = 0


@dataclass(frozen=True)
class Syntax:
    parts: tuple[str | Hole, ...]
    slots: tuple[Slot, ...]
    constants: tuple[tuple[int, str], ...] = ()
    """The `MCInst` operands that always hold one register, with that register."""
    word: int = 0
    setup: Setup | None = None
    """Where it assembles; None if the text is only LLVM's pattern."""
    alias: bool = False

    @property
    def mnemonic(self) -> str:
        first = self.parts[0] if self.parts and isinstance(self.parts[0], str) else ""
        return re.split(r"\s", first.strip())[0].lower()

    def spell(self, values: Sequence[Choice]) -> str:
        def write(hole: Hole) -> str:
            slot, value = self.slots[hole.slot], values[hole.slot]
            spellings = slot.spellings[hole.column]
            return spellings[slot.values.index(value)] if spellings else str(value)

        return "".join(part if isinstance(part, str) else write(part) for part in self.parts)

    def encode(self, values: Sequence[Choice]) -> int:
        return self.word + sum(slot.code(value) for slot, value in zip(self.slots, values, strict=True))


def joined(parts: Sequence[str | Hole]) -> tuple[str | Hole, ...]:
    """With neighbouring strings made one."""
    result: list[str | Hole] = []
    for part in parts:
        if result and isinstance(part, str) and isinstance(result[-1], str):
            result[-1] += part
        elif part:
            result.append(part)
    return tuple(result)
