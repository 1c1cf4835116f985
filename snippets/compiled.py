"""Snippets as plain data, with nothing of the model left in them, so that they can be kept on disk."""

from typing import NamedTuple

from msgspec import Struct

from opbench.snippets.snippet import Strategy


class CaseKey(NamedTuple):
    """Which way to run a form."""

    place: int = 0
    """Among the form's cases."""
    shared: int = 0
    """If not 0, this many inputs or more get one and the same register."""
    immediate: int | None = None
    """The value of its free immediate, in place of the usual one."""


class PairKey(NamedTuple):
    case: CaseKey
    source: str
    destination: str


class Shape(NamedTuple):
    """Which of the chains through an operand pair."""

    delays: int = 0
    alternative: bool = False
    """With the helpers of the other vector domain."""
    displaced: bool = False
    ring: int = 0
    """With no helper, through this many registers."""
    immediates: tuple[int, ...] = ()
    """Values that the instances take turns among."""


class Code(Struct, frozen=True, array_like=True):
    block: bytes
    instructions: int
    instances: int
    touched_units: str
    live_units: str
    """Bit sets, in hex."""
    contents: bytes
    """What the registers start with, for `Compiler.state`. A whole state would be most of the cache."""
    memory: bytes | None
    has_stores: bool
    strategy: Strategy
    listing: str
    """Without its title."""


class Helper(Struct, frozen=True, array_like=True):
    """A kind of link. Which registers it joins makes no difference to its time."""

    kind: str
    crosses_files: bool
    is_delay: bool


class ChainCode(Struct, frozen=True, array_like=True):
    code: Code
    helpers: list[tuple[Helper, int]]
    """Each with how often the block has it."""
    is_bound: bool
    transfers: int
    result: str | None
    """As in `Chain`."""
    may_cross_domains: bool


class PairOutline(Struct, frozen=True, array_like=True):
    source: str
    destination: str
    from_memory: bool
    can_displace: bool
    is_move: bool
    """It leads from one written register operand to another."""


class CaseOutline(Struct, frozen=True, array_like=True):
    variant: str | None
    note: str | None
    is_misaligned: bool
    pairs: list[PairOutline]
    shared: tuple[str, ...]
    """The operands that are one register."""
    has_other_inputs: bool


class Outline(Struct, frozen=True, array_like=True):
    """What there is to measure of the forms with one signature."""

    cases: int
    overwrites: list[PairOutline] = []
    """Outputs that are no inputs, each as a pair with itself."""
    immediates: tuple[int, ...] = ()
    """Other values to try in its free immediate."""
    no_latency: str | None = None
    traps: bool = False
    leaves_core: bool = False
    stalls: bool = False
    """Its copies in a row may be held up by the decoders, or by each atomic update waiting for the last."""
    walkers: int = 0
    """How many pointers a throughput block must rewind."""


class Identity(Struct, frozen=True, array_like=True):
    """What tells a form from the others with its signature."""

    extension: str
    llvm_opcode: str | None
    skipped: str | None = None
    failed: str | None = None
    """Why there is nothing to measure."""
    text: str = ""
    example: bytes = b""
    """An instance."""
    opcode: str = ""
    """The start of its text."""
    template: str = ""
    """The form whose code it shares."""
