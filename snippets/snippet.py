"""What the generator makes: a block of code with its starting values, and what timing it tells."""

from collections.abc import Iterable, Mapping
from enum import Enum, StrEnum, auto
from itertools import groupby
from typing import NamedTuple, TypeVar

from msgspec import Struct

from opbench.targets.model import Form, Instruction
from opbench.targets.registers import Register
from opbench.targets.values import Content

_Item = TypeVar("_Item")


class NoSnippetError(Exception):
    """The snippet asked for cannot be made. The message says why."""


class Strategy(StrEnum):
    SELF = "the output is the input"
    ROTATION = "each copy reads the register that the last one wrote"
    CHASE = "each load gives the next one's address"
    LINKED = "helpers lead from the output to the input"
    DELAYED = "helpers lead slowly from the output to the input"
    PARALLEL = "independent copies"
    BROKEN = "copies with breakers between them"
    PADDED = "copies with NOPs between them, to fit the front end"
    RECIPE = "a block of its own"
    PROBE = "a helper, timed alone"


class Snippet(Struct, frozen=True):
    """A block that is repeated to fill a timing loop."""

    code: tuple[Instruction, ...]
    instances: int
    """How many times the block runs what is being measured."""
    strategy: Strategy
    contents: Mapping[Register, Content]
    memory: Content | None = None
    """What fills `layout.DATA`, if the block uses memory."""


class Action(Enum):
    """Which of a target's helpers a link is."""

    MOVE = auto()
    TIE = auto()
    DELAY = auto()
    ADVANCE = auto()


class Link(NamedTuple):
    """A helper on the chain, whose cost must be subtracted."""

    action: Action
    destination: Register
    source: Register
    forms: tuple[Form, ...]
    """Equal links cost the same."""


class Chain(Struct, frozen=True):
    """A snippet whose time is one operand pair's latency plus its links'."""

    snippet: Snippet
    links: tuple[Link, ...] = ()
    """Each link of the whole block, as often as it occurs."""
    is_bound: bool = False
    """The chain also passes through something whose cost cannot be measured alone."""
    result: Register | None = None
    """Where the last instance leaves its output."""
    transfers: int = 0
    """How many helper loads and stores lie on the chain, for each instance."""


def runs_of(items: Iterable[_Item]) -> tuple[list[_Item], list[int]]:
    """Each with how often it comes in a row. Mixes and slowed chains are mostly such runs."""
    firsts, counts = [], []
    for item, run in groupby(items):
        firsts.append(item)
        counts.append(len(list(run)))
    return firsts, counts
