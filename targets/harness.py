"""What the runner asks of a target: a timing loop, and a way to read the host's features."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Protocol

from opbench.targets.model import Instruction
from opbench.targets.registers import Register
from opbench.targets.values import Content


class Drift(StrEnum):
    """What went wrong with a run's values."""

    DENORMAL = "values became denormal"
    INVALID = "an x87 operation was invalid"


class Probe(Protocol):
    """Answers a target's questions about the host, since a target runs nothing itself."""

    def call(self, code: bytes, data: bytes) -> bytes:
        """Run `code` as `void f(void *data)`, and return the data as it left it."""

    def auxiliary(self, key: int) -> int:
        """An entry of the kernel's auxiliary vector, such as AT_HWCAP."""


class Harness(ABC):
    """A target's part in measuring, for one host. Where cores differ, it offers choices to time."""

    sync_code: bytes = b""
    """`void f(void *start, void *end)`, which makes freshly written code fit to run, if it must."""

    features: frozenset[str]
    """What both the CPU and the kernel support."""
    cpu_name: str | None = None
    hypervisor: str | None = None
    emulated: bool = False
    vector_bits: int | None = None
    cycle: Instruction
    """An instruction that waits for its own last result, and takes one cycle on every core."""
    multiply: Instruction
    """Likewise, but it takes a few cycles on another unit, so a neighbour seldom slows the two alike."""
    vector_cycle: Instruction
    """Likewise, on the simplest vector unit."""
    restart: Instruction
    """Cuts the chain of `cycle` or `multiply`."""
    fillers: Sequence[Instruction]
    """Each takes one issue slot and no port on some cores. The first of equals is preferred."""
    least_issue_width: int = 1
    """No core with these features issues fewer a cycle, unless it shares them with a neighbour."""
    stores: tuple[Instruction, ...]
    """Stores to the line that the second argument of a `bare_frame` points at."""
    dense: Sequence[Instruction]
    """Loads from the line after that one, and arithmetic on them: code that draws much current."""
    fences: Sequence[Sequence[Instruction]]
    """Each may hold later instructions back until the earlier ones have finished. The cheapest is first."""
    has_whole_rates: bool = True
    """Whether a quiet core is known to run a whole number of fillers, and of stores, in a cycle."""
    drift_flags: Sequence[tuple[int, int, Drift]]
    """The sticky status flags in a saved state: a byte's offset, its bits, and what they mean."""
    perf_event_open: int
    """That system call's number."""
    state_bytes: int
    """How much of `layout.STATE_OUT` a run writes."""

    @abstractmethod
    def __init__(self, probe: Probe) -> None: ...

    def frame(self, body: bytes, touched_units: int, live_units: int) -> bytes:
        """Position-independent code for `uint64_t f(uint64_t passes)`, to be placed on a page's start.

        It loads every register from `layout.STATE_IN`, runs `body` that many times, saves the
        registers at `layout.STATE_OUT`, and returns the timer ticks that passed. The loop neither
        changes nor cuts off a register in `live_units`, and counts in none of `touched_units`.
        """
        head = self.heads(touched_units, live_units)[0]
        return head + body + self.tail(len(body), touched_units, live_units)

    @abstractmethod
    def heads(self, touched_units: int, live_units: int) -> tuple[bytes, ...]:
        """The frame up to its body, in several versions, since the way in can set a core's rhythm."""

    @abstractmethod
    def tail(self, body_bytes: int, touched_units: int, live_units: int) -> bytes:
        """The frame after a body of that size."""

    @abstractmethod
    def bare_frame(self, body: bytes) -> bytes:
        """`uint64_t f(uint64_t passes, void *line)` for the instructions named above. It sets no register."""

    @abstractmethod
    def sampler_code(self) -> bytes:
        """`uint64_t f(uint64_t calls[][4], int64_t *results, uint64_t count)`.

        Each call is a function and three arguments. It makes them in turn and keeps what they return. It
        stops at a result of -1, and returns how many calls were then left, with that one.
        """

    @abstractmethod
    def pack_state(self, contents: Mapping[Register, Content]) -> bytes:
        """What goes at `layout.STATE_IN` to give registers these contents, and the rest zero."""

    @abstractmethod
    def content_of(self, register: Register, saved: bytes) -> bytes:
        """A register's bytes in what a run left at `layout.STATE_OUT`."""

    def drift(self, saved: bytes) -> Drift | None:
        """What went wrong with the values of the run that left that state, such as a denormal."""
        return next((drift for offset, bits, drift in self.drift_flags if saved[offset] & bits), None)
