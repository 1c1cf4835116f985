"""What the probes of a core's structure ask of a target: a few plain instructions, as machine code."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

A, B, C, D, CELL = range(5)
"""The general registers that a probe may use. `CELL` points at its own memory, and is never written."""
STEADY, COUNT = 7, 1 << 40
"""What `A` and `C` hold when a pair runs, with 0 in `B`. The first has odd parity."""


class Pair(NamedTuple):
    """Two instructions that a core may fuse. They can run again and again, and a branch is never taken."""

    first: str
    second: str
    code: tuple[bytes, bytes]


class ProbeKit(ABC):
    """Vector registers go by their numbers, from 0 to 7. Widths and distances are in bytes."""

    vector_widths: Sequence[int]
    """Of the loads and stores that this CPU has, in rising order."""
    nop_lengths: Sequence[int]
    """Of a NOP as long as a usual instruction, and of the longest, if that is another."""
    mask_writes: Sequence[bytes] = ()
    """One for each mask register. It sets bits there, and waits for nothing."""
    back: bytes
    """Returns from a function."""
    keep_link: bytes = b""
    restore_link: bytes = b""
    """Come before and after a call, in a function that will return."""

    @abstractmethod
    def __init__(self, features: frozenset[str]) -> None: ...

    @abstractmethod
    def function(self, before: bytes, body: bytes, after: bytes) -> bytes:
        """`uint64_t f(uint64_t passes, void *cell)`, which returns the ticks of the passes over `body`."""

    @abstractmethod
    def constant(self, to: int, value: int) -> bytes:
        """The value is unsigned."""

    @abstractmethod
    def load(self, to: int, base: int, offset: int = 0, width: int = 8) -> bytes: ...

    @abstractmethod
    def store(self, source: int, base: int, offset: int = 0, width: int = 8) -> bytes: ...

    @abstractmethod
    def load_vector(self, to: int, base: int, offset: int, width: int) -> bytes: ...

    @abstractmethod
    def store_vector(self, source: int, base: int, offset: int, width: int) -> bytes: ...

    @abstractmethod
    def add(self, to: int, first: int, second: int) -> bytes:
        """Leaves the flags alone."""

    @abstractmethod
    def own_address(self, to: int) -> bytes:
        """An address from the instruction's own, as position-independent code takes those of its data."""

    @abstractmethod
    def multiply(self, to: int, by: int) -> bytes: ...

    @abstractmethod
    def divisions(self, to: int, by: int, count: int) -> bytes:
        """A chain of so many."""

    @abstractmethod
    def bit_and(self, to: int, mask: int) -> bytes: ...

    @abstractmethod
    def compare(self, first: int, second: int) -> bytes:
        """Writes the flags, and nothing else."""

    @abstractmethod
    def to_vector(self, to: int, source: int) -> bytes: ...

    @abstractmethod
    def from_vector(self, to: int, source: int) -> bytes: ...

    @abstractmethod
    def root(self, to: int, source: int) -> bytes:
        """The square root of a double: one slow µop on every core."""

    @abstractmethod
    def vector_operation(self, to: int, source: int) -> bytes:
        """One µop for as many vector units as may be, which does not read `to`."""

    @abstractmethod
    def nop(self, length: int) -> bytes: ...

    @abstractmethod
    def jump(self, distance: int) -> bytes:
        """The distance is from its own start, and does not change its length."""

    @abstractmethod
    def call(self, distance: int) -> bytes:
        """Likewise."""

    @abstractmethod
    def branch_on_top_bit(self, bits: int) -> bytes:
        """Shifts that bit out, and jumps over a NOP if it was set."""

    @abstractmethod
    def pairs(self) -> Sequence[Pair]: ...

    @abstractmethod
    def vector_links(self) -> Mapping[str, bytes]:
        """For each kind of vector unit, an instruction from registers 0 and 1 to register 0."""
