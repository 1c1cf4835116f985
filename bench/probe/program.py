"""What a probe runs."""

from dataclasses import dataclass
from typing import NamedTuple

from opbench.bench.engine.program import Shape

MEMORY_BYTES = 256 << 20
"""On huge pages, in each of the two workers."""
SMALL_PAGES_BYTES = 48 << 20
"""Likewise, on small pages."""


class Cycle(NamedTuple):
    """Pointers in random order, each in a line of its own, of which the last leads back to the first."""

    nodes: int
    is_paged: bool = False
    """Each is also in a small page of its own."""


class Cursors(NamedTuple):
    """Pointers into a cycle, as far apart as can be, from a random place on."""

    cycle: Cycle
    number: int


class Cell(NamedTuple):
    """The memory that a program's second argument points at. It keeps what the program writes there."""

    size: int = 128
    """A power of two, to which it is aligned."""
    words: tuple[int, ...] = ()
    cursors: Cursors | None = None
    """In place of the words."""
    has_memory: bool = False
    """The address of the huge pages comes before the words."""


@dataclass(eq=False, slots=True)
class Program:
    code: bytes
    """As `ProbeKit.function` makes it."""
    shape: Shape
    cell: Cell
    short_code: bytes | None = None
    """For a chain in bursts."""
    warming_passes: int = 0
    """Untimed ones that fill the caches, before each take."""
    warming_code: bytes | None = None
    """What runs those, if other code does it faster."""
    result: None = None
