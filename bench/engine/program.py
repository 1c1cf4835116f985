"""What goes into the engine, and what comes out."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from msgspec import Struct

from opbench.targets.errors import InputError
from opbench.targets.harness import Drift
from opbench.targets.registers import Register


class Setup(Struct, frozen=True, eq=False, gc=False):
    """A program is a block of machine code and this. Forms that differ only in their opcode share one."""

    instructions: int
    """How many the block has."""
    instances: int
    """How many times the block runs what is being timed."""
    touched_units: int
    live_units: int
    """The registers that it uses, and those that it reads first, as `Harness.frame` takes them."""
    state: bytes
    """The registers, as `Harness.pack_state` gives them."""
    memory: bytes | None = None
    """What fills `layout.DATA`. Its length divides a page's."""
    bursts: tuple[int, int] | None = None
    """For a chain: how many blocks come after the fence in a short and in a long burst."""
    length: int = 1
    """How many times longer than usual its runs are."""
    expects_round: bool = True
    """A time that is neither whole cycles nor whole instances a cycle is worth more takes."""
    below: float = 0
    """Of a time below this, it is enough to know that it is."""
    result: Register | None = None
    """A register whose last content is wanted."""


class Shape(NamedTuple):
    """What the engine must know of any code, to size its runs."""

    short: float
    long: float
    """Instances in a pass of the short and of the long run. They differ only in bursts."""
    instructions: float
    """For an instance."""
    length: float = 1
    expects_round: bool = False
    below: float = 0


class Doubt(Enum):
    """Why a time is unstable. The value is for people."""

    NEIGHBOUR = "the core was never quiet for long enough"
    SPEEDS = "it ran at several speeds"
    DENORMAL = Drift.DENORMAL.value
    INVALID = Drift.INVALID.value
    EMULATED = "measured under an emulator"
    UNCLEAR = "it is too near the plain figure to say that it differs"
    MAIN_MEMORY = "it waits for main memory or a shared unit, whose speed depends on the rest of the machine"
    MANY_PAGES = "its addresses spread over many pages, so it may wait for the TLB"
    ONE_WAY = "only one of its ways round was timed, and no choice between them"
    FEW_PASSES = "it survives only a few passes, too few to reach a steady pace"


@dataclass(slots=True)
class Timing:
    cycles: float
    """For one instance."""
    spread: float = 0.0
    """The standard deviation of the takes that it rests on."""
    samples: int = 0
    """How many clean rounds those have."""
    doubt: Doubt | None = None
    also: tuple[float, ...] = ()
    """The other speeds at which it ran on a quiet core."""
    result: bytes = b""
    """What `Setup.result` held in the end."""


class Precision(NamedTuple):
    takes: int
    """The least that a time needs."""
    tolerance: float
    """A take is good to this share of its time, and to the timer's step."""
    patience: float
    """How many times longer than usual it waits for a quiet core."""


PRECISIONS = {
    "quick": Precision(2, 0.02, 0.5),
    "normal": Precision(3, 0.015, 1),
    "high": Precision(8, 0.01, 10),
}


def precision_named(name: str) -> Precision:
    if name not in PRECISIONS:
        raise InputError(f"the precision is one of {', '.join(PRECISIONS)}, not {name!r}")
    return PRECISIONS[name]


class FaultError(Exception):
    """The code killed its process or hung. The message is the signal's name, or `timed out`."""


class OutOfTimeError(FaultError):
    """The program has had all the time that the user allowed it."""


def doubt_text(doubt: Doubt | None, speeds: tuple[float, ...]) -> str | None:
    """The note of an unstable figure, which ran at these speeds."""
    if doubt is Doubt.SPEEDS and len(speeds) > 1:
        return f"{doubt.value}, from {min(speeds):.2f} to {max(speeds):.2f}"
    return doubt.value if doubt else None
