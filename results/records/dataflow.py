"""How a snippet uses its forms, in the terms in which a run has its figures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

import msgspec

from opbench.results.records.snippet_records import ChainLink
from opbench.targets.footprints import Footprint
from opbench.targets.plain_forms import Work


class Route(IntEnum):
    """What an instruction does with an input."""

    VALUE = auto()
    ADDRESS = auto()
    POINTER = auto()
    """It is part of an address, and the output is the base that moves."""
    STEPPED = auto()
    """The same, for a pointer that is not named, and that the instruction before moved in the same way."""
    MEMORY = auto()
    """It is loaded from where a store has put it."""
    CANCELLED = auto()
    """Its value cannot matter, as in a register less itself."""
    OVERWRITTEN = auto()


class Handover(NamedTuple):
    """From a store to a load that reads some of its bytes."""

    stored: int
    loaded: int
    offset: int
    """Of the load from the store. All three are in bytes."""
    from_vector: bool
    to_vector: bool
    is_alike: bool
    """Both go by the same registers, which nothing sets anew between them. A core may then rename it."""

    @property
    def is_covered(self) -> bool:
        return 0 <= self.offset <= self.stored - self.loaded


class Wait(msgspec.Struct, frozen=True, gc=False):
    """A way through an instruction, and the output of another that it starts from."""

    producer: int
    output: str
    link: ChainLink
    carrier: str
    """The register or memory that brings the value."""
    passes: int
    """How many passes earlier the producer ran."""
    route: Route = Route.VALUE
    handover: Handover | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Use:
    """What decides which of a form's figures hold for one instruction. Each is made once."""

    form: str
    variants: tuple[str, ...]
    """Those that it is, if the run has them."""
    shared: tuple[str, ...]
    """Its inputs, if they are all one register."""
    cancels: bool
    repeats: int | None
    """How often it repeats itself."""
    work: tuple[Work, ...]
    memory: tuple[str, ...]
    """The operands that it loads or stores."""
    is_copy: bool
    """It only moves a value: a load, a store, or a move between registers."""
    unit: str | None
    """The kind of vector unit that it needs, as the probe of bypasses names it."""
    sums: tuple[str, ...]
    """If its results may be gathered in any order: the operation, and the inputs that can hold the total."""


class Dataflow(msgspec.Struct):
    """What takes long to find out is found only if a prediction calls for it."""

    uses: Mapping[int, Use]
    """By index, the instructions that run."""
    footprints: Sequence[Footprint]
    """For each of those."""
    size: int
    """Their bytes."""
    is_loop: bool
    """A pass ends with a branch that is taken."""
    pairs: Sequence[tuple[int, tuple[str, str]]]
    """Each instruction that a core may fuse with the one before, and the probe's name for the two."""
    reloads: bool
    """A load reads what a store has written."""
    waits: Callable[[], Sequence[Wait]]
    """In the order of the instructions that wait."""
    store_runs: Callable[[], Sequence[int]]
    """If its stores take turns between cache lines, how many in a row go to one."""
    latencies: Mapping[int, int] = {}
    """By index, what the input says to take in place of an instruction's own."""
