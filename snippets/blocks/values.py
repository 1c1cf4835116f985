"""Makes data of a type: random, zeros, or a file's bytes."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opbench.targets.values import filled

_SPACING = 8


class Data(NamedTuple):
    """What memory is to hold where it is read as data."""

    name: str
    content: bytes | None = None
    """It is repeated. With None, the values are random."""


RANDOM, ZEROS = Data("random"), Data("zeros", bytes(8))


class Type(Enum):
    """Where loads disagree, the last of these wins, since it is the safest for the others."""

    INTEGER = auto()
    FLOAT = auto()
    INDEX = auto()
    POINTER = auto()


@dataclass(frozen=True)
class Values:
    type: Type
    size: int
    choices: range = range(0)
    """Of an index or a pointer. A float that has choices is 1.0."""
    is_positive: bool = False
    is_sorted: bool = False
    planted: bytes | None = None
    """Half of the values are this one."""
    avoided: frozenset[bytes] = frozenset()

    def __str__(self) -> str:
        if self.type is Type.POINTER:
            return "pointers"
        if self.type is Type.INDEX:
            return f"random {8 * self.size}-bit indices below {self.choices.stop:,}"
        if self.is_sorted:
            return f"random {8 * self.size}-bit {'floats' if self.type is Type.FLOAT else 'integers'}, sorted"
        if self.type is Type.FLOAT:
            numbers = f"random {'±' * (not self.is_positive)}0.5 to 2"
            return f"{8 * self.size}-bit floats, {'all 1.0' if self.choices else numbers}"
        return "random bytes" if self.size == 1 else f"random {8 * self.size}-bit integers"


class Record(NamedTuple):
    """What an array's elements hold. The rest of each is random bytes."""

    size: int
    fields: tuple[tuple[int, Values], ...]
    """Each with its offset."""


def drawn(values: Values, count: int, random: np.random.Generator) -> NDArray[Any]:
    """As unsigned integers."""
    kind = np.dtype(f"<u{values.size}")
    found: NDArray[Any]
    if values.is_sorted:
        # Any two such arrays keep pace with each other, so that a merge may start anywhere in both.
        rising = np.sort(_SPACING * np.arange(count) + random.integers(0, 64 * _SPACING, count))
        found = rising.astype(f"<{'f' if values.type is Type.FLOAT else 'u'}{values.size}").view(kind)
    elif values.type is Type.FLOAT:
        # As many lie above 1 as below, so that a long product stays in range.
        numbers = np.exp2(random.uniform(-1, 1, count) * (not values.choices))
        if not values.is_positive and not values.choices:
            numbers *= random.integers(0, 2, count, np.int8) * 2 - 1
        found = numbers.astype(f"<f{values.size}").view(kind)
    elif choices := values.choices:
        found = (choices.start + choices.step * random.integers(0, len(choices), count)).astype(kind)
    else:
        found = np.frombuffer(random.bytes(count * values.size), kind).copy()
    if values.planted:
        found[random.integers(0, 2, count, np.bool_)] = int.from_bytes(values.planted, "little")
    if values.avoided:
        is_avoided = np.isin(found, [int.from_bytes(x, "little") for x in values.avoided])
        if not is_avoided.all():
            found[is_avoided] = random.choice(found[~is_avoided], int(is_avoided.sum()))
    return found


def generated(record: Record, data: Data, size: int, seed: int, is_list: bool = False) -> bytes:
    """So many bytes or a few more, in whole records. Those of a list point at each other, in one cycle."""
    count, random = -(-size // record.size), np.random.default_rng(seed)
    is_whole = sum(values.size for _, values in record.fields) == record.size and len(record.fields) == 1
    if data.content:
        content = filled(data.content, count * record.size)
    else:
        content = bytes(count * record.size) if is_whole else random.bytes(count * record.size)
    rows = np.frombuffer(bytearray(content), np.uint8).reshape(count, record.size)
    for offset, values in record.fields:
        if is_list and values.type is Type.POINTER:
            order, column = random.permutation(count), np.empty(count, "<u8")
            column[order] = values.choices.start + record.size * np.roll(order, -1)
        elif values.type is Type.POINTER or not data.content:
            column = drawn(values, count, random)
        else:
            continue
        rows[:, offset : offset + values.size] = column.view(np.uint8).reshape(count, values.size)
    return rows.tobytes()


cached = lru_cache(maxsize=32)(generated)
