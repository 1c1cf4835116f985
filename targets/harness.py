"""What the runner asks of a target: a timing loop, and a way to read the host's features."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Protocol

from opbench.targets.model import Instruction
from opbench.targets.registers import Register
from opbench.targets.values import Content


class Probe(Protocol):
    """Answers a target's questions about the host, since a target runs nothing itself."""

    def call(self, code: bytes, data: bytes) -> bytes:
        """Run `code` as `void f(void *data)`, and return the data as it left it."""

    def auxiliary(self, key: int) -> int:
        """An entry of the kernel's auxiliary vector, such as AT_HWCAP."""


class Harness(ABC):
    """A target's part in measuring, for one host."""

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
    nop: Instruction
    nops_in_a_slot: int = 1
    filler: Instruction
    """Takes one issue slot and no port: a NOP, unless the core fuses those. It may write a register."""
    least_filler_rate: int = 1
    """No core with these features runs fewer a cycle, unless it shares them with a neighbour."""
    canary: Instruction | None = None
    """Runs in the canary in place of fillers, where no whole number of those a cycle can be expected."""
    perf_event_open: int
    """That system call's number."""
    state_bytes: int
    """How much of `layout.STATE_OUT` a run writes."""

    @abstractmethod
    def __init__(self, probe: Probe) -> None: ...

    @abstractmethod
    def frame(self, body: bytes, touched_units: int, live_units: int, entry: int = 0) -> bytes:
        """Position-independent code for `uint64_t f(uint64_t passes)`, to be placed on a page's start.

        It loads every register from `layout.STATE_IN`, runs `body` that many times, saves the
        registers at `layout.STATE_OUT`, and returns the timer ticks that passed. The loop neither
        changes nor cuts off a register in `live_units`, and counts in none of `touched_units`.
        `entry` idle instructions may come before the loop, since the way in can set a core's rhythm.
        """

    @abstractmethod
    def counting_code(self) -> bytes:
        """`void f(kernel, passes, descriptor, readings)`, which calls `kernel(passes)`.

        Before and after that, it has read(2) put 24 bytes from the descriptor into `readings`.
        """

    @abstractmethod
    def pack_state(self, contents: Mapping[Register, Content]) -> bytes:
        """What goes at `layout.STATE_IN` to give registers these contents, and the rest zero."""

    @abstractmethod
    def content_of(self, register: Register, saved: bytes) -> bytes:
        """A register's bytes in what a run left at `layout.STATE_OUT`."""

    @abstractmethod
    def drift(self, saved: bytes) -> str | None:
        """What the sticky status flags in that state say went wrong, such as a denormal."""
