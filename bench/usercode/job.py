"""What the parent tells the sandbox, and what it may hear back."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from opbench.bench.engine.program import FaultError
from opbench.bench.engine.script import ReferenceCalls
from opbench.snippets.sources.source import Patch, Pool, Region
from opbench.targets.layout import STATE_IN
from opbench.targets.user_code import GuardSlots, Routines
from opbench.targets.values import Content

GUARD_DATA = STATE_IN + 0x10_0000
GUARD_SLOTS = GuardSlots(*range(GUARD_DATA, GUARD_DATA + 8 * len(GuardSlots._fields), 8))


class Confinement(NamedTuple):
    """The same for every snippet."""

    routines: Routines
    pc_offset: int
    audit_arch: int
    calls: Mapping[str, int]
    state_bytes: int


class Framed(NamedTuple):
    """Code in its timing loop, with all that it starts from."""

    code: bytes
    state: bytes
    memory: Content | None


Pages = Sequence[Sequence[int]]
"""Each address that a program needed a page for, and the offset of the instruction that did. They spare its
next sandbox the search."""


class Order(NamedTuple):
    """How to visit it."""

    references: ReferenceCalls
    passes: Sequence[Sequence[int]]
    """For each visit, those of its short and its long run."""
    warming: int
    """Untimed passes that come first."""


class Ahead(NamedTuple):
    """The takes that follow a pilot in its sandbox. They are sized in ticks, since it is to show the pace."""

    references: ReferenceCalls
    takes: Sequence[Sequence[Sequence[int]]]
    """For each of their visits, the ticks of its short and its long run."""
    paces: tuple[float, float, float]
    """Ticks a pass: the least that can be, and the most of dense code and of code that gets such takes."""
    stretch: int
    warming: float
    """For dense code, a later take is so many times longer, and these untimed ticks come before it."""


class Word(NamedTuple):
    """Eight bytes that differ from run to run, such as a register's in the harness's state."""

    address: int
    value: int
    per_start: int
    """What is added to it for each pass of the runs before."""
    per_pass: int
    """And for each pass of this run."""


class Pacing(NamedTuple):
    """How long a program's runs may be, and how each differs from the last."""

    least: int = 0
    most: int = 0
    """Passes of a long run, or 0 for any number."""
    words: tuple[Word, ...] = ()
    span: int = 0
    """After this many passes, the words start again."""
    carried: tuple[int, ...] = ()
    """The offsets of the general registers that start where the last run left them."""
    counts_itself: bool = False
    """The timing loop goes round once, and the words say how many passes that makes."""


class Stage(NamedTuple):
    """What surrounds a program while it runs."""

    address: int
    """Of its code."""
    places: int
    """At how many addresses its code may run."""
    body_offset: int
    copy_bytes: int
    regions: tuple[Region, ...]
    patches: tuple[Patch, ...]
    fill: Content
    fill_by_offset: Mapping[int, Content | Pool]
    """By the offset, within its copy, of the instruction that touches the page first."""
    most_pages: int
    restarts: int = 1
    """A run is this many runs, each from the starting values."""
    segment_calls: tuple[tuple[str, int, int], ...] = ()
    """The system calls that set its segments' bases, made before the filter is installed."""
    own_pages: int = 0
    """So many pages are distinct. The rest are views of one page."""
    has_stores: bool = True
    pages: tuple[tuple[int, Content | Pool], ...] = ()
    """Addresses that get their pages from the start."""
    pacing: Pacing = Pacing()


class Trap(NamedTuple):
    """A signal that stopped the code."""

    signal: int
    code: int
    address: int
    pc: int
    offset: int
    """Of the instruction from the start of the loop body, or -1 if it lies before that or elsewhere."""
    call: int
    """The system call's number, for SIGSYS."""
    out_of_pages: int
    """1 if the address could have been mapped, but for the limit."""


class TrapError(FaultError):
    def __init__(self, trap: Trap) -> None:
        super().__init__(trap)
        self.trap = trap
