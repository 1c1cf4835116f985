"""How an operand's value becomes bits of an instruction word, and back.

A word is its form's fixed bits plus each field's code. It is a sum, since one field may add to
another's bits, as the lowest bit of `ubfx` does to its width.
"""

from collections.abc import Sequence
from typing import Any, Protocol

from opbench.targets.model import Value


class Field(Protocol):
    mask: int
    """The bits that tell its value."""

    def code(self, value: Value) -> int | None:
        """What a value adds to the word, or None if the value is not legal."""

    def take(self, word: int) -> tuple[Value, int] | None:
        """The value in a word, with its code."""


class ListedField:
    """A field with a code listed for each legal value."""

    def __init__(self, mask: int, values: Sequence[Value], codes: Sequence[int]) -> None:
        self.mask = mask
        self._codes = dict(zip(values, codes, strict=True))
        self._values = {code & mask: (value, code) for value, code in self._codes.items()}

    def code(self, value: Value) -> int | None:
        return self._codes.get(value)

    def take(self, word: int) -> tuple[Value, int] | None:
        return self._values.get(word & self.mask)


class ScaledField:
    """A field that holds its value over a step, in two's complement if it may be negative."""

    def __init__(self, allowed: range, bits: Sequence[int]) -> None:
        self.mask = sum(bits)
        self._allowed = allowed
        self._bits = tuple(enumerate(bits))

    def code(self, value: Value) -> int | None:
        if not isinstance(value, int) or value not in self._allowed:
            return None
        steps = value // self._allowed.step
        return sum(bit for place, bit in self._bits if steps >> place & 1)

    def take(self, word: int) -> tuple[Value, int] | None:
        steps = sum(1 << place for place, bit in self._bits if word & bit)
        if self._allowed.start < 0 and steps >> (len(self._bits) - 1):
            steps -= 1 << len(self._bits)
        value = steps * self._allowed.step
        return (value, word & self.mask) if value in self._allowed else None


def read_field(stored: dict[str, Any], values: Sequence[Value]) -> Field:
    if "bits" in stored:
        assert isinstance(values, range)
        return ScaledField(values, stored["bits"])
    return ListedField(stored["mask"], values, stored["codes"])
